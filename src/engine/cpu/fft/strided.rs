//! Lines that lie side by side: each lane takes a column.

use std::ops::Range;

use bytemuck::{Zeroable, fill_zeroes};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::job::{Job, Row, prefetch_row, rows_ahead};
use super::lanes::Lanes;
use crate::Real;
use crate::engine::cpu::wide::Cell;

pub(super) fn run<T: Real>(job: &Job<'_, T>, lanes: &Lanes<T>) {
    let len = lanes.order.len();
    job.each_band(job.inner, len, len, |plane, columns, cells| {
        dispatch!(Level::new(), simd => load(simd, job, plane, columns.clone(), len, cells));
        cells.chunks_mut(len).for_each(|cells| lanes.transform(cells));
        // SAFETY: each band has its own columns of its plane, and one task.
        dispatch!(Level::new(), simd => unsafe { store(simd, job, plane, columns, &lanes.order, cells) });
    });
}

#[inline(always)]
fn load<S: Simd, T: Real>(
    simd: S,
    job: &Job<'_, T>,
    plane: usize,
    columns: Range<usize>,
    len: usize,
    cells: &mut [Cell],
) {
    let input = &job.input[plane * job.load.len * job.inner + columns.start..];
    let ahead = rows_ahead::<T>(&columns) * job.inner;
    let (groups, mut partial) = (columns.len().div_ceil(T::LANES), Row::<T>::zeroed());
    cells.chunks_mut(len).for_each(|cells| fill_zeroes(&mut cells[job.load.gap()]));
    for (positions, start) in job.load.stretches.clone() {
        for (position, stored) in positions.zip(start..) {
            let factor = T::Vector::splat(simd, job.load.factor(stored));
            for group in 0..groups {
                let mut row = &input[stored * job.inner + group * T::LANES..];
                prefetch_row(row.as_ptr(), ahead);
                // Lanes past the last column take whatever follows it, if anything does.
                if row.len() < T::LANES {
                    partial[..row.len()].copy_from_slice(row);
                    row = &partial;
                }
                job.read(simd, row, factor, &mut cells[group * len + position]);
            }
        }
    }
}

/// # Safety
/// No other thread may be storing these `columns` of `plane`.
#[inline(always)]
unsafe fn store<S: Simd, T: Real>(
    simd: S,
    job: &Job<'_, T>,
    plane: usize,
    columns: Range<usize>,
    order: &[u32],
    cells: &[Cell],
) {
    let (ahead, mut partial) = (rows_ahead::<T>(&columns) * job.inner, Row::<T>::zeroed());
    for (positions, start) in job.store.stretches.clone() {
        for (&cell, stored) in order[positions].iter().zip(start..) {
            let factor = T::Vector::splat(simd, job.store.factor(stored));
            let at = (plane * job.store.len + stored) * job.inner + columns.start;
            // SAFETY: the caller vouches for the columns.
            let row = unsafe { job.output.part(at, columns.len()) };
            for (group, row) in row.chunks_mut(T::LANES).enumerate() {
                prefetch_row(row.as_ptr(), ahead);
                let cell = &cells[group * order.len() + cell as usize];
                if row.len() == T::LANES {
                    job.write(simd, cell, factor, row);
                } else {
                    job.write(simd, cell, factor, &mut partial);
                    row.copy_from_slice(&partial[..row.len()]);
                }
            }
        }
    }
}
