//! Reads the JSON in which a spec holds its steps.
//!
//! It comes from the server, so every type and size is checked. An error names the field, and
//! quotes nothing that the server wrote, which a derived reader's errors would.

use std::sync::Arc;

use serde_json::{Map, Value};
use tenfold_base::{Error, Result};

use crate::Label;

/// Arrays in base64 do not count: they take no more memory than their text.
const MAX_BYTES: usize = 1 << 24;
/// An object takes a hundred times its text in memory. Valid steps have under 2^17.
const MAX_OBJECTS: usize = 1 << 19;
const MAX_CHARACTERS: usize = 4096;

pub fn invalid(cause: impl Into<String>) -> Error {
    Error::InvalidSteps { cause: cause.into() }
}

pub fn require(condition: bool, cause: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(invalid(cause)) }
}

pub fn parse(text: &str) -> Result<Value> {
    let is_array = |part: &&str| {
        part.len() > MAX_CHARACTERS
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
    };
    let arrays = || text.split('"').filter(is_array).map(str::len).sum::<usize>();
    let fits = text.len() <= MAX_BYTES || text.len() - arrays() <= MAX_BYTES;
    require(fits, "they take over 16 MiB")?;
    require(text.matches('{').count() <= MAX_OBJECTS, "they have over 2^19 parts")?;
    serde_json::from_str(text).map_err(|_| invalid("they are not JSON, or a number is too large"))
}

pub fn unknown(field: &str) -> Error {
    invalid(format!("{field} holds something of an unknown kind"))
}

fn too_large(field: &str) -> Error {
    invalid(format!("{field} is too large"))
}

pub trait FromJson: Sized {
    fn from_json(value: Value, field: &str) -> Result<Self>;
}

/// The fields of an object that have not been read yet.
pub struct Record<'a> {
    kind: &'a str,
    fields: Map<String, Value>,
}

impl Record<'_> {
    /// `read` gets the object's `kind`, and must take all its other fields.
    pub fn read<T>(
        value: Value,
        field: &str,
        read: impl FnOnce(&str, &mut Record) -> Result<T>,
    ) -> Result<T> {
        let Value::Object(mut fields) = value else { return Err(unknown(field)) };
        let Some(Value::String(kind)) = fields.remove("kind") else { return Err(unknown(field)) };
        let mut record = Record { kind: &kind, fields };
        let value = read(&kind, &mut record)?;
        if record.fields.is_empty() { Ok(value) } else { Err(record.wrong_fields()) }
    }

    /// Only a kind that `read` knows gets this far, so it is safe to quote.
    fn wrong_fields(&self) -> Error {
        invalid(format!("{} has the wrong fields", self.kind))
    }

    pub fn get<T: FromJson>(&mut self, field: &str) -> Result<T> {
        T::from_json(self.fields.remove(field).ok_or_else(|| self.wrong_fields())?, field)
    }

    /// A field that older specs lack, and that newer ones leave out at its default.
    pub fn get_or<T: FromJson>(&mut self, field: &str, default: T) -> Result<T> {
        self.fields.remove(field).map_or(Ok(default), |value| T::from_json(value, field))
    }
}

impl FromJson for bool {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        value.as_bool().ok_or_else(|| unknown(field))
    }
}

impl FromJson for i64 {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        value.as_i64().ok_or_else(|| if value.is_u64() { too_large(field) } else { unknown(field) })
    }
}

/// An index or a size that does not fit becomes the largest, which every later check refuses.
impl FromJson for usize {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Ok(i64::from_json(value, field)?.try_into().unwrap_or(Self::MAX))
    }
}

impl FromJson for f64 {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        value.as_f64().ok_or_else(|| unknown(field))
    }
}

impl FromJson for String {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        match value {
            Value::String(text) if text.chars().count() <= MAX_CHARACTERS => Ok(text),
            Value::String(_) => Err(too_large(field)),
            _ => Err(unknown(field)),
        }
    }
}

/// A string of any length.
pub struct Text(pub String);

impl FromJson for Text {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        if let Value::String(text) = value { Ok(Self(text)) } else { Err(unknown(field)) }
    }
}

impl FromJson for Label {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        match value {
            Value::Bool(flag) => Ok(Self::Bool(flag)),
            Value::Number(_) if value.is_f64() => f64::from_json(value, field).map(Self::Real),
            Value::Number(_) => i64::from_json(value, field).map(Self::Integer),
            _ => String::from_json(value, field).map(Arc::from).map(Self::Text),
        }
    }
}

impl<T: FromJson> FromJson for Option<T> {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        (!value.is_null()).then(|| T::from_json(value, field)).transpose()
    }
}

impl<T: FromJson> FromJson for Vec<T> {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        let Value::Array(items) = value else { return Err(unknown(field)) };
        items.into_iter().map(|item| T::from_json(item, field)).collect()
    }
}
