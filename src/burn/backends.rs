//! Pipelines on Burn's tensor primitives: Flex for the CPU, and CubeCL for GPUs.

use burn::backend::{DispatchTensor, Flex, TensorMetadata};
use burn::tensor::{DType, Device, Shape, Tensor, TensorData};
use burn_flex::FlexTensor;
use bytemuck::{cast_slice, cast_slice_mut};

#[cfg(feature = "gpu")]
use super::cube;
use super::planned::untracked;
use crate::engine::cpu::{Cpu, zeros};
use crate::engine::{Correlation, Engine};
use crate::plan::{Call, CloudShape, Job, Pipeline, Signature};
use crate::{Error, Real, Result};

/// A pipeline on whichever engine serves the device and dtype.
pub(super) enum AnyPipeline {
    Cpu32(Pipeline<Cpu<f32>>),
    Cpu64(Pipeline<Cpu<f64>>),
    #[cfg(feature = "gpu")]
    Gpu(Box<cube::GpuPipeline>),
}

macro_rules! on_any {
    ($any:expr, $pipeline:ident => $body:expr) => {
        match $any {
            AnyPipeline::Cpu32($pipeline) => $body,
            AnyPipeline::Cpu64($pipeline) => $body,
            #[cfg(feature = "gpu")]
            AnyPipeline::Gpu($pipeline) => $body,
        }
    };
}

/// What a pipeline is built from. `previous` has the same device and dtype.
pub(super) struct Request<'a> {
    pub job: &'a Job,
    pub shapes: &'a [CloudShape],
    pub clouds: &'a [DispatchTensor],
    pub previous: Option<&'a AnyPipeline>,
}

impl Request<'_> {
    /// The point arrays without their place in the autodiff graph. The rank in their type is unused.
    pub fn untracked(&self) -> impl Iterator<Item = Tensor<1>> {
        self.clouds.iter().map(untracked).map(Tensor::from_dispatch)
    }

    fn on_cpu<T: Real>(&self, previous: Option<&Pipeline<Cpu<T>>>) -> Result<Pipeline<Cpu<T>>> {
        let primitive =
            |cloud: Tensor<1>| cloud.try_into_primitive::<Flex>().expect("the device is Flex");
        let clouds: Vec<_> = self.untracked().map(|cloud| Dense::new(primitive(cloud))).collect();
        let coordinates: Vec<_> = clouds.iter().map(Dense::reals).collect();
        let engine = previous.map_or_else(Cpu::new, |previous| previous.engine().clone());
        Pipeline::new(engine, self.job, self.shapes, &coordinates, previous)
    }
}

pub(super) fn unserved(device: &Device) -> Error {
    let expected = "Flex, or a GPU whose feature is enabled on cube-nufft".into();
    Error::Device { what: "input", expected, found: format!("{device:?}") }
}

impl AnyPipeline {
    /// `dtype` is `F32` or `F64`.
    pub fn new(request: &Request<'_>, device: &Device, dtype: DType) -> Result<Self> {
        if *device == Device::flex() {
            return match (request.previous, dtype) {
                (Some(Self::Cpu32(previous)), _) => request.on_cpu(Some(previous)).map(Self::Cpu32),
                (Some(Self::Cpu64(previous)), _) => request.on_cpu(Some(previous)).map(Self::Cpu64),
                (_, DType::F32) => request.on_cpu(None).map(Self::Cpu32),
                _ => request.on_cpu(None).map(Self::Cpu64),
            };
        }
        #[cfg(feature = "gpu")]
        if let Some(pipeline) = cube::pipeline(request, device, dtype) {
            return pipeline.map(Box::new).map(Self::Gpu);
        }
        Err(unserved(device))
    }

    pub fn signature(&self) -> &Signature {
        on_any!(self, pipeline => pipeline.signature())
    }

    pub fn output_len(&self, call: Call, vectors: usize) -> Result<usize> {
        on_any!(self, pipeline => pipeline.output_len(call, vectors))
    }

    pub fn fuses_gradient(&self) -> bool {
        #[cfg(feature = "gpu")]
        if let Self::Gpu(pipeline) = self {
            return pipeline.fuses_gradient();
        }
        false
    }

    pub fn run_flex(
        &self,
        call: Call,
        vectors: usize,
        values: FlexTensor,
        shape: Shape,
    ) -> FlexTensor {
        fn run<T: Real + burn::tensor::Element>(
            pipeline: &Pipeline<Cpu<T>>,
            call: Call,
            vectors: usize,
            values: &Dense,
            shape: Shape,
        ) -> FlexTensor {
            filled(shape, |output: &mut [T]| {
                pipeline.run(call, vectors, cast_slice(values.reals::<T>()), cast_slice_mut(output))
            })
        }
        match self {
            Self::Cpu32(pipeline) => run(pipeline, call, vectors, &Dense::new(values), shape),
            Self::Cpu64(pipeline) => run(pipeline, call, vectors, &Dense::new(values), shape),
            #[cfg(feature = "gpu")]
            Self::Gpu(_) => unreachable!("devices are checked before an op is called"),
        }
    }
}

pub(super) fn correlate_flex(
    product: &Correlation,
    weights: FlexTensor,
    slopes: &[FlexTensor],
    shape: Shape,
) -> FlexTensor {
    fn run<T: Real + burn::tensor::Element>(
        product: &Correlation,
        weights: &Dense,
        slopes: &[Dense],
        shape: Shape,
    ) -> FlexTensor {
        let slopes: Vec<_> = slopes.iter().map(|slope| cast_slice(slope.reals::<T>())).collect();
        filled(shape, |output| {
            Cpu::<T>::new().correlate(product, cast_slice(weights.reals::<T>()), &slopes, output)
        })
    }
    let slopes: Vec<_> = slopes.iter().cloned().map(Dense::new).collect();
    match weights.dtype() {
        DType::F32 => run::<f32>(product, &Dense::new(weights), &slopes, shape),
        _ => run::<f64>(product, &Dense::new(weights), &slopes, shape),
    }
}

fn filled<T: Real + burn::tensor::Element>(
    shape: Shape,
    fill: impl FnOnce(&mut [T]),
) -> FlexTensor {
    let mut output = zeros(shape.num_elements());
    fill(&mut output);
    FlexTensor::from_data(TensorData::new(output, shape))
}

/// A tensor whose elements lie in order.
struct Dense(FlexTensor);

impl Dense {
    fn new(tensor: FlexTensor) -> Self {
        Self(if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() })
    }

    fn reals<T: Real>(&self) -> &[T] {
        match self.0.shape().num_elements() {
            0 => &[],
            len => &cast_slice(self.0.bytes())[self.0.layout().start_offset()..][..len],
        }
    }
}
