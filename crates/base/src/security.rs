//! The largest moduli that keep RLWE hard, for a uniform ternary secret and noise of σ ≈ 3.2.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, Result, ensure};

/// A level of security against known classical attacks, which limits the modulus at each ring
/// degree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Security {
    /// 128 bits, the default.
    Bits128,
    /// 192 bits.
    Bits192,
    /// 256 bits.
    Bits256,
    /// 128 bits by the standard of 2018, which SEAL follows. Only for TenSEAL's programs and files.
    Bits128Of2018,
}

const LEVELS: [Security; 3] = [Security::Bits128, Security::Bits192, Security::Bits256];

/// Ring degree, then log2 of the whole modulus for each level; 0 where none is secure.
/// From "Security Guidelines for Implementing Homomorphic Encryption" (ePrint 2024/463), with the
/// last two 128-bit entries one bit lower, as in jdumezy/rlwe-params.
const LIMITS: [(usize, [u32; 4]); 8] = [
    (1024, [26, 0, 0, 27]),
    (2048, [53, 36, 27, 54]),
    (4096, [106, 73, 56, 109]),
    (8192, [214, 147, 114, 218]),
    (16384, [430, 297, 230, 438]),
    (32768, [868, 597, 462, 881]),
    (65536, [1746, 1199, 929, 0]),
    (131072, [3522, 2411, 1866, 0]),
];

/// The nonzero coefficients of bootstrapping's ephemeral secret.
pub const SPARSE_WEIGHT: usize = 32;
/// The rings that have room for bootstrapping and keys that fit a laptop, and the bits of modulus
/// that the sparse secret allows in each at 128-bit security (jdumezy/rlwe-params).
const SPARSE_LIMITS: [(usize, u32); 2] = [(32768, 162), (BOOTSTRAP_DEGREE, 342)];
const BOOTSTRAP_DEGREE: usize = 65536;

/// No security at all. It lies below the table, so no secure ring's limit is ever affected.
const TEST_DEGREE: usize = 512;
static TESTING: AtomicBool = AtomicBool::new(false);

/// For tests alone: makes a tiny ring the only one on offer in this process, with the limits of
/// bootstrapping's. A build has it only if it asks for the feature, and no release does.
#[cfg(feature = "insecure-test-ring")]
pub fn use_insecure_test_ring(on: bool) {
    TESTING.store(on, Relaxed);
}

fn testing() -> bool {
    cfg!(feature = "insecure-test-ring") && TESTING.load(Relaxed)
}

/// Each ring degree that can bootstrap, smallest first, with the limit of its sparse secret.
pub fn sparse_limits() -> Vec<(usize, u32)> {
    if testing() { vec![(TEST_DEGREE, SPARSE_LIMITS[1].1)] } else { SPARSE_LIMITS.into() }
}

/// The largest of them, in which arrays bootstrap.
pub fn bootstrap_degree() -> usize {
    if testing() { TEST_DEGREE } else { BOOTSTRAP_DEGREE }
}

fn bits(primes: impl Iterator<Item = u64>) -> f64 {
    primes.map(|prime| (prime as f64).log2()).sum()
}

/// Checks the whole modulus of a key that is under bootstrapping's sparse secret.
pub fn check_sparse(degree: usize, primes: impl Iterator<Item = u64>) -> Result<()> {
    let (bits, limits) = (bits(primes), sparse_limits());
    let row = limits.iter().find(|row| row.0 == degree).unwrap_or(&limits[limits.len() - 1]);
    let (limit_degree, limit) = *row;
    ensure!(
        degree == limit_degree && bits <= f64::from(limit),
        InsecureSparseKey { bits: bits.ceil(), degree, limit, limit_degree }
    );
    Ok(())
}

impl Security {
    /// The level of 128, 192 or 256 bits.
    pub fn from_bits(bits: u32) -> Result<Self> {
        let level = LEVELS.into_iter().find(|level| level.bits() == bits);
        level.ok_or(Error::InvalidSecurity { bits })
    }

    /// The bits of the highest level that a whole modulus keeps to, or 0 if it is below them all.
    pub fn of(degree: usize, primes: impl Iterator<Item = u64>) -> u32 {
        let primes: Vec<_> = primes.collect();
        let holds = |level: &Self| level.check(degree, primes.iter().copied()).is_ok();
        LEVELS.into_iter().rfind(holds).map_or(0, Self::bits)
    }

    /// The level in bits.
    pub fn bits(self) -> u32 {
        match self {
            Self::Bits128 | Self::Bits128Of2018 => 128,
            Self::Bits192 => 192,
            Self::Bits256 => 256,
        }
    }

    /// Each ring degree with its largest modulus in bits, smallest first.
    pub fn limits(self) -> impl Iterator<Item = (usize, u32)> {
        let testing = testing();
        let rows = LIMITS.iter().filter(move |row| !testing || row.0 == BOOTSTRAP_DEGREE);
        rows.map(move |row| (if testing { TEST_DEGREE } else { row.0 }, row.1[self as usize]))
    }

    /// Refuses a modulus that is too large for this level. `primes` includes the special primes.
    pub fn check(self, degree: usize, primes: impl Iterator<Item = u64>) -> Result<()> {
        let (_, limit) = self
            .limits()
            .find(|row| row.0 == degree)
            .ok_or(Error::NoSecurityEstimate { degree })?;
        let bits = bits(primes);
        ensure!(
            bits <= f64::from(limit),
            InsecureModulus { bits: bits.ceil(), degree, security: self.bits(), limit }
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_exact_to_the_bit() {
        let modulus = |last: u32| [1 << 50, 1 << 50, 1 << 50, 1 << 50, 1 << last].into_iter();
        assert!(Security::Bits128.check(8192, modulus(14)).is_ok());
        let refused = Security::Bits128.check(8192, modulus(15));
        assert!(matches!(refused, Err(Error::InsecureModulus { bits: 215.0, limit: 214, .. })));
        assert!(Security::Bits192.check(8192, modulus(14)).is_err());
        let of = |last: u32| Security::of(8192, [1 << 50, 1 << 50, 1 << last].into_iter());
        assert_eq!([14, 15, 47, 48].map(of), [256, 192, 192, 128]);
        assert_eq!(Security::of(8192, modulus(15)), 0);
        assert!(Security::Bits128.check(TEST_DEGREE, [3].into_iter()).is_err());
        let sparse = |last: u32| [1 << 50; 6].into_iter().chain([1 << last]);
        assert!(check_sparse(65536, sparse(42)).is_ok());
        assert!(check_sparse(65536, sparse(43)).is_err());
        assert!(check_sparse(32768, sparse(12).skip(3)).is_ok());
        assert!(check_sparse(32768, sparse(13).skip(3)).is_err());
        assert!(check_sparse(16384, sparse(1).skip(5)).is_err());
    }
}
