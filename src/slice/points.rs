//! Points in host memory.

use crate::Real;

/// Borrowed points, with their shape. Slices, arrays and vectors of `[T; D]` convert to it.
#[derive(Clone, Debug)]
pub struct Points<'a, T> {
    pub(super) coordinates: &'a [T],
    pub(super) shape: Vec<usize>,
}

impl<'a, T: Real> Points<'a, T> {
    /// Row-major coordinates of `shape`: `[M, D]`, or `[B, M, D]` for a set per batch item. A plan
    /// checks that the two agree.
    pub fn new(coordinates: &'a [T], shape: &[usize]) -> Self {
        Self { coordinates, shape: shape.to_vec() }
    }
}

impl<'a, T: Real, const D: usize> From<&'a [[T; D]]> for Points<'a, T> {
    fn from(points: &'a [[T; D]]) -> Self {
        Self::new(points.as_flattened(), &[points.len(), D])
    }
}

impl<'a, T: Real, const D: usize, const M: usize> From<&'a [[T; D]; M]> for Points<'a, T> {
    fn from(points: &'a [[T; D]; M]) -> Self {
        points[..].into()
    }
}

impl<'a, T: Real, const D: usize> From<&'a Vec<[T; D]>> for Points<'a, T> {
    fn from(points: &'a Vec<[T; D]>) -> Self {
        points[..].into()
    }
}
