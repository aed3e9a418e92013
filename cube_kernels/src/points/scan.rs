//! Running totals over the bins of each point set: of points, and of work items.

use cubecl::prelude::*;

use crate::Launcher;
use crate::launch::{UNITS, launch, scalars};

/// Each cube adds up everything before its own bins, which saves a launch while cubes are few.
const MOST_CUBES: usize = 128;
const GROUP: usize = 16;

/// Where a bin's points start, and where its work items do.
pub(crate) type Starts = Vector<u32, Const<2>>;

scalars!(Scanned {
    bins,
    rows,
    run,
    cubes_per_set,
    cubes,
    item_points,
    slots,
    first_start,
    first_owner
});

/// One scan's share of a table: the `bins + 1` [`Starts`] of each set, and then for each of its
/// `slots` work items the bin that owns it. Scans share a buffer, as WebGPU lets a kernel bind few.
#[derive(Clone, Copy)]
pub(super) struct Section {
    pub start: usize,
    pub sets: usize,
    pub bins: usize,
    pub slots: usize,
}

impl Section {
    pub fn owners(&self) -> usize {
        self.start + self.sets * (self.bins + 1)
    }

    pub fn end(&self) -> usize {
        self.owners() + self.sets * self.slots
    }

    /// Fills it in, when a bin is split into items of at most `item_points`. A set's counters are read
    /// as a matrix of `rows`, column by column.
    ///
    /// # Safety
    /// `counts` must hold `sets * bins` counters and `table` this section, and no set may need more
    /// than `slots` items.
    pub unsafe fn scan<L: Launcher>(
        &self,
        launcher: &L,
        counts: &L::Buffer,
        rows: usize,
        item_points: usize,
        table: &L::Buffer,
    ) {
        let Self { start: first_start, sets, bins, slots } = *self;
        let run = (bins + 1).div_ceil(UNITS * MOST_CUBES);
        let cubes_per_set = (bins + 1).div_ceil(UNITS * run);
        let (cubes, first_owner) = (sets * cubes_per_set, self.owners());
        // SAFETY: the caller vouches for both buffers.
        unsafe {
            launch!(
                launcher, scan::Scan, cubes: cubes, units: UNITS, reads: [counts], writes: [table],
                Scanned { bins, rows, run, cubes_per_set, cubes, item_points, slots, first_start, first_owner }, GROUP,
            );
        }
    }
}

#[cube]
fn needs(counts: &[u32], set: usize, bin: usize, sizes: Scanned) -> Starts {
    let mut at = bin;
    if sizes.rows > 1 {
        at = bin % sizes.rows * (sizes.bins / sizes.rows) + bin / sizes.rows;
    }
    let (count, item_points) = (counts[set * sizes.bins + at], sizes.item_points);
    let mut needs = Starts::new(count);
    needs.insert(1usize, count.div_ceil(item_points as u32));
    needs
}

#[cube(launch_unchecked)]
fn scan(counts: &[u32], table: &mut [Starts], sizes: Scanned, #[comptime] group: usize) {
    if CUBE_POS >= sizes.cubes {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let set = CUBE_POS / sizes.cubes_per_set;
    let cube_first = CUBE_POS % sizes.cubes_per_set * UNITS * sizes.run;
    let first = cube_first + unit * sizes.run;

    let mut earlier = Starts::new(0u32);
    for bin in range_stepped(unit, cube_first, UNITS) {
        earlier += needs(counts, set, bin, sizes);
    }
    let mut own = Starts::new(0u32);
    for bin in first..min(first + sizes.run, sizes.bins) {
        own += needs(counts, set, bin, sizes);
    }

    // One list of both, so that the sum of what precedes a unit's own entry is its start.
    let mut totals = Shared::<[Starts]>::new_slice(2 * UNITS);
    let mut groups = Shared::<[Starts]>::new_slice(comptime![2 * UNITS / group]);
    totals[unit] = earlier;
    totals[UNITS + unit] = own;
    sync_cube();
    if unit < comptime![2 * UNITS / group] {
        let mut sum = Starts::new(0u32);
        for member in 0..group {
            sum += totals[unit * group + member];
        }
        groups[unit] = sum;
    }
    sync_cube();
    let entry = UNITS + unit;
    let mut start = Starts::new(0u32);
    for before in 0..entry / group {
        start += groups[before];
    }
    for before in entry / group * group..entry {
        start += totals[before];
    }

    for bin in first..min(first + sizes.run, sizes.bins + 1) {
        table[sizes.first_start + set * (sizes.bins + 1) + bin] = start;
        if bin < sizes.bins {
            let first_item = start.extract(1usize) as usize;
            start += needs(counts, set, bin, sizes);
            for item in first_item..start.extract(1usize) as usize {
                table[sizes.first_owner + set * sizes.slots + item] = Starts::new(bin as u32);
            }
        }
    }
}
