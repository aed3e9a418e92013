//! The element types of files, and their conversion to [`Values`] with nothing lost.

use bytemuck::{AnyBitPattern, pod_read_unaligned};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::array::{Array, Values, count};

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Float,
    Bfloat,
    Complex,
    Signed,
    Unsigned,
}

/// A little-endian element of `size` bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub kind: Kind,
    pub size: usize,
}

impl Element {
    /// The row-major array in `bytes`, or why it is none.
    pub fn decode(self, shape: &[usize], bytes: &[u8]) -> Result<Array, String> {
        Array::new(shape, self.values(shape, bytes)?).map_err(|error| error.to_string())
    }

    pub fn decode_column_major(self, shape: &[usize], bytes: &[u8]) -> Result<Array, String> {
        let reversed = Vec::from_iter(shape.iter().rev().copied());
        let stored = Array::new(&reversed, self.values(shape, bytes)?);
        stored.map(|stored| stored.transposed()).map_err(|error| error.to_string())
    }

    fn values(self, shape: &[usize], bytes: &[u8]) -> Result<Values, String> {
        let (expected, found) =
            (count(shape).and_then(|it| it.checked_mul(self.size)), bytes.len());
        if expected != Some(found) {
            let expected = expected.map_or("too many".into(), |bytes| bytes.to_string());
            return Err(format!("expected {expected} bytes for shape {shape:?}, got {found}"));
        }
        Ok(match (self.kind, self.size) {
            (Kind::Float, 2) => all(bytes, |bits| f16::from_bits(bits).to_f32()),
            (Kind::Bfloat, 2) => all(bytes, |bits| bf16::from_bits(bits).to_f32()),
            (Kind::Float, 4) => all(bytes, |value: f32| value),
            (Kind::Float, 8) => all(bytes, |value: f64| value),
            (Kind::Complex, 8) => all(bytes, |value: Complex32| value),
            (Kind::Complex, 16) => all(bytes, |value: Complex64| value),
            (Kind::Signed, 1) => integers::<i8>(bytes)?,
            (Kind::Signed, 2) => integers::<i16>(bytes)?,
            (Kind::Signed, 4) => integers::<i32>(bytes)?,
            (Kind::Signed, 8) => integers::<i64>(bytes)?,
            (Kind::Unsigned, 1) => integers::<u8>(bytes)?,
            (Kind::Unsigned, 2) => integers::<u16>(bytes)?,
            (Kind::Unsigned, 4) => integers::<u32>(bytes)?,
            (Kind::Unsigned, 8) => integers::<u64>(bytes)?,
            (kind, size) => {
                return Err(format!(
                    "expected numbers of at most 64 bits, got {kind:?} of {size} bytes"
                ));
            }
        })
    }
}

fn elements<E: AnyBitPattern>(bytes: &[u8]) -> impl Iterator<Item = E> {
    bytes.chunks_exact(size_of::<E>()).map(pod_read_unaligned)
}

fn all<E: AnyBitPattern, V>(bytes: &[u8], convert: impl Fn(E) -> V) -> Values
where
    Vec<V>: Into<Values>,
{
    Vec::from_iter(elements(bytes).map(convert)).into()
}

fn integers<E: AnyBitPattern + Into<i128>>(bytes: &[u8]) -> Result<Values, String> {
    match elements::<E>(bytes).map(E::into).find(|&value| value as f64 as i128 != value) {
        Some(value) => Err(format!("expected integers that f64 holds exactly, got {value}")),
        None => Ok(all(bytes, |value: E| value.into() as f64)),
    }
}
