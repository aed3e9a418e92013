//! The cost model that picks a tiling. Its rates were measured on an H100; only their ratios matter.

use cube_nufft_kernels::{Launcher, LineFft, Precision, Tiling};
use cubecl::features::AtomicUsage;
use cubecl::ir::{ElemType, FloatKind, Type};

use super::fft::working_length;
use crate::engine::Load;
use crate::recipe::{FftStep, Gridding};

const BYTES_PER_NANOSECOND: f64 = 2700.0;
/// One access of 32 units to shared memory, with no bank conflict.
const SHARED_NANOSECONDS: f64 = 5.6e-3;
/// This many bytes of values stay in the last-level cache while they are gathered.
const CHUNK_BYTES: usize = 16_000_000;
/// The traffic that a value costs when it is gathered from outside that cache.
const MISS_BYTES: usize = 90;
/// From this many points on, and with windows of up to this many words, scattering the results of
/// interpolation takes longer than computing them. Fewer points tend to be ordered trajectories.
const GATHERED_POINTS: usize = 1 << 20;
const GATHERED_WORDS: usize = 49;
/// With this many units resident on a processor, latency is hidden.
const BUSY_UNITS: f64 = 1024.0;
/// Between grids that are this close, the one whose gradient by points takes a single FFT wins.
pub(super) const UNFUSED_GRADIENT_PENALTY: f64 = 1.1;
/// A tiling whose buffers the device may refuse is taken only if there is no other.
const TOO_LARGE_PENALTY: f64 = 1e6;
/// Vectors share a cube while its tiles stay within this.
const SHARING_BYTES: usize = 48 << 10;

/// Rows of 16 cells spread points evenly over the banks; the smallest tiles are for small devices.
fn tiles(dims: usize) -> &'static [[usize; 3]] {
    match dims {
        1 => &[[1, 1, 1024], [1, 1, 256]],
        2 => &[[1, 32, 32], [1, 16, 16], [1, 4, 8]],
        _ => &[[12, 12, 16], [8, 8, 16], [4, 4, 16], [4, 4, 4]],
    }
}

fn has_float_atomics(launcher: &impl Launcher, precision: Precision) -> bool {
    let kind = if precision == Precision::F32 { FloatKind::F32 } else { FloatKind::F64 };
    let atomic = Type::atomic(ElemType::Float(kind));
    launcher.properties().atomic_type_usage(atomic).contains(AtomicUsage::Add)
}

/// The cheapest tiling that fits the device and rounds finely enough.
pub(super) fn tiling(
    launcher: &impl Launcher,
    precision: Precision,
    gridding: &Gridding,
    load: Load,
) -> Option<(Tiling, f64)> {
    let (dims, grid) = (gridding.grid.len(), gridding.three_axes());
    let shared = launcher.properties().hardware.max_shared_memory_size;
    let base = Tiling {
        precision,
        dims,
        width: gridding.window.width,
        taps: gridding.window.taps.iter().flatten().copied().collect(),
        tile: [1; 3],
        layers: 1,
        units: 256,
        item_points: 0,
        chunk_points: usize::MAX,
        words: 0,
        vectors: 1,
        gathers: load.count >= GATHERED_POINTS
            && gridding.window.width.pow(dims as u32) * precision.words() <= GATHERED_WORDS,
        merges: load.deterministic || !has_float_atomics(launcher, precision),
        deterministic: load.deterministic,
    };
    // Enough items to occupy every processor, even if the points crowd into a few tiles.
    let processors =
        launcher.properties().hardware.num_streaming_multiprocessors.unwrap_or(128) as usize;
    let most_points = (load.count / processors).next_power_of_two().clamp(256, 2048);
    let fitted = |(&tile, words): (&[usize; 3], usize)| {
        let mut layered = Tiling { tile, words, ..base.clone() };
        while dims == 3 && layered.shared_bytes() > shared && layered.layers < base.width {
            layered.layers += 1;
            layered.tile[0] =
                (tile[0] + base.width - 1).next_multiple_of(layered.layers) + 1 - base.width;
        }
        let sized = |halvings| Tiling { item_points: most_points >> halvings, ..layered.clone() };
        let mut tiling = (0..=(most_points / 256).ilog2()).map(sized).find(|tiling| {
            tiling.rounding() <= gridding.term_allowance && tiling.shared_bytes() <= shared
        })?;
        // Each chunk visits every tile again.
        let visit = tiling.tiles(grid).iter().product::<usize>()
            * tiling.cells()
            * precision.complex_bytes();
        let chunk = CHUNK_BYTES / precision.complex_bytes();
        if visit <= chunk * MISS_BYTES {
            tiling.chunk_points = chunk;
        }
        let fits = tiling.largest_buffer(grid, 1, load.count) as u64
            <= launcher.properties().memory.max_page_size;
        let cost = tiling_cost(&tiling, grid, load.count, shared)
            * if fits { 1.0 } else { TOO_LARGE_PENALTY };
        if 2 * tiling.shared_bytes() <= shared.min(SHARING_BYTES) {
            tiling.vectors = 2;
        }
        Some((tiling, cost))
    };
    let choices = tiles(dims)
        .iter()
        .flat_map(|tile| (1..=precision.words() + 1).map(move |words| (tile, words)));
    choices.filter_map(fitted).min_by(|a, b| a.1.total_cmp(&b.1))
}

/// The mean of spreading and interpolating one vector, for evenly spread points.
fn tiling_cost(tiling: &Tiling, grid: [usize; 3], count: usize, shared: usize) -> f64 {
    let bins = tiling.bins(grid, count).min(count);
    let items = (bins * (count / bins).div_ceil(tiling.item_points)) as f64;
    // The largest bank class sets an item's pace, and chance makes that larger among few points.
    let conflicts = (1.0 + 7.0 * (items / count as f64).sqrt())
        * (16.0 / tiling.tile[2] as f64).max(1.0).sqrt();
    let words = (tiling.words + tiling.precision.words()) as f64;
    let accesses = count as f64 * tiling.width.pow(tiling.dims as u32) as f64 * words / 32.0;
    let resident = (shared / tiling.shared_bytes() * tiling.units) as f64;
    let idling = (BUSY_UNITS / resident).max(1.0).powf(0.25);

    let cells = items * tiling.cells() as f64 + grid.iter().product::<usize>() as f64 / 2.0;
    let bytes = tiling.precision.complex_bytes();
    let missed =
        if count.min(tiling.chunk_points) * bytes > CHUNK_BYTES { count * MISS_BYTES } else { 0 };
    let traffic = (cells * bytes as f64 + missed as f64) / BYTES_PER_NANOSECOND;
    (accesses * tiling.layers as f64 * conflicts * SHARED_NANOSECONDS + traffic) * idling
}

pub(super) fn fft<L: Launcher>(launcher: &L, precision: Precision, step: &FftStep) -> f64 {
    let length = working_length(step);
    let between = 2 * (LineFft::passes(launcher, precision, length, step.inner) - 1);
    let values = step.sizes().iter().sum::<usize>() + between * step.outer * length * step.inner;
    (values * precision.complex_bytes()) as f64 / BYTES_PER_NANOSECOND
}
