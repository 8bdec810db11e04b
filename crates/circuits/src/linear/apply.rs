//! Running a plan on ciphertexts: hoisted baby steps, sums of products, giant steps and folds.

use std::collections::BTreeMap;

use tenfold_base::{Error, Result, threads};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy, Params};

use super::schedule::{Round, Schedule};
use super::{LinearPlan, Weight};

/// Sums so far, where `None` is zero.
pub(super) type Sums = Vec<Option<Lazy<'static>>>;

/// The diagonals of a plan, in the form in which they meet its rotated inputs.
pub(super) trait Factors: Sync {
    /// Whether they have limbs for the special primes, so that baby steps need no ModDown.
    fn extended(&self) -> bool;

    /// `sums` plus the products of a round.
    fn add(&self, sums: Sums, sources: &[Lazy], round: &Round) -> Result<Sums>;
}

/// `total + sum`, where `None` is zero.
pub(super) fn plus(
    total: Option<Lazy<'static>>,
    sum: Option<Lazy<'static>>,
    params: &Params,
) -> Result<Option<Lazy<'static>>> {
    match (total, sum) {
        (Some(total), Some(sum)) => total.add(sum, params).map(Some),
        (total, sum) => Ok(total.or(sum)),
    }
}

fn fold<'a>(
    lazy: Lazy<'a>,
    steps: impl IntoIterator<Item = usize>,
    evaluator: Evaluator,
) -> Result<Lazy<'a>> {
    steps.into_iter().try_fold(lazy, |sum, step| {
        threads::checkpoint()?;
        evaluator.rotate_and_add(sum, step)
    })
}

impl<W: Weight> LinearPlan<W> {
    /// How many vectors are interleaved in the slots. A plan made for a smaller ring applies to
    /// each of them, if its steps are multiplied by this.
    pub(super) fn group_size(&self, params: &Params) -> usize {
        params.degree() / 2 / self.columns
    }

    pub(super) fn run(
        &self,
        schedule: &Schedule,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        factors: &impl Factors,
    ) -> Result<Vec<Lazy<'static>>> {
        let (params, group_size) = (evaluator.params, self.group_size(evaluator.params));
        // By output: the sums that wait for their giant steps, and the total of those that do not.
        let mut waiting = vec![BTreeMap::new(); self.output.ciphertexts];
        let mut totals: Sums = vec![None; self.output.ciphertexts];
        for panel in &schedule.panels {
            let by_input = panel.sources.chunk_by(|a, b| a.0 == b.0).collect();
            let babies = threads::try_map_owned(by_input, |own: &[(usize, usize)]| {
                let steps = Vec::from_iter(own.iter().map(|source| source.1 * group_size));
                self.baby_steps(inputs[own[0].0], &steps, limbs, evaluator, factors.extended())
            })?;
            let sources = Vec::from_iter(babies.into_iter().flatten());
            for batch in &panel.batches {
                let earlier =
                    batch.targets.iter().map(|(output, giant)| waiting[*output].remove(giant));
                let add = |sums, round| factors.add(sums, &sources, round);
                let sums = batch.rounds.iter().try_fold(earlier.collect(), add)?;
                for (&(output, giant), sum) in batch.targets.iter().zip(sums) {
                    waiting[output].extend(sum.map(|sum| (giant, sum)));
                }
                let closing = batch.closing.iter().map(|&(output, complete)| {
                    (output, complete, std::mem::take(&mut waiting[output]), totals[output].take())
                });
                let close = |(output, complete, sums, total): (usize, bool, _, _)| {
                    let sum = self.giant_steps(sums, &schedule.giants[output], evaluator)?;
                    let total = plus(total, sum, params)?.map(|total| match complete {
                        true => fold(total, self.last_steps(schedule, params), evaluator),
                        false => Ok(total),
                    });
                    Ok((output, total.transpose()?))
                };
                for (output, total) in threads::try_map_owned(closing.collect(), close)? {
                    totals[output] = total;
                }
            }
        }
        let totals: Option<_> = totals.into_iter().collect();
        totals.ok_or_else(|| Error::malformed("an output has no diagonal"))
    }

    /// The folds. After those, adding the conjugate leaves twice the real part of a paired product.
    fn last_steps(&self, schedule: &Schedule, params: &Params) -> Vec<usize> {
        let folds = self.folds().iter().map(|step| step * self.group_size(params));
        folds.chain((schedule.sizes.sharing > 1).then_some(params.degree() / 2)).collect()
    }

    /// The input, folded, and then rotated by each of the ascending `steps`.
    fn baby_steps<'a>(
        &self,
        input: &'a Ciphertext,
        steps: &[usize],
        limbs: usize,
        evaluator: Evaluator,
        extended: bool,
    ) -> Result<Vec<Lazy<'a>>> {
        let params = evaluator.params;
        let folds = self.input_folds().iter().map(|step| step * self.group_size(params));
        let input = fold(Lazy::of(input, limbs), folds, evaluator)?.without_special(params);
        let (still, moving) = steps.split_at(steps.partition_point(|&step| step == 0));
        let mut babies = Vec::new();
        if let Some(&step) = moving.last() {
            let hoisted = evaluator.hoist(input.ciphertext(), limbs, step)?;
            babies = threads::try_map_owned(hoisted.rotations(moving)?, |baby| {
                Ok(if extended { baby } else { baby.without_special(params) }.into_owned())
            })?;
        }
        if !still.is_empty() {
            babies.insert(0, if extended { input.into_extended(params) } else { input });
        }
        Ok(babies)
    }

    /// The total of the sums, each rotated by its giant step. `giants` are all those of the output.
    fn giant_steps(
        &self,
        mut sums: BTreeMap<usize, Lazy<'static>>,
        giants: &[usize],
        evaluator: Evaluator,
    ) -> Result<Option<Lazy<'static>>> {
        let (params, group_size) = (evaluator.params, self.group_size(evaluator.params));
        let rotate = |sum, step: usize| evaluator.rotate(sum, step * group_size);
        if !self.chained {
            let sums = Vec::from_iter(sums);
            let rotated = threads::try_map_owned(sums, |(giant, sum)| rotate(sum, giant))?;
            return rotated.into_iter().try_fold(None, |total, sum| plus(total, Some(sum), params));
        }
        // There are keys only for the hops between neighbours, even if some have no sum here.
        giants.iter().enumerate().try_rfold(None, |total, (index, giant)| {
            threads::checkpoint()?;
            let hop = giant - index.checked_sub(1).map_or(0, |below| giants[below]);
            plus(total, sums.remove(giant), params)?.map(|sum| rotate(sum, hop)).transpose()
        })
    }
}
