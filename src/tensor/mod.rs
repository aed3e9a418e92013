//! What plans, operators and solvers need of a framework. Other crates cannot name these traits.

mod complex;
mod gradient;
mod planned;
mod rows;
mod shapes;
mod task;
mod transform;
mod uniform;

use std::sync::Arc;

pub(crate) use complex::Parts;
pub use planned::Planned;
pub(crate) use planned::fusable;
pub(crate) use shapes::{aligned, broadcast_operands, items_of, with_items};
pub(crate) use task::Work;
#[cfg(feature = "remote")]
pub(crate) use task::{AnyPipeline, Batch};
pub use task::{Request, Shared, Task};
pub use transform::Transform;
pub(crate) use uniform::{convolve, fft};

use crate::recipe::Arithmetic;
use crate::{Error, FftOptions, Result};

/// Past any device's memory.
pub(crate) const MAX_VALUES: usize = 1 << 38;

/// Takes the gradient by a result to that by one of its inputs.
pub type Backward<T> = Arc<dyn Fn(T) -> Result<T> + Send + Sync>;

/// A tensor that a result depends on. `backward` holds only what [`DynTensor::saved`] gives.
pub struct Parent<T> {
    pub(crate) tensor: T,
    pub(crate) backward: Backward<T>,
}

impl<T: DynTensor> Parent<T> {
    /// The tracked ones of `inputs`, for a result that has no derivative.
    pub(crate) fn refusing<const N: usize>(
        inputs: [&T; N],
        option: &'static str,
        transform: &'static str,
    ) -> Vec<Self> {
        let refuse = |input| Self::new(input, move |_| Err(Error::Option { option, transform }));
        inputs.into_iter().filter(|input| input.is_tracked()).map(refuse).collect()
    }

    pub(crate) fn new(
        tensor: &T,
        backward: impl Fn(T) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self { tensor: tensor.clone(), backward: Arc::new(backward) }
    }
}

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
    Sqrt,
    Sin,
    Cos,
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

    /// The same values on the device of `model`.
    fn moved_to(self, model: &Self) -> Result<Self>;
    fn reshape(self, shape: &[usize]) -> Result<Self>;
    /// Repeats the axes of length 1.
    fn expand(self, shape: &[usize]) -> Result<Self>;
    fn narrow(self, axis: usize, start: usize, len: usize) -> Result<Self>;
    fn select(self, axis: usize, indices: &[usize]) -> Result<Self>;
    fn concat(parts: Vec<Self>, axis: usize) -> Result<Self>;

    fn unary(self, function: Unary) -> Result<Self>;
    /// The ranks are equal, and axes of length 1 broadcast.
    fn binary(self, operation: Binary, other: Self) -> Result<Self>;
    /// The axis stays, with length 1.
    fn sum(self, axis: usize) -> Result<Self>;
    /// Zero wherever `test`, of the same shape, is at most `limit`. NaN is not.
    fn zero_where(self, test: Self, limit: f64) -> Result<Self>;

    fn is_tracked(&self) -> bool;
    fn detached(&self) -> Self;
    /// Whether backward passes are recorded, to be differentiated in turn.
    fn differentiates_twice() -> bool;
    /// This untracked value as a function of `parent`, which need not be tracked.
    fn with_parent(self, parent: Parent<Self>) -> Result<Self>;

    /// Plans on this tensor's device and for its dtype, which the untracked `clouds` share.
    fn plan(&self, request: Request<'_>, clouds: Vec<Self>) -> Result<Shared>;
    /// Runs a task on one to four inputs. The result depends on up to three tracked `parents`, and
    /// on nothing else.
    fn compute(task: Task, inputs: Vec<Self>, parents: Vec<Parent<Self>>) -> Result<Self>;

    /// What the dtype allows.
    fn arithmetic(&self) -> Arithmetic {
        if self.is_double() { Arithmetic::F64 } else { Arithmetic::F32 }
    }

    /// The tensor as a backward pass is to use it.
    fn saved(&self) -> Self {
        if Self::differentiates_twice() { self.clone() } else { self.detached() }
    }

    fn fft(self, axes: &[usize], options: FftOptions) -> Result<Self> {
        fft(self, axes, options)
    }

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
        rows::dot(self, other)
    }

    /// Each row's largest magnitude, `[items, 1]` and untracked.
    fn peaks(&self) -> Result<Self> {
        rows::peaks(self)
    }

    /// Each row times its entry of `column`, which is `[items, 1]` or `[1, 1]`.
    fn scaled(self, column: Self) -> Result<Self> {
        rows::scaled(self, column)
    }

    /// The quotient, or zero where the divisor, of the same shape, is not positive.
    fn div_or_zero(self, divisor: Self) -> Result<Self> {
        self.div(divisor.clone())?.zero_where(divisor, 0.0)
    }

    /// Each row over its largest magnitude, so that squares stay in range, and those magnitudes.
    /// A row of zeros stays as it is.
    fn levelled(self) -> Result<(Self, Self)> {
        let peak = self.peaks()?;
        let ones = peak.full(&peak.shape(), 1.0)?;
        let peak = ones.clone().sub(ones.zero_where(peak.clone(), 0.0)?)?.add(peak)?;
        Ok((self.div(peak.clone())?, peak))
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
