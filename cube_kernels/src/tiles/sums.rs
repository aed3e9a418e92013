//! A tile of fixed-point sums in shared memory.
//!
//! Integer atomics are native where floating-point ones are loops or absent, and their result does
//! not depend on the order of the terms. The first word of a sum holds its leading bits. Each
//! further word holds the same sum in a finer unit, modulo `2^32`.

use cubecl::prelude::*;

use super::work::Job;
use crate::atomics::Words;
use crate::real::{Real, WORD_SHIFTS, constant};

/// Laid out as `[words, vectors, cells, 2]`, then one bound per vector.
#[derive(CubeType)]
pub(super) struct Sums {
    words: Words,
    #[cube(comptime)]
    job: Job,
}

fn vector_len(job: &Job) -> usize {
    2 * job.tiling.layer_cells()
}

fn word_len(job: &Job) -> usize {
    job.tiling.vectors * vector_len(job)
}

fn sums_len(job: &Job) -> usize {
    job.tiling.words * word_len(job)
}

#[cube]
impl Sums {
    pub fn zeroed(#[comptime] job: Job) -> Sums {
        let words = Words::new(comptime![sums_len(&job) + job.tiling.vectors], job.cuda);
        words.clear(job.tiling.units);
        Sums { words, job }
    }

    /// Raises the cube's bound for `vector` to the float whose high word is `word`.
    pub fn raise_bound(&self, #[comptime] vector: usize, word: u32) {
        let bound = comptime![sums_len(&self.job) + vector];
        if comptime![self.job.planes] {
            let word = plane_max(word);
            if UNIT_POS_PLANE == 0 {
                self.words.raise(bound, word);
            }
        } else {
            self.words.raise(bound, word);
        }
    }

    pub fn bound(&self, #[comptime] vector: usize) -> u32 {
        self.words.load(comptime![sums_len(&self.job) + vector])
    }

    /// Adds `a * b` to the real at `base + offset` of `vector`.
    #[allow(clippy::needless_range_loop, reason = "kernels unroll ranges only")]
    pub fn add<F: Real>(
        &self,
        #[comptime] vector: usize,
        base: usize,
        #[comptime] offset: usize,
        a: F,
        b: F,
    ) {
        #[unroll]
        for word in 0..comptime![self.job.tiling.words] {
            let term = F::fixed_product(a, b, comptime![WORD_SHIFTS[word]]);
            let at =
                comptime![word * word_len(&self.job) + vector * vector_len(&self.job) + offset];
            self.words.add(base, at, term);
        }
    }

    pub fn total<F: Real>(&self, #[comptime] vector: usize, real: usize) -> F {
        let at = comptime![vector * vector_len(&self.job)] + real;
        let mut coarse = self.words.load(at);
        let mut total = F::cast_from(i32::reinterpret(coarse));
        #[unroll]
        for word in 1..comptime![self.job.tiling.words] {
            let fine = self.words.load(at + comptime![word * word_len(&self.job)]);
            let step = comptime![WORD_SHIFTS[word] - WORD_SHIFTS[word - 1]];
            // The coarser word is off by its rounding errors only, which fit in the finer one.
            let error = i32::reinterpret(fine - (coarse << step));
            let unit = constant::<F>(comptime![0.5f64.powi(WORD_SHIFTS[word] as i32)]);
            total = fma(F::cast_from(error), unit, total);
            coarse = fine;
        }
        total
    }
}
