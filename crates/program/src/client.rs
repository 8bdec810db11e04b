//! The side that holds the data and the secret key.

use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::pool::{Pool, Precompute};
use tenfold_base::time::SystemTime;
use tenfold_base::{Result, memory, proto, threads};
use tenfold_ckks::{encode, encode_pair};
use tenfold_rlwe::{KeyId, Projected, PublicKey, SecretKey, Seeded, SwitchKey, Zero};
use zeroize::Zeroizing;

use crate::ledger::Ledger;
use crate::spec::rounds;
use crate::stand_ins::NoteKey;
use crate::tensors::{count_at_once, refusal};
use crate::{BadSamples, Progress, Spec};

/// One ciphertext of a request.
enum Fresh {
    Whole(Seeded),
    Projected(Projected),
}

/// A secret key for one model. It encrypts requests, and decrypts their replies.
pub struct Client {
    pub(crate) spec: Arc<Spec>,
    pub(crate) secret: SecretKey,
    /// Present if replies are in a small ring.
    pub(crate) reply_secret: Option<SecretKey>,
    pub(crate) note_key: NoteKey,
    /// Present if the model is shareable.
    pub(crate) ledger: Option<Arc<Ledger>>,
    created_ms: u64,
    /// The bytes of evaluation keys that have been made.
    pub progress: Progress,
    pool: Pool<Zero>,
}

