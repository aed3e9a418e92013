//! Turns a tolerance into plain data: windows, grid sizes, FFT steps and coordinate frames.
//!
//! Nothing here runs a transform. A recipe lists the grids that meet the tolerance, and the plan
//! takes the one that its engine expects to be fastest.

mod design;
mod fit;
mod fourier;
mod frame;
mod orbit;
mod prolate;
mod slopes;
mod type3;
mod window;

pub(crate) use fourier::{FftStep, Side, padded_shape, rough_part, smooth_length};
pub(crate) use frame::Frame;
pub(crate) use orbit::{Orbit, Projection};
pub(crate) use slopes::Slopes;
pub(crate) use type3::{Boxes, Type3Recipe, Weights};
pub(crate) use window::Window;

use crate::error::bounded;
use crate::{Error, Result};
use window::OVERSAMPLINGS;

/// The most cells in the grid of one vector, so that kernels can index it with 32 bits.
pub(crate) const MAX_CELLS: usize = 1 << 30;
/// The most points in one plan, over all batch items.
pub(crate) const MAX_POINTS: usize = 1 << 29;

const FEW_MODES: usize = 6;
/// With this many points, and modes along every axis, chance hardly moves a job's error.
const MANY_POINTS: usize = 1 << 12;
const MANY_MODES: f64 = 32.0;

/// What a floating-point type allows.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    /// The relative error that rounding leaves in a grid and its FFT.
    rounding: f64,
    tightest: f64,
    default: f64,
}

impl Arithmetic {
    pub(crate) const F32: Self = Self { rounding: 2e-7, tightest: 1e-6, default: 1e-5 };
    pub(crate) const F64: Self = Self { rounding: 5e-16, tightest: 1e-12, default: 1e-10 };

    fn tightest_on(self, cells: f64) -> f64 {
        // Positions are folded to a few units of 2^-64 of the period.
        self.tightest.max(10f64.powf((cells * 2f64.powi(-61)).log10().ceil()))
    }

    /// [`Self::tolerance`] over `factor`, or as near to that as can be met.
    pub(crate) fn tightened(self, requested: Option<f64>, cells: f64, factor: f64) -> Result<f64> {
        Ok((self.tolerance(requested, cells)? / factor).max(self.tightest_on(cells)))
    }

    /// The tolerance to work to, on a grid whose longest axis has about `cells`.
    pub(crate) fn tolerance(self, requested: Option<f64>, cells: f64) -> Result<f64> {
        let tightest = self.tightest_on(cells);
        match requested.unwrap_or(self.default.max(tightest)) {
            tolerance if (tightest..1.0).contains(&tolerance) => Ok(tolerance),
            requested => Err(Error::Tolerance { requested, tightest }),
        }
    }
}

/// A grid, and the window with which points are spread onto it.
#[derive(Clone, Debug)]
pub(crate) struct Gridding {
    pub grid: Vec<usize>,
    pub window: &'static Window,
    /// For types 1 and 2, what a gradient that is read from this grid must meet.
    slope_tolerance: Option<f64>,
    /// The rms error that each spread term may have, over the rms of the values.
    pub term_allowance: f64,
    /// The error that summing may add to each cell, relative to the cell.
    pub cell_allowance: f64,
}

impl Gridding {
    /// The grids on which types 1 and 2 meet `tolerance` for `modes` and about `count` points,
    /// smallest first.
    pub fn for_modes(
        modes: &[usize],
        count: usize,
        tolerance: f64,
        arithmetic: Arithmetic,
    ) -> Vec<Self> {
        let (dims, large) = (modes.len(), is_large(modes.iter().map(|&len| len as f64), count));
        // With so few modes, errors do not average out along an axis, and may line up between them.
        let short_axes = modes.iter().filter(|&&len| len < FEW_MODES).count() as f64;
        let candidate = |oversampling: usize| {
            let rounding = |window: &Window| {
                let noise = window.grid_noise;
                arithmetic.rounding * noise.worst * noise.typical.powi(dims as i32 - 1)
            };
            let error = |window: &Window| {
                window
                    .error
                    .in_dimensions(dims, large)
                    .max(short_axes * window.error.worst)
                    .hypot(rounding(window))
            };
            let window = Window::narrowest(oversampling, tolerance, large, error)?;
            let spent = window.error.for_random_input(dims, large).hypot(rounding(window));
            let cells = |&len: &usize| fine_length(len, oversampling, window);
            let gains =
                [window.tap_noise, window.grid_noise].map(|gain| gain.typical.powi(dims as i32));
            Some(Self {
                slope_tolerance: Some(tolerance),
                ..Self::new(modes.iter().map(cells).collect(), window, [tolerance, spent], gains)
            })
        };
        (0..OVERSAMPLINGS.len()).filter_map(candidate).collect()
    }

