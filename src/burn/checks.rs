//! Checks of the rank, dtype, device and autodiff settings of tensors.

use burn::backend::{DispatchAutodiffContext, DispatchTensor, TensorMetadata};
use burn::tensor::{DType, Device, Tensor};

use crate::{Error, Result};

pub(super) fn unserved(device: &Device) -> Error {
    let expected = "Flex, or a GPU or remote server whose feature is enabled on cube-nufft".into();
    Error::Device { what: "input", expected, found: format!("{device:?}") }
}

pub(super) fn device_of(tensor: &DispatchTensor) -> Device {
    Device::new(tensor.device()).without_autodiff()
}

/// The same values, with autodiff off.
pub(super) fn untracked(tensor: &DispatchTensor) -> DispatchTensor {
    Tensor::<1>::from_dispatch(tensor.clone()).without_autodiff().into_dispatch()
}

pub(super) fn typed<const R: usize>(tensor: DispatchTensor) -> Result<Tensor<R>> {
    let shape = tensor.shape().to_vec();
    if shape.len() == R {
        return Ok(Tensor::from_dispatch(tensor));
    }
    let expected = format!("rank {}, for shape {shape:?}", shape.len());
    Err(Error::shape("the result's type", expected, format!("rank {R}")))
}

/// A remote server checks for itself when it plans: Burn would wait for its answer here, and panic
/// if it is lost.
pub(super) fn may_have(device: &Device, dtype: DType) -> bool {
    #[cfg(feature = "remote")]
    if let burn::backend::DispatchDevice::Remote(_) = device.as_dispatch() {
        return true;
    }
    device.supports_dtype(dtype)
}

/// Refuses all but `f32` and `f64`, and those if the device lacks them.
pub(super) fn check_dtype(what: &'static str, tensor: &DispatchTensor) -> Result<()> {
    let (device, dtype) = (device_of(tensor), tensor.dtype());
    let usable = |dtype: &DType| may_have(&device, *dtype);
    let usable: Vec<_> = [DType::F32, DType::F64].into_iter().filter(usable).collect();
    if usable.contains(&dtype) {
        return Ok(());
    }
    let names: Vec<_> = usable.iter().map(DType::name).collect();
    let expected = format!("{} on {device:?}", names.join(" or "));
    Err(Error::DType { what, expected, found: dtype.name().into() })
}

/// Refuses tensors that checkpoint their gradients in different ways, which Burn would panic over.
pub(super) fn check_strategies<'a>(
    what: &'static str,
    tensors: impl IntoIterator<Item = &'a DispatchTensor>,
) -> Result<()> {
    let contexts = tensors.into_iter().map(|tensor| tensor.autodiff);
    let mut enabled = contexts.filter(|&context| context != DispatchAutodiffContext::Disabled);
    let Some(first) = enabled.next() else { return Ok(()) };
    enabled.find(|&context| context != first).map_or(Ok(()), |found| {
        let expected = format!("with autodiff {first:?}, as the other tensors have");
        Err(Error::Device { what, expected, found: format!("{found:?}") })
    })
}

pub(super) fn check_alike(
    what: &'static str,
    tensor: &DispatchTensor,
    device: &Device,
    dtype: DType,
) -> Result<()> {
    if device_of(tensor) != *device {
        let (expected, found) = (format!("{device:?}"), format!("{:?}", device_of(tensor)));
        return Err(Error::Device { what, expected, found });
    }
    if tensor.dtype() != dtype {
        return Err(Error::unlike(what, dtype.name(), tensor.dtype().name()));
    }
    Ok(())
}
