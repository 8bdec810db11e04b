//! Exact contexts and vectors in the file container.

use std::sync::{Arc, OnceLock};

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Error, Result, ensure, proto};
use tenfold_bfv::Noise;
use tenfold_rlwe::{Mask, Seeded};

use super::{ExactContext, ExactVector, Settings};
use crate::Keyring;
use crate::checks::name;
use crate::memory::reserve_vector;

impl ExactContext {
    pub fn kind(&self) -> Kind {
        if self.keyring.has_secret() { Kind::ExactContext } else { Kind::PublicExactContext }
    }

    fn write_with(&self, keyring: &Keyring, writer: &mut Writer) -> Result<()> {
        ensure!(!self.modular, UnboundedNoise);
        keyring.write(writer)?;
        writer.put(&proto::ExactSettings {
            depth: self.settings.depth() as u32,
            bound: self.settings.bound(),
            decimals: self.settings.decimals(),
            plain_moduli: self.plain_moduli(),
        })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.write_with(&self.keyring, writer)
    }

    pub fn read(reader: &mut Reader) -> Result<Arc<Self>> {
        let keyring = Keyring::read(reader, 2)?;
        let (special, limbs) = (keyring.params().special().len(), keyring.params().limbs());
        // The noise model is for these shapes only.
        ensure!(
            (1..=limbs).contains(&special)
                && keyring.keys().iter().all(|key| key.shape.digit_width == special),
            malformed,
            "the keys do not fit the special primes"
        );
        let message: proto::ExactSettings = reader.take()?;
        Settings::new(message.depth as usize, &message.bound, message.decimals)
            .and_then(|settings| Self::new(settings, keyring, &message.plain_moduli))
            .map_err(|_| Error::malformed("the settings do not fit the parameters"))
    }
}

impl ExactVector {
    /// Its context without keys, then itself, then its checks.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.context.write_with(&self.context.keyring.to_keyless(), writer)?;
        [self].into_iter().chain(self.checks.iter()).try_for_each(|vector| vector.write_one(writer))
    }

    fn write_one(&self, writer: &mut Writer) -> Result<()> {
        let params = self.context.params();
        writer.put(&proto::ExactVector {
            size: self.size as u64,
            decimals: self.decimals,
            depth: self.depth as u32,
            noise: self.noise.0,
            shares: self.shares as u32,
            checks: self.checks() as u32,
        })?;
        self.ciphertexts.iter().enumerate().try_for_each(|(index, ciphertext)| {
            let [body, mask] = &ciphertext.parts;
            let mask = match &self.seeds {
                Some(seeds) => Mask::Seeded(seeds[index]),
                None => Mask::Explicit(mask.clone()),
            };
            Seeded { key: ciphertext.key, body: body.clone(), mask }.write(writer, params)
        })
    }

    /// The vector gets the keyless context of its file.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        let context = ExactContext::read(reader)?;
        let (mut vector, checks) = Self::read_one(reader, Arc::clone(&context))?;
        for _ in 0..checks {
            let (flags, nested) = Self::read_one(reader, Arc::clone(&context))?;
            ensure!(nested == 0, malformed, "a check has checks of its own");
            vector.checks.insert(name(&flags.ciphertexts, &[]), flags);
        }
        Ok(vector)
    }

    /// Also returns how many checks follow it.
    fn read_one(reader: &mut Reader, context: Arc<ExactContext>) -> Result<(Self, u32)> {
        let message: proto::ExactVector = reader.take()?;
        let (settings, params, noise) = (&context.settings, context.params(), Noise(message.noise));
        let (size, depth) =
            (usize::try_from(message.size).unwrap_or(usize::MAX), message.depth as usize);
        let shares = message.shares as usize;
        // Platforms round logarithms differently, hence the spare bit.
        ensure!(
            context.layout(size).is_ok_and(|layout| shares <= params.degree() / layout.period)
                && shares.is_power_of_two()
                && depth <= settings.depth()
                && message.decimals >= settings.decimals()
                && (settings.decimals() > 0 || message.decimals == 0)
                && context.holds(message.decimals)
                && noise * Noise(1.0) >= context.model.fresh()
                && context.model.fold(noise, shares).room() > 0.0,
            malformed,
            "an array does not fit its context"
        );
        // These grow as ciphertexts arrive, so a false size allocates nothing.
        let (mut ciphertexts, mut seeds) = (Vec::new(), Vec::new());
        for _ in 0..context.encoders.len() * context.layout(size)?.ciphertexts {
            reserve_vector(params.limbs() * params.degree() * 16)?;
            let seeded = Seeded::read(reader, context.keyring.id(), params.limbs(), params)?;
            seeds.push(if let Mask::Seeded(seed) = seeded.mask { Some(seed) } else { None });
            ciphertexts.push(seeded.expand(params));
        }
        let (decimals, seeds) = (message.decimals, seeds.into_iter().collect());
        let (ciphertexts, gathered, checks) = (ciphertexts.into(), OnceLock::new(), <_>::default());
        let vector = Self {
            context,
            size,
            decimals,
            depth,
            noise,
            shares,
            gathered,
            ciphertexts,
            seeds,
            checks,
        };
        Ok((vector, message.checks))
    }
}
