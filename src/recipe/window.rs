//! The spreading window, and the error that it leaves.
//!
//! Errors are computed from the taps, not fitted; [`design`](super::design) says how those are found.

use std::f64::consts::PI;
use std::sync::OnceLock;

use super::design::design;
use super::fit::evaluate;

/// The most cells that a window covers along one axis.
const MAX_WIDTH: usize = 16;
/// The ratios of grid cells to modes that a recipe may choose.
pub(super) const OVERSAMPLINGS: [f64; 12] =
    [1.2, 1.25, 4.0 / 3.0, 1.4, 1.5, 1.6, 1.75, 1.875, 2.0, 2.25, 2.5, 3.0];
/// Refining divides an error by less than this to the power of the width.
const REFINED_GAIN: f64 = 1.17;

/// A window of `width` cells for frequencies up to `band`.
#[derive(Debug)]
pub(crate) struct Window {
    pub width: usize,
    /// In radians per cell.
    pub band: f64,
    /// Tap `i` as a polynomial in `t ∈ [-1, 1)`, when its cell lies `i - (width - 1 + t) / 2` past
    /// the point. No tap exceeds 1.
    pub taps: Vec<Vec<f64>>,
    /// Whether every tap stays above zero.
    pub positive: bool,
    /// The spectrum at `ω` as a polynomial in `2(ω / band)² - 1`.
    pub spectrum: Vec<f64>,
    /// The relative error along one axis.
    pub error: OverBand,
    /// How much deconvolving amplifies noise of the size of one tap, in each tap.
    pub tap_noise: OverBand,
    /// How much it amplifies noise that is relative to the grid's values.
    pub grid_noise: OverBand,
    pub(super) slopes: OnceLock<super::Slopes>,
}

/// A quantity that depends on the frequency.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OverBand {
    /// The rms over the band.
    pub typical: f64,
    /// At the worst frequency.
    pub worst: f64,
}

impl Window {
    /// The window for `OVERSAMPLINGS[oversampling]`, designed on first use.
    pub(super) fn get(oversampling: usize, width: usize, refined: bool) -> &'static Self {
        static DESIGNS: [[[OnceLock<Window>; 2]; MAX_WIDTH + 1]; OVERSAMPLINGS.len()] =
            [const { [const { [const { OnceLock::new() }; 2] }; MAX_WIDTH + 1] }; _];
        DESIGNS[oversampling][width][usize::from(refined)]
            .get_or_init(|| design(width, PI / OVERSAMPLINGS[oversampling], refined))
    }

    /// The narrowest window for `OVERSAMPLINGS[oversampling]` whose `error` is within `limit`. Refining
    /// takes milliseconds, so it is for `large` jobs, and only where it may save a cell.
    pub(super) fn narrowest(
        oversampling: usize,
        limit: f64,
        large: bool,
        error: impl Fn(&Self) -> f64,
    ) -> Option<&'static Self> {
        // No window is better than this rate allows, so narrower ones need not be designed.
        let per_cell = PI * (1.0 - 1.0 / OVERSAMPLINGS[oversampling]).sqrt();
        let least = (-limit.ln() / per_cell) as usize;
        (least.max(2)..=MAX_WIDTH).find_map(|width| {
            let plain = Self::get(oversampling, width, false);
            let near = (1.0..REFINED_GAIN.powi(width as i32)).contains(&(error(plain) / limit));
            Some(Self::get(oversampling, width, large && near)).filter(|it| error(it) <= limit)
        })
    }

    /// The window's Fourier transform at `frequency`, in radians per cell and within the band.
    pub fn spectrum_at(&self, frequency: f64) -> f64 {
        evaluate(&self.spectrum, 2.0 * (frequency / self.band).powi(2) - 1.0)
    }

    /// The window's value at a cell that lies `distance` past the point.
    pub fn at(&self, distance: f64) -> f64 {
        let reach = distance + self.width as f64 / 2.0;
        let tap = reach.ceil() - 1.0;
        if (0.0..self.width as f64).contains(&tap) {
            evaluate(&self.taps[tap as usize], 2.0 * (tap - reach) + 1.0)
        } else {
            0.0
        }
    }

    /// The derivative of each tap by the point's position in cells, with as many terms.
    pub fn slopes(&self) -> Vec<Vec<f64>> {
        let slope = |tap: &Vec<f64>| {
            (1..tap.len()).map(|power| 2.0 * power as f64 * tap[power]).chain([0.0]).collect()
        };
        self.taps.iter().map(slope).collect()
    }
}

impl OverBand {
    /// An error over all axes: for random input with a margin for chance, or for input at the worst
    /// frequency of one axis.
    pub(super) fn in_dimensions(self, dims: usize, large: bool) -> f64 {
        self.for_random_input(dims, large).max(1.05 * self.worst)
    }

    pub(super) fn for_random_input(self, dims: usize, large: bool) -> f64 {
        let margin = if large { 1.1 } else { 1.15 };
        margin * (dims as f64).sqrt() * self.typical
    }
}
