//! An unrolled network: EM updates alternate with small convolutional networks.

use anyhow::Result;
use burn::module::{Initializer, Module};
use burn::nn::PaddingConfig2d;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Tensor};
use cube_nufft::burn::Osem;

const CASCADES: usize = 2;
/// The activity and the attenuation go in, and a correction comes out.
const CHANNELS: [usize; 4] = [2, 12, 12, 1];

#[derive(Module, Debug)]
pub struct Network {
    cascades: Vec<Vec<Conv2d>>,
}

impl Network {
    pub fn new(device: &Device) -> Self {
        let convolution = |channels: &[usize]| {
            let config = Conv2dConfig::new([channels[0], channels[1]], [3, 3]);
            // Untrained, the network only goes on with OSEM.
            let initializer =
                if channels[1] == 1 { Initializer::Zeros } else { config.initializer.clone() };
            config.with_padding(PaddingConfig2d::Same).with_initializer(initializer).init(device)
        };
        Self {
            cascades: (0..CASCADES)
                .map(|_| CHANNELS.windows(2).map(convolution).collect())
                .collect(),
        }
    }

    /// Improves `activity`, `[1, rows, columns, slices]`, slice by slice.
    pub fn forward(
        &self,
        osem: &Osem,
        subsets: usize,
        mut activity: Tensor<4>,
        attenuation: &Tensor<4>,
    ) -> Result<Tensor<4>> {
        // Scans differ in their counts by any factor.
        let level = activity.clone().max().unsqueeze::<4>() / 4.0 + f32::MIN_POSITIVE;
        for (index, convolutions) in self.cascades.iter().enumerate() {
            activity = osem.update(activity, index % subsets)?;
            let inputs = vec![activity.clone() / level.clone(), attenuation.clone() * 10.0];
            let mut features =
                convolutions[0].forward(Tensor::cat(inputs, 0).permute([3, 0, 1, 2]));
            for convolution in &convolutions[1..] {
                features = convolution.forward(relu(features));
            }
            activity = relu(activity + features.permute([1, 2, 3, 0]) * level.clone());
        }
        Ok(activity)
    }
}
