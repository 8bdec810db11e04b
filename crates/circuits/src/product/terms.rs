//! Orders in which a product's terms can be taken.
//!
//! The summed indices are counted as one, `k`. In each *turn*, every slot of the result takes one
//! value of `k`. If the result is shorter than a ciphertext it is repeated, each repeat takes other
//! values, and a fold adds them up.
//!
//! A *skewed* order gives each slot the `k` that already lies there in an operand, and moves on by
//! one each turn. That operand then only rotates, as in the diagonal method. The giant steps of
//! those rotations are left to the sums of products.

use super::Problem;
use super::indices::IndexDigit;

/// In turn `t`, a slot takes the `k` whose remainder by `cycle` is `t + low` and whose quotient is
/// `high`, where both depend on the slot. After `turns` turns the quotients move on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Order {
    /// The stride at which `low` grows along the slots, or 0.
    skew: usize,
    cycle: usize,
    turns: usize,
    /// The result's repeats.
    pub folds: usize,
    /// So many turns in a row share a giant step.
    pub babies: usize,
}

/// An order, worked out for the slots.
pub(super) struct Turns {
    order: Order,
    slots: Vec<(usize, usize)>,
    /// How far `k` moves on after each cycle.
    block: usize,
    pub count: usize,
}

impl Order {
    /// Those worth pricing, for `terms` values of `k` whose fastest digit lies as `first` says in
    /// an operand of this period.
    pub fn candidates(
        problem: &Problem,
        terms: usize,
        first: Option<IndexDigit>,
        operand_period: usize,
    ) -> Vec<Self> {
        let output = problem.result.flat;
        let most = (problem.setting.result.slots() / output.period).min(terms.next_power_of_two());
        let first = first.filter(|digit| (1..operand_period).contains(&digit.stride));
        let first = first.map(|own| (own.stride, own.length.min(operand_period / own.stride)));
        let mut orders = Vec::new();
        for folds in [most, 1] {
            let straight = |cycle| Self { skew: 0, cycle, turns: cycle, folds, babies: cycle };
            orders.push(straight(1));
            if folds > 1 {
                orders.push(straight(terms.div_ceil(folds)));
                orders.extend(first.map(|(_, length)| straight(length)));
            }
            let Some((skew, length)) = first else { continue };
            // The repeats can take part of the cycle only if both are powers of two.
            let wraps = skew.is_power_of_two() && length.is_power_of_two();
            let cycle = length.min(output.period * if wraps { folds } else { 1 } / skew);
            let turns = cycle.min((output.period / skew).max(1));
            let fits = |&babies: &usize| {
                babies == turns || output.ciphertexts * turns.div_ceil(babies) <= problem.at_once
            };
            let babies = [turns, turns.isqrt().next_power_of_two().min(turns), 1];
            let babies = babies.into_iter().filter(|_| cycle > 1).filter(fits);
            orders.extend(babies.map(|babies| Self { skew, cycle, turns, folds, babies }));
        }
        let is_first = |at: usize| !orders[..at].contains(&orders[at]);
        (0..orders.len()).filter(|&at| is_first(at)).map(|at| orders[at]).collect()
    }

    /// How many giant steps the sums take, with that of zero.
    pub fn giants(self) -> usize {
        self.turns.div_ceil(self.babies)
    }

    pub fn on(self, period: usize, terms: usize) -> Turns {
        let Self { skew, cycle, turns, folds, .. } = self;
        // Of the repeats' bits, those that the skewed digit lies on are part of the cycle.
        let (within, below) =
            (cycle / turns, if cycle > turns { (skew / period).max(1) } else { 1 });
        let slot = |slot: usize| {
            let (repeat, along) = (slot / period, (slot % period).checked_div(skew).unwrap_or(0));
            let low = (along + turns * (repeat / below % within)) % cycle;
            (low, cycle * (repeat % below + below * (repeat / below / within)))
        };
        let block = cycle * (folds / within);
        let slots = (0..period * folds).map(slot).collect();
        Turns { order: self, slots, block, count: turns * terms.div_ceil(block) }
    }
}

impl Turns {
    /// The `k` of each slot in this turn. It may be past the last.
    pub fn terms(&self, turn: usize) -> impl Iterator<Item = usize> {
        let Order { cycle, turns, .. } = self.order;
        let (shift, start) = (turn % turns, turn / turns * self.block);
        self.slots.iter().map(move |&(low, high)| {
            start + high + if low + shift < cycle { low + shift } else { low + shift - cycle }
        })
    }

    /// The rotation that this turn's product is yet to have.
    pub fn giant(&self, turn: usize) -> usize {
        let Order { skew, turns, babies, .. } = self.order;
        skew * (turn % turns / babies * babies)
    }
}
