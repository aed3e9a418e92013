//! Remote servers and data-parallel training. `CUBE_NUFFT_DEVICE` names the device that is served,
//! and that local runs use: `cpu` by default.

#[path = "../../examples/common/device.rs"]
mod device;
mod harness;
mod model;
mod ops;
mod parallel;
mod sessions;
