//! The projectors give what they give in Burn, where the references are, and have gradients.

use burn::tensor::{DType::F64, Tensor as BurnTensor};
use cube_nufft::tomography::{Detector, Filter};
use cube_nufft::{burn as in_burn, candle as in_candle};

use super::second_order::{derivative, direction, hessian_product, recording, twice};
use super::*;
use crate::errors::assert_names;
use crate::harness::{self, Random, assert_within};
use crate::tomography::assert_slope;
use crate::tomography::spect::camera;

/// Checks the gradients by both inputs of the sum of squares of `result`, and returns that result.
fn check_gradients(
    inputs: [(&[f64], &[usize]); 2],
    result: impl Fn([Tensor; 2]) -> Result<Tensor>,
) -> Vec<f64> {
    let tensors = inputs.map(|(values, shape)| tensor(values, shape, F64));
    let loss = |inputs| result(inputs).unwrap().sqr().unwrap().sum_all().unwrap();
    let leaves = tensors.clone().map(|input| leaf(input, true));
    let gradients = loss(leaves.clone()).backward().unwrap();
    for (index, (values, shape)) in inputs.into_iter().enumerate() {
        assert_slope(&reals(gradients.get(&leaves[index]).unwrap()), values, F64, |values| {
            let mut moved = tensors.clone();
            moved[index] = tensor(values, shape, F64);
            reals(&loss(moved))[0]
        });
    }
    reals(&result(tensors).unwrap())
}

#[test]
fn spect_and_osem() {
    let (mut random, shape) = (Random::new(4), [1, 7, 6, 4]);
    let (attenuation, activity) = (random.uniform(168, 0.3, 0.3), random.uniform(168, 2.0, 1.0));
    let found = check_gradients(
        [(&attenuation, &shape), (&activity, &shape)],
        |[attenuation, activity]| {
            let spect = in_candle::Spect::new(&camera(), attenuation)?;
            in_candle::Osem::new::<Tensor>(&spect, spect.project(activity)?, 2)?.solve(2)
        },
    );
    let [attenuation, activity] =
        [attenuation, activity].map(|values| harness::tensor::<4>(&values, &shape, F64));
    let spect = in_burn::Spect::new(&camera(), attenuation).unwrap();
    let osem =
        in_burn::Osem::new::<BurnTensor<4>>(&spect, spect.project(activity).unwrap(), 2).unwrap();
    assert_within(&found, &harness::reals::<4>(osem.solve(2).unwrap()), 1e-12, "OSEM");
}

#[test]
fn radon_and_its_inverse() {
    let (mut random, detector) = (Random::new(2), Detector::new(9));
    let (angles, image) = (random.angles(5), random.uniform(84, 0.0, 1.0));
    let found = check_gradients([(&angles, &[5]), (&image, &[2, 6, 7])], |[angles, image]| {
        let radon = in_candle::Radon::new(angles, [6, 7], detector)?;
        radon.filtered_back_project::<Tensor, _>(radon.project(image)?, Filter::Ramp)
    });
    let radon =
        in_burn::Radon::new(harness::tensor::<1>(&angles, &[5], F64), [6, 7], detector).unwrap();
    let sinogram: BurnTensor<3> =
        radon.project(harness::tensor::<3>(&image, &[2, 6, 7], F64)).unwrap();
    assert_within(
        &found,
        &harness::reals::<3>(radon.filtered_back_project(sinogram, Filter::Ramp).unwrap()),
        1e-9,
        "Radon",
    );
}

/// Checks second derivatives of the sum of fourth powers of `result`, against differences of first ones.
fn check_hessian(inputs: &[(&[f64], &[usize])], result: impl Fn(&[Tensor]) -> Result<Tensor>) {
    let at = |step: f64| {
        let moved = |(index, (values, shape)): (usize, &(&[f64], &[usize]))| {
            let along = values.iter().zip(direction(index, values.len()));
            leaf(tensor(&Vec::from_iter(along.map(|(x, d)| x + step * d)), shape, F64), true)
        };
        let leaves = Vec::from_iter(inputs.iter().enumerate().map(moved));
        (result(&leaves).unwrap().sqr().unwrap().sqr().unwrap().sum_all().unwrap(), leaves)
    };
    let exact = derivative(|step| {
        let (loss, leaves) = at(step);
        let gradients = loss.backward().unwrap();
        leaves.iter().flat_map(|input| reals(gradients.get(input).unwrap())).collect()
    });
    let (loss, leaves) = at(0.0);
    assert_within(&hessian_product(&loss, &leaves), &exact, 1e-6, "a Hessian-vector product");
}

#[test]
fn second_derivatives_by_all_but_the_attenuation() {
    recording(|| {
        let (mut random, shape) = (Random::new(3), [1, 7, 6, 4]);
        let (angles, image) = (random.angles(5), random.uniform(42, 0.0, 1.0));
        check_hessian(&[(&angles, &[5]), (&image, &[1, 6, 7])], |inputs| {
            let radon = in_candle::Radon::new(inputs[0].clone(), [6, 7], Detector::new(9))?;
            radon.project(inputs[1].clone())
        });

        let attenuation = tensor(&random.uniform(168, 0.3, 0.3), &shape, F64);
        let activity = random.uniform(168, 2.0, 1.0);
        let project = |attenuation: &Tensor, activity: &Tensor| {
            in_candle::Spect::new(&camera(), attenuation.clone())?.project(activity.clone())
        };
        check_hessian(&[(&activity, &shape)], |inputs| project(&attenuation, &inputs[0]));

        let attenuation = leaf(attenuation, true);
        let counts: Tensor = project(&attenuation, &tensor(&activity, &shape, F64)).unwrap();
        assert_names(twice(&counts.sum_all().unwrap(), &attenuation), &["second derivative"]);
    });
}
