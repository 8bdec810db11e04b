//! The executor, which runs a program on ciphertexts.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::time::{Duration, Instant};
use tenfold_base::{Result, threads};
use tenfold_circuits::bootstrap::BootstrapKeys;
use tenfold_circuits::linear::{Form, LinearPlan, RealEncoder};
use tenfold_ckks::{Ciphertext, integer_sum, quadratic_sum};
use tenfold_rlwe::{self as rlwe, Evaluator, Lazy, SmallRing, SmallRingKey, Trimmed};

use crate::guard::Guard;
use crate::model::Weights;
use crate::replies::Sent;
use crate::step::no_recipe;
use crate::{Operation, OutputSpec, Program, Progress, Sum};

/// The run of one group of samples that share ciphertexts.
pub(crate) struct Execution<'a> {
    pub program: &'a Program,
    pub weights: &'a Weights,
    pub evaluator: Evaluator<'a>,
    pub reply_ring: Option<(&'a SmallRing, &'a SmallRingKey)>,
    pub bootstrap_keys: Option<&'a BootstrapKeys>,
    pub progress: &'a Progress,
    /// The cost of each step, in the units of `progress`.
    pub costs: &'a [usize],
}

impl Execution<'_> {
    /// Returns the reply's ciphertexts in order, and each step's time.
    pub fn run(&self, inputs: Vec<Vec<Ciphertext>>) -> Result<(Vec<Trimmed>, Vec<Duration>)> {
        let (program, mut values, mut times) = (self.program, inputs, Vec::new());
        for (index, released) in program.releases().into_iter().enumerate() {
            let start = Instant::now();
            values.push(self.step(index, &values)?);
            released.into_iter().for_each(|value| values[value].clear());
            times.push(start.elapsed());
            self.progress.advance(self.costs[index]);
        }
        let (params, mut reply) = (self.evaluator.params, Vec::new());
        if let Some((guard, sent)) = program.guard {
            let guarded = program.header.guards.iter().flat_map(|&value| &values[value as usize]);
            let sum = Guard::sum(&Vec::from_iter(guarded), params.basis(sent.source_limbs))?;
            reply.push(sent.trim(&sum, guard.period, params, self.reply_ring)?);
        }
        for (value, output, sent) in &program.outputs {
            let parts = values[*value].chunks(1 + usize::from(output.message.paired)).collect();
            reply.extend(threads::try_map_owned(parts, |own| self.trimmed(own, output, sent))?);
        }
        Ok((reply, times))
    }

    /// One ciphertext of an output, or a pair of them, as it is sent.
    fn trimmed(&self, results: &[Ciphertext], output: &OutputSpec, sent: &Sent) -> Result<Trimmed> {
        let (params, first) = (self.evaluator.params, &results[0].inner);
        let pair = results.get(1).map(|second| {
            let basis = params.basis(sent.source_limbs);
            first.map(|k, part| part.add_imaginary(&second.inner.parts[k], basis))
        });
        let period = output.layout.period * self.program.grouping.size;
        sent.trim(pair.as_ref().unwrap_or(first), period, params, self.reply_ring)
    }

    fn step(&self, index: usize, values: &[Vec<Ciphertext>]) -> Result<Vec<Ciphertext>> {
        let (params, step) = (self.evaluator.params, &self.program.steps[index]);
        let (limbs, layout) = (step.limbs, self.program.values[values.len()].layout);
        match &step.operation {
            Operation::Product { .. } if self.program.deferred.contains_key(&values.len()) => {
                Ok(Vec::new())
            }
            &Operation::Bootstrap { operand, size } => {
                let means = self.program.bootstrapper.as_ref().zip(self.bootstrap_keys);
                let (bootstrapper, keys) = means.ok_or_else(no_recipe)?;
                let group_size = self.program.grouping.size;
                let slots = (size * group_size, layout.period * group_size);
                bootstrapper.bootstrap(&values[operand], slots, step.bound, keys)
            }
            Operation::Fourier(sum) => {
                let ((operand, series), levels) = (&sum.terms[0], [limbs, sum.drop]);
                // One at a time, since each keeps every thread busy and takes much memory.
                let evaluate = |(i, own): (usize, &Ciphertext)| {
                    let scales = [own.scale, sum.scale];
                    let result = series.evaluate(&own.inner, levels, scales, self.evaluator)?;
                    self.biased(result, &sum.bias.chunk(layout, i), layout.period, sum.scale)
                };
                values[*operand].iter().enumerate().map(evaluate).collect()
            }
            &Operation::Product { left, right } => threads::try_map(layout.ciphertexts, |i| {
                values[left][i].multiply(&values[right][i], limbs, 0, self.evaluator)
            }),
            Operation::Bilinear(product) => {
                product.run(values, limbs, self.program.grouping.size, self.evaluator)
            }
            Operation::Combine(sum) => threads::try_map(layout.ciphertexts, |i| {
                let rescaled = self.combination(sum, limbs, |value| &values[value][i].inner)?;
                match sum.bias.lone() {
                    Some(all) => self.biased(rescaled, &[all], 1, sum.scale),
                    None => {
                        self.biased(rescaled, &sum.bias.chunk(layout, i), layout.period, sum.scale)
                    }
                }
            }),
            Operation::Affine(sum) => {
                let sums = self.matrix_products(index, sum, values)?;
                threads::try_map_owned(sums.into_iter().enumerate().collect(), |(i, total)| {
                    let mut rescaled = total.mod_down(sum.drop, params);
                    if let Weights::Encrypted(encrypted) = self.weights {
                        rescaled =
                            rescaled.add(&encrypted.steps[index][sum.terms.len()][i], params)?;
                    }
                    self.biased(rescaled, &sum.bias.chunk(layout, i), layout.period, sum.scale)
                })
            }
        }
    }

    /// A weighted sum of values and of deferred products, rescaled, without its bias.
    fn combination<'v>(
        &self,
        sum: &Sum<f64>,
        limbs: usize,
        value: impl Fn(usize) -> &'v rlwe::Ciphertext,
    ) -> Result<rlwe::Ciphertext> {
        let (program, params) = (self.program, self.evaluator.params);
        let (mut products, mut terms) = (Vec::new(), Vec::new());
        for &(operand, weight) in &sum.terms {
            let weight = weight * sum.factor_scale(program.values[operand].scale, limbs, params)?;
            match program.deferred.get(&operand) {
                Some(&[left, right]) => {
                    let scaled = match weight.round() == 1.0 {
                        true => Cow::Borrowed(value(left)),
                        false => {
                            Cow::Owned(integer_sum(&[(value(left), weight)], params.basis(limbs))?)
                        }
                    };
                    products.push((scaled, value(right)));
                }
                None => terms.push((value(operand), weight)),
            }
        }
        let pairs = Vec::from_iter(products.iter().map(|(left, right)| (&**left, *right)));
        let linear = (!terms.is_empty()).then(|| integer_sum(&terms, params.basis(limbs)));
        let total = quadratic_sum(&pairs, linear.transpose()?, limbs, self.evaluator)?;
        Ok(total.mod_down(sum.drop, params))
    }

    fn biased(
        &self,
        mut inner: rlwe::Ciphertext,
        bias: &[f64],
        period: usize,
        scale: f64,
    ) -> Result<Ciphertext> {
        if !bias.is_empty() {
            let basis = self.evaluator.params.basis(inner.limbs());
            let plain = self.program.grouping.encode(bias, period, scale, basis)?;
            inner.add_plain(&plain.evaluate_short(basis), self.evaluator.params);
        }
        Ok(Ciphertext { inner, scale })
    }

    fn matrix_products(
        &self,
        index: usize,
        sum: &Sum<Arc<LinearPlan>>,
        values: &[Vec<Ciphertext>],
    ) -> Result<Vec<Lazy<'static>>> {
        let (program, evaluator) = (self.program, self.evaluator);
        let (params, limbs) = (evaluator.params, program.steps[index].limbs);
        let mut totals: Vec<Lazy> = Vec::new();
        for (number, (operand, plan)) in sum.terms.iter().enumerate() {
            let inputs: Vec<_> = values[*operand].iter().map(|input| &input.inner).collect();
            let scale = sum.factor_scale(program.values[*operand].scale, limbs, params)?;
            let encoder = &RealEncoder { scale, dithers: false };
            let term = match self.weights {
                Weights::Plain(caches, _) => {
                    let cache = Some(&caches[index][number]);
                    match program.form(*operand) {
                        Form::Paired => {
                            plan.apply_paired(&inputs, limbs, evaluator, encoder, cache)
                        }
                        _ => plan.apply(&inputs, limbs, evaluator, encoder, cache),
                    }
                }
                Weights::Encrypted(encrypted) => {
                    plan.apply_encrypted(&inputs, limbs, evaluator, &encrypted.steps[index][number])
                }
            }?;
            totals = match totals.is_empty() {
                true => term,
                false => {
                    let pairs = totals.into_iter().zip(term);
                    pairs.map(|(total, term)| total.add(term, params)).collect::<Result<_>>()?
                }
            };
        }
        Ok(totals)
    }
}
