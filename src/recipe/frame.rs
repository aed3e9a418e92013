//! Exact folding of coordinates onto a period.
//!
//! A float is an integer times a power of two, so the fractional part of its product with a long
//! binary constant needs only one window of that constant's bits. Nothing is lost to rounding,
//! however large the coordinate or the grid.

/// `1/2π` to 1280 bits.
const INVERSE_TAU: [u64; 20] = [
    0x28be60db9391054a,
    0x7f09d5f47d4d3770,
    0x36d8a5664f10e410,
    0x7f9458eaf7aef158,
    0x6dc91b8e909374b8,
    0x01924bba82746487,
    0x3f877ac72c4a69cf,
    0xba208d7d4baed121,
    0x3a671c09ad17df90,
    0x4e64758e60d4ce7d,
    0x272117e2ef7e4a0e,
    0xc7fe25fff7816603,
    0xfbcbc462d6829b47,
    0xdb4d9fb3c9f2c26d,
    0xd3d18fd9a797fa8b,
    0x5d49eeb1faf97c5e,
    0xcf41ce7de294a4ba,
    0x9afed7ec47e35742,
    0x1580cc11bf1edaea,
    0xfc33ef0826bd0d87,
];
const WORDS: usize = 26;
/// Words of zeros before the bits, so that tiny coordinates need no special case.
const LEADING: usize = 2;
const LAST_WINDOW: i32 = 64 * (WORDS as i32 - 3);

/// A map from a coordinate `x` to the fractional part of `x * rate - offset`, in units of `2^-64`.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    /// The rate's magnitude is `0.bits` times `2^exponent`.
    pub bits: [u64; WORDS],
    pub exponent: i32,
    pub negative: bool,
    pub offset: u64,
}

/// `(m, e)` with `|value| = m * 2^e`.
#[inline]
fn decompose(value: f64) -> (u64, i32) {
    let biased = (value.to_bits() >> 52 & 0x7ff) as i32;
    (value.to_bits() & ((1 << 52) - 1) | u64::from(biased > 0) << 52, biased.max(1) - 1075)
}

impl Frame {
    /// The angle `x * scale`, in turns.
    pub fn radians(scale: f64) -> Self {
        let (mantissa, exponent) = decompose(scale);
        let mut bits = [0; WORDS];
        let mut carry = 0;
        for (index, &word) in INVERSE_TAU.iter().enumerate().rev() {
            let product = u128::from(word) * u128::from(mantissa) + carry;
            bits[LEADING + 1 + index] = product as u64;
            carry = product >> 64;
        }
        bits[LEADING] = carry as u64;
        Self {
            bits,
            exponent: exponent + 64 * (LEADING as i32 + 1),
            negative: scale < 0.0,
            offset: 0,
        }
    }

    /// `x` in periods of `cells` cells, each `spacing` wide.
    pub fn periods(spacing: f64, cells: usize) -> Self {
        let (mantissa, exponent) = decompose(spacing);
        let divisor = u128::from(mantissa) * cells as u128;
        let mut bits = [0; WORDS];
        let mut remainder = 1u128;
        for word in &mut bits[LEADING..WORDS - 3] {
            for _ in 0..2 {
                remainder <<= 32;
                *word = *word << 32 | (remainder / divisor) as u64;
                remainder %= divisor;
            }
        }
        Self { bits, exponent: 64 * LEADING as i32 - exponent, negative: false, offset: 0 }
    }

    /// For a frame with no offset: the same cells of a period of `cells`, in a period of `fewer`.
    pub fn cropped(&self, cells: usize, fewer: usize) -> Self {
        let doublings = (cells / fewer).ilog2() + 1;
        let (mut bits, divisor) = (self.bits, (fewer as u128) << doublings);
        let mut carry = 0;
        for word in bits.iter_mut().rev() {
            let product = u128::from(*word) * cells as u128 + carry;
            (*word, carry) = (product as u64, product >> 64);
        }
        for word in &mut bits[..WORDS - 3] {
            let dividend = carry << 64 | u128::from(*word);
            (*word, carry) = ((dividend / divisor) as u64, dividend % divisor);
        }
        Self { bits, exponent: self.exponent + doublings as i32, ..*self }
    }

    /// The same rate, with `origin` mapped to zero.
    pub fn about(&self, origin: f64) -> Self {
        Self { offset: self.offset.wrapping_add(self.turns(origin)), ..self.clone() }
    }

    /// From a point's position to that of its window's first cell, plus the offset within it.
    pub fn at_window_start(&self, width: usize, cells: usize) -> Self {
        let shift = ((width as u128 - 2) << 63) / cells as u128;
        Self { offset: self.offset.wrapping_add(shift as u64), ..self.clone() }
    }

    #[inline]
    pub fn turns(&self, coordinate: f64) -> u64 {
        let (mantissa, exponent) = decompose(coordinate);
        let window = (exponent + self.exponent).clamp(0, LAST_WINDOW) as usize;
        let word = |index: usize| {
            let at = window / 64 + index;
            ((u128::from(self.bits[at]) << 64 | u128::from(self.bits[at + 1])) << (window % 64)
                >> 64) as u64
        };
        let carried = ((u128::from(mantissa) * u128::from(word(1))) >> 64) as u64;
        let product = mantissa.wrapping_mul(word(0)).wrapping_add(carried);
        // A mask, as the sign of a coordinate is a branch that cannot be predicted.
        let mask = u64::from(coordinate.is_sign_negative() != self.negative).wrapping_neg();
        (product ^ mask).wrapping_sub(mask).wrapping_sub(self.offset)
    }
}

/// `turns` as an angle in `[-π, π)`.
#[cfg(test)]
fn angle(turns: u64) -> f64 {
    turns as i64 as f64 * (std::f64::consts::TAU / 2f64.powi(64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_as_the_sine_does_at_every_magnitude() {
        for exponent in -1074..1023 {
            let x = -1.234_567_890_123 * 2f64.powi(exponent);
            let folded = angle(Frame::radians(1.0).turns(x));
            assert!((folded.sin() - x.sin()).hypot(folded.cos() - x.cos()) < 1e-15, "{x:e}");
        }
    }

    #[test]
    fn periods_are_exact_far_from_the_origin() {
        let frame = Frame::periods(0.375, 20).about(1e15);
        assert!(frame.turns(1e15 + 7.5 * 3.25).abs_diff(1 << 62) <= 4);
        let cropped = Frame::periods(0.375, 20).cropped(20, 12).about(1e15);
        assert!(cropped.turns(1e15 + 4.5 * 3.25).abs_diff(1 << 62) <= 4);
    }
}
