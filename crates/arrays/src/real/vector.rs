use std::sync::{Arc, OnceLock};

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, proto, random::Seed};
use tenfold_circuits::Layout;
use tenfold_rlwe::{Ciphertext, Mask, Seeded};

use super::{Estimate, RealContext};
use crate::check_size;

/// Real values in a dense [`Layout`]. It is immutable, and cheap to clone.
#[derive(Clone)]
pub struct RealVector {
    pub(super) context: Arc<RealContext>,
    pub(super) size: usize,
    pub(super) level: usize,
    pub(super) scale: f64,
    pub(super) estimate: Estimate,
    pub(super) ciphertexts: Arc<[Ciphertext]>,
    /// Of the masks of a vector just encrypted under the secret key; otherwise empty.
    pub(super) seeds: Arc<[Seed]>,
    /// The ciphertexts once bootstrapped.
    pub(super) refreshed: Arc<OnceLock<Arc<[Ciphertext]>>>,
}

impl RealVector {
    /// The ciphertexts have the limbs of one level, and hold `size` values times `scale`.
    pub fn new(
        context: &Arc<RealContext>,
        size: usize,
        scale: f64,
        estimate: Estimate,
        ciphertexts: Vec<Ciphertext>,
    ) -> Result<Self> {
        let limbs = ciphertexts.first().map_or(0, Ciphertext::limbs);
        let level = limbs.saturating_sub(context.limbs(0)) / context.step();
        let count = check_size(size, limbs, context.keyring())?.ciphertexts;
        let fits = |ciphertext: &Ciphertext| {
            level <= context.depth() && ciphertext.limbs() == context.limbs(level)
        };
        ensure!(
            ciphertexts.len() == count && ciphertexts.iter().all(fits),
            malformed,
            "the ciphertexts do not fit the vector"
        );
        ensure!(scale.is_finite() && scale > 0.0, malformed, "a scale is not a positive number");
        ciphertexts
            .iter()
            .try_for_each(|ciphertext| context.keyring().id().check(ciphertext.key))?;
        let (context, ciphertexts) = (Arc::clone(context), ciphertexts.into());
        Self {
            context,
            size,
            level,
            scale,
            estimate,
            ciphertexts,
            seeds: Arc::default(),
            refreshed: Arc::default(),
        }
        .with_estimate(estimate)
    }

    pub(super) fn from_seeded(
        context: &Arc<RealContext>,
        size: usize,
        scale: f64,
        estimate: Estimate,
        seeded: Vec<Seeded>,
    ) -> Result<Self> {
        let seed = |ciphertext: &Seeded| match ciphertext.mask {
            Mask::Seeded(seed) | Mask::Expanded(seed, _) => Some(seed),
            Mask::Explicit(_) => None,
        };
        let seeds = seeded.iter().map(seed).collect::<Option<_>>().unwrap_or_default();
        let ciphertexts =
            seeded.into_iter().map(|ciphertext| ciphertext.expand(context.params())).collect();
        Ok(Self { seeds, ..Self::new(context, size, scale, estimate, ciphertexts)? })
    }

    /// A result of this size in the same context.
    pub(super) fn derive(
        &self,
        scale: f64,
        estimate: Estimate,
        ciphertexts: Vec<Ciphertext>,
    ) -> Result<Self> {
        Self::new(&self.context, self.size, scale, estimate, ciphertexts)
    }

    pub fn context(&self) -> &Arc<RealContext> {
        &self.context
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// How many more products in a row it can take.
    pub fn level(&self) -> usize {
        self.level
    }

    pub fn scale(&self) -> f64 {
        self.scale
    }

    pub fn estimate(&self) -> Estimate {
        self.estimate
    }

    pub fn ciphertexts(&self) -> &[Ciphertext] {
        &self.ciphertexts
    }

    pub fn layout(&self) -> Layout {
        Layout::dense(self.size, self.context.keyring().slots())
    }

    pub fn limbs(&self) -> usize {
        self.context.limbs(self.level)
    }

    pub fn memory(&self) -> usize {
        self.ciphertexts.len() * self.limbs() * self.context.params().degree() * 16
    }

    /// For a caller who knows more than the worst case, as of a function on an interval.
    pub fn with_estimate(&self, estimate: Estimate) -> Result<Self> {
        let Estimate { magnitude, noise, drift } = estimate;
        ensure!(
            ![magnitude, noise, drift].iter().any(|&value| value < 0.0),
            malformed,
            "an error estimate is negative"
        );
        // An estimate that has overflowed, to infinity or NaN, becomes the largest number.
        let magnitude = magnitude.min(self.context.settings().bound);
        Ok(Self {
            estimate: Estimate {
                magnitude,
                noise: noise.min(f64::MAX),
                drift: drift.min(f64::MAX),
            },
            ..self.clone()
        })
    }

    /// The same ciphertexts, to compute with the keys of another context of the same secret.
    pub fn in_context(&self, context: &Arc<RealContext>) -> Result<Self> {
        self.context.check_same(context)?;
        Ok(Self { context: Arc::clone(context), ..self.clone() })
    }

    /// Writes its context without keys, then itself. The estimate is rounded up to powers of two,
    /// since it depends on the plain operands.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.context.with_keyring(self.context.keyring().to_keyless())?.write(writer)?;
        let coarse = |value: f64| value.log2().ceil().exp2();
        writer.put(&proto::RealVector {
            size: self.size as u64,
            level: self.level as u32,
            scale: self.scale,
            magnitude: coarse(self.estimate.magnitude),
            noise: coarse(self.estimate.noise),
            drift: coarse(self.estimate.drift),
        })?;
        self.ciphertexts.iter().enumerate().try_for_each(
            |(index, Ciphertext { key, parts: [body, mask] })| {
                let mask = self
                    .seeds
                    .get(index)
                    .map_or_else(|| Mask::Explicit(mask.clone()), |seed| Mask::Seeded(*seed));
                Seeded { key: *key, body: body.clone(), mask }.write(writer, self.context.params())
            },
        )
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let context = RealContext::read(reader)?;
        let proto::RealVector { size, level, scale, magnitude, noise, drift } = reader.take()?;
        ensure!(level as usize <= context.depth(), malformed, "a vector is above the top level");
        let (size, limbs) =
            (usize::try_from(size).unwrap_or(usize::MAX), context.limbs(level as usize));
        let count = check_size(size, limbs, context.keyring())?.ciphertexts;
        let seeded = (0..count)
            .map(|_| Seeded::read(reader, context.keyring().id(), limbs, context.params()));
        let seeded = seeded.collect::<Result<_>>()?;
        Self::from_seeded(&context, size, scale, Estimate { magnitude, noise, drift }, seeded)
    }
}
