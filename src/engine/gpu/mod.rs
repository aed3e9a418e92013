//! The GPU engine: the kernels of `cube-nufft-kernels`, on any device that can launch them.

mod choice;
mod cost;
mod fft;

use std::ops::Range;

use cube_nufft_kernels as kernels;
use kernels::{
    Coordinates, Correction, Fields, Frames, Launcher, Precision, Reduction, SortedPoints, Span,
};

use super::{At, Cloud, Correlation, Direction, Engine, Fused, Load, MAX_INDEXED, Maps, Slab};
use crate::error::bounded;
use crate::recipe::{Arithmetic, FftStep, Frame, Gridding, Orbit, Projection, Slopes, Weights};
use crate::{Error, Result};

/// The most bytes in a buffer between stages, unless one vector needs more.
const SLAB_BYTES: usize = 512 << 20;

#[derive(Clone)]
pub(crate) struct Gpu<L> {
    pub launcher: L,
    pub precision: Precision,
}

#[derive(Clone)]
pub(crate) struct Tiling {
    kernels: kernels::Tiling,
    grid: [usize; 3],
}

pub(crate) struct Points<L: Launcher> {
    sorted: SortedPoints<L>,
    scratch: usize,
}

impl<L: Launcher> Points<L> {
    /// Like a stage of [`Engine`], whose buffers the caller sizes for the slab. The points were
    /// sorted for [`Load::slopes`].
    pub fn slopes(
        &self,
        slopes: &kernels::Slopes,
        slab: Slab,
        continues: bool,
        grid: At<&Rows<L::Buffer>>,
        values: At<&Rows<L::Buffer>>,
        gradient: &mut Rows<L::Buffer>,
    ) {
        let (grid, values) = (grid.values.span(grid.start), values.values.span(values.start));
        // SAFETY: the caller sized the buffers.
        unsafe {
            self.sorted.slopes(slopes, slab.into(), continues, grid, values, &gradient.buffer)
        };
    }
}

/// Complex values or points on the device.
pub(crate) struct Rows<B> {
    pub buffer: B,
    /// The distance between them in reals, which padding may take up to 4.
    pub stride: usize,
}

impl<B> Rows<B> {
    fn span(&self, start: usize) -> Span<'_, B> {
        Span { buffer: &self.buffer, start, spacing: self.stride / 2 }
    }
}

fn coordinates<'a, B>(cloud: &Cloud<'a, Rows<B>>) -> Coordinates<'a, B> {
    let Cloud { coordinates: Rows { buffer, stride }, sets, count, dims } = *cloud;
    Coordinates { buffer, sets, count, dims, stride: *stride }
}

fn spans<'a, B>(from: At<&'a Rows<B>>, to: At<&'a mut Rows<B>>) -> (Span<'a, B>, Span<'a, B>) {
    (from.values.span(from.start), to.values.span(to.start))
}

fn maps<'a, B>(maps: &Maps<'a, Rows<B>>) -> kernels::Maps<'a, B> {
    let Span { buffer, spacing, .. } = maps.field.values.span(0);
    kernels::Maps { buffer, spacing, coils: maps.coils, stack: maps.field.stack }
}

impl From<Slab> for kernels::Slab {
    fn from(Slab { first_set, sets, stack }: Slab) -> Self {
        Self { first_set, sets, stack }
    }
}

impl From<kernels::DeviceError> for Error {
    fn from(error: kernels::DeviceError) -> Self {
        Self::Failed(error.0)
    }
}

impl<L: Launcher> Gpu<L> {
    pub fn new(launcher: L, double: bool) -> Self {
        Self { launcher, precision: if double { Precision::F64 } else { Precision::F32 } }
    }

