//! A tile of fixed-point sums in shared memory.
//!
//! Integer atomics are native where floating-point ones are loops or absent, and their result does
//! not depend on the order of the terms. The first word of a sum holds its leading bits. Each
//! further word holds the same sum in a finer unit, modulo `2^32`.

use cubecl::prelude::*;

use super::work::Job;
use crate::real::{Real, WORD_SHIFTS, constant};

/// Laid out as `[words, vectors, cells, 2]`, then one bound per vector.
#[derive(CubeType)]
pub(super) struct Sums {
    words: Shared<[Atomic<i32>]>,
    /// The first word's address in CUDA's shared window.
    address: u32,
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
        let len = comptime![sums_len(&job) + job.tiling.vectors];
        let words = Shared::<[Atomic<i32>]>::new_slice(len);
        for at in range_stepped(UNIT_POS as usize, len, comptime![job.tiling.units]) {
            words[at].store(0i32);
        }
        let address = if comptime![job.cuda] { shared_address(&words[0]) } else { 0u32.runtime() };
        Sums { words, address, job }
    }

    /// Raises the cube's bound for `vector` to the float whose high word is `word`.
    pub fn raise_bound(&self, #[comptime] vector: usize, word: u32) {
        let bound = &self.words[comptime![sums_len(&self.job) + vector]];
        if comptime![self.job.planes] {
            let word = plane_max(word);
            if UNIT_POS_PLANE == 0 {
                bound.fetch_max(i32::reinterpret(word));
            }
        } else {
            bound.fetch_max(i32::reinterpret(word));
        }
    }

    pub fn bound(&self, #[comptime] vector: usize) -> u32 {
        u32::reinterpret(self.words[comptime![sums_len(&self.job) + vector]].load())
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
            if comptime![self.job.cuda] {
                shared_add(self.address + 4 * base as u32, comptime![4 * at], term);
            } else {
                self.words[base + at].fetch_add(term);
            }
        }
    }

    pub fn total<F: Real>(&self, #[comptime] vector: usize, real: usize) -> F {
        let at = comptime![vector * vector_len(&self.job)] + real;
        let mut coarse = self.words[at].load();
        let mut total = F::cast_from(coarse);
        #[unroll]
        for word in 1..comptime![self.job.tiling.words] {
            let fine = self.words[at + comptime![word * word_len(&self.job)]].load();
            let step = comptime![WORD_SHIFTS[word] - WORD_SHIFTS[word - 1]];
            // The coarser word is off by its rounding errors only, which fit in the finer one.
            let error =
                i32::reinterpret(u32::reinterpret(fine) - (u32::reinterpret(coarse) << step));
            let unit = constant::<F>(comptime![0.5f64.powi(WORD_SHIFTS[word] as i32)]);
            total = fma(F::cast_from(error), unit, total);
            coarse = fine;
        }
        total
    }
}

#[cube]
fn shared_address(word: &Atomic<i32>) -> u32 {
    let address: u32;
    gpu_asm!(
        "{{ .reg .u64 t; cvta.to.shared.u64 t, {word}; cvt.u32.u64 {address}, t; }}",
        word = in(_) word, address = out(_) address, options(nomem)
    );
    // An output of inline assembly is passed on by pointer unless it is computed with first.
    address & 0xffff_fffc
}

/// `fetch_add` compiles to an atomic on a generic address, which is slower.
#[cube]
fn shared_add(address: u32, #[comptime] bytes: usize, term: i32) {
    gpu_asm!(
        "red.shared.add.s32 [{address}+{bytes}], {term};",
        address = in(_) address, bytes = const bytes, term = in(_) term
    );
}
