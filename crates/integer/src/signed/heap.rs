//! Carry-free sums of many small terms, by column compression.
//!
//! Terms lie in columns of base 4. A column's mass is the largest magnitude that it can sum to. One
//! bootstrap turns a group `w` of mass up to 10 into a carry `q` and a remainder `w - 4q` of mass
//! 2. Once no column's mass exceeds 3, each is two binary digits. For two terms this is Avizienis's
//! adder on pairs of digits: three bootstraps for two bits, in two rounds.

use num_bigint::BigInt;

use super::Term;
use crate::circuit::Wire;
use crate::{Circuit, Value};

/// The noise that `- 4q` and a carry from below add to a group.
const REMAINDER_NOISE: u64 = 17;
/// Any table can read a group of this mass. The carry's table is negacyclic, and so reaches 10.
const PLAIN_MASS: i64 = 7;

/// A weight of 1 or 2, and a wire. Their product has a mass of at most 6.
type Entry = (i64, Wire);

#[derive(Default)]
pub(crate) struct Heap {
    columns: Vec<Vec<Entry>>,
}

fn mass(entries: &[Entry]) -> i64 {
    entries.iter().map(|(weight, wire)| weight * wire.magnitude()).sum()
}

fn parts(entries: &[Entry]) -> Vec<(i64, &Wire)> {
    entries.iter().map(|(weight, wire)| (*weight, wire)).collect()
}

/// The remainder and the carry of a group.
fn compress(circuit: &mut Circuit, group: &[Entry], is_last: bool) -> (Wire, Wire) {
    let (mass, limit) = (mass(group), circuit.additions());
    let sum = circuit
        .sum_within(&parts(group), limit - if mass > PLAIN_MASS { REMAINDER_NOISE } else { 0 });
    // Up to a mass of 6, a carry of 1 is enough. Beyond that, 6 must give 2, because -10 gives -2
    // and the table is negacyclic.
    let quotient = |w: i64| w.signum() * ((w.abs() + 1 + i64::from(mass > 6)) / 4).min(2);
    let carry = circuit.apply(&sum, quotient);
    // A subtraction is free but noisy. If it would only be refreshed later, a lookup saves a round.
    let room = if is_last || mass > PLAIN_MASS { limit } else { limit / 2 };
    let remainder = if sum.noise() + REMAINDER_NOISE <= room {
        Wire::combine(&[(1, &sum), (-4, &carry)]).within(-2, 2)
    } else {
        circuit.apply(&sum, |w| w - 4 * quotient(w))
    };
    (remainder, carry)
}

/// Fills groups of up to `capacity`, largest entries first.
fn pack(mut entries: Vec<Entry>, capacity: i64) -> Vec<Vec<Entry>> {
    entries.sort_by_key(|(weight, wire)| weight * wire.magnitude());
    let mut groups = Vec::new();
    while !entries.is_empty() {
        let mut group = Vec::new();
        loop {
            let room = capacity - mass(&group);
            match entries.partition_point(|(weight, wire)| weight * wire.magnitude() <= room) {
                0 => break,
                fitting => group.push(entries.remove(fitting - 1)),
            }
        }
        groups.push(group);
    }
    groups
}

impl Heap {
    pub fn of(terms: &[Term]) -> Self {
        let mut heap = Self::default();
        for &(sign, shift, value) in terms {
            (shift..)
                .zip(&value.digits)
                .for_each(|(bit, digit)| heap.push(bit, digit.signed(sign)));
        }
        heap
    }

    pub fn with_carry(digits: &[Wire], carry: &Wire) -> Self {
        let mut heap = Self::default();
        digits
            .iter()
            .enumerate()
            .chain([(0, carry)])
            .for_each(|(bit, wire)| heap.push(bit, wire.clone()));
        heap
    }

    /// Adds `wire * 2^bit`, for a wire of magnitude at most 3.
    pub fn push(&mut self, bit: usize, wire: Wire) {
        if wire != Wire::ZERO {
            self.columns.resize(self.columns.len().max(bit / 2 + 1), Vec::new());
            self.columns[bit / 2].push((1 << (bit % 2), wire));
        }
    }

    /// Brings every column to a mass of 3, modulo `4^limit`. As in Dadda's multiplier, each round
    /// has a target and leaves alone the columns that meet it.
    fn reduce(&mut self, circuit: &mut Circuit, limit: usize) {
        // Five entries of weight 2 have a noise of 20 at the least.
        let capacity = if circuit.additions() >= 20 + REMAINDER_NOISE { 10 } else { PLAIN_MASS };
        loop {
            self.columns.truncate(limit);
            let heaviest = self.columns.iter().map(|column| mass(column)).max().unwrap_or(0);
            let Some(target) = [capacity, 6, 3].into_iter().find(|target| heaviest > *target)
            else {
                return;
            };
            let mut carries = Vec::new();
            for column in &mut self.columns {
                let incoming = std::mem::take(&mut carries);
                if mass(column) >= 3 && mass(column) + mass(&incoming) > target {
                    for (i, group) in pack(std::mem::take(column), capacity).into_iter().enumerate()
                    {
                        // A light group waits for a round in which it can be filled.
                        if i > 0 && mass(&group) < 5 {
                            column.extend(group);
                            continue;
                        }
                        let (remainder, carry) = compress(circuit, &group, target == 3);
                        column.extend((remainder != Wire::ZERO).then_some((1, remainder)));
                        carries.extend((carry != Wire::ZERO).then_some((1, carry)));
                    }
                }
                column.extend(incoming);
            }
            self.columns.extend((!carries.is_empty()).then_some(carries));
        }
    }

    /// A wire with the sign of the sum.
    pub fn order(mut self, circuit: &mut Circuit) -> Wire {
        self.reduce(circuit, usize::MAX);
        let places = self.columns.iter().map(|column| (circuit.sum(&parts(column)), 4)).collect();
        circuit.order(places)
    }

    /// The sum, which the caller knows to lie in `range`.
    ///
    /// With `4^top` at least its magnitude, all from column `top` up amounts to -1, 0 or 1, which
    /// that column alone tells modulo 4. So the digits grow only as the bounds do.
    pub fn finish(mut self, circuit: &mut Circuit, range: (BigInt, BigInt)) -> Value {
        let magnitude = range.0.magnitude().max(range.1.magnitude()).clone();
        let top = (BigInt::from(magnitude) - 1i32).bits().div_ceil(2) as usize;
        self.reduce(circuit, top + 1);
        let mut digits = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            let of_weight = |weight| column.iter().filter(move |entry| entry.0 == weight);
            let are_digits = [1, 2].into_iter().all(|weight| of_weight(weight).count() <= 1)
                && column.iter().all(|entry| entry.1.magnitude() <= 1);
            if are_digits && index < top {
                let digit = |weight| of_weight(weight).next().map_or(Wire::ZERO, |e| e.1.clone());
                digits.extend([1, 2].map(digit));
                continue;
            }
            let sum = circuit.sum(&parts(column));
            if index == top {
                digits.push(circuit.apply(&sum, |w| [0, 1, 0, -1][w.rem_euclid(4) as usize]));
            } else {
                digits.extend([circuit.apply(&sum, |w| w % 2), circuit.apply(&sum, |w| w / 2)]);
            }
        }
        Value::signed(digits).within(range)
    }
}
