//! From a sparse matrix's entries to diagonals.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;

use tenfold_base::{Result, ensure, threads};

use super::source::Run;
use super::{
    Cycle, Diagonal, LinearPlan, OffsetSet, Offsets, Source, Weight, distance, fold_steps,
};
use crate::Layout;

/// `output[row] += weight * input[column]`, in positions of the two layouts.
#[derive(Clone, Copy)]
pub struct Entry<W> {
    pub row: usize,
    pub column: usize,
    pub weight: W,
}

/// The baby steps of a plan: the first `count` multiples of `stride`, from zero.
#[derive(Clone, Copy)]
pub struct BabySteps {
    pub stride: NonZeroUsize,
    pub count: NonZeroUsize,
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
        Self::with_baby_steps(entries, input, output, degree, chained, None)
    }

    /// As [`Self::plan`]. A caller that knows which keys its other plans have can choose `babies`.
    pub fn with_baby_steps(
        entries: impl Iterator<Item = Entry<W>>,
        input: Layout,
        output: Layout,
        degree: usize,
        chained: bool,
        babies: Option<BabySteps>,
    ) -> Result<Self> {
        let (columns, from, to) = (degree / 2, input.period, output.period);
        // Until the steps are chosen, each giant step holds the whole offset.
        let mut diagonals: Vec<(Diagonal, Vec<Run<W>>)> = Vec::new();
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
                    let (input, output, giant) = key;
                    diagonals.push((
                        Diagonal { input, output, giant, ..Diagonal::default() },
                        Vec::new(),
                    ));
                    diagonals.len() - 1
                }),
            };
            last = Some((key, index));
            let runs = &mut diagonals[index].1;
            match runs.last_mut() {
                Some(run) if (run.start + run.len) as usize == slot && run.weight == weight => {
                    run.len += 1
                }
                _ => runs.push(Run { start: slot as u32, len: 1, weight }),
            }
        }
        // An output with no entries still needs an encryption of zero.
        let covered: HashSet<_> = diagonals.iter().map(|diagonal| diagonal.0.output).collect();
        let uncovered = (0..output.ciphertexts).filter(|output| !covered.contains(output));
        let zero = |output| (Diagonal { output, ..Diagonal::default() }, Vec::new());
        diagonals.extend(uncovered.map(zero));

        let sets = |side: fn(&Diagonal) -> usize| {
            let mut pairs =
                Vec::from_iter(diagonals.iter().map(|(d, _)| (side(d), d.giant as u32)));
            pairs.sort_unstable();
            let sets = pairs.chunk_by(|a, b| a.0 == b.0);
            sets.map(|same| OffsetSet::new(same.iter().map(|pair| pair.1), 1)).collect()
        };
        let cycle = Cycle { columns, modulus: from.min(to) };
        let cheapest = || {
            let offsets = Offsets::new(cycle, sets(|d| d.input), sets(|d| d.output));
            (1, offsets.cheapest_span(chained).0)
        };
        let (stride, count) =
            babies.map_or_else(cheapest, |own| (own.stride.get(), own.count.get()));
        for (diagonal, _) in &mut diagonals {
            diagonal.baby = diagonal.giant / stride % count * stride;
            diagonal.giant -= diagonal.baby;
        }
        diagonals.sort_unstable_by_key(|diagonal| diagonal.0);
        Ok(Self::sparse(diagonals, input, output, columns, chained))
    }

    /// Each diagonal has a plaintext of its own, since only their values could show any to be equal.
    pub(super) fn sparse(
        diagonals: Vec<(Diagonal, Vec<Run<W>>)>,
        input: Layout,
        output: Layout,
        columns: usize,
        chained: bool,
    ) -> Self {
        let numbered = |(plaintext, (diagonal, runs))| (Diagonal { plaintext, ..diagonal }, runs);
        let (diagonals, runs): (Vec<_>, _) =
            diagonals.into_iter().enumerate().map(numbered).unzip();
        let period = input.period.max(output.period);
        Self {
            columns,
            input,
            output,
            period,
            input_folds: Vec::new(),
            folds: fold_steps(period, output.period).collect(),
            plaintexts: diagonals.len(),
            plaintext_period: period,
            diagonals,
            chained,
            source: Source::Runs(runs),
        }
    }
}
