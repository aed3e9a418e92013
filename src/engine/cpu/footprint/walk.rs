//! What spreading and interpolation share: the taps of a block of points.

use std::borrow::Borrow;

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use num_complex::Complex;

use super::{APART, Block, Footprint, OuterTaps, widest};
use crate::Real;
use crate::engine::Direction;
use crate::engine::cpu::memory::{Line, prefetch};
use crate::engine::cpu::points::{LOOK_AHEAD, Point};
use crate::engine::cpu::taps::Polynomials;
use crate::engine::cpu::tiling::Tiling;
use crate::engine::cpu::unroll::unroll;
use crate::engine::cpu::wide::Wide;
use crate::recipe::Window;

/// Points whose polynomials are evaluated together, so that their chains of products overlap.
const TOGETHER: usize = 4;

/// A window in `D` dimensions whose rows meet `L` lines. It is a copy of all that the loops need,
/// which stores to the tile cannot be feared to change.
#[derive(Clone, Copy)]
pub(super) struct Walk<'a, S, T, const D: usize, const L: usize> {
    pub simd: S,
    pub width: usize,
    /// In lines.
    pub plane_stride: usize,
    pub row_stride: usize,
    /// From a window's first line to past its last.
    pub reach: usize,
    pub sorted: &'a [Point<T, D>],
    /// Empty if points have none.
    weights: &'a [Complex<T>],
    direction: Direction,
    polynomials: [&'a Polynomials<T>; D],
    terms: usize,
    shifted: &'a [Line],
}

#[expect(clippy::needless_range_loop, reason = "each index serves several arrays")]
impl<'a, S: Simd, T: Real, const D: usize, const L: usize> Walk<'a, S, T, D, L> {
    /// A bound on the width that the compiler knows, so that it unrolls loops over taps.
    pub const WIDEST: usize =
        if L * T::LANES / 2 < widest::<T>() { L * T::LANES / 2 } else { widest::<T>() };

    #[inline(always)]
    pub fn new(simd: S, footprint: &Footprint<'a, T>) -> Self {
        let Footprint { points, direction, slope, .. } = *footprint;
        let Tiling {
            window: &Window { width, .. }, strides: [plane_stride, row_stride, _], ..
        } = points.tiling;
        let polynomials: [_; D] =
            std::array::from_fn(|axis| &points.polynomials[usize::from(slope == Some(axis))]);
        assert!((2..=Self::WIDEST).contains(&width) && row_stride >= L);
        Self {
            simd,
            width,
            plane_stride,
            // A row of one line is always a strip's, and a constant stride is quicker.
            row_stride: if L == 1 { 1 } else { row_stride },
            reach: (width - 1) * [0, row_stride, row_stride + plane_stride][D - 1] + L,
            sorted: points.sorted(),
            weights: points.weights.as_ref().map_or(&[], Borrow::borrow),
            direction,
            polynomials,
            terms: polynomials[D - 1].terms,
            shifted: &polynomials[D - 1].shifted,
        }
    }

    #[inline(always)]
    pub fn splat(self, value: T) -> T::Vector<S> {
        T::Vector::<S>::splat(self.simd, value)
    }

    /// One point's lane of a line of taps, in every lane.
    #[inline(always)]
    pub fn tap(self, taps: &Line, lane: usize) -> T::Vector<S> {
        self.splat(cast_slice(std::slice::from_ref(taps))[lane % T::LANES])
    }

    #[inline(always)]
    pub fn each_tap(self, mut visit: impl FnMut(usize)) {
        unroll!(tap < Self::WIDEST => if tap < self.width { visit(tap) });
    }

    /// Multiplies the `values` of the sorted points from `first` on by their weights.
    #[inline(always)]
    pub fn weigh(self, first: usize, values: &mut [Complex<T>; 16]) {
        let Some(weights) = self.weights.get(first..first + T::LANES) else { return };
        let sign = if self.direction == Direction::Adjoint { -T::one() } else { T::one() };
        let weight = Wide::<S, T>::from_row(self.simd, weights);
        (Wide::from_row(self.simd, values) * Wide { im: weight.im * sign, ..weight })
            .to_row(values);
    }

