//! Spreading: one unit per point adds into a shared tile, which the cube then hands on.

use cubecl::prelude::*;

use super::footprint::{Footprint, Upcoming};
use super::queue::Queue;
use super::scale::Magnitudes;
use super::sums::Sums;
use super::walk::Walk;
use super::work::{Batch, Job, Share, Sweep, Work};
use crate::Precision;
use crate::atomics::{accumulate, accumulate_pair};
use crate::complex::{Cx, Pair};
use crate::points::BANKS;
use crate::real::{Real, magnitude_word};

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
    // Where one instruction adds both parts, a unit takes whole cells.
    let lanes = comptime![if job.hopper && job.tiling.precision == Precision::F32 { 1 } else { 2 }];
    let sweep = comptime![Sweep::new(&job.tiling, lanes)];
    let share = Share::of_cube(items, batch, job.tiling.vectors);
    for step in share.first_item * job.tiling.layers..share.end_item * job.tiling.layers {
        let work = Work::new(items, step, share, batch, comptime![job.tiling.clone()]);
        let tile = Tile::<F>::spread(&work, sorted, weights, values, comptime![job.clone()]);
        for lane in range_stepped(UNIT_POS as usize, comptime![sweep.lanes()], job.tiling.units) {
            let column = work.column(lane % sweep.slice / lanes, comptime![job.tiling.clone()]);
            #[unroll]
            for step in 0..comptime![sweep.steps()] {
                let slice = lane / sweep.slice + step * sweep.slices_per_step;
                if step < comptime![sweep.full_steps()] || slice < sweep.slices {
                    let offset = work.slice_offset(slice, job.tiling.dims);
                    #[unroll]
                    for vector in 0..job.tiling.vectors {
                        let element = lane + step * comptime![sweep.lanes()];
                        let real = 2 * work.grid_address(column, vector) + 2 * offset;
                        if comptime![lanes == 1] {
                            let (re, im) = tile.cell(vector, element);
                            let changes = magnitude_word::<F>(re) | magnitude_word::<F>(im);
                            accumulate_pair::<F>(
                                &grid[real],
                                re,
                                im,
                                select(work.has(vector), changes, 0u32),
                            );
                        } else {
                            let value = tile.value(vector, element);
                            if magnitude_word::<F>(value) != 0 && work.has(vector) {
                                accumulate::<F>(&grid[real + lane % 2], value, job.cuda);
                            }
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
        let tile = Tile::<F>::spread(&work, sorted, weights, values, comptime![job.clone()]);
        for real in range_stepped(UNIT_POS as usize, reals, job.tiling.units) {
            #[unroll]
            for vector in 0..job.tiling.vectors {
                if work.has(vector) {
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
        #[comptime] job: Job,
    ) -> Tile<F> {
        let vectors = comptime![job.tiling.vectors];
        let mut queue = Queue::<F>::request(work, sorted, values, comptime![job.clone()]);
        let mut upcoming = Upcoming::first(work, sorted, comptime![job.clone()]);
        let mut sums = Sums::zeroed(comptime![job.clone()]);
        let mut magnitudes = Magnitudes::<F>::new(comptime![job.clone()]);
        queue.measure(work, sorted, weights, values, &mut magnitudes);
        let bounds = magnitudes.bounds(&sums);
        let mut inverses = Sequence::<F>::new();
        #[unroll]
        for vector in 0..vectors {
            inverses.push(F::new(1.0f32) / bounds[vector]);
        }

        for slot in range_stepped(work.start + UNIT_POS as usize, work.end, job.tiling.units) {
            let next = queue.take(work, sorted, weights, values, slot);
            let footprint =
                upcoming.take(work, sorted, slot).footprint::<F>(comptime![job.clone()]);
            add::<F>(work, &mut sums, &footprint, &next, &inverses, comptime![job.clone()]);
        }
        sums.finish(work.total());
        Tile::<F> { sums, bounds }
    }

    fn value(&self, #[comptime] vector: usize, real: usize) -> F {
        self.sums.total::<F>(vector, real) * self.bounds[vector]
    }

    fn cell(&self, #[comptime] vector: usize, cell: usize) -> (F, F) {
        let (re, im) = self.sums.totals::<F>(vector, cell);
        (re * self.bounds[vector], im * self.bounds[vector])
    }
}

/// Adds one point's `values`, each times the inverse of its bound.
#[cube]
fn add<F: Real>(
    work: &Work,
    sums: &mut Sums,
    footprint: &Footprint<F>,
    values: &Sequence<Cx<F>>,
    inverses: &Sequence<F>,
    #[comptime] job: Job,
) {
    let tiling = comptime![job.tiling.clone()];
    let walk = Walk::<F>::over(footprint, comptime![tiling.clone()]);
    // Half of a plane adds imaginary parts first, so that one instruction uses every bank.
    let swap = UNIT_POS as usize / BANKS % 2;
    let mut parts = Sequence::<F>::new();
    #[unroll]
    for vector in 0..tiling.vectors {
        let value = values[vector].scaled(inverses[vector]);
        parts.push(sums.factor::<F>(select(swap == 0, value.re, value.im)));
        parts.push(sums.factor::<F>(select(swap == 0, value.im, value.re)));
    }
    let operations = comptime![2 * tiling.vectors * tiling.words];
    let (planes, rows) = comptime![(job.unrolls(0, operations), job.unrolls(1, operations))];
    #[unroll(comptime![job.expands(0, operations)])]
    for outer in 0..work.reach(planes, comptime![tiling.reach(0)]) {
        let (plane, inside) = work.plane(footprint.cell, outer, comptime![tiling.clone()]);
        if inside {
            let mut terms = Sequence::<F>::new();
            #[unroll]
            for part in 0..parts.len() {
                terms.push(parts[part] * footprint.outer[outer]);
            }
            #[unroll(rows)]
            for row in 0..work.reach(rows, comptime![tiling.reach(1)]) {
                let (first, second) = walk.row(plane, row);
                #[unroll]
                for at in 0..terms.len() {
                    let vector = comptime![at / 2];
                    let part = if comptime![at % 2 == 0] { swap } else { 1 - swap };
                    sums.add::<F>(
                        vector,
                        &first,
                        part,
                        0usize,
                        walk.leading(footprint, row),
                        terms[at],
                    );
                    let term = terms[at] * footprint.middle[row];
                    #[unroll]
                    for step in 0..comptime![tiling.width - 1] {
                        sums.add::<F>(vector, &second, part, step, walk.inner[step + 1], term);
                    }
                }
            }
        }
    }
}
