//! Interpolation: a cube loads its tile into shared memory, and one unit per point reads from it.

use cubecl::prelude::*;

use super::footprint::Upcoming;
use super::walk::Walk;
use super::work::{Batch, Job, Share, Sweep, Work, small, weighted};
use crate::complex::{Cx, Pair};
use crate::real::{Real, constant};

/// Loads of the grid that a unit has in flight together.
const LOADS: usize = 10;

#[cube(launch_unchecked)]
pub(super) fn interpolate_tile<F: Real>(
    items: &[u32],
    sorted: &[u32],
    weights: &[Pair<F>],
    grid: &[Pair<F>],
    values: &mut [Pair<F>],
    batch: Batch,
    #[comptime] job: Job,
) {
    let cells = comptime![job.tiling.layer_cells()];
    let mut tile = Shared::<[Pair<F>]>::new_slice(comptime![job.tiling.vectors * cells]);
    let share = Share::of_cube(items, batch, job.tiling.vectors);
    for step in share.first_item * job.tiling.layers..share.end_item * job.tiling.layers {
        let work = Work::new(items, step, share, batch, comptime![job.tiling.clone()]);
        let mut upcoming = Upcoming::first(&work, sorted, comptime![job.clone()]);
        load::<F>(&work, grid, &mut tile, comptime![job.clone()]);
        sync_cube();
        read::<F>(&work, &tile, sorted, weights, values, &mut upcoming, comptime![job.clone()]);
        sync_cube();
    }
}

#[cube]
pub(super) fn load<F: Real>(
    work: &Work,
    grid: &[Pair<F>],
    tile: &mut Shared<[Pair<F>]>,
    #[comptime] job: Job,
) {
    let tiling = comptime![job.tiling.clone()];
    let sweep = comptime![Sweep::new(&tiling, 1)];
    let full = comptime![sweep.full_steps()];
    let loads = comptime![sweep.steps().div_ceil((sweep.steps() * tiling.vectors).div_ceil(LOADS))];
    for lane in range_stepped(UNIT_POS as usize, comptime![sweep.lanes()], tiling.units) {
        let column = work.column(lane % sweep.slice, comptime![tiling.clone()]);
        #[unroll(job.cuda)]
        for batch in 0..comptime![sweep.steps().div_ceil(loads)] {
            let first = batch * loads;
            let first_slice = lane / sweep.slice + first * sweep.slices_per_step;
            let mut loaded = Sequence::<Pair<F>>::new();
            #[unroll]
            for load in 0..loads {
                let slice = first_slice + load * sweep.slices_per_step;
                let slice = select(first + load < full, slice, min(slice, sweep.slices - 1));
                let offset = work.slice_offset(slice, tiling.dims);
                #[unroll]
                for vector in 0..tiling.vectors {
                    loaded.push(grid[work.grid_address(column, vector) + offset]);
                }
            }
            #[unroll]
            for load in 0..loads {
                // Where the compiler sees no branch, it cannot move a load into one, and wait for it there.
                if first + load < full || first_slice + load * sweep.slices_per_step < sweep.slices
                {
                    let cell = small(lane) + (first + load) * comptime![sweep.lanes()];
                    #[unroll]
                    for vector in 0..tiling.vectors {
                        tile[comptime![vector * tiling.layer_cells()] + cell] =
                            loaded[comptime![load * tiling.vectors + vector]];
                    }
                }
            }
        }
    }
}

#[cube]
fn read<F: Real>(
    work: &Work,
    tile: &Shared<[Pair<F>]>,
    sorted: &[u32],
    weights: &[Pair<F>],
    values: &mut [Pair<F>],
    upcoming: &mut Upcoming,
    #[comptime] job: Job,
) {
    let (vectors, cells) = comptime![(job.tiling.vectors, job.tiling.layer_cells())];
    for slot in range_stepped(work.start + UNIT_POS as usize, work.end, job.tiling.units) {
        let point = upcoming.take(work, sorted, slot);
        let (tag, footprint) = (point.tag(), point.footprint::<F>(comptime![job.clone()]));
        let walk = Walk::<F>::over(&footprint, comptime![job.tiling.clone()]);
        let mut sums = zeros::<F>(vectors);
        let operations = comptime![2 * vectors * job.tiling.precision.words()];
        let (planes, rows) = comptime![(job.unrolls(0, operations), job.unrolls(1, operations))];
        #[unroll(planes)]
        for outer in 0..work.reach(planes, comptime![job.tiling.reach(0)]) {
            let (base, inside) = work.plane(footprint.cell, outer, comptime![job.tiling.clone()]);
            if inside {
                let mut plane = zeros::<F>(vectors);
                #[unroll(comptime![job.expands(1, operations)])]
                for row in 0..work.reach(rows, comptime![job.tiling.reach(1)]) {
                    let (first, second) = walk.row(base, row);
                    let (first, second) =
                        (first.start + first.offset, second.start + second.offset);
                    #[unroll]
                    for vector in 0..vectors {
                        let start = comptime![vector * cells];
                        let mut along = tile[second + start] * Pair::<F>::new(walk.inner[1]);
                        #[unroll]
                        for step in 1..comptime![job.tiling.width - 1] {
                            along += tile[second + comptime![start + step]]
                                * Pair::<F>::new(walk.inner[step + 1]);
                        }
                        plane[vector] +=
                            tile[first + start] * Pair::<F>::new(walk.leading(&footprint, row));
                        plane[vector] += along * Pair::<F>::new(footprint.middle[row]);
                    }
                }
                #[unroll]
                for vector in 0..vectors {
                    sums[vector] += plane[vector] * Pair::<F>::new(footprint.outer[outer]);
                }
            }
        }
        #[unroll]
        for vector in 0..vectors {
            if work.has(vector) {
                let sum = Cx::<F>::load(sums[vector]);
                let address = work.result_address(slot, tag, vector, job.tiling.gathers);
                let mut value =
                    weighted::<F>(sum, weights, slot, tag, comptime![job.clone()]).pair();
                if work.skipped > 0 {
                    value += values[address];
                }
                values[address] = value;
            }
        }
    }
}

/// Unlike positive zeros, these drop out of sums.
#[cube]
fn zeros<F: Real>(#[comptime] len: usize) -> Array<Pair<F>> {
    let mut zeros = Array::<Pair<F>>::new(len);
    #[unroll]
    for at in 0..len {
        zeros[at] = Pair::<F>::new(constant::<F>(comptime![-0.0]));
    }
    zeros
}
