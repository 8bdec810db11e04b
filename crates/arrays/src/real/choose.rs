//! From depth, precision and range to the cheapest secure parameters.

use std::sync::Arc;

use tenfold_base::{Error, Result, ensure, security::Security};
use tenfold_ring::{MAX_PRIME_BITS, prime_below};
use tenfold_rlwe::Params;

use super::context::divisor;
use super::noise::{FLOAT_ERROR, Noise, encoding_error, flooded_error};
use super::{RealContext, Settings};
use crate::Keyring;

/// The bits by which the lowest level's modulus exceeds what the bound needs. A result that
/// overflows even this wraps around. If its values are all equal, it then lands within the bound,
/// unnoticed, once in 2^12 times.
pub(super) const HEADROOM_BITS: f64 = 12.0;
/// Primes of up to `FAST_BITS` use the fast kernels. Wider ones take about `WIDE_COST` times as
/// long.
pub(super) const FAST_BITS: f64 = 50.0;
const WIDE_COST: f64 = 1.6;
const MAX_SHARES: u64 = 1 << 40;

/// What a user asks of a real context. The parameters are chosen from it.
pub struct Requirements {
    /// How many products may be taken in a row.
    pub depth: usize,
    /// One operation adds an error of at most `2^-precision`.
    pub precision: u32,
    /// The largest magnitude of any value, intermediate ones included.
    pub bound: f64,
    /// How many ciphertexts' decryptions may be shared. With 0, no bits are reserved for that.
    pub shares: u64,
    /// The least level of security.
    pub security: Security,
}

pub(super) struct Chain {
    pub degree: usize,
    pub primes: Vec<u64>,
    pub special: Vec<u64>,
    pub settings: Settings,
}

pub(super) fn bits(primes: &[u64]) -> f64 {
    primes.iter().map(|&q| (q as f64).log2()).sum()
}

/// Adds `count` primes whose product falls just short of `2^total`.
fn take(total: f64, count: usize, degree: usize, taken: &mut Vec<u64>) -> Option<Vec<u64>> {
    let start = taken.len();
    for left in (1..=count).rev() {
        let each = ((total - bits(&taken[start..])) / left as f64).min(MAX_PRIME_BITS.into());
        taken.push(prime_below(each.exp2() as u64, degree, taken)?);
    }
    Some(taken[start..].to_vec())
}

/// Adds the primes of each level, from the top, and returns the scale at the lowest.
///
/// Each level's primes are chosen to bring the scale back to `scale`, since a squaring doubles any
/// relative drift. It doubles rounding errors too, so this must compute the scales by exactly the
/// operations that `RealContext` uses.
pub(super) fn level_primes(
    depth: usize,
    scale: f64,
    limbs: usize,
    degree: usize,
    taken: &mut Vec<u64>,
) -> Option<f64> {
    (0..depth).try_fold(scale, |current, _| {
        let level = take((current * current / scale).log2(), limbs, degree, taken)?;
        Some(current * current / divisor(level.into_iter().rev()))
    })
}

/// The limbs in each digit of the relinearisation key. Its noise is divided by the rescale that
/// follows a product, so it can have fewer, wider digits than a rotation key. This gives the fewest
/// digits that add at most an eighth of the rescale's own noise.
pub(super) fn product_width(degree: usize, primes: &[u64], special: &[u64], scale: f64) -> usize {
    let is_quiet = |width: &usize| {
        let noise = Noise::new(degree, primes, special, *width);
        noise.product / scale <= noise.rescale / 8.0
    };
    let widest = (special.len()..=primes.len()).take_while(is_quiet).last();
    widest.map_or(0, |widest| primes.len().div_ceil(primes.len().div_ceil(widest)))
}

impl Chain {
    /// The relative cost of a key switch at the top level.
    pub(super) fn cost(&self) -> f64 {
        let weight = |&q: &u64| if (q as f64).log2() > FAST_BITS { WIDE_COST } else { 1.0 };
        let limbs: f64 = self.primes.iter().chain(&self.special).map(weight).sum();
        // Each digit is transformed and multiplied into both halves; both then get a ModDown.
        let mod_down = 2.0 + 0.5 * self.special.len() as f64;
        limbs * (1.7 * self.primes.len().div_ceil(self.special.len()) as f64 + mod_down)
    }
}

impl Requirements {
    pub(super) fn check(&self) -> Result<()> {
        let Self { precision, bound, shares, .. } = *self;
        ensure!(bound.is_finite() && bound > 0.0, InvalidBound { bound });
        ensure!(shares <= MAX_SHARES, TooManyShares { shares });
        ensure!(
            precision <= 200 && 2.0 * bound * FLOAT_ERROR <= self.tolerance(),
            TooPrecise { precision, bound }
        );
        Ok(())
    }

    pub(super) fn tolerance(&self) -> f64 {
        (-f64::from(self.precision)).exp2()
    }

    /// The scale at which no one operation exceeds the tolerance. The worst is picking one value
    /// out of a ciphertext full of values at the bound: each of them leaks in through rounding.
    pub(super) fn least_scale(&self, degree: usize, noise: Noise) -> f64 {
        let slots = degree / 2;
        let hidden =
            (noise.rotation + noise.rescale).max(noise.fresh) * flooded_error(self.shares, slots);
        let leak = self.bound * encoding_error(slots) * (slots as f64).sqrt();
        hidden.hypot(leak) / (self.tolerance() - self.bound * FLOAT_ERROR)
    }

