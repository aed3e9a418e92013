//! The unrolled MRI network's size and training, whichever framework runs it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use safetensors::SafeTensors;

use crate::fitting::{not_negative, within};

pub const FIRST_REGULARISER: f64 = 0.05;
/// The key under which a file's metadata has the one setting that its tensors do not show.
pub const CG_ITERATIONS: &str = "cg_iterations";

/// The size of a network.
#[derive(clap::Args, Clone, Copy, Debug)]
pub struct Architecture {
    /// Pairs of a data-consistency layer and a convolutional network.
    #[arg(long, default_value_t = 5, value_parser = within(1, 64))]
    pub cascades: usize,
    /// Convolutions in each cascade.
    #[arg(long, default_value_t = 3, value_parser = within(2, 32))]
    pub layers: usize,
    /// Channels between convolutions.
    #[arg(long, default_value_t = 16, value_parser = within(1, 512))]
    pub channels: usize,
    /// Conjugate-gradient iterations in each cascade, as in MoDL. With 0 it takes one gradient step.
    #[arg(long, default_value_t = 0, value_parser = within(0, 1000))]
    pub cg_iterations: usize,
}

impl Architecture {
    /// That of a safetensors file.
    pub fn of_weights(bytes: &[u8]) -> Result<Self> {
        const EXPECTED: &str = "expected weights that this example saved";
        let (_, file) = SafeTensors::read_metadata(bytes)?;
        let bias = |cascade: usize, layer: usize| {
            file.info(&format!("cascades.{cascade}.convolutions.{layer}.bias"))
        };
        let iterations = file.metadata().as_ref().and_then(|metadata| metadata.get(CG_ITERATIONS));
        Ok(Self {
            cascades: (0..).take_while(|&cascade| bias(cascade, 0).is_some()).count(),
            layers: (0..).take_while(|&layer| bias(0, layer).is_some()).count(),
            channels: bias(0, 0).context(EXPECTED)?.shape.iter().product(),
            cg_iterations: iterations.and_then(|text| text.parse().ok()).context(EXPECTED)?,
        })
    }

    /// The channels into and out of a cascade's convolution.
    pub fn widths(&self, layer: usize) -> [usize; 2] {
        [layer == 0, layer + 1 == self.layers].map(|is_end| if is_end { 2 } else { self.channels })
    }

    /// Wider layers add up more terms, so without this one learning rate would not suit them all.
    pub fn residual_scale(&self) -> f64 {
        4.0 / self.channels as f64
    }
}

/// How a network is trained.
#[derive(clap::Args)]
pub struct Training {
    /// By default a quarter of the size, about six times too few.
    #[arg(long, value_parser = within(1, 4096))]
    spokes: Option<usize>,
    /// Saved weights to start from. With `--steps 0` they are only evaluated.
    #[arg(long, conflicts_with_all = ["cascades", "layers", "channels", "cg_iterations"])]
    pub weights: Option<PathBuf>,
    #[arg(long, default_value_t = 300)]
    pub steps: usize,
    #[arg(long, default_value_t = 3e-3, value_parser = not_negative)]
    pub learning_rate: f64,
    #[command(flatten)]
    pub architecture: Architecture,
}

impl Training {
    pub fn spokes(&self, size: usize) -> usize {
        self.spokes.unwrap_or(size / 4)
    }

    /// Shows progress, and ten times in all reads the mean absolute error.
    pub fn watch(
        &self,
        step: usize,
        progress: &ProgressBar,
        loss: impl FnOnce() -> Result<f32>,
    ) -> Result<()> {
        progress.inc(1);
        if step.is_multiple_of(self.steps.div_ceil(10)) || step == self.steps {
            let loss = loss()?;
            ensure!(loss < 10.0, "training diverged by step {step}; lower --learning-rate");
            progress
                .suspend(|| println!("step {step}/{}: mean absolute error {loss:.5}", self.steps));
        }
        Ok(())
    }
}
