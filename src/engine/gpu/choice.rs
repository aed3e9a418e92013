//! The tilings that a device can run for a grid, and the cheapest of them.

use cube_nufft_kernels::{Launcher, Precision, Tiling, most_units, processors};
use cubecl::features::{AtomicUsage, Plane};
use cubecl::ir::{ElemType, FloatKind, Type};

use super::cost;
use crate::engine::{Level, Load, Purpose, pick};
use crate::recipe::{Gridding, Slopes};

/// This many bytes of values stay in the last-level cache while they are gathered.
const CHUNK_BYTES: usize = 20_000_000;
/// Chunks get bins of their own while visiting every tile again moves at most this many bytes a point.
const REVISIT_BYTES: usize = 50;
/// Fewer points than this tend to be ordered trajectories with a batch of values, which smaller work
/// items keep closer together in memory.
pub(super) const MANY_POINTS: usize = 1 << 20;
/// From this size on, finding a grid's empty lines takes no time to speak of.
const MANY_CELLS: usize = 1 << 20;
/// With many points, and windows of up to this many words, scattering the results of interpolation
/// takes longer than computing them. So it does for the targets of a type 3, which are in no order.
const GATHERED_WORDS: usize = 49;
/// A tiling whose buffers the device may refuse is taken only if there is no other.
const TOO_LARGE_PENALTY: f64 = 1e6;
/// Vectors share a cube while its tiles stay within this, and leave room for three more cubes.
const SHARING_BYTES: usize = 48 << 10;

/// Rows of 16 cells spread points evenly over the banks, and with one more they are `staggered`. The
/// smallest tiles are for small devices.
fn tiles(
    &Tiling { dims, width, precision, .. }: &Tiling,
    many_points: bool,
    staggered: bool,
) -> Vec<[usize; 3]> {
    let row = |cells: usize| cells + usize::from(staggered);
    // Planes of an odd number of cells mix the banks, where points lie along lines.
    let rows = |cells: usize| cells - width % 2;
    match dims {
        1 => vec![[1, 1, 1024], [1, 1, 256]],
        2 => [[1, 32, row(64)], [1, 32, row(32)], [1, 16, row(16)], [1, 4, 8]]
            [usize::from(!many_points || precision == Precision::F64)..]
            .to_vec(),
        _ => vec![[12, rows(12), row(16)], [8, rows(8), row(16)], [4, 4, row(16)], [4, 4, 4]],
    }
}

fn has_float_atomics(launcher: &impl Launcher, precision: Precision) -> bool {
    let kind = if precision == Precision::F32 { FloatKind::F32 } else { FloatKind::F64 };
    let atomic = Type::atomic(ElemType::Float(kind));
    launcher.has_relaxed_atomics()
        && launcher.properties().atomic_type_usage(atomic).contains(AtomicUsage::Add)
}

fn units(launcher: &impl Launcher, tiling: &Tiling, spreads: bool) -> usize {
    let ([_, rows, columns], most) = (tiling.padded(), most_units(launcher.properties()));
    match (tiling.dims, tiling.precision) {
        // Wide windows take so many registers that few large cubes would share a processor.
        (2, Precision::F64) if spreads => 128,
        // Atomics take longer through a shader compiler, and need more units to hide behind.
        (3, Precision::F32) if !launcher.is_cuda() => most,
        // About a unit for each cell of a slice.
        (3, _) => ((rows * columns + 64) / 128 * 128).clamp(tiling.units, most),
        _ => tiling.units,
    }
}

/// `base` for the tensor cores.
fn in_sheets(base: &Tiling, shared: usize) -> Tiling {
    let mut tiling = Tiling {
        tile: base.pencil(64),
        item_points: base.item_points.min(1024),
        gathers: false,
        merges: false,
        skips: false,
        sheets: true,
        ..base.clone()
    };
    // Two cubes share a processor, so that one multiplies while the other loads.
    if 2 * tiling.shared_bytes() >= shared {
        tiling.units /= 2;
    }
    tiling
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
    let item_points = (2 * load.count / processors(properties)).next_power_of_two();
    let has_planes = properties.features.plane.contains(Plane::Ops);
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
        skips: load.purpose == Purpose::Modes
            && dims > 1
            && grid.iter().product::<usize>() >= MANY_CELLS,
        sheets: false,
        words: precision.words(),
        positive: gridding.window.positive,
        plane: if has_planes {
            properties.hardware.plane_size_min.clamp(1, 32) as usize
        } else {
            1
        },
        vectors: 1,
        gathers: spreads
            && many_points
            && (load.purpose == Purpose::Targets
                || taps.len().pow(dims as u32) * precision.words() <= GATHERED_WORDS),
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
        layered.units = units(launcher, &layered, spreads);
        let sized =
            |halvings| Tiling { item_points: base.item_points >> halvings, ..layered.clone() };
        let mut tiling = (0..=(base.item_points / 256).ilog2()).map(sized).find(|tiling| {
            (!spreads || tiling.rounding(load.count) <= gridding.term_allowance)
                && tiling.shared_bytes() <= shared
        })?;
        let cells = tiling.tiles(grid).iter().product::<usize>() * tiling.cells();
        tiling.splits = cells * precision.complex_bytes() <= tiling.chunk_points * REVISIT_BYTES;
        let cost = cost::tiles(&tiling, gridding, load, shared);
        if 2 * tiling.shared_bytes() <= (shared / 4).min(SHARING_BYTES) {
            tiling.vectors = 2;
        }
        Some((tiling, cost))
    };
    let words = if spreads { 1..=precision.words() + 1 } else { base.words..=base.words };
    // A staggered sum's order follows from the dealing, which for slopes is left to chance.
    let tiles = tiles(&base, many_points, spreads || !load.deterministic);
    let choices = tiles.iter().flat_map(|tile| words.clone().map(move |words| (tile, words)));
    // Repeatable sheets share one scale, so a value that is not finite would spoil all of a gridder's cells.
    let has_sheets = precision == Precision::F64 && dims == 3 && launcher.is_hopper();
    let sheets = (has_sheets && spreads && !(load.deterministic && load.purpose == Purpose::Grid))
        .then(|| in_sheets(&base, shared))
        .filter(|tiling| tiling.rounding(load.count) <= gridding.term_allowance)
        .map(|tiling| (tiling.clone(), cost::sheets(&tiling, gridding, load)));
    let penalised = |(tiling, cost): (Tiling, f64)| {
        let fits =
            tiling.largest_buffer(grid, 1, load.count) as u64 <= properties.memory.max_page_size;
        (tiling, if fits { cost } else { cost * TOO_LARGE_PENALTY })
    };
    pick(Level::Tiling, choices.filter_map(fitted).chain(sheets).map(penalised))
}
