//! The GPU engine on the buffers of Burn's CubeCL backend.

use burn::backend::DispatchDevice;
use burn::tensor::{DType, Device, Shape, Tensor};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{Cube, CubeBackend};
use cube_nufft_kernels::{Launcher, Precision};
use cubecl::prelude::Client;
use cubecl::server::Handle;

use super::backends::{AnyPipeline, Request};
use super::ops::{NufftOps, Operation};
use crate::Result;
use crate::engine::gpu::{Gpu, Rows};
use crate::engine::{Correlation, Engine};
use crate::plan::Pipeline;

pub(super) type GpuPipeline = Pipeline<Gpu<Client>>;

fn engine(launcher: Client, dtype: DType) -> Gpu<Client> {
    Gpu { launcher, precision: if dtype == DType::F32 { Precision::F32 } else { Precision::F64 } }
}

/// None if `device` is not one of CubeCL's.
pub(super) fn pipeline(
    request: &Request<'_>,
    device: &Device,
    dtype: DType,
) -> Option<Result<GpuPipeline>> {
    let device = device.clone().without_autodiff();
    let DispatchDevice::Cube(device) = device.as_dispatch() else { return None };
    // This waits for Burn to queue the kernels that make the points, and not for them to run.
    let resolve = |cloud: Tensor<1>| {
        let lazy = cloud.try_into_primitive::<Cube>().expect("the device is CubeCL's");
        rows(lazy.client.clone().resolve_tensor_float::<CubeBackend>(lazy))
    };
    let clouds: Vec<_> = request.untracked().map(resolve).collect();
    let previous = match request.previous {
        Some(AnyPipeline::Gpu(previous)) => Some(&**previous),
        _ => None,
    };
    let coordinates: Vec<_> = clouds.iter().collect();
    Some(Pipeline::new(
        engine(device.client(), dtype),
        request.job,
        request.shapes,
        &coordinates,
        previous,
    ))
}

/// The rows along the last axis, copied only if they are not evenly spaced. On CUDA, Burn pads
/// short rows to 16 bytes.
fn rows(tensor: CubeTensor) -> Rows<Handle> {
    let (shape, strides) = (tensor.meta.shape(), tensor.meta.strides());
    let (row, rank) = (shape[shape.num_dims() - 1], shape.num_dims());
    let spaced = |stride: usize| {
        let expected = |axis: usize| stride * shape[axis + 1..rank - 1].iter().product::<usize>();
        strides[rank - 1] == 1
            && (0..rank - 1).all(|axis| shape[axis] == 1 || strides[axis] == expected(axis))
    };
    if shape.contains(&0) {
        Rows { buffer: tensor.handle, stride: row }
    } else if spaced(4) {
        Rows { buffer: tensor.handle, stride: 4 }
    } else {
        Rows { buffer: into_contiguous(tensor).handle, stride: row }
    }
}

/// A new tensor of `shape`, with the dtype and device of `like`, whose rows `fill` writes.
fn filled(like: &CubeTensor, shape: Shape, fill: impl FnOnce(&mut Rows<Handle>)) -> CubeTensor {
    let buffer = like.client.allocate(shape.num_elements() * like.dtype.size());
    let mut output = Rows { buffer, stride: shape[shape.num_dims() - 1] };
    fill(&mut output);
    CubeTensor::new_contiguous(
        like.client.clone(),
        like.device.clone(),
        shape,
        output.buffer,
        like.dtype,
    )
}

fn on_gpu(operation: &Operation) -> &GpuPipeline {
    match &operation.plan.pipeline {
        AnyPipeline::Gpu(pipeline) => pipeline,
        _ => unreachable!("devices are checked before an op is called"),
    }
}

impl NufftOps for CubeBackend {
    fn nufft(values: CubeTensor, operation: Operation) -> CubeTensor {
        filled(&values, operation.output_shape(), |output| {
            on_gpu(&operation).run(
                operation.call,
                operation.vectors(),
                &rows(values.clone()),
                output,
            );
        })
    }

    fn nufft_correlate(
        weights: CubeTensor,
        first: CubeTensor,
        second: CubeTensor,
        third: CubeTensor,
        product: Correlation,
        shape: Shape,
    ) -> CubeTensor {
        let slopes = [first, second, third]
            .map(|slope| Rows { buffer: into_contiguous(slope).handle, stride: 2 });
        let slopes = &slopes.each_ref()[..product.factors.len()];
        let engine = engine(weights.client.clone(), weights.dtype);
        filled(&weights, shape, |output| {
            engine.correlate(&product, &rows(weights.clone()), slopes, output)
        })
    }

    fn nufft_point_gradient(
        modes: CubeTensor,
        values: CubeTensor,
        operation: Operation,
        shape: Shape,
    ) -> CubeTensor {
        filled(&modes, shape, |output| {
            on_gpu(&operation).point_gradient(
                operation.vectors(),
                &rows(modes.clone()),
                &rows(values),
                output,
            );
        })
    }
}
