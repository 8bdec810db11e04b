//! Sums of products of two encrypted tensors.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::{Result, ensure};
use tenfold_circuits::product::{Approximate, Level, Levels, ProductPlan, Selection};
use tenfold_rlwe::Evaluator;

use super::noise::{FLOAT_ERROR, encoding_error};
use super::{Bounds, Interval, RealContext, RealVector};
use crate::products::keys;
use crate::{PlacedProduct, check_size};

/// An operand, and what its pieces are like when they meet the other's.
struct Factor<'a> {
    vector: Cow<'a, RealVector>,
    /// That of its masks, if it has any.
    mask_scale: f64,
    scale: f64,
    bounds: Bounds,
}

impl RealContext {
    /// The bounds of values at this scale, once they have taken a selection's baby steps.
    fn after_baby_steps(&self, bounds: Bounds, scale: f64, selection: &Selection) -> Bounds {
        let noise = if selection.has_baby_steps() { self.noise.rotation / scale } else { 0.0 };
        bounds.with_errors(noise, 0.0)
    }

    /// The noise that a selection's further rotations and its rescale add. Its masked values have
    /// the first of these scales, and its results the second.
    fn selection_noise(&self, selection: &Selection, [masked, rescaled]: [f64; 2]) -> f64 {
        let rotations = selection.most(|diagonals, summed| diagonals * summed);
        self.noise.rescale / rescaled + self.noise.rotation * rotations / masked
    }
}

impl<'a> Factor<'a> {
    fn unmasked(vector: Cow<'a, RealVector>, selection: &Selection) -> Self {
        let bounds = vector.context.after_baby_steps(vector.bounds, vector.scale, selection);
        Self { mask_scale: 1.0, scale: vector.scale, bounds, vector }
    }

    /// With pieces of this scale, at this level.
    fn masked(x: &'a RealVector, selection: &Selection, level: usize, scale: f64) -> Result<Self> {
        let context = &x.context;
        let mask_scale = scale * context.divisor(level + 1)? / x.scale;
        // The errors in one mask's slots are independent. Those of two masks may not be.
        let each = encoding_error(selection.mask_period()) / mask_scale;
        let rounding = each * selection.most(|diagonals, summed| diagonals * summed.sqrt());
        let vector = x.fit_for(1.0, each)?;
        let rotated = context.after_baby_steps(vector.bounds, x.scale, selection);
        let noise = context.selection_noise(selection, [x.scale * mask_scale, scale]);
        let bounds = rotated.with_rounding(rotated, rounding + FLOAT_ERROR).with_errors(noise, 0.0);
        Ok(Self { vector, mask_scale, scale, bounds })
    }

