//! A window's polynomials, laid out for the inner loops.

use bytemuck::cast_slice_mut;

use super::memory::Line;
use super::tiling::Tiling;
use crate::Real;

/// The taps of a window, or their slopes. Higher powers come first.
pub(super) struct Polynomials<T> {
    pub terms: usize,
    /// For the last axis, where lanes are cells: by shift within a line, power and line. A line holds the real
    /// taps for two lines of a row; for an odd one out it holds each tap twice.
    pub shifted: Vec<Line>,
    /// For the other axes, where lanes are points: the odd and the even coefficient, by tap of the
    /// window's first half and then by power.
    pub halves: Vec<[T; 2]>,
    /// What a tap is multiplied by in its mirror image.
    pub parity: T,
}

impl<T: Real> Polynomials<T> {
    pub fn new(tiling: &Tiling, taps: &[Vec<f64>], parity: f64) -> Self {
        let (terms, lines) = (taps[0].len(), tiling.lines.div_ceil(2));
        let paired = tiling.lines / 2 * T::LANES;
        let mut shifted = vec![Line::ZERO; tiling.line_cells * terms * lines];
        for (index, row) in shifted.chunks_mut(lines).take(tiling.step * terms).enumerate() {
            let (shift, power) = (index / terms, terms - 1 - index % terms);
            for (cell, tap) in (shift..).zip(taps) {
                let lanes = match cell.checked_sub(paired) {
                    None => cell..cell + 1,
                    Some(past) => cell + past..cell + past + 2,
                };
                cast_slice_mut(row)[lanes].fill(T::narrow(tap[power]));
            }
        }
        let pairs = |tap: &Vec<f64>| -> Vec<_> {
            let coefficient = |power: usize| T::narrow(tap.get(power).copied().unwrap_or(0.0));
            (0..terms).step_by(2).rev().map(|even| [even + 1, even].map(coefficient)).collect()
        };
        let halves = taps[..taps.len().div_ceil(2)].iter().flat_map(pairs).collect();
        Self { terms, shifted, halves, parity: T::narrow(parity) }
    }
}
