//! Cryptographic randomness and the distributions of RLWE.
//!
//! There is no shared generator: each [`Stream`] is keyed afresh by the operating system, so a
//! forked child can never repeat its parent.

use aes::cipher::{KeyIvInit, StreamCipher};
use zeroize::Zeroizing;

pub use crate::uniform::Uniform;
use crate::{Error, Result};

/// A sample of noise is the difference of two sums of this many random bits, so it is no larger.
pub const NOISE_BOUND: u64 = 21;
/// σ = 3.24, just above the 3.2 that the security table assumes.
pub const NOISE_VARIANCE: f64 = NOISE_BOUND as f64 / 2.0;

/// Random bytes from the operating system, or from a browser's `crypto.getRandomValues`.
pub fn from_os<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::NoRandomness { cause: cause.to_string() })?;
    Ok(bytes)
}

/// A public seed that stands for a uniform polynomial. It never keys noise or secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(pub [u8; 32]);

impl Seed {
    pub fn fresh() -> Result<Self> {
        from_os().map(Self)
    }

    /// Uniform words, for a caller that turns them into residues in its own way. Streams of
    /// different numbers are independent. A seed is used either this way or through `expand`, never
    /// both.
    pub fn stream(&self, number: u64) -> Stream {
        Stream::keyed(&self.0, number)
    }

    /// Uniform values in `[0, modulus)`. Each modulus has a stream of its own, so limbs expand
    /// independently.
    pub fn uniform(&self, modulus: u64) -> Uniform {
        Uniform::new(&self.0, modulus)
    }

    /// Fills `out` with the first values of [`Self::uniform`].
    pub fn expand(&self, modulus: u64, out: &mut [u64]) {
        self.uniform(modulus).fill(out);
    }
}

/// AES-256 in counter mode. Its integer samplers neither branch nor index on what they draw.
pub struct Stream(ctr::Ctr64LE<aes::Aes256>);

impl Stream {
    pub fn fresh() -> Result<Self> {
        let key = Zeroizing::new(from_os()?);
        Ok(Self::keyed(&key, 0))
    }

    /// The same stream for the same secret key and nonce: a pseudorandom function.
    pub fn keyed(key: &[u8; 32], nonce: u64) -> Self {
        let block = (u128::from(nonce) << 64).to_le_bytes();
        Self(KeyIvInit::new(key.into(), &block.into()))
    }

    pub fn fill(&mut self, words: &mut [u64]) {
        self.0.write_keystream(bytemuck::cast_slice_mut(words));
        words.iter_mut().for_each(|word| *word = u64::from_le(*word));
    }

    fn sample(&mut self, count: usize, shape: impl Fn(u64) -> i64) -> Zeroizing<Vec<i64>> {
        let mut values = Zeroizing::new(vec![0i64; count]);
        self.fill(bytemuck::cast_slice_mut(&mut values));
        values.iter_mut().for_each(|value| *value = shape(*value as u64));
        values
    }

    /// Uniform on {-1, 0, 1}, within 2^-62.
    pub fn ternary(&mut self, count: usize) -> Zeroizing<Vec<i64>> {
        self.sample(count, |word| (((word >> 2) * 3) >> 62) as i64 - 1)
    }

    /// Exactly `weight` values of 1 or -1, at uniform places, among zeros. Each is put in by a pass
    /// over all places, so that no index depends on where it goes.
    pub fn sparse(&mut self, count: usize, weight: usize) -> Zeroizing<Vec<i64>> {
        let mut values = Zeroizing::new(vec![0i64; count]);
        for (placed, &word) in self.sample(weight, |word| word as i64).iter().enumerate() {
            let (free, sign) = ((count - placed) as u128, 2 * (word & 1) - 1);
            let mut ahead = ((u128::from(word as u64 >> 1) * free) >> 63) as i64;
            for value in values.iter_mut() {
                let empty = !*value & 1;
                let reached = std::hint::black_box(((ahead - 1) & !ahead) >> 63);
                *value += sign & reached & -empty;
                ahead -= empty;
            }
        }
        values
    }

    /// Standard normal values, by Box and Muller's method. The tails end at 9.4 deviations. Its
    /// logarithm and cosine are the platform's, which do not promise constant time.
    pub fn normal(&mut self, count: usize) -> Zeroizing<Vec<f64>> {
        let mut words = Zeroizing::new(vec![0; 2 * count]);
        self.fill(&mut words);
        let unit = |word: u64| (word as f64 + 0.5) / 2f64.powi(64);
        let normal = |pair: &[u64]| {
            (-2.0 * unit(pair[0]).ln()).sqrt() * (std::f64::consts::TAU * unit(pair[1])).cos()
        };
        Zeroizing::new(words.chunks_exact(2).map(normal).collect())
    }

