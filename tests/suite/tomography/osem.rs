use std::f64::consts::TAU;

use burn::tensor::Tensor;
use cube_nufft::burn::{Osem, Spect};
use cube_nufft::tomography::{Camera, Collimator};

use super::spect::volume;
use super::*;
use crate::errors::assert_names;

const SHAPE: [usize; 4] = [1, 12, 12, 2];

/// A projector, a smooth activity, and its expected counts.
fn scan(dtype: DType) -> (Spect, Vec<f64>, Tensor<4>) {
    let angles = Vec::from_iter((0..16).map(|view| TAU * f64::from(view) / 16.0));
    let camera = Camera::circular(&angles, 8.0, [1.0; 2]).collimator(Collimator::linear(0.03, 0.1));
    let activity = volume([12, 12, 2], |i, j, k| {
        (9.0 + 4.0 * k) * (-((i - 1.0).powi(2) + j * j) / 12.0).exp()
    });
    let spect = Spect::new(&camera, tensor::<4>(&[0.1; 288], &SHAPE, dtype)).unwrap();
    let counts = spect.project(tensor::<4>(&activity, &SHAPE, dtype)).unwrap();
    (spect, activity, counts)
}

#[test]
fn mlem_keeps_the_counts_and_raises_the_likelihood() {
    let (spect, _, counts) = scan(DType::F32);
    let (mlem, measured) = (Osem::new(&spect, counts.clone(), 1).unwrap(), reals(counts));
    let likelihoods = [1, 2, 3, 6].map(|iterations| {
        let expected =
            reals::<4>(spect.project(mlem.solve::<Tensor<4>>(iterations).unwrap()).unwrap());
        assert_within(&[expected.iter().sum::<f64>()], &[measured.iter().sum()], 1e-5, iterations);
        expected.iter().zip(&measured).map(|(mean, count)| count * mean.ln() - mean).sum::<f64>()
    });
    assert!(likelihoods.is_sorted_by(|a, b| a < b), "{likelihoods:?}");
}

#[test]
fn subsets_recover_the_activity_under_a_background_and_zeros_give_zeros() {
    let (spect, activity, counts) = scan(DType::F32);
    let background = counts.ones_like() * 2.0;
    let both = Tensor::cat(vec![counts + background.clone(), background.zeros_like()], 0);
    let osem = Osem::new(&spect, both, 4).unwrap().with_background(background).unwrap();
    let found = reals::<4>(osem.solve(20).unwrap());
    assert_within(&found[..288], &activity, 0.05, "OSEM");
    assert_eq!(found[288..], [0.0; 288]);
}

#[test]
fn an_update_is_differentiable_where_nothing_is_expected_too() {
    let (dtype, (spect, activity, counts)) = (widest(), scan(widest()));
    let osem = Osem::new(&spect, counts, 4).unwrap();
    let loss = |activity: Tensor<4>| osem.update(activity, 1).unwrap().powi_scalar(2).sum();
    let gradient = |activity: &[f64]| {
        let leaf = tensor::<4>(activity, &SHAPE, dtype).autodiff().require_grad();
        reals(leaf.grad(&loss(leaf.clone()).backward()).unwrap())
    };
    let start = Vec::from_iter(activity.iter().rev().map(|value| value + 1.0));
    assert_slope(&gradient(&start), &start, dtype, |moved| {
        reals(loss(tensor(moved, &SHAPE, dtype)))[0]
    });
    assert_eq!(gradient(&[0.0; 288]), [0.0; 288]);
}

#[test]
fn negative_counts_and_impossible_subsets() {
    let (spect, _, counts) = scan(DType::F32);
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        let mut values = reals(counts.clone());
        values[7] = bad;
        let outcome = Osem::new(&spect, tensor::<4>(&values, &counts.dims(), DType::F32), 4);
        assert_names(outcome, &["counts", "0 or more", &format!("{bad} at index 7")]);
    }
    assert_names(Osem::new(&spect, counts.clone(), 17), &["1 to 16", "17"]);
    let osem = Osem::new(&spect, counts.clone(), 4).unwrap();
    assert_names(osem.update(Tensor::<4>::ones(SHAPE, &device()), 4), &["below 4"]);
    assert_names(osem.with_background(-counts), &["background", "0 or more"]);
}
