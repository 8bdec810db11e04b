//! One operation of a program, and the checks that it fits its operands.

use std::f64::consts::TAU;
use std::sync::Arc;

use tenfold_base::{Error, Result, ensure};
use tenfold_circuits::{FourierSeries, Layout, bootstrap::Bootstrapper, linear::LinearPlan};
use tenfold_ckks::rescaled;
use tenfold_rlwe::Params;

use crate::tensors::check_positive;
use crate::{Bias, Bilinear, Grouping, MAX_TENSOR};

pub(crate) fn no_recipe() -> Error {
    Error::malformed("a model bootstraps, and does not say how")
}

/// Operands are numbers of values: the inputs first, then one for each step.
#[derive(Clone)]
pub enum Operation {
    /// The elementwise product. The scales multiply, and a later step does the rescale.
    Product {
        /// One factor.
        left: usize,
        /// The other, which is the same for a square.
        right: usize,
    },
    /// The sum of numbers times operands. Each is rounded to the integer that brings its term to
    /// the result's scale.
    Combine(Sum<f64>),
    /// The sum of matrices times operands. Each is encoded at whatever scale brings its term to the
    /// result's, so the terms add exactly.
    Affine(Sum<Arc<LinearPlan>>),
    /// Sums of products of two operands.
    Bilinear(Bilinear),
    /// The operand on the whole chain again. It must lie within the step's bound. Its first
    /// `size` values are kept, and the rest become zero. A functional bootstrap leaves an
    /// exponential of it, which only a Fourier series can read.
    Bootstrap {
        /// The value to bootstrap.
        operand: usize,
        /// How many of its positions are kept.
        size: usize,
    },
    /// One Fourier series of a value that a functional bootstrap left, plus a bias. It takes a level
    /// for each bit of its degree.
    Fourier(Sum<FourierSeries>),
}

/// A sum of operands, each times a number or a matrix, plus a bias.
#[derive(Clone)]
pub struct Sum<Factor> {
    /// The number of each operand, and its factor.
    pub terms: Vec<(usize, Factor)>,
    /// In a combination, a lone value goes to every position.
    pub bias: Bias,
    /// The result has this scale once `drop` primes are gone.
    pub scale: f64,
    /// How many primes the sum is rescaled by.
    pub drop: usize,
}

/// An operation, and the level and range at which it runs.
#[derive(Clone)]
pub struct Step {
    /// The name by which reports and errors call it.
    pub label: String,
    /// The largest magnitude that its result was calibrated for.
    pub bound: f64,
    /// How many limbs of its operands it reads.
    pub limbs: usize,
    /// What it computes.
    pub operation: Operation,
}

/// What is known of a value before it is computed.
#[derive(Clone, Copy)]
pub(crate) struct Value {
    pub layout: Layout,
    pub limbs: usize,
    pub scale: f64,
    /// If the slots hold `exp(i w x)` and not the value `x` itself, this is `w`.
    pub frequency: Option<f64>,
}

impl<Factor> Sum<Factor> {
    /// The scale at which to encode a factor, so that its product with an operand of scale
    /// `operand` has the sum's scale after the rescale.
    pub(crate) fn factor_scale(&self, operand: f64, limbs: usize, params: &Params) -> Result<f64> {
        Ok(self.scale / rescaled(1.0, limbs, self.drop, params)? / operand)
    }

    fn operands(&self) -> Vec<usize> {
        self.terms.iter().map(|term| term.0).collect()
    }

    fn result(&self, layout: Layout, step: &Step, params: &Params) -> Result<Value> {
        ensure!(
            layout.positions() <= MAX_TENSOR && self.bias.fits(layout),
            malformed,
            "step {:?} has an invalid size or bias",
            step.label
        );
        rescaled(self.scale, step.limbs, self.drop, params)?;
        Ok(Value { layout, limbs: step.limbs - self.drop, scale: self.scale, frequency: None })
    }
}

impl Operation {
    pub(crate) fn operands(&self) -> Vec<usize> {
        match self {
            Self::Product { left, right } => vec![*left, *right],
            Self::Combine(sum) => sum.operands(),
            Self::Affine(sum) => sum.operands(),
            Self::Fourier(sum) => sum.operands(),
            Self::Bilinear(product) => product.operands().into(),
            Self::Bootstrap { operand, .. } => vec![*operand],
        }
    }

    /// Each matrix, after its operand.
    pub(crate) fn matrices(&self) -> &[(usize, Arc<LinearPlan>)] {
        if let Self::Affine(sum) = self { &sum.terms } else { &[] }
    }

    pub(crate) fn bilinear(&self) -> Option<&Bilinear> {
        if let Self::Bilinear(product) = self { Some(product) } else { None }
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Arc<LinearPlan>> {
        self.matrices().iter().map(|term| &term.1)
    }
}

impl Step {
    pub(crate) fn result(
        &self,
        values: &[Value],
        params: &Params,
        grouping: Grouping,
        bootstrapper: Option<&Bootstrapper>,
    ) -> Result<Value> {
        let (label, limbs, operands) = (&self.label, self.limbs, self.operation.operands());
        let available = |&operand: &usize| {
            values.get(operand).is_some_and(|value| (1..=value.limbs).contains(&limbs))
        };
        ensure!(
            !operands.is_empty() && operands.iter().all(available),
            malformed,
            "step {label:?} reads what is not there"
        );
        let first = values[operands[0]];
        let alike = operands.iter().all(|&operand| values[operand].layout == first.layout);
        let (agrees, result) = match &self.operation {
            Operation::Product { right, .. } => {
                (alike, Value { limbs, scale: first.scale * values[*right].scale, ..first })
            }
            Operation::Combine(sum) => {
                let finite = sum.terms.iter().all(|term| term.1.is_finite());
                (alike && finite, sum.result(first.layout, self, params)?)
            }
            Operation::Affine(sum) => {
                let layout = sum.terms[0].1.output();
                let agrees = |(operand, plan): &(usize, Arc<LinearPlan>)| {
                    (plan.input(), plan.output()) == (values[*operand].layout, layout)
                };
                (sum.terms.iter().all(agrees), sum.result(layout, self, params)?)
            }
            Operation::Fourier(sum) => {
                let depth = sum.terms[0].1.depth();
                let fits = sum.terms.len() == 1 && sum.drop > 0 && sum.drop.is_multiple_of(depth);
                (fits, sum.result(first.layout, self, params)?)
            }
            Operation::Bilinear(product) => (true, product.result(values, self, params)?),
            Operation::Bootstrap { size, .. } => {
                let bootstrapper = bootstrapper.ok_or_else(no_recipe)?;
                let period = first.layout.period * grouping.size;
                let scale = bootstrapper.result_scale(first.scale, self.bound, period)?;
                let fits = (1..=first.layout.positions()).contains(size);
                let recipe = bootstrapper.recipe();
                let frequency = recipe.functional.then_some(TAU / recipe.ratio / self.bound);
                (
                    fits && limbs == bootstrapper.input_limbs(),
                    Value { limbs: params.limbs(), scale, frequency, ..first },
                )
            }
        };
        let is_series = matches!(self.operation, Operation::Fourier(_));
        let readable = operands.iter().all(|&own| values[own].frequency.is_some() == is_series);
        ensure!(agrees && readable, malformed, "the terms of step {label:?} do not fit together");
        check_positive(result.scale, "a scale")?;
        check_positive(self.bound, "a bound")?;
        Ok(result)
    }
}
