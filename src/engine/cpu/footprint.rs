//! The inner loops: points against a tile, a row of a window at a time.
//!
//! Rows are whole, aligned lines. Unaligned stores would straddle cache lines, and stall the next
//! point's loads wherever the two overlap.

use std::borrow::Borrow;
use std::ops::Range;

use bytemuck::{Zeroable, cast_slice};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use num_complex::Complex;

use super::memory::{Disjoint, Line, prefetch};
use super::points::{LOOK_AHEAD, Place, Point, Points};
use super::taps::Polynomials;
use super::tiling::Tiling;
use super::unroll::unroll;
use super::wide::Wide;
use crate::Real;
use crate::engine::Direction;
use crate::recipe::Window;

/// How many planes or rows apart two windows may start, and still be spread together.
const APART: usize = 4;
/// Points whose polynomials are evaluated together, so that their chains of products overlap.
const TOGETHER: usize = 4;
const MAX_WIDTH: usize = 16;

/// Wider windows would never be the fastest in `f32`.
const fn widest<T: Real>() -> usize {
    if T::LANES == 16 { 9 } else { MAX_WIDTH }
}

pub(super) fn is_compiled<T: Real>(tiling: &Tiling) -> bool {
    tiling.window.width <= widest::<T>()
}

/// Calls the method of `Walk` that is specialised for the tiling and the best instruction set.
macro_rules! specialised {
    ($footprint:ident.$method:ident $arguments:tt) => {
        match $footprint.points.tiling.dims {
            1 => specialised!(@lines 1, $footprint.$method $arguments),
            2 => specialised!(@lines 2, $footprint.$method $arguments),
            _ => specialised!(@lines 3, $footprint.$method $arguments),
        }
    };
    (@lines $dims:literal, $footprint:ident $($call:tt)+) => {
        match $footprint.points.tiling.lines {
            1 if const { $dims > 1 } => specialised!(@level $dims, 1, $footprint $($call)+),
            2 => specialised!(@level $dims, 2, $footprint $($call)+),
            3 if const { T::LANES == 8 } => specialised!(@level $dims, 3, $footprint $($call)+),
            4 if const { T::LANES == 8 } => specialised!(@level $dims, 4, $footprint $($call)+),
            5 if const { T::LANES == 8 } => specialised!(@level $dims, 5, $footprint $($call)+),
            _ => unreachable!("only tilings that are compiled are chosen"),
        }
    };
    (@level $dims:literal, $lines:literal, $footprint:ident.$method:ident($($argument:expr),+)) => {
        dispatch!($footprint.level, simd => {
            Walk::<_, T, $dims, $lines>::new(simd, $footprint)
                .$method(&mut $footprint.block, $($argument),+)
        })
    };
}

/// For each axis but the last, a line for each tap, whose lanes are points. Zeros lie either side.
type OuterTaps = [[Line; APART + MAX_WIDTH + APART]; 2];

/// As many points as a line has lanes. They go through each step together, as steps with short
/// chains of operations let the processor overlap many points.
struct Block<T> {
    outer: OuterTaps,
    /// For each point, the lines of [`Polynomials::shifted`].
    inner: [[Line; 3]; 16],
    /// For each point, the terms that add up to its value.
    terms: [Line; 16],
    values: [Complex<T>; 16],
}

/// One thread's means of spreading and interpolating.
pub(super) struct Footprint<'a, T> {
    level: Level,
    points: &'a Points<T>,
    direction: Direction,
    slope: Option<usize>,
    block: Block<T>,
}

impl<'a, T: Real> Footprint<'a, T> {
    /// Along `slope`, the window is replaced by its derivative.
    pub fn new(points: &'a Points<T>, direction: Direction, slope: Option<usize>) -> Self {
        let (outer, inner, terms, values) = Zeroable::zeroed();
        Self {
            level: Level::new(),
            points,
            direction,
            slope,
            block: Block { outer, inner, terms, values },
        }
    }

    /// Adds the `values` of some sorted points to their tile.
    pub fn spread(&mut self, points: Range<usize>, values: &[Complex<T>], tile: &mut [Line]) {
        specialised!(self.spread(points, values, tile))
    }

