//! Training by Burn's `Learner`, against the same on one local device.

use burn::data::dataloader::batcher::Batcher;
use burn::module::Module;
use burn::tensor::{DType, Device, Tensor};
use burn::train::{ExecutionStrategy, MultiDeviceOptim};
use cube_nufft::Options;
use cube_nufft::burn::remote::plans_held;
use cube_nufft::burn::{type1, type3};

use crate::harness::*;
use crate::model::*;

const STEPS: usize = 4;
const RATE: f64 = 0.01;
/// Ten times that of the transforms, as changes are differences of parameters in `f32`.
const TOLERANCE: f64 = 1e-4;

fn loss(model: &Model, device: &Device) -> Vec<f64> {
    values(model.loss(Images.batch((0..IMAGES).collect(), device)).unwrap())
}

/// The changes of the parameters, and the loss that is left.
fn outcome(strategy: ExecutionStrategy, batch: usize) -> Vec<Vec<f64>> {
    let device = strategy.main_device().clone();
    let (model, mut outcome) = train(strategy, batch, STEPS, RATE);
    outcome.push(loss(&model, &device));
    outcome
}

#[test]
fn training_on_a_server_matches_a_local_run() {
    let server = Server::start();
    let expected = outcome(ExecutionStrategy::single(local()), IMAGES);
    assert!(expected[3][0] < 0.95 * loss(&Model::new(&local()), &local())[0]);
    let found = outcome(ExecutionStrategy::single(server.device.clone()), IMAGES);
    assert_within(&found, &expected, TOLERANCE);
}

#[test]
fn training_on_two_devices_matches_that_on_one() {
    let (first, second) = (Server::start(), Server::start());
    let expected = outcome(ExecutionStrategy::single(local()), IMAGES);
    for devices in [
        [local(), Device::flex()],
        [local(), first.device.clone()],
        [first.device.clone(), second.device.clone()],
    ] {
        let strategy = ExecutionStrategy::multi(devices.into(), MultiDeviceOptim::OptimMainDevice);
        assert_within(&outcome(strategy, IMAGES / 2), &expected, TOLERANCE);
    }
}

/// One step at a rate of 1 moves each parameter by its gradient.
#[test]
fn gradients_on_two_devices_are_those_on_one() {
    let server = Server::start();
    let (_, expected) = train(ExecutionStrategy::single(local()), IMAGES, 1, 1.0);
    let devices = vec![local(), server.device.clone()];
    for optimiser in [MultiDeviceOptim::OptimMainDevice, MultiDeviceOptim::OptimSharded] {
        let (_, found) =
            train(ExecutionStrategy::multi(devices.clone(), optimiser), IMAGES / 2, 1, 1.0);
        assert_within(&found, &expected, TOLERANCE);
    }
}

#[test]
fn a_layer_keeps_its_tables_on_each_device() {
    let servers = [Server::start(), Server::start()];
    let layer = Model::new(&local()).nufft;
    for server in servers.iter().chain(&servers) {
        layer.clone().fork(&server.device).plan().unwrap();
    }
    let held = || servers.each_ref().map(|server| plans_held(&server.device).unwrap());
    assert_eq!(held(), [1, 1]);
    drop(layer);
    assert_eq!(held(), [0, 0]);
}

/// `ExecutionStrategy::ddp` needs CUDA. It reduces a gradient once it has a part from each of the
/// parameter's listings as a parent, and Burn shows those only in a tensor's `Debug`.
#[test]
fn each_parameter_is_listed_once_for_all_reduce() {
    let leaves = |tensor: Result<Tensor<2>, _>| {
        format!("{:?}", tensor.unwrap().into_dispatch()).matches("is_leaf: true").count()
    };
    let constant = |axes| noise(0, [5, axes], &local().autodiff(), DType::F32);
    let (leaf, options) = (|axes| constant(axes).require_grad(), Options::new());
    assert_eq!(leaves(Ok(leaf(1) + leaf(1))), 2);
    assert_eq!(leaves(type1(leaf(1), constant(2), &[4], options)), 1);
    assert_eq!(leaves(type1(leaf(1), leaf(2), &[4], options)), 2);
    assert_eq!(leaves(type3(leaf(1), leaf(2), leaf(1), options)), 3);
}
