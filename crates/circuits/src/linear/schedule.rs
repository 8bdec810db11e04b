//! The order in which a plan's products are taken, with bounded memory at each level.
//!
//! A *panel* of inputs is rotated by the baby steps. Its outputs are computed a *batch* at a time,
//! and those that share plaintexts are in the same batch. A batch takes *rounds*, each with as many
//! *blocks* of plaintexts as may be held encoded. A block is a small dense matrix of them, which
//! serves several sums at once, and perhaps several sets of inputs.

use std::collections::HashMap;
use std::ops::Range;

use tenfold_base::memory::{product, sum};
use tenfold_base::{Result, threads};
use tenfold_ring::{Block, Strip, Use};

use super::panels::{KEPT_BYTES, Panels, Sizes};
use super::{LinearPlan, Weight};

/// What the sums of a batch may take, and the plaintexts of a round.
const BATCH_BYTES: usize = 160 << 20;
const ROUND_BYTES: usize = 160 << 20;

/// The number of the diagonal that multiplies a ciphertext. A paired ciphertext has a second.
pub(super) type Factor = [Option<u32>; 2];

pub(super) struct Schedule {
    pub sizes: Sizes,
    pub panels: Vec<Panel>,
    /// The giant steps of each output, in order.
    pub giants: Vec<Vec<usize>>,
    pub blocks: Vec<BlockPlan>,
}

pub(super) struct Panel {
    /// Each input and baby step, in order.
    pub sources: Vec<(usize, usize)>,
    pub batches: Vec<Batch>,
}

pub(super) struct Batch {
    /// The output and the giant step of each sum.
    pub targets: Vec<(usize, usize)>,
    pub rounds: Vec<Round>,
    /// The outputs whose giant steps follow, and whether each is then complete.
    pub closing: Vec<(usize, bool)>,
}

/// The numbers of some blocks, each with its uses.
pub(super) type Round = Vec<(usize, Vec<Use>)>;

pub(super) struct BlockPlan {
    pub rows: usize,
    /// By term, then row.
    pub factors: Vec<Factor>,
    /// The numbers of its strips, among those of all blocks.
    pub strips: Range<usize>,
    /// Whether more than one round uses it.
    pub recurs: bool,
}

impl BlockPlan {
    pub fn strip(&self, number: usize) -> &[Factor] {
        let mut strips = self.factors.chunks(self.rows * Strip::MAX_TERMS);
        strips.nth(number - self.strips.start).unwrap_or_default()
    }
}

/// Some terms of one sum.
struct Row {
    sum: u32,
    sources: Vec<u32>,
    factors: Vec<Factor>,
    /// How many terms of its output came before.
    place: usize,
}

/// The plaintexts of a block's rows, and the place of each row. With the places, no output meets one
/// encoding twice, so the roundings that add up in it stay independent if the encoder dithers them.
type Identity = Vec<(usize, Vec<[Option<u32>; 2]>)>;

struct Scheduler<'a, W: Weight> {
    plan: &'a LinearPlan<W>,
    sizes: Sizes,
    blocks: Vec<BlockPlan>,
    known: HashMap<Identity, usize>,
    /// The terms of each output so far.
    places: Vec<usize>,
}

impl Sizes {
    /// The most terms in a block.
    fn terms(self) -> usize {
        let fitting = ROUND_BYTES / Strip::MAX_ROWS / self.plaintext.max(1);
        fitting.clamp(Strip::MAX_TERMS, Block::MAX_TERMS) / Strip::MAX_TERMS * Strip::MAX_TERMS
    }

    /// The most sums in a batch, unless one output has more. If no output has a giant step, the sums
    /// are the outputs themselves, and holding them all costs nothing.
    fn sums(self, giants: &[Vec<usize>]) -> usize {
        match giants.iter().all(|own| own == &[0]) {
            true => usize::MAX,
            false => (BATCH_BYTES / self.ciphertext).max(Strip::MAX_ROWS),
        }
    }
}

