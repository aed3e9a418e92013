//! Operators, solvers and layers, against dense matrices and finite differences.

mod calibration;
mod layers;
mod matrices;
mod refusals;
mod scene;
mod solver;
