//! Plain factors so small that rounding them would spoil a large operand, as in a long mean.
//!
//! A plain factor `w` is applied as the integer nearest to `w` times the prime that the next
//! rescale drops. If `w` is tiny, that rounding is a large part of it. A single factor can be made
//! exact at no cost, by letting the result's scale differ from its level's by the ratio of the
//! rounding. Such a scale is called *moved*, and *restoring* returns it to the level's.

use std::borrow::Cow;

use tenfold_base::Result;
use tenfold_rlwe::Lazy;

use super::arithmetic::integer_sum;
use super::bounds::coarse;
use super::noise::FLOAT_ERROR;
use super::{Cause, Interval, Occupied, RealVector, Rule};

/// A factor whose relative rounding error is above this must not multiply a large operand.
const COARSEST: f64 = 1.0 / 128.0;
/// A scale may grow by up to this factor even if that uses up the headroom above the bound.
const FARTHEST: f64 = 2.0;

impl RealVector {
    /// This vector, prepared for factors of up to `weight` with rounding errors of up to
    /// `rounding`. If those errors are too coarse, it gains a check that its values were small
    /// enough for them not to matter.
    pub(super) fn fit_for(&self, weight: f64, rounding: f64) -> Result<Cow<'_, Self>> {
        if rounding <= weight * COARSEST || weight == 0.0 {
            return Ok(Cow::Borrowed(self));
        }
        let least = if self.marks.moved > 0 { 0.0 } else { self.context.settings().bound };
        let allowed = Interval::around_zero(coarse(self.context.tolerance() / rounding).max(least));
        let rule = Rule { allowed, gap: None, occupied: Occupied::All, cause: Cause::Factor };
        self.checked(rule, allowed.high)
    }

    /// The exact product with `weight`, on a moved scale. It is `None` if ordinary rounding keeps
    /// the precision, or if the moved scale would not fit.
    pub(super) fn times_exactly(&self, weight: f64) -> Result<Option<Self>> {
        let (context, params) = (&self.context, self.context.params());
        let level = context.below(self.level, "product with a fraction")?;
        let ideal = weight * context.scale(level) * context.divisor(self.level)? / self.scale;
        let whole = ideal.abs().round().max(1.0).copysign(weight);
        let (bounds, shift) = (self.bounds.scaled(weight), whole / ideal);
        let (scale, size) = (context.scale(level) * shift, bounds.estimate.magnitude);
        let loss = (0.5 / ideal.abs()).min(1.0) * size.min(context.settings().bound);
        let has_room = shift <= FARTHEST || context.has_headroom(level, scale);
        if loss <= context.tolerance() / 2.0 || !has_room {
            return Ok(None);
        }
        let products = self.each(|index, _| {
            let product = integer_sum(&[(self, whole)], index, params.basis(self.limbs()))?;
            Ok(Lazy::of(&product, self.limbs()).mod_down(context.step(), params))
        })?;
        let bounds = bounds.with_rounding(bounds, FLOAT_ERROR);
        let bounds = bounds.with_errors(context.noise.rescale / scale, 0.0);
        let mut product = Self::derive(&[self], self.size, scale, bounds, products)?;
        product.marks.moved = 1;
        Ok(Some(product))
    }

    /// The integer that multiplies this scale nearest to its level's, and the relative error that
    /// remains.
    fn restoring_factor(&self) -> (f64, f64) {
        let ratio = self.context.scale(self.level) / self.scale;
        (ratio.round(), (ratio.round() / ratio - 1.0).abs() + FLOAT_ERROR)
    }

    /// Whether to use [`Self::at_level_scale`] in a sum with a vector of another scale. If that is
    /// too coarse, it is better to spend a level, while there is one.
    pub(super) fn should_restore_scale(&self) -> bool {
        self.marks.moved > 0 && (self.level == 0 || self.restoring_factor().1 <= COARSEST)
    }

    /// This vector on its level's scale, at no depth. That incurs the rounding error that moving
    /// avoided.
    pub(super) fn at_level_scale(&self) -> Result<Cow<'_, Self>> {
        if self.marks.moved == 0 {
            return Ok(Cow::Borrowed(self));
        }
        let (scale, basis) =
            (self.context.scale(self.level), self.context.params().basis(self.limbs()));
        let (whole, rounding) = self.restoring_factor();
        let fit = self.fit_for(1.0, rounding)?;
        let multiples = self.each(|index, _| integer_sum(&[(self, whole)], index, basis))?;
        let bounds = fit.bounds.with_rounding(fit.bounds, rounding);
        Self::derive(&[&fit], self.size, scale, bounds, multiples).map(Cow::Owned)
    }

    /// This vector, ready to be a factor of an encrypted product. A product compounds the ratio by
    /// which a scale is moved, so a moved scale is kept through one product at most, and only if
    /// the result fits.
    pub(super) fn as_factor(&self) -> Result<Cow<'_, Self>> {
        let (context, below) = (&self.context, self.level.saturating_sub(1));
        let shift = self.scale / context.scale(self.level);
        let fits =
            shift <= FARTHEST || context.has_headroom(below, context.scale(below) * shift * shift);
        if self.marks.moved > 1 || !fits { self.at_level_scale() } else { Ok(Cow::Borrowed(self)) }
    }
}
