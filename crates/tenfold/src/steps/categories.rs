//! The steps that compare cells with listed values: categories, and markers of gaps.

use std::collections::HashMap;

use tenfold_base::{CellFault, Result};

use super::json::{Record, require};
use super::math::rounded;
use super::{Sheet, filled};
use crate::{Cell, Column, Label};

/// Equal where the values are equal to scikit-learn: true, 1 and 1.0 are one category.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Null,
    Whole(i64),
    Bits(u64),
    Text(&'a str),
}

impl<'a> Key<'a> {
    fn real(value: f64) -> Self {
        let whole = value.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&value);
        if whole { Self::Whole(value as i64) } else { Self::Bits(value.to_bits()) }
    }

    fn of_label(label: Option<&'a Label>) -> Self {
        match label {
            None => Self::Null,
            Some(&Label::Bool(flag)) => Self::Whole(flag.into()),
            Some(&Label::Integer(value)) => Self::Whole(value),
            Some(&Label::Real(value)) => Self::real(value),
            Some(Label::Text(text)) => Self::Text(text),
        }
    }

    fn of_cell(cell: &'a Cell) -> Option<Self> {
        match cell {
            Cell::Null => Some(Self::Null),
            &Cell::Integer(value) => Some(Self::Whole(value)),
            &Cell::Real(value) => Some(Self::real(value)),
            Cell::Text(text) => Some(Self::Text(text)),
            Cell::NotAvailable | Cell::Other | Cell::Nested => None,
        }
    }
}

/// A flag for each category, then one for NaN and one for all else, if those are allowed.
pub struct OneHot {
    categories: Vec<Option<Label>>,
    nan: bool,
    other: bool,
    /// Whether pandas' NA counts as NaN even where it could pass as an unknown category.
    na: bool,
}

impl OneHot {
    pub fn read(record: &mut Record) -> Result<Self> {
        let step = Self {
            categories: record.get("categories")?,
            nan: record.get("nan")?,
            other: record.get("other")?,
            na: record.get_or("na", true)?,
        };
        require(step.places().len() == step.categories.len(), "categories are repeated")?;
        Ok(step)
    }

    fn places(&self) -> HashMap<Key<'_>, usize> {
        self.categories.iter().map(|label| Key::of_label(label.as_ref())).zip(0..).collect()
    }

    pub fn count(&self) -> usize {
        self.categories.len() + usize::from(self.nan) + usize::from(self.other)
    }

    pub fn run(&self, sheet: &mut Sheet, index: usize) -> Result<()> {
        let places = self.places();
        let is_text = self.categories.iter().flatten().map(|x| matches!(x, Label::Text(_)));
        let (texts, numbers) =
            (is_text.clone().any(|text| text), is_text.clone().any(|text| !text));
        let other_type =
            if texts { CellFault::CategoryNotText } else { CellFault::CategoryNotANumber };
        let unknown = self.other.then(|| self.count() - 1).ok_or(CellFault::UnknownCategory);
        let gap = self.nan.then_some(places.len()).ok_or(CellFault::MissingCategory);
        // A gap is taken however it is spelled, unless the model gives that another meaning.
        let null_is_gap = !self.other && !places.contains_key(&Key::Null);
        let place = |cell: &Cell| match cell {
            Cell::NotAvailable if self.other && !self.na => unknown,
            _ if cell.is_nan() || (null_is_gap && *cell == Cell::Null) => gap,
            // A code that was read as text in place of a number must not pass as unknown.
            Cell::Text(_) if numbers && !texts => Err(other_type),
            _ if texts && !numbers && !matches!(cell, Cell::Text(_) | Cell::Null) => {
                Err(other_type)
            }
            Cell::Nested => Err(CellFault::UnknownCategory),
            _ => Key::of_cell(cell).and_then(|key| places.get(&key).copied()).map_or(unknown, Ok),
        };
        let found = filled(sheet.rows, |row| place(&sheet.column(index).cell(row)))?;
        for fault in [CellFault::MissingCategory, other_type, CellFault::UnknownCategory] {
            sheet.refuse(&[index], fault, |_, row| found[row] == Err(fault))?;
        }
        for flag in 0..self.count() {
            sheet.add(filled(found.len(), |row| found[row] == Ok(flag))?.into(), index);
        }
        Ok(())
    }
}

/// Adds the column with NaN in place of `marker`. In float32 data, the marker is float32 too.
pub fn blank(
    sheet: &mut Sheet,
    index: usize,
    marker: Option<&Label>,
    precision: Option<usize>,
) -> Result<()> {
    let marker = match (marker, sheet.is_single(precision)) {
        (Some(&Label::Real(value)), true) => Key::real(rounded(value, true)),
        (Some(&Label::Integer(value)), true) => Key::real(rounded(value as f64, true)),
        _ => Key::of_label(marker),
    };
    let column = sheet.column(index);
    let is_nan = filled(sheet.rows, |row| column.cell(row).is_nan())?;
    let cells = filled(sheet.rows, |row| {
        let cell = column.cell(row);
        let is_marker = Key::of_cell(&cell).is_some_and(|key| key == marker);
        if is_marker { Cell::GAP } else { cell.into_owned() }
    })?;
    sheet.refuse(&[index], CellFault::WrongMarker, |_, row| is_nan[row])?;
    sheet.add(Column::Cells(cells), index);
    Ok(())
}
