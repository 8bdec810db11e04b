//! Operations that move values between slots.

use tenfold_base::{Result, ensure, threads};
use tenfold_circuits::Layout;
use tenfold_circuits::linear::{Entry, LinearPlan};
use tenfold_ckks::encode;
use tenfold_ring::Prime;
use tenfold_rlwe::{Evaluator, Wide};

use super::arithmetic::magnitude_of;
use super::noise::{FLOAT_ERROR, encoding_error};
use super::{Estimate, RealVector};
use crate::{check_size, fold};

impl RealVector {
    fn rotated_estimate(&self) -> Estimate {
        self.estimate.with_errors(self.context.noise.rotation / self.scale, 0.0)
    }

    /// For each of the result's ciphertexts, one of its own and the step that turns it.
    fn rotated(&self, moves: Vec<(usize, usize)>, size: usize) -> Result<Self> {
        let (context, params, limbs) = (&self.context, self.context.params(), self.limbs());
        let steps = moves.iter().map(|step| step.1).filter(|&step| step != 0);
        let keys = context.keyring().for_rotations(steps, limbs)?;
        let evaluator = Evaluator { params, keys: &keys };
        let rotate = |(input, step): (usize, usize)| {
            Ok(evaluator.rotate(Wide::of(&self.ciphertexts[input], limbs), step)?.lower(0, params))
        };
        let ciphertexts = threads::try_map_owned(moves, rotate)?;
        Self::new(context, size, self.scale, self.rotated_estimate(), ciphertexts)
    }

    /// Moves each value `step` places to the left, round the end, if they fill one period. That
    /// needs no plan.
    pub fn rotate(&self, step: usize) -> Result<Option<Self>> {
        let whole = self.size == self.layout().period;
        whole.then(|| self.rotated(vec![(0, step % self.size)], self.size)).transpose()
    }

    /// A sparse matrix of `size` rows times this vector. It takes one level, unless it only rotates
    /// or repeats whole ciphertexts.
    pub fn transform(
        &self,
        entries: impl Iterator<Item = Entry<f64>>,
        size: usize,
    ) -> Result<Self> {
        let (context, params, limbs) = (&self.context, self.context.params(), self.limbs());
        let output = check_size(size, limbs, context.keyring())?;
        let mut row_sums = vec![0.0; output.positions()];
        let entries = entries.inspect(|entry| {
            row_sums.get_mut(entry.row).into_iter().for_each(|sum| *sum += entry.weight.abs())
        });
        let plan = LinearPlan::new(entries, self.layout(), output, params.degree())?;
        let norm = magnitude_of(&row_sums)?;

        if let Some(moves) = plan.as_rotations(1.0) {
            return self.rotated(moves, size);
        }

        // A result that grows would cost more to bootstrap than its source does.
        let grows = output.ciphertexts > self.ciphertexts.len();
        self.with_depth(1 + usize::from(grows))?.apply(&plan, norm, size)
    }

    /// `norm` is the largest sum of a row's magnitudes.
    fn apply(&self, plan: &LinearPlan, norm: f64, size: usize) -> Result<Self> {
        let (context, params, limbs) = (&self.context, self.context.params(), self.limbs());
        let scale = context.scale(context.below(self.level, "matrix product or rearrangement")?);
        let weight_scale = scale * context.divisor(self.level)? / self.scale;
        let keys = context.keyring().for_rotations(plan.rotations(), limbs)?;
        let encoder =
            |slots: &[f64], basis: &[Prime]| encode(slots, slots.len(), weight_scale, basis);
        let inputs: Vec<_> = self.ciphertexts.iter().collect();
        let sums = plan.apply(&inputs, limbs, Evaluator { params, keys: &keys }, encoder, None)?;
        let results = threads::try_map_owned(sums, |sum| Ok(sum.lower(context.step(), params)))?;

        // Every value under a diagonal meets that diagonal's rounding, each independently.
        let touched = (plan.diagonals_per_output() * plan.period() / plan.output().period) as f64;
        let rotated = self.rotated_estimate();
        let rounding =
            encoding_error(plan.period()) / weight_scale * touched.sqrt() + norm * FLOAT_ERROR;
        let noise = context.noise.rescale / scale
            + context.noise.rotation * touched / (self.scale * weight_scale)
            + rotated.noise * rounding;
        let drift = (self.estimate.magnitude + self.estimate.drift) * rounding;
        Self::new(context, size, scale, rotated.scaled(norm).with_errors(noise, drift), results)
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
        // Padding holds no value, but it does hold noise, and a rotation's noise is folded too.
        let (terms, turns) =
            (layout.positions().div_ceil(length) as f64, (layout.period / length).max(1) as f64);
        let noise = context.noise.rotation / self.scale * (turns - 1.0).sqrt();
        Self::new(
            context,
            size,
            self.scale,
            self.estimate.scaled(terms).with_errors(noise, 0.0),
            sums,
        )
    }
}
