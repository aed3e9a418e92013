//! Short DFTs in registers, each lane on its own. All have the minus sign.

use fearless_simd::prelude::*;
use num_complex::Complex;

use crate::Real;
use crate::engine::cpu::unroll::unroll;
use crate::engine::cpu::wide::Wide;

/// The DFT of `values`, given `exp(-2πi k / R)` for each `k`.
#[inline(always)]
pub(super) fn butterfly<S: Simd, T: Real, const R: usize>(
    simd: S,
    values: &mut [Wide<S, T>; R],
    roots: &[Complex<T>; R],
) {
    if const { R == 6 } {
        product::<S, T, R, 2, 3>(simd, values, roots);
    } else if const { R == 8 } {
        product::<S, T, R, 2, 4>(simd, values, roots);
    } else if const { R == 9 } {
        product::<S, T, R, 3, 3>(simd, values, roots);
    } else if const { R == 10 } {
        product::<S, T, R, 2, 5>(simd, values, roots);
    } else if const { R == 12 } {
        product::<S, T, R, 4, 3>(simd, values, roots);
    } else {
        simple(simd, values, roots);
    }
}

/// A DFT of `R = A * B`. Where the two are coprime, indices are mapped so that no twiddle is needed.
#[inline(always)]
fn product<S: Simd, T: Real, const R: usize, const A: usize, const B: usize>(
    simd: S,
    values: &mut [Wide<S, T>; R],
    roots: &[Complex<T>; R],
) {
    let coprime = const { !B.is_multiple_of(A) };
    let mut between = [[values[0]; B]; A];
    unroll!(column < B => {
        let mut line = [values[0]; A];
        unroll!(row < A => line[row] = values[(row * B + column * if coprime { A } else { 1 }) % R]);
        simple(simd, &mut line, roots);
        unroll!(row < A => {
            let (value, power) = (line[row], if coprime { 0 } else { row * column });
            between[row][column] = match power {
                0 => value,
                _ if 4 * power == R => Wide { re: value.im, im: -value.re },
                _ => value * Wide::splat(simd, roots[power]),
            };
        });
    });
    unroll!(row < A => simple(simd, &mut between[row], roots));
    unroll!(k < R => values[k] = between[k % A][if coprime { k % B } else { k / A }]);
}

/// A DFT of 2, 4 or an odd length `N`, which divides `R`.
#[inline(always)]
fn simple<S: Simd, T: Real, const N: usize, const R: usize>(
    simd: S,
    values: &mut [Wide<S, T>; N],
    roots: &[Complex<T>; R],
) {
    let (x, values) = (*values, &mut values[..]);
    let x = &x[..];
    if const { N == 2 } {
        (values[0], values[1]) = (x[0] + x[1], x[0] - x[1]);
    } else if const { N == 4 } {
        let (even, odd) = (x[0] + x[2], x[1] + x[3]);
        (values[0], values[2]) = (even + odd, even - odd);
        (values[3], values[1]) = (x[0] - x[2]).with_turned(x[1] - x[3]);
    } else {
        // Mirrored terms share a cosine and, but for its sign, a sine.
        let (mut sums, mut differences) = ([x[0]; N], [x[0]; N]);
        unroll!(j < N / 2 => {
            (sums[j], differences[j]) = (x[j + 1] + x[N - 1 - j], x[j + 1] - x[N - 1 - j]);
            values[0] = values[0] + sums[j];
        });
        unroll!(k < N / 2 => {
            let (mut cosines, mut sines) = (x[0], x[0]);
            unroll!(j < N / 2 => {
                let root = Wide::<S, T>::splat(simd, roots[(j + 1) * (k + 1) % N * (R / N)]);
                let term = differences[j];
                cosines = cosines.add_scaled(sums[j], root.re);
                sines = match j {
                    0 => term.scale(root.im),
                    _ => sines.add_scaled(term, root.im),
                };
            });
            (values[k + 1], values[N - 1 - k]) = cosines.with_turned(sines);
        });
    }
}
