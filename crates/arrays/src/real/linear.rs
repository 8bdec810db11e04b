//! Operations that move values between slots.

use std::sync::Arc;

use tenfold_base::{Result, ensure, threads};
use tenfold_circuits::linear::{Entry, Form, RealEncoder};
use tenfold_circuits::tensor::Weights;
use tenfold_rlwe::{Evaluator, Lazy};

use super::arithmetic::magnitude_of;
use super::noise::{FLOAT_ERROR, encoding_error};
use super::{Bounds, Interval, RealVector};
use crate::contraction::Planned;
use crate::memory::reserve_vector;
use crate::plans::Plan;
use crate::{Cache, Map, check_size};

/// Weights may be dithered in a sum over at least this many ciphertexts. In such a sum, as in a
/// long mean, equal diagonals have equal rounding errors, which add up instead of cancelling.
const DITHER_FROM: usize = 16;
/// The fraction of a rounding error that survives dithering on average: about `exp(-pi^2 / 2)`.
const DITHER_BIAS: f64 = 0.01;

/// A planned matrix, with what bounds its results.
pub(crate) struct Matrix {
    planned: Planned<f64>,
    /// The sum of a row's positive weights and that of its negative ones, for each kind of row.
    row_sums: Vec<[f64; 2]>,
    /// The greatest magnitude of a weight.
    largest: f64,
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
        self.times(&Matrix { planned: plan.into(), row_sums, largest }, size, None)
    }

    /// A contraction of this vector. No weights means ones. It takes one level, unless it has no
    /// weights and only rotates or repeats whole ciphertexts.
    pub fn contract(
        &self,
        map: &Map,
        weights: Option<&[f64]>,
        cache: Option<&Cache>,
    ) -> Result<Self> {
        let (keyring, size) = (self.context.keyring(), map.output.size());
        ensure!(
            map.input.size() == self.size,
            SizesDiffer { left: self.size, right: map.input.size() }
        );
        check_size(size, self.limbs(), keyring)?;
        let make = || {
            let weights = weights.map_or_else(|| Ok(Weights::ones()), Weights::compact)?;
            let contraction = map.with_weights(weights)?;
            let largest = magnitude_of(&[contraction.largest_weight()])?;
            let plan = map.plan(&contraction, keyring.params().degree())?;
            let row_sums = contraction.row_sums()?;
            let bytes = plan.steps.bytes() + size_of_val(&row_sums[..]);
            Ok((Matrix { planned: plan.into(), row_sums, largest }, bytes))
        };
        let (matrix, is_kept) = match cache {
            Some(cache) => cache.real.get(map.clone(), &cache.budget, make)?,
            None => (Arc::new(make()?.0), false),
        };
        self.times(&matrix, size, cache.filter(|_| is_kept))
    }

    fn times(&self, matrix: &Matrix, size: usize, cache: Option<&Cache>) -> Result<Self> {
        magnitude_of(matrix.row_sums.as_flattened())?;
        let plan = &matrix.planned.plan.steps;
        if let Some(moves) = plan.as_rotations(1.0) {
            let rotated = self.rotated(moves, size)?;
            let is_padded = matrix.row_sums.contains(&[0.0; 2]);
            return if is_padded {
                rotated.with_bounds(rotated.padded_bounds())
            } else {
                Ok(rotated)
            };
        }

        // If the result has more ciphertexts than its source, the source is bootstrapped a level
        // early, which costs less than bootstrapping the result.
        let grows = plan.output().ciphertexts > self.ciphertexts.len();
        self.with_depth(1 + usize::from(grows))?.apply(matrix, size, cache)
    }

    fn apply(&self, matrix: &Matrix, size: usize, cache: Option<&Cache>) -> Result<Self> {
        let Matrix { planned: planned @ Planned { plan, .. }, row_sums, largest } = matrix;
        let (context, params, limbs) = (&self.context, self.context.params(), self.limbs());
        let scale = context.scale(self.below("matrix product or rearrangement")?);
        let weight_scale = scale * context.divisor(self.level)? / self.scale;
        let (keys, plan) = (plan.keys(Form::Real, 1, limbs, context.keyring())?, &plan.steps);

        // Each value is multiplied by the rounding error of its diagonal. The errors in one
        // diagonal's slots are independent, but equal diagonals have equal errors unless they are
        // dithered.
        let (diagonals, folded) = (plan.diagonals_per_output() as f64, plan.folded() as f64);
        let each = encoding_error(plan.period().min(plan.plaintext_period() * plan.folded()))
            / weight_scale;
        let largest_value = self.bounds.range.magnitude().min(context.settings().bound);
        let dithers = self.ciphertexts.len().min(plan.diagonals_per_output()) >= DITHER_FROM
            && each * diagonals * folded.sqrt() * largest_value > context.tolerance();
        let piled =
            if dithers { 2.0 * diagonals.sqrt() + DITHER_BIAS * diagonals } else { diagonals };
        let encoder = &RealEncoder { scale: weight_scale, dithers };
        let inputs: Vec<_> = self.ciphertexts.iter().collect();
        let encoded =
            planned.encoded(cache, Form::Real, params, (limbs, weight_scale.to_bits(), dithers))?;
        let evaluator = Evaluator { params, keys: &keys };
        let sums = plan.apply(&inputs, limbs, evaluator, encoder, encoded.as_deref())?;
        let results = threads::try_map_owned(sums, |sum| Ok(sum.mod_down(context.step(), params)))?;

        let norm = row_sums.iter().fold(0f64, |norm, [up, down]| norm.max(up - down));
        let rounding = each * piled * folded.sqrt() + norm * FLOAT_ERROR;
        let fit = self.fit_for(*largest, each)?;
        let folding =
            if plan.input_folds().is_empty() { 0.0 } else { context.noise.rotation / self.scale };
        let (rotated, mut range) = (fit.rotated_bounds().with_errors(folding, 0.0), None);
        for same in row_sums.chunk_by(|a, b| a == b) {
            let row = rotated.range.scaled(same[0][0]).plus(rotated.range.scaled(same[0][1]));
            // A plan may fill a row that has no terms from the operand's padding.
            let row = if same[0] == [0.0; 2] && *largest > 0.0 {
                row.widened(rotated.error * norm)
            } else {
                row
            };
            range = Some(row.hull(range.unwrap_or(row)));
        }
        let noise = context.noise.rescale / scale
            + context.noise.rotation * diagonals * folded / (self.scale * weight_scale);
        let bounds = rotated.mapped(norm, range.unwrap_or(Interval::ZERO));
        let bounds = bounds.with_rounding(rotated, rounding).with_errors(noise, 0.0);
        Self::derive(&[&fit], size, scale, bounds, results)
    }
}
