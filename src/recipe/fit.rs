//! Polynomial and least-squares fits.

use std::f64::consts::PI;

/// Horner's rule, lowest power first.
pub(crate) fn evaluate(coefficients: &[f64], x: f64) -> f64 {
    coefficients.iter().rfold(0.0, |sum, coefficient| sum * x + coefficient)
}

/// The points of `[-1, 1]` at which [`chebyshev`] wants its samples.
pub(super) fn nodes(count: usize) -> impl Iterator<Item = f64> {
    (0..count).map(move |node| (PI * (node as f64 + 0.5) / count as f64).cos())
}

/// The Chebyshev series through `samples`.
pub(super) fn chebyshev(samples: &[f64]) -> Vec<f64> {
    let count = samples.len();
    let cosine = |step: usize| (PI * (step % (4 * count)) as f64 / (2 * count) as f64).cos();
    (0..count)
        .map(|degree| {
            let terms =
                samples.iter().enumerate().map(|(node, y)| y * cosine(degree * (2 * node + 1)));
            terms.sum::<f64>() * if degree == 0 { 1.0 } else { 2.0 } / count as f64
        })
        .collect()
}

/// A Chebyshev series in powers, lowest first.
pub(super) fn powers(series: &[f64]) -> Vec<f64> {
    let len = series.len();
    let (mut sum, mut previous, mut current) = (vec![0.0; len], vec![0.0; len], vec![0.0; len]);
    current[0] = 1.0;
    for (degree, weight) in series.iter().enumerate() {
        let factor = if degree == 0 { 1.0 } else { 2.0 };
        for power in 0..len {
            sum[power] += weight * current[power];
            let raised = if power == 0 { 0.0 } else { current[power - 1] };
            previous[power] = factor * raised - previous[power];
        }
        std::mem::swap(&mut previous, &mut current);
    }
    sum
}

/// A QR factorisation by modified Gram-Schmidt.
pub(super) struct LeastSquares {
    basis: Vec<Vec<f64>>,
    /// Each column in that basis.
    columns: Vec<Vec<f64>>,
}

impl LeastSquares {
    pub fn new(columns: impl Iterator<Item = Vec<f64>>) -> Self {
        let mut solver = Self { basis: Vec::new(), columns: Vec::new() };
        for mut column in columns {
            let mut weights = solver.project(&mut column);
            let norm = dot(&column, &column).sqrt();
            weights.push(norm);
            solver.basis.push(column.iter().map(|value| value / norm).collect());
            solver.columns.push(weights);
        }
        solver
    }

    /// The weights with which the columns come closest to `target`.
    pub fn solve(&self, mut target: Vec<f64>) -> Vec<f64> {
        let mut solution = self.project(&mut target);
        for (index, column) in self.columns.iter().enumerate().rev() {
            solution[index] /= column[index];
            for row in 0..index {
                solution[row] -= column[row] * solution[index];
            }
        }
        solution
    }

    /// What is left of `target` then.
    pub fn residual(&self, mut target: Vec<f64>) -> Vec<f64> {
        self.project(&mut target);
        target
    }

    /// Removes from `vector` its part along the basis, and returns that part.
    fn project(&self, vector: &mut [f64]) -> Vec<f64> {
        let mut remove = |direction: &Vec<f64>| {
            let weight = dot(direction, vector);
            vector.iter_mut().zip(direction).for_each(|(value, along)| *value -= weight * along);
            weight
        };
        self.basis.iter().map(&mut remove).collect()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
