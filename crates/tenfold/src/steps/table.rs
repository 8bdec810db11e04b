//! The steps from a user's table to the inputs that are encrypted.

use std::collections::BTreeSet;
use std::mem::replace;

use serde_json::Value;
use tenfold_base::{CellFault, ColumnId, Error, Result, ensure};

use super::before::Step;
use super::json::{FromJson, Record, require, unknown};
use super::{MAX_VALUES, Math, Sheet, distinct, filled};
use crate::{Column, InputInfo};

const MAX_STEPS: usize = 1 << 16;
/// The values that the steps may read and make for one batch.
const MAX_WORK: u64 = 1 << 30;
/// So many rows are written side by side, which keeps their ends in the cache.
const TILE_ROWS: usize = 64;

/// What to do about a row that the model does not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadRows {
    /// Fail.
    Refuse,
    /// Note its fault, and go on with the others.
    Mask,
}

/// The first thing that is wrong with a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The row, from 0.
    pub row: usize,
    /// The user's column that is to blame, or the argument of a model that takes no table.
    pub column: ColumnId,
    /// Which of those it is.
    pub part: Part,
    /// What is wrong with the cell.
    pub fault: CellFault,
}

/// The part of a sample that a [`Fault`] blames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// A cell of a table.
    Cell,
    /// This element of an argument, in row-major order.
    Element(usize),
    /// An argument as a whole.
    Tensor,
}

impl From<Fault> for Error {
    fn from(Fault { row, column, part, fault }: Fault) -> Self {
        let element = match part {
            Part::Cell => return Self::BadCell { column, row, fault },
            Part::Element(element) => Some(element),
            Part::Tensor => None,
        };
        Self::BadArgument { input: column.name.unwrap_or_default(), sample: row, element, fault }
    }
}

/// A user's table, with its columns in the model's order.
pub struct Arranged {
    /// Each of the model's columns. One that nothing reads may be absent.
    pub columns: Vec<Option<Column>>,
    /// Whether the table was a sparse matrix.
    pub sparse: bool,
}

/// A batch as it is encrypted.
pub struct Encoded {
    /// For each input, the values of one sample after another.
    pub inputs: Vec<Vec<f64>>,
    /// The bad rows, in order. Each is NaN in the first input, for which a client sends a stand-in.
    pub faults: Vec<Fault>,
}

impl Encoded {
    /// The inputs, as the lower crates take them.
    pub fn slices(&self) -> Vec<&[f64]> {
        self.inputs.iter().map(Vec::as_slice).collect()
    }
}

/// The user gives a table of `width` columns. Each step adds more, numbered on from there.
pub struct TableSteps {
    pub(crate) width: usize,
    pub(crate) names: Option<Vec<String>>,
    steps: Vec<Step>,
    /// For each encrypted input, the columns that it holds.
    inputs: Vec<Vec<usize>>,
    /// Each has sets of the user's columns. A step that names it computes in float32 if that is
    /// the common type of every set.
    pub(super) precisions: Vec<Vec<Vec<usize>>>,
}

impl FromJson for TableSteps {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| {
            if kind != "Table" {
                return Err(unknown(field));
            }
            let width = record.get("width")?;
            require((1..=MAX_VALUES).contains(&width), "the table is empty, or too wide")?;
            let inputs: Option<_> = record.get("inputs")?;
            let table = Self {
                width,
                names: record.get("names")?,
                steps: record.get("steps")?,
                inputs: inputs.unwrap_or_else(|| vec![(0..width).collect()]),
                precisions: record.get_or("precisions", Vec::new())?,
            };
            table.check_indices().map(|()| table)
        })
    }
}

impl TableSteps {
    /// Only fills inputs of the given sizes with the columns, in their order.
    pub(crate) fn plain(sizes: &[usize], names: Option<Vec<String>>) -> Self {
        let mut next = 0..;
        let inputs = sizes.iter().map(|&size| next.by_ref().take(size).collect()).collect();
        Self { width: next.start, names, steps: Vec::new(), inputs, precisions: Vec::new() }
    }

    fn check_indices(&self) -> Result<()> {
        let named = self.names.as_ref().is_none_or(|names| distinct(names) == Some(self.width));
        require(named, "the columns do not have one name each")?;
        require(self.steps.len() <= MAX_STEPS, "there are over 2^16 steps")?;
        let mut count = self.width;
        for step in &self.steps {
            require(step.columns.iter().all(|&i| i < count), "a step's column does not exist")?;
            let known = step.precisions().iter().all(|&i| i < self.precisions.len());
            require(known, "a step's precision does not exist")?;
            count += step.count();
            require(count <= MAX_VALUES, "the steps make over 2^22 columns")?;
        }
        require(self.inputs.iter().flatten().all(|&i| i < count), "a column does not exist")
    }

