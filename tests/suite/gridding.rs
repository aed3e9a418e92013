//! Spreading and interpolation on their own, against sums over their window.

use std::f64::consts::TAU;

use burn::tensor::{DType, Tensor};
use cube_nufft::burn::{Gridder, fft};
use cube_nufft::{FftOptions, Options, Order, Sign, Window, direct};

use crate::harness::*;

const SHAPE: [usize; 3] = [17, 16, 35];

fn weight(window: Window, point: &[f64], cell: usize) -> f64 {
    let along = |axis: usize| {
        let len = SHAPE[axis] as f64;
        let index = cell / SHAPE[axis + 1..].iter().product::<usize>() % SHAPE[axis];
        window
            .value((index as f64 - point[axis] * len / TAU + len / 2.0).rem_euclid(len) - len / 2.0)
    };
    (0..3).map(along).product()
}

fn interpolated(window: Window, points: &[f64], grid: &[C]) -> Vec<C> {
    let at = |point: &[f64]| {
        grid.iter().enumerate().map(|(cell, value)| value * weight(window, point, cell)).sum()
    };
    points.chunks(3).map(at).collect()
}

#[test]
fn both_ops_and_their_gradients_follow_the_window() {
    let mut random = Random::new(12);
    let (points, values, grid) =
        (random.angles(3 * 40), random.complex(40), random.complex(SHAPE.iter().product()));
    for dtype in dtypes() {
        let tolerance = default_tolerance(dtype);
        for spreads in [true, false] {
            let tracked = tensor::<2>(&points, &[40, 3], dtype).autodiff().require_grad();
            let samples = complex_tensor::<2>(&values, &[40], dtype).autodiff().require_grad();
            let cells = complex_tensor::<4>(&grid, &SHAPE, dtype).autodiff().require_grad();
            let gridder = Gridder::new(tracked.clone(), &SHAPE, Options::new()).unwrap();
            let window = gridder.window();
            // The same bilinear form either way, so its gradients are the two ops.
            let form = if spreads {
                (gridder.spread::<2, 4>(samples.clone()).unwrap() * cells.clone()).sum()
            } else {
                (gridder.interpolate::<4, 2>(cells.clone()).unwrap() * samples.clone()).sum()
            };
            let gradients = form.backward();

            let spread = |cell| {
                points
                    .chunks(3)
                    .zip(&values)
                    .map(|(point, value)| value * weight(window, point, cell))
                    .sum()
            };
            let spread: Vec<C> = (0..grid.len()).map(spread).collect();
            assert_within(&complexes(cells.grad(&gradients).unwrap()), &spread, tolerance, dtype);
            assert_within(
                &complexes(samples.grad(&gradients).unwrap()),
                &interpolated(window, &points, &grid),
                tolerance,
                dtype,
            );

            let slope = |index: usize| {
                let moved = |step: f64| {
                    let mut point = points[index / 3 * 3..][..3].to_vec();
                    point[index % 3] += step;
                    (values[index / 3].conj() * interpolated(window, &point, &grid)[0]).re
                };
                (moved(1e-6) - moved(-1e-6)) / 2e-6
            };
            let slopes: Vec<_> = (0..points.len()).map(slope).collect();
            assert_within(
                &reals(tracked.grad(&gradients).unwrap()),
                &slopes,
                tolerance.max(1e-8),
                dtype,
            );
        }
    }
}

#[test]
fn spreading_an_fft_and_the_spectrum_make_a_type_1() {
    let mut random = Random::new(13);
    let (points, values) = (random.angles(200), random.complex(200));
    let gridder =
        Gridder::new(tensor::<2>(&points, &[200, 1], DType::F32), &[66], Options::new()).unwrap();
    let grid: Tensor<2> = gridder.spread(complex_tensor::<2>(&values, &[200], DType::F32)).unwrap();
    let spectrum = complexes(fft(grid, &[0], FftOptions::new().sign(Sign::Plus)).unwrap());
    let mode = |k: i32| {
        spectrum[k.rem_euclid(66) as usize]
            / gridder.window().spectrum(TAU * f64::from(k) / 66.0).unwrap()
    };
    let exact = direct::type1(&points, &values, &[33], Sign::Plus, Order::Centered).unwrap();
    assert_within(&(-16..=16).map(mode).collect::<Vec<_>>(), &exact, 1e-5, "type 1");
}
