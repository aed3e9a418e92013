//! Coil maps and spectra. A slab is in cache, so they are plain loops around the FFT.

use std::borrow::{Borrow, BorrowMut};
use std::ops::Range;

use num_complex::Complex;

use super::Cpu;
use super::threads::{for_each, threads_for};
use crate::Real;
use crate::engine::{At, Direction, Engine, Fused, Maps};

/// The values in one task.
const BLOCK: usize = 1 << 13;

/// Calls `work(vector, first cell, values)` on blocks of the vectors in `values`.
fn each_block<T: Real>(
    values: &mut [Complex<T>],
    cells: usize,
    terms: usize,
    work: impl Fn(usize, usize, &mut [Complex<T>]) + Sync,
) {
    let threads = threads_for((values.len() * terms) as f64);
    let mut blocks = Vec::new();
    for (vector, values) in values.chunks_mut(cells).enumerate() {
        let starts = (0..).step_by(BLOCK);
        blocks.extend(values.chunks_mut(BLOCK).zip(starts).map(|(block, at)| (vector, at, block)));
    }
    for_each(threads, blocks, |(vector, at, block)| work(vector, at, block));
}

fn map_of<'a, T>(maps: &Maps<'a, [T]>, vector: usize, cells: usize) -> &'a [T] {
    &maps.field.values[(vector / maps.field.stack * maps.coils + vector % maps.coils) * cells..]
}

pub(super) fn fft<T: Real>(
    cpu: &Cpu<T>,
    fft: &<Cpu<T> as Engine>::Fft,
    [grid, cells]: [usize; 2],
    vectors: Range<usize>,
    fused: &Fused<'_, Cpu<T>>,
    input: At<&[Complex<T>]>,
    output: At<&mut [Complex<T>]>,
) {
    let (first, count) = (vectors.start, vectors.len());
    let coil_images = fused.maps.map(|maps| {
        let mut buffer = cpu.allocate(count * cells);
        let values: &mut [_] = buffer.borrow_mut();
        each_block(&mut values[..count * cells], cells, 1, |vector, at, block| {
            let image = (first + vector) / maps.coils - first / maps.coils;
            let image = &input.values[input.start + image * cells + at..];
            let map = &map_of(maps, first + vector, cells)[at..];
            for ((value, pixel), factor) in block.iter_mut().zip(image).zip(map) {
                *value = pixel * factor;
            }
        });
        buffer
    });
    let input = coil_images.as_ref().map_or(input, |buffer| At::start_of(buffer.borrow()));
    let Some(spectrum) = fused.spectrum else {
        return cpu.fft(fft, count, Direction::Adjoint, input, output);
    };
    let mut buffer = cpu.allocate(count * grid);
    let values: &mut [_] = buffer.borrow_mut();
    cpu.fft(fft, count, Direction::Adjoint, input, At::start_of(&mut *values));
    each_block(&mut values[..count * grid], grid, 1, |vector, at, block| {
        let factors = &spectrum.values[(first + vector) / spectrum.stack * grid + at..];
        for (value, &factor) in block.iter_mut().zip(factors) {
            *value = value.scale(factor);
        }
    });
    cpu.fft(fft, count, Direction::Forward, At::start_of(values), output);
}

pub(super) fn combine<T: Real>(
    maps: &Maps<'_, [Complex<T>]>,
    vectors: Range<usize>,
    cells: usize,
    input: &[Complex<T>],
    images: &mut [Complex<T>],
) {
    let first_image = vectors.start / maps.coils;
    let count = vectors.end.div_ceil(maps.coils) - first_image;
    each_block(&mut images[..count * cells], cells, vectors.len() / count, |image, at, sums| {
        let own = (first_image + image) * maps.coils;
        if own >= vectors.start {
            bytemuck::fill_zeroes(sums);
        }
        for vector in own.max(vectors.start)..vectors.end.min(own + maps.coils) {
            let values = &input[(vector - vectors.start) * cells + at..];
            let map = &map_of(maps, vector, cells)[at..];
            for ((sum, value), factor) in sums.iter_mut().zip(values).zip(map) {
                *sum += value * factor.conj();
            }
        }
    });
}
