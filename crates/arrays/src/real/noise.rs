//! How much error operations add. Figures are for one slot, before division by the scale.

use tenfold_base::random::NOISE_VARIANCE;

/// Noise in a slot is a product of two Gaussians, whose tail is Laplace's:
/// `exp(-24 sqrt 2) = 2e-15`.
pub(super) const DEVIATIONS: f64 = 24.0;
/// Rounding alone is Gaussian: `1e-15`.
const GAUSSIAN_DEVIATIONS: f64 = 8.0;
/// A rotation may go through several keys; it seldom takes more than this many.
const HOPS: f64 = 4.0;
/// The relative error of encoding and decoding in doubles.
pub(super) const FLOAT_ERROR: f64 = 1.0 / (1u64 << 49) as f64;
/// Flooding hides the noise with 30 bits of statistical security.
const STATISTICAL_BITS: f64 = 30.0;

#[derive(Clone, Copy)]
pub(super) struct Noise {
    /// The noise of a rescale.
    pub rescale: f64,
    /// The noise of an encryption, under either key.
    pub fresh: f64,
    /// The noise of a rotation.
    pub rotation: f64,
    /// The noise of a relinearisation, before the rescale that follows it.
    pub product: f64,
}

impl Noise {
    /// `product_width` is as in the settings.
    pub fn new(degree: usize, primes: &[u64], special: &[u64], product_width: usize) -> Self {
        let n = degree as f64;
        let in_slot = |variance: f64| DEVIATIONS * (variance * n / 2.0).sqrt();
        let bits = |primes: &[u64]| primes.iter().map(|&q| (q as f64).log2()).sum::<f64>();
        let switching = |width: usize| {
            let digits = primes.chunks(width.max(special.len()).max(1));
            let excess: f64 = digits.map(|digit| 4f64.powf(bits(digit) - bits(special))).sum();
            excess * n * NOISE_VARIANCE / 12.0
        };
        let rounding = (2.0 + n * 2.0 / 3.0) / 12.0;
        let masking = NOISE_VARIANCE * (1.0 + n * 4.0 / 3.0) / 4f64.powf(bits(special));
        Self {
            rescale: in_slot(rounding),
            fresh: in_slot(rounding + masking),
            rotation: in_slot(HOPS * (rounding + switching(0))),
            product: in_slot(switching(product_width)),
        }
    }
}

/// Rounding a plaintext of this period moves every slot, whether its value is zero or not. Real
/// slots make the `2 period` coefficients symmetric, so all of their rounding lands in real parts.
pub(super) fn encoding_error(period: usize) -> f64 {
    GAUSSIAN_DEVIATIONS * (period.max(2) as f64 / 6.0).sqrt()
}

/// The deviation, in each slot, of the flood that hides a unit of noise over `shares` ciphertexts:
/// `sqrt(12 shares) 2^(s/2)` on each coefficient (Li, Micciancio, Schultz and Sorrell,
/// ePrint 2022/816).
pub(super) fn flooding(shares: u64, period: usize) -> f64 {
    (12.0 * shares as f64 * period.max(2) as f64).sqrt() * (STATISTICAL_BITS / 2.0).exp2()
}

/// The largest error that flooding leaves, for a unit of noise.
pub(super) fn flooded_error(shares: u64, period: usize) -> f64 {
    1.0 + GAUSSIAN_DEVIATIONS * flooding(shares, period)
}
