//! The uniform FFT, whose plans are kept for the caller.

use std::sync::{Mutex, PoisonError};

use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::Tensor;

use super::planned::Planned;
use crate::engine::Direction;
use crate::plan::fft_vector;
use crate::{Error, FftOptions, Result};

const KEPT_PLANS: usize = 16;

/// The latest first.
static PLANS: Mutex<Vec<Planned>> = Mutex::new(Vec::new());

/// The DFT of complex `values` over `axes`, which may be any subset of the axes before the last, of
/// any lengths. It is differentiable.
///
/// The plans of the last 16 shapes are kept, on their devices.
///
/// ```
/// use burn::tensor::{Device, Tensor};
/// use cube_nufft::{FftOptions, Order};
///
/// let coil_images = Tensor::<4>::ones([8, 64, 64, 2], &Device::flex());
/// let options = FftOptions::new().order(Order::Centered).unitary(true);
/// let kspace = cube_nufft::burn::fft(coil_images, &[1, 2], options)?;
/// # Ok::<(), cube_nufft::Error>(())
/// ```
pub fn fft<const R: usize>(
    values: Tensor<R>,
    axes: &[usize],
    options: FftOptions,
) -> Result<Tensor<R>> {
    of_any_rank(values.into_dispatch(), axes, options).map(Tensor::from_dispatch)
}

pub(super) fn of_any_rank(
    values: DispatchTensor,
    axes: &[usize],
    options: FftOptions,
) -> Result<DispatchTensor> {
    let dims = values.shape().to_vec();
    let Some((2, shape)) = dims.split_last() else {
        return Err(Error::shape("values", "shape [.., 2]", format!("{dims:?}")));
    };
    let Some(job) = fft_vector(shape, axes, options)? else { return Ok(values) };

    let plans = || PLANS.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = plans().extract_if(.., |plan| plan.serves(&job, &values)).next();
    let plan = kept.map_or_else(|| Planned::like("values", &values, job, Vec::new()), Ok)?;
    let mut plans = plans();
    plans.truncate(KEPT_PLANS - 1);
    plans.insert(0, plan.clone());
    drop(plans);
    plan.apply_ranked(Direction::Forward, values, None)
}
