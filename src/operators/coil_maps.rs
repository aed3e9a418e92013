//! Coil maps from the centre of a scan's own k-space.

use std::f64::consts::PI;

use super::density::pipe_menon;
use super::{check_axes, complex_batch, fused, weigh};
use crate::tensor::{DynTensor, Holds, Transform, Unary};
use crate::{Error, FftOptions, Order, Result, Sign};

const DENSITY_ITERATIONS: usize = 10;

/// The settings of [`coil_maps`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Calibration {
    width: usize,
    threshold: f64,
}

impl Calibration {
    /// The defaults: a width of 32, and a threshold of 0.02.
    pub const fn new() -> Self {
        Self { width: 32, threshold: 0.02 }
    }

    /// How many Nyquist cells across the part of k-space is that the maps come from. The scan should
    /// sample it about fully.
    pub const fn width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// The fraction of the strongest signal under which a pixel is background, and its maps zero.
    pub const fn threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }
}

impl Default for Calibration {
    fn default() -> Self {
        Self::new()
    }
}

/// Estimates maps `[items, coils, N.., 2]` from `samples` of `[items, coils, M, 2]`.
///
/// Each is the coil's density-weighted image at low resolution, over the root of the sum of squares
/// of them all. So the maps have unit length at each pixel of the object, and carry its smooth phase.
///
/// ```
/// # #[cfg(feature = "burn")] {
/// use burn::tensor::{Device, Tensor};
/// use cube_nufft::burn::Plan;
/// use cube_nufft::operators::{Calibration, coil_maps};
/// use cube_nufft::{Options, trajectory};
///
/// let (spokes, device) = (trajectory::radial(26, 32)?, Device::flex());
/// let points: Tensor<2> = Tensor::<1>::from_floats(spokes.as_flattened(), &device).reshape([-1, 2]);
/// let plan = Plan::new(points, &[16, 16], Options::new().unitary(true))?;
/// let kspace: Tensor<4> = plan.type2(Tensor::<5>::ones([1, 4, 16, 16, 2], &device))?;
///
/// let maps: Tensor<5> = coil_maps(&plan, kspace, Calibration::new().width(8))?;
/// assert_eq!(maps.dims(), [1, 4, 16, 16, 2]);
/// # }
/// # Ok::<(), cube_nufft::Error>(())
/// ```
pub fn coil_maps<P: Transform, S, M>(plan: &P, samples: S, calibration: Calibration) -> Result<M>
where
    P::Tensor: Holds<S> + Holds<M>,
{
    let Calibration { width, threshold } = calibration;
    if width == 0 {
        return Err(Error::value("calibration width", "1 or more", width));
    }
    if !(0.0..1.0).contains(&threshold) {
        return Err(Error::value("calibration threshold", "0 or more, and under 1", threshold));
    }
    let samples: P::Tensor = complex_batch("samples", samples)?;
    check_axes("samples", &samples, &plan.points(), [None, Some(plan.sets_and_count()[1])])?;
    let weights = pipe_menon(plan, DENSITY_ITERATIONS)?;
    let images = blurred(plan.to_grid(weigh(samples, Some(&weights))?)?, width)?;

    let shape = images.shape();
    let images = fused::by_coil(images.rows()?.levelled()?.0, shape[1], &shape)?;
    let squares = images.clone().map(|part| part.clone().mul(part))?;
    let power = squares.re.add(squares.im)?.sum(1)?;
    let floor = power
        .clone()
        .rows()?
        .peaks()?
        .reshape(&[shape[0], 1, 1])?
        .unary(Unary::Times(threshold.powi(2)))?;
    // Far below rounding, and only there to keep gradients finite where there is no signal at all.
    let length = power.clone().unary(Unary::Plus(1e-20))?.unary(Unary::Sqrt)?;
    let inside = length.full(&length.shape(), 1.0)?.zero_where(power.sub(floor)?, 0.0)?;
    let factor = inside.div(length)?;
    images.map(|part| part.mul(factor.clone()))?.pairs()?.reshape(&shape)?.unwrap()
}

/// `[items, coils, N.., 2]` with its spectrum under a Hann window of `width` along each axis.
fn blurred<T: DynTensor>(images: T, width: usize) -> Result<T> {
    let shape = images.shape();
    let axes = Vec::from_iter(2..shape.len() - 1);
    let hann = |frequency: f64| {
        let phase = frequency / width as f64;
        if phase.abs() < 0.5 { (PI * phase).cos().powi(2) } else { 0.0 }
    };
    let mut taper = vec![1.0];
    for &axis in &axes {
        let len = shape[axis];
        let line = |outer: f64| Order::Fft.frequencies(len).map(move |k| outer * hann(k));
        taper = taper.into_iter().flat_map(line).collect();
    }
    let taper = images.constant(taper, &[&[1], &shape[2..shape.len() - 1]].concat())?;
    let unitary = FftOptions::new().unitary(true);
    weigh(images.fft(&axes, unitary)?, Some(&taper))?.fft(&axes, unitary.sign(Sign::Plus))
}
