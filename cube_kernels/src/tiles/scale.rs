//! The scale of a cube's fixed-point sums: one that no term exceeds, and no sum by more than the
//! headroom.
//!
//! The largest sum of one unit's magnitudes is such a scale, and a tight one when few values are
//! large. It depends on the order of the points, so deterministic jobs start from the largest value.

use cubecl::prelude::*;

use super::sums::Sums;
use super::tiling::HEADROOM;
use super::work::Job;
use crate::complex::Cx;
use crate::real::{Real, constant, high_mantissa_bits, infinity_word, magnitude_word};

/// What one unit has seen of each vector.
#[derive(CubeType)]
pub(super) struct Magnitudes<F: Real> {
    /// The sums of real and of imaginary magnitudes.
    parts: Array<F>,
    /// The largest high word.
    largest: Array<u32>,
    #[cube(comptime)]
    job: Job,
}

#[cube]
impl<F: Real> Magnitudes<F> {
    pub fn new(#[comptime] job: Job) -> Magnitudes<F> {
        let mut parts = Array::<F>::new(comptime![2 * job.tiling.vectors]);
        let mut largest = Array::<u32>::new(job.tiling.vectors);
        #[unroll]
        for vector in 0..job.tiling.vectors {
            parts[2 * vector] = F::new(0.0f32);
            parts[2 * vector + 1] = F::new(0.0f32);
            largest[vector] = 0u32;
        }
        Magnitudes::<F> { parts, largest, job }
    }

    pub fn add(&mut self, #[comptime] vector: usize, value: Cx<F>) {
        if comptime![self.job.tiling.deterministic] {
            self.largest[vector] = max(self.largest[vector], larger_word::<F>(value.re, value.im));
        } else {
            self.parts[2 * vector] += value.re.abs();
            self.parts[2 * vector + 1] += value.im.abs();
        }
    }

    /// Each vector's scale over the whole cube and its `points`; NaN if a value was not finite.
    pub fn bounds(&self, sums: &Sums, points: usize) -> Sequence<F> {
        let tiling = comptime![self.job.tiling.clone()];
        // The sums have been zeroed by now, bounds included.
        sync_cube();
        #[unroll]
        for vector in 0..tiling.vectors {
            let own = if comptime![tiling.deterministic] {
                let factor = F::cast_from(max(points, HEADROOM))
                    * constant::<F>(comptime![1.0 / HEADROOM as f64]);
                magnitude_word::<F>(F::from_high_word(self.largest[vector]) * factor)
            } else {
                larger_word::<F>(self.parts[2 * vector], self.parts[2 * vector + 1])
            };
            sums.raise_bound(vector, own);
        }
        sync_cube();

        // Both a bound and its inverse must be normal numbers.
        let smallest = comptime![1u32 << high_mantissa_bits(tiling.precision)];
        let too_large = comptime![infinity_word(tiling.precision) - 2 * smallest];
        let mut bounds = Sequence::new();
        #[unroll]
        for vector in 0..tiling.vectors {
            let word = max(sums.bound(vector), smallest);
            bounds.push(F::from_high_word(select(word < too_large, word, 0x7fff_ffffu32)));
        }
        bounds
    }
}

/// Compared as integers, NaN is the largest; `max` would drop it.
#[cube]
fn larger_word<F: Real>(a: F, b: F) -> u32 {
    max(magnitude_word::<F>(a), magnitude_word::<F>(b))
}
