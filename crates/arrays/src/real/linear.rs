//! Operations that move values between slots.

use tenfold_base::{Result, ensure, random::Stream, threads};
use tenfold_circuits::Layout;
use tenfold_circuits::linear::Entry;
use tenfold_ckks::encode;
use tenfold_ring::Prime;
use tenfold_rlwe::{Evaluator, Lazy};

use super::arithmetic::magnitude_of;
use super::noise::{FLOAT_ERROR, encoding_error};
use super::{Bounds, Interval, RealVector};
use crate::memory::reserve_vector;
use crate::plans::Plan;
use crate::{check_size, fold};

/// Weights may be dithered in a sum over at least this many ciphertexts. In such a sum, as in a
/// long mean, equal diagonals have equal rounding errors, which add up instead of cancelling.
const DITHER_FROM: usize = 16;
/// The fraction of a rounding error that survives dithering on average: about `exp(-pi^2 / 2)`.
const DITHER_BIAS: f64 = 0.01;

/// The slots, plus noise that has a deviation of a half in each coefficient at this scale. That
/// doubles the error of rounding them, and makes it independent from one plaintext to the next.
fn dithered(slots: &[f64], scale: f64) -> Result<Vec<f64>> {
    let mut words = vec![0; slots.len()];
    Stream::fresh()?.fill(&mut words);
    let unit = (1.5 * slots.len() as f64).sqrt() / scale / i64::MAX as f64;
    Ok(slots.iter().zip(words).map(|(slot, word)| slot + word as i64 as f64 * unit).collect())
}

impl RealVector {
    fn rotated_bounds(&self) -> Bounds {
        self.bounds.with_errors(self.context.noise.rotation / self.scale, 0.0)
    }

    /// Ciphertext `i` of the result is ciphertext `moves[i].0` of this vector, rotated by
    /// `moves[i].1`.
    fn rotated(&self, moves: Vec<(usize, usize)>, size: usize) -> Result<Self> {
        let (context, params, limbs) = (&self.context, self.context.params(), self.limbs());
        let steps = moves.iter().map(|step| step.1).filter(|&step| step != 0);
        let keys = context.keyring().for_rotations(steps, limbs)?;
        reserve_vector((self.memory() / self.ciphertexts.len()).saturating_mul(moves.len()))?;
        let evaluator = Evaluator { params, keys: &keys };
        let rotate = |(input, step): (usize, usize)| {
            Ok(evaluator
                .rotate(Lazy::of(&self.ciphertexts[input], limbs), step)?
                .mod_down(0, params))
        };
        let ciphertexts = threads::try_map_owned(moves, rotate)?;
        Self::derive(&[self], size, self.scale, self.rotated_bounds(), ciphertexts)
    }

    /// Moves each value `step` places to the left, cyclically, by one rotation. It gives `None`
    /// unless the values exactly fill their period.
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
        reserve_vector(size * size_of::<[f64; 2]>())?;
        let (mut row_sums, mut largest) = (vec![[0.0; 2]; size], 0f64);
        let entries = entries.inspect(|&Entry { row, weight, .. }| {
            row_sums
                .get_mut(row)
                .into_iter()
                .for_each(|sums| sums[usize::from(weight < 0.0)] += weight);
            largest = largest.max(weight.abs());
        });
        let plan = Plan::new(entries, self.layout(), output, params.degree())?;
        magnitude_of(row_sums.as_flattened())?;

        if let Some(moves) = plan.steps.as_rotations(1.0) {
            return self.rotated(moves, size);
        }

        // If the result has more ciphertexts than its source, the source is bootstrapped a level
        // early, which costs less than bootstrapping the result.
        let grows = output.ciphertexts > self.ciphertexts.len();
        self.with_depth(1 + usize::from(grows))?.apply(&plan, &row_sums, largest)
    }

    /// `row_sums` has the sum of each row's positive weights, and that of its negative ones.
    fn apply(&self, plan: &Plan<f64>, row_sums: &[[f64; 2]], largest: f64) -> Result<Self> {
        let (context, params, limbs) = (&self.context, self.context.params(), self.limbs());
        let scale = context.scale(context.below(self.level, "matrix product or rearrangement")?);
        let weight_scale = scale * context.divisor(self.level)? / self.scale;
        let (keys, plan) = (plan.keys(1, limbs, context.keyring())?, &plan.steps);

        // Each value is multiplied by the rounding error of its diagonal. The errors in one
        // diagonal's slots are independent, but equal diagonals have equal errors unless they are
        // dithered.
        let (diagonals, folded) =
            (plan.diagonals_per_output() as f64, (plan.period() / plan.output().period) as f64);
        let each = encoding_error(plan.period()) / weight_scale;
        let largest_value = self.bounds.range.magnitude().min(context.settings().bound);
        let dithers = self.ciphertexts.len().min(plan.diagonals_per_output()) >= DITHER_FROM
            && each * diagonals * folded.sqrt() * largest_value > context.tolerance();
        let piled =
            if dithers { 2.0 * diagonals.sqrt() + DITHER_BIAS * diagonals } else { diagonals };
        let encoder = |slots: &[f64], basis: &[Prime]| match dithers {
            true => encode(&dithered(slots, weight_scale)?, slots.len(), weight_scale, basis),
            false => encode(slots, slots.len(), weight_scale, basis),
        };
        let inputs: Vec<_> = self.ciphertexts.iter().collect();
        let sums = plan.apply(&inputs, limbs, Evaluator { params, keys: &keys }, encoder, None)?;
        let results = threads::try_map_owned(sums, |sum| Ok(sum.mod_down(context.step(), params)))?;

        let norm = row_sums.iter().fold(0f64, |norm, [up, down]| norm.max(up - down));
        let rounding = each * piled * folded.sqrt() + norm * FLOAT_ERROR;
        let fit = self.fit_for(largest, each)?;
        let (rotated, mut range) = (fit.rotated_bounds(), None);
        for same in row_sums.chunk_by(|a, b| a == b) {
            let row = rotated.range.scaled(same[0][0]).plus(rotated.range.scaled(same[0][1]));
            range = Some(row.hull(range.unwrap_or(row)));
        }
        let noise = context.noise.rescale / scale
            + context.noise.rotation * diagonals * folded / (self.scale * weight_scale);
        let bounds = rotated.mapped(norm, range.unwrap_or(Interval::ZERO));
        let bounds = bounds.with_rounding(rotated, rounding).with_errors(noise, 0.0);
        Self::derive(&[&fit], row_sums.len(), scale, bounds, results)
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
        let padding = Interval::around_zero(self.bounds.error);
        let range = self.bounds.range.hull(padding).scaled(terms);
        let bounds = self.bounds.mapped(terms, range).with_errors(noise, 0.0);
        Self::derive(&[self], size, self.scale, bounds, sums)
    }
}
