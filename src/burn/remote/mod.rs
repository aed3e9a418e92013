//! The ops on Burn's remote backend.
//!
//! A client needs only the `remote` feature: plans, operators and layers take tensors on a remote
//! device as they take any others. The server must come from [`server`], in the same version of this
//! crate.
//!
//! A plan is built on the server, and stays there until the client drops it or disconnects. Making
//! one waits for the server, and applying one does not.
//!
#![doc = include_str!("example.md")]

pub(super) mod client;
mod protocol;
mod server;

pub use client::plans_held;
pub use server::server;
