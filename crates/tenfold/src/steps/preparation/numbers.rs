//! An array of floats in a spec: little-endian, in base64. An embedding table has millions.

use base64ct::{Base64, Encoding};
use serde_json::Value;
use tenfold_base::Result;

use crate::steps::filled;
use crate::steps::json::{FromJson, Record, Text, invalid, require, unknown};

pub struct Numbers {
    bytes: Vec<u8>,
    double: bool,
}

impl FromJson for Numbers {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| {
            if kind != "Numbers" {
                return Err(unknown(field));
            }
            let (double, Text(data)) = (record.get("double")?, record.get("data")?);
            let mut bytes = filled(data.len() / 4 * 3, |_| 0)?;
            let decoded = Base64::decode(data, &mut bytes).map(<[u8]>::len);
            bytes.truncate(decoded.map_err(|_| invalid("some numbers are not in base64"))?);
            let numbers = Self { bytes, double };
            require(numbers.bytes.len().is_multiple_of(numbers.width()), "a number is cut short")?;
            Ok(numbers)
        })
    }
}

impl Numbers {
    fn width(&self) -> usize {
        if self.double { 8 } else { 4 }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.width()
    }

    pub fn get(&self, index: usize) -> f64 {
        match self.double {
            true => f64::from_le_bytes(self.bytes.as_chunks().0[index]),
            false => f32::from_le_bytes(self.bytes.as_chunks().0[index]).into(),
        }
    }
}
