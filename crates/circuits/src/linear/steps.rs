//! Splitting the offsets of diagonals into baby steps and giant steps.

use tenfold_base::memory::{product, sum};
use tenfold_ring::advance;

/// The relative costs of rotations and keys. A giant step pays for its own decomposition, while
/// baby steps share one. A key costs bytes to send and memory traffic to use.
const BABY_COST: usize = 2;
const GIANT_COST: usize = 6;
const KEY_COST: usize = 2;
/// Hoisting is a giant step less its gadget product and its ModDown.
const HOISTING_COST: usize = GIANT_COST - BABY_COST - 1;
/// Plans that split at a power of two tend to share their keys, so another split must be cheaper
/// by one part in this many.
const MARGIN: usize = 16;
/// How many of the next giant steps each is compared with, in search of a common gap.
const NEIGHBOURS: usize = 3;

/// The step that brings `to` to `from`; the inverse of `advance`.
pub(crate) fn distance(from: usize, to: usize, columns: usize) -> usize {
    (from ^ to) & columns | to.wrapping_sub(from) & (columns - 1)
}

/// The cost of so many folds and their keys, in the units of [`Steps::cost`].
pub(crate) fn fold_cost(folds: usize, keys: usize) -> usize {
    sum([product([folds, GIANT_COST]), keys * KEY_COST])
}

/// The group of a plan's offsets: rotations of rows of `columns` slots, of which those that differ
/// by the shorter period, `modulus`, are the same.
#[derive(Clone, Copy)]
pub(crate) struct Cycle {
    pub columns: usize,
    pub modulus: usize,
}

impl Cycle {
    pub fn add(self, a: usize, b: usize) -> usize {
        advance(a, b, self.columns) & (self.modulus - 1)
    }

    pub fn distance(self, from: usize, to: usize) -> usize {
        distance(from, to, self.columns) & (self.modulus - 1)
    }

    /// The equal step that is shortest, to the left or to the right. A short step to the right then
    /// has the same key for every period.
    fn shortest(self, step: usize) -> usize {
        let right = self.modulus < self.columns && step > self.modulus / 2;
        if right { step + self.columns - self.modulus } else { step }
    }
}

/// The offsets, in order, of the diagonals that each of so many ciphertexts has.
pub(crate) struct OffsetSet {
    pub offsets: Vec<u32>,
    pub ciphertexts: usize,
}

impl OffsetSet {
    pub fn new(offsets: impl IntoIterator<Item = u32>, ciphertexts: usize) -> Self {
        Self { offsets: distinct(Vec::from_iter(offsets)), ciphertexts }
    }
}

fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items
}

/// All that the choice of steps depends on.
pub(crate) struct Offsets {
    cycle: Cycle,
    all: Vec<u32>,
    /// Of the inputs, and of the outputs. These sets hold indices into `all`.
    sides: [Vec<OffsetSet>; 2],
}

/// A baby step for each offset, whose giant step is the rest, and the rotations that those take.
pub(crate) struct Steps {
    /// In order of the offsets.
    pub baby_steps: Vec<u32>,
    pub hoisted: usize,
    pub babies: usize,
    pub giants: usize,
    pub keys: Vec<usize>,
}

impl Steps {
    pub fn cost(&self) -> usize {
        let counts = [self.hoisted, self.babies, self.giants, self.keys.len()];
        let costs = [HOISTING_COST, BABY_COST, GIANT_COST, KEY_COST];
        sum(counts.into_iter().zip(costs).map(|(count, cost)| product([count, cost])))
    }
}

impl Offsets {
    pub fn new(cycle: Cycle, inputs: Vec<OffsetSet>, outputs: Vec<OffsetSet>) -> Self {
        let all = distinct(inputs.iter().flat_map(|set| &set.offsets).copied().collect());
        let mut sides = [inputs, outputs];
        for offset in sides.iter_mut().flatten().flat_map(|set| &mut set.offsets) {
            *offset = all.partition_point(|other| *other < *offset) as u32;
        }
        Self { cycle, all, sides }
    }

    /// How many inputs, and how many outputs, have any diagonal.
    pub fn ciphertexts(&self) -> [usize; 2] {
        self.sides.each_ref().map(|sets| sum(sets.iter().map(|set| set.ciphertexts)))
    }

    fn tally(&self, baby_steps: Vec<u32>, chained: bool) -> Steps {
        let giant = |(&offset, &baby)| self.cycle.distance(baby as usize, offset as usize) as u32;
        let giant_steps = Vec::from_iter(self.all.iter().zip(&baby_steps).map(giant));
        // The number of the set that last had each step. No set rotates by zero.
        let mut last = vec![0u32; self.cycle.modulus];
        let (mut number, mut keys, mut counts) = (0, Vec::new(), [0; 3]);
        for (side, steps) in [&baby_steps, &giant_steps].into_iter().enumerate() {
            for OffsetSet { offsets, ciphertexts } in &self.sides[side] {
                number += 1;
                last[0] = number;
                let mut is_new = |&step: &usize| {
                    std::mem::replace(&mut last[step & (self.cycle.modulus - 1)], number) != number
                };
                let own = offsets.iter().map(|&index| steps[index as usize] as usize);
                let mut own = Vec::from_iter(own.filter(&mut is_new));
                counts[side] = sum([counts[side], product([own.len(), *ciphertexts])]);
                if side == 0 && !own.is_empty() {
                    counts[2] = sum([counts[2], *ciphertexts]);
                }
                if side == 1 && chained {
                    own.sort_unstable();
                    (1..own.len()).rev().for_each(|i| own[i] -= own[i - 1]);
                }
                keys.extend(own);
            }
        }
        let [babies, giants, hoisted] = counts;
        Steps { baby_steps, hoisted, babies, giants, keys: distinct(keys) }
    }

