//! Parallel beams: a type 2 on radial lines, and an inverse FFT along the detector.

use std::f64::consts::{PI, TAU};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use num_complex::Complex64;

use super::Filter;
use crate::engine::Direction;
use crate::error::{bounded, positive};
use crate::operators::{Linear, Operator};
use crate::plan::Job;
use crate::recipe::{MAX_CELLS, MAX_POINTS, padded_shape, smooth_length};
use crate::tensor::{DynTensor, Holds, Parts, Planned, Unary, convolve};
use crate::{Error, FftOptions, Options, Result, Sign};

/// The pixels between an image's shadow and that of its periodic copy, for ringing to fade.
const MARGIN: f64 = 8.0;

/// A line of equally spaced bins.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Detector {
    bins: usize,
    spacing: f64,
    center: f64,
    options: Options,
}

impl Detector {
    /// Bins one pixel apart, with the axis of rotation on bin `⌊bins/2⌋`.
    pub const fn new(bins: usize) -> Self {
        Self { bins, spacing: 1.0, center: (bins / 2) as f64, options: Options::new() }
    }

    /// The distance between bins, in pixels.
    pub const fn spacing(self, spacing: f64) -> Self {
        Self { spacing, ..self }
    }

    /// Where the axis of rotation falls, in bins from the first.
    pub const fn center(self, center: f64) -> Self {
        Self { center, ..self }
    }

    /// As [`Options::tolerance`].
    pub const fn tolerance(self, tolerance: f64) -> Self {
        Self { options: self.options.tolerance(tolerance), ..self }
    }

    /// As [`Options::deterministic`].
    pub const fn deterministic(self, deterministic: bool) -> Self {
        Self { options: self.options.deterministic(deterministic), ..self }
    }

    /// How many bins a period has, if no copy of an image of `shape` is to reach the detector.
    fn period(&self, [rows, columns]: [usize; 2]) -> Result<usize> {
        let Self { bins, spacing, center, .. } = *self;
        if bins == 0 {
            return Err(Error::value("bins", "1 or more", 0));
        }
        if !center.is_finite() {
            return Err(Error::value("center", "a finite number", center));
        }
        let shadow =
            ((rows as f64).hypot(columns as f64) / 2.0 + MARGIN) / positive("spacing", spacing)?;
        let least = (center.max(bins as f64 - center) + shadow).max(bins as f64);
        bounded("bins in the detector's period", &[least.ceil() as usize], MAX_CELLS / 2)
            .map(smooth_length)
    }
}

/// From images `[items, .., rows, columns]` to line integrals `[items, .., views, bins]`, in pixels.
///
/// The axis is at pixel `(⌊rows/2⌋, ⌊columns/2⌋)`, and at angle `θ` a pixel at `(r, c)` from it falls on
/// `c·cos θ - r·sin θ`, as in scikit-image. The image is taken as band-limited, so sharp edges ring.
/// Everything is differentiable in its input and in the angles.
///
/// ```
/// # #[cfg(feature = "burn")] {
/// use burn::tensor::{Device, Tensor};
/// use cube_nufft::burn::Radon;
/// use cube_nufft::tomography::{Detector, Filter};
///
/// let device = Device::flex();
/// let angles = Tensor::arange(0..45, &device).float() * 4f64.to_radians();
/// let radon = Radon::new(angles, [32, 32], Detector::new(48))?;
///
/// let sinogram: Tensor<3> = radon.project(Tensor::<3>::ones([1, 32, 32], &device))?;
/// assert_eq!(sinogram.dims(), [1, 45, 48]);
/// let image: Tensor<3> = radon.filtered_back_project(sinogram, Filter::Ramp)?;
/// assert!((image.slice([0..1, 8..24, 8..24]).mean().into_scalar::<f32>() - 1.0).abs() < 0.01);
/// # }
/// # Ok::<(), cube_nufft::Error>(())
/// ```
#[derive(Clone)]
pub struct Radon<T> {
    plan: Planned<T>,
    detector: Detector,
    views: usize,
    period: usize,
    /// One for each frequency from zero up. The negative ones are their conjugates.
    factors: Parts<T>,
    /// The spectra of the filters that have been used.
    filters: Arc<Mutex<Vec<(Filter, T)>>>,
}

impl<T> fmt::Debug for Radon<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Radon({} views, {:?})", self.views, self.detector)
    }
}

impl<T: DynTensor> Radon<T> {
    /// `angles` are `[views]` or `[items, views]`, in radians, and give the device and dtype.
    pub fn new<A>(angles: A, shape: [usize; 2], detector: Detector) -> Result<Self>
    where
        T: Holds<A>,
    {
        let (angles, period) = (T::wrap("angles", angles)?, detector.period(shape)?);
        let (sets, views) = match angles.shape()[..] {
            [views] if views > 0 => (1, views),
            [sets, views] if views > 0 => (sets, views),
            ref shape => {
                return Err(Error::shape(
                    "angles",
                    "shape [views] or [items, views], with a view",
                    format!("{shape:?}"),
                ));
            }
        };
        // The band ends at the Nyquist frequency of the pixels or of the bins.
        let (step, edge) = (
            TAU / (period as f64 * detector.spacing),
            period as f64 / 2.0 * detector.spacing.min(1.0),
        );
        let frequencies = 0..edge as usize + 1;
        let count = frequencies.len();
        bounded("points in one plan", &[sets, views, count], MAX_POINTS)?;
        let factor = |k: usize| {
            let copies = if k == 0 || k as f64 == edge { 1.0 } else { 2.0 };
            Complex64::from_polar(
                copies * step / TAU,
                -TAU * k as f64 * detector.center / period as f64,
            )
        };
        let factors = frequencies.clone().map(factor).flat_map(|z| [z.re, z.im]).collect();
        let factors = Parts::of(angles.constant(factors, &[1, 1, count, 2])?)?;

        let radii =
            angles.constant(frequencies.map(|k| k as f64 * step).collect(), &[1, count, 1])?;
        let angles = angles.reshape(&[sets * views, 1, 1])?;
        let directions = vec![
            angles.clone().unary(Unary::Sin)?.unary(Unary::Times(-1.0))?,
            angles.unary(Unary::Cos)?,
        ];
        let points = T::concat(directions, 2)?.mul(radii)?.reshape(&[sets, views * count, 2])?;
        let plan = Planned::new(
            Job::Modes { shape: shape.to_vec(), options: detector.options },
            vec![points],
        )?;
        Ok(Self { plan, detector, views, period, factors, filters: Arc::default() })
    }

