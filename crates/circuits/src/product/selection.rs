//! Ciphertexts whose slots are picked from those of others, by rotations and masks.
//!
//! This is the diagonal method, as in `linear`, for matrices of zeros and ones. There are hundreds
//! of outputs for each input, and they share a few masks, so each mask is kept once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Problem;
use super::indices::ABSENT;
use super::rotations::{RotateSum, baby_hops, hops};
use crate::Layout;
use crate::linear::distance;

/// The slots that hold one, in order, within the least period of the pattern.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Mask {
    pub period: usize,
    pub slots: Vec<u32>,
}

impl Mask {
    fn new(mut slots: Vec<u32>, mut period: usize) -> Self {
        while period > 1 && slots.len().is_multiple_of(2) {
            let (low, high) = slots.split_at(slots.len() / 2);
            if low.iter().zip(high).any(|(a, b)| a + period as u32 / 2 != *b) {
                break;
            }
            slots.truncate(slots.len() / 2);
            period /= 2;
        }
        Self { period, slots }
    }

    /// Its slots within a longer period.
    pub fn repeated(&self, period: usize) -> impl Iterator<Item = usize> {
        let starts = (0..period).step_by(self.period);
        starts.flat_map(|start| self.slots.iter().map(move |&slot| start + slot as usize))
    }
}

/// An input ciphertext, rotated by `offset`, times a mask.
#[derive(Clone, Copy)]
pub(super) struct Diagonal {
    pub input: u32,
    pub offset: u32,
    pub mask: u32,
}

/// A sum of diagonals, folded to `period`. `copies` then repeats each value in further slots.
#[derive(Clone)]
pub(super) struct Piece {
    pub diagonals: Vec<Diagonal>,
    pub period: usize,
    pub copies: RotateSum,
}

/// How far a piece is made by masks. A value that fills many slots needs a diagonal for each, or
/// else rotations afterwards: folds, if `period` is below the input's, and `copies`.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub period: usize,
    pub copies: RotateSum,
}

/// The pieces that are made from one vector.
#[derive(Clone)]
pub struct Selection {
    pub(super) input: Layout,
    pub(super) columns: usize,
    pub(super) at_once: usize,
    /// An offset modulo this is a baby step, and the rest of it a giant step.
    pub(super) span: usize,
    /// Whether every piece is just a rotated input, and is taken so, at no level.
    pub(super) free: bool,
    pub(super) masks: Vec<Mask>,
    /// The pieces of a batch are made together, and share their baby steps.
    pub(super) batches: Vec<Vec<Piece>>,
}

/// For each input, its baby steps in order, from zero.
pub(super) type Babies = BTreeMap<u32, Vec<usize>>;

impl Selection {
    pub(super) fn new(input: Layout, problem: &Problem) -> Self {
        let (columns, at_once, free) =
            (problem.columns, problem.at_once, !problem.setting.scheduled);
        let span = if free { 2 * columns } else { 1 };
        Self { input, columns, at_once, span, free, masks: Vec::new(), batches: Vec::new() }
    }

    pub fn input(&self) -> Layout {
        self.input
    }

    /// Whether it only rotates whole ciphertexts, and so takes no level.
    pub fn is_free(&self) -> bool {
        self.free
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.batches.iter().flatten()
    }

    pub(super) fn folds(&self, piece: &Piece) -> RotateSum {
        RotateSum::folding(self.input.period, piece.period)
    }

    /// The baby step and the giant step.
    pub(super) fn split(&self, diagonal: &Diagonal) -> (usize, usize) {
        let offset = diagonal.offset as usize;
        (offset & (self.span - 1), offset & !(self.span - 1))
    }

    pub(super) fn babies(&self, batch: &[Piece]) -> Babies {
        let mut babies = Babies::new();
        for diagonal in batch.iter().flat_map(|piece| &piece.diagonals) {
            babies.entry(diagonal.input).or_insert_with(|| vec![0]).push(self.split(diagonal).0);
        }
        for steps in babies.values_mut() {
            steps.sort_unstable();
            steps.dedup();
        }
        babies
    }

