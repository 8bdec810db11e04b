//! Plans that mask first: each operand is spread over the layout of the result, a turn at a time.
//!
//! For a matrix product this is a sum of outer products. A piece is made once for all the result's
//! ciphertexts that need it, so for tiled matrices the pieces grow with the operands, and only the
//! products with the whole loop.

use std::collections::HashMap;
use std::rc::Rc;

use tenfold_base::memory::{product, sum};
use tenfold_base::{Result, threads};
use tenfold_ring::advance;

use super::indices::{ABSENT, IndexDigit, Part, Points};
use super::rotations::RotateSum;
use super::selection::{Diagonal, Piece, Selection, Selector, Style, least_period};
use super::tally::{SWITCH, Tally, product_price};
use super::terms::{Order, Turns};
use super::{Pair, Problem, ProductPlan, Round};
use crate::Layout;

/// The batches of the right operand that are held while those of the left one go by.
const BLOCK: usize = 16;

/// The result's ciphertexts, as one operand sees them. Those of a class need the same pieces.
struct Classes {
    parts: Vec<Part>,
    of_output: Vec<usize>,
}

/// The values of `k`, in the order of one operand's digits.
struct Terms {
    parts: [Part; 2],
    /// Which are not padding.
    real: Vec<bool>,
}

/// One way to do the product, with an estimate of its price.
pub(super) struct Candidate {
    pub cost: usize,
    classes: Rc<[Classes; 2]>,
    terms: Rc<Terms>,
    order: Order,
    choices: [Choice; 2],
}

/// How one operand's pieces are best made.
#[derive(Clone, Copy)]
struct Choice {
    price: usize,
    style: Style,
    free: bool,
    diagonals: usize,
}

impl Choice {
    const NONE: Self = Self {
        price: 0,
        style: Style { period: 1, copies: RotateSum::NONE },
        free: false,
        diagonals: 0,
    };
}

fn classes(problem: &Problem) -> Result<[Classes; 2]> {
    let Layout { period, ciphertexts } = problem.result.flat;
    let (mut numbers, mut of_output) = ([HashMap::new(), HashMap::new()], [vec![], vec![]]);
    for output in 0..ciphertexts {
        threads::checkpoint()?;
        let (digits, start) = (problem.result.digits().unwrap_or_default(), output * period);
        let kept = (0..problem.lengths.len()).map(|index| index < problem.kept);
        let points = Points::decoded(digits, start..start + period, kept);
        for (side, operand) in problem.operands.iter().enumerate() {
            let (part, next) =
                (operand.part(&points, &problem.lengths, true, true), numbers[side].len());
            of_output[side].push(*numbers[side].entry(part).or_insert(next));
        }
    }
    Ok([0, 1].map(|side| {
        let mut parts = Vec::from_iter(std::mem::take(&mut numbers[side]));
        parts.sort_by_key(|part| part.1);
        let parts = parts.into_iter().map(|part| part.0).collect();
        Classes { parts, of_output: std::mem::take(&mut of_output[side]) }
    }))
}

/// The summed indices' digits: those of one operand, then one for each index that it lacks.
fn summed_digits(problem: &Problem, side: usize) -> Vec<IndexDigit> {
    let own = problem.operands[side].digits().unwrap_or_default().iter();
    let mut digits = Vec::from_iter(own.filter(|own| own.index >= Some(problem.kept)).copied());
    for (index, &length) in problem.lengths.iter().enumerate().skip(problem.kept) {
        if digits.iter().all(|digit| digit.index != Some(index)) {
            digits.push(IndexDigit { index: Some(index), weight: 1, length, stride: 0 });
        }
    }
    digits
}

/// The ways to do the product, cheapest first.
pub(super) fn candidates(problem: &Problem) -> Result<Vec<Candidate>> {
    let mut found: Vec<Candidate> = Vec::new();
    let (classes, digits) = (Rc::new(classes(problem)?), [0, 1].map(|i| summed_digits(problem, i)));
    for anchor in (0..2).filter(|&side| side == 0 || digits[0] != digits[1]) {
        let count = product(digits[anchor].iter().map(|digit| digit.length));
        (problem.setting.reserve)(product([count, 8, 4 + problem.lengths.len() - problem.kept]))?;
        let summed = (0..problem.lengths.len()).map(|index| index >= problem.kept);
        let points = Points::grid(&digits[anchor], summed)?;
        let parts =
            problem.operands.each_ref().map(|x| x.part(&points, &problem.lengths, false, false));
        let terms = Rc::new(Terms { parts, real: points.real(&problem.lengths) });
        let (first, period) =
            (digits[anchor].first().copied(), problem.operands[anchor].flat.period);
        for order in Order::candidates(problem, count, first, period) {
            threads::checkpoint()?;
            let (classes, terms) = (Rc::clone(&classes), Rc::clone(&terms));
            let candidate =
                Candidate { cost: 0, classes, terms, order, choices: [Choice::NONE; 2] };
            let least = found.iter().map(|other| other.cost).fold(usize::MAX, usize::min);
            found.extend(candidate.priced(problem, least));
        }
    }
    found.sort_by_key(|candidate| candidate.cost);
    Ok(found)
}

