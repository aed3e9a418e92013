//! The inner loops: points against a tile, a row of a window at a time.
//!
//! A row is read and written as whole, aligned lines, with the taps shifted to match. Unaligned
//! stores would straddle cache lines, and stall the next point's loads wherever the two overlap.
//! Everything here is inlined into a function that is compiled once for each instruction set.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use num_complex::Complex;

use super::memory::{Line, lines_of, lines_of_mut};
use super::points::Tag;
use super::tiling::Tiling;
use crate::Real;

/// Points whose taps are evaluated together, so that their chains of products overlap.
const TOGETHER: usize = 4;
/// The most points in one call.
pub(super) const BLOCK: usize = 16;

/// Runs `$body` with the best instruction set, and with `$footprint` specialised for the tiling.
macro_rules! with_footprint {
    ($tiling:expr, $slope:expr, $footprint:ident => $body:expr) => {
        match $tiling.dims {
            1 => with_footprint!(@lines 1, $tiling, $slope, $footprint => $body),
            2 => with_footprint!(@lines 2, $tiling, $slope, $footprint => $body),
            _ => with_footprint!(@lines 3, $tiling, $slope, $footprint => $body),
        }
    };
    (@lines $dims:literal, $tiling:expr, $($rest:tt)+) => {
        if const { T::LANES == 16 } {
            with_footprint!(@level $dims, 2, $tiling, $($rest)+)
        } else {
            match $tiling.lines {
                ..=3 => with_footprint!(@level $dims, 3, $tiling, $($rest)+),
                4 => with_footprint!(@level $dims, 4, $tiling, $($rest)+),
                _ => with_footprint!(@level $dims, 5, $tiling, $($rest)+),
            }
        }
    };
    (@level $dims:literal, $lines:literal, $tiling:expr, $slope:expr, $footprint:ident => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), simd => {
            let mut $footprint = Footprint::<_, T, $dims, $lines>::new(simd, $tiling, $slope);
            $body
        })
    };
}

pub(super) use with_footprint;

/// One point's taps.
#[derive(Clone, Copy)]
struct Taps<const D: usize> {
    /// Along each axis but the last.
    outer: [[Line; 2]; D],
    /// Along the last: complex, and shifted to the lines that they meet.
    inner: [Line; 5],
}

/// A window in `D` dimensions whose rows meet at most `L` lines.
pub(super) struct Footprint<'a, S, T, const D: usize, const L: usize> {
    polynomials: [&'a [[Line; 2]]; D],
    walk: Walk<S, T, D, L>,
    taps: [Taps<D>; BLOCK],
}

/// The way through a window. Loops take a copy, which stores to the tile cannot be feared to change.
#[derive(Clone, Copy)]
struct Walk<S, T, const D: usize, const L: usize> {
    simd: S,
    width: usize,
    /// In lines.
    row_stride: usize,
    plane_stride: usize,
    real: PhantomData<T>,
}

impl<S: Simd, T: Real, const D: usize, const L: usize> Walk<S, T, D, L> {
    #[inline(always)]
    fn splat(self, value: T) -> T::Vector<S> {
        T::Vector::<S>::splat(self.simd, value)
    }

    /// The lines from the first that the window at `cell` meets to the last.
    #[inline(always)]
    fn reach(self, cell: u32) -> std::ops::Range<usize> {
        let strides = [0, self.row_stride, self.row_stride + self.plane_stride];
        let start = cell as usize / (T::LANES / 2);
        start..start + (self.width - 1) * strides[D - 1] + L
    }

    /// Calls `visit(line, row's start within the reach, row's tap)` for each line of the window.
    #[inline(always)]
    fn each_line(
        self,
        cell: u32,
        taps: &Taps<D>,
        mut visit: impl FnMut(usize, usize, T::Vector<S>),
    ) {
        let outer = |axis: usize| &bytemuck::cast_slice::<_, T>(&taps.outer[axis])[..self.width];
        if D == 1 {
            for line in 0..L {
                visit(line, 0, self.splat(T::one()));
            }
        } else if D == 2 {
            for (row, &tap) in outer(0).iter().enumerate() {
                for line in 0..L {
                    visit(line, row * self.row_stride, self.splat(tap));
                }
            }
        } else if cell as usize % (T::LANES / 2) + self.width <= (L - 1) * (T::LANES / 2) {
            // With this many rows, skipping an unused line is worth a mispredicted branch.
            self.each_of_volume([outer(0), outer(1)], L - 1, visit);
        } else {
            self.each_of_volume([outer(0), outer(1)], L, visit);
        }
    }

    #[inline(always)]
    fn each_of_volume(
        self,
        taps: [&[T]; 2],
        lines: usize,
        mut visit: impl FnMut(usize, usize, T::Vector<S>),
    ) {
        for (plane, &outer) in taps[0].iter().enumerate() {
            for (row, &middle) in taps[1].iter().enumerate() {
                let tap = self.splat(outer) * self.splat(middle);
                for line in 0..lines {
                    visit(line, plane * self.plane_stride + row * self.row_stride, tap);
                }
            }
        }
    }
}

impl<'a, S: Simd, T: Real, const D: usize, const L: usize> Footprint<'a, S, T, D, L> {
    /// The complex values in a line.
    const CELLS: usize = T::LANES / 2;
    /// The lines that an axis's real taps take.
    const TAP_LINES: usize = if T::LANES == 16 { 1 } else { 2 };

