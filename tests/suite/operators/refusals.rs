//! Bad arguments are typed errors that name what was expected.

use burn::tensor::{DType, Device, GradientCheckpointingStrategy, Tensor};
use cube_nufft::burn::nn::{CgStep, GradientStep};
use cube_nufft::burn::{LeastSquares, Operator};
use cube_nufft::operators::{Calibration, Route, coil_maps, density_weights};
use cube_nufft::solve::Cg;
use cube_nufft::{Error, Result};

use super::scene::Input::*;
use super::scene::*;
use crate::harness::*;

fn ones<const R: usize>(shape: [usize; R]) -> Tensor<R> {
    Tensor::ones(shape, &device())
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn operators_refuse_wrong_shapes_and_settings() {
    let tensors = Setup::new(&[6, 5]).scene().tensors(&[]);
    let (plan, sense, image) = (tensors.plan(), tensors.operator(), tensors.get::<4>(Image));
    let apply = |operator: Result<Operator>| operator?.forward::<_, Tensor<4>>(image.clone());

    refused(Operator::sense(&plan, ones([3, 6, 5, 2])), "maps: expected shape [items, _, 6, 5, 2]");
    refused(Operator::sense(&plan, ones([3, 3, 6, 5, 2])), "maps: expected 2 batch items");
    refused(
        sense.forward::<_, Tensor<4>>(ones([2, 5, 6, 2])),
        "[items, 6, 5, 2], got [2, 5, 6, 2]",
    );
    refused(sense.forward::<_, Tensor<4>>(ones([3, 6, 5, 2])), "expected 2 batch items");
    refused(sense.forward::<_, Tensor<4>>(ones([2])), "[items, N.., 2]");
    refused(sense.forward::<_, Tensor<3>>(image.clone()), "rank 4");
    refused(sense.adjoint::<_, Tensor<4>>(ones([2, 1, COUNT, 2])), "[items, 3, 24, 2]");
    refused(Operator::nufft(&plan).forward::<_, Tensor<2>>(ones([6, 5, 2])), "[items, 6, 5, 2]");
    refused(apply(Operator::diagonal(ones([1, 5, 6, 2]))), "factors");

    refused(sense.weighted_normal(ones([COUNT + 1])), "weights: expected shape [24]");
    refused(sense.weighted_normal(ones([COILS, COUNT])), "2 batch items");
    refused(apply(sense.weighted_normal(ones([2, 2, COUNT]))), "weights");
    refused(sense.hermitian().with_route(Route::Toeplitz).normal(), "Toeplitz");

    for partitions in [&[][..], &[2], &[0, 1, 0]] {
        let stack = Operator::stack_of_stars(&plan, ones([1, 3, 4, 6, 5, 2]), partitions);
        refused(stack, "distinct frequencies in -2..2");
    }
    refused(sense.subspace(ones([2, 3])), "[K, frames, 2]");
    refused(apply(sense.subspace(ones([2, 3, 2]))), "[items, 2, N.., 2]");
    let series = sense.subspace(ones([2, 5, 2])).unwrap();
    refused(series.adjoint::<_, Tensor<5>>(tensors.get::<4>(Data)), "divides the 24 points");

    let field = tensors.get::<3>(Field);
    refused(sense.off_resonance(field.clone(), &[], 1e-3), "times");
    refused(sense.off_resonance(field.clone(), &[0.0, f64::NAN], 1e-3), "NaN at index 1");
    refused(sense.off_resonance(field.clone(), &[0.0, 1e9], 1e-3), "at most 500");
    refused(sense.off_resonance(field.clone(), &[0.0, 1.0], 0.0), "tolerance");
    refused(apply(sense.off_resonance(field, &[0.0; 5], 1e-3)), "divides the 24 points");
    refused(apply(sense.off_resonance(ones([1, 5, 6]), &[0.0], 1e-3)), "field");

    refused(density_weights::<_, Tensor<2>>(&plan, 0), "iterations");
    let maps =
        |samples, calibration| coil_maps::<_, Tensor<4>, Tensor<5>>(&plan, samples, calibration);
    refused(maps(ones([2, 3, 7, 2]), Calibration::new()), "[items, _, 24, 2]");
    refused(maps(tensors.get(Data), Calibration::new().threshold(f64::NAN)), "threshold");
}

#[test]
fn solvers_refuse_what_they_cannot_solve() {
    let tensors = Setup::new(&[6, 5]).scene().tensors(&[]);
    let (sense, image, cg) = (tensors.operator(), tensors.get::<4>(Image), Cg::new(2));
    let problem = LeastSquares::new(&sense, tensors.get::<4>(Data)).unwrap();
    refused(problem.solve_near(image.clone(), -1.0, cg), "regulariser");
    refused(problem.solve_near(image.clone(), ones([3]), cg), "shape [1] or [2]");
    refused(problem.solve_near(ones([2, 5, 6, 2]), 1.0, cg), "prior: expected shape [2, 6, 5, 2]");
    refused(problem.solve_near(image.clone(), 1.0, Cg::new(0)), "iterations");
    refused(problem.solve_near(image.clone(), 1.0, cg.tolerance(f64::NAN)), "tolerance");
    refused(sense.solve(image.clone(), 1.0, cg), "the shape of its input");
    refused(GradientStep::new(0.0, &device()), "step size");
    refused(CgStep::new(f64::NAN, cg, &device()), "regulariser");

    let learned = image.clone().autodiff().require_grad();
    let scale = move |values: Tensor<4>| Ok(values * learned.clone());
    refused(Operator::from_functions(scale.clone(), scale).solve(image, 1.0, cg), "tracked");
}

#[test]
fn tensors_of_another_dtype_device_or_strategy_are_refused() {
    let tensors = Setup::new(&[6, 5]).scene().tensors(&[Maps]);
    let (sense, image) = (tensors.operator(), tensors.get::<4>(Image));
    let problem = LeastSquares::new(&sense, tensors.get::<4>(Data)).unwrap();
    let on_host = |dtype| Tensor::<4>::ones([2, 6, 5, 2], (&Device::flex(), dtype));
    let balanced = GradientCheckpointingStrategy::Balanced;
    let checkpointed = image.autodiff().with_gradient_checkpointing_strategy(balanced);
    for (stranger, is_dtype) in
        [(on_host(DType::F16), true), (on_host(DType::F64), on_cpu()), (checkpointed, false)]
    {
        let outcomes: [Result<Tensor<4>>; 3] = [
            sense.forward(stranger.clone()),
            problem.gradient(stranger.clone()),
            problem.solve_near(stranger, 1.0, Cg::new(1)),
        ];
        for outcome in outcomes {
            match outcome {
                Err(Error::DType { .. }) if is_dtype => {}
                Err(Error::Device { .. }) if !is_dtype => {}
                other => panic!("{other:?}"),
            }
        }
    }
}
