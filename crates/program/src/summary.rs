//! What a program will take, counted without any key.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenfold_base::memory::{limit, product, sum};
use tenfold_circuits::linear::{Form, LinearPlan};
use tenfold_circuits::{Cost, Switching, bootstrap::Bootstrapper};
use tenfold_rlwe::Projected;

use crate::step::Value;
use crate::{InputSpec, Operation, Program, Step};

/// Caches fill only what a server's other needs leave of this, so that it fits a machine of 8 GiB.
const MEMORY_GOAL: usize = limit(5 << 30);
const MAX_CACHE_BYTES: usize = 1 << 30;
/// The cost of encoding as many bytes as a limb has. Packed halves are about a third as long.
const ENCODING_TRANSFORMS: usize = 3;

/// What one step costs.
pub struct StepSummary<'a> {
    /// The step's name.
    pub label: &'a str,
    /// How many limbs of its operands it reads.
    pub limbs: usize,
    /// How many fewer limbs its result has.
    pub dropped: usize,
    /// How many ciphertexts it bootstraps.
    pub bootstraps: usize,
    /// Its transforms and products.
    pub cost: Cost,
    /// The memory of its weights, encoded or encrypted.
    pub weight_bytes: usize,
    /// The memory of the ciphertexts that are alive while it runs.
    pub working_bytes: usize,
    /// Whether its plaintexts are made from its weights as it runs, and not held by the model.
    cached: bool,
}

/// Bytes that servers take beyond the model as it was loaded.
pub struct MemoryParts {
    /// Once for all of them, as they run: encoded weights, and bootstrapping's plaintexts.
    pub shared: usize,
    /// The keys of each client.
    pub keys: usize,
    /// For each group of samples that is being computed.
    pub working: usize,
}

fn cacheable_bytes(steps: &[StepSummary]) -> usize {
    sum(steps.iter().filter(|step| step.cached).map(|step| step.weight_bytes))
}

impl Program {
    fn limb_bytes(&self) -> usize {
        self.params.degree() * size_of::<u64>()
    }

    fn matrix_cost(&self, (operand, plan): &(usize, Arc<LinearPlan>), limbs: usize) -> Cost {
        let (switching, [_, babies, giants]) =
            (Switching::of(&self.params), plan.rotation_counts());
        let encrypted = Cost::products(3 * limbs * plan.diagonal_count())
            + switching.mod_down(limbs) * (2 * babies)
            + switching.key_switch(limbs) * (giants + plan.output().ciphertexts);
        plan.cost(self.form(*operand), limbs, &self.params)
            + encrypted * usize::from(self.header.encrypted_weights)
    }

    fn step_cost(&self, step: &Step, result: &Value, deferred: bool) -> Cost {
        let (switching, limbs) = (Switching::of(&self.params), step.limbs);
        let mod_down = switching.mod_down(limbs) * 2;
        let each = match &step.operation {
            Operation::Product { .. } => {
                Cost::products(4 * limbs) + switching.whole(limbs) * usize::from(!deferred)
            }
            Operation::Combine(sum) => {
                // All its deferred products share one relinearisation.
                let has_products = sum.terms.iter().any(|term| self.deferred.contains_key(&term.0));
                let rescale = Cost { transforms: 2 * limbs, products: 2 * limbs };
                Cost::products(2 * limbs * sum.terms.len())
                    + if has_products { switching.whole(limbs) } else { rescale }
            }
            Operation::Affine(_) => mod_down,
            Operation::Bilinear(own) => return own.plan.cost(own.levels(limbs), &self.params),
            Operation::Fourier(sum) => sum.terms[0].1.cost([limbs, sum.drop], &self.params),
            Operation::Bootstrap { .. } => {
                let (period, count) = (self.period(result), result.layout.ciphertexts);
                return self
                    .bootstrapper
                    .as_ref()
                    .map(|own| own.cost(period, count))
                    .unwrap_or_default();
            }
        };
        let matrices = step.operation.matrices().iter().map(|own| self.matrix_cost(own, limbs));
        matrices.fold(each * result.layout.ciphertexts, |sum, cost| sum + cost)
    }

    fn period(&self, value: &Value) -> usize {
        value.layout.period * self.grouping.size
    }

    fn weight_bytes(&self, (operand, plan): &(usize, Arc<LinearPlan>), limbs: usize) -> usize {
        match self.form(*operand) {
            Form::Encrypted => product([plan.diagonal_count(), 2 * limbs, self.limb_bytes()]),
            form => plan.encoded_bytes(form, limbs, &self.params),
        }
    }

    /// The cost of one group of samples: its steps, restoring its request and trimming its reply.
    pub fn cost(&self) -> Cost {
        let (switching, degree) = (Switching::of(&self.params), self.params.degree());
        let traces = self.inputs.iter().map(|input| {
            let steps = input.projected().map_or(0, |len| Projected::steps(len, degree).count());
            switching.whole(input.limbs) * (steps * input.sent())
        });
        let replies = self.reply_ring.as_ref().map(|ring| {
            let (outputs, limbs) =
                (self.outputs.iter().map(|own| own.1.sent()), ring.params().limbs());
            let each = Switching { width: 1, special: 1 }.whole(limbs) * 2;
            each * sum(outputs.chain(self.guard.map(|_| 1)))
        });
        let steps = self.summary().into_iter().map(|step| step.cost);
        steps.chain(traces).chain(replies).fold(Cost::default(), |sum, cost| sum + cost)
    }

