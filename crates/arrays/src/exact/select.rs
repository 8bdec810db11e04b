//! The fastest secure parameters that meet a context's settings.

use std::sync::Arc;

use num_bigint::BigUint;
use tenfold_base::{Error, Result, ensure, security::Security};
use tenfold_bfv::{Noise, NoiseModel};
use tenfold_ring::{is_prime, prime_below};
use tenfold_rlwe::Params;

use super::settings::{MAX_MODULI, Settings};

/// Primes up to here have the fastest kernels.
const PRIME_BITS: f64 = 50.0;
/// Smaller primes are scarce, and carry too little for their cost.
const MIN_PRIME_BITS: f64 = 30.0;
const MAX_SPECIAL_PRIMES: usize = 8;
/// Products with plaintexts that any chain of operations has room for, beyond its depth. A
/// broadcast or a matrix product of encrypted arrays begins with one.
const PLAIN_PRODUCTS: usize = 1;
/// The terms that can be summed after each product, of either kind, and once more at the end.
const TERMS_PER_PRODUCT: f64 = 8.0;
const TERMS_AT_END: f64 = 4096.0;

/// Parameters of an exact context that the caller fixes. The rest are chosen to suit them.
#[derive(Default)]
pub struct Choices {
    /// The ring degree.
    pub degree: Option<usize>,
    /// The primes of the ciphertext modulus.
    pub primes: Option<Vec<u64>>,
    /// The special primes, which only key switching uses.
    pub special_primes: Option<Vec<u64>>,
    /// The plaintext moduli, each of which takes ciphertexts of its own.
    pub plain_moduli: Option<Vec<u64>>,
}

/// A ring and a modulus, as log2 of each prime.
struct Shape {
    degree: usize,
    chain: Vec<f64>,
    special: Vec<f64>,
}

fn bits(primes: &[u64]) -> Vec<f64> {
    primes.iter().map(|&prime| (prime as f64).log2()).collect()
}

impl Shape {
    /// The cost of a product and a dozen rotations, in steps of an NTT on one word.
    fn cost(&self) -> u64 {
        let (limbs, special) = (self.chain.len(), self.special.len());
        let key_switch = (2 * limbs.div_ceil(special) + 1) * (limbs + special);
        (18 * limbs + 12 * key_switch) as u64 * self.degree as u64 * u64::from(self.degree.ilog2())
    }

    /// Whether noise lasts for `depth` products and, given `spare`, for sums and that many plain
    /// products besides.
    fn lasts(&self, depth: usize, plain_bits: f64, spare: Option<usize>) -> bool {
        let model = NoiseModel::from_bits(self.degree, &self.chain, &self.special, plain_bits);
        let (mut noise, mut terms) = (model.fresh(), Noise::of(1.0));
        if let Some(plain_products) = spare {
            terms = Noise::of(TERMS_PER_PRODUCT);
            for _ in 0..plain_products {
                noise = model.diagonals(noise, 1, self.degree) * terms;
            }
            noise = noise * Noise::of(TERMS_AT_END);
        }
        (0..depth).fold(noise, |noise, _| model.product(noise, noise) * terms).room() > 0.0
    }
}

impl Choices {
    /// Every shape within `limit` bits that agrees with the choices, cheapest first.
    fn shapes(&self, degree: usize, limit: u32) -> Vec<Shape> {
        let given = [&self.primes, &self.special_primes].map(|primes| primes.as_deref().map(bits));
        let counts = |given: &Option<Vec<f64>>, most: usize| match given {
            Some(_) => 0..=0,
            None => 1..=most,
        };
        let left = f64::from(limit) - given.iter().flatten().flatten().sum::<f64>();
        let mut shapes = Vec::new();
        for limbs in counts(&given[0], (f64::from(limit) / MIN_PRIME_BITS) as usize) {
            for special in counts(&given[1], MAX_SPECIAL_PRIMES) {
                let each = PRIME_BITS.min(left / (limbs + special).max(1) as f64);
                let fill = |k: usize, count| given[k].clone().unwrap_or_else(|| vec![each; count]);
                let (open, chain, special) = (limbs + special, fill(0, limbs), fill(1, special));
                let least = if open == 0 { 0.0 } else { MIN_PRIME_BITS };
                if each >= least && (1..=chain.len()).contains(&special.len()) {
                    shapes.push(Shape { degree, chain, special });
                }
            }
        }
        shapes.sort_by_key(Shape::cost);
        shapes
    }

    fn given(&self) -> impl Iterator<Item = u64> {
        [&self.primes, &self.special_primes, &self.plain_moduli]
            .into_iter()
            .flatten()
            .flatten()
            .copied()
    }

