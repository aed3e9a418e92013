//! Writes each work item's description, and its points in the order that its units take them.

use cubecl::prelude::*;

use super::bin::Binning;
use super::fold::{fold, read, tiles_along};
use super::order::Classes;
use super::scan::{Starts, before_turn, turn_of};
use super::{Sorting, item, scramble};
use crate::launch::UNITS;
use crate::real::Real;

/// The most that an item's boundary moves off an even split.
pub(crate) const JITTER: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Dealing {
    pub binning: Binning,
    /// How many points each unit orders at a time.
    pub rounds: usize,
}

/// Where part `part` of `parts` starts among `count` points. Many parts are made unequal: adding
/// up equal partial sums would round the same way every time.
#[cube]
fn boundary(part: u32, parts: u32, count: u32) -> u32 {
    let even = part * (count / parts) + min(part, count % parts);
    let moves = parts > 16 && part > 0 && part < parts;
    even + select(moves, scramble(part) % JITTER as u32, 0u32)
}

/// `sorted` starts as indices. If the packing gathers, `dealt` gets where in its set each of those went.
#[cube(launch_unchecked)]
pub(super) fn deal_points<F: Real>(
    coordinates: &[F],
    frames: &[u32],
    table: &[Starts],
    dealt: &mut [u32],
    items: &mut [u32],
    sorted: &mut [u32],
    sizes: Sorting,
    #[comptime] spec: Dealing,
) {
    let set = CUBE_POS / sizes.slots;
    if set >= sizes.sets {
        terminate!();
    }
    let in_set = table[sizes.bin_starts + set * (sizes.bins + 1) + sizes.bins].extract(1usize);
    if CUBE_POS % sizes.slots >= in_set as usize {
        terminate!();
    }
    let (first, end) = describe(table, items, set, in_set, sizes, spec.binning);
    let packing = comptime![spec.binning.packing];

    let (unit, capacity) = (UNIT_POS as usize, comptime![spec.rounds * UNITS]);
    let mut staged = Shared::<[u32]>::new_slice(capacity);
    for first in range_stepped(first, end, capacity) {
        let (start, len) = (set * sizes.count + first, min(end - first, capacity));
        let mut tags = Array::<u32>::new(spec.rounds);
        let mut points = Sequence::<Array<F>>::new();
        #[unroll]
        for round in 0..spec.rounds {
            tags[round] = sorted[start + min(round * UNITS + unit, len - 1)];
            points.push(read::<F>(coordinates, set, tags[round] as usize, sizes, packing.dims));
        }
        let mut classes = Classes::empty(packing, spec.binning.cuda);
        let mut words = Array::<u32>::new(comptime![spec.rounds * packing.words()]);
        let mut places = Array::<u32>::new(spec.rounds);
        #[unroll]
        for round in 0..spec.rounds {
            if round * UNITS + unit < len {
                let mut folded = fold::<F>(points.index(round), frames, set, sizes, packing).words;
                folded[0] |= tags[round];
                places[round] = classes.count(&folded);
                #[unroll]
                for word in 0..comptime![packing.words()] {
                    words[word * spec.rounds + round] = folded[word];
                }
            }
        }
        let rows = classes.finish(len);
        if comptime![spec.binning.by_item] {
            classes.break_ties(&mut places, &tags, &mut staged, len, spec.rounds);
        }
        #[unroll]
        for round in 0..spec.rounds {
            if round * UNITS + unit < len {
                places[round] = classes.place(places[round], rows);
                if comptime![packing.gathers] {
                    dealt[start + round * UNITS + unit] = first as u32 + places[round];
                }
            }
        }
        #[unroll]
        for word in 0..comptime![packing.words()] {
            #[unroll]
            for round in 0..spec.rounds {
                if round * UNITS + unit < len {
                    staged[places[round] as usize] = words[word * spec.rounds + round];
                }
            }
            sync_cube();
            #[unroll]
            for round in 0..spec.rounds {
                let slot = round * UNITS + unit;
                if slot < len {
                    sorted[word * sizes.sets * sizes.count + start + slot] = staged[slot];
                }
            }
            sync_cube();
        }
    }
}

/// Writes the cube's item, and returns the range of its points within their set.
#[cube]
fn describe(
    table: &[Starts],
    items: &mut [u32],
    set: usize,
    in_set: u32,
    sizes: Sorting,
    #[comptime] spec: Binning,
) -> (usize, usize) {
    let set_starts = set * (sizes.bins + 1);
    let bin = table[sizes.owners + CUBE_POS].extract(0usize) as usize;
    let starts = table[sizes.bin_starts + set_starts + bin];
    let held = table[sizes.bin_starts + set_starts + bin + 1] - starts;
    let (count, parts) = (held.extract(0usize), held.extract(1usize));
    let part = (CUBE_POS % sizes.slots) as u32 - starts.extract(1usize);
    let mut first = 0u32;
    let mut end = 0u32;
    if comptime![spec.by_item] {
        first += table[sizes.counter_starts + CUBE_POS + set].extract(0usize);
        end += table[sizes.counter_starts + CUBE_POS + set + 1].extract(0usize);
    } else {
        first += starts.extract(0usize) + boundary(part, parts, count);
        end += starts.extract(0usize) + boundary(part + 1, parts, count);
    }
    if UNIT_POS == 0 {
        let mut visited = CUBE_POS;
        if sizes.turns > 1 {
            let turn = turn_of(part as usize, sizes.turns, parts as usize);
            let at = sizes.turn_starts + (set * sizes.turns + turn) * sizes.bins + set + bin;
            let earlier = before_turn(turn, sizes.turns, parts as usize);
            visited = set * sizes.slots + (table[at].extract(1usize) + part) as usize - earlier;
        }
        let at = visited * item::WORDS;
        let (middle, inner) =
            (tiles_along(sizes, 1usize, spec.packing), tiles_along(sizes, 2usize, spec.packing));
        let tiles = tiles_along(sizes, 0usize, spec.packing) * middle * inner;
        let (tile, chunks) = (bin % tiles, sizes.bins / tiles);
        let by_tile = set_starts + tile * chunks;
        let first_place = table[by_tile].extract(1usize);
        items[at + item::START] = (set * sizes.count) as u32 + first;
        items[at + item::LEN] = end - first;
        items[at + item::TILE] = (tile / inner / middle) as u32;
        items[at + item::TILE + 1] = (tile / inner % middle) as u32;
        items[at + item::TILE + 2] = (tile % inner) as u32;
        items[at + item::PLACE] = table[by_tile + bin / tiles].extract(1usize) + part;
        items[at + item::FIRST_PLACE] = first_place;
        items[at + item::IN_TILE] = table[by_tile + chunks].extract(1usize) - first_place;
        items[at + item::IN_SET] = in_set;
    }
    (first as usize, end as usize)
}
