//! Folding points onto a grid and sorting them by tile, with nothing read back.
//!
//! A *bin* is a tile, within one chunk of the caller's order. A *work item* is a bin's points, or
//! a share of them if they are many; one cube takes one item.

mod bin;
mod deal;
mod extents;
mod fold;
mod order;
mod scan;
mod turns;
mod unsort;
mod weights;

use cubecl::prelude::*;

pub(crate) use deal::JITTER;
pub use extents::extents;
pub(crate) use order::BANKS;
pub(crate) use scan::Starts;
pub use turns::{Frame, Frames};
pub(crate) use unsort::unsort;
pub use weights::Correction;

use crate::clear::counters;
use crate::launch::{UNITS, launch, scalars};
use crate::{Launcher, Precision, Slab, Tiling};
use bin::{Binning, place, rank};
use deal::{Dealing, deal_points};
use scan::{Order, Section};
use weights::{Weighed, Weighing, weigh};

/// A point's first word is its index in the caller's order, and this bit if it is not finite.
pub(crate) const POISONED: u32 = 1 << 31;
pub(crate) const INDEX_MASK: u32 = POISONED - 1;

/// The words that describe a work item.
pub(crate) mod item {
    /// Its first sorted point, and how many it has.
    pub const START: usize = 0;
    pub const LEN: usize = 1;
    /// Its tile's index along each of three axes.
    pub const TILE: usize = 2;
    /// Its place when items are ordered by tile, that of its tile's first, and how many that has.
    pub const PLACE: usize = 5;
    pub const FIRST_PLACE: usize = 6;
    pub const IN_TILE: usize = 7;
    /// How many items its set has.
    pub const IN_SET: usize = 8;
    pub const WORDS: usize = 9;
}

/// Coordinates on the device, `[sets, count, dims]`.
pub struct Coordinates<'a, B> {
    /// The reals.
    pub buffer: &'a B,
    /// How many point sets there are.
    pub sets: usize,
    /// How many points each has.
    pub count: usize,
    /// How many coordinates each point has.
    pub dims: usize,
    /// The distance between points, in reals: `dims`, or 4 if rows are padded.
    pub stride: usize,
}

/// How a sorted point is stored. After its index comes one word per axis, with the cell within the
/// tile above the fraction of that cell, and for `f64` a second word per axis with more of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Packing {
    pub precision: Precision,
    pub dims: usize,
    pub tile: [usize; 3],
    pub padded: [usize; 3],
    /// Whether each point's sorted place is kept too.
    pub gathers: bool,
    /// Whether an item's points are in the order of their first axis, instead of dealt over banks.
    pub in_order: bool,
    /// As [`Tiling::staggers`].
    pub staggers: bool,
}

impl Packing {
    pub fn cell_bits(&self, axis: usize) -> u32 {
        self.tile[axis].next_power_of_two().ilog2().max(1)
    }

    pub fn words(&self) -> usize {
        1 + self.dims * self.precision.words()
    }

    /// The words that each point has room for. Sorting works in the first three.
    pub fn planes(&self) -> usize {
        self.words().max(3)
    }
}

scalars!(Sorting {
    /// The points of one set, how many sets there are, and how many the coordinates hold.
    count,
    sets,
    stored_sets,
    stride,
    frames,
    /// The blocks of points in one set, and in one of its chunks.
    blocks,
    chunk_blocks,
    bins,
    slots,
    turns,
    /// The runs of the caller's order that each bin is first counted in, to be shared among its items.
    stretches,
    /// Where the table has the starts of the bins, the bin of each item, the starts of whatever is
    /// counted, and those of each turn's bins.
    bin_starts,
    owners,
    counter_starts,
    turn_starts,
    cells0,
    cells1,
    cells2,
});

/// A hash with no pattern that a trajectory would follow.
#[cube]
fn scramble(value: u32) -> u32 {
    let mixed = (value ^ value >> 16) * 0x7feb_352d;
    let mixed = (mixed ^ mixed >> 15) * 0x846c_a68b;
    mixed ^ mixed >> 16
}

/// Point sets in the order that spreading and interpolation read them.
pub struct SortedPoints<L: Launcher> {
    pub(crate) launcher: L,
    pub(crate) tiling: Tiling,
    pub(crate) grid: [usize; 3],
    pub(crate) sets: usize,
    pub(crate) count: usize,
    pub(crate) chunks: usize,
    /// The most work items that a set can need; the unused ones are empty.
    pub(crate) slots: usize,
    /// Word planes: `[words, sets, count]`.
    pub(crate) sorted: L::Buffer,
    pub(crate) items: L::Buffer,
    /// It begins with the [`Starts`] of the bins when they are ordered by tile and then by chunk.
    pub(crate) table: L::Buffer,
    /// In the caller's order, each point's sorted place within its set, if the tiling gathers.
    pub(crate) places: Option<L::Buffer>,
    pub(crate) marks: Option<L::Buffer>,
    pub(crate) weights: Option<L::Buffer>,
}

