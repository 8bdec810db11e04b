//! Real vectors, on CKKS.

mod arithmetic;
mod bounds;
mod check;
mod choose;
mod context;
mod factors;
mod format;
mod linear;
mod noise;
mod product;
mod refresh;
mod row_sums;
mod secrecy;
mod sums;
mod totals;
mod vector;

pub use bounds::{Bounds, Estimate, Interval};
pub use check::{Cause, Occupied, Rule};
pub use choose::Requirements;
pub use context::{RealContext, Settings};
pub(crate) use linear::Matrix;
pub use vector::RealVector;