impl Candidate {
    /// Whether each operand is expected to need no masks.
    pub fn free(&self) -> [bool; 2] {
        self.choices.map(|choice| choice.free)
    }

    /// The order, and those of its turns that have a term.
    fn turns(&self, problem: &Problem) -> (Turns, Vec<usize>) {
        let turns = self.order.on(problem.result.flat.period, self.terms.real.len());
        let has_term =
            |&turn: &usize| turns.terms(turn).any(|k| self.terms.real.get(k) == Some(&true));
        let used = (0..turns.count).filter(has_term).collect();
        (turns, used)
    }

    /// The position that each slot of a piece takes its value from.
    fn sources(
        &self,
        problem: &Problem,
        turns: &Turns,
        [side, class, turn]: [usize; 3],
    ) -> Vec<u32> {
        let (kept, summed) = (&self.classes[side].parts[class], &self.terms.parts[side]);
        let (period, giant) = (kept.offsets.len(), turns.giant(turn));
        let mut sources = vec![ABSENT; period * self.order.folds];
        let last = sources.len() - 1;
        for (slot, k) in turns.terms(turn).enumerate().filter(|own| own.1 < summed.offsets.len()) {
            sources[advance(slot, giant, problem.columns) & last] =
                problem.operands[side].position((kept, slot & (period - 1)), (summed, k));
        }
        sources
    }

    /// With its price and its choices, unless its products alone cost more than `least`.
    fn priced(mut self, problem: &Problem, least: usize) -> Option<Self> {
        let (turns, used) = self.turns(problem);
        let switches = 2 * self.order.giants() + self.order.folds.ilog2() as usize;
        let each =
            sum([product([used.len(), product_price(problem.setting.exact)]), switches * SWITCH]);
        self.cost = product([problem.result.flat.ciphertexts, each]);
        if self.cost >= least {
            return None;
        }
        for side in 0..2 {
            self.choices[side] = self.choose(problem, &turns, &used, side);
            self.cost = self.cost.saturating_add(self.choices[side].price);
        }
        Some(self)
    }

    /// Prices the styles on two pieces from the middle of the turns. Each list goes from the most
    /// rotations to the most diagonals, and is left once the price rises.
    fn choose(&self, problem: &Problem, turns: &Turns, used: &[usize], side: usize) -> Choice {
        let middle = used.len() / 3 / 2 * 2;
        let samples = used[middle..].iter().take(2);
        let samples =
            Vec::from_iter(samples.map(|&turn| self.sources(problem, turns, [side, 0, turn])));
        let operand = &problem.operands[side];
        let period = samples.iter().map(|own| least_period(own)).fold(1, usize::max);
        let whole = period.max(operand.flat.period);
        let priced = |period, copies| {
            self.price(problem, side, &samples, used.len(), Style { period, copies })
        };
        let mut lists = vec![Vec::from_iter(
            (period.ilog2()..=whole.ilog2()).map(|bit| (1 << bit, RotateSum::NONE)),
        )];
        let unread = |digit: &&IndexDigit| digit.index.is_none_or(|index| !operand.reads(index));
        for digit in problem.result.digits().unwrap_or_default().iter().filter(unread) {
            let length = digit.length.min(period.min(problem.columns) / digit.stride);
            let counts = (2..=length).rev().filter(|count| length.is_multiple_of(*count));
            let copies =
                |count| (period, RotateSum { step: digit.stride * (length / count), count });
            lists.push(counts.map(copies).collect());
        }
        let mut best = priced(whole, RotateSum::NONE);
        for list in lists.into_iter().filter({
            let free = best.free;
            move |_| !free
        }) {
            let mut before = usize::MAX;
            for (period, copies) in list {
                let choice = priced(period, copies);
                best = if choice.price < best.price { choice } else { best };
                if choice.price > std::mem::replace(&mut before, choice.price) {
                    break;
                }
            }
        }
        best
    }

