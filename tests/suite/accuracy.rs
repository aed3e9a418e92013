//! Types 1 and 2 meet their tolerance.

use burn::tensor::{DType, Tensor};
use cube_nufft::burn::Plan;
use cube_nufft::{Options, Order, Sign, direct};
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
