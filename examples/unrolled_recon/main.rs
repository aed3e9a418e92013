//! Trains an unrolled network to reconstruct undersampled multi-coil radial MRI, with SENSE in its
//! data-consistency layers.

#[path = "../common/architecture.rs"]
mod architecture;
mod baselines;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/fitting.rs"]
mod fitting;
mod network;
#[path = "../common/simulation/mod.rs"]
mod simulation;
#[path = "../common/timing.rs"]
mod timing;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use burn::module::Module;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Distribution, Tensor};
use clap::Parser;
use cube_nufft::burn::{LeastSquares, Operator, Plan};
use cube_nufft::operators::density_weights;
use cube_nufft::trajectory;

use architecture::Training;
use common::output;
use fitting::{progress_bar, schedule};
use network::Network;
use simulation::{Simulation, on_host};

/// Trains an unrolled MRI network, and compares it with the density-weighted adjoint and CG-SENSE.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    scan: simulation::Settings,
    #[command(flatten)]
    training: Training,
    /// Times a training step on one batch, and saves that batch, instead of training.
    #[arg(long, conflicts_with = "steps")]
    time: bool,
    #[command(flatten)]
    common: common::Common,
}

struct Scanner {
    points: Tensor<2>,
    sense: Operator,
    density: Tensor<1>,
}

impl Scanner {
    fn problem(&self, kspace: &Tensor<4>) -> Result<LeastSquares> {
        Ok(LeastSquares::weighted(&self.sense, kspace.clone(), self.density.clone())?)
    }

    /// The gradient step that suits the largest eigenvalue of the normal operator.
    fn step_size(&self, size: usize) -> Result<f64> {
        let start =
            Tensor::<4>::random([1, size, size, 2], Distribution::Default, &self.points.device());
        let largest: Tensor<1> =
            self.sense.weighted_normal(self.density.clone())?.norm(start, 10)?;
        Ok(1.0 / largest.into_scalar::<f64>())
    }
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(common::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let (common, size) = (&arguments.common, arguments.scan.size);
    let (device, device_name) = common.start()?;
    let mut simulation = Simulation::new(&arguments.scan, &device)?;
    let spokes = arguments.training.spokes(size);
    let points = simulation::points(&trajectory::golden_angle(spokes, 2 * size)?, &device);
    let plan = Plan::new(points.clone(), &[size, size], simulation::OPTIONS)?;
    let sense = Operator::sense(&plan, simulation.maps.clone())?;
    let scanner = Scanner { points, sense, density: density_weights(&plan, 20)? };
    let truth = simulation.held_out();
    let kspace = simulation.measure_held_out(&scanner.sense)?;

    let training = device.clone().autodiff();
    let network = match &arguments.training.weights {
        Some(path) => {
            Network::load(path, &training).with_context(|| format!("reading {}", path.display()))?
        }
        None => Network::new(arguments.training.architecture, scanner.step_size(size)?, &training)?,
    };
    if arguments.time {
        return time_step(arguments, network, &scanner, &mut simulation);
    }
    let start = Instant::now();
    let network = train(arguments, network, &scanner, &mut simulation)?;
    let training_seconds = start.elapsed().as_secs_f64();
    let weights = common.out.join("weights.safetensors");
    network.valid().save(&weights)?;

    // What is judged is what was saved.
    let problem = scanner.problem(&kspace)?;
    let reconstructed = Network::load(&weights, &device)?.forward(&problem)?;
    let scans = &simulation.scans;
    let (cg_sense, cg_settings) =
        baselines::tuned_cg_sense(scans, &scanner.sense, &scanner.density, &kspace, &truth)?;
    common.save_arrays("reconstruction.safetensors", [("images", reconstructed.to_data())])?;
    let (truth, cg_sense, reconstructed) =
        (on_host(&truth)?, on_host(&cg_sense)?, on_host(&reconstructed)?);
    let adjoint = scans.best_scaled(&on_host(&problem.back_projection()?)?, &truth);
    let picture = common.out.join("truth_adjoint_cg_network.png");
    scans.save_side_by_side(&picture, &[&truth, &adjoint, &cg_sense, &reconstructed])?;
    common.save_metrics(&serde_json::json!({
        "psnr_adjoint": scans.psnr(&adjoint, &truth),
        "psnr_cg_sense": scans.psnr(&cg_sense, &truth),
        "psnr_network": scans.psnr(&reconstructed, &truth),
        "cg_sense": cg_settings,
        "images": scans.description(),
        "device": device_name,
        "size": size,
        "coils": arguments.scan.coils,
        "spokes": spokes,
        "steps": arguments.training.steps,
        "training_seconds": training_seconds,
    }))
}

/// Adam on the mean absolute error: `descend(network, its output, truth, rate)` returns the loss.
fn descent() -> impl FnMut(&mut Network, Tensor<4>, Tensor<4>, f64) -> Tensor<1> {
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    move |network, output, truth, rate| {
        let loss = (output - truth).abs().mean();
        let gradients = GradientsParams::from_grads(loss.backward(), network);
        *network = optimizer.step(rate, network.clone(), gradients);
        loss
    }
}

fn train(
    arguments: &Arguments,
    mut network: Network,
    scanner: &Scanner,
    simulation: &mut Simulation,
) -> Result<Network> {
    let (steps, mut descend) = (arguments.training.steps, descent());
    let progress = progress_bar(steps)?;
    for step in 1..=steps {
        let truth = simulation.draw();
        let kspace = simulation.measure(&scanner.sense, truth.clone())?;
        let output = network.forward(&scanner.problem(&kspace)?)?;
        let rate = arguments.training.learning_rate * schedule(step, steps);
        let loss = descend(&mut network, output, truth, rate);
        arguments.training.watch(step, &progress, || Ok(loss.into_scalar()))?;
    }
    progress.finish_and_clear();
    Ok(network)
}

/// Times a whole step, and one of the convolutions alone. It saves what another framework needs to
/// run the same network on the same batch.
fn time_step(
    arguments: &Arguments,
    network: Network,
    scanner: &Scanner,
    simulation: &mut Simulation,
) -> Result<()> {
    let (common, truth) = (&arguments.common, simulation.draw());
    let kspace = simulation.measure(&scanner.sense, truth.clone())?;
    let time = |mut network: Network, forward: &dyn Fn(&Network) -> Result<Tensor<4>>| {
        let mut descend = descent();
        let milliseconds = timing::median_ms(
            || Ok(truth.device().sync()?),
            || {
                let output = forward(&network)?;
                let rate = arguments.training.learning_rate * schedule(1, 1);
                Ok(descend(&mut network, output, truth.clone(), rate))
            },
        );
        milliseconds.map(|milliseconds| (milliseconds, network))
    };
    let (step_ms, network) = time(network, &|it| it.forward(&scanner.problem(&kspace)?))?;
    let output = network.valid().forward(&scanner.problem(&kspace)?)?;
    network.valid().save(&common.out.join("weights.safetensors"))?;
    // Tracked, as the first data-consistency layer's output is.
    let input = || output.clone().autodiff().require_grad();
    let (convolutions_ms, _) = time(network, &|it| Ok(it.convolutions_alone(input())))?;

    let arrays = [
        ("points", scanner.points.to_data()),
        ("density", scanner.density.to_data()),
        ("maps", simulation.maps.to_data()),
        ("kspace", kspace.into_data()),
        ("truth", truth.into_data()),
        ("output", output.into_data()),
    ];
    common.save_arrays("batch.safetensors", arrays)?;
    common.save_metrics(
        &serde_json::json!({ "step_ms": step_ms, "convolutions_ms": convolutions_ms }),
    )
}
