//! Layouts, dtypes, devices and variables as candle has them.

use candle_core::{D, DType, Device, Module, Tensor, Var};
use cube_nufft::candle::nn::Nufft;
use cube_nufft::candle::{Gridder, Plan, fft};
use cube_nufft::{FftOptions, Options, Order, Sign};

use super::*;
use crate::errors::assert_names;
use crate::harness::{Random, assert_within, dot, dtypes};

/// The same elements after `count` others in one buffer.
fn offset(tensor: &Tensor, count: usize) -> Tensor {
    let flat = tensor.flatten_all().unwrap();
    let longer = Tensor::cat(&[&flat.narrow(0, 0, count).unwrap(), &flat], 0).unwrap();
    longer.narrow(0, count, tensor.elem_count()).unwrap().reshape(tensor.shape()).unwrap()
}

#[test]
fn strided_and_offset_inputs_read_like_their_copies() {
    let layouts: [fn(&Tensor) -> Tensor; 4] = [
        |it| offset(it, 1),
        |it| offset(it, 6),
        |it| it.t().unwrap().contiguous().unwrap().t().unwrap(),
        |it| {
            Tensor::cat(&[&(it * 3.0).unwrap(), it], D::Minus1)
                .unwrap()
                .narrow(D::Minus1, 2, 2)
                .unwrap()
        },
    ];
    for problem in Problem::all(&[6, 5], 50) {
        let problem = problem.batched(2, 3);
        for (index, layout) in layouts.iter().enumerate() {
            let found = apply(&problem, &tensors(&problem).each_ref().map(layout)).unwrap();
            assert_within(
                &complexes(&found),
                &problem.exact(),
                problem.tolerance,
                (index, &problem),
            );
        }
    }
}

#[test]
fn one_image_serves_every_item_and_collects_their_gradients() {
    let mut problem = Problem::random(Kind::Type2, dtypes()[0], &[7], 3 * 20);
    problem.points.sets = 3;
    let [modes, points, _] = tensors(&problem);
    let modes = leaf(modes.reshape((7, 2)).unwrap(), true);
    let samples = Plan::new(&points, &[7], Options::new()).unwrap().type2(&modes).unwrap();
    let gradients = samples.sum_all().unwrap().backward().unwrap();
    let (points, ones) = (&problem.points.coordinates, [C::new(1.0, 1.0); 60]);
    let exact =
        cube_nufft::direct::type1(points, &ones, &[7], Sign::Plus, Order::Centered).unwrap();
    assert_within(&complexes(gradients.get(&modes).unwrap()), &exact, 1e-5, problem);
}

#[test]
fn the_fft_is_the_dft_and_its_gradient_the_adjoint() {
    let (shape, mut random) = ([3, 19, 6], Random::new(16));
    let (values, cotangent) = (random.complex(342), random.complex(342));
    for dtype in dtypes() {
        let input = leaf(tensor(bytemuck::cast_slice(&values), &[3, 19, 6, 2], dtype), true);
        let spectrum = fft(&input, &[1, 2], FftOptions::new()).unwrap();
        let gradients =
            weighted_sum(&spectrum, bytemuck::cast_slice(&cotangent)).backward().unwrap();
        let exact = |values, sign| crate::fft::dft(values, &shape, &[1, 2], sign, Order::Fft);
        let tolerance = crate::fft::tolerance(dtype);
        assert_within(&complexes(&spectrum), &exact(&values, Sign::Minus), tolerance, dtype);
        let found = complexes(gradients.get(&input).unwrap());
        assert_within(&found, &exact(&cotangent, Sign::Plus), tolerance, dtype);
    }
}

#[test]
fn gridding_is_adjoint_and_has_a_gradient_by_points() {
    let problem = Problem::random(Kind::Type1, dtypes()[1], &[20, 18], 30);
    let grid = Random::new(2).complex(360);
    let spread = |problem: &Problem, points: &Tensor| {
        let gridder = Gridder::new(points, &[20, 18], Options::new()).unwrap();
        let spread = gridder.spread(&tensors(problem)[0]).unwrap();
        (gridder, weighted_sum(&spread, bytemuck::cast_slice(&grid)))
    };
    let points = leaf(tensors(&problem)[1].clone(), true);
    let (gridder, sum) = spread(&problem, &points);
    let read =
        gridder.interpolate(&tensor(bytemuck::cast_slice(&grid), &[20, 18, 2], problem.dtype));
    assert_within(
        &reals(&sum),
        &[dot(&problem.values, &complexes(&read.unwrap())).re],
        1e-10,
        "adjoint",
    );

    let moved = |step: f64| reals(&spread(&problem, &(&points + step).unwrap()).1)[0];
    let slope: f64 = reals(sum.backward().unwrap().get(&points).unwrap()).iter().sum();
    assert_within(&[slope], &[(moved(1e-5) - moved(-1e-5)) / 2e-5], 1e-5, "slope");
}

#[test]
fn a_layer_follows_its_variable() {
    let mut problem = Problem::random(Kind::Type2, dtypes()[0], &[6, 5], 20);
    let [modes, points, _] = tensors(&problem);
    let points = Var::from_tensor(&points).unwrap();
    let layer = Nufft::new(&points, &[6, 5], Options::new()).unwrap();
    problem.points.coordinates.reverse();
    points.set(&tensors(&problem)[1]).unwrap();
    assert_within(&complexes(&layer.forward(&modes).unwrap()), &problem.exact(), 1e-5, problem);
}

#[test]
fn wrong_dtypes_and_devices() {
    let zeros = |dtype, device| Tensor::zeros((10, 2), dtype, device).unwrap();
    let plan = Plan::new(&zeros(DType::F32, device()), &[4, 6], Options::new()).unwrap();
    for dtype in [DType::F16, DType::U32] {
        let other = zeros(dtype, device());
        assert_names(Plan::new(&other, &[4, 6], Options::new()), &["f32 or f64", dtype.as_str()]);
        assert_names(fft(&other, &[0], FftOptions::new()), &["f32 or f64", dtype.as_str()]);
        assert_names(plan.type1(&other), &["f32", dtype.as_str()]);
    }
    assert_names(plan.with_points(&zeros(DType::F64, device())), &["f32", "f64"]);
    let scalar = Tensor::new(1f32, device()).unwrap();
    assert_names(Plan::new(&scalar, &[4], Options::new()), &["[M, 1]", "[]"]);
    assert_names(cube_nufft::candle::type2(&scalar, &scalar, Options::new()), &["modes", "[]"]);
    assert_names(fft(&scalar, &[], FftOptions::new()), &["[.., 2]", "[]"]);

    let outcome = plan.type1(&zeros(DType::F32, &Device::Cpu));
    if device().is_cpu() {
        assert!(outcome.is_ok())
    } else {
        assert_names(outcome, &["Cuda", "Cpu"])
    }
}
