//! Sums that need no plaintext, and so no level.

use tenfold_base::{Result, ensure};
use tenfold_circuits::Layout;

use super::noise::{FLOAT_ERROR, encoding_error};
use super::{Bounds, Interval, RealVector};
use crate::{Regrouping, fold};

/// A weight's rounding error is multiplied by the sum that it meets. That may come to this many
/// tolerances for each unit of the summed values.
const WEIGHED_SUM_TOLERANCES: f64 = 64.0;

impl RealVector {
    /// Its bounds, with a range that covers its padding. That holds no value, but it does hold
    /// noise.
    pub(super) fn padded_bounds(&self) -> Bounds {
        let range = self.bounds.range.hull(Interval::around_zero(self.bounds.error));
        Bounds { range, ..self.bounds }
    }

    /// The bounds of a sum of `terms` positions, of which `turns` lie in one ciphertext.
    fn sum_bounds(&self, terms: usize, turns: usize) -> Bounds {
        // A rotation's noise is summed too.
        let noise = self.context.noise.rotation / self.scale * (turns as f64 - 1.0).sqrt();
        self.padded_bounds().scaled(terms as f64).with_errors(noise, 0.0)
    }

    /// See [`fold`]. The result has `size` values, and the caller knows the rest to be zero.
    pub fn fold(&self, length: usize, size: usize) -> Result<Self> {
        let (context, layout) = (&self.context, self.layout());
        ensure!(
            Layout::dense(size, context.keyring().slots()).positions() == length,
            Shape,
            "{size} values do not take {length} positions. Fold to the room that they take."
        );
        let sums =
            fold(&self.ciphertexts.iter().collect::<Vec<_>>(), layout, length, context.keyring())?;
        let bounds =
            self.sum_bounds(layout.positions().div_ceil(length), (layout.period / length).max(1));
        Self::derive(&[self], size, self.scale, bounds, sums)
    }

    /// The range of the result covers its padding too, unless each ciphertext is only copied to
    /// more places.
    pub fn regroup(&self, regrouping: &Regrouping) -> Result<Self> {
        let sums = regrouping.apply(&self.ciphertexts, self.context.keyring())?;
        let (stacked, turns) = regrouping.terms();
        let is_copy = stacked * turns == 1 && sums.len() > self.ciphertexts.len();
        let bounds = if is_copy { self.bounds } else { self.sum_bounds(stacked * turns, turns) };
        Self::derive(&[self], regrouping.size, self.scale, bounds, sums)
    }

    /// This vector, each of whose values is known to be a sum of `source`'s, with equal weights
    /// that add up to `total`. Its own range allows for terms that were only padding.
    pub fn as_sum_of(&self, source: &Self, total: f64) -> Result<Self> {
        let (error, inherited) = (self.bounds.error, source.bounds.scaled(total));
        let own = (error - inherited.error).max(0.0)
            + (error + inherited.range.magnitude()) * FLOAT_ERROR;
        self.with_bounds(if own.is_finite() {
            self.bounds.narrowed(inherited.range.widened(own))
        } else {
            self.bounds
        })
    }

    /// Whether so many values may be added up before their weight is applied. In a very long mean
    /// they may not: each ciphertext must meet a rounding error of its own, so that those cancel.
    pub fn may_weigh_sums_of(&self, terms: usize) -> bool {
        let rounding = encoding_error(self.layout().period) / self.scale;
        rounding * terms as f64 <= WEIGHED_SUM_TOLERANCES * self.context.tolerance()
    }
}
