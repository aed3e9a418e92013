//! Running totals over the bins of each point set: of points, and of work items.

use cubecl::prelude::*;

use crate::Launcher;
use crate::launch::{UNITS, launch, scalars};

const MOST_CUBES: usize = UNITS;
/// Up to this many cubes each add up all the bins before their own, which saves a launch.
const FEW_CUBES: usize = 16;
const GROUP: usize = 16;

/// Where a bin's points start, and where its work items do.
pub(crate) type Starts = Vector<u32, Const<2>>;

scalars!(Scanned {
    bins,
    chunks,
    turns,
    stretches,
    run,
    cubes_per_set,
    cubes,
    item_points,
    slots,
    first_start,
    first_owner,
    first_total
});

/// One scan's share of a table: the `bins + 1` [`Starts`] of each set, then for each of its
/// `slots` work items the bin that owns it, then each cube's total.
/// Scans share a buffer, as WebGPU lets a kernel bind few.
#[derive(Clone, Copy)]
pub(super) struct Section {
    pub start: usize,
    pub sets: usize,
    pub bins: usize,
    pub slots: usize,
}

/// A scan in one launch, or the two launches of a long one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Step {
    Whole,
    Totals,
    Starts,
}

/// Which of the counts of [`Scanned`] are over one. Their divisions take longer to compile than all the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Scanning {
    step: Step,
    chunks: bool,
    turns: bool,
    stretches: bool,
}

/// The bins that a scan runs over.
#[derive(Clone, Copy)]
pub(super) enum Order {
    AsCounted,
    /// By tile and then by chunk, where they were counted the other way round.
    ByTile {
        chunks: usize,
    },
    /// All of them this many times, each time with that turn's share of their items.
    InTurns(usize),
}

impl Section {
    /// A section of `bins` after this one if it is `needed`, and else this one.
    pub fn next_if(self, needed: bool, bins: usize) -> Self {
        if needed { Self { start: self.end(), bins, ..self } } else { self }
    }

    pub fn owners(&self) -> usize {
        self.start + self.sets * (self.bins + 1)
    }

    pub fn end(&self) -> usize {
        self.owners() + self.sets * (self.slots + self.cubes_per_set())
    }

    /// The bins of one unit.
    fn run(&self) -> usize {
        (self.bins + 1).div_ceil(UNITS * MOST_CUBES)
    }

    fn cubes_per_set(&self) -> usize {
        (self.bins + 1).div_ceil(UNITS * self.run())
    }

    /// Fills it in, when a bin is split into items of at most `item_points`.
    ///
    /// # Safety
    /// `counts` must hold the counters of each set as `[stretches, bins]` and `table` this section, and no set may need more
    /// than `slots` items.
    pub unsafe fn scan<L: Launcher>(
        &self,
        launcher: &L,
        (counts, stretches): (&L::Buffer, usize),
        order: Order,
        item_points: usize,
        table: &L::Buffer,
    ) {
        let Self { start: first_start, sets, bins, slots } = *self;
        let (chunks, turns) = match order {
            Order::AsCounted => (1, 1),
            Order::ByTile { chunks } => (chunks, 1),
            Order::InTurns(turns) => (1, turns),
        };
        let (run, cubes_per_set) = (self.run(), self.cubes_per_set());
        let (cubes, first_owner) = (sets * cubes_per_set, self.owners());
        let first_total = first_owner + sets * slots;
        let sizes = Scanned {
            bins,
            chunks,
            turns,
            stretches,
            run,
            cubes_per_set,
            cubes,
            item_points,
            slots,
            first_start,
            first_owner,
            first_total,
        };
        let steps: &[Step] =
            if cubes_per_set <= FEW_CUBES { &[Step::Whole] } else { &[Step::Totals, Step::Starts] };
        for &step in steps {
            let spec =
                Scanning { step, chunks: chunks > 1, turns: turns > 1, stretches: stretches > 1 };
            // SAFETY: the caller vouches for both buffers.
            unsafe {
                launch!(launcher, scan::Scan, cubes: cubes, units: UNITS, reads: [counts], writes: [table], sizes, spec);
            }
        }
    }
}

