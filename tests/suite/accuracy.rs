//! Types 1 and 2 meet their tolerance.

use std::f64::consts::FRAC_PI_2;

use burn::tensor::{DType, Tensor};
use cube_nufft::burn::Plan;
use cube_nufft::{Options, Order, Sign, direct};
use itertools::iproduct;
use rand::RngExt;

use crate::harness::*;

fn sweep(shape: &[usize], count: usize) {
    for problem in Problem::gridded(shape, count) {
        let tolerances: &[f64] = match problem.dtype {
            DType::F32 => &[1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6],
            _ => &[1e-3, 1e-7, 1e-10, 1e-12],
        };
        for &tolerance in tolerances {
            problem.clone().within(tolerance).check();
        }
    }
}

#[test]
fn every_tolerance_in_1d() {
    sweep(&[301], 2500);
}

#[test]
fn every_tolerance_in_2d() {
    sweep(&[45, 28], 1500);
}

#[test]
fn every_tolerance_in_3d() {
    sweep(&[13, 10, 17], 700);
}

#[test]
fn odd_prime_and_tiny_grids() {
    let shapes: [&[usize]; 9] =
        [&[1], &[2], &[5], &[97], &[5, 4], &[1, 8], &[37, 1], &[2, 1, 3], &[1, 1, 1]];
    for shape in shapes {
        // A batch, as a few outputs can be small by chance.
        Problem::gridded(shape, 40).into_iter().for_each(|problem| problem.batched(1, 24).check());
    }
}

#[test]
fn both_signs_and_orders() {
    for problem in Problem::gridded(&[4, 5], 60) {
        for (sign, order) in [Sign::Plus, Sign::Minus]
            .into_iter()
            .flat_map(|s| [(s, Order::Centered), (s, Order::Fft)])
        {
            Problem { sign, order, ..problem.clone() }.check();
        }
    }
}

#[test]
fn seeded_random_problems() {
    let mut random = Random::new(1).0;
    for _ in 0..16 {
        let dims = random.random_range(1..=3);
        let shape: Vec<usize> =
            (0..dims).map(|_| random.random_range(1..[900, 50, 14][dims - 1])).collect();
        let dtype = dtypes()[random.random_range(0..dtypes().len())];
        let tolerance =
            10f64.powf(-random.random_range(1.0..if dtype == DType::F32 { 6.0 } else { 12.0 }));
        let kind = [Kind::Type1, Kind::Type2, Kind::Type3][random.random_range(0..3)];
        let problem = Problem::random(kind, dtype, &shape, random.random_range(30..900));
        let deterministic = random.random();
        Problem { deterministic, ..problem }
            .batched(1, random.random_range(3..6))
            .within(tolerance)
            .check();
    }
}

#[test]
fn types_1_and_2_are_adjoint() {
    for dtype in dtypes() {
        let mut random = Random::new(2);
        let (samples, modes) = (random.complex(300), random.complex(9 * 12));
        // Far looser than the identity must hold.
        let options = Options::new().tolerance(1e-2).unitary(true);
        let plan = Plan::new(tensor::<2>(&random.angles(600), &[300, 2], dtype), &[9, 12], options)
            .unwrap();
        let forward: Tensor<2> = plan.type2(complex_tensor::<3>(&modes, &[9, 12], dtype)).unwrap();
        let adjoint: Tensor<3> = plan.type1(complex_tensor::<2>(&samples, &[300], dtype)).unwrap();
        assert_within(
            &[dot(&samples, &complexes(forward))],
            &[dot(&complexes(adjoint), &modes)],
            5e-5,
            dtype,
        );
    }
}

#[test]
fn unitary_scaling_divides_by_the_root_of_the_modes() {
    let problem = Problem::random(Kind::Type1, DType::F32, &[9, 12], 100);
    let (values, points, _) = problem.tensors();
    let modes: Tensor<5> =
        cube_nufft::burn::type1(points, values, &[9, 12], Options::new().unitary(true)).unwrap();
    let exact: Vec<_> = problem.exact().iter().map(|mode| mode / 108f64.sqrt()).collect();
    assert_within(&complexes(modes), &exact, 1e-5, problem);
}

