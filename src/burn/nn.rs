//! Layers for learned reconstruction. Their parameters train, save and load with the model.
//!
//! ```
//! use burn::module::Module;
//! use burn::nn::conv::Conv2d;
//! use burn::tensor::Tensor;
//! use cube_nufft::burn::nn::{CgStep, Nufft};
//! use cube_nufft::burn::{LeastSquares, Operator};
//!
//! #[derive(Module, Debug)]
//! struct Modl {
//!     nufft: Nufft,
//!     denoiser: Conv2d,
//!     consistency: CgStep,
//! }
//!
//! impl Modl {
//!     fn forward(&self, maps: Tensor<5>, kspace: Tensor<4>) -> cube_nufft::Result<Tensor<4>> {
//!         let problem = LeastSquares::new(&Operator::sense(&self.nufft.plan()?, maps)?, kspace)?;
//!         let mut image: Tensor<4> = problem.back_projection()?;
//!         for _ in 0..5 {
//!             let detail = self.denoiser.forward(image.clone().permute([0, 3, 1, 2]));
//!             image = self.consistency.forward(&problem, image + detail.permute([0, 2, 3, 1]))?;
//!         }
//!         Ok(image)
//!     }
//! }
//! ```

use std::sync::{Arc, Mutex, PoisonError};

use burn::module::{Module, Param};
use burn::tensor::{DType, Device, Tensor};

use super::checks::may_have;
use super::{AnyTensor, LeastSquares, Plan};
use crate::error::positive;
use crate::solve::Cg;
use crate::tensor::{Holds, Transform};
use crate::{Options, Result};

/// Types 1 and 2 on a trajectory that belongs to the model, fixed or learned.
#[derive(Module, Debug)]
pub struct Nufft {
    /// The trajectory, `[M, D]` in radians.
    pub points: Param<Tensor<2>>,
    /// Lend their tables to later plans. Data-parallel training has copies of the layer on several
    /// devices at once, so each device has its own.
    #[module(skip)]
    templates: Arc<Mutex<Vec<(Place, Plan)>>>,
}

type Place = (Device, DType);

fn place_of(points: &Tensor<2>) -> Place {
    (points.device().without_autodiff(), points.dtype())
}

impl Nufft {
    /// A layer whose trajectory training leaves alone. Arguments are as for [`Plan::new`].
    pub fn fixed(points: Tensor<2>, shape: &[usize], options: Options) -> Result<Self> {
        let layer = Self::learnable(points, shape, options)?;
        Ok(Self { points: layer.points.set_require_grad(false), ..layer })
    }

    /// A layer whose trajectory trains with the model, if its device has autodiff.
    pub fn learnable(points: Tensor<2>, shape: &[usize], options: Options) -> Result<Self> {
        let template = Plan::new(points.clone().without_autodiff(), shape, options)?;
        let templates = Arc::new(Mutex::new(vec![(place_of(&points), template)]));
        Ok(Self { points: Param::from_tensor(points.detach()), templates })
    }

    /// A plan for the trajectory as it is now. It sorts the points, so take one for each pass of the
    /// model.
    pub fn plan(&self) -> Result<Plan> {
        let points = self.points.val();
        let place = place_of(&points);
        let mut templates = self.templates.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, template)) = templates.iter().find(|(known, _)| *known == place) {
            let template = template.clone();
            drop(templates);
            return template.with_points(points);
        }
        let (_, first) = &templates[0];
        let plan = Plan::new(points, first.grid(), first.options())?;
        templates.push((place, plan.detached()));
        Ok(plan)
    }

    /// [`Plan::type2`]: from `[.., N.., 2]` to `[.., M, 2]`.
    pub fn forward<const I: usize, const O: usize>(&self, image: Tensor<I>) -> Result<Tensor<O>> {
        self.plan()?.type2(image)
    }

    /// [`Plan::type1`]: from `[.., M, 2]` to `[.., N.., 2]`.
    pub fn adjoint<const I: usize, const O: usize>(&self, samples: Tensor<I>) -> Result<Tensor<O>> {
        self.plan()?.type1(samples)
    }
}

/// Data consistency by one gradient step of a learned size, as in a variational network.
#[derive(Module, Debug)]
pub struct GradientStep {
    /// `[1]`. A step is stable while this is under 2 over the largest eigenvalue of `AᴴWA`.
    pub size: Param<Tensor<1>>,
}

impl GradientStep {
    /// A layer that starts with steps of `size`, which is positive.
    pub fn new(size: f64, device: &Device) -> Result<Self> {
        Ok(Self {
            size: Param::from_tensor(Tensor::full([1], positive("step size", size)?, device)),
        })
    }

    /// `x - size·AᴴW(Ax - y)`
    pub fn forward<const D: usize>(
        &self,
        problem: &LeastSquares,
        image: Tensor<D>,
    ) -> Result<Tensor<D>> {
        let size = AnyTensor::wrap("step size", for_dtype_of(&image, self.size.val()))?;
        problem.descend(image, size)
    }
}

/// Data consistency by conjugate gradients with a learned regulariser, as in MoDL.
#[derive(Module, Debug)]
pub struct CgStep {
    /// `[1]`: the natural logarithm of `λ`, so that training keeps `λ` positive.
    pub log_regulariser: Param<Tensor<1>>,
    #[module(skip)]
    cg: Cg,
}

impl CgStep {
    /// A layer that starts with `λ = regulariser`, which is positive.
    pub fn new(regulariser: f64, cg: Cg, device: &Device) -> Result<Self> {
        let logarithm = Tensor::full([1], positive("regulariser", regulariser)?.ln(), device);
        Ok(Self { log_regulariser: Param::from_tensor(logarithm), cg })
    }

    /// The `x` that minimises the misfit plus `λ‖x - prior‖²`.
    pub fn forward<const D: usize>(
        &self,
        problem: &LeastSquares,
        prior: Tensor<D>,
    ) -> Result<Tensor<D>> {
        let regulariser = for_dtype_of(&prior, self.log_regulariser.val().exp());
        problem.solve_near(prior, regulariser, self.cg)
    }
}

/// Parameters have their device's default dtype, which need not be that of the images.
fn for_dtype_of<const D: usize>(image: &Tensor<D>, parameter: Tensor<1>) -> Tensor<1> {
    let dtype = image.dtype();
    let is_possible = dtype.is_float() && may_have(&parameter.device().without_autodiff(), dtype);
    if is_possible { parameter.cast(dtype) } else { parameter }
}
