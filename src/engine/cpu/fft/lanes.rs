//! An FFT of as many lines as there are lanes, in place and with the minus sign.
//!
//! It decimates in frequency, so each pass leaves shorter transforms that lie together in memory.

use std::f64::consts::TAU;

use fearless_simd::{Level, Simd, dispatch};
use num_complex::{Complex, Complex64};

use super::butterfly::butterfly;
use crate::Real;
use crate::engine::cpu::unroll::unroll;
use crate::engine::cpu::wide::{Cell, Wide};

/// Taken in this order, they leave the fewest passes.
const RADICES: [usize; 12] = [13, 11, 9, 8, 12, 7, 10, 6, 5, 4, 3, 2];
/// Transforms of no more cells than this stay in the first-level cache.
const CACHED_CELLS: usize = 200;

/// The radix of each pass, unless `len` has too large a prime factor.
pub(super) fn radices(mut len: usize) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    for radix in RADICES {
        while len.is_multiple_of(radix) {
            // The last pass has no twiddles, and so the most registers to spare.
            radices.insert(0, radix);
            len /= radix;
        }
    }
    (len == 1).then_some(radices)
}

/// `exp(-2πi power / len)`.
pub(super) fn root(power: usize, len: usize) -> Complex64 {
    Complex64::cis(-TAU * power as f64 / len as f64)
}

pub(super) fn narrow<T: Real>(value: Complex64) -> Complex<T> {
    Complex::new(T::narrow(value.re), T::narrow(value.im))
}

/// Turns each transform of `radix * stride` cells into `radix` transforms of `stride`.
struct Pass<T> {
    stride: usize,
    /// Those of the butterfly, as many as its radix.
    roots: Vec<Complex<T>>,
    /// For each butterfly of a transform, those of its outputs after the first.
    twiddles: Vec<Complex<T>>,
}

pub(super) struct Lanes<T> {
    passes: Vec<Pass<T>>,
    /// The cell in which each frequency is left.
    pub order: Vec<u32>,
}

impl<T: Real> Lanes<T> {
    pub fn new(len: usize) -> Self {
        let (mut passes, mut order, mut span) = (Vec::new(), vec![0], len);
        for radix in radices(len).expect("the length is smooth") {
            let stride = span / radix;
            let twiddles = |index| (1..radix).map(move |k| narrow(root(index * k, span)));
            passes.push(Pass {
                stride,
                roots: (0..radix).map(|k| narrow(root(k, radix))).collect(),
                twiddles: (0..stride).flat_map(twiddles).collect(),
            });
            order = (0..radix)
                .flat_map(|k| order.iter().map(move |cell| cell + (k * stride) as u32))
                .collect();
            span = stride;
        }
        Self { passes, order }
    }

    pub fn transform(&self, cells: &mut [Cell]) {
        run(&self.passes, &mut cells[..self.order.len()]);
    }
}

fn run<T: Real>(passes: &[Pass<T>], cells: &mut [Cell]) {
    let Some((pass, rest)) = passes.split_first() else { return };
    macro_rules! by_radix {
        ($($radix:literal)+) => {
            match pass.roots.len() {
                $($radix => dispatch!(Level::new(), simd => pass.apply::<_, $radix>(simd, cells)),)+
                _ => unreachable!("every radix is listed"),
            }
        };
    }
    by_radix!(2 3 4 5 6 7 8 9 10 11 12 13);
    let together = (CACHED_CELLS / pass.stride).max(1) * pass.stride;
    if !rest.is_empty() {
        cells.chunks_mut(together).for_each(|cells| run(rest, cells));
    }
}

impl<T: Real> Pass<T> {
    #[inline(always)]
    fn apply<S: Simd, const R: usize>(&self, simd: S, cells: &mut [Cell]) {
        let (stride, roots): (_, [_; R]) = (self.stride, self.roots.as_chunks().0[0]);
        let mut rest = cells;
        while let Some(cells) = rest.split_off_mut(..R * stride) {
            for (index, twiddles) in self.twiddles.chunks_exact(R - 1).take(stride).enumerate() {
                let mut values = [Wide::<S, T>::splat(simd, roots[0]); R];
                unroll!(k < R => {
                    // SAFETY: `index` is below `stride`, and there are `R * stride` cells.
                    values[k] = Wide::load(simd, unsafe { cells.get_unchecked(index + k * stride) });
                });
                butterfly(simd, &mut values, &roots);
                if index > 0 {
                    unroll!(k < R - 1 => values[k + 1] = values[k + 1] * Wide::splat(simd, twiddles[k]));
                }
                unroll!(k < R => {
                    // SAFETY: as above.
                    values[k].store(unsafe { cells.get_unchecked_mut(index + k * stride) });
                });
            }
        }
    }
}
