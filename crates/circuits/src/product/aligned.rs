//! Plans that multiply first: one operand stays as it is, the other is rotated to meet it, and
//! masks then take the sums to their places.
//!
//! That suits a long sum with few results, such as a Gram matrix, and operands whose summed axes
//! lie alike. The slots along the fastest summed digit of the first operand are a *comb*. A comb of
//! a product is of use if the other operand's terms line up with it, and the masks drop the rest.
//! Products whose combs go to the same places are summed before they are relinearised.

use std::collections::{BTreeMap, HashMap};

use tenfold_base::memory::{product, sum};
use tenfold_base::{Result, threads};

use super::indices::{ABSENT, IndexDigit, Part, Points};
use super::rotations::RotateSum;
use super::selection::{Selection, Selector};
use super::tally::{RESCALE, SWITCH, product_price};
use super::{Pair, Problem, ProductPlan, Round};
use crate::Layout;
use crate::linear::distance;

/// The first slot of each comb of use, and the position in the result that it adds to.
type Combs = Vec<(u32, u32)>;

/// The cheapest such plan, if there is one whose price is below `limit`.
pub(super) fn plan(problem: &Problem, mut limit: usize) -> Result<Option<ProductPlan>> {
    let mut best = None;
    if problem.setting.zero_padded && !problem.setting.scheduled && problem.result.is_plain() {
        for still in 0..2 {
            if let Some((price, plan)) = with_still(problem, still, limit)? {
                (limit, best) = (price, Some(plan));
            }
        }
    }
    Ok(best)
}

/// What the planning of each of the still operand's ciphertexts shares.
struct Meeting<'a> {
    problem: &'a Problem<'a>,
    still: usize,
    comb: RotateSum,
    /// What the indices that the still operand lacks add to the other operand and to the result.
    across: [Part; 2],
}

impl Meeting<'_> {
    /// For each rotation of a ciphertext of the other operand, the combs of this one that it
    /// serves. `None` if some comb lines up with no rotation.
    fn products(&self, ciphertext: usize) -> Result<Option<BTreeMap<(u32, u32), Combs>>> {
        let (problem, comb) = (self.problem, self.comb);
        let (own, other) = (&problem.operands[self.still], &problem.operands[1 - self.still]);
        let (period, from, columns) = (own.flat.period, other.flat.period, problem.columns);
        let reads = (0..problem.lengths.len()).map(|index| own.reads(index));
        let positions = ciphertext * period..(ciphertext + 1) * period;
        let points = Points::decoded(own.digits().unwrap_or_default(), positions, reads);
        let real = points.real(&problem.lengths);
        let [partner, result] =
            [other, &problem.result].map(|x| x.part(&points, &problem.lengths, true, true));

        // Each comb's first slot, and how many terms it has. Its other slots must be padding.
        let (mut combs, mut slot_is_taken) = (Vec::new(), vec![false; period]);
        for first in (0..period).filter(|&slot| real[slot]) {
            if slot_is_taken[first] {
                continue;
            }
            let slots = || (0..comb.count).map(|term| first + term * comb.step);
            let last = first + (comb.count - 1) * comb.step;
            if last >= period || (first ^ last) & columns != 0 {
                return Ok(None);
            }
            let joins = |&slot: &usize| real[slot] && result.offsets[slot] == result.offsets[first];
            let terms = slots().take_while(joins).count();
            if slots().skip(terms).any(|slot| real[slot]) || slots().any(|slot| slot_is_taken[slot])
            {
                return Ok(None);
            }
            slots().for_each(|slot| slot_is_taken[slot] = true);
            let steps_alike = |(term, slot): (usize, usize)| {
                partner.offsets[slot].checked_sub(partner.offsets[first])
                    == Some((term * comb.step) as u32)
            };
            if !slots().take(terms).enumerate().all(steps_alike) {
                return Ok(None);
            }
            combs.push((first, terms));
        }

        let mut products = BTreeMap::<_, Combs>::new();
        for point in 0..self.across[0].offsets.len() {
            threads::checkpoint()?;
            for &(first, terms) in &combs {
                let source = other.position((&partner, first), (&self.across[0], point)) as usize;
                let target = problem.result.position((&result, first), (&self.across[1], point));
                let last = source.saturating_add((terms - 1) * comb.step);
                if source == ABSENT as usize || (source ^ last) >= from.min(columns) {
                    return Ok(None);
                }
                let offset = distance(first, source % from, columns) & (from - 1);
                let key = ((source / from) as u32, offset as u32);
                products.entry(key).or_default().push((first as u32, target));
            }
            if products.len() > most_sums(problem, self.still) {
                return Ok(None);
            }
        }
        products.values_mut().for_each(|combs| combs.sort_unstable());
        Ok(Some(products))
    }
}

/// All sums are held until they are placed, so they are kept to about the operand's own size.
fn most_sums(problem: &Problem, still: usize) -> usize {
    (4 * problem.at_once).max(problem.operands[still].flat.ciphertexts)
}

