//! The API on slices. Its engine is also that of Burn's CPU device, which the other files test.

use std::f64::consts::TAU;

use burn::tensor::DType;
use cube_nufft::slice::{self, Gridder, Plan, Points, Type3Plan};
use cube_nufft::{Complex, FftOptions, Options, Real, Sign};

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

fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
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
                assert_within(
                    &on_threads(threads, || run(&problem)),
                    &exact,
                    1e-10,
                    (threads, &problem),
                );
            }
        }
    }
}

#[test]
fn sets_that_are_sorted_in_chunks() {
    // Two million values outgrow the cache, while one tile costs little to visit again.
    const REPEATS: usize = 20_000;
    for (kind, shape) in [(Kind::Type1, &[40][..]), (Kind::Type2, &[9, 8]), (Kind::Type3, &[30])] {
        let base = Problem::random(kind, DType::F64, shape, 101);
        let mut problem = base.clone().at(base.points.coordinates.repeat(REPEATS));
        let exact = if kind == Kind::Type2 {
            base.exact().repeat(REPEATS)
        } else {
            problem.values = base.values.repeat(REPEATS);
            base.exact().iter().map(|sum| sum * REPEATS as f64).collect()
        };
        let found = [1, 3].map(|threads| on_threads(threads, || run(&problem)));
        found.iter().for_each(|found| assert_within(found, &exact, 1e-10, &base));
        assert!(on_threads(3, || run(&problem)) == found[1], "{base:?} is not repeatable");
    }
}

#[test]
fn every_width_with_sparse_and_dense_points() {
    for shape in [&[90][..], &[37, 22], &[11, 14, 9]] {
        for (digits, count) in (2..=12).flat_map(|digits| [(digits, 30), (digits, 3000)]) {
            for kind in [Kind::Type1, Kind::Type2] {
                let tolerance = 10f64.powi(-digits);
                let problem = Problem::random(kind, DType::F64, shape, count).within(tolerance);
                assert_within(&run(&problem), &problem.exact(), tolerance, &problem);
            }
        }
    }
}

/// Checks the FFT along the middle axis, where each line is an impulse of its own.
fn check_impulses<T: Real>(shape: [usize; 3], sign: Sign, tolerance: f64) {
    let [_, len, inner] = shape;
    let all = 0..shape.iter().product();
    let impulse = |at: usize| (at / inner / len * inner + at % inner) * 7919 % len + 1;
    let height = |at: usize| C::new(1.0, impulse(at) as f64 % 5.0);
    let real = |x: f64| num_traits::cast::<_, T>(x).unwrap();
    let narrow = |z: C| Complex::new(real(z.re), real(z.im));
    let value = |at| if at / inner % len == impulse(at) % len { height(at) } else { C::ZERO };
    let turn = if sign == Sign::Plus { TAU } else { -TAU } / len as f64;
    let wave = |at| height(at) * C::cis(turn * (at / inner % len * impulse(at) % len) as f64);

    let values: Vec<_> = all.clone().map(value).map(narrow).collect();
    let found = slice::fft(&values, &shape, &[1], FftOptions::new().sign(sign)).unwrap();
    let found: Vec<_> = found.iter().map(|z| C::new(z.re.into(), z.im.into())).collect();
    assert_within(&found, &all.map(wave).collect::<Vec<_>>(), tolerance, (shape, sign));
}

#[test]
fn ffts_of_every_radix_with_full_and_partial_lanes() {
    for len in (2..=66).chain([143, 720, 2002, 4096, 4100, 4200, 19_683]) {
        for (outer, inner) in [(1, 1), (16, 1), (21, 1), (2, 2), (2, 5), (1, 16), (2, 37)] {
            let sign = if (len + outer) % 2 == 0 { Sign::Plus } else { Sign::Minus };
            check_impulses::<f32>([outer, len, inner], sign, 1e-6);
            check_impulses::<f64>([outer, len, inner], sign, 1e-14);
        }
    }
    // Rows of several blocks.
    for inner in 120..300 {
        check_impulses::<f32>([2, 12, inner], Sign::Plus, 1e-6);
        check_impulses::<f64>([2, 12, inner], Sign::Minus, 1e-14);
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
