//! The two floating-point types.

use fearless_simd::prelude::*;
use fearless_simd::{SimdFloatElement, f32x16, f64x8};
use num_complex::Complex;

use crate::recipe::Arithmetic;

/// `f32` or `f64`.
pub trait Real: num_traits::Float + Into<f64> + Sealed {}

impl Real for f32 {}
impl Real for f64 {}

/// What the CPU engine needs of a [`Real`]. It cannot be named outside this crate.
pub trait Sealed: rustfft::FftNum + bytemuck::Pod + SimdFloatElement {
    const ARITHMETIC: Arithmetic;
    /// How many reals [`Self::Line`] holds.
    const LANES: usize = 64 / size_of::<Self>();
    /// A cache line's worth of reals, in however many registers that takes.
    type Line<S: Simd>: SimdFloat<S, Element = Self>;

    fn narrow(value: f64) -> Self;
    /// The sum of a line that holds complex values.
    fn sum_pairs<S: Simd>(line: Self::Line<S>) -> Complex<Self>;
}

impl Sealed for f32 {
    const ARITHMETIC: Arithmetic = Arithmetic::F32;
    type Line<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn sum_pairs<S: Simd>(line: f32x16<S>) -> Complex<Self> {
        let (low, high) = line.split();
        let (low, high) = (low + high).split();
        let sum = low + high;
        Complex::new(sum[0] + sum[2], sum[1] + sum[3])
    }
}

impl Sealed for f64 {
    const ARITHMETIC: Arithmetic = Arithmetic::F64;
    type Line<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn sum_pairs<S: Simd>(line: f64x8<S>) -> Complex<Self> {
        let (low, high) = line.split();
        let (low, high) = (low + high).split();
        let sum = low + high;
        Complex::new(sum[0], sum[1])
    }
}
