//! The normal operator `AᴴWA`, by a pair of transforms or as one convolution.

use super::encoding::Encoding;
use super::{Linear, Operator, fused};
use crate::recipe::{longest, padded_shape};
use crate::tensor::{DynTensor, Holds, Parts, Transform, Unary, aligned, items_of, with_items};
use crate::{Error, FftOptions, Order, Result};

/// A convolution's kernel is computed once, and a solver amplifies its error, so it is made this many
/// times as accurate as the plan.
const KERNEL_MARGIN: f64 = 4.0;

/// How a normal operator is applied. The routes agree to within the plan's tolerance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    /// Whichever is expected to be faster.
    #[default]
    Cheaper,
    /// The operator, the weights, and the adjoint.
    Pair,
    /// A convolution on a grid twice as long along each axis, whose cost does not depend on the
    /// number of points. It needs an operator that ends in a NUFFT or in SENSE, and weights of `[M]`
    /// or `[items, M]`.
    Toeplitz,
}

/// Whether a convolution on `cells` beats a pair of transforms of `count` points.
fn toeplitz_is_cheaper(cells: f64, count: usize, dims: usize, on_cpu: bool) -> bool {
    // What spreading and interpolating one point costs, in cells of the convolution.
    let point = if on_cpu { [0.3, 1.0, 4.0] } else { [1.5, 6.0, 15.0] }[dims - 1];
    // The pair's own FFTs are on a grid about three quarters as long along each axis. On a GPU they
    // move as much memory all the same, as a convolution never stores its whole grid.
    let ffts = if on_cpu { 0.75f64.powi(dims as i32) } else { [2.0, 1.2, 0.9][dims - 1] };
    let pair = cells * ffts + point * count as f64;
    cells < pair
}

impl<T: DynTensor> Operator<T> {
    /// `AᴴA`. Make it once and apply it often, since a convolution's kernel is computed here.
    pub fn normal(&self) -> Result<Self> {
        self.normal_with(None)
    }

    /// `AᴴWA`, for real `weights` of the samples: `[M]`, or `[items, .., M]` with as many of the
    /// output's last axes as they vary along.
    pub fn weighted_normal<W>(&self, weights: W) -> Result<Self>
    where
        T: Holds<W>,
    {
        self.normal_with(Some(T::wrap("weights", weights)?))
    }

    /// The same operator, whose normal operators take `route`.
    #[must_use]
    pub fn with_route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    pub(crate) fn normal_with(&self, weights: Option<T>) -> Result<Self> {
        match (self.linear.toeplitz(weights.as_ref(), self.route)?, self.route) {
            (Some(convolution), _) => Ok(convolution),
            (None, Route::Toeplitz) => Err(Error::Option {
                option: "the Toeplitz route",
                transform: "this operator with these weights",
            }),
            (None, _) => Ok(Self::new(Pair { operator: self.clone(), weights })),
        }
    }
}

/// Complex `samples` times real `weights`, if there are any.
pub(crate) fn weigh<T: DynTensor>(samples: T, weights: Option<&T>) -> Result<T> {
    let Some(weights) = weights else { return Ok(samples) };
    samples.accepts("weights", weights)?;
    let shape = samples.shape();
    let weights = aligned("weights", weights.clone(), &shape[..shape.len() - 1])?;
    let column = [weights.shape(), vec![1]].concat();
    samples.mul(weights.reshape(&column)?)
}

/// The same for an output of `operator`, which may be real.
pub(crate) fn weigh_output<T: DynTensor>(
    operator: &dyn Linear<T>,
    output: T,
    weights: Option<&T>,
) -> Result<T> {
    match weights {
        Some(weights) if operator.real_sides()[1] => {
            output.clone().mul(aligned("weights", weights.clone(), &output.shape())?)
        }
        _ => weigh(output, weights),
    }
}

fn pair<T: DynTensor>(operator: &dyn Linear<T>, weights: Option<&T>, input: T) -> Result<T> {
    operator.adjoint(weigh_output(operator, operator.forward(input)?, weights)?)
}

struct Pair<T> {
    operator: Operator<T>,
    weights: Option<T>,
}

impl<T: DynTensor> Linear<T> for Pair<T> {
    fn forward(&self, input: T) -> Result<T> {
        pair(&*self.operator.linear, self.weights.as_ref(), input)
    }

    fn adjoint(&self, output: T) -> Result<T> {
        self.forward(output)
    }

    fn real_sides(&self) -> [bool; 2] {
        [self.operator.linear.real_sides()[0]; 2]
    }

