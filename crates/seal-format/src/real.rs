//! TenSEAL's CKKS values as the engine's real vectors.

use std::sync::Arc;

use tenfold_arrays::real::{Bounds, Estimate, Interval, RealContext, RealVector, Settings};
use tenfold_arrays::sum_strided;
use tenfold_base::{Result, ensure, threads};
use tenfold_ckks::{coefficient_count, decode};
use tenfold_ring::to_floats;
use tenfold_rlwe::{Ciphertext, Lazy};
use zeroize::Zeroizing;

use crate::chunks::{Loaded, masked, period_of_sum, repeat};
use crate::{Context, Encrypted, Form, Scaled};

/// TenSEAL stamps every result with the scale that it was encrypted at, and adds only equal stamps.
/// Within this ratio, which covers a few 40-bit primes, a true scale and that stamp stand for each
/// other in its bytes. Further apart, the true scale is written.
const STAMP_TOLERANCE: f64 = 1.0 / (1 << 18) as f64;
/// How far a scale that is read may be from the one that was asked for, and still stand for it.
const MAX_DRIFT: f64 = 16.0;
/// How far the last level's scale may exceed the one that was asked for. The room for values
/// shrinks by as much.
const HARMLESS_DRIFT: f64 = 1.0 + 1.0 / 64.0;
/// The magnitude of values that arrived encrypted, and what it can at most shrink to.
const UNKNOWN: f64 = f64::MAX;
const KNOWN: f64 = 1e150;
/// Wrapped coefficients are uniform, so among many, one lies this near the end of the range.
const NEARLY_FULL: f64 = 0.95;
/// One wrapped coefficient falls within this part of the range once in as many times. Values below
/// this are not doubted, since tight moduli leave little more room than that.
const DOUBT: f64 = 256.0;

/// A context, whose levels' scales end at one of the user's.
pub struct Reals {
    context: Context,
    engine: Arc<RealContext>,
    nominal: f64,
    drift: f64,
}

pub struct Decrypted {
    pub values: Vec<f64>,
    /// Whether there are signs of overflow, too weak for an error.
    pub doubtful: bool,
    /// The largest imaginary part, which is noise of the same size as that in the values.
    pub noise: f64,
}

fn near(a: f64, b: f64) -> bool {
    (a / b - 1.0).abs() <= STAMP_TOLERANCE
}

fn of_magnitude(magnitude: f64) -> Estimate {
    Estimate { magnitude, ..Estimate::ZERO }
}

/// `vector`, with values from `low` to `high`. Errors are left out: this range only serves to tell
/// an overflow, which moves values much further.
fn within(vector: &RealVector, low: f64, high: f64) -> Result<RealVector> {
    let estimate = of_magnitude(high.max(-low));
    vector.with_bounds(Bounds { estimate, range: Interval::checked(low, high)?, error: 0.0 })
}

/// `result`, whose values lie in a positive multiple of the range of those of `source`.
fn like(result: &RealVector, source: &RealVector, factor: f64) -> Result<RealVector> {
    let Interval { low, high } = source.bounds().range;
    within(result, low * factor, high * factor)
}

impl Reals {
    pub fn new(context: &Context, nominal: f64) -> Result<Self> {
        let params = &context.parameters().params;
        let context_at = |scale| {
            let settings = Settings {
                precision: 0,
                bound: UNKNOWN,
                scale,
                base_limbs: 1,
                level_limbs: 1,
                shares: 0,
                product_width: 0,
            };
            RealContext::sharing(Arc::clone(context.keyring()), settings)
        };
        // Each level doubles the scale's distance from the primes, which SEAL takes from below a
        // power of two. A slightly smaller start ends at the scale that was asked for.
        let primes = &params.basis(params.limbs())[1..];
        let steady = primes.iter().fold(nominal, |scale, q| (scale * q.value() as f64).sqrt());
        let direct = context_at(nominal);
        let drift = direct.as_ref().map_or(f64::INFINITY, |engine| engine.scale(0) / nominal);
        let helps = drift > HARMLESS_DRIFT && (nominal / 4.0..nominal).contains(&steady);
        let engine = match direct {
            Ok(engine) if !helps => engine,
            _ => context_at(steady)?,
        };
        Ok(Self { context: context.clone(), engine, nominal, drift })
    }

    /// The factor by which a scale grows, if a value at the user's scale is squared at every level.
    pub fn drift(&self) -> f64 {
        self.drift
    }

    /// The same ciphertexts, read at another scale. That divides the values by the scales' ratio.
    pub fn with_scale(vector: &RealVector, scale: f64) -> Result<RealVector> {
        let (context, ciphertexts) = (vector.context(), vector.ciphertexts().to_vec());
        let result = RealVector::new(context, vector.size(), scale, Estimate::ZERO, ciphertexts)?;
        like(&result, vector, vector.scale() / scale)
    }

