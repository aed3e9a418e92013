//! The backward pass: the adjoint on the same plan for values, and the shared rule for points.

use std::marker::PhantomData;

use burn::backend::TensorMetadata;
use burn::backend::tensor::FloatTensor;
use burn::tensor::Slice;
use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::base::Checkpointer;
use burn_autodiff::checkpoint::strategy::CheckpointStrategy;
use burn_autodiff::grads::Gradients;
use burn_autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};

use super::ops::{NufftOps, Operation};
use crate::engine::Correlation;
use crate::gradient::{self, Operations, Side};
use crate::plan::Call;

#[derive(Debug)]
struct Transposed;

#[derive(Clone, Debug)]
struct State<B: NufftOps> {
    operation: Operation,
    /// The input, then the plan's point arrays; empty unless one of those is tracked.
    saved: Vec<FloatTensor<B>>,
}

/// Parents are the values, then any point arrays.
impl<B: NufftOps, const N: usize> Backward<B, N> for Transposed {
    type State = State<B>;

    fn backward(self, ops: Ops<State<B>, N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let State { operation, saved } = ops.state;
        let upstream = grads.consume::<B>(&ops.node);
        let on_plan = OnPlan::<B>(&operation, PhantomData);
        if let [input, clouds @ ..] = &saved[..] {
            let side = |side: usize| Side {
                values: if side == operation.call.sides()[0] { input } else { &upstream }.clone(),
                points: clouds.get(side).cloned(),
            };
            let (plan, sides) = (&operation.plan, [side(0), side(1)]);
            for (near, (parent, &cloud)) in ops.parents[1..].iter().zip(&plan.clouds).enumerate() {
                if let Some(parent) = parent {
                    let gradient = gradient::by_points(
                        &on_plan,
                        &plan.job,
                        &sides,
                        near,
                        cloud,
                        operation.vectors(),
                    );
                    grads.register::<B>(parent.id, gradient);
                }
            }
        }
        if let Some(parent) = &ops.parents[0] {
            let adjoint = operation.call.direction.reversed();
            grads.register::<B>(parent.id, on_plan.transform(adjoint.into(), upstream));
        }
    }
}

fn track<B: NufftOps, C: CheckpointStrategy, const N: usize>(
    values: FloatTensor<B>,
    nodes: [NodeGuard; N],
    state: State<B>,
) -> FloatTensor<Autodiff<B, C>> {
    let output = B::nufft(values, state.operation.clone());
    match Backward::<B, N>::prepare::<C>(Transposed, nodes).compute_bound().stateful() {
        OpsKind::Tracked(prepared) => prepared.finish(state, output),
        OpsKind::UnTracked(prepared) => prepared.finish(output),
    }
}

impl<B: NufftOps, C: CheckpointStrategy> NufftOps for Autodiff<B, C> {
    fn nufft(values: FloatTensor<Self>, operation: Operation) -> FloatTensor<Self> {
        let (values, node) = values.into_parts();
        track::<B, C, 1>(values, [node], State { operation, saved: Vec::new() })
    }

    fn nufft_at(
        values: FloatTensor<Self>,
        points: FloatTensor<Self>,
        targets: FloatTensor<Self>,
        operation: Operation,
    ) -> FloatTensor<Self> {
        let inputs = [values, points, targets];
        let saved =
            inputs[..=operation.plan.clouds.len()].iter().map(|input| input.primitive().clone());
        let state = State { saved: saved.collect(), operation };
        let [values, points, targets] = inputs.map(|input| input.into_parts());
        if state.saved.len() == 2 {
            track::<B, C, 2>(values.0, [values.1, points.1], state)
        } else {
            track::<B, C, 3>(values.0, [values.1, points.1, targets.1], state)
        }
    }
}

struct OnPlan<'a, B>(&'a Operation, PhantomData<B>);

impl<B: NufftOps> Operations for OnPlan<'_, B> {
    type Tensor = FloatTensor<B>;

    fn transform(&self, call: Call, values: Self::Tensor) -> Self::Tensor {
        B::nufft(values, Operation { call, ..self.0.clone() })
    }

    fn fused(
        &self,
        modes: &Self::Tensor,
        values: &Self::Tensor,
        points: &Self::Tensor,
    ) -> Option<Self::Tensor> {
        let fuses = self.0.vectors() > 0 && self.0.plan.pipeline.fuses_gradient();
        fuses.then(|| {
            B::nufft_point_gradient(modes.clone(), values.clone(), self.0.clone(), points.shape())
        })
    }

    fn times_coordinate(
        &self,
        values: Self::Tensor,
        points: &Self::Tensor,
        axis: usize,
    ) -> Self::Tensor {
        if values.shape().contains(&0) {
            return values;
        }
        let mut slices = vec![Slice::full(); points.rank()];
        slices[points.rank() - 1] = Slice::from(axis..axis + 1);
        let mut shape = vec![1; values.rank()];
        if points.rank() == 3 {
            shape[0] = points.shape()[0];
        }
        shape[values.rank() - 2] = points.shape()[points.rank() - 2];
        B::float_mul(
            values,
            B::float_reshape(B::float_slice(points.clone(), &slices), shape.into()),
        )
    }

    fn correlate(
        &self,
        product: Correlation,
        weights: Self::Tensor,
        slopes: Vec<Self::Tensor>,
        points: &Self::Tensor,
    ) -> Self::Tensor {
        let [first, second, third] = [0, 1, 2].map(|axis| slopes[axis % slopes.len()].clone());
        B::nufft_correlate(weights, first, second, third, product, points.shape())
    }
}
