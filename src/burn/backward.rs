//! An autodiff node whose backward passes are closures.

use std::fmt;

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
use burn_autodiff::ops::{Backward, Ops};

use super::AnyTensor;
use super::checks::{device_of, unserved};
use crate::Result;
use crate::tensor::{self, Parent};

/// One for each parent.
struct Closures(Vec<tensor::Backward<AnyTensor>>);

impl fmt::Debug for Closures {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Closures")
    }
}

impl<B: Backend, const N: usize> Backward<B, N> for Closures
where
    DispatchTensor: DispatchKindConversion<B>,
{
    type State = ();

    fn backward(self, ops: Ops<(), N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let upstream = BackendTensor::<B>::Float(grads.consume::<B>(&ops.node));
        let upstream = AnyTensor(DispatchTensor::from_backend(upstream));
        for (parent, backward) in ops.parents.iter().zip(self.0) {
            if let Some(parent) = parent {
                let gradient =
                    backward(upstream.clone()).expect("the forward pass has checked as much");
                grads.register::<B>(
                    parent.id,
                    primitive::<B>(&gradient.0).expect("it stays on its device"),
                );
            }
        }
    }
}

fn primitive<B: Backend>(tensor: &DispatchTensor) -> Option<B::FloatTensorPrimitive>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    DispatchTensor::try_into_backend(tensor.clone()).ok().map(BackendTensor::float)
}

/// `None` unless the parents are on backend `B`, with strategy `C`.
fn attach_on<B: Backend, C: CheckpointStrategy>(
    value: &AnyTensor,
    parents: &[Parent<AnyTensor>],
) -> Option<AnyTensor>
where
    DispatchTensor: DispatchKindConversion<B> + DispatchKindConversion<Autodiff<B, C>>,
{
    let value = primitive::<B>(&value.0)?;
    let node =
        |index: usize| Some(primitive::<Autodiff<B, C>>(&parents[index].tensor.0)?.into_parts().1);
    let closures = Closures(parents.iter().map(|parent| parent.backward.clone()).collect());
    // No parent may be repeated as padding: Burn shares a parameter's gradient between devices only
    // once a part has come for each time that it is listed.
    let output = match parents.len() {
        1 => closures.prepare::<C>([node(0)?]).compute_bound().stateless(value),
        2 => closures.prepare::<C>([node(0)?, node(1)?]).compute_bound().stateless(value),
        _ => closures.prepare::<C>([node(0)?, node(1)?, node(2)?]).compute_bound().stateless(value),
    };
    let output = BackendTensor::<Autodiff<B, C>>::Float(output);
    Some(AnyTensor(DispatchTensor::from_backend(output)))
}

/// The untracked `value` as a function of one to three tracked `parents`.
pub(super) fn attach(value: AnyTensor, parents: Vec<Parent<AnyTensor>>) -> Result<AnyTensor> {
    let backends = [
        attach_on::<Flex, NoCheckpointing>,
        attach_on::<Flex, BalancedCheckpointing>,
        #[cfg(feature = "gpu")]
        attach_on::<burn_cubecl::Cube, NoCheckpointing>,
        #[cfg(feature = "gpu")]
        attach_on::<burn_cubecl::Cube, BalancedCheckpointing>,
        #[cfg(feature = "remote")]
        attach_on::<burn::backend::Remote, NoCheckpointing>,
        #[cfg(feature = "remote")]
        attach_on::<burn::backend::Remote, BalancedCheckpointing>,
    ];
    let attached = backends.iter().find_map(|attach| attach(&value, &parents));
    attached.ok_or_else(|| unserved(&device_of(&value.0)))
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
