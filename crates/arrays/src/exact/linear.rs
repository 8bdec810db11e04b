//! Plain matrices and rearrangements.

use std::sync::Arc;

use tenfold_base::{Result, ensure, threads};
use tenfold_circuits::linear::{Encoder, Entry, Form};
use tenfold_circuits::tensor::Weights;
use tenfold_ring::{Coefficients, Poly, Prime};
use tenfold_rlwe::{Evaluator, Lazy};

use super::{ExactVector, Integers, Plain};
use crate::contraction::Planned;
use crate::memory::reserve_vector;
use crate::plans::Plan;
use crate::{Cache, Map};

/// Encodes integers of any size, modulo one plaintext modulus.
struct ExactEncoder<'a>(&'a tenfold_bfv::Encoder);

impl Encoder<i128> for ExactEncoder<'_> {
    const REAL: bool = false;

    fn encode(&self, slots: &[i128], basis: &[Prime]) -> Result<Poly<Coefficients>> {
        let words = slots.iter().flat_map(|&slot| [slot as u64, (slot >> 64) as u64]);
        let residues = Integers::new(&Vec::from_iter(words), 2)?.residues(self.0.modulus(), 1);
        Ok(self.0.lift(&self.0.encode(&residues, slots.len()), basis))
    }

    fn constants(&self, numbers: &[i128], basis: &[Prime]) -> Result<Poly<Coefficients>> {
        // Residues around zero keep the noise low.
        let (modulus, half) = (self.0.modulus(), self.0.modulus().value() / 2);
        let centred =
            |&number: &i128| modulus.reduce(number + i128::from(half)) as i64 - half as i64;
        Ok(Poly::from_signed(&Vec::from_iter(numbers.iter().map(centred)), half, basis))
    }
}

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
        let (input, output) = (self.layout(), context.layout(size)?);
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
            Plan::new((0..rows.len()).map(entry), input, output, params.degree()).map(Planned::from)
        };
        let plans = match weights {
            None => vec![plan(&|_| 1)?],
            Some(weights) => threads::try_map(context.encoders.len(), |k| {
                let residues = weights.values.residues(context.encoders[k].modulus(), 1);
                plan(&|i| residues[i].into())
            })?,
        };
        self.times(&plans, weights, size, None)
    }

    /// A contraction of this vector. No weights means ones.
    pub fn contract(
        &self,
        map: &Map,
        weights: Option<Plain>,
        cache: Option<&Cache>,
    ) -> Result<Self> {
        if self.shares > 1 {
            return self.gathered()?.contract(map, weights, cache);
        }
        let (context, size) = (&self.context, map.output.size());
        self.check_size(map.input.size(), false)?;
        context.layout(size)?;
        weights.iter().try_for_each(|&weights| self.check_plain(weights))?;
        let make = || {
            let residues = |k: usize, weights: Plain| {
                let residues = weights.values.residues(context.encoders[k].modulus(), 1);
                Weights::narrow(residues.iter().map(|&residue| residue as i64).collect())
            };
            let first =
                map.with_weights(weights.map_or_else(Weights::ones, |own| residues(0, own)))?;
            let mut plans = vec![Planned::from(map.plan(&first, context.params().degree())?)];
            for (k, weights) in (1..context.encoders.len()).filter_map(|k| Some((k, weights?))) {
                plans
                    .push(Plan::of(plans[0].plan.steps.with_weights(residues(k, weights))?).into());
            }
            let bytes = plans.iter().map(|planned| planned.plan.steps.bytes()).sum();
            Ok((plans, bytes))
        };
        let (plans, is_kept) = match cache {
            Some(cache) => {
                cache.exact.get((map.clone(), context.plain_moduli()), &cache.budget, make)?
            }
            None => (Arc::new(make()?.0), false),
        };
        self.times(&plans, weights, size, cache.filter(|_| is_kept))
    }

    /// There is a plan for each plaintext modulus, or with no weights one for all.
    fn times(
        &self,
        plans: &[Planned<i128>],
        weights: Option<Plain>,
        size: usize,
        cache: Option<&Cache>,
    ) -> Result<Self> {
        let (context, params, first) = (&self.context, self.context.params(), &plans[0].plan);
        let (input, output, limbs) = (self.layout(), context.layout(size)?, params.limbs());
        if let Some(moves) = first.steps.as_rotations(1).filter(|_| weights.is_none()) {
            return self.rotate(&moves, size);
        }

        // The plans differ in their weights alone.
        let (model, period) = (&context.model, first.steps.plaintext_period());
        let is_folded = !first.steps.input_folds().is_empty();
        let noise = if is_folded { self.noise + model.rotation() } else { self.noise };
        let sums = model.diagonals(noise, first.steps.diagonals_per_output(), period);
        let noise = model.fold(sums, first.steps.folded());
        let mut result = match weights {
            None => self.successor("selection", noise, self.decimals),
            Some(weights) => {
                self.successor("plain product", noise, self.decimals + weights.decimals)
            }
        }?;
        reserve_vector((self.memory() / input.ciphertexts).saturating_mul(output.ciphertexts))?;
        let keys = first.keys(
            Form::Exact,
            context.encoders.len().min(threads::width()),
            limbs,
            &context.keyring,
        )?;
        let parts = threads::try_map(context.encoders.len(), |k| {
            let (encoder, inputs) =
                (&ExactEncoder(&context.encoders[k]), Vec::from_iter(self.under(k)));
            let evaluator = Evaluator { params, keys: &keys };
            let planned = &plans[k % plans.len()];
            let encoded = planned.encoded(
                cache,
                Form::Exact,
                params,
                (limbs, encoder.0.modulus().value(), false),
            )?;
            let sums =
                planned.plan.steps.apply(&inputs, limbs, evaluator, encoder, encoded.as_deref())?;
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