    /// Both operands for products at `level`, and the scale of those once they are rescaled.
    ///
    /// A masked operand takes whatever scale brings the product to its level's. The other then has
    /// no need of a rescale, however many levels it is above.
    fn both(
        operands: [&'a RealVector; 2],
        plan: &ProductPlan,
        level: usize,
    ) -> Result<([Self; 2], f64)> {
        let ([left, right], context) = (plan.operands(), &operands[0].context);
        if left.is_free() && right.is_free() {
            let ([a, b], scale) = operands[0].factors(operands[1], level)?;
            return Ok((
                [Self::unmasked(Cow::Owned(a), left), Self::unmasked(Cow::Owned(b), right)],
                scale,
            ));
        }
        let (first, scale) = (usize::from(right.is_free()), context.scale(level - 1));
        let [selection, other] = [first, 1 - first].map(|side| &plan.operands()[side]);
        let given = match selection.is_free() {
            true => Self::unmasked(operands[first].as_factor()?, selection),
            false => Self::masked(operands[first], selection, level, context.scale(level))?,
        };
        let wanted = scale * context.divisor(level)? / given.scale;
        let mut factors = [given, Self::masked(operands[1 - first], other, level, wanted)?];
        factors.rotate_left(first);
        Ok((factors, scale))
    }
}

impl RealVector {
    /// A matrix product or its like. It takes two levels, or one if neither operand needs a mask.
    pub fn product(&self, other: &Self, placed: PlacedProduct) -> Result<Self> {
        let (context, params, size) = (&self.context, self.context.params(), placed.result.size());
        context.check_same(&other.context)?;
        check_size(size, context.limbs(0), context.keyring())?;
        let bootstraps = context.keyring().bootstrapper.is_some();
        let has = [self, other].map(|x| if bootstraps { context.depth() } else { x.level });
        let lacks = |plan: &ProductPlan| {
            let [left, right] = plan.levels();
            left.saturating_sub(has[0]).max(right.saturating_sub(has[1]))
        };
        let plan =
            placed.plan([self.size, other.size], context.keyring(), |own| lacks(own) == 0)?;
        let (needs, has) = (context.depth() + lacks(&plan), context.depth());
        let (operation, converted) =
            ("matrix product", self.is_converted() || other.is_converted());
        ensure!(needs == has || !converted, LevelSpentOnLayout { operation, needs, has });
        ensure!(needs == has, OutOfLevels { operation, needs, has });

        let [left, right] = [self, other].map(|x| x.in_context(context));
        let (left, right) = (left?, right?);
        let (left, right) =
            (left.with_depth(plan.levels()[0])?, right.with_depth(plan.levels()[1])?);
        let masks = plan.operands().each_ref().map(|own| usize::from(!own.is_free()));
        let level = (left.level - masks[0]).min(right.level - masks[1]);
        let (factors, mut scale) = Factor::both([&left, &right], &plan, level)?;

        let is_square = Arc::ptr_eq(&self.ciphertexts, &other.ciphertexts)
            && placed.operands[0] == placed.operands[1]
            && placed.product.operands[0] == placed.product.operands[1];
        let [a, b] = factors.each_ref().map(|factor| factor.bounds);
        let term = a.times(b, is_square, context.settings().bound);
        let terms = placed.product.terms() as f64;
        // A term of the padding is zero, and has only its factors' errors.
        let padding = (plan.terms() as f64 - terms).max(0.0);
        let error_of = |bounds: Bounds| bounds.mapped(1.0, Interval::around_zero(bounds.error));
        let zero = |bounds: Bounds| error_of(bounds).narrowed(Interval::around_zero(bounds.error));
        let padded = match plan.placement() {
            Some(_) => zero(term),
            None => zero(a).times(zero(b), false, f64::INFINITY),
        };
        let range = term.range.hull(Interval::around_zero(term.error)).scaled(terms);
        let mut bounds = term.mapped(terms, range).plus(padded.scaled(padding));
        let switches =
            (context.noise.product + context.noise.rotation) * plan.switches_in_slot() as f64;
        let noise =
            context.noise.rescale / scale + switches / (factors[0].scale * factors[1].scale);

        let mut scales = [factors[0].mask_scale, factors[1].mask_scale, 1.0];
        if let Some(placement) = plan.placement() {
            let placed_scale = context.scale(level - 2);
            scales[2] = placed_scale * context.divisor(level - 1)? / scale;
            // A mask's rounding lets a little of every slot through, and those of no use hold
            // products of any two values, which need not be within the bound.
            let any = a.times(b, false, f64::INFINITY).scaled(plan.terms_in_slot() as f64);
            let each = encoding_error(placement.mask_period()) / scales[2];
            let rounding = each * placement.most(|diagonals, summed| diagonals * summed);
            let in_slot = Bounds::exact(Interval::ZERO).with_errors(noise, 0.0);
            let in_slot = context.after_baby_steps(in_slot, scale, placement);
            let noise = context.selection_noise(placement, [scale * scales[2], placed_scale]);
            bounds = bounds.plus(in_slot.scaled(plan.addends() as f64)).with_errors(noise, 0.0);
            (bounds, scale) = (
                bounds.with_rounding(any, rounding).with_rounding(bounds, FLOAT_ERROR),
                placed_scale,
            );
        } else {
            bounds = bounds.with_errors(noise, 0.0);
        }

        let at = |level: usize| Level { limbs: context.limbs(level), drop: context.step() };
        let selections = [level + masks[0], level + masks[1], level - 1].map(at);
        let limbs = selections[0].limbs.max(selections[1].limbs);
        let keys = keys(&plan, limbs, context.keyring())?;
        let inputs = factors.each_ref().map(|factor| Vec::from_iter(factor.vector.ciphertexts()));
        let (levels, evaluator) =
            (Levels { selections, product: at(level) }, Evaluator { params, keys: &keys });
        let arithmetic = Approximate { scales, group_size: 1 };
        let results = plan.run([&inputs[0], &inputs[1]], levels, evaluator, &arithmetic)?;
        let mut result =
            Self::derive(&[&factors[0].vector, &factors[1].vector], size, scale, bounds, results)?;
        result.marks.moved *= 2;
        Ok(result)
    }
}