    /// The best power of two below which offsets are baby steps, and those steps.
    pub fn cheapest_span(&self, chained: bool) -> (usize, Steps) {
        let split = |span: usize| {
            let baby_steps = self.all.iter().map(|offset| offset % span as u32).collect();
            (span, self.tally(baby_steps, chained))
        };
        let bits = 1..=self.cycle.modulus.min(self.cycle.columns).ilog2();
        bits.map(|bits| split(1 << bits)).fold(split(1), |best, next| {
            // A tie goes to fewer giant steps, unless it is keys that are scarce.
            if next.1.cost() + usize::from(chained) <= best.1.cost() { next } else { best }
        })
    }

    /// The cheapest of [`Self::cheapest_span`] and of the splits that pairing finds.
    ///
    /// The offsets of a tensor are sums of a few arithmetic progressions, with any strides and
    /// signs. Pairing starts with every offset as a giant step. Each round takes a common gap
    /// between giant steps, and merges pairs that are that far apart. That about halves the giant
    /// steps and doubles the baby steps. The nearest offsets merge first, so a convolution's taps
    /// become baby steps before its channels do.
    pub fn cheapest_steps(&self, chained: bool) -> Steps {
        let (cycle, (_, mut best)) = (self.cycle, self.cheapest_span(chained));
        let mut bar = best.cost() - best.cost() / MARGIN;
        let magnitude = |offset: usize| offset.min(cycle.distance(offset, 0));
        let mut giant_of = Vec::from_iter(self.all.iter().map(|&offset| offset as usize));
        let nearest = (0..giant_of.len()).min_by_key(|&i| magnitude(giant_of[i])).unwrap_or(0);
        let (mut giants, mut gap) = (giant_of.clone(), 0);
        for _ in 0..2 * cycle.modulus.ilog2() {
            let Some(common) = commonest_gap(&giants, cycle) else { break };
            let [doubled, common] = [cycle.add(gap, gap), common].map(|gap| {
                let merged = merged(&giants, gap, cycle);
                (giants.iter().filter(|&&giant| merged[giant]).count(), gap, merged)
            });
            let merged;
            (_, gap, merged) = if doubled.0 >= common.0 { doubled } else { common };
            giants.retain(|&giant| !merged[giant]);
            for giant in giant_of.iter_mut().filter(|giant| merged[**giant]) {
                *giant = cycle.distance(gap, *giant);
            }
            // All giant steps move together, so that the offset nearest to zero needs none.
            let baby = |(&offset, &giant): (&u32, &usize)| {
                let giant = cycle.distance(giant_of[nearest], giant);
                cycle.shortest(cycle.distance(giant, offset as usize)) as u32
            };
            let steps = self.tally(self.all.iter().zip(&giant_of).map(baby).collect(), chained);
            if steps.cost() < bar {
                (bar, best) = (steps.cost(), steps);
            } else if product([steps.babies, BABY_COST]) > bar {
                break;
            }
        }
        best
    }
}

/// The most frequent distance between near neighbours, and the shortest of several such. A
/// progression that wraps around the cycle interleaves with itself, so the next one is not enough.
fn commonest_gap(sorted: &[usize], cycle: Cycle) -> Option<usize> {
    let pairs = (1..=NEIGHBOURS).flat_map(|apart| sorted.iter().zip(sorted.iter().skip(apart)));
    let mut gaps = Vec::from_iter(pairs.map(|(&from, &to)| cycle.distance(from, to)));
    gaps.sort_unstable();
    gaps.chunk_by(|a, b| a == b).rev().max_by_key(|same| same.len()).map(|same| same[0])
}

/// For each step, whether it is a giant step that merges with the one `gap` before it.
fn merged(giants: &[usize], gap: usize, cycle: Cycle) -> Vec<bool> {
    let (mut free, mut merged) = (vec![false; cycle.modulus], vec![false; cycle.modulus]);
    giants.iter().for_each(|&giant| free[giant] = true);
    // Each progression is paired from its start. Those that are left go round the whole cycle.
    let starts = giants.iter().filter(|&&giant| !free[cycle.distance(gap, giant)]);
    for &start in Vec::from_iter(starts).into_iter().chain(giants) {
        let mut at = start;
        while std::mem::take(&mut free[at]) && std::mem::take(&mut free[cycle.add(at, gap)]) {
            merged[cycle.add(at, gap)] = true;
            at = cycle.add(cycle.add(at, gap), gap);
        }
    }
    merged
}
