//! Off-resonance during the readout, as a sum over time segments.

use num_complex::Complex64;
use rayon::prelude::*;

use super::algebra::scale;
use super::segments::Segments;
use super::{Linear, Operator, total};
use crate::tensor::{DynTensor, Holds, Parts, Unary};
use crate::{Error, Result};

const TIGHTEST: f64 = 1e-12;

impl<T: DynTensor> Operator<T> {
    /// This operator with each pixel turned by `exp(-i·field·t)` for the sample at time `t`.
    ///
    /// `field` is real, `[items, N..]`, in radians per unit of time: multiply hertz by 2π. `times` are
    /// those of one readout, and repeat along the points; or give one for every point. Each factor is
    /// within `tolerance`, by as many time segments as that takes, and each segment costs one
    /// application of this operator. The field is read back once, here.
    ///
    /// ```
    /// # #[cfg(feature = "burn")] {
    /// # use burn::tensor::{Device, Distribution, Tensor};
    /// # use cube_nufft::Options;
    /// # use cube_nufft::burn::{Operator, Plan};
    /// # let device = Device::flex();
    /// # let points = Tensor::<2>::random([300, 2], Distribution::Uniform(-3.0, 3.0), &device);
    /// // Three readouts of 100 samples, 20 µs apart, in a field of up to 50 Hz.
    /// let times = Vec::from_iter((0..100).map(|sample| 20e-6 * f64::from(sample)));
    /// let hertz = Tensor::<3>::random([1, 16, 16], Distribution::Uniform(-50.0, 50.0), &device);
    /// let nufft = Operator::nufft(&Plan::new(points, &[16, 16], Options::new())?);
    /// let scan = nufft.off_resonance(hertz * std::f64::consts::TAU, &times, 1e-3)?;
    ///
    /// let samples: Tensor<3> = scan.forward(Tensor::<4>::ones([1, 16, 16, 2], &device))?;
    /// assert_eq!(samples.dims(), [1, 300, 2]);
    /// # }
    /// # Ok::<(), cube_nufft::Error>(())
    /// ```
    pub fn off_resonance<F>(&self, field: F, times: &[f64], tolerance: f64) -> Result<Self>
    where
        T: Holds<F>,
    {
        let field = T::wrap("field", field)?;
        if field.shape().len() < 2 {
            let found = format!("{:?}", field.shape());
            return Err(Error::shape("field", "shape [items, N..]", found));
        }
        if !(TIGHTEST..1.0).contains(&tolerance) {
            return Err(Error::Tolerance { requested: tolerance, tightest: TIGHTEST });
        }
        let frequencies = field.read()?;
        let (carrier, half_band) = middle_and_reach("field", &frequencies)?;
        let (middle, half_time) = middle_and_reach("times", times)?;
        // A gradient is the fit's slope, which is good only well inside the band.
        let margin = if field.is_tracked() { 1.0 + half_band * half_time / 8.0 } else { 0.0 };
        let fit = Segments::new(half_band * half_time + margin, tolerance)?;
        let scaled = |time: &f64| (time - middle) / half_time.max(f64::MIN_POSITIVE);
        let weights = fit.weights(&Vec::from_iter(times.iter().map(scaled)));

        let complex = |values: Vec<Complex64>, shape: &[usize]| -> Result<Parts<T>> {
            let (re, im) = values.into_iter().map(|value| (value.re, value.im)).unzip();
            Ok(Parts { re: field.constant(re, shape)?, im: field.constant(im, shape)? })
        };
        // Phases come from the host, as shader compilers have no sine in `f64`.
        let segment = |(index, at): (usize, &f64)| {
            let time = middle + at * half_time;
            let phases = frequencies.par_iter().map(|frequency| Complex64::cis(-frequency * time));
            let blend = |(at, weights): (&f64, &Vec<f64>)| {
                weights[index] * Complex64::cis(-carrier * (at - time))
            };
            Ok(Segment {
                time,
                phases: complex(phases.collect(), &field.shape())?,
                blend: complex(times.iter().zip(&weights).map(blend).collect(), &[times.len()])?,
            })
        };
        let segments = fit.times.iter().enumerate().map(segment).collect::<Result<_>>()?;
        Ok(Self::new(OffResonance { inner: self.clone(), field, segments }))
    }
}

fn middle_and_reach(what: &'static str, values: &[f64]) -> Result<(f64, f64)> {
    if let Some((index, value)) = values.iter().enumerate().find(|(_, value)| !value.is_finite()) {
        return Err(Error::value(what, "finite values", format!("{value} at index {index}")));
    }
    let ends = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
    let [Some(least), Some(most)] = ends else {
        return Err(Error::shape(what, "at least one value", "none"));
    };
    Ok((least / 2.0 + most / 2.0, most / 2.0 - least / 2.0))
}

#[derive(Clone)]
struct Segment<T> {
    time: f64,
    /// Each pixel's factor at that time.
    phases: Parts<T>,
    /// The segment's share of each sample of a readout.
    blend: Parts<T>,
}

impl<T: DynTensor> Segment<T> {
    fn turned(&self, image: T, field: &T, conjugate: bool) -> Result<T> {
        let mut phases = self.phases.clone();
        if field.is_tracked() {
            // `exp(i·angle)` to second order about zero: its value is 1, and its derivatives are right.
            let angle = field.clone().sub(field.detached())?.unary(Unary::Times(-self.time))?;
            let square = angle.clone().mul(angle.clone())?;
            let re = square.unary(Unary::Times(-0.5))?.unary(Unary::Plus(1.0))?;
            phases = phases.times(Parts { re, im: angle }, false)?;
        }
        scale("field", image, phases, conjugate)
    }

    fn blended(&self, samples: T, conjugate: bool) -> Result<T> {
        let (shape, readout) = (samples.shape(), self.blend.re.shape()[0]);
        let count = shape[shape.len() - 2];
        if !count.is_multiple_of(readout) {
            let expected = format!("a readout whose length divides the {count} points");
            return Err(Error::shape("times", expected, readout));
        }
        let readouts = shape.iter().product::<usize>() / (2 * readout);
        let samples = samples.reshape(&[readouts, readout, 2])?;
        scale("times", samples, self.blend.clone(), conjugate)?.reshape(&shape)
    }
}

struct OffResonance<T> {
    inner: Operator<T>,
    field: T,
    segments: Vec<Segment<T>>,
}

impl<T: DynTensor> Linear<T> for OffResonance<T> {
    fn forward(&self, image: T) -> Result<T> {
        total(self.segments.iter().map(|segment| {
            let image = segment.turned(image.clone(), &self.field, false)?;
            segment.blended(self.inner.linear.forward(image)?, false)
        }))
    }

    fn adjoint(&self, samples: T) -> Result<T> {
        total(self.segments.iter().map(|segment| {
            let image = self.inner.linear.adjoint(segment.blended(samples.clone(), true)?)?;
            segment.turned(image, &self.field, true)
        }))
    }

    fn is_tracked(&self) -> bool {
        self.inner.linear.is_tracked() || self.field.is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        let (inner, field) = (self.inner.linear.detached(), self.field.detached());
        Operator::new(Self { inner, field, segments: self.segments.clone() })
    }
}
