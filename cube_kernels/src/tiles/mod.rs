//! Spreading and interpolation between sorted points and a periodic grid.

mod cover;
mod footprint;
mod interpolate;
mod lines;
mod merge;
mod queue;
mod scale;
mod sheets;
mod slopes;
mod spread;
mod sums;
mod tiling;
mod walk;
mod work;

use cubecl::features::Plane;
use cubecl::prelude::*;

pub use slopes::Slopes;
pub use tiling::Tiling;

use crate::launch::{UNITS, launch, processors};
use crate::points::unsort;
use crate::{Launcher, SortedPoints, Span};
use interpolate::interpolate_tile;
use merge::{FEW_ITEMS, Merged, Merging, merge_tiles, sum_crowded};
use sheets::interpolate_sheets;
use spread::{spread_to_grid, spread_to_tiles};
use work::{Batch, Job};

/// The most cubes for the work items of one set: many times what a device runs at once.
const MOST_SHARES: usize = 1 << 14;

/// Vectors share a cube only if each processor has this many values. With fewer, some would be idle.
const FILLING_POINTS: usize = 4096;

/// The registers in which a unit keeps values, so as not to gather them a second time.
const HELD_WORDS: usize = 16;

/// The vectors of one launch: `stack` consecutive ones for each of `sets` point sets.
#[derive(Clone, Copy, Debug)]
pub struct Slab {
    /// The first point set.
    pub first_set: usize,
    /// How many point sets.
    pub sets: usize,
    /// How many vectors share each.
    pub stack: usize,
}

#[cube]
pub(crate) fn pick(first: usize, second: usize, third: usize, #[comptime] axis: usize) -> usize {
    if comptime![axis == 0] {
        first
    } else if comptime![axis == 1] {
        second
    } else {
        third
    }
}

impl<L: Launcher> SortedPoints<L> {
    /// Overwrites `grid` with `values` spread onto it, each times its weight or the conjugate.
    /// Lines that are not [`reached`](Self::reached) may be left as they are.
    ///
    /// # Safety
    /// The slab's sets must exist, and the spans must hold its vectors. Their values, and the
    /// [`Tiling::scratch`] of all of them, must each be fewer than `2^31`.
    pub unsafe fn spread(
        &self,
        slab: Slab,
        conjugate: bool,
        values: Span<'_, L::Buffer>,
        grid: Span<'_, L::Buffer>,
    ) {
        let Self { launcher, tiling, items, sorted, .. } = self;
        let precision = tiling.precision;
        let (batch, job, [values, target]) = self.job(slab, conjugate, None, &values, &grid);
        let weights = self.weights.as_ref();
        let vectors = slab.sets * slab.stack;
        // SAFETY: sorted points index only their own set and their padded tile, tiles wrap onto
        // the grid, and the caller vouches for the spans. The job says whether there are weights.
        unsafe {
            if !tiling.merges {
                self.clear_lines(slab, grid);
                if tiling.sheets {
                    return self.spread_sheets(batch, job, &values, &target);
                }
                return launch!(
                    launcher, spread_to_grid::SpreadToGrid[precision], cubes: batch.cubes, units: tiling.units,
                    reads: [items, sorted, weights, &values], writes: [&target], batch, job,
                );
            }
            let scratch = vectors * tiling.scratch(self.grid, self.count);
            let tiles = launcher.allocate(scratch * precision.complex_bytes());
            launch!(
                launcher, spread_to_tiles::SpreadToTiles[precision], cubes: batch.cubes, units: tiling.units,
                reads: [items, sorted, weights, &values], writes: [&tiles], batch, job,
            );
            if self.count / tiling.item_points + self.chunks > FEW_ITEMS {
                let batch = Batch { groups: batch.stack, cubes: vectors * batch.shares, ..batch };
                launch!(
                    launcher, sum_crowded::SumCrowded[precision], cubes: batch.cubes, units: UNITS,
                    reads: [items], writes: [&tiles], batch, tiling.cells(),
                );
            }
            let Batch { stack, first_set, slots, grid_start, cells0, cells1, cells2, .. } = batch;
            let (chunks, [tiles0, tiles1, tiles2]) = (self.chunks, tiling.tiles(self.grid));
            let merging = Merging { packing: tiling.packing(), skips: tiling.skips };
            let cubes = vectors * tiles0 * tiles1 * tiles2;
            launch!(
                launcher, merge_tiles::MergeTiles[precision], cubes: cubes, units: merging.units(),
                reads: [&self.table, &tiles, self.marks.as_ref()], writes: [&target],
                Merged { cubes, tiles0, tiles1, tiles2, stack, first_set, slots, chunks, grid_start, cells0, cells1, cells2 },
                merging,
            );
        }
    }

