//! Transforms as differentiable ops on Burn tensors.
//!
//! - A complex tensor is a real one whose last axis is 2. Any axes in front are batch axes.
//! - Points are `[M, D]`, or `[B, M, D]` for a set per batch item. The first axis of the values is
//!   then the item, and the other batch axes share its points. Either side's item axis may be 1.
//! - A plan has the device and dtype of its points, `f32` or `f64`. Tensors stay on that device.
//! - Gradients flow to the values, and to points and targets that were tracked when the plan was
//!   made. Only what is tracked is computed.
//! - The rank of a result is a type parameter, which inference usually finds. It is checked.
//!
//! Plans are immutable, cheap to clone, and may be shared between threads. Every call returns an
//! [`Error`](crate::Error) for a wrong shape, dtype or device, a tolerance out of reach, or a size past the limits.
//! A non-finite point is an error on the CPU; on a GPU it gives NaN where the exact sum would.
//!
//! ```
//! use burn::tensor::{Device, Distribution, Tensor};
//! use cube_nufft::Options;
//! use cube_nufft::burn::Plan;
//!
//! let device = Device::flex().autodiff();
//! let trajectory = Tensor::<2>::random([500, 2], Distribution::Uniform(-3.14, 3.14), &device);
//! let plan = Plan::new(trajectory, &[32, 32], Options::new())?;
//!
//! let coil_images = Tensor::<4>::ones([8, 32, 32, 2], &device).require_grad();
//! let kspace: Tensor<3> = plan.type2(coil_images.clone())?;
//! let gradients = kspace.powi_scalar(2).sum().backward();
//! assert_eq!(coil_images.grad(&gradients).unwrap().dims(), [8, 32, 32, 2]);
//! # Ok::<(), cube_nufft::Error>(())
//! ```

#[cfg(feature = "io")]
mod arrays;
mod backward;
mod checks;
#[cfg(feature = "gpu")]
mod cube;
mod flex;
pub mod nn;
mod ops;
#[cfg(feature = "remote")]
pub mod remote;
mod tensor;

use burn::tensor::Tensor;

pub use tensor::AnyTensor;

use crate::engine::Direction::{Adjoint, Forward};
use crate::plan::Job;
use crate::tensor::{Holds, Planned, Transform};
use crate::{FftOptions, Options, Result, Window};

/// A [linear operator](crate::operators::Operator) on Burn tensors.
pub type Operator = crate::operators::Operator<AnyTensor>;

/// A [least-squares problem](crate::solve::LeastSquares) on Burn tensors.
pub type LeastSquares = crate::solve::LeastSquares<AnyTensor>;

/// A [parallel-beam projector](crate::tomography::Radon) on Burn tensors.
pub type Radon = crate::tomography::Radon<AnyTensor>;

/// A [SPECT projector](crate::tomography::Spect) on Burn tensors.
pub type Spect = crate::tomography::Spect<AnyTensor>;

/// [OSEM](crate::tomography::Osem) on Burn tensors.
pub type Osem = crate::tomography::Osem<AnyTensor>;

/// For a tensor that a plan will compare with its own.
fn any<const D: usize>(tensor: Tensor<D>) -> AnyTensor {
    AnyTensor(tensor.into_dispatch())
}

/// Types 1 and 2 between points and a grid of modes. Each is the other's adjoint and backward pass.
#[derive(Clone, Debug)]
pub struct Plan(Planned<AnyTensor>);

impl Plan {
    /// Plans for `points`, in radians, and a grid of modes of `shape`. Nothing is read back.
    pub fn new<const P: usize>(
        points: Tensor<P>,
        shape: &[usize],
        options: Options,
    ) -> Result<Self> {
        Planned::new(
            Job::Modes { shape: shape.to_vec(), options },
            vec![AnyTensor::wrap("points", points)?],
        )
        .map(Self)
    }

    /// A plan for other points, of any count, that shares this one's tables and kernels.
    pub fn with_points<const P: usize>(&self, points: Tensor<P>) -> Result<Self> {
        self.0.renewed(vec![AnyTensor::wrap("points", points)?]).map(Self)
    }

    /// From values `[.., M, 2]` to modes `[.., N0, .., 2]`.
    pub fn type1<const I: usize, const O: usize>(&self, values: Tensor<I>) -> Result<Tensor<O>> {
        self.0.apply(Forward, any(values))?.unwrap()
    }

    /// From modes `[.., N0, .., 2]` to values `[.., M, 2]`.
    pub fn type2<const I: usize, const O: usize>(&self, modes: Tensor<I>) -> Result<Tensor<O>> {
        self.0.apply(Adjoint, any(modes))?.unwrap()
    }
}

impl Transform for Plan {
    type Tensor = AnyTensor;

    fn planned(&self) -> &Planned<AnyTensor> {
        &self.0
    }

    fn of(planned: Planned<AnyTensor>) -> Self {
        Self(planned)
    }
}

/// Type 3, from points to targets.
///
/// Its cost follows the product of the widths of the two sets along each axis, wherever they lie.
/// Planning reads those widths back, so it waits for the device.
#[derive(Clone, Debug)]
pub struct Type3Plan(Planned<AnyTensor>);

