//! What a client does before encryption and after decryption, as its spec describes it.
//!
//! [`Client`](crate::Client) and [`Model`](crate::Model) run these steps themselves. The module is
//! public for the bindings, and for the compiler, which tries the steps before a spec exists.

mod after;
mod before;
mod categories;
mod curves;
mod digits;
mod json;
mod math;
mod norms;
mod preparation;
mod sheet;
mod splines;
mod table;
mod terms;
mod tokens;

use std::collections::BTreeSet;

use serde_json::Value;
use tenfold_base::{Result, ensure, memory};

pub use self::after::{Ending, Finished, Meaning};
use self::json::{FromJson, Record, invalid, require, unknown};
pub use self::math::{Function, Math, Portable};
pub use self::norms::Norm;
pub use self::preparation::{Argument, Preparation};
pub use self::sheet::Sheet;
pub use self::table::{Arranged, BadRows, Encoded, Fault, Part, TableSteps};
use crate::model::tensor::size;
use crate::{Label, Tensor};

/// The version of the steps' JSON.
pub const VERSION: i64 = 1;
/// The numbers that one sample has at any step.
const MAX_VALUES: usize = 1 << 22;
const MAX_RESULTS: usize = 1024;

/// `count` values, or an error where the process lacks the memory for them.
pub(crate) fn filled<T>(count: usize, value: impl FnMut(usize) -> T) -> Result<Vec<T>> {
    let mut values = Vec::new();
    memory::reserve(&mut values, count)?;
    values.extend((0..count).map(value));
    Ok(values)
}

/// The number of names, unless one is repeated.
fn distinct(names: &[String]) -> Option<usize> {
    Some(names.len()).filter(|&count| BTreeSet::from_iter(names).len() == count)
}

/// One result of a model: an encrypted output, after some steps.
struct ResultSteps {
    output: usize,
    steps: Ending,
}

impl FromJson for ResultSteps {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| match kind {
            "Result" => Ok(Self { output: record.get("output")?, steps: record.get("steps")? }),
            _ => Err(unknown(field)),
        })
    }
}

/// All of a client's steps. By default there are none.
#[derive(Default)]
pub struct ClientSteps {
    /// With none, the inputs are encrypted as they are given.
    table: Option<TableSteps>,
    /// In place of that, for a model that takes tensors.
    preparation: Option<Preparation>,
    /// With none, the outputs are the results.
    results: Vec<ResultSteps>,
    pub(crate) classes: Option<Vec<Label>>,
    /// For a classifier, the steps from its first result to each sample's label.
    labels: Ending,
    /// Whether those steps read all the results, side by side, as with several targets.
    joined: bool,
    /// With no table: for each input, the names along its last axis, if the samples had them.
    pub(crate) names: Vec<Option<Vec<String>>>,
}