    /// The smallest `count` primes, of one size, whose product exceeds `space`.
    fn plain_moduli(&self, space: &BigUint, count: usize, degree: usize) -> Vec<u64> {
        let step = 2 * degree as u64;
        let root = space.nth_root(count as u32).iter_u64_digits().next().unwrap_or(1);
        let candidates = (root.div_ceil(step)..).map(|k| k * step + 1);
        let usable = |&t: &u64| is_prime(t) && self.given().all(|given| given != t);
        candidates.filter(usable).take(count).collect()
    }

    /// The cheapest shape and plaintext moduli in one ring, and their cost.
    fn best(
        &self,
        depth: usize,
        space: &BigUint,
        (degree, limit): (usize, u32),
        spare: Option<usize>,
    ) -> Option<(u64, Shape, Vec<u64>)> {
        let mut shapes = self.shapes(degree, limit);
        let cheapest = |plain_bits| shapes.iter().position(|s| s.lasts(depth, plain_bits, spare));
        let priced = |moduli: Vec<u64>| {
            let index = cheapest(bits(&moduli).into_iter().fold(0.0, f64::max))?;
            Some((shapes[index].cost() * moduli.len() as u64, index, moduli))
        };
        let mut best = self.plain_moduli.clone().and_then(priced);
        // Moduli have at most 60 bits, and none is below 2N.
        let total = space.bits() as usize;
        let counts = total.div_ceil(59)..=total.div_ceil(16).min(MAX_MODULI);
        for count in counts.filter(|_| self.plain_moduli.is_none()) {
            let beats = |cost: u64| best.as_ref().is_none_or(|best| cost < best.0);
            // An estimate first, since finding the primes is the slow part.
            let estimate = cheapest((total - 1) as f64 / count as f64);
            if estimate.is_some_and(|index| beats(shapes[index].cost() * count as u64)) {
                let found = priced(self.plain_moduli(space, count, degree));
                best = found.filter(|found| beats(found.0)).or(best);
            }
        }
        best.map(|(cost, index, moduli)| (cost, shapes.swap_remove(index), moduli))
    }

    /// The parameters and the plaintext moduli.
    pub(super) fn select(
        &self,
        settings: &Settings,
        security: Security,
    ) -> Result<(Arc<Params>, Vec<u64>)> {
        let (depth, space) = (settings.depth(), settings.planned_space()?);
        let suits = |degree: usize| self.given().all(|prime| prime % (2 * degree as u64) == 1);
        let rings = security.limits().filter(|&(degree, _)| {
            self.degree.map_or_else(|| suits(degree), |given| given == degree)
        });
        let rings: Vec<_> = rings.collect();
        let largest =
            self.degree.or(rings.last().map(|ring| ring.0)).ok_or(Error::NoRingForPrimes)?;
        let modulus = [&self.primes, &self.special_primes].into_iter().flatten().flatten();
        security.check(largest, modulus.copied())?;
        ensure!(self.given().all(is_prime), NotPrime);
        ensure!(
            self.given().all(|prime| prime % (2 * largest as u64) == 1),
            PrimeUnsuited { degree: largest }
        );
        ensure!(
            [&self.primes, &self.special_primes].into_iter().flatten().all(|p| !p.is_empty()),
            NoPrimes
        );
        let search = |spare| {
            let found = rings.iter().filter_map(|&ring| self.best(depth, &space, ring, spare));
            found.min_by_key(|found| found.0)
        };
        // An expert's modulus need only last for the depth, and gets what room it allows besides.
        let fixed = self.degree.is_some() || self.given().next().is_some();
        let less = (0..PLAIN_PRODUCTS).rev().map(Some).chain([None]).filter(|_| fixed);
        let found = [Some(PLAIN_PRODUCTS)].into_iter().chain(less).find_map(search);
        let (_, shape, moduli) =
            found.ok_or(Error::NoExactParameters { depth, security: security.bits(), fixed })?;
        let mut taken: Vec<_> = self.given().chain(moduli.iter().copied()).collect();
        let mut find = |given: &Option<Vec<u64>>, sizes: &[f64]| {
            let next = |size: &f64| {
                let prime = prime_below(size.exp2() as u64, shape.degree, &taken)?;
                taken.push(prime);
                Some(prime)
            };
            given.clone().unwrap_or_else(|| sizes.iter().filter_map(next).collect())
        };
        let chain = find(&self.primes, &shape.chain);
        let special = find(&self.special_primes, &shape.special);
        Ok((Params::new(shape.degree, &chain, &special, security)?, moduli))
    }
}
