//! The chi-square of model visibilities against measured closure quantities.

use burn::tensor::{Device, Int, Tensor, TensorData};

use crate::closures::{Closures, Term};

/// Keeps the logarithm finite at a null. The model's total flux is 1.
const LEAST_POWER: f64 = 1e-14;

/// Reduced chi-squares: means over the closures, with nothing taken off for the image's freedom.
pub struct ChiSquare {
    pub both: Tensor<1>,
    pub phases: Tensor<1>,
    pub amplitudes: Tensor<1>,
}

pub struct Misfit {
    phases: Tensor<1>,
    log_amplitudes: Tensor<1>,
    variances: Tensor<1>,
    triangles: Sums,
    quadrangles: Sums,
}

impl Misfit {
    pub fn new(closures: &Closures, device: &Device) -> Self {
        let values = || closures.visibilities.iter().map(|visibility| visibility.value);
        let tensor = |reals: &[f64]| Tensor::from_floats(reals, device);
        Self {
            phases: tensor(&Vec::from_iter(values().map(|value| value.arg()))),
            log_amplitudes: tensor(&Vec::from_iter(values().map(|value| value.norm().ln()))),
            variances: tensor(&closures.variances),
            triangles: Sums::new(&closures.triangles, device),
            quadrangles: Sums::new(&closures.quadrangles, device),
        }
    }

    /// Of a `model` of `[visibilities, 2]`, which is itself taken to have an error of `doubt`.
    pub fn chi_square(&self, model: Tensor<2>, doubt: f64) -> ChiSquare {
        let [real, imaginary] = [0, 1].map(|part| model.clone().narrow(1, part, 1).squeeze_dim(1));
        let power: Tensor<1> = model.square().sum_dim(1).squeeze_dim(1) + LEAST_POWER;
        let variances = self.variances.clone() + power.clone().detach().recip() * doubt.powi(2);

        let turns = self.triangles.signed(imaginary.atan2(real) - self.phases.clone());
        // The chord between two phases, so that whole turns do not count.
        let chords = (turns / 2.0).sin() * 2.0;
        let phases = chords.square() / self.triangles.unsigned(variances.clone());
        let ratios = self.quadrangles.signed(power.log() / 2.0 - self.log_amplitudes.clone());
        let amplitudes = ratios.square() / self.quadrangles.unsigned(variances);
        ChiSquare {
            both: Tensor::cat(vec![phases.clone(), amplitudes.clone()], 0).mean(),
            phases: phases.mean(),
            amplitudes: amplitudes.mean(),
        }
    }
}

/// Adds up a value per visibility around each closure.
struct Sums {
    indices: Tensor<1, Int>,
    /// `[closures, terms]`
    signs: Tensor<2>,
}

impl Sums {
    fn new<const K: usize>(closures: &[[Term; K]], device: &Device) -> Self {
        let (indices, signs): (Vec<_>, Vec<_>) =
            closures.as_flattened().iter().map(|&(index, sign)| (index as i64, sign)).unzip();
        Self {
            indices: Tensor::from_data(&indices[..], device),
            signs: Tensor::from_data(TensorData::new(signs, [closures.len(), K]), device),
        }
    }

    fn terms(&self, values: Tensor<1>) -> Tensor<2> {
        values.select(0, self.indices.clone()).reshape(self.signs.dims())
    }

    fn signed(&self, values: Tensor<1>) -> Tensor<1> {
        (self.terms(values) * self.signs.clone()).sum_dim(1).squeeze_dim(1)
    }

    fn unsigned(&self, values: Tensor<1>) -> Tensor<1> {
        self.terms(values).sum_dim(1).squeeze_dim(1)
    }
}
