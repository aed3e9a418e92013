//! Spreading: one unit per point adds into a shared tile, which the cube then hands on.

use cubecl::prelude::*;

use super::sums::Sums;
use super::tiling::{FULL_SCALE, HEADROOM};
use super::work::{Batch, Footprint, Job, Work, weighted};
use crate::complex::{Cx, Pair};
use crate::real::{Real, constant, high_mantissa_bits, infinity_word, magnitude_word};

/// Adds each tile to a zeroed grid.
#[cube(launch_unchecked)]
pub(super) fn spread_to_grid<F: Real>(
    items: &[u32],
    sorted: &[u32],
    weights: &[Pair<F>],
    values: &[Pair<F>],
    grid: &mut [Atomic<F>],
    batch: Batch,
    #[comptime] job: Job,
) {
    let work = Work::of_cube(items, batch, comptime![job.tiling.clone()]);
    if work.start == work.end {
        terminate!();
    }
    let tile =
        Tile::<F>::spread(&work, sorted, weights, values, batch.total, comptime![job.clone()]);
    for real in
        range_stepped(UNIT_POS as usize, comptime![2 * job.tiling.cells()], job.tiling.units)
    {
        let cell = work.grid_cell(real / 2, comptime![job.tiling.clone()]);
        #[unroll]
        for vector in 0..job.tiling.vectors {
            let value = tile.value(vector, real);
            if magnitude_word::<F>(value) != 0 && vector < work.live {
                grid[2 * work.grid_address(cell, vector) + real % 2].fetch_add(value);
            }
        }
    }
}

/// Writes each tile whole, as `[vectors, slots, cells]`.
#[cube(launch_unchecked)]
pub(super) fn spread_to_tiles<F: Real>(
    items: &[u32],
    sorted: &[u32],
    weights: &[Pair<F>],
    values: &[Pair<F>],
    tiles: &mut [F],
    batch: Batch,
    #[comptime] job: Job,
) {
    let work = Work::of_cube(items, batch, comptime![job.tiling.clone()]);
    if work.start == work.end {
        terminate!();
    }
    let tile =
        Tile::<F>::spread(&work, sorted, weights, values, batch.total, comptime![job.clone()]);
    let reals = comptime![2 * job.tiling.cells()];
    for real in range_stepped(UNIT_POS as usize, reals, job.tiling.units) {
        #[unroll]
        for vector in 0..job.tiling.vectors {
            if vector < work.live {
                let slot = (work.first_vector + vector) * batch.slots + work.item;
                tiles[slot * reals + real] = tile.value(vector, real);
            }
        }
    }
}

#[derive(CubeType)]
struct Tile<F: Real> {
    sums: Sums,
    /// For each vector, the magnitude that is full scale; NaN if a value was not finite.
    bounds: Sequence<F>,
}

#[cube]
impl<F: Real> Tile<F> {
    fn spread(
        work: &Work,
        sorted: &[u32],
        weights: &[Pair<F>],
        values: &[Pair<F>],
        total: usize,
        #[comptime] job: Job,
    ) -> Tile<F> {
        let vectors = comptime![job.tiling.vectors];
        let padded = comptime![job.tiling.padded()];
        let sums = Sums::zeroed(comptime![job.clone()]);
        let bounds = bounds::<F>(work, &sums, sorted, weights, values, comptime![job.clone()]);
        let mut inverses = Sequence::<F>::new();
        #[unroll]
        for vector in 0..vectors {
            inverses.push(F::new(1.0f32) / bounds[vector]);
        }

        // Half of a plane adds imaginary parts first, so that one instruction uses every bank.
        let swap = UNIT_POS as usize / 16 % 2;
        for slot in range_stepped(work.start + UNIT_POS as usize, work.end, job.tiling.units) {
            let tag = sorted[slot];
            let mut terms = Sequence::<Cx<F>>::new();
            #[unroll]
            for vector in 0..vectors {
                let value = Cx::<F>::load(values[work.value_address(tag, vector)]);
                let value = weighted::<F>(value, weights, slot, tag, comptime![job.clone()])
                    .scaled(inverses[vector])
                    .scaled(constant::<F>(FULL_SCALE));
                let first = select(swap == 0, value.re, value.im);
                terms.push(Cx::<F>::new(first, select(swap == 0, value.im, value.re)));
            }
            let footprint = Footprint::<F>::of(sorted, slot, total, comptime![job.clone()]);
            let operations = comptime![2 * vectors * job.tiling.words];
            let (planes, rows) =
                comptime![(job.unrolls(0, operations), job.unrolls(1, operations))];
            #[unroll(planes)]
            for outer in 0..comptime![job.tiling.reach(0)] {
                let base = 2 * (footprint.cell + outer * comptime![padded[1] * padded[2]]);

                let outer_tap = footprint.outer[outer];
                #[unroll(rows)]
                for middle in 0..comptime![job.tiling.reach(1)] {
                    let row_tap = outer_tap * footprint.middle[middle];
                    let row = middle * comptime![2 * padded[2]];
                    let (first, second) = (base + swap + row, base + 1 - swap + row);
                    #[unroll]
                    for vector in 0..vectors {
                        let term = terms[vector].scaled(row_tap);
                        #[unroll]
                        for inner in 0..job.tiling.width {
                            let offset = comptime![2 * inner];
                            sums.add::<F>(vector, first, offset, footprint.inner[inner], term.re);
                            sums.add::<F>(vector, second, offset, footprint.inner[inner], term.im);
                        }
                    }
                }
            }
        }
        sync_cube();
        Tile::<F> { sums, bounds }
    }

