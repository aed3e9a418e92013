//! The spreading window, and the error that it leaves.
//!
//! The deconvolution is a prolate's spectrum. For that deconvolution, the taps at each offset are
//! those with the least squared error over the band, which about halves the prolate's own error and
//! cuts it by three at the band's edge. Errors are computed, not fitted.

use std::f64::consts::PI;
use std::sync::OnceLock;

use num_complex::Complex64;

use super::fit::{LeastSquares, chebyshev, evaluate, nodes, powers};
use super::prolate::Prolate;

/// The most cells that a window covers along one axis.
const MAX_WIDTH: usize = 16;
/// The ratios of grid cells to modes that a recipe may choose.
pub(super) const OVERSAMPLINGS: [f64; 12] =
    [1.2, 1.25, 4.0 / 3.0, 1.4, 1.5, 1.6, 1.75, 1.875, 2.0, 2.25, 2.5, 3.0];
/// How far below `πw(1 - 1/2σ)` the prolate's bandwidth is tried.
const BANDWIDTH_MARGINS: [f64; 4] = [0.25, 0.37, 0.48, 0.6];
const FREQUENCIES: usize = 41;
const OFFSETS: usize = 9;

/// A window of `width` cells for frequencies up to `band`.
#[derive(Debug)]
pub(crate) struct Window {
    pub width: usize,
    /// In radians per cell.
    pub band: f64,
    /// Tap `i` as a polynomial in `t ∈ [-1, 1)`, when its cell lies `i - (width - 1 + t) / 2` past
    /// the point. No tap exceeds 1.
    pub taps: Vec<Vec<f64>>,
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
    pub(super) fn get(oversampling: usize, width: usize) -> &'static Self {
        static DESIGNS: [[OnceLock<Window>; MAX_WIDTH + 1]; OVERSAMPLINGS.len()] =
            [const { [const { OnceLock::new() }; MAX_WIDTH + 1] }; OVERSAMPLINGS.len()];
        DESIGNS[oversampling][width].get_or_init(|| {
            let band = PI / OVERSAMPLINGS[oversampling];
            let designs = BANDWIDTH_MARGINS.map(|margin| Design::new(width, band, margin));
            let best = designs.iter().min_by(|a, b| a.badness.total_cmp(&b.badness));
            best.expect("there are margins to try").finish()
        })
    }

    /// The narrowest window for `OVERSAMPLINGS[oversampling]` whose `error` is within `limit`.
    pub(super) fn narrowest(
        oversampling: usize,
        limit: f64,
        error: impl Fn(&Self) -> f64,
    ) -> Option<&'static Self> {
        // No window is better than this rate allows, so narrower ones need not be designed.
        let per_cell = PI * (1.0 - 1.0 / OVERSAMPLINGS[oversampling]).sqrt();
        let least = (-limit.ln() / per_cell) as usize;
        (least.max(2)..=MAX_WIDTH)
            .map(|width| Self::get(oversampling, width))
            .find(|window| error(window) <= limit)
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

/// The best taps for one prolate.
struct Design {
    width: usize,
    band: f64,
    spectrum: Vec<f64>,
    /// By frequency, what each tap adds to the deconvolved response, for a point at `t = 0`.
    responses: Vec<Vec<Complex64>>,
    /// Each tap's Chebyshev series.
    series: Vec<Vec<f64>>,
    badness: f64,
}

fn frequency(band: f64, index: usize) -> f64 {
    band * index as f64 / (FREQUENCIES - 1) as f64
}

/// The trapezoid rule's weight.
fn weight(index: usize) -> f64 {
    (if index.is_multiple_of(FREQUENCIES - 1) { 0.5 } else { 1.0 }) / (FREQUENCIES - 1) as f64
}

fn offsets() -> impl Iterator<Item = f64> {
    (0..OFFSETS).map(|index| index as f64 / (OFFSETS - 1) as f64)
}

