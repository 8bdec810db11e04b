//! Large matrices that a model holds, and stores, only as their plaintexts.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::memory::sum;
use tenfold_base::{Result, ensure};
use tenfold_circuits::linear::{Budget, EncodedWeights, Form, LinearPlan, RealEncoder};

use crate::model::Weights;
use crate::{Model, Operation, Program, Step, Sum};

/// Below this, a step's plaintexts take too little beside its weights to matter.
const LEAST_BYTES: usize = 128 << 20;
/// Plaintexts replace weights only if they take at most this many times as much.
const MAX_GROWTH: usize = 4;

/// By step and term, the slots of every diagonal.
pub(crate) type Decoded = BTreeMap<(usize, usize), Vec<f64>>;

/// One matrix of an encoded step.
struct Matrix<'a> {
    step: usize,
    term: usize,
    plan: &'a LinearPlan,
    limbs: usize,
    scale: f64,
}

impl Step {
    /// The step with only the structure of its matrices.
    pub(crate) fn without_weights(&self) -> Self {
        let Operation::Affine(sum) = &self.operation else { return self.clone() };
        let terms = sum.terms.iter().map(|(i, plan)| (*i, Arc::new(plan.without_weights())));
        let sum = Sum { terms: terms.collect(), bias: sum.bias.clone(), ..*sum };
        Self { operation: Operation::Affine(sum), label: self.label.clone(), ..*self }
    }
}

impl Program {
    /// Marks the steps whose matrices are large and dense, so that a model of this program holds
    /// their plaintexts in place of their weights.
    pub fn with_large_steps_encoded(mut self) -> Self {
        let gains = |&index: &usize| {
            let Step { operation, limbs, .. } = &self.steps[index];
            let each =
                |plan: &Arc<LinearPlan>| plan.encoded_bytes(Form::Real, *limbs, &self.params);
            let weights = sum(operation.plans().map(|plan| plan.bytes()));
            let allowed = LEAST_BYTES..=weights.saturating_mul(MAX_GROWTH);
            !allowed.is_empty()
                && self.is_encodable(index)
                && allowed.contains(&sum(operation.plans().map(each)))
        };
        self.header.encoded =
            (0..self.steps.len()).filter(gains).map(|index| index as u32).collect();
        self
    }

    fn is_encodable(&self, index: usize) -> bool {
        let Some(Step { operation: Operation::Affine(sum), .. }) = self.steps.get(index) else {
            return false;
        };
        sum.terms
            .iter()
            .all(|(operand, plan)| self.form(*operand) == Form::Real && plan.is_encodable())
    }

    pub(crate) fn is_encoded(&self, index: usize) -> bool {
        self.header.encoded.binary_search(&(index as u32)).is_ok()
    }

    pub(crate) fn check_encoded(&self) -> Result<()> {
        let encoded = &self.header.encoded;
        ensure!(
            encoded.is_sorted_by(|a, b| a < b)
                && encoded.iter().all(|&index| self.is_encodable(index as usize)),
            malformed,
            "a step cannot be held as plaintexts"
        );
        Ok(())
    }

    fn encoded_matrices(&self) -> Result<Vec<Matrix<'_>>> {
        let mut matrices = Vec::new();
        for step in self.header.encoded.iter().map(|&step| step as usize) {
            let Step { operation: Operation::Affine(sum), limbs, .. } = &self.steps[step] else {
                continue;
            };
            for (term, (operand, plan)) in sum.terms.iter().enumerate() {
                let scale = sum.factor_scale(self.values[*operand].scale, *limbs, &self.params)?;
                matrices.push(Matrix { step, term, plan, limbs: *limbs, scale });
            }
        }
        Ok(matrices)
    }

    /// Empty caches, except for the encoded steps, whose plaintexts `get` gives.
    fn weights(&self, mut get: impl FnMut(&Matrix) -> Result<EncodedWeights>) -> Result<Weights> {
        let budget = Budget::new(self.cache_bytes());
        let empty = |step: &Step| {
            Vec::from_iter(step.operation.plans().map(|plan| EncodedWeights::new(plan, &budget)))
        };
        let mut caches = Vec::from_iter(self.steps.iter().map(empty));
        for matrix in self.encoded_matrices()? {
            caches[matrix.step][matrix.term] = get(&matrix)?;
        }
        Ok(Weights::Plain(caches, budget))
    }

    /// The program without the weights of its encoded steps, and the plaintexts that replace them.
    pub(crate) fn encode_weights(self: Arc<Self>) -> Result<(Arc<Self>, Weights)> {
        let weights = self.weights(|&Matrix { plan, limbs, scale, .. }| {
            plan.encode_all(&RealEncoder { scale, dithers: false }, limbs, &self.params)
        })?;
        if self.header.encoded.is_empty() {
            return Ok((self, weights));
        }
        let bare = |(index, step): (usize, &Step)| match self.is_encoded(index) {
            true => step.without_weights(),
            false => step.clone(),
        };
        let steps = self.steps.iter().enumerate().map(bare).collect();
        Ok((Arc::new(Self::new(self.header.clone(), steps)?), weights))
    }

    pub(crate) fn read_weights(&self, reader: &mut Reader) -> Result<Weights> {
        self.weights(|matrix| matrix.plan.read_encoded(reader, matrix.limbs, &self.params))
    }

    pub(crate) fn write_weights(
        &self,
        caches: &[Vec<EncodedWeights>],
        writer: &mut Writer,
    ) -> Result<()> {
        self.encoded_matrices()?.into_iter().try_for_each(
            |Matrix { step, term, plan, limbs, .. }| {
                plan.write_encoded(&caches[step][term], writer, limbs, &self.params)
            },
        )
    }
}

impl Model {
    /// What the simulator uses in place of the weights that the model no longer has.
    pub(crate) fn decoded(&self) -> Result<Decoded> {
        let Weights::Plain(caches, _) = &self.weights else { return Ok(Decoded::new()) };
        let decode = |Matrix { step, term, plan, limbs, scale }| {
            Ok((
                (step, term),
                plan.decode_all(&caches[step][term], scale, limbs, &self.program.params)?,
            ))
        };
        self.program.encoded_matrices()?.into_iter().map(decode).collect()
    }
}
