//! The client half of the crate `tenfold`, for JavaScript. It converts values and has no logic.
//!
//! The package in `js/` runs it in a worker, and is what users call.

#![cfg(target_family = "wasm")]

mod batch;
mod client;
mod spec;
mod values;
