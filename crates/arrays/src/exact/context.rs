use std::sync::{Arc, OnceLock};

use num_bigint::BigUint;
use tenfold_base::{Result, ensure, security::Security, threads};
use tenfold_bfv::{Encoder, Multiplier, Noise, NoiseModel};
use tenfold_circuits::Layout;
use tenfold_rlwe::{Mask, Params};
use zeroize::Zeroizing;

use super::integers::{reconstruct, width_for};
use super::settings::MAX_MODULI;
use super::sums::add_shares;
use super::{Choices, ExactVector, Integers, Settings};
use crate::memory::reserve_vector;
use crate::{Keyring, Rotations, check_size};

/// The bits of noise room that an operation may give up to work on fewer limbs.
const SWITCHING_LOSS: f64 = 0.05;

/// Settings, the parameters that meet them, and as many of the keys as this party has.
pub struct ExactContext {
    pub(super) settings: Settings,
    pub(super) keyring: Arc<Keyring>,
    /// One for each plaintext modulus.
    pub(super) encoders: Vec<Encoder>,
    pub(super) multiplier: Multiplier,
    pub(super) model: NoiseModel,
    /// Whether it is from [`Self::modular`]. Then no operation is refused for its noise, which
    /// decryption measures instead.
    pub(super) modular: bool,
}

impl ExactContext {
    pub fn generate(
        settings: Settings,
        choices: &Choices,
        security: Security,
    ) -> Result<Arc<Self>> {
        let (params, moduli) = choices.select(&settings, security)?;
        let slots = params.degree();
        Self::new(settings, Keyring::generate(params, slots)?, &moduli)
    }

