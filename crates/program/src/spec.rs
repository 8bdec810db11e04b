//! The public description of a model, from which a client makes keys and requests.

use std::ops::Range;
use std::sync::Arc;

use tenfold_base::container::{self, Kind, Reader, Writer};
use tenfold_base::security::Security;
use tenfold_base::{Result, ensure, memory, proto, threads};
use tenfold_circuits::bootstrap::Bootstrapper;
use tenfold_ckks::coefficient_count;
use tenfold_rlwe::{KeyId, KeyShape, Params, SmallRing};

use crate::guard::Guard;
use crate::replies::small_ring;
use crate::stand_ins::note_bytes;
use crate::tensors::{count_samples, refusal};
use crate::{Grouping, InputSpec, MAX_BATCH, OutputSpec, Refusal};

/// What a spec may ask of a client, far above any model that fits a computer's memory.
const MAX_KEY_BYTES: usize = memory::limit(32 << 30);
const MAX_SAMPLE_BYTES: usize = memory::limit(4 << 30);
const MAX_TENSORS: usize = 1024;

/// All that a client needs to use a model, and none of its weights.
///
/// It comes from the server, so every field is checked, security first.
pub struct Spec {
    message: proto::Spec,
    id: [u8; 16],
    pub(crate) params: Arc<Params>,
    pub(crate) grouping: Grouping,
    pub(crate) guard: Option<Guard>,
    pub(crate) inputs: Vec<InputSpec>,
    pub(crate) outputs: Vec<OutputSpec>,
    pub(crate) keys: Vec<KeyShape>,
    pub(crate) reply_ring: Option<SmallRing>,
    bootstrapper: Option<Bootstrapper>,
}

impl Spec {
    pub(crate) fn new(message: proto::Spec) -> Result<Self> {
        let params = Params::from_proto(message.parameters.as_ref())?;
        ensure!(
            [message.inputs.len(), message.outputs.len()]
                .iter()
                .all(|count| (1..=MAX_TENSORS).contains(count)),
            malformed,
            "a model has from 1 to {MAX_TENSORS} inputs and outputs"
        );
        let grouping = Grouping::new(message.group_size, &params)?;
        let reply_ring = small_ring(message.reply_ring.as_ref(), message.shares, &params)?;
        let replies = Arc::clone(reply_ring.as_ref().map_or(&params, SmallRing::params));
        let spec = Self {
            reply_ring,
            grouping,
            guard: message
                .guard
                .map(|guard| Guard::checked(guard, &replies, grouping))
                .transpose()?,
            inputs: message
                .inputs
                .iter()
                .map(|input| InputSpec::new(input.clone(), &params, grouping))
                .collect::<Result<_>>()?,
            outputs: message
                .outputs
                .iter()
                .map(|output| OutputSpec::new(output.clone(), &replies, grouping))
                .collect::<Result<_>>()?,
            keys: message
                .keys
                .iter()
                .map(|key| KeyShape::from_proto(key, &params))
                .collect::<Result<_>>()?,
            bootstrapper: message
                .bootstrapping
                .clone()
                .map(|recipe| Bootstrapper::new(&params, recipe))
                .transpose()?,
            id: identity(&message),
            params,
            message,
        };
        ensure!(
            spec.keys.is_sorted_by(|a, b| a < b),
            malformed,
            "a key is listed twice or out of order"
        );
        ensure!(
            spec.key_bytes() <= MAX_KEY_BYTES && spec.restored_bytes() <= MAX_SAMPLE_BYTES,
            ModelTooLarge {
                key_bytes: spec.key_bytes(),
                request_bytes: spec.restored_bytes(),
                key_limit: MAX_KEY_BYTES,
                request_limit: MAX_SAMPLE_BYTES
            }
        );
        Ok(spec)
    }

    /// The ring degree and the primes.
    pub fn params(&self) -> &Params {
        &self.params
    }

    /// The ring degree and the primes of replies.
    pub fn reply_params(&self) -> &Params {
        self.reply_ring.as_ref().map_or(&self.params, |ring| ring.params())
    }

    /// How the model bootstraps, if it does.
    pub fn bootstrapper(&self) -> Option<&Bootstrapper> {
        self.bootstrapper.as_ref()
    }

    /// The security level in bits, from the parameters alone. Bootstrapping's sparse key is checked
    /// for 128 and no more.
    pub fn security(&self) -> u32 {
        let level = |params: &Params| {
            Security::of(params.degree(), params.extended(params.limbs()).iter().map(|q| q.value()))
        };
        match self.bootstrapper {
            Some(_) => Security::Bits128.bits(),
            None => level(&self.params).min(level(self.reply_params())),
        }
    }

    /// Refuses parameters below this level of security.
    pub fn check_security(&self, least: Security) -> Result<()> {
        let (own, least) = (self.security(), least.bits());
        ensure!(own >= least, ModelTooWeak { security: own, least });
        Ok(())
    }

    /// How many ciphertexts' decryptions one key may share.
    pub fn shares(&self) -> u64 {
        self.message.shares.into()
    }

    /// How far each output may be from the original model's. Where the compiler did not say, a
    /// model with no guard has no approximation either, and of any other nothing is known.
    pub fn errors(&self) -> impl Iterator<Item = f64> {
        self.outputs.iter().map(|output| match output.message {
            proto::OutputSpec { error, tolerance, .. } if error > 0.0 => error.max(tolerance),
            proto::OutputSpec { tolerance, .. } if self.guard.is_none() => tolerance,
            _ => f64::INFINITY,
        })
    }

