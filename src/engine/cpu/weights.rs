//! The weights of a type 3's points.

use std::f64::consts::TAU;

use num_complex::{Complex, Complex64};

use super::fold::{BATCH, Coordinates, Fold, Positions};
use crate::Real;
use crate::recipe::{Weights, Window};

/// The [`Weights`] of one point set.
pub(super) struct Weigher<'a, const D: usize> {
    phase: [Fold<'a>; D],
    correction: Option<(&'static Window, [Fold<'a>; D])>,
}

impl<'a, const D: usize> Weigher<'a, D> {
    pub fn new(weights: &'a Weights, set: usize) -> Self {
        let folds =
            |frames: &'a [_]| std::array::from_fn(|axis| Fold::new(&frames[set * D + axis], 1));
        let correction =
            weights.correction.as_ref().map(|(window, frames)| (*window, folds(frames)));
        Self { phase: folds(&weights.phase), correction }
    }

    /// Weighs a batch of points.
    #[inline(always)]
    pub fn apply<T: Real>(
        &self,
        axes: &[Coordinates; D],
        positions: &mut Positions,
        weights: &mut [Complex<T>; BATCH],
    ) {
        let (mut turns, mut divisors) = ([0.0; BATCH], [1.0; BATCH]);
        for (axis, coordinates) in axes.iter().enumerate() {
            self.phase[axis].apply::<T>(coordinates, positions);
            for (sum, turns) in turns.iter_mut().zip(&positions.fractions) {
                *sum += turns;
            }
            if let Some((window, folds)) = &self.correction {
                folds[axis].apply::<T>(coordinates, positions);
                for (divisor, spectrum) in
                    divisors.iter_mut().zip(spectra(window, &positions.fractions))
                {
                    *divisor *= spectrum;
                }
            }
        }
        // Loops with a short chain of operations each overlap their iterations best.
        let (mut cosines, mut sines) = ([1.0; BATCH], [1.0; BATCH]);
        let mut angles = turns;
        angles.iter_mut().for_each(|turns| *turns = TAU / 4.0 * centered(*turns));
        for term in (1..if size_of::<T>() == 4 { 6 } else { 9 }).rev() {
            let power = f64::from(2 * term);
            let ratios = [1.0 / (power * (power - 1.0)), 1.0 / (power * (power + 1.0))];
            for ((cosine, sine), angle) in cosines.iter_mut().zip(&mut sines).zip(&angles) {
                *cosine = 1.0 - angle * angle * ratios[0] * *cosine;
                *sine = 1.0 - angle * angle * ratios[1] * *sine;
            }
        }
        // Those were the series for a quarter of each angle.
        for (index, weight) in weights.iter_mut().enumerate() {
            let quarter = Complex64::new(cosines[index], angles[index] * sines[index]);
            let half = quarter * quarter;
            let Complex { re, im } = (half * half).scale(1.0 / divisors[index]);
            *weight = Complex::new(T::narrow(re), T::narrow(im));
        }
    }
}

/// The same angle, within half a turn of zero.
#[inline(always)]
fn centered(turns: f64) -> f64 {
    turns - (turns + 0.5).floor()
}

/// The window's spectrum at each of `turns`, with Horner's rule as the outer loop.
#[inline(always)]
fn spectra(window: &Window, turns: &[f64; BATCH]) -> [f64; BATCH] {
    let (mut arguments, mut spectra, scale) = (*turns, [0.0; BATCH], TAU / window.band);
    arguments.iter_mut().for_each(|it| *it = 2.0 * (scale * centered(*it)).powi(2) - 1.0);
    for coefficient in window.spectrum.iter().rev() {
        for (spectrum, argument) in spectra.iter_mut().zip(&arguments) {
            *spectrum = *spectrum * argument + coefficient;
        }
    }
    spectra
}
