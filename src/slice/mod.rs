//! Transforms on slices of [`Complex`], on the CPU.
//!
//! A slice holds any whole number of vectors, one after another, and the result holds as many. With
//! points per batch item, each item has an equal, consecutive share of the vectors. Work is spread
//! over rayon's current thread pool.
//!
//! Plans are immutable, cheap to clone, and may be shared between threads. Every call returns an
//! [`Error`] for a wrong length or shape, a non-finite point, a tolerance out of
//! reach, or a size past the limits.

mod planned;
mod points;

use num_complex::Complex;

pub use points::Points;

use crate::engine::Direction::{Adjoint, Forward};
use crate::plan::{Job, fft_vector};
use crate::{Error, FftOptions, Options, Real, Result, Window};
use planned::Planned;

/// Types 1 and 2 between a set of points and a grid of modes. They are each other's adjoint.
///
/// ```
/// use cube_nufft::slice::Plan;
/// use cube_nufft::{Complex, Options};
///
/// let plan = Plan::new(&[[-1.0], [0.25], [2.0]], &[5], Options::new().tolerance(1e-9))?;
/// let modes = plan.type1(&[Complex::new(1.0, 0.0); 3])?;
/// assert!((modes[2] - 3.0).norm() < 1e-8);
/// # Ok::<(), cube_nufft::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan<T: Real>(Planned<T>);

impl<T: Real> Plan<T> {
    /// Plans for `points`, in radians, and a grid of modes of `shape`.
    pub fn new<'a>(
        points: impl Into<Points<'a, T>>,
        shape: &[usize],
        options: Options,
    ) -> Result<Self> {
        Planned::new(Job::Modes { shape: shape.to_vec(), options }, &[points.into()]).map(Self)
    }

    /// A plan for other points, of any count, that shares this one's tables.
    pub fn with_points<'a>(&self, points: impl Into<Points<'a, T>>) -> Result<Self> {
        self.0.renewed(&[points.into()]).map(Self)
    }

    /// From values at the points to modes.
    pub fn type1(&self, values: &[Complex<T>]) -> Result<Vec<Complex<T>>> {
        self.0.apply(Forward, values)
    }

    /// From modes to values at the points.
    pub fn type2(&self, modes: &[Complex<T>]) -> Result<Vec<Complex<T>>> {
        self.0.apply(Adjoint, modes)
    }
}

/// Type 3, from points to targets.
///
/// Its cost follows the product of the widths of the two sets along each axis, wherever they lie.
#[derive(Clone, Debug)]
pub struct Type3Plan<T: Real>(Planned<T>);

impl<T: Real> Type3Plan<T> {
    /// Plans for `points` and `targets`, whose products are radians.
    pub fn new<'a>(
        points: impl Into<Points<'a, T>>,
        targets: impl Into<Points<'a, T>>,
        options: Options,
    ) -> Result<Self> {
        Planned::new(Job::Type3 { options }, &[points.into(), targets.into()]).map(Self)
    }

    /// A plan for other points and targets, that shares this one's tables if their widths are alike.
    pub fn with_points<'a>(
        &self,
        points: impl Into<Points<'a, T>>,
        targets: impl Into<Points<'a, T>>,
    ) -> Result<Self> {
        self.0.renewed(&[points.into(), targets.into()]).map(Self)
    }

    /// From values at the points to values at the targets.
    pub fn type3(&self, values: &[Complex<T>]) -> Result<Vec<Complex<T>>> {
        self.0.apply(Forward, values)
    }

    /// From the targets to the points, with the opposite sign.
    pub fn adjoint(&self, values: &[Complex<T>]) -> Result<Vec<Complex<T>>> {
        self.0.apply(Adjoint, values)
    }
}

/// Spreading and interpolation on their own, which are each other's adjoint.
///
/// Along an axis of `n` cells, cell `l` lies at `2πl/n`, and the grid is periodic.
#[derive(Clone, Debug)]
pub struct Gridder<T: Real>(Planned<T>, Window);

impl<T: Real> Gridder<T> {
    /// Plans for `points`, in radians, and a grid of `shape`. The tolerance picks the [`Window`].
    pub fn new<'a>(
        points: impl Into<Points<'a, T>>,
        shape: &[usize],
        options: Options,
    ) -> Result<Self> {
        let planned = Planned::new(Job::Grid { shape: shape.to_vec(), options }, &[points.into()])?;
        Ok(Self(planned, Window::for_grid(shape, options, T::ARITHMETIC)?))
    }

    /// A gridder for other points, of any count, with the same window.
    pub fn with_points<'a>(&self, points: impl Into<Points<'a, T>>) -> Result<Self> {
        Ok(Self(self.0.renewed(&[points.into()])?, self.1))
    }

    /// The window along each axis.
    pub fn window(&self) -> Window {
        self.1
    }

    /// Adds up a window around each point, times its value.
    pub fn spread(&self, values: &[Complex<T>]) -> Result<Vec<Complex<T>>> {
        self.0.apply(Forward, values)
    }

    /// Sums the grid under a window around each point.
    pub fn interpolate(&self, grid: &[Complex<T>]) -> Result<Vec<Complex<T>>> {
        self.0.apply(Adjoint, grid)
    }
}

/// [`Plan::type1`] for points that are used once.
pub fn type1<'a, T: Real>(
    points: impl Into<Points<'a, T>>,
    values: &[Complex<T>],
    shape: &[usize],
    options: Options,
) -> Result<Vec<Complex<T>>> {
    Plan::new(points, shape, options)?.type1(values)
}

/// [`Plan::type2`] for points that are used once.
pub fn type2<'a, T: Real>(
    points: impl Into<Points<'a, T>>,
    modes: &[Complex<T>],
    shape: &[usize],
    options: Options,
) -> Result<Vec<Complex<T>>> {
    Plan::new(points, shape, options)?.type2(modes)
}

/// [`Type3Plan::type3`] for points that are used once.
pub fn type3<'a, T: Real>(
    points: impl Into<Points<'a, T>>,
    values: &[Complex<T>],
    targets: impl Into<Points<'a, T>>,
    options: Options,
) -> Result<Vec<Complex<T>>> {
    Type3Plan::new(points, targets, options)?.type3(values)
}

/// The DFT of an array of `shape` over `axes`, which may be any subset of its axes, of any lengths.
///
/// ```
/// use cube_nufft::{Complex, FftOptions, slice};
///
/// let ones = [Complex::new(1.0f32, 0.0); 2 * 3];
/// let spectrum = slice::fft(&ones, &[2, 3], &[1], FftOptions::new())?;
/// assert_eq!(spectrum[3], Complex::new(3.0, 0.0));
/// # Ok::<(), cube_nufft::Error>(())
/// ```
pub fn fft<T: Real>(
    values: &[Complex<T>],
    shape: &[usize],
    axes: &[usize],
    options: FftOptions,
) -> Result<Vec<Complex<T>>> {
    if shape.iter().fold(1, |len: usize, &axis| len.saturating_mul(axis)) != values.len() {
        return Err(Error::shape("values", format!("the length of shape {shape:?}"), values.len()));
    }
    match fft_vector(shape, axes, options)? {
        Some(job) => Planned::new(job, &[])?.apply(Forward, values),
        None => Ok(values.to_vec()),
    }
}
