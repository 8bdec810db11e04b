//! Homomorphic encryption for machine learning.
//!
//! The Python package and the C library are bindings of this crate.

#![deny(missing_docs)]

pub use tenfold_base::{Error, Result};
pub use tenfold_program::{Client, Model, Server, Spec};
