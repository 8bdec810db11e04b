//! Plain matrices and rearrangements.

use tenfold_base::{Result, ensure, threads};
use tenfold_circuits::linear::Entry;
use tenfold_ring::Prime;
use tenfold_rlwe::{Evaluator, Lazy};

use super::{ExactVector, Integers, Plain};
use crate::memory::reserve_vector;
use crate::plans::Plan;

impl ExactVector {
    /// `result[rows[i]] += weights[i] * self[columns[i]]`. No weights means ones.
    pub fn transform(
        &self,
        rows: &[u32],
        columns: &[u32],
        weights: Option<Plain>,
        size: usize,
    ) -> Result<Self> {
        if self.shares > 1 {
            return self.gathered()?.transform(rows, columns, weights, size);
        }
        let (context, params) = (&self.context, self.context.params());
        let (input, output, limbs) = (self.layout(), context.layout(size)?, params.limbs());
        let inside = |positions: &[u32], size| positions.iter().all(|&at| (at as usize) < size);
        ensure!(
            rows.len() == columns.len()
                && weights.is_none_or(|weights| weights.values.len() == rows.len())
                && inside(rows, size)
                && inside(columns, self.size),
            Shape,
            "the entries do not make a matrix of {size} by {}. Check the shapes.",
            self.size
        );
        weights.iter().try_for_each(|&weights| self.check_plain(weights))?;
        // Repeated entries add up, which 128 bits have room for.
        let plan = |weight: &dyn Fn(usize) -> i128| {
            let entry = |i: usize| Entry {
                row: rows[i] as usize,
                column: columns[i] as usize,
                weight: weight(i),
            };
            Plan::new((0..rows.len()).map(entry), input, output, params.degree())
        };
        let plans = match weights {
            None => vec![plan(&|_| 1)?],
            Some(weights) => threads::try_map(context.encoders.len(), |k| {
                let residues = weights.values.residues(context.encoders[k].modulus(), 1);
                plan(&|i| residues[i].into())
            })?,
        };

        if let Some(moves) = plans[0].steps.as_rotations(1).filter(|_| weights.is_none()) {
            return self.rotate(&moves, size);
        }

        // The plans differ in their weights alone.
        let (model, period) = (&context.model, plans[0].steps.period());
        let sums = model.diagonals(self.noise, plans[0].steps.diagonals_per_output(), period);
        let noise = model.fold(sums, period / output.period);
        let mut result = match weights {
            None => self.successor("selection", noise, self.decimals),
            Some(weights) => {
                self.successor("plain product", noise, self.decimals + weights.decimals)
            }
        }?;
        reserve_vector((self.memory() / input.ciphertexts).saturating_mul(output.ciphertexts))?;
        let keys =
            plans[0].keys(context.encoders.len().min(threads::width()), limbs, &context.keyring)?;
        let parts = threads::try_map(context.encoders.len(), |k| {
            let (encoder, inputs) = (&context.encoders[k], Vec::from_iter(self.under(k)));
            let encode = |slots: &[i128], basis: &[Prime]| {
                let words = slots.iter().flat_map(|&slot| [slot as u64, (slot >> 64) as u64]);
                let residues =
                    Integers::new(&Vec::from_iter(words), 2)?.residues(encoder.modulus(), 1);
                Ok(encoder.lift(&encoder.encode(&residues, period), basis))
            };
            let evaluator = Evaluator { params, keys: &keys };
            let sums =
                plans[k % plans.len()].steps.apply(&inputs, limbs, evaluator, encode, None)?;
            threads::try_map_owned(sums, |sum| Ok(sum.mod_down(0, params)))
        })?;
        (result.size, result.ciphertexts) = (size, parts.into_iter().flatten().collect());
        Ok(result)
    }

    /// Each ciphertext of the result is one of these, rotated, which adds next to no noise.
    fn rotate(&self, moves: &[(usize, usize)], size: usize) -> Result<Self> {
        let (context, params) = (&self.context, self.context.params());
        let noise = self.noise + context.model.rotation();
        let result = Self { size, ..self.successor("rotation", noise, self.decimals)? };
        let steps = moves.iter().map(|&(_, step)| step).filter(|&step| step != 0);
        let keys = context.keyring.for_rotations(steps, params.limbs())?;
        result.fill(|k, i| {
            let (input, step) = moves[i];
            let lazy = Lazy::of(&self.under(k)[input], params.limbs());
            Ok(Evaluator { params, keys: &keys }.rotate(lazy, step)?.mod_down(0, params))
        })
    }
}
