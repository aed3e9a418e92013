//! Conjugate gradients and power iteration.

use burn::tensor::{DType, GradientCheckpointingStrategy, Tensor};
use cube_nufft::burn::{LeastSquares, Operator};
use cube_nufft::operators::Route;
use cube_nufft::solve::Cg;

use super::scene::Input::*;
use super::scene::*;
use crate::harness::*;
use crate::resources::{alone, bytes_in_use};

/// The condition number of these systems, by which a solve may exceed a transform's tolerance.
const CONDITION: f64 = 10.0;
const CONVERGED: Cg = Cg::new(40);

pub fn problem(tensors: &Tensors, route: Route) -> LeastSquares {
    let operator = tensors.operator().with_route(route);
    LeastSquares::weighted(&operator, tensors.get::<4>(Data), tensors.get::<2>(Weights)).unwrap()
}

fn minimise(tensors: &Tensors, route: Route, cg: Cg) -> Tensor<4> {
    let regulariser = tensors.get::<1>(Regulariser);
    problem(tensors, route).solve_near(tensors.get::<4>(Image), regulariser, cg).unwrap()
}

#[test]
fn solutions_and_all_their_gradients_match_a_dense_solve() {
    let widest = *dtypes().last().unwrap();
    for (route, setup) in [
        (Route::Toeplitz, Setup::new(&[6, 5])),
        (Route::Pair, Setup { items: 1, ..Setup::new(&[6, 5]) }),
        (Route::Toeplitz, Setup { dtype: widest, per_item: false, ..Setup::new(&[6, 5]) }),
    ] {
        let (scene, result) = (setup.scene(), |it: &Tensors| minimise(it, route, CONVERGED));
        let (found, exact) =
            (complexes(result(&scene.tensors(&[]))), scene.each_item(Scene::minimiser));
        assert_within(&found, &exact, setup.tolerance(), (route, &setup));
        for tracked in [&[Image, Data, Points, Maps, Weights, Regulariser][..], &[Regulariser]] {
            scene.check_gradients(tracked, CONDITION, result, Scene::minimiser);
        }
    }
}

#[test]
fn the_backward_solve_works_under_checkpointing_and_through_functions() {
    let scene = Setup::new(&[6, 5]).scene();
    let result = |it: &Tensors| -> Tensor<4> {
        // Autodiff is on for the constant, so that the functions make nodes during the backward pass.
        let balanced = |tensor: Tensor<4>| {
            tensor
                .autodiff()
                .with_gradient_checkpointing_strategy(GradientCheckpointingStrategy::Balanced)
        };
        let ones = balanced(Tensor::ones([1, 1, 1, 1], &device()));
        let same = move |image: Tensor<4>| Ok(image * ones.clone());
        let operator = Operator::from_functions(same.clone(), same).then(&it.operator());
        let problem = LeastSquares::weighted(&operator, it.get::<4>(Data), it.get::<2>(Weights));
        let prior = balanced(it.get::<4>(Image));
        problem.unwrap().solve_near(prior, it.get::<1>(Regulariser), CONVERGED).unwrap()
    };
    scene.check_gradients(&[Image], CONDITION, result, Scene::minimiser);
}

#[test]
fn items_keep_to_their_own_scale_and_step_sizes() {
    let mut scene = Setup::new(&[6, 5]).scene();
    let solve = |scene: &Scene, iterations| -> Vec<C> {
        let problem = problem(&scene.tensors(&[]), Route::Pair);
        complexes::<4>(problem.solve(0.5, Cg::new(iterations)).unwrap())
    };
    // One iteration is the exact line search along the back-projection.
    let steepest = scene.each_item(|scene, item| {
        let right = times(&scene.weighted_adjoint(item), scene.complexes(Data, item));
        let curvature =
            dot(&right, &times(&scene.normal(item), &right)) / dot(&right, &right) + 0.5;
        right.iter().map(|value| value / curvature).collect()
    });
    assert_within(&solve(&scene, 1), &steepest, 1e-5, "one iteration");

    scene.values[Image as usize].fill(0.0);
    scene.values[Regulariser as usize].fill(0.5);
    let exact = scene.each_item(Scene::minimiser);
    for scales in [[1e30, 1e-30], [0.0, 1.0], [f64::NAN, 1.0]] {
        let mut scaled = scene.clone();
        for (data, scale) in scaled.values[Data as usize].chunks_mut(2 * COILS * COUNT).zip(scales)
        {
            data.iter_mut().for_each(|value| *value *= scale);
        }
        let found = solve(&scaled, 100);
        for ((found, exact), scale) in found.chunks(30).zip(exact.chunks(30)).zip(scales) {
            if scale.is_nan() {
                assert!(found.iter().all(|value| !value.is_finite()));
            } else {
                assert_within(
                    found,
                    &Vec::from_iter(exact.iter().map(|x| x * scale)),
                    1e-5,
                    scales,
                );
            }
        }
    }
}

