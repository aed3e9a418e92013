//! Transforms as differentiable ops on candle tensors.
//!
//! - A complex tensor is a real one whose last axis is 2. Any axes in front are batch axes.
//! - Points are `[M, D]`, or `[B, M, D]` for a set per batch item. The first axis of the values is
//!   then the item, and the other batch axes share its points. Either side's item axis may be 1.
//! - A plan has the device and dtype of its points, `f32` or `f64`. The device is the CPU, or CUDA
//!   with the feature `candle-cuda`, where kernels run on candle's own memory and stream.
//! - Gradients flow to the values, and to points and targets that were tracked when the plan was
//!   made. A plan does not follow a `Var`: after an optimiser's step, call [`Plan::with_points`].
//! - Second derivatives need `CANDLE_GRAD_DO_NOT_DETACH=1` in the environment, as candle's own do.
//!
//! Plans are immutable, cheap to clone, and may be shared between threads as tensors may. Every call
//! returns an [`Error`](crate::Error) for a wrong shape, dtype or device, a tolerance out of reach,
//! or a size past the limits; `?` turns it into candle's.
//!
//! ```
//! use candle_core::{DType, Device, Tensor, Var};
//! use cube_nufft::Options;
//! use cube_nufft::candle::Plan;
//!
//! let trajectory = Tensor::rand(-3.14f32, 3.14, (500, 2), &Device::Cpu)?;
//! let plan = Plan::new(&trajectory, &[32, 32], Options::new())?;
//!
//! let coil_images = Var::ones((8, 32, 32, 2), DType::F32, &Device::Cpu)?;
//! let gradients = plan.type2(&coil_images)?.sqr()?.sum_all()?.backward()?;
//! assert_eq!(gradients.get(&coil_images).unwrap().dims(), [8, 32, 32, 2]);
//! # Ok::<(), candle_core::Error>(())
//! ```

mod cpu;
#[cfg(feature = "candle-cuda")]
mod cuda;
pub mod nn;
mod node;
mod tensor;

use candle_core::Tensor;

use crate::engine::Direction::{Adjoint, Forward};
use crate::plan::Job;
use crate::tensor::{Holds, Planned, Transform};
use crate::{FftOptions, Options, Result, Window};

/// A [linear operator](crate::operators::Operator) on candle tensors.
pub type Operator = crate::operators::Operator<Tensor>;

/// A [least-squares problem](crate::solve::LeastSquares) on candle tensors.
pub type LeastSquares = crate::solve::LeastSquares<Tensor>;

/// A [parallel-beam projector](crate::tomography::Radon) on candle tensors.
pub type Radon = crate::tomography::Radon<Tensor>;

/// A [SPECT projector](crate::tomography::Spect) on candle tensors.
pub type Spect = crate::tomography::Spect<Tensor>;

/// [OSEM](crate::tomography::Osem) on candle tensors.
pub type Osem = crate::tomography::Osem<Tensor>;

fn wrap(what: &'static str, tensor: &Tensor) -> Result<Tensor> {
    Tensor::wrap(what, tensor.clone())
}

/// Types 1 and 2 between points and a grid of modes. Each is the other's adjoint and backward pass.
#[derive(Clone, Debug)]
pub struct Plan(Planned<Tensor>);

impl Plan {
    /// Plans for `points`, in radians, and a grid of modes of `shape`. Nothing is read back.
    pub fn new(points: &Tensor, shape: &[usize], options: Options) -> Result<Self> {
        let job = Job::Modes { shape: shape.to_vec(), options };
        Planned::new(job, vec![wrap("points", points)?]).map(Self)
    }

    /// A plan for other points, of any count, that shares this one's tables and kernels.
    pub fn with_points(&self, points: &Tensor) -> Result<Self> {
        self.0.renewed(vec![points.clone()]).map(Self)
    }

    /// From values `[.., M, 2]` to modes `[.., N0, .., 2]`.
    pub fn type1(&self, values: &Tensor) -> Result<Tensor> {
        self.0.apply(Forward, values.clone())
    }

    /// From modes `[.., N0, .., 2]` to values `[.., M, 2]`.
    pub fn type2(&self, modes: &Tensor) -> Result<Tensor> {
        self.0.apply(Adjoint, modes.clone())
    }
}

