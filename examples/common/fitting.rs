//! What the examples that run gradient descent share: argument checks, progress and the step size.
#![allow(dead_code, reason = "each example uses a part")]

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use indicatif::{ProgressBar, ProgressStyle};

pub fn within(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

pub fn not_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..f64::INFINITY).contains(number));
    number.ok_or("expected a finite number, 0 or more")
}

pub fn progress_bar(steps: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?;
    Ok(ProgressBar::new(steps as u64).with_style(style))
}

/// The share of the learning rate at `step`, from 1: a short warm-up, then a line down to zero.
pub fn schedule(step: usize, steps: usize) -> f64 {
    (step as f64 / 20.0).min(1.0) * (steps + 1 - step) as f64 / steps as f64
}
