//! Sums of products of two encrypted tensors.

use tenfold_base::{Error, Result};
use tenfold_bfv::{Encoder, Multiplier, Noise, switch_down, switch_up};
use tenfold_circuits::product::{Arithmetic, Level, Levels, ProductPlan, Selection};
use tenfold_ring::{Coefficients, Poly, Prime};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy};

use super::{ExactContext, ExactVector};
use crate::PlacedProduct;
use crate::memory::reserve_vector;
use crate::products::keys;

/// The arithmetic of one plaintext modulus. Products are taken on `limbs` limbs.
struct Modular<'a> {
    encoder: &'a Encoder,
    multiplier: &'a Multiplier,
    limbs: usize,
}

impl Arithmetic for Modular<'_> {
    type Sum = Ciphertext;

    fn mask(&self, _: usize, slots: &[bool], basis: &[Prime]) -> Result<Poly<Coefficients>> {
        let values = Vec::from_iter(slots.iter().map(|&one| u64::from(one)));
        Ok(self.encoder.lift(&self.encoder.encode(&values, slots.len()), basis))
    }

    fn multiply(
        &self,
        sum: Option<Ciphertext>,
        pairs: &[(&Ciphertext, &Ciphertext)],
        _: usize,
        Evaluator { params, keys }: Evaluator,
    ) -> Result<Ciphertext> {
        let lower = |&(a, b)| [a, b].map(|operand| switch_down(operand, self.limbs, params));
        let lowered = Vec::from_iter(pairs.iter().map(lower));
        let pairs = Vec::from_iter(lowered.iter().map(|[a, b]| (&**a, &**b)));
        let products =
            self.multiplier.sum_products(&pairs, self.encoder.modulus().value(), keys)?;
        match sum {
            Some(sum) => sum.add(&products, params),
            None => Ok(products),
        }
    }

    fn relinearise(&self, sum: Ciphertext, evaluator: Evaluator) -> Result<Lazy<'static>> {
        Ok(switch_up(sum, evaluator.params).into())
    }
}

impl ExactContext {
    fn selected(&self, noise: Noise, selection: &Selection) -> Noise {
        let model = &self.model;
        if selection.is_free() {
            return if selection.has_baby_steps() { noise + model.rotation() } else { noise };
        }
        let terms = selection.most(|diagonals, summed| diagonals * summed).max(1.0);
        (model.diagonals(noise, 1, selection.mask_period()) + model.rotation()) * Noise::of(terms)
    }

    /// The limbs for a plan's products, and the noise of its result.
    fn outcome(&self, plan: &ProductPlan, operands: [Noise; 2]) -> (usize, Noise) {
        let [left, right] = [0, 1].map(|k| self.selected(operands[k], &plan.operands()[k]));
        let (limbs, term) =
            self.level_for(|model, added| model.product(left + added, right + added));
        let total = term * Noise::of(plan.terms_in_slot().max(1) as f64)
            + self.model.rotation() * Noise::of(plan.switches_in_slot() as f64);
        (limbs, plan.placement().map_or(total, |placement| self.selected(total, placement)))
    }
}

impl ExactVector {
    /// A matrix product or its like. It takes one of the depth, and the room of a plain product.
    pub fn product(&self, other: &Self, placed: PlacedProduct) -> Result<Self> {
        let (context, params, size) = (&self.context, self.context.params(), placed.result.size());
        let (other, count) = (other.in_context(context)?, context.layout(size)?.ciphertexts);
        let depth = self.depth.min(other.depth).checked_sub(1).ok_or_else(|| {
            let (has, needs) = (context.settings.depth(), context.settings.depth() + 1);
            Error::ExactDepthExceeded { needs, has }
        })?;
        let (left, right) = (self.gathered()?, other.gathered()?);
        let outcome = |plan: &ProductPlan| context.outcome(plan, [left.noise, right.noise]);
        let plan = placed
            .plan([left.size, right.size], &context.keyring, |own| outcome(own).1.room() > 0.0)?;
        let (limbs, noise) = outcome(&plan);
        let mut result = left.successor("product", noise, left.decimals + right.decimals)?;
        result.checks.join(&right.checks);

        reserve_vector((left.memory() / left.layout().ciphertexts).saturating_mul(count))?;
        let keys = keys(&plan, params.limbs(), &context.keyring)?;
        let level = Level { limbs: params.limbs(), drop: 0 };
        let (levels, mut ciphertexts) =
            (Levels { selections: [level; 3], product: level }, Vec::new());
        for (k, encoder) in context.encoders.iter().enumerate() {
            let inputs = [left, right].map(|operand| Vec::from_iter(operand.under(k)));
            let arithmetic = Modular { encoder, multiplier: &context.multiplier, limbs };
            let evaluator = Evaluator { params, keys: &keys };
            ciphertexts.extend(plan.run(
                [&inputs[0], &inputs[1]],
                levels,
                evaluator,
                &arithmetic,
            )?);
        }
        Ok(Self { size, depth, ciphertexts: ciphertexts.into(), ..result })
    }
}
