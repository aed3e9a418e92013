//! FFT steps as kernels. A length with a large prime factor becomes a convolution (Bluestein).

use std::f64::consts::PI;

use cube_nufft_kernels::{
    Factors, Fields, LARGEST_PRIME, Launcher, LineFft, Nest, Precision, Side, Span,
};
use num_complex::Complex64;

use crate::recipe::{FftStep, rough_part, smooth_length};
use crate::{Sign, recipe};

pub(crate) struct Fft<L: Launcher> {
    pub(super) outer: usize,
    in_place: bool,
    first: LineFft<L>,
    /// A convolution's transform back, and the bytes of one vector's spectrum.
    second: Option<(LineFft<L>, usize)>,
}

/// The length that the kernels transform for `step`.
pub(super) fn working_length(step: &FftStep) -> usize {
    if rough_part(step.length, LARGEST_PRIME) == 1 {
        step.length
    } else {
        smooth_length(2 * step.length - 1)
    }
}

fn side<'a>(side: &recipe::Side, factors: Factors<'a>) -> Side<'a> {
    let nest = side.nest.map(|nest| Nest { inner: nest.inner, row: nest.row, pitch: nest.pitch });
    Side { len: side.len, negative: side.negative(), rotation: side.rotation(), factors, nest }
}

impl<L: Launcher> Fft<L> {
    pub(super) fn new(launcher: &L, precision: Precision, step: &FftStep) -> Self {
        let length = working_length(step);
        let line = |sign, scale, sides: [Side<'_>; 2]| {
            LineFft::new(launcher, precision, length, step.inner, sign == Sign::Plus, scale, sides)
        };
        if length == step.length {
            let factors = [0, 1].map(|index| step.sides[index].factors(length));
            let sides = [0, 1].map(|index| {
                side(
                    &step.sides[index],
                    factors[index].as_deref().map_or(Factors::None, Factors::Real),
                )
            });
            return Self {
                outer: step.outer,
                in_place: step.in_place,
                first: line(step.sign, step.scale, sides),
                second: None,
            };
        }

        // `2jk = j² + k² - (j - k)²`. Only the plain FFT has such lengths, so both sides are alike.
        let len = step.length;
        let chirp = |k: f64| {
            let square = (k.abs() as u64).pow(2) % (2 * len as u64);
            Complex64::cis(step.sign.value() * PI * square as f64 / len as f64)
        };
        let chirps: Vec<_> = step.sides[0].order.frequencies(len).map(chirp).collect();
        let mut response = vec![Complex64::ZERO; length];
        for lag in 0..len {
            response[lag] = chirp(lag as f64).conj() / length as f64;
            response[(length - lag) % length] = response[lag];
        }
        rustfft::FftPlanner::new().plan_fft_forward(length).process(&mut response);

        let ends = side(&step.sides[0], Factors::Complex(bytemuck::cast_slice(&chirps)));
        let filtered = Side {
            factors: Factors::Complex(bytemuck::cast_slice(&response)),
            ..Side::whole(length)
        };
        let bytes = step.outer * length * step.inner * precision.complex_bytes();
        Self {
            outer: step.outer,
            in_place: step.in_place,
            first: line(Sign::Minus, 1.0, [ends, filtered]),
            second: Some((line(Sign::Plus, step.scale, [Side::whole(length), ends]), bytes)),
        }
    }

    /// # Safety
    /// The spans must hold `vectors` vectors, which at the working length are under `2^31` values.
    /// `fields` are as [`LineFft::run`] needs them, and none unless the length is smooth.
    pub(super) unsafe fn run(
        &self,
        launcher: &L,
        vectors: usize,
        adjoint: bool,
        fields: &Fields<'_, L::Buffer>,
        input: Span<'_, L::Buffer>,
        output: Span<'_, L::Buffer>,
    ) {
        let (outer, input) = (vectors * self.outer, (!self.in_place).then_some(input));
        // SAFETY: the caller vouches for the two ends, and the spectrum is sized for the middle.
        unsafe {
            let Some((second, bytes)) = &self.second else {
                return self.first.run(adjoint, outer, fields, input, output);
            };
            let [first, second] =
                if adjoint { [second, &self.first] } else { [&self.first, second] };
            let buffer = &launcher.allocate(vectors * bytes);
            first.run(adjoint, outer, &Fields::NONE, input, Span::whole(buffer));
            second.run(adjoint, outer, &Fields::NONE, Some(Span::whole(buffer)), output);
        }
    }
}
