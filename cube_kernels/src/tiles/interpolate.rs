//! Interpolation: a cube loads its tile into shared memory, and one unit per point reads from it.

use cubecl::prelude::*;

use super::Tiling;
use super::work::{Batch, Footprint, Job, Share, Sweep, Work, small, weighted};
use crate::complex::{Cx, Pair};
use crate::real::Real;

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
        load::<F>(&work, grid, &mut tile, comptime![job.tiling.clone()]);
        sync_cube();
        read::<F>(
            &work,
            &tile,
            sorted,
            weights,
            values,
            batch.total,
            share.live,
            comptime![job.clone()],
        );
        sync_cube();
    }
}

#[cube]
pub(super) fn load<F: Real>(
    work: &Work,
    grid: &[Pair<F>],
    tile: &mut Shared<[Pair<F>]>,
    #[comptime] tiling: Tiling,
) {
    let sweep = comptime![Sweep::new(&tiling, 1)];
    let loads = comptime![sweep.steps().div_ceil((sweep.steps() * tiling.vectors).div_ceil(LOADS))];
    for lane in range_stepped(UNIT_POS as usize, comptime![sweep.lanes()], tiling.units) {
        let column = work.column(lane % sweep.slice, comptime![tiling.clone()]);
        for first in range_stepped(0usize, comptime![sweep.steps()], loads) {
            let first_slice = lane / sweep.slice + first * sweep.slices_per_step;
            let mut loaded = Sequence::<Pair<F>>::new();
            #[unroll]
            for load in 0..loads {
                let slice = min(first_slice + load * sweep.slices_per_step, sweep.slices - 1);
                let cell = work.grid_cell(slice, column, tiling.dims);
                #[unroll]
                for vector in 0..tiling.vectors {
                    loaded.push(grid[work.grid_address(cell, vector)]);
                }
            }
            #[unroll]
            for load in 0..loads {
                if first_slice + load * sweep.slices_per_step < sweep.slices {
                    let cell = lane + (first + load) * comptime![sweep.lanes()];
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
    total: usize,
    live: usize,
    #[comptime] job: Job,
) {
    let (vectors, padded, cells) =
        comptime![(job.tiling.vectors, job.tiling.padded(), job.tiling.layer_cells())];
    for slot in range_stepped(work.start + UNIT_POS as usize, work.end, job.tiling.units) {
        let tag = sorted[slot];
        let footprint = Footprint::<F>::of(sorted, slot, total, comptime![job.clone()]);
        let mut sums = Array::<F>::new(comptime![2 * vectors]);
        #[unroll]
        for part in 0..comptime![2 * vectors] {
            sums[part] = F::new(0.0f32);
        }
        // Loads are all hoisted, so what limits unrolling here is the registers that they fill.
        let operations = comptime![2 * vectors * job.tiling.precision.words().pow(2)];
        let (planes, rows) = comptime![(job.unrolls(0, operations), job.unrolls(1, operations))];
        #[unroll(planes)]
        for outer in 0..work.reach(planes, comptime![job.tiling.reach(0)]) {
            let (base, inside) = work.plane(footprint.cell, outer, comptime![job.tiling.clone()]);
            if inside {
                let outer_tap = footprint.outer[outer];
                #[unroll(rows)]
                for middle in 0..work.reach(rows, comptime![job.tiling.reach(1)]) {
                    let row_tap = outer_tap * footprint.middle[middle];
                    #[unroll]
                    for vector in 0..vectors {
                        let row = (if rows {
                            small(base) + middle * comptime![padded[2]]
                        } else {
                            small(base + middle * comptime![padded[2]])
                        }) + comptime![vector * cells];
                        let first = Cx::<F>::load(tile[row]).scaled(footprint.inner[0]);
                        let mut re = first.re;
                        let mut im = first.im;
                        #[unroll]
                        for inner in 1..job.tiling.width {
                            let cell = Cx::<F>::load(tile[row + inner]);
                            re = fma(cell.re, footprint.inner[inner], re);
                            im = fma(cell.im, footprint.inner[inner], im);
                        }
                        sums[2 * vector] = fma(re, row_tap, sums[2 * vector]);
                        sums[2 * vector + 1] = fma(im, row_tap, sums[2 * vector + 1]);
                    }
                }
            }
        }
        #[unroll]
        for vector in 0..vectors {
            if vector < live {
                let sum = Cx::<F>::new(sums[2 * vector], sums[2 * vector + 1]);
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
