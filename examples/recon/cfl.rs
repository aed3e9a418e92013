//! BART's format: a text header with the dimensions, and column-major complex `f32` beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cube_nufft::Complex;

pub struct Cfl {
    /// The first varies fastest.
    pub dims: Vec<usize>,
    pub values: Vec<Complex<f32>>,
}

/// `name` may have either extension, or none.
pub fn read(name: &Path) -> Result<Cfl> {
    let has_extension =
        name.extension().is_some_and(|extension| extension == "cfl" || extension == "hdr");
    let stem = if has_extension { name.with_extension("") } else { PathBuf::from(name) };
    let (header, data) = (stem.with_added_extension("hdr"), stem.with_added_extension("cfl"));
    let dims = dimensions(&header).with_context(|| format!("reading {}", header.display()))?;
    let values = values(&data, &dims).with_context(|| format!("reading {}", data.display()))?;
    Ok(Cfl { dims, values })
}

fn dimensions(path: &Path) -> Result<Vec<usize>> {
    let bytes = std::fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.find(|line| line.ends_with("Dimensions")).context("expected a `# Dimensions` line")?;
    let line = lines.next().unwrap_or_default();
    let dims: Option<Vec<usize>> = line.split_whitespace().map(|size| size.parse().ok()).collect();
    dims.filter(|dims| !dims.is_empty() && !dims.contains(&0))
        .with_context(|| format!("expected positive dimensions, got `{line}`"))
}

fn values(path: &Path, dims: &[usize]) -> Result<Vec<Complex<f32>>> {
    let expected = dims.iter().fold(8, |bytes: u64, &size| bytes.saturating_mul(size as u64));
    let found = std::fs::metadata(path)?.len();
    ensure!(found == expected, "expected {expected} bytes for dimensions {dims:?}, got {found}");
    let values: Vec<Complex<f32>> = bytemuck::pod_collect_to_vec(&std::fs::read(path)?);
    let bad = values.iter().position(|value| !value.is_finite());
    bad.map_or(Ok(values), |index| {
        anyhow::bail!("expected finite values, but value {index} is not")
    })
}
