//! Which padded tiles a cell of the periodic grid lies in.

use cubecl::prelude::*;

use crate::points::Packing;

/// The tiles that cover a cell along one axis: those that reach it directly, then those that
/// reach it around the end of the grid.
#[derive(CubeType)]
pub(super) struct Cover {
    pub count: usize,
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
    pub fn new(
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
        let tiles = cells.div_ceil(tile);
        let first_direct = (max(cell, spill) - spill) / tile;
        let first_wrapped = (cell + cells - spill) / tile;
        let direct = cell / tile + 1 - first_direct;
        let count = direct + select(cell < spill, tiles - first_wrapped, 0usize);
        Cover { count, direct, first_direct, first_wrapped, cell, cells, tile }
    }

    /// The tile, and the cell's place in it.
    pub fn get(&self, index: usize) -> (usize, usize) {
        let wrapped = index >= self.direct;
        let tile = index + select(wrapped, self.first_wrapped - self.direct, self.first_direct);
        (tile, self.cell + select(wrapped, self.cells, 0usize) - tile * comptime![self.tile])
    }
}
