//! The defining sums, term by term in `f64`: a reference to check transforms against.
//!
//! They share no code with the fast transforms. Each takes one vector, and time proportional to
//! inputs times outputs. Points are `[M, dims]`, flat.
//!
//! ```
//! use cube_nufft::{Complex, Order, Sign, direct};
//!
//! let modes = direct::type1(&[0.5], &[Complex::new(1.0, 0.0)], &[3], Sign::Plus, Order::Centered)?;
//! assert!((modes[2] - Complex::cis(0.5)).norm() < 1e-15);
//! # Ok::<(), cube_nufft::Error>(())
//! ```

use num_complex::Complex64;
use rayon::prelude::*;

use crate::error::bounded;
use crate::{Error, Order, Result, Sign};

/// The most modes, as their frequencies are listed.
const MAX_MODES: usize = 1 << 28;

/// Sums `values` at `points` into the modes of a grid of `shape`.
pub fn type1(
    points: &[f64],
    values: &[Complex64],
    shape: &[usize],
    sign: Sign,
    order: Order,
) -> Result<Vec<Complex64>> {
    type3(points, values, &frequencies(shape, order)?, shape.len(), sign)
}

/// Sums the `modes` of a grid of `shape` at `points`.
pub fn type2(
    points: &[f64],
    modes: &[Complex64],
    shape: &[usize],
    sign: Sign,
    order: Order,
) -> Result<Vec<Complex64>> {
    type3(&frequencies(shape, order)?, modes, points, shape.len(), sign)
}

/// `Σ_j values[j]·exp(±i targets[k]·points[j])` for each target.
pub fn type3(
    points: &[f64],
    values: &[Complex64],
    targets: &[f64],
    dims: usize,
    sign: Sign,
) -> Result<Vec<Complex64>> {
    for coordinates in [points, targets] {
        if dims == 0 || !coordinates.len().is_multiple_of(dims) {
            let expected = format!("whole points of {dims} coordinates, and at least 1");
            return Err(Error::shape("coordinates", expected, coordinates.len()));
        }
    }
    if values.len() != points.len() / dims {
        return Err(Error::shape("values", points.len() / dims, values.len()));
    }
    let sum = |target: &[f64]| {
        let term = |(point, value): (&[f64], &Complex64)| {
            let phases = point.iter().zip(target).map(|(&x, &t)| exact_cis(sign.value() * x, t));
            value * phases.product::<Complex64>()
        };
        // In blocks, so that rounding grows slowly with the number of terms.
        let blocks = points.chunks(1024 * dims).zip(values.chunks(1024));
        blocks
            .map(|(points, values)| points.chunks(dims).zip(values).map(term).sum::<Complex64>())
            .sum()
    };
    Ok(targets.par_chunks(dims).map(sum).collect())
}

/// `exp(i·a·b)` with the product unrounded, so that large phases stay exact.
fn exact_cis(a: f64, b: f64) -> Complex64 {
    let product = a * b;
    let rest = a.mul_add(b, -product);
    Complex64::cis(product)
        * if rest.abs() < 1e-9 { Complex64::new(1.0, rest) } else { Complex64::cis(rest) }
}

fn frequencies(shape: &[usize], order: Order) -> Result<Vec<f64>> {
    let count = bounded("modes of a direct sum", shape, MAX_MODES)?;
    let frequency = |mode: usize, axis: usize| {
        let len = shape[axis];
        let index = mode / shape[axis + 1..].iter().product::<usize>() % len;
        match order {
            Order::Centered => index as f64 - (len / 2) as f64,
            Order::Fft if index < len.div_ceil(2) => index as f64,
            Order::Fft => index as f64 - len as f64,
        }
    };
    Ok((0..count)
        .flat_map(|mode| (0..shape.len()).map(move |axis| frequency(mode, axis)))
        .collect())
}