impl<L: Launcher> SortedPoints<L> {
    /// Sorts `sets` point sets, which repeat those of `points` if it has fewer. `frames` give the
    /// first cell of each point's window, as a fraction of `grid`.
    ///
    /// # Safety
    /// `points` must hold what it says, with at least one point and fewer than `2^29` in all. The
    /// grid must be at least a window wide, and [`Tiling::largest_buffer`] under `2^34` bytes.
    pub unsafe fn new(
        launcher: &L,
        tiling: &Tiling,
        grid: [usize; 3],
        sets: usize,
        points: &Coordinates<'_, L::Buffer>,
        frames: &Frames<L::Buffer>,
    ) -> Self {
        let Coordinates { buffer: coordinates, count, .. } = *points;
        let (packing, total) = (tiling.packing(), sets * count);
        let (chunks, turns) = (tiling.chunks(count), tiling.turns(count));
        let bins = tiling.bins(grid, count);
        let slots = tiling.slots(grid, count);
        let [cells0, cells1, cells2] = grid;
        let blocks = count.div_ceil(bin::BLOCK);
        let by_item = tiling.deterministic;
        let stretches = if by_item { turns } else { 1 };
        let binning = Binning { packing, by_item, cuda: launcher.is_cuda() };
        let by_tile = Section { start: 0, sets, bins, slots };
        let reorders = tiling.merges && chunks > 1;
        let by_bin = by_tile.next_if(reorders, bins);
        let by_counter = by_bin.next_if(by_item, slots);
        let by_turn = by_counter.next_if(turns > 1, turns * bins);
        let sizes = Sorting {
            count,
            sets,
            stored_sets: points.sets,
            stride: points.stride,
            frames: frames.len,
            blocks,
            chunk_blocks: blocks.div_ceil(chunks * stretches),
            bins,
            slots,
            turns,
            stretches,
            bin_starts: by_bin.start,
            owners: by_bin.owners(),
            counter_starts: by_counter.start,
            turn_starts: by_turn.start,
            cells0,
            cells1,
            cells2,
        };
        let (frames, cubes) = (&frames.buffer, sets * blocks);
        launcher.expect(sets * tiling.sorted_bytes(grid, count).iter().sum::<usize>());
        let sorted = launcher.allocate(4 * packing.planes() * total);
        let table = launcher.allocate(8 * by_turn.end());
        let items = launcher.allocate(4 * item::WORDS * sets * slots);
        let moves = tiling.gathers.then(|| [(); 2].map(|()| launcher.allocate(4 * total)));
        let [undealt, dealt] = [0, 1].map(|at| moves.as_ref().map(|moves| &moves[at]));

        // SAFETY: a folded coordinate is a cell of the grid whatever its bits, so every bin is
        // below `bins`. Ranks and starts come from the same counters, so they are a permutation,
        // and `Tiling::slots` bounds the items. Only a tally by item reads the table.
        unsafe {
            let tally = |first: Option<&L::Buffer>, per_set| {
                let counts = counters(launcher, sets * per_set);
                launch!(
                    launcher, rank::Rank[packing.precision], cubes: cubes, units: UNITS,
                    reads: [coordinates, frames, first.and(Some(&table)), first], writes: [&counts, &sorted],
                    sizes, Binning { by_item: first.is_some(), ..binning },
                );
                counts
            };
            let counts = tally(None, stretches * bins);
            let scan = |section: Section, order| {
                section.scan(launcher, (&counts, stretches), order, tiling.item_points, &table)
            };
            scan(by_bin, Order::AsCounted);
            if reorders {
                scan(by_tile, Order::ByTile { chunks });
            }
            if turns > 1 {
                scan(by_turn, Order::InTurns(turns));
            }
            if by_item {
                let counts = tally(Some(&counts), slots);
                by_counter.scan(launcher, (&counts, 1), Order::AsCounted, count, &table);
            }
            launch!(
                launcher, place::Place, cubes: cubes, units: UNITS,
                reads: [&table], writes: [&sorted, undealt], sizes, binning,
            );
            launch!(
                launcher, deal_points::DealPoints[packing.precision], cubes: sets * slots, units: UNITS,
                reads: [coordinates, frames, &table], writes: [dealt, &items, &sorted],
                sizes, Dealing { binning, rounds: tiling.capacity() / UNITS },
            );
        }
        let places = moves.as_ref().map(|[undealt, dealt]| {
            let (places, slab) =
                (launcher.allocate(4 * total), Slab { first_set: 0, sets, stack: 1 });
            // SAFETY: dealing left in `dealt` where the point at each place went.
            unsafe { unsort(launcher, 1, slab, count, undealt, dealt, (&places, 0)) };
            places
        });
        let (launcher, tiling) = (launcher.clone(), tiling.clone());
        let mut points = Self {
            launcher,
            tiling,
            grid,
            sets,
            count,
            chunks,
            slots,
            sorted,
            items,
            table,
            places,
            marks: None,
            weights: None,
        };
        // SAFETY: that section has been scanned.
        points.marks = points.tiling.skips.then(|| unsafe { points.mark_lines(by_bin.start) });
        points
    }

    /// Gives each point the factor `exp(2πi * Σ phase)`, over `correction` if there is one.
    ///
    /// # Safety
    /// `points` must be those that were sorted.
    pub unsafe fn weigh(
        &mut self,
        points: &Coordinates<'_, L::Buffer>,
        phase: &Frames<L::Buffer>,
        correction: Option<&Correction<L::Buffer>>,
    ) {
        let (precision, total) = (self.tiling.precision, self.sets * self.count);
        let weights = self.launcher.allocate(total * precision.complex_bytes());
        let band = correction.map_or(phase, |correction| &correction.frames);
        let sizes = Weighed {
            total,
            count: self.count,
            stored_sets: points.sets,
            stride: points.stride,
            phase_frames: phase.len,
            band_frames: band.len,
        };
        let correction = correction.map(|it| (it.band.to_bits(), it.spectrum.clone()));
        // SAFETY: the sorted indices are those of `points`, and there is one weight for each.
        unsafe {
            launch!(
                &self.launcher, weigh::Weigh[precision], cubes: total.div_ceil(UNITS), units: UNITS,
                reads: [points.buffer, &self.sorted, &phase.buffer, &band.buffer], writes: [&weights],
                sizes, Weighing { dims: points.dims, correction },
            );
        }
        self.weights = Some(weights);
    }
}
