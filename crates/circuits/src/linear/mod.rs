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
mod encoded;
mod encoder;
mod format;
mod panels;
mod planner;
mod schedule;
mod source;
mod steps;
mod weights;

use std::collections::BTreeSet;
use std::ops::{AddAssign, Mul};

pub use encoder::{Encoder, RealEncoder};
pub use planner::{BabySteps, Entry};
pub(crate) use source::Source;
pub(crate) use steps::{Cycle, OffsetSet, Offsets, Steps, distance, fold_cost};
use tenfold_rlwe::Params;
pub use weights::{Budget, EncodedWeights, Form};

use crate::{Cost, Layout, Switching};

/// With this many diagonals for each baby step, a ModDown of each baby step pays for itself, since
/// the weights then need no limbs for the special primes.
const DIAGONALS_TO_MOD_DOWN: usize = 8;
/// Plans are unchained in small rings, which have few special primes to save.
const UNCHAINED_DIAGONALS_TO_MOD_DOWN: usize = 32;
/// So many products with numbers, or with plaintexts in the cache, cost one that reads memory.
const BLOCKED_PRODUCTS: usize = 4;

/// The numbers of a matrix: reals, or residues that the encoder reduces.
pub trait Weight:
    Copy + Default + PartialEq + AddAssign + Mul<Output = Self> + Send + Sync
{
    /// A type of half the size, in which most weights can be kept.
    type Narrow: Copy + Into<Self> + Send + Sync;
    /// The weight of a move.
    const ONE: Self;
}

impl Weight for f64 {
    type Narrow = f32;
    const ONE: Self = 1.0;
}

impl Weight for i128 {
    type Narrow = i64;
    const ONE: Self = 1;
}

impl Weight for u64 {
    type Narrow = u32;
    const ONE: Self = 1;
}

/// Rotates an input by `baby`, multiplies it by a plaintext, and adds that to the sum that is
/// rotated by `giant` into an output.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagonal {
    pub input: usize,
    pub output: usize,
    pub giant: usize,
    pub baby: usize,
    /// Diagonals that are equal by their structure have the same number here.
    pub plaintext: usize,
}

#[derive(Clone)]
pub struct LinearPlan<W: Weight = f64> {
    /// Slots in a row, which is half the ring degree.
    pub(crate) columns: usize,
    pub(crate) input: Layout,
    pub(crate) output: Layout,
    pub(crate) period: usize,
    pub(crate) input_folds: Vec<usize>,
    pub(crate) folds: Vec<usize>,
    /// Sorted by input, output, giant step and baby step. Every output has one.
    pub(crate) diagonals: Vec<Diagonal>,
    pub(crate) plaintexts: usize,
    pub(crate) plaintext_period: usize,
    /// Whether each giant step goes only as far as the next, whose sum it joins, as in Horner's
    /// rule. Evenly spaced steps then share one key, but cannot run side by side.
    pub(crate) chained: bool,
    pub(crate) source: Source<W>,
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

    /// The period of the sums before they are folded.
    pub fn period(&self) -> usize {
        self.period
    }

    /// The period of the plaintexts, which divides [`Self::period`]. If it is 1, each is a number.
    pub fn plaintext_period(&self) -> usize {
        self.plaintext_period
    }

    /// How many distinct plaintexts its diagonals have.
    pub fn plaintext_count(&self) -> usize {
        self.plaintexts
    }

    /// Which plaintext a diagonal has. Diagonals that agree in this have equal [`Self::slots`].
    pub fn plaintext(&self, number: usize) -> usize {
        self.diagonals[number].plaintext
    }

    /// The rotate-and-add steps that each input takes first. They add less noise than a rotation of
    /// each value that they sum.
    pub fn input_folds(&self) -> &[usize] {
        &self.input_folds
    }

    /// The rotate-and-add steps that each output takes last.
    pub fn folds(&self) -> &[usize] {
        &self.folds
    }

    /// How many slots those last steps sum into each.
    pub fn folded(&self) -> usize {
        1 << self.folds.len()
    }

