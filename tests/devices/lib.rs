//! Runs the example of `cube_nufft::burn::remote`.
//!
#![doc = include_str!("../../src/burn/remote/example.md")]
