//! The gradient by points in one pass over a grid: its slope along every axis at each point, times
//! the conjugate of that point's value.
//!
//! The slopes' taps reach one cell further each way than the window. Rows and planes of the wider
//! tile are spaced so that points keep the banks that they were dealt for.

use cubecl::prelude::*;

use super::work::{Batch, Job, Share, Work, small, taps, weighted};
use super::{Slab, Tiling};
use crate::complex::{Cx, Pair};
use crate::launch::{UNITS, launch, most_units, scalars};
use crate::points::{CLASSES, INDEX_MASK};
use crate::real::{Real, constant};
use crate::{Constants, Launcher, SortedPoints, Span};

/// How to differentiate a grid.
pub struct Slopes {
    /// As [`Tiling::taps`], for a window two cells wider whose slopes are the ones wanted.
    pub integrals: Constants,
    /// What the slope per cell along each axis is multiplied by.
    pub factors: Constants,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Wide {
    job: Job,
    integrals: Constants,
}

impl Wide {
    fn along(&self, axis: usize) -> Job {
        let Job { tiling, .. } = &self.job;
        let tiling =
            Tiling { width: tiling.width + 2, taps: self.integrals.clone(), ..tiling.clone() };
        Job { slope: Some(axis + tiling.dims - 3), tiling, ..self.job.clone() }
    }
}

/// The wide tile's size along each axis, and the distances between its planes and between its rows.
fn layout(tiling: &Tiling) -> ([usize; 3], [usize; 2]) {
    let padded = tiling.padded();
    let sizes: [usize; 3] =
        std::array::from_fn(|axis| padded[axis] + if tiling.reach(axis) > 1 { 2 } else { 0 });
    let row = padded[2] + CLASSES;
    (
        sizes,
        [
            padded[1] * padded[2]
                + (sizes[1] * row - padded[1] * padded[2]).next_multiple_of(CLASSES),
            row,
        ],
    )
}

fn tile_len(tiling: &Tiling) -> usize {
    let (sizes, [plane, _]) = layout(tiling);
    sizes[0] * plane
}

impl<L: Launcher> SortedPoints<L> {
    /// Whether [`slopes`](Self::slopes) can run, which takes a larger tile.
    pub fn has_room_for_slopes(&self) -> bool {
        let bytes =
            self.tiling.vectors * tile_len(&self.tiling) * self.tiling.precision.complex_bytes();
        self.tiling.dims > 1 && bytes <= self.launcher.properties().hardware.max_shared_memory_size
    }

