//! The side that holds the data and the secret key.

use std::ops::Range;
use std::sync::Arc;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::pool::{Pool, Precompute};
use tenfold_base::{Result, ensure, threads};
use tenfold_ckks::{Complex, coefficient_count, decode, encode};
use tenfold_rlwe::{PublicKey, SecretKey, Seeded, SwitchKey, Trimmed, Zero};

use crate::spec::rounds;
use crate::tensors::check_batch;
use crate::{OutputSpec, Progress, Spec};

pub struct Client {
    spec: Arc<Spec>,
    secret: SecretKey,
    pub progress: Progress,
    pool: Pool<Zero>,
}

impl Client {
    pub fn new(spec: Arc<Spec>) -> Result<Self> {
        Ok(Self::with_secret(SecretKey::generate(&spec.params)?, spec))
    }

    fn with_secret(secret: SecretKey, spec: Arc<Spec>) -> Self {
        Self { spec, secret, progress: Progress::default(), pool: Pool::default() }
    }

    pub fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.spec.write(writer)?;
        self.secret.write(writer)
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let spec = Arc::new(Spec::read(reader)?);
        Ok(Self::with_secret(SecretKey::read(reader, &spec.params)?, spec))
    }

    /// Makes the keys as it writes them, so it never holds more than a few.
    pub fn write_evaluation_keys(&self, writer: &mut Writer) -> Result<()> {
        let spec = &self.spec;
        spec.write_envelope(writer, self.secret.id(), spec.keys.len())?;
        self.progress.plan(spec.key_bytes());
        rounds(spec.keys.len()).try_for_each(|round| {
            let keys = threads::try_map_owned(spec.keys[round].to_vec(), |shape| {
                SwitchKey::generate(&self.secret, shape)
            })?;
            self.progress
                .advance(keys.iter().map(|key| key.shape.packed_bytes(&spec.params)).sum());
            keys.iter().try_for_each(|key| key.write(writer, &spec.params))
        })?;
        spec.bootstrapper().map_or(Ok(()), |bootstrapper| {
            bootstrapper.stream_keys(&self.secret, writer, |bytes| self.progress.advance(bytes))
        })
    }

    pub fn write_public_key(&self, writer: &mut Writer) -> Result<()> {
        self.spec.write_envelope(writer, self.secret.id(), 1)?;
        PublicKey::generate(&self.secret)?.write(writer)
    }

    /// The samples that share the ciphertexts of a group.
    fn members(&self, group: usize, count: usize) -> Range<usize> {
        group * self.spec.lanes()..count.min((group + 1) * self.spec.lanes())
    }

    pub fn zeros_per_group(&self) -> usize {
        self.spec.inputs.iter().map(|input| input.layout.ciphertexts).sum()
    }

    /// `batch` holds one row-major array for each input.
    pub fn encrypt(&self, batch: &[&[f64]], request: &mut Writer) -> Result<()> {
        let count = check_batch(&self.spec.inputs, batch)?;
        self.spec.write_envelope(request, self.secret.id(), count)?;
        rounds(count.div_ceil(self.spec.lanes())).try_for_each(|round| {
            let samples = threads::try_map_owned(round.collect(), |group| {
                self.encrypt_group(batch, self.members(group, count))
            })?;
            samples
                .iter()
                .flatten()
                .try_for_each(|ciphertext| ciphertext.write(request, &self.spec.params))
        })
    }

    /// Spare lanes repeat the last sample, since made-up values could be out of range.
    fn encrypt_group(&self, batch: &[&[f64]], members: Range<usize>) -> Result<Vec<Seeded>> {
        let (params, lanes) = (&self.spec.params, self.spec.lanes());
        let mut ciphertexts = Vec::new();
        for (input, all) in self.spec.inputs.iter().zip(batch) {
            let period = input.layout.period * lanes;
            ciphertexts.extend(threads::try_map(input.layout.ciphertexts, |index| {
                let value = |slot: usize| {
                    let number = (members.start + slot % lanes).min(members.end - 1);
                    input.packed(all, number, slot / lanes)
                };
                let slots: Vec<_> = (index * period..(index + 1) * period).map(value).collect();
                let plain =
                    encode(&slots, period, input.message.scale, params.basis(params.limbs()))?;
                let plain = plain.spread(params.degree());
                match self.pool.take() {
                    Some(zero) => Ok(zero.encrypt(&plain, params)),
                    None => self.secret.encrypt(&plain),
                }
            })?);
        }
        Ok(ciphertexts)
    }

    /// Returns one row-major array for each output.
    pub fn decrypt(&self, reply: &mut Reader) -> Result<Vec<Vec<f64>>> {
        let (spec, lanes) = (&self.spec, self.spec.lanes());
        let (_, count) = spec.read_envelope(reply, Kind::Reply, Some(self.secret.id()))?;
        let mut outputs = vec![Vec::new(); spec.outputs.len()];
        for members in (0..count.div_ceil(lanes)).map(|group| self.members(group, count)) {
            ensure!(
                spec.guard.map_or(Ok(true), |guard| guard.holds(reply, &self.secret))?,
                Range,
                "{} took a hidden value beyond the range that its activation was fitted on, so it is \
                 unlike the samples. Compile with samples like it.",
                match members.len() {
                    1 => format!("sample {}", members.start),
                    _ => format!("one of samples {} to {}", members.start, members.end - 1),
                }
            );
            for (output, values) in spec.outputs.iter().zip(&mut outputs) {
                let slots = self.decrypt_slots(reply, output)?;
                for (lane, number) in members.clone().enumerate() {
                    let own: Vec<_> = slots[lane..].iter().step_by(lanes).copied().collect();
                    values.extend(checked(&own, output, number)?);
                }
            }
        }
        Ok(outputs)
    }

    fn decrypt_slots(&self, reply: &mut Reader, output: &OutputSpec) -> Result<Vec<Complex>> {
        let (params, period) = (&self.spec.params, output.layout.period * self.spec.lanes());
        let mut slots = Vec::new();
        for _ in 0..output.layout.ciphertexts {
            let ciphertext = Trimmed::read(reply, output.limbs, coefficient_count(period), params)?;
            let plain = ciphertext.decrypt(&self.secret);
            slots.extend(decode(&plain, output.message.scale, params.basis(output.limbs)));
        }
        Ok(slots)
    }
}

/// The output of sample `number`, from its slots.
fn checked(slots: &[Complex], output: &OutputSpec, number: usize) -> Result<Vec<f64>> {
    let message = &output.message;
    let values: Vec<_> = slots[..output.size].iter().map(|slot| slot.re).collect();
    output.check(&values, number)?;
    // The imaginary parts should be zero, and went through the same amplification as the real
    // ones, so they measure this very sample's noise. Rounded weights and a wrap around the
    // modulus leave them zero, but scatter over the real parts, and so show in the padding.
    let padding = slots[output.size..output.layout.positions()].iter().map(|slot| slot.re);
    let mut zeros = slots.iter().map(|slot| slot.im).chain(padding);
    ensure!(
        zeros.all(|zero| zero.abs() <= message.tolerance),
        Range,
        "output {:?} of sample {number} overflowed or is less precise than the tolerance {}: its \
         input took a value beyond the compiled range. Compile with samples like it.",
        message.name,
        message.tolerance
    );
    Ok(values)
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