impl Transform for Plan {
    type Tensor = Tensor;

    fn planned(&self) -> &Planned<Tensor> {
        &self.0
    }

    fn of(planned: Planned<Tensor>) -> Self {
        Self(planned)
    }
}

/// Type 3, from points to targets.
///
/// Its cost follows the product of the widths of the two sets along each axis, wherever they lie.
/// Planning reads those widths back, so it waits for the device.
#[derive(Clone, Debug)]
pub struct Type3Plan(Planned<Tensor>);

impl Type3Plan {
    /// Plans for `points` and `targets`, whose products are radians. Either may be per item.
    pub fn new(points: &Tensor, targets: &Tensor, options: Options) -> Result<Self> {
        Planned::new(Job::Type3 { options }, vec![wrap("points", points)?, targets.clone()])
            .map(Self)
    }

    /// A plan for other points and targets, that shares this one's tables if their widths are alike.
    pub fn with_points(&self, points: &Tensor, targets: &Tensor) -> Result<Self> {
        self.0.renewed(vec![points.clone(), targets.clone()]).map(Self)
    }

    /// From values at the points, `[.., M, 2]`, to values at the targets, `[.., K, 2]`.
    pub fn type3(&self, values: &Tensor) -> Result<Tensor> {
        self.0.apply(Forward, values.clone())
    }

    /// From the targets to the points, with the opposite sign.
    pub fn adjoint(&self, values: &Tensor) -> Result<Tensor> {
        self.0.apply(Adjoint, values.clone())
    }
}

/// Spreading and interpolation on their own. Each is the other's adjoint and backward pass. The
/// gradient by points has no derivative.
///
/// Along an axis of `n` cells, cell `l` lies at `2πl/n`, and the grid is periodic.
#[derive(Clone, Debug)]
pub struct Gridder(Planned<Tensor>, Window);

impl Gridder {
    /// Plans for `points`, in radians, and a grid of `shape`. The tolerance picks the [`Window`].
    pub fn new(points: &Tensor, shape: &[usize], options: Options) -> Result<Self> {
        let (planned, window) = Planned::gridder(wrap("points", points)?, shape, options)?;
        Ok(Self(planned, window))
    }

    /// A gridder for other points, of any count, with the same window and kernels.
    pub fn with_points(&self, points: &Tensor) -> Result<Self> {
        Ok(Self(self.0.renewed(vec![points.clone()])?, self.1))
    }

    /// The window along each axis.
    pub fn window(&self) -> Window {
        self.1
    }

    /// Adds up a window around each point, times its value: `[.., M, 2]` to `[.., n0, .., 2]`.
    pub fn spread(&self, values: &Tensor) -> Result<Tensor> {
        self.0.apply(Forward, values.clone())
    }

    /// Sums the grid under a window around each point: `[.., n0, .., 2]` to `[.., M, 2]`.
    pub fn interpolate(&self, grid: &Tensor) -> Result<Tensor> {
        self.0.apply(Adjoint, grid.clone())
    }
}

/// [`Plan::type1`] for points that are used once.
pub fn type1(
    points: &Tensor,
    values: &Tensor,
    shape: &[usize],
    options: Options,
) -> Result<Tensor> {
    Plan::new(points, shape, options)?.type1(values)
}

/// [`Plan::type2`] for points that are used once. The grid's shape is that of `modes`.
pub fn type2(points: &Tensor, modes: &Tensor, options: Options) -> Result<Tensor> {
    Planned::type2_once(wrap("points", points)?, modes.clone(), options)
}

/// [`Type3Plan::type3`] for points that are used once.
pub fn type3(
    points: &Tensor,
    values: &Tensor,
    targets: &Tensor,
    options: Options,
) -> Result<Tensor> {
    Type3Plan::new(points, targets, options)?.type3(values)
}

/// The DFT of complex `values` over `axes`, which may be any subset of the axes before the last, of
/// any lengths. It is differentiable.
///
/// The plans of the last 16 shapes are kept, on their devices.
pub fn fft(values: &Tensor, axes: &[usize], options: FftOptions) -> Result<Tensor> {
    crate::tensor::fft(wrap("values", values)?, axes, options)
}
