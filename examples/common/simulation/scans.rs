//! Simulated multi-coil scans on the host, and how their reconstructions are judged.
#![allow(dead_code, reason = "each example uses a part")]

#[path = "images.rs"]
mod images;

use std::f32::consts::TAU;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cube_nufft::{Complex, Options};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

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
    pub noise: f64,
    /// Images in each training step.
    #[arg(long, default_value_t = 2, value_parser = within(1, 1024))]
    batch: usize,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

/// Batches of images are complex, `[batch, size, size, 2]`.
pub struct Scans<'a> {
    pub settings: &'a Settings,
    images: Images,
    random: StdRng,
}

impl<'a> Scans<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let mut random = StdRng::seed_from_u64(settings.seed);
        let images = match &settings.images {
            Some(path) => Images::slices(path, settings.size)
                .with_context(|| format!("reading {}", path.display()))?,
            None => Images::phantoms(settings.size, &mut random),
        };
        Ok(Self { settings, images, random })
    }

    pub fn description(&self) -> &str {
        &self.images.description
    }

    /// One image for each coil, with unit sum of squares at each pixel.
    pub fn maps(&self) -> Vec<f32> {
        let Settings { size, coils, .. } = *self.settings;
        let coordinate = |index: usize| 2.0 * index as f32 / size as f32 - 1.0;
        let mut maps = vec![Complex::ZERO; coils * size * size];
        for pixel in 0..size * size {
            let sensitivity = |coil: usize| {
                let place = Complex::from_polar(1.3, TAU * coil as f32 / coils as f32);
                let offset =
                    Complex::new(coordinate(pixel / size), coordinate(pixel % size)) - place;
                Complex::from_polar(1.0 / (0.3 + offset.norm_sqr()), offset.arg())
            };
            let norm = (0..coils).map(|coil| sensitivity(coil).norm_sqr()).sum::<f32>().sqrt();
            (0..coils).for_each(|coil| maps[coil * size * size + pixel] = sensitivity(coil) / norm);
        }
        bytemuck::cast_vec(maps)
    }

    pub fn held_out(&self) -> Vec<f32> {
        pairs(&self.images.held_out)
    }

    /// The same on every device, so that results can be compared.
    pub fn held_out_noise(&self, len: usize) -> Vec<f32> {
        let mut random = StdRng::seed_from_u64(!self.settings.seed);
        (0..len)
            .map(|_| self.settings.noise as f32 * random.sample::<f32, _>(StandardNormal))
            .collect()
    }

    /// A random batch of training images.
    pub fn draw(&mut self) -> Vec<f32> {
        let draw = |_| {
            let image = self.images.training.choose(&mut self.random).expect("there are images");
            images::reoriented(image, self.settings.size, &mut self.random)
        };
        pairs(&Vec::from_iter((0..self.settings.batch).map(draw)))
    }

    fn magnitudes(&self, batch: &[f32]) -> Vec<Vec<f32>> {
        let magnitudes =
            |image: &[f32]| image.chunks(2).map(|pair| pair[0].hypot(pair[1])).collect();
        batch.chunks(2 * self.settings.size.pow(2)).map(magnitudes).collect()
    }

    /// The mean over images, in dB of their magnitudes, with each true image's brightest pixel as the peak.
    pub fn psnr(&self, images: &[f32], truth: &[f32]) -> f64 {
        let psnr = |(image, truth): (&Vec<f32>, Vec<f32>)| {
            let squares: f64 =
                image.iter().zip(&truth).map(|(a, b)| f64::from(a - b).powi(2)).sum();
            10.0 * (f64::from(brightest(&truth)).powi(2) * truth.len() as f64 / squares).log10()
        };
        let images = self.magnitudes(images);
        images.iter().zip(self.magnitudes(truth)).map(psnr).sum::<f64>() / images.len() as f64
    }

    /// Each image at the scale that fits its truth best.
    pub fn best_scaled(&self, images: &[f32], truth: &[f32]) -> Vec<f32> {
        let dot =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
        let pairs = self.magnitudes(images).into_iter().zip(self.magnitudes(truth));
        let scales = pairs.map(|(image, truth)| (dot(&image, &truth) / dot(&image, &image)) as f32);
        let scaled = images.chunks(2 * self.settings.size.pow(2)).zip(scales);
        scaled.flat_map(|(image, scale)| image.iter().map(move |part| part * scale)).collect()
    }

    /// The first and last image of each batch, a batch to a column. The first batch sets the white.
    pub fn save_side_by_side(&self, path: &Path, batches: &[&[f32]]) -> Result<()> {
        let column = |batch: &&[f32]| {
            let images = self.magnitudes(batch);
            [&images[0][..], &images[images.len() - 1]].concat()
        };
        let (size, columns) = (self.settings.size, Vec::from_iter(batches.iter().map(column)));
        let row = |row: usize| columns.iter().flat_map(move |column| &column[row * size..][..size]);
        let picture = Vec::from_iter((0..2 * size).flat_map(row).copied());
        crate::output::save_picture(path, &picture, size * columns.len(), brightest(&columns[0]))
    }
}

fn pairs(images: &[Image]) -> Vec<f32> {
    images.iter().flatten().flat_map(|&pixel| [pixel, 0.0]).collect()
}

fn brightest(image: &[f32]) -> f32 {
    image.iter().copied().fold(0.0, f32::max)
}
