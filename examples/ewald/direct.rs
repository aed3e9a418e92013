//! The textbook Ewald sum, as a reference: every pair, every wave, analytic forces, and its own split.

use std::array::from_fn;
use std::f64::consts::{FRAC_2_SQRT_PI, PI, TAU};

use cube_nufft::Complex;

use crate::crystal::{Crystal, cube, dot};

/// The splitting parameter times the side. Pairs past the nearest 27 images have under `erfc(6)`.
const SPLIT: f64 = 4.0;
/// Along each axis. The first wave left out has a weight under `exp(-39)`.
const WAVES: i32 = 7;

/// The energy, and the force on each ion.
pub fn energy_and_forces(crystal: &Crystal) -> (f64, Vec<[f64; 3]>) {
    let Crystal { side, positions, charges } = crystal;
    let (alpha, volume) = (SPLIT / side, side.powi(3));
    let mut forces = vec![[0.0; 3]; charges.len()];
    let mut push = |ion: usize, size: f64, along: [f64; 3]| {
        forces[ion] = from_fn(|axis| forces[ion][axis] + size * along[axis]);
    };
    let mut energy = -alpha / PI.sqrt() * charges.iter().map(|charge| charge * charge).sum::<f64>()
        - PI / (2.0 * volume * alpha * alpha) * charges.iter().sum::<f64>().powi(2);

    let images = Vec::from_iter(cube(-1..=1));
    for (i, j) in (0..charges.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let boxes: [f64; 3] = from_fn(|axis| (positions[i][axis] - positions[j][axis]) / side);
        let product = charges[i] * charges[j] * if i == j { 0.5 } else { 1.0 };
        for image in images.iter().filter(|&&image| i != j || image != [0; 3]) {
            let apart = from_fn(|at| side * (boxes[at] - boxes[at].round() + f64::from(image[at])));
            let distance = dot(apart, apart).sqrt();
            let screened = libm::erfc(alpha * distance) / distance;
            let gaussian = alpha * FRAC_2_SQRT_PI * (-(alpha * distance).powi(2)).exp();
            let repulsion = product * (screened + gaussian) / distance.powi(2);
            energy += product * screened;
            push(i, repulsion, apart);
            push(j, -repulsion, apart);
        }
    }

    for mode in cube(-WAVES..=WAVES).filter(|&mode| mode != [0; 3]) {
        let wave = mode.map(|index| TAU / side * f64::from(index));
        let squared = dot(wave, wave);
        let weight = 4.0 * PI / volume * (-squared / (4.0 * alpha * alpha)).exp() / squared;
        let term = |(&at, &charge)| Complex::from_polar(charge, dot(wave, at));
        let terms = Vec::from_iter(positions.iter().zip(charges).map(term));
        let structure: Complex<f64> = terms.iter().sum();
        energy += weight * structure.norm_sqr() / 2.0;
        for (ion, term) in terms.iter().enumerate() {
            push(ion, weight * (term * structure.conj()).im, wave);
        }
    }
    (energy, forces)
}
