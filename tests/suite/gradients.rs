//! Gradients of `Σ output·cotangent`, against the direct sum's and against finite differences.

use std::f64::consts::TAU;

use burn::tensor::{DType, Device, Tensor};
use cube_nufft::burn::Plan;
use cube_nufft::{Options, Order, Sign};

use crate::harness::*;

fn cotangent(problem: &Problem) -> Vec<C> {
    Random::new(11).complex(problem.items * problem.stack * problem.lens()[1])
}

/// By values, points and targets; `None` where autodiff gave none.
pub fn by_autodiff(
    problem: &Problem,
    tracked: [bool; 3],
    autodiff: &Device,
) -> [Option<Vec<f64>>; 3] {
    fn leaf<const R: usize>(tensor: Tensor<R>, tracked: bool, device: &Device) -> Tensor<R> {
        let dtype = tensor.dtype();
        Tensor::from_data(tensor.into_data(), (device, dtype)).set_require_grad(tracked)
    }
    #[cfg(feature = "candle")]
    if in_candle() {
        return crate::candle::gradients(problem, tracked, &cotangent(problem));
    }
    let (values, points, targets) = problem.tensors();
    let values = leaf(values, tracked[0], autodiff);
    let (points, targets) =
        (leaf(points, tracked[1], autodiff), leaf(targets, tracked[2], autodiff));
    // Ops that checkpointing recomputes, on either side of ours.
    let output = problem
        .apply(values.clone().neg().neg(), points.clone().neg().neg(), targets.clone())
        .unwrap();
    let cotangent = complex_tensor::<4>(&cotangent(problem), &output.dims()[..3], problem.dtype);
    let cotangent = leaf(cotangent, false, autodiff);
    let gradients = (output.neg().neg() * cotangent).sum().backward();
    [
        values.grad(&gradients).map(reals),
        points.grad(&gradients).map(reals),
        targets.grad(&gradients).map(reals),
    ]
}

/// The derivative of each term of the sum, added up.
pub fn by_the_direct_sum(problem: &Problem, cotangent: &[C]) -> [Vec<f64>; 3] {
    let dims = problem.shape.len();
    let frequency = |index: usize| {
        let (mode, axis) = (index / dims, index % dims);
        let len = problem.shape[axis];
        let at = mode / problem.shape[axis + 1..].iter().product::<usize>() % len;
        (if problem.order == Order::Fft { (at + len / 2) % len } else { at }) as f64
            - (len / 2) as f64
    };
    let modes = Cloud {
        coordinates: (0..problem.shape.iter().product::<usize>() * dims).map(frequency).collect(),
        sets: 1,
    };
    let (from, to) = match problem.kind {
        Kind::Type1 => (&problem.points, &modes),
        Kind::Type2 => (&modes, &problem.points),
        Kind::Type3 => (&problem.points, &problem.targets),
    };
    let sign = if problem.sign == Sign::Plus { 1.0 } else { -1.0 };
    let [inputs, outputs] = problem.lens();
    let mut by_values = vec![C::ZERO; problem.values.len()];
    let (mut by_from, mut by_to) =
        (vec![0.0; from.coordinates.len()], vec![0.0; to.coordinates.len()]);
    for (vector, (j, k)) in (0..problem.items * problem.stack)
        .flat_map(|v| (0..inputs * outputs).map(move |at| (v, (at / outputs, at % outputs))))
    {
        let item = vector / problem.stack;
        let (p, t) =
            ((item % from.sets * inputs + j) * dims, (item % to.sets * outputs + k) * dims);
        let phase: f64 = (0..dims).map(|d| from.coordinates[p + d] * to.coordinates[t + d]).sum();
        let pull = C::cis(sign * phase) * cotangent[vector * outputs + k].conj();
        by_values[vector * inputs + j] += pull.conj();
        let by_phase = (C::I * sign * pull * problem.values[vector * inputs + j]).re;
        for d in 0..dims {
            by_from[p + d] += by_phase * to.coordinates[t + d];
            by_to[t + d] += by_phase * from.coordinates[p + d];
        }
    }
    let by_values = bytemuck::cast_slice(&by_values).to_vec();
    if problem.kind == Kind::Type2 {
        [by_values, by_to, by_from]
    } else {
        [by_values, by_from, by_to]
    }
}

