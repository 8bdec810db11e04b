//! Matrices of plaintexts times vectors of ciphertexts, blocked as a plain matrix product is.
//!
//! Each evaluation is a matrix product of its own. A *tile* of evaluations is finished for every
//! sum before the next begins, so that each ciphertext comes from memory once. Within a tile, four
//! sums advance together in registers, and share the loads of their ciphertexts. Ciphertexts that
//! many sums read are first *staged*: their tile is copied into one stream, in the multiplier's form.

use tenfold_base::{Result, threads};

use super::lanes::{Butterflies, Job, Lanes, MAX_LONG_TERMS, MAX_TERMS, Multiplier};
use super::packed::{LINE, Reverse};
use super::products::{LANES, VECTOR, WORD, finish, prefetch};
use super::{Strip, StripShape};
use crate::{Limb, Prime};

/// A tile has about this many words times the terms of a sum, so that its ciphertexts and its
/// unpacked plaintexts each take 256 kB of the cache.
const TILE_PRODUCTS: usize = 16384;
const MIN_TILE: usize = 64;
const MAX_TILE: usize = 512;
/// Staging pays once a ciphertext is read so many times, on average.
const STAGED_READS: usize = 6;
/// The most words that are staged at once, unless even the least tile has more.
const STAGED_WORDS: usize = 1 << 16;
/// Ciphertexts are asked for this many lines ahead.
const AHEAD_LINES: isize = 2;

/// A matrix of plaintexts, and every product that it takes part in.
pub struct Block<'a> {
    /// Side by side. They differ at most in their number of terms.
    pub strips: Vec<&'a Strip>,
    pub uses: &'a [Use],
}

impl Block<'_> {
    /// The most terms in all of its strips.
    pub const MAX_TERMS: usize = MAX_LONG_TERMS;

    fn terms(&self) -> usize {
        self.strips.iter().map(|strip| strip.shape.terms).sum()
    }
}

/// One product of a [`Block`] with a vector of ciphertexts.
pub struct Use {
    /// The ciphertext for each term.
    pub sources: Vec<u32>,
    /// The sum that each row is added to.
    pub sums: Vec<u32>,
}

/// The two halves of a ciphertext. Tiles are disjoint, so their threads may share these.
#[derive(Clone, Copy)]
struct Halves([*mut u64; 2]);
unsafe impl Sync for Halves {}

