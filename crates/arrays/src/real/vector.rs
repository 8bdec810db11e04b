use std::sync::{Arc, OnceLock};

use tenfold_base::{Error, Result, ensure, random::Seed};
use tenfold_circuits::Layout;
use tenfold_rlwe::{Ciphertext, Mask, Seeded};

use super::check::Check;
use super::{Bounds, Estimate, Interval, RealContext};
use crate::check_size;
use crate::checks::Checks;
use crate::memory::reserve_vector;

/// What results inherit from their operands.
#[derive(Clone, Default)]
pub(super) struct Marks {
    pub checks: Checks<Check>,
    pub smooth: bool,
    /// Whether a level went to a change of layout, which the promised depths do not allow for.
    pub converted: bool,
    /// 0 on the level's own scale. 1 if the scale was moved to make a factor exact, and 2 after a
    /// product of such a vector. See `factors.rs`.
    pub moved: u32,
}

/// Real values in a dense [`Layout`]. It is immutable, and cheap to clone.
#[derive(Clone)]
pub struct RealVector {
    pub(super) context: Arc<RealContext>,
    pub(super) size: usize,
    pub(super) level: usize,
    pub(super) scale: f64,
    pub(super) bounds: Bounds,
    pub(super) stated: Option<Interval>,
    pub(super) marks: Marks,
    pub(super) ciphertexts: Arc<[Ciphertext]>,
    /// The seeds of the masks, if the vector was just encrypted under the secret key. Otherwise
    /// empty.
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
        Ok(Self {
            context,
            size,
            level,
            scale,
            bounds: Bounds::from(estimate).checked()?,
            stated: None,
            marks: Marks::default(),
            ciphertexts,
            seeds: Arc::default(),
            refreshed: Arc::default(),
        })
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
        let unexpanded = seeded.iter().filter(|one| matches!(one.mask, Mask::Seeded(_)));
        let limbs: usize = unexpanded.map(|one| one.body.limbs().len()).sum();
        reserve_vector(limbs * context.params().degree() * 8)?;
        let seeds = seeded.iter().map(seed).collect::<Option<_>>().unwrap_or_default();
        let ciphertexts =
            seeded.into_iter().map(|ciphertext| ciphertext.expand(context.params())).collect();
        Ok(Self { seeds, ..Self::new(context, size, scale, estimate, ciphertexts)? })
    }

    /// A result in the context of the first of `operands`, which inherits the marks of all.
    pub(super) fn derive(
        operands: &[&Self],
        size: usize,
        scale: f64,
        bounds: Bounds,
        ciphertexts: Vec<Ciphertext>,
    ) -> Result<Self> {
        let mut result = Self::new(&operands[0].context, size, scale, Estimate::ZERO, ciphertexts)?;
        let is_off = scale != result.context.scale(result.level);
        result.bounds = bounds.checked()?;
        for Self { marks, .. } in operands {
            result.marks.checks.join(&marks.checks);
            result.marks.smooth |= marks.smooth;
            result.marks.converted |= marks.converted;
            result.marks.moved = result.marks.moved.max(marks.moved * u32::from(is_off));
        }
        Ok(result)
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
        self.bounds.estimate
    }

    pub fn bounds(&self) -> Bounds {
        self.bounds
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

    /// The same ciphertexts with other bounds, for a caller who knows better than the worst case,
    /// such as the range of a function on an interval.
    pub fn with_bounds(&self, bounds: Bounds) -> Result<Self> {
        Ok(Self { bounds: bounds.checked()?, ..self.clone() })
    }

    /// The interval that the user gave for these very values. Results do not inherit it.
    pub fn stated(&self) -> Option<Interval> {
        self.stated
    }

    pub fn stating(&self, interval: Interval) -> Self {
        Self { stated: Some(interval), ..self.clone() }
    }

    /// Whether it was computed from a comparison whose smooth step the user accepted.
    pub fn is_smooth(&self) -> bool {
        self.marks.smooth
    }

    pub fn as_smooth(&self) -> Self {
        Self { marks: Marks { smooth: true, ..self.marks.clone() }, ..self.clone() }
    }

    /// Whether it, or what it was computed from, lost a level to a change of layout.
    pub fn is_converted(&self) -> bool {
        self.marks.converted
    }

    pub fn as_converted(&self) -> Self {
        Self { marks: Marks { converted: true, ..self.marks.clone() }, ..self.clone() }
    }

    /// The level below its own, for an operation that needs one.
    pub(super) fn below(&self, operation: &'static str) -> Result<usize> {
        self.context.below(self.level, operation).map_err(|error| match error {
            Error::OutOfLevels { operation, needs, has } if self.marks.converted => {
                Error::LevelSpentOnLayout { operation, needs, has }
            }
            other => other,
        })
    }

    /// The same ciphertexts, to compute with the keys of another context of the same secret.
    pub fn in_context(&self, context: &Arc<RealContext>) -> Result<Self> {
        self.context.check_same(context)?;
        Ok(Self { context: Arc::clone(context), ..self.clone() })
    }
}