    pub(super) fn fills(&self, sizes: impl Iterator<Item = Option<usize>>) -> bool {
        self.inputs.iter().map(|columns| Some(columns.len())).eq(sizes)
    }

    pub(super) fn id(&self, index: usize) -> ColumnId {
        ColumnId { index, name: self.names.as_ref().map(|names| names[index].clone()) }
    }

    /// The user's columns that something reads, in order.
    pub fn needed(&self) -> Vec<usize> {
        let read = self.inputs.iter().chain(self.steps.iter().map(|step| &step.columns)).flatten();
        BTreeSet::from_iter(read.copied().filter(|&index| index < self.width)).into_iter().collect()
    }

    /// For each step, the number of the first column that it adds.
    pub fn starts(&self) -> Vec<usize> {
        let start = |next: &mut usize, step: &Step| Some(replace(next, *next + step.count()));
        self.steps.iter().scan(self.width, start).collect()
    }

    /// Every column, given and added.
    pub fn run(&self, table: Arranged, bad: BadRows, math: &dyn Math) -> Result<Sheet<'_>> {
        let Arranged { columns, sparse } = table;
        ensure!(
            columns.len() == self.width,
            TableWidth { found: columns.len(), wanted: self.width }
        );
        let absent = self.needed().into_iter().filter(|&index| columns[index].is_none());
        let name = |index| self.id(index).name.unwrap_or_else(|| format!("{index}"));
        let names = Vec::from_iter(absent.map(name));
        ensure!(names.is_empty(), AbsentColumns { names });

        let mut sheet = Sheet::new(self, columns, sparse, bad)?;
        let touched = self.steps.iter().map(|step| step.columns.len() + step.count());
        let each: usize = touched.chain(self.inputs.iter().map(Vec::len)).sum();
        let work = (each as u64).saturating_mul(sheet.rows as u64);
        ensure!(work <= MAX_WORK, TableTooLarge { rows: sheet.rows });
        self.steps.iter().try_for_each(|step| step.run(&mut sheet, math))?;
        Ok(sheet)
    }

    /// The inputs to encrypt, which must lie within the ranges of any `infos`.
    pub fn encode(
        &self,
        table: Arranged,
        infos: &[InputInfo],
        bad: BadRows,
        math: &dyn Math,
    ) -> Result<Encoded> {
        let mut sheet = self.run(table, bad, math)?;
        let inputs = self.inputs.iter().map(|columns| gather(&mut sheet, columns));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        for ((values, columns), info) in inputs.iter().zip(&self.inputs).zip(infos) {
            let end = |ends: &[f64], place: usize| ends[place.min(ends.len() - 1)];
            sheet.refuse(columns, CellFault::OutsideRange, |place, row| {
                let value = values[row * columns.len() + place];
                value < end(info.low, place) || value > end(info.high, place)
            })?;
        }
        let faults = sheet.into_faults();
        if let Some((values, columns)) = inputs.first_mut().zip(self.inputs.first()) {
            for Fault { row, .. } in &faults {
                values[row * columns.len()..][..columns.len()].fill(f64::NAN);
            }
        }
        Ok(Encoded { inputs, faults })
    }
}

/// The columns side by side, one row after another.
fn gather(sheet: &mut Sheet, columns: &[usize]) -> Result<Vec<f64>> {
    // Trees read each of their many flags several times, and a flag needs no check.
    let is_flag = |index| matches!(sheet.column(index), Column::Flags(_));
    let numeric = BTreeSet::from_iter(columns.iter().copied().filter(|&index| !is_flag(index)));
    let numeric = Vec::from_iter(numeric);
    let (block, rows, width) = (sheet.numbers(&numeric, false)?, sheet.rows, columns.len());
    let mut values = filled(rows * width, |_| 0.0)?;
    for start in (0..rows).step_by(TILE_ROWS) {
        let end = rows.min(start + TILE_ROWS);
        for (place, &index) in columns.iter().enumerate() {
            let slots = values[start * width + place..].iter_mut().step_by(width);
            if let Column::Flags(flags) = sheet.column(index) {
                slots.zip(&flags[start..end]).for_each(|(slot, &flag)| *slot = flag.into());
            } else {
                let own = &block[numeric.partition_point(|&other| other < index) * rows..];
                slots.zip(&own[start..end]).for_each(|(slot, &value)| *slot = value);
            }
        }
    }
    Ok(values)
}
