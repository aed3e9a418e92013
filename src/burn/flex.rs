//! The CPU engine on the tensors of Burn's Flex backend.

use burn::backend::{DispatchTensor, Flex, TensorMetadata};
use burn::tensor::{DType, Tensor, TensorData};
use burn_flex::FlexTensor;

use super::ops::serve_with;
use crate::tensor::{Request, Shared, Task};
use crate::{Real, Result};

pub(super) fn plan(
    request: Request<'_>,
    dtype: DType,
    clouds: Vec<DispatchTensor>,
) -> Result<Shared> {
    let primitive = |cloud| {
        Tensor::<1>::from_dispatch(cloud).try_into_primitive::<Flex>().expect("the device is Flex")
    };
    let clouds = Dense::new(clouds.into_iter().map(primitive));
    match dtype {
        DType::F32 => request.on_cpu::<f32>(&clouds.reals()),
        _ => request.on_cpu::<f64>(&clouds.reals()),
    }
}

fn run(task: &Task, inputs: Vec<FlexTensor>) -> FlexTensor {
    let (dtype, inputs, shape) = (inputs[0].dtype(), Dense::new(inputs), task.shape.clone());
    FlexTensor::from_data(match dtype {
        DType::F32 => TensorData::new(task.run_on_cpu::<f32>(&inputs.reals()), shape),
        _ => TensorData::new(task.run_on_cpu::<f64>(&inputs.reals()), shape),
    })
}

serve_with!(Flex, FlexTensor, run);

/// Tensors whose elements lie in order.
struct Dense(Vec<FlexTensor>);

impl Dense {
    fn new(tensors: impl IntoIterator<Item = FlexTensor>) -> Self {
        let dense = |tensor: FlexTensor| {
            if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() }
        };
        Self(tensors.into_iter().map(dense).collect())
    }

    fn reals<T: Real>(&self) -> Vec<&[T]> {
        fn reals<T: Real>(tensor: &FlexTensor) -> &[T] {
            match tensor.shape().num_elements() {
                0 => &[],
                len => {
                    &bytemuck::cast_slice(tensor.bytes())[tensor.layout().start_offset()..][..len]
                }
            }
        }
        self.0.iter().map(reals).collect()
    }
}
