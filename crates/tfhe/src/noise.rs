//! TFHE's noise model: the variance that each step adds, as a fraction of the torus, squared.
//!
//! The model makes the usual assumption that rounding errors and digits are independent and
//! uniform, and that their sum is normal. [`crate::measure`] tests it.

use crate::security::Curve;
use crate::{Decomposition, Shape};

/// The FFT's squared relative error for each halving, in units of 2^-106. It measures 1.15 with
/// fused products and 1.3 without, at degrees from 512 to 8192.
const FFT_ERROR: f64 = 1.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    /// The standard deviation in the switching key, which is modulo 2^32.
    pub lwe_deviation: f64,
    /// The standard deviation in the bootstrapping key, which is modulo 2^64.
    pub glwe_deviation: f64,
    /// The variance of a bootstrap's output, and of a fresh ciphertext: one unit of noise.
    pub bootstrap: f64,
    pub key_switch: f64,
    pub modulus_switch: f64,
}

impl Noise {
    pub(crate) fn new(curve: Curve, shape: &Shape) -> Self {
        let lwe_deviation = curve.deviation(shape.lwe_dimension, 32);
        let glwe_deviation = curve.deviation(shape.dimension(), 64);
        let step =
            rotation_step(shape.glwe_dimension, shape.degree, shape.bootstrap, glwe_deviation);
        Self {
            lwe_deviation,
            glwe_deviation,
            bootstrap: bootstrap(shape.lwe_dimension, shape.dimension(), step),
            key_switch: key_switch(shape.dimension(), shape.switch, lwe_deviation),
            modulus_switch: modulus_switch(shape.lwe_dimension, shape.degree),
        }
    }

    /// The variance at the input of blind rotation, which decides whether the right entry is read.
    pub fn total(&self, additions: u64) -> f64 {
        additions as f64 * self.bootstrap + self.key_switch + self.modulus_switch
    }
}

/// The variance of rounding to so many bits.
fn rounding(bits: u32) -> f64 {
    let steps = (1u64 << bits) as f64;
    1.0 / (12.0 * steps * steps)
}

/// The mean square of a digit from `-B/2` to `B/2`, whose ends are half as likely as the rest.
fn digit_square(digits: Decomposition) -> f64 {
    ((1u64 << (2 * digits.base_bits)) as f64 + 2.0) / 12.0
}

/// An error in every coefficient of a ciphertext reaches the phase through half the key's bits.
fn through_key(dimension: usize) -> f64 {
    1.0 + dimension as f64 / 2.0
}

pub(crate) fn rotation_step(k: usize, degree: usize, digits: Decomposition, deviation: f64) -> f64 {
    let digits_norm = ((k + 1) * digits.levels * degree) as f64 * digit_square(digits);
    // The key's coefficients are uniform, with a variance of 1/12.
    let fft = FFT_ERROR * f64::from(degree.ilog2()) * (-106f64).exp2() * digits_norm / 12.0;
    // What the digits leave out matters only where the LWE key's bit is 1.
    digits_norm * deviation * deviation
        + through_key(k * degree) * (rounding(digits.bits()) / 2.0 + fft)
}

pub(crate) fn bootstrap(lwe_dimension: usize, dimension: usize, step: f64) -> f64 {
    lwe_dimension as f64 * step + through_key(dimension) * rounding(32)
}

/// Mean compensation leaves each rounding error multiplied by ±1/2, not by 0 or 1, which halves its
/// share.
pub(crate) fn key_switch(dimension: usize, digits: Decomposition, deviation: f64) -> f64 {
    let from_key = digits.levels as f64 * digit_square(digits) * deviation * deviation;
    dimension as f64 * (from_key + rounding(digits.bits()) / 4.0)
}

/// This has mean compensation too. The body's rounding adds nothing: the table's entries end on
/// whole steps.
pub(crate) fn modulus_switch(lwe_dimension: usize, degree: usize) -> f64 {
    lwe_dimension as f64 * rounding(degree.ilog2() + 1) / 4.0
}

/// The chance of straying by over half the distance between messages.
pub(crate) fn failure(variance: f64, message_bits: u32) -> f64 {
    libm::erfc(1.0 / f64::from(4 << message_bits) / (2.0 * variance).sqrt())
}

/// The largest variance whose [`failure`] is at most `chance`, for a chance up to 1/2.
pub(crate) fn budget(chance: f64, message_bits: u32) -> f64 {
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..64 {
        let middle = (low + high) / 2.0;
        *(if failure(middle, message_bits) <= chance { &mut low } else { &mut high }) = middle;
    }
    low
}
