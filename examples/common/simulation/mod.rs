//! What the training examples share: simulated multi-coil scans, and how results are judged.

mod images;

use std::f32::consts::TAU;
use std::path::PathBuf;

use anyhow::{Context, Result};
use burn::tensor::{Device, Distribution, Tensor, TensorData};
use cube_nufft::burn::Operator;
use cube_nufft::{Complex, Options};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::fitting::{not_negative, within};
use images::{Image, Images};

pub const OPTIONS: Options = Options::new().tolerance(1e-4).unitary(true);

/// What is scanned, and with what.
#[derive(clap::Args)]
pub struct Settings {
    /// A NIfTI volume whose slices replace the generated phantoms.
    #[arg(long)]
    images: Option<PathBuf>,
    /// Pixels along each side.
    #[arg(long, default_value_t = 64, value_parser = within(8, 1024))]
    pub size: usize,
    #[arg(long, default_value_t = 4, value_parser = within(1, 128))]
    pub coils: usize,
    /// The standard deviation of k-space noise, for images from 0 to 1.
    #[arg(long, default_value_t = 0.005, value_parser = not_negative)]
    noise: f64,
    /// Images in each training step.
    #[arg(long, default_value_t = 2, value_parser = within(1, 1024))]
    batch: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// Images are complex, `[batch, size, size, 2]`.
pub struct Simulation<'a> {
    settings: &'a Settings,
    images: Images,
    random: StdRng,
    /// `[1, coils, size, size, 2]`, with unit sum of squares at each pixel.
    pub maps: Tensor<5>,
}

impl<'a> Simulation<'a> {
    pub fn new(settings: &'a Settings, device: &Device) -> Result<Self> {
        let Settings { size, coils, seed, .. } = *settings;
        let mut random = StdRng::seed_from_u64(seed);
        device.seed(seed);
        let images = match &settings.images {
            Some(path) => {
                Images::slices(path, size).with_context(|| format!("reading {}", path.display()))?
            }
            None => Images::phantoms(size, &mut random),
        };

        let map = |coil: usize| {
            let place = Complex::from_polar(1.3, TAU * coil as f32 / coils as f32);
            let coordinate = move |index: usize| 2.0 * index as f32 / size as f32 - 1.0;
            (0..size * size).map(move |pixel| {
                let offset =
                    Complex::new(coordinate(pixel / size), coordinate(pixel % size)) - place;
                Complex::from_polar(1.0 / (0.3 + offset.norm_sqr()), offset.arg())
            })
        };
        let maps: Vec<f32> = bytemuck::cast_vec(Vec::from_iter((0..coils).flat_map(map)));
        let maps = Tensor::<5>::from_data(TensorData::new(maps, [1, coils, size, size, 2]), device);
        let maps = maps.clone() / maps.powi_scalar(2).sum_dim(4).sum_dim(1).sqrt();
        Ok(Self { settings, images, random, maps })
    }

    pub fn description(&self) -> &str {
        &self.images.description
    }

    pub fn held_out(&self) -> Tensor<4> {
        self.stack(&self.images.held_out)
    }

    /// A random batch of training images.
    pub fn draw(&mut self) -> Tensor<4> {
        let draw = |_| {
            let image = self.images.training.choose(&mut self.random).expect("there are images");
            images::reoriented(image, self.settings.size, &mut self.random)
        };
        let batch = Vec::from_iter((0..self.settings.batch).map(draw));
        self.stack(&batch)
    }

    /// Noisy k-space, `[batch, coils, samples, 2]`.
    pub fn measure(&self, sense: &Operator, images: Tensor<4>) -> Result<Tensor<4>> {
        let clean: Tensor<4> = sense.forward(images)?;
        Ok(clean.random_like(Distribution::Normal(0.0, 1.0)) * self.settings.noise + clean)
    }

    fn stack(&self, images: &[Image]) -> Tensor<4> {
        let pairs = Vec::from_iter(images.iter().flatten().flat_map(|&pixel| [pixel, 0.0]));
        let size = self.settings.size;
        Tensor::<1>::from_floats(&pairs[..], &self.maps.device()).reshape([
            images.len(),
            size,
            size,
            2,
        ])
    }
}

/// A trajectory as `[M, 2]`.
pub fn points(trajectory: &[[f64; 2]], device: &Device) -> Tensor<2> {
    Tensor::<1>::from_floats(trajectory.as_flattened(), device).reshape([-1, 2])
}

pub fn magnitude(images: Tensor<4>) -> Tensor<3> {
    images.powi_scalar(2).sum_dim(3).sqrt().squeeze_dim(3)
}

/// The mean over images, in dB of their magnitudes, with each true image's brightest pixel as the peak.
pub fn psnr(images: &Tensor<4>, truth: &Tensor<4>) -> f64 {
    let (images, truth) = (magnitude(images.clone()), magnitude(truth.clone()));
    let peaks = truth.clone().max_dim(2).max_dim(1).powi_scalar(2);
    let errors = (images - truth).powi_scalar(2).mean_dim(2).mean_dim(1);
    10.0 * (peaks / errors).log().mean().into_scalar::<f64>() / std::f64::consts::LN_10
}

/// The first and last image of each batch, a batch to a column, and the first batch's brightest pixel.
pub fn side_by_side(batches: &[&Tensor<4>]) -> (Tensor<2>, f32) {
    let column = |&images: &&Tensor<4>| {
        let ends = [0, images.dims()[0] - 1].map(|index| images.clone().narrow(0, index, 1));
        magnitude(Tensor::cat(ends.to_vec(), 1)).squeeze_dim(0)
    };
    let columns: Vec<Tensor<2>> = batches.iter().map(column).collect();
    let white = columns[0].clone().max().into_scalar();
    (Tensor::cat(columns, 1), white)
}