    /// As [`project`](super::cpu::project), with the number of items and of attenuation maps. Callers
    /// size the buffers, within `MAX_INDEXED`.
    pub fn project(
        &self,
        orbit: &Orbit,
        projection: Projection,
        items: [usize; 2],
        inputs: &[Rows<L::Buffer>],
        output: &mut Rows<L::Buffer>,
    ) {
        let (Orbit { volume, views, bins, depths, taps }, input) =
            (*orbit, |index: usize| &inputs[index].buffer);
        let projection = match projection {
            Projection::Forward => kernels::Projection::Forward(input(2)),
            Projection::Back => kernels::Projection::Back(input(2)),
            Projection::Gradient => kernels::Projection::Gradient(input(2), input(3)),
        };
        let scan = kernels::Scan { volume, views, bins, depths, taps };
        // SAFETY: the caller sized the buffers, and an orbit's table keeps its blurs within their taps.
        unsafe {
            scan.run(
                &self.launcher,
                self.precision,
                items,
                [input(0), input(1)],
                projection,
                &output.buffer,
            )
        };
    }

    /// As [`reduce_rows`](super::cpu::reduce_rows). Callers size the buffers, below `2^32` reals.
    pub fn reduce_rows(
        &self,
        shape: [usize; 2],
        inputs: &[Rows<L::Buffer>],
        output: &mut Rows<L::Buffer>,
    ) {
        let reduction = if inputs.len() == 2 { Reduction::Dot } else { Reduction::Peak };
        let inputs = [0, inputs.len() - 1].map(|index| &inputs[index].buffer);
        // SAFETY: the caller sized the buffers.
        unsafe {
            kernels::reduce_rows(
                &self.launcher,
                self.precision,
                reduction,
                shape,
                inputs,
                &output.buffer,
            )
        };
    }

    /// The most complex values in one buffer.
    fn buffer_limit(&self) -> usize {
        let bytes = self.launcher.properties().memory.max_page_size;
        usize::try_from(bytes).unwrap_or(usize::MAX) / self.precision.complex_bytes()
    }

    /// Refuses a working buffer that the device or 32-bit indices cannot cover.
    fn check_working(&self, what: &'static str, values: &[usize]) -> Result<()> {
        bounded(what, values, self.buffer_limit().min(MAX_INDEXED)).map(drop)
    }
}

// Every launch below is safe because `Engine`'s callers size each buffer for its slab, slabs of
// several vectors are within `slab_len`, and one vector is checked when it is planned. Fields are
// within `MAX_INDEXED`.
impl<L: Launcher> Engine for Gpu<L> {
    type Coordinates = Rows<L::Buffer>;
    type Values = Rows<L::Buffer>;
    type Buffer = Rows<L::Buffer>;
    type Tiling = Tiling;
    type Frames = Frames<L::Buffer>;
    type Points = Points<L>;
    type Fft = fft::Fft<L>;

    const READS_SLOPES: bool = true;
    const NESTS: bool = true;

    fn arithmetic(&self) -> Arithmetic {
        match self.precision {
            Precision::F32 => Arithmetic::F32,
            Precision::F64 => Arithmetic::F64,
        }
    }

    fn combines_in_fft(&self) -> bool {
        self.precision == Precision::F32 && self.launcher.is_hopper()
    }

    fn tiling(&self, gridding: &Gridding, load: Load) -> Option<(Tiling, f64)> {
        let slopes = match load.slopes {
            true => Some(Slopes::for_gridding(gridding, self.arithmetic())?),
            false => None,
        };
        let (kernels, cost) =
            choice::cheapest(&self.launcher, self.precision, gridding, slopes, load)?;
        Some((Tiling { kernels, grid: gridding.three_axes() }, cost))
    }

    fn fft_cost(&self, step: &FftStep) -> f64 {
        cost::fft(&self.launcher, self.precision, step)
    }

    fn check_buffer(&self, what: &'static str, factors: &[usize]) -> Result<usize> {
        bounded(what, factors, self.buffer_limit())
    }

    fn slab_len(&self) -> usize {
        // A convolution's spectrum is up to three times the slab.
        (SLAB_BYTES / self.precision.complex_bytes()).min(self.buffer_limit() / 3)
    }