    pub(super) fn new(settings: Settings, keyring: Keyring, moduli: &[u64]) -> Result<Arc<Self>> {
        let params = keyring.params();
        ensure!(
            (1..=MAX_MODULI).contains(&moduli.len())
                && moduli.iter().enumerate().all(|(i, t)| !moduli[..i].contains(t)),
            InvalidPlainModuli { limit: MAX_MODULI }
        );
        let encoders = moduli.iter().map(|&t| Encoder::new(params, t)).collect::<Result<_>>()?;
        let largest = moduli.iter().copied().fold(0, u64::max);
        let model = NoiseModel::new(params, params.limbs(), largest);
        let multiplier = Multiplier::new(params)?;
        let context = Self {
            settings,
            keyring: Arc::new(keyring),
            encoders,
            multiplier,
            model,
            modular: false,
        };
        let decimals = context.settings.decimals();
        ensure!(
            context.holds(decimals),
            PlainModuliTooSmall { needs_bits: context.settings.space(decimals).bits() }
        );
        ensure!(model.fresh().room() > 0.0, NoNoiseRoom);
        Ok(Arc::new(context))
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    pub(super) fn params(&self) -> &Params {
        self.keyring.params()
    }

    pub fn plain_moduli(&self) -> Vec<u64> {
        self.encoders.iter().map(|encoder| encoder.modulus().value()).collect()
    }

    /// The fewest limbs on which an operation loses under `SWITCHING_LOSS` bits of noise room, and
    /// the noise after it. `after` gives that noise from the model for some number of limbs, and
    /// from the noise that switching down to them adds to an operand.
    pub(super) fn level_for(&self, after: impl Fn(&NoiseModel, Noise) -> Noise) -> (usize, Noise) {
        let (params, full) = (self.params(), after(&self.model, Noise::of(0.0)));
        let largest = self.plain_moduli().into_iter().fold(0, u64::max);
        let mut lower = (1..params.limbs()).filter(|_| !self.modular).map(|limbs| {
            let model = NoiseModel::new(params, limbs, largest);
            (limbs, after(&model, model.rounding()))
        });
        let cheap = |noise: Noise| noise.0 - full.0 < SWITCHING_LOSS && noise.room() > 0.0;
        lower.find(|&(_, noise)| cheap(noise)).unwrap_or((params.limbs(), full))
    }

    /// Whether the plaintext space has room for the bound at this many decimals, and a guard.
    pub(super) fn holds(&self, decimals: u32) -> bool {
        let space: BigUint = self.plain_moduli().into_iter().product();
        u64::from(decimals) < space.bits() + u64::from(self.settings.decimals())
            && self.settings.space(decimals) <= space
    }

    pub(super) fn layout(&self, size: usize) -> Result<Layout> {
        check_size(size, self.encoders.len() * self.params().limbs(), &self.keyring)
    }

    pub(super) fn check_same(&self, other: &Self) -> Result<()> {
        self.keyring.id().check(other.keyring.id())?;
        ensure!(
            self.params().fingerprint() == other.params().fingerprint()
                && self.settings == other.settings
                && self.plain_moduli() == other.plain_moduli(),
            ExactContextsDiffer
        );
        Ok(())
    }

    pub fn to_public(&self, rotations: &Rotations) -> Result<Arc<Self>> {
        self.with_keyring(self.keyring.to_public(rotations)?)
    }

    /// The same settings on other keys of the same secret.
    pub fn with_keyring(&self, keyring: Keyring) -> Result<Arc<Self>> {
        let moduli = self.plain_moduli();
        match self.modular {
            true => Self::modular(Arc::new(keyring), moduli[0]),
            false => Self::new(self.settings.clone(), keyring, &moduli),
        }
    }

    /// `values` are in units of the last decimal.
    pub fn encrypt(self: &Arc<Self>, values: Integers) -> Result<ExactVector> {
        let (layout, decimals) = (self.layout(values.len())?, self.settings.decimals());
        ensure!(values.within(&self.settings.limit(decimals)), ExactValueBeyondBound);
        let count = self.encoders.len() * layout.ciphertexts;
        reserve_vector(count * self.params().limbs() * self.params().degree() * 16)?;
        let seeded = threads::try_map(count, |index| {
            let encoder = &self.encoders[index / layout.ciphertexts];
            let chunk = values.chunk(layout.period, index % layout.ciphertexts);
            let plain = encoder.encode(&chunk.residues(encoder.modulus(), 1), layout.period);
            let message = encoder.scale(&plain).spread(self.params().degree());
            self.keyring.encrypt(&Zeroizing::new(message))
        })?;
        let seed = |mask: &Mask| match mask {
            Mask::Seeded(seed) | Mask::Expanded(seed, _) => Some(*seed),
            Mask::Explicit(_) => None,
        };
        Ok(ExactVector {
            context: Arc::clone(self),
            size: values.len(),
            decimals,
            depth: self.settings.depth(),
            noise: self.model.fresh(),
            shares: 1,
            gathered: OnceLock::new(),
            checks: <_>::default(),
            seeds: seeded.iter().map(|seeded| seed(&seeded.mask)).collect(),
            ciphertexts: seeded.into_iter().map(|seeded| seeded.expand(self.params())).collect(),
        })
    }

    /// The values in units of the vector's last decimal, as the words and width of [`Integers`].
    pub fn decrypt(&self, vector: &ExactVector) -> Result<(Vec<u64>, usize)> {
        let secret = self.keyring.secret()?;
        self.check_same(&vector.context)?;
        self.check_measured_noise(vector)?;
        vector.checks.iter().try_for_each(|flags| self.verify(flags))?;
        let (layout, limit) = (vector.layout(), self.settings.limit(vector.decimals));
        let moduli: Vec<_> = self.encoders.iter().map(|e| e.modulus().clone()).collect();
        let (width, held) = (width_for(&limit), vector.held().period);
        reserve_vector(2 * layout.positions() * width * 8)?;
        let chunks = threads::try_map(layout.ciphertexts, |index| {
            let residues = threads::try_map(moduli.len(), |k| {
                let (encoder, phase) =
                    (&self.encoders[k], secret.decrypt(&vector.under(k)[index])?);
                let slots = Zeroizing::new(encoder.decode(encoder.round(&phase, held), held));
                Ok(add_shares(&slots, layout.period, encoder.modulus()))
            })?;
            let (words, full_width) = reconstruct(residues, &moduli);
            let values = Integers::new(&words, full_width)?;
            let mut narrowed = Vec::with_capacity(layout.period * width);
            values.iter().for_each(|value| narrowed.extend(value.iter().take(width)));
            Ok((narrowed, values.within(&limit)))
        })?;
        ensure!(chunks.iter().fold(true, |all, (_, within)| all & within), ExactResultBeyondBound);
        let mut words = Vec::with_capacity(layout.positions() * width);
        chunks.iter().for_each(|(chunk, _)| words.extend_from_slice(chunk));
        words.truncate(vector.size * width);
        Ok((words, width))
    }
}
