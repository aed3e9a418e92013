//! How a grid is cut into tiles that stay in cache.

use std::marker::PhantomData;

use num_complex::Complex;

use super::memory::Line;
use crate::Real;
use crate::engine::Load;
use crate::recipe::{Gridding, Window};

/// Arrays have three axes; the leading ones have size 1 where `dims` is smaller.
#[derive(Clone)]
pub(crate) struct Tiling<T> {
    pub(super) dims: usize,
    pub(super) grid: [usize; 3],
    pub(super) window: &'static Window,
    /// The cells in which a tile's windows start: powers of two.
    pub(super) tile: [usize; 3],
    /// With the cells that those windows spill into.
    pub(super) padded: [usize; 3],
    /// The distance between a tile's rows, which leaves room for whole SIMD lines.
    pub(super) row_stride: usize,
    /// The SIMD lines that one row of a window can meet.
    pub(super) lines: usize,
    /// How many points may be added up in `T` before the sums move to a wider tile.
    pub(super) sum_limit: usize,
    /// The coefficients of the taps and of their slopes, highest power first.
    pub(super) polynomials: [Vec<[Line; 2]>; 2],
    real: PhantomData<T>,
}

impl<T: Real> Tiling<T> {
    pub(super) fn new(gridding: &Gridding) -> Self {
        let (dims, window) = (gridding.grid.len(), gridding.window);
        let grid = gridding.three_axes();
        // In 3D, wide windows take thin tiles, so that neighbouring points share what is in cache.
        let side = if window.width * size_of::<T>() > 24 { 4 } else { 8 };
        let preferred = [[1, 1, 1024], [1, 32, 32], [side, side, 16]][dims - 1];
        let tile = std::array::from_fn(|axis| grid[axis].next_power_of_two().min(preferred[axis]));
        let padded = std::array::from_fn(|axis| {
            tile[axis] + if axis + dims < 3 { 0 } else { window.width - 1 }
        });
        let cells = T::LANES / 2;
        let lines = (window.width + cells - 1).div_ceil(cells).max(if cells == 8 { 2 } else { 3 });
        let table = |taps: &[Vec<f64>]| {
            let row = |power: usize| {
                let mut row = [Line::ZERO; 2];
                for (lane, tap) in bytemuck::cast_slice_mut(&mut row).iter_mut().zip(taps) {
                    *lane = T::narrow(tap[power]);
                }
                row
            };
            (0..taps[0].len()).rev().map(row).collect()
        };
        // Equal terms round the same way each time, by about an eighth of the precision.
        let sum_limit = (8.0 * gridding.cell_allowance / T::epsilon().into()) as usize;
        Self {
            dims,
            grid,
            window,
            tile,
            padded,
            row_stride: (tile[2].div_ceil(cells) + lines - 1) * cells,
            lines,
            sum_limit: sum_limit.clamp(16, 1 << 16),
            polynomials: [table(&window.taps), table(&window.slopes())],
            real: PhantomData,
        }
    }

    pub(super) fn tiles(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.grid[axis].div_ceil(self.tile[axis]))
    }

    /// The complex values in a tile's buffer.
    pub(super) fn tile_len(&self) -> usize {
        self.padded[0] * self.padded[1] * self.row_stride
    }

    pub(super) fn cells(&self) -> usize {
        self.grid.iter().product()
    }

    /// The cells in one index of the grid's first axis.
    pub(super) fn slice_len(&self) -> usize {
        self.grid[4 - self.dims..].iter().product()
    }

    pub(super) fn origin(&self, tile: usize) -> [usize; 3] {
        let [_, middle, inner] = self.tiles();
        let index = [tile / inner / middle, tile / inner % middle, tile % inner];
        std::array::from_fn(|axis| index[axis] * self.tile[axis])
    }

    /// Calls `visit(start in the tile, start in the grid, len)` for each piece of a row of `tile`
    /// that windows can reach. Unless `wrap_first`, the grid's first axis runs on past its end.
    #[inline(always)]
    pub(super) fn pieces(
        &self,
        tile: usize,
        wrap_first: bool,
        mut visit: impl FnMut(usize, usize, usize),
    ) {
        let origin = self.origin(tile);
        let lens: [usize; 3] = std::array::from_fn(|axis| {
            self.padded[axis] - (origin[axis] + self.tile[axis]).saturating_sub(self.grid[axis])
        });
        let period = |axis: usize| {
            if !wrap_first && axis + self.dims == 3 { usize::MAX } else { self.grid[axis] }
        };
        let wrap = |axis: usize, cell: usize| {
            let cell = origin[axis] + cell;
            if cell < period(axis) { cell } else { cell - period(axis) }
        };
        let head = lens[2].min(period(2) - origin[2]);
        for outer in 0..lens[0] {
            for middle in 0..lens[1] {
                let row = (wrap(0, outer) * self.grid[1] + wrap(1, middle)) * self.grid[2];
                let start = (outer * self.padded[1] + middle) * self.row_stride;
                visit(start, row + origin[2], head);
                if head < lens[2] {
                    visit(start + head, row, lens[2] - head);
                }
            }
        }
    }

    /// The nanoseconds that one core takes for a point, and for loading or flushing a tile.
    pub(super) fn costs(&self) -> [f64; 2] {
        let rows = self.window.width.pow(self.dims as u32 - 1);
        let cells = T::LANES / 2;
        let lines = if self.dims == 3 {
            (self.window.width + cells - 1) as f64 / cells as f64
        } else {
            self.lines as f64
        };
        let taps = (self.dims * self.polynomials[0].len() * size_of::<T>() / 4) as f64;
        let tile = (self.tile_len() * size_of::<Complex<T>>()) as f64 / 20.0;
        [4.0 + 0.5 * lines * rows as f64 + 0.2 * taps + tile / self.sum_limit as f64, tile]
    }

    pub(super) fn cost(&self, load: Load) -> f64 {
        let [point, tile] = self.costs();
        let tiles: usize = self.tiles().iter().product();
        point * load.count as f64 + tile * tiles.min(load.count) as f64
    }
}