impl Prime {
    /// Adds every use of every block to `sums`, in which `None` is zero. This prime must be that of
    /// the strips' limb `limb`.
    pub fn add_blocks(
        &self,
        limb: usize,
        sums: &mut [Option<[Limb; 2]>],
        sources: &[[&[u64]; 2]],
        blocks: &[Block],
    ) -> Result<()> {
        let degree = self.degree();
        let Some(terms) = blocks.iter().map(Block::terms).max() else { return Ok(()) };
        let like = |shape| StripShape { terms: 0, ..shape };
        assert!(terms <= MAX_LONG_TERMS && sources.iter().flatten().all(|x| x.len() == degree));
        assert!(sums.iter().flatten().flatten().all(|half| half.len() == degree));
        // For each use, the rows that find their sum begun, as bits.
        let mut begun = Vec::new();
        let (mut reads, mut is_read) = (0, vec![false; sources.len()]);
        for block in blocks {
            let (shape, terms) = (like(block.strips[0].shape), block.terms());
            assert!(block.strips.iter().all(|strip| like(strip.shape) == shape));
            for Use { sources: columns, sums: rows } in block.uses {
                assert!(columns.len() == terms && rows.len() == shape.rows);
                columns.iter().for_each(|&source| is_read[source as usize] = true);
                // A product that reads each weight once is bound by those, and not by its sources.
                reads += terms * usize::from(block.uses.len() > 1 || shape.stretch(degree) > 2);
                begun.push(rows.iter().enumerate().fold(0, |bits, (row, &sum)| {
                    let was = sums[sum as usize].is_some();
                    sums[sum as usize].get_or_insert_with(|| [degree; 2].map(Limb::scratch));
                    bits | u8::from(was) << row
                }));
            }
        }
        let sources = sources.iter().map(|halves| Halves(halves.map(|x| x.as_ptr().cast_mut())));
        let sums = sums.iter_mut().map(|sum| match sum {
            Some(halves) => Halves(halves.each_mut().map(|half| half.as_mut_ptr())),
            None => Halves([std::ptr::null_mut(); 2]),
        });
        let sides = 1 + usize::from(blocks.iter().any(|block| block.strips[0].shape.mirrored));
        let read = Vec::from_iter((0..is_read.len()).filter(|&source| is_read[source]));
        let staged = if reads >= STAGED_READS * read.len() { read } else { Vec::new() };
        let most = (TILE_PRODUCTS / terms / sides).min(STAGED_WORDS / 2 / staged.len().max(1));
        let tile = (1 << most.max(1).ilog2()).clamp(MIN_TILE, MAX_TILE);
        let mut places = vec![0; is_read.len()];
        staged.iter().enumerate().for_each(|(place, &source)| places[source] = 2 * LINE * place);
        let pass = Pass {
            prime: self,
            limb,
            tile: tile.min(degree / 2),
            sources: sources.collect(),
            sums: sums.collect(),
            staged,
            places,
        };
        let room = (terms * Strip::MAX_ROWS * pass.tile).next_power_of_two();
        // A task takes a tile of the first half and its mirror image.
        let task = |index: usize| {
            let (mut scratch, mut begun) = (Limb::scratch(room), &begun[..]);
            let starts = [index * pass.tile, degree - (index + 1) * pass.tile];
            let stages = starts.map(|start| unsafe { pass.stage(start) });
            for block in blocks {
                let (own, later) = begun.split_at(block.uses.len());
                unsafe { pass.multiply(block, own, starts, &stages, &mut scratch) };
                begun = later;
            }
            Ok(())
        };
        threads::try_map(degree / 2 / pass.tile, task).map(drop)
    }
}

struct Pass<'a> {
    prime: &'a Prime,
    limb: usize,
    tile: usize,
    sources: Vec<Halves>,
    sums: Vec<Halves>,
    /// The sources that are staged, which are none or all that are read.
    staged: Vec<usize>,
    /// By source, where its words lie within a staged line.
    places: Vec<usize>,
}

impl Pass<'_> {
    /// The words of one staged line: a line of both halves of each source.
    fn staged_line(&self) -> usize {
        2 * LINE * self.staged.len()
    }

    /// The staged tile from `start`, line after line. The tile lies within the sources.
    unsafe fn stage(&self, start: usize) -> Option<Limb> {
        let words = self.staged_line() * self.tile / LINE;
        let mut stage = (words > 0).then(|| Limb::scratch(words.next_power_of_two()))?;
        self.prime.dispatch(StageSources { pass: self, start, out: stage.as_mut_ptr() });
        Some(stage)
    }

    /// The uses have been checked, and no other thread has the tiles from `starts`.
    unsafe fn multiply(
        &self,
        block: &Block,
        begun: &[u8],
        starts: [usize; 2],
        stages: &[Option<Limb>; 2],
        scratch: &mut [u64],
    ) {
        let (prime, degree, shape) = (self.prime, self.prime.degree(), block.strips[0].shape);
        let (mut places, mut filled) = ([(0, 0); MAX_LONG_TERMS], 0);
        for (side, start) in starts.into_iter().enumerate() {
            let backwards = side == 1 && shape.mirrored;
            if backwards {
                prime.dispatch(Reverse { words: &mut scratch[..filled], run: shape.run(degree) });
            } else {
                filled = 0;
                for (strip, place) in block.strips.iter().zip(&mut places) {
                    let span = strip.span(start..start + self.tile, degree);
                    *place = (filled + span.start % LINE, strip.shape.terms);
                    filled += strip.unpack(&mut scratch[filled..], span, self.limb, prime);
                }
                if !self.staged.is_empty() {
                    prime.dispatch(StageFactors(&mut scratch[..filled]));
                }
            }
            for (product, &begun) in block.uses.iter().zip(begun) {
                prime.dispatch(Tile {
                    pass: self,
                    product,
                    begun,
                    factors: scratch.as_ptr(),
                    strips: &places[..block.strips.len()],
                    stretch: shape.stretch(degree),
                    stage: stages[side].as_ref().map(|stage| (stage.as_ptr(), start)),
                    first: if backwards { start + self.tile - LINE } else { start },
                    step: if backwards { -(LINE as isize) } else { LINE as isize },
                });
            }
        }
    }
}

