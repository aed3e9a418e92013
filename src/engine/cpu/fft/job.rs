//! One call's arrays, and how their values get into lanes and out again.

use std::borrow::BorrowMut;
use std::ops::Range;

use bytemuck::cast_slice_mut;
use fearless_simd::prelude::*;
use num_complex::Complex;

use super::port::Port;
use crate::Real;
use crate::engine::cpu::memory::{Disjoint, Pool, prefetch};
use crate::engine::cpu::threads::for_each_with;
use crate::engine::cpu::unroll::unroll;
use crate::engine::cpu::wide::{Cell, Wide};

/// How many cells ahead a strided pass asks for memory.
const CELLS_AHEAD: usize = 16;
/// A band has several groups of lanes while it stays in cache, as longer rows are quicker to fetch.
const BAND_CELLS: usize = 3584;
const BAND_GROUPS: usize = 8;

/// Room for a value in each lane of either type.
pub(super) type Row<T> = [Complex<T>; 16];

/// DFTs along the middle axis of `[planes, len, inner]`.
pub(super) struct Job<'a, T> {
    pub load: &'a Port<T>,
    pub store: &'a Port<T>,
    pub input: &'a [Complex<T>],
    pub output: Disjoint<'a, Complex<T>>,
    pub planes: usize,
    pub inner: usize,
    /// Which line of a cell the real parts go to. Swapping them gives a DFT the plus sign.
    pub real_line: usize,
    pub threads: usize,
    pub pool: &'a Pool<Complex<T>>,
}

impl<T: Real> Job<'_, T> {
    /// Calls `work(scratch, block)` for each of `blocks`, with `len` values of scratch.
    pub fn each_block(
        &self,
        blocks: usize,
        len: usize,
        work: impl Fn(&mut [Complex<T>], usize) + Sync,
    ) {
        let tasks = blocks.min(8 * self.threads);
        let scratch = || self.pool.take(len);
        for_each_with(self.threads, 0..tasks, scratch, |scratch, task| {
            for block in task * blocks / tasks..(task + 1) * blocks / tasks {
                work(scratch.borrow_mut(), block);
            }
        });
    }

    /// Calls `work(plane, band, scratch)` for even bands of each plane's `lines`, which have length
    /// `len`. There are `scratch` cells for each group of lanes.
    pub fn each_band(
        &self,
        lines: usize,
        len: usize,
        scratch: usize,
        work: impl Fn(usize, Range<usize>, &mut [Cell]) + Sync,
    ) {
        let groups = lines.div_ceil(T::LANES);
        let share = self.planes * groups / (2 * self.threads - 1);
        let per_plane = groups.div_ceil((BAND_CELLS / len).min(share).clamp(1, BAND_GROUPS));
        let room = groups.div_ceil(per_plane) * scratch * T::LANES;
        self.each_block(self.planes * per_plane, room, |room, block| {
            let [first, end] = [0, 1].map(|next| (block % per_plane + next) * groups / per_plane);
            let cells = &mut cast_slice_mut(room)[..(end - first) * scratch];
            work(block / per_plane, first * T::LANES..lines.min(end * T::LANES), cells);
        });
    }

    /// Stores the positions from `first` on of a contiguous line.
    ///
    /// # Safety
    /// No other thread may be storing any of them.
    #[inline(always)]
    pub unsafe fn store_positions(&self, plane: usize, first: usize, values: &[Complex<T>]) {
        for (offset, stored) in self.store.parts(first, values.len()) {
            // SAFETY: distinct positions are stored at distinct indices.
            let target =
                unsafe { self.output.part(plane * self.store.len + stored.start, stored.len()) };
            self.store.copy(stored, &values[offset..], target);
        }
    }

    /// Fills each lane of `cell` from the start of `row`, times its factor.
    #[inline(always)]
    pub fn read<S: Simd>(
        &self,
        simd: S,
        row: &[Complex<T>],
        factors: T::Vector<S>,
        cell: &mut Cell,
    ) {
        self.put(Wide::<S, T>::from_row(simd, row).scale(factors), cell);
    }

    /// The reverse of [`Self::read`].
    #[inline(always)]
    pub fn write<S: Simd>(
        &self,
        simd: S,
        cell: &Cell,
        factors: T::Vector<S>,
        row: &mut [Complex<T>],
    ) {
        self.get(simd, cell).scale(factors).to_row(row);
    }

    #[inline(always)]
    pub fn put<S: Simd>(&self, value: Wide<S, T>, cell: &mut Cell) {
        cell[self.real_line & 1].store::<S, T>(value.re);
        cell[!self.real_line & 1].store::<S, T>(value.im);
    }

    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S, cell: &Cell) -> Wide<S, T> {
        Wide {
            re: cell[self.real_line & 1].load::<S, T>(simd),
            im: cell[!self.real_line & 1].load::<S, T>(simd),
        }
    }
}

/// How many rows ahead to ask for memory, in a pass over `band`.
#[inline(always)]
pub(super) fn rows_ahead<T: Real>(band: &Range<usize>) -> usize {
    (CELLS_AHEAD * T::LANES).div_ceil(band.len().max(T::LANES))
}

/// Asks for a value for each lane from `values[start]` on, which need not begin a cache line.
#[inline(always)]
pub(super) fn prefetch_row<T: Real>(values: *const Complex<T>, start: usize) {
    prefetch(values, start);
    prefetch(values, start + T::LANES / 2);
    prefetch(values, start + T::LANES - 1);
}

/// Transposes as many vectors as they have lanes, by repeated perfect shuffles.
#[inline(always)]
pub(super) fn transpose<S: Simd, T: Real>(square: &mut [T::Vector<S>; 16]) {
    unroll!(_round < T::LANES.ilog2() as usize => {
        let before = *square;
        unroll!(index < T::LANES / 2 => {
            (square[2 * index], square[2 * index + 1]) = before[index].interleave(before[index + T::LANES / 2]);
        });
    });
}
