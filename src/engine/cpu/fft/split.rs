//! A long line, read as a matrix: FFTs down its columns, twiddles, and FFTs along its rows.
//!
//! Position `row * columns + column` goes in, and `row + column * rows` comes out. So one line fills
//! the lanes, stays in cache a block at a time, and can be shared between threads.

use std::borrow::BorrowMut;
use std::ops::Range;

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use num_complex::{Complex, Complex64};

use super::job::{Job, Row, prefetch_row, rows_ahead, transpose};
use super::lanes::{Lanes, narrow, root};
use crate::Real;
use crate::engine::cpu::memory::{Disjoint, prefetch};
use crate::engine::cpu::unroll::unroll;
use crate::engine::cpu::wide::{Cell, Wide};

/// Roots are the product of a coarse and a fine one, this many apart.
const FINE: usize = 1024;

/// The rows and columns of a smooth length.
fn shape(len: usize) -> [usize; 2] {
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
        let [rows, columns] = self.shape();
        let [row_groups, column_groups] = self.shape().map(|len| len.div_ceil(T::LANES));
        // By plane, group of rows and column, with a row in each lane.
        let stride = column_groups * T::LANES;
        let mut between = job.pool.take(job.planes * row_groups * stride * T::LANES);
        let between = Disjoint::<Cell>::new(cast_slice_mut::<Complex<T>, _>(between.borrow_mut()));
        job.each_band(columns, rows, rows, |plane, band, cells| {
            dispatch!(Level::new(), simd => {
                self.load(simd, job, plane, band.clone(), cells);
                for (first, cells) in band.step_by(T::LANES).zip(cells.chunks_mut(rows)) {
                    self.down.transform(cells);
                    for group in 0..row_groups {
                        let at = (plane * row_groups + group) * stride + first;
                        // SAFETY: each band has its own columns of its plane, and one task.
                        let turned = unsafe { between.part(at, T::LANES) };
                        self.turn(simd, cells, [group * T::LANES, first], turned, stride);
                    }
                }
            });
        });
        job.each_band(rows, columns, 0, |plane, band, _| {
            let at = (plane * row_groups + band.start / T::LANES) * stride;
            // SAFETY: each band has its own rows of its plane, and one task.
            let cells = unsafe { between.part(at, band.len().div_ceil(T::LANES) * stride) };
            cells.chunks_mut(stride).for_each(|cells| self.along.transform(cells));
            // SAFETY: as above.
            dispatch!(Level::new(), simd => unsafe { self.store(simd, job, plane, band, cells, stride) });
        });
    }

    /// Fills `cells` with a `band` of columns.
    #[inline(always)]
    fn load<S: Simd>(
        &self,
        simd: S,
        job: &Job<'_, T>,
        plane: usize,
        band: Range<usize>,
        cells: &mut [Cell],
    ) {
        let (line, [rows, columns]) = (&job.input[plane * job.load.len..], self.shape());
        let (ahead, mut broken) = (rows_ahead::<T>(&band) * columns, Row::<T>::zeroed());
        for row in 0..rows {
            for group in 0..band.len().div_ceil(T::LANES) {
                let position = row * columns + band.start + group * T::LANES;
                let cell = &mut cells[group * rows + row];
                if let Some(stored) = job.load.find_row(position) {
                    prefetch_row(line.as_ptr(), stored + ahead);
                    job.read(simd, &line[stored..], job.load.factors(simd, stored, ahead), cell);
                } else if job.load.is_absent(position) {
                    *cell = Cell::zeroed();
                } else {
                    job.load.load(line, position, &mut broken[..T::LANES]);
                    job.read(simd, &broken, T::Vector::splat(simd, T::one()), cell);
                }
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

    /// Stores a `band` of rows, whose groups are `stride` cells apart.
    ///
    /// # Safety
    /// No other thread may be storing them.
    #[inline(always)]
    unsafe fn store<S: Simd>(
        &self,
        simd: S,
        job: &Job<'_, T>,
        plane: usize,
        band: Range<usize>,
        cells: &[Cell],
        stride: usize,
    ) {
        let [rows, _] = self.shape();
        let (ahead, mut broken) = (rows_ahead::<T>(&band) * rows, Row::<T>::zeroed());
        for (column, &cell) in self.along.order.iter().enumerate() {
            for group in 0..band.len().div_ceil(T::LANES) {
                let (first, cell) =
                    (band.start + group * T::LANES, &cells[group * stride + cell as usize]);
                let (position, width) = (column * rows + first, T::LANES.min(band.end - first));
                if let (Some(stored), true) = (job.store.find_row(position), width == T::LANES) {
                    // SAFETY: the caller vouches for these positions.
                    let row = unsafe { job.output.part(plane * job.store.len + stored, T::LANES) };
                    prefetch_row(row.as_ptr(), ahead);
                    job.write(simd, cell, job.store.factors(simd, stored, ahead), row);
                } else if !job.store.is_absent(position) {
                    job.write(simd, cell, T::Vector::splat(simd, T::one()), &mut broken);
                    // SAFETY: as above.
                    unsafe { job.store_positions(plane, position, &broken[..width]) };
                }
            }
        }
    }
}
