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
    /// `value` in every pair of lanes.
    fn splat_pair<S: Simd>(simd: S, value: &Complex<Self>) -> Self::Vector<S>;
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
    fn splat_pair<S: Simd>(simd: S, value: &Complex<Self>) -> f32x16<S> {
        f64x8::splat(simd, bytemuck::cast::<_, f64>(*value)).bitcast()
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
    fn splat_pair<S: Simd>(simd: S, value: &Complex<Self>) -> f64x8<S> {
        f64x8::block_splat([value.re, value.im].simd_into(simd))
    }
}
