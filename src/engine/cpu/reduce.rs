//! Reductions of rows, in `f64` and in a fixed order.

use std::array::from_fn;
use std::iter::zip;

use super::threads::{for_each, threads_for};
use crate::Real;

const LANES: usize = 16;
const REAL_NANOSECONDS: f64 = 0.3;

/// For rows of `len`: the largest magnitudes of one input, or the inner products of two.
pub(crate) fn reduce_rows<T: Real>(len: usize, inputs: &[&[T]], output: &mut [T]) {
    let threads = threads_for(inputs[0].len() as f64 * REAL_NANOSECONDS);
    for_each(threads, output.iter_mut().enumerate(), |(row, output)| {
        let row = |input: usize| &inputs[input][row * len..][..len];
        *output = T::narrow(if inputs.len() == 2 { dot(row(0), row(1)) } else { peak(row(0)) });
    });
}

fn dot<T: Real>(first: &[T], second: &[T]) -> f64 {
    let product = |a: T, b: T| a.into() * b.into();
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
    let sums: [f64; LANES] = zip(first, second)
        .fold([0.0; LANES], |sums, (a, b)| from_fn(|lane| sums[lane] + product(a[lane], b[lane])));
    zip(first_rest, second_rest).map(|(&a, &b)| product(a, b)).chain(sums).sum()
}

/// Compared as integers, NaN is the largest.
fn peak<T: Real>(row: &[T]) -> f64 {
    f64::from_bits(row.iter().map(|&real| f64::abs(real.into()).to_bits()).fold(0, u64::max))
}
