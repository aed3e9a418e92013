//! Lines that follow each other: each lane takes one, by transposing a cache line of each at a time.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut, fill_zeroes};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::job::{Job, transpose};
use super::lanes::Lanes;
use super::port::Port;
use crate::Real;
use crate::engine::cpu::memory::prefetch;
use crate::engine::cpu::unroll::unroll;
use crate::engine::cpu::wide::{Cell, Wide};

pub(super) fn run<T: Real>(job: &Job<'_, T>, lanes: &Lanes<T>) {
    job.each_block(job.planes.div_ceil(T::LANES), lanes.order.len() * T::LANES, |scratch, block| {
        let lines = block * T::LANES..job.planes.min((block + 1) * T::LANES);
        let cells = cast_slice_mut(scratch);
        dispatch!(Level::new(), simd => load(simd, job, lines.clone(), cells));
        lanes.transform(cells);
        // SAFETY: each block has its own lines, and one task.
        dispatch!(Level::new(), simd => unsafe { store(simd, job, lines, cells, &lanes.order) });
    });
}

/// The first position and stored index of each cache line's worth of a stretch. The last overlaps
/// the one before it; a stretch that is too short has none.
#[inline(always)]
fn groups<T: Real>(positions: &Range<usize>, start: usize) -> impl Iterator<Item = (usize, usize)> {
    let (first, len, group) = (positions.start, positions.len(), T::LANES / 2);
    let groups = if len < group { 0 } else { len.div_ceil(group) };
    (0..groups)
        .map(move |index| (index * group).min(len - group))
        .map(move |at| (first + at, start + at))
}

/// The positions and stored indices that [`groups`] leaves out.
fn leftovers<T: Real>(port: &Port<T>) -> impl Iterator<Item = (usize, usize)> {
    let short = port.stretches.iter().filter(|(positions, _)| positions.len() < T::LANES / 2);
    short.flat_map(|(positions, start)| positions.clone().zip(*start..))
}

#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, job: &Job<'_, T>, lines: Range<usize>, cells: &mut [Cell]) {
    let (len, last) = (job.load.len, lines.len() - 1);
    let input = &job.input[lines.start * len..lines.end * len];
    let mut square = [T::Vector::<S>::splat(simd, T::zero()); 16];
    fill_zeroes(&mut cells[job.load.gap()]);
    for (positions, start) in &job.load.stretches {
        for (position, stored) in groups::<T>(positions, *start) {
            // Spare lanes repeat the last line.
            unroll!(lane < T::LANES => {
                let values = &input[lane.min(last) * len + stored..][..T::LANES / 2];
                prefetch(values.as_ptr(), T::LANES * len);
                square[lane] = T::Vector::from_slice(simd, cast_slice(values));
            });
            transpose::<S, T>(&mut square);
            let cells = &mut cells[position..][..T::LANES / 2];
            unroll!(index < T::LANES / 2 => {
                let factor = job.load.factor(stored + index);
                let value = Wide::<S, T> { re: square[2 * index] * factor, im: square[2 * index + 1] * factor };
                job.put(value, &mut cells[index]);
            });
        }
    }
    for (position, stored) in leftovers(job.load) {
        let row: [_; 16] = std::array::from_fn(|lane| input[lane.min(last) * len + stored]);
        job.read(simd, &row, T::Vector::splat(simd, job.load.factor(stored)), &mut cells[position]);
    }
}

/// # Safety
/// No other thread may be storing these `lines`.
#[inline(always)]
unsafe fn store<S: Simd, T: Real>(
    simd: S,
    job: &Job<'_, T>,
    lines: Range<usize>,
    cells: &[Cell],
    order: &[u32],
) {
    let (len, last) = (job.store.len, lines.len() - 1);
    // SAFETY: the caller vouches for the lines.
    let output = unsafe { job.output.part(lines.start * len, lines.len() * len) };
    let mut square = [T::Vector::<S>::splat(simd, T::zero()); 16];
    for (positions, start) in &job.store.stretches {
        for (position, stored) in groups::<T>(positions, *start) {
            let order = &order[position..][..T::LANES / 2];
            unroll!(index < T::LANES / 2 => {
                let Wide { re, im } = job.get(simd, &cells[order[index] as usize]);
                let factor = job.store.factor(stored + index);
                (square[2 * index], square[2 * index + 1]) = (re * factor, im * factor);
            });
            transpose::<S, T>(&mut square);
            // Spare lanes hold what the last line does.
            unroll!(lane < T::LANES => {
                let values = &mut output[lane.min(last) * len + stored..][..T::LANES / 2];
                prefetch(values.as_ptr(), T::LANES * len);
                square[lane].store_slice(cast_slice_mut(values));
            });
        }
    }
    for (position, stored) in leftovers(job.store) {
        let mut row = [output[0]; 16];
        job.write(
            simd,
            &cells[order[position] as usize],
            T::Vector::splat(simd, job.store.factor(stored)),
            &mut row,
        );
        output.chunks_mut(len).zip(row).for_each(|(line, value)| line[stored] = value);
    }
}