struct StageSources<'a> {
    pass: &'a Pass<'a>,
    start: usize,
    out: *mut u64,
}

impl Job for StageSources<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, m: M) {
        let Self { pass, start, out } = self;
        for (place, &source) in pass.staged.iter().enumerate() {
            // Each source is a short stream of its own, which the processor would not foresee.
            let next = pass.sources[*pass.staged.get(place + 1).unwrap_or(&source)].0;
            for (half, words) in pass.sources[source].0.into_iter().enumerate() {
                for line in 0..pass.tile / LINE {
                    let (from, to) = (
                        start + line * LINE,
                        line * pass.staged_line() + (2 * place + half) * LINE,
                    );
                    prefetch(next[half].add(from));
                    for lane in (0..LINE).step_by(M::V::WIDTH) {
                        m.stage(M::V::load(words.add(from + lane))).store(out.add(to + lane));
                    }
                }
            }
        }
    }
}

/// Whole lines, in place.
struct StageFactors<'a>(&'a mut [u64]);

impl Job for StageFactors<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, m: M) {
        if M::STAGES {
            for words in self.0.chunks_exact_mut(M::V::WIDTH) {
                m.stage(M::V::load(words.as_ptr())).store(words.as_mut_ptr());
            }
        }
    }
}

/// One use of a block, on one tile.
struct Tile<'a> {
    pass: &'a Pass<'a>,
    product: &'a Use,
    begun: u8,
    factors: *const u64,
    /// Where each strip starts among the factors, and its terms.
    strips: &'a [(usize, usize)],
    stretch: u32,
    /// The staged ciphertexts, and the word at which their tile starts.
    stage: Option<(*const u64, usize)>,
    /// The first word of the first line of the ciphertexts, and the distance to the next.
    first: usize,
    step: isize,
}

