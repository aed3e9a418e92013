//! FFTs along one axis: lines are gathered a block at a time, and transformed by rustfft.
//!
//! A contiguous line that outgrows the cache is read as a matrix and takes two such passes, which
//! also lets threads share it.

use std::borrow::{Borrow, BorrowMut};
use std::f64::consts::TAU;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use num_complex::{Complex, Complex64};
use rustfft::{FftDirection, FftPlanner};

use super::block::Block;
use super::memory::{Disjoint, Pool, prefetch};
use super::port::Port;
use super::{for_each, threads_for};
use crate::engine::Direction;
use crate::recipe::FftStep;
use crate::{Real, Sign};

/// Lines of more bytes than this are split.
const LONG_BYTES: usize = 1 << 19;
/// Twiddles along a line are the product of a coarse and a fine one, this many apart.
const FINE: usize = 32;
/// How many rows ahead a strided pass asks for memory.
const ROWS_AHEAD: usize = 16;

type Transform<T> = Arc<dyn rustfft::Fft<T>>;

pub(crate) struct Fft<T> {
    length: usize,
    outer: usize,
    inner: usize,
    sign: Sign,
    ports: [Port<T>; 2],
    /// For the step and for its adjoint: one transform, or the two of a split line.
    transforms: [Vec<Transform<T>>; 2],
    /// For a split line, `exp(2πi k / length)` for the `k` below a row's length, then its multiples.
    roots: [Vec<Complex64>; 2],
    cost: f64,
}

/// The nanoseconds that one core takes for a vector.
pub(super) fn cost<T>(step: &FftStep) -> f64 {
    let passes = if step.inner > 1 { 1.0 } else { 2.0 * (factors::<T>(step).len() - 1) as f64 };
    let per_value = 0.3 + 0.1 * (step.length as f64).log2() + 0.5 * passes;
    (step.outer * step.length * step.inner) as f64 * per_value * size_of::<T>() as f64 / 4.0
}

/// The lengths of the passes.
fn factors<T>(step: &FftStep) -> Vec<usize> {
    let length = step.length;
    let long = step.inner == 1 && length * size_of::<Complex<T>>() > LONG_BYTES;
    let rows = long.then(|| (FINE..=length.isqrt()).rfind(|&rows| length.is_multiple_of(rows)));
    rows.flatten().map_or(vec![length], |rows| vec![rows, length / rows])
}

/// One call's view of an [`Fft`].
struct Job<'a, T> {
    load: &'a Port<T>,
    store: &'a Port<T>,
    input: &'a [Complex<T>],
    output: Disjoint<'a, Complex<T>>,
    planes: usize,
    threads: usize,
    pool: &'a Pool<Complex<T>>,
}

impl<T: Real> Fft<T> {
    pub(super) fn new(step: &FftStep) -> Self {
        let FftStep { length, outer, inner, sign, scale, ref sides, .. } = *step;
        let (mut planner, factors) = (FftPlanner::new(), factors::<T>(step));
        let transforms = [sign, -sign].map(|sign| {
            let direction =
                if sign == Sign::Minus { FftDirection::Forward } else { FftDirection::Inverse };
            factors.iter().map(|&len| planner.plan_fft(len, direction)).collect()
        });
        let roots = |count: usize, step: usize| {
            (0..count).map(|k| Complex64::cis(TAU * (k * step) as f64 / length as f64)).collect()
        };
        let roots = match factors[..] {
            [rows, columns] => [roots(columns, 1), roots(rows, columns)],
            _ => Default::default(),
        };
        let ports = [Port::new(&sides[0], length, 1.0), Port::new(&sides[1], length, scale)];
        Self { length, outer, inner, sign, ports, transforms, roots, cost: cost::<T>(step) }
    }

    pub(super) fn run(
        &self,
        pool: &Pool<Complex<T>>,
        vectors: usize,
        direction: Direction,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
    ) {
        let side = usize::from(direction == Direction::Adjoint);
        let job = Job {
            load: &self.ports[side],
            store: &self.ports[1 - side],
            input,
            output: Disjoint::new(output),
            planes: vectors * self.outer,
            threads: threads_for(self.cost * vectors as f64),
            pool,
        };
        match &self.transforms[side][..] {
            [first, second] => self.split(&job, [first, second], [self.sign, -self.sign][side]),
            transforms if self.inner == 1 => job.contiguous(&transforms[0]),
            transforms => job.strided(&transforms[0], self.inner),
        }
    }

