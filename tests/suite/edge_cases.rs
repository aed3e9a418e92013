//! Points and values that other libraries have got wrong.

use std::assert_matches;
use std::f64::consts::{PI, TAU};

use burn::tensor::DType;
use cube_nufft::{Error, direct};

use crate::harness::*;

/// `coordinates`, as `dtype` stores them.
fn stored(coordinates: impl IntoIterator<Item = f64>, dtype: DType) -> Vec<f64> {
    coordinates.into_iter().map(|x| if dtype == DType::F32 { rounded(x) } else { x }).collect()
}

#[test]
fn clustered_points_on_3d_grids_of_many_sizes() {
    let sizes = if on_cpu() { (28..=68).step_by(1) } else { (28..=68).step_by(8) };
    for size in sizes {
        for kind in [Kind::Type1, Kind::Type2] {
            let points = Random::new(3).uniform(3 * 8, 0.0, 0.1);
            Problem::random(kind, DType::F32, &[size; 3], 1).at(points).within(1e-4).check();
        }
    }
}

#[test]
fn points_on_nodes_and_half_cells() {
    for problem in Problem::gridded(&[4, 4], 1) {
        for cells in [4, 16, 24] {
            let node = |index: usize| TAU * (index % cells) as f64 / cells as f64;
            let nodes = (0..cells * cells).flat_map(|index| [node(index / cells), node(index)]);
            problem.clone().batched(1, 4).at(stored(nodes, problem.dtype)).check();
        }
    }
}

#[test]
fn points_at_the_seam() {
    for len in [3, 16, 50, 127, 1000] {
        for problem in Problem::gridded(&[len], 1) {
            let ulp = if problem.dtype == DType::F32 { 2f64.powi(-22) } else { 2f64.powi(-51) };
            let near = |x: f64| (-2..=2).map(move |steps| x + ulp * f64::from(steps));
            let points =
                near(PI).chain(near(-PI)).chain(near(TAU)).chain([-1e-30, 1e-30, 0.0, -0.0, 1e-42]);
            problem.clone().batched(1, 8).at(stored(points, problem.dtype)).check();
        }
    }
}

#[test]
fn points_far_outside_the_period() {
    for problem in Problem::gridded(&[33, 8], 1) {
        let huge = if problem.dtype == DType::F32 { 3e38 } else { 1e300 };
        let points = [0.3 + 2000.0 * PI, -1e30, 1e30, 7.0, -huge, 123_456.789, 1e9, huge];
        problem.clone().batched(1, 8).at(stored(points, problem.dtype)).check();
    }
}

#[test]
fn units_are_never_guessed() {
    let alone =
        Problem::random(Kind::Type2, DType::F32, &[16], 1).batched(1, 8).at(vec![rounded(0.4)]);
    let beside = alone.clone().at(vec![rounded(0.4), 3.0]).run().unwrap();
    let first: Vec<_> = beside.into_iter().step_by(2).collect();
    assert_within(&first, &alone.exact(), 1e-5, "beside another");
    alone.check();
}

/// Asserts that each output is non-finite if the exact one is, and right otherwise.
fn check_non_finite(problem: &Problem) {
    let (found, exact) = (problem.run().unwrap(), problem.exact());
    assert!(exact.iter().any(|value| !value.is_finite()));
    let agree = |(found, exact): (&C, &C)| found.is_finite() == exact.is_finite();
    assert!(found.iter().zip(&exact).all(agree), "{problem:?}");
    let finite =
        |values: Vec<C>| values.into_iter().filter(|value| value.is_finite()).collect::<Vec<_>>();
    assert_within(&finite(found), &finite(exact), problem.tolerance, problem);
}

#[test]
fn non_finite_values_spoil_their_own_vector_only() {
    for problem in Problem::all(&[12, 9], 200) {
        let problem = problem.batched(1, 4);
        for bad in [C::new(f64::NAN, 0.0), C::new(1.0, f64::INFINITY)] {
            let mut spoilt = problem.clone();
            spoilt.values[problem.lens()[0] + 17] = bad;
            check_non_finite(&spoilt);
        }
        problem.check_each();
    }
}