    /// The step of each rotation that a piece takes after its masks.
    pub(super) fn steps(&self, piece: &Piece) -> impl Iterator<Item = usize> + use<> {
        let giants = piece.diagonals.iter().map(|diagonal| self.split(diagonal).1).collect();
        let sums = self.folds(piece).steps().chain(piece.copies.steps());
        hops(giants, self.columns).into_iter().chain(sums)
    }

    /// Every step that it needs a key for.
    pub fn rotations(&self) -> BTreeSet<usize> {
        let mut steps = BTreeSet::from_iter(self.pieces().flat_map(|piece| self.steps(piece)));
        for babies in self.batches.iter().map(|batch| self.babies(batch)) {
            steps.extend(babies.values().flat_map(|own| baby_hops(own, self.columns)));
        }
        steps
    }

    /// Whether an input is rotated before any mask meets it.
    pub fn has_baby_steps(&self) -> bool {
        self.pieces().flat_map(|piece| &piece.diagonals).any(|own| self.split(own).0 != 0)
    }

    /// The period at which its masks are encoded.
    pub fn mask_period(&self) -> usize {
        self.masks.iter().map(|mask| mask.period).fold(1, usize::max)
    }

    /// The most that `measure` gives for any piece, from its diagonals and from the number of slots
    /// whose sum each of its own then is.
    pub fn most(&self, measure: impl Fn(f64, f64) -> f64) -> f64 {
        let each = |piece: &Piece| {
            let summed = self.folds(piece).count as f64 * piece.copies.count as f64;
            measure(piece.diagonals.len() as f64, summed)
        };
        self.pieces().map(each).fold(0.0, f64::max)
    }

    /// How many of a batch's pieces are not the inputs themselves.
    pub(super) fn new_ciphertexts(&self, batch: usize) -> usize {
        let is_new = |piece: &&Piece| !self.free || piece.diagonals[0].offset != 0;
        self.batches[batch].iter().filter(is_new).count()
    }

    /// What making a batch holds beside its result: baby steps, sums and encoded masks.
    pub(super) fn scratch_ciphertexts(&self) -> usize {
        let each = |batch: &Vec<Piece>| {
            let babies: usize = self.babies(batch).values().map(|steps| steps.len() - 1).sum();
            let diagonals = batch.iter().map(|piece| piece.diagonals.len()).sum::<usize>();
            babies + usize::from(!self.free) * (batch.len() + diagonals.min(self.at_once / 4))
        };
        let masks = self.tally().plaintexts.min(self.cached_masks()) * self.mask_period();
        self.batches.iter().map(each).fold(0, usize::max) + masks / self.columns / 2
    }

    /// How many encoded masks are kept for reuse.
    pub(super) fn cached_masks(&self) -> usize {
        4 * self.at_once * (self.columns / self.mask_period()).clamp(1, 16)
    }

    pub(super) fn bytes(&self) -> usize {
        let pieces = self.pieces().map(|own| size_of_val(own) + size_of_val(&own.diagonals[..]));
        pieces.chain(self.masks.iter().map(|mask| size_of_val(&mask.slots[..]))).sum()
    }
}

/// Makes a selection's pieces, and keeps one of each mask.
pub(super) struct Selector {
    selection: Selection,
    numbers: HashMap<Mask, u32>,
}

impl Selector {
    pub fn new(input: Layout, problem: &Problem) -> Self {
        Self { selection: Selection::new(input, problem), numbers: HashMap::new() }
    }

    fn number(&mut self, mask: Mask) -> u32 {
        let masks = &mut self.selection.masks;
        *self.numbers.entry(mask).or_insert_with_key(|mask| {
            masks.push(mask.clone());
            masks.len() as u32 - 1
        })
    }

