//! Adding windows to a tile, singly or in pairs.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_complex::Complex;

use super::walk::Walk;
use super::{APART, Block, OuterTaps};
use crate::Real;
use crate::engine::cpu::memory::{Line, prefetch};
use crate::engine::cpu::points::Place;

#[expect(clippy::needless_range_loop, reason = "each index serves several arrays")]
impl<S: Simd, T: Real, const D: usize, const L: usize> Walk<'_, S, T, D, L> {
    #[inline(always)]
    fn scaled(self, mut row: [T::Vector<S>; L], factor: T::Vector<S>) -> [T::Vector<S>; L] {
        for line in 0..L {
            row[line] *= factor;
        }
        row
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
    pub fn spread(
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
}

/// The box of planes and rows around two windows that meet the same lines of a row.
struct Pair {
    line: usize,
    size: [usize; 2],
    /// How far into the box each window starts.
    insets: [[usize; 2]; 2],
}
