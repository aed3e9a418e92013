//! Nothing carries over from one call, plan or thread to another.

use burn::tensor::{DType, Tensor};
use cube_nufft::Options;
use cube_nufft::burn::{Operator, Plan};
use cube_nufft::operators::Route;

use crate::gradients::by_autodiff;
use crate::harness::*;

#[test]
fn dirty_memory_does_not_show() {
    for deterministic in [false, true] {
        let problem =
            Problem { deterministic, ..Problem::random(Kind::Type1, DType::F32, &[70, 50], 1) };
        let (values, points, _) = problem.tensors();
        let plan = Plan::new(points, &[70, 50], problem.options()).unwrap();
        let dirty = plan
            .with_points(tensor::<2>(&Random::new(18).angles(4000), &[2000, 2], DType::F32))
            .unwrap();
        let spoilt: Tensor<3> =
            dirty.type1(tensor::<2>(&[f64::NAN; 4000], &[2000, 2], DType::F32)).unwrap();
        assert!(reals(spoilt).iter().all(|value| value.is_nan()));
        for size in 6..20 {
            drop(tensor::<1>(&vec![f64::NAN; 1 << size], &[1 << size], DType::F32));
        }
        assert_within(
            &complexes(plan.type1::<4, 5>(values).unwrap()),
            &problem.exact(),
            1e-5,
            problem,
        );
    }
}

#[test]
fn threads_share_a_plan_and_inputs_stay_as_they_were() {
    let base = Problem::random(Kind::Type1, DType::F32, &[20, 16], 500);
    let (_, points, _) = base.tensors();
    let plan = Plan::new(points.clone(), &[20, 16], Options::new()).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (plan, problem) =
                (&plan, Problem { values: Random::new(thread).complex(500), ..base.clone() });
            scope.spawn(move || {
                let (values, exact) = (problem.tensors().0, problem.exact());
                for _ in 0..5 {
                    assert_within(
                        &complexes(plan.type1::<4, 5>(values.clone()).unwrap()),
                        &exact,
                        1e-5,
                        thread,
                    );
                }
                assert_eq!(complexes(values), problem.values);
            });
        }
    });
    assert_eq!(reals(points), base.points.coordinates);
}

#[test]
fn dtypes_alternate() {
    for _ in 0..2 {
        Problem::all(&[20, 16], 100).iter().for_each(Problem::check);
    }
}

#[test]
fn new_points_of_any_count_reuse_a_plan() {
    let base = Problem::random(Kind::Type1, DType::F32, &[20, 16], 0);
    let mut plan = Plan::new(base.tensors().1, &[20, 16], Options::new()).unwrap();
    for count in [300, 1, 0, 20_000, 77] {
        let problem = base.clone().at(Random::new(count as u64).angles(2 * count));
        let (values, points, _) = problem.tensors();
        plan = plan.with_points(points).unwrap();
        assert_within(
            &complexes(plan.type1::<4, 5>(values).unwrap()),
            &problem.exact(),
            1e-5,
            problem,
        );
    }
}

#[test]
fn deterministic_results_and_gradients_repeat_bit_for_bit() {
    let points = Random::new(19)
        .complex(100_000)
        .iter()
        .flat_map(|z| [0.25 * z.re, 0.25 * z.im])
        .collect::<Vec<_>>();
    for kind in [Kind::Type1, Kind::Type2, Kind::Type3] {
        let problem =
            Problem::random(kind, DType::F32, &[48, 40], 4000).batched(1, 2).at(points.clone());
        let problem = Problem { deterministic: true, ..problem };
        let run = || {
            (
                problem.run().unwrap(),
                by_autodiff(&problem, [true, true, kind == Kind::Type3], &device().autodiff()),
            )
        };
        let first = run();
        assert!((1..10).all(|_| run() == first), "{problem:?}");
    }
}

/// In `f64`, these take the tensor cores of a device that has them.
#[test]
fn deterministic_spreading_of_dense_points_in_3d_repeats_bit_for_bit() {
    let problem = Problem::random(Kind::Type1, *dtypes().last().unwrap(), &[50, 3, 9], 9000);
    let problem = Problem { deterministic: true, ..problem };
    let first = problem.run().unwrap();
    assert!((1..4).all(|_| problem.run().unwrap() == first));
}

#[test]
fn deterministic_sums_over_coils_repeat_bit_for_bit() {
    let mut random = Random::new(23);
    let points = tensor::<2>(&random.angles(2 * 500), &[500, 2], DType::F32);
    let maps = complex_tensor::<5>(&random.complex(24 * 400), &[1, 24, 20, 20], DType::F32);
    let image = complex_tensor::<4>(&random.complex(400), &[1, 20, 20], DType::F32);
    let plan = Plan::new(points, &[20, 20], Options::new().deterministic(true)).unwrap();
    for route in [Route::Pair, Route::Toeplitz] {
        let normal =
            Operator::sense(&plan, maps.clone()).unwrap().with_route(route).normal().unwrap();
        let run = || reals::<4>(normal.forward(image.clone()).unwrap());
        let first = run();
        assert!((1..10).all(|_| run() == first), "{route:?}");
    }
}
