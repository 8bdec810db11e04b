//! The least noise that keeps LWE with a binary secret hard.

use tenfold_base::{Error, ErrorKind, Result};

use crate::Shape;

/// `log2(σ/q) ≥ slope * dimension + bias`, a fit to the lattice estimator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Curve {
    /// The level that it is fitted for.
    pub bits: u32,
    /// Its name in files. A stored key's noise follows from it, so a curve never changes.
    pub code: u32,
    slope: f64,
    bias: f64,
    pub least_dimension: usize,
}

const fn published(bits: u32, slope: f64, bias: f64) -> Curve {
    Curve { bits, code: bits, slope, bias, least_dimension: 450 }
}

/// Zama's published fits, and Tenfold's own for 192 bits. That one gives 193 or more at every
/// dimension, by the method in `docs/internals/security-analysis.md`.
const CURVES: [Curve; 5] = [
    published(80, -0.0404582262, 1.7183812000),
    published(112, -0.0298813716, 2.6539316217),
    published(128, -0.0256967787, 2.6759313725),
    published(132, -0.0248914566, 2.6573459384),
    FIT_192,
];
const FIT_192: Curve =
    Curve { bits: 192, code: 193, slope: -0.0178, bias: 3.6, least_dimension: 532 };

/// Zama's fit of 2023, which falls short of 192 bits. Only stored keys have it.
const WEAK_192: Curve =
    Curve { least_dimension: 532, ..published(192, -0.0188941488, 4.2700349966) };
/// The bits of security that [`WEAK_192`] gives, up to each dimension. They fall steadily, to
/// [`WEAKEST`] where σ reaches its floor.
const WEAK_LEVELS: [(usize, u32); 7] =
    [(768, 192), (900, 190), (1000, 189), (1100, 188), (1250, 187), (1536, 186), (1887, 185)];
const WEAKEST: u32 = 184;

fn no_estimate(bits: u32) -> Error {
    ErrorKind::Security.error(format!(
        "there is no estimate for {bits}-bit security. Use 128, 132 or 192; 80 and 112 are for \
         comparison with old results."
    ))
}

impl Curve {
    /// The curve for a new key of this many bits.
    pub fn of(bits: u32) -> Result<Self> {
        CURVES.into_iter().find(|curve| curve.bits == bits).ok_or_else(|| no_estimate(bits))
    }

    pub fn stored(code: u32) -> Result<Self> {
        let mut all = CURVES.into_iter().chain([WEAK_192]);
        all.find(|curve| curve.code == code).ok_or_else(|| no_estimate(code))
    }

    /// The standard deviation, as a fraction of the modulus. It is never below 4 units.
    pub fn deviation(self, dimension: usize, modulus_bits: u32) -> f64 {
        (self.slope * dimension as f64 + self.bias).max(2.0 - f64::from(modulus_bits)).exp2()
    }

    /// The bits of security of the weaker of a shape's two secrets.
    pub fn level(self, shape: &Shape) -> u32 {
        let of_secret = |n: usize, modulus_bits: u32| {
            if self != WEAK_192
                || self.deviation(n, modulus_bits) >= FIT_192.deviation(n, modulus_bits)
            {
                return self.bits;
            }
            WEAK_LEVELS.into_iter().find(|row| n <= row.0).map_or(WEAKEST, |row| row.1)
        };
        of_secret(shape.lwe_dimension, 32).min(of_secret(shape.dimension(), 64))
    }
}
