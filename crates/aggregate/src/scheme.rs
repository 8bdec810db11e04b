//! From what users state to a ring, a modulus and a field width, by the bounds in
//! docs/internals/security-analysis.md. Every party repeats this choice, so it uses only operations
//! that IEEE 754 rounds exactly.

use std::sync::Arc;

use tenfold_base::proto::SumSettings;
use tenfold_base::random::NOISE_VARIANCE;
use tenfold_base::{ErrorKind, Result, ensure, security::Security};
use tenfold_ring::{Coefficients, Limb, Poly, Prime, prime_below};
use tenfold_rlwe::Params;
use zeroize::Zeroizing;

const MAX_CLIENTS: u32 = 1 << 16;
const MAX_PARTIES: u32 = 256;
const MAX_WIDTH: u32 = 60;
/// How many times a sum may be refreshed. Each refresh adds an encryption of zero, and so noise.
pub const MAX_REFRESHES: u32 = 8;
/// For how many coefficients a party may give decryption shares, over a threshold key's life.
pub(crate) const MAX_QUERIES: u64 = 1 << 36;
/// A sample of flooding noise is the sum of this many uniform values. Twelve of width `σ` have
/// deviation `σ`.
pub(crate) const FLOOD_TERMS: usize = 12;
/// Noise is bounded at this many deviations. Since `2 exp(-TAIL² / 2) < 2^-170`, the chance that
/// any of 2^40 coefficients exceeds it is below 2^-130.
const TAIL: f64 = 15.4;
/// The ring degree under a shared key. It is larger than security needs, so that each ciphertext's
/// seed of 32 bytes serves more values.
const SHARED_DEGREE: usize = 8192;
/// Expanding seeds is most of a decryption, and costs half as much for primes of this size.
pub(crate) const SHARED_PRIME_BITS: u32 = 32;
/// The widest primes that the fast kernels take.
const THRESHOLD_PRIME_BITS: u32 = 50;

pub struct Scheme {
    pub settings: SumSettings,
    pub params: Arc<Params>,
    /// Bits in a coefficient of a body or a share.
    pub width: u32,
    /// How many of those bits, at the low end, are left empty for noise and rounding errors.
    pub gap: u32,
    /// log2 of the flooding's deviation.
    pub flood_bits: u32,
}

fn power_of_two(bits: u32) -> f64 {
    f64::from_bits(u64::from(1023 + bits) << 52)
}

/// The least `b` with `2^b > value`.
fn bits_above(value: f64) -> u32 {
    (0..1000).find(|&bits| power_of_two(bits) > value).unwrap_or(1000)
}

fn primes(limbs: u32, bits: u32, degree: usize) -> Vec<u64> {
    let next = |&last: &u64| prime_below(last, degree, &[]);
    std::iter::successors(Some(1 << bits), next).skip(1).take(limbs as usize).collect()
}

fn security(settings: &SumSettings) -> Result<Security> {
    Security::from_bits(if settings.security == 0 { 128 } else { settings.security })
}

fn check(settings: &SumSettings) -> Result<()> {
    let SumSettings {
        clients,
        min_clients,
        bits,
        max_weight,
        parties,
        threshold,
        flooding,
        security,
        masked,
    } = *settings;
    let within = |name: &str, value: u32, least: u32, most: u32| {
        ensure!(
            (least..=most).contains(&value),
            Range,
            "{name} is {value}. Give a whole number from {least} to {most}."
        );
        Ok(())
    };
    let shared = (parties, threshold, flooding) == (0, 0, 0);
    let fewest = if shared { 1 } else { 2 };
    ensure!(security != 128 && !(shared && masked), malformed, "the key's settings are impossible");
    if !shared {
        within("parties", parties, 2, MAX_PARTIES)?;
        within("threshold", threshold, 2, parties)?;
        within("flooding", flooding, 30, 128)?;
    }
    within("clients", clients, fewest, MAX_CLIENTS)?;
    within("min_clients", min_clients, fewest, clients)?;
    within("bits", bits, 2, 32)?;
    within("max_weight", max_weight, 1, 1 << 30)
}

impl Scheme {
    pub fn new(settings: SumSettings) -> Result<Arc<Self>> {
        check(&settings)?;
        let weight = f64::from(settings.clients) * f64::from(settings.max_weight);
        let sum_bits = bits_above(weight * levels(&settings)) + 1;
        let found = match settings.parties {
            0 => Self::shared(settings, sum_bits)?,
            _ => Self::threshold(settings, sum_bits)?,
        };
        found.map(Arc::new).ok_or_else(|| {
            ErrorKind::Range.error(format!(
                "{} clients with {} bits and weights up to {} need more than the {MAX_WIDTH} bits \
                 that a value may take. Use fewer bits, or count weights in larger units.",
                settings.clients, settings.bits, settings.max_weight
            ))
        })
    }

