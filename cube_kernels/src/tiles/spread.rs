//! Spreading: one unit per point adds into a shared tile, which the cube then hands on.

use cubecl::prelude::*;

use super::queue::Queue;
use super::scale::Magnitudes;
use super::sums::Sums;
use super::tiling::FULL_SCALE;
use super::work::{Batch, Footprint, Job, Share, Sweep, Work};
use crate::atomics::accumulate;
use crate::complex::{Cx, Pair};
use crate::real::{Real, constant, magnitude_word};

/// Adds each tile to a zeroed grid.
#[cube(launch_unchecked)]
pub(super) fn spread_to_grid<F: Real>(
    items: &[u32],
    sorted: &[u32],
    weights: &[Pair<F>],
    values: &[Pair<F>],
    grid: &mut [Atomic<F>],
    batch: Batch,
    #[comptime] job: Job,
) {
    let sweep = comptime![Sweep::new(&job.tiling, 2)];
    let share = Share::of_cube(items, batch, job.tiling.vectors);
    for step in share.first_item * job.tiling.layers..share.end_item * job.tiling.layers {
        let work = Work::new(items, step, share, batch, comptime![job.tiling.clone()]);
        let tile =
            Tile::<F>::spread(&work, sorted, weights, values, batch.total, comptime![job.clone()]);
        for lane in range_stepped(UNIT_POS as usize, comptime![sweep.lanes()], job.tiling.units) {
            let column = work.column(lane % sweep.slice / 2, comptime![job.tiling.clone()]);
            #[unroll(job.cuda)]
            for step in 0..work.steps(job.cuda, sweep) {
                let slice = lane / sweep.slice + step * sweep.slices_per_step;
                if slice < sweep.slices {
                    let cell = work.grid_cell(slice, column, job.tiling.dims);
                    #[unroll]
                    for vector in 0..job.tiling.vectors {
                        let value = tile.value(vector, lane + step * comptime![sweep.lanes()]);
                        if magnitude_word::<F>(value) != 0 && vector < share.live {
                            accumulate::<F>(
                                &grid[2 * work.grid_address(cell, vector) + lane % 2],
                                value,
                                job.cuda,
                            );
                        }
                    }
                }
            }
        }
        sync_cube();
    }
}

/// Writes each tile whole, as `[vectors, slots, cells]`.
#[cube(launch_unchecked)]
pub(super) fn spread_to_tiles<F: Real>(
    items: &[u32],
    sorted: &[u32],
    weights: &[Pair<F>],
    values: &[Pair<F>],
    tiles: &mut [F],
    batch: Batch,
    #[comptime] job: Job,
) {
    let reals = comptime![2 * job.tiling.layer_cells()];
    let share = Share::of_cube(items, batch, job.tiling.vectors);
    for step in share.first_item * job.tiling.layers..share.end_item * job.tiling.layers {
        let work = Work::new(items, step, share, batch, comptime![job.tiling.clone()]);
        let tile =
            Tile::<F>::spread(&work, sorted, weights, values, batch.total, comptime![job.clone()]);
        for real in range_stepped(UNIT_POS as usize, reals, job.tiling.units) {
            #[unroll]
            for vector in 0..job.tiling.vectors {
                if vector < share.live {
                    let slot = (share.first_vector + vector) * batch.slots + work.place;
                    tiles[2 * (slot * comptime![job.tiling.cells()] + work.skipped) + real] =
                        tile.value(vector, real);
                }
            }
        }
        sync_cube();
    }
}

#[derive(CubeType)]
struct Tile<F: Real> {
    sums: Sums,
    /// For each vector, the magnitude that is full scale; NaN if a value was not finite.
    bounds: Sequence<F>,
}

#[cube]
impl<F: Real> Tile<F> {
    fn spread(
        work: &Work,
        sorted: &[u32],
        weights: &[Pair<F>],
        values: &[Pair<F>],
        total: usize,
        #[comptime] job: Job,
    ) -> Tile<F> {
        let vectors = comptime![job.tiling.vectors];
        let padded = comptime![job.tiling.padded()];
        let first_slot = work.start + UNIT_POS as usize;
        let mut queue = Queue::<F>::request(work, sorted, values, comptime![job.clone()]);
        let sums = Sums::zeroed(comptime![job.clone()]);
        let mut magnitudes = Magnitudes::<F>::new(comptime![job.clone()]);
        queue.measure(work, sorted, weights, values, &mut magnitudes);
        let bounds = magnitudes.bounds(&sums, work.end - work.start);
        let mut inverses = Sequence::<F>::new();
        #[unroll]
        for vector in 0..vectors {
            inverses.push(F::new(1.0f32) / bounds[vector]);
        }

        // Half of a plane adds imaginary parts first, so that one instruction uses every bank.
        let swap = UNIT_POS as usize / 16 % 2;
        for slot in range_stepped(first_slot, work.end, job.tiling.units) {
            let next = queue.take(work, sorted, weights, values, slot);
            let mut terms = Sequence::<Cx<F>>::new();
            #[unroll]
            for vector in 0..vectors {
                let value = next[vector].scaled(inverses[vector]).scaled(constant::<F>(FULL_SCALE));
                let first = select(swap == 0, value.re, value.im);
                terms.push(Cx::<F>::new(first, select(swap == 0, value.im, value.re)));
            }
            let footprint = Footprint::<F>::of(sorted, slot, total, comptime![job.clone()]);
            let operations = comptime![2 * vectors * job.tiling.words];
            let (planes, rows) =
                comptime![(job.unrolls(0, operations), job.unrolls(1, operations))];
            #[unroll(planes)]
            for outer in 0..work.reach(planes, comptime![job.tiling.reach(0)]) {
                let (plane, inside) =
                    work.plane(footprint.cell, outer, comptime![job.tiling.clone()]);
                if inside {
                    let base = 2 * plane;

                    let outer_tap = footprint.outer[outer];
                    #[unroll(rows)]
                    for middle in 0..work.reach(rows, comptime![job.tiling.reach(1)]) {
                        let row_tap = outer_tap * footprint.middle[middle];
                        let row = middle * comptime![2 * padded[2]];
                        let (first, second) = (base + swap + row, base + 1 - swap + row);
                        #[unroll]
                        for vector in 0..vectors {
                            let term = terms[vector].scaled(row_tap);
                            #[unroll]
                            for inner in 0..job.tiling.width {
                                let offset = comptime![2 * inner];
                                sums.add::<F>(
                                    vector,
                                    first,
                                    offset,
                                    footprint.inner[inner],
                                    term.re,
                                );
                                sums.add::<F>(
                                    vector,
                                    second,
                                    offset,
                                    footprint.inner[inner],
                                    term.im,
                                );
                            }
                        }
                    }
                }
            }
        }
        sync_cube();
        Tile::<F> { sums, bounds }
    }

    fn value(&self, #[comptime] vector: usize, real: usize) -> F {
        let fraction =
            self.sums.total::<F>(vector, real) * constant::<F>(comptime![1.0 / FULL_SCALE]);
        fraction * self.bounds[vector]
    }
}
