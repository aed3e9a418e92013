//! The filters of filtered back-projection.

use std::f64::consts::PI;

use num_complex::Complex64;

use crate::{FftOptions, Order, Result, slice};

/// The ramp, times a window that trades sharpness for less noise. They are listed sharpest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    /// No window.
    #[default]
    Ramp,
    /// `sin(ω/2) / (ω/2)`, for `ω` up to `π` per bin.
    SheppLogan,
    /// `cos(ω/2)`
    Cosine,
    /// `cos²(ω/2)`
    Hann,
}

impl Filter {
    /// On `len` frequencies in FFT order, for bins one apart. The ramp is sampled in space, because
    /// sampling `|ω|` would shift the image's mean.
    pub(super) fn response(self, len: usize) -> Result<Vec<f64>> {
        let tap = |lag: f64| match lag {
            0.0 => 0.25,
            _ => -(lag.abs() % 2.0) / (PI * lag).powi(2),
        };
        let taps = Vec::from_iter(Order::Fft.frequencies(len).map(tap).map(Complex64::from));
        let ramp = slice::fft(&taps, &[len], &[0], FftOptions::new())?;
        let window = |half: f64| match self {
            Self::SheppLogan if half != 0.0 => half.sin() / half,
            Self::Cosine => half.cos(),
            Self::Hann => half.cos().powi(2),
            _ => 1.0,
        };
        Ok(Order::Fft
            .frequencies(len)
            .zip(ramp)
            .map(|(k, ramp)| ramp.re * window(PI * k / len as f64))
            .collect())
    }
}
