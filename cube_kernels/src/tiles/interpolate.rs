//! Interpolation: a cube loads its tile into shared memory, and one unit per point reads from it.

use cubecl::prelude::*;

use super::work::{Batch, Footprint, Job, Work, weighted};
use crate::complex::{Cx, Pair};
use crate::real::Real;

/// Loads of the grid that a unit has in flight together.
const LOADS: usize = 4;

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
    let work = Work::of_cube(items, batch, comptime![job.tiling.clone()]);
    if work.start == work.end {
        terminate!();
    }
    let vectors = comptime![job.tiling.vectors];
    let units = comptime![job.tiling.units];
    let padded = comptime![job.tiling.padded()];
    let cells = comptime![job.tiling.cells()];
    let unit = UNIT_POS as usize;

    let mut tile = Shared::<[Pair<F>]>::new_slice(comptime![vectors * cells]);
    let loads = comptime![balanced_loads(cells.div_ceil(units))];
    for first in range_stepped(unit, cells, comptime![loads * units]) {
        let mut loaded = Sequence::<Pair<F>>::new();
        #[unroll]
        for load in 0..loads {
            let cell =
                work.grid_cell(min(first + load * units, cells - 1), comptime![job.tiling.clone()]);
            #[unroll]
            for vector in 0..vectors {
                loaded.push(grid[work.grid_address(cell, vector)]);
            }
        }
        #[unroll]
        for load in 0..loads {
            if first + load * units < cells {
                #[unroll]
                for vector in 0..vectors {
                    tile[vector * cells + first + load * units] =
                        loaded[comptime![load * vectors + vector]];
                }
            }
        }
    }
    sync_cube();

    for slot in range_stepped(work.start + unit, work.end, units) {
        let tag = sorted[slot];
        let footprint = Footprint::<F>::of(sorted, slot, batch.total, comptime![job.clone()]);
        let mut sums = Array::<F>::new(comptime![2 * vectors]);
        #[unroll]
        for part in 0..comptime![2 * vectors] {
            sums[part] = F::new(0.0f32);
        }
        let operations = comptime![vectors * job.tiling.precision.words()];
        let (planes, rows) = comptime![(job.unrolls(0, operations), job.unrolls(1, operations))];
        #[unroll(planes)]
        for outer in 0..comptime![job.tiling.reach(0)] {
            let base = footprint.cell + outer * comptime![padded[1] * padded[2]];
            let outer_tap = footprint.outer[outer];
            #[unroll(rows)]
            for middle in 0..comptime![job.tiling.reach(1)] {
                let row_tap = outer_tap * footprint.middle[middle];
                #[unroll]
                for vector in 0..vectors {
                    let row = base + middle * comptime![padded[2]] + comptime![vector * cells];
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
        #[unroll]
        for vector in 0..vectors {
            if vector < work.live {
                let sum = Cx::<F>::new(sums[2 * vector], sums[2 * vector + 1]);
                values[work.value_address(tag, vector)] =
                    weighted::<F>(sum, weights, slot, tag, comptime![job.clone()]).pair();
            }
        }
    }
}

/// About [`LOADS`], but dividing `rounds` evenly.
fn balanced_loads(rounds: usize) -> usize {
    rounds.div_ceil((rounds / LOADS).max(1))
}
