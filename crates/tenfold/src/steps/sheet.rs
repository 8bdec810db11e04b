//! The user's columns, followed by those that the steps have added so far.

use std::collections::BTreeMap;

use tenfold_base::{CellFault, ColumnId, Result, ensure, memory};

use super::json::require;
use super::{BadRows, Fault, Part, TableSteps};
use crate::Column;

/// What NumPy makes of the types of one of the spec's `precisions`.
#[derive(Clone, Copy)]
pub(super) struct Types {
    /// Each of its sets of columns has float32 as its common type.
    pub single: bool,
    /// Some set has float16.
    pub half: bool,
}

/// A table after the steps. Its errors name places, and never values.
pub struct Sheet<'a> {
    steps: &'a TableSteps,
    /// A column that nothing reads may be absent, and is empty here.
    columns: Vec<Column>,
    /// For each added column, the user's column that it comes from.
    origins: Vec<usize>,
    types: Vec<Types>,
    pub(super) rows: usize,
    pub(super) sparse: bool,
    /// By row, its first fault. With none, the first fault is an error.
    faults: Option<BTreeMap<usize, Fault>>,
}

/// The width of the floats that is the common type of the columns, or 0 if that is no float.
fn common_float<'a>(columns: impl Iterator<Item = &'a Column>) -> Option<u32> {
    let each = columns.map(|column| match column {
        Column::Float16(_) => (16, true),
        Column::Float32(_) => (32, true),
        Column::Float64(_) | Column::Cells(_) => (64, true),
        // A float holds the integers of half its width.
        Column::Integers { bits, .. } => (bits.saturating_mul(2), false),
        Column::Flags(_) => (16, false),
    });
    let (bits, is_float) = each.reduce(|a, b| (a.0.max(b.0), a.1 || b.1))?;
    Some(if is_float { bits } else { 0 })
}

impl<'a> Sheet<'a> {
    pub(super) fn new(
        steps: &'a TableSteps,
        given: Vec<Option<Column>>,
        sparse: bool,
        bad: BadRows,
    ) -> Result<Self> {
        let mut lengths = given.iter().flatten().map(Column::rows);
        let rows = lengths.next().unwrap_or(0);
        for other in lengths {
            ensure!(other == rows, ColumnLengths { first: rows, other });
        }
        let types = steps.precisions.iter().map(|sets| {
            let common = sets.iter().filter_map(|set| {
                common_float(set.iter().filter_map(|&index| given.get(index)?.as_ref()))
            });
            let (single, half) =
                (common.clone().all(|bits| bits == 32), common.clone().any(|bits| bits == 16));
            Types { single, half }
        });
        let types = types.collect();
        let or_empty = |column: Option<_>| column.unwrap_or(Column::Flags(Vec::new()));
        let columns = given.into_iter().map(or_empty).collect();
        let faults = (bad == BadRows::Mask).then(BTreeMap::new);
        Ok(Self { steps, columns, origins: Vec::new(), types, rows, sparse, faults })
    }

    pub(super) fn column(&self, index: usize) -> &Column {
        &self.columns[index]
    }

    pub(super) fn add(&mut self, column: Column, source: usize) {
        self.origins.push(self.origin(source));
        self.columns.push(column);
    }

    fn origin(&self, index: usize) -> usize {
        index.checked_sub(self.steps.width).map_or(index, |added| self.origins[added])
    }

    /// The user's column that a column comes from.
    pub(super) fn id(&self, index: usize) -> ColumnId {
        self.steps.id(self.origin(index))
    }

    pub(super) fn types(&self, precision: usize) -> Types {
        self.types[precision]
    }

    pub(super) fn is_single(&self, precision: Option<usize>) -> bool {
        precision.is_some_and(|precision| self.types[precision].single)
    }

    /// Whether the column holds finite numbers alone, and NaN if `gaps` allows it.
    pub fn holds_numbers(&self, index: usize, gaps: bool) -> bool {
        let fits = |value: f64| value.is_finite() || (gaps && value.is_nan());
        self.columns.get(index).is_some_and(|column| {
            (0..column.rows()).all(|row| column.cell(row).number().is_some_and(fits))
        })
    }

    /// The columns' numbers, one column after another. `gaps` lets NaN pass.
    pub fn numbers(&mut self, indices: &[usize], gaps: bool) -> Result<Vec<f64>> {
        let exists = |&i: &usize| self.columns.get(i).is_some_and(|x| x.rows() == self.rows);
        require(indices.iter().all(exists), "a column does not exist")?;
        let (rows, mut block) = (self.rows, Vec::new());
        memory::reserve(&mut block, indices.len() * rows)?;
        for &index in indices {
            match &self.columns[index] {
                Column::Float64(values) => block.extend(values),
                Column::Float32(values) | Column::Float16(values) => {
                    block.extend(values.iter().map(|&value| f64::from(value)));
                }
                Column::Integers { values, .. } => block.extend(values.iter().map(|&n| n as f64)),
                Column::Flags(values) => block.extend(values.iter().map(|&flag| f64::from(flag))),
                Column::Cells(cells) => {
                    block.extend(cells.iter().map(|cell| cell.number().unwrap_or(0.0)));
                    let wrong = Vec::from_iter(cells.iter().map(|cell| cell.number().is_none()));
                    let masked = self.faults.is_some() || !wrong.contains(&true);
                    ensure!(masked, NotNumbers { column: self.id(index) });
                    self.refuse(&[index], CellFault::NotANumber, |_, row| wrong[row])?;
                }
            }
        }
        let value = |place: usize, row: usize| block[place * rows + row];
        self.refuse(indices, CellFault::Infinite, |place, row| value(place, row).is_infinite())?;
        if !gaps {
            self.refuse(indices, CellFault::Missing, |place, row| value(place, row).is_nan())?;
        }
        Ok(block)
    }

    /// Notes each row in which a cell is `wrong`, or fails at the first. `wrong` takes a place in
    /// `indices`, and a row.
    pub(super) fn refuse(
        &mut self,
        indices: &[usize],
        fault: CellFault,
        wrong: impl Fn(usize, usize) -> bool,
    ) -> Result<()> {
        // A column at a time is many times quicker for a wide table, and most have no fault.
        if !(0..indices.len()).any(|place| (0..self.rows).any(|row| wrong(place, row))) {
            return Ok(());
        }
        for row in 0..self.rows {
            if let Some(place) = (0..indices.len()).find(|&place| wrong(place, row)) {
                let found = Fault { row, column: self.id(indices[place]), part: Part::Cell, fault };
                match &mut self.faults {
                    Some(faults) => _ = faults.entry(row).or_insert(found),
                    None => return Err(found.into()),
                }
            }
        }
        Ok(())
    }

    pub(super) fn into_faults(self) -> Vec<Fault> {
        self.faults.unwrap_or_default().into_values().collect()
    }
}