#[test]
fn non_finite_points_are_an_error_on_the_host_and_nan_on_a_device() {
    for mut problem in Problem::all(&[12, 9], 2 * 100) {
        problem.points.sets = 2;
        let problem = problem.batched(2, 2);
        for bad in [f64::NAN, f64::NEG_INFINITY] {
            let mut cases = vec![problem.clone()];
            cases[0].points.coordinates[2 * 30 + 1] = bad;
            if problem.kind == Kind::Type3 {
                cases.push(problem.clone());
                cases[1].targets.coordinates[2 * 30 + 1] = bad;
            }
            for spoilt in cases {
                if on_cpu() {
                    assert_matches!(spoilt.run(), Err(Error::NonFinite { index: 30, axis: 1, .. }));
                } else {
                    check_non_finite(&spoilt);
                }
            }
        }
        problem.check_each();
    }
}

#[test]
fn each_vector_keeps_its_own_magnitude() {
    for problem in Problem::all(&[12, 9], 400) {
        let extreme = if problem.dtype == DType::F32 { 100 } else { 900 };
        let mut problem = problem.batched(1, 4);
        let len = problem.lens()[0];
        for (vector, exponent) in problem.values.chunks_mut(len).zip([extreme, -extreme, 0, 66]) {
            vector.iter_mut().for_each(|value| *value *= 2f64.powi(exponent));
        }
        problem.check_each();
    }
}

#[test]
fn decades_of_range_within_a_tile() {
    for shape in [&[16, 16][..], &[6, 6, 6]] {
        for dtype in dtypes() {
            for deterministic in [false, true] {
                let problem =
                    Problem { deterministic, ..Problem::random(Kind::Type1, dtype, shape, 6000) };
                let mut problem = problem.batched(1, 2);
                let (spiked, ranging) = problem.values.split_at_mut(6000);
                spiked[77] *= 4096.0;
                for (value, exponent) in ranging.iter_mut().zip(Random::new(4).complex(6000)) {
                    *value *= (8.0 * exponent.re).round().exp2();
                }
                problem.check_each();
            }
        }
    }
}

#[test]
fn a_million_points_in_one_spot() {
    const COUNT: usize = 1_000_000;
    let spot = [rounded(0.7), rounded(-1.9)];
    for dtype in dtypes() {
        for deterministic in [false, true] {
            let mut problem =
                Problem::random(Kind::Type1, dtype, &[20, 16], 1).at(spot.repeat(COUNT));
            problem.deterministic = deterministic;
            problem.values.fill(C::ONE);
            let exact = direct::type1(
                &spot,
                &[C::from(COUNT as f64)],
                &[20, 16],
                problem.sign,
                problem.order,
            );
            assert_within(&problem.run().unwrap(), &exact.unwrap(), problem.tolerance, problem);
        }
    }
}

#[test]
fn millions_of_points_are_sorted_in_chunks() {
    let base = Problem::random(Kind::Type2, DType::F32, &[20, 16], 1000);
    let many = base.clone().at(base.points.coordinates.repeat(3300));
    assert_within(&many.run().unwrap(), &base.exact().repeat(3300), 1e-5, &many);

    let mut items = base.clone().batched(2, 3);
    items.points.sets = 2;
    let repeated =
        |halves: &[f64]| halves.chunks(1000).flat_map(|half| half.repeat(2000)).collect();
    let exact: Vec<_> = items.exact().chunks(500).flat_map(|vector| vector.repeat(2000)).collect();
    items.points.coordinates = repeated(&items.points.coordinates);
    assert_within(&items.run().unwrap(), &exact, 1e-5, items);

    let base = Problem { kind: Kind::Type1, ..base }.batched(1, 1);
    let exact: Vec<_> = base.exact().iter().map(|mode| mode * 3300.0).collect();
    for deterministic in [false, true] {
        let many = Problem {
            kind: Kind::Type1,
            deterministic,
            values: base.values.repeat(3300),
            ..many.clone()
        };
        assert_within(&many.run().unwrap(), &exact, 1e-5, many);
    }
}
