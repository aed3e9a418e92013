//! A grid of 64-bit fixed-point sums, whose result does not depend on the order of the sheets.
//!
//! Sheets overlap too much to be stored and merged. One kernel bounds the sum of each vector's
//! magnitudes, which is the full scale, and another turns the finished sums into floats.

use cubecl::prelude::*;

use super::PLANE;
use crate::complex::Pair;
use crate::launch::{UNITS, cube_from_last, scalars};
use crate::real::{Real, constant, magnitude_word};
use crate::tiles::queue::gather;
use crate::tiles::scale::invertible;
use crate::tiles::work::{Batch, Job, Share, Work};

/// The cubes that measure one vector, and their planes.
pub(in crate::tiles) const MEASURERS: usize = 512;
const PLANES: usize = MEASURERS * UNITS / PLANE;
const FULL_SCALE: f64 = (1u64 << 62) as f64;

/// The rms error of a term over the rms of `count` values, if they are alike or one dwarfs the rest.
pub(in crate::tiles) fn rounding(count: usize) -> f64 {
    (count as f64).max(PLANES as f64 * (count as f64).sqrt()) / FULL_SCALE
}

/// Raises each vector's word to the high word of any plane's sum of magnitudes.
#[cube(launch_unchecked)]
pub(in crate::tiles) fn measure_values(
    items: &[u32],
    sorted: &[u32],
    weights: &[Pair<f64>],
    values: &[Pair<f64>],
    words: &mut [Atomic<u32>],
    batch: Batch,
    #[comptime] job: Job,
) {
    let share = Share::of_cube(items, batch, 1usize);
    let mut sum = 0.0f64;
    for item in share.first_item..share.end_item {
        let work = Work::new(items, item, share, batch, comptime![job.tiling.clone()]);
        for slot in range_stepped(work.start + UNIT_POS as usize, work.end, UNITS) {
            let value = gather::<f64>(&work, sorted, weights, values, slot, comptime![job.clone()]);
            sum += value[0].re.abs() + value[0].im.abs();
        }
    }
    sync_plane();
    let word = magnitude_word::<f64>(plane_sum(sum));
    if (UNIT_POS as usize).is_multiple_of(PLANE) {
        words[share.first_vector].fetch_max(word);
    }
}

/// The magnitude that is full scale; NaN if a value was not finite.
#[cube]
fn bound(words: &[u32], vector: usize) -> f64 {
    let all = f64::from_high_word(words[vector]) * constant::<f64>(comptime![PLANES as f64]);
    invertible::<f64>(magnitude_word::<f64>(all))
}

#[cube]
pub(super) fn inverse_bound(words: &[u32], vector: usize) -> f64 {
    1.0f64 / bound(words, vector)
}

/// Adds a `fraction` of the full scale.
#[cube]
pub(super) fn add_fraction(sum: &Atomic<f64>, fraction: f64) {
    gpu_asm!(
        "{{ .reg .u64 t, n; cvta.to.global.u64 t, {sum}; cvt.rni.s64.f64 n, {term}; red.global.add.u64 [t], n; }}",
        sum = in(_) sum, term = in(_) fraction * constant::<f64>(FULL_SCALE)
    );
}

scalars!(Sums { start, cells, total });

#[cube(launch_unchecked)]
pub(in crate::tiles) fn make_floats(
    words: &[u32],
    grid: &mut [Pair<f64>],
    sizes: Sums,
    #[comptime] rounds: usize,
) {
    // Backwards, as the last sheets are still in cache.
    let first = cube_from_last() * rounds * UNITS + UNIT_POS as usize;
    let mut sums = Sequence::<Pair<f64>>::new();
    #[unroll]
    for round in 0..rounds {
        sums.push(grid[sizes.start + min(first + round * UNITS, sizes.total - 1)]);
    }
    #[unroll]
    for round in 0..rounds {
        let cell = first + round * UNITS;
        if cell < sizes.total {
            let mut value = sums[round];
            #[unroll]
            for part in 0..2usize {
                let sum = f64::cast_from(i64::reinterpret(value.extract(part)));
                let fraction = sum * constant::<f64>(comptime![1.0 / FULL_SCALE]);
                value.insert(part, fraction * bound(words, cell / sizes.cells));
            }
            grid[sizes.start + cell] = value;
        }
    }
}