    /// Each sample that is not accepted. `batch` holds one row-major array for each input.
    pub fn refusals<'a>(&'a self, batch: &'a [&[f64]]) -> Result<impl Iterator<Item = Refusal>> {
        let count = count_samples(&self.inputs, batch)?;
        Ok((0..count).filter_map(|number| refusal(&self.inputs, batch, number)))
    }

    /// Fails with the first of [`Self::refusals`], if there is any.
    pub fn check_batch(&self, batch: &[&[f64]]) -> Result<()> {
        self.refusals(batch)?.next().map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// The samples that share the ciphertexts of a group.
    pub(crate) fn members(&self, group: usize, count: usize) -> Range<usize> {
        group * self.group_size()..count.min((group + 1) * self.group_size())
    }

    /// The model's inputs, in order.
    pub fn inputs(&self) -> &[InputSpec] {
        &self.inputs
    }

    /// The model's outputs, in order.
    pub fn outputs(&self) -> &[OutputSpec] {
        &self.outputs
    }

    /// The client's steps before encryption and after decryption, as JSON. It is empty if there are
    /// none.
    pub fn interface(&self) -> &str {
        &self.message.interface
    }

    pub(crate) fn model_id(&self) -> &[u8] {
        &self.message.model_id
    }

    /// How many samples share ciphertexts, as one group.
    pub fn group_size(&self) -> usize {
        self.grouping.size
    }

    /// How many keys for rotations and products the model needs, besides those for bootstrapping.
    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// The size of the evaluation keys. Sizes leave out the container's framing, about 25 bytes a
    /// limb.
    pub fn key_bytes(&self) -> usize {
        let own = self.keys.iter().map(|key| key.packed_bytes(&self.params));
        let own = own.chain(self.reply_ring.as_ref().map(SmallRing::key_bytes));
        memory::sum(own.chain(self.bootstrapper().map(Bootstrapper::key_bytes)))
    }

    /// The size of the request for one group of samples.
    pub fn request_bytes(&self) -> usize {
        self.input_bytes(|input| input.projected().unwrap_or(self.params.degree()))
    }

    /// The same without projection, which is what both parties hold and compute on.
    fn restored_bytes(&self) -> usize {
        self.input_bytes(|_| self.params.degree())
    }

    fn input_bytes(&self, len: impl Fn(&InputSpec) -> usize) -> usize {
        memory::sum(self.inputs.iter().map(|input| {
            let limbs = self.params.basis(input.limbs).iter();
            input.sent().saturating_mul(limbs.map(|q| q.packed_bytes(len(input))).sum())
        }))
    }

    /// The ciphertexts in the request for one group of samples.
    pub fn request_ciphertexts(&self) -> usize {
        memory::sum(self.inputs.iter().map(InputSpec::sent))
    }

    /// The size of the reply for one group of samples.
    pub fn reply_bytes(&self) -> usize {
        let trimmed = |limbs: usize, period: usize| -> usize {
            let values = self.reply_params().degree() + coefficient_count(period);
            self.reply_params().basis(limbs).iter().map(|q| q.packed_bytes(values)).sum()
        };
        let outputs = self.outputs.iter().map(|output| {
            let period = output.layout.period * self.grouping.size;
            output.sent().saturating_mul(trimmed(output.limbs, period))
        });
        memory::sum(outputs.chain(self.guard.map(|guard| trimmed(guard.limbs(), guard.period))))
    }

    /// Writes it as one message.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&self.message)
    }

    /// Reads and checks what [`Self::write`] wrote.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        Self::new(reader.take()?)
    }

    pub(crate) fn envelope(&self, key: KeyId, count: usize) -> proto::Envelope {
        let (spec_id, key_id) = (self.id.into(), key.0.into());
        proto::Envelope { spec_id, key_id, count: count as u32, ..Default::default() }
    }

    /// Opens keys, a request or a reply that must be for this model, and under `key` if given.
    pub(crate) fn read_envelope(
        &self,
        reader: &mut Reader,
        kind: Kind,
        key: Option<KeyId>,
    ) -> Result<(KeyId, proto::Envelope)> {
        reader.expect(kind)?;
        let envelope: proto::Envelope = reader.take()?;
        let found = KeyId::from_bytes(&envelope.key_id)?;
        ensure!(envelope.spec_id == self.id, OtherModel { found: kind });
        ensure!(key.is_none_or(|key| key == found), OtherClient { found: kind });
        ensure!(
            envelope.count as usize <= MAX_BATCH,
            malformed,
            "it claims over {MAX_BATCH} parts"
        );
        ensure!(envelope.request_id.len() <= 16, malformed, "a request's name is too long");
        ensure!(
            [0, note_bytes(envelope.count as usize)].contains(&envelope.note.len()),
            malformed,
            "the note of stand-ins does not fit the samples"
        );
        Ok((found, envelope))
    }
}

/// The identifier of a spec. It leaves out the fields that change no request or reply, so that an
/// older client, which does not know them, computes the same one. `model_id` covers them.
fn identity(message: &proto::Spec) -> [u8; 16] {
    let mut named = proto::Spec { shares: 0, ..message.clone() };
    named.outputs.iter_mut().for_each(|output| output.error = 0.0);
    container::fingerprint(&named)
}

/// Splits `0..count` into runs that keep every thread busy, so that a stream holds few at a time.
/// No run is longer than `most`.
pub(crate) fn rounds(count: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let size = threads::width().min(most).max(1);
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}
