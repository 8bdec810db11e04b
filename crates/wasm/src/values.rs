//! The library's values and errors, as JavaScript's.

use js_sys::{Array, Number, Object, Reflect};
use tenfold::{Cause, Error, ErrorKind, Label, Refusal};
use wasm_bindgen::JsValue;

/// An error on its way to JavaScript, where it is an object with `kind` and `message`.
pub struct Thrown(Error);
pub type Result<T> = std::result::Result<T, Thrown>;

impl From<Error> for Thrown {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Thrown> for JsValue {
    fn from(Thrown(error): Thrown) -> Self {
        let kind = match error.kind() {
            ErrorKind::Range | ErrorKind::Depth => "range",
            ErrorKind::KeyMismatch | ErrorKind::MissingKey => "key-mismatch",
            ErrorKind::Security => "security",
            ErrorKind::Format => "format",
            ErrorKind::Shape => "shape",
            ErrorKind::Memory => "memory",
            ErrorKind::Unsupported | ErrorKind::Io | ErrorKind::Interrupted => "unsupported",
        };
        object(&[("kind", kind.into()), ("message", error.to_string().into())])
    }
}

pub fn object(fields: &[(&str, JsValue)]) -> JsValue {
    let object = Object::new();
    for (name, value) in fields {
        // Only a frozen object or a proxy refuses a field.
        _ = Reflect::set(&object, &JsValue::from_str(name), value);
    }
    object.into()
}

pub fn list<T: Into<JsValue>>(items: impl IntoIterator<Item = T>) -> JsValue {
    Array::from_iter(items.into_iter().map(Into::<JsValue>::into)).into()
}

pub fn or_null(value: Option<impl Into<JsValue>>) -> JsValue {
    value.map_or(JsValue::NULL, Into::into)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A whole number is a `bigint` only where a `number` would round it.
pub fn label(label: &Label) -> JsValue {
    match *label {
        Label::Bool(flag) => flag.into(),
        Label::Integer(value) if (value as f64).abs() > Number::MAX_SAFE_INTEGER => value.into(),
        Label::Integer(value) => (value as f64).into(),
        Label::Real(value) => value.into(),
        Label::Text(ref text) => JsValue::from_str(text),
    }
}

/// A refusal in a part of a batch, whose samples are numbered from `first`.
pub fn refusal(refusal: &Refusal, first: usize) -> JsValue {
    let cause = match refusal.cause {
        Cause::Input => "input",
        Cause::Range => "range",
        Cause::Group => "group",
    };
    let cell = match &refusal.error {
        Error::BadCell { column, fault, .. } => Some(object(&[
            ("column", column.index.into()),
            ("problem", fault.problem().into()),
            ("fix", fault.fix().into()),
        ])),
        _ => None,
    };
    object(&[
        ("samples", list(refusal.samples.iter().map(|sample| first + sample))),
        ("cause", cause.into()),
        ("message", refusal.error.to_string().into()),
        ("cell", or_null(cell)),
    ])
}
