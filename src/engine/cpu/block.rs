//! A block of neighbouring strided lines, turned so that each is contiguous for rustfft.

use std::borrow::BorrowMut;

use fearless_simd::prelude::*;
use num_complex::Complex;

use super::memory::{Line, Pool, Pooled, lines_of_mut};
use crate::Real;

/// The cache lines of one row: a pair, which the hardware fetches together.
const ROW_LINES: usize = 2;

pub(super) struct Block<'a, T> {
    transform: &'a dyn rustfft::Fft<T>,
    /// The distance between lines.
    stride: usize,
    lines: Pooled<Complex<T>>,
    scratch: Pooled<Complex<T>>,
}

impl<'a, T: Real> Block<'a, T> {
    /// The complex values in a cache line.
    const CELLS: usize = T::LANES / 2;
    pub const COLUMNS: usize = ROW_LINES * Self::CELLS;

    pub fn new(
        transform: &'a dyn rustfft::Fft<T>,
        columns: usize,
        pool: &Pool<Complex<T>>,
    ) -> Self {
        // An odd number of cache lines apart, lines do not share cache sets.
        let stride = (transform.len().div_ceil(Self::CELLS) | 1) * Self::CELLS;
        let scratch = pool.take(transform.get_inplace_scratch_len());
        Self { transform, stride, lines: pool.take(columns * stride), scratch }
    }

    #[inline(always)]
    pub fn line(&mut self, column: usize) -> &mut [Complex<T>] {
        let lines: &mut [Complex<T>] = self.lines.borrow_mut();
        &mut lines[column * self.stride..][..self.transform.len()]
    }

    pub fn transform(&mut self, columns: usize) {
        let lines: &mut [Complex<T>] = self.lines.borrow_mut();
        for line in lines.chunks_exact_mut(self.stride).take(columns) {
            self.transform
                .process_with_scratch(&mut line[..self.transform.len()], self.scratch.borrow_mut());
        }
    }

    /// Fills the lines from `read(position, row)`, which fills a row of [`Self::COLUMNS`] values.
    #[inline(always)]
    pub fn gather<S: Simd>(&mut self, simd: S, mut read: impl FnMut(usize, &mut [Complex<T>])) {
        let (len, stride) = (self.transform.len(), self.stride / Self::CELLS);
        let lines = lines_of_mut::<T>(self.lines.borrow_mut());
        let mut rows = [[Line::ZERO; ROW_LINES]; 8];
        for group in 0..len.div_ceil(Self::CELLS) {
            for (position, row) in (group * Self::CELLS..len).zip(&mut rows[..Self::CELLS]) {
                read(position, bytemuck::cast_slice_mut(row));
            }
            for half in 0..ROW_LINES {
                let turned = transposed::<S, T>(
                    simd,
                    #[inline(always)]
                    |row| rows[row][half],
                );
                for (column, &vector) in turned[..Self::CELLS].iter().enumerate() {
                    lines[(half * Self::CELLS + column) * stride + group].store::<S, T>(vector);
                }
            }
        }
    }

    /// Hands each row of the lines to `write(position, row)`.
    #[inline(always)]
    pub fn scatter<S: Simd>(&mut self, simd: S, mut write: impl FnMut(usize, &[Complex<T>])) {
        let (len, stride) = (self.transform.len(), self.stride / Self::CELLS);
        let lines = lines_of_mut::<T>(self.lines.borrow_mut());
        let mut rows = [[Line::ZERO; ROW_LINES]; 8];
        for group in 0..len.div_ceil(Self::CELLS) {
            for half in 0..ROW_LINES {
                let turned = transposed::<S, T>(
                    simd,
                    #[inline(always)]
                    |column| lines[(half * Self::CELLS + column) * stride + group],
                );
                for (row, &vector) in rows.iter_mut().zip(&turned[..Self::CELLS]) {
                    row[half].store::<S, T>(vector);
                }
            }
            for (position, row) in (group * Self::CELLS..len).zip(&rows[..Self::CELLS]) {
                write(position, bytemuck::cast_slice(row));
            }
        }
    }
}

/// The transpose of a square of complex values, by repeated perfect shuffles.
#[inline(always)]
fn transposed<S: Simd, T: Real>(simd: S, line: impl Fn(usize) -> Line) -> [T::Vector<S>; 8] {
    let side = T::LANES / 2;
    let mut square = [T::Vector::<S>::splat(simd, T::zero()); 8];
    for (index, vector) in square[..side].iter_mut().enumerate() {
        *vector = line(index).load::<S, T>(simd);
    }
    for _ in 0..side.ilog2() {
        let before = square;
        for index in 0..side / 2 {
            (square[2 * index], square[2 * index + 1]) =
                T::interleave_pairs(before[index], before[index + side / 2]);
        }
    }
    square
}
