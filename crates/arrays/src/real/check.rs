//! Conditions on encrypted values that public data cannot prove, and that decryption verifies.
//!
//! A check is a copy of the values on the fewest primes that hold them, which every result made
//! from them takes along. That costs no depth and no arithmetic, and is exact to within their own
//! error. A polynomial that sums them up, as in a model's guard, would be neither: one value among
//! thousands can outweigh the rest only at several times the degree of the function that it guards.
//! The price is that the key's holder can read the copy.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::container::{Reader, Writer, fingerprint};
use tenfold_base::memory::limit;
pub use tenfold_base::proto::real_check::Cause;
use tenfold_base::{Error, Result, proto, threads};
use tenfold_circuits::tensor::TensorLayout;

use super::bounds::coarse;
use super::noise::FLOAT_ERROR;
use super::{Estimate, Interval, RealContext, RealVector};
use crate::checks::name;
use crate::memory::reserve;

/// A copy keeps the primes of this many levels at most. A value that wraps around even those lands
/// within the bound once in 2^40 times or fewer.
const KEPT_LEVELS: usize = 1;

/// The positions that hold values. The others hold zero, which a rule need not allow.
#[derive(Clone)]
pub enum Occupied {
    All,
    /// The first `held` of every `stride`.
    Runs {
        held: usize,
        stride: usize,
    },
    Elements(TensorLayout),
}

#[derive(Clone)]
pub struct Rule {
    pub allowed: Interval,
    /// No value may lie between its ends.
    pub gap: Option<Interval>,
    pub occupied: Occupied,
    pub cause: Cause,
}

pub(super) struct Check {
    values: RealVector,
    rule: Rule,
}

/// For a message: `value`, to the third digit of `size`.
fn rounded(value: f64, size: f64) -> f32 {
    let unit = 10f64.powf(2.0 - size.log10().floor());
    ((value * unit).round() / unit) as f32 + 0.0
}

impl Rule {
    /// The rule, relaxed by `slack` at every end. A true value that lies exactly at an end is
    /// encrypted with some error, and must still pass.
    fn loosened(self, slack: f64) -> Self {
        let gap = self.gap.map(|gap| gap.widened(-slack)).filter(|gap| gap.low < gap.high);
        Self { allowed: self.allowed.widened(slack), gap, ..self }
    }

    fn follows_from(&self, range: Interval) -> bool {
        self.allowed.widened(self.allowed.magnitude() * FLOAT_ERROR).holds(range)
            && self.gap.is_none_or(|gap| range.high <= gap.low || gap.high <= range.low)
    }

    /// Whether the values are all allowed, and whether all are out of the gap.
    fn judge(&self, values: impl Iterator<Item = f64>) -> [bool; 2] {
        let (allowed, gap) = (self.allowed, self.gap.unwrap_or(Interval::ZERO));
        values.fold([true; 2], |[inside, apart], value| {
            [
                inside & (allowed.low <= value) & (value <= allowed.high),
                apart & ((value <= gap.low) | (gap.high <= value)),
            ]
        })
    }

    fn refusal(&self, is_inside: bool, bound: f64) -> Error {
        let (Interval { low, high }, gap) = (self.allowed, self.gap.unwrap_or(Interval::ZERO).high);
        let (low, high) = (rounded(low, high - low), rounded(high, high - low));
        match self.cause {
            Cause::Stated => Error::OutsideStatedInterval { low, high },
            Cause::Function => Error::OutsideFunctionInterval { low, high },
            Cause::Comparison if is_inside => Error::TooCloseToCompare { gap: rounded(gap, gap) },
            Cause::Comparison => Error::OutsideComparisonInterval { low, high },
            Cause::Root if is_inside => Error::RootTooSmall,
            Cause::Root => Error::SquaresBeyondBound { bound },
            Cause::Condition => Error::ConditionNotBoolean,
            Cause::Bootstrap => Error::BootstrappedBeyondBound { bound },
            Cause::Factor => Error::FactorTooSmall { bound },
        }
    }
}

impl Check {
    fn to_proto(&self) -> proto::RealCheck {
        let (values, rule) = (&self.values, &self.rule);
        let (held, stride, layout) = match rule.occupied {
            Occupied::All => (0, 0, None),
            Occupied::Runs { held, stride } => (held, stride, None),
            // Releases that know no layouts refuse a run that is longer than its stride.
            Occupied::Elements(ref layout) => (1, 0, Some(layout.to_proto())),
        };
        proto::RealCheck {
            size: values.size as u64,
            level: values.level as u32,
            scale: values.scale,
            allowed: Some(rule.allowed.to_proto()),
            gap: rule.gap.map(Interval::to_proto),
            held: held as u64,
            stride: stride as u64,
            cause: rule.cause.into(),
            layout,
        }
    }

