//! The inner loops: one point against a tile, a row of its window at a time.
//!
//! Everything here is inlined into a function that is compiled once for each instruction set.

use fearless_simd::prelude::*;
use num_complex::Complex;

use super::points::RunPoints;
use super::tiling::Tiling;
use crate::Real;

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
        match $tiling.lines {
            1 => with_footprint!(@level $dims, 1, $tiling, $($rest)+),
            3 if const { T::LANES == 8 } => with_footprint!(@level $dims, 3, $tiling, $($rest)+),
            4 if const { T::LANES == 8 } => with_footprint!(@level $dims, 4, $tiling, $($rest)+),
            _ => with_footprint!(@level $dims, 2, $tiling, $($rest)+),
        }
    };
    (@level $dims:literal, $lines:literal, $tiling:expr, $slope:expr, $footprint:ident => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), simd => {
            let $footprint = Footprint::<_, T, $dims, $lines>::new(simd, $tiling, $slope);
            $body
        })
    };
}

pub(super) use with_footprint;

/// A window in `D` dimensions whose rows take `L` SIMD lines.
pub(super) struct Footprint<'a, S, T, const D: usize, const L: usize> {
    simd: S,
    polynomials: [&'a [T]; D],
    width: usize,
    /// In reals.
    row_stride: usize,
    plane_stride: usize,
}

impl<'a, S: Simd, T: Real, const D: usize, const L: usize> Footprint<'a, S, T, D, L> {
    /// Along `slope`, the window is replaced by its derivative.
    #[inline(always)]
    pub fn new(simd: S, tiling: &'a Tiling<T>, slope: Option<usize>) -> Self {
        let polynomials =
            std::array::from_fn(|axis| &tiling.polynomials[usize::from(slope == Some(axis))][..]);
        let row_stride = 2 * tiling.row_stride;
        Self {
            simd,
            polynomials,
            width: tiling.window.width,
            row_stride,
            plane_stride: row_stride * tiling.padded[1],
        }
    }

    #[inline(always)]
    fn load(&self, reals: &[T], line: usize) -> T::Line<S> {
        T::Line::<S>::from_slice(self.simd, &reals[line * T::LANES..][..T::LANES])
    }

    #[inline(always)]
    fn splat(&self, value: T) -> T::Line<S> {
        T::Line::<S>::splat(self.simd, value)
    }

    /// The taps along each axis, each one twice.
    #[inline(always)]
    fn taps(&self, offsets: &[T; D]) -> [[T::Line<S>; L]; D] {
        let mut taps = [[self.splat(T::zero()); L]; D];
        for start in (0..self.polynomials[0].len()).step_by(L * T::LANES) {
            for axis in 0..D {
                let coefficients = &self.polynomials[axis][start..][..L * T::LANES];
                for (line, taps) in taps[axis].iter_mut().enumerate() {
                    *taps = taps.mul_add(self.splat(offsets[axis]), self.load(coefficients, line));
                }
            }
        }
        taps
    }

    /// Calls `visit(start in reals, tap)` for each row of the window at `cell`.
    #[inline(always)]
    fn rows(
        &self,
        cell: u32,
        taps: &[[T::Line<S>; L]; D],
        mut visit: impl FnMut(usize, T::Line<S>),
    ) {
        let tap = |axis: usize, index: usize| {
            taps[axis][2 * index / T::LANES].as_slice()[2 * index % T::LANES]
        };
        let width = self.width.min(L * T::LANES / 2);
        let start = 2 * cell as usize;
        match D {
            1 => visit(start, self.splat(T::one())),
            2 => {
                for row in 0..width {
                    visit(start + row * self.row_stride, self.splat(tap(0, row)));
                }
            }
            _ => {
                for plane in 0..width {
                    let (start, outer) =
                        (start + plane * self.plane_stride, self.splat(tap(0, plane)));
                    for row in 0..width {
                        visit(start + row * self.row_stride, outer * self.splat(tap(1, row)));
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub fn spread(&self, points: &RunPoints<'_, T>, values: &[Complex<T>], tile: &mut [T]) {
        for ((tag, offsets), value) in
            points.tags.iter().zip(points.offsets.as_chunks().0).zip(values)
        {
            let taps = self.taps(offsets);
            let value = T::Line::<S>::from_fn(
                self.simd,
                #[inline(always)]
                |lane| [value.re, value.im][lane % 2],
            );
            let mut terms = taps[D - 1];
            for term in &mut terms {
                *term *= value;
            }
            self.rows(
                tag.cell,
                &taps,
                #[inline(always)]
                |start, tap| {
                    let row = &mut tile[start..][..L * T::LANES];
                    for (line, term) in terms.iter().enumerate() {
                        let sum = term.mul_add(tap, self.load(row, line));
                        sum.store_slice(&mut row[line * T::LANES..][..T::LANES]);
                    }
                },
            );
        }
    }

    #[inline(always)]
    pub fn interpolate(&self, points: &RunPoints<'_, T>, tile: &[T], values: &mut [Complex<T>]) {
        for ((tag, offsets), value) in
            points.tags.iter().zip(points.offsets.as_chunks().0).zip(values)
        {
            let taps = self.taps(offsets);
            // Rows take turns at two sets of sums, so that additions need not wait for each other.
            let mut sums = [self.splat(T::zero()); L];
            let mut others = sums;
            self.rows(
                tag.cell,
                &taps,
                #[inline(always)]
                |start, tap| {
                    let row = &tile[start..][..L * T::LANES];
                    for (line, sum) in sums.iter_mut().enumerate() {
                        *sum = self.load(row, line).mul_add(tap, *sum);
                    }
                    std::mem::swap(&mut sums, &mut others);
                },
            );
            let mut total = self.splat(T::zero());
            for line in 0..L {
                total = (sums[line] + others[line]).mul_add(taps[D - 1][line], total);
            }
            *value = T::sum_pairs(total);
        }
    }
}
