//! The gradient by points, for every transform and any framework.
//!
//! Let `A` take values `c` at points `p` to `y_k = Σ_j c_j exp(i·s·t_k·p_j)`, and let `g` be the
//! gradient by `y`. The gradient by `c` is `Aᴴg`, and
//!
//! ```text
//! ∇p_d = s·Im(conj(c)·Aᴴ(t_d·g))        ∇t_d = -s·Im(conj(g)·A(p_d·c))
//! ```
//!
//! These are one rule. Take whichever of `A` and `Aᴴ` ends at the points, apply it to the array on
//! the far side, and differentiate by the point's coordinate. The gradient is the real part of that
//! times the conjugate of the array on the near side. Gridding obeys it too, with the window's slope.

use std::f64::consts::TAU;

use num_complex::Complex64;

use crate::engine::{Correlation, Direction};
use crate::plan::{Call, CloudShape, Job};

/// What the rule needs of a framework, for one plan.
pub(crate) trait Operations {
    type Tensor: Clone;

    /// Applies the plan to complex values that have all their batch axes.
    fn transform(&self, call: Call, values: Self::Tensor) -> Self::Tensor;
    /// The whole rule for types 1 and 2 in one op, if the plan has that.
    fn fused(
        &self,
        modes: &Self::Tensor,
        values: &Self::Tensor,
        points: &Self::Tensor,
    ) -> Option<Self::Tensor>;
    /// Multiplies the values at `points` by those points' coordinate along `axis`.
    fn times_coordinate(
        &self,
        values: Self::Tensor,
        points: &Self::Tensor,
        axis: usize,
    ) -> Self::Tensor;
    /// The result has the shape of `points`.
    fn correlate(
        &self,
        product: Correlation,
        weights: Self::Tensor,
        slopes: Vec<Self::Tensor>,
        points: &Self::Tensor,
    ) -> Self::Tensor;
}

/// One side of a transform during the backward pass.
pub(crate) struct Side<T> {
    /// The transform's input on the side that it starts from, and the gradient on the other.
    pub values: T,
    /// None on a grid.
    pub points: Option<T>,
}

/// The gradient by the points of side `near` of `job`, for `vectors` vectors.
pub(crate) fn by_points<O: Operations>(
    operations: &O,
    job: &Job,
    sides: &[Side<O::Tensor>; 2],
    near: usize,
    cloud: CloudShape,
    vectors: usize,
) -> O::Tensor {
    let direction = [Direction::Adjoint, Direction::Forward][near];
    let (near, far) = (&sides[near], &sides[1 - near]);
    let points = near.points.as_ref().expect("this side has points");
    if let Some(gradient) = operations.fused(&far.values, &near.values, points) {
        return gradient;
    }
    let slope = |axis| match &far.points {
        Some(points) => operations.transform(
            direction.into(),
            operations.times_coordinate(far.values.clone(), points, axis),
        ),
        None => operations.transform(Call { direction, slope: Some(axis) }, far.values.clone()),
    };
    let factor = |axis: usize| match job {
        Job::Grid { shape, .. } => Complex64::from(shape[axis] as f64 / TAU),
        Job::Modes { options, .. } | Job::Type3 { options } => {
            let sign = if direction == Direction::Forward { options.sign } else { -options.sign };
            Complex64::I * sign.value()
        }
        Job::Fft { .. } | Job::Convolution { .. } => unreachable!("this job has no points"),
    };
    // Points that several vectors share collect the gradient of them all.
    let shape = [cloud.sets(), vectors / cloud.sets().max(1), cloud.count];
    let product = Correlation { shape, factors: (0..cloud.dims).map(factor).collect() };
    operations.correlate(product, near.values.clone(), (0..cloud.dims).map(slope).collect(), points)
}
