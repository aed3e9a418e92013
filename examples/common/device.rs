//! Choosing a Burn device by name.

use anyhow::{Context, Result};
use burn::tensor::Device;

/// A Burn backend. Each GPU one needs the crate feature of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    Cpu,
    Wgpu,
    Vulkan,
    Metal,
    Cuda,
    Rocm,
}

impl Backend {
    /// The backend's default device.
    pub fn device(self) -> Result<Device> {
        use burn::tensor::DeviceType;
        let kind = match self {
            Self::Cpu => Some(DeviceType::Flex),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => Some(DeviceType::Wgpu),
            #[cfg(feature = "vulkan")]
            Self::Vulkan => Some(DeviceType::Vulkan),
            #[cfg(feature = "metal")]
            Self::Metal => Some(DeviceType::Metal),
            #[cfg(feature = "cuda")]
            Self::Cuda => Some(DeviceType::Cuda),
            #[cfg(feature = "rocm")]
            Self::Rocm => Some(DeviceType::Rocm),
            #[allow(unreachable_patterns, reason = "with every feature on")]
            _ => None,
        };
        let name = format!("{self:?}").to_lowercase();
        let kind =
            kind.with_context(|| format!("this build lacks {name}: add `--features {name}`"))?;
        Device::enumerate(kind)
            .first()
            .cloned()
            .with_context(|| format!("no {name} device was found"))
    }
}
