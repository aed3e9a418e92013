//! Operators and the solver, against the same dense matrices as with Burn.

use burn::tensor::DType::F64;
use candle_nn::{VarBuilder, VarMap};
use cube_nufft::candle::nn::{CgStep, GradientStep};
use cube_nufft::candle::{LeastSquares, Operator};
use cube_nufft::operators::{Route, density_weights};
use cube_nufft::solve::Cg;

use super::second_order::{derivative, direction, hessian_product, recording};
use super::*;
use crate::harness::{Random, assert_within, dot, dtypes};
use crate::operators::matrices::{adjoint, forward, normal};
use crate::operators::scene::Input::{self, *};
use crate::operators::scene::{Scene, Setup, TIMES};

struct Tensors(Setup, Vec<Tensor>);

impl Tensors {
    fn new(scene: &Scene, tracked: &[Input]) -> Self {
        let make = |input: Input| {
            let (values, shape) = (&scene.values[input as usize], scene.setup.shape_of(input));
            leaf(tensor(values, &shape, scene.setup.dtype), tracked.contains(&input))
        };
        Self(scene.setup.clone(), Input::ALL.map(make).into())
    }

    fn get(&self, input: Input) -> Tensor {
        self.1[input as usize].clone()
    }

    fn operator(&self, route: Route) -> Result<Operator> {
        let plan = Plan::new(&self.get(Points), self.0.grid(), self.0.options())?;
        let mut operator = match &self.0.partitions {
            Some(partitions) => Operator::stack_of_stars(&plan, self.get(Maps), partitions)?,
            None => Operator::sense(&plan, self.get(Maps))?,
        };
        if self.0.off_resonance {
            operator = operator.off_resonance(self.get(Field), &TIMES, self.0.tolerance())?;
        }
        if self.0.subspace {
            operator = operator.subspace(self.get(Basis))?;
        }
        Ok(operator.with_route(route))
    }

    fn problem(&self, route: Route) -> Result<LeastSquares> {
        LeastSquares::weighted(&self.operator(route)?, self.get(Data), self.get(Weights))
    }

    fn minimiser(&self, route: Route) -> Result<Tensor> {
        self.problem(route)?.solve_near(self.get(Image), self.get(Regulariser), Cg::new(40))
    }
}

/// The value with nothing tracked, and then the gradients.
#[track_caller]
fn check(
    setup: &Setup,
    tracked: &[Input],
    slack: f64,
    result: impl Fn(&Tensors) -> Result<Tensor>,
    exact: fn(&Scene, usize) -> Vec<C>,
) {
    let scene = setup.scene();
    let found = complexes(&result(&Tensors::new(&scene, &[])).unwrap());
    assert_within(&found, &scene.each_item(exact), setup.tolerance(), setup);

    let (tensors, cotangent) =
        (Tensors::new(&scene, tracked), Random::new(5).uniform(2 * found.len(), 0.0, 1.0));
    let gradients = weighted_sum(&result(&tensors).unwrap(), &cotangent).backward().unwrap();
    for &input in tracked {
        scene.assert_gradient(
            input,
            &reals(gradients.get(&tensors.get(input)).unwrap()),
            &cotangent,
            slack,
            exact,
        );
    }
}

#[test]
fn every_operator_is_its_dense_matrix() {
    for dtype in dtypes() {
        let plain = Setup { dtype, ..Setup::new(&[6, 5]) };
        for (setup, parameters) in [
            (plain.clone(), &[][..]),
            (Setup { per_item: false, ..plain.clone() }, &[Points, Maps]),
            (
                Setup { partitions: Some(vec![1, -2, 0]), shape: vec![5, 6, 5], ..plain.clone() },
                &[Maps],
            ),
            (Setup { off_resonance: true, ..plain.clone() }, &[Points, Field]),
            (Setup { subspace: true, ..plain }, &[Basis]),
        ] {
            let there = |it: &Tensors| it.operator(Route::Cheaper)?.forward(it.get(Image));
            let back = |it: &Tensors| it.operator(Route::Cheaper)?.adjoint(it.get(Data));
            check(&setup, &[&[Image], parameters].concat(), 3.0, there, forward);
            check(&setup, &[&[Data], parameters].concat(), 3.0, back, adjoint);
        }
    }
}

