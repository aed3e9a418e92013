//! Complex arithmetic with a value in each SIMD lane.

use std::ops::{Add, Mul, Sub};

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use num_complex::Complex;

use super::memory::Line;
use crate::Real;

/// A complex value in each lane, in memory: the real parts and then the imaginary.
pub(super) type Cell = [Line; 2];

/// A complex value in each lane.
#[derive(Clone, Copy)]
pub(super) struct Wide<S: Simd, T: Real> {
    pub re: T::Vector<S>,
    pub im: T::Vector<S>,
}

impl<S: Simd, T: Real> Wide<S, T> {
    #[inline(always)]
    pub fn splat(simd: S, value: Complex<T>) -> Self {
        Self {
            re: T::Vector::<S>::splat(simd, value.re),
            im: T::Vector::<S>::splat(simd, value.im),
        }
    }

    #[inline(always)]
    pub fn load(simd: S, cell: &Cell) -> Self {
        Self { re: cell[0].load::<S, T>(simd), im: cell[1].load::<S, T>(simd) }
    }

    #[inline(always)]
    pub fn store(self, cell: &mut Cell) {
        cell[0].store::<S, T>(self.re);
        cell[1].store::<S, T>(self.im);
    }

    /// From the start of `row`.
    #[inline(always)]
    pub fn from_row(simd: S, row: &[Complex<T>]) -> Self {
        let (low, high) = cast_slice(&row[..T::LANES]).split_at(T::LANES);
        let (re, im) = T::Vector::<S>::from_slice(simd, low)
            .deinterleave(T::Vector::<S>::from_slice(simd, high));
        Self { re, im }
    }

    #[inline(always)]
    pub fn to_row(self, row: &mut [Complex<T>]) {
        let ((low, high), row) =
            (self.re.interleave(self.im), cast_slice_mut(&mut row[..T::LANES]));
        low.store_slice(&mut row[..T::LANES]);
        high.store_slice(&mut row[T::LANES..]);
    }

    #[inline(always)]
    pub fn scale(self, factor: T::Vector<S>) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    /// `self + factor * term`.
    #[inline(always)]
    pub fn add_scaled(self, term: Self, factor: T::Vector<S>) -> Self {
        Self { re: term.re.mul_add(factor, self.re), im: term.im.mul_add(factor, self.im) }
    }

    /// `self + i * other` and `self - i * other`.
    #[inline(always)]
    pub fn with_turned(self, other: Self) -> (Self, Self) {
        (
            Self { re: self.re - other.im, im: self.im + other.re },
            Self { re: self.re + other.im, im: self.im - other.re },
        )
    }
}

impl<S: Simd, T: Real> Add for Wide<S, T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<S: Simd, T: Real> Sub for Wide<S, T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<S: Simd, T: Real> Mul for Wide<S, T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re.mul_sub(other.re, self.im * other.im),
            im: self.re.mul_add(other.im, self.im * other.re),
        }
    }
}
