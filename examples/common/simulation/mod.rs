//! Simulated multi-coil scans as Burn tensors.
#![allow(dead_code, reason = "each example uses a part")]

mod scans;

use anyhow::Result;
use burn::tensor::{Device, Distribution, Tensor};
use cube_nufft::burn::Operator;

pub use scans::{OPTIONS, Scans, Settings};

/// Images are complex, `[batch, size, size, 2]`.
pub struct Simulation<'a> {
    pub scans: Scans<'a>,
    /// `[1, coils, size, size, 2]`
    pub maps: Tensor<5>,
}

impl<'a> Simulation<'a> {
    pub fn new(settings: &'a Settings, device: &Device) -> Result<Self> {
        device.seed(settings.seed);
        let scans = Scans::new(settings)?;
        Ok(Self { maps: images(&scans.maps(), settings.size, device).unsqueeze(), scans })
    }

    pub fn held_out(&self) -> Tensor<4> {
        images(&self.scans.held_out(), self.scans.settings.size, &self.maps.device())
    }

    /// A random batch of training images.
    pub fn draw(&mut self) -> Tensor<4> {
        images(&self.scans.draw(), self.scans.settings.size, &self.maps.device())
    }

    /// Noisy k-space, `[batch, coils, samples, 2]`.
    pub fn measure(&self, sense: &Operator, images: Tensor<4>) -> Result<Tensor<4>> {
        let clean: Tensor<4> = sense.forward(images)?;
        Ok(clean.random_like(Distribution::Normal(0.0, 1.0)) * self.scans.settings.noise + clean)
    }

    /// The same of the held-out images, with the noise that they have in every framework.
    pub fn measure_held_out(&self, sense: &Operator) -> Result<Tensor<4>> {
        let clean: Tensor<4> = sense.forward(self.held_out())?;
        let noise = self.scans.held_out_noise(clean.shape().num_elements());
        Ok(Tensor::<1>::from_floats(&noise[..], &clean.device()).reshape(clean.dims()) + clean)
    }
}

fn images(pairs: &[f32], size: usize, device: &Device) -> Tensor<4> {
    Tensor::<1>::from_floats(pairs, device).reshape([
        pairs.len() / (2 * size * size),
        size,
        size,
        2,
    ])
}

pub fn on_host(images: &Tensor<4>) -> Result<Vec<f32>> {
    Ok(images.clone().try_into_data()?.iter().collect())
}

/// A trajectory as `[M, 2]`.
pub fn points(trajectory: &[[f64; 2]], device: &Device) -> Tensor<2> {
    Tensor::<1>::from_floats(trajectory.as_flattened(), device).reshape([-1, 2])
}
