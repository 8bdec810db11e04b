//! The graph of a compiled model, checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenfold_base::{Error, Result, ensure, proto};
use tenfold_circuits::{bootstrap::Bootstrapper, linear::Form};
use tenfold_rlwe::{KeyShape, Params, Projected, Purpose, SmallRing};

use crate::guard::Guard;
use crate::replies::{Sent, small_ring};
use crate::step::Value;
use crate::{Grouping, InputSpec, Operation, OutputSpec, Step};

/// A graph whose layouts, levels and scales are known to agree.
pub struct Program {
    pub(crate) header: proto::Program,
    pub(crate) params: Arc<Params>,
    pub(crate) grouping: Grouping,
    pub(crate) inputs: Vec<InputSpec>,
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<(usize, OutputSpec, Sent)>,
    pub(crate) guard: Option<(Guard, Sent)>,
    pub(crate) reply_ring: Option<SmallRing>,
    pub(crate) bootstrapper: Option<Bootstrapper>,
    pub(crate) values: Vec<Value>,
    /// The factors of each product that only one combination reads, by the product's value. That
    /// combination computes the product itself, so that one ModDown also does its rescale.
    pub(crate) deferred: BTreeMap<usize, [usize; 2]>,
}

impl Program {
    /// Checks the parameters, and that every step fits its operands.
    pub fn new(header: proto::Program, steps: Vec<Step>) -> Result<Self> {
        let params = Params::from_proto(header.parameters.as_ref())?;
        let grouping = Grouping::new(header.group_size, &params)?;
        let inputs =
            header.inputs.iter().map(|input| InputSpec::new(input.clone(), &params, grouping));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let fresh = |input: &InputSpec| Value {
            layout: input.layout,
            limbs: input.limbs,
            scale: input.message.scale,
            frequency: None,
        };
        let bootstrapper =
            header.bootstrapping.clone().map(|recipe| Bootstrapper::new(&params, recipe));
        let bootstrapper = bootstrapper.transpose()?;
        let mut values: Vec<_> = inputs.iter().map(fresh).collect();
        for step in &steps {
            values.push(step.result(&values, &params, grouping, bootstrapper.as_ref())?);
        }
        let reply_ring = small_ring(header.reply_ring.as_ref(), header.shares, &params)?;
        let ring = reply_ring.as_ref();
        let output = |output: proto::Output| {
            let proto::Output { name, shape, bound, tolerance, error, paired, .. } = output;
            let source = values
                .get(output.value as usize)
                .ok_or_else(|| Error::malformed("an output is never computed"))?;
            let limbs = params.check_limbs(output.limbs)?;
            let sent = Sent::new((limbs, source.scale), output.reply_scale, &params, ring);
            let (limbs, scale) = (sent.limbs as u32, sent.scale);
            let message =
                proto::OutputSpec { name, shape, limbs, scale, bound, tolerance, error, paired };
            let spec =
                OutputSpec::new(message, ring.map_or(&*params, |own| own.params()), grouping)?;
            ensure!(
                source.layout == spec.layout
                    && sent.source_limbs <= source.limbs
                    && source.frequency.is_none(),
                malformed,
                "an output does not match its value"
            );
            Ok((output.value as usize, spec, sent))
        };
        let outputs = header.outputs.iter().cloned().map(output).collect::<Result<_>>()?;
        let guard = Guard::new(&header, &values, (&params, ring), grouping)?;
        let header = proto::Program { steps: steps.len() as u32, ..header };
        let deferred = BTreeMap::new();
        let mut program = Self {
            header,
            params,
            grouping,
            inputs,
            steps,
            outputs,
            guard,
            reply_ring,
            bootstrapper,
            values,
            deferred,
        };
        program.deferred = program.deferrable();
        let is_affine = |step: &&Step| matches!(step.operation, Operation::Affine(_));
        let others = program
            .steps
            .iter()
            .filter(|step| program.header.encrypted_weights || !is_affine(step));
        let mut whole = others.flat_map(|step| step.operation.operands()).chain(program.replied());
        ensure!(
            !whole.any(|value| program.form(value) == Form::Paired),
            malformed,
            "a paired input is read by more than plain matrices"
        );
        drop(whole);
        program.check_encoded()?;
        Ok(program)
    }

