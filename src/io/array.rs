//! Arrays in host memory.

use bytemuck::cast_slice;
use num_complex::{Complex32, Complex64};

use crate::{Error, Result};

/// An array's values. Narrower floats are read as `F32`, and integers and booleans as `F64`.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Real, in single precision.
    F32(Vec<f32>),
    /// Real, in double precision.
    F64(Vec<f64>),
    /// Complex, with parts in single precision.
    Complex32(Vec<Complex32>),
    /// Complex, with parts in double precision.
    Complex64(Vec<Complex64>),
}

macro_rules! from_vectors {
    ($($variant:ident($element:ty)),*) => {$(
        impl From<Vec<$element>> for Values {
            fn from(values: Vec<$element>) -> Self {
                Self::$variant(values)
            }
        }
    )*};
}
from_vectors!(F32(f32), F64(f64), Complex32(Complex32), Complex64(Complex64));

macro_rules! on_any {
    ($any:expr, $values:ident => $body:expr) => {
        match $any {
            Values::F32($values) => $body,
            Values::F64($values) => $body,
            Values::Complex32($values) => $body,
            Values::Complex64($values) => $body,
        }
    };
}

/// A row-major array.
///
/// It converts to and from Burn's `TensorData`, where a complex array gains a last axis of 2.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    shape: Vec<usize>,
    values: Values,
}

/// The number of values in `shape`, unless it overflows.
pub(super) fn count(shape: &[usize]) -> Option<usize> {
    let product = shape.iter().try_fold(1, |count: usize, &len| count.checked_mul(len.max(1)));
    product.map(|product| if shape.contains(&0) { 0 } else { product })
}

impl Array {
    /// An array of as many `values` as `shape` has.
    pub fn new(shape: &[usize], values: impl Into<Values>) -> Result<Self> {
        let values = values.into();
        let len = on_any!(&values, values => values.len());
        if count(shape) != Some(len) {
            return Err(Error::shape("values", format!("as many as shape {shape:?} has"), len));
        }
        Ok(Self { shape: shape.to_vec(), values })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values, with the last axis varying fastest.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The values, without a copy.
    pub fn into_values(self) -> Values {
        self.values
    }

    /// The array with its axes in reverse, like NumPy's `.T`. BART's `[1, samples, spokes, coils]`
    /// becomes `[coils, spokes, samples, 1]`.
    #[must_use]
    pub fn transposed(&self) -> Self {
        let shape: Vec<_> = self.shape.iter().rev().copied().collect();
        let long: Vec<_> = self.shape.iter().copied().filter(|&len| len > 1).collect();
        // The result's last axis is this array's first.
        let source = |index: usize| {
            let step = |(rest, source), &len| (rest / len, source * len + rest % len);
            long.iter().fold((index, 0), step).1
        };
        let values = on_any!(&self.values, values => {
            Vec::from_iter((0..values.len()).map(|index| values[source(index)])).into()
        });
        Self { shape, values }
    }

    /// Takes a real array whose last axis is 2 as complex. A complex array stays as it is.
    pub fn into_complex(self) -> Result<Self> {
        match (self.shape.split_last(), &self.values) {
            (_, Values::Complex32(_) | Values::Complex64(_)) => Ok(self),
            (Some((2, shape)), Values::F32(pairs)) => {
                Self::new(shape, cast_slice::<_, Complex32>(pairs).to_vec())
            }
            (Some((2, shape)), Values::F64(pairs)) => {
                Self::new(shape, cast_slice::<_, Complex64>(pairs).to_vec())
            }
            _ => Err(Error::shape("array", "shape [.., 2]", format!("{:?}", self.shape))),
        }
    }

    /// The shape in reals: that of a complex array has a last axis of 2.
    pub(crate) fn real_shape(&self) -> Vec<usize> {
        let is_complex = matches!(self.values, Values::Complex32(_) | Values::Complex64(_));
        self.shape.iter().copied().chain(is_complex.then_some(2)).collect()
    }

    /// Little-endian, like every target that the engines run on.
    pub(super) fn bytes(&self) -> &[u8] {
        on_any!(&self.values, values => cast_slice(values))
    }
}
