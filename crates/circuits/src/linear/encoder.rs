//! How a scheme turns a plan's weights into plaintexts.

use std::borrow::Cow;

use tenfold_base::{Result, random::Stream};
use tenfold_ring::{Coefficients, Poly, Prime};

/// The encoding of weights of type `W`.
pub trait Encoder<W>: Sync {
    /// Whether `X -> 1 / X` leaves every plaintext as it is, so that half of each need be held.
    const REAL: bool;

    /// One period of slots, as the coefficients of its subring.
    fn encode(&self, slots: &[W], basis: &[Prime]) -> Result<Poly<Coefficients>>;

    /// For each number, the constant polynomial that has it in every slot. They are returned side by
    /// side, as if they were coefficients.
    fn constants(&self, numbers: &[W], basis: &[Prime]) -> Result<Poly<Coefficients>>;
}

/// The encoder of CKKS.
#[derive(Clone, Copy)]
pub struct RealEncoder {
    pub scale: f64,
    /// Whether to add noise with a deviation of a half in each coefficient. That doubles the error
    /// of rounding, and makes it independent between the terms of a sum, even for equal weights.
    pub dithers: bool,
}

impl RealEncoder {
    /// `values` are slots of this period.
    fn dithered<'a>(&self, values: &'a [f64], period: usize) -> Result<Cow<'a, [f64]>> {
        if !self.dithers {
            return Ok(values.into());
        }
        let mut words = vec![0; values.len()];
        Stream::fresh()?.fill(&mut words);
        let unit = (1.5 * period as f64).sqrt() / self.scale / i64::MAX as f64;
        Ok(values.iter().zip(words).map(|(slot, word)| slot + word as i64 as f64 * unit).collect())
    }
}

impl Encoder<f64> for RealEncoder {
    const REAL: bool = true;

    fn encode(&self, slots: &[f64], basis: &[Prime]) -> Result<Poly<Coefficients>> {
        tenfold_ckks::encode(&self.dithered(slots, slots.len())?, slots.len(), self.scale, basis)
    }

    fn constants(&self, numbers: &[f64], basis: &[Prime]) -> Result<Poly<Coefficients>> {
        let scaled = Vec::from_iter(self.dithered(numbers, 1)?.iter().map(|x| x * self.scale));
        tenfold_ckks::round(&scaled, basis)
    }
}
