//! The projectors, against analytic projections, the adjoint identity and finite differences.

mod osem;
mod radon;
pub mod spect;

use burn::tensor::DType;

use crate::harness::*;

fn inner(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Asserts `y·Ax = x·Aᵀy`.
#[track_caller]
fn assert_adjoint([x, ax]: [&[f64]; 2], [y, aty]: [&[f64]; 2], tolerance: f64) {
    let miss = (inner(y, ax) - inner(x, aty)).abs() / (inner(y, y) * inner(ax, ax)).sqrt();
    assert!(miss < tolerance, "the adjoint identity is off by {miss:.1e}");
}

/// Asserts that `gradient` is that of `loss` at `at`, along a random direction.
#[track_caller]
pub fn assert_slope(gradient: &[f64], at: &[f64], dtype: DType, loss: impl Fn(&[f64]) -> f64) {
    let (step, tolerance) = if dtype == DType::F64 { (1e-5, 1e-6) } else { (4e-3, 1e-2) };
    let direction = Random::new(9).uniform(at.len(), 0.5, 1.0);
    let moved =
        |step: f64| loss(&Vec::from_iter(at.iter().zip(&direction).map(|(at, by)| at + step * by)));
    let slope = (moved(step) - moved(-step)) / (2.0 * step);
    assert_within(&[inner(gradient, &direction)], &[slope], tolerance, dtype);
}

fn widest() -> DType {
    *dtypes().last().unwrap()
}
