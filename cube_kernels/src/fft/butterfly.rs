//! Small DFTs in registers, unrolled while the kernel is built. The exponent's sign is negative.

use std::f64::consts::TAU;
use std::iter::successors;

use cubecl::prelude::*;

use crate::complex::Cx;
use crate::real::constant;

/// The factor to split `len` by. One that is coprime to the rest needs no twiddles, and those of 4 are free.
fn split(len: usize) -> usize {
    let prime = (2..len).find(|&factor| len.is_multiple_of(factor)).unwrap_or(len);
    let powers = successors(Some(prime), |power| Some(power * prime));
    match powers.take_while(|&power| len.is_multiple_of(power)).last() {
        Some(power) if power < len => power,
        _ if len > 4 && prime == 2 => 4,
        _ => prime,
    }
}

fn coprime(first: usize, second: usize) -> bool {
    (2..=first).all(|factor| !first.is_multiple_of(factor) || !second.is_multiple_of(factor))
}

fn angle(step: usize, len: usize) -> f64 {
    TAU * (step % len) as f64 / len as f64
}

#[cube]
pub(super) fn dft<F: Float>(values: Sequence<Cx<F>>, #[comptime] len: usize) -> Sequence<Cx<F>> {
    if comptime![len == 1] {
        values
    } else if comptime![len == 2] {
        let mut output = Sequence::new();
        output.push(values[0].plus(values[1]));
        output.push(values[0].minus(values[1]));
        output
    } else if comptime![split(len) == len] {
        odd_prime::<F>(values, len)
    } else {
        composite::<F>(values, len)
    }
}

#[cube]
fn composite<F: Float>(values: Sequence<Cx<F>>, #[comptime] len: usize) -> Sequence<Cx<F>> {
    let parts = comptime![split(len)];
    let part_len = comptime![len / parts];
    let coprime = comptime![coprime(parts, part_len)];
    let part_step = comptime![if coprime { part_len } else { 1 }];
    let mut spectra = Sequence::<Sequence<Cx<F>>>::new();
    #[unroll]
    for part in 0..parts {
        let mut decimated = Sequence::new();
        #[unroll]
        for index in 0..part_len {
            decimated.push(values[comptime![(part * part_step + index * parts) % len]]);
        }
        spectra.push(dft::<F>(decimated, part_len));
    }
    let mut columns = Sequence::<Sequence<Cx<F>>>::new();
    #[unroll]
    for index in 0..part_len {
        let mut column = Sequence::new();
        #[unroll]
        for part in 0..parts {
            column.push(rotated::<F>(
                spectra[part][index],
                comptime![if coprime { 0 } else { part * index }],
                len,
            ));
        }
        columns.push(dft::<F>(column, parts));
    }
    let mut output = Sequence::new();
    #[unroll]
    for index in 0..len {
        output.push(
            columns[comptime![index % part_len]]
                [comptime![if coprime { index % parts } else { index / part_len }]],
        );
    }
    output
}

/// Mirrored inputs share a cosine and a sine, and so do mirrored outputs.
#[cube]
fn odd_prime<F: Float>(values: Sequence<Cx<F>>, #[comptime] len: usize) -> Sequence<Cx<F>> {
    let half = comptime![len / 2];
    let mut sums = Sequence::<Cx<F>>::new();
    let mut differences = Sequence::<Cx<F>>::new();
    #[unroll]
    for pair in 0..half {
        let (low, high) = (values[comptime![pair + 1]], values[comptime![len - 1 - pair]]);
        sums.push(low.plus(high));
        differences.push(low.minus(high));
    }
    let mut output = Sequence::new();
    let mut mirrored = Sequence::<Cx<F>>::new();
    #[unroll]
    for frequency in 0..comptime![half + 1] {
        let mut even_re = values[0].re;
        let mut even_im = values[0].im;
        let sine = constant::<F>(comptime![angle(frequency, len).sin()]);
        let mut odd_re = differences[0].re * sine;
        let mut odd_im = differences[0].im * sine;
        #[unroll]
        for pair in 0..half {
            let turn = comptime![angle(frequency * (pair + 1), len)];
            let cosine = constant::<F>(comptime![turn.cos()]);
            even_re = fma(sums[pair].re, cosine, even_re);
            even_im = fma(sums[pair].im, cosine, even_im);
            if comptime![pair > 0] {
                let sine = constant::<F>(comptime![turn.sin()]);
                odd_re = fma(differences[pair].re, sine, odd_re);
                odd_im = fma(differences[pair].im, sine, odd_im);
            }
        }
        if comptime![frequency == 0] {
            output.push(Cx::<F>::new(even_re, even_im));
        } else {
            output.push(Cx::<F>::new(even_re + odd_im, even_im - odd_re));
            mirrored.push(Cx::<F>::new(even_re - odd_im, even_im + odd_re));
        }
    }
    #[unroll]
    for pair in 0..half {
        output.push(mirrored[comptime![half - 1 - pair]]);
    }
    output
}

/// `value * exp(-2πi * step / len)`, for `step < len`.
#[cube]
fn rotated<F: Float>(value: Cx<F>, #[comptime] step: usize, #[comptime] len: usize) -> Cx<F> {
    if comptime![step == 0] {
        value
    } else if comptime![4 * step == len] {
        Cx::<F>::new(value.im, -value.re)
    } else if comptime![2 * step == len] {
        Cx::<F>::new(-value.re, -value.im)
    } else {
        let (sine, cosine) = comptime![angle(step, len).sin_cos()];
        value.times(Cx::<F>::new(constant::<F>(cosine), constant::<F>(comptime![-sine])))
    }
}