    /// The price of all of an operand's pieces, if they are like these.
    fn price(
        &self,
        problem: &Problem,
        side: usize,
        samples: &[Vec<u32>],
        turns: usize,
        style: Style,
    ) -> Choice {
        let input = problem.operands[side].flat;
        let mut selector = Selector::new(input, problem);
        let pieces = samples.iter().filter_map(|own| selector.gather(own, style)).collect();
        selector.push(pieces);
        let mut selection = selector.into_selection();
        let (classes, batch) = (self.classes[side].parts.len(), batch_size(problem).min(turns));
        let estimate = |own: &Selection| {
            let pieces = &own.batches[0];
            let first =
                |count: usize| own.tally_of([&pieces[..count.min(pieces.len())]].into_iter());
            let (one, two) = (first(1), first(2));
            // Offsets come round again with each giant step of the sums, and within the span.
            let varied = if self.order.giants() > 1 { self.order.babies } else { turns };
            let inputs = one.extended(two, batch).inputs.min(input.ciphertexts);
            let held = one.extended(two, batch.min(varied)).babies.min(inputs * (own.span - 1));
            let is_settled =
                held == two.babies || held == inputs * (own.span - 1) || varied <= batch;
            let batches = match is_settled && inputs == input.ciphertexts {
                true => 1,
                false => product([classes, turns.div_ceil(batch)]),
            };
            let plaintexts = one.extended(two, turns.min(own.mask_period())).plaintexts;
            let keys = one.extended(two, batch.min(varied)).keys;
            let babies = product([held, batches]);
            Tally { babies, held, plaintexts, keys, ..one.extended(two, product([classes, turns])) }
        };
        let price = selection.choose_span(estimate);
        Choice {
            price,
            style,
            free: selection.is_free(),
            diagonals: selection.most(|n, _| n) as usize,
        }
    }

    pub fn plan(&self, problem: &Problem) -> Result<ProductPlan> {
        let ((turns, used), output) = (self.turns(problem), problem.result.flat);
        let piece_bytes = |side: usize| {
            let each = size_of::<Piece>() + self.choices[side].diagonals * size_of::<Diagonal>();
            product([self.classes[side].parts.len(), each])
        };
        let pair_bytes = product([output.ciphertexts, size_of::<Pair>()]);
        (problem.setting.reserve)(product([
            used.len(),
            sum([piece_bytes(0), piece_bytes(1), pair_bytes]),
        ]))?;

        let mut selectors = problem.operands.each_ref().map(|own| Selector::new(own.flat, problem));
        let class = |side: usize, output: usize| self.classes[side].of_output[output];
        let mut outputs = Vec::from_iter(0..output.ciphertexts);
        outputs.sort_by_key(|&at| (class(1, at) / BLOCK, class(0, at), class(1, at)));
        let (mut rounds, mut sums, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        for chunk in used.chunks(batch_size(problem)) {
            for block in outputs.chunk_by(|&a, &b| class(1, a) / BLOCK == class(1, b) / BLOCK) {
                // By operand and class: the batch, and where in it each turn's piece is.
                let mut made = HashMap::<_, (usize, Vec<Option<u32>>)>::new();
                for &output in block {
                    for (side, selector) in selectors.iter_mut().enumerate() {
                        threads::checkpoint()?;
                        made.entry((side, class(side, output))).or_insert_with(|| {
                            let (style, mut batch) = (self.choices[side].style, Vec::new());
                            let places = Vec::from_iter(chunk.iter().map(|&turn| {
                                let sources = self.sources(
                                    problem,
                                    &turns,
                                    [side, class(side, output), turn],
                                );
                                batch.push(selector.gather(&sources, style)?);
                                Some(batch.len() as u32 - 1)
                            }));
                            (selector.push(batch), places)
                        });
                    }
                    let [left, right] = [0, 1].map(|side| &made[&(side, class(side, output))]);
                    let mut pairs =
                        Vec::from_iter(chunk.iter().enumerate().filter_map(|(at, &turn)| {
                            let (pieces, target) =
                                ([left.1[at]?, right.1[at]?], (output, turns.giant(turn)));
                            let sum = *numbers.entry(target).or_insert_with(|| {
                                sums.push(target);
                                sums.len() as u32 - 1
                            });
                            Some(Pair { sum, pieces })
                        }));
                    pairs.sort_by_key(|pair| pair.sum);
                    rounds.push(Round { batches: [left.0, right.0], pairs });
                }
            }
        }
        let mut operands = selectors.map(Selector::into_selection);
        for operand in &mut operands {
            operand.finish();
        }
        let period = output.period * self.order.folds;
        Ok(ProductPlan {
            columns: problem.columns,
            operands,
            rounds,
            sums,
            totals: Layout { period, ..output },
            fold: RotateSum::folding(period, output.period),
            placement: None,
            output,
            terms: product([used.len(), self.order.folds]),
        })
    }
}

/// The turns whose pieces are made together.
fn batch_size(problem: &Problem) -> usize {
    problem.at_once / 4
}
