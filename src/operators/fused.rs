//! The steps that take most of a reconstruction's time, each as one function.
//!
//! Arguments have been checked. Images and samples have all the batch's items; points, maps and
//! spectra have as many, or one.

use crate::tensor::{DynTensor, Parts, Transform};
use crate::{FftOptions, Order, Result, Sign};

/// Type 2 of `image[items, N.., 2]` times `maps[items, coils, N.., 2]`.
pub(super) fn sense_forward<T: DynTensor>(plan: &T::Plan, image: T, maps: &T) -> Result<T> {
    plan.to_points(to_coils(image, maps)?)
}

/// Type 1 of `samples[items, coils, M, 2]`, times the maps' conjugates, summed over coils.
pub(super) fn sense_adjoint<T: DynTensor>(plan: &T::Plan, samples: T, maps: &T) -> Result<T> {
    from_coils(plan.to_grid(samples)?, maps)
}

/// Convolves `image[items, N.., 2]`, coil by coil if there are maps, with the kernel whose unscaled
/// inverse FFT is applied to the real `spectrum[items, L..]`. With no maps the image may have more
/// batch axes. `order` is the image's; the spectrum is in FFT order.
pub(super) fn toeplitz<T: DynTensor>(
    image: T,
    maps: Option<&T>,
    spectrum: &T,
    order: Order,
) -> Result<T> {
    let mut values = match maps {
        Some(maps) => to_coils(image, maps)?,
        None => image,
    };
    let (shape, lengths) = (values.shape(), spectrum.shape());
    let first = shape.len() - lengths.len();
    let axes: Vec<_> = (first..shape.len() - 1).collect();
    let length = |axis: usize| lengths[1 + axis - first];
    // How many values lie before the padding. A convolution does not care where its input starts.
    let head = |axis: usize| match order {
        Order::Centered => shape[axis],
        Order::Fft => shape[axis].div_ceil(2),
    };

    for &axis in axes.iter().filter(|&&axis| length(axis) > shape[axis]) {
        let mut gap = values.shape();
        gap[axis] = length(axis) - shape[axis];
        let gap = values.zeros(&gap)?;
        values = rejoin(values, axis, head(axis), Some(gap), shape[axis] - head(axis))?;
    }
    let (padded, cells) = (values.shape(), lengths[1..].iter().product());
    let filtered = values
        .fft(&axes, FftOptions::new())?
        .reshape(&[shape[0], shape[1..first].iter().product(), cells, 2])?
        .mul(spectrum.clone().reshape(&[lengths[0], 1, cells, 1])?)?;
    values = filtered.reshape(&padded)?.fft(&axes, FftOptions::new().sign(Sign::Plus))?;
    for &axis in &axes {
        values = rejoin(values, axis, head(axis), None, shape[axis] - head(axis))?;
    }
    match maps {
        Some(maps) => from_coils(values, maps),
        None => Ok(values),
    }
}

/// The first `head` and last `tail` values along `axis`, with `middle` between them.
fn rejoin<T: DynTensor>(
    values: T,
    axis: usize,
    head: usize,
    middle: Option<T>,
    tail: usize,
) -> Result<T> {
    let start = values.shape()[axis] - tail;
    let tail = (tail > 0).then(|| values.clone().narrow(axis, start, tail)).transpose()?;
    let parts = [Some(values.narrow(axis, 0, head)?), middle, tail];
    T::concat(parts.into_iter().flatten().collect(), axis)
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
