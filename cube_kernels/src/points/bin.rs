//! The counting sort: rank each point within its bin, then move it to its place.

use cubecl::prelude::*;

use super::scan::Starts;
use super::turns::Turns;
use super::{POISONED, Packing, Record, scramble};
use crate::launch::{UNITS, scalars};
use crate::real::{Real, is_finite};

scalars!(Binned {
    /// The points of all sets, of one set, and how many sets the coordinates hold.
    total,
    count,
    stored_sets,
    stride,
    frames,
    /// How many of the caller's consecutive points are sorted together.
    chunk,
    bins,
    slots,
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

/// Fills `record` and returns the point's counter within its set.
#[cube]
fn locate<F: Real>(
    coordinates: &[F],
    frames: &[u32],
    bin_starts: &[Starts],
    point: usize,
    record: &mut Array<u32>,
    sizes: Binned,
    #[comptime] spec: Binning,
) -> usize {
    let dims = comptime![spec.packing.dims];
    let (set, index) = (point / sizes.count, point % sizes.count);
    let stored = set % sizes.stored_sets * sizes.count + index;
    let mut bin = index / sizes.chunk;
    let mut finite = true;
    #[unroll]
    for axis in 0..dims {
        let padded_axis = comptime![axis + 3 - dims];
        let cells = crate::tiles::pick(sizes.cells0, sizes.cells1, sizes.cells2, padded_axis);
        let tile = comptime![spec.packing.tile[padded_axis]];
        let bits = comptime![spec.packing.cell_bits(padded_axis)];
        let coordinate = coordinates[stored * sizes.stride + axis];
        finite = finite && is_finite::<F>(coordinate);
        let turns = Turns::of::<F>(coordinate, frames, (set * dims + axis) % sizes.frames);
        let (cell, fraction) = turns.in_cells(cells as u32);
        bin = bin * ((cells + tile - 1) / tile) + cell as usize / tile;
        record[1 + axis] = (cell % tile as u32) << (32 - bits) | fraction.high >> bits;
        if comptime![spec.packing.precision.words() == 2] {
            record[1 + dims + axis] = fraction.high << (32 - bits) | fraction.low >> bits;
        }
    }
    record[0] = index as u32 | select(finite, 0u32, POISONED);
    if comptime![spec.by_item] {
        let at = set * (sizes.bins + 1) + bin;
        let first = bin_starts[at].extract(1usize);
        let items = bin_starts[at + 1].extract(1usize) - first;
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
    bin_starts: &[Starts],
    counts: &mut [Atomic<u32>],
    ranks: &mut [u32],
    sizes: Binned,
    #[comptime] spec: Binning,
) {
    let point = CUBE_POS * UNITS + UNIT_POS as usize;
    if point < sizes.total {
        let mut record = Array::<u32>::new(8usize);
        let counter = locate::<F>(coordinates, frames, bin_starts, point, &mut record, sizes, spec);
        let set = point / sizes.count;
        ranks[point] = counts[set * counters_per_set(sizes, spec) + counter].fetch_add(1u32);
    }
}

#[cube(launch_unchecked)]
pub(super) fn place<F: Real>(
    coordinates: &[F],
    frames: &[u32],
    bin_starts: &[Starts],
    counter_starts: &[Starts],
    ranks: &[u32],
    records: &mut [Record],
    sizes: Binned,
    #[comptime] spec: Binning,
) {
    let point = CUBE_POS * UNITS + UNIT_POS as usize;
    if point < sizes.total {
        let mut record = Array::<u32>::new(8usize);
        let counter = locate::<F>(coordinates, frames, bin_starts, point, &mut record, sizes, spec);
        let set = point / sizes.count;
        let start = counter_starts[set * (counters_per_set(sizes, spec) + 1) + counter];
        let slot = set * sizes.count + (start.extract(0usize) + ranks[point]) as usize;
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
