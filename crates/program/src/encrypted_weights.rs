//! Weights encrypted under one client's key, so that the host sees neither data nor model.

use std::sync::Arc;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Result, ensure, memory, proto, threads};
use tenfold_rlwe::{Ciphertext, KeyId, PublicKey};

use crate::model::Weights;
use crate::{Bias, Model, Operation, Program, Spec, Step};

const MAX_WEIGHT_BYTES: usize = memory::limit(32 << 30);

pub(crate) struct EncryptedWeights {
    pub key: KeyId,
    /// For each step with matrices, the diagonals of each, and then the bias.
    pub steps: Vec<Vec<Vec<Ciphertext>>>,
}

impl Program {
    fn check_encrypted_weights(&self) -> Result<()> {
        ensure!(self.header.encrypted_weights, NoRoomForEncryptedWeights);
        let bytes = memory::sum(self.summary().iter().map(|step| step.weight_bytes));
        ensure!(bytes <= MAX_WEIGHT_BYTES, WeightsTooLarge { bytes, limit: MAX_WEIGHT_BYTES });
        Ok(())
    }

    /// The program as the host may see it, with no weights, biases or notes.
    fn without_weights(&self) -> Result<Self> {
        let bare = |step: &Step| {
            let mut step = step.without_weights();
            if let Operation::Affine(sum) = &mut step.operation {
                sum.bias = Bias::default();
            }
            step
        };
        let header =
            proto::Program { notes: String::new(), salt: Vec::new(), ..self.header.clone() };
        Self::new(header, self.steps.iter().map(bare).collect())
    }
}

impl Model {
    pub(crate) fn check_plain(&self, purpose: &'static str) -> Result<()> {
        ensure!(self.kind() == Kind::Model, WeightsEncrypted { purpose });
        Ok(())
    }

    /// The model for a host to run, for the client whose public key this is.
    pub fn encrypt_weights(&self, public_key: &mut Reader) -> Result<Self> {
        let (program, params) = (&self.program, &self.program.params);
        self.check_plain("encrypting")?;
        program.check_encrypted_weights()?;
        let (key, _) = self.spec.read_envelope(public_key, Kind::PublicKey, None)?;
        let public = PublicKey::read(public_key, key, params)?;
        let encrypt = |values: &[f64], period, scale, limbs| {
            let plain = program.grouping.encode(values, period, scale, params.basis(limbs))?;
            public.encrypt(&plain.spread(params.degree()))
        };
        let mut steps = Vec::new();
        for (step, result) in program.results() {
            let mut parts = Vec::new();
            if let Operation::Affine(sum) = &step.operation {
                for (operand, plan) in &sum.terms {
                    let scale =
                        sum.factor_scale(program.values[*operand].scale, step.limbs, params)?;
                    parts.push(threads::try_map(plan.diagonal_count(), |number| {
                        encrypt(&plan.slots(number), plan.plaintext_period(), scale, step.limbs)
                    })?);
                }
                let layout = result.layout;
                parts.push(threads::try_map(layout.ciphertexts, |i| {
                    encrypt(&sum.bias.chunk(layout, i), layout.period, sum.scale, result.limbs)
                })?);
            }
            steps.push(parts);
        }
        let (program, spec) = (Arc::new(program.without_weights()?), Arc::clone(&self.spec));
        Ok(Self { program, spec, weights: Weights::Encrypted(EncryptedWeights { key, steps }) })
    }
}

impl EncryptedWeights {
    pub fn write(&self, writer: &mut Writer, spec: &Spec) -> Result<()> {
        let model_id = spec.model_id().into();
        writer.put(&proto::EncryptedWeights { model_id, key_id: self.key.0.into() })?;
        self.steps.iter().flatten().flatten().try_for_each(|ciphertext| {
            let basis = spec.params.basis(ciphertext.limbs());
            ciphertext.parts.iter().try_for_each(|part| part.write(writer, basis))
        })
    }

    pub fn read(reader: &mut Reader, program: Arc<Program>) -> Result<Model> {
        ensure!(program.header.encrypted_weights, malformed, "the weights do not fit the model");
        program.check_encrypted_weights()?;
        let message: proto::EncryptedWeights = reader.take()?;
        let (key, params) = (KeyId::from_bytes(&message.key_id)?, &program.params);
        let mut read = |count: usize, limbs: usize| -> Result<Vec<_>> {
            let mut part =
                || tenfold_ring::Poly::read(reader, params.basis(limbs), params.degree());
            (0..count).map(|_| Ok(Ciphertext { key, parts: [part()?, part()?] })).collect()
        };
        let mut steps = Vec::new();
        for (step, result) in program.results() {
            let matrices =
                step.operation.plans().map(|plan| read(plan.diagonal_count(), step.limbs));
            let mut parts = matrices.collect::<Result<Vec<_>>>()?;
            if !parts.is_empty() {
                parts.push(read(result.layout.ciphertexts, result.limbs)?);
            }
            steps.push(parts);
        }
        let spec = Arc::new(program.spec(message.model_id)?);
        Ok(Model { program, spec, weights: Weights::Encrypted(Self { key, steps }) })
    }
}
