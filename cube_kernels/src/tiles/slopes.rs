//! The gradient by points in one pass over a grid: its slope along every axis at each point, times
//! the conjugate of that point's value.
//!
//! The points' tiling is that of a window two cells wider, whose slopes are the ones wanted.

use cubecl::prelude::*;

use super::footprint::{Point, Upcoming};
use super::interpolate::load;
use super::walk::{in_steps, lateness, stepped};
use super::work::{Batch, Job, Share, Work, small, weighted};
use super::{Slab, Tiling};
use crate::complex::{Cx, Pair};
use crate::launch::{UNITS, launch, scalars};
use crate::points::INDEX_MASK;
use crate::real::{Real, constant};
use crate::{Constants, Launcher, SortedPoints, Span};

/// How to differentiate a grid.
pub struct Slopes {
    /// As [`Tiling::taps`], for the axes that are not differentiated: two cells narrower.
    pub window: Constants,
    /// What the slope per cell along each axis is multiplied by.
    pub factors: Constants,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Wide {
    job: Job,
    window: Constants,
}

impl Wide {
    fn slopes_along(&self, axis: usize) -> Job {
        Job { slope: (axis + self.job.tiling.dims).checked_sub(3), ..self.job.clone() }
    }

    fn narrow(&self) -> Job {
        let Job { tiling, .. } = &self.job;
        let tiling =
            Tiling { width: tiling.width - 2, taps: self.window.clone(), ..tiling.clone() };
        Job { tiling, ..self.job.clone() }
    }
}

impl<L: Launcher> SortedPoints<L> {
    /// Sums `Re(conj(values) * slope of grid)` over the slab's stack into `gradient`, which is
    /// `[sets, count, dims]` for all sets. Unless it `continues`, earlier sums are overwritten.
    ///
    /// # Safety
    /// As for [`spread`](Self::spread), and the tiling must have one layer and two or three axes.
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
        let (batch, job, [values, grid]) = self.job(slab, false, None, &values, &grid);
        let Tiling { precision, dims, .. } = job.tiling;
        let (groups, total) = (batch.groups, slab.sets * count);
        let partial = launcher.allocate(total * groups * dims * precision.complex_bytes() / 2);
        let sizes = Summed {
            total,
            count: *count,
            groups,
            first_set: slab.first_set,
            continues: continues.into(),
        };
        // SAFETY: as in `spread`; `partial` has `dims`
        // reals for each point and group.
        unsafe {
            launch!(
                launcher, read_slopes::ReadSlopes[precision], cubes: batch.cubes, units: job.tiling.units,
                reads: [items, sorted, &grid, &values], writes: [&partial],
                batch, Wide { job, window: slopes.window.clone() },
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
    let (dims, vectors, len) = comptime![(tiling.dims, tiling.vectors, tiling.cells())];
    let mut tile = Shared::<[Pair<F>]>::new_slice(comptime![vectors * len]);
    let share = Share::of_cube(items, batch, vectors);
    for item in share.first_item..share.end_item {
        let work = Work::new(items, item, share, batch, comptime![tiling.clone()]);
        let mut upcoming = Upcoming::first(&work, sorted, comptime![wide.job.clone()]);
        load::<F>(&work, grid, &mut tile, comptime![wide.job.clone()]);
        sync_cube();
        for slot in range_stepped(work.start + UNIT_POS as usize, work.end, tiling.units) {
            let point = upcoming.take(&work, sorted, slot);
            let tag = point.tag();
            let mut weights = Sequence::<Cx<F>>::new();
            #[unroll]
            for vector in 0..vectors {
                let value = Cx::<F>::load(values[work.value_address(tag, vector)]);
                let value = weighted::<F>(value, values, slot, tag, comptime![wide.job.clone()]);
                weights.push(value.scaled(F::cast_from(vector < share.live)));
            }
            let sums = at_point::<F>(&work, &tile, &point, weights, comptime![wide.clone()]);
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

/// A point's taps across its planes, in the order of its [walk](super::walk). Each row has a leading
/// step, which is a cell outside the narrow window, and then the others.
#[derive(CubeType)]
struct Across<F: Real> {
    middle: Array<F>,
    middle_slopes: Array<F>,
    /// For each step after the leading one.
    inner: Array<F>,
    /// For every step.
    inner_slopes: Array<F>,
    late: usize,
    #[cube(comptime)]
    tiling: Tiling,
}

#[cube]
impl<F: Real> Across<F> {
    /// The value of the plane whose wide window starts at `start`, and if it is `sloped` its slopes
    /// along the middle and the inner axis.
    fn read(
        &self,
        tile: &Shared<[Pair<F>]>,
        start: usize,
        #[comptime] sloped: bool,
    ) -> (Pair<F>, Pair<F>, Pair<F>) {
        let (width, pitch) = comptime![(self.tiling.width, self.tiling.padded()[2])];
        let narrow_steps = comptime![width - 2 + usize::from(self.tiling.staggers())];
        let second = small(start + 1 - self.late);
        let leading = small(start + pitch - self.late * comptime![pitch + 1 - width]);
        let zero = Pair::<F>::new(constant::<F>(comptime![-0.0]));
        let mut value = zero;
        let mut by_middle = zero;
        let mut by_inner = zero;
        let mut edge = zero;
        #[unroll]
        for row in comptime![usize::from(!sloped)]..comptime![width - usize::from(!sloped)] {
            let inside = comptime![row > 0 && row + 1 < width];
            if comptime![inside && sloped] {
                let wrap = comptime![if row == 1 { (width - 2) * pitch } else { 0 }];
                let tap = stepped::<F>(
                    &self.middle,
                    comptime![row - 1],
                    comptime![width - 2],
                    self.late == 1,
                );
                edge += tile[leading + self.late * wrap + comptime![(row - 1) * pitch]]
                    * Pair::<F>::new(tap);
            }
            let mut along = zero;
            let mut slope = zero;
            #[unroll]
            for step in 0..comptime![if inside && sloped { width - 1 } else { narrow_steps }] {
                let cell = tile[second + comptime![row * pitch + step]];
                if comptime![step < narrow_steps] {
                    along += cell * Pair::<F>::new(self.inner[step]);
                }
                slope += cell * Pair::<F>::new(self.inner_slopes[comptime![step + 1]]);
            }
            by_middle += along * Pair::<F>::new(self.middle_slopes[row]);
            if inside {
                let tap = Pair::<F>::new(self.middle[comptime![row - 1]]);
                value += along * tap;
                by_inner += slope * tap;
            }
        }
        (value, by_middle, by_inner + edge * Pair::<F>::new(self.inner_slopes[0]))
    }
}

/// Along each of three axes, `Re(Σ conj(weights) * slope)` over the cube's vectors.
#[cube]
fn at_point<F: Real>(
    work: &Work,
    tile: &Shared<[Pair<F>]>,
    point: &Point,
    weights: Sequence<Cx<F>>,
    #[comptime] wide: Wide,
) -> Array<F> {
    let tiling = comptime![wide.job.tiling.clone()];
    let (_, outer) = point.taps::<F>(0usize, comptime![wide.narrow()]);
    let (_, middle) = point.taps::<F>(1usize, comptime![wide.narrow()]);
    let (_, inner) = point.taps::<F>(2usize, comptime![wide.narrow()]);
    let (first0, outer_slopes) = point.taps::<F>(0usize, comptime![wide.slopes_along(0)]);
    let (first1, middle_slopes) = point.taps::<F>(1usize, comptime![wide.slopes_along(1)]);
    let (first2, inner_slopes) = point.taps::<F>(2usize, comptime![wide.slopes_along(2)]);
    let (row, plane) = comptime![(tiling.padded()[2], tiling.padded()[1] * tiling.padded()[2])];
    let corner = first0 * plane + first1 * row + first2;
    let (late, width) = (lateness(corner, comptime![tiling.clone()]), comptime![tiling.width]);
    let mut narrow = Array::<F>::new(comptime![width - 1]);
    #[unroll]
    for step in 0..comptime![width - 2] {
        narrow[step] = inner[step];
    }
    narrow[comptime![width - 2]] = F::new(0.0f32);
    let across = Across::<F> {
        middle,
        middle_slopes,
        inner: in_steps::<F>(&narrow, comptime![width - 1], late),
        inner_slopes: in_steps::<F>(&inner_slopes, width, late),
        late,
        tiling: comptime![tiling.clone()],
    };
    let margin = comptime![tiling.dims - 2];

    let mut sums = Array::<F>::new(3usize);
    #[unroll]
    for axis in 0..3usize {
        sums[axis] = F::new(0.0f32);
    }
    #[unroll]
    for vector in 0..tiling.vectors {
        let (weight, corner) = (weights[vector], corner + comptime![vector * tiling.cells()]);
        for inside in 0..work.reach(comptime![margin == 0], 1usize) - 2 * margin {
            let (value, by_middle, by_inner) =
                across.read(tile, small(corner + (inside + margin) * plane), true);
            // The weights come last, so that their loads have had time to arrive.
            sums[0] = fma(weight.dot(value), outer_slopes[inside + margin], sums[0]);
            sums[1] = fma(weight.dot(by_middle), outer[inside], sums[1]);
            sums[2] = fma(weight.dot(by_inner), outer[inside], sums[2]);
        }
        #[unroll]
        for end in 0..comptime![2 * margin] {
            let outside = comptime![end * (tiling.width - 1)];
            let (value, _, _) = across.read(tile, small(corner + outside * plane), false);
            sums[0] = fma(weight.dot(value), outer_slopes[outside], sums[0]);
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
