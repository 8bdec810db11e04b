//! Steps before encryption. Each reads some columns of a table, and adds new ones at its end.

use serde_json::Value;
use tenfold_base::{CellFault, Result};

use super::categories::{OneHot, blank};
use super::curves::Curves;
use super::digits::{Cuts, Digits};
use super::json::{FromJson, Record, invalid, require, unknown};
use super::math::{Function, Math, rounded};
use super::norms::{TermWeights, UnitRows};
use super::splines::Splines;
use super::terms::Terms;
use super::{Sheet, filled};
use crate::{Column, Label};

pub struct Step {
    pub columns: Vec<usize>,
    action: Action,
}

/// A `precision` names the user's columns whose types decide whether it computes in float32.
enum Action {
    /// Each column with its value in place of NaN, then for each a flag of where that was.
    Fill {
        values: Vec<f64>,
    },
    OneHot(OneHot),
    /// The column with NaN in place of `marker`, for data that writes -1 or "?" for a gap.
    Blank {
        marker: Option<Label>,
        precision: Option<usize>,
    },
    /// Each column with NaN in place of the numbers from `low` to `high`.
    Gap {
        low: f64,
        high: f64,
    },
    /// Adds nothing, and refuses NaN.
    NoGaps,
    Curves(Curves, Option<usize>),
    Splines(Splines, Option<usize>),
    UnitRows(UnitRows, Option<usize>),
    Terms(Terms),
    TermWeights(TermWeights, Option<usize>),
    /// A column for each row of `weights`.
    Linear {
        weights: Vec<Vec<f64>>,
        bias: Vec<f64>,
        precision: Option<usize>,
    },
    /// Each column with its own operand. In float32, `single_operands` stand in for those.
    Arithmetic {
        operation: fn(f64, f64) -> f64,
        operands: Vec<f64>,
        single_operands: Vec<f64>,
        precision: Option<usize>,
    },
    /// With `own_types`, a column that is given as float32 is computed so in any case.
    Function {
        function: Function,
        precision: Option<usize>,
        own_types: bool,
    },
    Digits(Digits),
    Cuts(Cuts),
}

/// NaN passes through all but `fill`.
fn operation(name: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match name {
        "add" => |x, y| x + y,
        "multiply" => |x, y| x * y,
        "divide" => |x, y| x / y,
        "minimum" => |x, y| if x > y { y } else { x },
        "maximum" => |x, y| if x < y { y } else { x },
        "fill" => fill,
        _ => return None,
    })
}

fn fill(x: f64, value: f64) -> f64 {
    if x.is_nan() { value } else { x }
}

impl FromJson for Step {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| {
            let action = match kind {
                "Fill" => Action::Fill { values: record.get("values")? },
                "OneHot" => Action::OneHot(OneHot::read(record)?),
                "Blank" => Action::Blank {
                    marker: record.get("marker")?,
                    precision: record.get_or("precision", None)?,
                },
                "Gap" => Action::Gap { low: record.get("low")?, high: record.get("high")? },
                "NoGaps" => Action::NoGaps,
                "Bins" | "Quantiles" | "Power" => {
                    Action::Curves(Curves::read(kind, record)?, record.get("precision")?)
                }
                "Splines" => Action::Splines(Splines::read(record)?, record.get("precision")?),
                "UnitRows" => Action::UnitRows(UnitRows::read(record)?, record.get("precision")?),
                "Terms" => Action::Terms(Terms::read(record)?),
                "TermWeights" => {
                    Action::TermWeights(TermWeights::read(record)?, record.get("precision")?)
                }
                "Linear" => Action::Linear {
                    weights: record.get("weights")?,
                    bias: record.get("bias")?,
                    precision: record.get_or("precision", None)?,
                },
                "Arithmetic" => Action::Arithmetic {
                    operation: operation(&record.get::<String>("name")?)
                        .ok_or_else(|| invalid("an operation is unknown"))?,
                    operands: record.get("operands")?,
                    single_operands: record.get("single_operands")?,
                    precision: record.get("precision")?,
                },
                "Function" => Action::Function {
                    function: Function::named(&record.get::<String>("name")?)
                        .ok_or_else(|| invalid("a function is unknown"))?,
                    precision: record.get_or("precision", None)?,
                    own_types: record.get_or("own_types", false)?,
                },
                "Digits" => Action::Digits(Digits::read(record)?),
                "Cuts" => Action::Cuts(Cuts::read(record)?),
                _ => return Err(unknown(field)),
            };
            let step = Self { columns: record.get("columns")?, action };
            step.check().map(|()| step)
        })
    }
}

impl Step {
    fn check(&self) -> Result<()> {
        let width = self.columns.len();
        require(width > 0, "a step reads no column")?;
        match &self.action {
            Action::Fill { values } => require(values.len() == width, "a column has no filling"),
            Action::OneHot(_) | Action::Blank { .. } | Action::Digits(_) | Action::Cuts(_) => {
                require(width == 1, "a step reads too many columns")
            }
            Action::NoGaps | Action::UnitRows(..) => Ok(()),
            Action::Curves(curves, _) => curves.check(width),
            Action::Splines(..) | Action::Terms(_) => {
                require(width == 1, "a step reads too many columns")
            }
            Action::TermWeights(step, _) => {
                require(step.weights.len() == width, "a term has no weight")
            }
            Action::Linear { weights, bias, .. } => {
                let fits = weights.iter().all(|row| row.len() == width) && !bias.is_empty();
                require(fits && bias.len() == weights.len(), "a matrix is not rectangular")
            }
            Action::Arithmetic { operands, single_operands, .. } => require(
                operands.len() == width && single_operands.len() == width,
                "a column has no operand",
            ),
            Action::Gap { .. } | Action::Function { .. } => Ok(()),
        }
    }

