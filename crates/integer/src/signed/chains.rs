//! Multiplication by a constant, through a short chain of additions and subtractions. Doubling is
//! free, so only odd numbers matter.

use std::collections::HashMap;

use num_bigint::BigInt;

use super::{Heap, product_range};
use crate::{Circuit, Value};

/// A longer constant is cut into pieces of this many bits, each with a chain of its own.
const WINDOW: usize = 32;

/// From `k` to `k * 2^shift + sign * k` if `is_factor`, and else to `k * 2^shift + sign`.
#[derive(Clone, Copy, Debug)]
struct Step {
    shift: usize,
    sign: i64,
    is_factor: bool,
}

/// The fewest steps from 1 to an odd number, by a search over both kinds of step (Bernstein,
/// "Multiplication by integer constants", 1986).
fn chain(odd: i64, known: &mut HashMap<i64, Vec<Step>>) -> Vec<Step> {
    if odd == 1 || known.contains_key(&odd) {
        return known.get(&odd).cloned().unwrap_or_default();
    }
    let mut options = Vec::new();
    for sign in [1, -1] {
        let shift = (odd - sign).trailing_zeros() as usize;
        options.push(((odd - sign) >> shift, Step { shift, sign, is_factor: false }));
        for shift in 2..=odd.ilog2() as usize {
            let factor = (1 << shift) + sign;
            options.extend(
                (odd % factor == 0).then(|| (odd / factor, Step { shift, sign, is_factor: true })),
            );
        }
    }
    let chains =
        options.into_iter().map(|(before, step)| [chain(before, known), vec![step]].concat());
    // A factor needs the sum so far as digits, which costs rounds, so among equals fewer is better.
    let best =
        chains.min_by_key(|steps| (steps.len(), steps.iter().filter(|s| s.is_factor).count()));
    known.entry(odd).or_insert(best.unwrap_or_default()).clone()
}

/// The signs and positions of the non-adjacent form, which has the fewest digits that are not zero.
fn non_adjacent(value: &BigInt) -> Vec<(i64, usize)> {
    let triple = value * 3i32;
    let digit = |bit: u64| i64::from(triple.bit(bit + 1)) - i64::from(value.bit(bit + 1));
    (0..=triple.bits()).map(|bit| (digit(bit), bit as usize)).filter(|pair| pair.0 != 0).collect()
}

/// Shifted multiples of one value, yet to be summed: each one's sign, shift and digits.
type Pending = Vec<(i64, usize, Value)>;

impl Circuit<'_> {
    /// The sum of `terms`, which is `factor * x`.
    fn sum_pending(&mut self, terms: &Pending, x: &Value, factor: BigInt) -> Value {
        let terms: Vec<_> =
            terms.iter().map(|(sign, shift, value)| (*sign, *shift, value)).collect();
        Heap::of(&terms).finish(self, product_range(&x.range(), &(factor.clone(), factor)))
    }

    fn follow_chain(&mut self, x: &Value, odd: i64) -> Pending {
        let (mut terms, mut reached) = (vec![(1, 0, x.clone())], 1i64);
        for Step { shift, sign, is_factor } in chain(odd, &mut HashMap::new()) {
            let (added, worth) = if is_factor {
                terms = vec![(1, 0, self.sum_pending(&terms, x, reached.into()))];
                (terms[0].2.clone(), reached)
            } else {
                (x.clone(), 1)
            };
            terms.iter_mut().for_each(|term| term.1 += shift);
            terms.push((sign, 0, added));
            reached = (reached << shift) + sign * worth;
        }
        terms
    }

    /// Takes the chains, unless one heap of the non-adjacent form needs no more bootstraps.
    pub(crate) fn signed_multiple(&mut self, x: &Value, factor: &BigInt) -> Value {
        let by_chains = |circuit: &mut Self| {
            let (sign, mut terms) = (if *factor < BigInt::ZERO { -1 } else { 1 }, Pending::new());
            let zeros = factor.trailing_zeros().unwrap_or(0) as usize;
            for (i, piece) in (factor.magnitude() >> zeros).iter_u32_digits().enumerate() {
                if piece != 0 && !circuit.has_failed() {
                    let start = zeros + WINDOW * i + piece.trailing_zeros() as usize;
                    let chain = circuit.follow_chain(x, (piece >> piece.trailing_zeros()).into());
                    terms.extend(chain.into_iter().map(|t| (sign * t.0, start + t.1, t.2)));
                }
            }
            circuit.sum_pending(&terms, x, factor.clone())
        };
        let at_once = |circuit: &mut Self| {
            let terms: Vec<_> =
                non_adjacent(factor).into_iter().map(|(sign, bit)| (sign, bit, x)).collect();
            Heap::of(&terms)
                .finish(circuit, product_range(&x.range(), &(factor.clone(), factor.clone())))
        };
        if self.trial(by_chains) < self.trial(at_once) { by_chains(self) } else { at_once(self) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_reach_their_number_and_beat_the_non_adjacent_form() {
        let known = &mut HashMap::new();
        for odd in (1..4096).step_by(2) {
            let (steps, digits) = (chain(odd, known), non_adjacent(&odd.into()));
            let follow = |k, s: &Step| (k << s.shift) + s.sign * if s.is_factor { k } else { 1 };
            assert_eq!(steps.iter().fold(1, follow), odd);
            assert_eq!(digits.iter().map(|(sign, bit)| sign << bit).sum::<i64>(), odd);
            assert!(steps.len() < digits.len());
        }
        assert_eq!([805, 3195, 0x5555_5555].map(|odd| chain(odd, known).len()), [3, 3, 4]);
    }
}
