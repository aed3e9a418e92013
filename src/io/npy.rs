//! NumPy's format for one array.

use std::path::Path;

use ndarray_npy::npy::header::{Header, Layout};
use py_literal::Value;

use super::element::{Element, Kind};
use super::file::{self, Staged, unwritten};
use super::{Array, Values};
use crate::Result;

/// Reads an array of floats, complex numbers, integers or booleans, in either order and endianness.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Array> {
    file::read(path.as_ref(), parse)
}

pub(super) fn parse(bytes: &mut [u8]) -> Result<Array, String> {
    // From version 2 on, the header's parser would allocate up to 4 GiB on the file's word.
    if let [0x93, b'N', b'U', b'M', b'P', b'Y', (2..), _, a, b, c, d, ref rest @ ..] = *bytes {
        let (expected, found) = (u32::from_le_bytes([a, b, c, d]), rest.len());
        if expected as usize > found {
            return Err(format!("expected a header of {expected} bytes, got {found}"));
        }
    }
    let mut rest = &*bytes;
    let Header { type_descriptor, layout, shape } =
        Header::from_reader(&mut rest).map_err(|error| error.to_string())?;
    let start = bytes.len() - rest.len();
    let (element, is_big_endian) = element(&type_descriptor)
        .ok_or_else(|| format!("expected a numeric dtype, got {type_descriptor}"))?;
    let data = &mut bytes[start..];
    if is_big_endian {
        let parts = if matches!(element.kind, Kind::Complex) { 2 } else { 1 };
        data.chunks_mut(element.size.div_ceil(parts)).for_each(<[u8]>::reverse);
    }
    match layout {
        Layout::Standard => element.decode(&shape, data),
        Layout::Fortran => element.decode_column_major(&shape, data),
    }
}

/// From a descriptor such as `<c8`. The flag is set if it is big-endian.
fn element(descriptor: &Value) -> Option<(Element, bool)> {
    let descriptor = descriptor.as_string()?;
    let (kind, size) = descriptor.trim_start_matches(['<', '>', '|', '=']).split_at_checked(1)?;
    let kind = match kind {
        "f" => Kind::Float,
        "c" => Kind::Complex,
        "i" => Kind::Signed,
        "u" | "b" => Kind::Unsigned,
        _ => return None,
    };
    let size = size.parse().ok().filter(|&size| size > 0)?;
    Some((Element { kind, size }, descriptor.starts_with('>')))
}

/// Writes an array in its own dtype.
pub fn write_npy(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    let descriptor = match array.values() {
        Values::F32(_) => "<f4",
        Values::F64(_) => "<f8",
        Values::Complex32(_) => "<c8",
        Values::Complex64(_) => "<c16",
    };
    let header = Header {
        type_descriptor: Value::String(descriptor.into()),
        layout: Layout::Standard,
        shape: array.shape().to_vec(),
    };
    let header = header.to_bytes().map_err(|error| unwritten(path.as_ref(), error))?;
    Staged::new(path.as_ref(), &[&header, array.bytes()])?.commit()
}
