//! Exact folding: the fractional part of `coordinate * rate - offset`, in integer arithmetic.
//!
//! A float is an integer times a power of two, so only one window of the rate's bits can reach the
//! first 64 fractional bits of the product. That holds for any finite coordinate, and needs no
//! `f64`.

use cubecl::prelude::*;

use crate::Launcher;
use crate::launch::narrow;
use crate::real::{Real, constant, high_mantissa_bits, infinity_word};

/// How many 32-bit words a [`Frame`]'s rate has.
const RATE_WORDS: usize = 52;
const HEADER_WORDS: usize = 4;
/// With one more zero, which the last window of an `f64` reaches.
const FRAME_WORDS: usize = HEADER_WORDS + RATE_WORDS + 1;
const LAST_WINDOW: i32 = 32 * (RATE_WORDS as i32 - 4);

/// A map from a coordinate `x` to the fractional part of `x * rate - offset`.
pub struct Frame {
    /// The rate's magnitude as the fraction `0.bits`; four words at either end are zero.
    pub bits: [u32; RATE_WORDS],
    /// The power of two that multiplies that fraction.
    pub exponent: i32,
    /// The rate's sign.
    pub negative: bool,
    /// The offset, in units of `2^-64`.
    pub offset: u64,
}

/// One [`Frame`] per axis on the device, for all point sets or for each.
#[derive(Clone)]
pub struct Frames<B> {
    pub(super) buffer: B,
    pub(super) len: usize,
}

impl<B> Frames<B> {
    /// Uploads frames that are ordered by set, then by axis.
    pub fn new<L: Launcher<Buffer = B>>(launcher: &L, frames: impl Iterator<Item = Frame>) -> Self {
        let mut words = Vec::new();
        for Frame { bits, exponent, negative, offset } in frames {
            words.extend([(offset >> 32) as u32, offset as u32, exponent as u32, negative.into()]);
            words.extend(bits.into_iter().chain([0]));
        }
        let buffer = launcher.upload(bytemuck::cast_slice(&words));
        Self { buffer, len: words.len() / FRAME_WORDS }
    }
}

/// A fraction of a period in 64 bits, which wraps as angles do.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub(super) struct Turns {
    pub high: u32,
    pub low: u32,
}

#[cube]
impl Turns {
    pub fn of<F: Real>(coordinate: F, frames: &[u32], frame: usize) -> Turns {
        let precision = F::precision();
        let bits = comptime![high_mantissa_bits(precision)];
        let bias = comptime![(infinity_word(precision) >> bits) as i32 / 2 + bits as i32];
        let header = narrow(frame * FRAME_WORDS);

        let word = F::high_word(coordinate);
        let biased = (word & 0x7fff_ffff) >> bits;
        let mantissa = word & comptime![(1u32 << bits) - 1] | min(biased, 1) << bits;
        let window = i32::cast_from(max(biased, 1)) - bias + i32::reinterpret(frames[header + 2]);
        let lower = comptime![precision.words() - 1];
        let window = u32::cast_from(clamp(window - comptime![32 * lower as i32], 0, LAST_WINDOW));
        let first = narrow(header + HEADER_WORDS + window as usize / 32);
        let mut rate = Sequence::<u32>::new();
        #[unroll]
        for word in 0..comptime![3 + lower] {
            // Two shifts, because one by 32 is undefined.
            let carried = frames[first + comptime![word + 1]] >> 1 >> (31 - window % 32);
            rate.push(frames[first + word] << (window % 32) | carried);
        }
        let product = Turns::product(mantissa, &rate, lower);
        let product = if comptime![lower == 1] {
            product.plus(Turns::product(F::low_word(coordinate), &rate, 0usize))
        } else {
            product
        };
        let offset = Turns { high: frames[header], low: frames[header + 1] };
        product.negated_if(word >> 31 != frames[header + 3]).plus(offset.negated_if(true))
    }

    /// `limb` times the three words of `rate` from `first` on.
    fn product(limb: u32, rate: &Sequence<u32>, #[comptime] first: usize) -> Turns {
        let (middle, last) = (rate[comptime![first + 1]], rate[comptime![first + 2]]);
        let whole = Turns { high: limb * rate[first], low: u32::mul_hi(limb, last) };
        whole.plus(Turns { high: u32::mul_hi(limb, middle), low: limb * middle })
    }

    pub fn plus(&self, other: Turns) -> Turns {
        let low = self.low + other.low;
        Turns { high: self.high + other.high + u32::cast_from(low < other.low), low }
    }

    fn negated_if(&self, negate: bool) -> Turns {
        let mask = select(negate, 0xffff_ffffu32, 0u32);
        let inverted = Turns { high: self.high ^ mask, low: self.low ^ mask };
        inverted.plus(Turns { high: 0u32, low: mask & 1 })
    }

    /// The cell that this falls in when the period has `cells`, and the fraction of that cell.
    pub fn in_cells(&self, cells: u32) -> (u32, Turns) {
        let carried = u32::mul_hi(self.low, cells);
        let high = self.high * cells + carried;
        let cell = u32::mul_hi(self.high, cells) + u32::cast_from(high < carried);
        (cell, Turns { high, low: self.low * cells })
    }

    /// The value in `[-1/2, 1/2)`.
    pub fn centered<F: Real>(&self) -> F {
        let unit = constant::<F>(comptime![0.5f64.powi(32)]);
        fma(F::cast_from(self.low), unit, F::cast_from(i32::reinterpret(self.high))) * unit
    }
}