    fn check_finite(&self, _: &'static str, _: &Cloud<'_, Self::Coordinates>) -> Result<()> {
        Ok(())
    }

    fn extents(&self, cloud: &Cloud<'_, Self::Coordinates>) -> Result<Vec<[f64; 2]>> {
        // SAFETY: a cloud holds what it says.
        let extents =
            unsafe { kernels::extents(&self.launcher, self.precision, &coordinates(cloud)) };
        Ok(extents?)
    }

    fn frames(&self, frames: Vec<Frame>) -> Self::Frames {
        let convert = |Frame { bits, exponent, negative, offset }| {
            let bits = std::array::from_fn(|word| (bits[word / 2] >> (32 - word % 2 * 32)) as u32);
            kernels::Frame { bits, exponent, negative, offset }
        };
        Frames::new(&self.launcher, frames.into_iter().map(convert))
    }

    fn sort(
        &self,
        tiling: &Tiling,
        cloud: &Cloud<'_, Self::Coordinates>,
        sets: usize,
        frames: &Self::Frames,
        weights: Option<Weights>,
    ) -> Result<Points<L>> {
        let Tiling { kernels: tiling, grid } = tiling;
        let bytes = tiling.largest_buffer(*grid, sets, cloud.count);
        self.check_working(
            "values in one buffer, for these points",
            &[bytes / self.precision.complex_bytes()],
        )?;
        let points = coordinates(cloud);
        // SAFETY: plans have points, within `MAX_POINTS`, and grids at least a window wide. The
        // buffers' sizes were just checked.
        let mut sorted =
            unsafe { SortedPoints::new(&self.launcher, tiling, *grid, sets, &points, frames) };
        if let Some(Weights { phase, correction }) = weights {
            let correction = correction.map(|(window, frames)| Correction {
                frames: self.frames(frames),
                band: window.band / std::f64::consts::TAU,
                spectrum: window.spectrum.iter().copied().collect(),
            });
            // SAFETY: these are the points that were just sorted.
            unsafe { sorted.weigh(&points, &self.frames(phase), correction.as_ref()) };
        }
        Ok(Points { sorted, scratch: tiling.scratch(*grid, cloud.count) })
    }

    fn spread_scratch(&self, points: &Points<L>) -> usize {
        points.scratch
    }

    fn prepare_fft(&self, step: &FftStep) -> Result<Self::Fft> {
        self.check_working(
            "values in one buffer, for this FFT",
            &[step.outer, fft::working_length(step), step.inner],
        )?;
        Ok(fft::Fft::new(&self.launcher, self.precision, step))
    }

    fn allocate(&self, len: usize) -> Self::Buffer {
        Rows { buffer: self.launcher.allocate(len * self.precision.complex_bytes()), stride: 2 }
    }

    fn clear(&self, values: &mut Self::Values, len: usize) {
        for start in (0..len).step_by(self.slab_len()) {
            let len = self.slab_len().min(len - start);
            // SAFETY: the caller sized the buffer.
            unsafe { kernels::clear(&self.launcher, self.precision, values.span(start), len) };
        }
    }

    fn spread(
        &self,
        points: &Points<L>,
        slab: Slab,
        direction: Direction,
        from: At<&Self::Values>,
        to: At<&mut Self::Values>,
    ) {
        let (values, grid) = spans(from, to);
        // SAFETY: see the note on this `impl`.
        unsafe { points.sorted.spread(slab.into(), direction == Direction::Adjoint, values, grid) };
    }

    fn interpolate(
        &self,
        points: &Points<L>,
        slab: Slab,
        direction: Direction,
        slope: Option<usize>,
        from: At<&Self::Values>,
        to: At<&mut Self::Values>,
    ) {
        let (grid, values) = spans(from, to);
        // SAFETY: see the note on this `impl`.
        unsafe {
            points.sorted.interpolate(
                slab.into(),
                direction == Direction::Adjoint,
                slope,
                grid,
                values,
            )
        };
    }

