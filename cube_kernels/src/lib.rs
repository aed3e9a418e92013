//! The CubeCL kernels behind [`cube-nufft`](https://docs.rs/cube-nufft), and the host code that
//! sizes and launches them. Use that crate: this one follows its needs and promises no stable API.
//!
//! Nothing here knows a tensor framework. Buffers and launches go through a [`Launcher`], and all
//! complex data is interleaved and row-major.

mod atomics;
mod clear;
mod coils;
mod complex;
mod correlate;
mod fft;
mod launch;
mod points;
mod real;
mod rows;
mod spect;
mod tiles;

pub use clear::clear;
pub use coils::{Maps, combine_coils};
pub use correlate::correlate;
pub use fft::{Factors, Fields, LARGEST_PRIME, LineFft, Nest, Reached, Side, Spectrum};
#[cfg(feature = "cuda")]
pub use launch::cuda;
pub use launch::{Arguments, DeviceError, Kernel, Launcher, Span, most_units, processors};
pub use points::{Coordinates, Correction, Frame, Frames, SortedPoints, extents};
pub use real::{Constants, Precision};
pub use rows::{Reduction, reduce_rows};
pub use spect::{Projection, Scan};
pub use tiles::{Slab, Slopes, Tiling};