/// The plan in which the operand `still` is not moved, with its price, if that is below `limit`.
fn with_still(
    problem: &Problem,
    still: usize,
    limit: usize,
) -> Result<Option<(usize, ProductPlan)>> {
    let (own, other) = (&problem.operands[still], &problem.operands[1 - still]);
    let (lengths, period) = (&problem.lengths, own.flat.period);
    let has_all =
        (problem.kept..lengths.len()).all(|index| lengths[index] == 1 || own.reads(index));
    let each_product = product_price(problem.setting.exact);
    let least_products = product(lengths.iter().copied()) / period;
    let suits = own.is_plain() && other.is_plain() && has_all && period >= other.flat.period;
    if !suits || product([least_products, each_product]) >= limit {
        return Ok(None);
    }
    let mut summed =
        own.digits().unwrap_or_default().iter().filter(|own| own.index >= Some(problem.kept));
    let terms = product(summed.clone().map(|digit| digit.length));
    let row = period.min(problem.columns);
    let comb = summed.next().filter(|digit| digit.stride < row).map_or(RotateSum::NONE, |digit| {
        RotateSum { step: digit.stride, count: digit.length.min(row / digit.stride) }
    });
    let lacked = (0..lengths.len()).filter(|&index| !own.reads(index));
    let digit =
        |index| IndexDigit { index: Some(index), weight: 1, length: lengths[index], stride: 0 };
    let points = Points::grid(
        &Vec::from_iter(lacked.map(digit)),
        (0..lengths.len()).map(|i| !own.reads(i)),
    )?;
    let across = [other, &problem.result].map(|x| x.part(&points, lengths, false, true));
    let meeting = Meeting { problem, still, comb, across };

    let mut selectors = problem.operands.each_ref().map(|own| Selector::new(own.flat, problem));
    let (mut rounds, mut numbers, mut price) = (Vec::new(), HashMap::<Combs, u32>::new(), 0);
    for ciphertext in 0..own.flat.ciphertexts {
        let Some(products) = meeting.products(ciphertext)? else { return Ok(None) };
        let (mut products, before) = (products.into_iter().peekable(), numbers.len());
        let unmoved = selectors[still].rotation(ciphertext as u32, 0);
        let mut batches = [selectors[still].push(vec![unmoved]); 2];
        while products.peek().is_some() {
            let (mut batch, mut pairs) = (Vec::new(), Vec::new());
            for ((input, offset), combs) in products.by_ref().take(problem.at_once) {
                let (mut pieces, next) = ([0; 2], numbers.len() as u32);
                pieces[1 - still] = batch.len() as u32;
                batch.push(selectors[1 - still].rotation(input, offset));
                pairs.push(Pair { sum: *numbers.entry(combs).or_insert(next), pieces });
            }
            // A product that is added to its sum alone takes a further pass over that.
            price = sum([price, pairs.len() * (each_product + 3)]);
            pairs.sort_by_key(|pair| pair.sum);
            batches[1 - still] = selectors[1 - still].push(batch);
            rounds.push(Round { batches, pairs });
        }
        price = sum([price, (numbers.len() - before) * (SWITCH + RESCALE)]);
        if price >= limit || numbers.len() > most_sums(problem, still) {
            return Ok(None);
        }
    }
    let operands = selectors.map(Selector::into_selection);
    price = sum(operands.iter().map(|own| own.price(own.tally())).chain([price]));
    let mut sums = Vec::from_iter(numbers);
    sums.sort_by_key(|own| own.1);
    let totals = Layout { period, ciphertexts: sums.len() };
    let sums = Vec::from_iter(sums.into_iter().map(|own| own.0));
    let found = placement(problem, &sums, totals, comb, limit.saturating_sub(price))?;
    Ok(found.map(|(own, fold, placement)| {
        let plan = ProductPlan {
            columns: problem.columns,
            operands,
            rounds,
            sums: (0..sums.len()).map(|total| (total, 0)).collect(),
            totals,
            fold,
            placement: Some(placement),
            output: problem.result.flat,
            terms,
        };
        (price + own, plan)
    }))
}

/// Rotations sum part of each comb, and diagonals the rest, which all sums share the giant steps
/// and the folds of. This finds the cheapest split, if its price is below `limit`.
fn placement(
    problem: &Problem,
    sums: &[Combs],
    totals: Layout,
    comb: RotateSum,
    limit: usize,
) -> Result<Option<(usize, RotateSum, Selection)>> {
    let (output, mut best) = (problem.result.flat, None);
    if totals.positions() > crate::MAX_ELEMENTS {
        return Ok(None);
    }
    let mut by_output = vec![Vec::new(); output.ciphertexts];
    for (total, combs) in sums.iter().enumerate() {
        for &(first, target) in combs {
            let (target, source) = (target as usize, (total * totals.period) as u32 + first);
            by_output[target / output.period].push((target % output.period, source));
        }
    }
    let mut before = usize::MAX;
    for count in (1..=comb.count).rev().filter(|&count| comb.count.is_multiple_of(count)) {
        let (fold, mut selector) = (RotateSum { count, ..comb }, Selector::new(totals, problem));
        let parts = |&(target, source): &(usize, u32)| {
            (0..comb.count).step_by(count).map(move |at| (target, source + (at * comb.step) as u32))
        };
        let mut pieces = Vec::new();
        for entries in &by_output {
            threads::checkpoint()?;
            pieces.push(selector.sum(entries.iter().flat_map(parts), output.period));
        }
        selector.push(pieces);
        let mut selection = Selection { free: false, ..selector.into_selection() };
        let price = sum([selection.finish(), product([sums.len(), fold.steps().count(), SWITCH])]);
        if price > std::mem::replace(&mut before, price) {
            break;
        }
        best = Some((price, fold, selection));
    }
    Ok(best.filter(|best| best.0 < limit))
}
