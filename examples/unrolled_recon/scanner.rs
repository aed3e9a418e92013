//! A simulated multi-coil radial scan, and its adjoint.

use std::f32::consts::{PI, TAU};

use anyhow::Result;
use burn::tensor::{Device, Distribution, Tensor, TensorData};
use cube_nufft::burn::Plan;
use cube_nufft::{Complex, Options};

const GOLDEN_ANGLE: f32 = PI * 0.618_034;

/// Images are `[batch, size, size, 2]`, and k-space is `[batch, coils, samples, 2]`.
pub struct Scanner {
    plan: Plan,
    /// `[1, coils, size, size, 2]`, with unit sum of squares at each pixel.
    maps: Tensor<5>,
    /// The k-space area that each sample stands for, in Nyquist cells: `[1, 1, samples, 1]`.
    areas: Tensor<4>,
}

impl Scanner {
    pub fn new(size: usize, coils: usize, spokes: usize, device: &Device) -> Result<Self> {
        // Readouts are oversampled twice, so samples lie half a cell apart.
        let radii = || (0..2 * size).map(|sample| (sample as f32 + 0.5) / 2.0 - size as f32 / 2.0);
        let spoke = |spoke: usize| {
            radii().map(move |radius| {
                Complex::from_polar(radius * TAU / size as f32, GOLDEN_ANGLE * spoke as f32)
            })
        };
        let points = complex((0..spokes).flat_map(spoke).collect(), [spokes * 2 * size, 2], device);
        let areas: Vec<f32> = (0..spokes)
            .flat_map(|_| radii())
            .map(|radius| radius.abs() * PI / spokes as f32 / 2.0)
            .collect();

        let map = |coil: usize| {
            let place = Complex::from_polar(1.3, TAU * coil as f32 / coils as f32);
            let coordinate = move |index: usize| 2.0 * index as f32 / size as f32 - 1.0;
            (0..size * size).map(move |pixel| {
                let offset =
                    Complex::new(coordinate(pixel / size), coordinate(pixel % size)) - place;
                Complex::from_polar(1.0 / (0.3 + offset.norm_sqr()), offset.arg())
            })
        };
        let maps = complex((0..coils).flat_map(map).collect(), [1, coils, size, size, 2], device);
        Ok(Self {
            plan: Plan::new(points, &[size, size], Options::new().tolerance(1e-4).unitary(true))?,
            maps: maps.clone() / maps.powi_scalar(2).sum_dim(4).sum_dim(1).sqrt(),
            areas: Tensor::from_data(TensorData::new(areas, [1, 1, spokes * 2 * size, 1]), device),
        })
    }

    /// Noisy k-space of real images, `[batch, size, size]`.
    pub fn measure(&self, images: Tensor<3>, noise: f64) -> Result<Tensor<4>> {
        let images: Tensor<5> = images.unsqueeze_dims(&[1, 4]);
        let clean: Tensor<4> = self.plan.type2(images * self.maps.clone())?;
        Ok(clean.random_like(Distribution::Normal(0.0, 1.0)) * noise + clean)
    }

    /// The density-weighted adjoint.
    pub fn adjoint(&self, kspace: Tensor<4>) -> Result<Tensor<4>> {
        self.combine(kspace * self.areas.clone())
    }

    /// The gradient of the weighted misfit `‖A image - kspace‖² / 2`.
    pub fn misfit_gradient(&self, image: Tensor<4>, kspace: Tensor<4>) -> Result<Tensor<4>> {
        let predicted: Tensor<4> =
            self.plan.type2(multiply(self.maps.clone(), image.unsqueeze_dim(1), 1.0))?;
        // Where spokes are further apart than a cell, full weights would make steps overshoot.
        self.combine((predicted - kspace) * self.areas.clone().clamp_max(0.5))
    }

    fn combine(&self, kspace: Tensor<4>) -> Result<Tensor<4>> {
        Ok(multiply(self.maps.clone(), self.plan.type1(kspace)?, -1.0).sum_dim(1).squeeze_dim(1))
    }
}

fn complex<const R: usize>(
    values: Vec<Complex<f32>>,
    shape: [usize; R],
    device: &Device,
) -> Tensor<R> {
    Tensor::from_data(TensorData::new(bytemuck::cast_vec::<_, f32>(values), shape), device)
}

/// `a·b`, or `conj(a)·b` if `sign` is -1.
fn multiply(a: Tensor<5>, b: Tensor<5>, sign: f32) -> Tensor<5> {
    let (re, im) = (a.clone().narrow(4, 0, 1), a.narrow(4, 1, 1) * sign);
    b.clone() * re + b.flip([4]) * Tensor::cat(vec![-im.clone(), im], 4)
}
