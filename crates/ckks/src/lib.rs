//! CKKS: approximate arithmetic on vectors of real numbers (Cheon, Kim, Kim and Song,
//! ePrint 2016/421), in its RNS variant (ePrint 2018/931).

mod ciphertext;
mod encoder;
pub mod noise;

pub use ciphertext::{Ciphertext, gaussian_sum, integer_sum, quadratic_sum, rescaled};
pub use encoder::{Complex, coefficient_count, decode, encode, encode_complex, encode_pair, round};
