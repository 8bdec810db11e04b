//! Linear transforms: a plain sparse matrix times an encrypted vector, by the diagonal method with
//! baby-step giant-step (BSGS) rotations (Halevi and Shoup, ePrint 2018/244).
//!
//! Each diagonal is a rotation of the input times a plaintext. Its offset splits into a baby step,
//! shared through one hoisted decomposition, and a giant step, applied to a whole sum.
//!
//! When the output's period is shorter than the input's, diagonals are as long as the input, so
//! there are only as many as the output has slots. Rotate-and-add steps then *fold* the partial
//! sums together. That is the hybrid method of Gazelle (Juvekar, Vaikuntanathan and Chandrakasan,
//! ePrint 2018/073).

mod apply;
mod format;
mod planner;
mod weights;

use std::collections::BTreeSet;
use std::ops::AddAssign;

pub use planner::Entry;
use tenfold_ring::advance;
use tenfold_rlwe::Params;
pub use weights::{Budget, Encode, EncodedWeights};

use crate::{Cost, Layout, Switching};

/// With this many diagonals for each baby step, a ModDown of each baby step pays for itself, since
/// the weights then need no limbs for the special primes.
const DIAGONALS_TO_MOD_DOWN: usize = 8;

pub trait Weight: Copy + Default + PartialEq + AddAssign + Send + Sync {}
impl<T: Copy + Default + PartialEq + AddAssign + Send + Sync> Weight for T {}

/// Neighbouring slots with one weight, as a convolution or a slice has many of.
#[derive(Clone, Copy)]
struct Run<W> {
    start: u32,
    len: u32,
    weight: W,
}

/// Adds `weight * input[slot + baby + giant]` to each slot of its runs.
#[derive(Clone)]
struct Diagonal<W> {
    input: usize,
    output: usize,
    giant: usize,
    baby: usize,
    runs: Vec<Run<W>>,
}

#[derive(Clone)]
pub struct LinearPlan<W = f64> {
    /// Slots in a row, which is half the ring degree.
    columns: usize,
    input: Layout,
    output: Layout,
    /// Sorted by input, output, giant step and baby step. Every output has one.
    diagonals: Vec<Diagonal<W>>,
    /// Whether each giant step goes only as far as the next, whose sum it joins, as in Horner's
    /// rule. Evenly spaced steps then share one key, but cannot run side by side.
    chained: bool,
}

/// The rotations that sum a vector of period `from` into one of period `to`.
pub fn fold_steps(from: usize, to: usize) -> impl Iterator<Item = usize> {
    (to.ilog2()..from.ilog2()).map(|bit| 1 << bit)
}

/// The rotations that do these giant steps, given with their outputs.
fn giant_hops(
    giants: impl Iterator<Item = (usize, usize)>,
    chained: bool,
) -> impl Iterator<Item = usize> {
    let mut previous = (0, 0);
    giants.collect::<BTreeSet<_>>().into_iter().map(move |(output, giant)| {
        let before = std::mem::replace(&mut previous, (output, giant));
        giant - if chained && before.0 == output { before.1 } else { 0 }
    })
}

impl<W: Weight> LinearPlan<W> {
    pub fn input(&self) -> Layout {
        self.input
    }

    pub fn output(&self) -> Layout {
        self.output
    }

    /// The period of the plaintexts, and of the sums before they are folded.
    pub fn period(&self) -> usize {
        self.input.period.max(self.output.period)
    }

    pub fn has_baby_steps(&self) -> bool {
        self.diagonals.iter().any(|diagonal| diagonal.baby != 0)
    }

    /// Whether baby steps get a ModDown before they meet the weights, which adds a rescale's noise.
    pub fn rounds_baby_steps(&self) -> bool {
        self.chained && self.diagonals.len() >= DIAGONALS_TO_MOD_DOWN * self.rotation_counts()[1]
    }