    /// Sums `Re(conj(values) * slope of grid)` over the slab's stack into `gradient`, which is
    /// `[sets, count, dims]` for all sets. Unless it `continues`, earlier sums are overwritten.
    ///
    /// # Safety
    /// As for [`spread`](Self::spread), and there must be room for slopes.
    pub unsafe fn slopes(
        &self,
        slopes: &Slopes,
        slab: Slab,
        continues: bool,
        grid: Span<'_, L::Buffer>,
        values: Span<'_, L::Buffer>,
        gradient: &L::Buffer,
    ) {
        let Self { launcher, items, sorted, count, .. } = self;
        let (batch, mut job, [values, grid]) = self.job(slab, false, None, &values, &grid);
        let Tiling { precision, dims, .. } = job.tiling;
        let hardware = &launcher.properties().hardware;
        if 4 * tile_len(&job.tiling) * precision.complex_bytes() > hardware.max_shared_memory_size {
            job.tiling.units = most_units(&launcher.properties());
        }
        let (groups, total) = (batch.groups, slab.sets * count);
        let partial = launcher.allocate(total * groups * dims * precision.complex_bytes() / 2);
        let sizes = Summed {
            total,
            count: *count,
            groups,
            first_set: slab.first_set,
            continues: continues.into(),
        };
        // SAFETY: as in `spread`; the wide tile wraps onto the grid too, and `partial` has `dims`
        // reals for each point and group.
        unsafe {
            launch!(
                launcher, read_slopes::ReadSlopes[precision], cubes: batch.cubes, units: job.tiling.units,
                reads: [items, sorted, &grid, &values], writes: [&partial],
                batch, Wide { job, integrals: slopes.integrals.clone() },
            );
            launch!(
                launcher, sum_slopes::SumSlopes[precision], cubes: total.div_ceil(UNITS), units: UNITS,
                reads: [sorted, &partial], writes: [gradient], sizes, slopes.factors.clone(),
            );
        }
    }
}

/// Writes `[sets, groups, dims, count]`, in sorted order.
#[cube(launch_unchecked)]
fn read_slopes<F: Real>(
    items: &[u32],
    sorted: &[u32],
    grid: &[Pair<F>],
    values: &[Pair<F>],
    partial: &mut [F],
    batch: Batch,
    #[comptime] wide: Wide,
) {
    let tiling = comptime![wide.job.tiling.clone()];
    let (dims, vectors, len) = comptime![(tiling.dims, tiling.vectors, tile_len(&tiling))];
    let mut tile = Shared::<[Pair<F>]>::new_slice(comptime![vectors * len]);
    let share = Share::of_cube(items, batch, vectors);
    for item in share.first_item..share.end_item {
        let work = Work::new(items, item * tiling.layers, share, batch, comptime![tiling.clone()]);
        load::<F>(&work, grid, &mut tile, comptime![tiling.clone()]);
        sync_cube();
        for slot in range_stepped(work.start + UNIT_POS as usize, work.end, tiling.units) {
            let tag = sorted[slot];
            let mut weights = Sequence::<Cx<F>>::new();
            #[unroll]
            for vector in 0..vectors {
                let value = Cx::<F>::load(values[work.value_address(tag, vector)]);
                let value = weighted::<F>(value, values, slot, tag, comptime![wide.job.clone()]);
                weights.push(value.scaled(F::cast_from(vector < share.live)));
            }
            let sums = at_point::<F>(
                &work,
                &tile,
                sorted,
                slot,
                batch.total,
                weights,
                comptime![wide.clone()],
            );
            #[unroll]
            for axis in 0..dims {
                let plane = CUBE_POS / batch.shares * dims + axis;
                partial[plane * batch.count + work.within_set(slot) as usize] =
                    sums[comptime![axis + 3 - dims]];
            }
        }
        sync_cube();
    }
}

#[cube]
fn load<F: Real>(
    work: &Work,
    grid: &[Pair<F>],
    tile: &mut Shared<[Pair<F>]>,
    #[comptime] tiling: Tiling,
) {
    let (sizes, strides) = comptime![layout(&tiling)];
    let (first_axis, len) = comptime![(3 - tiling.dims, tile_len(&tiling))];
    let slice = comptime![sizes[first_axis + 1..].iter().product::<usize>()];
    let per_step = comptime![(tiling.units / slice).max(1)];
    for lane in range_stepped(UNIT_POS as usize, comptime![slice * per_step], tiling.units) {
        let (row, cell) = (lane % slice / comptime![sizes[2]], lane % comptime![sizes[2]]);
        let mut column = work.wrapped_before(cell, 2usize);
        if comptime![tiling.dims == 3] {
            column += work.wrapped_before(row, 1usize) * work.cells(2usize);
        }
        let mut loaded = Sequence::<Pair<F>>::new();
        let steps = comptime![sizes[first_axis].div_ceil(per_step)];
        #[unroll]
        for step in 0..steps {
            let index = min(lane / slice + step * per_step, comptime![sizes[first_axis] - 1]);
            let cell =
                work.wrapped_before(index, first_axis) * work.slice_cells(tiling.dims) + column;
            #[unroll]
            for vector in 0..tiling.vectors {
                loaded.push(grid[work.grid_address(cell, vector)]);
            }
        }
        #[unroll]
        for step in 0..steps {
            let index = lane / slice + step * per_step;
            if index < comptime![sizes[first_axis]] {
                let at =
                    index * comptime![strides[first_axis]] + row * comptime![strides[1]] + cell;
                #[unroll]
                for vector in 0..tiling.vectors {
                    tile[vector * len + at] = loaded[comptime![step * tiling.vectors + vector]];
                }
            }
        }
    }
}

/// Along each of three axes, `Re(Σ conj(weights) * slope)` over the cube's vectors.
#[cube]
fn at_point<F: Real>(
    work: &Work,
    tile: &Shared<[Pair<F>]>,
    sorted: &[u32],
    slot: usize,
    total: usize,
    weights: Sequence<Cx<F>>,
    #[comptime] wide: Wide,
) -> Array<F> {
    let tiling = comptime![wide.job.tiling.clone()];
    let (width, strides, len) = comptime![(tiling.width + 2, layout(&tiling).1, tile_len(&tiling))];
    let (first0, outer) = taps::<F>(sorted, slot, total, 0usize, comptime![wide.job.clone()]);
    let (first1, middle) = taps::<F>(sorted, slot, total, 1usize, comptime![wide.job.clone()]);
    let (first2, inner) = taps::<F>(sorted, slot, total, 2usize, comptime![wide.job.clone()]);
    let (_, outer_slopes) =
        taps::<F>(sorted, slot, total, 0usize, comptime![wide.along(3 - tiling.dims)]);
    let (_, middle_slopes) = taps::<F>(sorted, slot, total, 1usize, comptime![wide.along(1)]);
    let (_, inner_slopes) = taps::<F>(sorted, slot, total, 2usize, comptime![wide.along(2)]);

    let mut sums = Array::<F>::new(3usize);
    #[unroll]
    for axis in 0..3usize {
        sums[axis] = F::new(0.0f32);
    }
    let margin = comptime![tiling.dims - 2];
    for plane in 0..work.reach(comptime![margin == 0], 1usize) + 2 * margin {
        let start = small(
            (first0 + plane) * comptime![strides[0]] + first1 * comptime![strides[1]] + first2,
        );
        let tap = plane - margin;
        let reach = comptime![tiling.reach(0)];
        let outer_tap = select(tap < reach, outer[min(tap, reach - 1)], F::new(0.0f32));
        #[unroll]
        for vector in 0..tiling.vectors {
            let zero = Pair::<F>::new(F::new(0.0f32));
            let mut value = zero;
            let mut by_middle = zero;
            let mut by_inner = zero;
            #[unroll]
            for row in 0..width {
                let first = start + comptime![vector * len + row * strides[1]];
                let inside = comptime![row > 0 && row + 1 < width];
                let mut along = zero;
                let mut slope = zero;
                #[unroll]
                for column in
                    comptime![usize::from(!inside)]..comptime![width - usize::from(!inside)]
                {
                    let cell = tile[first + column];
                    if comptime![column > 0 && column + 1 < width] {
                        along += cell * Pair::<F>::new(inner[comptime![column - 1]]);
                    }
                    if inside {
                        slope += cell * Pair::<F>::new(inner_slopes[column]);
                    }
                }
                by_middle += along * Pair::<F>::new(middle_slopes[row]);
                if inside {
                    let tap = Pair::<F>::new(middle[comptime![row - 1]]);
                    value += along * tap;
                    by_inner += slope * tap;
                }
            }
            // The weights come last, so that their loads have had time to arrive.
            sums[0] = fma(weights[vector].dot(value), outer_slopes[plane], sums[0]);
            sums[1] = fma(weights[vector].dot(by_middle), outer_tap, sums[1]);
            sums[2] = fma(weights[vector].dot(by_inner), outer_tap, sums[2]);
        }
    }
    sums
}

const LOADS: usize = 8;

scalars!(Summed { total, count, groups, first_set, continues });

#[cube(launch_unchecked)]
fn sum_slopes<F: Float>(
    sorted: &[u32],
    partial: &[F],
    gradient: &mut [F],
    sizes: Summed,
    #[comptime] factors: Constants,
) {
    let at = CUBE_POS * UNITS + UNIT_POS as usize;
    if at >= sizes.total {
        terminate!();
    }
    let dims = comptime![factors.len()];
    let (set, slot) = (at / sizes.count, at % sizes.count);
    let set_start = (sizes.first_set + set) * sizes.count;
    let point = set_start + (sorted[set_start + slot] & INDEX_MASK) as usize;
    let mut sums = Array::<F>::new(dims);
    #[unroll]
    for axis in 0..dims {
        sums[axis] = F::new(0.0f32);
    }
    // Several loads at once, as there may be few points and many groups.
    for first in range_stepped(0usize, sizes.groups, LOADS) {
        #[unroll]
        for load in 0..LOADS {
            let group = set * sizes.groups + min(first + load, sizes.groups - 1);
            #[unroll]
            for axis in 0..dims {
                let term = partial[(group * dims + axis) * sizes.count + slot];
                sums[axis] += select(first + load < sizes.groups, term, F::new(0.0f32));
            }
        }
    }
    #[unroll]
    for axis in 0..dims {
        let mut sum = sums[axis] * constant::<F>(comptime![factors.get(axis)]);
        if sizes.continues != 0 {
            sum += gradient[point * dims + axis];
        }
        gradient[point * dims + axis] = sum;
    }
}
