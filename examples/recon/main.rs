//! Reconstructs a non-Cartesian MRI scan: the density-weighted adjoint of each coil, combined as the
//! root of the sum of squares.

mod cfl;
#[path = "../common/mod.rs"]
mod common;

use std::f32::consts::TAU;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use burn::tensor::{Device, Tensor, TensorData, s};
use clap::Parser;
use cube_nufft::Options;
use cube_nufft::burn::{Gridder, Plan};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use cfl::Cfl;

const DENSITY_ITERATIONS: usize = 20;
/// BART's dimension for coils.
const COIL_DIM: usize = 3;

/// Reconstructs a scan from BART .cfl/.hdr files.
#[derive(Parser)]
struct Arguments {
    /// 3 x samples x spokes, in units of 1/FOV.
    trajectory: PathBuf,
    /// 1 x samples x spokes x coils.
    kspace: PathBuf,
    /// Pixels along each axis. By default twice the trajectory's reach.
    #[arg(long, value_parser = clap::value_parser!(u32).range(4..))]
    size: Option<u32>,
    #[arg(long, default_value_t = 1e-5)]
    tolerance: f64,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(common::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let (trajectory, kspace) = (cfl::read(&arguments.trajectory)?, cfl::read(&arguments.kspace)?);
    ensure!(
        trajectory.dims[0] == 3,
        "expected a trajectory of 3 x samples x spokes, got {:?}",
        trajectory.dims
    );
    let count = trajectory.values.len() / 3;
    let coils = kspace.dims.get(COIL_DIM).copied().unwrap_or(1);
    ensure!(
        kspace.dims.iter().take(COIL_DIM).product::<usize>() == count
            && kspace.values.len() == count * coils,
        "expected k-space with the trajectory's {count} samples and then coils, got {:?}",
        kspace.dims
    );
    let (device, device_name) = arguments.common.start()?;
    let (points, size) = radians(&trajectory, arguments.size, &device);
    let shape = vec![size; points.dims()[1]];
    let samples =
        TensorData::new(bytemuck::cast_slice::<_, f32>(&kspace.values).to_vec(), [coils, count, 2]);
    let samples = Tensor::<3>::from_data(samples, &device);

    let plan = Plan::new(points.clone(), &shape, Options::new().tolerance(arguments.tolerance))?;
    let (weights, image) = match shape.len() {
        2 => adjoint::<4>(&plan, points.clone(), samples, &shape)?,
        _ => adjoint::<5>(&plan, points.clone(), samples, &shape)?,
    };

    // A volume's middle slice, with the first axis downwards.
    let depth = image.dims()[0] / (size * size);
    let picture =
        image.clone().reshape([size * size, depth]).slice(s![.., depth / 2]).reshape([size, size]);
    let white = picture.clone().max().into_scalar::<f32>();
    arguments.common.save_picture("adjoint.png", picture, white)?;

    let arrays = [
        ("points", points.into_data(), vec![count, shape.len()]),
        ("weights", weights.into_data(), vec![count]),
        ("image", image.into_data(), shape.clone()),
    ];
    let views = arrays.iter().map(|(name, data, shape)| {
        Ok((name, TensorView::new(Dtype::F32, shape.clone(), data.as_bytes())?))
    });
    safetensors::serialize_to_file(
        views.collect::<Result<Vec<_>>>()?,
        None,
        &arguments.common.out.join("adjoint.safetensors"),
    )?;
    arguments.common.save_metrics(&serde_json::json!({
        "device": device_name,
        "shape": shape,
        "coils": coils,
        "samples": count,
        "tolerance": arguments.tolerance,
    }))
}

/// The trajectory as `[M, D]` radians, flat if it never leaves a plane, and the image's size.
fn radians(trajectory: &Cfl, size: Option<u32>, device: &Device) -> (Tensor<2>, usize) {
    let points = trajectory.values.chunks(3);
    let dims = if points.clone().all(|point| point[2].re == 0.0) { 2 } else { 3 };
    let coordinates: Vec<f32> =
        points.flat_map(|point| point[..dims].iter().map(|x| x.re)).collect();
    let reach = coordinates.iter().fold(2.0, |reach: f32, x| reach.max(x.abs()));
    let size = size.map_or((2.0 * reach.round()) as usize, |size| size as usize);
    let shape = [coordinates.len() / dims, dims];
    (Tensor::from_data(TensorData::new(coordinates, shape), device) * (TAU / size as f32), size)
}

/// The density weights, and the flat image. `R` is the rank of the complex coil images.
fn adjoint<const R: usize>(
    plan: &Plan,
    points: Tensor<2>,
    samples: Tensor<3>,
    shape: &[usize],
) -> Result<(Tensor<1>, Tensor<1>)> {
    // Pipe and Menon's iteration: weights whose blur is flat at the samples.
    let fine: Vec<_> = shape.iter().map(|size| 2 * size).collect();
    let gridder = Gridder::new(points, &fine, Options::new().tolerance(1e-3))?;
    let mut weights = samples.clone().slice(s![..1]).ones_like();
    for _ in 0..DENSITY_ITERATIONS {
        let blurred: Tensor<3> = gridder.interpolate(gridder.spread::<3, R>(weights.clone())?)?;
        weights = weights / blurred;
    }
    let coil_images: Tensor<R> = plan.type1(samples * weights.clone())?;
    let image = coil_images.powi_scalar(2).sum_dim(0).sum_dim(R - 1).sqrt();
    Ok((weights.slice(s![.., .., 0]).flatten(0, 2), image.flatten(0, R - 1)))
}
