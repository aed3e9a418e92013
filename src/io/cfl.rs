//! BART's format: a text header with the dimensions, and column-major complex `f32` beside it.

use std::path::{Path, PathBuf};

use num_complex::Complex32;

use super::element::{Element, Kind};
use super::file::{self, Staged, unwritten};
use super::{Array, Values};
use crate::Result;

/// How many dimensions BART has.
const DIMENSIONS: usize = 16;

/// The header's path and the data's. `name` may have either extension, or none.
fn paths(name: &Path) -> [PathBuf; 2] {
    let has_extension = name.extension().is_some_and(|it| it == "cfl" || it == "hdr");
    let stem = if has_extension { name.with_extension("") } else { name.into() };
    ["hdr", "cfl"].map(|extension| stem.with_added_extension(extension))
}

/// Reads `name.hdr` and `name.cfl`, where `name` may have either extension or none. Axis `d` is BART's
/// dimension `d`, and trailing dimensions of 1 are dropped.
pub fn read_cfl(name: impl AsRef<Path>) -> Result<Array> {
    let [header, data] = paths(name.as_ref());
    let shape = file::read(&header, |bytes| dimensions(bytes))?;
    let element = Element { kind: Kind::Complex, size: 8 };
    file::read(&data, |bytes| element.decode_column_major(&shape, bytes))
}

pub(super) fn dimensions(header: &[u8]) -> Result<Vec<usize>, String> {
    let text = String::from_utf8_lossy(header);
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let mut lines = lines.filter(|line| !line.is_empty());
    let is_title = |line: &str| {
        line.strip_prefix('#').is_some_and(|it| it.trim().eq_ignore_ascii_case("Dimensions"))
    };
    // BART's own scripts take the first line that is not a comment, so the title is optional.
    if lines.clone().any(is_title) {
        lines.find(|line| is_title(line));
    }
    let line = lines.find(|line| !line.starts_with('#')).unwrap_or_default();
    let sizes: Option<Vec<usize>> = line.split_whitespace().map(|size| size.parse().ok()).collect();
    let mut sizes =
        sizes.filter(|sizes| !sizes.is_empty() && !sizes.contains(&0)).ok_or_else(|| {
            format!("expected a line of positive integers under `# Dimensions`, got `{line:.80}`")
        })?;
    while sizes.len() > 1 && sizes.pop_if(|size| *size == 1).is_some() {}
    Ok(sizes)
}

/// Writes `name.hdr` and `name.cfl`. The format is single precision, so an array in double precision
/// is an error and not rounded. A real array gets imaginary parts of zero.
pub fn write_cfl(name: impl AsRef<Path>, array: &Array) -> Result<()> {
    let ([header, data], shape) = (paths(name.as_ref()), array.shape());
    if shape.len() > DIMENSIONS || shape.contains(&0) {
        let problem = format!("expected at most {DIMENSIONS} axes, none empty, got {shape:?}");
        return Err(unwritten(&header, problem));
    }
    let values = match array.transposed().into_values() {
        Values::Complex32(values) => values,
        Values::F32(values) => values.into_iter().map(Complex32::from).collect(),
        _ => return Err(unwritten(&data, "expected single precision, got double")),
    };
    let size = |axis| format!("{} ", shape.get(axis).unwrap_or(&1));
    let text = format!("# Dimensions\n{}\n", String::from_iter((0..DIMENSIONS).map(size)));
    let data = Staged::new(&data, &[bytemuck::cast_slice(&values)])?;
    let header = Staged::new(&header, &[text.as_bytes()])?;
    data.commit()?;
    header.commit()
}