impl Type3Plan {
    /// Plans for `points` and `targets`, whose products are radians. Either may be per item.
    pub fn new<const P: usize, const T: usize>(
        points: Tensor<P>,
        targets: Tensor<T>,
        options: Options,
    ) -> Result<Self> {
        Planned::new(
            Job::Type3 { options },
            vec![AnyTensor::wrap("points", points)?, AnyTensor::wrap("targets", targets)?],
        )
        .map(Self)
    }

    /// A plan for other points and targets, that shares this one's tables if their widths are alike.
    pub fn with_points<const P: usize, const T: usize>(
        &self,
        points: Tensor<P>,
        targets: Tensor<T>,
    ) -> Result<Self> {
        self.0
            .renewed(vec![AnyTensor::wrap("points", points)?, AnyTensor::wrap("targets", targets)?])
            .map(Self)
    }

    /// From values at the points, `[.., M, 2]`, to values at the targets, `[.., K, 2]`.
    pub fn type3<const I: usize, const O: usize>(&self, values: Tensor<I>) -> Result<Tensor<O>> {
        self.0.apply(Forward, any(values))?.unwrap()
    }

    /// From the targets to the points, with the opposite sign.
    pub fn adjoint<const I: usize, const O: usize>(&self, values: Tensor<I>) -> Result<Tensor<O>> {
        self.0.apply(Adjoint, any(values))?.unwrap()
    }
}

/// Spreading and interpolation on their own. Each is the other's adjoint and backward pass.
///
/// Along an axis of `n` cells, cell `l` lies at `2πl/n`, and the grid is periodic.
#[derive(Clone, Debug)]
pub struct Gridder(Planned<AnyTensor>, Window);

impl Gridder {
    /// Plans for `points`, in radians, and a grid of `shape`. The tolerance picks the [`Window`].
    pub fn new<const P: usize>(
        points: Tensor<P>,
        shape: &[usize],
        options: Options,
    ) -> Result<Self> {
        let (planned, window) =
            Planned::gridder(AnyTensor::wrap("points", points)?, shape, options)?;
        Ok(Self(planned, window))
    }

    /// A gridder for other points, of any count, with the same window and kernels.
    pub fn with_points<const P: usize>(&self, points: Tensor<P>) -> Result<Self> {
        Ok(Self(self.0.renewed(vec![AnyTensor::wrap("points", points)?])?, self.1))
    }

    /// The window along each axis.
    pub fn window(&self) -> Window {
        self.1
    }

    /// Adds up a window around each point, times its value: `[.., M, 2]` to `[.., n0, .., 2]`.
    pub fn spread<const I: usize, const O: usize>(&self, values: Tensor<I>) -> Result<Tensor<O>> {
        self.0.apply(Forward, any(values))?.unwrap()
    }

    /// Sums the grid under a window around each point: `[.., n0, .., 2]` to `[.., M, 2]`.
    pub fn interpolate<const I: usize, const O: usize>(
        &self,
        grid: Tensor<I>,
    ) -> Result<Tensor<O>> {
        self.0.apply(Adjoint, any(grid))?.unwrap()
    }
}

/// [`Plan::type1`] for points that are used once.
pub fn type1<const P: usize, const I: usize, const O: usize>(
    points: Tensor<P>,
    values: Tensor<I>,
    shape: &[usize],
    options: Options,
) -> Result<Tensor<O>> {
    Plan::new(points, shape, options)?.type1(values)
}

/// [`Plan::type2`] for points that are used once. The grid's shape is that of `modes`.
pub fn type2<const P: usize, const I: usize, const O: usize>(
    points: Tensor<P>,
    modes: Tensor<I>,
    options: Options,
) -> Result<Tensor<O>> {
    Planned::type2_once(AnyTensor::wrap("points", points)?, any(modes), options)?.unwrap()
}

/// [`Type3Plan::type3`] for points that are used once.
pub fn type3<const P: usize, const I: usize, const T: usize, const O: usize>(
    points: Tensor<P>,
    values: Tensor<I>,
    targets: Tensor<T>,
    options: Options,
) -> Result<Tensor<O>> {
    Type3Plan::new(points, targets, options)?.type3(values)
}

/// The DFT of complex `values` over `axes`, which may be any subset of the axes before the last, of
/// any lengths. It is differentiable.
///
/// The plans of the last 16 shapes are kept, on their devices.
///
/// ```
/// use burn::tensor::{Device, Tensor};
/// use cube_nufft::{FftOptions, Order};
///
/// let coil_images = Tensor::<4>::ones([8, 64, 64, 2], &Device::flex());
/// let options = FftOptions::new().order(Order::Centered).unitary(true);
/// let kspace = cube_nufft::burn::fft(coil_images, &[1, 2], options)?;
/// # Ok::<(), cube_nufft::Error>(())
/// ```
pub fn fft<const R: usize>(
    values: Tensor<R>,
    axes: &[usize],
    options: FftOptions,
) -> Result<Tensor<R>> {
    crate::tensor::fft(AnyTensor::wrap("values", values)?, axes, options)?.unwrap()
}