    /// The parameters for a shared key: the fewest limbs, and then the narrowest fields.
    fn shared(settings: SumSettings, sum_bits: u32) -> Result<Option<Self>> {
        let clients = f64::from(settings.clients);
        let (noise, least) = (TAIL * (clients * NOISE_VARIANCE).sqrt(), bits_above(clients));
        for limbs in 1..=3 {
            let primes = primes(limbs, SHARED_PRIME_BITS, SHARED_DEGREE);
            let holds = |&gap: &u32| fits(sum_bits + gap, gap, clients, noise, &primes);
            if let Some(gap) = (least..=least + 1).find(holds) {
                let params = Params::new(SHARED_DEGREE, &primes, &[], security(&settings)?)?;
                return Ok(Some(Self {
                    settings,
                    params,
                    width: sum_bits + gap,
                    gap,
                    flood_bits: 0,
                }));
            }
        }
        Ok(None)
    }

    /// The parameters for a threshold key: the smallest secure ring, and then the smallest modulus.
    fn threshold(settings: SumSettings, sum_bits: u32) -> Result<Option<Self>> {
        let ciphertexts = f64::from(settings.clients + MAX_REFRESHES);
        let (parties, threshold) = (f64::from(settings.parties), f64::from(settings.threshold));
        let roundings = ciphertexts + threshold;
        // Rounding takes two thirds of the gap at most, and leaves the rest to the flooding.
        let gap = bits_above(1.5 * roundings);
        let width = sum_bits + gap;
        for (degree, limit) in security(&settings)?.limits().filter(|row| row.0 <= 16384) {
            // `u e + e1 s + e0`, with the squared norms of `e` and `s` at twice their means.
            let variance = NOISE_VARIANCE * (8.0 / 3.0 * degree as f64 * parties + 1.0);
            let noise = TAIL * (ciphertexts * variance).sqrt();
            let factor = (12.0 * MAX_QUERIES as f64 * power_of_two(settings.flooding)).sqrt();
            let flood_bits = bits_above(factor * noise);
            let error = noise + threshold * FLOOD_TERMS as f64 / 2.0 * power_of_two(flood_bits);
            for bits in sum_bits + bits_above(error)..=limit {
                let limbs = bits.div_ceil(THRESHOLD_PRIME_BITS);
                let each = bits.div_ceil(limbs);
                let primes = primes(limbs, each, degree);
                if limbs * each <= limit && fits(width, gap, roundings, error, &primes) {
                    let params = Params::new(degree, &primes, &[], security(&settings)?)?;
                    return Ok(Some(Self { settings, params, width, gap, flood_bits }));
                }
            }
        }
        Ok(None)
    }

    pub fn is_threshold(&self) -> bool {
        self.settings.parties > 0
    }

    /// The highest level of security that the parameters reach, in bits. It is at least the one
    /// asked for.
    pub fn security(&self) -> u32 {
        Security::of(self.degree(), self.basis().iter().map(|q| q.value()))
    }

    pub fn degree(&self) -> usize {
        self.params.degree()
    }

    pub fn basis(&self) -> &[Prime] {
        self.params.basis(self.params.limbs())
    }

    /// `2^64 x / Q` modulo `2^64` for each coefficient `x`, too small by under 2 for each limb.
    pub(crate) fn fractions(&self, poly: &Poly<Coefficients>) -> Zeroizing<Limb> {
        let basis = self.basis();
        let others = |i: usize| basis.iter().enumerate().filter(move |other| other.0 != i);
        let inverse = |i, q: &Prime| q.inverse(q.product(others(i).map(|(_, p)| p.value())));
        let scaled = (basis.len() > 1).then(|| Zeroizing::new(poly.scale(basis, inverse)));
        let mut sums = Zeroizing::new(Limb::zero(poly.width()));
        for (limb, q) in scaled.as_deref().unwrap_or(poly).limbs().iter().zip(basis) {
            let reciprocal = u128::MAX / u128::from(q.value());
            for (sum, &residue) in sums.iter_mut().zip(limb.iter()) {
                *sum =
                    sum.wrapping_add((u128::from(residue).wrapping_mul(reciprocal) >> 64) as u64);
            }
        }
        sums
    }

    /// The coefficients, switched to the modulus `2^width`.
    pub(crate) fn switch(&self, poly: &Poly<Coefficients>) -> Zeroizing<Limb> {
        let (mut values, shift) = (self.fractions(poly), 64 - self.width);
        values.iter_mut().for_each(|value| *value = value.wrapping_add(1 << (shift - 1)) >> shift);
        values
    }
}

/// Quantised values lie from minus this to this.
pub(crate) fn levels(settings: &SumSettings) -> f64 {
    power_of_two(settings.bits - 1) - 1.0
}

/// Whether the errors of `roundings` modulus switches, and `noise` modulo the primes, stay within
/// half the gap. Decryption calls `fractions` once more, which adds one more truncation.
fn fits(width: u32, gap: u32, roundings: f64, noise: f64, primes: &[u64]) -> bool {
    let modulus: f64 = primes.iter().map(|&prime| prime as f64).product();
    let truncation = 2.0 * primes.len() as f64 * (roundings + 1.0) / power_of_two(64);
    let error = roundings / 2.0 + (noise / modulus + truncation) * power_of_two(width);
    width <= MAX_WIDTH && error < power_of_two(gap - 1)
}
