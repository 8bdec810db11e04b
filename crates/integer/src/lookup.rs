//! Any function of an integer with few possible values.

use num_bigint::BigInt;
use tenfold_base::{ErrorKind, Result};

use crate::circuit::Wire;
use crate::form::{MAX_MESSAGE, residue};
use crate::signed::Heap;
use crate::{Circuit, Form, Value};

/// The cost of a table grows with its length.
pub const MAX_TABLE: usize = 1 << 12;

impl Circuit<'_> {
    /// `function` is called for every value within the public bounds of `x`. The result is exact:
    /// a message if it fits one, and else signed. From a message to a message takes one bootstrap.
    pub fn lookup(&mut self, x: &Value, function: impl Fn(i64) -> BigInt) -> Result<Value> {
        self.operation([x], |circuit| {
            let (low, high) = x.range();
            let ends = i64::try_from(&low).ok().zip(i64::try_from(&high).ok());
            let (low, high) = ends.filter(|_| high - low < MAX_TABLE.into()).ok_or_else(|| {
                ErrorKind::Range.error(format!(
                    "a table can have {MAX_TABLE} entries, and this {} integer has more possible \
                     values. Convert it to a narrower form.",
                    x.form
                ))
            })?;
            let table: Vec<_> = (low..=high).map(function).collect();
            let least = table.iter().min().cloned().unwrap_or_default();
            let most = table.iter().max().cloned().unwrap_or_default();
            let (span, form) = (&most - &least, Form::Signed { low: least.clone(), high: most });
            form.check_size()?;
            let is_message =
                span < circuit.space().into() && least.bits() < MAX_MESSAGE.ilog2().into();
            let small = |value: &BigInt| i64::try_from(value).unwrap_or(0);

            if span == BigInt::ZERO {
                return if is_message {
                    Ok(Value::message(Wire::constant(small(&least))))
                } else {
                    Value::constant(least)
                };
            }
            if let Some(index) = circuit.as_index(x, low, high) {
                let entry = |input: i64| &table[(input - low) as usize];
                if is_message {
                    return Ok(Value::message(circuit.apply(&index, |input| small(entry(input)))));
                }
                form.check(circuit.requirements())?;
                return Ok(circuit.signed_table(&index, |input| entry(input).clone()));
            }

            // The low bits tell the values apart, so the table is rotated until they index it.
            let bits = table.len().next_power_of_two().ilog2().max(1).next_multiple_of(2);
            let index = circuit.wrap(x, &Form::unsigned(bits)?)?;
            let turned = |i: i64| table.get(i.wrapping_sub(low) as usize % (1 << bits));
            let rises: Vec<_> =
                (0..1 << bits).map(|i| turned(i).map_or(BigInt::ZERO, |e| e - &least)).collect();
            let pack =
                |pair: &[Wire]| circuit.sum(&[1, 4].into_iter().zip(pair).collect::<Vec<_>>());
            let nibbles: Vec<_> = index.digits.chunks(2).map(pack).collect();
            let selectors: Vec<Vec<_>> = nibbles[1..]
                .iter()
                .map(|nibble| (0..16).map(|k| circuit.apply(nibble, |n| (n == k).into())).collect())
                .collect();
            let column = |i: u64| {
                let digits: Vec<_> =
                    rises.iter().map(|rise| residue(&(rise >> (2 * i)), 4)).collect();
                circuit.wide_table(&nibbles[0], &selectors, &digits)
            };
            let digits: Vec<_> = (0..span.bits().div_ceil(2)).map(column).collect();
            Ok(match is_message.then(|| circuit.join_digits(&digits)).flatten() {
                Some(rise) => Value::message(rise.within(0, small(&span)).plus(small(&least))),
                None => {
                    let mut heap = Heap::of(&[(1, 0, &Value::constant(least)?)]);
                    (0..).step_by(2).zip(digits).for_each(|(bit, digit)| heap.push(bit, digit));
                    heap.finish(circuit, form.range())
                }
            })
        })
    }

    /// `x` as one wire, if a table can read it.
    fn as_index(&self, x: &Value, low: i64, high: i64) -> Option<Wire> {
        let radix_bits = match x.form {
            Form::Bool | Form::Message { .. } => return x.as_wire().cloned(),
            Form::Signed { .. } => 1,
            Form::Fixed { signed: false, .. } => 2,
            _ => return None,
        };
        if high - low >= self.space() || x.digits.len() > 16 {
            return None;
        }
        let parts: Vec<_> =
            x.digits.iter().enumerate().map(|(i, d)| (1 << (radix_bits * i), d)).collect();
        Some(Wire::combine(&parts).within(low, high))
            .filter(|wire| wire.noise() <= self.additions())
    }

    /// Digits of base 4 as one wire, if the parameters allow their weights.
    fn join_digits(&mut self, digits: &[Wire]) -> Option<Wire> {
        let parts: Vec<_> =
            digits.iter().enumerate().map(|(i, digit)| (1i64 << (2 * i), digit)).collect();
        let least_noise: i64 = parts.iter().map(|part| part.0 * part.0).sum();
        (least_noise as u64 <= self.additions()).then(|| self.sum(&parts))
    }

    /// A long table of digits from 0 to 3. The lowest four bits look up every row of 16, and each
    /// further four keep one of 16 results and clear the rest.
    fn wide_table(&mut self, nibble: &Wire, selectors: &[Vec<Wire>], digits: &[i64]) -> Wire {
        let row = |row: &[i64]| self.apply(nibble, |n| row[n as usize]);
        let mut results: Vec<_> = digits.chunks(16).map(row).collect();
        for selectors in selectors {
            let keep_one = |results: &[Wire]| {
                let gated = results.iter().zip(selectors);
                let gated: Vec<_> = gated.map(|(r, s)| self.apply2(s, r, |s, r| s * r)).collect();
                self.sum(&gated.iter().map(|wire| (1, wire)).collect::<Vec<_>>()).within(0, 3)
            };
            results = results.chunks(16).map(keep_one).collect();
        }
        results.swap_remove(0)
    }
}