#[cube]
fn needs(
    counts: &[u32],
    set: usize,
    bin: usize,
    sizes: Scanned,
    #[comptime] spec: Scanning,
) -> Starts {
    let counters = sizes.bins / sizes.turns;
    let mut at = bin;
    let mut turn = 0usize;
    if comptime![spec.chunks] {
        at = bin % sizes.chunks * (sizes.bins / sizes.chunks) + bin / sizes.chunks;
    }
    if comptime![spec.turns] {
        at = bin % counters;
        turn = bin / counters;
    }
    let first = set * sizes.stretches * counters + at;
    let mut count = counts[first];
    if comptime![spec.stretches] {
        for stretch in 1..sizes.stretches {
            count += counts[first + stretch * counters];
        }
    }
    let mut items = (count as usize).div_ceil(sizes.item_points);
    if comptime![spec.turns] {
        items = before_turn(turn + 1, sizes.turns, items) - before_turn(turn, sizes.turns, items);
    }
    let mut needs = Starts::new(count);
    needs.insert(1usize, items as u32);
    needs
}

/// How many of a bin's `items` are visited before `turn`.
#[cube]
pub(super) fn before_turn(turn: usize, turns: usize, items: usize) -> usize {
    (turn * items + turns / 2) / turns
}

/// The turn in which item `part` of a bin's `items` is visited.
#[cube]
pub(super) fn turn_of(part: usize, turns: usize, items: usize) -> usize {
    ((part + 1) * turns - turns / 2 - 1) / items
}

#[cube(launch_unchecked)]
fn scan(counts: &[u32], table: &mut [Starts], sizes: Scanned, #[comptime] spec: Scanning) {
    let step = comptime![spec.step];
    if CUBE_POS >= sizes.cubes {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let set = CUBE_POS / sizes.cubes_per_set;
    let cube_first = CUBE_POS % sizes.cubes_per_set * UNITS * sizes.run;
    let first = cube_first + unit * sizes.run;

    let mut earlier = Starts::new(0u32);
    if comptime![step == Step::Whole] {
        for bin in range_stepped(unit, cube_first, UNITS) {
            earlier += needs(counts, set, bin, sizes, spec);
        }
    } else if comptime![step == Step::Starts] {
        let before = CUBE_POS % sizes.cubes_per_set;
        if unit < before {
            earlier += table[sizes.first_total + set * sizes.cubes_per_set + unit];
        }
    }
    let mut own = Starts::new(0u32);
    for bin in first..min(first + sizes.run, sizes.bins) {
        own += needs(counts, set, bin, sizes, spec);
    }

    // One list of both, so that the sum of what precedes a unit's own entry is its start.
    let mut totals = Shared::<[Starts]>::new_slice(2 * UNITS);
    let mut groups = Shared::<[Starts]>::new_slice(comptime![2 * UNITS / GROUP]);
    totals[unit] = earlier;
    totals[UNITS + unit] = own;
    sync_cube();
    if unit < comptime![2 * UNITS / GROUP] {
        let mut sum = Starts::new(0u32);
        for member in 0..GROUP {
            sum += totals[unit * GROUP + member];
        }
        groups[unit] = sum;
    }
    sync_cube();
    let entry = UNITS + unit;
    let mut start = Starts::new(0u32);
    for before in 0..entry / GROUP {
        start += groups[before];
    }
    for before in entry / GROUP * GROUP..entry {
        start += totals[before];
    }

    if comptime![step == Step::Totals] {
        if unit + 1 == UNITS {
            table[sizes.first_total + CUBE_POS] = start + own;
        }
    } else {
        for bin in first..min(first + sizes.run, sizes.bins + 1) {
            table[sizes.first_start + set * (sizes.bins + 1) + bin] = start;
            if bin < sizes.bins {
                let first_item = start.extract(1usize) as usize;
                start += needs(counts, set, bin, sizes, spec);
                for item in first_item..start.extract(1usize) as usize {
                    table[sizes.first_owner + set * sizes.slots + item] = Starts::new(bin as u32);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_is_in_the_share_of_its_turn() {
        for (turns, items) in (1..=16).flat_map(|turns| (1..40).map(move |items| (turns, items))) {
            assert_eq!([0, turns].map(|turn| before_turn(turn, turns, items)), [0, items]);
            for part in 0..items {
                let turn = turn_of(part, turns, items);
                assert!(
                    (before_turn(turn, turns, items)..before_turn(turn + 1, turns, items))
                        .contains(&part)
                );
            }
        }
    }
}
