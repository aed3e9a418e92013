//! Least squares by conjugate gradients, as a differentiable layer.
//!
//! Each batch item is solved on its own, and nothing is read back from the device. The backward pass
//! is a second solve, so memory does not grow with the iterations. Its gradients are those of the
//! exact solution, and so as good as the two solves have converged.
//!
//! ```
//! # #[cfg(feature = "burn")] {
//! use burn::tensor::{Device, Distribution, Tensor};
//! use cube_nufft::Options;
//! use cube_nufft::burn::{LeastSquares, Operator, Plan};
//! use cube_nufft::solve::Cg;
//!
//! let device = Device::flex();
//! let points = Tensor::<2>::random([600, 2], Distribution::Uniform(-3.14, 3.14), &device);
//! let scan = Operator::nufft(&Plan::new(points, &[8, 8], Options::new().unitary(true))?);
//! let truth = Tensor::<4>::ones([1, 8, 8, 2], &device);
//! let kspace: Tensor<3> = scan.forward(truth.clone())?;
//!
//! // The image that minimises `‖Ax - kspace‖² + 0.001‖x‖²`.
//! let image: Tensor<4> = LeastSquares::new(&scan, kspace)?.solve(0.001, Cg::new(30))?;
//! assert!((image - truth).abs().max().into_scalar::<f32>() < 0.01);
//! # }
//! # Ok::<(), cube_nufft::Error>(())
//! ```

mod cg;
mod power;

use std::fmt;

pub use cg::Cg;

use crate::operators::{Operator, weigh_output};
use crate::tensor::{DynTensor, Factor, Holds, with_items};
use crate::{Error, Result};

/// The misfit `‖Ax - y‖²` of an operator to its data, each sample weighted if there are weights.
///
/// It holds `AᴴWA` and `AᴴWy`, so make one for a batch and use it in every layer. With Burn, use the
/// alias `cube_nufft::burn::LeastSquares`.
///
/// A regulariser `λ` is an `f64`, or a tensor `[1]` or `[items]`, and is not negative.
#[derive(Clone)]
pub struct LeastSquares<T> {
    normal: Operator<T>,
    back_projection: T,
}

impl<T: DynTensor> fmt::Debug for LeastSquares<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "LeastSquares({:?})", self.back_projection.shape())
    }
}

impl<T: DynTensor> LeastSquares<T> {
    /// The misfit of `operator` to `data`, which has the shape of its output.
    pub fn new<Y>(operator: &Operator<T>, data: Y) -> Result<Self>
    where
        T: Holds<Y>,
    {
        Self::with_weights(operator, operator.take(1, "data", data)?, None)
    }

    /// The same with `weights` as for [`Operator::weighted_normal`], none of them negative.
    pub fn weighted<Y, W>(operator: &Operator<T>, data: Y, weights: W) -> Result<Self>
    where
        T: Holds<Y> + Holds<W>,
    {
        let weights = <T as Holds<W>>::wrap("weights", weights)?;
        Self::with_weights(operator, operator.take(1, "data", data)?, Some(weights))
    }

    fn with_weights(operator: &Operator<T>, data: T, weights: Option<T>) -> Result<Self> {
        let back_projection =
            operator.linear.adjoint(weigh_output(&*operator.linear, data, weights.as_ref())?)?;
        Ok(Self { normal: operator.normal_with(weights)?, back_projection })
    }

    /// `AᴴWA`
    pub fn normal(&self) -> &Operator<T> {
        &self.normal
    }

    /// `AᴴWy`. With density weights, this is the gridding reconstruction.
    pub fn back_projection<X>(&self) -> Result<X>
    where
        T: Holds<X>,
    {
        self.back_projection.clone().unwrap()
    }

    /// `AᴴW(Ax - y)`, the gradient of half the misfit.
    pub fn gradient<X>(&self, image: X) -> Result<X>
    where
        T: Holds<X>,
    {
        let image = self.image("image", image)?;
        self.gradient_rows(&image)?.reshape(&image.shape())?.unwrap()
    }

    fn gradient_rows(&self, image: &T) -> Result<T> {
        self.normal.linear.forward(image.clone())?.rows()?.sub(self.back_projection.clone().rows()?)
    }

    /// A step of `size`, which is `[1]`, against the gradient.
    pub(crate) fn descend<X>(&self, image: X, size: T) -> Result<X>
    where
        T: Holds<X>,
    {
        let image = self.image("image", image)?;
        image.accepts("step size", &size)?;
        let (shape, step) =
            (image.shape(), self.gradient_rows(&image)?.scaled(size.reshape(&[1, 1])?)?);
        image.rows()?.sub(step)?.reshape(&shape)?.unwrap()
    }

    /// The `x` that minimises the misfit plus `λ‖x‖²`.
    pub fn solve<L, X>(&self, regulariser: L, cg: Cg) -> Result<X>
    where
        T: Factor<L> + Holds<X>,
    {
        let damping = cg::damping(&self.back_projection, regulariser)?;
        cg.solve(&self.normal, damping, self.back_projection.clone())?.unwrap()
    }

    /// The `x` that minimises the misfit plus `λ‖x - prior‖²`: the data-consistency step of MoDL.
    pub fn solve_near<X, L>(&self, prior: X, regulariser: L, cg: Cg) -> Result<X>
    where
        T: Holds<X> + Factor<L>,
    {
        let prior = self.image("prior", prior)?;
        let (shape, damping) = (prior.shape(), cg::damping(&prior, regulariser)?);
        let mut right = with_items("data", self.back_projection.clone(), shape[0])?;
        if let Some(damping) = &damping {
            right = right.rows()?.add(prior.rows()?.scaled(damping.clone())?)?.reshape(&shape)?;
        }
        cg.solve(&self.normal, damping, right)?.unwrap()
    }

    /// Checks an image, and gives it every item that the data has.
    fn image<X>(&self, what: &'static str, image: X) -> Result<T>
    where
        T: Holds<X>,
    {
        let (image, expected) = (self.normal.take(0, what, image)?, self.back_projection.shape());
        self.back_projection.accepts(what, &image)?;
        if image.shape()[1..] != expected[1..] {
            let found = format!("{:?}", image.shape());
            return Err(Error::shape(what, format!("shape {expected:?}"), found));
        }
        with_items(what, image, expected[0])
    }
}
