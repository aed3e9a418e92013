//! Folding points onto a grid and sorting them by tile, with nothing read back.
//!
//! A *bin* is a tile, within one chunk of the caller's order. A *work item* is a bin's points, or
//! a share of them if they are many; one cube takes one item.

mod bin;
mod deal;
mod extents;
mod scan;
mod turns;
mod unsort;
mod weights;

use cubecl::prelude::*;

pub(crate) use deal::CLASSES;
pub use extents::extents;
pub(crate) use scan::Starts;
pub use turns::{Frame, Frames};
pub(crate) use unsort::unsort;
pub use weights::Correction;

use crate::clear::counters;
use crate::launch::{UNITS, launch};
use crate::{Launcher, Precision, Slab, Tiling};
use bin::{Binned, Binning, place, rank};
use deal::{Dealing, Dealt, deal_points};
use scan::Section;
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

type Record = Vector<u32, Const<4>>;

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
}

impl Packing {
    pub fn cell_bits(&self, axis: usize) -> u32 {
        self.tile[axis].next_power_of_two().ilog2().max(1)
    }

    pub fn words(&self) -> usize {
        1 + self.dims * self.precision.words()
    }

    fn quads(&self) -> usize {
        self.words().div_ceil(4)
    }
}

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
        let [tiles0, tiles1, tiles2] = tiling.tiles(grid);
        let chunks = tiling.chunks(count);
        let bins = tiling.bins(grid, count);
        let slots = tiling.slots(grid, count);
        let [cells0, cells1, cells2] = grid;
        let blocks = count.div_ceil(bin::BLOCK);
        let by_item = tiling.deterministic;
        let by_tile = Section { start: 0, sets, bins, slots };
        let reorders = tiling.merges && chunks > 1;
        let by_bin = if reorders { Section { start: by_tile.end(), ..by_tile } } else { by_tile };
        let by_counter =
            if by_item { Section { start: by_bin.end(), bins: slots, ..by_bin } } else { by_bin };
        let sizes = Binned {
            cubes: sets * blocks,
            count,
            stored_sets: points.sets,
            stride: points.stride,
            frames: frames.len,
            blocks,
            chunk_blocks: blocks.div_ceil(chunks),
            bins,
            slots,
            bin_starts: by_bin.start,
            counter_starts: by_counter.start,
            cells0,
            cells1,
            cells2,
        };
        let (frames, cubes) = (&frames.buffer, sizes.cubes);
        let table = launcher.allocate(8 * by_counter.end());
        let ranks = launcher.allocate(4 * total);
        let records = launcher.allocate(16 * packing.quads() * total);
        let sorted = launcher.allocate(4 * packing.words() * total);
        let dealt = launcher.allocate(if tiling.gathers { 4 * total } else { 0 });
        let items = launcher.allocate(4 * item::WORDS * sets * slots);

        // SAFETY: a folded coordinate is a cell of the grid whatever its bits, so every bin is
        // below `bins`. Ranks and starts come from the same counters, so they are a permutation,
        // and `Tiling::slots` bounds the items. The first tally does not read the table.
        unsafe {
            let tally = |by_item, per_set| {
                let counts = counters(launcher, sets * per_set);
                launch!(
                    launcher, rank::Rank[packing.precision], cubes: cubes, units: UNITS,
                    reads: [coordinates, frames, if by_item { &table } else { frames }], writes: [&counts, &ranks],
                    sizes, Binning { packing, by_item },
                );
                counts
            };
            let counts = tally(false, bins);
            by_bin.scan(launcher, &counts, 1, tiling.item_points, &table);
            if reorders {
                by_tile.scan(launcher, &counts, chunks, tiling.item_points, &table);
            }
            if by_item {
                by_counter.scan(launcher, &tally(true, slots), 1, count, &table);
            }
            launch!(
                launcher, place::Place[packing.precision], cubes: cubes, units: UNITS,
                reads: [coordinates, frames, &table], writes: [&ranks, &records],
                sizes, Binning { packing, by_item },
            );
            let (bin_starts, owners, item_starts) =
                (by_bin.start, by_bin.owners(), by_counter.start);
            launch!(
                launcher, deal_points::DealPoints, cubes: sets * slots, units: UNITS,
                reads: [&records, &table], writes: [&items, &sorted, &dealt],
                Dealt { sets, count, bins, slots, tiles0, tiles1, tiles2, bin_starts, owners, item_starts },
                Dealing { packing, capacity: tiling.item_points + deal::JITTER, by_item },
            );
        }
        let places = tiling.gathers.then(|| {
            let (places, slab) =
                (launcher.allocate(4 * total), Slab { first_set: 0, sets, stack: 1 });
            // SAFETY: `ranks` now holds each point's place before dealing, which indexes `dealt`.
            unsafe { unsort(launcher, 1, slab, count, &ranks, &dealt, (&places, 0)) };
            places
        });
        let (launcher, tiling) = (launcher.clone(), tiling.clone());
        Self {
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
            weights: None,
        }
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
