//! Each operator is its dense matrix, and so are its adjoint, normal operator and gradients.

use burn::tensor::{DType, Tensor};
use cube_nufft::burn::{Operator, Plan, fft};
use cube_nufft::operators::Route;
use cube_nufft::{FftOptions, Options, Order, Sign, direct};

use super::scene::Input::*;
use super::scene::*;
use crate::harness::*;

pub fn forward(scene: &Scene, item: usize) -> Vec<C> {
    times(&scene.matrix(item), scene.complexes(Image, item))
}

pub fn adjoint(scene: &Scene, item: usize) -> Vec<C> {
    times(&hermitian(&scene.matrix(item)), scene.complexes(Data, item))
}

pub fn normal(scene: &Scene, item: usize) -> Vec<C> {
    times(&scene.weighted_adjoint(item), &forward(scene, item))
}

fn apply_normal<const I: usize>(tensors: &Tensors, route: Route) -> Tensor<I> {
    let normal = tensors.operator().with_route(route).weighted_normal(tensors.get::<2>(Weights));
    normal.unwrap().forward(tensors.get::<I>(Image)).unwrap()
}

/// `I` and `O` are the ranks of the image and of the data.
fn check<const I: usize, const O: usize>(setup: &Setup, parameters: &[Input]) {
    let (scene, tolerance) = (setup.scene(), setup.tolerance());
    let there = |it: &Tensors| -> Tensor<O> { it.operator().forward(it.get::<I>(Image)).unwrap() };
    let back = |it: &Tensors| -> Tensor<I> { it.operator().adjoint(it.get::<O>(Data)).unwrap() };
    let tensors = scene.tensors(&[]);
    let (samples, image) = (complexes(there(&tensors)), complexes(back(&tensors)));
    assert_within(&samples, &scene.each_item(forward), tolerance, setup);
    assert_within(&image, &scene.each_item(adjoint), tolerance, setup);

    let [x, y] = [Image, Data].map(|input| bytemuck::cast_slice(&scene.values[input as usize]));
    let scale = (dot(&samples, &samples) * dot(y, y)).re.sqrt();
    // A GPU spreads in fixed point, with as many bits as the tolerance needs.
    let rounding = tolerance / 10.0;
    assert!((dot(y, &samples) - dot(&image, x)).norm() < rounding * scale, "{setup:?}");

    scene.check_gradients(&[&[Image], parameters].concat(), 3.0, there, forward);
    scene.check_gradients(&[&[Data], parameters].concat(), 3.0, back, adjoint);
}

fn check_normal<const I: usize>(setup: &Setup, routes: &[Route]) {
    let scene = setup.scene();
    for &route in routes {
        let found = complexes(apply_normal::<I>(&scene.tensors(&[]), route));
        assert_within(&found, &scene.each_item(normal), setup.tolerance(), (route, setup));
    }
}

const ROUTES: [Route; 2] = [Route::Pair, Route::Toeplitz];

#[test]
fn sense_with_shared_and_per_item_maps_and_points() {
    for dtype in dtypes() {
        for (items, per_item) in [(2, true), (2, false), (1, false)] {
            check::<4, 4>(
                &Setup { dtype, items, per_item, ..Setup::new(&[6, 5]) },
                &[Points, Maps],
            );
        }
    }
}

/// A GPU takes these in another order.
#[test]
fn several_items_share_many_maps() {
    let setup = Setup { items: 3, coils: 8, per_item: false, ..Setup::new(&[6, 5]) };
    check::<4, 4>(&setup, &[]);
    check_normal::<4>(&setup, &ROUTES);
}

#[test]
fn any_subset_of_image_maps_and_points_may_be_tracked() {
    let scene = Setup::new(&[6, 5]).scene();
    for subset in
        [&[Image][..], &[Maps], &[Points], &[Image, Maps], &[Image, Points], &[Maps, Points]]
    {
        let result =
            |it: &Tensors| -> Tensor<4> { it.operator().forward(it.get::<4>(Image)).unwrap() };
        scene.check_gradients(subset, 3.0, result, forward);
    }
}

#[test]
fn the_normal_operator_needs_no_fitted_factor() {
    for (unitary, order, sign) in
        [(true, Order::Centered, Sign::Minus), (false, Order::Fft, Sign::Plus)]
    {
        for per_item in [true, false] {
            check_normal::<4>(
                &Setup { unitary, order, sign, per_item, ..Setup::new(&[6, 5]) },
                &ROUTES,
            );
        }
    }
    let dtype = *dtypes().last().unwrap();
    check_normal::<4>(&Setup { dtype, ..Setup::new(&[6, 5]) }, &ROUTES);
}

#[test]
fn the_normal_operator_on_odd_and_tiny_grids() {
    let setup = |shape: &[usize], order| Setup { order, ..Setup::new(shape) };
    check_normal::<3>(&setup(&[5], Order::Fft), &ROUTES);
    check_normal::<3>(&setup(&[1], Order::Centered), &ROUTES);
    check_normal::<4>(&setup(&[1, 8], Order::Fft), &ROUTES);
    check_normal::<5>(&setup(&[2, 1, 3], Order::Centered), &ROUTES);
}

#[test]
fn the_normal_operator_has_every_gradient_on_both_routes() {
    for items in [1, 2] {
        let scene = Setup { items, ..Setup::new(&[6, 5]) }.scene();
        for route in ROUTES {
            for tracked in [
                &[Image][..],
                &[Image, Maps],
                &[Points],
                &[Weights],
                &[Image, Maps, Points, Weights],
            ] {
                scene.check_gradients(tracked, 3.0, |it| apply_normal::<4>(it, route), normal);
            }
        }
    }
}