    /// Evaluates the taps of a line's worth of points, along each axis but the last.
    #[inline(always)]
    fn evaluate_outer(self, points: &[Point<T, D>], outer: &mut OuterTaps) {
        let points = &points[..T::LANES];
        for axis in 0..D - 1 {
            let Polynomials { halves, parity, .. } = self.polynomials[axis];
            let offset = T::Vector::<S>::from_fn(
                self.simd,
                #[inline(always)]
                |lane| points[lane].offsets[axis],
            );
            let (square, taps) = (offset * offset, &mut outer[axis][APART..][..self.width]);
            let mut rest = &halves[..];
            for tap in 0..self.width.div_ceil(2) {
                let pairs;
                (pairs, rest) = rest.split_at(self.terms.div_ceil(2));
                let (mut odd, mut even) = (self.splat(pairs[0][0]), self.splat(pairs[0][1]));
                for pair in &pairs[1..] {
                    odd = odd.mul_add(square, self.splat(pair[0]));
                    even = even.mul_add(square, self.splat(pair[1]));
                }
                let mirrored = (even - odd * offset) * self.splat(*parity);
                taps[self.width - 1 - tap].store::<S, T>(mirrored);
                taps[tap].store::<S, T>(odd.mul_add(offset, even));
            }
        }
    }

    /// Evaluates the taps of the first `lanes` points along the last axis, and calls `meanwhile`
    /// with each lane.
    #[inline(always)]
    fn evaluate_inner(
        self,
        points: &[Point<T, D>],
        lanes: usize,
        inner: &mut [[Line; 3]; 16],
        meanwhile: impl Fn(usize),
    ) {
        let (lines, len) = (L.div_ceil(2), self.terms * L.div_ceil(2));
        let table = &self.shifted[..T::LANES / 2 * len];
        let groups =
            points.as_chunks::<TOGETHER>().0.iter().zip(inner.as_chunks_mut::<TOGETHER>().0);
        for (group, (points, inner)) in groups.take(lanes.div_ceil(TOGETHER)).enumerate() {
            let mut offsets = [self.splat(T::zero()); TOGETHER];
            let (mut starts, mut taps) = ([0; TOGETHER], [[offsets[0]; 3]; TOGETHER]);
            for point in 0..TOGETHER {
                meanwhile(group * TOGETHER + point);
                offsets[point] = self.splat(points[point].offsets[D - 1]);
                starts[point] = points[point].place.shift() % (T::LANES / 2) * len;
                for line in 0..lines {
                    taps[point][line] = table[starts[point] + line].load::<S, T>(self.simd);
                }
            }
            for term in 1..self.terms {
                unroll!(point < TOGETHER => for line in 0..lines {
                    // SAFETY: the table has `terms * lines` lines for each shift within a line.
                    let coefficients = unsafe { table.get_unchecked(starts[point] + term * lines + line) };
                    taps[point][line] = taps[point][line].mul_add(offsets[point], coefficients.load::<S, T>(self.simd));
                });
            }
            unroll!(point < TOGETHER => for line in 0..lines {
                inner[point][line].store::<S, T>(taps[point][line]);
            });
        }
    }

    /// A point's taps along the last axis, each twice, and shifted to the lines that they meet.
    #[inline(always)]
    pub fn row(self, inner: &[Line; 3]) -> [T::Vector<S>; L] {
        let mut taps = [inner[L.div_ceil(2) - 1].load::<S, T>(self.simd); L];
        for line in 0..L / 2 {
            let real = inner[line].load::<S, T>(self.simd);
            (taps[2 * line], taps[2 * line + 1]) = real.interleave(real);
        }
        taps
    }

    /// Evaluates the taps of the points from `first` on. Returns them, and those that lie ahead.
    ///
    /// The values of those ahead are asked for one by one during the longest step, as a burst of
    /// requests would stall. In one dimension, that step is here.
    #[inline(always)]
    pub fn begin(
        self,
        block: &mut Block<T>,
        first: usize,
        lanes: usize,
        values: *const Complex<T>,
    ) -> [&'a [Point<T, D>]; 2] {
        let (points, ahead) = self.sorted[first..][..T::LANES + LOOK_AHEAD].split_at(LOOK_AHEAD);
        self.evaluate_outer(points, &mut block.outer);
        self.evaluate_inner(
            points,
            lanes,
            &mut block.inner,
            #[inline(always)]
            |lane| {
                if D == 1 {
                    prefetch(values, ahead[lane].index as usize)
                }
            },
        );
        [&points[..lanes], &ahead[..lanes]]
    }
}
