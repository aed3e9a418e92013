//! The network of `unrolled_recon`, in candle. Its parameters have the same names.

use anyhow::Result;
use candle_core::{Module, Tensor};
use candle_nn::{Conv2d, Conv2dConfig, Init, VarBuilder};
use cube_nufft::candle::LeastSquares;
use cube_nufft::candle::nn::{CgStep, GradientStep};
use cube_nufft::solve::Cg;

use crate::architecture::{Architecture, FIRST_REGULARISER};

enum Consistency {
    Step(GradientStep),
    Cg(CgStep),
}

pub struct Network {
    cascades: Vec<(Consistency, Vec<Conv2d>)>,
    architecture: Architecture,
}

impl Network {
    /// Gradient steps start at `step_size`.
    pub fn new(
        architecture: Architecture,
        step_size: f64,
        builder: &VarBuilder<'_>,
    ) -> Result<Self> {
        let cascade = |index: usize| {
            let builder = builder.pp("cascades").pp(index);
            let convolution = |layer: usize| {
                let (builder, [inputs, outputs]) =
                    (builder.pp("convolutions").pp(layer), architecture.widths(layer));
                // Untrained, the network only fits the data.
                let bound = (9.0 * inputs as f64).sqrt().recip();
                let start = if layer + 1 == architecture.layers {
                    Init::Const(0.0)
                } else {
                    Init::Uniform { lo: -bound, up: bound }
                };
                let weight = builder.get_with_hints((outputs, inputs, 3, 3), "weight", start)?;
                let bias = builder.get_with_hints(outputs, "bias", start)?;
                Ok(Conv2d::new(
                    weight,
                    Some(bias),
                    Conv2dConfig { padding: 1, ..Default::default() },
                ))
            };
            let consistency = match architecture.cg_iterations {
                0 => Consistency::Step(GradientStep::new(step_size, builder.pp("step"))?),
                iterations => Consistency::Cg(CgStep::new(
                    FIRST_REGULARISER,
                    Cg::new(iterations),
                    builder.pp("cg"),
                )?),
            };
            Ok((consistency, (0..architecture.layers).map(convolution).collect::<Result<_>>()?))
        };
        Ok(Self {
            cascades: (0..architecture.cascades).map(cascade).collect::<Result<_>>()?,
            architecture,
        })
    }

    /// Complex images, `[batch, size, size, 2]`.
    pub fn forward(&self, problem: &LeastSquares) -> Result<Tensor> {
        let mut image: Tensor = problem.back_projection()?;
        for (consistency, convolutions) in &self.cascades {
            image = match consistency {
                Consistency::Step(step) => step.forward(problem, &image)?,
                Consistency::Cg(cg) => cg.forward(problem, &image)?,
            };
            let mut features =
                convolutions[0].forward(&image.permute((0, 3, 1, 2))?.contiguous()?)?;
            for convolution in &convolutions[1..] {
                features = convolution.forward(&features.relu()?)?;
            }
            image = (image + features.permute((0, 2, 3, 1))? * self.architecture.residual_scale())?;
        }
        Ok(image)
    }
}
