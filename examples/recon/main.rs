//! Reconstructs a non-Cartesian MRI scan in 2D or 3D, by gridding and by CG-SENSE.

#[path = "../common/mod.rs"]
mod common;
mod scan;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use burn::tensor::{Tensor, TensorData, s};
use clap::Parser;
use cube_nufft::Options;
use cube_nufft::burn::{LeastSquares, Operator, Plan};
use cube_nufft::operators::{Calibration, coil_maps, density_weights};
use cube_nufft::solve::Cg;

use scan::Scan;

const DENSITY_ITERATIONS: usize = 20;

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
    /// Coil maps, x by y by z by coils. By default they are estimated from the scan.
    #[arg(long)]
    maps: Option<PathBuf>,
    /// Cells across the centre of k-space from which maps are estimated.
    #[arg(long, default_value_t = 32, conflicts_with = "maps")]
    calibration: usize,
    /// The weight of the image's squared norm, as in `bart pics -l2 -r`.
    #[arg(long, default_value_t = 0.1, allow_negative_numbers = true)]
    regulariser: f64,
    /// Of conjugate gradients.
    #[arg(long, default_value_t = 30)]
    iterations: usize,
    /// Weights the misfit by density, which converges sooner and lets in more noise.
    #[arg(long)]
    weighted: bool,
    #[arg(long, default_value_t = 1e-5)]
    tolerance: f64,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(common::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let (device, device_name) = arguments.common.start()?;
    let scan = Scan::read(&arguments.trajectory, &arguments.kspace, arguments.size, &device)?;
    let misfit = match scan.shape.len() {
        2 => reconstruct::<4, 5>(arguments, &scan)?,
        _ => reconstruct::<5, 6>(arguments, &scan)?,
    };
    arguments.common.save_metrics(&serde_json::json!({
        "device": device_name,
        "shape": scan.shape,
        "coils": scan.coils(),
        "samples": scan.points.dims()[0],
        "tolerance": arguments.tolerance,
        "regulariser": arguments.regulariser,
        "iterations": arguments.iterations,
        "relative_misfit": misfit,
    }))
}

/// Saves both reconstructions, and returns `‖Ax - y‖ / ‖y‖`. `I` is the rank of an image with its item
/// and complex axes, and `M` that of the maps.
fn reconstruct<const I: usize, const M: usize>(arguments: &Arguments, scan: &Scan) -> Result<f64> {
    let (Scan { shape, points, kspace }, out) = (scan, &arguments.common.out);
    let options = Options::new().tolerance(arguments.tolerance).unitary(true);
    let plan = Plan::new(points.clone(), shape, options)?;
    let density: Tensor<1> = density_weights(&plan, DENSITY_ITERATIONS)?;
    let maps: Tensor<M> = match &arguments.maps {
        Some(path) => scan.read_maps(path)?,
        None => coil_maps(&plan, kspace.clone(), Calibration::new().width(arguments.calibration))?,
    };
    let sense = Operator::sense(&plan, maps.clone())?;
    let problem = match arguments.weighted {
        true => LeastSquares::weighted(&sense, kspace.clone(), density.clone())?,
        false => LeastSquares::new(&sense, kspace.clone())?,
    };
    let image: Tensor<I> = problem.solve(arguments.regulariser, Cg::new(arguments.iterations))?;

    scan::write(&out.join("cg_sense"), image.clone(), shape)?;
    if arguments.maps.is_none() {
        scan.write_maps(&out.join("maps"), maps)?;
    }
    let coil_images: Tensor<M> =
        plan.type1(kspace.clone() * density.clone().reshape([1, 1, -1, 1]))?;
    let gridded = root_sum_of_squares(coil_images, scan.coils());
    save_middle_slice(arguments, "adjoint.png", gridded.clone(), shape[0])?;
    save_middle_slice(arguments, "cg_sense.png", root_sum_of_squares(image.clone(), 1), shape[0])?;
    let gridded = TensorData::new(Vec::from_iter(gridded.into_data().iter::<f32>()), shape.clone());
    let arrays =
        [("points", points.to_data()), ("weights", density.into_data()), ("image", gridded)];
    arguments.common.save_arrays("adjoint.safetensors", arrays)?;

    let length = |samples: Tensor<4>| {
        Ok::<_, anyhow::Error>(samples.try_into_data()?.iter::<f64>().fold(0.0, f64::hypot))
    };
    Ok(length(sense.forward::<_, Tensor<4>>(image)? - kspace.clone())? / length(kspace.clone())?)
}

/// Of complex images, one for each coil. The result is flat.
fn root_sum_of_squares<const R: usize>(images: Tensor<R>, coils: usize) -> Tensor<1> {
    let images = images.reshape([coils as i32, -1, 2]);
    images.powi_scalar(2).sum_dim(0).sum_dim(2).sqrt().flatten(0, 2)
}

/// With the first axis downwards.
fn save_middle_slice(
    arguments: &Arguments,
    name: &str,
    flat: Tensor<1>,
    size: usize,
) -> Result<()> {
    let depth = flat.dims()[0] / (size * size);
    let picture = flat.reshape([size * size, depth]).slice(s![.., depth / 2]).reshape([size, size]);
    let white = picture.clone().max().into_scalar::<f32>();
    arguments.common.save_picture(name, picture, white)
}