    /// `grid` with the window that types 1 and 2 would use on it for half as many modes.
    pub fn on_grid(grid: &[usize], tolerance: Option<f64>, arithmetic: Arithmetic) -> Result<Self> {
        let tolerance = arithmetic.tolerance(tolerance, longest(grid))?;
        let twice = |gridding: &Self| gridding.window.band <= std::f64::consts::FRAC_PI_2;
        let candidates = Self::for_modes(&vec![FEW_MODES; grid.len()], 0, tolerance, arithmetic);
        let chosen =
            candidates.into_iter().find(twice).expect("every allowed tolerance has a window");
        let width = chosen.window.width;
        if grid.iter().any(|&cells| cells < width) {
            let expected = format!("at least the window's {width} cells along each axis");
            return Err(Error::shape("grid", expected, format!("{grid:?}")));
        }
        Ok(Self { grid: grid.to_vec(), slope_tolerance: None, ..chosen })
    }

    /// Shares out what is left of the tolerance, given how much term and cell errors are amplified.
    fn new(
        grid: Vec<usize>,
        window: &'static Window,
        [tolerance, spent]: [f64; 2],
        gains: [f64; 2],
    ) -> Self {
        let left = (tolerance * tolerance - spent * spent).sqrt();
        Self {
            grid,
            window,
            slope_tolerance: None,
            term_allowance: left / gains[0],
            cell_allowance: left / gains[1],
        }
    }

    /// The grid with leading axes of size 1, as the engines treat every dimension.
    pub fn three_axes(&self) -> [usize; 3] {
        let mut grid = [1; 3];
        grid[3 - self.grid.len()..].copy_from_slice(&self.grid);
        grid
    }

    /// How many cells the grid has, if that is within the limit.
    pub fn cells(&self) -> Result<usize> {
        bounded("cells of the working grid", &self.grid, MAX_CELLS)
    }

    /// The frames from radians to where each point's window starts, if it is `wider` by some cells.
    pub fn periodic_frames(&self, wider: usize) -> Vec<Frame> {
        let frame =
            |&cells: &usize| Frame::radians(1.0).at_window_start(self.window.width + wider, cells);
        self.grid.iter().map(frame).collect()
    }
}

fn is_large(modes: impl Iterator<Item = f64> + Clone, count: usize) -> bool {
    let cells: f64 = modes.clone().product();
    count >= MANY_POINTS
        && cells >= MANY_POINTS as f64
        && modes.fold(f64::MAX, f64::min) >= MANY_MODES
}

pub(crate) fn longest(shape: &[usize]) -> f64 {
    shape.iter().copied().max().unwrap_or(0) as f64
}

fn fine_length(modes: usize, oversampling: usize, window: &Window) -> usize {
    // The margin keeps a ratio like 4/3 from rounding an exact product up.
    let least = (modes as f64 * OVERSAMPLINGS[oversampling] - 1e-6).ceil() as usize;
    fourier::smooth_length(least.max(window.width))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_allowed_tolerance_has_a_recipe() {
        for arithmetic in [Arithmetic::F32, Arithmetic::F64] {
            let steps = (0..).map(|step| arithmetic.tightest * 1.9f64.powi(step));
            for tolerance in steps.take_while(|&tolerance| tolerance < 1.0) {
                for dims in 1..=3 {
                    assert!(
                        Gridding::on_grid(&vec![32; dims], Some(tolerance), arithmetic).is_ok()
                    );
                    let unit = Boxes::new(&vec![[-1.0, 1.0]; dims], dims);
                    let recipes = Type3Recipe::candidates(&unit, &unit, 1, tolerance, arithmetic);
                    assert!(!recipes.is_empty(), "{tolerance:e} in {dims} dimensions");
                }
            }
        }
    }

    #[test]
    fn the_search_for_a_width_skips_no_window_that_would_do() {
        for oversampling in 0..OVERSAMPLINGS.len() {
            for width in 2..=10 {
                let error = |window: &Window| window.error.in_dimensions(1, false);
                let limit = error(Window::get(oversampling, width, false));
                assert_eq!(
                    Window::narrowest(oversampling, limit, false, error).unwrap().width,
                    width
                );
            }
        }
    }
}
