//! Density weights and coil maps.

use std::f64::consts::{PI, TAU};

use burn::tensor::{DType, Tensor};
use cube_nufft::burn::{Operator, Plan};
use cube_nufft::operators::{Calibration, Route, coil_maps, density_weights};
use cube_nufft::{Options, Order, Sign, direct, trajectory};

use crate::harness::*;

const SIZE: usize = 32;
const SPOKES: usize = 52;

fn plan(points: &[[f64; 2]], shape: &[usize], unitary: bool) -> Plan {
    let points = tensor::<2>(points.as_flattened(), &[points.len(), 2], DType::F32);
    Plan::new(points, shape, Options::new().unitary(unitary)).unwrap()
}

#[test]
fn weights_make_a_cartesian_scan_the_identity() {
    let node = |at: usize| [TAU * (at / 5) as f64 / 6.0, TAU * (at % 5) as f64 / 5.0];
    let image = Random::new(1).complex(30);
    // Measuring everything twice must halve the weights.
    for (unitary, count) in [(true, 30), (false, 30), (true, 60)] {
        let plan = plan(&Vec::from_iter((0..count).map(node)), &[6, 5], unitary);
        let weights: Tensor<1> = density_weights(&plan, 10).unwrap();
        let normal =
            Operator::nufft(&plan).with_route(Route::Pair).weighted_normal(weights).unwrap();
        let found: Tensor<4> =
            normal.forward(complex_tensor::<4>(&image, &[1, 6, 5], DType::F32)).unwrap();
        assert_within(&complexes(found), &image, 1e-3, (unitary, count));
    }
}

#[test]
fn radial_weights_are_the_areas_of_their_samples() {
    let points = trajectory::radial(SPOKES, 2 * SIZE).unwrap();
    let weights = reals::<1>(density_weights(&plan(&points, &[SIZE; 2], true), 20).unwrap());
    let radius = |[x, y]: [f64; 2]| x.hypot(y) * SIZE as f64 / TAU;
    let away_from_the_ends = |(point, _): &(&[f64; 2], f64)| (3.0..10.0).contains(&radius(**point));
    let with_area = |(&point, weight)| (weight, radius(point) * PI / SPOKES as f64 / 2.0);
    let (found, areas): (Vec<_>, Vec<_>) =
        points.iter().zip(weights).filter(away_from_the_ends).map(with_area).unzip();
    assert_within(&found, &areas, 0.02, "areas");
}

#[test]
fn coil_maps_are_recovered_inside_the_object_and_zero_far_outside() {
    let points = trajectory::radial(SPOKES, 2 * SIZE).unwrap();
    let place =
        |pixel: usize| C::new((pixel / SIZE) as f64 - 16.0, (pixel % SIZE) as f64 - 16.0) / 16.0;
    let sensitivity = |coil: usize, pixel: usize| {
        let toward = (place(pixel) * C::cis(coil as f64 * 2.0)).re;
        C::from_polar(1.0 + 0.5 * toward, coil as f64 + 0.5 * toward)
    };
    let scan = |coil: usize| {
        let seen =
            |pixel| sensitivity(coil, pixel) * if place(pixel).norm() < 0.6 { 1e20 } else { 0.0 };
        let image = Vec::from_iter((0..SIZE * SIZE).map(seen));
        direct::type2(points.as_flattened(), &image, &[SIZE; 2], Sign::Minus, Order::Centered)
            .unwrap()
    };
    let samples = Vec::from_iter((0..3).flat_map(scan));
    let samples = complex_tensor::<4>(&samples, &[1, 3, points.len()], DType::F32);
    let calibration = Calibration::new().width(20).threshold(0.1);
    let maps =
        complexes::<5>(coil_maps(&plan(&points, &[SIZE; 2], true), samples, calibration).unwrap());
    for pixel in 0..SIZE * SIZE {
        let found = [0, 1, 2].map(|coil| maps[coil * SIZE * SIZE + pixel]);
        let exact = [0, 1, 2].map(|coil| sensitivity(coil, pixel));
        if place(pixel).norm() < 0.5 {
            assert_within(
                &found,
                &exact.map(|map| map / dot(&exact, &exact).re.sqrt()),
                0.02,
                pixel,
            );
        } else if place(pixel).norm() > 0.9 {
            assert_eq!(found, [C::ZERO; 3]);
        }
    }
}
