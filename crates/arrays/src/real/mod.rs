//! Real vectors, on CKKS.

mod arithmetic;
mod choose;
mod context;
mod linear;
mod noise;
mod refresh;
mod secrecy;
mod vector;

pub use choose::Requirements;
pub use context::{RealContext, Settings};
pub use noise::Estimate;
pub use vector::RealVector;
