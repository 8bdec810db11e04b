//! Where a plan's diagonals get their slots: from runs of a sparse matrix, or from a contraction.

use tenfold_base::{ErrorKind, Result, memory};
use tenfold_ring::advance;

use super::{LinearPlan, Weight};
use crate::tensor::{Placed, Weights};

/// Neighbouring slots with one weight, as a convolution or a slice has many of.
#[derive(Clone, Copy)]
pub(crate) struct Run<W> {
    pub start: u32,
    pub len: u32,
    pub weight: W,
}

#[derive(Clone)]
pub(crate) enum Source<W: Weight> {
    /// For each diagonal, the slots to which it adds `weight * input[slot + baby + giant]`.
    Runs(Vec<Vec<Run<W>>>),
    Contraction(Box<Placed<W>>),
}

impl<W: Weight> LinearPlan<W> {
    /// One [`Self::plaintext_period`] of a diagonal, shifted against its giant step, which comes
    /// after the product.
    pub fn slots(&self, number: usize) -> Vec<W> {
        let diagonal = &self.diagonals[number];
        let runs = match &self.source {
            Source::Runs(runs) => &runs[number],
            Source::Contraction(placed) => return placed.slots(diagonal),
        };
        let mut slots = vec![W::default(); self.period];
        for run in runs {
            for slot in run.start as usize..(run.start + run.len) as usize {
                slots[advance(slot, diagonal.giant, self.columns) & (self.period - 1)] +=
                    run.weight;
            }
        }
        slots
    }

    /// The number that a diagonal has in every slot, if the plaintexts' period is 1.
    pub fn scalar(&self, number: usize) -> Option<W> {
        (self.plaintext_period == 1).then(|| match &self.source {
            Source::Runs(runs) => {
                let mut sum = W::default();
                runs[number].iter().filter(|run| run.len > 0).for_each(|run| sum += run.weight);
                sum
            }
            Source::Contraction(placed) => placed.scalar(&self.diagonals[number]),
        })
    }

    fn with_source(&self, source: Source<W>) -> Self {
        let (input_folds, folds) = (self.input_folds.clone(), self.folds.clone());
        Self { input_folds, folds, diagonals: self.diagonals.clone(), source, ..*self }
    }

    /// The plan of the same contraction with other weights.
    pub fn with_weights(&self, weights: Weights<W>) -> Result<Self> {
        let Source::Contraction(placed) = &self.source else {
            return Err(ErrorKind::Unsupported
                .error("a sparse matrix has no array of weights. Plan it again."));
        };
        Ok(self.with_source(Source::Contraction(Box::new(placed.with_weights(weights)?))))
    }

    /// The plan with only its steps. Even the ends of the runs would tell which weights are equal.
    pub fn without_weights(&self) -> Self {
        self.with_source(match &self.source {
            Source::Runs(runs) => Source::Runs(vec![Vec::new(); runs.len()]),
            Source::Contraction(placed) => Source::Contraction(Box::new(placed.without_weights())),
        })
    }

    /// Its own memory, with the weights compact and not encoded.
    pub fn bytes(&self) -> usize {
        let each = |runs: &Vec<Run<W>>| size_of_val(runs) + size_of_val(&runs[..]);
        let source = match &self.source {
            Source::Runs(runs) => memory::sum(runs.iter().map(each)),
            Source::Contraction(placed) => placed.bytes(),
        };
        source.saturating_add(size_of_val(&self.diagonals[..]))
    }

    /// If each output ciphertext is just one input ciphertext rotated, the input and the step of
    /// each.
    pub fn as_rotations(&self, one: W) -> Option<Vec<(usize, usize)>> {
        let folds = !self.folds.is_empty() || !self.input_folds.is_empty();
        if self.diagonals.len() != self.output.ciphertexts || folds {
            return None;
        }
        let is_one = |number: usize| match &self.source {
            Source::Runs(runs) => {
                matches!(runs[number][..], [run] if run.len as usize == self.period && run.weight == one)
            }
            Source::Contraction(placed) => {
                placed.is_unweighted() && self.scalar(number) == Some(one)
            }
        };
        let mut moves = vec![(0, 0); self.diagonals.len()];
        for (number, diagonal) in self.diagonals.iter().enumerate() {
            let step = advance(diagonal.baby, diagonal.giant, self.columns);
            moves[diagonal.output] = is_one(number).then_some((diagonal.input, step))?;
        }
        Some(moves)
    }
}

impl LinearPlan<f64> {
    /// Adds the product to `output`, in the clear. Both slices cover their layouts' positions.
    pub fn simulate(&self, input: &[f64], output: &mut [f64]) -> Result<()> {
        let runs = match &self.source {
            Source::Runs(runs) => runs,
            Source::Contraction(placed) => return placed.simulate(input, output),
        };
        let (from, to) = (self.input.period, self.output.period);
        for (diagonal, runs) in self.diagonals.iter().zip(runs) {
            let (input, output) = (
                &input[diagonal.input * from..][..from],
                &mut output[diagonal.output * to..][..to],
            );
            let offset = advance(diagonal.baby, diagonal.giant, self.columns);
            for &Run { start, len, weight } in runs {
                let (mut slot, end) = (start as usize, (start + len) as usize);
                // In pieces that wrap around neither vector.
                while slot < end {
                    let source = &input[advance(slot, offset, self.columns) & (from - 1)..];
                    let (target, source) =
                        (&mut output[slot & (to - 1)..], &source[..source.len().min(end - slot)]);
                    slot += source.len().min(target.len());
                    target.iter_mut().zip(source).for_each(|(sum, x)| *sum += weight * x);
                }
            }
        }
        Ok(())
    }
}
