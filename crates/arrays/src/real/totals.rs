//! Many inner products in one ciphertext, at about one rotation each and one level in all.
//!
//! The sum of a ciphertext's rotations is a trace: it leaves the sum of the slots in the constant
//! coefficient, and clears the others. Traces that are shifted to different coefficients share their
//! rotations, two by two (Chen, Dai, Kim and Song, ePrint 2020/015).

use tenfold_base::{Error, Result, ensure, threads};
use tenfold_ring::{Poly, to_floats};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy};

use super::{Estimate, RealContext, RealVector};

/// The power of `X` that the rotation by `2^round` negates, and that later rounds leave alone.
fn shift(degree: usize, round: u32) -> usize {
    if round == 0 { degree / 2 } else { degree >> (round + 2) }
}

struct Packer<'a> {
    evaluator: Evaluator<'a>,
    /// `X^shift`, for each round that merges two ciphertexts.
    monomials: Vec<Poly>,
    scale: f64,
}

impl Packer<'_> {
    /// Up to `2^rounds` products, after that many rounds.
    fn pack(&self, pairs: &[[&RealVector; 2]], rounds: u32) -> Result<Ciphertext> {
        let params = self.evaluator.params;
        let Some(round) = rounds.checked_sub(1) else {
            threads::checkpoint()?;
            let product = pairs[0][0].at_level(1)?.multiply(&*pairs[0][1].at_level(1)?)?;
            ensure!(
                product.level == 0 && product.scale == self.scale && product.ciphertexts.len() == 1,
                Shape,
                "a total takes two vectors of one ciphertext each, on their levels' scales."
            );
            return Ok(product.ciphertexts[0].clone());
        };
        let halves = Vec::from_iter(pairs.chunks(1 << round));
        let halves = threads::try_map(halves.len(), |half| self.pack(halves[half], round))?;
        let limbs = halves[0].limbs();
        let own = Lazy::of(&halves[0], limbs);
        let Some(other) = halves.get(1) else {
            return Ok(self.evaluator.rotate_and_add(own, 1 << round)?.mod_down(0, params));
        };
        let terms = [(&self.monomials[round as usize], &Lazy::of(other, limbs))];
        let (shifted, basis) = (Lazy::sum_products(&terms, params), params.basis(limbs));
        let shifted = shifted.ciphertext();
        let difference = halves[0].map(|k, part| part.subtract(&shifted.parts[k], basis));
        let sum = halves[0].add(shifted, params)?;
        let [difference, sum] = [&difference, &sum].map(|term| Lazy::of(term, limbs));
        Ok(self.evaluator.rotate_into(&difference, 1 << round, &sum)?.mod_down(0, params))
    }
}

impl RealVector {
    /// For each pair, the sum over all slots of its product. So a vector that repeats in the slots
    /// counts as often. There may be as many pairs as slots.
    ///
    /// The result holds the sums as coefficients, and nothing else of the operands. It can be
    /// stored, added and multiplied by whole numbers, and [`RealContext::decrypt_totals`] reads it.
    pub fn totals(pairs: &[[&Self; 2]]) -> Result<Self> {
        let context = &pairs.first().ok_or_else(|| Error::malformed("no totals"))?[0].context;
        let (params, slots) = (context.params(), context.keyring().slots());
        ensure!(pairs.len() <= slots, Shape, "a ciphertext holds {slots} totals. Take fewer.");
        pairs.iter().flatten().try_for_each(|vector| context.check_same(&vector.context))?;
        let (limbs, rounds) = (context.limbs(0), slots.ilog2());
        context.keyring().for_products()?;
        let keys = context.keyring().for_rotations((0..rounds).map(|round| 1 << round), limbs)?;
        let monomial = |round| {
            let mut coefficients = vec![0; params.degree()];
            coefficients[shift(params.degree(), round)] = 1;
            Poly::from_signed(&coefficients, 1, params.basis(limbs)).evaluate(params.basis(limbs))
        };
        let monomials = (0..pairs.len().next_power_of_two().ilog2()).map(monomial).collect();
        let (evaluator, scale) = (Evaluator { params, keys: &keys }, context.scale(0));
        let packed = Packer { evaluator, monomials, scale }.pack(pairs, rounds)?;
        // Its slots mean nothing, so no precision is claimed for them.
        let bound = context.settings().bound;
        let estimate = Estimate { magnitude: bound, noise: bound, drift: 0.0 };
        Self::new(context, slots, scale, estimate, vec![packed])
    }
}

impl RealContext {
    /// The first `count` sums of [`RealVector::totals`], each followed by the sum of its imaginary
    /// parts. That should be zero, and so measures the noise.
    pub fn decrypt_totals(&self, totals: &RealVector, count: usize) -> Result<Vec<f64>> {
        self.check_same(&totals.context)?;
        ensure!(count <= self.keyring().slots(), malformed, "there are more totals than slots");
        let plain = self.keyring().secret()?.decrypt(&totals.ciphertexts[0])?;
        let (degree, basis) = (self.params().degree(), self.params().basis(totals.limbs()));
        let coefficients = to_floats(&plain, basis);
        let read = |index: usize| {
            let rounds = (1..self.keyring().slots().ilog2()).filter(|bit| index >> bit & 1 == 1);
            let start: usize = rounds.map(|round| shift(degree, round)).sum();
            let [even, low, odd, high] = [0, 1, 2, 3].map(|k| coefficients[start + k * degree / 4]);
            // An imaginary part is a multiple of X^(N/4) + X^(3N/4), which is a root of -2.
            let (real, twice) = [(even, high + low), (odd, high - low)][index % 2];
            [real, twice / std::f64::consts::SQRT_2].map(|part| part / totals.scale)
        };
        Ok((0..count).flat_map(read).collect())
    }
}
