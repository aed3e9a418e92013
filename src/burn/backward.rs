//! An autodiff node whose backward pass is a closure.

use std::fmt;
use std::sync::Arc;

use burn::backend::{
    Backend, BackendTensor, DispatchAutodiffContext, DispatchKindConversion, DispatchTensor, Flex,
};
use burn::tensor::Tensor;
use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::base::Checkpointer;
use burn_autodiff::checkpoint::strategy::{
    BalancedCheckpointing, CheckpointStrategy, NoCheckpointing,
};
use burn_autodiff::grads::Gradients;
use burn_autodiff::ops::{Backward, Ops, unary};

use super::planned::device_of;
use crate::Result;

#[derive(Clone)]
struct Closure(Arc<dyn Fn(DispatchTensor) -> DispatchTensor + Send + Sync>);

impl fmt::Debug for Closure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Closure")
    }
}

impl<B: Backend> Backward<B, 1> for Closure
where
    DispatchTensor: DispatchKindConversion<B>,
{
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        unary::<B, _>(ops.parents, ops.node, grads, |gradient| {
            let result = (self.0)(DispatchTensor::from_backend(BackendTensor::Float(gradient)));
            primitive::<B>(&result).expect("a gradient stays on its device")
        });
    }
}

fn primitive<B: Backend>(tensor: &DispatchTensor) -> Option<B::FloatTensorPrimitive>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    DispatchTensor::try_into_backend(tensor.clone()).ok().map(BackendTensor::float)
}

/// `None` unless `parent` is on backend `B`, with strategy `C`.
fn attach_on<B: Backend, C: CheckpointStrategy>(
    value: &DispatchTensor,
    parent: &DispatchTensor,
    closure: &Closure,
) -> Option<DispatchTensor>
where
    DispatchTensor: DispatchKindConversion<B> + DispatchKindConversion<Autodiff<B, C>>,
{
    let (value, parent) = (primitive::<B>(value)?, primitive::<Autodiff<B, C>>(parent)?);
    let prepared = Backward::<B, 1>::prepare::<C>(closure.clone(), [parent.into_parts().1]);
    let output = BackendTensor::<Autodiff<B, C>>::Float(prepared.compute_bound().stateless(value));
    Some(DispatchTensor::from_backend(output))
}

/// The untracked `value` as a function of the tracked `parent`.
pub(super) fn attach(
    value: DispatchTensor,
    parent: DispatchTensor,
    backward: impl Fn(DispatchTensor) -> DispatchTensor + Send + Sync + 'static,
) -> Result<DispatchTensor> {
    let closure = Closure(Arc::new(backward));
    let backends = [
        attach_on::<Flex, NoCheckpointing>,
        attach_on::<Flex, BalancedCheckpointing>,
        #[cfg(feature = "gpu")]
        attach_on::<burn_cubecl::Cube, NoCheckpointing>,
        #[cfg(feature = "gpu")]
        attach_on::<burn_cubecl::Cube, BalancedCheckpointing>,
    ];
    let attached = backends.iter().find_map(|attach| attach(&value, &parent, &closure));
    attached.ok_or_else(|| super::backends::unserved(&device_of(&value)))
}

/// `tensor` with autodiff on, if it is on for `model`.
pub(super) fn lifted(tensor: DispatchTensor, model: &DispatchTensor) -> DispatchTensor {
    match (tensor.autodiff, model.autodiff) {
        (DispatchAutodiffContext::Disabled, DispatchAutodiffContext::Enabled(strategy)) => {
            let tensor = Tensor::<1>::from_dispatch(tensor).autodiff();
            tensor.with_gradient_checkpointing_strategy(strategy).into_dispatch()
        }
        _ => tensor,
    }
}
