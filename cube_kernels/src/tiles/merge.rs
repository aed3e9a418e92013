//! Adds whole tiles up into the grid, in a fixed order.

use cubecl::prelude::*;

use super::cover::Cover;
use super::pick;
use super::work::{Batch, Share, Sweep};
use crate::complex::Pair;
use crate::launch::{UNITS, narrow, scalars};
use crate::points::{Packing, Starts, item};

/// A tile with more items than this is summed first, as merging reads them one after another.
pub(super) const FEW_ITEMS: usize = 8;

scalars!(Merged {
    cubes,
    tiles0,
    tiles1,
    tiles2,
    stack,
    first_set,
    slots,
    chunks,
    grid_start,
    cells0,
    cells1,
    cells2,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Merging {
    pub packing: Packing,
    /// Whether only marked lines are written.
    pub skips: bool,
}

impl Merging {
    /// The first axis of the transform. A unit's cells lie along it, so that their addresses differ by constants.
    fn axis(&self) -> usize {
        3 - self.packing.dims
    }

    fn sweep(&self) -> Sweep {
        Sweep::over(self.packing.tile[self.axis()], self.slice(self.packing.tile), UNITS)
    }

    fn slice(&self, shape: [usize; 3]) -> usize {
        shape[self.axis() + 1..].iter().product()
    }

    pub fn units(&self) -> usize {
        self.sweep().lanes().next_multiple_of(32)
    }
}

/// One cube for each tile of each vector.
#[cube(launch_unchecked)]
pub(super) fn merge_tiles<F: Float>(
    tile_starts: &[Starts],
    tiles: &[Pair<F>],
    marks: &[F],
    grid: &mut [Pair<F>],
    sizes: Merged,
    #[comptime] merging: Merging,
) {
    let unit = UNIT_POS as usize;
    let sweep = comptime![merging.sweep()];
    if CUBE_POS >= sizes.cubes || unit >= comptime![sweep.lanes()] {
        terminate!();
    }
    let (packing, axis, step) = comptime![(merging.packing, merging.axis(), sweep.slices_per_step)];
    let (tile, padded) = comptime![(packing.tile, packing.padded)];
    let tile_cells = comptime![padded[0] * padded[1] * padded[2]];
    let row = CUBE_POS / sizes.tiles2;
    let plane = row / sizes.tiles1;
    let vector = plane / sizes.tiles0;
    let set = sizes.first_set + vector / sizes.stack;
    let first_bin = set * (sizes.chunks * sizes.tiles0 * sizes.tiles1 * sizes.tiles2 + 1);

    let origin0 = (plane - vector * sizes.tiles0) * comptime![tile[0]];
    let origin1 = (row - plane * sizes.tiles1) * comptime![tile[1]];
    let origin2 = (CUBE_POS - row * sizes.tiles2) * comptime![tile[2]];
    let outer = Cover::new(origin0, sizes.cells0, 0usize, packing);
    let middle = Cover::new(origin1, sizes.cells1, 1usize, packing);
    let inner = Cover::new(origin2, sizes.cells2, 2usize, packing);
    let own0 = unit / comptime![tile[1] * tile[2]];
    let (own1, own2) = (unit / comptime![tile[2]] % comptime![tile[1]], unit % comptime![tile[2]]);
    let (at0, at1, at2) = (origin0 + own0, origin1 + own1, origin2 + own2);
    if at0 >= sizes.cells0 || at1 >= sizes.cells1 || at2 >= sizes.cells2 {
        terminate!();
    }
    // How far the unit's cells go on from its first.
    let extent = min(
        comptime![tile[axis]] - pick(own0, own1, own2, axis),
        pick(sizes.cells0 - at0, sizes.cells1 - at1, sizes.cells2 - at2, axis),
    );

    let rounds = comptime![sweep.steps()];
    let mut sums = Array::<Pair<F>>::new(rounds);
    #[unroll]
    for round in 0..rounds {
        sums[round] = Pair::<F>::new(F::new(0.0f32));
    }
    for i in 0..outer.count {
        let (tile0, shift0) = outer.get(i);
        for j in 0..middle.count {
            let (tile1, shift1) = middle.get(j);
            for k in 0..inner.count {
                let (tile2, shift2) = inner.get(k);
                let (in0, in1, in2) = (own0 + shift0, own1 + shift1, own2 + shift2);
                if in0 < comptime![padded[0]]
                    && in1 < comptime![padded[1]]
                    && in2 < comptime![padded[2]]
                {
                    let bin = first_bin
                        + ((tile0 * sizes.tiles1 + tile1) * sizes.tiles2 + tile2) * sizes.chunks;
                    let first = tile_starts[bin].extract(1usize) as usize;
                    let items = tile_starts[bin + sizes.chunks].extract(1usize) as usize - first;
                    let cell = (in0 * comptime![padded[1]] + in1) * comptime![padded[2]] + in2;
                    let covered = min(extent, comptime![padded[axis]] - pick(in0, in1, in2, axis));
                    for item in first..first + select(items > FEW_ITEMS, 1usize, items) {
                        let start = narrow((vector * sizes.slots + item) * tile_cells + cell);
                        let mut loaded = Array::<Pair<F>>::new(rounds);
                        #[unroll]
                        for round in 0..rounds {
                            loaded[round] = Pair::<F>::new(F::new(0.0f32));
                            if comptime![round * step] < covered {
                                loaded[round] =
                                    tiles[start + comptime![round * step * merging.slice(padded)]];
                            }
                        }
                        #[unroll]
                        for round in 0..rounds {
                            sums[round] += loaded[round];
                        }
                    }
                }
            }
        }
    }
    let lines = sizes.cells0 * sizes.cells1;
    let (line, line_step) = (at0 * sizes.cells1 + at1, pick(sizes.cells1, 1usize, 0usize, axis));
    let first = sizes.grid_start + (vector * lines + line) * sizes.cells2 + at2;
    #[unroll]
    for round in 0..rounds {
        let along = comptime![round * step];
        let mut matters = along < extent;
        if comptime![merging.skips] {
            let mark = marks[set * lines + line + select(matters, along * line_step, 0usize)];
            matters = matters && mark != F::new(0.0f32);
        }
        if matters {
            grid[first + along * max(line_step * sizes.cells2, 1)] = sums[round];
        }
    }
}

/// Adds the items of each crowded tile into its first. Their cubes share out the cells.
#[cube(launch_unchecked)]
pub(super) fn sum_crowded<F: Float>(
    items: &[u32],
    tiles: &mut [Pair<F>],
    batch: Batch,
    #[comptime] cells: usize,
) {
    let share = Share::of_cube(items, batch, 1usize);
    for item in share.first_item..share.end_item {
        let (place, first) = (
            items[item * item::WORDS + item::PLACE] as usize,
            items[item * item::WORDS + item::FIRST_PLACE] as usize,
        );
        let count = items[item * item::WORDS + item::IN_TILE] as usize;
        if count > FEW_ITEMS {
            for cell in
                range_stepped((place - first) * UNITS + UNIT_POS as usize, cells, count * UNITS)
            {
                let start = (share.first_vector * batch.slots + first) * cells + cell;
                let mut sum = Pair::<F>::new(F::new(0.0f32));
                for group in 0..count / FEW_ITEMS {
                    let mut partial = tiles[start + group * FEW_ITEMS * cells];
                    #[unroll]
                    for load in 1..FEW_ITEMS {
                        partial += tiles[start + (group * FEW_ITEMS + load) * cells];
                    }
                    sum += partial;
                }
                for rest in count / FEW_ITEMS * FEW_ITEMS..count {
                    sum += tiles[start + rest * cells];
                }
                tiles[start] = sum;
            }
        }
    }
}
