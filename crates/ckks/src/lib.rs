//! CKKS: approximate arithmetic on vectors of real numbers.

mod ciphertext;
mod encoder;

pub use ciphertext::{Ciphertext, integer_sum, quadratic_sum, rescaled};
pub use encoder::{Complex, coefficient_count, decode, encode, encode_complex, round};
