//! The safetensors format, for arrays by name.

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::element::{Element, Kind};
use super::file::{self, unwritten, write_whole};
use super::{Array, Values};
use crate::Result;

/// Reads every array of a file: floats of 16 bits or more, PyTorch's `complex64`, integers and
/// booleans.
pub fn read_safetensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    file::read(path.as_ref(), |bytes| parse(bytes))
}

pub(super) fn parse(bytes: &[u8]) -> Result<BTreeMap<String, Array>, String> {
    let array = |view: TensorView<'_>| {
        let kind = match view.dtype() {
            Dtype::F16 | Dtype::F32 | Dtype::F64 => Kind::Float,
            Dtype::BF16 => Kind::Bfloat,
            Dtype::C64 => Kind::Complex,
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Kind::Signed,
            Dtype::BOOL | Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Kind::Unsigned,
            other => return Err(format!("expected floats of 16 bits or more, got {other}")),
        };
        Element { kind, size: view.dtype().bitsize() / 8 }.decode(view.shape(), view.data())
    };
    let named = |(name, view): (&str, _)| {
        Ok((name.into(), array(view).map_err(|problem| format!("`{name}`: {problem}"))?))
    };
    SafeTensors::deserialize(bytes).map_err(|error| error.to_string())?.iter().map(named).collect()
}

/// Writes arrays by name. The format has no complex dtype in double precision, so such an array is
/// written as reals with a last axis of 2, which [`Array::into_complex`] undoes.
///
/// ```
/// use cube_nufft::Complex;
/// use cube_nufft::io::{Array, read_safetensors, write_safetensors};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("scan.safetensors");
/// let kspace = Array::new(&[3], vec![Complex::new(1.0f64, -1.0); 3])?;
/// write_safetensors(&path, &[("kspace".into(), kspace.clone())].into())?;
///
/// let pairs = read_safetensors(&path)?.remove("kspace").unwrap();
/// assert_eq!(pairs.shape(), [3, 2]);
/// assert_eq!(pairs.into_complex()?, kspace);
/// # Ok::<(), cube_nufft::Error>(())
/// ```
pub fn write_safetensors(path: impl AsRef<Path>, arrays: &BTreeMap<String, Array>) -> Result<()> {
    let views = arrays.iter().map(|(name, array)| {
        let (dtype, shape) = match array.values() {
            Values::F32(_) => (Dtype::F32, array.real_shape()),
            Values::F64(_) | Values::Complex64(_) => (Dtype::F64, array.real_shape()),
            Values::Complex32(_) => (Dtype::C64, array.shape().to_vec()),
        };
        TensorView::new(dtype, shape, array.bytes()).map(|view| (name, view))
    });
    let bytes =
        views.collect::<Result<Vec<_>, _>>().and_then(|it| safetensors::serialize(it, None));
    write_whole(&path, &bytes.map_err(|error| unwritten(path.as_ref(), error))?)
}