#[test]
fn extra_iterations_do_no_harm_to_a_singular_system() {
    // Four samples of each of three coils, for thirty pixels.
    let mut scene = Setup::new(&[6, 5]).scene();
    scene.values[Weights as usize].chunks_mut(COUNT).for_each(|weights| weights[4..].fill(0.0));
    let exact = scene.each_item(|scene, item| {
        let is_kept = |row: &usize| row % COUNT < 4;
        let rows = Vec::from_iter((0..COILS * COUNT).filter(is_kept));
        let (all, data) = (scene.matrix(item), scene.complexes(Data, item));
        let matrix = Vec::from_iter(rows.iter().map(|&row| all[row].clone()));
        let gram = matrix.iter().map(|a| matrix.iter().map(|b| dot(b, a)).collect()).collect();
        times(&hermitian(&matrix), &solve(gram, &Vec::from_iter(rows.iter().map(|&row| data[row]))))
    });
    for route in [Route::Cheaper, Route::Pair, Route::Toeplitz] {
        let found = problem(&scene.tensors(&[]), route).solve(0.0, Cg::new(200)).unwrap();
        assert_within(&complexes::<4>(found), &exact, 1e-4, route);
    }
}

/// Rows this long are summed in several stages.
#[test]
fn a_long_diagonal_system_and_the_gradient_by_its_regulariser() {
    const LEN: usize = 2_100_001;
    let right = Random::new(2).complex(LEN);
    let entry = |index: usize| 1.0 + (index % 2) as f64;
    let diagonal = Vec::from_iter((0..LEN).map(|index| C::from(entry(index))));
    let operator =
        Operator::diagonal(complex_tensor::<3>(&diagonal, &[1, LEN], DType::F32)).unwrap();
    let regulariser = tensor::<1>(&[0.5], &[1], DType::F32).autodiff().require_grad();
    let given = complex_tensor::<3>(&right, &[1, LEN], DType::F32);
    let found = operator.solve(given.clone(), regulariser.clone(), Cg::new(2)).unwrap();
    let exact =
        Vec::from_iter(right.iter().enumerate().map(|(index, value)| value / (entry(index) + 0.5)));
    assert_within(&complexes(found.clone()), &exact, 1e-5, "two eigenvalues take two iterations");

    let gradient = regulariser.grad(&(found * given).backward()).unwrap();
    assert_within(&reals(gradient), &[-dot(&exact, &exact).re], 1e-5, "by the regulariser");
}

#[test]
fn the_norm_is_the_largest_singular_value() {
    let scene = Setup::new(&[6, 5]).scene();
    let tensors = scene.tensors(&[Maps]);
    let found: Tensor<1> = tensors.operator().norm(tensors.get::<4>(Image), 100).unwrap();
    for (item, found) in reals(found).into_iter().enumerate() {
        let (matrix, mut vector) = (scene.matrix(item), vec![C::ONE; 30]);
        for _ in 0..2000 {
            let length = dot(&vector, &vector).re.sqrt();
            vector = times(&hermitian(&matrix), &times(&matrix, &vector));
            vector.iter_mut().for_each(|value| *value /= length);
        }
        assert_within(&[found], &[dot(&vector, &vector).re.powf(0.25)], 1e-4, item);
    }
}

#[test]
fn memory_grows_with_neither_iterations_nor_steps() {
    alone(|| {
        let tensors = Setup::new(&[6, 5]).scene().tensors(&[Image, Maps]);
        let plan = tensors.plan();
        // The bytes in use between a solve on new points and its backward pass.
        let held = |iterations: usize, count: usize| {
            let points = tensor::<2>(&Random::new(1).angles(2 * count), &[count, 2], DType::F32);
            let plan = plan.with_points(points.autodiff().require_grad()).unwrap();
            let sense = Operator::sense(&plan, tensors.get::<5>(Maps)).unwrap();
            let normal = sense.with_route(Route::Toeplitz).normal().unwrap();
            let result = normal.solve(tensors.get::<4>(Image), 0.5, Cg::new(iterations)).unwrap();
            let held = bytes_in_use();
            drop(result.sum().backward());
            held
        };
        let train = |steps: usize| (0..steps).for_each(|step| _ = held(3, 8 + step % 7 * 8));
        // Fusion plans by the sequence of ops, so everything runs once before it is measured.
        train(7);
        let measure = || [held(3, COUNT), held(3, COUNT), held(30, COUNT)];
        measure();
        let [_, few, many] = measure();
        // A software GPU takes long over each step.
        train(if on_cpu() { 1000 } else { 14 });
        for [host, device] in [many, measure()[1]] {
            // One image an iteration would be 13 kB, and one plan a step far more.
            assert!(device <= few[1] + (4 << 10), "device bytes went from {} to {device}", few[1]);
            let slack = if on_cpu() { 4 << 10 } else { 1 << 20 };
            assert!(host <= few[0] + slack, "host bytes went from {} to {host}", few[0]);
        }
    });
}