pub fn check(problem: &Problem, tracked: [bool; 3], autodiff: &Device) {
    let tracked = [tracked[0], tracked[1], tracked[2] && problem.kind == Kind::Type3];
    let gradients = by_autodiff(problem, tracked, autodiff)
        .into_iter()
        .zip(by_the_direct_sum(problem, &cotangent(problem)));
    for (input, (found, exact)) in gradients.enumerate() {
        assert_eq!(found.is_some(), tracked[input]);
        if let Some(found) = found {
            assert_within(&found, &exact, problem.tolerance, (input, tracked, problem));
        }
    }
}

/// Each type, sign and order.
fn variants(shape: &[usize], count: usize) -> Vec<Problem> {
    let settings = [Sign::Plus, Sign::Minus]
        .map(|sign| [Order::Centered, Order::Fft].map(|order| (sign, order)));
    let vary = |problem: Problem| {
        settings.concat().into_iter().map(move |(sign, order)| Problem {
            sign,
            order,
            ..problem.clone()
        })
    };
    Problem::all(shape, count).into_iter().flat_map(vary).collect()
}

fn subsets(kind: Kind) -> impl Iterator<Item = [bool; 3]> {
    (1..if kind == Kind::Type3 { 8 } else { 4 })
        .map(|bits| [bits & 1 != 0, bits & 2 != 0, bits & 4 != 0])
}

#[test]
fn every_type_sign_order_and_subset_matches_the_direct_sum() {
    for problem in variants(&[4, 5], 60) {
        let problem = problem.batched(1, 2);
        subsets(problem.kind).for_each(|tracked| check(&problem, tracked, &device().autodiff()));
    }
}

#[test]
fn every_type_sign_order_and_subset_matches_finite_differences() {
    let widest = *dtypes().last().unwrap();
    for problem in variants(&[4, 5], 20).into_iter().filter(|problem| problem.dtype == widest) {
        let (step, tolerance) =
            if widest == DType::F64 { (2f64.powi(-16), 1e-6) } else { (2f64.powi(-8), 2e-2) };
        let problem = problem.batched(1, 2);
        let along = |input: usize, len: usize| Random::new(input as u64).uniform(len, 0.0, 1.0);
        let loss = |input: usize, step: f64| {
            let mut moved = problem.clone();
            let reals = moved.input_mut(input);
            let direction = along(input, reals.len());
            reals.iter_mut().zip(direction).for_each(|(real, direction)| *real += step * direction);
            dot(&cotangent(&problem), &moved.run().unwrap()).re
        };
        let slopes = [0, 1, 2].map(|input| (loss(input, step) - loss(input, -step)) / (2.0 * step));
        for tracked in subsets(problem.kind) {
            for (input, gradient) in
                by_autodiff(&problem, tracked, &device().autodiff()).into_iter().enumerate()
            {
                let Some(gradient) = gradient else { continue };
                let slope: f64 =
                    gradient.iter().zip(along(input, gradient.len())).map(|(a, b)| a * b).sum();
                assert_within(&[slope], &[slopes[input]], tolerance, (input, tracked, &problem));
            }
        }
    }
}

#[test]
fn in_one_and_three_dimensions_and_on_tiny_grids() {
    for shape in [&[4][..], &[5], &[40], &[1, 8], &[2, 1, 3], &[5, 6, 4]] {
        for problem in Problem::all(shape, 60) {
            check(&problem.batched(1, 4), [true; 3], &device().autodiff());
        }
    }
}

/// At these tolerances a GPU reads every axis's slope from one grid.
#[test]
fn at_loose_tolerances_on_larger_grids() {
    for (shape, tolerance) in [
        (&[45, 28][..], 1e-2),
        (&[45, 28], 1e-4),
        (&[1, 30], 1e-3),
        (&[13, 10, 17], 1e-3),
        (&[3, 4, 2], 1e-2),
    ] {
        for mut problem in Problem::gridded(shape, 2 * 150) {
            problem.points.sets = 2;
            check(&problem.batched(2, 3).within(tolerance), [true; 3], &device().autodiff());
        }
    }
}

/// The slopes are tiny beside the values here, which a derivative of the window would not survive.
#[test]
fn of_a_field_with_low_modes_only() {
    for tolerance in [1e-3, 1e-5] {
        let mut problem =
            Problem::random(Kind::Type2, DType::F32, &[120, 100], 40).within(tolerance);
        for (mode, value) in problem.values.iter_mut().enumerate() {
            *value *= f64::from((mode / 100).abs_diff(60) + (mode % 100).abs_diff(50) <= 1);
        }
        check(&problem, [false, true, false], &device().autodiff());
    }
}

