//! Vectors of integers and fixed-point numbers, on BFV.
//!
//! A value is held as its residues modulo one or several plaintext primes, each in ciphertexts of
//! its own. They all go through the same operations, and meet again only at decryption.

mod conditions;
mod context;
mod format;
mod integers;
mod linear;
mod modular;
mod plain;
mod product;
mod select;
mod settings;
mod sums;
mod vector;

pub use context::ExactContext;
pub use integers::Integers;
pub use plain::Plain;
pub use select::Choices;
pub use settings::Settings;
pub use vector::ExactVector;
