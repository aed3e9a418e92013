//! How a window's taps and its deconvolution are found.
//!
//! The deconvolution starts as a prolate's spectrum. For a given one, the taps at each offset are
//! those with the least squared error over the band, which about halves the prolate's own error.
//! Refining fits the deconvolution too, and shifts the error away from the worst frequencies and
//! offsets. That divides it by 1.3 at a width of 5, and by 4 at 12.

use std::array::from_fn;
use std::f64::consts::{FRAC_PI_2, PI};
use std::iter::zip;
use std::sync::OnceLock;

use num_complex::Complex64;

use super::fit::{LeastSquares, chebyshev, evaluate, nodes, powers};
use super::prolate::Prolate;
use super::window::{OverBand, Window};

/// How far below `πw(1 - 1/2σ)` the prolate's bandwidth is tried.
const BANDWIDTH_MARGINS: [f64; 4] = [0.25, 0.37, 0.48, 0.6];
const FREQUENCIES: usize = 41;
const OFFSETS: usize = 9;
const REFINEMENTS: usize = 8;
/// A frequency counts for more while its error is this far over the typical one.
const WORST_OVER_TYPICAL: f64 = 1.5;

type ByFrequency<T> = [T; FREQUENCIES];

pub(super) fn design(width: usize, band: f64, refined: bool) -> Window {
    let designs = BANDWIDTH_MARGINS.map(|margin| Fit::of_prolate(width, band, margin));
    let scored = designs.into_iter().map(|fit| (fit.badness(&fit.tap_series(), width + 5), fit));
    let (_, mut fit) = scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are margins");
    if refined {
        fit.refine();
    }
    fit.finish()
}

/// A deconvolution, and how much each frequency counts when taps are fitted to it.
struct Fit {
    width: usize,
    band: f64,
    prolate: Prolate,
    /// Closer together toward the edge, where errors change fastest, with their shares of the band.
    frequencies: ByFrequency<f64>,
    shares: ByFrequency<f64>,
    emphasis: ByFrequency<f64>,
    /// As [`Window::spectrum`], but a Chebyshev series.
    spectrum: Vec<f64>,
    /// What each tap adds to the deconvolved response, for a point at `t = 0`.
    responses: Vec<ByFrequency<Complex64>>,
}

fn offset(index: usize) -> f64 {
    index as f64 / (OFFSETS - 1) as f64
}

/// The trapezoid rule's weight.
fn trapezoid(index: usize, count: usize) -> f64 {
    (if index.is_multiple_of(count - 1) { 0.5 } else { 1.0 }) / (count - 1) as f64
}

fn center(width: usize, tap: usize) -> f64 {
    tap as f64 - (width - 1) as f64 / 2.0
}

impl Fit {
    fn of_prolate(width: usize, band: f64, margin: f64) -> Self {
        let w = width as f64;
        let bandwidth = w * (PI - band / 2.0) - margin;
        let prolate = Prolate::new(bandwidth);
        let transform =
            |y: f64| prolate.at(band * ((y + 1.0) / 2.0).sqrt() * w / (2.0 * bandwidth));
        let samples: Vec<f64> = nodes(20).map(|y| w * prolate.mean() * transform(y)).collect();
        let mut spectrum = chebyshev(&samples);
        // The taps are fitted to this polynomial, so cutting it short costs almost nothing.
        spectrum.truncate(width + 2);
        let edge =
            |index: f64| (FRAC_PI_2 * (index / (FREQUENCIES - 1) as f64).clamp(0.0, 1.0)).sin();
        let mut fit = Self {
            width,
            band,
            prolate,
            frequencies: from_fn(|index| band * edge(index as f64)),
            shares: from_fn(|index| edge(index as f64 + 0.5) - edge(index as f64 - 0.5)),
            emphasis: [1.0; _],
            spectrum,
            responses: Vec::new(),
        };
        fit.respond();
        fit
    }

    /// A Chebyshev series like the spectrum's, at each frequency.
    fn sampled(&self, series: &[f64]) -> ByFrequency<f64> {
        let powers = powers(series);
        self.frequencies.map(|omega| evaluate(&powers, 2.0 * (omega / self.band).powi(2) - 1.0))
    }

    fn respond(&mut self) {
        let spectrum = self.sampled(&self.spectrum);
        let response = |tap| {
            from_fn(|at| {
                Complex64::cis(self.frequencies[at] * center(self.width, tap)) / spectrum[at]
            })
        };
        self.responses = (0..self.width).map(response).collect();
    }

    /// The response that a point at `t` should have.
    fn wanted(&self, t: f64) -> ByFrequency<Complex64> {
        self.frequencies.map(|omega| Complex64::cis(omega * t / 2.0))
    }

    /// By how much the response of `taps` falls short of `wanted`.
    fn misses(&self, taps: &[f64], wanted: &ByFrequency<Complex64>) -> ByFrequency<Complex64> {
        let response =
            |at: usize| zip(&self.responses, taps).map(move |(unit, tap)| unit[at] * tap);
        from_fn(|at| wanted[at] - response(at).sum::<Complex64>())
    }

