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
//!
//! Where the gradient is to be differentiated again, tensor ops take the place of fused tasks.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::task::{Batch, Fields, Task, Work};
use super::{DynTensor, Parent, Parts, Planned, Unary};
use crate::Result;
use crate::engine::{Correlation, Direction};
use crate::plan::{Call, Job};

/// The gradient by the points of side `side`, given the arrays on that side and on the other.
pub(super) fn by_points<T: DynTensor>(
    plan: &Planned<T>,
    side: usize,
    batch: &[usize],
    near: T,
    far: T,
) -> Result<T> {
    let (job, cloud, points) = (&plan.shared.job, plan.shared.clouds[side], &plan.clouds[side]);
    let direction = [Direction::Adjoint, Direction::Forward][side];
    let (vectors, twice) = (batch.iter().product(), T::differentiates_twice());
    if near.shape().contains(&0) || far.shape().contains(&0) {
        return points.zeros(&points.shape());
    }
    let task = |work| Task { work, shape: points.shape() };
    if plan.shared.fuses_gradient && !twice {
        return T::compute(
            task(Work::PointGradient(Batch { plan: plan.shared.clone(), vectors })),
            vec![far, near],
            Vec::new(),
        );
    }

    let slope = |axis| match (plan.clouds.get(1 - side), job) {
        (Some(points), _) => {
            plan.apply(direction, far.clone().mul(coordinate(points, axis, batch.len())?)?)
        }
        (None, Job::Modes { shape, options }) if twice => {
            let mut column = vec![1; batch.len() + shape.len() + 1];
            column[batch.len() + axis] = shape[axis];
            let frequencies =
                far.constant(options.order.frequencies(shape[axis]).collect(), &column)?;
            plan.apply(direction, far.clone().mul(frequencies)?)
        }
        _ => {
            let task =
                plan.task(Call { direction, slope: Some(axis) }, batch, Fields::default())?;
            let parents =
                Parent::refusing([&far, points], "a second derivative by points", "gridding");
            T::compute(task, vec![far.clone()], parents)
        }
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
    let shape = [cloud.sets(), vectors / cloud.sets(), cloud.count];
    let product = Correlation { shape, factors: (0..cloud.dims).map(factor).collect() };
    let inputs = [Ok(near)].into_iter().chain((0..cloud.dims).map(slope)).collect::<Result<_>>()?;
    if twice {
        return correlate(&product, inputs)?.reshape(&points.shape());
    }
    T::compute(task(Work::Correlate(product)), inputs, Vec::new())
}

/// The points' coordinate along `axis`, shaped to multiply their values under `batch_rank` axes.
fn coordinate<T: DynTensor>(points: &T, axis: usize, batch_rank: usize) -> Result<T> {
    let (shape, mut column) = (points.shape(), vec![1; batch_rank + 2]);
    if let [sets, _, _] = shape[..] {
        column[0] = sets;
    }
    column[batch_rank] = shape[shape.len() - 2];
    points.clone().narrow(shape.len() - 1, axis, 1)?.reshape(&column)
}

/// What [`Work::Correlate`] does.
fn correlate<T: DynTensor>(product: &Correlation, inputs: Vec<T>) -> Result<T> {
    let [sets, stack, count] = product.shape;
    let parts = |input: &T| Parts::of(input.clone().reshape(&[sets, stack, count, 2])?);
    let weights = parts(&inputs[0])?;
    let column = |(slope, factor): (&T, &Complex64)| {
        let Parts { re, im } = parts(slope)?.times(weights.clone(), true)?;
        let real = re.unary(Unary::Times(factor.re))?.sub(im.unary(Unary::Times(factor.im))?)?;
        real.sum(1)?.reshape(&[sets, count, 1])
    };
    T::concat(inputs[1..].iter().zip(&product.factors).map(column).collect::<Result<_>>()?, 2)
}
