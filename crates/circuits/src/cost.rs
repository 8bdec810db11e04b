//! The cost model by which plans are compared: counts of NTTs and of pointwise products.

use std::ops::{Add, Mul};

use tenfold_base::time::{Duration, Instant};
use tenfold_ring::{Limb, Prime};
use tenfold_rlwe::Params;

/// Work, counted in whole limbs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub transforms: usize,
    pub products: usize,
}

/// A limb's product with a key or weight streams from memory, at about a third of an NTT's time.
const PRODUCTS_PER_TRANSFORM: usize = 3;
/// A term of a base conversion multiplies by a constant, and stays in the cache.
const TERMS_PER_PRODUCT: usize = 4;

impl Cost {
    /// One number to compare plans by.
    pub fn total(self) -> usize {
        self.transforms * PRODUCTS_PER_TRANSFORM + self.products
    }

    /// What one unit of [`Self::total`] takes on this machine. Conversions and memory traffic
    /// about double a transform's own time.
    pub fn unit_time(prime: &Prime) -> Duration {
        2 * Self::transform_time(prime) / PRODUCTS_PER_TRANSFORM as u32
    }

    /// The time of one NTT, with its values and tables in the cache.
    pub fn transform_time(prime: &Prime) -> Duration {
        let mut limb = Limb::zero(prime.degree());
        let transform = |_| {
            let start = Instant::now();
            prime.evaluate(&mut limb);
            start.elapsed()
        };
        (0..20).map(transform).min().unwrap_or_default()
    }

    pub fn products(products: usize) -> Self {
        Self { transforms: 0, products }
    }
}

/// The shape of key switching: the limbs in a digit, and the special primes.
#[derive(Clone, Copy)]
pub struct Switching {
    pub width: usize,
    pub special: usize,
}

impl Switching {
    pub fn of(params: &Params) -> Self {
        Self { width: params.digit_width(), special: params.special().len() }
    }

    /// The limbs of a key's bodies.
    pub fn key_limbs(self, limbs: usize) -> usize {
        limbs.div_ceil(self.width) * (limbs + self.special)
    }

    /// Each of `limbs` limbs is converted from `sources` others, and transformed.
    fn conversion(limbs: usize, sources: usize) -> Cost {
        Cost { transforms: limbs, products: limbs * sources.saturating_sub(1) / TERMS_PER_PRODUCT }
    }

    pub fn mod_up(self, limbs: usize) -> Cost {
        Self::conversion(self.key_limbs(limbs), self.width.min(limbs))
    }

    /// The gadget product, which is all that a hoisted rotation costs.
    pub fn rotation(self, limbs: usize) -> Cost {
        Cost::products(2 * self.key_limbs(limbs))
    }

    /// The ModDown of one polynomial.
    pub fn mod_down(self, limbs: usize) -> Cost {
        Self::conversion(limbs + self.special, self.special) + Cost::products(limbs)
    }

    /// A key switch whose ModDown is left pending.
    pub fn key_switch(self, limbs: usize) -> Cost {
        self.mod_up(limbs) + self.rotation(limbs)
    }

    pub fn whole(self, limbs: usize) -> Cost {
        self.key_switch(limbs) + self.mod_down(limbs) * 2
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            transforms: self.transforms + other.transforms,
            products: self.products + other.products,
        }
    }
}

impl Mul<usize> for Cost {
    type Output = Self;

    fn mul(self, times: usize) -> Self {
        Self { transforms: self.transforms * times, products: self.products * times }
    }
}
