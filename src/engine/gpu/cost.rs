//! The cost model that picks a tiling. Its rates were measured on an H100; only their ratios matter.

use cube_nufft_kernels::{Launcher, LineFft, Precision, Tiling};
use cubecl::features::AtomicUsage;
use cubecl::ir::{ElemType, FloatKind, Type};

use super::fft::working_length;
use crate::engine::Load;
use crate::recipe::{FftStep, Gridding};

const BYTES_PER_NANOSECOND: f64 = 2500.0;
/// One 32-bit word of one unit, added to or read from shared memory.
const SHARED_WORD_NANOSECONDS: f64 = 2.2e-4;
/// The values of a chunk of points fit in the last-level cache, with room for the grid.
const CHUNK_BYTES: usize = 12 << 20;

pub(super) fn padded_grid(gridding: &Gridding) -> [usize; 3] {
    let mut grid = [1; 3];
    grid[3 - gridding.grid.len()..].copy_from_slice(&gridding.grid);
    grid
}

fn tiles(dims: usize) -> &'static [[usize; 3]] {
    match dims {
        1 => &[[1, 1, 1024], [1, 1, 256]],
        2 => &[[1, 32, 32], [1, 16, 16], [1, 8, 8]],
        _ => &[[12, 12, 16], [8, 8, 16], [8, 8, 8], [4, 4, 8], [4, 4, 4], [2, 2, 2]],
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
    let (dims, grid) = (gridding.grid.len(), padded_grid(gridding));
    let shared = launcher.properties().hardware.max_shared_memory_size;
    let base = Tiling {
        precision,
        dims,
        width: gridding.window.width,
        taps: gridding.window.taps.iter().flatten().copied().collect(),
        tile: [1; 3],
        units: 256,
        item_points: 0,
        chunk_points: usize::MAX,
        words: 0,
        vectors: 1,
        merges: load.deterministic || !has_float_atomics(launcher, precision),
        deterministic: load.deterministic,
    };
    let mut best: Option<(Tiling, f64)> = None;
    for &tile in tiles(dims) {
        for words in 1..=precision.words() + 1 {
            for item_points in [256, 512, 1024, 2048] {
                let mut tiling = Tiling { tile, words, item_points, ..base.clone() };
                if tiling.rounding() > gridding.term_allowance || tiling.shared_bytes() > shared {
                    continue;
                }
                if 2 * tiling.shared_bytes() <= shared.min(48 << 10) {
                    tiling.vectors = 2;
                }
                let chunk = CHUNK_BYTES / precision.complex_bytes();
                if chunk >= grid.iter().product::<usize>() / 8 {
                    tiling.chunk_points = chunk;
                }
                let cost = tiling_cost(&tiling, grid, load.count);
                if best.as_ref().is_none_or(|(_, least)| cost < *least) {
                    best = Some((tiling, cost));
                }
            }
        }
    }
    best
}

/// The mean of spreading and interpolating one vector.
fn tiling_cost(tiling: &Tiling, grid: [usize; 3], count: usize) -> f64 {
    let words = (tiling.words + tiling.precision.words()) as f64;
    let points = count as f64 * tiling.width.pow(tiling.dims as u32) as f64 * words;
    let bytes = tiling.precision.complex_bytes() as f64;
    let traffic = (tiling.slots(grid, count) * tiling.cells()) as f64 * bytes * 0.5
        + grid.iter().product::<usize>() as f64 * bytes;
    let crowding = 1.0 + tiling.shared_bytes() as f64 / 150e3;
    points * SHARED_WORD_NANOSECONDS * crowding + traffic / BYTES_PER_NANOSECOND
}

pub(super) fn fft<L: Launcher>(launcher: &L, precision: Precision, step: &FftStep) -> f64 {
    let length = working_length(step);
    let between = 2 * (LineFft::passes(launcher, precision, length, step.inner) - 1);
    let values = step.sizes().iter().sum::<usize>() + between * step.outer * length * step.inner;
    (values * precision.complex_bytes()) as f64 / BYTES_PER_NANOSECOND
}
