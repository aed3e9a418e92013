//! The FFT and convolution, whose plans are kept for the caller.

use std::any::Any;
use std::sync::{Mutex, PoisonError};

use super::{DynTensor, Planned};
use crate::engine::{Direction, MAX_INDEXED};
use crate::error::bounded;
use crate::plan::{Job, fft_vector};
use crate::{Error, FftOptions, Options, Result};

const KEPT_PLANS: usize = 16;

/// The latest first.
static PLANS: Mutex<Vec<Box<dyn Any + Send>>> = Mutex::new(Vec::new());

fn plan<T: DynTensor>(job: Job, values: &T) -> Result<Planned<T>> {
    let plans = || PLANS.lock().unwrap_or_else(PoisonError::into_inner);
    let serves = |plan: &mut Box<dyn Any + Send>| {
        plan.downcast_ref::<Planned<T>>().is_some_and(|plan| plan.serves(&job, values))
    };
    let kept = plans().extract_if(.., serves).next().and_then(|plan| plan.downcast().ok());
    let plan = match kept {
        Some(plan) => *plan,
        None => Planned::build(job, &values.zeros(&[1])?, Vec::new(), None)?,
    };
    let mut plans = plans();
    plans.truncate(KEPT_PLANS - 1);
    plans.insert(0, Box::new(plan.clone()));
    Ok(plan)
}

pub(crate) fn fft<T: DynTensor>(values: T, axes: &[usize], options: FftOptions) -> Result<T> {
    let dims = values.shape();
    let Some((2, shape)) = dims.split_last() else {
        return Err(Error::shape("values", "shape [.., 2]", format!("{dims:?}")));
    };
    let Some(job) = fft_vector(shape, axes, options)? else { return Ok(values) };
    plan(job, &values)?.apply(Direction::Forward, values)
}

/// Pads `image[items, .., N.., 2]`, which is in the order of the options, multiplies its FFT by the real
/// `spectrum[items, L..]`, takes the unscaled FFT back, and crops. With `maps` that is done for each
/// coil. Those must be [`fusable`](super::fusable), and the spectrum is a constant.
pub(crate) fn convolve<T: DynTensor>(
    image: T,
    maps: Option<&T>,
    spectrum: &T,
    Options { order, deterministic, .. }: Options,
) -> Result<T> {
    let (shape, lengths) = (image.shape(), spectrum.shape());
    bounded("values in a spectrum", &lengths, MAX_INDEXED)?;
    if shape.contains(&0) {
        return Ok(image);
    }
    let shape = shape[shape.len() - lengths.len()..shape.len() - 1].to_vec();
    plan(Job::Convolution { shape, order, deterministic }, &image)?.apply_fused(
        Direction::Adjoint,
        image,
        maps,
        Some(spectrum),
    )
}
