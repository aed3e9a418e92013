//! What operators and solvers need of a framework. Other crates cannot name these traits.

mod complex;
mod shapes;

pub(crate) use complex::Parts;
pub(crate) use shapes::{aligned, broadcast, items_of, with_items};

use crate::{Error, FftOptions, Options, Result, Window};

/// Elementwise arithmetic on two tensors.
#[derive(Clone, Copy, Debug)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// Elementwise functions of one tensor.
#[derive(Clone, Copy, Debug)]
pub enum Unary {
    Plus(f64),
    Times(f64),
    Abs,
    Sqrt,
}

/// Reductions along one axis, which stays with length 1.
#[derive(Clone, Copy, Debug)]
pub enum Reduction {
    Sum,
    Max,
}

/// A real tensor whose rank is a run-time value. Its operations are differentiable.
///
/// Operands that do not go together are errors. Axes, ranges and new shapes are the caller's to get
/// right.
pub trait DynTensor: Clone + Send + Sync + 'static {
    type Plan: Transform<Tensor = Self>;

    fn shape(&self) -> Vec<usize>;
    /// Whether the dtype is `f64` rather than `f32`.
    fn is_double(&self) -> bool;
    fn is_on_cpu(&self) -> bool;
    /// Refuses a tensor on another device, or of another dtype.
    fn accepts(&self, what: &'static str, other: &Self) -> Result<()>;

    /// An untracked tensor with this one's device and dtype.
    fn zeros(&self, shape: &[usize]) -> Result<Self>;
    /// An untracked tensor with this one's device and dtype.
    fn constant(&self, values: Vec<f64>, shape: &[usize]) -> Result<Self>;
    /// Waits for the device.
    fn read(&self) -> Result<Vec<f64>>;

    fn reshape(self, shape: &[usize]) -> Result<Self>;
    fn narrow(self, axis: usize, start: usize, len: usize) -> Result<Self>;
    fn select(self, axis: usize, indices: &[usize]) -> Result<Self>;
    fn concat(parts: Vec<Self>, axis: usize) -> Result<Self>;

    fn unary(self, function: Unary) -> Result<Self>;
    /// The ranks are equal, and axes of length 1 broadcast.
    fn binary(self, operation: Binary, other: Self) -> Result<Self>;
    fn reduce(self, reduction: Reduction, axis: usize) -> Result<Self>;
    /// Zero wherever `test`, of the same shape, is at most `limit`. NaN is not.
    fn zero_where(self, test: Self, limit: f64) -> Result<Self>;
    fn fft(self, axes: &[usize], options: FftOptions) -> Result<Self>;

    fn is_tracked(&self) -> bool;
    fn detached(&self) -> Self;
    /// This untracked value as a function of `parent`, which has the same shape. `backward` takes
    /// the gradient by the result to that by `parent`, and uses no tracked tensor.
    fn with_backward(
        self,
        parent: Self,
        backward: impl Fn(Self) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self>;

    fn add(self, other: Self) -> Result<Self> {
        self.binary(Binary::Add, other)
    }

    fn sub(self, other: Self) -> Result<Self> {
        self.binary(Binary::Subtract, other)
    }

    fn mul(self, other: Self) -> Result<Self> {
        self.binary(Binary::Multiply, other)
    }

    fn div(self, other: Self) -> Result<Self> {
        self.binary(Binary::Divide, other)
    }

    fn sum(self, axis: usize) -> Result<Self> {
        self.reduce(Reduction::Sum, axis)
    }

    fn full(&self, shape: &[usize], value: f64) -> Result<Self> {
        self.zeros(shape)?.unary(Unary::Plus(value))
    }

    /// `[items, everything else]`. Elementwise ops are quickest with a long last axis.
    fn rows(self) -> Result<Self> {
        let shape = self.shape();
        self.reshape(&[shape[0], shape[1..].iter().product()])
    }

    /// The inner product of each pair of rows, `[items, 1]`.
    fn dot(&self, other: &Self) -> Result<Self> {
        self.clone().mul(other.clone())?.sum(1)
    }

    /// The quotient, or zero where the divisor, of the same shape, is not positive.
    fn div_or_zero(self, divisor: Self) -> Result<Self> {
        self.div(divisor.clone())?.zero_where(divisor, 0.0)
    }

    /// Each row over its largest magnitude, so that squares stay in range, and those magnitudes.
    /// A row of zeros stays as it is.
    fn levelled(self) -> Result<(Self, Self)> {
        let peak = self.detached().unary(Unary::Abs)?.reduce(Reduction::Max, 1)?;
        let ones = peak.full(&peak.shape(), 1.0)?;
        let peak = ones.clone().sub(ones.zero_where(peak.clone(), 0.0)?)?.add(peak)?;
        Ok((self.div(peak.clone())?, peak))
    }
}

/// A plan for types 1 and 2.
pub trait Transform: Clone + Send + Sync + 'static {
    type Tensor: DynTensor<Plan = Self>;

    /// `[M, D]` or `[B, M, D]`, tracked if they were when the plan was made.
    fn points(&self) -> Self::Tensor;
    fn grid(&self) -> &[usize];
    fn options(&self) -> Options;
    /// Type 1, or spreading.
    fn to_grid(&self, values: Self::Tensor) -> Result<Self::Tensor>;
    /// Type 2, or interpolation.
    fn to_points(&self, grid: Self::Tensor) -> Result<Self::Tensor>;
    fn detached(&self) -> Self;
    /// Types 1 and 2 between the same points and other modes.
    fn with_modes(&self, shape: &[usize], options: Options) -> Result<Self>;
    /// Spreading and interpolation between the same points and a grid.
    fn gridder(&self, shape: &[usize], options: Options) -> Result<(Self, Window)>;

    /// How many point sets there are, and how many points each has.
    fn sets_and_count(&self) -> [usize; 2] {
        match self.points().shape()[..] {
            [sets, count, _] => [sets, count],
            ref shape => [1, shape[0]],
        }
    }
}

/// The tensors that callers pass and get back: with Burn, a `Tensor<D>` of any rank.
pub trait Holds<V>: DynTensor {
    /// Refuses a dtype that transforms cannot have.
    fn wrap(what: &'static str, value: V) -> Result<Self>;
    /// Refuses a type of another rank.
    fn unwrap(self) -> Result<V>;
}

/// A real factor that is not negative: an `f64`, or a tensor of one value or one per item.
pub trait Factor<V>: DynTensor {
    /// The factor as a tensor to go with this one, or `None` for a plain zero.
    fn factor(&self, what: &'static str, value: V) -> Result<Option<Self>>;
}

impl<T: DynTensor> Factor<f64> for T {
    fn factor(&self, what: &'static str, value: f64) -> Result<Option<Self>> {
        let largest = if self.is_double() { f64::MAX } else { f32::MAX.into() };
        if !(0.0..=largest).contains(&value) {
            return Err(Error::value(what, "a finite number, 0 or more", value));
        }
        (value > 0.0).then(|| self.full(&[1], value)).transpose()
    }
}
