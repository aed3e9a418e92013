//! Hessian-vector products, against finite differences of exact gradients.

use burn::tensor::DType::F64;
use cube_nufft::Options;
use cube_nufft::candle::Gridder;

use super::*;
use crate::errors::assert_names;
use crate::gradients::by_the_direct_sum;
use crate::harness::{Random, assert_within};
use crate::resources::alone_with;

/// Runs `test` with candle recording its backward passes.
pub fn recording(test: impl FnOnce()) {
    alone_with(&[("CANDLE_GRAD_DO_NOT_DETACH", "1")], test);
}

pub fn direction(input: usize, len: usize) -> Vec<f64> {
    Random::new(20 + input as u64).uniform(len, 0.0, 1.0)
}

/// The derivative of the gradient of `loss` by all `inputs`, along their [`direction`]s.
pub fn hessian_product(loss: &Tensor, inputs: &[Tensor]) -> Vec<f64> {
    let gradients = loss.backward().unwrap();
    let along = |(index, input): (usize, &Tensor)| {
        weighted_sum(gradients.get(input).unwrap(), &direction(index, input.elem_count()))
    };
    let slope = inputs.iter().enumerate().map(along).reduce(|a, b| (a + b).unwrap()).unwrap();
    let second = slope.backward().unwrap();
    inputs.iter().flat_map(|input| reals(second.get(input).unwrap())).collect()
}

/// Of fourth order.
pub fn derivative(function: impl Fn(f64) -> Vec<f64>) -> Vec<f64> {
    let step = 5e-4;
    let [a, b, c, d] = [-2.0, -1.0, 1.0, 2.0].map(|steps| function(steps * step));
    (0..a.len()).map(|at| (a[at] - 8.0 * b[at] + 8.0 * c[at] - d[at]) / (12.0 * step)).collect()
}

#[test]
fn of_every_type_by_values_points_and_targets() {
    recording(|| {
        for (shape, sets) in [(&[7][..], 1), (&[4, 5], 2), (&[3, 2, 4], 1)] {
            for kind in [Kind::Type1, Kind::Type2, Kind::Type3] {
                let mut problem = Problem::random(kind, F64, shape, 24);
                problem.points.sets = sets;
                let problem = problem.batched(2, 2);
                let used = if kind == Kind::Type3 { 3 } else { 2 };
                let inputs = tensors(&problem).map(|input| leaf(input, true));
                let loss = apply(&problem, &inputs).unwrap().sqr().unwrap().sum_all().unwrap();

                let exact = derivative(|step| {
                    let mut moved = problem.clone();
                    for input in 0..used {
                        let reals = moved.input_mut(input);
                        let direction = direction(input, reals.len());
                        reals.iter_mut().zip(direction).for_each(|(real, by)| *real += step * by);
                    }
                    let upstream = Vec::from_iter(moved.exact().iter().map(|value| 2.0 * value));
                    by_the_direct_sum(&moved, &upstream)[..used].concat()
                });
                assert_within(&hessian_product(&loss, &inputs[..used]), &exact, 1e-9, &problem);
            }
        }
    });
}

pub fn twice(loss: &Tensor, input: &Tensor) -> Result<()> {
    let gradients = loss.backward().unwrap();
    Ok(gradients.get(input).unwrap().sum_all()?.backward().map(drop)?)
}

#[test]
fn without_recording_they_are_an_error_and_not_a_wrong_number() {
    let problem = Problem::random(Kind::Type1, F64, &[4, 5], 24);
    let inputs = tensors(&problem).map(|input| leaf(input, true));
    let loss = apply(&problem, &inputs).unwrap().sqr().unwrap().sum_all().unwrap();
    assert_names(twice(&loss, &inputs[1]), &["CANDLE_GRAD_DO_NOT_DETACH"]);
}

#[test]
fn gridding_has_none_by_points() {
    recording(|| {
        let [values, points, _] = tensors(&Problem::random(Kind::Type1, F64, &[20], 24));
        let points = leaf(points, true);
        let grid = Gridder::new(&points, &[20], Options::new()).unwrap().spread(&values).unwrap();
        assert_names(
            twice(&grid.sqr().unwrap().sum_all().unwrap(), &points),
            &["second derivative", "gridding"],
        );
    });
}