    /// Overwrites `values` with `grid` read at the points, each times its weight or the conjugate.
    /// With `slope`, gives the derivative along that axis instead, per cell.
    ///
    /// # Safety
    /// As for [`spread`](Self::spread).
    pub unsafe fn interpolate(
        &self,
        slab: Slab,
        conjugate: bool,
        slope: Option<usize>,
        grid: Span<'_, L::Buffer>,
        values: Span<'_, L::Buffer>,
    ) {
        let Self { launcher, tiling, items, sorted, .. } = self;
        let bytes = slab.sets * slab.stack * self.count * tiling.precision.complex_bytes();
        let staged = self.places.as_ref().map(|places| (places, launcher.allocate(bytes)));
        let whole = staged.as_ref().map(|(_, buffer)| Span::whole(buffer));
        let (batch, job, [target, grid]) =
            self.job(slab, conjugate, slope, whole.as_ref().unwrap_or(&values), &grid);
        // SAFETY: as in `spread`.
        unsafe {
            let weights = self.weights.as_ref();
            match tiling.sheets {
                true => launch!(
                    launcher, interpolate_sheets::InterpolateSheets, cubes: batch.cubes, units: tiling.units,
                    reads: [items, sorted, weights, &grid], writes: [&target], batch, job,
                ),
                false => launch!(
                    launcher, interpolate_tile::InterpolateTile[tiling.precision],
                    cubes: batch.cubes, units: tiling.units,
                    reads: [items, sorted, weights, &grid],
                    writes: [&target], batch, job,
                ),
            }
            if let Some((places, staged)) = &staged {
                let (output, start) = values.bind(launcher, tiling.precision);
                unsort(
                    launcher,
                    2 * tiling.precision.words(),
                    slab,
                    self.count,
                    places,
                    staged,
                    (&output, start),
                );
            }
        }
    }

    /// The arguments of a launch, with the buffers of values and grid as it binds them.
    fn job(
        &self,
        slab: Slab,
        conjugate: bool,
        slope: Option<usize>,
        values: &Span<'_, L::Buffer>,
        grid: &Span<'_, L::Buffer>,
    ) -> (Batch, Job, [L::Buffer; 2]) {
        let (values_buffer, values_start) = values.bind(&self.launcher, self.tiling.precision);
        let (grid_buffer, grid_start) = grid.bind(&self.launcher, self.tiling.precision);
        let mut tiling = self.tiling.clone();
        let fills = slab.sets * slab.stack * self.count
            >= processors(self.launcher.properties()) * FILLING_POINTS;
        tiling.vectors = tiling.vectors.min(if fills { 1 << slab.stack.ilog2() } else { 1 });
        let groups = slab.stack.div_ceil(tiling.vectors);
        let shares = self.slots.min(MOST_SHARES);
        let [cells0, cells1, cells2] = self.grid;
        let batch = Batch {
            cubes: slab.sets * groups * shares,
            shares,
            slots: self.slots,
            stack: slab.stack,
            groups,
            first_set: slab.first_set,
            width: tiling.width,
            count: self.count,
            total: self.sets * self.count,
            values_start,
            values_spacing: values.spacing,
            grid_start,
            grid_spacing: grid.spacing,
            cells0,
            cells1,
            cells2,
        };
        let held = HELD_WORDS / (2 * tiling.precision.words() * tiling.vectors);
        let job = Job {
            held: held.min(tiling.item_points.div_ceil(tiling.units)),
            tiling,
            weights: self.weights.as_ref().map(|_| conjugate),
            slope,
            cuda: self.launcher.is_cuda(),
            hopper: self.launcher.is_hopper(),
            planes: !self.launcher.is_cuda()
                && self.launcher.properties().features.plane.contains(Plane::Ops),
        };
        (batch, job, [values_buffer, grid_buffer])
    }
}
