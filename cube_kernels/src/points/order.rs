//! The order of the points within a work item: a counting sort by class in shared memory.

use cubecl::prelude::*;

use super::Packing;
use crate::atomics::Words;
use crate::launch::UNITS;

/// Complex cells that are this far apart share their banks.
pub(crate) const BANKS: usize = 16;

/// A point's class is its cell along the first axis if points are `in_order`, and else its bank.
#[derive(CubeType)]
pub(super) struct Classes {
    counts: Words,
    /// How many points the classes before each have.
    starts: Shared<[u32]>,
    #[cube(comptime)]
    packing: Packing,
}

fn classes(packing: &Packing) -> usize {
    if packing.in_order { UNITS } else { BANKS }
}

/// How dealt points fill rows of [`BANKS`]. The first rows have one point of each bank class. The
/// rest are filled column by column in the order of classes, which leaves at most two of a class in
/// a row. The rows then take as many turns in all as the largest class has points, the least there is.
///
/// Where tiles stagger, a point may also be in the column before its own. All rows are then filled
/// column by column, from the point that best keeps each class within its two columns.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub(super) struct Rows {
    clean: u32,
    mixed: u32,
    full_columns: u32,
    /// How far points move on, cyclically among all `len`.
    turn: u32,
    len: u32,
}

#[cube]
impl Classes {
    pub fn empty(#[comptime] packing: Packing, #[comptime] cuda: bool) -> Classes {
        let len = comptime![classes(&packing)];
        let counts = Words::new(len, cuda);
        counts.clear(UNITS);
        sync_cube();
        Classes { counts, starts: Shared::<[u32]>::new_slice(len), packing }
    }

    /// Counts a point. Its key is its rank within its class, and then the class.
    pub fn count(&self, words: &Array<u32>) -> u32 {
        let packing = comptime![self.packing];
        let mut cell = 0u32;
        #[unroll]
        for axis in 0..comptime![if packing.in_order { 1 } else { packing.dims }] {
            let padded_axis = comptime![axis + 3 - packing.dims];
            cell = cell * comptime![packing.padded[padded_axis] as u32]
                + (words[1 + axis] >> comptime![32 - packing.cell_bits(padded_axis)]);
        }
        let classes = comptime![classes(&packing) as u32];
        self.counts.count((cell % classes) as usize) * classes + cell % classes
    }

    /// Once every unit has counted its share of the `len` points.
    pub fn finish(&mut self, len: usize) -> Rows {
        let (unit, classes) = (UNIT_POS as usize, comptime![classes(&self.packing)]);
        sync_cube();
        let group = unit % classes / BANKS * BANKS;
        let mut fewest = 0xffff_ffffu32;
        let mut most = 0u32;
        let mut before = 0u32;
        let mut in_group = 0u32;
        let rows = len.div_ceil(BANKS) as u32;
        let full_columns = (len + BANKS) as u32 - rows * BANKS as u32;
        // The range of how far a class starts past its column, plus `len`.
        let mut least_lead = len as u32;
        let mut most_lead = len as u32;
        #[unroll]
        for member in 0..BANKS {
            let count = self.counts.load(group + member);
            fewest = min(fewest, count);
            most = max(most, count);
            let column_start =
                member as u32 * rows + full_columns - max(member as u32, full_columns);
            least_lead = min(least_lead, len as u32 + in_group - column_start);
            most_lead = max(most_lead, len as u32 + in_group - column_start);
            in_group += count;
            before += select(group + member < unit, count, 0u32);
        }
        if comptime![classes > BANKS] {
            self.starts[unit] = in_group;
            sync_cube();
            for earlier in range_stepped(0usize, group, BANKS) {
                before += self.starts[earlier];
            }
            sync_cube();
        }
        if unit < classes {
            self.starts[unit] = before;
        }
        sync_cube();

        let mut clean = 0u32;
        let mut turn = 0u32;
        if comptime![self.packing.staggers] {
            turn = (3 * len as u32 - (least_lead + most_lead + rows) / 2) % len as u32;
        } else {
            // An even number, as two rows make a plane and its slower row sets its pace.
            clean = min(fewest, max(2 * rows, most) - most) / 2 * 2;
        }
        Rows { clean, mixed: max(rows - clean, 1), full_columns, turn, len: len as u32 }
    }

    /// The place of the point with `key`.
    pub fn place(&self, key: u32, rows: Rows) -> u32 {
        let classes = comptime![classes(&self.packing) as u32];
        let (rank, class) = (key / classes, key % classes);
        let mut slot = key;
        if comptime![self.packing.in_order] {
            slot = self.starts[class as usize] + rank;
        } else if rank >= rows.clean {
            let place = self.starts[class as usize] + rank - (class + 1) * rows.clean + rows.turn;
            let place = min(place, place - rows.len);
            let short = place >= rows.full_columns * rows.mixed;
            let place = select(short, place - rows.full_columns, place);
            let height = select(short, rows.mixed - 1, rows.mixed);
            let mut row = place % height;
            if comptime![self.packing.staggers] {
                // A column has the end of one class and then the start of the next. Swapped, a row's points
                // are of about the same rank, and so close together in the caller's order.
                let end = min(row + self.counts.load(class as usize) - rank, height);
                row = height - end + min(row, rank);
            }
            slot = (rows.clean + row) * classes + place / height;
        }
        slot
    }

    /// Ranks the points of each class by their tags, which no race decides.
    pub fn break_ties(
        &self,
        keys: &mut Array<u32>,
        tags: &Array<u32>,
        staged: &mut Shared<[u32]>,
        len: usize,
        #[comptime] rounds: usize,
    ) {
        let classes = comptime![classes(&self.packing) as u32];
        #[unroll]
        for round in 0..rounds {
            if round * UNITS + (UNIT_POS as usize) < len {
                let start = self.starts[(keys[round] % classes) as usize];
                staged[(start + keys[round] / classes) as usize] = tags[round];
            }
        }
        sync_cube();
        #[unroll]
        for round in 0..rounds {
            if round * UNITS + (UNIT_POS as usize) < len {
                let class = keys[round] % classes;
                let start = self.starts[class as usize];
                let mut rank = 0u32;
                for other in start..start + self.counts.load(class as usize) {
                    rank += u32::cast_from(staged[other as usize] < tags[round]);
                }
                keys[round] = rank * classes + class;
            }
        }
        sync_cube();
    }
}