    fn is_tracked(&self) -> bool {
        self.operator.linear.is_tracked() || self.weights.as_ref().is_some_and(T::is_tracked)
    }

    fn detached(&self) -> Operator<T> {
        let weights = self.weights.as_ref().map(T::detached);
        Operator::new(Self { operator: self.operator.linear.detached(), weights })
    }
}

pub(super) struct Toeplitz<T: DynTensor> {
    encoding: Encoding<T>,
    weights: Option<T>,
    /// Never tracked.
    spectrum: T,
}

impl<T: DynTensor> Toeplitz<T> {
    /// `None` if the pair is to be used.
    pub fn new(encoding: &Encoding<T>, weights: Option<&T>, route: Route) -> Result<Option<Self>> {
        let plan = &encoding.plan;
        let (points, [sets, count]) = (plan.points(), plan.sets_and_count());
        let rows = match weights {
            None => points.full(&[1, count], 1.0)?,
            Some(weights) => {
                points.accepts("weights", weights)?;
                match weights.shape()[..] {
                    [len] | [_, len] if len == count => {}
                    [len] | [_, len] if len != 1 => {
                        let expected = format!("shape [{count}] or [items, {count}]");
                        let found = format!("{:?}", weights.shape());
                        return Err(Error::shape("weights", expected, found));
                    }
                    _ => return Ok(None),
                }
                aligned("weights", weights.detached(), &[sets, count])?
            }
        };
        if let Some(maps) = &encoding.maps {
            items_of("weights", rows.shape()[0], maps.shape()[0])?;
        }

        let lengths = padded_shape(plan.grid());
        let cells = lengths.iter().map(|&len| len as f64).product();
        let is_cheaper = toeplitz_is_cheaper(cells, count, lengths.len(), points.is_on_cpu());
        if route == Route::Pair || route == Route::Cheaper && !is_cheaper {
            return Ok(None);
        }
        match spectrum(&plan.detached(), rows, &lengths) {
            // The longer grid has passed a limit that the plan's own is within.
            Err(Error::TooLarge { .. } | Error::Tolerance { .. }) if route == Route::Cheaper => {
                Ok(None)
            }
            spectrum => Ok(Some(Self {
                encoding: encoding.clone(),
                weights: weights.cloned(),
                spectrum: spectrum?,
            })),
        }
    }

    fn kernel_is_tracked(&self) -> bool {
        self.encoding.plan.points().is_tracked() || self.weights.as_ref().is_some_and(T::is_tracked)
    }
}

/// Entry `(k, l)` of `AᴴWA` is the type 1 of the weights at mode `k - l`. This is the FFT of those on
/// a grid of `lengths`, with every scale factor in it. Real weights make it real.
fn spectrum<T: DynTensor>(plan: &T::Plan, weights: T, lengths: &[usize]) -> Result<T> {
    let options = plan.options();
    let tolerance =
        weights.arithmetic().tightened(options.tolerance, longest(lengths), KERNEL_MARGIN)?;
    let differences =
        plan.with_modes(lengths, options.order(Order::Fft).unitary(false).tolerance(tolerance))?;
    let kernel = differences.to_grid(Parts::real(weights)?.pairs()?)?;
    let spectrum = kernel.fft(&Vec::from_iter(1..=lengths.len()), FftOptions::new())?;
    let modes = if options.unitary { plan.grid() } else { &[] };
    let scale = lengths.iter().chain(modes).map(|&len| 1.0 / len as f64).product();
    Parts::of(spectrum)?.re.unary(Unary::Times(scale))
}

impl<T: DynTensor> Linear<T> for Toeplitz<T> {
    fn forward(&self, image: T) -> Result<T> {
        let Encoding { plan, maps } = &self.encoding;
        // The pair carries gradients to points and weights. A solver iterates detached, so it still
        // convolves.
        if self.kernel_is_tracked() {
            return pair(&self.encoding, self.weights.as_ref(), image);
        }
        let image = with_items("image", self.encoding.image(image)?, self.spectrum.shape()[0])?;
        fused::toeplitz(image, maps.as_ref(), &self.spectrum, plan.options())
    }

    fn adjoint(&self, output: T) -> Result<T> {
        self.forward(output)
    }

    fn is_tracked(&self) -> bool {
        self.encoding.is_tracked() || self.kernel_is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        let encoding = self.encoding.without_tracking();
        Operator::new(Self { encoding, weights: None, spectrum: self.spectrum.clone() })
    }
}
