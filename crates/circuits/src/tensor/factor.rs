//! One independent part of a contraction: its terms, by pair of ciphertexts and by offset.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use tenfold_base::memory::{self, product};
use tenfold_base::{Result, threads};

use super::Digit;
use super::allowance::{Allowance, ITEM, VISIT};
use super::leg::{Leg, Term, for_each_term};
use crate::linear::{Cycle, OffsetSet};

/// How the positions of one side fall into ciphertexts.
#[derive(Clone)]
pub(super) struct Side {
    /// The positions in a ciphertext.
    pub positions: usize,
    /// The period of its slots, which is less if replicas fill the rest.
    pub period: usize,
    /// The replicas that the period does not account for.
    pub replicas: Vec<Digit>,
}

impl Side {
    fn locate(&self, position: u32) -> (u32, usize) {
        (position >> self.positions.ilog2(), position as usize & (self.positions - 1))
    }
}

/// Terms of one diagonal whose slots and weights are evenly spaced. Its numbers wrap around, so
/// a step may be negative.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Piece {
    pub offset: u32,
    /// On the side that has the longer period.
    pub slot: u32,
    pub weight: u32,
    pub len: u32,
    pub slot_step: u32,
    pub weight_step: u32,
}

impl Piece {
    /// The slot and the weight of a term.
    pub fn term(&self, index: u32) -> (u32, u32) {
        let at = |start: u32, step: u32| start.wrapping_add(step.wrapping_mul(index));
        (at(self.slot, self.slot_step), at(self.weight, self.weight_step))
    }

    /// The bits of the slot that take every value, with one weight.
    fn free_bits(&self) -> u32 {
        let bits = (self.len - 1).wrapping_mul(self.slot_step);
        let whole = self.len.is_power_of_two() && self.slot_step.is_power_of_two();
        if whole && self.weight_step == 0 && self.slot & bits == 0 { bits } else { 0 }
    }

    /// Adds a term, if it continues the piece.
    fn extend(&mut self, slot: u32, weight: u32) -> bool {
        if self.len == 1 {
            self.slot_step = slot.wrapping_sub(self.slot);
            self.weight_step = weight.wrapping_sub(self.weight);
        }
        let continues = self.term(self.len) == (slot, weight);
        self.len += u32::from(continues);
        continues
    }
}

/// The terms between one pair of ciphertexts, in order of their offsets. Their weights count from
/// that of the first, so most pairs have the same pattern, and only ragged edges have others.
pub(super) type Pattern = Vec<Piece>;

/// What a factor adds to the numbers of a pair of ciphertexts, and the terms that it has there.
pub(super) struct Block {
    pub input: u32,
    pub output: u32,
    pub class: usize,
}

/// Blocks of one class have the same pattern and the same weights.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub pattern: usize,
    pub weight: u32,
}

pub(super) struct Factor {
    pub blocks: Vec<Block>,
    pub classes: Vec<Class>,
    pub patterns: Vec<Pattern>,
    /// Of the input, then of the output: the highest slot that it adds, and the highest column.
    pub reach: [usize; 4],
}

/// Gathers terms into pieces.
struct Pieces {
    /// Each with its pair of ciphertexts.
    all: Vec<([u32; 2], Piece)>,
    /// For each offset, one more than the index of the piece that it last added to. A walk seldom
    /// changes its pair, so this spares most terms the search of `parked`.
    recent: Vec<usize>,
    /// The last piece of each other pair and offset.
    parked: HashMap<([u32; 2], u32), usize>,
}

impl Pieces {
    /// Adds `term`, which is a piece of length 1. Returns whether that made a new piece.
    fn add(&mut self, pair: [u32; 2], term: Piece) -> Result<bool> {
        let recent = &mut self.recent[term.offset as usize];
        if *recent > 0 && self.all[*recent - 1].0 != pair {
            self.parked.insert((self.all[*recent - 1].0, term.offset), *recent);
            *recent = self.parked.remove(&(pair, term.offset)).unwrap_or(0);
        }
        let is_new = *recent == 0 || !self.all[*recent - 1].1.extend(term.slot, term.weight);
        if is_new {
            memory::reserve(&mut self.all, 1)?;
            self.all.push((pair, term));
            *recent = self.all.len();
        }
        Ok(is_new)
    }
}

/// Numbers distinct things in the order in which they come.
struct Numbering<T>(HashMap<T, usize>);

impl<T: Eq + Hash> Numbering<T> {
    fn number(&mut self, item: T) -> usize {
        let next = self.0.len();
        *self.0.entry(item).or_insert(next)
    }

    fn into_vec(self) -> Vec<T> {
        let mut items = Vec::from_iter(self.0);
        items.sort_unstable_by_key(|item| item.1);
        items.into_iter().map(|item| item.0).collect()
    }
}

