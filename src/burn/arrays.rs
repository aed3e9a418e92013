//! Between the arrays of files and Burn's tensor data.

use burn::tensor::{DType, TensorData};
use bytemuck::cast_slice;

use crate::io::{Array, Values};
use crate::{Error, Result};

/// A complex array gains a last axis of 2.
impl From<Array> for TensorData {
    fn from(array: Array) -> Self {
        let shape = array.real_shape();
        match array.into_values() {
            Values::F32(values) => Self::new(values, shape),
            Values::F64(values) => Self::new(values, shape),
            Values::Complex32(values) => Self::new(cast_slice::<_, f32>(&values).to_vec(), shape),
            Values::Complex64(values) => Self::new(cast_slice::<_, f64>(&values).to_vec(), shape),
        }
    }
}

/// The array is real. [`Array::into_complex`] makes pairs complex.
impl TryFrom<TensorData> for Array {
    type Error = Error;

    fn try_from(data: TensorData) -> Result<Self> {
        match data.dtype() {
            DType::F32 => Self::new(data.shape(), Vec::from_iter(data.iter::<f32>())),
            DType::F64 => Self::new(data.shape(), Vec::from_iter(data.iter::<f64>())),
            other => {
                let (expected, found) = ("f32 or f64".into(), other.name().into());
                Err(Error::DType { what: "tensor data", expected, found })
            }
        }
    }
}
