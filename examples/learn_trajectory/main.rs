//! Learns where to sample: bends radial spokes, within a scanner's gradient and slew limits, so that
//! CG-SENSE reconstructs better. Gradients reach the points through the scan and through the solver.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/fitting.rs"]
mod fitting;
mod limits;
#[path = "../common/simulation/mod.rs"]
mod simulation;

use std::f64::consts::PI;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use burn::module::Module;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Tensor};
use clap::Parser;
use cube_nufft::burn::nn::Nufft;
use cube_nufft::burn::{Gridder, LeastSquares, Operator};
use cube_nufft::solve::Cg;
use cube_nufft::{Options, trajectory};

use common::output;
use fitting::{not_negative, progress_bar, schedule, within};
use limits::{Hardware, Limits};
use simulation::Simulation;

const REGULARISERS: [f64; 5] = [1e-3, 3e-3, 1e-2, 3e-2, 1e-1];
/// Of the projection after each step. What they leave over the limits is removed at the end.
const SWEEPS: usize = 100;
const PLOT_SIZE: usize = 512;

/// Optimises a k-space trajectory for CG-SENSE, starting from radial spokes.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    scan: simulation::Settings,
    /// Each has twice as many samples as the size. By default an eighth of the size.
    #[arg(long, value_parser = within(1, 4096))]
    shots: Option<usize>,
    #[arg(long, default_value_t = 150)]
    steps: usize,
    /// About how far a point moves in one step, in Nyquist cells.
    #[arg(long, default_value_t = 0.2, value_parser = not_negative)]
    learning_rate: f64,
    /// Of conjugate gradients.
    #[arg(long, default_value_t = 40, value_parser = within(1, 1000))]
    iterations: usize,
    #[command(flatten)]
    hardware: Hardware,
    #[command(flatten)]
    common: common::Common,
}

struct Experiment<'a> {
    arguments: &'a Arguments,
    simulation: Simulation<'a>,
    limits: Limits<'a>,
    regulariser: f64,
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(common::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let (common, size) = (&arguments.common, arguments.scan.size);
    let shots = arguments.shots.unwrap_or(size / 8);
    let spokes = trajectory::radial(shots, 2 * size)?;
    let limits = Limits::new(&arguments.hardware, size, 2 * size)?;
    limits.check(&spokes)?;
    let (device, device_name) = common.start()?;
    let simulation = Simulation::new(&arguments.scan, &device)?;
    let (held_out, truth) = (simulation.held_out(), simulation.scans.held_out());
    let points = simulation::points(&spokes, &device).autodiff();
    let initial = Nufft::learnable(points, &[size, size], simulation::OPTIONS)?;

    // The regulariser is the best one for the spokes, so that any gain is the trajectory's.
    let mut experiment = Experiment { arguments, simulation, limits, regulariser: 0.0 };
    let mut tried = Vec::new();
    for regulariser in REGULARISERS {
        experiment.regulariser = regulariser;
        let images =
            simulation::on_host(&experiment.scan_and_reconstruct(&initial.valid(), &held_out)?)?;
        tried.push((experiment.simulation.scans.psnr(&images, &truth), regulariser, images));
    }
    let best = tried.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
    let (psnr_initial, regulariser, before) = best.expect("there are regularisers");
    experiment.regulariser = regulariser;

    let learned = experiment.train(initial)?.valid();
    let after = simulation::on_host(&experiment.scan_and_reconstruct(&learned, &held_out)?)?;
    let points = on_host(learned.points.val())?;
    let [peak_gradient, peak_slew] = experiment.limits.peaks(&points);

    let scans = &experiment.simulation.scans;
    scans.save_side_by_side(
        &common.out.join("truth_initial_learned.png"),
        &[&truth, &before, &after],
    )?;
    let plots = Tensor::cat(vec![plot(&spokes)?, plot(&points)?], 1);
    common.save_picture("trajectories.png", plots, 1.0)?;
    let by_shot = learned.points.val().reshape([shots, 2 * size, 2]);
    common.save_arrays("trajectory.safetensors", [("points", by_shot.into_data())])?;
    common.save_metrics(&serde_json::json!({
        "psnr_initial": psnr_initial,
        "psnr_learned": scans.psnr(&after, &truth),
        "peak_gradient": peak_gradient,
        "peak_slew": peak_slew,
        "regulariser": regulariser,
        "images": scans.description(),
        "device": device_name,
        "size": size,
        "coils": arguments.scan.coils,
        "shots": shots,
        "steps": arguments.steps,
    }))
}

impl Experiment<'_> {
    fn scan_and_reconstruct(&self, nufft: &Nufft, images: &Tensor<4>) -> Result<Tensor<4>> {
        let sense = Operator::sense(&nufft.plan()?, self.simulation.maps.clone())?;
        let problem = LeastSquares::new(&sense, self.simulation.measure(&sense, images.clone())?)?;
        Ok(problem.solve(self.regulariser, Cg::new(self.arguments.iterations))?)
    }

    fn train(&mut self, mut nufft: Nufft) -> Result<Nufft> {
        let Arguments { steps, learning_rate, ref scan, .. } = *self.arguments;
        let progress = progress_bar(steps)?;
        let mut optimizer = AdamConfig::new().with_epsilon(1e-12).init();
        for step in 1..=steps {
            let truth = self.simulation.draw();
            let loss = (self.scan_and_reconstruct(&nufft, &truth)? - truth).powi_scalar(2).mean();
            let gradients = GradientsParams::from_grads(loss.backward(), &nufft);
            let cell = 2.0 * PI / scan.size as f64;
            let rate = learning_rate * cell * schedule(step, steps);
            nufft = optimizer.step(rate, nufft, gradients);

            let mut points = on_host(nufft.points.val())?;
            if step < steps {
                self.limits.approach(&mut points, SWEEPS);
            } else {
                self.limits.enforce(&mut points);
            }
            nufft.points = nufft
                .points
                .map(|old| simulation::points(&points, &old.device()).detach().require_grad());
            progress.inc(1);
        }
        progress.finish_and_clear();
        Ok(nufft)
    }
}

fn on_host(points: Tensor<2>) -> Result<Vec<[f64; 2]>> {
    let coordinates = Vec::from_iter(points.try_into_data()?.iter::<f64>());
    ensure!(coordinates.iter().all(|x| x.is_finite()), "training diverged; lower --learning-rate");
    Ok(coordinates.as_chunks().0.to_vec())
}

/// A dot at each point, by spreading ones.
fn plot(points: &[[f64; 2]]) -> Result<Tensor<2>> {
    let (device, count) = (Device::flex(), points.len());
    let centred = simulation::points(points, &device) * 0.95 + PI;
    let gridder = Gridder::new(centred, &[PLOT_SIZE; 2], Options::new())?;
    let dots: Tensor<3> = gridder.spread(Tensor::<2>::ones([count, 2], &device))?;
    Ok(dots.narrow(2, 0, 1).squeeze_dim(2))
}
