//! One step on flat tensors. `python/tenfold/model/steps/tensors.py` describes each.

use serde_json::Value;
use tenfold_base::{CellFault, Result, memory};

use super::functions::{Function, Reduction};
use super::numbers::Numbers;
use crate::steps::filled;
use crate::steps::json::{FromJson, Record, require, unknown};

pub struct Step {
    /// The earlier tensors that it reads.
    pub sources: Vec<usize>,
    action: Action,
}

enum Action {
    Constant(Numbers),
    Pick { places: Numbers },
    Apply(Function),
    Reduce { reduction: Reduction, run: usize },
    Accumulate { run: usize },
    Whole { low: i64, high: i64 },
    Mask { hidden: bool },
    Count { rows: usize, run: usize },
    Rows { table: Numbers, width: usize },
}

/// The element of a step's first source that is to blame, if one is, and why.
pub type Refused = (Option<usize>, CellFault);

impl FromJson for Step {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| {
            let action = match kind {
                "Constant" => Action::Constant(record.get("values")?),
                "Pick" => Action::Pick { places: record.get("places")? },
                "Elementwise" => Action::Apply(record.get("name")?),
                "Reduce" => {
                    Action::Reduce { reduction: record.get("name")?, run: record.get("run")? }
                }
                "Accumulate" => Action::Accumulate { run: record.get("run")? },
                "Whole" => Action::Whole { low: record.get("low")?, high: record.get("high")? },
                "Mask" => Action::Mask { hidden: record.get("hidden")? },
                "Count" => Action::Count { rows: record.get("rows")?, run: record.get("run")? },
                "Rows" => Action::Rows { table: record.get("table")?, width: record.get("width")? },
                _ => return Err(unknown(field)),
            };
            Ok(Self { sources: record.get("sources")?, action })
        })
    }
}

fn is_whole(x: f64, low: f64, high: f64) -> bool {
    x == x.trunc() && (low..=high).contains(&x)
}

fn is_index(x: f64, length: usize) -> bool {
    is_whole(x, 0.0, length as f64 - 1.0)
}

impl Step {
    /// Its size, from its sources', none of which is 0. It refuses whatever `run` cannot do.
    pub fn size(&self, sizes: &[usize]) -> Result<usize> {
        let runs = |size: usize, run: usize| size.is_multiple_of(run).then(|| size / run);
        let size = match (&self.action, sizes) {
            (Action::Constant(values), []) => Some(values.len()),
            (Action::Pick { places }, _) => {
                let total = memory::sum(sizes.iter().copied());
                (0..places.len()).all(|i| is_index(places.get(i), total)).then(|| places.len())
            }
            (Action::Apply(function), _) if sizes.len() == function.operands => {
                let largest = sizes.iter().copied().max();
                largest.filter(|&largest| sizes.iter().all(|size| [1, largest].contains(size)))
            }
            (&Action::Reduce { run, .. }, &[size]) => runs(size, run),
            (&Action::Accumulate { run }, &[size]) => runs(size, run).map(|_| size),
            (Action::Whole { .. } | Action::Mask { .. }, &[size]) => Some(size),
            (&Action::Count { rows, run }, &[size, weights]) if [1, size].contains(&weights) => {
                runs(size, run).map(|bags| memory::product([bags, rows]))
            }
            (Action::Rows { table, width }, &[size]) if table.len() > 0 => {
                runs(table.len(), *width).map(|_| memory::product([size, *width]))
            }
            _ => None,
        };
        require(size.is_some(), "a step does not fit its tensors")?;
        Ok(size.unwrap_or_default())
    }

    /// What is wrong with one sample's sources, if anything is.
    pub fn refusal(&self, sources: &[&[f64]]) -> Option<Refused> {
        let first = |fault, fits: &dyn Fn(f64) -> bool| {
            Some((Some(sources[0].iter().position(|&x| !fits(x))?), fault))
        };
        let ids = |rows| first(CellFault::UnknownId { rows }, &|x| is_index(x, rows));
        match self.action {
            Action::Whole { low, high } => {
                first(CellFault::NotWhole { low, high }, &|x| is_whole(x, low as f64, high as f64))
            }
            Action::Mask { hidden } => {
                let is_empty = sources[0].iter().all(|&x| x == f64::from(hidden));
                is_empty.then_some((None, CellFault::EmptyMask { hidden }))
            }
            Action::Count { rows, .. } => ids(rows),
            Action::Rows { ref table, width } => ids(table.len() / width),
            _ => None,
        }
    }

    /// One sample's values, from sources that have no `refusal`.
    pub fn run(&self, sources: &[&[f64]], size: usize) -> Result<Vec<f64>> {
        let spread = |source: &[f64], at: usize| source[at.min(source.len() - 1)];
        match &self.action {
            Action::Constant(values) => filled(size, |at| values.get(at)),
            Action::Pick { places } => {
                let all = sources.concat();
                filled(size, |at| all[places.get(at) as usize])
            }
            Action::Apply(function) => filled(size, |at| {
                (function.apply)([0, 1, 2].map(|i| sources.get(i).map_or(0.0, |x| spread(x, at))))
            }),
            Action::Reduce { reduction, run } => {
                filled(size, |at| reduction.0(&sources[0][at * run..][..*run]))
            }
            Action::Accumulate { run } => {
                let mut total = 0.0;
                filled(size, |at| {
                    total = sources[0][at] + if at % run == 0 { 0.0 } else { total };
                    total
                })
            }
            Action::Whole { .. } | Action::Mask { .. } => filled(size, |at| sources[0][at]),
            Action::Count { rows, run } => {
                let mut counts = filled(size, |_| 0.0)?;
                for (at, &id) in sources[0].iter().enumerate() {
                    counts[at / run * rows + id as usize] += spread(sources[1], at);
                }
                Ok(counts)
            }
            Action::Rows { table, width } => {
                filled(size, |at| table.get(sources[0][at / width] as usize * width + at % width))
            }
        }
    }

    /// The tensor and the element that one of its own comes from. `sizes` has every tensor's, and
    /// `varies` says which of them depend on the sample.
    pub fn origin(&self, at: usize, sizes: &[usize], varies: &[bool]) -> Option<(usize, usize)> {
        let mut place = match &self.action {
            Action::Pick { places } => places.get(at) as usize,
            action => {
                let source = self.sources.iter().copied().find(|&source| varies[source])?;
                let place = match action {
                    Action::Reduce { run, .. } => at * run,
                    Action::Count { rows, run } => at / rows * run,
                    Action::Rows { width, .. } => at / width,
                    _ => at,
                };
                return Some((source, place.min(sizes[source] - 1)));
            }
        };
        for &source in &self.sources {
            match place.checked_sub(sizes[source]) {
                Some(rest) => place = rest,
                None => return Some((source, place)),
            }
        }
        None
    }
}
