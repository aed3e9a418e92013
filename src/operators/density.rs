//! Density compensation by Pipe and Menon's iteration.

use crate::tensor::{DynTensor, Holds, Transform, Unary};
use crate::{Error, Options, Result, Window};

/// Picks a window that spans three cells of the Nyquist grid. A narrower one would weigh a Cartesian
/// grid and a finer sampling differently: by 3% an axis at two cells, against 0.3% at three.
const WINDOW_TOLERANCE: f64 = 1e-5;
/// The window must fit in a grid of twice as many cells.
const FEWEST_MODES: usize = 4;

/// Weights `W` for the plan's points that bring `AᴴWA` near the identity, where `A` is its type 2:
/// `[M]`, or `[B, M]` for points per item. Ten to twenty `iterations` are usual.
///
/// For a unitary plan, a weight is the area that its point stands for, in cells of the Nyquist grid.
/// It is 1 on a full Cartesian grid, and not much over 1 where points are sparse. For an unscaled plan
/// it is that over the number of modes. The weights are differentiable in tracked points.
///
/// ```
/// # #[cfg(feature = "burn")] {
/// use burn::tensor::{Device, Tensor};
/// use cube_nufft::burn::Plan;
/// use cube_nufft::operators::density_weights;
/// use cube_nufft::{Options, trajectory};
///
/// let (spokes, device) = (trajectory::radial(26, 32)?, Device::flex());
/// let points: Tensor<2> = Tensor::<1>::from_floats(spokes.as_flattened(), &device).reshape([-1, 2]);
/// let plan = Plan::new(points, &[16, 16], Options::new().unitary(true))?;
/// let weights: Tensor<1> = density_weights(&plan, 10)?;
///
/// // Spokes crowd at the centre of k-space, which is sample 16.
/// let weight = |sample| weights.clone().narrow(0, sample, 1).into_scalar::<f32>();
/// assert!(weight(16) < weight(24) / 5.0);
/// # }
/// # Ok::<(), cube_nufft::Error>(())
/// ```
pub fn density_weights<P: Transform, W>(plan: &P, iterations: usize) -> Result<W>
where
    P::Tensor: Holds<W>,
{
    pipe_menon(plan, iterations)?.unwrap()
}

pub(super) fn pipe_menon<P: Transform>(plan: &P, iterations: usize) -> Result<P::Tensor> {
    let (modes, options, points) = (plan.grid(), plan.options(), plan.points());
    if iterations == 0 {
        return Err(Error::value("iterations", "1 or more", iterations));
    }
    if modes.iter().any(|&len| len < FEWEST_MODES) {
        let expected = format!("at least {FEWEST_MODES} modes on each axis, for density weights");
        return Err(Error::shape("grid", expected, format!("{modes:?}")));
    }
    let fine: Vec<_> = modes.iter().map(|len| 2 * len).collect();
    let gridding = Options::new().tolerance(WINDOW_TOLERANCE).deterministic(options.deterministic);
    let (gridder, window) = plan.gridder(&fine, gridding)?;

    // Both parts of each complex value carry the weight, so that one division serves.
    let [sets, count] = plan.sets_and_count();
    let mut weights = points.full(&[sets, 2 * count], 1.0)?;
    for _ in 0..iterations {
        let spread = gridder.to_grid(weights.clone().reshape(&[sets, count, 2])?)?;
        weights = weights.div(gridder.to_points(spread)?.rows()?)?;
    }
    let axis_scale =
        |&len: &usize| cartesian_blur(window) / if options.unitary { 1.0 } else { len as f64 };
    let shape = points.shape();
    weights
        .reshape(&[sets, count, 2])?
        .narrow(2, 0, 1)?
        .reshape(&shape[..shape.len() - 1])?
        .unary(Unary::Times(modes.iter().map(axis_scale).product()))
}

/// What spreading and interpolation make of ones at every second cell of an axis.
fn cartesian_blur(window: Window) -> f64 {
    let width = window.width() as i32;
    let cell = |parity: i32| -> f64 {
        (-width..=width).map(|point| window.value(f64::from(2 * point + parity))).sum()
    };
    cell(0).powi(2) + cell(1).powi(2)
}
