//! Taps that read a derivative straight off the grid of a type 2.
//!
//! The gradient by points needs a type 2 of the modes times their frequency, for each axis. These
//! taps apply that factor in place of the window, so that all axes share one FFT. They are two cells
//! wider, and fitted to the same relative error at every frequency, as low ones would drown otherwise.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::fit::{LeastSquares, chebyshev, evaluate, nodes, powers};
use super::{Arithmetic, Gridding, Window, longest};

const FREQUENCIES: usize = 48;
const OFFSETS: usize = 9;

#[derive(Debug)]
pub(crate) struct Slopes {
    /// Like a window's taps, for one whose slopes are the ones wanted.
    pub integrals: Vec<Vec<f64>>,
    /// The relative error for random input, at the worst offset.
    error: f64,
}

impl Slopes {
    /// How many cells wider than the window they are.
    pub const WIDER: usize = 2;

    fn new(window: &Window) -> Self {
        let width = window.width + Self::WIDER;
        let frequency =
            |index: usize| window.band * (index as f64 / (FREQUENCIES - 1) as f64).max(1e-4);
        let frequencies = || (0..FREQUENCIES).map(frequency);
        // Each over the response that is wanted at `t = 0`.
        let response = |tap: usize, omega: f64| {
            let center = tap as f64 - (width - 1) as f64 / 2.0;
            Complex64::cis(omega * center) / (Complex64::I * omega * window.spectrum_at(omega))
        };
        let rows = |row: &dyn Fn(f64) -> Complex64| {
            frequencies().map(row).flat_map(|z| [z.re, z.im]).collect()
        };
        let solver = LeastSquares::new((0..width).map(|tap| rows(&|omega| response(tap, omega))));
        let solve = |t: f64| solver.solve(rows(&|omega| Complex64::cis(omega * t / 2.0)));
        let samples: Vec<_> = nodes(width).map(solve).collect();
        let polynomial = |tap: usize| {
            // Mirrored taps are opposite, at mirrored nodes.
            let pairs = samples.iter().zip(samples.iter().rev());
            powers(&chebyshev(
                &pairs
                    .map(|(own, mirror)| (own[tap] - mirror[width - 1 - tap]) / 2.0)
                    .collect::<Vec<_>>(),
            ))
        };
        let slopes: Vec<_> = (0..width).map(polynomial).collect();

        let error_at = |t: f64| {
            let miss = |omega: f64| {
                let found: Complex64 =
                    (0..width).map(|tap| response(tap, omega) * evaluate(&slopes[tap], t)).sum();
                (omega * (found - Complex64::cis(omega * t / 2.0))).norm_sqr()
            };
            (frequencies().map(miss).sum::<f64>()
                / frequencies().map(|omega| omega * omega).sum::<f64>())
            .sqrt()
        };
        let error = (0..OFFSETS)
            .map(|index| error_at(index as f64 / (OFFSETS - 1) as f64))
            .fold(0.0, f64::max);
        let integral = |slope: &Vec<f64>| {
            let raised = slope
                .iter()
                .zip(1..)
                .map(|(coefficient, power)| coefficient / f64::from(2 * power));
            [0.0].into_iter().chain(raised).collect()
        };
        Self { integrals: slopes.iter().map(integral).collect(), error }
    }

    /// The taps for `gridding`, if they save work and meet its tolerance.
    pub fn for_gridding(gridding: &Gridding, arithmetic: Arithmetic) -> Option<&'static Self> {
        let Gridding { ref grid, window, slope_tolerance, .. } = *gridding;
        let tolerance = slope_tolerance.filter(|_| {
            grid.len() > 1 && grid.iter().all(|&cells| cells >= window.width + Self::WIDER)
        })?;
        let slopes = window.slopes.get_or_init(|| Self::new(window));
        let others = window.error.typical * ((grid.len() - 1) as f64).sqrt();
        // The lowest mode has the least slope for its size, and so loses the most to rounding.
        let rounding = arithmetic.rounding * longest(grid) / TAU;
        (slopes.error.hypot(others).max(rounding) <= tolerance).then_some(slopes)
    }
}
