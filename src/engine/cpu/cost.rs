//! What spreading and interpolation cost one core, and so which tiling to take.
//!
//! Figures are nanoseconds, fitted to timings of many tilings on a Zen 4. They are the mean of the
//! two directions, which share a plan.

use super::footprint::is_compiled;
use super::tiling::{Layout, Tiling};
use crate::Real;
use crate::recipe::Gridding;

/// The lines of a tile that stay in the first-level cache, beside the taps and the points.
pub(super) const CACHED_LINES: usize = 448;
/// Those that stay in the second, beside the part of the grid that they are moved to or from.
const SECOND_LEVEL_LINES: usize = 4096;
/// Values can be gathered from this many bytes with no wait for address translations.
const GATHERED_BYTES: f64 = (8 << 20) as f64;

#[derive(Clone, Copy)]
pub(super) struct Costs {
    pub point: f64,
    /// For loading a tile, or flushing it.
    pub tile: f64,
}

impl Costs {
    pub fn new(tiling: &Tiling) -> Self {
        let Tiling { dims, window, lines, .. } = *tiling;
        let (width, terms) = (window.width, window.taps[0].len());
        let (tile_lines, cells) = (tiling.tile_lines() as f64, tiling.line_cells);
        let tile_rows = tile_lines / tiling.strides[1] as f64;
        let grid_lines =
            tile_rows * (tiling.tile()[2] + width - 1) as f64 / (tiling.strips * cells) as f64;
        let beyond = |lines: usize| (tile_lines - lines as f64).max(0.0);
        let tile = 70.0
            + 2.0 * tile_lines
            + 0.3 * beyond(CACHED_LINES)
            + 1.5 * beyond(SECOND_LEVEL_LINES)
            + 0.9 * tile_rows
            + grid_lines * missed(tiling.grid_bytes());

        let rows = width.pow(dims as u32 - 1) as f64;
        let taps = terms * lines.div_ceil(2) + (dims - 1) * terms * width / (2 * cells);
        let widening = 1.2 * tile_lines / tiling.sum_limit as f64;
        let point = 2.4 + 0.48 * taps as f64 + rows * (0.24 + 0.3 * lines as f64) + widening;
        Self { point, tile }
    }

    /// The best number of chunks for `count` points that are spread evenly, and a vector's cost.
    pub fn chunks(self, tiling: &Tiling, count: usize) -> (usize, f64) {
        let tiles = tiling.tiles().iter().product::<usize>() as f64;
        let bytes = count as f64 * 64.0 / tiling.line_cells as f64;
        let total = |chunks: f64| {
            let gather = 15.0 * missed((bytes / chunks - GATHERED_BYTES).max(0.0));
            let occupied = -(-(count as f64) / chunks / tiles).exp_m1();
            (self.point + gather) * count as f64 + self.tile * chunks * tiles * occupied
        };
        // The chunks' sums are added on the grid, where they round as those of points do in a tile.
        let most = (tiling.sum_limit / 8).min((bytes / GATHERED_BYTES) as usize + 1);
        let choices = (0..=most.next_power_of_two().ilog2()).map(|power| 1 << power);
        let costs = choices.map(|chunks| (chunks, total(chunks as f64)));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("one chunk is always allowed")
    }
}

/// The share of accesses to so many bytes that go all the way to memory.
pub(super) fn missed(bytes: f64) -> f64 {
    bytes / (bytes + 2e7)
}

/// The quickest tiling for `count` points, and its cost.
pub(super) fn cheapest<T: Real>(gridding: &Gridding, count: usize) -> Option<(Tiling, f64)> {
    let (sides, steps): (&[[usize; 2]], &[usize]) = match gridding.grid.len() {
        1 => (&[[1, 1]], &[8, 64, 256]),
        2 => (&[[1, 4], [1, 16], [1, 32], [1, 64]], &[1, 2, 4, 8]),
        _ => (&[[2, 2], [4, 4], [8, 8], [8, 16], [16, 16], [16, 32]], &[1, 2, 4, 8]),
    };
    // In one dimension, a strip would be flushed onto cells that are still being written.
    let layouts = &[Layout::Rows, Layout::Strips][..gridding.grid.len().min(2)];
    let extents = sides.iter().flat_map(|&[x, y]| steps.iter().map(move |&z| [x, y, z]));
    extents
        .flat_map(|extent| layouts.iter().map(move |&it| Tiling::new::<T>(gridding, it, extent)))
        .filter(is_compiled::<T>)
        .map(|tiling| {
            let grid = 0.04 * tiling.grid_bytes() * missed(tiling.grid_bytes());
            (tiling, grid + Costs::new(&tiling).chunks(&tiling, count).1)
        })
        .min_by(|a, b| a.1.total_cmp(&b.1))
}
