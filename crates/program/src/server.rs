//! The side that holds the model, and no secret.

use std::sync::Arc;
use std::time::Duration;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Result, ensure, proto, threads};
use tenfold_circuits::bootstrap::BootstrapKeys;
use tenfold_ckks::Ciphertext;
use tenfold_rlwe::{EvaluationKeys, Evaluator, Projected, Seeded, SmallRingKey, SwitchKey};

use crate::execute::Execution;
use crate::model::Weights;
use crate::spec::rounds;
use crate::{InputSpec, Model, Program, Progress};

/// A model and one client's evaluation keys.
pub struct Server {
    model: Arc<Model>,
    keys: EvaluationKeys,
    reply_key: Option<SmallRingKey>,
    bootstrap_keys: Option<BootstrapKeys>,
    costs: Vec<usize>,
    /// The work done on requests, in units of the program's cost.
    pub progress: Progress,
}

impl Server {
    /// Reads a client's evaluation keys, and checks that they are those that the model needs.
    pub fn new(model: Arc<Model>, keys: &mut Reader) -> Result<Self> {
        let spec = &model.spec;
        let (id, proto::Envelope { count, .. }) =
            spec.read_envelope(keys, Kind::EvaluationKeys, None)?;
        ensure!(
            !matches!(&model.weights, Weights::Encrypted(encrypted) if encrypted.key != id),
            WeightsForOtherClient
        );
        ensure!(
            count as usize == spec.keys.len(),
            WrongKeyCount { needs: spec.keys.len(), got: count }
        );
        let (mut loaded, room) = (EvaluationKeys::new(id), model.program.cache_bytes());
        for shape in &spec.keys {
            let mut key = SwitchKey::read(keys, &spec.params)?;
            ensure!(key.shape == *shape, malformed, "a key is not the one that the spec lists");
            if loaded.half_bytes() + shape.half_bytes(&spec.params) <= room {
                key.expand(&spec.params);
            }
            loaded.share(&Arc::new(key), &spec.params);
        }
        let reply_key = spec.reply_ring.as_ref().map(|own| own.read_key(keys, id)).transpose()?;
        let bootstrap_keys = spec.bootstrapper().map(|own| own.read_keys(keys, id)).transpose()?;
        let costs = model.program.summary().iter().map(|step| step.cost.total()).collect();
        Ok(Self {
            model,
            keys: loaded,
            reply_key,
            bootstrap_keys,
            costs,
            progress: Progress::default(),
        })
    }

    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Answers a request, a few groups of samples at a time. Returns each step's time, over all samples.
    pub fn run(&self, request: &mut Reader, reply: &mut Writer) -> Result<Vec<Duration>> {
        self.run_at_most(usize::MAX, request, reply)
    }

    /// As [`Self::run`], with at most `at_once` groups in memory, however many threads there are.
    pub fn run_at_most(
        &self,
        at_once: usize,
        request: &mut Reader,
        reply: &mut Writer,
    ) -> Result<Vec<Duration>> {
        let Model { program, spec, weights } = &*self.model;
        let (params, key) = (&*program.params, self.keys.id());
        let (_, envelope) = spec.read_envelope(request, Kind::Request, Some(key))?;
        reply.put(&envelope)?;
        let Self { keys, costs, progress, .. } = self;
        let evaluator = Evaluator { params, keys };
        let bootstrap_keys = self.bootstrap_keys.as_ref();
        let reply_ring = program.reply_ring.as_ref().zip(self.reply_key.as_ref());
        let execution =
            Execution { program, weights, evaluator, reply_ring, bootstrap_keys, progress, costs };
        let groups = (envelope.count as usize).div_ceil(spec.group_size());
        progress.plan(groups.wrapping_mul(costs.iter().sum()));
        let mut totals = vec![Duration::ZERO; program.steps.len()];
        for round in rounds(groups, at_once) {
            let samples = round.map(|_| self.read_group(request)).collect::<Result<Vec<_>>>()?;
            for (outputs, times) in threads::try_map_owned(samples, |inputs| execution.run(inputs))?
            {
                outputs.iter().try_for_each(|output| output.write(reply, spec.reply_params()))?;
                totals.iter_mut().zip(times).for_each(|(total, time)| *total += time);
            }
        }
        if !envelope.note.is_empty() {
            reply.put(&proto::EndOfNoted {})?;
        }
        Ok(totals)
    }

    fn read_group(&self, request: &mut Reader) -> Result<Vec<Vec<Ciphertext>>> {
        let Program { params, inputs, .. } = &*self.model.program;
        let (key, evaluator) = (self.keys.id(), Evaluator { params, keys: &self.keys });
        let tensor = |input: &InputSpec| {
            let ciphertext = |_| {
                let inner = match input.projected() {
                    Some(len) => Projected::read(request, key, input.limbs, len, params)?
                        .restore(evaluator)?,
                    None => Seeded::read(request, key, input.limbs, params)?.expand(params),
                };
                Ok(Ciphertext { inner, scale: input.message.scale })
            };
            (0..input.sent()).map(ciphertext).collect()
        };
        inputs.iter().map(tensor).collect()
    }
}
