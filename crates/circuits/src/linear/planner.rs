//! From a matrix's entries to diagonals, and from their offsets to the cheapest steps.

use std::collections::{HashMap, HashSet};

use tenfold_base::{Result, ensure, threads};

use super::{Diagonal, LinearPlan, Run, Weight, giant_hops};
use crate::Layout;

/// `output[row] += weight * input[column]`, in positions of the two layouts.
#[derive(Clone, Copy)]
pub struct Entry<W> {
    pub row: usize,
    pub column: usize,
    pub weight: W,
}

/// The relative costs of rotations and keys. A giant step pays for its own decomposition, while
/// baby steps share one. A key costs bytes to send and memory traffic to use.
const BABY_COST: usize = 2;
const GIANT_COST: usize = 6;
const KEY_COST: usize = 2;

/// The step that brings `to` to `from`; the inverse of `advance`.
fn distance(from: usize, to: usize, columns: usize) -> usize {
    (from ^ to) & columns | to.wrapping_sub(from) & (columns - 1)
}

impl<W: Weight> LinearPlan<W> {
    /// Entries in order of rows give the most compact plan. Repeated ones add up.
    pub fn new(
        entries: impl Iterator<Item = Entry<W>>,
        input: Layout,
        output: Layout,
        degree: usize,
    ) -> Result<Self> {
        Self::plan(entries, input, output, degree, false)
    }

    /// A `chained` plan needs about half the keys. It is for one row of slots only.
    pub fn plan(
        entries: impl Iterator<Item = Entry<W>>,
        input: Layout,
        output: Layout,
        degree: usize,
        chained: bool,
    ) -> Result<Self> {
        let (columns, from, to) = (degree / 2, input.period, output.period);
        let mut diagonals: Vec<Diagonal<W>> = Vec::new();
        let mut indices = HashMap::new();
        let mut last = None;
        for (count, Entry { row, column, weight }) in entries.enumerate() {
            if count % (1 << 16) == 0 {
                threads::checkpoint()?;
            }
            ensure!(
                row < output.positions() && column < input.positions(),
                Shape,
                "entry ({row}, {column}) lies outside the matrix. Check the shapes."
            );
            let offset = distance(row, column, columns) & (from.min(to) - 1);
            let slot = if to >= from {
                row & (to - 1)
            } else {
                distance(offset, column, columns) & (from - 1)
            };
            let key = (column >> from.ilog2(), row >> to.ilog2(), offset);
            let index = match last {
                Some((previous, index)) if previous == key => index,
                _ => *indices.entry(key).or_insert_with(|| {
                    diagonals.push(Diagonal {
                        input: key.0,
                        output: key.1,
                        giant: offset,
                        baby: 0,
                        runs: Vec::new(),
                    });
                    diagonals.len() - 1
                }),
            };
            last = Some((key, index));
            let runs = &mut diagonals[index].runs;
            match runs.last_mut() {
                Some(run) if (run.start + run.len) as usize == slot && run.weight == weight => {
                    run.len += 1
                }
                _ => runs.push(Run { start: slot as u32, len: 1, weight }),
            }
        }
        // An output with no entries still needs an encryption of zero.
        let covered: HashSet<_> = diagonals.iter().map(|diagonal| diagonal.output).collect();
        let uncovered = (0..output.ciphertexts).filter(|output| !covered.contains(output));
        diagonals.extend(uncovered.map(|output| Diagonal {
            input: 0,
            output,
            giant: 0,
            baby: 0,
            runs: Vec::new(),
        }));

        let spans = (0..=from.min(to).min(columns).ilog2()).map(|bits| 1 << bits);
        // A tie goes to fewer giant steps, unless it is keys that are scarce.
        let tie = |span: usize| if chained { span } else { usize::MAX - span };
        let cost = |&span: &usize| (cost_of_span(&diagonals, span, chained), tie(span));
        let span = spans.min_by_key(cost).unwrap_or(1);
        for diagonal in &mut diagonals {
            (diagonal.baby, diagonal.giant) = (diagonal.giant % span, diagonal.giant / span * span);
        }
        diagonals.sort_by_key(|d| (d.input, d.output, d.giant, d.baby));
        Ok(Self { columns, input, output, diagonals, chained })
    }
}

/// The cost if offsets below `span` are baby steps. Each `giant` still holds the whole offset.
fn cost_of_span<W>(diagonals: &[Diagonal<W>], span: usize, chained: bool) -> usize {
    fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
        let mut items: Vec<_> = items.collect();
        items.sort_unstable();
        items.dedup();
        items
    }
    let babies =
        distinct(diagonals.iter().map(|d| (d.input, d.giant % span)).filter(|step| step.1 != 0));
    let giants = distinct(
        diagonals.iter().map(|d| (d.output, d.giant / span * span)).filter(|step| step.1 != 0),
    );
    let hoisted = distinct(babies.iter().map(|step| step.0)).len();
    let hops = giant_hops(giants.iter().copied(), chained);
    let keys = distinct(babies.iter().map(|step| step.1).chain(hops)).len();
    // Hoisting is a giant step less its gadget product and its ModDown.
    hoisted * (GIANT_COST - BABY_COST - 1)
        + babies.len() * BABY_COST
        + giants.len() * GIANT_COST
        + keys * KEY_COST
}
