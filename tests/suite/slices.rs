//! The API on slices. Its engine is also that of Burn's CPU device, which the other files test.

use burn::tensor::DType;
use cube_nufft::slice::{self, Gridder, Plan, Points, Type3Plan};
use cube_nufft::{Complex, FftOptions, Options};

use crate::errors::assert_names;
use crate::harness::*;

fn run(problem: &Problem) -> Vec<C> {
    let points = Points::new(&problem.points.coordinates, &problem.cloud_shape(&problem.points));
    let targets = Points::new(&problem.targets.coordinates, &problem.cloud_shape(&problem.targets));
    let Problem { values, shape, .. } = problem;
    match problem.kind {
        Kind::Type1 => slice::type1(points, values, shape, problem.options()),
        Kind::Type2 => slice::type2(points, values, shape, problem.options()),
        Kind::Type3 => slice::type3(points, values, targets, problem.options()),
    }
    .unwrap()
}

#[test]
fn every_type_with_points_per_item() {
    for kind in [Kind::Type1, Kind::Type2, Kind::Type3] {
        let mut problem = Problem::random(kind, DType::F64, &[12, 9], 3 * 80);
        problem.points.sets = 3;
        let problem = problem.batched(3, 2);
        assert_within(&run(&problem), &problem.exact(), 1e-10, problem);
    }
}

#[test]
fn any_number_of_threads() {
    for (shape, count) in [(&[1500][..], 40_000), (&[70, 9], 30_000), (&[14, 5, 6], 6_000)] {
        for kind in [Kind::Type1, Kind::Type2] {
            let base = Problem::random(kind, DType::F64, shape, count / 100).batched(1, 3);
            let mut problem = base.clone().at(base.points.coordinates.repeat(100));
            let repeated = |values: &[C]| {
                values.chunks(count / 100).flat_map(|vector| vector.repeat(100)).collect::<Vec<_>>()
            };
            let exact = if kind == Kind::Type1 {
                problem.values = repeated(&base.values);
                base.exact().iter().map(|mode| mode * 100.0).collect()
            } else {
                repeated(&base.exact())
            };
            for threads in [1, 3, 16] {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                assert_within(&pool.install(|| run(&problem)), &exact, 1e-10, (threads, &problem));
            }
        }
    }
}

#[test]
fn plans_take_new_points_and_have_adjoints() {
    let (first, second) = ([[0.1], [2.0], [-1.0]], vec![[0.5], [3.0]]);
    let mut random = Random::new(17);
    let (samples, other) = (random.complex(2), random.complex(20));
    let plan = Plan::new(&first, &[20], Options::new()).unwrap().with_points(&second).unwrap();
    let gridder =
        Gridder::new(&first, &[20], Options::new()).unwrap().with_points(&second).unwrap();
    let targets: Vec<_> = (0..20).map(|k| [f64::from(k) - 10.0]).collect();
    let type3 = Type3Plan::new(&first, &targets, Options::new())
        .unwrap()
        .with_points(&second, &targets)
        .unwrap();
    assert_within(
        &type3.type3(&samples).unwrap(),
        &plan.type1(&samples).unwrap(),
        2e-10,
        "integer targets",
    );
    for (forward, adjoint) in [
        (plan.type1(&samples), plan.type2(&other)),
        (gridder.spread(&samples), gridder.interpolate(&other)),
        (type3.type3(&samples), type3.adjoint(&other)),
    ] {
        assert_within(
            &[dot(&other, &forward.unwrap())],
            &[dot(&adjoint.unwrap(), &samples)],
            1e-12,
            "adjoint",
        );
    }
}

#[test]
fn bad_slices() {
    let one = Complex::new(1.0f32, 0.0);
    let plan = Plan::new(&[[0.1f32], [2.0], [-1.0]], &[4], Options::new()).unwrap();
    assert_names(plan.type1(&[one; 4]), &["multiple of 3", "4"]);
    assert_names(plan.with_points(Points::new(&[0.0; 5], &[2, 3, 1])), &["6", "5"]);
    assert_names(
        plan.with_points(Points::new(&[0.0; 6], &[2, 3, 1])).unwrap().type2(&[one; 4]),
        &["multiple of 8", "4"],
    );
    assert_names(plan.with_points(&[[0.0], [f32::INFINITY]]), &["inf", "point 1"]);
    assert_names(slice::fft(&[one; 5], &[2, 3], &[0], FftOptions::new()), &["[2, 3]", "5"]);
}