impl Client {
    /// A client with a new secret key.
    pub fn new(spec: Arc<Spec>) -> Result<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Self::with_secret(SecretKey::generate(&spec.params)?, spec, now, 0)
    }

    fn with_secret(
        secret: SecretKey,
        spec: Arc<Spec>,
        created_ms: u64,
        shared: u64,
    ) -> Result<Self> {
        let ledger = (spec.shares() > 0).then(|| Ledger::of(secret.id(), shared)).transpose()?;
        let (note_key, progress, pool) =
            (NoteKey::of(&secret), Progress::default(), Pool::default());
        let reply_secret = spec.reply_ring.as_ref().map(|ring| secret.derive(ring.params()));
        Ok(Self { spec, secret, reply_secret, note_key, ledger, created_ms, progress, pool })
    }

    /// The spec that it was made from.
    pub fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    /// The public id by which requests, replies and evaluation keys name this key.
    pub fn key_id(&self) -> KeyId {
        self.secret.id()
    }

    /// When the key was made, in milliseconds since 1970, if its file said.
    pub fn created_ms(&self) -> Option<u64> {
        Some(self.created_ms).filter(|&time| time > 0)
    }

    /// Writes the spec and the secret key.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.spec.write(writer)?;
        let shared = self.ledger.as_ref().map_or(0, |ledger| ledger.shared());
        let proto::SecretKey { key_id, coefficients } = self.secret.to_proto();
        let message =
            proto::ClientKey { key_id, coefficients, created_ms: self.created_ms, shared };
        let written = writer.put(&message);
        drop(Zeroizing::new(message.coefficients));
        written
    }

    /// Reads what [`Self::write`] wrote.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        let spec = Arc::new(Spec::read(reader)?);
        // The ring's tables and the secret take far more memory than their file, so this first
        // checks that so much can be allocated.
        let limbs = spec.params.extended(spec.params.limbs()).len();
        memory::reserve(
            std::hint::black_box(&mut Vec::<u64>::new()),
            8 * limbs * spec.params.degree(),
        )?;
        let proto::ClientKey { key_id, coefficients, created_ms, shared } = reader.take()?;
        let secret =
            SecretKey::from_proto(proto::SecretKey { key_id, coefficients }, &spec.params)?;
        Self::with_secret(secret, spec, created_ms, shared)
    }

    /// Writes the keys that a server needs. It makes them as it writes, so it never holds more than
    /// a few.
    pub fn write_evaluation_keys(&self, writer: &mut Writer) -> Result<()> {
        let spec = &self.spec;
        writer.put(&spec.envelope(self.secret.id(), spec.keys.len()))?;
        self.progress.plan(spec.key_bytes());
        rounds(spec.keys.len(), usize::MAX).try_for_each(|round| {
            let keys = threads::try_map_owned(spec.keys[round].to_vec(), |shape| {
                SwitchKey::generate(&self.secret, shape)
            })?;
            self.progress
                .advance(keys.iter().map(|key| key.shape.packed_bytes(&spec.params)).sum());
            keys.iter().try_for_each(|key| key.write(writer, &spec.params))
        })?;
        if let Some((ring, small)) = spec.reply_ring.as_ref().zip(self.reply_secret.as_ref()) {
            ring.write_key(&self.secret, small, writer)?;
            self.progress.advance(ring.key_bytes());
        }
        spec.bootstrapper().map_or(Ok(()), |bootstrapper| {
            bootstrapper.stream_keys(&self.secret, writer, |bytes| self.progress.advance(bytes))
        })
    }

    /// Writes the key under which a model's owner encrypts its weights.
    pub fn write_public_key(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&self.spec.envelope(self.secret.id(), 1))?;
        PublicKey::generate(&self.secret)?.write(writer)
    }

    /// Writes a request, or fails if any sample is refused. `batch` holds one row-major array for
    /// each input.
    pub fn encrypt(&self, batch: &[&[f64]], request: &mut Writer) -> Result<()> {
        self.encrypt_with(BadSamples::Refuse, batch, request)
    }

    /// As [`Self::encrypt`], where `bad` says what to do with a refused sample.
    pub fn encrypt_with(
        &self,
        bad: BadSamples,
        batch: &[&[f64]],
        request: &mut Writer,
    ) -> Result<()> {
        let spec = &self.spec;
        let count = count_at_once(&spec.inputs, batch)?;
        let screen = |number| match refusal(&spec.inputs, batch, number) {
            Some(refusal) if bad == BadSamples::Refuse => Err(refusal.into()),
            other => Ok(other.is_some()),
        };
        let stand_ins = (0..count).map(screen).collect::<Result<Vec<_>>>()?;
        let mut envelope = spec.envelope(self.secret.id(), count);
        envelope.request_id = self.note_key.request_id(stand_ins.contains(&true))?;
        if bad == BadSamples::ReplaceAndNote {
            envelope.note = self.note_key.note(&envelope.request_id, &stand_ins);
        }
        request.put(&envelope)?;
        rounds(count.div_ceil(spec.group_size()), usize::MAX).try_for_each(|round| {
            let samples = threads::try_map_owned(round.collect(), |group| {
                let members = spec.members(group, count);
                let numbers = (members.start..).take(spec.group_size());
                let own =
                    |number| (members.contains(&number) && !stand_ins[number]).then_some(number);
                self.encrypt_group(batch, &Vec::from_iter(numbers.map(own)))
            })?;
            samples.iter().flatten().try_for_each(|ciphertext| match ciphertext {
                Fresh::Whole(own) => own.write(request, &spec.params),
                Fresh::Projected(own) => own.write(request, &spec.params),
            })
        })
    }

    /// `samples` has the sample for each place in the group, or `None`. An empty place repeats a
    /// real sample, since made-up values could take a hidden value out of range and spoil the
    /// group. If there is no real sample, nothing can be spoiled.
    fn encrypt_group(&self, batch: &[&[f64]], samples: &[Option<usize>]) -> Result<Vec<Fresh>> {
        let (params, group_size) = (&self.spec.params, self.spec.group_size());
        let last = samples.iter().flatten().next_back();
        let mut ciphertexts = Vec::new();
        for (input, all) in self.spec.inputs.iter().zip(batch) {
            let period = input.layout.period * group_size;
            let spare =
                last.map_or_else(|| input.middle(), |&last| input.sample(all, last).to_vec());
            let own =
                |sample: &Option<usize>| sample.map_or(&spare[..], |own| input.sample(all, own));
            let members = Vec::from_iter(samples.iter().map(own));
            let slots = |index: usize| {
                let mut slots = Vec::with_capacity(input.layout.period * group_size);
                for position in (index * input.layout.period..).take(input.layout.period) {
                    slots.extend(members.iter().map(|sample| input.packed(sample, position)));
                }
                slots
            };
            // The server's trace multiplies the scale by as much as the projection saves.
            let kept = input.projected().map_or(1.0, |len| len as f64 / params.degree() as f64);
            let (scale, basis) = (input.message.scale * kept, params.basis(input.limbs));
            ciphertexts.extend(threads::try_map(input.sent(), |index| {
                // The server parts a pair by adding a conjugate, which doubles the scale.
                let plain = match input.message.paired {
                    true => {
                        encode_pair([&slots(2 * index), &slots(2 * index + 1)], scale / 2.0, basis)
                    }
                    false => encode(&slots(index), period, scale, basis),
                }?;
                let plain = plain.spread(params.degree());
                let whole = match self.pool.take() {
                    Some(zero) => zero.encrypt(&plain, params),
                    None => self.secret.encrypt(&plain)?,
                };
                Ok(match input.projected() {
                    Some(len) => Fresh::Projected(Projected::new(whole, len, params)),
                    None => Fresh::Whole(whole),
                })
            })?);
        }
        Ok(ciphertexts)
    }
}

impl Precompute for Client {
    type Zero = Zero;

    fn pool(&self) -> &Pool<Zero> {
        &self.pool
    }

    fn fresh_zero(&self) -> Result<Zero> {
        Zero::new(&self.spec.params, |zero| self.secret.encrypt(zero))
    }

    fn zero_bytes(&self) -> usize {
        Zero::bytes(&self.spec.params)
    }
}
