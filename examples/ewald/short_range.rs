//! The screened half of the Ewald sum, `erfc(αr)/r` between neighbours.

use std::f64::consts::FRAC_2_SQRT_PI;

use burn::tensor::{Device, Int, Tensor};

use crate::crystal::dot;
use crate::doubles;
use crate::neighbours::Neighbour;

/// The terms are tabulated on the host, since not every GPU has accurate `f64` special functions.
pub struct ShortRange {
    /// `[ions × most neighbours]`
    neighbours: Tensor<1, Int>,
    /// `[ions, 4, most neighbours]`: the potential and field of a unit charge, or zeros as padding.
    terms: Tensor<3>,
}

impl ShortRange {
    pub fn new(neighbours: &[Vec<Neighbour>], alpha: f64, device: &Device) -> Self {
        let (ions, most) = (neighbours.len(), neighbours.iter().map(Vec::len).fold(1, usize::max));
        let (mut indices, mut terms) = (vec![0; ions * most], vec![0.0; ions * 4 * most]);
        for (centre, list) in neighbours.iter().enumerate() {
            for (slot, &Neighbour { ion, apart }) in list.iter().enumerate() {
                let distance = dot(apart, apart).sqrt();
                let potential = libm::erfc(alpha * distance) / distance;
                let gaussian = alpha * FRAC_2_SQRT_PI * (-(alpha * distance).powi(2)).exp();
                let [x, y, z] = apart.map(|it| it * (potential + gaussian) / distance.powi(2));
                indices[centre * most + slot] = ion as i64;
                for (row, term) in [potential, x, y, z].into_iter().enumerate() {
                    terms[(centre * 4 + row) * most + slot] = term;
                }
            }
        }
        Self {
            neighbours: Tensor::from_data(&indices[..], device),
            terms: doubles(&terms, [ions, 4, most], device),
        }
    }

    /// The potential, `[ions]`, and the field, `[ions, 3]`, at each ion.
    pub fn potential_and_field(&self, charges: Tensor<1>) -> (Tensor<1>, Tensor<2>) {
        let [ions, _, most] = self.terms.dims();
        let sources = charges.select(0, self.neighbours.clone()).reshape([ions, 1, most]);
        let sums: Tensor<2> = (self.terms.clone() * sources).sum_dim(2).squeeze_dim(2);
        (sums.clone().narrow(1, 0, 1).squeeze_dim(1), sums.narrow(1, 1, 3))
    }
}
