//! The backend extension. Each op is a whole task, so fusion sees one node.

use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Dispatch, DispatchTensor, backend_extension};

use crate::tensor::Task;

#[backend_extension(Cube: cfg(feature = "gpu"), Flex, Fusion: cfg(feature = "gpu"))]
pub(super) trait NufftOps: Backend {
    #[fusion(dtype = values, shape = burn::tensor::Shape::from(task.shape.clone()))]
    fn nufft(values: FloatTensor<Self>, task: Task) -> FloatTensor<Self>;

    /// Only the first `inputs` count.
    #[fusion(dtype = first, shape = burn::tensor::Shape::from(task.shape.clone()))]
    fn nufft_of_several(
        first: FloatTensor<Self>,
        second: FloatTensor<Self>,
        third: FloatTensor<Self>,
        fourth: FloatTensor<Self>,
        inputs: usize,
        task: Task,
    ) -> FloatTensor<Self>;
}

/// Runs `task` on one to four inputs that have autodiff off.
pub(super) fn run(task: Task, mut inputs: Vec<DispatchTensor>) -> DispatchTensor {
    #[cfg(feature = "remote")]
    if let Some(device) = super::remote::client::device_of(&inputs[0]) {
        return super::remote::client::run(&device, task, inputs);
    }
    if inputs.len() == 1 {
        return Dispatch::nufft(inputs.remove(0), task);
    }
    let [first, second, third, fourth] =
        [0, 1, 2, 3].map(|index| inputs[index % inputs.len()].clone());
    Dispatch::nufft_of_several(first, second, third, fourth, inputs.len(), task)
}

/// Implements the extension with `run(task, inputs)`.
macro_rules! serve_with {
    ($backend:ty, $tensor:ty, $run:ident) => {
        impl $crate::burn::ops::NufftOps for $backend {
            fn nufft(values: $tensor, task: Task) -> $tensor {
                $run(&task, vec![values])
            }

            fn nufft_of_several(
                first: $tensor,
                second: $tensor,
                third: $tensor,
                fourth: $tensor,
                inputs: usize,
                task: Task,
            ) -> $tensor {
                $run(&task, [first, second, third, fourth].into_iter().take(inputs).collect())
            }
        }
    };
}

pub(super) use serve_with;