#[test]
fn the_plain_nufft_keeps_batch_axes_and_spreads_one_image_over_items() {
    let scene = Setup { unitary: false, ..Setup::new(&[6, 5]) }.scene();
    let tensors = scene.tensors(&[]);
    let images = tensors.get::<5>(Maps).narrow(0, 0, 1);
    let exact = scene.each_item(|scene, item| {
        let points = scene.reals(Points, item);
        let pair = |image| {
            let samples = direct::type2(points, image, &[6, 5], Sign::Minus, Order::Centered);
            direct::type1(points, &samples.unwrap(), &[6, 5], Sign::Plus, Order::Centered).unwrap()
        };
        scene.complexes(Maps, 0).chunks(30).flat_map(pair).collect()
    });
    for route in ROUTES {
        let normal = Operator::nufft(&tensors.plan()).with_route(route).normal().unwrap();
        let found: Tensor<5> = normal.forward(images.clone()).unwrap();
        assert_within(&complexes(found), &exact, 1e-5, route);
    }
}

#[test]
fn stack_of_stars_with_missing_partitions() {
    let stack = Setup { partitions: Some(vec![1, -2, 0]), ..Setup::new(&[5, 6, 5]) };
    check::<5, 5>(&stack, &[Points, Maps]);
    check_normal::<5>(&stack, &ROUTES);
    check_normal::<5>(
        &Setup { unitary: false, order: Order::Fft, sign: Sign::Plus, ..stack },
        &ROUTES,
    );
}

#[test]
fn off_resonance_is_the_exact_phase_and_has_a_gradient_by_the_field() {
    let setup = Setup { off_resonance: true, ..Setup::new(&[6, 5]) };
    check::<4, 4>(&setup, &[Points, Maps, Field]);
    check_normal::<4>(&setup, &[Route::Cheaper]);

    // Where a learned field starts: one segment would give its value, but not its slope.
    let mut scene = setup.scene();
    scene.values[Field as usize].fill(0.0);
    let result = |it: &Tensors| -> Tensor<4> { it.operator().forward(it.get::<4>(Image)).unwrap() };
    scene.check_gradients(&[Field], 3.0, result, forward);
}

#[test]
fn a_subspace_sums_its_basis_functions() {
    let setup = Setup { subspace: true, ..Setup::new(&[6, 5]) };
    check::<5, 4>(&setup, &[Points, Maps, Basis]);
    check_normal::<5>(&Setup { off_resonance: true, ..setup }, &[Route::Cheaper]);
}

#[test]
fn compositions_of_diagonals_functions_and_adjoints() {
    let scene = Setup::new(&[6, 5]).scene();
    let options = FftOptions::new().unitary(true);
    let fourier = Operator::from_functions(
        move |image: Tensor<4>| fft(image, &[1, 2], options),
        move |spectrum: Tensor<4>| fft(spectrum, &[1, 2], options.sign(Sign::Plus)),
    );
    // The first coil's map, then a unitary transform and its inverse, then SENSE.
    let composed = |it: &Tensors| {
        let factors: Tensor<4> = it.get::<5>(Maps).narrow(1, 0, 1).squeeze_dim(1);
        let diagonal = Operator::diagonal(factors).unwrap();
        diagonal.then(&fourier).then(&fourier.hermitian()).then(&it.operator())
    };
    let exact = |scene: &Scene, item| {
        let map = scene.complexes(Maps, item);
        let image = scene.complexes(Image, item).iter().zip(map).map(|(x, factor)| x * factor);
        let samples = times(&scene.matrix(item), &Vec::from_iter(image));
        let image = times(&scene.weighted_adjoint(item), &samples);
        Vec::from_iter(image.iter().zip(map).map(|(x, factor)| x * factor.conj()))
    };
    for route in ROUTES {
        let result = |it: &Tensors| -> Tensor<4> {
            let normal = composed(it).with_route(route).weighted_normal(it.get::<2>(Weights));
            normal.unwrap().forward(it.get::<4>(Image)).unwrap()
        };
        assert_within(
            &complexes(result(&scene.tensors(&[]))),
            &scene.each_item(exact),
            1e-5,
            route,
        );
        scene.check_gradients(&[Image, Maps], 3.0, result, exact);
    }
}

#[test]
fn no_points_and_no_items_give_zeros_with_zero_gradients() {
    for (items, count) in [(2, 0), (0, COUNT)] {
        let points = tensor::<2>(&Random::new(1).angles(2 * count), &[count, 2], DType::F32);
        let plan = Plan::new(points, &[6, 5], Options::new().unitary(true)).unwrap();
        for route in ROUTES {
            let maps = Tensor::<5>::ones([1, COILS, 6, 5, 2], &device()).autodiff().require_grad();
            let normal = Operator::sense(&plan, maps.clone()).unwrap().with_route(route).normal();
            let image = Tensor::<4>::ones([items, 6, 5, 2], &device());
            let result: Tensor<4> = normal.unwrap().forward(image).unwrap();
            assert_eq!(reals(result.clone()), vec![0.0; items * 60]);
            assert_eq!(reals(maps.grad(&result.backward()).unwrap()), [0.0; COILS * 60]);
        }
    }
}
