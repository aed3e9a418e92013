//! Operators, solvers and layers, against dense matrices and finite differences.

mod calibration;
mod layers;
pub mod matrices;
mod refusals;
pub mod scene;
mod solver;
mod split;
