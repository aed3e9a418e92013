//! What each stage takes for one vector, in nanoseconds on an H100. Only the ratios matter.

use cube_nufft_kernels::{Launcher, LineFft, Precision, Tiling};

use super::choice::MANY_POINTS;
use super::fft::working_length;
use crate::engine::Load;
use crate::recipe::{FftStep, Gridding};

const BYTES_PER_NANOSECOND: f64 = 2400.0;
/// One access of 32 units to shared memory or the first-level cache, with no bank conflict.
const ACCESS_NANOSECONDS: f64 = 4.6e-3;
/// The accesses for each word of a point's value, and of a tile's cell on its way in or out.
const POINT_ACCESSES: f64 = 1.3;
const CELL_ACCESSES: f64 = 0.2;
/// A second word of `f32` takes more instructions than its accesses can hide.
const SECOND_WORD: f64 = 1.5;
/// The conflicts of points that crowd into a few columns, where every other row starts in the same bank.
const ALIGNED_ROWS: f64 = 0.15;
/// One term of one tap's polynomial in `f64`. Those in `f32` hide behind the accesses.
const TERM_NANOSECONDS: f64 = 5e-5;
/// Loading a point and gathering or scattering its value, for each word of the type: among few points,
/// which tend to be in order, and among many.
const POINT_NANOSECONDS: [f64; 2] = [0.005, 0.011];
/// Setting up a work item.
const ITEM_NANOSECONDS: f64 = 2.5;
/// One point's share of a product with one sheet.
const SHEET_VISIT_NANOSECONDS: f64 = 0.026;
/// The traffic that a value costs when it is gathered from outside the last-level cache.
const MISS_BYTES: usize = 90;
/// How many cells could be streamed in the time that one is merged.
const MERGED_TRAFFIC: f64 = 1.5;
/// With this many units resident on a processor, latency is hidden.
const BUSY_UNITS: f64 = 768.0;

/// How many bins have points, if those are spread evenly.
fn used_bins(tiling: &Tiling, gridding: &Gridding, count: usize) -> usize {
    tiling.bins(gridding.three_axes(), count).min(count)
}

/// Moving this many `cells` of tiles, and gathering the values.
fn traffic(tiling: &Tiling, count: usize, cells: f64) -> f64 {
    let missed = if !tiling.splits && count > tiling.chunk_points { count * MISS_BYTES } else { 0 };
    (cells * tiling.precision.complex_bytes() as f64 + missed as f64) / BYTES_PER_NANOSECOND
}

/// The kernel that only spreading has: it clears the grid, or merges `cells` of tiles into it.
fn filling(tiling: &Tiling, gridding: &Gridding, cells: f64) -> f64 {
    let merged = if tiling.merges { MERGED_TRAFFIC * cells } else { 0.0 };
    traffic(tiling, 0, gridding.grid.iter().product::<usize>() as f64 + merged)
}

/// Spreading and interpolating, in the shares of the `load`, with `shared` bytes of shared memory on a processor.
pub(super) fn tiles(tiling: &Tiling, gridding: &Gridding, load: Load, shared: usize) -> f64 {
    let (count, spreading) = (load.count, load.spreading());
    let bins = used_bins(tiling, gridding, count);
    // Real points are uneven, so a bin's last item is half full on average.
    let items = (bins as f64).max(count as f64 / tiling.item_points as f64 + bins as f64 / 2.0);
    let (points, cells) = (count as f64, items * tiling.cells() as f64);
    let aligned =
        if tiling.dims == 2 && tiling.width.is_multiple_of(8) { ALIGNED_ROWS } else { 0.0 };
    let conflicts = match tiling.staggers() {
        true => 1.0 + 1.0 / tiling.width.pow(2) as f64 + 40.0 * items / points + aligned,
        // The largest bank class sets an item's pace, and chance makes that larger among few points.
        false => {
            (1.0 + 7.0 * (items / points).sqrt()) * (16.0 / tiling.tile[2] as f64).max(1.0).sqrt()
        }
    };
    let own_words = tiling.precision.words() as f64;
    let slowed =
        if tiling.precision == Precision::F32 && tiling.words > 1 { SECOND_WORD } else { 1.0 };
    let words = spreading * tiling.words as f64 * slowed + (1.0 - spreading) * own_words;
    let window = (tiling.width.pow(tiling.dims as u32) * tiling.layers) as f64 * words / 16.0;
    let accesses =
        points * (window * conflicts + POINT_ACCESSES * own_words) + cells * words * CELL_ACCESSES;
    let terms =
        (tiling.dims * tiling.width * gridding.window.taps[0].len()) as f64 * (own_words - 1.0);
    let resident = (shared / tiling.shared_bytes() * tiling.units) as f64;
    let idling = (BUSY_UNITS / resident).max(1.0).powf(0.25);

    let processors = accesses * ACCESS_NANOSECONDS
        + points * terms * TERM_NANOSECONDS
        + items * ITEM_NANOSECONDS;
    let memory = points * own_words * POINT_NANOSECONDS[usize::from(count >= MANY_POINTS)]
        + traffic(tiling, count, cells);
    // The lesser of the two mostly hides behind the other.
    (processors.powi(3) + memory.powi(3)).cbrt() * idling
        + spreading * filling(tiling, gridding, cells)
}

/// The same on the tensor cores.
pub(super) fn sheets(tiling: &Tiling, gridding: &Gridding, load: Load) -> f64 {
    let count = load.count;
    let bins = used_bins(tiling, gridding, count);
    let rounds = bins * (count / bins).div_ceil(tiling.units);
    let visits = count * tiling.width;
    let sheets = (bins * tiling.tile[0] + rounds * (tiling.width - 1)).min(visits);
    let products =
        (visits + 4 * sheets + 2 * rounds * tiling.units) as f64 * SHEET_VISIT_NANOSECONDS;
    // Sheets overlap so much that about half of their cells come from cache.
    let cells = sheets * tiling.cells() / tiling.padded()[0] / 2;
    products
        + traffic(tiling, count, cells as f64)
        + load.spreading() * filling(tiling, gridding, 0.0)
}

pub(super) fn fft<L: Launcher>(launcher: &L, precision: Precision, step: &FftStep) -> f64 {
    let length = working_length(step);
    let between = 2 * (LineFft::passes(launcher, precision, length, step.inner) - 1);
    let values = step.sizes().iter().sum::<usize>() + between * step.outer * length * step.inner;
    (values * precision.complex_bytes()) as f64 / BYTES_PER_NANOSECOND
}
