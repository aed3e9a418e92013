//! Folding many coordinates onto a grid at once, in loops that the compiler vectorises.
//!
//! A [`Frame`] is exact at any magnitude, but takes one coordinate at a time. Here its rate is an
//! `f64`, which is precise enough for `f32` coordinates. For `f64` ones the product is split so that
//! its leading part is exact. Coordinates that are too large for either go through the frame.

use crate::Real;
use crate::recipe::Frame;

/// How many coordinates are folded at once.
pub(super) const BATCH: usize = 128;
/// For `f32` and for `f64`: up to this many cells from the origin, the product's error is well below
/// the rounding of a position within its cell, or the tightest tolerance.
const REACH: [f64; 2] = [(1u64 << 26) as f64, (1u64 << 30) as f64];
/// Adding this leaves the nearest integer in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// The bits of a float whose product with another such is exact.
const LEADING: u64 = !0 << 27;
const TURN: f64 = (1u128 << 64) as f64;

/// The quotient of a whole number and the whole number whose `inverse` is given, rounded down.
#[inline(always)]
pub(super) fn quotient(whole: f64, inverse: f64) -> f64 {
    ((whole + 0.5) * inverse).floor()
}

/// A whole number below `2^32`. Unlike a cast, this does not saturate, and so vectorises.
#[inline(always)]
pub(super) fn integer(whole: f64) -> u32 {
    (whole + ROUNDER).to_bits() as u32
}

/// One axis of a batch of points.
pub(super) type Coordinates = [f64; BATCH];

/// Sets the start of each axis from at most [`BATCH`] points.
#[inline(always)]
pub(super) fn separate<T: Real, const D: usize>(points: &[[T; D]], axes: &mut [Coordinates; D]) {
    for (index, point) in points[..points.len().min(BATCH)].iter().enumerate() {
        for (axis, &coordinate) in axes.iter_mut().zip(point) {
            axis[index] = coordinate.into();
        }
    }
}

/// Positions on a grid: whole cells, and the fractions of a cell past them.
pub(super) struct Positions {
    pub cells: [f64; BATCH],
    pub fractions: [f64; BATCH],
}

impl Positions {
    pub const ZERO: Self = Self { cells: [0.0; BATCH], fractions: [0.0; BATCH] };
}

/// A frame whose period is a number of cells.
pub(super) struct Fold<'a> {
    frame: &'a Frame,
    cells: usize,
    /// In cells per unit: the [`LEADING`] bits, and the rest.
    rate: [f64; 2],
    /// In cells: the whole ones, and the rest.
    offset: [f64; 2],
}

fn in_cells(turns: u64, cells: usize) -> [f64; 2] {
    let position = u128::from(turns) * cells as u128;
    [(position >> 64) as u64 as f64, position as u64 as f64 / TURN]
}

impl<'a> Fold<'a> {
    pub fn new(frame: &'a Frame, cells: usize) -> Self {
        Self { frame, cells, rate: Self::rate(frame, cells), offset: in_cells(frame.offset, cells) }
    }

    fn rate(frame: &Frame, cells: usize) -> [f64; 2] {
        let Some(first) = frame.bits.iter().position(|&word| word != 0) else { return [0.0; 2] };
        let word = |index: usize| u128::from(frame.bits.get(first + index).copied().unwrap_or(0));
        let zeros = frame.bits[first].leading_zeros();
        let bits = (word(0) << 64 | word(1)) << zeros | word(2) << zeros >> 64;
        let product = (bits >> 32) * cells as u128;
        let exponent = frame.exponent - 64 * first as i32 - zeros as i32 - 96;
        if exponent.abs() > 800 {
            // The parts might leave the range of floats; this sends every coordinate to the frame.
            return [f64::NAN; 2];
        }
        let rest = product & (u128::MAX >> (product.leading_zeros() + 26));
        let unit = if frame.negative { -1.0 } else { 1.0 } * 2f64.powi(exponent);
        [(product - rest) as f64 * unit, rest as f64 * unit]
    }

    /// Folds coordinates that came from `T`.
    #[inline(always)]
    pub fn apply<T: Real>(&self, coordinates: &Coordinates, to: &mut Positions) {
        let ([leading, trailing], [whole_offset, offset]) = (self.rate, self.offset);
        let (split, mut near) = (size_of::<T>() == 8, true);
        for ((&x, cell), fraction) in coordinates.iter().zip(&mut to.cells).zip(&mut to.fractions) {
            let head = f64::from_bits(x.to_bits() & LEADING);
            let product = if split { head * leading } else { x * (leading + trailing) };
            near &= product.abs() < REACH[usize::from(split)];
            let (whole, rest) = if split {
                let small = (x - head) * leading + x * trailing - offset;
                (product.floor() - whole_offset, product - product.floor() + small)
            } else {
                (-whole_offset, product - offset)
            };
            (*cell, *fraction) = (whole + rest.floor(), rest - rest.floor());
        }
        if !near {
            for (index, &coordinate) in coordinates.iter().enumerate() {
                [to.cells[index], to.fractions[index]] = self.exactly(coordinate);
            }
        }
    }

    /// Brings the cells that [`Self::apply`] gave into the period.
    #[inline(always)]
    pub fn wrap(&self, positions: &mut Positions) {
        let (period, inverse) = (self.cells as f64, 1.0 / self.cells as f64);
        for cell in &mut positions.cells {
            *cell -= period * quotient(*cell, inverse);
        }
    }

    #[cold]
    fn exactly(&self, coordinate: f64) -> [f64; 2] {
        in_cells(self.frame.turns(coordinate), self.cells)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_agrees_with_frames<T: Real>(exponents: std::ops::Range<i32>, allowed: f64) {
        let frames = [
            Frame::radians(1.0).at_window_start(7, 1000),
            Frame::radians(-3.7e-5).about(12.5),
            Frame::radians(0.0),
            Frame::radians(1e-290),
            Frame::periods(0.013, 48).about(-1e4),
        ];
        let mut positions = Positions::ZERO;
        for (frame, cells) in frames.iter().flat_map(|it| [1, 1000, 3 << 20].map(|n| (it, n))) {
            let fold = Fold::new(frame, cells);
            for exponent in exponents.clone() {
                let x = T::narrow(1.234_567_890_123_456 * (-2f64).powi(exponent)).into();
                fold.apply::<T>(&[x; BATCH], &mut positions);
                fold.wrap(&mut positions);
                let [cell, fraction] = fold.exactly(x);
                let (whole, period) = (positions.cells[0] - cell, cells as f64);
                let miss = [-period, 0.0, period]
                    .map(|wrap| (whole + wrap + (positions.fractions[0] - fraction)).abs());
                let allowed = allowed + 4.0 * period / TURN;
                assert!(miss.iter().any(|&miss| miss < allowed), "{x:e} on {cells}: {miss:?}");
                assert!((0.0..period).contains(&positions.cells[0]));
            }
        }
    }

    #[test]
    fn agrees_with_frames_at_every_magnitude() {
        assert_agrees_with_frames::<f32>(-149..127, 3e-8);
        assert_agrees_with_frames::<f64>(-1000..1000, 1e-14);
    }
}