    /// Along `slope`, the window is replaced by its derivative.
    #[inline(always)]
    pub fn new(simd: S, tiling: &'a Tiling<T>, slope: Option<usize>) -> Self {
        assert_eq!(tiling.lines, L);
        let row_stride = tiling.row_stride / Self::CELLS;
        Self {
            polynomials: std::array::from_fn(|axis| {
                &tiling.polynomials[usize::from(slope == Some(axis))][..]
            }),
            walk: Walk {
                simd,
                width: tiling.window.width,
                row_stride,
                plane_stride: row_stride * tiling.padded[1],
                real: PhantomData,
            },
            taps: [Taps { outer: [[Line::ZERO; 2]; D], inner: [Line::ZERO; 5] }; BLOCK],
        }
    }

    /// Evaluates the points' taps, and multiplies the inner ones by `factor(point)`.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "each index serves several arrays")]
    fn evaluate(&mut self, tags: &[Tag], offsets: &[T], factor: impl Fn(usize) -> Complex<T>) {
        let walk = self.walk;
        let (simd, zero) = (walk.simd, walk.splat(T::zero()));
        let offsets = offsets.as_chunks::<D>().0;
        for first in (0..tags.len()).step_by(TOGETHER) {
            for axis in 0..D {
                let mut arguments = [zero; TOGETHER];
                for (step, argument) in arguments.iter_mut().enumerate() {
                    *argument = walk.splat(offsets[(first + step).min(tags.len() - 1)][axis]);
                }
                let mut taps = [[zero; 2]; TOGETHER];
                for coefficients in self.polynomials[axis] {
                    for (taps, &argument) in taps.iter_mut().zip(&arguments) {
                        for line in 0..Self::TAP_LINES {
                            taps[line] =
                                taps[line].mul_add(argument, coefficients[line].load::<S, T>(simd));
                        }
                    }
                }
                for (step, taps) in taps.into_iter().enumerate() {
                    let stored = &mut self.taps[(first + step) % BLOCK];
                    if axis + 1 < D {
                        for line in 0..Self::TAP_LINES {
                            stored.outer[axis][line].store::<S, T>(taps[line]);
                        }
                        continue;
                    }
                    let point = (first + step).min(tags.len() - 1);
                    let Complex { re, im } = factor(point);
                    stored.inner[0] = Line::ZERO;
                    stored.inner[2 * Self::TAP_LINES] = Line::ZERO;
                    let shifted = &mut bytemuck::cast_slice_mut(&mut stored.inner)
                        [tags[point].cell as usize % Self::CELLS * 2..];
                    for line in 0..Self::TAP_LINES {
                        let (low, high) =
                            (taps[line] * walk.splat(re)).interleave(taps[line] * walk.splat(im));
                        low.store_slice(&mut shifted[2 * line * T::LANES..][..T::LANES]);
                        high.store_slice(&mut shifted[(2 * line + 1) * T::LANES..][..T::LANES]);
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub fn spread(
        &mut self,
        tags: &[Tag],
        offsets: &[T],
        values: &[Complex<T>],
        tile: &mut [Complex<T>],
    ) {
        self.evaluate(
            tags,
            offsets,
            #[inline(always)]
            |point| values[point],
        );
        let (walk, tile) = (self.walk, lines_of_mut(tile));
        for (tag, taps) in tags.iter().zip(&self.taps) {
            let mut terms = [walk.splat(T::zero()); L];
            for (term, line) in terms.iter_mut().zip(&taps.inner) {
                *term = line.load::<S, T>(walk.simd);
            }
            let reach = &mut tile[walk.reach(tag.cell)];
            walk.each_line(
                tag.cell,
                taps,
                #[inline(always)]
                |line, row, tap| {
                    // SAFETY: `reach` ends after the last line of the window's last row.
                    let sum = unsafe { reach.get_unchecked_mut(row + line) };
                    sum.store::<S, T>(terms[line].mul_add(tap, sum.load::<S, T>(walk.simd)));
                },
            );
        }
    }

    #[inline(always)]
    pub fn interpolate(
        &mut self,
        tags: &[Tag],
        offsets: &[T],
        tile: &[Complex<T>],
        values: &mut [Complex<T>],
    ) {
        self.evaluate(
            tags,
            offsets,
            #[inline(always)]
            |_| Complex::new(T::one(), T::one()),
        );
        let (walk, tile) = (self.walk, lines_of(tile));
        for ((tag, taps), value) in tags.iter().zip(&self.taps).zip(values) {
            // Rows take turns at two sums for each line, so that additions need not wait.
            let mut sums = [[walk.splat(T::zero()); 2]; L];
            let reach = &tile[walk.reach(tag.cell)];
            walk.each_line(
                tag.cell,
                taps,
                #[inline(always)]
                |line, row, tap| {
                    // SAFETY: `reach` ends after the last line of the window's last row.
                    let cells = unsafe { reach.get_unchecked(row + line) }.load::<S, T>(walk.simd);
                    sums[line] = [sums[line][1], cells.mul_add(tap, sums[line][0])];
                },
            );
            let mut total = walk.splat(T::zero());
            for (sums, inner) in sums.into_iter().zip(&taps.inner) {
                total = (sums[0] + sums[1]).mul_add(inner.load::<S, T>(walk.simd), total);
            }
            *value = T::sum_pairs(total);
        }
    }
}
