//! An example's output folder, its pictures and metrics, and its last words.
#![allow(dead_code, reason = "each example uses a part")]

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// Creates the folder, and says which device will be used.
pub fn start(out: &Path, device: &str) -> Result<()> {
    std::fs::create_dir_all(out).with_context(|| format!("creating {}", out.display()))?;
    println!("device: {device}");
    Ok(())
}

/// Saves rows of `width` values as grey levels from 0 to `white`.
pub fn save_picture(path: &Path, values: &[f32], width: usize, white: f32) -> Result<()> {
    let grey = Vec::from_iter(values.iter().map(|value| (255.0 * value / white).round() as u8));
    image::save_buffer(
        path,
        &grey,
        width as u32,
        (values.len() / width) as u32,
        image::ColorType::L8,
    )
    .with_context(|| format!("writing {}", path.display()))
}

pub fn save_metrics(out: &Path, metrics: &serde_json::Value) -> Result<()> {
    cube_nufft::io::write_whole(out.join("metrics.json"), format!("{metrics:#}\n").as_bytes())?;
    println!("{metrics:#}\nsaved in {}", out.display());
    Ok(())
}

/// Prints an error with its causes, and with no backtrace.
pub fn report(error: anyhow::Error) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
