//! One suite for every device. `CUBE_NUFFT_DEVICE` names it: `cpu` (the default), `wgpu`, `vulkan`,
//! `metal`, `cuda` or `rocm`. Results are judged by the direct sum, finite differences and the
//! adjoint identity.
//!
//! With `CUBE_NUFFT_FRAMEWORK=candle`, every `Problem` runs through candle on that device instead.

mod accuracy;
mod batches;
#[cfg(feature = "candle")]
mod candle;
mod edge_cases;
mod errors;
mod fft;
mod gradients;
mod gridding;
mod harness;
mod large;
mod operators;
mod random;
mod resources;
mod slices;
mod state;
mod tomography;
mod type3;
// SPIR-V and Metal kernels bypass the validation that this relies on.
#[cfg(all(feature = "wgpu", not(feature = "vulkan"), not(feature = "metal")))]
mod own_device;