impl Design {
    fn new(width: usize, band: f64, margin: f64) -> Self {
        let w = width as f64;
        let bandwidth = w * (PI - band / 2.0) - margin;
        let prolate = Prolate::new(bandwidth);
        let transform =
            |y: f64| prolate.at(band * ((y + 1.0) / 2.0).sqrt() * w / (2.0 * bandwidth));
        let samples: Vec<f64> = nodes(20).map(|y| w * prolate.mean() * transform(y)).collect();
        let mut series = chebyshev(&samples);
        // The taps are fitted to this polynomial, so cutting it short costs almost nothing.
        series.truncate(width + 2);
        let spectrum = powers(&series);

        let center = |tap: usize| tap as f64 - (w - 1.0) / 2.0;
        let responses: Vec<Vec<_>> = (0..FREQUENCIES)
            .map(|index| {
                let omega = frequency(band, index);
                let gain = 1.0 / evaluate(&spectrum, 2.0 * (omega / band).powi(2) - 1.0);
                (0..width).map(|tap| Complex64::from_polar(gain, omega * center(tap))).collect()
            })
            .collect();
        let mut design =
            Self { width, band, spectrum, responses, series: Vec::new(), badness: 0.0 };

        let rows = |values: Vec<Complex64>| {
            let weighted = values.iter().enumerate().map(|(index, z)| z * weight(index).sqrt());
            weighted.flat_map(|z| [z.re, z.im]).collect::<Vec<_>>()
        };
        let column = |tap: usize| rows(design.responses.iter().map(|row| row[tap]).collect());
        let solver = LeastSquares::new((0..width).map(column));
        // Solving for a change to the prolate's own taps keeps rounding errors small.
        let taps_at = |t: f64| {
            let taps: Vec<_> =
                (0..width).map(|tap| prolate.at((2.0 * center(tap) - t) / w)).collect();
            let changes = solver.solve(rows(design.misses(&taps, t)));
            taps.iter().zip(changes).map(|(tap, change)| tap + change).collect::<Vec<_>>()
        };
        let samples: Vec<_> = nodes(width + 5).map(taps_at).collect();
        let series_of =
            |tap: usize| chebyshev(&samples.iter().map(|taps| taps[tap]).collect::<Vec<_>>());
        design.series = (0..width).map(series_of).collect();
        design.badness = design.badness(width + 5);
        design
    }

    /// By frequency, how far the response of `taps` is from that of a point at `t`.
    fn misses(&self, taps: &[f64], t: f64) -> Vec<Complex64> {
        let miss = |(index, row): (usize, &Vec<Complex64>)| {
            let response: Complex64 = row.iter().zip(taps).map(|(unit, tap)| unit * tap).sum();
            Complex64::cis(frequency(self.band, index) * t / 2.0) - response
        };
        self.responses.iter().enumerate().map(miss).collect()
    }

    /// The taps as polynomials of `terms`, with mirrored ones made exact mirror images.
    fn taps(&self, terms: usize) -> Vec<Vec<f64>> {
        let symmetric = |tap: usize| {
            let (own, mirror) = (&self.series[tap], &self.series[self.width - 1 - tap]);
            let mean =
                |degree: usize| (own[degree] + (-1f64).powi(degree as i32) * mirror[degree]) / 2.0;
            powers(&(0..terms).map(mean).collect::<Vec<_>>())
        };
        (0..self.width).map(symmetric).collect()
    }

    /// Typical over the band at the worst offset, and at the worst frequency over all offsets.
    fn error(&self, taps: &[Vec<f64>]) -> OverBand {
        let mut by_frequency = [0.0; FREQUENCIES];
        let mut typical: f64 = 0.0;
        for t in offsets() {
            let values: Vec<_> = taps.iter().map(|tap| evaluate(tap, t)).collect();
            let mut mean = 0.0;
            for (index, miss) in self.misses(&values, t).iter().enumerate() {
                mean += weight(index) * miss.norm_sqr();
                by_frequency[index] += miss.norm_sqr() / OFFSETS as f64;
            }
            typical = typical.max(mean);
        }
        OverBand {
            typical: typical.sqrt(),
            worst: by_frequency.into_iter().fold(0.0, f64::max).sqrt(),
        }
    }

    /// The error that recipes go by, in two dimensions.
    fn badness(&self, terms: usize) -> f64 {
        self.error(&self.taps(terms)).in_dimensions(2)
    }

    fn finish(&self) -> Window {
        let Self { width, band, .. } = *self;
        let enough = |terms: &usize| self.badness(*terms) <= 1.04 * self.badness;
        let mut taps = self.taps((2..width + 5).find(enough).unwrap_or(width + 5));
        let error = self.error(&taps);

        let values = || offsets().flat_map(|t| taps.iter().map(move |tap| evaluate(tap, t)));
        let energy = (values().map(|tap| tap * tap).sum::<f64>() / OFFSETS as f64).sqrt();
        let peak = values().fold(0.0, |peak: f64, tap| peak.max(tap.abs())) * 1.001;
        let gains = || self.responses.iter().map(|row| row[0].norm());
        let squares = gains().enumerate().map(|(index, gain)| weight(index) * gain * gain);
        let (typical, worst) = (squares.sum::<f64>().sqrt(), gains().fold(0.0, f64::max));
        let noise = |size: f64| OverBand { typical: size * typical, worst: size * worst };

        taps.iter_mut().flatten().for_each(|coefficient| *coefficient /= peak);
        Window {
            width,
            band,
            taps,
            spectrum: self.spectrum.iter().map(|coefficient| coefficient / peak).collect(),
            error,
            tap_noise: noise(peak * (width as f64).sqrt()),
            grid_noise: noise(energy),
            slopes: OnceLock::new(),
        }
    }
}

impl OverBand {
    /// An error over all axes: for random input with a margin for chance, or for input at the worst
    /// frequency of one axis.
    pub(super) fn in_dimensions(self, dims: usize) -> f64 {
        self.for_random_input(dims).max(1.05 * self.worst)
    }

    pub(super) fn for_random_input(self, dims: usize) -> f64 {
        1.15 * (dims as f64).sqrt() * self.typical
    }
}
