//! Projectors for tomography: parallel beams by the Fourier slice theorem, and SPECT by rotation.
//!
//! Their tensors are real, with the batch item first. Each back-projector is its projector's exact
//! adjoint, and each pair is an [`Operator`](crate::operators::Operator) too. With Burn and candle,
//! use the aliases in their modules.
//!
//! ```
//! # #[cfg(feature = "burn")] {
//! use burn::tensor::{Device, Tensor};
//! use cube_nufft::burn::{Osem, Spect};
//! use cube_nufft::tomography::{Camera, Collimator};
//!
//! let angles: Vec<f64> = (0..12).map(|view| f64::from(30 * view).to_radians()).collect();
//! let camera = Camera::circular(&angles, 20.0, [0.5, 0.5]).collimator(Collimator::linear(0.02, 0.1));
//! let water = Tensor::<4>::full([1, 16, 16, 8], 0.15, &Device::flex());
//! let spect = Spect::new(&camera, water.clone())?;
//!
//! let counts: Tensor<4> = spect.project(water.ones_like())?;
//! assert_eq!(counts.dims(), [1, 12, 16, 8]);
//! let activity: Tensor<4> = Osem::new(&spect, counts, 4)?.solve(5)?;
//! # }
//! # Ok::<(), cube_nufft::Error>(())
//! ```

mod camera;
mod filter;
mod osem;
mod radon;
mod spect;

pub use camera::{Camera, Collimator};
pub use filter::Filter;
pub use osem::Osem;
pub use radon::{Detector, Radon};
pub use spect::Spect;
