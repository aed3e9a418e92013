//! Linear operators for reconstruction, and what they are made from: density weights and coil maps.
//!
//! An operator takes complex tensors `[items, .., 2]` to complex tensors, and treats each batch item
//! on its own; those of [tomography](crate::tomography) are real on both sides. Wherever there is an
//! item axis, a length of 1 serves every item. Operators are differentiable in their input and in
//! every tensor that they were made from, the plan's points included.
//!
//! ```
//! # #[cfg(feature = "burn")] {
//! use burn::tensor::{Device, Tensor};
//! use cube_nufft::burn::{Operator, Plan};
//! use cube_nufft::{Options, trajectory};
//!
//! let device = Device::flex();
//! let spokes = trajectory::golden_angle(20, 64)?;
//! let points: Tensor<2> = Tensor::<1>::from_floats(spokes.as_flattened(), &device).reshape([-1, 2]);
//! let plan = Plan::new(points, &[32, 32], Options::new().unitary(true))?;
//!
//! let sense = Operator::sense(&plan, Tensor::<5>::ones([1, 8, 32, 32, 2], &device))?;
//! let kspace: Tensor<4> = sense.forward(Tensor::<4>::ones([3, 32, 32, 2], &device))?;
//! assert_eq!(kspace.dims(), [3, 8, 20 * 64, 2]);
//! # }
//! # Ok::<(), cube_nufft::Error>(())
//! ```

mod algebra;
mod coil_maps;
mod density;
mod encoding;
mod fused;
mod normal;
mod off_resonance;
mod segments;
mod split;
mod stack_of_stars;
mod subspace;

use std::fmt;
use std::sync::Arc;

pub use coil_maps::{Calibration, coil_maps};
pub use density::density_weights;
pub use normal::Route;
use normal::weigh;
pub(crate) use normal::weigh_output;
pub use split::Split;

use crate::tensor::{DynTensor, Holds};
use crate::{Error, Result};

/// One kind of operator. A complex input is `[items, .., 2]`; the rest is for it to check.
pub(crate) trait Linear<T: DynTensor>: Send + Sync + 'static {
    fn forward(&self, input: T) -> Result<T>;
    fn adjoint(&self, output: T) -> Result<T>;
    /// Whether the input and the output are real.
    fn real_sides(&self) -> [bool; 2] {
        [false; 2]
    }
    /// Whether autodiff tracks any tensor that it holds.
    fn is_tracked(&self) -> bool;
    fn detached(&self) -> Operator<T>;

    /// `AᴴWA` by Toeplitz embedding, if this kind has one and `route` takes it.
    fn toeplitz(&self, _weights: Option<&T>, _route: Route) -> Result<Option<Operator<T>>> {
        Ok(None)
    }
}

/// A linear operator and its adjoint. It is immutable, cheap to clone, and may be shared between
/// threads.
///
/// `T` is the framework: with Burn, use the alias `cube_nufft::burn::Operator`, and pass and receive
/// a `Tensor<D>` wherever a bound says `Holds`. The rank of a result is checked, as are the shape,
/// dtype and device of every argument.
#[derive(Clone)]
pub struct Operator<T> {
    pub(crate) linear: Arc<dyn Linear<T>>,
    route: Route,
    /// The relative size of the errors with which a convolution fills its null space, or zero.
    pub(crate) leakage: f64,
}

impl<T> fmt::Debug for Operator<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Operator").field("route", &self.route).finish_non_exhaustive()
    }
}

impl<T: DynTensor> Operator<T> {
    pub(crate) fn new(linear: impl Linear<T>) -> Self {
        Self { linear: Arc::new(linear), route: Route::Cheaper, leakage: 0.0 }
    }

    /// `A input`
    pub fn forward<I, O>(&self, input: I) -> Result<O>
    where
        T: Holds<I> + Holds<O>,
    {
        self.linear.forward(self.take(0, "input", input)?)?.unwrap()
    }

    /// `Aᴴ output`
    pub fn adjoint<O, I>(&self, output: O) -> Result<I>
    where
        T: Holds<O> + Holds<I>,
    {
        self.linear.adjoint(self.take(1, "input of the adjoint", output)?)?.unwrap()
    }

    /// Takes a caller's tensor for the input's side, 0, or the output's.
    pub(crate) fn take<V>(&self, side: usize, what: &'static str, value: V) -> Result<T>
    where
        T: Holds<V>,
    {
        self.checked(side, what, T::wrap(what, value)?)
    }

    fn checked(&self, side: usize, what: &'static str, tensor: T) -> Result<T> {
        check_batch(what, tensor, self.linear.real_sides()[side])
    }
}

/// Takes a caller's tensor that must be `[items, .., 2]`.
pub(crate) fn complex_batch<T: Holds<V>, V>(what: &'static str, value: V) -> Result<T> {
    check_batch(what, T::wrap(what, value)?, false)
}

fn check_batch<T: DynTensor>(what: &'static str, tensor: T, real: bool) -> Result<T> {
    match (&tensor.shape()[..], real) {
        ([_, _, ..], true) | ([_, _, .., 2], false) => Ok(tensor),
        (shape, true) => Err(Error::shape(what, "shape [items, N..]", format!("{shape:?}"))),
        (shape, false) => Err(Error::shape(what, "shape [items, N.., 2]", format!("{shape:?}"))),
    }
}

/// Checks that `tensor` is `[items, ..axes, 2]`, where `None` is an axis of any length, and that it
/// goes with `model`.
fn check_axes<T: DynTensor>(
    what: &'static str,
    tensor: &T,
    model: &T,
    axes: impl IntoIterator<Item = Option<usize>>,
) -> Result<()> {
    model.accepts(what, tensor)?;
    let (shape, axes) = (tensor.shape(), Vec::from_iter(axes));
    let fits = |(axis, &len): (&Option<usize>, &usize)| axis.is_none_or(|axis| axis == len);
    if shape.len() == axes.len() + 2 && axes.iter().zip(&shape[1..]).all(fits) {
        return Ok(());
    }
    let axes: Vec<_> = axes.iter().map(|axis| axis.map_or("_".into(), |n| n.to_string())).collect();
    Err(Error::shape(what, format!("shape [items, {}, 2]", axes.join(", ")), format!("{shape:?}")))
}

/// Axes for [`check_axes`]: `free` of any length, and then `fixed`.
fn any_then(free: usize, fixed: &[usize]) -> impl Iterator<Item = Option<usize>> {
    std::iter::repeat_n(None, free).chain(fixed.iter().copied().map(Some))
}

/// The sum of one or more terms, each added before the next is made.
fn total<T: DynTensor>(mut terms: impl Iterator<Item = Result<T>>) -> Result<T> {
    let first = terms.next().expect("there is a term")?;
    let shape = first.shape();
    terms.try_fold(first.rows()?, |sum, term| sum.add(term?.rows()?))?.reshape(&shape)
}
