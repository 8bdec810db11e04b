//! The noise model: the variance that each operation adds to one coefficient.
//!
//! Arrays, the compiler and bootstrapping all take their figures from here, and `tests/noise.rs`
//! measures them. The secret is uniform and ternary, so two thirds of its coefficients are ±1.

use tenfold_base::random::NOISE_VARIANCE;

/// Of rounding a plaintext's coefficient to a whole number.
pub const ENCODING: f64 = 1.0 / 12.0;
/// Of encoding, and encrypting with the secret key.
pub const SECRET_ENCRYPTION: f64 = NOISE_VARIANCE + ENCODING;

/// The base-2 logarithm of the primes' product.
pub fn bits(primes: &[u64]) -> f64 {
    primes.iter().map(|&q| (q as f64).log2()).sum()
}

/// Of dividing both halves of a ciphertext and rounding, as ModDown and a rescale do.
pub fn rounding(degree: usize) -> f64 {
    (1.0 + degree as f64 * 2.0 / 3.0) / 12.0
}

/// Of a rescale, and the constant that is added after it.
pub fn rescale(degree: usize) -> f64 {
    rounding(degree) + ENCODING
}

/// Of encoding, and encrypting with the public key, which divides its noise by the special primes.
pub fn public_encryption(degree: usize, special: &[u64]) -> f64 {
    let masking = NOISE_VARIANCE * (1.0 + degree as f64 * 4.0 / 3.0);
    rescale(degree) + masking / 4f64.powf(bits(special))
}

/// Of a key switch with one digit that is as large as the special primes together.
pub fn digit(degree: usize) -> f64 {
    degree as f64 * NOISE_VARIANCE / 12.0
}

/// Of a key switch whose digits have `width` primes each, without the rounding of its ModDown.
pub fn switching(degree: usize, primes: &[u64], width: usize, special: &[u64]) -> f64 {
    let excess = primes.chunks(width.max(1)).map(|own| 4f64.powf(bits(own) - bits(special)));
    excess.sum::<f64>() * digit(degree)
}
