//! How a grid is cut into tiles that stay in cache, and how a tile lies in its buffer.
//!
//! A row of a window is read and written as whole, aligned lines, with its taps shifted to match.
//! Windows that start within one *step* along the last axis meet the same lines.

use crate::Real;
use crate::recipe::{Gridding, Window};

/// How the steps along the last axis are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// A step is a line, and rows are stored once. A window's row may need a line for its shift.
    Rows,
    /// A step is as far as a window can shift within the fewest lines that hold it, and has a strip
    /// of the buffer to itself. Points cost less, and tiles more, as the strips overlap on the grid.
    Strips,
}

/// Arrays have three axes; the leading ones have size 1 where `dims` is smaller.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    pub(super) dims: usize,
    pub(super) grid: [usize; 3],
    pub(super) window: &'static Window,
    /// The complex values in a line.
    pub(super) line_cells: usize,
    /// The lines that one row of a window meets.
    pub(super) lines: usize,
    /// The cells in a step.
    pub(super) step: usize,
    /// The planes, rows and steps in which a tile's windows start: powers of two.
    pub(super) extent: [usize; 3],
    /// The lines of the buffer between planes, between rows and between steps.
    pub(super) strides: [usize; 3],
    pub(super) strips: usize,
    /// How many points may be added up before the sums move to a tile of `f64`.
    pub(super) sum_limit: usize,
}

/// Rows of a tile's buffer that lie alike on the grid.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    /// The first value in the buffer, and the first cell on the grid.
    pub start: usize,
    pub cell: usize,
    pub rows: usize,
    /// The cells of each row.
    pub len: usize,
}

impl Tiling {
    /// Tiles with the `preferred` extent, or less on a small grid.
    pub(super) fn new<T: Real>(gridding: &Gridding, layout: Layout, preferred: [usize; 3]) -> Self {
        let (dims, grid, width) =
            (gridding.grid.len(), gridding.three_axes(), gridding.window.width);
        let line_cells = T::LANES / 2;
        let step = match layout {
            Layout::Rows => line_cells,
            Layout::Strips => width.next_multiple_of(line_cells) + 1 - width,
        };
        let lines = (step + width - 1).div_ceil(line_cells);
        let whole = [grid[0], grid[1], grid[2].div_ceil(step)];
        let extent = [0, 1, 2].map(|axis| whole[axis].next_power_of_two().min(preferred[axis]));
        let padded = |axis: usize| extent[axis] + if axis + dims < 3 { 0 } else { width - 1 };
        let (row, strips, step_stride) = match layout {
            Layout::Rows => (extent[2] + lines - 1, 1, 1),
            Layout::Strips => (lines, extent[2], padded(0) * padded(1) * lines),
        };
        // Equal terms round the same way each time, by about an eighth of the precision.
        let sum_limit = (8.0 * gridding.cell_allowance / T::epsilon().into()) as usize;
        let (strides, sum_limit) =
            ([padded(1) * row, row, step_stride], sum_limit.clamp(16, 1 << 16));
        Self {
            dims,
            grid,
            window: gridding.window,
            line_cells,
            lines,
            step,
            extent,
            strides,
            strips,
            sum_limit,
        }
    }

    /// The cells in which a tile's windows start.
    pub(super) fn tile(&self) -> [usize; 3] {
        [self.extent[0], self.extent[1], self.extent[2] * self.step]
    }

    pub(super) fn tiles(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.tile()[axis]))
    }

    /// The cells past its first that a window covers.
    fn overhang(&self, axis: usize) -> usize {
        if axis + self.dims < 3 { 0 } else { self.window.width - 1 }
    }

    /// The lines in a tile's buffer.
    pub(super) fn tile_lines(&self) -> usize {
        self.strips * (self.extent[0] + self.overhang(0)) * self.strides[0]
    }

    /// The complex values in a tile's buffer.
    pub(super) fn tile_len(&self) -> usize {
        self.tile_lines() * self.line_cells
    }

    /// From a cell of a tile to one that the next tile is the first to reach.
    pub(super) fn ahead(&self) -> usize {
        self.tile()[2] + 2 * self.line_cells
    }

    pub(super) fn cells(&self) -> usize {
        self.grid.iter().product()
    }

    pub(super) fn grid_bytes(&self) -> f64 {
        self.cells() as f64 * 64.0 / self.line_cells as f64
    }

    fn origin(&self, tile: u32) -> [usize; 3] {
        let ([_, middle, inner], tile) = (self.tiles(), tile as usize);
        let index = [tile / inner / middle, tile / inner % middle, tile % inner];
        [0, 1, 2].map(|axis| index[axis] * self.tile()[axis])
    }

    /// The cells of the whole slices along the grid's first axis that `tile` can reach, if that
    /// axis runs on past its end.
    pub(super) fn reach(&self, tile: u32) -> std::ops::Range<usize> {
        let axis = 3 - self.dims;
        let (first, slice) = (self.origin(tile)[axis], self.cells() / self.grid[axis]);
        let end = self.grid[axis].min(first + self.tile()[axis]) + self.window.width - 1;
        first * slice..end * slice
    }

    /// Visits what windows can reach of `tile`. Unless `wrap_first`, the grid's first axis runs on
    /// past its end.
    #[inline(always)]
    pub(super) fn pieces(&self, tile: u32, wrap_first: bool, mut visit: impl FnMut(Piece)) {
        let origin = self.origin(tile);
        let starts = |axis: usize| self.tile()[axis].min(self.grid[axis] - origin[axis]);
        // Each is an offset in the tile, a cell of the grid and a length: before the seam and after.
        let spans = |axis: usize, first: usize, len: usize| {
            let endless = !wrap_first && axis + self.dims == 3;
            let head = if endless { len } else { len.min(self.grid[axis] - first) };
            [[0, first, head], [head, 0, len - head]]
        };
        let planes = spans(0, origin[0], starts(0) + self.overhang(0));
        let rows = spans(1, origin[1], starts(1) + self.overhang(1));
        let strip_cells = self.tile()[2] / self.strips;
        for (strip, first) in (0..starts(2)).step_by(strip_cells).enumerate() {
            let mut len = strip_cells.min(starts(2) - first) + self.window.width - 1;
            // Whole lines are quicker to move, where the row has room for them.
            let whole = len.next_multiple_of(self.line_cells);
            if self.dims > 1 && origin[2] + first + whole <= self.grid[2] {
                len = whole;
            }
            for [column, inner, len] in spans(2, origin[2] + first, len) {
                for [row, middle, rows] in rows {
                    for [plane, outer, planes] in planes {
                        let line = strip * self.strides[2] + row * self.strides[1];
                        for offset in 0..if len * rows > 0 { planes } else { 0 } {
                            let line = line + (plane + offset) * self.strides[0];
                            let cell =
                                ((outer + offset) * self.grid[1] + middle) * self.grid[2] + inner;
                            visit(Piece {
                                start: line * self.line_cells + column,
                                cell,
                                rows,
                                len,
                            });
                        }
                    }
                }
            }
        }
    }
}