    /// How many columns it adds.
    pub fn count(&self) -> usize {
        match &self.action {
            Action::Fill { .. } => 2 * self.columns.len(),
            Action::OneHot(step) => step.count(),
            Action::Blank { .. } => 1,
            Action::NoGaps => 0,
            Action::Curves(..) | Action::UnitRows(..) | Action::TermWeights(..) => {
                self.columns.len()
            }
            Action::Splines(step, _) => step.count(),
            Action::Terms(step) => step.count(),
            Action::Linear { bias, .. } => bias.len(),
            Action::Gap { .. } | Action::Arithmetic { .. } | Action::Function { .. } => {
                self.columns.len()
            }
            Action::Digits(step) => step.count(),
            Action::Cuts(step) => step.count(),
        }
    }

    pub fn precisions(&self) -> &[usize] {
        match &self.action {
            Action::Fill { .. } | Action::OneHot(_) | Action::Gap { .. } => &[],
            Action::NoGaps | Action::Terms(_) => &[],
            Action::Curves(_, precision)
            | Action::Splines(_, precision)
            | Action::UnitRows(_, precision)
            | Action::TermWeights(_, precision)
            | Action::Blank { precision, .. }
            | Action::Linear { precision, .. }
            | Action::Arithmetic { precision, .. }
            | Action::Function { precision, .. } => precision.as_slice(),
            Action::Digits(step) => &step.compared.precisions,
            Action::Cuts(step) => &step.compared.precisions,
        }
    }

    pub fn run(&self, sheet: &mut Sheet, math: &dyn Math) -> Result<()> {
        let (columns, rows) = (&self.columns[..], sheet.rows);
        let part = |place: usize| place * rows..(place + 1) * rows;
        match &self.action {
            Action::OneHot(step) => step.run(sheet, columns[0])?,
            Action::Digits(step) => step.run(sheet, columns[0])?,
            Action::Cuts(step) => step.run(sheet, columns[0])?,
            Action::Blank { marker, precision } => {
                blank(sheet, columns[0], marker.as_ref(), *precision)?;
            }
            Action::NoGaps => _ = sheet.numbers(columns, false)?,
            Action::Curves(step, precision) => {
                step.run(sheet, columns, sheet.is_single(*precision), math)?;
            }
            Action::Splines(step, precision) => {
                step.run(sheet, columns[0], sheet.is_single(*precision))?;
            }
            Action::UnitRows(step, precision) => {
                step.run(sheet, columns, sheet.is_single(*precision), math)?;
            }
            Action::Terms(step) => step.run(sheet, columns[0])?,
            Action::TermWeights(step, precision) => {
                step.run(sheet, columns, sheet.is_single(*precision), math)?;
            }
            Action::Fill { values } => {
                let block = sheet.numbers(columns, true)?;
                for (place, &source) in columns.iter().enumerate() {
                    let x = &block[part(place)];
                    sheet.add(filled(rows, |row| fill(x[row], values[place]))?.into(), source);
                }
                for (place, &source) in columns.iter().enumerate() {
                    let x = &block[part(place)];
                    sheet.add(filled(rows, |row| x[row].is_nan())?.into(), source);
                }
            }
            &Action::Gap { low, high } => {
                let block = sheet.numbers(columns, true)?;
                let kept = |x: f64| if (low..=high).contains(&x) { f64::NAN } else { x };
                for (place, &source) in columns.iter().enumerate() {
                    let x = &block[part(place)];
                    sheet.add(filled(rows, |row| kept(x[row]))?.into(), source);
                }
            }
            Action::Linear { weights, bias, precision } => {
                // A gap can pass through a map of one column, and would spoil every sum of several.
                let block = sheet.numbers(columns, columns.len() == 1)?;
                let single = sheet.is_single(*precision);
                let sums = math.project(&block, rows, weights, single)?;
                for (place, &bias) in bias.iter().enumerate() {
                    let y = &sums[part(place)];
                    let column = match single {
                        true => filled(rows, |row| y[row] as f32 + bias as f32)?.into(),
                        false => filled(rows, |row| y[row] + bias)?.into(),
                    };
                    sheet.add(column, columns[0]);
                }
            }
            Action::Arithmetic { operation, operands, single_operands, precision } => {
                let (block, single) = (sheet.numbers(columns, true)?, sheet.is_single(*precision));
                let operands = if single { single_operands } else { operands };
                for (place, &source) in columns.iter().enumerate() {
                    // NumPy updates float32 in place so: it computes in doubles, and then rounds.
                    let x = &block[part(place)];
                    let y = filled(rows, |row| rounded(operation(x[row], operands[place]), single));
                    sheet.add(y?.into(), source);
                }
            }
            Action::Function { function, precision, own_types } => {
                let (block, single) = (sheet.numbers(columns, true)?, sheet.is_single(*precision));
                let results = columns.iter().enumerate().map(|(place, &source)| {
                    let own = *own_types && matches!(sheet.column(source), Column::Float32(_));
                    math.apply(*function, &block[part(place)], single || own)
                });
                let results = results.collect::<Result<Vec<_>>>()?;
                sheet.refuse(
                    columns,
                    CellFault::OutsideDomain(function.name()),
                    |place, row| {
                        !results[place][row].is_finite() && !block[place * rows + row].is_nan()
                    },
                )?;
                for (y, &source) in results.into_iter().zip(columns) {
                    sheet.add(y.into(), source);
                }
            }
        }
        Ok(())
    }
}