    pub fn name(&self) -> Vec<u64> {
        name(&self.values.ciphertexts, &fingerprint(&self.to_proto()))
    }

    pub fn memory(&self) -> usize {
        self.values.memory()
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&self.to_proto())?;
        self.values.write_ciphertexts(writer)
    }

    pub fn read(reader: &mut Reader, context: &Arc<RealContext>) -> Result<Self> {
        let message: proto::RealCheck = reader.take()?;
        let (held, stride) = (message.held, message.stride);
        let occupied = match (&message.layout, held, stride) {
            (None, 0, 0) => Occupied::All,
            (None, 1.., _) if held <= stride => {
                Occupied::Runs { held: limit(held), stride: limit(stride) }
            }
            (Some(layout), 1, 0) if u64::from(layout.size) == message.size => Occupied::Elements(
                TensorLayout::from_proto(Some(layout), context.keyring().slots())?,
            ),
            _ => return Err(Error::malformed("a check covers no values")),
        };
        let rule = Rule {
            allowed: Interval::from_proto(message.allowed)?
                .ok_or_else(|| Error::malformed("a check has no interval"))?,
            gap: Interval::from_proto(message.gap)?,
            occupied,
            cause: Cause::try_from(message.cause).map_err(Error::malformed)?,
        };
        let place = (message.size, message.level, message.scale);
        Ok(Self { values: RealVector::read_ciphertexts(reader, context, place)?, rule })
    }

    pub fn verify(&self, context: &RealContext) -> Result<()> {
        let (values, period) = (&self.values, self.values.layout().period);
        let elements = match &self.rule.occupied {
            Occupied::Elements(layout) => layout.spread(&vec![true; layout.count()])?,
            _ => Vec::new(),
        };
        let is_held = |at: usize| match self.rule.occupied {
            Occupied::All => true,
            Occupied::Runs { held, stride } => at % stride < held,
            Occupied::Elements(_) => elements.get(at) != Some(&false),
        };
        let verdicts = threads::try_map(values.ciphertexts.len(), |index| {
            let slots = context.decrypt_slots(values, index)?;
            let positions = index * period..values.size.min((index + 1) * period);
            let held = positions.zip(&slots).filter(|&(at, _)| is_held(at));
            Ok(self.rule.judge(held.map(|(_, slot)| slot.re)))
        })?;
        let [inside, apart] = [0, 1].map(|k| verdicts.iter().all(|verdict| verdict[k]));
        if inside && apart {
            Ok(())
        } else {
            Err(self.rule.refusal(inside, context.settings().bound))
        }
    }
}

impl RealVector {
    /// By how much a check on this vector is relaxed: its error, rounded up, but no more than
    /// `most`.
    pub fn slack(&self, most: f64) -> f64 {
        coarse(self.bounds.error).min(most)
    }

    /// The same values, with a check of `rule`, relaxed by [`Self::slack`]. If they break it,
    /// decryption refuses everything computed from them. No check is added if the known range
    /// already proves the rule.
    pub fn checked(&self, rule: Rule, most: f64) -> Result<Cow<'_, Self>> {
        let rule = rule.loosened(self.slack(most));
        if rule.follows_from(self.bounds.range) {
            return Ok(Cow::Borrowed(self));
        }
        let (context, reach) = (&self.context, self.bounds.range.magnitude() * self.scale);
        let levels = self.level.min(KEPT_LEVELS);
        let limbs =
            context.limbs((0..levels).find(|&at| reach < context.room(at)).unwrap_or(levels));
        reserve(
            self.memory() / self.limbs() * limbs,
            "the copy that decryption will check",
            "Work on fewer values at a time, or drop earlier copies with the unchecked method.",
        )?;
        let copies = self.ciphertexts.iter().map(|ciphertext| ciphertext.prefix(limbs)).collect();
        let allowed = rule.allowed;
        let check = Check {
            values: Self::new(context, self.size, self.scale, Estimate::ZERO, copies)?,
            rule,
        };
        let mut checked = Self { bounds: self.bounds.narrowed(allowed), ..self.clone() };
        checked.marks.checks.insert(check.name(), check);
        Ok(Cow::Owned(checked))
    }

    /// How many checks decryption will make.
    pub fn checks(&self) -> usize {
        self.marks.checks.len()
    }

    pub fn checks_memory(&self) -> usize {
        self.marks.checks.iter().map(Check::memory).sum()
    }

    /// The same values without their checks, for a caller who vouches that those would pass.
    pub fn unchecked(&self) -> Self {
        let mut bare = self.clone();
        bare.marks.checks = <_>::default();
        bare
    }
}
