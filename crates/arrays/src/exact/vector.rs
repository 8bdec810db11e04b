//! A vector and its elementwise operations. Each checks the noise that it would leave before it
//! does any work.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use tenfold_base::{Error, Result, ensure, random::Seed, threads};
use tenfold_bfv::{Encoder, Noise, switch_down, switch_up};
use tenfold_circuits::Layout;
use tenfold_ring::{Modulus, Poly, Prime};
use tenfold_rlwe::Ciphertext;

use super::ExactContext;
use crate::checks::Checks;
use crate::memory::reserve_vector;

#[derive(Clone)]
pub struct ExactVector {
    pub(super) context: Arc<ExactContext>,
    pub(super) size: usize,
    pub(super) decimals: u32,
    /// Products in a row that the context's depth still allows.
    pub(super) depth: usize,
    pub(super) noise: Noise,
    /// How many slots each value is the sum of: see the `sums` module.
    pub(super) shares: usize,
    pub(super) gathered: OnceLock<Box<Self>>,
    /// All those of one plaintext modulus, then those of the next.
    pub(super) ciphertexts: Arc<[Ciphertext]>,
    /// The seeds of their masks, if they were just encrypted. Storing those halves the size of a
    /// file.
    pub(super) seeds: Option<Vec<Seed>>,
    /// See the `conditions` module.
    pub(super) checks: Checks<Self>,
}

impl ExactVector {
    pub fn context(&self) -> &Arc<ExactContext> {
        &self.context
    }

    /// The same vector, to compute with the keys of `context`.
    pub fn in_context(&self, context: &Arc<ExactContext>) -> Result<Self> {
        self.context.check_same(context)?;
        Ok(Self { context: Arc::clone(context), gathered: OnceLock::new(), ..self.clone() })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn decimals(&self) -> u32 {
        self.decimals
    }

    /// How often it can still be squared, by the context's depth and by its noise.
    pub fn depth(&self) -> usize {
        let square = |&noise: &Noise| Some(self.context.model.product(noise, noise));
        let squares = std::iter::successors(Some(self.gathered_noise()), square).skip(1);
        squares
            .take(self.depth)
            .take_while(|noise| self.context.modular || noise.room() > 0.0)
            .count()
    }

    pub fn ciphertexts(&self) -> usize {
        self.ciphertexts.len()
    }

    pub fn memory(&self) -> usize {
        let params = self.context.params();
        self.ciphertexts.len() * 2 * params.limbs() * params.degree() * size_of::<u64>()
    }

    pub(super) fn layout(&self) -> Layout {
        Layout::dense(self.size, self.context.keyring.slots())
    }

    /// The ciphertexts of one plaintext modulus.
    pub fn under(&self, modulus: usize) -> &[Ciphertext] {
        let count = self.layout().ciphertexts;
        &self.ciphertexts[modulus * count..][..count]
    }

    pub(super) fn basis(&self) -> &[Prime] {
        self.context.params().basis(self.context.params().limbs())
    }

    /// A result with no ciphertexts yet, if the context has room for its noise and decimals.
    pub(super) fn successor(
        &self,
        what: &'static str,
        noise: Noise,
        decimals: u32,
    ) -> Result<Self> {
        let larger = self.context.settings.depth() + 1;
        let room = self.context.model.fold(noise, self.shares).room();
        ensure!(
            self.context.modular || room > 0.0,
            NoiseRoomExceeded { operation: what, bits: (-room).floor() + 1.0, depth: larger }
        );
        ensure!(
            decimals == self.decimals || self.context.holds(decimals),
            DecimalsExceeded { operation: what, decimals, depth: larger }
        );
        let (context, (ciphertexts, seeds, gathered)) = (Arc::clone(&self.context), <_>::default());
        Ok(Self {
            context,
            noise,
            decimals,
            ciphertexts,
            seeds,
            gathered,
            checks: self.checks.clone(),
            ..*self
        })
    }

    /// Makes each ciphertext from the index of its modulus and its own index under that.
    pub(super) fn fill(
        mut self,
        make: impl Fn(usize, usize) -> Result<Ciphertext> + Sync,
    ) -> Result<Self> {
        let count = self.layout().ciphertexts;
        let total = self.context.encoders.len() * count;
        reserve_vector(total * self.basis().len() * self.context.params().degree() * 16)?;
        self.ciphertexts = threads::try_map(total, |i| make(i / count, i % count))?.into();
        Ok(self)
    }

    pub(super) fn check_size(&self, size: usize, or_one: bool) -> Result<()> {
        ensure!(
            size == self.size || or_one && size == 1,
            SizesDiffer { left: self.size, right: size }
        );
        Ok(())
    }

    /// Times the integer whose residue `factor` gives.
    pub(super) fn scale(
        &self,
        what: &'static str,
        decimals: u32,
        factor: impl Fn(&Modulus) -> u64,
    ) -> Result<Self> {
        let centre = |encoder: &Encoder| {
            let (t, residue) = (encoder.modulus().value(), factor(encoder.modulus()));
            i128::from(residue) - i128::from(if residue > t / 2 { t } else { 0 })
        };
        let factors: Vec<_> = self.context.encoders.iter().map(centre).collect();
        // The noise bound is public, so it depends only on the factor's length in bits.
        let largest =
            factors.iter().map(|c| c.unsigned_abs().next_power_of_two()).fold(1, u128::max);
        self.successor(what, self.noise * Noise::of(largest as f64), decimals)?.fill(|k, i| {
            Ok(self.under(k)[i]
                .map(|_, part| part.scale(self.basis(), |_, q| q.reduce(factors[k]))))
        })
    }

    /// The same values with at least this many decimals.
    fn aligned(&self, decimals: u32) -> Result<Cow<'_, Self>> {
        if decimals <= self.decimals {
            return Ok(Cow::Borrowed(self));
        }
        let shift = u64::from(decimals - self.decimals);
        self.scale("sum", decimals, |t| t.power(10, shift)).map(Cow::Owned)
    }