    /// Writes the values of some sorted points, among those from `start` on.
    ///
    /// # Safety
    /// No other thread may be using those points' values.
    pub unsafe fn interpolate(
        &mut self,
        points: Range<usize>,
        tile: &[Line],
        values: &Disjoint<'_, Complex<T>>,
        start: usize,
    ) {
        let values = values.after(start);
        // SAFETY: the caller's promise is the same.
        unsafe { specialised!(self.interpolate(points, tile, values)) }
    }
}

/// A window in `D` dimensions whose rows meet `L` lines. It is a copy of all that the loops need,
/// which stores to the tile cannot be feared to change.
#[derive(Clone, Copy)]
struct Walk<'a, S, T, const D: usize, const L: usize> {
    simd: S,
    width: usize,
    /// In lines.
    plane_stride: usize,
    row_stride: usize,
    /// From a window's first line to past its last.
    reach: usize,
    sorted: &'a [Point<T, D>],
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
    const WIDEST: usize =
        if L * T::LANES / 2 < widest::<T>() { L * T::LANES / 2 } else { widest::<T>() };

    #[inline(always)]
    fn new(simd: S, footprint: &Footprint<'a, T>) -> Self {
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
    fn splat(self, value: T) -> T::Vector<S> {
        T::Vector::<S>::splat(self.simd, value)
    }

    /// One point's lane of a line of taps, in every lane.
    #[inline(always)]
    fn tap(self, taps: &Line, lane: usize) -> T::Vector<S> {
        self.splat(cast_slice(std::slice::from_ref(taps))[lane % T::LANES])
    }

    #[inline(always)]
    fn each_tap(self, mut visit: impl FnMut(usize)) {
        unroll!(tap < Self::WIDEST => if tap < self.width { visit(tap) });
    }

    /// Multiplies the `values` of the sorted points from `first` on by their weights.
    #[inline(always)]
    fn weigh(self, first: usize, values: &mut [Complex<T>; 16]) {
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
    fn row(self, inner: &[Line; 3]) -> [T::Vector<S>; L] {
        let mut taps = [inner[L.div_ceil(2) - 1].load::<S, T>(self.simd); L];
        for line in 0..L / 2 {
            let real = inner[line].load::<S, T>(self.simd);
            (taps[2 * line], taps[2 * line + 1]) = real.interleave(real);
        }
        taps
    }

    #[inline(always)]
    fn scaled(self, mut row: [T::Vector<S>; L], factor: T::Vector<S>) -> [T::Vector<S>; L] {
        for line in 0..L {
            row[line] *= factor;
        }
        row
    }

    /// Evaluates the taps of the points from `first` on. Returns them, and those that lie ahead.
    ///
    /// The values of those ahead are asked for one by one during the longest step, as a burst of
    /// requests would stall. In one dimension, that step is here.
    #[inline(always)]
    fn begin(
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

    /// A row of a point's window, times its value.
    #[inline(always)]
    fn terms(self, block: &Block<T>, lane: usize) -> [T::Vector<S>; L] {
        self.scaled(
            self.row(&block.inner[lane % 16]),
            T::splat_pair(self.simd, &block.values[lane % 16]),
        )
    }

    #[inline(always)]
    fn spread(
        self,
        block: &mut Block<T>,
        sorted: Range<usize>,
        values: &[Complex<T>],
        tile: &mut [Line],
    ) {
        for first in sorted.clone().step_by(T::LANES) {
            let lanes = T::LANES.min(sorted.end - first);
            for (value, point) in block.values.iter_mut().zip(&self.sorted[first..][..lanes]) {
                *value = values[point.index as usize];
            }
            let [points, ahead] = self.begin(block, first, lanes, values.as_ptr());
            self.weigh(first, &mut block.values);
            let mut lane = 0;
            while lane < lanes {
                if D > 1 {
                    prefetch(values.as_ptr(), ahead[lane].index as usize);
                }
                let (place, terms) = (points[lane].place, self.terms(block, lane));
                if const { D == 3 && L > 1 }
                    && let Some(next) = points.get(lane + 1)
                    && let Some(pair) = self.pair([place, next.place])
                {
                    prefetch(values.as_ptr(), ahead[lane + 1].index as usize);
                    self.spread_pair(
                        &block.outer,
                        lane,
                        pair,
                        [terms, self.terms(block, lane + 1)],
                        tile,
                    );
                    lane += 2;
                } else {
                    self.spread_one(&block.outer, lane, terms, &mut tile[place.line()..]);
                    lane += 1;
                }
            }
        }
    }

    /// `reach` is the tile from the window's first line on.
    #[inline(always)]
    fn spread_one(
        self,
        outer: &OuterTaps,
        lane: usize,
        terms: [T::Vector<S>; L],
        reach: &mut [Line],
    ) {
        assert!(reach.len() >= self.reach, "a tile holds its windows");
        if const { D == 1 } {
            for line in 0..L {
                reach[line].store::<S, T>(reach[line].load::<S, T>(self.simd) + terms[line]);
            }
            return;
        }
        for plane in 0..if D == 3 { self.width } else { 1 } {
            let terms = if D == 3 {
                self.scaled(terms, self.tap(&outer[0][APART + plane], lane))
            } else {
                terms
            };
            let mut start = plane * self.plane_stride;
            self.each_tap(
                #[inline(always)]
                |row| {
                    let tap = self.tap(&outer[D.saturating_sub(2)][APART + row], lane);
                    for line in 0..L {
                        // SAFETY: `reach` holds the last line of the window's last row.
                        let sum = unsafe { reach.get_unchecked_mut(start + line) };
                        sum.store::<S, T>(terms[line].mul_add(tap, sum.load::<S, T>(self.simd)));
                    }
                    start += self.row_stride;
                },
            );
        }
    }

    /// The box around two windows, if they have most of its lines in common.
    #[inline(always)]
    fn pair(self, places: [Place; 2]) -> Option<Pair> {
        let [a, b] = [places[0].plane_and_row(), places[1].plane_and_row()];
        let past = |own: [usize; 2], other: [usize; 2]| {
            [own[0].saturating_sub(other[0]), own[1].saturating_sub(other[1])]
        };
        let insets = [past(a, b), past(b, a)];
        let corner = |point: usize| {
            places[point].line()
                - insets[point][0] * self.plane_stride
                - insets[point][1] * self.row_stride
        };
        let apart = [a[0].abs_diff(b[0]), a[1].abs_diff(b[1])];
        let near = apart[0].max(apart[1]) <= APART && 2 * (apart[0] + apart[1]) <= self.width;
        let size = [self.width + apart[0], self.width + apart[1]];
        (near && corner(0) == corner(1)).then_some(Pair { line: corner(0), size, insets })
    }

    /// Spreading is bound by stores, of which two points together need little more than one.
    #[inline(always)]
    fn spread_pair(
        self,
        outer: &OuterTaps,
        lane: usize,
        Pair { line, size: [planes, rows], insets }: Pair,
        terms: [[T::Vector<S>; L]; 2],
        tile: &mut [Line],
    ) {
        let reach = &mut tile[line..]
            [..(planes - 1) * self.plane_stride + (rows - 1) * self.row_stride + L];
        let taps = |point: usize, axis: usize, len: usize| {
            &outer[axis][APART - insets[point][axis]..][..len]
        };
        let (plane_taps, row_taps) =
            ([taps(0, 0, planes), taps(1, 0, planes)], [taps(0, 1, rows), taps(1, 1, rows)]);
        for plane in 0..planes {
            let first = self.scaled(terms[0], self.tap(&plane_taps[0][plane], lane));
            let second = self.scaled(terms[1], self.tap(&plane_taps[1][plane], lane + 1));
            for row in 0..rows {
                let taps =
                    [self.tap(&row_taps[0][row], lane), self.tap(&row_taps[1][row], lane + 1)];
                let start = plane * self.plane_stride + row * self.row_stride;
                for line in 0..L {
                    // SAFETY: `reach` ends after the last line of the box's last row.
                    let sum = unsafe { reach.get_unchecked_mut(start + line) };
                    let partial = first[line].mul_add(taps[0], sum.load::<S, T>(self.simd));
                    sum.store::<S, T>(second[line].mul_add(taps[1], partial));
                }
            }
        }
    }

    /// # Safety
    /// No other thread may be using the points' values.
    #[inline(always)]
    unsafe fn interpolate(
        self,
        block: &mut Block<T>,
        sorted: Range<usize>,
        tile: &[Line],
        values: Disjoint<'_, Complex<T>>,
    ) {
        for first in sorted.clone().step_by(T::LANES) {
            let [points, ahead] =
                self.begin(block, first, T::LANES.min(sorted.end - first), values.as_ptr());
            for (lane, (point, terms)) in points.iter().zip(&mut block.terms).enumerate() {
                if D > 1 {
                    prefetch(values.as_ptr(), ahead[lane].index as usize);
                }
                let row = self.sum_rows(&block.outer, lane, &tile[point.place.line()..]);
                let taps = self.row(&block.inner[lane]);
                let mut total = row[0] * taps[0];
                for line in 1..L {
                    total = row[line].mul_add(taps[line], total);
                }
                terms.store::<S, T>(total);
            }
            self.add_up(&block.terms).to_row(&mut block.values);
            self.weigh(first, &mut block.values);
            for (point, &value) in points.iter().zip(&block.values) {
                // SAFETY: the caller vouches for this point's value.
                let target = unsafe { values.part(point.index as usize, 1) };
                target[0] = value;
            }
        }
    }

    /// The sum of each line's complex values, in the lane of that line.
    #[inline(always)]
    fn add_up(self, terms: &[Line; 16]) -> Wide<S, T> {
        let mut sums = [Wide::<S, T>::splat(self.simd, Complex::zeroed()); 8];
        unroll!(index < T::LANES / 2 => {
            sums[index] = Wide::from_row(self.simd, cast_slice(&terms[2 * index..][..2]));
        });
        // A tree: the sums are a queue, in which the two oldest make a new one.
        unroll!(node < T::LANES / 2 - 1 => {
            let (a, b) = (sums[2 * node % (T::LANES / 2)], sums[(2 * node + 1) % (T::LANES / 2)]);
            let (re, im) = (a.re.deinterleave(b.re), a.im.deinterleave(b.im));
            sums[node] = Wide { re: re.0 + re.1, im: im.0 + im.1 };
        });
        sums[T::LANES / 2 - 2]
    }

    /// The sum of a window's rows, each times its taps. `reach` is as for [`Self::spread_one`].
    #[inline(always)]
    fn sum_rows(self, outer: &OuterTaps, lane: usize, reach: &[Line]) -> [T::Vector<S>; L] {
        assert!(reach.len() >= self.reach, "a tile holds its windows");
        let mut total = [self.splat(T::zero()); L];
        if const { D == 1 } {
            for line in 0..L {
                total[line] = reach[line].load::<S, T>(self.simd);
            }
            return total;
        }
        // In 3D they serve every plane, from registers.
        let mut taps = [total[0]; MAX_WIDTH];
        for row in 0..Self::WIDEST {
            taps[row] = self.tap(&outer[D.saturating_sub(2)][APART + row], lane);
        }
        for plane in 0..if D == 3 { self.width } else { 1 } {
            let (mut sums, mut start) = (total, plane * self.plane_stride);
            self.each_tap(
                #[inline(always)]
                |row| {
                    for line in 0..L {
                        // SAFETY: `reach` holds the last line of the window's last row.
                        let cells =
                            unsafe { reach.get_unchecked(start + line) }.load::<S, T>(self.simd);
                        sums[line] = if row == 0 {
                            cells * taps[0]
                        } else {
                            cells.mul_add(taps[row], sums[line])
                        };
                    }
                    start += self.row_stride;
                },
            );
            if D == 2 {
                return sums;
            }
            let tap = self.tap(&outer[0][APART + plane], lane);
            for line in 0..L {
                total[line] = sums[line].mul_add(tap, total[line]);
            }
        }
        total
    }
}

/// The box of planes and rows around two windows that meet the same lines of a row.
struct Pair {
    line: usize,
    size: [usize; 2],
    /// How far into the box each window starts.
    insets: [[usize; 2]; 2],
}
