//! The step that sums products of two values, as a matrix product of two encrypted operands does.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenfold_base::{Result, ensure, proto};
use tenfold_circuits::product::{Approximate, Level, Levels, ProductPlan};
use tenfold_ckks::{Ciphertext, rescaled};
use tenfold_rlwe::{Evaluator, Params};

use crate::step::Value;
use crate::tensors::check_positive;
use crate::{MAX_TENSOR, Step};

/// A value whose pieces are selected on `limbs` limbs, and have `scale` once `drop` are gone.
pub use proto::bilinear::Factor;

/// Each factor is spread over the result's layout and rescaled. The scales of their pieces
/// multiply, and a later step does that rescale.
#[derive(Clone)]
pub struct Bilinear {
    /// The left one, then the right one.
    pub factors: [Factor; 2],
    /// It must be one for a schedule.
    pub plan: Arc<ProductPlan>,
}

impl Bilinear {
    pub(crate) fn operands(&self) -> [usize; 2] {
        self.factors.map(|factor| factor.operand as usize)
    }

    /// For products on `limbs` limbs.
    pub(crate) fn levels(&self, limbs: usize) -> Levels {
        let [left, right] =
            self.factors.map(|own| Level { limbs: own.limbs as usize, drop: own.drop as usize });
        let product = Level { limbs, drop: 0 };
        Levels { selections: [left, right, product], product }
    }

    /// The steps of its rotations, each set with the limbs that they are done on.
    pub(crate) fn rotations(&self, limbs: usize) -> [(BTreeSet<usize>, usize); 3] {
        let selection = |side: usize| {
            (self.plan.operands()[side].rotations(), self.factors[side].limbs as usize)
        };
        [selection(0), selection(1), (self.plan.rotations(), limbs)]
    }

    /// Its operands are known to exist.
    pub(crate) fn result(&self, values: &[Value], step: &Step, params: &Params) -> Result<Value> {
        let layout = self.plan.output();
        for (factor, selection) in self.factors.iter().zip(self.plan.operands()) {
            let (value, limbs) = (values[factor.operand as usize], factor.limbs as usize);
            ensure!(
                value.layout == selection.input()
                    && limbs <= value.limbs
                    && limbs.saturating_sub(factor.drop as usize) >= step.limbs
                    && layout.positions() <= MAX_TENSOR
                    && self.plan.is_scheduled(),
                malformed,
                "the factors of step {:?} do not fit its plan",
                step.label
            );
            check_positive(mask_scale(factor, value.scale, params)?, "a scale")?;
        }
        Ok(Value { layout, limbs: step.limbs, scale: self.scale(), frequency: None })
    }

    fn scale(&self) -> f64 {
        self.factors[0].scale * self.factors[1].scale
    }

    pub(crate) fn run(
        &self,
        values: &[Vec<Ciphertext>],
        limbs: usize,
        group_size: usize,
        evaluator: Evaluator,
    ) -> Result<Vec<Ciphertext>> {
        let operands = self.operands().map(|operand| &values[operand]);
        let mask = |side: usize| {
            mask_scale(&self.factors[side], operands[side][0].scale, evaluator.params)
        };
        let arithmetic = Approximate { scales: [mask(0)?, mask(1)?, 1.0], group_size };
        let inputs = operands.map(|own| Vec::from_iter(own.iter().map(|one| &one.inner)));
        let results =
            self.plan.run([&inputs[0], &inputs[1]], self.levels(limbs), evaluator, &arithmetic)?;
        Ok(results.into_iter().map(|inner| Ciphertext { inner, scale: self.scale() }).collect())
    }
}

/// The scale of the masks that bring an operand of scale `from` to the factor's.
fn mask_scale(factor: &Factor, from: f64, params: &Params) -> Result<f64> {
    Ok(factor.scale / rescaled(1.0, factor.limbs as usize, factor.drop as usize, params)? / from)
}