impl ClientSteps {
    /// Checks all that does not depend on the model's shapes. [`Self::check`] does the rest.
    pub fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        let (mut value, field) = (json::parse(text)?, "the top level");
        let version = value.as_object_mut().and_then(|fields| fields.remove("version")?.as_i64());
        require(version.is_some(), "they have no version")?;
        ensure!(version == Some(VERSION), StepsVersion { supported: VERSION });
        Record::read(value, field, |kind, record| match kind {
            "Interface" => Ok(Self {
                table: record.get("table")?,
                preparation: record.get_or("preparation", None)?,
                results: record.get("results")?,
                classes: record.get("classes")?,
                labels: record.get("labels")?,
                joined: record.get_or("joined", false)?,
                names: record.get_or("names", Vec::new())?,
            }),
            _ => Err(unknown(field)),
        })
    }

    /// Fails unless the steps fit a model with these shapes, which are one sample's.
    pub fn check(&self, inputs: &[Vec<usize>], outputs: &[Vec<usize>]) -> Result<()> {
        let sizes = inputs.iter().map(|shape| size(shape));
        let fills = match (&self.table, &self.preparation) {
            (Some(table), None) => table.fills(sizes),
            (None, Some(preparation)) => preparation.fills(sizes),
            (table, _) => table.is_none(),
        };
        require(fills, "the columns do not fill the inputs")?;
        let inputs = match &self.preparation {
            Some(preparation) => Vec::from_iter(preparation.arguments().iter().map(|x| &x.shape)),
            None => Vec::from_iter(inputs),
        };
        require([0, inputs.len()].contains(&self.names.len()), "the names do not fit the inputs")?;
        for (names, shape) in self.names.iter().zip(inputs) {
            let fits = |names| shape.last().is_some_and(|&width| distinct(names) == Some(width));
            require(names.as_deref().is_none_or(fits), "the columns do not have one name each")?;
        }
        require(self.results.len() <= MAX_RESULTS, "there are over 1024 results")?;
        let (mut first, mut total, mut work) = (None, 0, 0);
        for ResultSteps { output, steps } in &self.results {
            let (shape, meaning) = steps.check(numbered(outputs, *output)?, &mut work)?;
            require(!self.joined || meaning == Meaning::Reals, "labels come from labels")?;
            total += shape.iter().product::<usize>();
            require(total <= 4 * MAX_VALUES, "the results have over 2^24 values")?;
            first.get_or_insert((shape, meaning));
        }
        if let Some(labels) = self.labels() {
            let (shape, meaning) = first.unwrap_or((numbered(outputs, 0)?.clone(), Meaning::Reals));
            require(meaning == Meaning::Reals, "labels come from labels")?;
            labels.check(&if self.joined { vec![total] } else { shape }, &mut work)?;
        }
        Ok(())
    }

    /// The steps before encryption, if the model takes a table.
    pub fn table(&self) -> Option<&TableSteps> {
        self.table.as_ref()
    }

    /// The steps before encryption, if the model takes tensors that are not encrypted as they are.
    pub fn preparation(&self) -> Option<&Preparation> {
        self.preparation.as_ref()
    }

    /// For a classifier, the steps from its first result to each sample's label.
    pub fn labels(&self) -> Option<&Ending> {
        Some(&self.labels).filter(|steps| !steps.is_empty())
    }

    /// For a classifier, each sample's label, from what [`Self::finish`] gave.
    pub(crate) fn label(&self, results: &[Finished]) -> Result<Option<Finished>> {
        let (Some(steps), Some(first)) = (self.labels(), results.first()) else { return Ok(None) };
        if !self.joined {
            return steps.run(&first.tensor).map(Some);
        }
        let width = results.iter().map(|result| result.tensor.sample_size()).sum();
        let shape = vec![first.tensor.shape[0], width];
        let (mut values, mut offset) = (filled(shape[0] * width, |_| 0.0)?, 0);
        for result in results {
            offset = after::place_beside(&result.tensor, &mut values, width, offset);
        }
        steps.run(&Tensor { shape, values }).map(Some)
    }

    /// For each result, the output that it is made of.
    pub(crate) fn sources(&self, outputs: usize) -> Vec<usize> {
        match &self.results[..] {
            [] => (0..outputs).collect(),
            results => results.iter().map(|result| result.output).collect(),
        }
    }

    /// The results, from the decrypted outputs.
    pub fn finish(&self, outputs: Vec<Tensor>) -> Result<Vec<Finished>> {
        if self.results.is_empty() {
            let as_it_is = |tensor| Finished { tensor, meaning: Meaning::Reals };
            return Ok(outputs.into_iter().map(as_it_is).collect());
        }
        self.results
            .iter()
            .map(|result| result.steps.run(numbered(&outputs, result.output)?))
            .collect()
    }
}

fn numbered<T>(outputs: &[T], index: usize) -> Result<&T> {
    outputs.get(index).ok_or_else(|| invalid("an output does not exist"))
}
