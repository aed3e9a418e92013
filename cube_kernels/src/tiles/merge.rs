//! Adds whole tiles up into the grid, in a fixed order.

use cubecl::prelude::*;

use super::cover::Cover;
use super::work::{Batch, Share};
use crate::complex::Pair;
use crate::launch::{UNITS, scalars};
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

/// One cube for each tile of each vector.
#[cube(launch_unchecked)]
pub(super) fn merge_tiles<F: Float>(
    tile_starts: &[Starts],
    tiles: &[Pair<F>],
    grid: &mut [Pair<F>],
    sizes: Merged,
    #[comptime] packing: Packing,
) {
    if CUBE_POS >= sizes.cubes {
        terminate!();
    }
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

    let rounds = comptime![(tile[0] * tile[1] * tile[2]).div_ceil(UNITS)];
    let mut sums = Array::<Pair<F>>::new(rounds);
    let mut places = Sequence::<usize>::new();
    let mut offsets = Sequence::<usize>::new();
    #[unroll]
    for round in 0..rounds {
        sums[round] = Pair::<F>::new(F::new(0.0f32));
        let (own0, own1, own2) = own_cell(round, packing);
        places.push(packed(own0, own1, own2, packing));
        offsets.push((own0 * comptime![padded[1]] + own1) * comptime![padded[2]] + own2);
    }
    let (tops, ends) =
        comptime![(pack(packing.padded.map(field_top), &packing), pack(packing.padded, &packing))];
    let overrun = comptime![(!0u32 << tops.ilog2()) as usize];
    for i in 0..outer.count {
        let (tile0, shift0) = outer.get(i);
        for j in 0..middle.count {
            let (tile1, shift1) = middle.get(j);
            for k in 0..inner.count {
                let (tile2, shift2) = inner.get(k);
                let bin = first_bin
                    + ((tile0 * sizes.tiles1 + tile1) * sizes.tiles2 + tile2) * sizes.chunks;
                let first = tile_starts[bin].extract(1usize) as usize;
                let items = tile_starts[bin + sizes.chunks].extract(1usize) as usize - first;
                let shift =
                    (shift0 * comptime![padded[1]] + shift1) * comptime![padded[2]] + shift2;
                // A field's top bit is set where a cell lies past the padded tile.
                let past = packed(shift0, shift1, shift2, packing) + comptime![tops - ends];
                for item in first..first + select(items > FEW_ITEMS, 1usize, items) {
                    let start = (vector * sizes.slots + item) * tile_cells + shift;
                    let mut loaded = Array::<Pair<F>>::new(rounds);
                    #[unroll]
                    for round in 0..rounds {
                        loaded[round] = Pair::<F>::new(F::new(0.0f32));
                        if (places[round] + past) & comptime![tops | overrun] == 0 {
                            loaded[round] = tiles[start + offsets[round]];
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
    #[unroll]
    for round in 0..rounds {
        let (own0, own1, own2) = own_cell(round, packing);
        let (at0, at1, at2) = (origin0 + own0, origin1 + own1, origin2 + own2);
        if own0 < comptime![tile[0]]
            && at0 < sizes.cells0
            && at1 < sizes.cells1
            && at2 < sizes.cells2
        {
            let address = ((vector * sizes.cells0 + at0) * sizes.cells1 + at1) * sizes.cells2 + at2;
            grid[sizes.grid_start + address] = sums[round];
        }
    }
}

/// The top bit of an axis's field in a packed cell. The first axis, which a last round may overrun, has
/// the bits above too.
fn field_top(padded: usize) -> usize {
    padded.next_power_of_two()
}

fn pack(cell: [usize; 3], packing: &Packing) -> usize {
    (0..3).fold(0, |word, axis| word * 2 * field_top(packing.padded[axis]) + cell[axis])
}

/// A cell as one word, so that one sum and one test cover all three axes.
#[cube]
fn packed(first: usize, second: usize, third: usize, #[comptime] packing: Packing) -> usize {
    first * comptime![pack([1, 0, 0], &packing)]
        + second * comptime![pack([0, 1, 0], &packing)]
        + third
}

/// The cell of its tile that a unit sums in `round`; the last round may run past the first axis.
#[cube]
fn own_cell(#[comptime] round: usize, #[comptime] packing: Packing) -> (usize, usize, usize) {
    let (middle, inner) = comptime![(packing.tile[1], packing.tile[2])];
    let own = UNIT_POS as usize + comptime![round * UNITS];
    (own / comptime![middle * inner], own / inner % middle, own % inner)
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
