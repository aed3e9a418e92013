//! The steps that take most of a reconstruction's time, each as one function.
//!
//! Kernels apply the maps on their way, unless a gradient by maps or points needs the coil images.
//!
//! Arguments have been checked. Images and samples have all the batch's items; points, maps and
//! spectra have as many, or one.

use crate::engine::Direction::{Adjoint, Forward};
use crate::tensor::{DynTensor, Parts, Transform, convolve, fusable};
use crate::{Options, Result};

/// Type 2 of `image[items, N.., 2]` times `maps[items, coils, N.., 2]`.
pub(super) fn sense_forward<T: DynTensor>(plan: &T::Plan, image: T, maps: &T) -> Result<T> {
    if plan.planned().fuses(maps) && image.shape()[0] > 0 {
        return plan.planned().apply_fused(Adjoint, image, Some(maps), None);
    }
    plan.to_points(to_coils(image, maps)?)
}

/// Type 1 of `samples[items, coils, M, 2]`, times the maps' conjugates, summed over coils.
pub(super) fn sense_adjoint<T: DynTensor>(plan: &T::Plan, samples: T, maps: &T) -> Result<T> {
    if plan.planned().fuses(maps) && samples.shape()[0] > 0 {
        return plan.planned().apply_fused(Forward, samples, Some(maps), None);
    }
    from_coils(plan.to_grid(samples)?, maps)
}

/// As [`convolve`], with any maps.
pub(super) fn toeplitz<T: DynTensor>(
    image: T,
    maps: Option<&T>,
    spectrum: &T,
    options: Options,
) -> Result<T> {
    match maps {
        Some(maps) if !fusable(maps) => {
            from_coils(convolve(to_coils(image, maps)?, None, spectrum, options)?, maps)
        }
        _ => convolve(image, maps, spectrum, options),
    }
}

/// `[items, coils, N.., 2]` as parts `[items, coils, pixels]`.
pub(super) fn by_coil<T: DynTensor>(values: T, coils: usize, maps: &[usize]) -> Result<Parts<T>> {
    let (items, pixels) = (values.shape()[0], maps[2..maps.len() - 1].iter().product());
    Parts::of(values.reshape(&[items, coils, pixels, 2])?)
}

/// The image as each coil sees it.
pub(super) fn to_coils<T: DynTensor>(image: T, maps: &T) -> Result<T> {
    let (items, shape) = (image.shape()[0], maps.shape());
    let maps = by_coil(maps.clone(), shape[1], &shape)?;
    let products = by_coil(image, 1, &shape)?.times(maps, false)?;
    products.pairs()?.reshape(&[&[items], &shape[1..]].concat())
}

/// The adjoint of [`to_coils`].
pub(super) fn from_coils<T: DynTensor>(images: T, maps: &T) -> Result<T> {
    let (items, shape) = (images.shape()[0], maps.shape());
    let maps = by_coil(maps.clone(), shape[1], &shape)?;
    let products = by_coil(images, shape[1], &shape)?.times(maps, true)?;
    products.map(|part| part.sum(1))?.pairs()?.reshape(&[&[items], &shape[2..]].concat())
}
