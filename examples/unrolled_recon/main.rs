//! Trains an unrolled network to reconstruct undersampled multi-coil radial MRI, with NUFFT layers
//! in its data-consistency steps.

#[path = "../common/mod.rs"]
mod common;
mod images;
mod network;
mod scanner;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use burn::module::Module;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Tensor, TensorData};
use clap::Parser;
use clap::builder::RangedU64ValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use images::{Image, Images};
use network::{Architecture, Network};
use scanner::Scanner;

/// Trains an unrolled MRI network, and compares it with the density-weighted adjoint.
#[derive(Parser)]
struct Arguments {
    /// A NIfTI volume whose slices replace the generated phantoms.
    #[arg(long)]
    images: Option<PathBuf>,
    /// Saved weights to start from. With `--steps 0` they are only evaluated.
    #[arg(long, conflicts_with_all = ["cascades", "layers", "channels"])]
    weights: Option<PathBuf>,
    /// Pixels along each side.
    #[arg(long, default_value_t = 64, value_parser = within(8, 1024))]
    size: usize,
    #[arg(long, default_value_t = 4, value_parser = within(1, 128))]
    coils: usize,
    /// By default a quarter of the size, about six times too few.
    #[arg(long, value_parser = within(1, 4096))]
    spokes: Option<usize>,
    /// The standard deviation of k-space noise, for images from 0 to 1.
    #[arg(long, default_value_t = 0.005)]
    noise: f64,
    #[arg(long, default_value_t = 300)]
    steps: usize,
    #[arg(long, default_value_t = 2, value_parser = within(1, 1024))]
    batch: usize,
    #[arg(long, default_value_t = 3e-3)]
    learning_rate: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    architecture: Architecture,
    #[command(flatten)]
    common: common::Common,
}

fn within(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(common::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { size, coils, ref common, .. } = *arguments;
    let mut random = StdRng::seed_from_u64(arguments.seed);
    let images = match &arguments.images {
        Some(path) => {
            Images::slices(path, size).with_context(|| format!("reading {}", path.display()))?
        }
        None => Images::phantoms(size, &mut random),
    };
    let (device, device_name) = common.start()?;
    device.seed(arguments.seed);
    let spokes = arguments.spokes.unwrap_or(size / 4);
    let scanner = Scanner::new(size, coils, spokes, &device)?;
    let truth = stack(&images.held_out, size, &device);
    let kspace = scanner.measure(truth.clone(), arguments.noise)?;
    let network = match &arguments.weights {
        Some(path) => Network::load(path, &device.clone().autodiff())
            .with_context(|| format!("reading {}", path.display()))?,
        None => Network::new(arguments.architecture, &device.clone().autodiff()),
    };

    let start = Instant::now();
    let network = train(arguments, network, &scanner, &images.training, &device, &mut random)?;
    let training_seconds = start.elapsed().as_secs_f64();
    let weights = common.out.join("weights.safetensors");
    network.valid().save(&weights).with_context(|| format!("writing {}", weights.display()))?;

    // What is judged is what was saved.
    let reconstructed =
        magnitude(Network::load(&weights, &device)?.forward(&scanner, kspace.clone())?);
    let adjoint = magnitude(scanner.adjoint(kspace)?);
    let per_image = |pixels: Tensor<3>| pixels.sum_dim(2).sum_dim(1);
    let best_scale =
        per_image(adjoint.clone() * truth.clone()) / per_image(adjoint.clone().powi_scalar(2));
    let adjoint = adjoint * best_scale;

    let shown = [0, images.held_out.len() - 1];
    let row = |index| {
        Tensor::cat(
            [&truth, &adjoint, &reconstructed]
                .map(|images| images.clone().narrow(0, index, 1))
                .to_vec(),
            2,
        )
    };
    let white = truth.clone().max().into_scalar::<f32>();
    common.save_picture(
        "truth_adjoint_network.png",
        Tensor::cat(shown.map(row).to_vec(), 1).squeeze_dim(0),
        white,
    )?;
    common.save_metrics(&serde_json::json!({
        "psnr_adjoint": psnr(adjoint, truth.clone()),
        "psnr_network": psnr(reconstructed, truth),
        "images": images.description,
        "device": device_name,
        "size": size,
        "coils": coils,
        "spokes": spokes,
        "steps": arguments.steps,
        "training_seconds": training_seconds,
    }))
}

fn train(
    arguments: &Arguments,
    mut network: Network,
    scanner: &Scanner,
    images: &[Image],
    device: &Device,
    random: &mut StdRng,
) -> Result<Network> {
    let Arguments { size, steps, .. } = *arguments;
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?;
    let progress = ProgressBar::new(steps as u64).with_style(style);
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    for step in 1..=steps {
        let draw =
            |_| images::reoriented(images.choose(random).expect("there are images"), size, random);
        let truth = stack(&(0..arguments.batch).map(draw).collect::<Vec<_>>(), size, device);
        let kspace = scanner.measure(truth.clone(), arguments.noise)?.autodiff();
        let target = Tensor::stack::<4>(vec![truth.clone(), truth.zeros_like()], 3);
        let loss = (network.forward(scanner, kspace)? - target).abs().mean();

        // A short warm-up, then a straight line down to zero.
        let schedule = (step as f64 / 20.0).min(1.0) * (steps + 1 - step) as f64 / steps as f64;
        let gradients = GradientsParams::from_grads(loss.backward(), &network);
        network = optimizer.step(arguments.learning_rate * schedule, network, gradients);
        progress.inc(1);
        if step.is_multiple_of(steps.div_ceil(10)) || step == steps {
            let loss = loss.into_scalar::<f32>();
            ensure!(loss < 10.0, "training diverged by step {step}; lower --learning-rate");
            progress.suspend(|| println!("step {step}/{steps}: mean absolute error {loss:.5}"));
        }
    }
    progress.finish_and_clear();
    Ok(network)
}

fn stack(images: &[Image], size: usize, device: &Device) -> Tensor<3> {
    Tensor::from_data(TensorData::new(images.concat(), [images.len(), size, size]), device)
}

fn magnitude(images: Tensor<4>) -> Tensor<3> {
    images.powi_scalar(2).sum_dim(3).sqrt().squeeze_dim(3)
}

/// The mean over images, in dB, with each true image's brightest pixel as the peak.
fn psnr(images: Tensor<3>, truth: Tensor<3>) -> f64 {
    let peaks = truth.clone().max_dim(2).max_dim(1).powi_scalar(2);
    let errors = (images - truth).powi_scalar(2).mean_dim(2).mean_dim(1);
    10.0 * (peaks / errors).log().mean().into_scalar::<f64>() / std::f64::consts::LN_10
}
