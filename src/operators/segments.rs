//! Time segmentation: `exp(-iωt) ≈ Σ_l weight_l(t)·exp(-iωτ_l)` over a band of frequencies `ω`.
//!
//! Sampled across the band, the exponential at each time is a vector. Gram-Schmidt with pivoting
//! picks the times `τ_l` whose vectors span the rest, and the weights are least-squares fits.

use std::f64::consts::FRAC_PI_2;

use rayon::prelude::*;

use crate::{Error, Result};

/// The most radians by which frequencies in a band may drift apart during a readout. It takes about
/// 100 segments.
const MAX_DRIFT: u64 = 500;

/// For times from -1 to 1, and a band centred on zero.
pub(super) struct Segments {
    /// The band's upper half, closer together at the edge, where a fit strays most.
    frequencies: Vec<f64>,
    pub times: Vec<f64>,
    /// Orthonormal, with the span of the times' vectors.
    basis: Vec<Vec<f64>>,
    /// Each time's vector in that basis, which makes a triangle.
    triangle: Vec<Vec<f64>>,
}

impl Segments {
    /// The fewest that this method finds for an error within `tolerance` at every time and frequency.
    pub fn new(half_band: f64, tolerance: f64) -> Result<Self> {
        if 4.0 * half_band > MAX_DRIFT as f64 {
            let what = "the field's range times the readout's duration, in radians";
            return Err(Error::TooLarge { what, needed: 4.0 * half_band, limit: MAX_DRIFT });
        }
        let samples = 4 * half_band as usize + 32;
        let chebyshev = |index: usize| (FRAC_PI_2 * index as f64 / samples as f64).cos();
        let frequencies = (0..=samples).map(|index| half_band * chebyshev(index)).collect();
        let mut segments = Self { frequencies, times: vec![], basis: vec![], triangle: vec![] };

        let candidate = |index| (chebyshev(index), segments.vector(chebyshev(index)));
        let mut misses: Vec<_> = (0..=2 * samples).map(candidate).collect();
        let worst = |miss: &[f64]| miss.chunks(2).map(|z| z[0].hypot(z[1])).fold(0.0, f64::max);
        // The rest is for what lies between the samples.
        while misses.iter().any(|(_, miss)| worst(miss) > 0.8 * tolerance) {
            let largest = misses.iter().max_by(|a, b| dot(&a.1, &a.1).total_cmp(&dot(&b.1, &b.1)));
            let time = largest.expect("there are candidates").0;
            let (mut column, mut direction) = segments.project(time);
            let length = dot(&direction, &direction).sqrt();
            direction.iter_mut().for_each(|value| *value /= length);
            for (_, miss) in &mut misses {
                remove(miss, &direction);
            }
            column.push(length);
            segments.times.push(time);
            segments.basis.push(direction);
            segments.triangle.push(column);
        }
        Ok(segments)
    }

    fn vector(&self, time: f64) -> Vec<f64> {
        self.frequencies.iter().flat_map(|w| <[f64; 2]>::from((w * time).sin_cos())).collect()
    }

    /// A time's vector in the basis, and what is left of it. The second pass undoes rounding.
    fn project(&self, time: f64) -> (Vec<f64>, Vec<f64>) {
        let (mut along, mut rest) = (vec![0.0; self.basis.len()], self.vector(time));
        for _ in 0..2 {
            for (along, direction) in along.iter_mut().zip(&self.basis) {
                *along += remove(&mut rest, direction);
            }
        }
        (along, rest)
    }

    /// For each of `times`, the weight of each segment. They are real, as the band is symmetric.
    pub fn weights(&self, times: &[f64]) -> Vec<Vec<f64>> {
        let fit = |&time: &f64| {
            let mut weights = self.project(time).0;
            for (last, column) in self.triangle.iter().enumerate().rev() {
                weights[last] /= column[last];
                for row in 0..last {
                    weights[row] -= column[row] * weights[last];
                }
            }
            weights
        };
        times.par_iter().map(fit).collect()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Takes the part along a unit `direction` out of `vector`, and returns its size.
fn remove(vector: &mut [f64], direction: &[f64]) -> f64 {
    let along = dot(vector, direction);
    vector.iter_mut().zip(direction).for_each(|(value, unit)| *value -= along * unit);
    along
}

#[cfg(test)]
mod tests {
    use num_complex::Complex64;

    use super::*;

    #[test]
    fn fits_meet_their_tolerance_everywhere_with_few_and_small_weights() {
        let grid: Vec<_> = (0..=300).map(|index| f64::from(index) / 150.0 - 1.0).collect();
        for half_band in [0.0, 0.01, 1.0, 6.3, 40.0, 125.0] {
            for tolerance in [0.5, 1e-2, 1e-5, 1e-12] {
                let segments = Segments::new(half_band, tolerance).unwrap();
                let most = half_band / FRAC_PI_2 + 3.0 - 1.5 * tolerance.ln();
                assert!((1..=most as usize).contains(&segments.times.len()));
                for (time, weights) in grid.iter().zip(segments.weights(&grid)) {
                    assert!(dot(&weights, &weights) < 36.0, "{half_band} {tolerance} {weights:?}");
                    for frequency in grid.iter().step_by(5).map(|x| x * half_band) {
                        let terms = weights.iter().zip(&segments.times);
                        let fit: Complex64 =
                            terms.map(|(w, at)| w * Complex64::cis(-frequency * at)).sum();
                        let miss = (fit - Complex64::cis(-frequency * time)).norm();
                        assert!(miss <= tolerance, "{miss} for {half_band} and {tolerance}");
                    }
                }
            }
        }
    }
}
