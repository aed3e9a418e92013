//! The CPU engine: SIMD chosen at run time, on rayon's threads.

mod bounds;
mod cost;
mod fft;
mod fold;
mod footprint;
mod fused;
mod interpolate;
mod memory;
mod points;
mod reduce;
mod rows;
mod sort;
mod spect;
mod spread;
mod taps;
mod threads;
mod tiling;
mod unroll;
mod weights;
mod wide;

use num_complex::Complex;

use super::{At, Cloud, Direction, Engine, Load, Slab};
use crate::error::bounded;
use crate::recipe::{Arithmetic, FftStep, Frame, Gridding, Weights};
use crate::{Error, Real, Result};
pub(crate) use memory::zeros;
use memory::{Pool, Pooled};
use points::Points;
pub(crate) use reduce::reduce_rows;
pub(crate) use spect::project;
use tiling::Tiling;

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
    sort: fn(&Pool<Complex<T>>, &sort::Request<'_, T>) -> Points<T>,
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
    pub(crate) const ALL: Self = Self {
        sort: sort::sort,
        spread: spread::spread,
        interpolate: interpolate::interpolate,
        fft: fft::Fft::run,
    };
}

#[derive(Clone)]
pub(crate) struct Cpu<T>(Pool<Complex<T>>);

impl<T: Real> Cpu<T> {
    pub fn new() -> Self {
        Self(Pool::new())
    }
}

impl<T: Real> Engine for Cpu<T> {
    type Coordinates = [T];
    type Values = [Complex<T>];
    type Buffer = Pooled<Complex<T>>;
    type Tiling = Tiling;
    type Frames = Vec<Frame>;
    type Points = Points<T>;
    type Fft = fft::Fft<T>;

    fn arithmetic(&self) -> Arithmetic {
        T::ARITHMETIC
    }

    fn tiling(&self, gridding: &Gridding, load: Load) -> Option<(Tiling, f64)> {
        cost::cheapest::<T>(gridding, load.count)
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
        let Some(at) = bounds::first_non_finite(cloud.coordinates) else { return Ok(()) };
        let (index, axis) = (at / cloud.dims, at % cloud.dims);
        Err(Error::NonFinite { what, index, axis, value: cloud.coordinates[at].into() })
    }

    fn extents(&self, cloud: &Cloud<'_, [T]>) -> Result<Vec<[f64; 2]>> {
        let sets = cloud.coordinates.chunks(cloud.count * cloud.dims);
        Ok(sets.flat_map(|set| bounds::extents(set, cloud.dims)).collect())
    }

    fn frames(&self, frames: Vec<Frame>) -> Vec<Frame> {
        frames
    }

    fn sort(
        &self,
        tiling: &Tiling,
        cloud: &Cloud<'_, [T]>,
        sets: usize,
        frames: &Vec<Frame>,
        weights: Option<Weights>,
    ) -> Result<Points<T>> {
        let request = sort::Request { tiling, cloud, sets, frames, weights: weights.as_ref() };
        Ok((T::stages().sort)(&self.0, &request))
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
        let threads = threads::threads_for((sets * stack * count * dims) as f64);
        threads::for_each(threads, blocks, |(start, output)| {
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
        _: Option<&Self::Fft>,
        maps: &super::Maps<'_, Self::Values>,
        vectors: std::ops::Range<usize>,
        cells: usize,
        input: &Self::Values,
        images: At<&mut Self::Values>,
    ) {
        fused::combine(maps, vectors, cells, input, &mut images.values[images.start..]);
    }
}