    /// The largest coefficient, in the units of the values, that `limbs` limbs hold at this scale.
    fn capacity(&self, limbs: usize, scale: f64) -> f64 {
        self.engine
            .params()
            .basis(limbs)
            .iter()
            .fold(0.5 / scale, |room, q| room * q.value() as f64)
    }

    pub fn engine(&self) -> &Arc<RealContext> {
        &self.engine
    }

    fn check_fits(&self, magnitude: f64, level: usize) -> Result<()> {
        let limit = self.capacity(level + 1, self.engine.scale(level));
        ensure!(
            magnitude < limit,
            Range,
            "with {level} products left, these primes and this scale hold finite values up to \
             {limit:.3e}. Make the first of coeff_mod_bit_sizes larger, or lower the scale."
        );
        Ok(())
    }

    /// The same keys and scales as one of Tenfold's own contexts.
    pub fn with_promises(&self, precision: u32, bound: f64) -> Result<Arc<RealContext>> {
        self.check_fits(bound, 0)?;
        let settings = Settings { precision, bound, ..*self.engine.settings() };
        RealContext::sharing(Arc::clone(self.context.keyring()), settings)
    }

    /// The result remembers the range of the values. That stays in this process, and is never
    /// written.
    pub fn encrypt(&self, values: &[f64], depth: usize) -> Result<RealVector> {
        // The bits of magnitudes order as their values do, with NaN last.
        let bits = values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest));
        let magnitude = f64::from_bits(bits);
        self.check_fits(magnitude, depth.min(self.engine.depth()))?;
        let low = values.iter().copied().fold(magnitude, f64::min);
        let high = values.iter().copied().fold(-magnitude, f64::max);
        let fresh = within(&self.engine.encrypt(values)?, low, high)?;
        Ok(fresh.at_level(depth)?.into_owned())
    }

    /// With no bound to check against, it looks for coefficients that may have wrapped.
    pub fn decrypt(&self, vector: &RealVector) -> Result<Decrypted> {
        let (secret, period) = (self.context.keyring().secret()?, vector.layout().period);
        let (scale, basis) = (vector.scale(), self.engine.params().basis(vector.limbs()));
        let (capacity, Interval { low, high }) =
            (self.capacity(basis.len(), scale), vector.bounds().range);
        let magnitude = vector.estimate().magnitude.min(high.max(-low));
        // A coefficient that wraps moves by twice the capacity, and some value at least as far.
        let possible = low - capacity / 4.0..=high + capacity / 4.0;
        let suspect = (capacity / DOUBT).max(DOUBT);
        let mut limit = NEARLY_FULL * capacity;
        if (capacity..KNOWN).contains(&magnitude) {
            limit = limit.min(suspect);
        }
        let chunks = threads::try_map(vector.ciphertexts().len(), |index| {
            let plain = secret.decrypt(&vector.ciphertexts()[index])?;
            let plain = Zeroizing::new(plain.subring(coefficient_count(period)));
            let coefficients =
                if magnitude < limit { <_>::default() } else { to_floats(&plain, basis) };
            let largest = coefficients.iter().fold(0.0, |largest, c| c.abs().max(largest)) / scale;
            let slots = decode(&plain, scale, basis);
            // No coefficient was larger than the values before it wrapped.
            let in_doubt =
                !coefficients.is_empty() && largest + magnitude >= 2.0 * NEARLY_FULL * capacity;
            let plausible =
                || largest <= limit && slots[..period].iter().all(|x| possible.contains(&x.re));
            ensure!(
                capacity >= 0.5 && (!in_doubt || plausible()),
                Range,
                "the result may have overflowed: after these products there is room for values up \
                 to {capacity:.3e}. Make the first of coeff_mod_bit_sizes larger, add a prime, or \
                 lower the scale. If the data was loaded, check that it is under this key."
            );
            Ok((slots, in_doubt && largest > suspect.min(capacity / 4.0)))
        })?;
        let slots = chunks.iter().flat_map(|(slots, _)| &slots[..period]);
        Ok(Decrypted {
            noise: slots.clone().fold(0.0, |largest, slot| slot.im.abs().max(largest)),
            values: slots.map(|slot| slot.re).take(vector.size()).collect(),
            doubtful: chunks.iter().any(|chunk| chunk.1),
        })
    }

    /// `vector` with these keys, repeated to `size` values. The caller has compared the keys.
    pub fn adopt(&self, vector: &RealVector, size: usize) -> Result<RealVector> {
        if size == vector.size() && self.engine.check_same(vector.context()).is_ok() {
            return vector.in_context(&self.engine);
        }
        like(&move_to(vector, size, Estimate::ZERO, &self.engine)?, vector, 1.0)
    }

    pub fn sum_strided(
        &self,
        vector: &RealVector,
        stride: usize,
        count: usize,
    ) -> Result<RealVector> {
        let sum = sum_strided(vector.ciphertexts(), stride, count, self.context.keyring())?;
        let size = period_of_sum(vector.size(), stride, count, self.context.keyring());
        let sum = RealVector::new(&self.engine, size, vector.scale(), Estimate::ZERO, vec![sum])?;
        like(&sum, vector, count as f64)
    }

    /// Also returns the scale that the values were encrypted at, as far as that can be told.
    pub fn read(
        bytes: &[u8],
        form: Form,
        context: &Context,
        global_scale: Option<f64>,
    ) -> Result<(Loaded<RealVector>, f64)> {
        let encrypted = Encrypted::read(bytes, form, context)?;
        let (stamp, round) = (encrypted.scale, encrypted.scale.log2().round().exp2());
        let nominal = global_scale.filter(|&scale| {
            stamp != round && (1.0 / MAX_DRIFT..=MAX_DRIFT).contains(&(stamp / scale))
        });
        let nominal = nominal.unwrap_or(round);
        let engine = Self::new(context, nominal)?.engine;
        let vector = |size, mut scale: f64, mut chunks: Vec<Ciphertext>| {
            // TenSEAL starts a chunk afresh when it multiplies it by zero.
            let mut limbs = chunks.iter().map(Ciphertext::limbs).min().unwrap_or(1);
            chunks
                .iter_mut()
                .filter(|chunk| chunk.limbs() > limbs)
                .for_each(|chunk| *chunk = chunk.prefix(limbs));
            // With auto_rescale off, products arrive with their scales multiplied together.
            let (params, last) =
                (engine.params(), |limbs| engine.params().basis(limbs)[limbs - 1].value() as f64);
            while limbs > 1
                && scale / last(limbs) >= nominal / MAX_DRIFT
                && scale > engine.scale(limbs - 1) * MAX_DRIFT
            {
                chunks
                    .iter_mut()
                    .for_each(|chunk| *chunk = Lazy::of(chunk, limbs).mod_down(1, params));
                (scale, limbs) = (scale / last(limbs), limbs - 1);
            }
            let exact = engine.scale(limbs - 1);
            let scale = if scale == nominal && near(scale, exact) { exact } else { scale };
            RealVector::new(&engine, size, scale, of_magnitude(UNKNOWN), chunks)
        };
        Ok((encrypted.into_vectors(form, context.parameters().slots(), vector)?, nominal))
    }

    pub fn write(
        &self,
        Loaded { dimensions, batch, vectors }: Loaded<&RealVector>,
    ) -> Result<Vec<u8>> {
        let mut ciphertexts = Vec::new();
        for vector in vectors {
            let exact = vector.scale();
            let stamped = exact == self.engine.scale(vector.level()) && near(self.nominal, exact);
            let scale = if stamped { self.nominal } else { exact };
            for ciphertext in vector.ciphertexts() {
                ciphertexts.push(Scaled { inner: masked(ciphertext, &self.context)?, scale });
            }
        }
        let scale = ciphertexts.first().map_or(self.nominal, |first| first.scale);
        Encrypted { dimensions, ciphertexts, scale, batch }.write(self.context.parameters())
    }

    /// `vector` in a context from [`Self::with_promises`], which are all that is known of it there.
    pub fn release(&self, vector: &RealVector, target: &Arc<RealContext>) -> Result<RealVector> {
        self.context.keyring().id().check(target.keyring().id())?;
        let Settings { precision, bound, .. } = *target.settings();
        let estimate = Estimate { noise: (-f64::from(precision)).exp2(), ..of_magnitude(bound) };
        move_to(vector, vector.size(), estimate, target)
    }

    /// Undoes [`Self::release`], and counts the zeros that pad the vector as values. The caller has
    /// compared the keys.
    pub fn receive(&self, vector: &RealVector) -> Result<RealVector> {
        move_to(vector, vector.layout().positions(), of_magnitude(UNKNOWN), &self.engine)
    }
}

fn move_to(
    vector: &RealVector,
    size: usize,
    estimate: Estimate,
    engine: &Arc<RealContext>,
) -> Result<RealVector> {
    let ciphertexts = repeat(vector.ciphertexts(), vector.size(), size, engine.keyring())?;
    RealVector::new(engine, size, vector.scale(), estimate, ciphertexts)
}
