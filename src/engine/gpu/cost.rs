//! What each stage takes for one vector, in nanoseconds on an H100. Only the ratios matter.

use cube_nufft_kernels::{Launcher, LineFft, Precision, Tiling};

use super::fft::working_length;
use crate::recipe::{FftStep, Gridding};

const BYTES_PER_NANOSECOND: f64 = 2400.0;
/// One access of 32 units to shared memory, with no bank conflict.
const SHARED_NANOSECONDS: f64 = 5.6e-3;
/// One term of one tap's polynomial in `f64`. Those in `f32` hide behind the accesses.
const TERM_NANOSECONDS: f64 = 5e-5;
/// Loading a point and gathering or scattering its value, for each word of the type.
const POINT_NANOSECONDS: f64 = 0.012;
/// Setting up a work item.
const ITEM_NANOSECONDS: f64 = 2.0;
/// One point's share of a product with one sheet.
const SHEET_VISIT_NANOSECONDS: f64 = 0.026;
/// The traffic that a value costs when it is gathered from outside the last-level cache.
const MISS_BYTES: usize = 90;
/// With this many units resident on a processor, latency is hidden.
const BUSY_UNITS: f64 = 1024.0;

/// How many bins have points, if those are spread evenly.
fn used_bins(tiling: &Tiling, gridding: &Gridding, count: usize) -> usize {
    let bins = tiling.bins(gridding.three_axes(), count) as f64 * gridding.occupied;
    (bins.ceil() as usize).min(count)
}

/// Moving this many `cells` of tiles, clearing the grid half of the time, and gathering the values.
fn traffic(tiling: &Tiling, gridding: &Gridding, count: usize, cells: f64) -> f64 {
    let cells = cells + gridding.grid.iter().product::<usize>() as f64 / 2.0;
    let missed = if !tiling.splits && count > tiling.chunk_points { count * MISS_BYTES } else { 0 };
    (cells * tiling.precision.complex_bytes() as f64 + missed as f64) / BYTES_PER_NANOSECOND
}

/// The mean of spreading and interpolating, with `shared` bytes of shared memory on a processor.
pub(super) fn tiles(tiling: &Tiling, gridding: &Gridding, count: usize, shared: usize) -> f64 {
    let bins = used_bins(tiling, gridding, count);
    let items = (bins * (count / bins).div_ceil(tiling.item_points)) as f64;
    // The largest bank class sets an item's pace, and chance makes that larger among few points.
    let conflicts = (1.0 + 7.0 * (items / count as f64).sqrt())
        * (16.0 / tiling.tile[2] as f64).max(1.0).sqrt();
    let words = (tiling.words + tiling.precision.words()) as f64;
    let accesses = (tiling.width.pow(tiling.dims as u32) * tiling.layers) as f64 * words / 32.0;
    let terms =
        tiling.dims * tiling.width * gridding.window.taps[0].len() * (tiling.precision.words() - 1);
    // A narrow window is done before its point has arrived.
    let memory = POINT_NANOSECONDS * tiling.precision.words() as f64;
    let point =
        memory.hypot(accesses * conflicts * SHARED_NANOSECONDS) + terms as f64 * TERM_NANOSECONDS;

    let resident = (shared / tiling.shared_bytes() * tiling.units) as f64;
    let idling = (BUSY_UNITS / resident).max(1.0).powf(0.25);
    (count as f64 * point
        + items * ITEM_NANOSECONDS
        + traffic(tiling, gridding, count, items * tiling.cells() as f64))
        * idling
}

/// The same on the tensor cores.
pub(super) fn sheets(tiling: &Tiling, gridding: &Gridding, count: usize) -> f64 {
    let bins = used_bins(tiling, gridding, count);
    let rounds = bins * (count / bins).div_ceil(tiling.units);
    let visits = count * tiling.width;
    let sheets = (bins * tiling.tile[0] + rounds * (tiling.width - 1)).min(visits);
    let products =
        (visits + 4 * sheets + 2 * rounds * tiling.units) as f64 * SHEET_VISIT_NANOSECONDS;
    // Sheets overlap so much that about half of their cells come from cache.
    let cells = sheets * tiling.cells() / tiling.padded()[0] / 2;
    products + traffic(tiling, gridding, count, cells as f64)
}

pub(super) fn fft<L: Launcher>(launcher: &L, precision: Precision, step: &FftStep) -> f64 {
    let length = working_length(step);
    let between = 2 * (LineFft::passes(launcher, precision, length, step.inner) - 1);
    let values = step.sizes().iter().sum::<usize>() + between * step.outer * length * step.inner;
    (values * precision.complex_bytes()) as f64 / BYTES_PER_NANOSECOND
}
