//! An unrolled network: data-consistency layers alternate with small convolutional networks.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::module::{Initializer, Module};
use burn::nn::PaddingConfig2d;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::store::{ModuleSnapshot, SafetensorsStore};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Tensor};
use cube_nufft::burn::LeastSquares;
use cube_nufft::burn::nn::{CgStep, GradientStep};
use cube_nufft::solve::Cg;
use safetensors::SafeTensors;

use crate::fitting::within;

const FIRST_REGULARISER: f64 = 0.05;
/// The key under which a file's metadata has the one setting that its tensors do not show.
const CG_ITERATIONS: &str = "cg_iterations";

/// The size of a network.
#[derive(clap::Args, Clone, Copy)]
pub struct Architecture {
    /// Pairs of a data-consistency layer and a convolutional network.
    #[arg(long, default_value_t = 5, value_parser = within(1, 64))]
    cascades: usize,
    /// Convolutions in each cascade.
    #[arg(long, default_value_t = 3, value_parser = within(2, 32))]
    layers: usize,
    /// Channels between convolutions.
    #[arg(long, default_value_t = 16, value_parser = within(1, 512))]
    channels: usize,
    /// Conjugate-gradient iterations in each cascade, as in MoDL. With 0 it takes one gradient step.
    #[arg(long, default_value_t = 0, value_parser = within(0, 1000))]
    cg_iterations: usize,
}

/// It has one of the two data-consistency layers.
#[derive(Module, Debug)]
struct Cascade {
    step: Option<GradientStep>,
    cg: Option<CgStep>,
    convolutions: Vec<Conv2d>,
}

impl Cascade {
    fn denoised(&self, image: Tensor<4>) -> Tensor<4> {
        let mut features = self.convolutions[0].forward(image.clone().permute([0, 3, 1, 2]));
        for convolution in &self.convolutions[1..] {
            features = convolution.forward(relu(features));
        }
        // Wider layers add up more terms, so without this one learning rate would not suit them all.
        let scale = 4.0 / self.convolutions[0].weight.dims()[0] as f32;
        image + features.permute([0, 2, 3, 1]) * scale
    }
}

#[derive(Module, Debug)]
pub struct Network {
    cascades: Vec<Cascade>,
    cg_iterations: usize,
}

impl Network {
    /// Gradient steps start at `step_size`.
    pub fn new(architecture: Architecture, step_size: f64, device: &Device) -> Result<Self> {
        let Architecture { cascades, layers, channels, cg_iterations } = architecture;
        let convolution = |layer: usize| {
            let last = layer + 1 == layers;
            let config = Conv2dConfig::new(
                [if layer == 0 { 2 } else { channels }, if last { 2 } else { channels }],
                [3, 3],
            );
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
        Ok(Self { cascades: (0..cascades).map(cascade).collect::<Result<_>>()?, cg_iterations })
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
            image = cascade.denoised(image);
        }
        Ok(image)
    }

    /// The network without its data-consistency layers.
    pub fn convolutions_alone(&self, image: Tensor<4>) -> Tensor<4> {
        self.cascades.iter().fold(image, |image, cascade| cascade.denoised(image))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let mut store = SafetensorsStore::from_bytes(None)
            .metadata(CG_ITERATIONS, self.cg_iterations.to_string());
        self.save_into(&mut store)?;
        Ok(cube_nufft::io::write_whole(path, &store.get_bytes()?)?)
    }

    /// The architecture is that of the file.
    pub fn load(path: &Path, device: &Device) -> Result<Self> {
        const EXPECTED: &str = "expected weights that this example saved";
        let bytes = std::fs::read(path)?;
        let (_, file) = SafeTensors::read_metadata(&bytes)?;
        let bias = |cascade: usize, layer: usize| {
            file.info(&format!("cascades.{cascade}.convolutions.{layer}.bias"))
        };
        let iterations = file.metadata().as_ref().and_then(|metadata| metadata.get(CG_ITERATIONS));
        let architecture = Architecture {
            cascades: (0..).take_while(|&cascade| bias(cascade, 0).is_some()).count(),
            layers: (0..).take_while(|&layer| bias(0, layer).is_some()).count(),
            channels: bias(0, 0).context(EXPECTED)?.shape.iter().product(),
            cg_iterations: iterations.and_then(|text| text.parse().ok()).context(EXPECTED)?,
        };
        let mut network = Self::new(architecture, 1.0, device)?;
        let unused = network.load_from(&mut SafetensorsStore::from_bytes(Some(bytes)))?.unused;
        ensure!(unused.is_empty(), "{EXPECTED}, got also {unused:?}");
        Ok(network)
    }
}
