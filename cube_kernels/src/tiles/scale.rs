//! The scale of a cube's fixed-point sums: one that no term exceeds, and no sum by more than the
//! headroom.
//!
//! The largest sum of one unit's magnitudes is such a scale, and a tight one when few values are large.
//! Where sums have room for fewer terms than there are units, the sums of whole planes bound them too.

use cubecl::prelude::*;

use super::Tiling;
use super::sums::Sums;
use super::work::Job;
use crate::complex::Cx;
use crate::real::{Real, constant, high_mantissa_bits, infinity_word, magnitude_word};

/// The sums of the real and of the imaginary magnitudes that one unit has seen of each vector.
#[derive(CubeType)]
pub(super) struct Magnitudes<F: Real> {
    parts: Array<F>,
    #[cube(comptime)]
    job: Job,
}

#[cube]
impl<F: Real> Magnitudes<F> {
    pub fn new(#[comptime] job: Job) -> Magnitudes<F> {
        let mut parts = Array::<F>::new(comptime![2 * job.tiling.vectors]);
        #[unroll]
        for vector in 0..job.tiling.vectors {
            parts[2 * vector] = F::new(0.0f32);
            parts[2 * vector + 1] = F::new(0.0f32);
        }
        Magnitudes::<F> { parts, job }
    }

    pub fn add(&mut self, #[comptime] vector: usize, value: Cx<F>) {
        self.parts[2 * vector] += value.re.abs();
        self.parts[2 * vector + 1] += value.im.abs();
    }

    /// Each vector's scale over the whole cube; NaN if a value was not finite.
    pub fn bounds(&self, sums: &Sums) -> Sequence<F> {
        let tiling = comptime![self.job.tiling.clone()];
        // The sums have been zeroed by now, bounds included.
        sync_cube();
        #[unroll]
        for vector in 0..tiling.vectors {
            let own = larger_word::<F>(self.parts[2 * vector], self.parts[2 * vector + 1]);
            if comptime![tiling.scale().headroom < tiling.units] {
                sums.raise_bound(vector, max(own, for_sums::<F>(own, comptime![tiling.clone()])));
            } else {
                sums.raise_bound(vector, own);
            }
        }
        sync_cube();

        let mut bounds = Sequence::new();
        #[unroll]
        for vector in 0..tiling.vectors {
            bounds.push(invertible::<F>(sums.bound(vector)));
        }
        bounds
    }
}

/// The bound with this high word, or NaN. Both it and its inverse must be normal numbers.
#[cube]
pub(super) fn invertible<F: Real>(word: u32) -> F {
    let precision = F::precision();
    let smallest = comptime![1u32 << high_mantissa_bits(precision)];
    let too_large = comptime![infinity_word(precision) - 2 * smallest];
    F::from_high_word(select(word < too_large, max(word, smallest), 0x7fff_ffffu32))
}

/// The scale at which sums fit if every plane is like this one, from the unit's own; as high words.
#[cube]
fn for_sums<F: Real>(own: u32, #[comptime] tiling: Tiling) -> u32 {
    let share = comptime![(tiling.units / tiling.plane) as f64 / tiling.scale().headroom as f64];
    let mut sum = F::from_high_word(own) * constant::<F>(share);
    #[unroll]
    for step in 0..comptime![tiling.plane.ilog2()] {
        sum += F::from_high_word(plane_shuffle_xor(F::high_word(sum), 1u32 << step));
    }
    magnitude_word::<F>(sum)
}

/// Compared as integers, NaN is the largest; `max` would drop it.
#[cube]
fn larger_word<F: Real>(a: F, b: F) -> u32 {
    max(magnitude_word::<F>(a), magnitude_word::<F>(b))
}
