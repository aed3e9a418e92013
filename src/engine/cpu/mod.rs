//! The CPU engine: SIMD chosen at run time, rayon's threads, and rustfft.

mod block;
mod fft;
mod footprint;
mod fused;
mod interpolate;
mod memory;
mod points;
mod port;
mod spread;
mod tiling;

use num_complex::Complex;
use rayon::prelude::*;

use super::{At, Cloud, Direction, Engine, Load, Slab};
use crate::error::bounded;
use crate::recipe::{Arithmetic, FftStep, Frame, Gridding, Weights};
use crate::{Error, Real, Result};
pub(crate) use memory::zeros;
use memory::{Pool, Pooled};
use points::Points;
use tiling::Tiling;

/// The least work, in nanoseconds, that is worth waking a thread for.
const THREAD_NANOSECONDS: f64 = 40_000.0;
/// Each thread's share of the buffers between stages, so that they stay in cache.
const SLAB_BYTES_PER_THREAD: usize = 2 << 20;
/// Buffers up to this size are assumed to be available.
const TRIAL_BYTES: usize = 64 << 20;
/// The most bytes in one buffer.
const BUFFER_BYTES: u64 = 1 << 40;

type Values<'a, T> = &'a [Complex<T>];
type Output<'a, T> = &'a mut [Complex<T>];

/// The stages for one type of real. Through this table they are compiled once, here, and not again
/// in each crate that uses a generic plan, at whatever optimisation that has.
#[expect(clippy::type_complexity, reason = "these are the stages' signatures")]
pub struct Stages<T> {
    spread: fn(&Pool<Complex<T>>, &Points<T>, Slab, Direction, Values<'_, T>, Output<'_, T>),
    interpolate: fn(
        &Pool<Complex<T>>,
        &Points<T>,
        Slab,
        Direction,
        Option<usize>,
        Values<'_, T>,
        Output<'_, T>,
    ),
    fft: fn(&fft::Fft<T>, &Pool<Complex<T>>, usize, Direction, Values<'_, T>, Output<'_, T>),
}

impl<T: Real> Stages<T> {
    pub(crate) const ALL: Self =
        Self { spread: spread::spread, interpolate: interpolate::interpolate, fft: fft::Fft::run };
}

#[derive(Clone)]
pub(crate) struct Cpu<T>(Pool<Complex<T>>);

impl<T: Real> Cpu<T> {
    pub fn new() -> Self {
        Self(Pool::new())
    }
}

fn threads_for(nanoseconds: f64) -> usize {
    ((nanoseconds / THREAD_NANOSECONDS) as usize).clamp(1, rayon::current_num_threads())
}

/// The results of `work` on each task, in order. With one thread, rayon is left asleep.
fn for_each<A: Send, B: Send>(
    threads: usize,
    tasks: Vec<A>,
    work: impl Fn(A) -> B + Sync,
) -> Vec<B> {
    if threads > 1 {
        tasks.into_par_iter().map(&work).collect()
    } else {
        tasks.into_iter().map(work).collect()
    }
}

/// The threads for a slab, and how many tasks each vector is cut into to give each thread `each`.
fn parts_per_vector<T: Real>(points: &Points<T>, slab: Slab, each: usize) -> (usize, usize) {
    let per_vector = points.sets[slab.first_set].cost() + points.tiling.cells() as f64 / 4.0;
    let threads = threads_for(per_vector * slab.vectors() as f64);
    let evenly = slab.vectors().is_multiple_of(threads) && each == 1;
    let tasks = if threads == 1 || evenly { 1 } else { threads * each.max(slab.vectors().min(4)) };
    (threads, tasks.div_ceil(slab.vectors()))
}

/// Multiplies values by their points' weights, if they have any.
#[inline(always)]
fn weighted<T: Real>(values: &mut [Complex<T>], weights: &[Complex<T>], direction: Direction) {
    for (value, &weight) in values.iter_mut().zip(weights) {
        *value *= if direction == Direction::Adjoint { weight.conj() } else { weight };
    }
}

impl<T: Real> Engine for Cpu<T> {
    type Coordinates = [T];
    type Values = [Complex<T>];
    type Buffer = Pooled<Complex<T>>;
    type Tiling = Tiling<T>;
    type Frames = Vec<Frame>;
    type Points = Points<T>;
    type Fft = fft::Fft<T>;

    fn arithmetic(&self) -> Arithmetic {
        T::ARITHMETIC
    }

    fn tiling(&self, gridding: &Gridding, load: Load) -> Option<(Tiling<T>, f64)> {
        let tiling = Tiling::new(gridding);
        let cost = tiling.cost(load);
        // No inner loop is compiled for wider windows, which would never be the fastest in `f32`.
        (T::LANES == 8 || tiling.lines == 2).then_some((tiling, cost))
    }

    fn fft_cost(&self, step: &FftStep) -> f64 {
        fft::cost::<T>(step)
    }

    fn check_buffer(&self, what: &'static str, factors: &[usize]) -> Result<usize> {
        let size = size_of::<Complex<T>>();
        let len = bounded(what, factors, BUFFER_BYTES.min(isize::MAX as u64) as usize / size)?;
        // Stages cannot fail, so the allocator is asked beforehand. The pages are never touched.
        let refused = |trial: &mut Vec<Complex<T>>| trial.try_reserve_exact(len).is_err();
        if len * size > TRIAL_BYTES && refused(std::hint::black_box(&mut Vec::new())) {
            return Err(Error::Failed(format!("no memory for {} bytes of {what}", len * size)));
        }
        Ok(len)
    }