    pub(super) fn base_bits(&self, scale: f64) -> f64 {
        (2.0 * (self.bound + self.tolerance()) * scale).log2() + HEADROOM_BITS
    }

    /// A chain at this scale with primes of up to `widest` bits, if it is within `limit` bits.
    fn chain(
        &self,
        degree: usize,
        limit: f64,
        scale: f64,
        widest: f64,
        special_count: usize,
    ) -> Option<Chain> {
        let count = |bits: f64| (bits / widest).ceil() as usize;
        let (level_limbs, base_bits) = (count(scale.log2() + 0.1), self.base_bits(scale) + 0.1);
        if self.depth as f64 * scale.log2() + base_bits > limit {
            return None;
        }
        let mut taken = Vec::new();
        let current = level_primes(self.depth, scale, level_limbs, degree, &mut taken)?;
        let base_bits = base_bits + (current / scale).log2();
        let base_limbs = take(base_bits, count(base_bits), degree, &mut taken)?.len();
        let primes: Vec<_> = taken.iter().rev().copied().collect();
        let special_bits = (limit - bits(&taken)).min(widest * special_count as f64);
        let special = take(special_bits, special_count, degree, &mut taken)?;
        let settings = Settings {
            level_limbs: level_limbs as u32,
            product_width: product_width(degree, &primes, &special, scale) as u32,
            ..self.settings(scale, base_limbs)
        };
        Some(Chain { degree, primes, special, settings })
    }

    pub(super) fn settings(&self, scale: f64, base_limbs: usize) -> Settings {
        let Self { precision, bound, shares, .. } = *self;
        let base_limbs = base_limbs as u32;
        Settings { precision, bound, scale, base_limbs, level_limbs: 1, shares, product_width: 0 }
    }

    /// A chain whose scale suffices for its own noise. The noise of a rotation depends on the
    /// primes, and they on the scale, so scales are tried in rising order, a quarter of a bit
    /// apart.
    fn chain_above_noise(
        &self,
        degree: usize,
        limit: f64,
        widest: f64,
        special_count: usize,
    ) -> Option<Chain> {
        let least = self.least_scale(degree, Noise::new(degree, &[], &[u64::MAX], 0));
        // Below this, primes with an NTT are too sparse to stay near the scale.
        let start = least.log2().max(f64::from(degree.ilog2()) + 14.0);
        let scales =
            (0..48).map(|quarter| (((4.0 * start).ceil() + f64::from(quarter)) / 4.0).exp2());
        let mut chains =
            scales.map_while(|scale| self.chain(degree, limit, scale, widest, special_count));
        chains.find(|chain| {
            chain.settings.scale
                >= self.least_scale(degree, Noise::new(degree, &chain.primes, &chain.special, 0))
        })
    }

    /// A context with a new secret key, in the smallest ring that serves.
    pub fn choose(&self) -> Result<Arc<RealContext>> {
        self.check()?;
        let chain = self.security.limits().find_map(|(degree, limit)| {
            let shapes = [1, 2, 3, 4, 6, 8]
                .into_iter()
                .flat_map(|count| [(FAST_BITS, count), (MAX_PRIME_BITS.into(), count)]);
            let chains = shapes.filter_map(|(widest, count)| {
                self.chain_above_noise(degree, limit.into(), widest, count)
            });
            chains
                .filter(|chain| chain.special.len() <= chain.primes.len())
                .min_by(|a, b| a.cost().total_cmp(&b.cost()))
        });
        let chain = chain.ok_or_else(|| Error::NoRingForDepth {
            depth: self.depth,
            security: self.security.bits(),
        })?;
        let params = Params::new(chain.degree, &chain.primes, &chain.special, self.security)?;
        RealContext::new(Keyring::generate(params, chain.degree / 2)?, chain.settings)
    }

    /// A context on an expert's primes, one a level, which must still be secure and meet the rest.
    pub fn on(
        &self,
        degree: usize,
        primes: &[u64],
        special: &[u64],
        scale: f64,
    ) -> Result<Arc<RealContext>> {
        self.check()?;
        let params = Params::new(degree, primes, special, self.security)?;
        ensure!(
            self.depth < primes.len() && (1..=primes.len()).contains(&special.len()),
            TooFewPrimes { depth: self.depth }
        );
        ensure!(scale.is_finite() && scale >= 1.0, InvalidScale { scale });
        let Self { precision, bound, .. } = *self;
        let settings = self.settings(scale, primes.len() - self.depth);
        let context = RealContext::new(Keyring::generate(params, degree / 2)?, settings)?;
        let least = self.least_scale(degree, context.noise);
        for level in 0..=self.depth {
            let (scale, room) = (context.scale(level), bits(&primes[..context.limbs(level)]));
            ensure!(
                scale >= least,
                ScaleTooSmall {
                    precision,
                    bound,
                    needs_bits: least.log2(),
                    has_bits: scale.log2()
                }
            );
            ensure!(
                self.base_bits(scale) <= room,
                PrimesTooSmall {
                    level,
                    bound,
                    needs_bits: self.base_bits(scale).ceil(),
                    has_bits: room
                }
            );
        }
        Ok(context)
    }
}