impl Schedule {
    pub fn new<W: Weight>(plan: &LinearPlan<W>, sizes: Sizes) -> Result<Self> {
        let Panels { inputs, giants, eager, .. } = Panels::choose(plan, sizes);
        let (places, known) = (vec![0; giants.len()], HashMap::new());
        let mut scheduler = Scheduler { plan, sizes, blocks: Vec::new(), known, places };
        let panel = |inputs: Vec<usize>| scheduler.panel(&inputs, &giants);
        let mut panels = inputs.into_iter().map(panel).collect::<Result<Vec<_>>>()?;
        let mut later = vec![false; giants.len()];
        for batch in panels.iter_mut().rev().flat_map(|panel| &mut panel.batches) {
            batch.closing.retain_mut(|(output, complete)| {
                *complete = !std::mem::replace(&mut later[*output], true);
                *complete || eager
            });
        }
        Ok(Self { sizes, panels, giants, blocks: scheduler.blocks })
    }

    pub fn strip_count(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.strips.end)
    }

    /// The most memory that running it takes beside the inputs and outputs, without making it.
    /// `unpacked` is the size of a plaintext on its way into a strip.
    pub fn bytes<W: Weight>(
        plan: &LinearPlan<W>,
        sizes: Sizes,
        unpacked: usize,
        threads: usize,
    ) -> usize {
        let Panels { inputs, giants, held, .. } = Panels::choose(plan, sizes);
        let (all, longest) =
            (sum(giants.iter().map(Vec::len)), giants.iter().map(Vec::len).fold(0, usize::max));
        let sums = match sizes.sums(&giants) {
            usize::MAX => 0,
            most => most.max(longest).min(all),
        };
        let (diagonals, strip) = (plan.diagonals.len(), Strip::MAX_ROWS * Strip::MAX_TERMS);
        let round = ROUND_BYTES.max(product([strip, sizes.plaintext]));
        let kept = if inputs.len() > 1 || sums < all { KEPT_BYTES } else { 0 };
        sum([
            product([held + sums, sizes.ciphertext]),
            product([diagonals, sizes.plaintext]).min(round + kept),
            product([diagonals.min(strip * threads), unpacked]),
            // The schedule itself, and the tables that make it.
            product([diagonals, 64]),
        ])
    }
}

