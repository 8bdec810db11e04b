//! A user's table: columns of numbers, text and gaps.

use std::borrow::Cow;
use std::collections::HashMap;

use tenfold_base::{Result, ensure};

/// One value of a column that may hold anything. A gap is NaN, as [`Cell::GAP`].
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// A number, or NaN for a gap.
    Real(f64),
    /// A whole number, which matches a category exactly however large it is.
    Integer(i64),
    /// Text, which is never read as a number.
    Text(String),
    /// Python's `None`. Among numbers it is a gap, and an encoder may know it as a category.
    Null,
    /// pandas' `NA`. It is a gap, except to an encoder that takes it for an unknown category.
    NotAvailable,
    /// A value of another type, such as a date. It is no number and no known category.
    Other,
    /// A collection, such as a list. It cannot even be an unknown category.
    Nested,
}

impl Cell {
    /// A missing value, as scikit-learn's imputers and encoders expect it by default.
    pub const GAP: Self = Self::Real(f64::NAN);

    pub(crate) fn is_nan(&self) -> bool {
        matches!(self, Self::Real(value) if value.is_nan()) || *self == Self::NotAvailable
    }

    pub(crate) fn number(&self) -> Option<f64> {
        match *self {
            Self::Real(value) => Some(value),
            Self::Integer(value) => Some(value as f64),
            Self::Null | Self::NotAvailable => Some(f64::NAN),
            Self::Text(_) | Self::Other | Self::Nested => None,
        }
    }
}

impl From<f64> for Cell {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}

impl From<i64> for Cell {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::GAP, Into::into)
    }
}

/// A column keeps its type, since scikit-learn scales float32 data in float32, and a value on a
/// tree's threshold may then go the other way.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    /// Doubles, with NaN for a gap.
    Float64(Vec<f64>),
    /// Single precision, with NaN for a gap.
    Float32(Vec<f32>),
    /// Half precision, widened.
    Float16(Vec<f32>),
    /// Whole numbers.
    Integers {
        /// The numbers, widened.
        values: Vec<i64>,
        /// The width of their own type. Up to 16 bits, they join float32 without widening it.
        bits: u32,
    },
    /// True or false, which count as 1 and 0.
    Flags(Vec<bool>),
    /// Text, or values of several types.
    Cells(Vec<Cell>),
}

impl Column {
    pub(crate) fn rows(&self) -> usize {
        match self {
            Self::Float64(values) => values.len(),
            Self::Float32(values) | Self::Float16(values) => values.len(),
            Self::Integers { values, .. } => values.len(),
            Self::Flags(values) => values.len(),
            Self::Cells(values) => values.len(),
        }
    }

    pub(crate) fn cell(&self, row: usize) -> Cow<'_, Cell> {
        Cow::Owned(match self {
            Self::Float64(values) => Cell::Real(values[row]),
            Self::Float32(values) | Self::Float16(values) => Cell::Real(values[row].into()),
            Self::Integers { values, .. } => Cell::Integer(values[row]),
            Self::Flags(values) => Cell::Integer(values[row].into()),
            Self::Cells(values) => return Cow::Borrowed(&values[row]),
        })
    }
}

impl From<Vec<f64>> for Column {
    fn from(values: Vec<f64>) -> Self {
        Self::Float64(values)
    }
}

impl From<Vec<f32>> for Column {
    fn from(values: Vec<f32>) -> Self {
        Self::Float32(values)
    }
}

impl From<Vec<i64>> for Column {
    fn from(values: Vec<i64>) -> Self {
        Self::Integers { values, bits: i64::BITS }
    }
}

impl From<Vec<bool>> for Column {
    fn from(values: Vec<bool>) -> Self {
        Self::Flags(values)
    }
}

impl<T: Into<Cell>, const ROWS: usize> From<[T; ROWS]> for Column {
    fn from(cells: [T; ROWS]) -> Self {
        cells.into_iter().collect()
    }
}

impl<T: Into<Cell>> FromIterator<T> for Column {
    fn from_iter<I: IntoIterator<Item = T>>(cells: I) -> Self {
        Self::Cells(cells.into_iter().map(Into::into).collect())
    }
}

/// Columns of one length, with a row for each sample.
///
/// If both the table and the model have names, columns are matched by name, and those that the
/// model does not read may be extra or absent. Otherwise they are taken in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    columns: Vec<(Option<String>, Column)>,
    pub(crate) sparse: bool,
}

impl Table {
    /// A table with no columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A table whose columns have no names.
    pub fn in_order(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().map(|column| (None, column)).collect(), sparse: false }
    }

    /// Adds a named column.
    pub fn with(mut self, name: impl Into<String>, column: impl Into<Column>) -> Self {
        self.columns.push((Some(name.into()), column.into()));
        self
    }

    /// Says that the table stands for a sparse matrix, which some scalers round differently.
    pub fn sparse(self) -> Self {
        Self { sparse: true, ..self }
    }

    /// For each of a model's `width` columns, the table's own if it has one.
    pub(crate) fn arrange(
        self,
        width: usize,
        names: Option<&[String]>,
    ) -> Result<Vec<Option<Column>>> {
        let Some(names) = names.filter(|_| self.columns.iter().any(|(name, _)| name.is_some()))
        else {
            let found = self.columns.len();
            ensure!(found == width, TableWidth { found, wanted: width });
            return Ok(self.columns.into_iter().map(|(_, column)| Some(column)).collect());
        };
        let places: HashMap<_, _> = names.iter().map(String::as_str).zip(0usize..).collect();
        let mut arranged = vec![None; width];
        for (name, column) in self.columns {
            if let Some(place) = name.and_then(|name| places.get(name.as_str()).copied()) {
                let first = arranged[place].replace(column).is_none();
                ensure!(first, RepeatedColumn { name: names[place].clone() });
            }
        }
        Ok(arranged)
    }
}
