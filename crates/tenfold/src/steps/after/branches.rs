//! Steps for stretches of a vector, such as each member's scores, with their results side by side.

use serde_json::Value;
use tenfold_base::Result;

use super::{Ending, Meaning};
use crate::Tensor;
use crate::steps::filled;
use crate::steps::json::{FromJson, Record, require, unknown};

/// Branches nest no deeper than the JSON reader allows, which is under 32 levels of them.
pub(super) struct Branch {
    start: usize,
    stop: usize,
    steps: Ending,
}

impl FromJson for Branch {
    fn from_json(value: Value, field: &str) -> Result<Self> {
        Record::read(value, field, |kind, record| match kind {
            "Branch" => Ok(Self {
                start: record.get("start")?,
                stop: record.get("stop")?,
                steps: record.get("steps")?,
            }),
            _ => Err(unknown(field)),
        })
    }
}

/// The length of the result, from a vector of `width`. Adds to `work` as [`Ending::check`] does.
pub(super) fn check(branches: &[Branch], width: usize, work: &mut usize) -> Result<usize> {
    branches.iter().try_fold(0, |length, Branch { start, stop, steps }| {
        require(start < stop && *stop <= width, "a step does not fit its scores")?;
        let (shape, meaning) = steps.check(&[stop - start], work)?;
        require(meaning == Meaning::Reals, "a step computes on indices or labels")?;
        Ok(length + shape.iter().product::<usize>())
    })
}

/// `width` has passed [`check`], which gave `length`.
pub(super) fn run(
    branches: &[Branch],
    values: &[f64],
    width: usize,
    length: usize,
) -> Result<Vec<f64>> {
    let samples = values.len() / width;
    let (mut results, mut offset) = (filled(samples.saturating_mul(length), |_| 0.0)?, 0);
    for Branch { start, stop, steps } in branches {
        let own = stop - start;
        let values = filled(samples * own, |at| values[at / own * width + start + at % own])?;
        let part = steps.run(&Tensor { shape: vec![samples, own], values })?.tensor;
        offset = place(&part, &mut results, length, offset);
    }
    Ok(results)
}

/// Copies each sample of `part` to its row of `table`, from `offset` on, and says where that ends.
pub(in crate::steps) fn place(
    part: &Tensor,
    table: &mut [f64],
    width: usize,
    offset: usize,
) -> usize {
    let own = part.sample_size();
    for (row, values) in table.chunks_exact_mut(width).zip(part.values.chunks_exact(own)) {
        row[offset..][..own].copy_from_slice(values);
    }
    offset + own
}
