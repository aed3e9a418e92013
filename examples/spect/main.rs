//! Simulates a noisy SPECT scan of a torso, and reconstructs it by OSEM and by a learned unrolled step.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/fitting.rs"]
mod fitting;
mod network;
mod phantom;

use std::f64::consts::TAU;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use burn::module::Module;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Tensor, TensorData};
use clap::Parser;
use cube_nufft::burn::{Osem, Spect};
use cube_nufft::tomography::{Camera, Collimator};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Poisson;

use fitting::{progress_bar, schedule, within};
use network::Network;

/// In centimetres, as are all lengths.
const FIELD_OF_VIEW: f64 = 40.0;
/// A high-resolution collimator: about 7.5 mm at half maximum, 10 cm from its face.
const COLLIMATOR: Collimator = Collimator::linear(0.02, 0.08).with_intrinsic(0.15);
const LEARNING_RATE: f64 = 5e-3;

/// Reconstructs a simulated SPECT scan by OSEM, and trains a network that improves on it.
#[derive(Parser)]
struct Arguments {
    /// Voxels across the field of view.
    #[arg(long, default_value_t = 48, value_parser = within(8, 256))]
    size: usize,
    #[arg(long, default_value_t = 12, value_parser = within(1, 256))]
    slices: usize,
    #[arg(long, default_value_t = 48, value_parser = within(1, 720))]
    views: usize,
    /// How far the camera passes from the axis at the body's front, in cm. At its sides it is 5 cm more.
    #[arg(long, default_value_t = 15.0, allow_negative_numbers = true)]
    radius: f64,
    /// The expected counts of the whole scan.
    #[arg(long, default_value_t = 1e6, allow_negative_numbers = true)]
    counts: f64,
    #[arg(long, default_value_t = 6)]
    subsets: usize,
    /// Passes of OSEM over all subsets.
    #[arg(long, default_value_t = 4)]
    iterations: usize,
    /// Training steps, each on a new torso.
    #[arg(long, default_value_t = 150)]
    steps: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    common: common::Common,
}

/// Volumes are `[1, size, size, slices]`.
struct Scan {
    activity: Tensor<4>,
    attenuation: Tensor<4>,
    counts: Tensor<4>,
    osem: Osem,
    estimate: Tensor<4>,
}

impl Scan {
    fn simulate(
        arguments: &Arguments,
        spect: &Spect,
        device: &Device,
        random: &mut StdRng,
    ) -> Result<Self> {
        let Arguments { size, slices, .. } = *arguments;
        let volume = |values| {
            Tensor::<4>::from_data(TensorData::new(values, [1, size, size, slices]), device)
        };
        let [activity, attenuation] = phantom::torso(size, slices, random).map(volume);
        let spect = spect.with_attenuation(attenuation.clone())?;
        let expected: Tensor<4> = spect.project(activity.clone())?;
        let dose = arguments.counts / expected.clone().sum().into_scalar::<f64>();

        let means = (expected.clone() * dose).try_into_data()?;
        // A bin that expects nothing has no Poisson distribution.
        let draw = |mean: f32| Poisson::new(mean).map_or(0.0, |poisson| random.sample(poisson));
        let counts = Tensor::from_data(
            TensorData::new(means.iter().map(draw).collect(), expected.dims()),
            device,
        );
        let osem = Osem::new(&spect, counts.clone(), arguments.subsets)?;
        Ok(Self {
            activity: activity * dose,
            attenuation,
            counts,
            estimate: osem.solve(arguments.iterations)?,
            osem,
        })
    }

    /// The square of the relative error.
    fn loss(&self, estimate: Tensor<4>) -> Tensor<1> {
        (estimate - self.activity.clone()).powi_scalar(2).sum()
            / self.activity.clone().powi_scalar(2).sum()
    }

    fn improved(
        &self,
        network: &Network,
        subsets: usize,
        estimate: Tensor<4>,
    ) -> Result<Tensor<4>> {
        network.forward(&self.osem, subsets, estimate, &self.attenuation)
    }
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(common::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { size, slices, views, radius, subsets, steps, ref common, .. } = *arguments;
    ensure!(
        (1.0..=1e12).contains(&arguments.counts),
        "--counts: expected 1 to 1e12, got {}",
        arguments.counts
    );
    let (device, device_name) = common.start()?;
    device.seed(arguments.seed);
    let angles = Vec::from_iter((0..views).map(|view| TAU * view as f64 / views as f64));
    let radii = Vec::from_iter(angles.iter().map(|angle| radius + 5.0 * angle.sin().powi(2)));
    let camera =
        Camera::new(&angles, &radii, [FIELD_OF_VIEW / size as f64; 2]).collimator(COLLIMATOR);
    let spect = Spect::new(&camera, Tensor::<4>::zeros([1, size, size, slices], &device))?;
    let mut random = StdRng::seed_from_u64(arguments.seed);
    let held_out = Scan::simulate(arguments, &spect, &device, &mut random)?;

    let (mut network, mut optimizer) =
        (Network::new(&device.clone().autodiff()), AdamConfig::new().init());
    let progress = progress_bar(steps)?;
    for step in 1..=steps {
        let scan = Scan::simulate(arguments, &spect, &device, &mut random)?;
        let loss = scan.loss(scan.improved(&network, subsets, scan.estimate.clone().autodiff())?);
        let gradients = GradientsParams::from_grads(loss.backward(), &network);
        network = optimizer.step(LEARNING_RATE * schedule(step, steps), network, gradients);
        progress.inc(1);
    }
    progress.finish_and_clear();

    let learned = held_out.improved(&network.valid(), subsets, held_out.estimate.clone())?;
    let middle = |volume: &Tensor<4>| {
        volume.clone().narrow(3, slices / 2, 1).flatten::<3>(2, 3).squeeze_dim::<2>(0)
    };
    let brightest = |volume: &Tensor<4>| volume.clone().max().into_scalar::<f32>();
    let volumes = [&held_out.activity, &held_out.estimate, &learned].map(middle);
    common.save_picture(
        "truth_osem_network.png",
        Tensor::cat(volumes.into(), 1),
        brightest(&held_out.activity),
    )?;
    common.save_picture(
        "attenuation.png",
        middle(&held_out.attenuation),
        brightest(&held_out.attenuation),
    )?;
    common.save_picture("sinogram.png", middle(&held_out.counts), brightest(&held_out.counts))?;
    let error = |estimate| held_out.loss(estimate).into_scalar::<f64>().sqrt();
    common.save_metrics(&serde_json::json!({
        "relative_error": error(learned),
        "relative_error_osem": error(held_out.estimate.clone()),
        "counts": held_out.counts.clone().sum().into_scalar::<f64>(),
        "device": device_name,
        "steps": steps,
    }))
}
