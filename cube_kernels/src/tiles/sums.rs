//! A tile of fixed-point sums in shared memory.
//!
//! Integer atomics are native where floating-point ones are loops or absent, and their result does
//! not depend on the order of the terms. The first word of a sum holds its leading bits. Each
//! further word holds the same sum in a finer unit, modulo `2^32`.
//!
//! A term is rounded by adding a large constant, which must then be taken off its bits. With one word of
//! `f32` and positive taps that step is saved: the constant is 2, whose bits are `2^30`, and sums are
//! read modulo that. Floats are twice as dense below 2 as above, so negative values are halved first.

use cubecl::prelude::*;

use super::walk::Step;
use super::work::Job;
use crate::atomics::Words;
use crate::real::{Real, WORD_SHIFTS, constant};

/// Laid out as `[words, vectors, cells, 2]`, then one bound per vector.
#[derive(CubeType)]
pub(super) struct Sums {
    words: Words,
    /// What the unit's atomics have returned, as one word; see [`Self::finish`].
    returned: Array<u32>,
    #[cube(comptime)]
    job: Job,
}

fn start(job: &Job, word: usize, vector: usize) -> usize {
    (word * job.tiling.vectors + vector) * 2 * job.tiling.layer_cells()
}

fn sums_len(job: &Job) -> usize {
    start(job, job.tiling.words, 0)
}

#[cube]
impl Sums {
    pub fn zeroed(#[comptime] job: Job) -> Sums {
        let words = Words::new(comptime![sums_len(&job) + job.tiling.vectors], job.cuda);
        words.clear(job.tiling.units);
        let mut returned = Array::<u32>::new(1usize);
        returned[0] = 0u32;
        Sums { words, returned, job }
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

    /// A `fraction` of the full scale, as a factor of what [`Self::add`] takes.
    pub fn factor<F: Real>(&self, fraction: F) -> F {
        let term = comptime![self.job.tiling.scale().term];
        if comptime![self.job.tiling.adds_floats()] {
            let above = comptime![term * 2.0 * f64::from(f32::EPSILON)];
            fraction
                * select(
                    fraction < F::new(0.0f32),
                    constant::<F>(comptime![above / 2.0]),
                    constant::<F>(above),
                )
        } else {
            fraction * constant::<F>(term)
        }
    }

    /// Adds `a * b` to a `part` of the cell that is `further` past `step`.
    #[allow(clippy::needless_range_loop, reason = "kernels unroll ranges only")]
    pub fn add<F: Real>(
        &mut self,
        #[comptime] vector: usize,
        step: &Step,
        part: usize,
        #[comptime] further: usize,
        a: F,
        b: F,
    ) {
        #[unroll]
        for word in 0..comptime![self.job.tiling.words] {
            let term = if comptime![self.job.tiling.adds_floats()] {
                F::high_word(fma(a, b, F::new(2.0f32)))
            } else {
                F::fixed_product(a, b, comptime![WORD_SHIFTS[word]])
            };
            let at = comptime![start(&self.job, word, vector) + 2 * further];
            let before = self.words.add(2 * step.start + part, 2 * step.offset, at, term);
            if comptime![!self.job.cuda] {
                self.returned[0] ^= before;
            }
        }
    }

    /// Waits for all sums, and seems to use what their atomics returned. Where nothing does, NVIDIA's Vulkan
    /// driver tests before each whether the whole plane has one address, which takes longer than the atomic.
    pub fn finish(&self, at_least_one: usize) {
        if comptime![!self.job.cuda] {
            let never = min(self.returned[0], 1u32) > at_least_one as u32;
            if never {
                self.words.store(0usize, 0u32);
            }
        }
        sync_cube();
    }

    /// As a fraction of the full scale.
    pub fn total<F: Real>(&self, #[comptime] vector: usize, real: usize) -> F {
        let mut words = Sequence::<u32>::new();
        #[unroll]
        for word in 0..comptime![self.job.tiling.words] {
            words.push(self.words.load(comptime![start(&self.job, word, vector)] + real));
        }
        self.joined::<F>(&words)
    }

    /// Of both parts of a cell. For CUDA.
    pub fn totals<F: Real>(&self, #[comptime] vector: usize, cell: usize) -> (F, F) {
        let mut re = Sequence::<u32>::new();
        let mut im = Sequence::<u32>::new();
        #[unroll]
        for word in 0..comptime![self.job.tiling.words] {
            let pair = self.words.load_pair(comptime![start(&self.job, word, vector)] + 2 * cell);
            re.push(pair.extract(0usize));
            im.push(pair.extract(1usize));
        }
        (self.joined::<F>(&re), self.joined::<F>(&im))
    }

    fn joined<F: Real>(&self, words: &Sequence<u32>) -> F {
        let spare = comptime![if self.job.tiling.adds_floats() { 2u32 } else { 0 }];
        let mut total = F::cast_from(i32::reinterpret(words[0] << spare));
        #[unroll]
        for word in 1..words.len() {
            let step = comptime![WORD_SHIFTS[word] - WORD_SHIFTS[word - 1]];
            // The coarser word is off by its rounding errors only, which fit in the finer one.
            let error = i32::reinterpret(words[word] - (words[comptime![word - 1]] << step));
            let unit = constant::<F>(comptime![0.5f64.powi(WORD_SHIFTS[word] as i32)]);
            total = fma(F::cast_from(error), unit, total);
        }
        total * constant::<F>(comptime![0.5f64.powi(spare as i32) / self.job.tiling.scale().term])
    }
}
