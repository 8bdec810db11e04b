//! Computations built from many homomorphic operations: linear transforms and CKKS bootstrapping.

pub mod bootstrap;
mod chebyshev;
mod cost;
mod fourier;
mod layout;
mod levelled;
pub mod linear;
pub mod product;
pub mod series;
pub mod tensor;

pub use chebyshev::ChebyshevSeries;
pub use cost::{Cost, Switching};
pub use fourier::{FourierSeries, Gains};
pub use layout::{Layout, MAX_ELEMENTS};
