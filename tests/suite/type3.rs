//! Type 3 meets its tolerance wherever its points and targets lie.

use std::assert_matches;

use burn::tensor::{DType, Tensor};
use cube_nufft::burn::Type3Plan;
use cube_nufft::{Error, Options, Sign};

use crate::harness::*;

fn between(dtype: DType, dims: usize, points: Vec<f64>, targets: Vec<f64>) -> Problem {
    let targets = Cloud { coordinates: targets, sets: 1 };
    Problem { targets, ..Problem::random(Kind::Type3, dtype, &vec![1; dims], 1) }
        .batched(1, 16)
        .at(points)
}

#[test]
fn every_tolerance_dimension_and_sign() {
    for shape in [&[500][..], &[30, 21], &[7, 9, 5]] {
        for dtype in dtypes() {
            let tolerances =
                if dtype == DType::F32 { [1e-2, 1e-4, 1e-6] } else { [1e-6, 1e-9, 1e-12] };
            for (tolerance, sign) in
                tolerances.into_iter().zip([Sign::Plus, Sign::Minus, Sign::Plus])
            {
                Problem { sign, ..Problem::random(Kind::Type3, dtype, shape, 600) }
                    .within(tolerance)
                    .check();
            }
        }
    }
}

#[test]
fn sets_with_no_extent() {
    let mut random = Random::new(5);
    let (many, one) = (random.uniform(2 * 50, 1.0, 4.0), vec![2.5, -40.0]);
    let flat: Vec<_> = many.chunks(2).flat_map(|point| [point[0], 7.0]).collect();
    let cases = [
        (&one, &many),
        (&many, &one),
        (&one, &one),
        (&one.repeat(30), &one.repeat(20)),
        (&flat, &many),
        (&many, &flat),
    ];
    for dtype in dtypes() {
        for (points, targets) in cases {
            between(dtype, 2, points.clone(), targets.clone()).check();
        }
    }
}

#[test]
fn sets_in_the_corners_of_their_boxes() {
    let corners = |size: f64| {
        (0..24)
            .map(|index| if (index / 3) >> (index % 3) & 1 == 1 { size } else { -size })
            .collect()
    };
    for tolerance in [1e-3, 1e-5] {
        between(DType::F32, 3, corners(3.0), corners(12.25)).within(tolerance).check();
    }
}

/// The second window's error is largest, against the result, at the edge of a short band.
#[test]
fn few_modes_with_both_sets_at_their_edges() {
    let edges = |seed, size: f64| -> Vec<_> {
        let near = |u: &f64| rounded(size * u.signum() * (1.0 - 0.03 * u.abs()));
        Random::new(seed).uniform(60, 0.0, 1.0).iter().map(near).collect()
    };
    let dtype = *dtypes().last().unwrap();
    for half_width in [3.0, 20.0, 28.0] {
        between(dtype, 1, edges(1, 3.0), edges(2, half_width)).check();
    }
}

/// Centred at the origin, these boxes would need `10^13` cells.
#[test]
fn the_cost_does_not_depend_on_the_centres() {
    let mut random = Random::new(6);
    for dtype in dtypes() {
        between(dtype, 2, random.uniform(2 * 200, 1e4, 1.0), random.uniform(2 * 150, -500.0, 20.0))
            .check();
    }
}

#[test]
fn items_may_lie_far_apart() {
    let mut random = Random::new(7);
    let points = [random.uniform(2 * 80, 1e5, 1.0), random.uniform(2 * 80, -1e5, 2.0)].concat();
    let mut problem = between(DType::F32, 2, points, random.uniform(2 * 60, 0.0, 10.0));
    problem.points.sets = 2;
    problem.batched(2, 2).check_each();
}

#[test]
fn a_huge_extent_is_refused() {
    for size in [1e6, 1e30] {
        let far = [[size; 3], [-size; 3]].concat();
        let outcome = between(DType::F32, 3, far.clone(), far).run();
        assert_matches!(outcome, Err(Error::TooLarge { .. }));
    }
}

#[test]
fn the_adjoint_swaps_the_sets_and_the_sign() {
    for dtype in dtypes() {
        let forward = Problem::random(Kind::Type3, dtype, &[20, 14], 300);
        let (points, targets) = (forward.targets.clone(), forward.points.clone());
        let swapped =
            Problem { points, targets, sign: Sign::Minus, ..forward.clone() }.batched(1, 2);
        let (values, targets, points) = swapped.tensors();
        let found: Tensor<4> =
            Type3Plan::new(points, targets, Options::new()).unwrap().adjoint(values).unwrap();
        assert_within(&complexes(found), &swapped.exact(), swapped.tolerance, swapped);
    }
}

#[test]
fn new_points_may_be_wider_narrower_or_elsewhere() {
    let mut random = Random::new(8);
    let mut plan: Option<Type3Plan> = None;
    for (center, half_width) in [(0.0, 3.0), (50.0, 2.9), (0.0, 9.0), (-7.0, 0.1)] {
        let problem = between(
            DType::F32,
            2,
            random.uniform(2 * 90, center, half_width),
            random.uniform(2 * 70, 1.0, 8.0),
        );
        let (values, points, targets) = problem.tensors();
        let renewed = match &plan {
            Some(plan) => plan.with_points(points, targets),
            None => Type3Plan::new(points, targets, Options::new()),
        };
        let found: Tensor<4> = plan.insert(renewed.unwrap()).type3(values).unwrap();
        assert_within(&complexes(found), &problem.exact(), 1e-5, (center, half_width));
    }
}