    fn correlate(
        &self,
        product: &Correlation,
        weights: &Self::Values,
        slopes: &[&Self::Values],
        output: &mut Self::Coordinates,
    ) {
        let slopes: Vec<_> = slopes.iter().map(|slope| &slope.buffer).collect();
        let factors = bytemuck::cast_slice(&product.factors);
        // SAFETY: the caller sized the buffers, within `MAX_INDEXED`; slopes are our own outputs.
        unsafe {
            kernels::correlate(
                &self.launcher,
                self.precision,
                product.shape,
                weights.span(0),
                &slopes,
                factors,
                &output.buffer,
            );
        }
    }

    fn fft(
        &self,
        fft: &Self::Fft,
        vectors: usize,
        direction: Direction,
        from: At<&Self::Values>,
        to: At<&mut Self::Values>,
    ) {
        let (input, output) = spans(from, to);
        let adjoint = direction == Direction::Adjoint;
        // SAFETY: see the note on this `impl`.
        unsafe { fft.run(&self.launcher, vectors, adjoint, &Fields::NONE, input, output) };
    }

    fn grid_fft(
        &self,
        fft: &Self::Fft,
        points: &Points<L>,
        slab: Slab,
        direction: Direction,
        from: At<&Self::Values>,
        to: At<&mut Self::Values>,
    ) {
        let fields = Fields { reached: points.sorted.reached(slab.into()), ..Fields::NONE };
        let ((input, output), adjoint) = (spans(from, to), direction == Direction::Adjoint);
        // SAFETY: see the note on this `impl`. A grid has smooth lengths.
        unsafe { fft.run(&self.launcher, slab.vectors(), adjoint, &fields, input, output) };
    }

    fn fused_fft(
        &self,
        fft: &Self::Fft,
        _: [usize; 2],
        vectors: Range<usize>,
        fused: &Fused<'_, Self>,
        from: At<&Self::Values>,
        to: At<&mut Self::Values>,
    ) {
        let spectrum = fused.spectrum.map(|spectrum| kernels::Spectrum {
            buffer: &spectrum.values.buffer,
            rows: fft.outer,
            stack: spectrum.stack,
        });
        let fields = Fields {
            first_vector: vectors.start,
            maps: fused.maps.map(maps),
            spectrum,
            ..Fields::NONE
        };
        let (input, output) = spans(from, to);
        // SAFETY: see the note on this `impl`. Plans that take fields have smooth lengths.
        unsafe { fft.run(&self.launcher, vectors.len(), true, &fields, input, output) };
    }

    fn combine(
        &self,
        fft: Option<&Self::Fft>,
        coils: &Maps<'_, Self::Values>,
        vectors: Range<usize>,
        cells: usize,
        input: &Self::Values,
        images: At<&mut Self::Values>,
    ) {
        let Self { launcher, precision } = self;
        if let Some(fft) = fft {
            let first = vectors.start / coils.coils;
            let [begun, end] =
                [vectors.start, vectors.end].map(|at| at.div_ceil(coils.coils) - first);
            let fields = Fields {
                first_vector: vectors.start,
                maps: Some(maps(coils)),
                combines: true,
                ..Fields::NONE
            };
            let from = |image: usize| images.values.span(images.start + image * cells);
            // SAFETY: see the note on this `impl`. Plans that take maps have smooth lengths.
            return unsafe {
                kernels::clear(launcher, *precision, from(begun), (end - begun) * cells);
                fft.run(launcher, vectors.len(), false, &fields, input.span(0), from(0));
            };
        }
        let (input, images) = (&input.buffer, images.values.span(images.start));
        // SAFETY: see the note on this `impl`. The input is a buffer of ours, with no padding.
        unsafe {
            kernels::combine_coils(
                launcher,
                *precision,
                &maps(coils),
                vectors,
                cells,
                input,
                images,
            );
        }
    }
}
