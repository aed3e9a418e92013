//! The counting sort: rank each point within its bin, then move it to its place.

use cubecl::prelude::*;

use super::scan::Starts;
use super::turns::Turns;
use super::{POISONED, Packing, Record, scramble};
use crate::launch::{UNITS, scalars};
use crate::real::{Real, is_finite};

/// The points of one cube, which all lie in one chunk of one set.
pub(super) const BLOCK: usize = ROUNDS * UNITS;
const ROUNDS: usize = 8;
/// How many counters a cube keeps in shared memory.
const CACHED: usize = 2048;

scalars!(Binned {
    cubes,
    /// The points of one set, and how many sets the coordinates hold.
    count,
    stored_sets,
    stride,
    frames,
    /// The cubes of one set, and of one of its chunks.
    blocks,
    chunk_blocks,
    bins,
    slots,
    /// Where the table has the starts of the bins, and of whatever is counted.
    bin_starts,
    counter_starts,
    cells0,
    cells1,
    cells2,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Binning {
    pub packing: Packing,
    /// Whether points are counted by work item instead of by bin. A point's item then depends on
    /// its index alone, and not on which unit reached a counter first.
    pub by_item: bool,
}

/// What the points of one cube share.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct Block {
    set: usize,
    chunk: usize,
    /// The index of the unit's first point.
    first: usize,
    /// Where the set's coordinates and frames start.
    stored: usize,
    frame: usize,
}

#[cube]
impl Block {
    fn of_cube(sizes: Binned, #[comptime] dims: usize) -> Block {
        let (set, block) = (CUBE_POS / sizes.blocks, CUBE_POS % sizes.blocks);
        Block {
            set,
            chunk: block / sizes.chunk_blocks,
            first: block * BLOCK + UNIT_POS as usize,
            stored: set % sizes.stored_sets * sizes.count,
            frame: set * dims % sizes.frames,
        }
    }
}

/// Fills `record` and returns the point's counter within its set.
#[cube]
fn locate<F: Real>(
    coordinates: &[F],
    frames: &[u32],
    table: &[Starts],
    block: Block,
    index: usize,
    record: &mut Array<u32>,
    sizes: Binned,
    #[comptime] spec: Binning,
) -> usize {
    let dims = comptime![spec.packing.dims];
    let mut bin = block.chunk;
    let mut finite = true;
    #[unroll]
    for axis in 0..dims {
        let padded_axis = comptime![axis + 3 - dims];
        let cells = crate::tiles::pick(sizes.cells0, sizes.cells1, sizes.cells2, padded_axis);
        let tile = comptime![spec.packing.tile[padded_axis]];
        let bits = comptime![spec.packing.cell_bits(padded_axis)];
        let coordinate = coordinates[(block.stored + index) * sizes.stride + axis];
        finite = finite && is_finite::<F>(coordinate);
        let turns = Turns::of::<F>(coordinate, frames, block.frame + axis);
        let (cell, fraction) = turns.in_cells(cells as u32);
        bin = bin * cells.div_ceil(tile) + cell as usize / tile;
        record[1 + axis] = (cell % tile as u32) << (32 - bits) | fraction.high >> bits;
        if comptime![spec.packing.precision.words() == 2] {
            record[1 + dims + axis] = fraction.high << (32 - bits) | fraction.low >> bits;
        }
    }
    record[0] = index as u32 | select(finite, 0u32, POISONED);
    if comptime![spec.by_item] {
        let at = sizes.bin_starts + block.set * (sizes.bins + 1) + bin;
        let first = table[at].extract(1usize);
        let items = table[at + 1].extract(1usize) - first;
        // Four neighbours stay together, as their values share a sector of memory.
        bin = (first + scramble(index as u32 / 4) % items) as usize;
    }
    bin
}

#[cube]
fn counters_per_set(sizes: Binned, #[comptime] spec: Binning) -> usize {
    if comptime![spec.by_item] { sizes.slots } else { sizes.bins }
}

#[cube(launch_unchecked)]
pub(super) fn rank<F: Real>(
    coordinates: &[F],
    frames: &[u32],
    table: &[Starts],
    counts: &mut [Atomic<u32>],
    ranks: &mut [u32],
    sizes: Binned,
    #[comptime] spec: Binning,
) {
    if CUBE_POS >= sizes.cubes {
        terminate!();
    }
    let block = Block::of_cube(sizes, spec.packing.dims);
    let first_counter = block.set * counters_per_set(sizes, spec);
    // Global atomics on one address queue up, so a cube first counts in a small cache. Whichever
    // counter last claims an entry owns it, which favours the crowded ones.
    let owners = Shared::<[Atomic<u32>]>::new_slice(CACHED);
    let tallies = Shared::<[Atomic<u32>]>::new_slice(CACHED);
    for entry in range_stepped(UNIT_POS as usize, CACHED, UNITS) {
        tallies[entry].store(0u32);
    }
    let mut counters = Sequence::<usize>::new();
    #[unroll]
    for round in 0..ROUNDS {
        let index = min(block.first + round * UNITS, sizes.count - 1);
        let mut record = Array::<u32>::new(8usize);
        counters.push(locate::<F>(
            coordinates,
            frames,
            table,
            block,
            index,
            &mut record,
            sizes,
            spec,
        ));
    }
    #[unroll]
    for round in 0..ROUNDS {
        owners[counters[round] % CACHED].store(counters[round] as u32);
    }
    sync_cube();

    let mut own = Array::<u32>::new(ROUNDS);
    #[unroll]
    for round in 0..ROUNDS {
        let counter = counters[round];
        own[round] = 0u32;
        if block.first + round * UNITS < sizes.count {
            if owners[counter % CACHED].load() == counter as u32 {
                own[round] = tallies[counter % CACHED].fetch_add(1u32);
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
        bases[round] = tallies[entry].load();
        if bases[round] > 0 {
            bases[round] =
                counts[first_counter + owners[entry].load() as usize].fetch_add(bases[round]);
        }
    }
    #[unroll]
    for round in 0..CACHED / UNITS {
        tallies[round * UNITS + UNIT_POS as usize].store(bases[round]);
    }
    sync_cube();
    #[unroll]
    for round in 0..ROUNDS {
        let (index, entry) = (block.first + round * UNITS, counters[round] % CACHED);
        if index < sizes.count {
            let cached = owners[entry].load() == counters[round] as u32;
            ranks[block.set * sizes.count + index] =
                own[round] + select(cached, tallies[entry].load(), 0u32);
        }
    }
}

#[cube(launch_unchecked)]
pub(super) fn place<F: Real>(
    coordinates: &[F],
    frames: &[u32],
    table: &[Starts],
    ranks: &mut [u32],
    records: &mut [Record],
    sizes: Binned,
    #[comptime] spec: Binning,
) {
    if CUBE_POS >= sizes.cubes {
        terminate!();
    }
    let block = Block::of_cube(sizes, spec.packing.dims);
    let set_start = block.set * sizes.count;
    for index in range_stepped(block.first, min(block.first + BLOCK, sizes.count), UNITS) {
        let mut record = Array::<u32>::new(8usize);
        let rank = ranks[set_start + index];
        let counter =
            locate::<F>(coordinates, frames, table, block, index, &mut record, sizes, spec);
        let start =
            table[sizes.counter_starts + block.set * (counters_per_set(sizes, spec) + 1) + counter];
        let place = start.extract(0usize) + rank;
        if comptime![spec.packing.gathers] {
            ranks[set_start + index] = place;
        }
        let slot = set_start + place as usize;
        let quads = comptime![spec.packing.quads()];
        #[unroll]
        for quad in 0..quads {
            let mut words = Record::new(0u32);
            #[unroll]
            for word in 0..comptime![(spec.packing.words() - 4 * quad).min(4)] {
                words.insert(word, record[4 * quad + word]);
            }
            records[slot * quads + quad] = words;
        }
    }
}
