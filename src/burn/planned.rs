//! A pipeline with its device and dtype, behind checks of tensor arguments.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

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

pub(super) fn device_of(tensor: &DispatchTensor) -> Device {
    Device::new(tensor.device()).without_autodiff()
}

/// The same values, with autodiff off.
pub(super) fn untracked(tensor: &DispatchTensor) -> DispatchTensor {
    Tensor::<1>::from_dispatch(tensor.clone()).without_autodiff().into_dispatch()
}

pub(super) fn typed<const R: usize>(tensor: DispatchTensor) -> Result<Tensor<R>> {
    check_rank(&tensor.shape(), R)?;
    Ok(Tensor::from_dispatch(tensor))
}

fn check_rank(shape: &[usize], rank: usize) -> Result<()> {
    if shape.len() == rank {
        return Ok(());
    }
    let expected = format!("rank {}, for shape {shape:?}", shape.len());
    Err(Error::shape("the result's type", expected, format!("rank {rank}")))
}

/// Refuses all but `f32` and `f64`, and those if the device lacks them.
pub(super) fn check_dtype(what: &'static str, tensor: &DispatchTensor) -> Result<()> {
    let (device, dtype) = (device_of(tensor), tensor.dtype());
    let usable = |dtype: &DType| device.supports_dtype(*dtype);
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
        let expected = format!("{}, as the other tensors have", dtype.name());
        return Err(Error::DType { what, expected, found: tensor.dtype().name().into() });
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub(super) struct Planned {
    shared: Arc<Shared>,
    clouds: Vec<DispatchTensor>,
    /// Whether autodiff tracks any of the point arrays.
    tracked: bool,
    /// Plans of other jobs on these points or earlier ones, kept for their tables.
    relatives: Arc<Mutex<Vec<Arc<Shared>>>>,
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
        check_dtype(what, model)?;
        Self::build(job, clouds, device_of(model), model.dtype(), None)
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
        .map(|planned| Self { relatives: self.relatives.clone(), ..planned })
    }

    /// A plan for another job on the same points.
    pub fn with_job(&self, job: Job) -> Result<Self> {
        let relatives = || self.relatives.lock().unwrap_or_else(PoisonError::into_inner);
        let known = relatives().iter().find(|relative| relative.job == job).cloned();
        let Shared { device, dtype, .. } = &*self.shared;
        let planned =
            Self::build(job, self.clouds.clone(), device.clone(), *dtype, known.as_deref())?;
        if known.is_none() {
            relatives().push(planned.shared.clone());
        }
        Ok(planned)
    }

    pub fn detached(&self) -> Self {
        let clouds = self.clouds.iter().map(untracked).collect();
        Self { clouds, tracked: false, ..self.clone() }
    }

    pub fn job(&self) -> &Job {
        &self.shared.job
    }

    pub fn clouds(&self) -> &[DispatchTensor] {
        &self.clouds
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
        Ok(Self {
            shared: Arc::new(Shared { job, clouds: shapes, pipeline, device, dtype }),
            tracked: clouds.iter().any(is_tracked),
            clouds,
            relatives: Arc::default(),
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
        self.apply_ranked(direction, values.into_dispatch(), Some(O)).map(Tensor::from_dispatch)
    }

    /// Refuses a result that would not have `rank` axes.
    pub fn apply_ranked(
        &self,
        direction: Direction,
        mut values: DispatchTensor,
        rank: Option<usize>,
    ) -> Result<DispatchTensor> {
        let (call, pipeline) = (Call::from(direction), &self.shared.pipeline);
        self.shared.accepts("values", &values)?;
        let batch = pipeline.signature().batch_axes(call.sides()[0], &values.shape())?;
        let operation = Operation { plan: self.shared.clone(), call, batch };
        rank.map_or(Ok(()), |rank| check_rank(&operation.output_shape(), rank))?;
        let vectors = bounded("vectors in a batch", &operation.batch, 1 << 40)?;
        pipeline.output_len(call, vectors)?;
        if self.tracked {
            self.check_differentiable(&values, vectors)?;
        }

        let whole = operation.shape(call.sides()[0]);
        if values.shape() != whole {
            pipeline.output_len(direction.reversed().into(), vectors)?;
            let one_item = [&[1], &whole[1..]].concat();
            values =
                Dispatch::float_expand(Dispatch::float_reshape(values, one_item.into()), whole);
        }
        Ok(match (self.clouds.first(), self.clouds.last()) {
            (Some(points), Some(targets)) if self.tracked => {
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
        check_strategies("values", self.clouds.iter().chain([values]))
    }
}
