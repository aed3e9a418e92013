//! Adds whole tiles up into the grid, one unit per cell and in a fixed order.

use cubecl::prelude::*;

use crate::complex::Pair;
use crate::launch::{UNITS, scalars};
use crate::points::{Packing, Starts};

scalars!(Merged {
    /// The cells of all vectors.
    total,
    stack,
    first_set,
    slots,
    chunks,
    grid_start,
    cells0,
    cells1,
    cells2,
});

/// The tiles that cover a cell along one axis: those that reach it directly, then those that
/// reach it around the end of the grid.
#[derive(CubeType)]
struct Cover {
    count: usize,
    tiles: usize,
    direct: usize,
    first_direct: usize,
    first_wrapped: usize,
    cell: usize,
    cells: usize,
    #[cube(comptime)]
    tile: usize,
}

#[cube]
impl Cover {
    fn new(
        cell: usize,
        cells: usize,
        #[comptime] axis: usize,
        #[comptime] packing: Packing,
    ) -> Cover {
        let tile = comptime![packing.tile[axis]];
        let spill = comptime![packing.padded[axis] - tile];
        let (cell, cells) = if comptime![spill == 0] {
            (0usize.runtime(), 1usize.runtime())
        } else {
            (cell, cells)
        };
        let tiles = (cells + tile - 1) / tile;
        let first_direct = (max(cell, spill) - spill) / tile;
        let first_wrapped = (cell + cells - spill) / tile;
        let direct = cell / tile + 1 - first_direct;
        let count = direct + select(cell < spill, tiles - first_wrapped, 0usize);
        Cover { count, tiles, direct, first_direct, first_wrapped, cell, cells, tile }
    }

    /// The tile, and the cell's place in it.
    fn get(&self, index: usize) -> (usize, usize) {
        let wrapped = index >= self.direct;
        let tile = index + select(wrapped, self.first_wrapped - self.direct, self.first_direct);
        (tile, self.cell + select(wrapped, self.cells, 0usize) - tile * comptime![self.tile])
    }
}

#[cube(launch_unchecked)]
pub(super) fn merge_tiles<F: Float>(
    bin_starts: &[Starts],
    tiles: &[Pair<F>],
    grid: &mut [Pair<F>],
    sizes: Merged,
    #[comptime] packing: Packing,
) {
    let at = CUBE_POS * UNITS + UNIT_POS as usize;
    if at >= sizes.total {
        terminate!();
    }
    let padded = comptime![packing.padded];
    let row = at / sizes.cells2;
    let plane = if comptime![packing.dims > 1] { row / sizes.cells1 } else { row };
    let vector = if comptime![packing.dims > 2] { plane / sizes.cells0 } else { plane };
    let outer = Cover::new(plane - vector * sizes.cells0, sizes.cells0, 0usize, packing);
    let middle = Cover::new(row - plane * sizes.cells1, sizes.cells1, 1usize, packing);
    let inner = Cover::new(at - row * sizes.cells2, sizes.cells2, 2usize, packing);
    let set = sizes.first_set + vector / sizes.stack;
    let chunk_bins = outer.tiles * middle.tiles * inner.tiles;

    let mut sum = Pair::<F>::new(F::new(0.0f32));
    for chunk in 0..sizes.chunks {
        let first_bin = set * (sizes.chunks * chunk_bins + 1) + chunk * chunk_bins;
        for i in 0..outer.count {
            let (tile0, cell0) = outer.get(i);
            for j in 0..middle.count {
                let (tile1, cell1) = middle.get(j);
                for k in 0..inner.count {
                    let (tile2, cell2) = inner.get(k);
                    let bin = first_bin + (tile0 * middle.tiles + tile1) * inner.tiles + tile2;
                    let cell =
                        (cell0 * comptime![padded[1]] + cell1) * comptime![padded[2]] + cell2;
                    let first = bin_starts[bin].extract(1usize) as usize;
                    for item in first..bin_starts[bin + 1].extract(1usize) as usize {
                        let slot = vector * sizes.slots + item;
                        sum += tiles[slot * comptime![padded[0] * padded[1] * padded[2]] + cell];
                    }
                }
            }
        }
    }
    grid[sizes.grid_start + at] = sum;
}
