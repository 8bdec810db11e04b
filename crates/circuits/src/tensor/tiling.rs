//! What a plan keeps of a lowering, and how it finds the weights of one diagonal.

use tenfold_base::Result;
use tenfold_base::memory::sum;
use tenfold_ring::advance;

use super::allowance::Allowance;
use super::factor::{Pattern, Piece, by_offset};
use super::lowering::{Lowering, choices};
use crate::linear::{Cycle, Diagonal, distance};

/// A choice of one class from every factor. Pairs of ciphertexts that have the same tile have the
/// same plaintexts, one for each offset of its shape.
pub(super) struct Tile {
    pub shape: u32,
    /// The index of the weight that its pieces count from.
    pub weight: u32,
    /// The number of its first plaintext.
    pub first: usize,
}

/// The numbers of an input ciphertext, an output ciphertext and the tile between them.
pub(super) type Pair = [u32; 3];

pub(super) struct Tiling {
    cycle: Cycle,
    /// Of the plaintexts.
    pub period: usize,
    /// Whether the slots of pieces are the input's.
    on_input: bool,
    /// By factor.
    patterns: Vec<Vec<Pattern>>,
    pub shapes: Vec<Vec<u32>>,
    pub tiles: Vec<Tile>,
    /// The plaintexts of the tiles. The next number is that of a plaintext with no terms.
    pub plaintexts: usize,
}

impl Lowering {
    /// Every pair of ciphertexts that has terms, in order.
    pub fn pairs(&self, allowance: &mut Allowance) -> Result<Vec<Pair>> {
        let blocks = self.factors.iter().map(|factor| &factor.blocks[..]);
        let mut pairs =
            choices(blocks, [0; 3], allowance, |&[input, output, tile], at, block, _| {
                let tile = tile * self.factors[at].classes.len() as u32 + block.class as u32;
                Ok([input + block.input, output + block.output, tile])
            })?;
        pairs.sort_unstable();
        Ok(pairs)
    }
}

impl Tiling {
    pub fn new(lowering: Lowering, allowance: &mut Allowance) -> Result<Self> {
        let period = lowering.plaintext_period();
        let Lowering { sides: [input, output], cycle, mut factors, shapes, .. } = lowering;
        // Terms beyond the first period only repeat it.
        for factor in factors.iter_mut().filter(|factor| factor.free_bits() >= period) {
            for piece in factor.patterns.iter_mut().flatten() {
                piece.len = piece.len.min((period as u32).div_ceil(piece.slot_step));
            }
        }
        let classes = factors.iter().map(|factor| &factor.classes[..]);
        let start = Tile { shape: 0, weight: 0, first: 0 };
        let mut tiles = choices(classes, start, allowance, |tile, at, class, _| {
            let shape = tile.shape * factors[at].patterns.len() as u32 + class.pattern as u32;
            Ok(Tile { shape, weight: tile.weight + class.weight, first: 0 })
        })?;
        let mut plaintexts = 0usize;
        for tile in &mut tiles {
            tile.first = plaintexts;
            plaintexts = plaintexts.saturating_add(shapes[tile.shape as usize].len());
        }
        Ok(Self {
            cycle,
            period,
            on_input: output.period < input.period,
            patterns: factors.into_iter().map(|factor| factor.patterns).collect(),
            shapes,
            tiles,
            plaintexts,
        })
    }

    pub fn bytes(&self) -> usize {
        let pieces = self.patterns.iter().flatten().map(|pattern| size_of_val(&pattern[..]));
        let offsets = self.shapes.iter().map(|shape| size_of_val(&shape[..]));
        sum(pieces.chain(offsets).chain([size_of_val(&self.tiles[..])]))
    }

    /// The tile that a plaintext belongs to, unless it has no terms.
    pub fn tile(&self, plaintext: usize) -> Option<&Tile> {
        if self.tiles.len() == self.plaintexts || plaintext == self.plaintexts {
            return self.tiles.get(plaintext);
        }
        self.tiles.get(self.tiles.partition_point(|tile| tile.first <= plaintext) - 1)
    }

