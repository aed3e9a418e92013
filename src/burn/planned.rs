//! A pipeline with its device and dtype, behind checks of tensor arguments.

use std::fmt;
use std::sync::Arc;

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchAutodiffContext, DispatchTensor, TensorMetadata};
use burn::tensor::{DType, Device, Tensor};

use super::backends::{AnyPipeline, Request};
use super::ops::{NufftOps, Operation};
use crate::engine::{Direction, MAX_INDEXED};
use crate::error::bounded;
use crate::plan::{Call, CloudShape, Job};
use crate::recipe::Arithmetic;
use crate::{Error, Result};

/// What ops hold on to. It has no tensors, so a queued op keeps no autodiff graph alive.
pub(super) struct Shared {
    pub job: Job,
    pub clouds: Vec<CloudShape>,
    pub pipeline: AnyPipeline,
    device: Device,
    dtype: DType,
}

impl fmt::Debug for Shared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}, {:?}, {:?}, {:?}", self.job, self.clouds, self.dtype, self.device)
    }
}

impl Shared {
    fn accepts(&self, what: &'static str, tensor: &DispatchTensor) -> Result<()> {
        check_alike(what, tensor, &self.device, self.dtype)
    }
}

fn device_of(tensor: &DispatchTensor) -> Device {
    Device::new(tensor.device()).without_autodiff()
}

fn check_alike(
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
        let expected = format!("{}, as the points have", dtype.name());
        return Err(Error::DType { what, expected, found: tensor.dtype().name().into() });
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub(super) struct Planned {
    shared: Arc<Shared>,
    /// The point arrays, if autodiff tracks any of them.
    tracked: Vec<DispatchTensor>,
}

impl Planned {
    /// Plans for the device and dtype of the first point array.
    pub fn new(job: Job, clouds: Vec<DispatchTensor>) -> Result<Self> {
        Self::like("points", &clouds[0].clone(), job, clouds)
    }

    /// Plans for the device and dtype of `model`.
    pub fn like(
        what: &'static str,
        model: &DispatchTensor,
        job: Job,
        clouds: Vec<DispatchTensor>,
    ) -> Result<Self> {
        let (device, dtype) = (device_of(model), model.dtype());
        let usable = |dtype: &DType| device.supports_dtype(*dtype);
        let usable: Vec<_> = [DType::F32, DType::F64].into_iter().filter(usable).collect();
        if !usable.contains(&dtype) {
            let names: Vec<_> = usable.iter().map(DType::name).collect();
            let expected = format!("{} on {device:?}", names.join(" or "));
            return Err(Error::DType { what, expected, found: dtype.name().into() });
        }
        Self::build(job, clouds, device, dtype, None)
    }

    pub fn renewed(&self, clouds: Vec<DispatchTensor>) -> Result<Self> {
        let previous = &*self.shared;
        Self::build(
            previous.job.clone(),
            clouds,
            previous.device.clone(),
            previous.dtype,
            Some(previous),
        )
    }

    fn build(
        job: Job,
        clouds: Vec<DispatchTensor>,
        device: Device,
        dtype: DType,
        previous: Option<&Shared>,
    ) -> Result<Self> {
        for (cloud, what) in clouds.iter().zip(Job::CLOUDS) {
            check_alike(what, cloud, &device, dtype)?;
        }
        let shapes: Vec<_> = clouds.iter().map(|cloud| cloud.shape()).collect();
        let shapes: Vec<&[usize]> = shapes.iter().map(|shape| &shape[..]).collect();
        let shapes = job.clouds(&shapes, previous.map(|previous| previous.clouds[0].dims))?;
        let previous = previous.map(|previous| &previous.pipeline);
        let request = Request { job: &job, shapes: &shapes, clouds: &clouds, previous };
        let pipeline = AnyPipeline::new(&request, &device, dtype)?;

        let is_tracked =
            |cloud: &DispatchTensor| Tensor::<1>::from_dispatch(cloud.clone()).is_tracked();
        let tracked = if clouds.iter().any(is_tracked) { clouds } else { Vec::new() };
        Ok(Self {
            shared: Arc::new(Shared { job, clouds: shapes, pipeline, device, dtype }),
            tracked,
        })
    }

    pub fn serves(&self, job: &Job, values: &DispatchTensor) -> bool {
        self.shared.job == *job
            && self.shared.dtype == values.dtype()
            && self.shared.device == device_of(values)
    }

    pub fn arithmetic(&self) -> Arithmetic {
        if self.shared.dtype == DType::F32 { Arithmetic::F32 } else { Arithmetic::F64 }
    }

    pub fn apply<const I: usize, const O: usize>(
        &self,
        direction: Direction,
        values: Tensor<I>,
    ) -> Result<Tensor<O>> {
        self.apply_ranked(direction, values.into_dispatch(), O).map(Tensor::from_dispatch)
    }

    fn apply_ranked(
        &self,
        direction: Direction,
        mut values: DispatchTensor,
        rank: usize,
    ) -> Result<DispatchTensor> {
        let (call, pipeline) = (Call::from(direction), &self.shared.pipeline);
        self.shared.accepts("values", &values)?;
        let batch = pipeline.signature().batch_axes(call.sides()[0], &values.shape())?;
        let operation = Operation { plan: self.shared.clone(), call, batch };
        let output = operation.output_shape();
        if output.num_dims() != rank {
            let expected = format!("rank {}, for shape {:?}", output.num_dims(), &output[..]);
            return Err(Error::shape("the result's type", expected, format!("rank {rank}")));
        }
        let vectors = bounded("vectors in a batch", &operation.batch, 1 << 40)?;
        pipeline.output_len(call, vectors)?;
        if !self.tracked.is_empty() {
            self.check_differentiable(&values, vectors)?;
        }

        let whole = operation.shape(call.sides()[0]);
        if values.shape() != whole {
            pipeline.output_len(direction.reversed().into(), vectors)?;
            let one_item = [&[1], &whole[1..]].concat();
            values =
                Dispatch::float_expand(Dispatch::float_reshape(values, one_item.into()), whole);
        }
        Ok(match (self.tracked.first(), self.tracked.last()) {
            (Some(points), Some(targets)) => {
                Dispatch::nufft_at(values, points.clone(), targets.clone(), operation)
            }
            _ => Dispatch::nufft(values, operation),
        })
    }

    /// Refuses now what the backward pass could only panic over.
    fn check_differentiable(&self, values: &DispatchTensor, vectors: usize) -> Result<()> {
        for cloud in &self.shared.clouds {
            bounded("values at tracked points", &[vectors, cloud.count], MAX_INDEXED)?;
        }
        let contexts = self.tracked.iter().chain([values]).map(|tensor| tensor.autodiff);
        let enabled: Vec<_> =
            contexts.filter(|&context| context != DispatchAutodiffContext::Disabled).collect();
        match enabled.windows(2).find(|pair| pair[0] != pair[1]) {
            Some([expected, found]) => Err(Error::Device {
                what: "values",
                expected: format!("with autodiff {expected:?}, as the points have"),
                found: format!("{found:?}"),
            }),
            _ => Ok(()),
        }
    }
}