    /// Position `row * columns + column` goes in, and `row + column * rows` comes out.
    fn split(&self, job: &Job<'_, T>, [first, second]: [&Transform<T>; 2], sign: Sign) {
        let (rows, columns) = (first.len(), second.len());
        let root = |k: usize| {
            let root = self.roots[0][k % columns] * self.roots[1][k / columns];
            Complex::new(T::narrow(root.re), T::narrow(sign.value() * root.im))
        };
        let mut between = job.pool.take(job.planes * self.length);
        let turned = Disjoint::<Complex<T>>::new(between.borrow_mut());
        job.each_block(first, columns, |block, plane, start, width| {
            let input = &job.input[plane * job.load.len..];
            dispatch!(Level::new(), simd => {
                block.gather(simd, #[inline(always)] |row, values| {
                    if let Some((stored, _)) = job.load.find((row + ROWS_AHEAD) * columns + start) {
                        prefetch_row(input, stored);
                    }
                    job.load.load(input, row * columns + start, &mut values[..width]);
                });
                block.transform(width);
                for column in start..start + width {
                    let fine: [_; FINE] = std::array::from_fn(|row| root(row * column));
                    // SAFETY: each block has its own columns of its plane, and one task.
                    let target = unsafe { turned.part(plane * self.length + column * rows, rows) };
                    let pieces = target.chunks_mut(FINE).zip(block.line(column - start).chunks(FINE));
                    for (piece, (target, values)) in pieces.enumerate() {
                        let coarse = root(piece * FINE * column);
                        for ((target, value), fine) in target.iter_mut().zip(values).zip(&fine) {
                            *target = value * (fine * coarse);
                        }
                    }
                }
            });
        });
        let between: &[Complex<T>] = between.borrow();
        job.each_block(second, rows, |block, plane, start, width| {
            dispatch!(Level::new(), simd => {
                block.gather(simd, #[inline(always)] |column, values| {
                    let at = plane * self.length + column * rows + start;
                    prefetch_row(between, at + ROWS_AHEAD * rows);
                    scale_row(&between[at..], T::one(), values, width);
                });
                block.transform(width);
                block.scatter(simd, #[inline(always)] |column, values| {
                    // SAFETY: each block has its own positions of its plane, and one task.
                    unsafe { job.store(plane, column * rows + start, &values[..width]) };
                });
            });
        });
    }
}

impl<T: Real> Job<'_, T> {
    /// Calls `work(block, plane, first column, columns)` for each block of each plane's `columns`.
    fn each_block(
        &self,
        transform: &Transform<T>,
        columns: usize,
        work: impl Fn(&mut Block<'_, T>, usize, usize, usize) + Sync,
    ) {
        let width = if columns == 1 { 1 } else { Block::<T>::COLUMNS };
        let per_plane = columns.div_ceil(width);
        let blocks = self.planes * per_plane;
        let tasks = if self.threads > 1 { blocks.min(4 * self.threads) } else { 1 };
        for_each(self.threads.min(tasks), (0..tasks).collect(), |task| {
            let mut block = Block::new(&**transform, width, self.pool);
            for index in task * blocks / tasks..(task + 1) * blocks / tasks {
                let first = index % per_plane * width;
                work(&mut block, index / per_plane, first, width.min(columns - first));
            }
        });
    }

    /// Stores the positions from `first` on of a contiguous line.
    ///
    /// # Safety
    /// No other thread may be storing any of them.
    #[inline(always)]
    unsafe fn store(&self, plane: usize, first: usize, values: &[Complex<T>]) {
        for (offset, stored) in self.store.parts(first, values.len()) {
            // SAFETY: distinct positions are stored at distinct indices.
            let target =
                unsafe { self.output.part(plane * self.store.len + stored.start, stored.len()) };
            self.store.copy(stored, &values[offset..], target);
        }
    }

    fn contiguous(&self, transform: &Transform<T>) {
        self.each_block(transform, 1, |block, plane, _, _| {
            dispatch!(Level::new(), _ => {
                self.load.load(&self.input[plane * self.load.len..], 0, block.line(0));
                block.transform(1);
                // SAFETY: each line belongs to one task.
                unsafe { self.store(plane, 0, block.line(0)) };
            });
        });
    }

    fn strided(&self, transform: &Transform<T>, inner: usize) {
        self.each_block(transform, inner, |block, plane, first, width| {
            dispatch!(Level::new(), simd => {
                block.gather(simd, #[inline(always)] |position, values| match self.load.find(position) {
                    Some((stored, factor)) => {
                        let at = (plane * self.load.len + stored) * inner + first;
                        prefetch_row(self.input, at + ROWS_AHEAD * inner);
                        scale_row(&self.input[at..], factor, values, width);
                    }
                    None => bytemuck::fill_zeroes(values),
                });
                block.transform(width);
                block.scatter(simd, #[inline(always)] |position, values| {
                    if let Some((stored, factor)) = self.store.find(position) {
                        let at = (plane * self.store.len + stored) * inner + first;
                        // SAFETY: each block has its own columns of its plane, and one task.
                        let target = unsafe { self.output.part(at, width) };
                        prefetch_row(target, ROWS_AHEAD * inner);
                        scale_row(values, factor, target, width);
                    }
                });
            });
        });
    }
}

#[inline(always)]
fn prefetch_row<T: Real>(values: &[Complex<T>], start: usize) {
    prefetch(values.as_ptr(), start);
    prefetch(values.as_ptr(), start + Block::<T>::COLUMNS - 1);
}

#[inline(always)]
fn scale_row<T: Real>(from: &[Complex<T>], factor: T, to: &mut [Complex<T>], width: usize) {
    let mut scale = |width: usize| {
        for (to, from) in to[..width].iter_mut().zip(&from[..width]) {
            *to = from.scale(factor);
        }
    };
    // A whole row has a length that the compiler knows.
    if width == Block::<T>::COLUMNS { scale(Block::<T>::COLUMNS) } else { scale(width) }
}
