//! One side of an FFT step: which positions of a line are stored, where, and with what factor.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_complex::Complex;

use crate::Real;
use crate::engine::cpu::memory::prefetch;
use crate::recipe::Side;

pub(super) struct Port<T> {
    pub len: usize,
    /// The line's first positions and its last, each with the stored index of its start.
    pub stretches: [(Range<usize>, usize); 2],
    /// By stored index; empty if all are 1.
    factors: Vec<T>,
}

impl<T: Real> Port<T> {
    pub fn new(side: &Side, length: usize, scale: f64) -> Self {
        let (len, negative, rotation) = (side.len, side.negative(), side.rotation());
        let stretches = [
            (0..len - negative, rotation),
            (length - negative..length, (rotation + len - negative) % len),
        ];
        let factors = side.factors(length).or_else(|| (scale != 1.0).then(|| vec![1.0; len]));
        let factors =
            factors.into_iter().flatten().map(|factor| T::narrow(factor * scale)).collect();
        Self { len, stretches, factors }
    }

    /// The positions that are not stored.
    #[inline(always)]
    pub fn gap(&self) -> Range<usize> {
        self.stretches[0].0.end..self.stretches[1].0.start
    }

    /// The positions that are, each with its stored index.
    pub fn positions(&self) -> impl Iterator<Item = (usize, usize)> {
        self.stretches.iter().flat_map(|(positions, start)| positions.clone().zip(*start..))
    }

    #[inline(always)]
    pub fn factor(&self, stored: usize) -> T {
        self.factors.get(stored).copied().unwrap_or(T::one())
    }

    /// A factor for each lane, from `stored` on. Those that lie `ahead` will be wanted soon.
    #[inline(always)]
    pub fn factors<S: Simd>(&self, simd: S, stored: usize, ahead: usize) -> T::Vector<S> {
        let Some(factors) = self.factors.get(stored..stored + T::LANES) else {
            return T::Vector::splat(simd, T::one());
        };
        prefetch(factors.as_ptr(), ahead);
        prefetch(factors.as_ptr(), ahead + T::LANES - 1);
        T::Vector::from_slice(simd, factors)
    }

    /// The stored index of `first`, if a position for each lane follows it there.
    #[inline(always)]
    pub fn find_row(&self, first: usize) -> Option<usize> {
        let (positions, start) = &self.stretches[usize::from(first >= self.gap().end)];
        (first + T::LANES <= positions.end).then(|| start + first - positions.start)
    }

    /// Whether a position for each lane, from `first` on, lies in the gap.
    #[inline(always)]
    pub fn is_absent(&self, first: usize) -> bool {
        first >= self.gap().start && first + T::LANES <= self.gap().end
    }

    /// The stored parts of `len` positions from `first`: each as an offset from it, and indices.
    #[inline(always)]
    pub fn parts(&self, first: usize, len: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.stretches.iter().filter_map(move |(positions, start)| {
            let (from, to) = (first.max(positions.start), (first + len).min(positions.end));
            (from < to).then(|| {
                (from - first, start + from - positions.start..start + to - positions.start)
            })
        })
    }

    /// Copies the values with these `stored` indices, either way, times their factors.
    #[inline(always)]
    pub fn copy(&self, stored: Range<usize>, from: &[Complex<T>], to: &mut [Complex<T>]) {
        let (from, to) = (&from[..stored.len()], &mut to[..stored.len()]);
        match self.factors.get(stored) {
            Some(factors) => {
                for ((to, from), &factor) in to.iter_mut().zip(from).zip(factors) {
                    *to = from.scale(factor);
                }
            }
            None => to.copy_from_slice(from),
        }
    }

    /// Fills `values` with the positions from `first` on of the stored `line`.
    #[inline(always)]
    pub fn load(&self, line: &[Complex<T>], first: usize, values: &mut [Complex<T>]) {
        let mut filled = 0;
        for (offset, stored) in self.parts(first, values.len()) {
            bytemuck::fill_zeroes(&mut values[filled..offset]);
            filled = offset + stored.len();
            self.copy(stored.clone(), &line[stored], &mut values[offset..]);
        }
        bytemuck::fill_zeroes(&mut values[filled..]);
    }
}