    /// Weighted for least squares.
    fn rows(&self, values: &ByFrequency<Complex64>) -> Vec<f64> {
        let weighted = |at: usize| values[at] * (self.shares[at] * self.emphasis[at]).sqrt();
        (0..FREQUENCIES).map(weighted).flat_map(|z| [z.re, z.im]).collect()
    }

    fn solver(&self) -> LeastSquares {
        LeastSquares::new(self.responses.iter().map(|response| self.rows(response)))
    }

    /// Each tap's Chebyshev series in the offset.
    fn tap_series(&self) -> Vec<Vec<f64>> {
        let (solver, width) = (self.solver(), self.width);
        // Solving for a change to the prolate's own taps keeps rounding errors small.
        let taps_at = |t: f64| {
            let own = |tap| self.prolate.at((2.0 * center(width, tap) - t) / width as f64);
            let taps: Vec<_> = (0..width).map(own).collect();
            let changes = solver.solve(self.rows(&self.misses(&taps, &self.wanted(t))));
            zip(taps, changes).map(|(tap, change)| tap + change).collect::<Vec<_>>()
        };
        let samples: Vec<_> = nodes(width + 5).map(taps_at).collect();
        let series_of =
            |tap: usize| chebyshev(&Vec::from_iter(samples.iter().map(|taps| taps[tap])));
        (0..width).map(series_of).collect()
    }

    /// Alternates between the best spectrum for the weights, and more weight where errors are largest.
    fn refine(&mut self) {
        let wanted: [_; OFFSETS] = from_fn(|index| self.wanted(offset(index)));
        let mut by_offset: [_; OFFSETS] = from_fn(|index| trapezoid(index, OFFSETS));
        for round in 0..REFINEMENTS {
            if round > 0 {
                let solver = self.solver();
                let misses =
                    wanted.map(|wanted| self.misses(&solver.solve(self.rows(&wanted)), &wanted));
                let (offsets, frequencies) = self.squared_errors(&misses);
                let typical = offsets.into_iter().fold(0.0, f64::max);
                for (emphasis, error) in zip(&mut self.emphasis, frequencies) {
                    let excess = (error / typical).sqrt() / WORST_OVER_TYPICAL;
                    *emphasis = (*emphasis * excess.powf(1.3)).max(1.0);
                }
                zip(&mut by_offset, offsets)
                    .for_each(|(weight, error)| *weight *= (error / typical).powf(0.7));
            }
            self.fit_spectrum(&wanted, by_offset);
        }
    }

    /// What the best taps miss is linear in a change to the spectrum, so this is least squares too.
    fn fit_spectrum(
        &mut self,
        wanted: &[ByFrequency<Complex64>; OFFSETS],
        by_offset: [f64; OFFSETS],
    ) {
        let (solver, spectrum) = (self.solver(), self.sampled(&self.spectrum));
        let left_of = |change: &[f64]| {
            let change = self.sampled(change);
            let left_at =
                |(wanted, weight): (&ByFrequency<Complex64>, f64)| {
                    solver.residual(self.rows(&from_fn(|at| {
                        wanted[at] * (change[at] / spectrum[at] * weight.sqrt())
                    })))
                };
            zip(wanted, by_offset).flat_map(left_at).collect::<Vec<_>>()
        };
        let mean = |series: &[f64]| {
            let values = self.sampled(series);
            (0..FREQUENCIES)
                .map(|at| values[at] / spectrum[at] * self.shares[at] * self.emphasis[at])
                .sum::<f64>()
        };
        // No change may scale the whole spectrum, as zero would be a perfect fit.
        let change = |degree: usize| {
            let mut series = vec![0.0; degree + 1];
            series[degree] = 1.0;
            series[0] = -mean(&series) / mean(&[1.0]);
            series
        };
        let changes: Vec<_> = (1..=self.width).map(change).collect();
        let amounts = LeastSquares::new(changes.iter().map(|change| left_of(change)))
            .solve(left_of(&self.spectrum));
        for (change, amount) in zip(changes, amounts) {
            zip(&mut self.spectrum, change).for_each(|(term, change)| *term -= amount * change);
        }
        self.respond();
    }

    /// Each offset's mean over the band, and each frequency's over the offsets.
    fn squared_errors(
        &self,
        misses: &[ByFrequency<Complex64>; OFFSETS],
    ) -> ([f64; OFFSETS], ByFrequency<f64>) {
        let over_band = |misses: &ByFrequency<Complex64>| {
            zip(misses, self.shares).map(|(miss, share)| share * miss.norm_sqr()).sum()
        };
        let over_offsets = |at: usize| {
            (0..OFFSETS).map(|index| trapezoid(index, OFFSETS) * misses[index][at].norm_sqr()).sum()
        };
        (misses.each_ref().map(over_band), from_fn(over_offsets))
    }