    /// The centred binomial distribution of variance [`NOISE_VARIANCE`].
    pub fn noise(&mut self, count: usize) -> Zeroizing<Vec<i64>> {
        const COINS: u64 = (1 << (2 * NOISE_BOUND)) - 1;
        self.sample(count, |word| i64::from((word & COINS).count_ones()) - NOISE_BOUND as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DRAWS: usize = 400_000;

    /// Pearson's statistic must lie within six deviations of its mean.
    fn assert_fits(bins: impl Iterator<Item = usize>, probabilities: &[f64]) {
        let mut counts = vec![0.0; probabilities.len()];
        bins.for_each(|bin| counts[bin] += 1.0);
        let expected = probabilities.iter().map(|p| p * DRAWS as f64);
        let statistic: f64 = counts.iter().zip(expected).map(|(c, e)| (c - e) * (c - e) / e).sum();
        let freedom = probabilities.len() as f64 - 1.0;
        assert!(statistic < freedom + 6.0 * (2.0 * freedom).sqrt(), "chi-square {statistic}");
    }

    #[test]
    fn neighbouring_ternary_values_are_uniform_and_independent() {
        let values = Stream::keyed(&[1; 32], 0).ternary(2 * DRAWS);
        assert_fits(values.chunks(2).map(|v| (3 * v[0] + v[1] + 4) as usize), &[1.0 / 9.0; 9]);
    }

    #[test]
    fn sparse_values_have_their_weight_and_favour_no_place_or_sign() {
        let mut stream = Stream::keyed(&[5; 32], 0);
        let pattern = |_| {
            let values = stream.sparse(4, 3);
            assert_eq!(values.iter().map(|value| value.abs()).sum::<i64>(), 3);
            let gap = values.iter().position(|&value| value == 0).unwrap();
            let signs = values.iter().filter(|&&value| value != 0);
            signs.fold(gap, |bin, &value| 2 * bin + usize::from(value == 1))
        };
        assert_fits((0..DRAWS).map(pattern), &[1.0 / 32.0; 32]);
    }

    #[test]
    fn noise_is_binomial_with_the_stated_variance() {
        let values = Stream::keyed(&[2; 32], 0).noise(DRAWS);
        let bin = |value: i64| (value.clamp(-11, 11) + 11) as usize;
        let (mut probabilities, mut mass) = ([0.0; 23], 0.5f64.powi(42));
        for heads in 0..=42 {
            probabilities[bin(heads - 21)] += mass;
            mass *= (42 - heads) as f64 / (heads + 1) as f64;
        }
        assert_fits(values.iter().map(|&value| bin(value)), &probabilities);
        let variance = values.iter().map(|v| (v * v) as f64).sum::<f64>() / DRAWS as f64;
        assert!((variance / NOISE_VARIANCE - 1.0).abs() < 0.01 && variance.sqrt() >= 3.2);
    }

    #[test]
    fn normal_values_fall_in_each_band_as_often_as_they_should() {
        let values = Stream::keyed(&[4; 32], 0).normal(DRAWS);
        let bin = |value: &f64| (value.floor().clamp(-4.0, 3.0) + 4.0) as usize;
        let bands = [0.00135, 0.0214, 0.135905, 0.341345, 0.341345, 0.135905, 0.0214, 0.00135];
        assert_fits(values.iter().map(bin), &bands);
    }

    #[test]
    fn expansion_is_uniform_even_where_half_is_rejected() {
        for modulus in [65537, (1 << 59) + 1, (1 << 50) - 27] {
            let mut values = vec![0; DRAWS];
            Seed([3; 32]).expand(modulus, &mut values);
            let bin = |&value: &u64| (u128::from(value) * 16 / u128::from(modulus)) as usize;
            assert_fits(values.iter().map(bin), &[1.0 / 16.0; 16]);
            assert_fits(values.iter().map(|value| (value % 7) as usize), &[1.0 / 7.0; 7]);
        }
    }

    #[test]
    fn expansion_is_aes_256_of_counter_and_modulus() {
        use aes::cipher::{BlockCipherEncrypt, KeyInit};
        let modulus = (1u64 << 50) - 27;
        let cipher = aes::Aes256::new(&[9; 32].into());
        let expected: Vec<u64> = (0..4u128)
            .flat_map(|counter| {
                let mut block = (u128::from(modulus) << 64 | counter).to_le_bytes().into();
                cipher.encrypt_block(&mut block);
                let words = u128::from_le_bytes(block.into());
                [words as u64, (words >> 64) as u64].map(|word| word % (1 << 50))
            })
            .collect();
        let mut values = [0; 8];
        Seed([9; 32]).expand(modulus, &mut values);
        assert_eq!(values[..], expected);
    }

    #[test]
    fn fresh_streams_and_seeds_differ() {
        assert_ne!(Seed::fresh().unwrap(), Seed::fresh().unwrap());
        assert_ne!(Stream::fresh().unwrap().noise(64), Stream::fresh().unwrap().noise(64));
    }
}
