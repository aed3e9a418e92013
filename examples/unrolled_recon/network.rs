//! An unrolled network: data-consistency steps alternate with small convolutional networks.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::module::{Initializer, Module, Param};
use burn::nn::PaddingConfig2d;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::store::{ModuleSnapshot, SafetensorsStore};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Tensor};
use safetensors::SafeTensors;

use crate::scanner::Scanner;

/// The size of a network.
#[derive(clap::Args, Clone, Copy)]
pub struct Architecture {
    /// Pairs of a data-consistency step and a convolutional network.
    #[arg(long, default_value_t = 5, value_parser = crate::within(1, 64))]
    cascades: usize,
    /// Convolutions in each cascade.
    #[arg(long, default_value_t = 3, value_parser = crate::within(2, 32))]
    layers: usize,
    /// Channels between convolutions.
    #[arg(long, default_value_t = 16, value_parser = crate::within(1, 512))]
    channels: usize,
}

#[derive(Module, Debug)]
struct Cascade {
    step: Param<Tensor<1>>,
    convolutions: Vec<Conv2d>,
}

#[derive(Module, Debug)]
pub struct Network {
    cascades: Vec<Cascade>,
}

impl Network {
    pub fn new(Architecture { cascades, layers, channels }: Architecture, device: &Device) -> Self {
        let convolution = |layer: usize| {
            let last = layer + 1 == layers;
            let config = Conv2dConfig::new(
                [if layer == 0 { 2 } else { channels }, if last { 2 } else { channels }],
                [3, 3],
            );
            // Untrained, the network is plain gradient descent.
            let initializer = if last { Initializer::Zeros } else { config.initializer.clone() };
            config.with_padding(PaddingConfig2d::Same).with_initializer(initializer).init(device)
        };
        let cascade = |_| Cascade {
            step: Param::from_tensor(Tensor::ones([1], device)),
            convolutions: (0..layers).map(convolution).collect(),
        };
        Self { cascades: (0..cascades).map(cascade).collect() }
    }

    /// Complex images, `[batch, size, size, 2]`.
    pub fn forward(&self, scanner: &Scanner, kspace: Tensor<4>) -> Result<Tensor<4>> {
        let mut image = scanner.adjoint(kspace.clone())?;
        for Cascade { step, convolutions } in &self.cascades {
            image = image.clone()
                - scanner.misfit_gradient(image, kspace.clone())? * step.val().unsqueeze();
            let mut features = convolutions[0].forward(image.clone().permute([0, 3, 1, 2]));
            for convolution in &convolutions[1..] {
                features = convolution.forward(relu(features));
            }
            // Wider layers add up more terms, so without this one learning rate would not suit them all.
            let scale = 4.0 / convolutions[0].weight.dims()[0] as f32;
            image = image + features.permute([0, 2, 3, 1]) * scale;
        }
        Ok(image)
    }

    /// A failed write leaves any earlier file whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut store = SafetensorsStore::from_bytes(None);
        self.save_into(&mut store)?;
        let partial = path.with_added_extension("partial");
        std::fs::write(&partial, store.get_bytes()?)?;
        Ok(std::fs::rename(partial, path)?)
    }

    /// The architecture is that of the file.
    pub fn load(path: &Path, device: &Device) -> Result<Self> {
        let bytes = std::fs::read(path)?;
        let file = SafeTensors::deserialize(&bytes)?;
        let bias = |cascade: usize, layer: usize| {
            file.tensor(&format!("cascades.{cascade}.convolutions.{layer}.bias"))
        };
        let architecture = Architecture {
            cascades: (0..).take_while(|&cascade| bias(cascade, 0).is_ok()).count(),
            layers: (0..).take_while(|&layer| bias(0, layer).is_ok()).count(),
            channels: bias(0, 0)
                .context("expected weights that this example saved")?
                .shape()
                .iter()
                .product(),
        };
        let mut network = Self::new(architecture, device);
        let unused = network.load_from(&mut SafetensorsStore::from_bytes(Some(bytes)))?.unused;
        ensure!(unused.is_empty(), "expected weights that this example saved, got also {unused:?}");
        Ok(network)
    }
}
