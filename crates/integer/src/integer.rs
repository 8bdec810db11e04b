//! Encrypted integers between circuits, and in files.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use num_bigint::BigInt;
use tenfold_base::container::{Reader, Writer};
use tenfold_base::proto::{self, integer_header::Form as Code};
use tenfold_base::{Error, ErrorKind, Result, ensure};
use tenfold_tfhe::{Ciphertext, KeyId};

use crate::form::MAX_MESSAGE;
use crate::{Form, MAX_BITS};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Sample {
    Encrypted(Arc<Ciphertext>),
    /// The serial number tells equal messages apart, as masks do, so that costs come out the same.
    Clear {
        serial: u64,
        message: u32,
    },
}

impl Sample {
    pub fn clear(message: u32) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::Clear { serial: NEXT.fetch_add(1, Relaxed), message }
    }
}

/// `±sample + offset`, which lies from `low` to `high`. It has one unit of noise at most.
#[derive(Clone)]
pub(crate) struct Digit {
    pub sample: Option<(i64, Sample)>,
    pub offset: i64,
    pub low: i64,
    pub high: i64,
}

#[derive(Clone)]
pub struct Integer {
    key: KeyId,
    form: Form,
    pub(crate) digits: Vec<Digit>,
}

impl Digit {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        let sign = self.sample.as_ref().map_or(0, |sample| sample.0);
        let [sign, offset, low, high] = [sign, self.offset, self.low, self.high].map(|n| n as i32);
        writer.put(&proto::IntegerDigit { sign, offset, low, high })?;
        match &self.sample {
            None => Ok(()),
            Some((_, Sample::Encrypted(ciphertext))) => ciphertext.write(writer),
            Some((_, Sample::Clear { .. })) => Err(not_encrypted()),
        }
    }

    fn read(reader: &mut Reader, key: KeyId, bounds: (i64, i64)) -> Result<Self> {
        let proto::IntegerDigit { sign, offset, low, high } = reader.take()?;
        let [sign, offset, low, high] = [sign, offset, low, high].map(i64::from);
        let sound = if sign == 0 {
            low == offset && high == offset
        } else {
            sign.abs() == 1 && low < high && offset.abs() <= 4 * MAX_MESSAGE
        };
        ensure!(
            sound && bounds.0 <= low && high <= bounds.1,
            malformed,
            "a digit's bounds are wrong"
        );
        let ciphertext = (sign != 0).then(|| Ciphertext::read(reader, key)).transpose()?;
        let sample = ciphertext.map(|ciphertext| (sign, Sample::Encrypted(Arc::new(ciphertext))));
        Ok(Self { sample, offset, low, high })
    }
}

pub(crate) fn not_encrypted() -> Error {
    ErrorKind::Security.error("a cleartext key and its values hide nothing, so they cannot be stored or sent. Use a real key.")
}

impl Integer {
    pub(crate) fn new(key: KeyId, form: Form, digits: Vec<Digit>) -> Self {
        Self { key, form, digits }
    }

    pub fn key(&self) -> KeyId {
        self.key
    }

    pub fn form(&self) -> &Form {
        &self.form
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let (form, moduli) = match &self.form {
            Form::Signed { .. } => (Code::Signed, &[][..]),
            Form::Fixed { signed: false, .. } => (Code::FixedUnsigned, &[][..]),
            Form::Fixed { signed: true, .. } => (Code::FixedSigned, &[][..]),
            Form::Crt { moduli } => (Code::Crt, &moduli[..]),
            Form::Bool => (Code::Bool, &[][..]),
            Form::Message { .. } => (Code::Message, &[][..]),
        };
        let (low, high) = self.form.range();
        writer.put(&proto::IntegerHeader {
            key_id: self.key.0.to_vec(),
            form: form.into(),
            digits: self.digits.len() as u32,
            low: low.to_signed_bytes_le(),
            high: high.to_signed_bytes_le(),
            moduli: moduli.to_vec(),
        })?;
        self.digits.iter().try_for_each(|digit| digit.write(writer))
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let header: proto::IntegerHeader = reader.take()?;
        let (key, count) = (KeyId::from_bytes(&header.key_id)?, header.digits as usize);
        // A redundant form can have two digits more than its bounds need.
        ensure!(count as u64 <= MAX_BITS + 2, malformed, "an integer has too many digits");
        let [low, high] = [&header.low, &header.high].map(|end| BigInt::from_signed_bytes_le(end));
        let small = |end: &BigInt| i64::try_from(end).map_err(Error::malformed);
        let form = match Code::try_from(header.form).map_err(Error::malformed)? {
            Code::Signed => Form::Signed { low, high },
            Code::FixedUnsigned => Form::Fixed { bits: 2 * header.digits, signed: false },
            Code::FixedSigned => Form::Fixed { bits: 2 * header.digits, signed: true },
            Code::Crt => Form::Crt { moduli: header.moduli },
            Code::Bool => Form::Bool,
            Code::Message => Form::Message { low: small(&low)?, high: small(&high)? },
        };
        ensure!(
            form.check_size().is_ok()
                && (matches!(form, Form::Signed { .. }) || count == form.digit_count()),
            malformed,
            "an integer's form is impossible"
        );
        let digits = (0..count).map(|index| Digit::read(reader, key, form.digit_range(index)));
        Ok(Self { key, digits: digits.collect::<Result<_>>()?, form })
    }
}
