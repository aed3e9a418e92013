//! The uniform FFT, against the DFT's definition.

use std::f64::consts::TAU;

use burn::tensor::{DType, Tensor};
use cube_nufft::burn::fft;
use cube_nufft::{FftOptions, Order, Sign, slice};

use crate::harness::*;

pub fn dft(values: &[C], shape: &[usize], axes: &[usize], sign: Sign, order: Order) -> Vec<C> {
    let along = |values: Vec<C>, &axis: &usize| {
        let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
        let index = |at: usize| if order == Order::Centered { at + len - len / 2 } else { at };
        let turn = if sign == Sign::Plus { TAU } else { -TAU } / len as f64;
        let roots: Vec<_> = (0..len).map(|step| C::cis(turn * step as f64)).collect();
        let output = |at: usize| {
            let k = at / inner % len;
            (0..len)
                .map(|j| values[at - k * inner + j * inner] * roots[index(j) * index(k) % len])
                .sum()
        };
        (0..values.len()).map(output).collect()
    };
    axes.iter().fold(values.to_vec(), along)
}

pub fn tolerance(dtype: DType) -> f64 {
    if dtype == DType::F32 { 1e-6 } else { 1e-14 }
}

fn check<const R: usize>(shape: &[usize], axes: &[usize], sign: Sign, order: Order) {
    let values = Random::new(14).complex(shape.iter().product());
    let exact = dft(&values, shape, axes, sign, order);
    for dtype in dtypes() {
        let found = fft(
            complex_tensor::<R>(&values, shape, dtype),
            axes,
            FftOptions::new().sign(sign).order(order),
        );
        assert_within(
            &complexes(found.unwrap()),
            &exact,
            tolerance(dtype),
            (shape, axes, sign, order, dtype),
        );
    }
}

#[test]
fn every_subset_of_seven_axes_agrees_with_the_cpu_and_the_dft() {
    let shape = [4, 4, 4, 1, 4, 4, 4];
    let values = Random::new(15).complex(4096);
    let narrow: Vec<_> =
        values.iter().map(|z| cube_nufft::Complex::new(z.re as f32, z.im as f32)).collect();
    let input = complex_tensor::<8>(&values, &shape, DType::F32);
    for subset in 0..128 {
        let axes: Vec<_> = (0..7).rev().filter(|axis| subset >> axis & 1 == 1).collect();
        let found = complexes(fft(input.clone(), &axes, FftOptions::new()).unwrap());
        let on_cpu = slice::fft(&narrow, &shape, &axes, FftOptions::new()).unwrap();
        let on_cpu: Vec<_> = on_cpu.iter().map(|z| C::new(z.re.into(), z.im.into())).collect();
        assert_within(&found, &on_cpu, 1e-6, &axes);
        assert_within(&found, &dft(&values, &shape, &axes, Sign::Minus, Order::Fft), 1e-6, &axes);
    }
}

#[test]
fn lengths_of_every_kind_contiguous_and_strided() {
    for len in [2, 3, 7, 11, 13, 17, 25, 45, 64, 143, 289, 480, 1000, 1009, 4096] {
        check::<3>(&[3, len], &[1], Sign::Minus, Order::Fft);
        check::<3>(&[len, 5], &[0], Sign::Plus, Order::Centered);
    }
}

#[test]
fn both_signs_and_orders_on_even_odd_and_prime_lengths() {
    for sign in [Sign::Plus, Sign::Minus] {
        for order in [Order::Fft, Order::Centered] {
            check::<6>(&[2, 6, 3, 19, 5], &[1, 3, 4], sign, order);
        }
    }
}

#[test]
fn very_long_lines_turn_an_impulse_into_a_wave() {
    for len in [65_537, 30_030, 1 << 20] {
        let mut values = vec![C::ZERO; len];
        values[12_345] = C::ONE;
        let wave: Vec<_> =
            (0..len).map(|k| C::cis(-TAU * (k * 12_345 % len) as f64 / len as f64)).collect();
        for dtype in dtypes() {
            let found =
                fft(complex_tensor::<2>(&values, &[len], dtype), &[0], FftOptions::new()).unwrap();
            assert_within(&complexes(found), &wave, tolerance(dtype), (len, dtype));
        }
    }
}

#[test]
fn the_unitary_transform_of_the_other_sign_is_the_inverse_and_the_gradient() {
    let mut random = Random::new(16);
    let (values, cotangent) = (random.complex(3 * 19 * 6), random.complex(3 * 19 * 6));
    let options = FftOptions::new().order(Order::Centered).unitary(true);
    for dtype in dtypes() {
        let input = complex_tensor::<4>(&values, &[3, 19, 6], dtype).autodiff().require_grad();
        let spectrum = fft(input.clone(), &[1, 2], options).unwrap();
        let back = fft(spectrum.clone(), &[1, 2], options.sign(Sign::Plus)).unwrap();
        assert_within(&complexes(back), &values, tolerance(dtype), dtype);

        let gradients =
            (spectrum * complex_tensor(&cotangent, &[3, 19, 6], dtype)).sum().backward();
        let exact = dft(&cotangent, &[3, 19, 6], &[1, 2], Sign::Plus, Order::Centered);
        let exact: Vec<_> = exact.iter().map(|value| value / 114f64.sqrt()).collect();
        assert_within(&complexes(input.grad(&gradients).unwrap()), &exact, tolerance(dtype), dtype);
    }
}

#[test]
fn an_empty_tensor_stays_empty() {
    let empty: Tensor<3> = complex_tensor(&[], &[0, 4], DType::F32);
    assert_eq!(fft(empty, &[0, 1], FftOptions::new()).unwrap().dims(), [0, 4, 2]);
}