    fn value(&self, #[comptime] vector: usize, real: usize) -> F {
        let fraction =
            self.sums.total::<F>(vector, real) * constant::<F>(comptime![1.0 / FULL_SCALE]);
        fraction * self.bounds[vector]
    }
}

/// For each vector, a scale that no term exceeds, and no sum by more than the headroom.
///
/// The largest sum of one unit's magnitudes is such a scale, and a tight one when few values are
/// large. It depends on the order of the points, so deterministic jobs start from the largest value.
#[cube]
fn bounds<F: Real>(
    work: &Work,
    sums: &Sums,
    sorted: &[u32],
    weights: &[Pair<F>],
    values: &[Pair<F>],
    #[comptime] job: Job,
) -> Sequence<F> {
    let vectors = comptime![job.tiling.vectors];
    let mut parts = Array::<F>::new(comptime![2 * vectors]);
    let mut largest = Array::<u32>::new(vectors);
    #[unroll]
    for vector in 0..vectors {
        parts[2 * vector] = F::new(0.0f32);
        parts[2 * vector + 1] = F::new(0.0f32);
        largest[vector] = 0u32;
    }
    for slot in range_stepped(work.start + UNIT_POS as usize, work.end, job.tiling.units) {
        let tag = sorted[slot];
        #[unroll]
        for vector in 0..vectors {
            let value = Cx::<F>::load(values[work.value_address(tag, vector)]);
            let value = weighted::<F>(value, weights, slot, tag, comptime![job.clone()]);
            if comptime![job.tiling.deterministic] {
                largest[vector] = max(largest[vector], larger_word::<F>(value.re, value.im));
            } else {
                parts[2 * vector] += value.re.abs();
                parts[2 * vector + 1] += value.im.abs();
            }
        }
    }
    sync_cube();
    #[unroll]
    for vector in 0..vectors {
        let own = if comptime![job.tiling.deterministic] {
            let crowding = F::cast_from(max(work.end - work.start, HEADROOM));
            let factor = crowding * constant::<F>(comptime![1.0 / HEADROOM as f64]);
            magnitude_word::<F>(F::from_high_word(largest[vector]) * factor)
        } else {
            larger_word::<F>(parts[2 * vector], parts[2 * vector + 1])
        };
        sums.raise_bound(vector, own);
    }
    sync_cube();

    // Both a bound and its inverse must be normal numbers.
    let smallest = comptime![1u32 << high_mantissa_bits(job.tiling.precision)];
    let too_large = comptime![infinity_word(job.tiling.precision) - 2 * smallest];
    let mut bounds = Sequence::new();
    #[unroll]
    for vector in 0..vectors {
        let word = max(sums.bound(vector), smallest);
        bounds.push(F::from_high_word(select(word < too_large, word, 0x7fff_ffffu32)));
    }
    bounds
}

/// Compared as integers, NaN is the largest; `max` would drop it.
#[cube]
fn larger_word<F: Real>(a: F, b: F) -> u32 {
    max(magnitude_word::<F>(a), magnitude_word::<F>(b))
}