    pub fn negate(&self) -> Result<Self> {
        self.successor("negation", self.noise, self.decimals)?
            .fill(|k, i| Ok(self.under(k)[i].map(|_, part| part.negate(self.basis()))))
    }

    fn sum(&self, other: &Self, combine: fn(&Poly, &Poly, &[Prime]) -> Poly) -> Result<Self> {
        self.context.check_same(&other.context)?;
        self.check_size(other.size, false)?;
        if self.shares != other.shares {
            return self.gathered()?.sum(other.gathered()?, combine);
        }
        let (left, right) = (self.aligned(other.decimals)?, other.aligned(self.decimals)?);
        let mut sum = left.successor("sum", left.noise + right.noise, left.decimals)?;
        sum.checks.join(&other.checks);
        sum.depth = self.depth.min(other.depth);
        sum.fill(|k, i| {
            let others = &right.under(k)[i].parts;
            Ok(left.under(k)[i].map(|half, part| combine(part, &others[half], self.basis())))
        })
    }

    pub fn add(&self, other: &Self) -> Result<Self> {
        self.sum(other, Poly::add)
    }

    pub fn subtract(&self, other: &Self) -> Result<Self> {
        self.sum(other, Poly::subtract)
    }

    /// `other` may have one value, which then multiplies each.
    pub fn multiply(&self, other: &Self) -> Result<Self> {
        let (context, params) = (&self.context, self.context.params());
        context.check_same(&other.context)?;
        self.check_size(other.size, true)?;
        let depth = self.depth.min(other.depth).checked_sub(1).ok_or_else(|| {
            let (has, needs) = (context.settings.depth(), context.settings.depth() + 1);
            Error::ExactDepthExceeded { needs, has }
        })?;
        if self.shares > 1 || other.shares > 1 {
            return self.gathered()?.multiply(other.gathered()?);
        }
        let (limbs, noise) = context
            .level_for(|model, added| model.product(self.noise + added, other.noise + added));
        let mut product = self.successor("product", noise, self.decimals + other.decimals)?;
        product.checks.join(&other.checks);
        let keys = context.keyring.for_products()?;
        Self { depth, ..product }.fill(|k, i| {
            let (t, others) = (context.encoders[k].modulus().value(), other.under(k));
            let operands = [&self.under(k)[i], &others[i % others.len()]];
            let [left, right] = operands.map(|operand| switch_down(operand, limbs, params));
            Ok(switch_up(context.multiplier.multiply(&left, &right, t, &keys)?, params))
        })
    }
}
