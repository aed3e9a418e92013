//! The classical reconstruction that the network is compared with.

use anyhow::Result;
use burn::tensor::{Tensor, s};
use cube_nufft::burn::{LeastSquares, Operator};
use cube_nufft::solve::Cg;

use crate::simulation::{Scans, on_host};

/// Regularisers, each with enough iterations, and then early stopping in place of one.
const CANDIDATES: [(f64, usize); 10] = [
    (3e-4, 160),
    (1e-3, 120),
    (3e-3, 80),
    (1e-2, 60),
    (3e-2, 40),
    (0.0, 10),
    (0.0, 20),
    (0.0, 40),
    (0.0, 80),
    (0.0, 160),
];

/// CG-SENSE with the settings that do best on a quarter of these very images, and those settings.
pub fn tuned_cg_sense(
    scans: &Scans<'_>,
    sense: &Operator,
    weights: &Tensor<1>,
    kspace: &Tensor<4>,
    truth: &Tensor<4>,
) -> Result<(Tensor<4>, serde_json::Value)> {
    let solve = |kspace: Tensor<4>, (weighted, (regulariser, iterations))| {
        let problem = match weighted {
            true => LeastSquares::weighted(sense, kspace, weights.clone()),
            false => LeastSquares::new(sense, kspace),
        };
        problem?.solve::<f64, Tensor<4>>(regulariser, Cg::new(iterations))
    };
    let quarter = |batch: &Tensor<4>| batch.clone().slice(s![..;4]);
    let mut best = (f64::NEG_INFINITY, (false, CANDIDATES[0]));
    for settings in CANDIDATES.into_iter().flat_map(|it| [(false, it), (true, it)]) {
        let score =
            scans.psnr(&on_host(&solve(quarter(kspace), settings)?)?, &on_host(&quarter(truth))?);
        if score > best.0 {
            best = (score, settings);
        }
    }
    let (weighted, (regulariser, iterations)) = best.1;
    let settings = serde_json::json!({
        "density_weighted": weighted,
        "regulariser": regulariser,
        "iterations": iterations,
    });
    Ok((solve(kspace.clone(), best.1)?, settings))
}
