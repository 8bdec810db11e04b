//! The caller's tables, and single values of any type.

use std::ffi::{CStr, c_char};

use tenfold::{Cell, Column, Label, Table};

use crate::calls::{Outcome, misuse, slice};
use crate::spec::{TenfoldText, text};

/// The value is `real`. NaN is a gap.
pub const TENFOLD_VALUE_REAL: u32 = 0;
/// The value is `integer`. True and false are 1 and 0.
pub const TENFOLD_VALUE_INTEGER: u32 = 1;
/// The value is `text`.
pub const TENFOLD_VALUE_TEXT: u32 = 2;
/// Python's None: a gap among numbers, and a category to an encoder that was fitted on it.
pub const TENFOLD_VALUE_NONE: u32 = 3;

/// A cell, a class or a label. `kind` is a `TENFOLD_VALUE_`, and says which field holds it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenfoldValue {
    pub kind: u32,
    pub real: f64,
    pub integer: i64,
    pub text: TenfoldText,
}

/// A value for each row, in one of the four arrays. The others are null.
#[repr(C)]
pub struct TenfoldColumn {
    /// UTF-8. If no column has a name, or the model has none, columns are taken in order.
    pub name: *const c_char,
    /// NaN is a gap.
    pub reals: *const f64,
    /// As `reals`, and scaled in float32 wherever scikit-learn would do so.
    pub singles: *const f32,
    /// UTF-8. A null pointer is a gap, as NaN is.
    pub texts: *const *const c_char,
    /// For integers, or for values of several types.
    pub values: *const TenfoldValue,
}

fn utf8<'a>(bytes: &'a [u8], name: &str) -> Outcome<&'a str> {
    str::from_utf8(bytes).map_err(|_| misuse(format!("`{name}` is not UTF-8. Convert it.")))
}

unsafe fn optional_text<'a>(start: *const c_char, name: &str) -> Outcome<Option<&'a str>> {
    (!start.is_null()).then(|| utf8(unsafe { CStr::from_ptr(start) }.to_bytes(), name)).transpose()
}

impl TenfoldValue {
    /// Its text points into `label`.
    pub(crate) fn of(label: Option<&Label>) -> Self {
        let none = Self { kind: TENFOLD_VALUE_NONE, real: 0.0, integer: 0, text: text("") };
        let whole = |integer| Self { kind: TENFOLD_VALUE_INTEGER, integer, ..none };
        match label {
            None => none,
            Some(&Label::Bool(flag)) => whole(flag.into()),
            Some(&Label::Integer(integer)) => whole(integer),
            Some(&Label::Real(real)) => Self { kind: TENFOLD_VALUE_REAL, real, ..none },
            Some(Label::Text(own)) => Self { kind: TENFOLD_VALUE_TEXT, text: text(own), ..none },
        }
    }

    unsafe fn cell(&self) -> Outcome<Cell> {
        match self.kind {
            TENFOLD_VALUE_REAL => Ok(Cell::Real(self.real)),
            TENFOLD_VALUE_INTEGER => Ok(Cell::Integer(self.integer)),
            TENFOLD_VALUE_TEXT => {
                let bytes = unsafe { slice(self.text.data.cast(), self.text.size, "text") }?;
                utf8(bytes, "text").map(Cell::from)
            }
            TENFOLD_VALUE_NONE => Ok(Cell::Null),
            kind => Err(misuse(format!("a value's `kind` is {kind}. Give a TENFOLD_VALUE_."))),
        }
    }
}

impl TenfoldColumn {
    unsafe fn column(&self, rows: usize) -> Outcome<Column> {
        let Self { reals, singles, texts, values, .. } = *self;
        match [reals.is_null(), singles.is_null(), texts.is_null(), values.is_null()] {
            [true, true, true, true] if rows == 0 => Ok(Column::Float64(Vec::new())),
            [false, true, true, true] => {
                Ok(unsafe { slice(reals, rows, "reals") }?.to_vec().into())
            }
            [true, false, true, true] => {
                Ok(unsafe { slice(singles, rows, "singles") }?.to_vec().into())
            }
            [true, true, false, true] => {
                let texts = unsafe { slice(texts, rows, "texts") }?.iter();
                texts.map(|&start| unsafe { optional_text(start, "texts") }).collect()
            }
            [true, true, true, false] => {
                let values = unsafe { slice(values, rows, "values") }?.iter();
                values.map(|value| unsafe { value.cell() }).collect()
            }
            _ => {
                Err(misuse("a column has no array, or several. Give one, and make the rest null."))
            }
        }
    }
}

pub unsafe fn table(columns: &[TenfoldColumn], rows: usize) -> Outcome<Table> {
    if columns.iter().all(|column| column.name.is_null()) {
        let columns = columns.iter().map(|column| unsafe { column.column(rows) });
        return columns.collect::<Outcome<Vec<_>>>().map(Table::in_order);
    }
    columns.iter().try_fold(Table::new(), |table, column| {
        let name = unsafe { optional_text(column.name, "name") }?
            .ok_or_else(|| misuse("only some columns have a `name`. Name all or none."))?;
        Ok(table.with(name, unsafe { column.column(rows) }?))
    })
}
