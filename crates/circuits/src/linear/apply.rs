//! Running a plan on ciphertexts: hoisted baby steps, sums of products, giant steps and folds.

use std::collections::{BTreeMap, BTreeSet};

use tenfold_base::{Error, Result, threads};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy};

use super::{Diagonal, LinearPlan, Weight};

/// Products that are summed in one pass. It bounds the plaintexts that are held at a time.
const TERMS_AT_ONCE: usize = 256;
/// Short sums are taken together, up to this many terms times the ring degree.
const WORDS_AT_ONCE: usize = 1 << 21;

/// Numbered diagonals, each with its rotated input.
pub(super) type Terms<'a, 'w> = &'a [(usize, &'a Lazy<'w>)];

/// The diagonals of a plan, in the form in which they meet its rotated inputs.
pub(super) trait Factors: Sync {
    fn prepare<'w>(&self, baby: Lazy<'w>) -> Lazy<'w>;

    /// For each group, the sum of its products.
    fn sums(&self, groups: &[Terms]) -> Result<Vec<Lazy<'static>>>;
}

impl<W: Weight> LinearPlan<W> {
    /// How many vectors are interleaved in the slots. A plan made for a smaller ring applies to
    /// each of them, if its steps are multiplied by this.
    fn group_size(&self, evaluator: Evaluator) -> usize {
        evaluator.params.degree() / 2 / self.columns
    }

    /// Each input that it reads after the input's folds, if there are any.
    fn fold_inputs(
        &self,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
    ) -> Result<BTreeMap<usize, Ciphertext>> {
        let read = self.diagonals.chunk_by(|a, b| a.input == b.input).map(|same| same[0].input);
        let read = if self.input_folds.is_empty() { Vec::new() } else { read.collect() };
        let folded = threads::try_map_owned(read, |input| {
            let fold = |sum, step| evaluator.rotate_and_add(sum, step * self.group_size(evaluator));
            let sum = self.input_folds.iter().try_fold(Lazy::of(inputs[input], limbs), fold)?;
            Ok((input, sum.mod_down(0, evaluator.params)))
        })?;
        Ok(folded.into_iter().collect())
    }

    pub(super) fn run(
        &self,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        factors: &impl Factors,
    ) -> Result<Vec<Lazy<'static>>> {
        let folded = self.fold_inputs(inputs, limbs, evaluator)?;
        let inputs = inputs.iter().enumerate().map(|(i, &input)| folded.get(&i).unwrap_or(input));
        let inputs = &Vec::from_iter(inputs);
        let mut last_input = vec![0; self.output.ciphertexts];
        self.diagonals.iter().for_each(|diagonal| last_input[diagonal.output] = diagonal.input);
        // With baby steps, inputs are taken in turn, so that only one's are held at a time, and an
        // output is finished as soon as its last input has been.
        let in_turn = self.has_baby_steps();
        let mut sums: BTreeMap<usize, BTreeMap<usize, Lazy>> = BTreeMap::new();
        let mut finished = BTreeMap::new();
        let mut first = 0;
        for block in self.diagonals.chunk_by(|a, b| !in_turn || a.input == b.input) {
            let numbers = first..first + block.len();
            first = numbers.end;
            for (diagonal, sum) in self.inner_sums(numbers, inputs, limbs, evaluator, factors)? {
                let pending = sums.entry(diagonal.output).or_default();
                let sum = match pending.remove(&diagonal.giant) {
                    Some(earlier) => earlier.add(sum, evaluator.params)?,
                    None => sum,
                };
                pending.insert(diagonal.giant, sum);
            }
            let input = block[block.len() - 1].input;
            let (ready, waiting) = sums.into_iter().partition(|sum| last_input[sum.0] <= input);
            sums = waiting;
            finished.extend(threads::try_map_owned(Vec::from_iter(ready), |(output, sums)| {
                Ok((output, self.finish(sums, evaluator)?))
            })?);
        }
        Ok(finished.into_values().collect())
    }

    /// The inner sums of the diagonals `numbers`: one for each output and giant step, beside a
    /// diagonal that says which. If the diagonals have baby steps, they must share one input.
    fn inner_sums(
        &self,
        numbers: std::ops::Range<usize>,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        factors: &impl Factors,
    ) -> Result<Vec<(&Diagonal, Lazy<'static>)>> {
        let group_size = self.group_size(evaluator);
        let source = |number: usize| (self.diagonals[number].input, self.diagonals[number].baby);
        let sources = Vec::from_iter(numbers.clone().map(source).collect::<BTreeSet<_>>());
        let hoisted = sources.last().filter(|source| source.1 != 0);
        let hoisted = hoisted
            .map(|&(input, step)| evaluator.hoist(inputs[input], limbs, step * group_size))
            .transpose()?;
        let babies = match &hoisted {
            Some(hoisted) => {
                let steps = Vec::from_iter(sources.iter().map(|source| source.1 * group_size));
                threads::try_map_owned(
                    hoisted.rotations(&steps)?,
                    |baby| Ok(factors.prepare(baby)),
                )?
            }
            None => sources.iter().map(|source| Lazy::of(inputs[source.0], limbs)).collect(),
        };
        let baby = |number| &babies[sources.partition_point(|&other| other < source(number))];
        let mut terms: Vec<_> = numbers.map(|number| (number, baby(number))).collect();
        let target = |&(number, _): &(usize, &Lazy)| {
            (self.diagonals[number].output, self.diagonals[number].giant)
        };
        terms.sort_by_key(target);
        let groups = terms.chunk_by(|a, b| target(a) == target(b));
        let groups = Vec::from_iter(groups);
        let longest = groups.iter().map(|group| group.len()).max().unwrap_or(1);
        let together = (WORDS_AT_ONCE / evaluator.params.degree()).min(TERMS_AT_ONCE) / longest;
        let sums = threads::try_map_owned(groups.chunks(together.max(1)).collect(), |batch| {
            if longest <= TERMS_AT_ONCE {
                return factors.sums(batch);
            }
            let sum = |part| factors.sums(&[part]).map(|mut sums| sums.swap_remove(0));
            let mut parts = batch[0].chunks(TERMS_AT_ONCE).map(sum);
            let first = parts.next().ok_or_else(|| Error::malformed("a sum is empty"))??;
            Ok(vec![parts.try_fold(first, |sum, part| sum.add(part?, evaluator.params))?])
        })?;
        let diagonals = groups.iter().map(|group| &self.diagonals[group[0].0]);
        Ok(diagonals.zip(sums.into_iter().flatten()).collect())
    }

    /// Giant steps, then folds.
    fn finish(
        &self,
        sums: BTreeMap<usize, Lazy<'static>>,
        evaluator: Evaluator,
    ) -> Result<Lazy<'static>> {
        let group_size = self.group_size(evaluator);
        let (mut sums, params) = (Vec::from_iter(sums), evaluator.params);
        if !self.chained {
            sums = threads::try_map_owned(sums, |(giant, sum)| {
                Ok((0, evaluator.rotate(sum, giant * group_size)?))
            })?;
        }
        let last = sums.pop().ok_or_else(|| Error::malformed("an output has no diagonal"))?;
        let (giant, sum) =
            sums.into_iter().try_rfold(last, |(from, sum), (to, next)| -> Result<_> {
                threads::checkpoint()?;
                Ok((to, evaluator.rotate(sum, (from - to) * group_size)?.add(next, params)?))
            })?;
        let sum = evaluator.rotate(sum, giant * group_size)?;
        self.folds.iter().try_fold(sum, |sum, step| {
            threads::checkpoint()?;
            evaluator.rotate_and_add(sum, step * group_size)
        })
    }
}
