//! Atomics that name their address space under CUDA. CubeCL's take generic addresses: a store is then
//! an exchange, and a floating-point add is a branch around a loop that returns its result.

use cubecl::prelude::*;

use crate::complex::{Cx, Pair};
use crate::real::Real;

/// Words in shared memory that units update together.
#[derive(CubeType)]
pub(crate) struct Words {
    words: Shared<[Atomic<u32>]>,
    /// The first one's address in CUDA's shared window.
    address: u32,
    #[cube(comptime)]
    len: usize,
    #[cube(comptime)]
    cuda: bool,
}

#[cube]
impl Words {
    pub fn new(#[comptime] len: usize, #[comptime] cuda: bool) -> Words {
        let len = comptime![len.next_multiple_of(4)];
        let words = Shared::<[Atomic<u32>]>::new_aligned_slice(len, 16usize);
        let address = if cuda { shared_address(&words[0]) } else { 0u32.runtime() };
        Words { words, address, len, cuda }
    }

    /// The unit's share of clearing them all.
    pub fn clear(&self, #[comptime] units: usize) {
        if comptime![self.cuda] {
            #[unroll]
            for first in range_stepped(0usize, comptime![self.len], comptime![4 * units]) {
                if 4 * UNIT_POS as usize + first < comptime![self.len] {
                    gpu_asm!(
                        "st.shared.v4.u32 [{address}+{bytes}], {{0, 0, 0, 0}};",
                        address = in(_) self.address + 16 * UNIT_POS, bytes = const 4 * first
                    );
                }
            }
        } else {
            for at in range_stepped(UNIT_POS as usize, comptime![self.len], units) {
                self.words[at].store(0u32);
            }
        }
    }

    pub fn load(&self, at: usize) -> u32 {
        self.words[at].load()
    }

    /// The words at an even `at` and after it. For CUDA.
    pub fn load_pair(&self, at: usize) -> Vector<u32, Const<2>> {
        let pair: Vector<u32, Const<2>>;
        gpu_asm!("ld.shared.v2.u32 {pair}, [{address}];", pair = out(_) pair, address = in(_) self.address + 4 * at as u32);
        pair
    }

    pub fn store(&self, at: usize, word: u32) {
        if comptime![self.cuda] {
            gpu_asm!("st.shared.u32 [{address}], {word};", address = in(_) self.address + 4 * at as u32, word = in(_) word);
        } else {
            self.words[at].store(word);
        }
    }

    /// Adds to the word at `base + skip + offset`, modulo `2^32`. Except under CUDA, returns what it was.
    pub fn add(&self, base: usize, skip: usize, #[comptime] offset: usize, term: u32) -> u32 {
        if comptime![self.cuda] {
            gpu_asm!(
                "red.shared.add.u32 [{address}+{bytes}], {term};",
                address = in(_) self.address + 4 * base as u32 + 4 * skip as u32, bytes = const 4 * offset, term = in(_) term
            );
            0u32.runtime()
        } else {
            self.words[base + skip + offset].fetch_add(term)
        }
    }

    pub fn raise(&self, at: usize, least: u32) {
        if comptime![self.cuda] {
            gpu_asm!("red.shared.max.u32 [{address}], {least};", address = in(_) self.address + 4 * at as u32, least = in(_) least);
        } else {
            self.words[at].fetch_max(least);
        }
    }

    /// Adds one to a count below `2^31`, and returns what it was.
    pub fn count(&self, at: usize) -> u32 {
        if comptime![self.cuda] {
            let before: u32;
            gpu_asm!("atom.shared.add.u32 {before}, [{address}], 1;", before = out(_) before, address = in(_) self.address + 4 * at as u32);
            before & 0x7fff_ffff
        } else {
            self.words[at].fetch_add(1u32)
        }
    }
}

#[cube]
fn shared_address(word: &Atomic<u32>) -> u32 {
    let address: u32;
    gpu_asm!(
        "{{ .reg .u64 t; cvta.to.shared.u64 t, {word}; cvt.u32.u64 {address}, t; }}",
        word = in(_) word, address = out(_) address, options(nomem)
    );
    // An output of inline assembly is passed on by pointer unless it is computed with first.
    address & 0xffff_fffc
}

/// Adds `term` to a real in global memory.
#[cube]
pub(crate) fn accumulate<F: Real>(sum: &Atomic<F>, term: F, #[comptime] cuda: bool) {
    if cuda {
        let precision = F::precision();
        gpu_asm!(
            "{{ .reg .u64 t; cvta.to.global.u64 t, {sum}; red.global.add.f{bits} [t], {term}; }}",
            sum = in(_) sum, bits = const 32 * precision.words(), term = in(_) term
        );
    } else {
        sum.fetch_add(term);
    }
}

/// Adds to an `f32` in global memory and the one after it, unless `changes` is zero. For a Hopper.
#[cube]
pub(crate) fn accumulate_pair<F: Real>(sum: &Atomic<F>, re: F, im: F, changes: u32) {
    gpu_asm!(
        "{{ .reg .u64 t; .reg .pred p; cvta.to.global.u64 t, {sum}; setp.ne.u32 p, {changes}, 0; @p red.global.add.v2.f32 [t], {{{re}, {im}}}; }}",
        sum = in(_) sum, changes = in(_) changes, re = in(_) re, im = in(_) im
    );
}

/// Adds to a complex `f32` in a buffer that other variants of the kernel store to. For a Hopper.
#[cube]
pub(crate) fn accumulate_complex<F: Float>(sum: &mut Pair<F>, term: Cx<F>) {
    gpu_asm!(
        "{{ .reg .u64 t; cvta.to.global.u64 t, {sum}; red.global.add.v2.f32 [t], {{{re}, {im}}}; }}",
        sum = mem_out(_) sum, re = in(_) term.re, im = in(_) term.im, options(explicit_mem)
    );
}