    pub fn has_baby_steps(&self) -> bool {
        self.diagonals.iter().any(|diagonal| diagonal.baby != 0)
    }

    /// Whether baby steps get a ModDown before they meet the weights, which adds a rescale's noise.
    pub fn rounds_baby_steps(&self) -> bool {
        let least = match (self.chained, &self.source) {
            (true, _) => DIAGONALS_TO_MOD_DOWN,
            (false, Source::Contraction(_)) => UNCHAINED_DIAGONALS_TO_MOD_DOWN,
            // Stored sparse plans were given scales for this noise only if they are chained.
            (false, Source::Runs(_)) => return false,
        };
        self.diagonals.len() / least >= self.baby_step_counts().iter().sum()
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
            .chain(self.input_folds.iter().chain(&self.folds).copied())
            .filter(|&step| step != 0)
            .collect()
    }

    /// How many ciphertexts it decomposes for baby steps, and how many rotations it does: baby
    /// steps, then giant ones and folds.
    pub fn rotation_counts(&self) -> [usize; 3] {
        let babies = self.baby_step_counts();
        let sums = self.diagonals.chunk_by(|a, b| (a.output, a.giant) == (b.output, b.giant));
        let giants = sums.map(|same| (same[0].output, same[0].giant)).filter(|sum| sum.1 != 0);
        let inputs = self.diagonals.chunk_by(|a, b| a.input == b.input).count();
        let folds = self.input_folds.len() * inputs + self.folds.len() * self.output.ciphertexts;
        [
            babies.iter().filter(|&&count| count > 0).count(),
            babies.iter().sum(),
            giants.collect::<BTreeSet<_>>().len() + folds,
        ]
    }

    /// In order of their inputs, outputs, giant steps and baby steps.
    pub fn diagonals(&self) -> &[Diagonal] {
        &self.diagonals
    }

    /// How many baby steps each input takes.
    fn baby_step_counts(&self) -> Vec<usize> {
        let steps = self.diagonals.iter().map(|diagonal| diagonal.baby + 1).fold(0, usize::max);
        let (mut last, mut counts) = (vec![None; steps], vec![0; self.input.ciphertexts]);
        for &Diagonal { input, baby, .. } in &self.diagonals {
            counts[input] += usize::from(baby != 0 && last[baby].replace(input) != Some(input));
        }
        counts
    }

    pub fn diagonal_count(&self) -> usize {
        self.diagonals.len()
    }

    /// The most diagonals that one output ciphertext sums, each counted as often as the input's
    /// folds have put values into a slot.
    pub fn diagonals_per_output(&self) -> usize {
        let mut counts = vec![0; self.output.ciphertexts];
        self.diagonals.iter().for_each(|diagonal| counts[diagonal.output] += 1);
        counts.into_iter().fold(0, usize::max) << self.input_folds.len()
    }

    /// The cost of applying it, without the final ModDown and with the weights already encoded.
    pub fn cost(&self, form: Form, limbs: usize, params: &Params) -> Cost {
        let (switching, paired) = (Switching::of(params), usize::from(form == Form::Paired));
        let [hoisted, babies, giants] = self.rotation_counts();
        let [hoisted, babies] = [hoisted, babies].map(|count| count.div_ceil(1 + paired));
        let giants = giants + paired * self.output.ciphertexts;
        let fetched = if self.plaintext_period == 1 { 0 } else { self.plaintexts };
        let products = match form {
            Form::Encrypted => self.diagonals.len(),
            _ => {
                fetched
                    + (self.diagonals.len().saturating_sub(fetched) >> paired) / BLOCKED_PRODUCTS
            }
        };
        let mod_downs = giants + 2 * babies * usize::from(self.rounds_baby_steps());
        switching.mod_up(limbs) * hoisted
            + switching.rotation(limbs) * babies
            + switching.key_switch(limbs) * giants
            + switching.mod_down(limbs) * mod_downs
            + Cost::products(self.plaintext_limbs(limbs, params) * products)
    }
}
