//! A long line, read as a matrix: FFTs down its columns, twiddles, and FFTs along its rows.
//!
//! Position `row * columns + column` goes in, and `row + column * rows` comes out. So one line fills
//! the lanes, stays in cache a block at a time, and can be shared between threads.

use std::borrow::BorrowMut;

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use num_complex::Complex64;

use super::job::{Job, ROWS_AHEAD, Row, prefetch_row, transpose};
use super::lanes::{Lanes, narrow, root};
use crate::Real;
use crate::engine::cpu::memory::{Disjoint, prefetch};
use crate::engine::cpu::unroll::unroll;
use crate::engine::cpu::wide::{Cell, Wide};

/// Roots are the product of a coarse and a fine one, this many apart.
const FINE: usize = 1024;

/// The rows and columns of a smooth length.
pub(super) fn shape(len: usize) -> [usize; 2] {
    let rows = (1..=len.isqrt()).rfind(|&rows| len.is_multiple_of(rows)).unwrap_or(1);
    [rows, len / rows]
}

pub(super) struct Split<T> {
    down: Lanes<T>,
    along: Lanes<T>,
    /// For each row, the twiddles of the first columns.
    twiddles: Vec<Cell>,
    /// The fine roots and the coarse.
    roots: [Vec<Complex64>; 2],
}

impl<T: Real> Split<T> {
    pub fn new(len: usize) -> Self {
        let [rows, columns] = shape(len);
        let roots = [
            (0..FINE).map(|power| root(power, len)).collect(),
            (0..len).step_by(FINE).map(|power| root(power, len)).collect(),
        ];
        let mut split = Self {
            down: Lanes::new(rows),
            along: Lanes::new(columns),
            twiddles: Vec::new(),
            roots,
        };
        for row in 0..rows {
            let mut cell = Cell::zeroed();
            let (re, im) = cast_slice_mut::<_, T>(&mut cell).split_at_mut(T::LANES);
            for lane in 0..T::LANES {
                let twiddle = narrow(split.root(row * lane % len));
                (re[lane], im[lane]) = (twiddle.re, twiddle.im);
            }
            split.twiddles.push(cell);
        }
        split
    }

    #[inline(always)]
    fn root(&self, power: usize) -> Complex64 {
        self.roots[0][power % FINE] * self.roots[1][power / FINE]
    }

    fn shape(&self) -> [usize; 2] {
        [self.down.order.len(), self.along.order.len()]
    }

    pub fn run(&self, job: &Job<'_, T>) {
        let [rows, _] = self.shape();
        let [row_blocks, column_blocks] = self.shape().map(|len| len.div_ceil(T::LANES));
        // By plane, block of rows and column, with a row in each lane.
        let stride = column_blocks * T::LANES;
        let mut between = job.pool.take(job.planes * row_blocks * stride * T::LANES);
        let between = Disjoint::<Cell>::new(cast_slice_mut::<num_complex::Complex<T>, _>(
            between.borrow_mut(),
        ));
        job.each_block(job.planes * column_blocks, rows * T::LANES, |scratch, block| {
            let (plane, first) = (block / column_blocks, block % column_blocks * T::LANES);
            let cells = cast_slice_mut(scratch);
            dispatch!(Level::new(), simd => {
                self.load(simd, job, plane, first, cells);
                self.down.transform(cells);
                for row_block in 0..row_blocks {
                    // SAFETY: each block has its own columns of its plane, and one task.
                    let turned = unsafe { between.part((plane * row_blocks + row_block) * stride + first, T::LANES) };
                    self.turn(simd, cells, [row_block * T::LANES, first], turned, stride);
                }
            });
        });
        job.each_block(job.planes * row_blocks, 0, |_, block| {
            // SAFETY: each block has its own rows of its plane, and one task.
            let cells = unsafe { between.part(block * stride, stride) };
            self.along.transform(cells);
            let (plane, first) = (block / row_blocks, block % row_blocks * T::LANES);
            // SAFETY: as above.
            dispatch!(Level::new(), simd => unsafe { self.store(simd, job, plane, first, cells) });
        });
    }

    /// Fills `cells` with the columns from `first` on.
    #[inline(always)]
    fn load<S: Simd>(
        &self,
        simd: S,
        job: &Job<'_, T>,
        plane: usize,
        first: usize,
        cells: &mut [Cell],
    ) {
        let (line, [_, columns]) = (&job.input[plane * job.load.len..], self.shape());
        let mut broken: Row<T> = Zeroable::zeroed();
        for (position, cell) in (first..).step_by(columns).zip(cells) {
            if let Some(stored) = job.load.find_row(position) {
                prefetch_row(line.as_ptr(), stored + ROWS_AHEAD * columns);
                job.read(
                    simd,
                    &line[stored..],
                    job.load.factors(simd, stored, ROWS_AHEAD * columns),
                    cell,
                );
            } else if job.load.is_absent(position) {
                *cell = Cell::zeroed();
            } else {
                job.load.load(line, position, &mut broken[..T::LANES]);
                job.read(simd, &broken, T::Vector::splat(simd, T::one()), cell);
            }
        }
    }

    /// Twiddles a square of rows and columns, and transposes it. The next one is `stride` further.
    #[inline(always)]
    fn turn<S: Simd>(
        &self,
        simd: S,
        cells: &[Cell],
        [first_row, column]: [usize; 2],
        turned: &mut [Cell],
        stride: usize,
    ) {
        for (row, target) in (first_row..self.shape()[0]).zip(&mut *turned) {
            prefetch(std::ptr::from_ref(&target[0]), 2 * stride);
            prefetch(std::ptr::from_ref(&target[1]), 2 * stride);
            let twiddles = Wide::load(simd, &self.twiddles[row])
                * Wide::splat(simd, narrow(self.root(row * column)));
            (Wide::<S, T>::load(simd, &cells[self.down.order[row] as usize]) * twiddles)
                .store(target);
        }
        let turned = &mut turned[..T::LANES];
        let mut square = [T::Vector::<S>::splat(simd, T::zero()); 16];
        for part in [0, 1] {
            unroll!(lane < T::LANES => square[lane] = turned[lane][part].load::<S, T>(simd));
            transpose::<S, T>(&mut square);
            unroll!(lane < T::LANES => turned[lane][part].store::<S, T>(square[lane]));
        }
    }

    /// Stores the rows from `first` on.
    ///
    /// # Safety
    /// No other thread may be storing them.
    #[inline(always)]
    unsafe fn store<S: Simd>(
        &self,
        simd: S,
        job: &Job<'_, T>,
        plane: usize,
        first: usize,
        cells: &[Cell],
    ) {
        let [rows, _] = self.shape();
        let (width, mut broken) = (T::LANES.min(rows - first), Row::<T>::zeroed());
        for (position, &cell) in (first..).step_by(rows).zip(&self.along.order) {
            let cell = &cells[cell as usize];
            if let (Some(stored), true) = (job.store.find_row(position), width == T::LANES) {
                // SAFETY: the caller vouches for these positions.
                let row = unsafe { job.output.part(plane * job.store.len + stored, T::LANES) };
                prefetch_row(row.as_ptr(), ROWS_AHEAD * rows);
                job.write(simd, cell, job.store.factors(simd, stored, ROWS_AHEAD * rows), row);
            } else if !job.store.is_absent(position) {
                job.write(simd, cell, T::Vector::splat(simd, T::one()), &mut broken);
                // SAFETY: as above.
                unsafe { job.store_positions(plane, position, &broken[..width]) };
            }
        }
    }
}
