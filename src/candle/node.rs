//! A place in candle's graph for a result that has been computed already.

use std::sync::{Mutex, PoisonError};

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, CudaStorage, CustomOp3, Layout, Result, Shape, Storage, Tensor};

use crate::Error;
use crate::tensor::{Backward, DynTensor, Parent};

struct Node {
    /// Until the forward pass takes it.
    result: Mutex<Option<Storage>>,
    shape: Shape,
    backward: Vec<Backward<Tensor>>,
}

/// `result` as a function of up to three tracked parents.
pub(super) fn attach(
    result: Storage,
    shape: &[usize],
    parents: Vec<Parent<Tensor>>,
) -> Result<Tensor> {
    if parents.is_empty() {
        return Ok(Tensor::from_storage(result, shape, BackpropOp::none(), false));
    }
    let [first, second, third] =
        [0, 1, 2].map(|index| parents[index % parents.len()].tensor.clone());
    let backward = parents.into_iter().map(|parent| parent.backward).collect();
    first.apply_op3(
        &second,
        &third,
        Node { result: Mutex::new(Some(result)), shape: shape.into(), backward },
    )
}

/// A copy of `value` as a function of `parent`.
pub(super) fn attach_copy(value: &Tensor, parent: Parent<Tensor>) -> Result<Tensor> {
    let layout = value.layout();
    let dense = if layout.contiguous_offsets().is_some_and(|(start, _)| start == 0) {
        value.clone()
    } else {
        value.force_contiguous()?
    };
    let storage = dense.storage_and_layout().0.try_clone(dense.layout())?;
    attach(storage, value.dims(), vec![parent])
}

impl Node {
    fn take(&self) -> Option<Storage> {
        self.result.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl CustomOp3 for Node {
    fn name(&self) -> &'static str {
        "nufft"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let Some(Storage::Cpu(result)) = self.take() else {
            unreachable!("it is on the parents' device")
        };
        Ok((result, self.shape.clone()))
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let Some(Storage::Cuda(result)) = self.take() else {
            unreachable!("it is on the parents' device")
        };
        Ok((result, self.shape.clone()))
    }

    fn bwd(
        &self,
        first: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        upstream: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let gradient = |index: usize| {
            let gradient = |backward: &Backward<Tensor>| {
                let gradient = backward(upstream.clone())?;
                if Tensor::differentiates_twice() {
                    return Ok(gradient);
                }
                // Candle would go on to give a second derivative that lacks terms.
                let (expected, found) = ("CANDLE_GRAD_DO_NOT_DETACH=1 in the environment", "none");
                let refuse = move |_| Err(Error::value("a second derivative", expected, found));
                attach_copy(&gradient, Parent::new(first, refuse))
            };
            self.backward.get(index).map(gradient).transpose()
        };
        Ok((gradient(0)?, gradient(1)?, gradient(2)?))
    }
}
