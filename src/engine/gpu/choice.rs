//! The tilings that a device can run for a grid, and the cheapest of them.

use cube_nufft_kernels::{Launcher, Precision, Tiling};
use cubecl::features::AtomicUsage;
use cubecl::ir::{ElemType, FloatKind, Type};

use super::cost;
use crate::engine::Load;
use crate::recipe::{Gridding, Slopes};

/// This many bytes of values stay in the last-level cache while they are gathered.
const CHUNK_BYTES: usize = 20_000_000;
/// Chunks get bins of their own while visiting every tile again moves at most this many bytes a point.
const REVISIT_BYTES: usize = 50;
/// Fewer points than this tend to be ordered trajectories with a batch of values, which smaller work
/// items keep closer together in memory.
const MANY_POINTS: usize = 1 << 20;
/// With many points, and windows of up to this many words, scattering the results of interpolation
/// takes longer than computing them.
const GATHERED_WORDS: usize = 49;
/// A tiling whose buffers the device may refuse is taken only if there is no other.
const TOO_LARGE_PENALTY: f64 = 1e6;
/// Vectors share a cube while its tiles stay within this.
const SHARING_BYTES: usize = 48 << 10;

/// Rows of 16 cells spread points evenly over the banks; the smallest tiles are for small devices.
fn tiles(dims: usize, many_points: bool) -> &'static [[usize; 3]] {
    match dims {
        1 => &[[1, 1, 1024], [1, 1, 256]],
        2 => &[[1, 32, 64], [1, 32, 32], [1, 16, 16], [1, 4, 8]][usize::from(!many_points)..],
        _ => &[[12, 12, 16], [8, 8, 16], [4, 4, 16], [4, 4, 4]],
    }
}

fn has_float_atomics(launcher: &impl Launcher, precision: Precision) -> bool {
    let kind = if precision == Precision::F32 { FloatKind::F32 } else { FloatKind::F64 };
    let atomic = Type::atomic(ElemType::Float(kind));
    launcher.properties().atomic_type_usage(atomic).contains(AtomicUsage::Add)
}

/// The cheapest tiling that fits the device and rounds finely enough. With `slopes`, it is for their
/// wider taps, and only for reading.
pub(super) fn cheapest(
    launcher: &impl Launcher,
    precision: Precision,
    gridding: &Gridding,
    slopes: Option<&Slopes>,
    load: Load,
) -> Option<(Tiling, f64)> {
    let (dims, grid, properties) =
        (gridding.grid.len(), gridding.three_axes(), launcher.properties());
    let shared = properties.hardware.max_shared_memory_size;
    let (spreads, many_points) = (slopes.is_none(), load.count >= MANY_POINTS);
    let taps = slopes.map_or(&gridding.window.taps, |slopes| &slopes.integrals);
    // Enough items to occupy every processor, even if the points crowd into a few tiles.
    let processors = properties.hardware.num_streaming_multiprocessors.unwrap_or(128) as usize;
    let item_points = (2 * load.count / processors).next_power_of_two();
    let base = Tiling {
        precision,
        dims,
        width: taps.len(),
        taps: taps.iter().flatten().copied().collect(),
        tile: [1; 3],
        layers: 1,
        units: 256,
        item_points: item_points.clamp(256, if many_points { 2048 } else { 1024 }),
        chunk_points: CHUNK_BYTES / precision.complex_bytes(),
        splits: false,
        sheets: false,
        words: precision.words(),
        vectors: 1,
        gathers: spreads
            && many_points
            && taps.len().pow(dims as u32) * precision.words() <= GATHERED_WORDS,
        merges: spreads && (load.deterministic || !has_float_atomics(launcher, precision)),
        deterministic: spreads && load.deterministic,
    };
    let fitted = |(&tile, words): (&[usize; 3], usize)| {
        let mut layered = Tiling { tile, words, ..base.clone() };
        while spreads && dims == 3 && layered.shared_bytes() > shared && layered.layers < base.width
        {
            layered.layers += 1;
            layered.tile[0] =
                (tile[0] + base.width - 1).next_multiple_of(layered.layers) + 1 - base.width;
        }
        let sized =
            |halvings| Tiling { item_points: base.item_points >> halvings, ..layered.clone() };
        let mut tiling = (0..=(base.item_points / 256).ilog2()).map(sized).find(|tiling| {
            (!spreads || tiling.rounding() <= gridding.term_allowance)
                && tiling.shared_bytes() <= shared
        })?;
        let cells = tiling.tiles(grid).iter().product::<usize>() * tiling.cells();
        tiling.splits = cells * precision.complex_bytes() <= tiling.chunk_points * REVISIT_BYTES;
        let cost = cost::tiles(&tiling, gridding, load.count, shared);
        if 2 * tiling.shared_bytes() <= shared.min(SHARING_BYTES) {
            tiling.vectors = 2;
        }
        Some((tiling, cost))
    };
    let words = if spreads { 1..=precision.words() + 1 } else { base.words..=base.words };
    let choices = tiles(dims, many_points)
        .iter()
        .flat_map(|tile| words.clone().map(move |words| (tile, words)));
    let has_sheets = precision == Precision::F64 && dims == 3 && launcher.multiplies_doubles();
    let sheets = (has_sheets && spreads && !base.merges).then(|| {
        let item_points = base.item_points.min(1024);
        let mut tiling = Tiling {
            tile: base.pencil(64),
            item_points,
            gathers: false,
            sheets: true,
            ..base.clone()
        };
        // Two cubes share a processor, so that one multiplies while the other loads.
        if 2 * tiling.shared_bytes() >= shared {
            tiling.units /= 2;
        }
        let cost = cost::sheets(&tiling, gridding, load.count);
        (tiling, cost)
    });
    let penalised = |(tiling, cost): (Tiling, f64)| {
        let fits =
            tiling.largest_buffer(grid, 1, load.count) as u64 <= properties.memory.max_page_size;
        (tiling, if fits { cost } else { cost * TOO_LARGE_PENALTY })
    };
    choices.filter_map(fitted).chain(sheets).map(penalised).min_by(|a, b| a.1.total_cmp(&b.1))
}