impl Factor {
    /// The sums of one term of each leg.
    ///
    /// Any replica of the input would do. Each term reads the one that lies where its output does,
    /// which leaves the fewest offsets. Factors add their choices up, so `spare` says how many
    /// values of each digit of the replicas the earlier factors have left.
    pub fn new(
        legs: &[Leg],
        [input, output]: &[Side; 2],
        cycle: Cycle,
        spare: &mut [usize],
        allowance: &mut Allowance,
    ) -> Result<Self> {
        // A leg with no terms ends the walk only once the legs before it have been walked.
        let terms = product(legs.iter().map(|leg| leg.terms().max(1)));
        allowance.spend(terms, VISIT)?;
        let recent = vec![0; cycle.modulus];
        let mut pieces = Pieces { all: Vec::new(), recent, parked: HashMap::new() };
        let (mut used, mut reach, mut visits) = (vec![0; spare.len()], [0; 4], 0u32);
        for_each_term(legs, Term::default(), &mut |term| {
            visits = visits.wrapping_add(1);
            if visits.is_multiple_of(1 << 18) {
                threads::checkpoint()?;
            }
            let ((to, y), mut position) = (output.locate(term.output), term.input);
            for ((digit, spare), used) in input.replicas.iter().zip(&*spare).zip(&mut used) {
                let copy = (y % input.period / digit.stride % digit.length).min(*spare);
                position += (copy * digit.stride) as u32;
                *used = copy.max(*used);
            }
            let (from, x) = input.locate(position);
            let highest = [x, x & (cycle.columns - 1), y, y & (cycle.columns - 1)];
            reach = std::array::from_fn(|i| highest[i].max(reach[i]));
            let (offset, weight) = (cycle.distance(y, x) as u32, term.weight);
            let slot = if output.period < input.period { x } else { y } as u32;
            let term = Piece { offset, slot, weight, len: 1, slot_step: 0, weight_step: 0 };
            if pieces.add([from, to], term)? { allowance.spend(1, ITEM) } else { Ok(()) }
        })?;
        spare.iter_mut().zip(used).for_each(|(spare, used)| *spare -= used);

        let mut pieces = pieces.all;
        pieces.sort_unstable_by_key(|(pair, piece)| (*pair, piece.offset, piece.slot));
        let (mut patterns, mut classes) = (Numbering(HashMap::new()), Numbering(HashMap::new()));
        let block = |block: &[([u32; 2], Piece)]| {
            allowance.spend(1, ITEM)?;
            let ([input, output], Piece { weight, .. }) = block[0];
            let relative =
                |piece: Piece| Piece { weight: piece.weight.wrapping_sub(weight), ..piece };
            let pattern =
                patterns.number(Vec::from_iter(block.iter().map(|item| relative(item.1))));
            Ok(Block { input, output, class: classes.number(Class { pattern, weight }) })
        };
        let blocks = pieces.chunk_by(|a, b| a.0 == b.0).map(block).collect::<Result<_>>()?;
        Ok(Self { blocks, classes: classes.into_vec(), patterns: patterns.into_vec(), reach })
    }

    /// The bits of the slot that it runs through on every diagonal, and no weight depends on.
    pub fn free_bits(&self) -> usize {
        let groups = self.patterns.iter().flat_map(|pattern| by_offset(pattern));
        let bits = groups.map(|group| if let [piece] = group { piece.free_bits() } else { 0 });
        bits.fold(u32::MAX, |all, own| all & own) as usize
    }

    /// The offsets of each pattern.
    pub fn offsets(&self) -> Vec<Vec<u32>> {
        let distinct =
            |pattern: &Pattern| by_offset(pattern).map(|group| group[0].offset).collect();
        self.patterns.iter().map(distinct).collect()
    }

    /// The offsets that the ciphertexts of one side meet, given those of each pattern.
    pub fn offsets_by(&self, offsets: &[Vec<u32>], side: fn(&Block) -> u32) -> Vec<OffsetSet> {
        let met = |block: &Block| (side(block), self.classes[block.class].pattern);
        let mut pairs = Vec::from_iter(self.blocks.iter().map(met));
        pairs.sort_unstable();
        pairs.dedup();
        let mut counts = BTreeMap::<Vec<usize>, usize>::new();
        for same in pairs.chunk_by(|a, b| a.0 == b.0) {
            *counts.entry(same.iter().map(|pair| pair.1).collect()).or_default() += 1;
        }
        let set = |(patterns, ciphertexts): (Vec<usize>, usize)| {
            OffsetSet::new(patterns.iter().flat_map(|&p| &offsets[p]).copied(), ciphertexts)
        };
        counts.into_iter().map(set).collect()
    }
}

/// The pieces of each offset.
pub(super) fn by_offset(pattern: &[Piece]) -> impl Iterator<Item = &[Piece]> {
    pattern.chunk_by(|a, b| a.offset == b.offset)
}