#[test]
fn the_normal_operator_and_the_solver_on_both_routes() {
    let setup = Setup::new(&[6, 5]);
    for route in [Route::Pair, Route::Toeplitz] {
        for tracked in [&[Image][..], &[Image, Maps], &[Points, Weights]] {
            let apply = |it: &Tensors| {
                it.operator(route)?.weighted_normal(it.get(Weights))?.forward(it.get(Image))
            };
            check(&setup, tracked, 3.0, apply, normal);
        }
        let all = [Image, Data, Points, Maps, Weights, Regulariser];
        check(&setup, &all, 10.0, |it| it.minimiser(route), Scene::minimiser);
    }
}

#[test]
fn the_solver_has_exact_second_derivatives() {
    recording(|| {
        let scene = Setup { dtype: F64, ..Setup::new(&[6, 5]) }.scene();
        for tracked in
            [&[Image, Regulariser][..], &[Image, Data, Points, Maps, Weights, Regulariser]]
        {
            let tensors = Tensors::new(&scene, tracked);
            let inputs = Vec::from_iter(tracked.iter().map(|&input| tensors.get(input)));
            let loss =
                tensors.minimiser(Route::Toeplitz).unwrap().sqr().unwrap().sum_all().unwrap();
            let along = tracked
                .iter()
                .zip(0..)
                .flat_map(|(&input, index)| direction(index, scene.values[input as usize].len()));
            let found: f64 =
                hessian_product(&loss, &inputs).iter().zip(along).map(|(a, b)| a * b).sum();

            let exact_loss = |step: f64| {
                let mut moved = scene.clone();
                for (index, &input) in tracked.iter().enumerate() {
                    let values = &mut moved.values[input as usize];
                    let direction = direction(index, values.len());
                    values.iter_mut().zip(direction).for_each(|(value, by)| *value += step * by);
                }
                let solution = moved.each_item(Scene::minimiser);
                vec![dot(&solution, &solution).re]
            };
            let exact = derivative(|outer| derivative(|inner| exact_loss(outer + inner)));
            assert_within(&[found], &exact, 1e-6, tracked);
        }
    });
}

#[test]
fn layers_take_their_parameters_from_a_builder() {
    let mut scene = Setup::new(&[6, 5]).scene();
    scene.values[Regulariser as usize].fill(0.5);
    let (tensors, variables) = (Tensors::new(&scene, &[]), VarMap::new());
    let builder = VarBuilder::from_varmap(&variables, DType::F32, device());
    let (problem, image) = (tensors.problem(Route::Cheaper).unwrap(), tensors.get(Image));

    let solved =
        CgStep::new(0.5, Cg::new(40), builder.pp("cg")).unwrap().forward(&problem, &image).unwrap();
    assert_within(&complexes(&solved), &scene.each_item(Scene::minimiser), 1e-5, "CG");
    // At that minimiser, the misfit's gradient is `λ(prior - x)`.
    let stepped =
        GradientStep::new(2.0, builder.pp("step")).unwrap().forward(&problem, &solved).unwrap();
    let exact = ((&solved * 2.0).unwrap() - image).unwrap();
    assert_within(&reals(&stepped), &reals(&exact), 1e-4, "step");

    let gradients = stepped.sum_all().unwrap().backward().unwrap();
    let variables = variables.data().lock().unwrap();
    assert!(
        ["cg.log_regulariser", "step.size"]
            .iter()
            .all(|name| gradients.get(&variables[*name]).is_some())
    );
}

#[test]
fn density_weights_of_a_full_grid_are_one() {
    let angle = |index: usize| {
        std::f64::consts::TAU * [index / 32, index / 2 % 16][index % 2] as f64 / 16.0
    };
    let points = tensor(&Vec::from_iter((0..512).map(angle)), &[256, 2], dtypes()[0]);
    let plan = Plan::new(&points, &[16, 16], cube_nufft::Options::new().unitary(true)).unwrap();
    assert_within(&reals(&density_weights(&plan, 10).unwrap()), &[1.0; 256], 1e-3, "weights");
}