    /// The cost and the memory of each step, for one group of samples.
    pub fn summary(&self) -> Vec<StepSummary<'_>> {
        let mut summaries = self.summary_if_cached();
        let mut room = self.cache_bytes_beside(&summaries);
        // Weights that find the cache full are transformed again at each use.
        for step in summaries.iter_mut().filter(|step| step.cached) {
            let limbs = step.weight_bytes.saturating_sub(room) / self.limb_bytes();
            step.cost.transforms += ENCODING_TRANSFORMS * limbs;
            room = room.saturating_sub(step.weight_bytes);
        }
        summaries
    }

    fn summary_if_cached(&self) -> Vec<StepSummary<'_>> {
        let bytes = |number: usize| {
            let Value { layout, limbs, .. } = self.values[number];
            let count = self.inputs.get(number).map_or(layout.ciphertexts, InputSpec::sent);
            product([2, count, limbs, self.limb_bytes()])
        };
        let mut alive = sum((0..self.inputs.len()).map(bytes));
        let mut summaries = Vec::new();
        for ((step, result), released) in self.results().zip(self.releases()) {
            let (matrices, limbs) = (step.operation.matrices(), step.limbs);
            let bootstraps = matches!(step.operation, Operation::Bootstrap { .. });
            let bootstrapper = self.bootstrapper.as_ref().filter(|_| bootstraps);
            let scratch = matrices.iter().map(|(operand, plan)| {
                plan.working_bytes(self.form(*operand), limbs, &self.params, 1)
            });
            let pieces = step.operation.bilinear().map(|own| {
                let limbs = own.factors[0].limbs.max(own.factors[1].limbs) as usize;
                product([2, own.plan.working_ciphertexts(), limbs, self.limb_bytes()])
            });
            let powers = match &step.operation {
                Operation::Fourier(sum) => sum.terms[0].1.working_ciphertexts(),
                _ => 0,
            };
            let scratch = scratch
                .chain(pieces)
                .chain([product([2, powers, limbs, self.limb_bytes()])])
                .chain(bootstrapper.map(Bootstrapper::working_bytes))
                .fold(0, usize::max);
            let number = self.inputs.len() + summaries.len();
            let deferred = self.deferred.contains_key(&number);
            alive = sum([alive, bytes(number)]);
            summaries.push(StepSummary {
                label: &step.label,
                limbs,
                dropped: limbs.saturating_sub(result.limbs),
                bootstraps: result.layout.ciphertexts * usize::from(bootstraps),
                cost: self.step_cost(step, result, deferred),
                weight_bytes: sum(matrices.iter().map(|own| self.weight_bytes(own, limbs))),
                working_bytes: sum([alive, scratch]),
                cached: !self.header.encrypted_weights && !self.is_encoded(summaries.len()),
            });
            alive = alive.saturating_sub(sum(released.into_iter().map(bytes)));
        }
        summaries
    }

    /// Bootstrapping's keys, and its plaintexts for each period that it meets.
    fn bootstrapping_bytes(&self) -> usize {
        let Some(bootstrapper) = &self.bootstrapper else { return 0 };
        let refreshed = self
            .results()
            .filter(|(step, _)| matches!(step.operation, Operation::Bootstrap { .. }));
        let periods: BTreeSet<_> = refreshed.map(|(_, value)| self.period(value)).collect();
        let plaintexts = periods.into_iter().map(|period| bootstrapper.plaintext_bytes(period));
        sum(plaintexts.chain([bootstrapper.key_memory()]))
    }

    fn key_bytes(&self) -> usize {
        sum(self.keys().iter().map(|key| key.half_bytes(&self.params)))
    }

    /// What a server cannot do without, on one thread: keys' bodies, the compact weights,
    /// bootstrapping and the working values.
    fn least_bytes(&self, steps: &[StepSummary]) -> usize {
        let weights = |index: usize| match self.is_encoded(index) {
            true => steps[index].weight_bytes,
            false => sum(self.steps[index].operation.plans().map(|plan| plan.bytes())),
        };
        let working = steps.iter().map(|step| step.working_bytes).fold(0, usize::max);
        let products = self.steps.iter().filter_map(|step| step.operation.bilinear());
        sum((0..steps.len()).map(weights).chain(products.map(|own| own.plan.bytes())).chain([
            self.key_bytes(),
            self.bootstrapping_bytes(),
            working,
        ]))
    }

    fn cache_bytes_beside(&self, steps: &[StepSummary]) -> usize {
        (MEMORY_GOAL.saturating_sub(self.least_bytes(steps)) / 2).min(MAX_CACHE_BYTES)
    }

    /// What the keys' expanded masks may take, and the cache of weights as much again. Both only
    /// save time: beyond this, they are made again at each use.
    pub(crate) fn cache_bytes(&self) -> usize {
        self.cache_bytes_beside(&self.summary_if_cached())
    }

    pub(crate) fn memory_parts(&self) -> MemoryParts {
        let steps = self.summary_if_cached();
        let cache = self.cache_bytes_beside(&steps);
        let encoded = cacheable_bytes(&steps).min(cache);
        let refresh_keys = self.bootstrapper.as_ref().map_or(0, Bootstrapper::key_memory);
        MemoryParts {
            shared: sum([encoded, self.bootstrapping_bytes() - refresh_keys]),
            keys: sum([self.key_bytes(), self.key_bytes().min(cache), refresh_keys]),
            working: steps.iter().map(|step| step.working_bytes).fold(0, usize::max),
        }
    }

    /// All that a server holds, on one thread.
    pub fn memory(&self) -> usize {
        let steps = self.summary_if_cached();
        let cache = self.cache_bytes_beside(&steps);
        let weights = sum(steps.iter().map(|step| step.weight_bytes));
        let held = if self.header.encrypted_weights {
            weights
        } else {
            cacheable_bytes(&steps).min(cache)
        };
        sum([self.least_bytes(&steps), self.key_bytes().min(cache), held])
    }
}
