//! SENSE across the device under test and the CPU, against the dense matrix of the whole.

use burn::tensor::{Device, Tensor};
use cube_nufft::burn::{LeastSquares, Operator, Plan};
use cube_nufft::operators::{Route, Split};
use cube_nufft::solve::Cg;

use super::matrices::{adjoint, forward};
use super::scene::Input::*;
use super::scene::*;
use crate::errors::assert_names;
use crate::harness::*;

fn split(tensors: &Tensors, split: Split) -> Operator {
    let (points, maps) = (tensors.get::<3>(Points), tensors.get::<5>(Maps));
    let parts = [(device(), 0, 1), (Device::flex(), 1, 2)].map(|(device, start, len)| {
        let (points, maps) = match split {
            Split::Coils => (points.clone(), maps.clone().narrow(1, start, len)),
            Split::Points => {
                (points.clone().narrow(1, start * COUNT / 3, len * COUNT / 3), maps.clone())
            }
        };
        let plan = Plan::new(points.to_device(&device), &[6, 5], Setup::new(&[6, 5]).options());
        (plan.unwrap(), maps.to_device(&device))
    });
    Operator::split_sense(split, parts).unwrap()
}

#[test]
fn results_and_gradients_are_those_of_the_whole() {
    let scene = Setup::new(&[6, 5]).scene();
    for (by, route) in [(Split::Coils, Route::Toeplitz), (Split::Points, Route::Pair)] {
        let there =
            |it: &Tensors| -> Tensor<4> { split(it, by).forward(it.get::<4>(Image)).unwrap() };
        let back =
            |it: &Tensors| -> Tensor<4> { split(it, by).adjoint(it.get::<4>(Data)).unwrap() };
        let solved = |it: &Tensors| -> Tensor<4> {
            let problem = LeastSquares::weighted(
                &split(it, by).with_route(route),
                it.get::<4>(Data),
                it.get::<2>(Weights),
            );
            problem
                .unwrap()
                .solve_near(it.get::<4>(Image), it.get::<1>(Regulariser), Cg::new(30))
                .unwrap()
        };
        let plain = scene.tensors(&[]);
        assert_within(&complexes(there(&plain)), &scene.each_item(forward), 1e-5, by);
        assert_within(&complexes(back(&plain)), &scene.each_item(adjoint), 1e-5, by);
        assert_within(&complexes(solved(&plain)), &scene.each_item(Scene::minimiser), 1e-5, by);
        scene.check_gradients(&[Image, Points, Maps], 3.0, there, forward);
        scene.check_gradients(&[Data, Points, Maps], 3.0, back, adjoint);
        scene.check_gradients(&[Image, Data, Maps, Weights], 10.0, solved, Scene::minimiser);
    }
}

#[test]
fn parts_and_samples_that_do_not_go_together() {
    let tensors = Setup::new(&[6, 5]).scene().tensors(&[]);
    let (plan, maps) = (tensors.plan(), tensors.get::<5>(Maps));
    let parts = [(plan.clone(), maps.clone()), (plan, maps.narrow(1, 0, 2))];
    assert_names(
        Operator::split_sense(Split::Points, parts.clone()),
        &["parts", "coils or points"],
    );
    assert_names(Operator::split_sense(Split::Coils, parts[..0].to_vec()), &["at least one"]);
    let five_coils = Operator::split_sense(Split::Coils, parts).unwrap();
    assert_names(
        five_coils.adjoint::<_, Tensor<4>>(tensors.get::<4>(Data)),
        &["5 along axis 1", "[2, 3, 24, 2]"],
    );
}
