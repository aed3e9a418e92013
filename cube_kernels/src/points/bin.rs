//! The counting sort: rank each point within its bin, then move its index to its place.

use cubecl::prelude::*;

use super::fold::{fold, read, tiles_along};
use super::scan::Starts;
use super::{Packing, Sorting, scramble};
use crate::atomics::Words;
use crate::launch::UNITS;
use crate::real::Real;

/// The points of one cube, which all lie in one chunk of one set.
pub(super) const BLOCK: usize = ROUNDS * UNITS;
const ROUNDS: usize = 8;
/// How many words of coordinates a unit folds at a time. More would take over a second to compile.
const FOLDED_WORDS: usize = 16;
/// How many counters a cube keeps in shared memory.
const CACHED: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Binning {
    pub packing: Packing,
    /// Whether points are counted by work item instead of by bin. A point's item then depends on
    /// its index alone, and not on which unit reached a counter first.
    pub by_item: bool,
    pub cuda: bool,
}

/// The cube's set, and the index of the unit's first point.
#[cube]
fn block(sizes: Sorting) -> (usize, usize) {
    (CUBE_POS / sizes.blocks, CUBE_POS % sizes.blocks * BLOCK + UNIT_POS as usize)
}

/// The counter within its set of point `index`, which lies in `tile`.
#[cube]
fn counter_of(
    table: &[Starts],
    first_counts: &[u32],
    tile: usize,
    index: usize,
    sizes: Sorting,
    #[comptime] spec: Binning,
) -> usize {
    let mut tiles = 1usize;
    #[unroll]
    for axis in 0..3usize {
        tiles *= tiles_along(sizes, axis, spec.packing);
    }
    let mut counter = CUBE_POS % sizes.blocks / sizes.chunk_blocks * tiles + tile;
    if comptime![spec.by_item] {
        let (set, bin) = (CUBE_POS / sizes.blocks, counter % sizes.bins);
        let set_counts = set * sizes.stretches * sizes.bins;
        // A place by chance among those of its stretch, so that an item's values are close together.
        // Four neighbours stay together, as their values share a sector of memory.
        let mut place = scramble(index as u32 / 4) % first_counts[set_counts + counter];
        for earlier in range_stepped(bin, counter, sizes.bins) {
            place += first_counts[set_counts + earlier];
        }
        let at = sizes.bin_starts + set * (sizes.bins + 1) + bin;
        let held = table[at + 1] - table[at];
        let each = held.extract(0usize).div_ceil(held.extract(1usize));
        counter = (table[at].extract(1usize) + place / each) as usize;
    }
    counter
}

#[cube]
fn counters_per_set(sizes: Sorting, #[comptime] spec: Binning) -> usize {
    if comptime![spec.by_item] { sizes.slots } else { sizes.stretches * sizes.bins }
}

/// Writes each point's counter to the second plane of `sorted`, and to the third how many points that had
/// counted before it.
#[cube(launch_unchecked)]
pub(super) fn rank<F: Real>(
    coordinates: &[F],
    frames: &[u32],
    table: &[Starts],
    first_counts: &[u32],
    counts: &mut [Atomic<u32>],
    sorted: &mut [u32],
    sizes: Sorting,
    #[comptime] spec: Binning,
) {
    let (set, first) = block(sizes);
    if set >= sizes.sets {
        terminate!();
    }
    let first_counter = set * counters_per_set(sizes, spec);
    // Global atomics on one address queue up, so a cube first counts in a small cache. Whichever
    // counter last claims an entry owns it, which favours the crowded ones.
    let (owners, tallies) = (Words::new(CACHED, spec.cuda), Words::new(CACHED, spec.cuda));
    tallies.clear(UNITS);
    let words = comptime![spec.packing.dims * spec.packing.precision.words()];
    let together = comptime![ROUNDS.min(1 << (FOLDED_WORDS / words).ilog2())];
    let mut counters = Array::<usize>::new(ROUNDS);
    for group in range_stepped(0usize, ROUNDS, together) {
        // Registers cannot be indexed, so they move up.
        #[unroll]
        for round in together..ROUNDS {
            counters[comptime![round - together]] = counters[round];
        }
        // CUDA's compiler unrolls this itself, and sooner.
        #[unroll(comptime![!spec.cuda])]
        for round in 0..together {
            let index = min(first + (group + round) * UNITS, sizes.count - 1);
            let point = read::<F>(coordinates, set, index, sizes, spec.packing.dims);
            let tile = fold::<F>(&point, frames, set, sizes, spec.packing).tile;
            counters[comptime![ROUNDS - together] + round] =
                counter_of(table, first_counts, tile, index, sizes, spec);
        }
    }
    #[unroll]
    for round in 0..ROUNDS {
        owners.store(counters[round] % CACHED, counters[round] as u32);
    }
    sync_cube();

    let mut own = Array::<u32>::new(ROUNDS);
    #[unroll]
    for round in 0..ROUNDS {
        let counter = counters[round];
        own[round] = 0u32;
        if first + round * UNITS < sizes.count {
            if owners.load(counter % CACHED) == counter as u32 {
                own[round] = tallies.count(counter % CACHED);
            } else {
                own[round] = counts[first_counter + counter].fetch_add(1u32);
            }
        }
    }
    sync_cube();
    let mut bases = Array::<u32>::new(CACHED / UNITS);
    #[unroll]
    for round in 0..CACHED / UNITS {
        let entry = round * UNITS + UNIT_POS as usize;
        bases[round] = tallies.load(entry);
        if bases[round] > 0 {
            bases[round] =
                counts[first_counter + owners.load(entry) as usize].fetch_add(bases[round]);
        }
    }
    #[unroll]
    for round in 0..CACHED / UNITS {
        tallies.store(round * UNITS + UNIT_POS as usize, bases[round]);
    }
    sync_cube();
    #[unroll]
    for round in 0..ROUNDS {
        let (index, entry) = (first + round * UNITS, counters[round] % CACHED);
        if index < sizes.count {
            let cached = owners.load(entry) == counters[round] as u32;
            sorted[in_plane(1usize, set, index, sizes)] = counters[round] as u32;
            sorted[in_plane(2usize, set, index, sizes)] =
                own[round] + select(cached, tallies.load(entry), 0u32);
        }
    }
}

#[cube]
fn in_plane(#[comptime] plane: usize, set: usize, index: usize, sizes: Sorting) -> usize {
    (plane * sizes.sets + set) * sizes.count + index
}

/// Only indices move, into the first plane: a scattered store costs far more than the load that later
/// fetches the point.
#[cube(launch_unchecked)]
pub(super) fn place(
    table: &[Starts],
    sorted: &mut [u32],
    places: &mut [u32],
    sizes: Sorting,
    #[comptime] spec: Binning,
) {
    let (set, first) = block(sizes);
    if set >= sizes.sets {
        terminate!();
    }
    let starts = sizes.counter_starts + set * (counters_per_set(sizes, spec) + 1);
    let mut own = Sequence::<u32>::new();
    #[unroll]
    for round in 0..ROUNDS {
        let index = min(first + round * UNITS, sizes.count - 1);
        let start = table[starts + sorted[in_plane(1usize, set, index, sizes)] as usize];
        own.push(start.extract(0usize) + sorted[in_plane(2usize, set, index, sizes)]);
    }
    #[unroll]
    for round in 0..ROUNDS {
        let index = first + round * UNITS;
        if index < sizes.count {
            sorted[in_plane(0usize, set, own[round] as usize, sizes)] = index as u32;
            if comptime![spec.packing.gathers] {
                places[set * sizes.count + index] = own[round];
            }
        }
    }
}
