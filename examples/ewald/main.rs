//! Periodic electrostatics by an Ewald sum on non-uniform FFTs: the Madelung constant of rock salt,
//! forces by autodiff through the points, and a fit of each ion's charge to reference forces.

#[path = "../common/mod.rs"]
mod common;
mod crystal;
mod direct;
mod ewald;
#[path = "../common/fitting.rs"]
mod fitting;
mod neighbours;
mod short_range;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use burn::module::Param;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{DType, Device, Tensor, TensorData};
use clap::Parser;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crystal::Crystal;
use ewald::Ewald;
use fitting::{not_negative, progress_bar, schedule, within};

/// The published constant of rock salt, for the nearest-neighbour distance.
const MADELUNG: f64 = 1.747_564_594_633_182;
const LEARNING_RATE: f64 = 0.1;
const PICTURE_SIZE: usize = 256;

/// Computes the energy and forces of rock salt, and fits charges to forces. It needs f64.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// Unit cells of eight ions along each side. The direct sum, which is quadratic, sets the limit.
    #[arg(long, default_value_t = 4, value_parser = within(1, 10))]
    cells: usize,
    /// Of the transforms, and of cutting off each half of the sum. From 1e-12 to 1e-2.
    #[arg(long, default_value_t = 1e-10, value_parser = not_negative)]
    tolerance: f64,
    /// Of the fit.
    #[arg(long, default_value_t = 300)]
    steps: usize,
    /// Of the displacements and partial charges.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(common::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { cells, tolerance, steps, seed, ref common } = *arguments;
    ensure!(
        (1e-12..=1e-2).contains(&tolerance),
        "expected a --tolerance from 1e-12 to 1e-2, found {tolerance:e}"
    );
    let (device, device_name) = common.start()?;
    ensure!(
        device.supports_dtype(DType::F64),
        "this example needs f64, which {device_name} lacks; use `--device cpu`"
    );
    let device = device.autodiff();

    let salt = Crystal::rock_salt(cells);
    let (ions, side) = (salt.charges.len(), salt.side);
    let triples = |rows: &[[f64; 3]]| doubles(rows.as_flattened(), [ions, 3], &device);
    let formal = doubles(&salt.charges, [ions], &device);
    let lattice = Ewald::new(triples(&salt.positions), side, tolerance)?.energy(formal.clone())?;
    let madelung = -2.0 * lattice.try_into_scalar::<f64>()? / ions as f64;

    let crystal = salt.disordered(&mut StdRng::seed_from_u64(seed));
    let (direct_energy, direct_forces) = direct::energy_and_forces(&crystal);
    let (positions, direct_forces) = (triples(&crystal.positions), triples(&direct_forces));
    let charges = doubles(&crystal.charges, [ions], &device);
    let tracked = positions.clone().require_grad();
    let energy = Ewald::new(tracked.clone(), side, tolerance)?.energy(charges.clone())?;
    let forces = -tracked.grad(&energy.backward()).context("the positions have no gradient")?;

    let ewald = Ewald::new(positions.clone(), side, tolerance)?;
    let fitted = fit_charges(&ewald, &direct_forces, formal.clone(), steps)?;

    let (picture, white) = potentials(&crystal, tolerance, [&charges, &formal, &fitted])?;
    common.save_picture("true_formal_fitted.png", picture, white)?;
    let arrays = [
        ("positions", positions.into_data()),
        ("charges", charges.to_data()),
        ("forces", forces.to_data()),
        ("fitted_charges", fitted.to_data()),
    ];
    common.save_arrays("ions.safetensors", arrays)?;
    common.save_metrics(&serde_json::json!({
        "madelung": madelung,
        "madelung_error": (madelung - MADELUNG).abs(),
        "energy_error": (energy.into_scalar::<f64>() / direct_energy - 1.0).abs(),
        "force_error": relative_error(&forces, &direct_forces),
        "field_force_error": relative_error(&ewald.forces(charges.clone())?, &direct_forces),
        "initial_charge_error": relative_error(&formal, &charges),
        "charge_error": relative_error(&fitted, &charges),
        "ions": ions,
        "modes": ewald.modes(),
        "tolerance": tolerance,
        "steps": steps,
        "device": device_name,
    }))
}

/// Forces stay the same if every charge changes sign, so the start decides between the two.
fn fit_charges(
    ewald: &Ewald,
    forces: &Tensor<2>,
    start: Tensor<1>,
    steps: usize,
) -> Result<Tensor<1>> {
    let progress = progress_bar(steps)?;
    let mut optimizer = AdamConfig::new().with_beta_2(0.99).init();
    let mut charges = Param::from_tensor(start);
    for step in 1..=steps {
        let loss = (ewald.forces(charges.val())? - forces.clone()).square().sum();
        let gradients = GradientsParams::from_grads(loss.backward(), &charges);
        charges = optimizer.step(LEARNING_RATE * schedule(step, steps), charges, gradients);
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(charges.val().detach())
}

/// The smooth potential of each set of charges on one face of the cube, side by side, with zero as
/// middle grey; and the level of white. On the CPU, as so many points outgrow a small GPU's buffers.
fn potentials(
    crystal: &Crystal,
    tolerance: f64,
    charges: [&Tensor<1>; 3],
) -> Result<(Tensor<2>, f32)> {
    let (cpu, side, ions) = (Device::flex(), crystal.side, crystal.charges.len());
    let ewald =
        Ewald::new(doubles(crystal.positions.as_flattened(), [ions, 3], &cpu), side, tolerance)?;
    let along = |pixel: usize| side * pixel as f64 / PICTURE_SIZE as f64;
    let place = |pixel: usize| [along(pixel / PICTURE_SIZE), along(pixel % PICTURE_SIZE), 0.0];
    let places = Vec::from_iter((0..PICTURE_SIZE.pow(2)).flat_map(place));
    let places = doubles(&places, [PICTURE_SIZE.pow(2), 3], &cpu);
    let panel = |charges: &Tensor<1>| {
        let charges = Tensor::from_data(charges.to_data(), (&cpu, DType::F64));
        Ok(ewald.smooth_potential(charges, places.clone())?.reshape([PICTURE_SIZE; 2]))
    };
    let picture = Tensor::cat(charges.into_iter().map(panel).collect::<Result<_>>()?, 1);
    let peak: f32 = picture.clone().abs().max().try_into_scalar()?;
    Ok((picture + peak, 2.0 * peak))
}

fn doubles<const R: usize>(values: &[f64], shape: [usize; R], device: &Device) -> Tensor<R> {
    Tensor::from_data(TensorData::new(values.to_vec(), shape), (device, DType::F64))
}

/// In the l2 norm.
fn relative_error<const R: usize>(found: &Tensor<R>, exact: &Tensor<R>) -> f64 {
    let [found, exact] = [found, exact].map(|tensor| tensor.clone().without_autodiff());
    let length = |tensor: Tensor<R>| tensor.into_data().iter::<f64>().fold(0.0, f64::hypot);
    length(found - exact.clone()) / length(exact)
}
