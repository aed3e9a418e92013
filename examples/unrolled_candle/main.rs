//! Trains the unrolled MRI network of `unrolled_recon` in candle, or evaluates weights that it saved.

#[path = "../common/architecture.rs"]
mod architecture;
#[path = "../common/candle_device.rs"]
mod device;
#[path = "../common/fitting.rs"]
mod fitting;
mod network;
#[path = "../common/output.rs"]
mod output;
#[path = "../common/simulation/scans.rs"]
mod scans;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::{AdamW, Optimizer, ParamsAdamW, VarBuilder, VarMap};
use clap::Parser;
use cube_nufft::candle::{LeastSquares, Operator, Plan};
use cube_nufft::io::{Array, write_safetensors, write_whole};
use cube_nufft::operators::density_weights;
use cube_nufft::trajectory;

use architecture::{Architecture, CG_ITERATIONS, Training};
use fitting::{progress_bar, schedule};
use network::Network;
use scans::Scans;

/// Trains an unrolled MRI network in candle, and compares it with the density-weighted adjoint.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    scan: scans::Settings,
    #[command(flatten)]
    training: Training,
    /// The folder for pictures and `metrics.json`.
    #[arg(long, default_value = "out")]
    out: PathBuf,
    /// cpu or cuda. By default CUDA if this build has it.
    #[arg(long, default_value = if cfg!(feature = "candle-cuda") { "cuda" } else { "cpu" })]
    device: String,
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(output::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { scan, training, out, .. } = arguments;
    let (size, device) = (scan.size, &device::open(&arguments.device)?);
    output::start(out, &arguments.device)?;
    let mut scans = Scans::new(scan)?;
    let images = |pairs: Vec<f32>| Tensor::from_vec(pairs, ((), size, size, 2), device);

    let spokes = trajectory::golden_angle(training.spokes(size), 2 * size)?;
    let points = Tensor::from_slice(spokes.as_flattened(), (spokes.len(), 2), device)?;
    let plan = Plan::new(&points.to_dtype(DType::F32)?, &[size, size], scans::OPTIONS)?;
    let sense = Operator::sense(&plan, images(scans.maps())?.unsqueeze(0)?)?;
    let density: Tensor = density_weights(&plan, 20)?;
    let problem = |kspace: Tensor| LeastSquares::weighted(&sense, kspace, density.clone());

    let start = Tensor::rand(0f32, 1.0, (1, size, size, 2), device)?;
    let largest: Tensor = sense.weighted_normal(density.clone())?.norm(start, 10)?;
    let mut variables = VarMap::new();
    let (network, architecture) = match &training.weights {
        Some(path) => load(path, &mut variables, device)
            .with_context(|| format!("reading {}", path.display()))?,
        None => build(
            training.architecture,
            1.0 / f64::from(largest.sum_all()?.to_scalar::<f32>()?),
            &variables,
            device,
        )?,
    };

    let mut optimizer =
        AdamW::new(variables.all_vars(), ParamsAdamW { weight_decay: 0.0, ..Default::default() })?;
    let progress = progress_bar(training.steps)?;
    for step in 1..=training.steps {
        let truth = images(scans.draw())?;
        let clean: Tensor = sense.forward(truth.clone())?;
        let kspace = (clean.randn_like(0.0, 1.0)? * scan.noise + clean)?;
        let loss = (network.forward(&problem(kspace)?)? - truth)?.abs()?.mean_all()?;
        optimizer.set_learning_rate(training.learning_rate * schedule(step, training.steps));
        optimizer.backward_step(&loss)?;
        training.watch(step, &progress, || Ok(loss.to_scalar()?))?;
    }
    progress.finish_and_clear();
    let weights = variables.data().lock().expect("no thread has panicked").clone();
    let metadata =
        HashMap::from([(CG_ITERATIONS.to_owned(), architecture.cg_iterations.to_string())]);
    let bytes = safetensors::serialize(
        weights.iter().map(|(name, variable)| (name, variable.as_tensor())),
        Some(metadata),
    )?;
    write_whole(out.join("weights.safetensors"), &bytes)?;

    let truth = scans.held_out();
    let clean: Tensor = sense.forward(images(truth.clone())?)?;
    let problem = problem(
        (Tensor::from_vec(scans.held_out_noise(clean.elem_count()), clean.shape(), device)?
            + clean)?,
    )?;
    let [adjoint, reconstructed] = [problem.back_projection()?, network.forward(&problem)?]
        .map(|images: Tensor| images.flatten_all()?.to_vec1::<f32>());
    let (adjoint, reconstructed) = (scans.best_scaled(&adjoint?, &truth), reconstructed?);
    scans.save_side_by_side(
        &out.join("truth_adjoint_network.png"),
        &[&truth, &adjoint, &reconstructed],
    )?;
    let array =
        Array::new(&[truth.len() / (2 * size * size), size, size, 2], reconstructed.clone())?;
    write_safetensors(out.join("reconstruction.safetensors"), &[("images".into(), array)].into())?;
    output::save_metrics(
        out,
        &serde_json::json!({
            "psnr_adjoint": scans.psnr(&adjoint, &truth),
            "psnr_network": scans.psnr(&reconstructed, &truth),
            "images": scans.description(),
            "device": arguments.device,
            "steps": training.steps,
        }),
    )
}

fn build(
    architecture: Architecture,
    step_size: f64,
    variables: &VarMap,
    device: &Device,
) -> Result<(Network, Architecture)> {
    let builder = VarBuilder::from_varmap(variables, DType::F32, device);
    Ok((Network::new(architecture, step_size, &builder)?, architecture))
}

fn load(path: &Path, variables: &mut VarMap, device: &Device) -> Result<(Network, Architecture)> {
    let bytes = std::fs::read(path)?;
    let built = build(Architecture::of_weights(&bytes)?, 1.0, variables, device)?;
    let tensors = candle_core::safetensors::load_buffer(&bytes, device)?;
    let expected = variables.all_vars().len();
    ensure!(tensors.len() == expected, "expected {expected} tensors, got {}", tensors.len());
    variables.set(tensors.iter())?;
    Ok(built)
}
