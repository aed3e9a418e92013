//! What the Burn examples share: their device, and their output as tensors.
#![allow(dead_code, reason = "each example uses a part")]

mod device;
pub mod output;

use std::path::PathBuf;

use anyhow::Result;
use burn::tensor::{Device, Tensor, TensorData};

pub use output::report;

/// The arguments of every example.
#[derive(clap::Args)]
pub struct Common {
    /// The folder for pictures and `metrics.json`.
    #[arg(long, default_value = "out")]
    pub out: PathBuf,
    /// By default a GPU if there is one, and otherwise the CPU.
    #[arg(long)]
    device: Option<device::Backend>,
}

impl Common {
    /// Creates the output folder, and says which device will be used.
    pub fn start(&self) -> Result<(Device, String)> {
        let (device, name) = match self.device {
            Some(backend) => (backend.device()?, format!("{backend:?}").to_lowercase()),
            None => real_gpu().unwrap_or_else(|| (Device::flex(), "cpu".into())),
        };
        output::start(&self.out, &name)?;
        Ok((device, name))
    }

    /// Saves `[height, width]` as grey levels from 0 to `white`.
    pub fn save_picture(&self, name: &str, picture: Tensor<2>, white: f32) -> Result<()> {
        let (width, values) = (picture.dims()[1], Vec::from_iter(picture.try_into_data()?.iter()));
        output::save_picture(&self.out.join(name), &values, width, white)
    }

    pub fn save_arrays<const N: usize>(
        &self,
        name: &str,
        arrays: [(&str, TensorData); N],
    ) -> Result<()> {
        let named = |(name, data): (&str, TensorData)| Ok((name.into(), data.try_into()?));
        let arrays = arrays.into_iter().map(named).collect::<Result<_>>()?;
        Ok(cube_nufft::io::write_safetensors(self.out.join(name), &arrays)?)
    }

    pub fn save_metrics(&self, metrics: &serde_json::Value) -> Result<()> {
        output::save_metrics(&self.out, metrics)
    }
}

/// Software renderers are not physical cards, and are slower than the CPU engine.
fn real_gpu() -> Option<(Device, String)> {
    #[cfg(feature = "gpu")]
    if let Some(gpu) = Device::enumerate_physical().into_iter().next() {
        let device = gpu.devices.first()?.clone();
        return Some((device.clone(), format!("{} ({device:?})", gpu.name)));
    }
    None
}
