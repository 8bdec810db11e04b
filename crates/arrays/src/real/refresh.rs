//! Contexts with no depth limit, whose vectors are bootstrapped when they run out of levels.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::security::{Security, bootstrap_degree};
use tenfold_base::{Error, Result, ensure};
use tenfold_circuits::bootstrap::{Bootstrapper, Goal, Plan};
use tenfold_ckks::Ciphertext;
use tenfold_rlwe::Params;

use super::choose::{Chain, FAST_BITS, bits, level_primes, product_width};
use super::noise::{DEVIATIONS, Noise, flooded_error};
use super::{Cause, Interval, Occupied, RealContext, RealVector, Requirements, Rule, Settings};
use crate::Keyring;
use crate::memory::reserve;

/// Bootstrapping is planned for a range of at least this many tolerances, however small the bound.
const LEAST_RANGE: f64 = 1024.0;
/// How many bits above the least scale are tried, for rotations' noise and the bootstrap's own.
const EXTRA_BITS: i32 = 8;
/// The scale drifts by less than this over the levels.
const SCALE_DRIFT: f64 = 1.5;
/// Values may exceed the range by the fraction `OVERSHOOT`. The error of bootstrapping's sine then
/// grows by up to the factor `OVERSHOOT_ERROR`.
const OVERSHOOT: f64 = 1.0 / 128.0;
const OVERSHOOT_ERROR: f64 = 1.125;

impl Requirements {
    /// A context whose `depth` is the levels that each bootstrap gives back.
    pub fn bootstrapped(&self) -> Result<Arc<RealContext>> {
        self.check()?;
        ensure!(
            self.security == Security::Bits128,
            BootstrapSecurity { security: self.security.bits() }
        );
        let degree = bootstrap_degree();
        let least = self.least_scale(degree, Noise::new(degree, &[], &[u64::MAX], 0));
        let start = least.log2().ceil().max(f64::from(degree.ilog2()) + 14.0).exp2();
        let mut scales = (0..=EXTRA_BITS).map(|extra| start * 2f64.powi(extra));
        let (chain, plan) = scales.find_map(|scale| self.refreshed_chain(scale)).ok_or(
            Error::BootstrapTooCoarse {
                precision: self.precision,
                bound: self.bound,
                levels: self.depth,
                shareable: self.shares > 0,
            },
        )?;
        let params = Params::new(degree, &chain.primes, &chain.special, Security::Bits128)?;
        let bootstrapper = Bootstrapper::new(&params, plan.recipe)?;
        let mut keyring = Keyring::generate(params, degree / 2)?;
        keyring.bootstrapper = Some(Arc::new(bootstrapper));
        RealContext::new(keyring, chain.settings)
    }

    fn refreshed_chain(&self, scale: f64) -> Option<(Chain, Plan)> {
        let (degree, mut taken) = (bootstrap_degree(), Vec::new());
        let level_limbs = ((scale.log2() + 0.1) / FAST_BITS).ceil() as usize;
        let lowest = level_primes(self.depth, scale, level_limbs, degree, &mut taken)?;
        taken.reverse();
        let range = self.bound.max(LEAST_RANGE * self.tolerance());
        let goal = Goal {
            degree,
            functional: false,
            least_slots: 2,
            slots: degree / 2,
            repeats: 1.0,
            input_bits: 0.0,
            error: self.tolerance() / flooded_error(self.shares, degree / 2) / range,
            deviations: DEVIATIONS,
            input_scale: SCALE_DRIFT * scale * range,
            output_scale: scale * range,
            levels: &taken,
        };
        let plan = goal.plan()?;
        let (primes, base) = (&plan.chain, plan.recipe.input_limbs as usize);
        let chains = (1..=plan.recipe.special_primes.len().min(primes.len())).map(|count| {
            let special = plan.recipe.special_primes[..count].to_vec();
            let settings = Settings {
                level_limbs: level_limbs as u32,
                product_width: product_width(degree, primes, &special, scale) as u32,
                ..self.settings(scale, base)
            };
            Chain { degree, primes: primes.clone(), special, settings }
        });
        let serves = |chain: &Chain| {
            scale >= self.least_scale(degree, Noise::new(degree, primes, &chain.special, 0))
                && self.base_bits(lowest) <= bits(&primes[..base])
        };
        let chain = chains.filter(serves).min_by(|a, b| a.cost().total_cmp(&b.cost()))?;
        Some((chain, plan))
    }
}

impl RealVector {
    /// This vector, bootstrapped if it has fewer than `levels` left and its context bootstraps. The
    /// result is cached, so no vector is bootstrapped twice.
    pub fn with_depth(&self, levels: usize) -> Result<Cow<'_, Self>> {
        let (context, keyring) = (&self.context, self.context.keyring());
        let short = self.level < levels.min(context.depth());
        let Some(bootstrapper) = keyring.bootstrapper.as_ref().filter(|_| short) else {
            return Ok(Cow::Borrowed(self));
        };
        let range = bootstrapper.recipe().output_scale / context.settings().scale;
        let allowed = Interval::around_zero(range);
        let rule = Rule { allowed, gap: None, occupied: Occupied::All, cause: Cause::Bootstrap };
        let restored = self.at_level_scale()?;
        let source = restored.checked(rule, range * OVERSHOOT)?;
        if self.refreshed.get().is_none() {
            let (keys, layout) = (keyring.bootstrap_keys()?, self.layout());
            let result = (self.memory() / self.limbs()).saturating_mul(context.params().limbs());
            let bytes = result.saturating_add(bootstrapper.working_bytes());
            reserve(
                bytes,
                "this bootstrap",
                "Work on fewer values at a time, or use fewer levels.",
            )?;
            let input = |inner: &_| Ciphertext { inner: Clone::clone(inner), scale: source.scale };
            let inputs = Vec::from_iter(source.ciphertexts.iter().map(input));
            let fresh =
                bootstrapper.bootstrap(&inputs, (self.size, layout.period), range, &keys)?;
            let fresh = fresh.into_iter().map(|own| own.inner).collect();
            self.refreshed.get_or_init(|| fresh);
        }
        // Even the sine's fixed error depends on the key, so a shared decryption must hide it all.
        let error = range * OVERSHOOT_ERROR * bootstrapper.accuracy().error(DEVIATIONS);
        Ok(Cow::Owned(Self {
            level: context.depth(),
            scale: context.settings().scale,
            bounds: source.bounds.with_errors(error, 0.0),
            stated: self.stated,
            ciphertexts: self.refreshed.get().cloned().unwrap_or_default(),
            seeds: Arc::default(),
            refreshed: Arc::default(),
            ..source.into_owned()
        }))
    }
}
