use std::sync::Arc;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Result, ensure, proto};
use tenfold_rlwe::Params;

use super::choose::HEADROOM_BITS;
use super::noise::Noise;
use crate::Keyring;

pub type Settings = proto::RealSettings;

/// The keys, and the scale at each level. Level 0 is the lowest, and allows no further product.
///
/// Every result at one level has the same scale, so any two of them add with no adjustment.
pub struct RealContext {
    keyring: Arc<Keyring>,
    settings: Settings,
    scales: Vec<f64>,
    pub(super) noise: Noise,
}

/// What dropping these primes divides a scale by.
pub(super) fn divisor(primes: impl Iterator<Item = u64>) -> f64 {
    primes.map(|prime| prime as f64).product()
}

impl RealContext {
    /// Checks that the settings fit the primes, and not that they keep their precision or bound.
    pub fn new(mut keyring: Keyring, settings: Settings) -> Result<Arc<Self>> {
        keyring.product_width = settings.product_width as usize;
        Self::sharing(Arc::new(keyring), settings)
    }

    /// A context on a keyring that others use too. Unlike [`Self::new`], it leaves the width of the
    /// relinearisation key's digits as it is.
    pub fn sharing(keyring: Arc<Keyring>, settings: Settings) -> Result<Arc<Self>> {
        let params = keyring.params().to_proto();
        let (base, step) =
            (keyring.params().check_limbs(settings.base_limbs)?, settings.level_limbs as usize);
        let (above, width) = (params.primes.len() - base, settings.product_width as usize);
        ensure!(
            step > 0 && above.is_multiple_of(step) && width <= params.primes.len(),
            malformed,
            "the levels do not fit the primes"
        );
        ensure!(
            keyring.bootstrapper.as_ref().is_none_or(|own| own.input_limbs() == base && above > 0),
            malformed,
            "bootstrapping does not fit the levels"
        );
        let mut context = Self {
            noise: Noise::new(
                params.degree as usize,
                &params.primes,
                &params.special_primes,
                width,
            ),
            scales: vec![settings.scale; above / step + 1],
            keyring,
            settings,
        };
        for level in (1..=context.depth()).rev() {
            context.scales[level - 1] =
                context.product_scale(context.scales[level] * context.scales[level], level)?.0;
        }
        ensure!(
            context
                .scales
                .iter()
                .chain([&settings.bound])
                .all(|value| value.is_finite() && *value > 0.0),
            ScaleDrifts
        );
        Ok(Arc::new(context))
    }

    /// The same settings on other keys of the same secret.
    pub fn with_keyring(&self, keyring: Keyring) -> Result<Arc<Self>> {
        Self::new(keyring, self.settings)
    }

    pub fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    pub fn params(&self) -> &Params {
        self.keyring.params()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn depth(&self) -> usize {
        self.scales.len() - 1
    }

    pub fn scale(&self, level: usize) -> f64 {
        self.scales[level]
    }

    pub fn limbs(&self, level: usize) -> usize {
        self.settings.base_limbs as usize + level * self.step()
    }

    /// The error that one operation may add. A context with no bound promises no precision either.
    pub(super) fn tolerance(&self) -> f64 {
        let Settings { precision, bound, .. } = self.settings;
        if bound < f64::MAX { (-f64::from(precision)).exp2() } else { f64::INFINITY }
    }

    /// The largest value, times its scale, that does not wrap around at this level.
    pub(super) fn room(&self, level: usize) -> f64 {
        divisor(self.params().basis(self.limbs(level)).iter().map(|q| q.value())) / 2.0
    }

    /// Whether this scale leaves the usual room above the bound.
    pub(super) fn has_headroom(&self, level: usize, scale: f64) -> bool {
        self.settings.bound * scale * HEADROOM_BITS.exp2() < self.room(level)
    }

    pub(super) fn step(&self) -> usize {
        self.settings.level_limbs as usize
    }

    /// What going down from `level` divides a scale by.
    pub(super) fn divisor(&self, level: usize) -> Result<f64> {
        let kept = self.limbs(self.below(level, "product")?);
        Ok(divisor(self.params().basis(self.limbs(level))[kept..].iter().map(|q| q.value())))
    }

    /// For a product at `scale` and `level`: its scale after rescaling, and the integer to multiply
    /// it by first. Without that integer, primes larger than the context's scale would shrink the
    /// scale at each level.
    pub(super) fn product_scale(&self, scale: f64, level: usize) -> Result<(f64, f64)> {
        let lowered = scale / self.divisor(level)?;
        let multiplier = (self.settings.scale / lowered).round().max(1.0);
        Ok((lowered * multiplier, multiplier))
    }

    /// The level below, for an operation that needs one.
    pub(super) fn below(&self, level: usize, operation: &'static str) -> Result<usize> {
        let (has, needs) = (self.depth(), self.depth() + 1);
        ensure!(level > 0, OutOfLevels { operation, needs, has });
        Ok(level - 1)
    }

    pub fn check_same(&self, other: &Self) -> Result<()> {
        self.keyring.id().check(other.keyring.id())?;
        ensure!(
            self.params().fingerprint() == other.params().fingerprint()
                && self.settings == other.settings,
            ContextsDiffer
        );
        Ok(())
    }

    pub fn kind(&self) -> Kind {
        if self.keyring.has_secret() { Kind::RealContext } else { Kind::PublicRealContext }
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&self.settings)?;
        self.keyring.write(writer)
    }

    pub fn read(reader: &mut Reader) -> Result<Arc<Self>> {
        let settings = reader.take()?;
        Self::new(Keyring::read(reader, 1)?, settings)
    }
}
