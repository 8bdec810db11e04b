//! What a user asks of an exact context, and the ranges that follow from it.

use num_bigint::BigUint;
use tenfold_base::{Result, ensure};

/// The plaintext space exceeds the range of results by this many bits. A result beyond the bound
/// shows as such, unless it wraps around the whole space and lands back inside.
const GUARD_BITS: u32 = 16;
/// Each plaintext modulus costs a whole set of ciphertexts.
pub(super) const MAX_MODULI: usize = 128;
const MAX_BITS: u64 = 50 * MAX_MODULI as u64;
/// No secure modulus lasts longer.
pub(super) const MAX_DEPTH: usize = 100;
const MAX_DECIMALS: u32 = 100;

/// The depth, the bound and the decimals of an exact context.
#[derive(Clone, PartialEq, Eq)]
pub struct Settings {
    depth: usize,
    /// In units of the last decimal.
    bound: BigUint,
    decimals: u32,
}

fn power_of_ten(exponent: u32) -> BigUint {
    BigUint::from(10u32).pow(exponent)
}

impl Settings {
    /// `bound` is little-endian, in units of the last decimal.
    pub fn new(depth: usize, bound: &[u8], decimals: u32) -> Result<Self> {
        ensure!(depth <= MAX_DEPTH, DepthTooLarge { depth });
        ensure!(decimals <= MAX_DECIMALS, TooManyDecimals { decimals, limit: MAX_DECIMALS });
        let bound = BigUint::from_bytes_le(bound);
        ensure!((1..=MAX_BITS).contains(&bound.bits()), InvalidExactBound { limit_bits: MAX_BITS });
        Ok(Self { depth, bound, decimals })
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn decimals(&self) -> u32 {
        self.decimals
    }

    /// As [`Self::new`] takes it.
    pub fn bound(&self) -> Vec<u8> {
        self.bound.to_bytes_le()
    }

    /// The bound on a vector with this many decimals, which is no fewer than the context's.
    pub(super) fn limit(&self, decimals: u32) -> BigUint {
        &self.bound * power_of_ten(decimals - self.decimals)
    }

    /// The bound on a plain operand, which has no more decimals than the context. Under a small
    /// bound, it still allows the factors whose overflow the guard bits are sure to catch.
    pub(super) fn plain_limit(&self, decimals: u32) -> BigUint {
        let caught = power_of_ten(decimals) << GUARD_BITS;
        caught.max(&self.bound / power_of_ten(self.decimals - decimals))
    }

    /// What the product of the plaintext moduli must exceed, for a vector with this many decimals.
    pub(super) fn space(&self, decimals: u32) -> BigUint {
        ((self.limit(decimals) << 1u32) + 1u32) << GUARD_BITS
    }

    /// [`Self::space`] for the decimals of a plain product and then `depth` squarings.
    pub(super) fn planned_space(&self) -> Result<BigUint> {
        let decimals = u128::from(self.decimals) << (self.depth + 1);
        let space = self.space(decimals.min(MAX_BITS.into()) as u32);
        ensure!(space.bits() <= MAX_BITS, IntegersTooWide { decimals, limit_bits: MAX_BITS });
        Ok(space)
    }
}
