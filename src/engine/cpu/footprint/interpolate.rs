//! Reading windows from a tile.

use std::ops::Range;

use bytemuck::{Zeroable, cast_slice};
use fearless_simd::prelude::*;
use num_complex::Complex;

use super::walk::Walk;
use super::{APART, Block, MAX_WIDTH, OuterTaps};
use crate::Real;
use crate::engine::cpu::memory::{Disjoint, Line, prefetch};
use crate::engine::cpu::unroll::unroll;
use crate::engine::cpu::wide::Wide;

#[expect(clippy::needless_range_loop, reason = "each index serves several arrays")]
impl<S: Simd, T: Real, const D: usize, const L: usize> Walk<'_, S, T, D, L> {
    /// # Safety
    /// No other thread may be using the points' values.
    #[inline(always)]
    pub unsafe fn interpolate(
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
