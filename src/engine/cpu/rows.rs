//! Moving rows between a grid and a tile.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use num_complex::Complex;

use super::memory::prefetch;
use crate::Real;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transfer {
    /// From the grid.
    Copy,
    /// To the grid.
    Add,
}

#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub count: usize,
    pub len: usize,
    /// The distance between rows where they come from, and where they go.
    pub strides: [usize; 2],
    /// How far along its rows the grid is prefetched, as the hardware cannot follow so many.
    pub ahead: usize,
}

impl Rows {
    #[inline(always)]
    pub fn transfer<S: Simd, T: Real>(
        self,
        simd: S,
        how: Transfer,
        from: &[Complex<T>],
        to: &mut [Complex<T>],
    ) {
        let (from, to) = (cast_slice::<_, T>(from), cast_slice_mut::<_, T>(to));
        let (len, [from_stride, to_stride]) =
            (2 * self.len, [2 * self.strides[0], 2 * self.strides[1]]);
        let last = self.count - 1;
        let (from, to) = (&from[..last * from_stride + len], &mut to[..last * to_stride + len]);
        let (lines, whole) = (len / T::LANES, len / T::LANES * T::LANES);
        let mut transfer = std::convert::identity(
            #[inline(always)]
            |row: usize, line: usize| {
                let starts =
                    [row * from_stride + line * T::LANES, row * to_stride + line * T::LANES];
                // SAFETY: both slices end after `len` reals of the last row, which hold `lines`.
                let (from, to) = unsafe {
                    (
                        from.get_unchecked(starts[0]..starts[0] + T::LANES),
                        to.get_unchecked_mut(starts[1]..starts[1] + T::LANES),
                    )
                };
                let mut line = T::Vector::<S>::from_slice(simd, from);
                prefetch(
                    if how == Transfer::Add { to.as_ptr() } else { from.as_ptr() },
                    2 * self.ahead,
                );
                if how == Transfer::Add {
                    line += T::Vector::<S>::from_slice(simd, to);
                }
                line.store_slice(to);
            },
        );
        // The rows of a narrow strip are too short for a loop of their own.
        if lines == 1 {
            for row in 0..self.count {
                transfer(row, 0);
            }
        } else {
            for row in 0..self.count {
                for line in 0..lines {
                    transfer(row, line);
                }
            }
        }
        for column in (whole..len).step_by(2) {
            for row in 0..self.count {
                let from = &from[row * from_stride + column..][..2];
                for (to, &from) in to[row * to_stride + column..][..2].iter_mut().zip(from) {
                    *to = if how == Transfer::Add { *to + from } else { from };
                }
            }
        }
    }
}