    /// The limbs of each encoded diagonal.
    pub fn plaintext_limbs(&self, limbs: usize, params: &Params) -> usize {
        let extended = self.has_baby_steps() && !self.rounds_baby_steps();
        if extended { params.extended(limbs).len() } else { limbs }
    }

    /// Every step that it needs a key for.
    pub fn rotations(&self) -> BTreeSet<usize> {
        let babies = self.diagonals.iter().map(|diagonal| diagonal.baby);
        babies
            .chain(giant_hops(self.diagonals.iter().map(|d| (d.output, d.giant)), self.chained))
            .chain(fold_steps(self.period(), self.output.period))
            .filter(|&step| step != 0)
            .collect()
    }

    /// How many ciphertexts it decomposes for baby steps, and how many rotations it does: baby
    /// steps, then giant ones and folds.
    pub fn rotation_counts(&self) -> [usize; 3] {
        let distinct = |pair: fn(&Diagonal<W>) -> (usize, usize)| -> BTreeSet<_> {
            self.diagonals.iter().map(pair).filter(|(_, step)| *step != 0).collect()
        };
        let babies = distinct(|diagonal| (diagonal.input, diagonal.baby));
        let hoisted: BTreeSet<_> = babies.iter().map(|(input, _)| input).collect();
        let folds = fold_steps(self.period(), self.output.period).count();
        [
            hoisted.len(),
            babies.len(),
            distinct(|diagonal| (diagonal.output, diagonal.giant)).len() + folds,
        ]
    }

    /// Its own memory, with the weights in runs and not encoded.
    pub fn bytes(&self) -> usize {
        let each = |diagonal: &Diagonal<W>| size_of_val(diagonal) + size_of_val(&diagonal.runs[..]);
        self.diagonals.iter().map(each).sum()
    }

    pub fn diagonal_count(&self) -> usize {
        self.diagonals.len()
    }

    /// If each output ciphertext is just one input ciphertext rotated, the input and the step of
    /// each.
    pub fn as_rotations(&self, one: W) -> Option<Vec<(usize, usize)>> {
        if self.diagonals.len() != self.output.ciphertexts || self.output.period < self.input.period
        {
            return None;
        }
        let mut moves = vec![(0, 0); self.diagonals.len()];
        for diagonal in &self.diagonals {
            let [run] = diagonal.runs[..] else { return None };
            if run.len as usize != self.period() || run.weight != one {
                return None;
            }
            moves[diagonal.output] =
                (diagonal.input, advance(diagonal.baby, diagonal.giant, self.columns));
        }
        Some(moves)
    }

    /// The most diagonals that one output ciphertext sums.
    pub fn diagonals_per_output(&self) -> usize {
        let mut counts = vec![0; self.output.ciphertexts];
        self.diagonals.iter().for_each(|diagonal| counts[diagonal.output] += 1);
        counts.into_iter().fold(0, usize::max)
    }

    /// The cost of applying it, without the final ModDown and with the weights already encoded.
    pub fn cost(&self, limbs: usize, params: &Params) -> Cost {
        let ([hoisted, babies, giants], switching) =
            (self.rotation_counts(), Switching::of(params));
        let mod_downs = giants + 2 * babies * usize::from(self.rounds_baby_steps());
        switching.mod_up(limbs) * hoisted
            + switching.rotation(limbs) * babies
            + switching.key_switch(limbs) * giants
            + switching.mod_down(limbs) * mod_downs
            + Cost::products(self.plaintext_limbs(limbs, params) * self.diagonals.len())
    }
}

impl LinearPlan<f64> {
    /// Adds the product to `output`, in the clear. Both slices cover their layouts' positions.
    pub fn simulate(&self, input: &[f64], output: &mut [f64]) {
        let (from, to) = (self.input.period, self.output.period);
        for diagonal in &self.diagonals {
            let (input, output) = (
                &input[diagonal.input * from..][..from],
                &mut output[diagonal.output * to..][..to],
            );
            let offset = advance(diagonal.baby, diagonal.giant, self.columns);
            for &Run { start, len, weight } in &diagonal.runs {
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
    }
}