    /// One input, rotated.
    pub fn rotation(&mut self, input: u32, offset: u32) -> Piece {
        let mask = self.number(Mask { period: 1, slots: vec![0] });
        let (period, copies) = (self.selection.input.period, RotateSum::NONE);
        Piece { diagonals: vec![Diagonal { input, offset, mask }], period, copies }
    }

    /// The piece of this period in which each slot sums the positions that are paired with it.
    pub fn sum(&mut self, entries: impl Iterator<Item = (usize, u32)>, period: usize) -> Piece {
        let (from, columns) = (self.selection.input.period, self.selection.columns);
        let keyed = |(target, source): (usize, u32)| {
            let (input, source) = (source >> from.ilog2(), source as usize & (from - 1));
            let offset = distance(target, source, columns) & (from.min(period) - 1);
            let slot = match period >= from {
                true => target,
                false => distance(offset, source, columns) & (from - 1),
            };
            // An input and an offset make a position, and so fit 32 bits.
            (u64::from(input) * from as u64 + offset as u64) << 32 | slot as u64
        };
        let mut keys = Vec::from_iter(entries.map(keyed));
        keys.sort_unstable();
        let diagonal = |same: &[u64]| {
            let mask = Mask::new(same.iter().map(|&key| key as u32).collect(), from.max(period));
            let start = (same[0] >> 32) as u32;
            let (input, offset) = (start >> from.ilog2(), start & (from as u32 - 1));
            Diagonal { input, offset, mask: self.number(mask) }
        };
        let diagonals = keys.chunk_by(|a, b| a >> 32 == b >> 32).map(diagonal).collect();
        Piece { diagonals, period, copies: RotateSum::NONE }
    }

    /// The piece whose slots repeat the values at these positions, or `None` if all are absent.
    /// It follows as much of `style` as the positions allow.
    pub fn gather(&mut self, sources: &[u32], style: Style) -> Option<Piece> {
        let period = least_period(sources).max(style.period);
        let source = |slot: usize| sources[slot & (sources.len() - 1)];
        let seeds = seeds(source, period, style.copies, self.selection.columns);
        let copies = if seeds.is_some() { style.copies } else { RotateSum::NONE };
        let slots = (0..period).filter(|&slot| seeds.as_ref().is_none_or(|seeds| seeds[slot]));
        let entries = slots.map(|slot| (slot, source(slot))).filter(|entry| entry.1 != ABSENT);
        Some(Piece { copies, ..self.sum(entries, period) }).filter(|own| !own.diagonals.is_empty())
    }

    /// Adds a batch, and returns its number.
    pub fn push(&mut self, batch: Vec<Piece>) -> usize {
        let selection = &mut self.selection;
        let is_rotation = |piece: &Piece| {
            matches!(piece.diagonals[..], [only] if selection.masks[only.mask as usize].period == 1)
                && selection.folds(piece).count * piece.copies.count == 1
        };
        selection.free &= batch.iter().all(is_rotation);
        selection.batches.push(batch);
        selection.batches.len() - 1
    }

    /// The selection, whose span is yet to be chosen unless it is free.
    pub fn into_selection(self) -> Selection {
        self.selection
    }
}

/// The least power of two after which these repeat. Their number is one.
pub(super) fn least_period(values: &[u32]) -> usize {
    let mut period = values.len();
    while period > 1 && values[..period / 2] == values[period / 2..period] {
        period /= 2;
    }
    period
}

/// The slots from which `copies` fills exactly the others, if there are such.
fn seeds(
    source: impl Fn(usize) -> u32,
    period: usize,
    copies: RotateSum,
    columns: usize,
) -> Option<Vec<bool>> {
    let mut seeds = (copies.count > 1).then(|| vec![true; period])?;
    for slot in (0..period).rev() {
        if seeds[slot] && source(slot) != ABSENT {
            for copy in 1..copies.count {
                let filled = slot.checked_sub(copy * copies.step).filter(|&other| {
                    (other ^ slot) & columns == 0 && seeds[other] && source(other) == source(slot)
                })?;
                seeds[filled] = false;
            }
        }
    }
    Some(seeds)
}
