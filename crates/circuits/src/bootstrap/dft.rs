//! SlotsToCoeffs and CoeffsToSlots: the homomorphic DFT, on ciphertexts. Each stage is a linear
//! transform by baby steps and giant steps. `stages.rs` plans them.

use std::borrow::Cow;
use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::OnceLock;

use tenfold_base::{Error, Result, threads};
use tenfold_ckks::{Complex, encode_complex};
use tenfold_ring::Poly;
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy, Params};

use super::stages::Stage;

/// A sum, and how many primes its pending ModDown must drop.
pub(super) type Pending = (Lazy<'static>, usize);

pub(super) struct Dft {
    /// Each with its diagonals, in the order of their offsets.
    stages: Vec<(Stage, OnceLock<Vec<Poly>>)>,
}

impl Stage {
    /// Slot `k` is the value at `z^(3^k)`, where `z` has four times the period as its order. So
    /// a stage takes its column `c` to row `k` with the weight `z^(3^k * reverse(c))`.
    fn plaintexts(&self, factor: f64, params: &Params) -> Result<Vec<Poly>> {
        let (period, order) = (self.period(), 4 * self.period());
        let roots = Vec::from_iter((0..order).map(|k| Complex::cis(TAU * k as f64 / order as f64)));
        let powers = std::iter::successors(Some(1), |power| Some(power * 3 % order));
        let powers = Vec::from_iter(powers.take(period));
        let weight = |row: usize, column: usize| {
            let reversed =
                (column / self.stride).reverse_bits() >> (usize::BITS - self.radix.ilog2());
            roots[powers[row] * reversed % order]
        };
        let (offsets, basis) = (self.offsets(), params.extended(self.limbs));
        threads::try_map(offsets.len(), |index| {
            let (offset, stride) = (offsets.start + index as isize, self.stride as isize);
            // The giant step comes after the product, so the diagonal is shifted against it.
            let giant = offset - offset.rem_euclid(self.babies as isize);
            let slot = |slot: isize| {
                let row = (slot - giant * stride).rem_euclid(period as isize);
                let (row, column) = (row as usize, (row + offset * stride) as usize);
                match (self.wraps || column < period, self.adjoint) {
                    (false, _) => Complex::ZERO,
                    (true, false) => weight(row, column % period),
                    (true, true) => weight(column % period, row).conj(),
                }
            };
            let slots = Vec::from_iter((0..period as isize).map(slot));
            Ok(encode_complex(&slots, self.scale * factor, basis)?.evaluate_short(basis))
        })
    }

    fn apply(
        &self,
        input: &Ciphertext,
        plaintexts: &[Poly],
        evaluator: Evaluator,
    ) -> Result<Lazy<'static>> {
        let (params, babies) = (evaluator.params, self.babies as isize);
        let group = |giant: isize| {
            let own =
                self.offsets().zip(plaintexts).filter(|term| term.0.div_euclid(babies) == giant);
            Vec::from_iter(own.map(|(offset, plain)| (offset.rem_euclid(babies) as usize, plain)))
        };
        let (steps, groups) =
            (Vec::from_iter(self.baby_steps()), Vec::from_iter(self.giants().map(group)));
        let mut rightward =
            evaluator.hoist(input, self.limbs, self.stride)?.weighted_sums(&steps, &groups)?;
        let mut leftward = rightward.split_off(self.giants().start.unsigned_abs());
        leftward.reverse();

        // Horner's rule from each end, so that all giant steps share two keys.
        let [left, right] = self.hops(params.degree() / 2);
        let gather = |sums: Vec<Lazy<'static>>, hop: usize| {
            let mut sums = sums.into_iter();
            let farthest = sums.next().ok_or_else(|| Error::malformed("a sum is empty"))?;
            sums.try_fold(farthest, |sum, next| {
                threads::checkpoint()?;
                evaluator.rotate_into(&sum, hop, &next)
            })
        };
        rightward.push(gather(leftward, left)?);
        gather(rightward, right)
    }
}

impl Dft {
    pub fn new(stages: Vec<Stage>) -> Self {
        Self { stages: stages.into_iter().map(|stage| (stage, OnceLock::new())).collect() }
    }

    pub fn len(&self) -> usize {
        self.stages.len()
    }

    /// One stage, times `factor`. With a factor other than 1, its weights are encoded afresh. That
    /// is cheap for the first stage of SlotsToCoeffs, which has the shortest plaintexts.
    pub fn stage(
        &self,
        index: usize,
        input: &Ciphertext,
        factor: f64,
        evaluator: Evaluator,
    ) -> Result<Pending> {
        let (params, (stage, cache)) = (evaluator.params, &self.stages[index]);
        let plaintexts = match cache.get() {
            _ if factor != 1.0 => Cow::Owned(stage.plaintexts(factor, params)?),
            Some(cached) => Cow::Borrowed(cached),
            None => {
                // Made outside the cell, which a fork could otherwise leave locked for good.
                let made = stage.plaintexts(1.0, params)?;
                Cow::Borrowed(cache.get_or_init(|| made))
            }
        };
        Ok((stage.apply(input, &plaintexts, evaluator)?, stage.drop))
    }

    /// These stages in turn, and then the last one's ModDown.
    pub fn stages(
        &self,
        mut indices: Range<usize>,
        input: Pending,
        evaluator: Evaluator,
    ) -> Result<Ciphertext> {
        let finish = |(sum, drop): Pending| sum.mod_down(drop, evaluator.params);
        indices.try_fold(finish(input), |own, index| {
            self.stage(index, &own, 1.0, evaluator).map(finish)
        })
    }
}