impl<W: Weight> Scheduler<'_, W> {
    fn panel(&mut self, inputs: &[usize], giants: &[Vec<usize>]) -> Result<Panel> {
        let (plan, sharing) = (self.plan, self.sizes.sharing);
        let (diagonals, source) = (&plan.diagonals, |number| self.source(number));
        let start = |input: usize| diagonals.partition_point(|own| own.input < input * sharing);
        let mut numbers = Vec::from_iter(inputs.iter().flat_map(|&i| start(i)..start(i + 1)));
        let mut sources = Vec::from_iter(numbers.iter().map(|&number| source(number)));
        sources.sort_unstable();
        sources.dedup();
        numbers.sort_by_key(|&n| (diagonals[n].output, diagonals[n].giant, source(n)));

        // Outputs that begin with the same plaintext most likely share them all.
        let kin = |own: &&[usize]| plan.plaintext(own[0]);
        let outputs = numbers.chunk_by(|&a, &b| diagonals[a].output == diagonals[b].output);
        let mut outputs = Vec::from_iter(outputs);
        outputs.sort_by_key(kin);
        let sums = |own: &&[usize]| giants[diagonals[own[0]].output].len();
        let (most, mut taken) = (self.sizes.sums(giants), 0);
        let mut batches: Vec<Vec<&[usize]>> = Vec::new();
        for family in outputs.chunk_by(|a, b| kin(a) == kin(b)) {
            let mut wanted: usize = family.iter().map(sums).sum();
            for own in family {
                match batches.last_mut() {
                    Some(batch) if taken + wanted.max(sums(own)) <= most => batch.push(own),
                    _ => {
                        batches.push(vec![own]);
                        taken = 0;
                    }
                }
                (taken, wanted) = (taken + sums(own), 0);
            }
        }
        let batches = batches.iter().map(|outputs| self.batch(outputs, &sources));
        Ok(Panel { batches: batches.collect::<Result<_>>()?, sources })
    }

    fn source(&self, number: usize) -> (usize, usize) {
        let diagonal = &self.plan.diagonals[number];
        (diagonal.input / self.sizes.sharing, diagonal.baby)
    }

    /// `outputs` has the diagonals of each, by giant step and then by source.
    fn batch(&mut self, outputs: &[&[usize]], sources: &[(usize, usize)]) -> Result<Batch> {
        let (diagonals, mut targets, mut rows) = (&self.plan.diagonals, Vec::new(), Vec::new());
        for own in outputs {
            threads::checkpoint()?;
            for numbers in own.chunk_by(|&a, &b| diagonals[a].giant == diagonals[b].giant) {
                let (output, sum) = (diagonals[numbers[0]].output, targets.len() as u32);
                targets.push((output, diagonals[numbers[0]].giant));
                for terms in self.terms(numbers, sources).chunks(self.sizes.terms()) {
                    let (sources, factors) = terms.iter().copied().unzip();
                    rows.push(Row { sum, sources, factors, place: self.places[output] });
                    self.places[output] += terms.len();
                }
            }
        }
        let closing = outputs.iter().map(|own| (diagonals[own[0]].output, false)).collect();
        Ok(Batch { targets, rounds: self.rounds(rows)?, closing })
    }

    /// The source and the factor of each term of one sum.
    fn terms(&self, numbers: &[usize], sources: &[(usize, usize)]) -> Vec<(u32, Factor)> {
        let mut terms: Vec<(u32, Factor)> = Vec::new();
        for &number in numbers {
            let own = self.source(number);
            let source = sources.partition_point(|&other| other < own) as u32;
            let side = self.plan.diagonals[number].input % self.sizes.sharing;
            if !terms.last().is_some_and(|last| last.0 == source && last.1[side].is_none()) {
                terms.push((source, [None; 2]));
            }
            let last = terms.len() - 1;
            terms[last].1[side] = Some(number as u32);
        }
        terms
    }

    /// Gathers rows with the same sources into blocks, and blocks into rounds.
    fn rounds(&mut self, mut rows: Vec<Row>) -> Result<Vec<Round>> {
        rows.sort_by(|a, b| a.sources.cmp(&b.sources));
        let (mut used, mut order): (Round, _) = (Vec::new(), HashMap::new());
        let alike = rows.chunk_by(|a, b| a.sources == b.sources);
        for rows in alike.flat_map(|alike| alike.chunks(Strip::MAX_ROWS)) {
            threads::checkpoint()?;
            let earlier = self.blocks.len();
            let block = self.block(rows);
            let at = *order.entry(block).or_insert_with(|| {
                self.blocks[block].recurs |= block < earlier;
                used.push((block, Vec::new()));
                used.len() - 1
            });
            let sums = rows.iter().map(|row| row.sum).collect();
            used[at].1.push(Use { sources: rows[0].sources.clone(), sums });
        }
        let (mut rounds, mut taken): (Vec<Round>, _) = (Vec::new(), 0);
        for own in used {
            let bytes = self.blocks[own.0].factors.len() * self.sizes.plaintext;
            match rounds.last_mut() {
                Some(round) if taken + bytes <= ROUND_BYTES => round.push(own),
                _ => {
                    rounds.push(vec![own]);
                    taken = 0;
                }
            }
            taken += bytes;
        }
        Ok(rounds)
    }

    /// The number of the block that these rows make, which is new unless an equal one came before.
    fn block(&mut self, rows: &[Row]) -> usize {
        let (plan, blocks) = (self.plan, &mut self.blocks);
        let plaintexts =
            |factor: &Factor| factor.map(|own| own.map(|n| plan.plaintext(n as usize) as u32));
        let identity =
            rows.iter().map(|row| (row.place, row.factors.iter().map(plaintexts).collect()));
        *self.known.entry(identity.collect()).or_insert_with(|| {
            let terms = rows[0].factors.len();
            let factors = (0..terms).flat_map(|term| rows.iter().map(move |row| row.factors[term]));
            let factors = Vec::from_iter(factors);
            let first = blocks.last().map_or(0, |block| block.strips.end);
            let strips = first..first + terms.div_ceil(Strip::MAX_TERMS);
            blocks.push(BlockPlan { rows: rows.len(), factors, strips, recurs: false });
            blocks.len() - 1
        })
    }
}
