//! Periodic electrostatics, with the smooth half of the Ewald sum by non-uniform FFTs.

use std::f64::consts::{PI, TAU};

use anyhow::Result;
use burn::tensor::Tensor;
use cube_nufft::Options;
use cube_nufft::burn::Plan;

use crate::crystal::{cube, dot};
use crate::short_range::ShortRange;
use crate::{doubles, neighbours};

/// Of the short-range half, in mean spacings of the ions. Fixing it makes the cost `N log N`.
const CUTOFF: f64 = 3.5;

/// The sum for one arrangement of ions and any charges. A net charge gets a uniform background.
pub struct Ewald {
    side: f64,
    alpha: f64,
    positions: Tensor<2>,
    short_range: ShortRange,
    plan: Plan,
    /// `[n, n, n, 1]`: the potential of each wave of Gaussian charges.
    green: Tensor<4>,
    /// `[3, n, n, n, 1]`
    waves: Tensor<5>,
}

impl Ewald {
    /// For `f64` `positions` of `[ions, 3]` in a periodic cube. If they are tracked, so is the energy.
    pub fn new(positions: Tensor<2>, side: f64, tolerance: f64) -> Result<Self> {
        let (device, ions) = (positions.device(), positions.dims()[0]);
        // Both halves are cut where their Gaussians have fallen to the tolerance.
        let (cutoff, decay) = (CUTOFF * side / (ions as f64).cbrt(), (-tolerance.ln()).sqrt());
        let alpha = decay / cutoff;
        let highest = (2.0 * alpha * decay * side / TAU).ceil() as i32;
        let n = 2 * highest as usize + 1;
        let options = Options::new().tolerance(tolerance);
        let plan = Plan::new(positions.clone() * (TAU / side), &[n; 3], options)?;

        let wave = |mode: [i32; 3]| mode.map(|index| TAU / side * f64::from(index));
        let waves = Vec::from_iter(cube(-highest..=highest).map(wave));
        let green = |&wave: &[f64; 3]| match dot(wave, wave) {
            0.0 => 0.0,
            squared => 4.0 * PI / side.powi(3) * (-squared / (4.0 * alpha * alpha)).exp() / squared,
        };
        let by_axis = (0..3).flat_map(|axis| waves.iter().map(move |wave| wave[axis]));

        let coordinates = Vec::from_iter(positions.clone().try_into_data()?.iter::<f64>());
        let neighbours = neighbours::within(cutoff, coordinates.as_chunks().0, side);
        Ok(Self {
            side,
            alpha,
            positions,
            short_range: ShortRange::new(&neighbours, alpha, &device),
            plan,
            green: doubles(&Vec::from_iter(waves.iter().map(green)), [n, n, n, 1], &device),
            waves: doubles(&Vec::from_iter(by_axis), [3, n, n, n, 1], &device),
        })
    }

    /// Along each axis.
    pub fn modes(&self) -> usize {
        self.green.dims()[0]
    }

    /// Differentiable in the positions and the charges.
    pub fn energy(&self, charges: Tensor<1>) -> Result<Tensor<1>> {
        let smooth = (self.structure_factor(charges.clone())?.square() * self.green.clone()).sum();

        // `moved` is zero, but hands the tabulated field to the positions as their gradient.
        let (potential, field) = self.short_range.potential_and_field(charges.clone());
        let moved = self.positions.clone() - self.positions.clone().detach();
        let work: Tensor<1> = (field * moved).sum_dim(1).squeeze_dim(1);
        let screened = (charges.clone() * (potential / 2.0 - work)).sum();

        let own = charges.clone().square().sum() * (self.alpha / PI.sqrt());
        let background =
            charges.sum().square() * (PI / (2.0 * self.side.powi(3) * self.alpha.powi(2)));
        Ok(smooth / 2.0 + screened - own - background)
    }

    /// Forces as charge times field. Burn cannot differentiate a gradient, so a loss on forces needs
    /// them in this form.
    pub fn forces(&self, charges: Tensor<1>) -> Result<Tensor<2>> {
        let potential = self.structure_factor(charges.clone())? * self.green.clone();
        let slopes: Tensor<3> = self.plan.type2(self.waves.clone() * potential.unsqueeze())?;
        // The gradient brings down `-ik`, so the field is minus the imaginary part.
        let smooth = -slopes.narrow(2, 1, 1).squeeze_dim::<2>(2).transpose();
        let (_, screened) = self.short_range.potential_and_field(charges.clone());
        Ok((smooth + screened) * charges.unsqueeze_dim(1))
    }

    /// The smooth half of the potential at `places` of `[count, 3]`.
    pub fn smooth_potential(&self, charges: Tensor<1>, places: Tensor<2>) -> Result<Tensor<1>> {
        let plan = self.plan.with_points(places * (TAU / self.side))?;
        let values: Tensor<2> = plan.type2(self.structure_factor(charges)? * self.green.clone())?;
        Ok(values.narrow(1, 0, 1).squeeze_dim(1))
    }

    /// `Σ q exp(ik·r)` for each wave.
    fn structure_factor(&self, charges: Tensor<1>) -> Result<Tensor<4>> {
        let complex: Tensor<2> = Tensor::stack(vec![charges.clone(), charges.zeros_like()], 1);
        Ok(self.plan.type1(complex)?)
    }
}