    /// For each slot of a diagonal's plaintext, the index of its weight, or `u32::MAX` for none.
    pub fn weight_indices(&self, diagonal: &Diagonal) -> Vec<u32> {
        let mut indices = vec![u32::MAX; self.period];
        let Some(tile) = self.tile(diagonal.plaintext) else { return indices };
        let mut number = tile.shape as usize;
        let mut patterns = Vec::from_iter(self.patterns.iter().rev().map(|own| {
            let pattern = &own[number % own.len()][..];
            number /= own.len();
            pattern
        }));
        // The factor with the most offsets is searched, and the others are walked.
        if patterns.len() > 1 {
            patterns.sort_by_cached_key(|pattern| by_offset(pattern).count());
        }
        // A product meets the input after its baby step, and the output before its giant step.
        let shift = match self.on_input {
            true => distance(diagonal.baby, 0, self.cycle.columns),
            false => diagonal.giant,
        };
        let mut canvas = Canvas { indices: &mut indices, cycle: self.cycle, shift, found: 0 };
        let offset = self.cycle.add(diagonal.baby, diagonal.giant);
        canvas.solve(&patterns, offset, (0, tile.weight), &mut Vec::new());
        indices
    }
}

/// A slot, and the index of a weight.
type Term = (u32, u32);

fn plus(a: Term, b: Term) -> Term {
    (a.0.wrapping_add(b.0), a.1.wrapping_add(b.1))
}

struct Canvas<'a> {
    indices: &'a mut [u32],
    cycle: Cycle,
    shift: usize,
    /// Where the last search ended. The next tends to end just before it.
    found: usize,
}

impl Canvas<'_> {
    /// Paints each way to take one offset of every pattern so that they add up to `offset`. Of the
    /// offsets taken so far, `start` sums those with one term, and `groups` has the others' pieces.
    fn solve<'a>(
        &mut self,
        patterns: &[&'a [Piece]],
        offset: usize,
        start: Term,
        groups: &mut Vec<&'a [Piece]>,
    ) {
        let [pattern, rest @ ..] = patterns else { return self.paint(groups, start) };
        let candidates = if rest.is_empty() { self.search(pattern, offset) } else { pattern };
        for group in by_offset(candidates) {
            let left = self.cycle.distance(group[0].offset as usize, offset);
            match group {
                [only] if only.len == 1 => {
                    self.solve(rest, left, plus(start, only.term(0)), groups)
                }
                _ => {
                    // The longest piece is the innermost loop.
                    let place = groups.partition_point(|other| other[0].len < group[0].len);
                    groups.insert(place, group);
                    self.solve(rest, left, start, groups);
                    groups.remove(place);
                }
            }
        }
    }

    /// The pieces that have this offset.
    fn search<'a>(&mut self, pattern: &'a [Piece], offset: usize) -> &'a [Piece] {
        let is_less = |piece: &Piece| (piece.offset as usize) < offset;
        self.found = match &pattern[..self.found] {
            [.., before, guess] if is_less(before) && !is_less(guess) => self.found - 1,
            _ => pattern.partition_point(is_less),
        };
        let from = &pattern[self.found..];
        &from[..from.iter().take_while(|piece| piece.offset as usize == offset).count()]
    }

    fn set(&mut self, (slot, weight): Term) {
        let mask = self.indices.len() - 1;
        self.indices[advance(slot as usize, self.shift, self.cycle.columns) & mask] = weight;
    }

    /// Sets the slot of each sum of `start` and one term from every group.
    fn paint(&mut self, groups: &[&[Piece]], start: Term) {
        let Some((group, rest)) = groups.split_first() else { return self.set(start) };
        for piece in *group {
            let terms = (0..piece.len).map(|index| plus(start, piece.term(index)));
            if rest.is_empty() {
                terms.for_each(|term| self.set(term));
            } else {
                terms.for_each(|term| self.paint(rest, term));
            }
        }
    }
}
