//! Writes each work item's description, and orders its points so that neighbouring units start in
//! different banks of shared memory.

use cubecl::prelude::*;

use super::scan::Starts;
use super::{Packing, Record, item, scramble};
use crate::launch::{UNITS, scalars};

/// Complex cells that are this far apart share their banks.
pub(crate) const CLASSES: usize = 16;
/// The most that an item's boundary moves off an even split.
pub(super) const JITTER: usize = 32;

scalars!(Dealt {
    sets,
    count,
    bins,
    slots,
    tiles0,
    tiles1,
    tiles2,
    bin_starts,
    owners,
    item_starts
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Dealing {
    pub packing: Packing,
    /// How many of an item's points are reordered; any beyond keep their place.
    pub capacity: usize,
    pub by_item: bool,
}

/// Where part `part` of `parts` starts among `count` points. Many parts are made unequal: adding
/// up equal partial sums would round the same way every time.
#[cube]
fn boundary(part: u32, parts: u32, count: u32) -> u32 {
    let even = part * (count / parts) + min(part, count % parts);
    let moves = parts > 16 && part > 0 && part < parts;
    even + select(moves, scramble(part) % JITTER as u32, 0u32)
}

#[cube(launch_unchecked)]
pub(super) fn deal_points(
    records: &[Record],
    table: &[Starts],
    items: &mut [u32],
    sorted: &mut [u32],
    dealt: &mut [u32],
    sizes: Dealt,
    #[comptime] spec: Dealing,
) {
    let unit = UNIT_POS as usize;
    let (set, item) = (CUBE_POS / sizes.slots, CUBE_POS % sizes.slots);
    if set >= sizes.sets {
        terminate!();
    }
    let set_starts = set * (sizes.bins + 1);
    let in_set = table[sizes.bin_starts + set_starts + sizes.bins].extract(1usize);
    if item >= in_set as usize {
        terminate!();
    }

    let bin = table[sizes.owners + CUBE_POS].extract(0usize) as usize;
    let starts = table[sizes.bin_starts + set_starts + bin];
    let part = item as u32 - starts.extract(1usize);
    let mut first = 0u32;
    let mut end = 0u32;
    if comptime![spec.by_item] {
        first += table[sizes.item_starts + CUBE_POS + set].extract(0usize);
        end += table[sizes.item_starts + CUBE_POS + set + 1].extract(0usize);
    } else {
        let held = table[sizes.bin_starts + set_starts + bin + 1] - starts;
        let (count, parts) = (held.extract(0usize), held.extract(1usize));
        first += starts.extract(0usize) + boundary(part, parts, count);
        end += starts.extract(0usize) + boundary(part + 1, parts, count);
    }
    let start = set * sizes.count + first as usize;
    let len = (end - first) as usize;
    if unit == 0 {
        let at = CUBE_POS * item::WORDS;
        let tiles = sizes.tiles0 * sizes.tiles1 * sizes.tiles2;
        let (tile, chunks) = (bin % tiles, sizes.bins / tiles);
        let by_tile = set_starts + tile * chunks;
        let first_place = table[by_tile].extract(1usize);
        items[at + item::START] = start as u32;
        items[at + item::LEN] = len as u32;
        items[at + item::TILE] = (tile / sizes.tiles2 / sizes.tiles1) as u32;
        items[at + item::TILE + 1] = (tile / sizes.tiles2 % sizes.tiles1) as u32;
        items[at + item::TILE + 2] = (tile % sizes.tiles2) as u32;
        items[at + item::PLACE] = table[by_tile + bin / tiles].extract(1usize) + part;
        items[at + item::FIRST_PLACE] = first_place;
        items[at + item::IN_TILE] = table[by_tile + chunks].extract(1usize) - first_place;
        items[at + item::IN_SET] = in_set;
    }

    let mut order = Shared::<[u32]>::new_slice(spec.capacity);
    deal_by_class(records, start, min(len, spec.capacity), &mut order, spec);
    let quads = comptime![spec.packing.quads()];
    for slot in range_stepped(unit, len, UNITS) {
        let mut source = slot;
        if slot < spec.capacity {
            source = order[slot] as usize;
        }
        if comptime![spec.packing.gathers] {
            dealt[start + source] = first + slot as u32;
        }
        #[unroll]
        for quad in 0..quads {
            let record = records[(start + source) * quads + quad];
            #[unroll]
            for word in 0..comptime![(spec.packing.words() - 4 * quad).min(4)] {
                let plane = comptime![4 * quad + word];
                sorted[plane * sizes.sets * sizes.count + start + slot] = record.extract(word);
            }
        }
    }
}

/// Lays points out in rows of [`CLASSES`]. The first rows have one point of each bank class. The
/// rest are filled column by column in the order of classes, which leaves at most two of a class in
/// a row. The rows then take as many turns in all as the largest class has points, the least there is.
#[cube]
fn deal_by_class(
    records: &[Record],
    start: usize,
    len: usize,
    order: &mut Shared<[u32]>,
    #[comptime] spec: Dealing,
) {
    let unit = UNIT_POS as usize;
    let rounds = comptime![spec.capacity.div_ceil(UNITS)];
    let counts = Shared::<[Atomic<u32>]>::new_slice(CLASSES);
    if unit < CLASSES {
        counts[unit].store(0u32);
    }
    sync_cube();

    let mut keys = Array::<u32>::new(rounds);
    #[unroll]
    for round in 0..rounds {
        let point = round * UNITS + unit;
        if point < len {
            let record = records[(start + point) * comptime![spec.packing.quads()]];
            let mut cell = 0u32;
            #[unroll]
            for axis in 0..spec.packing.dims {
                let padded_axis = comptime![axis + 3 - spec.packing.dims];
                let shift = comptime![32 - spec.packing.cell_bits(padded_axis)];
                cell = cell * comptime![spec.packing.padded[padded_axis] as u32]
                    + (record.extract(comptime![1 + axis]) >> shift);
            }
            let class = cell % CLASSES as u32;
            keys[round] = counts[class as usize].fetch_add(1u32) * CLASSES as u32 + class;
        }
    }
    sync_cube();

    let mut fewest = counts[0].load();
    let mut most = fewest;
    let mut before = 0u32;
    let mut starts = Shared::<[u32]>::new_slice(CLASSES);
    #[unroll]
    for class in 0..CLASSES {
        let count = counts[class].load();
        fewest = min(fewest, count);
        most = max(most, count);
        before += select(class < unit, count, 0u32);
    }
    if unit < CLASSES {
        starts[unit] = before;
    }
    sync_cube();

    let classes = CLASSES as u32;
    let rows = (len as u32).div_ceil(classes);
    // An even number, as two rows make a plane and its slower row sets its pace.
    let clean = min(fewest, max(2 * rows, most) - most) / 2 * 2;
    let mixed = max(rows - clean, 1);
    let full_columns = len as u32 + classes - rows * classes;
    #[unroll]
    for round in 0..rounds {
        let point = round * UNITS + unit;
        if point < len {
            let (rank, class) = (keys[round] / classes, keys[round] % classes);
            let mut slot = keys[round];
            if rank >= clean {
                let place = starts[class as usize] + rank - (class + 1) * clean;
                let short = place >= full_columns * mixed;
                let place = select(short, place - full_columns, place);
                let height = select(short, mixed - 1, mixed);
                slot = (clean + place % height) * classes + place / height;
            }
            order[slot as usize] = point as u32;
        }
    }
    sync_cube();
}