#[test]
fn the_top_mode_alone_meets_the_tolerance() {
    for (top, tolerance) in [(0, 1e-3), (0, 1e-5), (65535, 1e-6)] {
        let mut problem = Problem::random(Kind::Type2, DType::F32, &[65536], 500).within(tolerance);
        problem.values.fill(C::ZERO);
        problem.values[top] = C::ONE;
        let frequency = top as f64 - 32768.0;
        let exact =
            direct::type3(&[frequency], &[C::ONE], &problem.points.coordinates, 1, Sign::Minus)
                .unwrap();
        assert_within(&problem.run().unwrap(), &exact, tolerance, problem);
    }
}

/// Jobs of this size get windows with the least error to spare.
#[test]
fn large_jobs_with_every_point_at_one_offset_or_one_mode_at_the_edge() {
    let dtype = *dtypes().last().unwrap();
    let tolerances: &[f64] = if dtype == DType::F32 { &[1e-3, 1e-4] } else { &[1e-3, 1e-4, 1e-9] };
    for (shape, &tolerance) in iproduct!([&[96, 64][..], &[32, 32, 32]], tolerances) {
        for kind in [Kind::Type1, Kind::Type3] {
            Problem::random(kind, dtype, shape, 4096).within(tolerance).check();
        }
        // Any grid of a multiple of four cells has these points on its cells.
        let mut random = Random::new(3).0;
        let quarters = (0..4096 * shape.len())
            .map(|_| rounded(f64::from(random.random_range(0..4)) * FRAC_PI_2));
        Problem::random(Kind::Type1, dtype, shape, 1)
            .at(quarters.collect())
            .within(tolerance)
            .check();

        let mut edge = Problem::random(Kind::Type2, dtype, shape, 4096).within(tolerance);
        edge.values.fill(C::ZERO);
        let center = shape.iter().fold(0, |index, len| index * len + len / 2);
        edge.values[center - shape[shape.len() - 1] / 2] = C::ONE;
        edge.check();
    }
}

/// In `f64`, these take the tensor cores of a device that has them.
#[test]
fn dense_and_crowded_points_in_3d() {
    let dtype = *dtypes().last().unwrap();
    let crowded = Random::new(4).uniform(3 * 3000, 3.0, 0.3);
    for (kind, deterministic) in [(Kind::Type1, false), (Kind::Type1, true), (Kind::Type2, false)] {
        let problem =
            |count| Problem { deterministic, ..Problem::random(kind, dtype, &[50, 3, 9], count) };
        problem(9000).batched(1, 3).check();
        problem(1).at(crowded.clone()).check();
    }
}

/// Lines this long take several passes on every GPU. No `f64` reaches an `f32` kernel.
#[test]
fn a_million_modes_in_1d() {
    for mut problem in Problem::gridded(&[1_000_000], 12) {
        problem.tolerance = if problem.dtype == DType::F32 { 2e-6 } else { 1e-11 };
        problem.check();
    }
}

#[test]
fn long_lines_along_a_strided_axis() {
    Problem::gridded(&[9001, 3], 30).iter().for_each(Problem::check);
}

/// A GPU leaves out the lines of a large grid that no window reaches, and memory is dirty there.
#[test]
fn points_in_a_few_places_of_a_large_grid() {
    for shape in [&[1000, 900][..], &[90, 100, 80]] {
        // Each item has its own places, and the first one's lie around the ends of the grid.
        let near = |(seed, center)| Random::new(seed).uniform(8 * shape.len(), center, 0.05);
        let points = [(1, 0.0), (2, -3.0), (3, 1.0), (4, 2.0)].map(near).concat();
        for kind in [Kind::Type1, Kind::Type2] {
            let mut problem =
                Problem::random(kind, DType::F32, shape, 16).batched(2, 2).within(1e-4);
            problem.run().unwrap();
            problem.points = Cloud { coordinates: points.clone(), sets: 2 };
            problem.check();
        }
    }
}
