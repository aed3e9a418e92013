//! The zeroth prolate spheroidal wave function, which is its own Fourier transform on `[-1, 1]`.

const TERMS: usize = 40;

/// `ψ₀(z; c)` as a series of even Legendre polynomials.
pub(super) struct Prolate {
    coefficients: [f64; TERMS],
}

impl Prolate {
    /// Solves for the lowest eigenvector of the differential operator, which is tridiagonal and
    /// positive definite in the Legendre basis, by inverse iteration.
    pub fn new(bandwidth: f64) -> Self {
        let c2 = bandwidth * bandwidth;
        let degree = |term: usize| 2.0 * term as f64;
        // The eigenvalue is a little under `c` for large `c`, and never negative.
        let shift = (bandwidth - 1.5).max(0.0);
        let mut pivots = [0.0; TERMS];
        let mut couplings = [0.0; TERMS];
        for term in 0..TERMS {
            let k = degree(term);
            let (above, below) = (2.0 * k + 3.0, 2.0 * k - 1.0);
            pivots[term] =
                k * (k + 1.0) + c2 * (2.0 * k * (k + 1.0) - 1.0) / (above * below) - shift;
            couplings[term] =
                c2 * (k + 2.0) * (k + 1.0) / (above * ((above - 2.0) * (above + 2.0)).sqrt());
            if term > 0 {
                pivots[term] -= couplings[term - 1].powi(2) / pivots[term - 1];
            }
        }
        let mut vector = [0.0; TERMS];
        vector[0] = 1.0;
        for _ in 0..24 {
            for term in 1..TERMS {
                vector[term] -= couplings[term - 1] / pivots[term - 1] * vector[term - 1];
            }
            let mut next = 0.0;
            for term in (0..TERMS).rev() {
                next = (vector[term] - couplings[term] * next) / pivots[term];
                vector[term] = next;
            }
        }
        let mut prolate = Self {
            coefficients: std::array::from_fn(|term| vector[term] * (degree(term) + 0.5).sqrt()),
        };
        let peak = prolate.at(0.0);
        prolate.coefficients = prolate.coefficients.map(|coefficient| coefficient / peak);
        prolate
    }

    /// The value at `z` in `[-1, 1]`; 1 at zero.
    pub fn at(&self, z: f64) -> f64 {
        let (mut previous, mut current, mut sum) = (0.0, 1.0, 0.0);
        for degree in 0..2 * TERMS {
            if degree % 2 == 0 {
                sum += self.coefficients[degree / 2] * current;
            }
            let k = degree as f64;
            (previous, current) =
                (current, ((2.0 * k + 1.0) * z * current - k * previous) / (k + 1.0));
        }
        sum
    }

    /// The mean over `[-1, 1]`.
    pub fn mean(&self) -> f64 {
        self.coefficients[0]
    }
}
