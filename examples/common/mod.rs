//! What the reconstruction examples share: their device, and their pictures and metrics.

mod device;

use std::path::PathBuf;

use anyhow::{Context, Result};
use burn::tensor::{Device, Tensor, TensorData};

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
        std::fs::create_dir_all(&self.out)
            .with_context(|| format!("creating {}", self.out.display()))?;
        let (device, name) = match self.device {
            Some(backend) => (backend.device()?, format!("{backend:?}").to_lowercase()),
            None => real_gpu().unwrap_or_else(|| (Device::flex(), "cpu".into())),
        };
        println!("device: {name}");
        Ok((device, name))
    }

    /// Saves `[height, width]` as grey levels from 0 to `white`.
    pub fn save_picture(&self, name: &str, picture: Tensor<2>, white: f32) -> Result<()> {
        let [height, width] = picture.dims();
        let grey = picture
            .try_into_data()?
            .iter::<f32>()
            .map(|value| (255.0 * value / white).round() as u8)
            .collect::<Vec<_>>();
        let path = self.out.join(name);
        image::save_buffer(&path, &grey, width as u32, height as u32, image::ColorType::L8)
            .with_context(|| format!("writing {}", path.display()))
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
        cube_nufft::io::write_whole(
            self.out.join("metrics.json"),
            format!("{metrics:#}\n").as_bytes(),
        )?;
        println!("{metrics:#}\nsaved in {}", self.out.display());
        Ok(())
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

/// Prints an error with its causes, and with no backtrace.
pub fn report(error: anyhow::Error) -> std::process::ExitCode {
    eprintln!("error: {error:#}");
    std::process::ExitCode::FAILURE
}
