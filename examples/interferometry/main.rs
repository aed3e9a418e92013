//! Images a black hole from radio visibilities whose station gains are unknown, by fitting the
//! closure phases and log closure amplitudes, in which those gains cancel.

mod closures;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/fitting.rs"]
mod fitting;
mod imaging;
mod misfit;
mod observation;
mod release;
mod ring;
mod simulate;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use burn::tensor::{Device, Tensor, TensorData};
use clap::Parser;
use image::imageops::{FilterType, resize};

use closures::Closures;
use fitting::not_negative;
use imaging::Imager;
use observation::Observation;
use ring::Picture;

/// More than this would make a poor image look like a good fit.
const MOST_SYSTEMATIC: f64 = 0.02;
const PICTURE_SIZE: u32 = 512;

/// Images a source from closure phases and log closure amplitudes.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// CSV files in the Event Horizon Telescope's release format, one for each band or day. With
    /// none, an observation is simulated.
    files: Vec<PathBuf>,
    /// Each scan is averaged in pieces of at most this many seconds. 0 keeps every sample.
    #[arg(long, default_value_t = 600.0, value_parser = not_negative)]
    average: f64,
    /// The share of each amplitude that is added to its noise in quadrature, up to 0.02.
    #[arg(long, default_value_t = MOST_SYSTEMATIC, value_parser = not_negative)]
    systematic: f64,
    /// Of the simulated gains and noise.
    #[arg(long, default_value_t = 1, conflicts_with = "files")]
    seed: u64,
    #[command(flatten)]
    imaging: imaging::Settings,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(common::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { systematic, imaging, common, .. } = arguments;
    ensure!(
        *systematic <= MOST_SYSTEMATIC,
        "expected a --systematic of at most {MOST_SYSTEMATIC}, found {systematic}"
    );
    let (device, device_name) = common.start()?;
    let observation = observe(arguments)?;
    let closures = Closures::new(&observation.snapshots, *systematic)?;

    let imager = Imager::new(imaging, &closures, &device.autodiff())?;
    let initial = imager.chi_square(imager.log_prior.clone(), 0.0)?;
    let log_image = imager.fit()?;
    let fitted = imager.chi_square(log_image.clone(), 0.0)?;
    let chi_square: f64 = fitted.both.try_into_scalar()?;
    ensure!(chi_square.is_finite(), "the fit diverged; lower --entropy or --extended-flux");

    let image = log_image.exp().reshape([imaging.size; 2]);
    let picture = scaled_to_peak(image.clone())?;
    let ring = ring::find(&picture);
    common.save_picture("image.png", enlarged(&picture), 1.0)?;
    common.save_arrays("image.safetensors", [("image", image.into_data())])?;
    common.save_metrics(&serde_json::json!({
        "closure_chi2": chi_square,
        "closure_phase_chi2": fitted.phases.into_scalar::<f64>(),
        "log_closure_amplitude_chi2": fitted.amplitudes.into_scalar::<f64>(),
        "initial_closure_chi2": initial.both.into_scalar::<f64>(),
        "ring_diameter_uas": ring.as_ref().map(|it| f64::from(it.diameter) * imaging.pixel()),
        "ring_position_angle": ring.as_ref().map(|it| it.position_angle),
        "ring_centre_brightness": ring.as_ref().map(|it| it.centre_brightness),
        "visibilities": closures.visibilities.len(),
        "visibilities_too_faint": observation.too_faint,
        "closure_phases": closures.triangles.len(),
        "log_closure_amplitudes": closures.quadrangles.len(),
        "systematic": systematic,
        "simulated": arguments.files.is_empty(),
        "pixel_uas": imaging.pixel(),
        "steps": imaging.steps,
        "device": device_name,
    }))
}

fn observe(arguments: &Arguments) -> Result<Observation> {
    let mut files = arguments.files.clone();
    if files.is_empty() {
        files.push(arguments.common.out.join("simulated.csv"));
        release::write(&files[0], &simulate::observe(arguments.seed))?;
    }
    let mut observation = Observation::default();
    for path in &files {
        let add = |band| observation.add_band(band, arguments.average);
        release::read(path)
            .and_then(|bands| bands.into_iter().try_for_each(add))
            .with_context(|| format!("reading {}", path.display()))?;
    }
    Ok(observation)
}

fn scaled_to_peak(image: Tensor<2>) -> Result<Picture> {
    let size = image.dims()[0] as u32;
    let scaled = (image.clone() / image.max().unsqueeze()).try_into_data()?;
    Ok(Picture::from_vec(size, size, scaled.iter().collect()).expect("the image is square"))
}

fn enlarged(picture: &Picture) -> Tensor<2> {
    let size = PICTURE_SIZE.max(picture.width());
    let pixels = resize(picture, size, size, FilterType::CatmullRom).into_vec();
    Tensor::from_data(TensorData::new(pixels, [size as usize; 2]), &Device::flex())
}
