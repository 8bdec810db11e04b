//! Bounds on the error that operations add: the noise model's deviations, times enough of them.
//! Figures are for one slot, before division by the scale.

use tenfold_ckks::noise;

/// Noise in a slot is a product of two Gaussians, whose tail is Laplace's:
/// `exp(-24 sqrt 2) = 2e-15`.
pub(super) const DEVIATIONS: f64 = 24.0;
/// Rounding alone is Gaussian: `1e-15`.
const GAUSSIAN_DEVIATIONS: f64 = 8.0;
/// A rotation may go through several keys; it seldom takes more than this many.
const HOPS: f64 = 4.0;
/// The relative error of encoding and decoding in doubles.
pub(super) const FLOAT_ERROR: f64 = 1.0 / (1u64 << 49) as f64;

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
        let bound = |variance: f64| DEVIATIONS * noise::in_slot(variance, degree / 2);
        let switching =
            |width: usize| noise::switching(degree, primes, width.max(special.len()), special);
        Self {
            rescale: bound(noise::rescale(degree)),
            fresh: bound(noise::public_encryption(degree, special)),
            rotation: bound(HOPS * (noise::rescale(degree) + switching(0))),
            product: bound(switching(product_width)),
        }
    }
}

/// The most that rounding a plaintext of this period moves a slot.
pub(super) fn encoding_error(period: usize) -> f64 {
    GAUSSIAN_DEVIATIONS * noise::encoding_in_slot(period)
}

/// The largest error that flooding leaves, for a unit of noise.
pub(super) fn flooded_error(shares: u64, period: usize) -> f64 {
    1.0 + GAUSSIAN_DEVIATIONS * noise::flooding(shares, period)
}
