//! Flat encrypted vectors of any length, and the contexts that own their keys. Shapes and
//! broadcasting are the caller's: they come down to elementwise operations and linear maps.

mod checks;
mod contraction;
pub mod exact;
mod keyring;
pub mod memory;
mod plans;
mod products;
pub mod real;
mod slots;
mod strided;

pub use contraction::{Cache, Map};
pub use keyring::{Keyring, Rotations};
pub use products::PlacedProduct;
pub use slots::{Regrouping, check_size, fold};
pub use strided::sum_strided;
