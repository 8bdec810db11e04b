//! Running a plan on ciphertexts of either scheme.

use tenfold_base::{Result, ensure, threads};
use tenfold_ring::{Coefficients, Limb, Poly, Prime};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy, Quadratic};

use super::rotations::Rotator;
use super::select::{Held, Maker};
use super::{Pair, ProductPlan};

/// The limbs that a part of the plan reads, and how many of them it then rescales by.
#[derive(Clone, Copy)]
pub struct Level {
    pub limbs: usize,
    pub drop: usize,
}

/// Where in the chain each part of a plan runs. Each must leave the limbs that the next reads.
#[derive(Clone, Copy)]
pub struct Levels {
    /// Of the two operands' selections, then of the placement.
    pub selections: [Level; 3],
    pub product: Level,
}

/// What differs between the schemes.
pub trait Arithmetic: Sync {
    /// A sum of products.
    type Sum: Send;

    /// One period of a mask of the selection of this number, as in [`Levels`].
    fn mask(&self, selection: usize, slots: &[bool], basis: &[Prime])
    -> Result<Poly<Coefficients>>;

    /// Adds one product or more to `sum`.
    fn multiply(
        &self,
        sum: Option<Self::Sum>,
        pairs: &[(&Ciphertext, &Ciphertext)],
        limbs: usize,
        evaluator: Evaluator,
    ) -> Result<Self::Sum>;

    fn relinearise(&self, sum: Self::Sum, evaluator: Evaluator) -> Result<Lazy<'static>>;
}

/// The arithmetic of CKKS.
pub struct Approximate {
    /// That of each selection's masks.
    pub scales: [f64; 3],
    /// How many vectors are interleaved in the slots.
    pub group_size: usize,
}

impl Arithmetic for Approximate {
    type Sum = Quadratic;

    fn mask(
        &self,
        selection: usize,
        slots: &[bool],
        basis: &[Prime],
    ) -> Result<Poly<Coefficients>> {
        let repeats = if slots.len() == 1 { 1 } else { self.group_size };
        let values = slots.iter().flat_map(|&one| std::iter::repeat_n(f64::from(one), repeats));
        tenfold_ckks::encode(
            &Vec::from_iter(values),
            slots.len() * repeats,
            self.scales[selection],
            basis,
        )
    }

    fn multiply(
        &self,
        sum: Option<Quadratic>,
        pairs: &[(&Ciphertext, &Ciphertext)],
        limbs: usize,
        evaluator: Evaluator,
    ) -> Result<Quadratic> {
        let mut products = Quadratic::sum(pairs, limbs, evaluator.params)?;
        for (part, earlier) in products.parts.iter_mut().zip(sum.iter().flat_map(|sum| &sum.parts))
        {
            part.add_assign(earlier, evaluator.params.basis(limbs));
        }
        Ok(products)
    }

    fn relinearise(&self, sum: Quadratic, evaluator: Evaluator) -> Result<Lazy<'static>> {
        evaluator.relinearise(&sum)
    }
}

/// For a ciphertext of the result that no term reaches.
pub(super) fn zero(evaluator: Evaluator, limbs: usize) -> Ciphertext {
    let part = || Poly::new((0..limbs).map(|_| Limb::zero(evaluator.params.degree())).collect());
    Ciphertext { key: evaluator.keys.id(), parts: [part(), part()] }
}

impl ProductPlan {
    /// The ciphertexts of the result. The evaluator's ring may be larger than the plan's, and then
    /// has vectors interleaved in its slots.
    pub fn run<A: Arithmetic>(
        &self,
        operands: [&[&Ciphertext]; 2],
        levels: Levels,
        evaluator: Evaluator,
        arithmetic: &A,
    ) -> Result<Vec<Ciphertext>> {
        for (inputs, selection) in operands.iter().zip(&self.operands) {
            let (left, right) = (inputs.len(), selection.input.ciphertexts);
            ensure!(left == right, SizesDiffer { left, right });
            inputs.iter().try_for_each(|input| evaluator.keys.id().check(input.key))?;
        }
        let rotator = Rotator { evaluator, columns: self.columns };
        let mut by_total = Vec::from_iter((0..self.totals.ciphertexts).map(|_| Vec::new()));
        for (sum, &(total, giant)) in
            self.sums(operands, levels, rotator, arithmetic)?.into_iter().zip(&self.sums)
        {
            by_total[total].extend(sum.map(|sum| (giant, sum)));
        }
        let Level { limbs, drop } = levels.product;
        let totals = threads::try_map_owned(by_total, |mut sums| {
            sums.sort_by_key(|sum| std::cmp::Reverse(sum.0));
            let join = |earlier, (giant, sum)| {
                rotator.join(earlier, (giant, arithmetic.relinearise(sum, evaluator)?)).map(Some)
            };
            let Some((giant, sum)) = sums.into_iter().try_fold(None, join)? else {
                return Ok(zero(evaluator, limbs - drop));
            };
            Ok(rotator
                .sum(rotator.rotate(sum, giant)?, self.fold)?
                .mod_down(drop, evaluator.params))
        })?;
        let Some(placement) = &self.placement else { return Ok(totals) };
        let inputs = Vec::from_iter(&totals);
        let mut maker =
            Maker::new((2, placement), &inputs, levels.selections[2], rotator, arithmetic);
        maker.take_baby_steps(&placement.batches[0])?;
        maker.masked(&placement.batches[0])
    }

    /// Does the rounds. A batch is made for the first that reads it, and dropped after the last.
    fn sums<A: Arithmetic>(
        &self,
        operands: [&[&Ciphertext]; 2],
        levels: Levels,
        rotator: Rotator,
        arithmetic: &A,
    ) -> Result<Vec<Option<A::Sum>>> {
        let mut makers = [0, 1].map(|side| {
            let (selection, level) = ((side, &self.operands[side]), levels.selections[side]);
            Maker::new(selection, operands[side], level, rotator, arithmetic)
        });
        let last = [0, 1].map(|side| self.last_rounds(side));
        let mut held = last.each_ref().map(|last| vec![Vec::<Held>::new(); last.len()]);
        let mut sums = Vec::from_iter(self.sums.iter().map(|_| None));
        for (at, round) in self.rounds.iter().enumerate() {
            threads::checkpoint()?;
            for (side, batch) in round.batches.into_iter().enumerate() {
                if held[side][batch].is_empty() {
                    held[side][batch] = makers[side].batch(&self.operands[side].batches[batch])?;
                }
            }
            let piece = |side: usize, pair: &Pair| {
                held[side][round.batches[side]][pair.pieces[side] as usize].ciphertext()
            };
            let work = round.pairs.chunk_by(|a, b| a.sum == b.sum);
            let work = Vec::from_iter(work.map(|own| (own, sums[own[0].sum as usize].take())));
            let done = threads::try_map_owned(work, |(own, sum)| {
                let pairs = Vec::from_iter(own.iter().map(|pair| (piece(0, pair), piece(1, pair))));
                let sum =
                    arithmetic.multiply(sum, &pairs, levels.product.limbs, rotator.evaluator)?;
                Ok((own[0].sum as usize, sum))
            })?;
            done.into_iter().for_each(|(number, sum)| sums[number] = Some(sum));
            for (side, batch) in round.batches.into_iter().enumerate() {
                if last[side][batch] == at {
                    held[side][batch].clear();
                }
            }
        }
        Ok(sums)
    }
}
