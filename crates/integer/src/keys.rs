//! Keys for integers: real ones, and the cleartext back end that stands in for them.

use std::sync::Arc;

use num_bigint::BigInt;
use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Error, ErrorKind, Result, ensure, threads};
use tenfold_tfhe::{self as tfhe, KeyId};

use crate::integer::{Digit, Sample, not_encrypted};
use crate::{Circuit, Cost, Form, Integer, Parameters, Requirements, Value};

/// [`ServerKey::map`] starts another circuit at this size, which bounds its memory and still
/// leaves every thread full batches.
const CIRCUIT_SIZE: usize = 1 << 14;
/// The most digits in the results of one call. As fresh ciphertexts, they take 2 GiB.
const MAX_DIGITS: usize = 1 << 24;

fn check_digits(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_DIGITS,
        Unsupported,
        "these integers would have over {MAX_DIGITS} digits in all. Split the array, or use fewer bits."
    );
    Ok(())
}

pub struct ClientKey {
    id: KeyId,
    requirements: Requirements,
    /// None on the cleartext back end.
    tfhe: Option<tfhe::ClientKey>,
}

/// Computes, and cannot decrypt.
pub struct ServerKey {
    id: KeyId,
    requirements: Requirements,
    tfhe: Option<tfhe::ServerKey>,
}

impl From<tfhe::ClientKey> for ClientKey {
    fn from(key: tfhe::ClientKey) -> Self {
        Self { id: key.id(), requirements: *key.parameters().requirements(), tfhe: Some(key) }
    }
}

impl From<tfhe::ServerKey> for ServerKey {
    fn from(key: tfhe::ServerKey) -> Self {
        Self { id: key.id(), requirements: *key.parameters().requirements(), tfhe: Some(key) }
    }
}

impl ClientKey {
    pub fn generate(parameters: Parameters) -> Result<Self> {
        tfhe::ClientKey::generate(parameters).map(Self::from)
    }

    /// Hides nothing. It runs the same tables as a real key, for tests and for counting costs.
    pub fn cleartext(requirements: Requirements) -> Result<Self> {
        requirements.validate()?;
        Ok(Self { id: KeyId::fresh()?, requirements, tfhe: None })
    }

    pub fn id(&self) -> KeyId {
        self.id
    }

    pub fn requirements(&self) -> &Requirements {
        &self.requirements
    }

    pub fn server_key(&self) -> Result<ServerKey> {
        let tfhe = self.tfhe.as_ref().map(tfhe::ServerKey::generate).transpose()?;
        Ok(ServerKey { id: self.id, requirements: self.requirements, tfhe })
    }

    /// The number of digits and their bounds depend on the form alone.
    pub fn encrypt(&self, value: &BigInt, form: &Form) -> Result<Integer> {
        form.check(&self.requirements)?;
        let (low, high) = form.range();
        if !(&low..=&high).contains(&value) {
            let range = match low.bits().max(high.bits()) {
                0..=64 => format!("{low} to {high}"),
                bits => format!("{bits} bits"),
            };
            return Err(ErrorKind::Range.error(format!(
                "a value does not fit: this {form} integer holds {range}. Use more bits."
            )));
        }
        let digit = |(index, message): (usize, i64)| {
            let (low, high) = form.digit_range(index);
            let sample = match &self.tfhe {
                Some(key) => Sample::Encrypted(Arc::new(key.encrypt(message)?)),
                None => Sample::clear(message as u32),
            };
            let (sample, offset) = if low < high { (Some((1, sample)), 0) } else { (None, low) };
            Ok(Digit { sample, offset, low, high })
        };
        let digits = form.split(value).into_iter().enumerate().map(digit);
        Ok(Integer::new(self.id, form.clone(), digits.collect::<Result<_>>()?))
    }

    pub fn encrypt_all(&self, values: &[BigInt], form: &Form) -> Result<Vec<Integer>> {
        form.check(&self.requirements)?;
        check_digits(values.len().saturating_mul(form.digit_count()))?;
        threads::try_map(values.len(), |i| self.encrypt(&values[i], form))
    }

    pub fn decrypt(&self, integer: &Integer) -> Result<BigInt> {
        self.id.check(integer.key())?;
        let (mut digits, mut sound) = (Vec::new(), true);
        for Digit { sample, offset, low, high } in &integer.digits {
            let message = match (sample, &self.tfhe) {
                (None, _) => 0,
                (Some((sign, Sample::Encrypted(c))), Some(key)) => {
                    sign * i64::from(key.decrypt(c)?)
                }
                (Some((sign, Sample::Clear { message, .. })), None) => sign * i64::from(*message),
                _ => return Err(Error::malformed("a digit is not of its key's kind")),
            };
            let digit =
                low + ((message + offset - low) & ((2 << self.requirements.message_bits) - 1));
            sound &= digit <= *high;
            digits.push(digit);
        }
        let (value, (low, high)) = (integer.form().join(&digits), integer.form().range());
        ensure!(
            sound && (low..=high).contains(&value),
            Range,
            "the result is outside its public bounds: it was altered, or a bootstrap failed. \
             Discard it, and do not tell the server."
        );
        Ok(value)
    }

    pub fn tfhe(&self) -> Option<&tfhe::ClientKey> {
        self.tfhe.as_ref()
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.tfhe().ok_or_else(not_encrypted)?.write(writer)
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        tfhe::ClientKey::read(reader).map(Self::from)
    }
}

impl ServerKey {
    pub fn id(&self) -> KeyId {
        self.id
    }

    pub fn requirements(&self) -> &Requirements {
        &self.requirements
    }

    /// None on the cleartext back end.
    pub fn tfhe(&self) -> Option<&tfhe::ServerKey> {
        self.tfhe.as_ref()
    }

    pub fn circuit(&self) -> Circuit<'_> {
        Circuit::new(self)
    }

    /// Builds `count` independent results, and computes them as one batch.
    pub fn map(
        &self,
        count: usize,
        mut build: impl FnMut(&mut Circuit, usize) -> Result<Value>,
    ) -> Result<(Vec<Integer>, Cost)> {
        let (mut results, mut total, mut digits) = (Vec::new(), Cost::default(), 0);
        while results.len() < count {
            let (mut circuit, mut outputs) = (self.circuit(), Vec::new());
            while results.len() + outputs.len() < count && circuit.size() < CIRCUIT_SIZE {
                threads::checkpoint()?;
                let output = build(&mut circuit, results.len() + outputs.len())?;
                digits += output.digits.len();
                check_digits(digits)?;
                outputs.push(output);
            }
            let (integers, cost) = circuit.run(&outputs)?;
            results.extend(integers);
            total.add_beside(&cost);
        }
        Ok((results, total))
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.tfhe().ok_or_else(not_encrypted)?.write(writer)
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        tfhe::ServerKey::read(reader).map(Self::from)
    }
}
