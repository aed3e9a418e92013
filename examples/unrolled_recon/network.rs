//! An unrolled network: data-consistency layers alternate with small convolutional networks.

use std::path::Path;

use anyhow::{Result, ensure};
use burn::module::{Initializer, Module};
use burn::nn::PaddingConfig2d;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::store::{ModuleSnapshot, SafetensorsStore};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Tensor};
use cube_nufft::burn::LeastSquares;
use cube_nufft::burn::nn::{CgStep, GradientStep};
use cube_nufft::solve::Cg;

use crate::architecture::{Architecture, CG_ITERATIONS, FIRST_REGULARISER};

/// It has one of the two data-consistency layers.
#[derive(Module, Debug)]
struct Cascade {
    step: Option<GradientStep>,
    cg: Option<CgStep>,
    convolutions: Vec<Conv2d>,
}

impl Cascade {
    fn denoised(&self, image: Tensor<4>, scale: f64) -> Tensor<4> {
        let mut features = self.convolutions[0].forward(image.clone().permute([0, 3, 1, 2]));
        for convolution in &self.convolutions[1..] {
            features = convolution.forward(relu(features));
        }
        image + features.permute([0, 2, 3, 1]) * scale
    }
}

#[derive(Module, Debug)]
pub struct Network {
    cascades: Vec<Cascade>,
    #[module(skip)]
    architecture: Architecture,
}

impl Network {
    /// Gradient steps start at `step_size`.
    pub fn new(architecture: Architecture, step_size: f64, device: &Device) -> Result<Self> {
        let Architecture { cascades, layers, cg_iterations, .. } = architecture;
        let convolution = |layer: usize| {
            let last = layer + 1 == layers;
            let config = Conv2dConfig::new(architecture.widths(layer), [3, 3]);
            // Untrained, the network only fits the data.
            let initializer = if last { Initializer::Zeros } else { config.initializer.clone() };
            config.with_padding(PaddingConfig2d::Same).with_initializer(initializer).init(device)
        };
        let cascade = |_| {
            let cg = || CgStep::new(FIRST_REGULARISER, Cg::new(cg_iterations), device);
            Ok(Cascade {
                step: (cg_iterations == 0)
                    .then(|| GradientStep::new(step_size, device))
                    .transpose()?,
                cg: (cg_iterations > 0).then(cg).transpose()?,
                convolutions: (0..layers).map(convolution).collect(),
            })
        };
        Ok(Self { cascades: (0..cascades).map(cascade).collect::<Result<_>>()?, architecture })
    }

    /// Complex images, `[batch, size, size, 2]`.
    pub fn forward(&self, problem: &LeastSquares) -> Result<Tensor<4>> {
        let mut image: Tensor<4> = problem.back_projection()?;
        for cascade in &self.cascades {
            if let Some(step) = &cascade.step {
                image = step.forward(problem, image)?;
            }
            if let Some(cg) = &cascade.cg {
                image = cg.forward(problem, image)?;
            }
            image = cascade.denoised(image, self.architecture.residual_scale());
        }
        Ok(image)
    }

    /// The network without its data-consistency layers.
    pub fn convolutions_alone(&self, image: Tensor<4>) -> Tensor<4> {
        self.cascades.iter().fold(image, |image, cascade| {
            cascade.denoised(image, self.architecture.residual_scale())
        })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let mut store = SafetensorsStore::from_bytes(None)
            .metadata(CG_ITERATIONS, self.architecture.cg_iterations.to_string());
        self.save_into(&mut store)?;
        Ok(cube_nufft::io::write_whole(path, &store.get_bytes()?)?)
    }

    /// The architecture is that of the file.
    pub fn load(path: &Path, device: &Device) -> Result<Self> {
        let bytes = std::fs::read(path)?;
        let mut network = Self::new(Architecture::of_weights(&bytes)?, 1.0, device)?;
        let unused = network.load_from(&mut SafetensorsStore::from_bytes(Some(bytes)))?.unused;
        ensure!(unused.is_empty(), "expected weights that this example saved, got also {unused:?}");
        Ok(network)
    }
}
