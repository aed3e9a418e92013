//! FFTs along one axis: lines are gathered a block at a time, and transformed by rustfft.

use std::sync::Arc;

use num_complex::Complex;
use rustfft::{FftDirection, FftPlanner};

use super::memory::Disjoint;
use super::{for_each, threads_for};
use crate::engine::Direction;
use crate::recipe::{FftStep, Side};
use crate::{Real, Sign};

/// The bytes of neighbouring strided lines that are gathered together.
const BLOCK_BYTES: usize = 128;

/// Stored values that are consecutive on the line too.
struct Stretch {
    stored: usize,
    position: usize,
    len: usize,
}

/// One side of a step, ready to copy by.
struct Port<T> {
    len: usize,
    /// The line's first values, then its last.
    stretches: [Stretch; 2],
    /// By stored index; empty if all are 1.
    factors: Vec<T>,
}

impl<T: Real> Port<T> {
    fn new(side: &Side, length: usize, scale: f64) -> Self {
        let (len, negative) = (side.len, side.negative());
        let first = Stretch { stored: side.rotation(), position: 0, len: len - negative };
        let last = Stretch {
            stored: (first.stored + first.len) % len,
            position: length - negative,
            len: negative,
        };
        let factors = side.factors(length).or_else(|| (scale != 1.0).then(|| vec![1.0; len]));
        let factors =
            factors.into_iter().flatten().map(|factor| T::narrow(factor * scale)).collect();
        Self { len, stretches: [first, last], factors }
    }

    /// Calls `visit(stored index, position on the line, factor)` for each stored value.
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(usize, usize, T)) {
        for Stretch { stored, position, len } in &self.stretches {
            for step in 0..*len {
                let factor = self.factors.get(stored + step).copied().unwrap_or(T::one());
                visit(stored + step, position + step, factor);
            }
        }
    }

    /// Copies between a stored line and a whole one; `loading` says which is `from`.
    #[inline(always)]
    fn copy(&self, loading: bool, from: &[Complex<T>], to: &mut [Complex<T>]) {
        for &Stretch { stored, position, len } in &self.stretches {
            let (source, target) = if loading { (stored, position) } else { (position, stored) };
            let (from, to) = (&from[source..][..len], &mut to[target..][..len]);
            match self.factors.get(stored..stored + len) {
                Some(factors) => {
                    for ((to, from), &factor) in to.iter_mut().zip(from).zip(factors) {
                        *to = from.scale(factor);
                    }
                }
                None => to.copy_from_slice(from),
            }
        }
    }

    /// The positions on the line that are not stored.
    fn gap(&self) -> std::ops::Range<usize> {
        self.stretches[0].len..self.stretches[1].position
    }
}

pub(crate) struct Fft<T> {
    length: usize,
    outer: usize,
    inner: usize,
    ports: [Port<T>; 2],
    /// For the step and for its adjoint.
    transforms: [Arc<dyn rustfft::Fft<T>>; 2],
    cost: f64,
}

/// The nanoseconds that one core takes for a vector.
pub(super) fn cost<T>(step: &FftStep) -> f64 {
    let per_value =
        0.6 + 0.12 * (step.length as f64).log2() + if step.inner > 1 { 0.6 } else { 0.0 };
    (step.outer * step.length * step.inner) as f64 * per_value * size_of::<T>() as f64 / 4.0
}

impl<T: Real> Fft<T> {
    pub(super) fn new(step: &FftStep) -> Self {
        let FftStep { length, outer, inner, sign, scale, ref sides, .. } = *step;
        let mut planner = FftPlanner::new();
        let transforms = [sign, -sign].map(|sign| match sign {
            Sign::Minus => planner.plan_fft(length, FftDirection::Forward),
            Sign::Plus => planner.plan_fft(length, FftDirection::Inverse),
        });
        let ports = [Port::new(&sides[0], length, 1.0), Port::new(&sides[1], length, scale)];
        Self { length, outer, inner, ports, transforms, cost: cost::<T>(step) }
    }

    pub(super) fn run(
        &self,
        vectors: usize,
        direction: Direction,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
    ) {
        let side = usize::from(direction == Direction::Adjoint);
        let (load, store, transform) =
            (&self.ports[side], &self.ports[1 - side], &self.transforms[side]);
        let Self { length, inner, .. } = *self;
        let columns = inner.min(BLOCK_BYTES / size_of::<Complex<T>>());
        // Lines that are a multiple of a page apart would share cache sets.
        let stride = length.next_multiple_of(16) + 8;
        let blocks_per_plane = inner.div_ceil(columns);
        let blocks = vectors * self.outer * blocks_per_plane;
        let threads = threads_for(self.cost * vectors as f64);
        let tasks = if threads > 1 { blocks.min(4 * threads) } else { 1 };
        let output = Disjoint::new(output);

        for_each(threads.min(tasks), (0..tasks).collect(), |task| {
            let mut lines: Vec<Complex<T>> = bytemuck::zeroed_vec(columns * stride);
            let mut scratch = bytemuck::zeroed_vec(transform.get_inplace_scratch_len());
            for block in task * blocks / tasks..(task + 1) * blocks / tasks {
                let (plane, first) = (block / blocks_per_plane, block % blocks_per_plane * columns);
                let columns = columns.min(inner - first);
                let input = &input[plane * load.len * inner + first..];
                let start = plane * store.len * inner + first;
                if inner == 1 {
                    load.copy(true, input, &mut lines);
                } else {
                    load.each(|stored, position, factor| {
                        let row = &input[stored * inner..][..columns];
                        for (line, value) in lines.chunks_exact_mut(stride).zip(row) {
                            line[position] = value.scale(factor);
                        }
                    });
                }
                for line in lines.chunks_exact_mut(stride).take(columns) {
                    bytemuck::fill_zeroes(&mut line[load.gap()]);
                    transform.process_with_scratch(&mut line[..length], &mut scratch);
                }
                if inner == 1 {
                    // SAFETY: each block is one line here, and belongs to one task.
                    store.copy(false, &lines, unsafe { output.part(start, store.len) });
                } else {
                    store.each(|stored, position, factor| {
                        // SAFETY: each block has its own columns of its plane, and one task.
                        let row = unsafe { output.part(start + stored * inner, columns) };
                        for (line, value) in lines.chunks_exact(stride).zip(row) {
                            *value = line[position].scale(factor);
                        }
                    });
                }
            }
        });
    }
}
