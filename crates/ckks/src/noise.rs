//! The noise model, carried from coefficients to slots. Figures are before division by the scale.

pub use tenfold_rlwe::noise::*;

/// Flooding hides the noise with this many bits of statistical security.
const STATISTICAL_BITS: f64 = 30.0;

/// The deviation of a slot's real part, from the variance of each coefficient. Decryption averages
/// the repeats of a value, so `period` counts the slots that differ.
pub fn in_slot(variance: f64, period: usize) -> f64 {
    (variance * period.max(2) as f64).sqrt()
}

/// The deviation by which rounding a plaintext moves every slot, whether its value is zero or not.
/// Real slots make the coefficients symmetric, so all of their rounding lands in real parts.
pub fn encoding_in_slot(period: usize) -> f64 {
    in_slot(2.0 * ENCODING, period)
}

/// The deviation, in each slot, of the flood that hides a unit of noise over `shares` ciphertexts:
/// `sqrt(12 shares) 2^(s/2)` on each coefficient (Li, Micciancio, Schultz and Sorrell,
/// ePrint 2022/816).
pub fn flooding(shares: u64, period: usize) -> f64 {
    in_slot(12.0 * shares as f64, period) * (STATISTICAL_BITS / 2.0).exp2()
}
