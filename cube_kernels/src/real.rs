//! What differs between `f32` and `f64`, on the host and in kernels.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use cubecl::prelude::*;

/// The floating-point type of a transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// `f32`
    F32,
    /// `f64`
    F64,
}

impl Precision {
    /// How many 32-bit words one real takes.
    pub const fn words(self) -> usize {
        match self {
            Self::F32 => 1,
            Self::F64 => 2,
        }
    }

    /// The size of one complex value.
    pub const fn complex_bytes(self) -> usize {
        8 * self.words()
    }

    pub(crate) fn encode(self, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
        let values = values.into_iter();
        match self {
            Self::F32 => values.flat_map(|value| (value as f32).to_le_bytes()).collect(),
            Self::F64 => values.flat_map(f64::to_le_bytes).collect(),
        }
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> Vec<f64> {
        match self {
            Self::F32 => {
                bytes.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect()
            }
            Self::F64 => bytes.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b)).collect(),
        }
    }
}

/// Numbers that are compiled into a kernel, and so are part of its identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constants {
    bits: Arc<[u64]>,
    /// Kept, as every launch hashes its kernel's identity several times.
    hash: u64,
}

impl Hash for Constants {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Constants {
    pub(crate) fn len(&self) -> usize {
        self.bits.len()
    }

    pub(crate) fn to_vec(&self) -> Vec<f64> {
        self.bits.iter().copied().map(f64::from_bits).collect()
    }

    pub(crate) fn get(&self, index: usize) -> f64 {
        f64::from_bits(self.bits[index])
    }
}

impl FromIterator<f64> for Constants {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let bits: Arc<[u64]> = values.into_iter().map(f64::to_bits).collect();
        Self { hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(&bits), bits }
    }
}

/// Where each word of a fixed-point sum has its unit, in bits below the first word's.
pub(crate) const WORD_SHIFTS: [u32; 3] = [0, 19, 28];

/// A literal at full precision; `F::new` would round it to `f32`.
#[cube]
#[allow(unused_variables)]
pub(crate) fn constant<F: Float>(#[comptime] value: f64) -> F {
    intrinsic!(|scope| F::elem_type(scope).constant(value.into()).into())
}

/// Horner's rule, lowest power first in `coefficients`.
#[cube]
pub(crate) fn polynomial<F: Float>(x: F, #[comptime] coefficients: Vec<f64>) -> F {
    let terms = comptime![coefficients.len()];
    let mut sum = constant::<F>(comptime![coefficients[terms - 1]]);
    #[unroll]
    for step in 1..terms {
        sum = fma(sum, x, constant::<F>(comptime![coefficients[terms - 1 - step]]));
    }
    sum
}

/// The bit-level operations on a float. Tests on bits survive any compiler's fast-math rules.
#[cube]
pub(crate) trait Real: Float {
    fn precision() -> comptime_type!(Precision);
    /// The word with the sign and the exponent.
    fn high_word(value: Self) -> u32;
    /// The rest of the mantissa, if there is any.
    fn low_word(value: Self) -> u32;
    fn from_high_word(word: u32) -> Self;
    /// `a * b` rounded to a multiple of `2^-shift`, in that unit, modulo `2^32`. Adding a large
    /// constant rounds in one operation; the product must be under `2^22` in `f32`, and under
    /// `2^(51 - shift)` in `f64`.
    fn fixed_product(a: Self, b: Self, #[comptime] shift: u32) -> u32;
}

#[cube]
impl Real for f32 {
    fn precision() -> comptime_type!(Precision) {
        comptime![Precision::F32]
    }

    fn high_word(value: f32) -> u32 {
        u32::reinterpret(value)
    }

    fn low_word(_value: f32) -> u32 {
        0u32.runtime()
    }

    fn from_high_word(word: u32) -> f32 {
        f32::reinterpret(word)
    }

    fn fixed_product(a: f32, b: f32, #[comptime] shift: u32) -> u32 {
        let whole = round_product(a, b);
        if comptime![shift == 0] {
            whole
        } else {
            let residual = fma(a, b, -f32::cast_from(i32::reinterpret(whole)));
            let unit = constant::<f32>(comptime![f64::from(1u32 << shift)]);
            (whole << shift) + round_product(residual, unit)
        }
    }
}

/// Unsigned, since CubeCL's SPIR-V converts an `i32` as unsigned once it has been reinterpreted.
#[cube]
fn round_product(a: f32, b: f32) -> u32 {
    u32::reinterpret(fma(a, b, 12_582_912.0f32)) - 0x4b40_0000u32
}

#[cube]
impl Real for f64 {
    fn precision() -> comptime_type!(Precision) {
        comptime![Precision::F64]
    }

    fn high_word(value: f64) -> u32 {
        u32::cast_from(u64::reinterpret(value) >> 32)
    }

    fn low_word(value: f64) -> u32 {
        u32::cast_from(u64::reinterpret(value))
    }

    fn from_high_word(word: u32) -> f64 {
        f64::reinterpret(u64::cast_from(word) << 32)
    }

    fn fixed_product(a: f64, b: f64, #[comptime] shift: u32) -> u32 {
        let large = constant::<f64>(comptime![1.5 * (1u64 << (52 - shift)) as f64]);
        u32::cast_from(u64::reinterpret(fma(a, b, large)))
    }
}

/// How many mantissa bits the high word holds.
pub(crate) const fn high_mantissa_bits(precision: Precision) -> u32 {
    match precision {
        Precision::F32 => 23,
        Precision::F64 => 20,
    }
}

/// The high word of infinity; those of finite magnitudes are all below it.
pub(crate) const fn infinity_word(precision: Precision) -> u32 {
    let bits = high_mantissa_bits(precision);
    0x7fff_ffff >> bits << bits
}

#[cube]
pub(crate) fn magnitude_word<F: Real>(value: F) -> u32 {
    F::high_word(value) & 0x7fff_ffff
}

#[cube]
pub(crate) fn is_finite<F: Real>(value: F) -> bool {
    let precision = F::precision();
    magnitude_word::<F>(value) < comptime![infinity_word(precision)]
}

/// NaN if `poisoned`, else 1. WGSL has no NaN literal, so the bits are chosen at run time.
#[cube]
pub(crate) fn poison<F: Real>(poisoned: bool) -> F {
    let one = F::high_word(F::new(1.0f32));
    F::from_high_word(select(poisoned, 0x7fff_ffffu32, one))
}

/// `exp(x)`, held within `exp(±80)`. The built-in one gives garbage for `f64` under wgpu.
#[cube]
pub(crate) fn exponential<F: Real>(x: F) -> F {
    let precision = F::precision();
    let limit = F::new(80.0f32);
    let held = select(is_finite::<F>(x), clamp(x, -limit, limit), x);
    let octaves =
        i32::cast_from(fma(held, constant::<F>(std::f64::consts::LOG2_E), F::new(128.5f32))) - 128;
    let rest = fma(F::cast_from(octaves), constant::<F>(comptime![-std::f64::consts::LN_2]), held);
    let series = comptime![
        (1..=6 * precision.words() + 2)
            .scan(1.0, |term, power| Some(std::mem::replace(term, *term / power as f64)))
            .collect::<Vec<f64>>()
    ];
    let one = F::high_word(F::new(1.0f32));
    polynomial::<F>(rest, series)
        * F::from_high_word(
            one + (u32::reinterpret(octaves) << comptime![high_mantissa_bits(precision)]),
        )
}