    /// From images to sinograms.
    pub fn project<X, Y>(&self, image: X) -> Result<Y>
    where
        T: Holds<X> + Holds<Y>,
    {
        self.forward(T::wrap("image", image)?)?.unwrap()
    }

    /// The adjoint: from sinograms to images.
    pub fn back_project<Y, X>(&self, sinogram: Y) -> Result<X>
    where
        T: Holds<Y> + Holds<X>,
    {
        self.adjoint(T::wrap("sinogram", sinogram)?)?.unwrap()
    }

    /// The inverse, for views that are spread evenly over half a turn or a whole one. It holds within
    /// the circle that every view sees.
    pub fn filtered_back_project<Y, X>(&self, sinogram: Y, filter: Filter) -> Result<X>
    where
        T: Holds<Y> + Holds<X>,
    {
        let (sinogram, bins) = (T::wrap("sinogram", sinogram)?, self.detector.bins);
        self.batch_axes("sinogram", &sinogram, &[self.views, bins])?;
        let spectrum = self.spectrum(filter)?;
        let filtered = convolve(Parts::real(sinogram)?.pairs()?, None, &spectrum, Options::new())?;
        self.adjoint(Parts::of(filtered)?.re)?.unwrap()
    }

    /// The pair as an operator.
    pub fn operator(&self) -> Operator<T> {
        Operator::new(self.clone())
    }

    /// The filter's, scaled for the inverse, on the device.
    fn spectrum(&self, filter: Filter) -> Result<T> {
        let mut filters = self.filters.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, spectrum)) = filters.iter().find(|(known, _)| *known == filter) {
            return Ok(spectrum.clone());
        }
        let len = padded_shape(&[self.detector.bins])[0];
        let scale = PI / (self.views * len) as f64;
        let response = filter.response(len)?.into_iter().map(|gain| gain * scale).collect();
        let spectrum = self.factors.re.constant(response, &[1, len])?;
        filters.push((filter, spectrum.clone()));
        Ok(spectrum)
    }

    /// The axes before `last`.
    fn batch_axes(&self, what: &'static str, tensor: &T, last: &[usize]) -> Result<Vec<usize>> {
        self.factors.re.accepts(what, tensor)?;
        let shape = tensor.shape();
        let Some(batch @ [_, ..]) = shape.strip_suffix(last) else {
            let expected = format!("shape [items, .., {}, {}]", last[0], last[1]);
            return Err(Error::shape(what, expected, format!("{shape:?}")));
        };
        Ok(batch.to_vec())
    }
}

/// Complex `lines` of `[vectors, views, len, 2]`, with zeros after them up to `period`.
fn padded<T: DynTensor>(lines: T, period: usize) -> Result<T> {
    let mut gap = lines.shape();
    gap[2] = period - gap[2];
    if gap[2] == 0 { Ok(lines) } else { T::concat(vec![lines.clone(), lines.zeros(&gap)?], 2) }
}

impl<T: DynTensor> Linear<T> for Radon<T> {
    fn forward(&self, image: T) -> Result<T> {
        self.batch_axes("image", &image, self.plan.settings().0)?;
        let samples = self.plan.apply(Direction::Adjoint, Parts::real(image)?.pairs()?)?;
        let (shape, count) = (samples.shape(), self.factors.re.shape()[2]);
        let batch = &shape[..shape.len() - 2];
        let lines = Parts::of(samples.reshape(&[batch.iter().product(), self.views, count, 2])?)?;
        let lines = padded(lines.times(self.factors.clone(), false)?.pairs()?, self.period)?;
        let profiles = Parts::of(lines.fft(&[2], FftOptions::new().sign(Sign::Plus))?)?.re;
        profiles
            .narrow(2, 0, self.detector.bins)?
            .reshape(&[batch, &[self.views, self.detector.bins]].concat())
    }

    fn adjoint(&self, sinogram: T) -> Result<T> {
        let (last, count) = ([self.views, self.detector.bins], self.factors.re.shape()[2]);
        let batch = self.batch_axes("sinogram", &sinogram, &last)?;
        let profiles =
            Parts::real(sinogram.reshape(&[batch.iter().product(), last[0], last[1]])?)?;
        let lines = padded(profiles.pairs()?, self.period)?
            .fft(&[2], FftOptions::new())?
            .narrow(2, 0, count)?;
        let samples = Parts::of(lines)?.times(self.factors.clone(), true)?.pairs()?;
        let samples = samples.reshape(&[&batch[..], &[self.views * count, 2]].concat())?;
        Ok(Parts::of(self.plan.apply(Direction::Forward, samples)?)?.re)
    }

    fn real_sides(&self) -> [bool; 2] {
        [true; 2]
    }

    fn is_tracked(&self) -> bool {
        self.plan.is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        Operator::new(Self { plan: self.plan.detached(), ..self.clone() })
    }
}
