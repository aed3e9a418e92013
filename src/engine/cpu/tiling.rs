//! How a grid is cut into tiles that stay in cache.

use num_complex::Complex;

use crate::Real;
use crate::engine::Load;
use crate::recipe::{Gridding, Window};

/// The most points whose values are gathered before they are spread.
pub(super) const RUN_POINTS: usize = 256;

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
    /// The SIMD lines that one row of a window takes.
    pub(super) lines: usize,
    /// How many points may be added up in `T` before the sums move to a wider tile.
    pub(super) sum_limit: usize,
    /// For the taps and for their slopes, highest power first: `lines` lines of coefficients, with
    /// each one twice to match complex values.
    pub(super) polynomials: [Vec<T>; 2],
}

impl<T: Real> Tiling<T> {
    pub(super) fn new(gridding: &Gridding) -> Self {
        let (dims, window) = (gridding.grid.len(), gridding.window);
        let mut grid = [1; 3];
        grid[3 - dims..].copy_from_slice(&gridding.grid);
        let preferred = [[1, 1, 1024], [1, 32, 32], [8, 8, 16]][dims - 1];
        let tile = std::array::from_fn(|axis| grid[axis].next_power_of_two().min(preferred[axis]));
        let padded = std::array::from_fn(|axis| {
            tile[axis] + if axis + dims < 3 { 0 } else { window.width - 1 }
        });
        let lines = (2 * window.width).div_ceil(T::LANES);
        let table = |taps: &[Vec<f64>]| {
            let row = |power: usize| {
                (0..lines * T::LANES)
                    .map(move |lane| taps.get(lane / 2).map_or(0.0, |tap| tap[power]))
            };
            (0..taps[0].len()).rev().flat_map(row).map(T::narrow).collect()
        };
        // Equal terms round the same way each time, by about a sixth of the precision.
        let sum_limit = (6.0 * gridding.cell_allowance / T::epsilon().into()) as usize;
        Self {
            dims,
            grid,
            window,
            tile,
            padded,
            row_stride: tile[2] + lines * T::LANES / 2,
            lines,
            sum_limit: sum_limit.clamp(16, 1 << 16),
            polynomials: [table(&window.taps), table(&window.slopes())],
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
        let point = 3.0
            + self.lines as f64
                * (0.45 * rows as f64 + 0.1 * (self.dims * self.window.width) as f64);
        [point, (self.tile_len() * size_of::<Complex<T>>()) as f64 / 20.0]
    }

    pub(super) fn cost(&self, load: Load) -> f64 {
        let [point, tile] = self.costs();
        let tiles: usize = self.tiles().iter().product();
        point * load.count as f64 + tile * tiles.min(load.count) as f64
    }
}
