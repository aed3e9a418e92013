//! The two floating-point types.

use fearless_simd::prelude::*;
use fearless_simd::{SimdFloatElement, f32x16, f64x8};
use num_complex::Complex;

use crate::engine::cpu::Stages;
use crate::recipe::Arithmetic;

/// `f32` or `f64`.
pub trait Real: num_traits::Float + Into<f64> + Sealed {}

impl Real for f32 {}
impl Real for f64 {}

/// What the CPU engine needs of a [`Real`]. It cannot be named outside this crate.
pub trait Sealed: rustfft::FftNum + bytemuck::Pod + SimdFloatElement {
    const ARITHMETIC: Arithmetic;
    /// How many reals [`Self::Vector`] holds.
    const LANES: usize = 64 / size_of::<Self>();
    /// A cache line's worth of reals, in however many registers that takes.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;

    fn stages() -> &'static Stages<Self>;
    fn narrow(value: f64) -> Self;
    /// The complex values of `a` and `b` in turn.
    fn interleave_pairs<S: Simd>(
        a: Self::Vector<S>,
        b: Self::Vector<S>,
    ) -> (Self::Vector<S>, Self::Vector<S>);
    /// The sum of a vector that holds complex values.
    fn sum_pairs<S: Simd>(line: Self::Vector<S>) -> Complex<Self>;
}

impl Sealed for f32 {
    const ARITHMETIC: Arithmetic = Arithmetic::F32;
    type Vector<S: Simd> = f32x16<S>;

    fn stages() -> &'static Stages<Self> {
        static STAGES: Stages<f32> = Stages::ALL;
        &STAGES
    }

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn interleave_pairs<S: Simd>(a: f32x16<S>, b: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
        let (low, high) = a.bitcast::<f64x8<S>>().interleave(b.bitcast::<f64x8<S>>());
        (low.bitcast(), high.bitcast())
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
    type Vector<S: Simd> = f64x8<S>;

    fn stages() -> &'static Stages<Self> {
        static STAGES: Stages<f64> = Stages::ALL;
        &STAGES
    }

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn interleave_pairs<S: Simd>(a: f64x8<S>, b: f64x8<S>) -> (f64x8<S>, f64x8<S>) {
        let simd = a.token();
        let low = [a[0], a[1], b[0], b[1], a[2], a[3], b[2], b[3]];
        let high = [a[4], a[5], b[4], b[5], a[6], a[7], b[6], b[7]];
        (low.simd_into(simd), high.simd_into(simd))
    }

    #[inline(always)]
    fn sum_pairs<S: Simd>(line: f64x8<S>) -> Complex<Self> {
        let (low, high) = line.split();
        let (low, high) = (low + high).split();
        let sum = low + high;
        Complex::new(sum[0], sum[1])
    }
}
