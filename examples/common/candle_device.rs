//! Choosing a candle device by name.

use anyhow::{Result, bail};
use candle_core::Device;

pub fn open(name: &str) -> Result<Device> {
    match name {
        "cpu" => Ok(Device::Cpu),
        "cuda" if cfg!(feature = "candle-cuda") => Ok(Device::new_cuda(0)?),
        "cuda" => bail!("this build lacks CUDA for candle: add `--features candle-cuda`"),
        _ => bail!("--device: with candle, expected cpu or cuda, got {name}"),
    }
}
