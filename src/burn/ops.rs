//! The backend extension. Each op is a whole transform, so fusion and autodiff see one node.

use std::sync::Arc;

use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Flex, backend_extension};
use burn::tensor::Shape;

use super::backends::correlate_flex;
use super::planned::Shared;
use crate::engine::Correlation;
use crate::plan::Call;

/// One application of a plan, to values with these batch axes.
#[derive(Clone, Debug)]
pub(super) struct Operation {
    pub plan: Arc<Shared>,
    pub call: Call,
    pub batch: Vec<usize>,
}

impl Operation {
    pub fn vectors(&self) -> usize {
        self.batch.iter().product()
    }

    /// The shape of the tensor on one side of the plan.
    pub fn shape(&self, side: usize) -> Shape {
        [&self.batch[..], &self.plan.pipeline.signature().sides[side], &[2]].concat().into()
    }

    pub fn output_shape(&self) -> Shape {
        self.shape(self.call.sides()[1])
    }
}

#[backend_extension(Cube: cfg(feature = "gpu"), Flex, Autodiff, Fusion: cfg(feature = "gpu"))]
pub(super) trait NufftOps: Backend {
    #[fusion(dtype = values, shape = operation.output_shape())]
    fn nufft(values: FloatTensor<Self>, operation: Operation) -> FloatTensor<Self>;

    /// The same, with the plan's point arrays as inputs for autodiff to track. A plan with only one
    /// passes it twice.
    #[fusion(default)]
    fn nufft_at(
        values: FloatTensor<Self>,
        points: FloatTensor<Self>,
        targets: FloatTensor<Self>,
        operation: Operation,
    ) -> FloatTensor<Self> {
        drop((points, targets));
        Self::nufft(values, operation)
    }

    /// Slopes past the points' dimensions are ignored.
    #[fusion(dtype = weights, shape = Shape::clone(shape))]
    fn nufft_correlate(
        weights: FloatTensor<Self>,
        first: FloatTensor<Self>,
        second: FloatTensor<Self>,
        third: FloatTensor<Self>,
        product: Correlation,
        shape: Shape,
    ) -> FloatTensor<Self> {
        drop((weights, first, second, third, product, shape));
        unreachable!("Burn runs backward passes on the inner backend")
    }

    #[fusion(dtype = modes, shape = Shape::clone(shape))]
    fn nufft_point_gradient(
        modes: FloatTensor<Self>,
        values: FloatTensor<Self>,
        operation: Operation,
        shape: Shape,
    ) -> FloatTensor<Self> {
        drop((modes, values, operation, shape));
        unreachable!("only plans on a GPU fuse their gradient")
    }
}

impl NufftOps for Flex {
    fn nufft(values: FloatTensor<Self>, operation: Operation) -> FloatTensor<Self> {
        operation.plan.pipeline.run_flex(
            operation.call,
            operation.vectors(),
            values,
            operation.output_shape(),
        )
    }

    fn nufft_correlate(
        weights: FloatTensor<Self>,
        first: FloatTensor<Self>,
        second: FloatTensor<Self>,
        third: FloatTensor<Self>,
        product: Correlation,
        shape: Shape,
    ) -> FloatTensor<Self> {
        correlate_flex(&product, weights, &[first, second, third][..product.factors.len()], shape)
    }
}