    fn slab_len(&self) -> usize {
        SLAB_BYTES_PER_THREAD * rayon::current_num_threads() / size_of::<Complex<T>>()
    }

    fn check_finite(&self, what: &'static str, cloud: &Cloud<'_, [T]>) -> Result<()> {
        // With no early exit the search is vectorised.
        if cloud.coordinates.iter().fold(true, |finite, x| finite & x.is_finite()) {
            return Ok(());
        }
        let at = cloud.coordinates.iter().take_while(|x| x.is_finite()).count();
        let (index, axis) = (at / cloud.dims, at % cloud.dims);
        Err(Error::NonFinite { what, index, axis, value: cloud.coordinates[at].into() })
    }

    fn extents(&self, cloud: &Cloud<'_, [T]>) -> Result<Vec<[f64; 2]>> {
        let extent = |set: &[T], axis: usize| {
            let (mut low, mut high) = (set[axis], set[axis]);
            for &x in set[axis..].iter().step_by(cloud.dims) {
                (low, high) = (if x < low { x } else { low }, if x > high { x } else { high });
            }
            [low.into(), high.into()]
        };
        let sets = cloud.coordinates.chunks(cloud.count * cloud.dims);
        Ok(sets.flat_map(|set| (0..cloud.dims).map(move |axis| extent(set, axis))).collect())
    }

    fn frames(&self, frames: Vec<Frame>) -> Vec<Frame> {
        frames
    }

    fn sort(
        &self,
        tiling: &Tiling<T>,
        cloud: &Cloud<'_, [T]>,
        sets: usize,
        frames: &Vec<Frame>,
        weights: Option<Weights>,
    ) -> Result<Points<T>> {
        Ok(Points::new(tiling, cloud, sets, frames, weights.as_ref()))
    }

    fn spread_scratch(&self, _: &Points<T>) -> usize {
        0
    }

    fn prepare_fft(&self, step: &FftStep) -> Result<Self::Fft> {
        Ok(fft::Fft::new(step))
    }

    fn allocate(&self, len: usize) -> Self::Buffer {
        self.0.take(len)
    }

    fn clear(&self, values: &mut [Complex<T>], len: usize) {
        bytemuck::fill_zeroes(&mut values[..len]);
    }

    fn spread(
        &self,
        points: &Points<T>,
        slab: Slab,
        direction: Direction,
        from: At<&Self::Values>,
        to: At<&mut Self::Values>,
    ) {
        (T::stages().spread)(
            &self.0,
            points,
            slab,
            direction,
            &from.values[from.start..],
            &mut to.values[to.start..],
        );
    }

    fn interpolate(
        &self,
        points: &Points<T>,
        slab: Slab,
        direction: Direction,
        slope: Option<usize>,
        from: At<&Self::Values>,
        to: At<&mut Self::Values>,
    ) {
        let (grids, values) = (&from.values[from.start..], &mut to.values[to.start..]);
        (T::stages().interpolate)(&self.0, points, slab, direction, slope, grids, values);
    }

    fn correlate(
        &self,
        product: &super::Correlation,
        weights: &Self::Values,
        slopes: &[&Self::Values],
        output: &mut [T],
    ) {
        const BLOCK: usize = 1024;
        let ([sets, stack, count], dims) = (product.shape, slopes.len());
        let mut blocks = Vec::new();
        for (set, output) in output.chunks_mut((count * dims).max(1)).enumerate() {
            blocks.extend(
                (set * stack * count..).step_by(BLOCK).zip(output.chunks_mut(BLOCK * dims)),
            );
        }
        for_each(threads_for((sets * stack * count * dims) as f64), blocks, |(start, output)| {
            for (axis, (slope, factor)) in slopes.iter().zip(&product.factors).enumerate() {
                let mut sums = vec![Complex::new(T::zero(), T::zero()); output.len() / dims];
                for start in (start..).step_by(count).take(stack) {
                    for ((sum, weight), slope) in
                        sums.iter_mut().zip(&weights[start..]).zip(&slope[start..])
                    {
                        *sum += weight.conj() * slope;
                    }
                }
                let factor = Complex::new(T::narrow(factor.re), T::narrow(factor.im));
                for (point, sum) in output.chunks_mut(dims).zip(sums) {
                    point[axis] = (factor * sum).re;
                }
            }
        });
    }

    fn fft(
        &self,
        fft: &Self::Fft,
        vectors: usize,
        direction: Direction,
        from: At<&Self::Values>,
        to: At<&mut Self::Values>,
    ) {
        (T::stages().fft)(
            fft,
            &self.0,
            vectors,
            direction,
            &from.values[from.start..],
            &mut to.values[to.start..],
        );
    }

    fn fused_fft(
        &self,
        fft: &Self::Fft,
        sizes: [usize; 2],
        vectors: std::ops::Range<usize>,
        fused: &super::Fused<'_, Self>,
        input: At<&Self::Values>,
        output: At<&mut Self::Values>,
    ) {
        fused::fft(self, fft, sizes, vectors, fused, input, output);
    }

    fn combine(
        &self,
        maps: &super::Maps<'_, Self::Values>,
        vectors: std::ops::Range<usize>,
        cells: usize,
        input: &Self::Values,
        images: At<&mut Self::Values>,
    ) {
        fused::combine(maps, vectors, cells, input, &mut images.values[images.start..]);
    }
}
