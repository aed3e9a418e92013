//! Non-uniform fast Fourier transforms of types 1, 2 and 3, on GPUs and CPUs.
//!
//! All three types are the sum `y_k = Σ_j c_j exp(±i t_k·p_j)`, in 1 to 3 dimensions:
//!
//! | type | from `p` | to `t` | default sign | in imaging |
//! |---|---|---|---|---|
//! | 1 | points | integer modes | `+` | adjoint: samples to image |
//! | 2 | integer modes | points | `-` | forward: image to samples |
//! | 3 | points | targets | `+` | |
//!
//! Points are radians, and coordinate `d` pairs with grid axis `d`. Arrays are row-major. You give a
//! [tolerance](Options::tolerance), and the plan picks the rest.
//!
//! - The `burn` module has them as differentiable ops on Burn tensors, on any of its devices.
//! - The `candle` module has them on candle tensors, on the CPU and CUDA.
//! - [`slice`](mod@slice) has them on slices of [`Complex`], on the CPU and with no framework.
//! - [`direct`] has the exact sums.
//! - `tomography` has parallel-beam and SPECT projectors.
//! - `operators` and `solve` have SENSE and its relatives, and conjugate gradients, for
//!   reconstruction. [`trajectory`] has points to go with them, and `io` has file formats.
//!
//! ```
//! use cube_nufft::slice::Plan;
//! use cube_nufft::{Complex, Options};
//!
//! let points = [[0.0f32, 0.0], [1.0, -2.0], [0.3, 3.0]];
//! let plan = Plan::new(&points, &[8, 6], Options::new())?;
//! let samples = plan.type2(&[Complex::new(1.0, 0.0); 8 * 6])?;
//! assert!((samples[0] - 48.0).norm() < 1e-3);
//! # Ok::<(), cube_nufft::Error>(())
//! ```

#![cfg_attr(
    not(all(feature = "kernels", feature = "tensors")),
    allow(dead_code, unused_imports, reason = "plans also hold what tensors and GPUs need")
)]

#[cfg(feature = "burn")]
pub mod burn;
#[cfg(feature = "candle")]
pub mod candle;
pub mod direct;
#[cfg(feature = "io")]
pub mod io;
#[cfg(feature = "tensors")]
pub mod operators;
pub mod slice;
#[cfg(feature = "tensors")]
pub mod solve;
#[cfg(feature = "tensors")]
pub mod tomography;
pub mod trajectory;

#[cfg(all(doctest, feature = "burn"))]
#[doc = include_str!("../README.md")]
struct Readme;

mod engine;
mod error;
mod options;
mod plan;
mod real;
mod recipe;
#[cfg(feature = "tensors")]
mod tensor;
mod window;

#[cfg(feature = "tuning")]
pub use engine::pass_over;
pub use error::{Error, Result};
pub use num_complex::Complex;
pub use options::{FftOptions, Options, Order, Sign};
pub use real::Real;
pub use window::Window;