    /// How the weights of a matrix meet this value.
    pub(crate) fn form(&self, value: usize) -> Form {
        match self.inputs.get(value) {
            Some(input) if input.message.paired => Form::Paired,
            _ if self.header.encrypted_weights => Form::Encrypted,
            _ => Form::Real,
        }
    }

    /// The values that a reply is made of.
    fn replied(&self) -> impl Iterator<Item = usize> {
        let guards = self.header.guards.iter().map(|&value| value as usize);
        self.outputs.iter().map(|output| output.0).chain(guards)
    }

    fn deferrable(&self) -> BTreeMap<usize, [usize; 2]> {
        let (mut reads, mut found) = (vec![0; self.values.len()], BTreeMap::new());
        let operands = self.steps.iter().flat_map(|step| step.operation.operands());
        operands.chain(self.replied()).for_each(|value| reads[value] += 1);
        for step in self.steps.iter().filter(|step| matches!(step.operation, Operation::Combine(_)))
        {
            for value in step.operation.operands().into_iter().filter(|&value| reads[value] == 1) {
                let maker = value.checked_sub(self.inputs.len()).map(|index| &self.steps[index]);
                if let Some(&Step { operation: Operation::Product { left, right }, .. }) = maker {
                    found.insert(value, [left, right]);
                }
            }
        }
        found
    }

    /// Its parameters, inputs and outputs, as they are stored.
    pub fn header(&self) -> &proto::Program {
        &self.header
    }

    /// Each key that it uses, cut to the highest level that uses it.
    pub fn keys(&self) -> Vec<KeyShape> {
        let (mut needed, degree) = (BTreeMap::new(), self.params.degree());
        for input in &self.inputs {
            for by in input.projected().into_iter().flat_map(|len| Projected::steps(len, degree)) {
                let most = needed.entry(Purpose::rotation(by, &self.params)).or_default();
                *most = input.limbs.max(*most);
            }
        }
        for step in &self.steps {
            let multiplies = match step.operation {
                Operation::Product { .. } | Operation::Bilinear(_) => true,
                Operation::Fourier(ref sum) => {
                    let limbs = step.limbs - sum.drop + sum.drop / sum.terms[0].1.depth();
                    let conjugation = Purpose::rotation(degree / 2, &self.params);
                    let most = needed.entry(conjugation).or_default();
                    *most = limbs.max(*most);
                    true
                }
                Operation::Combine(_) | Operation::Bootstrap { .. } => false,
                Operation::Affine(_) => self.header.encrypted_weights,
            };
            let rotations = step.operation.plans().flat_map(|plan| plan.rotations());
            let paired = step.operation.operands().iter().any(|&i| self.form(i) == Form::Paired);
            // A step of a whole row is the conjugation.
            let rotations = rotations.chain(paired.then_some(self.grouping.slots));
            let rotations =
                rotations.map(|by| Purpose::rotation(by * self.grouping.size, &self.params));
            for purpose in rotations.chain(multiplies.then_some(Purpose::Relinearise)) {
                let limbs = needed.entry(purpose).or_default();
                *limbs = step.limbs.max(*limbs);
            }
            for (steps, limbs) in
                step.operation.bilinear().iter().flat_map(|own| own.rotations(step.limbs))
            {
                for by in steps {
                    let most = needed
                        .entry(Purpose::rotation(by * self.grouping.size, &self.params))
                        .or_default();
                    *most = limbs.max(*most);
                }
            }
        }
        needed
            .into_iter()
            .map(|(purpose, limbs)| KeyShape::new(purpose, limbs, &self.params))
            .collect()
    }

    /// Each step, with what it makes.
    pub(crate) fn results(&self) -> impl Iterator<Item = (&Step, &Value)> {
        self.steps.iter().zip(&self.values[self.inputs.len()..])
    }

    /// For each step, the values that nothing reads after it.
    pub(crate) fn releases(&self) -> Vec<Vec<usize>> {
        let mut last = BTreeMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            for operand in step.operation.operands() {
                let factors = self.deferred.get(&operand).into_iter().flatten();
                last.extend(factors.chain([&operand]).map(|&value| (value, index)));
            }
        }
        for kept in self.replied() {
            last.remove(&kept);
        }
        let mut releases = vec![Vec::new(); self.steps.len()];
        last.into_iter().for_each(|(value, index)| releases[index].push(value));
        releases
    }
}