    /// Typical over the band at the worst offset, and at the worst frequency over all offsets.
    fn error(&self, taps: &[Vec<f64>]) -> OverBand {
        let misses = from_fn(|index| {
            let values: Vec<_> = taps.iter().map(|tap| evaluate(tap, offset(index))).collect();
            self.misses(&values, &self.wanted(offset(index)))
        });
        let (offsets, frequencies) = self.squared_errors(&misses);
        let root_of_most =
            |squares: &[f64]| squares.iter().copied().max_by(f64::total_cmp).unwrap_or(0.0).sqrt();
        OverBand { typical: root_of_most(&offsets), worst: root_of_most(&frequencies) }
    }

    /// The error that recipes go by, in two dimensions.
    fn badness(&self, series: &[Vec<f64>], terms: usize) -> f64 {
        self.error(&mirrored(series, terms)).in_dimensions(2, false)
    }

    fn finish(&self) -> Window {
        let Self { width, band, .. } = *self;
        let series = self.tap_series();
        let least = self.badness(&series, width + 5);
        let enough = |terms: &usize| self.badness(&series, *terms) <= 1.02 * least;
        let mut taps = mirrored(&series, (2..width + 5).find(enough).unwrap_or(width + 5));
        let error = self.error(&taps);

        let values = || {
            (0..OFFSETS).flat_map(|index| taps.iter().map(move |tap| evaluate(tap, offset(index))))
        };
        let energy = (values().map(|tap| tap * tap).sum::<f64>() / OFFSETS as f64).sqrt();
        let peak = values().fold(0.0, |peak: f64, tap| peak.max(tap.abs())) * 1.001;
        // Where a tap is smallest, at the window's end, there is a sample.
        let positive = values().all(|tap| tap > 0.0);
        let gains = self.responses[0].map(Complex64::norm);
        let typical =
            zip(gains, self.shares).map(|(gain, share)| share * gain * gain).sum::<f64>().sqrt();
        let worst = gains.into_iter().fold(0.0, f64::max);
        let noise = |size: f64| OverBand { typical: size * typical, worst: size * worst };

        taps.iter_mut().flatten().for_each(|coefficient| *coefficient /= peak);
        Window {
            width,
            band,
            positive,
            taps,
            spectrum: powers(&self.spectrum).iter().map(|coefficient| coefficient / peak).collect(),
            error,
            tap_noise: noise(peak * (width as f64).sqrt()),
            grid_noise: noise(energy),
            slopes: OnceLock::new(),
        }
    }
}

/// The taps as polynomials of `terms`, with mirrored ones made exact mirror images.
fn mirrored(series: &[Vec<f64>], terms: usize) -> Vec<Vec<f64>> {
    let symmetric = |(own, mirror): (&Vec<f64>, &Vec<f64>)| {
        let mean =
            |degree: usize| (own[degree] + (-1f64).powi(degree as i32) * mirror[degree]) / 2.0;
        powers(&(0..terms).map(mean).collect::<Vec<_>>())
    };
    zip(series, series.iter().rev()).map(symmetric).collect()
}

#[cfg(test)]
mod tests {
    use super::super::window::OVERSAMPLINGS;
    use super::*;

    #[test]
    fn stated_errors_hold_between_the_fitted_frequencies_and_offsets() {
        for (width, oversampling) in [
            (3, 2.0),
            (4, 1.75),
            (5, 4.0 / 3.0),
            (6, 1.4),
            (7, 1.2),
            (9, 2.25),
            (12, 1.4),
            (14, 1.6),
        ] {
            let [plain, refined] =
                [false, true].map(|refined| design(width, PI / oversampling, refined));
            for window in [&plain, &refined] {
                let mean_square = |omega: f64| {
                    let miss = |point: f64| {
                        let term = |cell: i32| {
                            Complex64::cis(omega * (f64::from(cell) - point))
                                * window.at(f64::from(cell) - point)
                        };
                        ((-9..=9).map(term).sum::<Complex64>() / window.spectrum_at(omega) - 1.0)
                            .norm_sqr()
                    };
                    (0..50).map(|step| miss((f64::from(step) + 0.5) / 50.0)).sum::<f64>() / 50.0
                };
                let squares: Vec<_> = (0..=300)
                    .map(|step| mean_square(window.band * f64::from(step) / 300.0))
                    .collect();
                let (mean, most) = (
                    squares.iter().sum::<f64>() / 301.0,
                    squares.iter().copied().fold(0.0, f64::max),
                );
                assert!(mean.sqrt() <= 1.02 * window.error.typical, "{window:?}");
                assert!(most.sqrt() <= 1.03 * window.error.worst, "{window:?}");
            }
            assert!(refined.error.in_dimensions(3, true) < plain.error.in_dimensions(3, true));
        }
    }

    #[test]
    fn positive_taps_are_so_between_the_sampled_offsets() {
        for (oversampling, width) in
            (0..OVERSAMPLINGS.len()).flat_map(|at| (2..=9).map(move |width| (at, width)))
        {
            for window in [false, true].map(|refined| Window::get(oversampling, width, refined)) {
                let taps = |step| {
                    window.taps.iter().map(move |tap| evaluate(tap, f64::from(step) / 200.0))
                };
                assert_eq!(
                    window.positive,
                    (0..=200).flat_map(taps).all(|tap| tap > 0.0),
                    "{window:?}"
                );
            }
        }
    }
}