#[test]
fn summed_over_several_slabs() {
    let base = Problem::random(Kind::Type1, DType::F32, &[600, 500], 3).within(1e-3);
    let vectors = 24;
    let (values, points, _) = base.tensors();
    let points = points.autodiff().require_grad();
    let modes: Tensor<5> = Plan::new(points.clone(), &base.shape, base.options())
        .unwrap()
        .type1(values.expand([1, vectors, 3, 2]))
        .unwrap();
    let upstream = complex_tensor::<5>(&cotangent(&base), &[1, 1, 600, 500], DType::F32);
    let gradient = points.grad(&(modes * upstream).sum().backward()).unwrap() / vectors as f64;
    assert_within(&reals(gradient), &by_the_direct_sum(&base, &cotangent(&base))[1], 1e-3, base);
}

/// Only then do vectors share a cube on a GPU. The last cube is short of one.
#[test]
fn in_a_batch_that_fills_a_device() {
    for shape in [&[9][..], &[4, 3]] {
        for problem in Problem::gridded(shape, 700) {
            let problem = problem.within(1e-3).batched(1, 1001);
            problem.check();
            check(&problem, [true; 3], &device().autodiff());
        }
    }
}

#[test]
fn with_one_mode_the_points_have_no_gradient() {
    for problem in Problem::gridded(&[1], 10) {
        let [_, by_points, _] = by_autodiff(&problem, [true, true, false], &device().autodiff());
        assert_eq!(by_points.unwrap(), [0.0; 10]);
    }
}

#[test]
fn at_points_on_grid_nodes() {
    for problem in Problem::gridded(&[4, 4], 1) {
        let nodes = (0..32).map(|index| {
            rounded(TAU * f64::from([index / 8, index / 2 % 4][index as usize % 2]) / 4.0)
        });
        check(&problem.batched(1, 4).at(nodes.collect()), [true; 3], &device().autodiff());
    }
}

#[test]
fn shared_inputs_sum_over_the_batch_and_those_per_item_do_not() {
    for mut problem in Problem::all(&[4, 5], 3 * 30) {
        for sets in [[3, 1], [1, 3], [3, 3]] {
            [problem.points.sets, problem.targets.sets] = sets;
            check(&problem.clone().batched(3, 2), [true; 3], &device().autodiff());
        }
    }
}

#[test]
fn under_gradient_checkpointing() {
    for problem in Problem::all(&[4, 5], 60) {
        check(&problem.batched(1, 2), [true; 3], &device().autodiff().gradient_checkpointing());
    }
}

#[test]
fn with_nothing_to_sum_gradients_are_zero() {
    for problem in Problem::all(&[4, 5], 20) {
        for problem in [problem.clone().at(Vec::new()), problem.batched(1, 0)] {
            check(&problem, [true; 3], &device().autodiff());
        }
    }
}

#[test]
fn broadcast_values_and_a_broadcast_upstream_gradient() {
    let mut problem = Problem::random(Kind::Type2, DType::F32, &[7], 3 * 20);
    problem.points.sets = 3;
    let modes = complex_tensor::<2>(&problem.values, &[7], DType::F32).autodiff().require_grad();
    let plan = Plan::new(problem.tensors().1, &[7], Options::new()).unwrap();
    let gradients = plan.type2::<2, 3>(modes.clone()).unwrap().sum().backward();

    let ones = [C::new(1.0, 1.0); 60];
    let exact = cube_nufft::direct::type1(
        &problem.points.coordinates,
        &ones,
        &[7],
        Sign::Plus,
        Order::Centered,
    );
    assert_within(&complexes(modes.grad(&gradients).unwrap()), &exact.unwrap(), 1e-5, problem);
}

#[test]
fn new_points_between_forward_and_backward_do_not_disturb_it() {
    let problem = Problem::random(Kind::Type1, DType::F32, &[7], 50);
    let (values, points, _) = problem.tensors();
    let points = points.autodiff().require_grad();
    let plan = Plan::new(points.clone(), &[7], Options::new()).unwrap();
    let output: Tensor<4> = plan.type1(values.clone()).unwrap();
    let other: Tensor<4> =
        plan.with_points(points.clone().detach() * 0.5).unwrap().type1(values).unwrap();
    drop((plan, other));

    let gradients =
        (output * complex_tensor(&cotangent(&problem), &[1, 1, 7], DType::F32)).sum().backward();
    assert_within(
        &reals(points.grad(&gradients).unwrap()),
        &by_the_direct_sum(&problem, &cotangent(&problem))[1],
        1e-5,
        problem,
    );
}
