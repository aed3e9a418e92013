//! Layers for learned reconstruction. Their parameters have the names that the Burn layers save.
//!
//! ```
//! use candle_core::{DType, Device, Module, Tensor};
//! use candle_nn::{VarBuilder, VarMap};
//! use cube_nufft::Options;
//! use cube_nufft::candle::nn::Nufft;
//!
//! let mut variables = VarMap::new();
//! let builder = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
//! let points = builder.get((500, 2), "points")?;
//! variables.set_one("points", Tensor::rand(-3f32, 3.0, (500, 2), &Device::Cpu)?)?;
//! let layer = Nufft::new(&points, &[32, 32], Options::new())?;
//!
//! let kspace = layer.forward(&Tensor::ones((32, 32, 2), DType::F32, &Device::Cpu)?)?;
//! assert!(kspace.sqr()?.sum_all()?.backward()?.get(&points).is_some());
//! # Ok::<(), candle_core::Error>(())
//! ```

use candle_core::{Module, Tensor};
use candle_nn::{Init, VarBuilder};

use super::{LeastSquares, Plan};
use crate::error::positive;
use crate::solve::Cg;
use crate::tensor::Transform;
use crate::{Options, Result};

/// Types 1 and 2 on a trajectory that belongs to the model. As a [`Module`] it is the type 2.
#[derive(Clone, Debug)]
pub struct Nufft(Plan);

impl Nufft {
    /// Arguments are as for [`Plan::new`]. If `points` is a variable, the layer follows its changes.
    pub fn new(points: &Tensor, shape: &[usize], options: Options) -> Result<Self> {
        Plan::new(points, shape, options).map(Self)
    }

    /// A plan for the trajectory as it is now. It sorts points that are a variable, so take one for
    /// each pass of the model.
    pub fn plan(&self) -> Result<Plan> {
        let points = self.0.points();
        if points.is_variable() { self.0.with_points(&points) } else { Ok(self.0.clone()) }
    }

    /// [`Plan::type1`]: from `[.., M, 2]` to `[.., N.., 2]`.
    pub fn adjoint(&self, samples: &Tensor) -> Result<Tensor> {
        self.plan()?.type1(samples)
    }
}

impl Module for Nufft {
    fn forward(&self, image: &Tensor) -> candle_core::Result<Tensor> {
        Ok(self.plan()?.type2(image)?)
    }
}

/// Data consistency by one gradient step of a learned size, as in a variational network.
#[derive(Clone, Debug)]
pub struct GradientStep {
    size: Tensor,
}

impl GradientStep {
    /// A layer whose parameter `size` starts at this positive value. A step is stable while that is
    /// under 2 over the largest eigenvalue of `AᴴWA`.
    pub fn new(size: f64, builder: VarBuilder<'_>) -> Result<Self> {
        Ok(Self {
            size: builder.get_with_hints(1, "size", Init::Const(positive("step size", size)?))?,
        })
    }

    /// `x - size·AᴴW(Ax - y)`
    pub fn forward(&self, problem: &LeastSquares, image: &Tensor) -> Result<Tensor> {
        problem.descend(image.clone(), self.size.to_dtype(image.dtype())?)
    }
}

/// Data consistency by conjugate gradients with a learned regulariser, as in MoDL.
#[derive(Clone, Debug)]
pub struct CgStep {
    log_regulariser: Tensor,
    cg: Cg,
}

impl CgStep {
    /// A layer that starts with `λ = regulariser`, which is positive. Its parameter is
    /// `log_regulariser`, so that training keeps `λ` positive.
    pub fn new(regulariser: f64, cg: Cg, builder: VarBuilder<'_>) -> Result<Self> {
        let start = Init::Const(positive("regulariser", regulariser)?.ln());
        Ok(Self { log_regulariser: builder.get_with_hints(1, "log_regulariser", start)?, cg })
    }

    /// The `x` that minimises the misfit plus `λ‖x - prior‖²`.
    pub fn forward(&self, problem: &LeastSquares, prior: &Tensor) -> Result<Tensor> {
        let regulariser = self.log_regulariser.exp()?.to_dtype(prior.dtype())?;
        problem.solve_near(prior.clone(), regulariser, self.cg)
    }
}