impl Tile<'_> {
    /// `ROWS` sums from `row` on, for one vector of a line.
    #[inline(always)]
    unsafe fn vector<M: Multiplier, const REACH: u8, const STAGED: bool, const ROWS: usize>(
        &self,
        row: usize,
        (line, lane): (usize, usize),
        (m, is_long): (M, bool),
    ) {
        let (run, place, within) = match REACH {
            WORD => (LINE, line, lane),
            LANES => (LINE >> self.stretch, line, lane >> self.stretch),
            _ => (1, (line * LINE) >> self.stretch, 0),
        };
        let at = self.first.wrapping_add_signed(line as isize * self.step) + lane;
        let (stride, table) = (self.product.sums.len() * run, self.pass.sources.as_ptr());
        let (mut sums, mut source) = ([[m.empty_sum(); 2]; ROWS], self.product.sources.as_ptr());
        let mut begun = self.begun;
        let half = if M::V::WIDTH < LINE && lane > 0 { LINE as isize } else { 0 };
        let ahead = self.step.signum() * self.pass.staged_line() as isize + half;
        let staged = match self.stage {
            Some((words, start)) if STAGED => {
                words.add((at - start) / LINE * self.pass.staged_line() + lane)
            }
            _ => std::ptr::null(),
        };
        for &(start, terms) in self.strips {
            let mut factor = self.factors.add(start + place * terms * stride + row * run + within);
            for _ in 0..terms {
                let [body, mask] = if STAGED {
                    let own = staged.add(*self.pass.places.as_ptr().add(*source as usize));
                    if M::V::WIDTH > 1 {
                        // The passes over one line share the asking for the next.
                        prefetch(own.wrapping_offset(ahead));
                        if M::V::WIDTH == LINE {
                            prefetch(own.wrapping_offset(ahead).wrapping_add(LINE));
                        }
                    }
                    [m.staged_operand(M::V::load(own)), m.staged_operand(M::V::load(own.add(LINE)))]
                } else {
                    let [body, mask] = (*table.add(*source as usize)).0;
                    if M::V::WIDTH > 1 {
                        prefetch(body.add(at).wrapping_offset(AHEAD_LINES * self.step));
                        prefetch(mask.add(at).wrapping_offset(AHEAD_LINES * self.step));
                    }
                    [m.operand(M::V::load(body.add(at))), m.operand(M::V::load(mask.add(at)))]
                };
                for (index, sums) in sums.iter_mut().enumerate() {
                    let weight = match REACH {
                        WORD => M::V::load(factor.add(index * run)),
                        LANES => M::V::load_stretched(factor.add(index * run), self.stretch),
                        _ => M::V::splat(*factor.add(index)),
                    };
                    let weight = if STAGED { m.staged_operand(weight) } else { m.operand(weight) };
                    *sums = [
                        m.add_product(sums[0], weight, body),
                        m.add_product(sums[1], weight, mask),
                    ];
                }
                (factor, source) = (factor.wrapping_add(stride), source.add(1));
            }
            if !is_long {
                self.store(sums, row, begun, at, m);
                (sums, begun) = ([[m.empty_sum(); 2]; ROWS], u8::MAX);
            }
        }
        if is_long {
            if self.product.sources.len() > MAX_TERMS {
                for sums in &mut sums {
                    *sums = [m.shorten(sums[0]), m.shorten(sums[1])];
                }
            }
            self.store(sums, row, begun, at, m);
        }
    }

    #[inline(always)]
    unsafe fn store<M: Multiplier, const ROWS: usize>(
        &self,
        sums: [[M::Sum; 2]; ROWS],
        row: usize,
        begun: u8,
        at: usize,
        m: M,
    ) {
        // Reducing all before storing any lets the sums stay in registers.
        let mut values = [[m.modulus(); 2]; ROWS];
        for index in 0..ROWS {
            values[index] = [m.finish_sum(sums[index][0]), m.finish_sum(sums[index][1])];
        }
        for (index, values) in values.into_iter().enumerate() {
            let outs = self.pass.sums[self.product.sums[row + index] as usize].0;
            for (out, value) in outs.into_iter().zip(values) {
                let start =
                    if begun >> (row + index) & 1 == 1 { out } else { std::ptr::null_mut() };
                prefetch(out.add(at).wrapping_offset(AHEAD_LINES * self.step));
                finish(m, value, start, out, at);
            }
        }
    }

    #[inline(always)]
    unsafe fn over<M: Multiplier, const REACH: u8, const STAGED: bool>(&self, m: M) {
        let long = m.with_long_sums();
        let m = (long.unwrap_or(m), long.is_some());
        let rows = self.product.sums.len();
        // Eight sums of two vectors fit only the 32 registers of the widest instruction set.
        let roomy = M::V::WIDTH == LINE && size_of::<M::Sum>() <= 2 * size_of::<M::V>();
        for line in 0..self.pass.tile / LINE {
            for lane in (0..LINE).step_by(M::V::WIDTH) {
                if roomy && rows == 4 {
                    self.vector::<M, REACH, STAGED, 4>(0, (line, lane), m);
                    continue;
                }
                for pair in 0..rows / 2 {
                    self.vector::<M, REACH, STAGED, 2>(2 * pair, (line, lane), m);
                }
                if rows % 2 == 1 {
                    self.vector::<M, REACH, STAGED, 1>(rows - 1, (line, lane), m);
                }
            }
        }
    }
}

impl Job for Tile<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, multiplier: M) {
        match (self.stretch, self.stage.is_some()) {
            (0, false) => self.over::<M, WORD, false>(multiplier),
            (0, true) => self.over::<M, WORD, true>(multiplier),
            (1 | 2, false) => self.over::<M, LANES, false>(multiplier),
            (1 | 2, true) => self.over::<M, LANES, true>(multiplier),
            (_, false) => self.over::<M, VECTOR, false>(multiplier),
            (_, true) => self.over::<M, VECTOR, true>(multiplier),
        }
    }
}
