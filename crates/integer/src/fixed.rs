//! Integers of a fixed width, in radix 4. Carries ripple from digit to digit, which takes the
//! fewest bootstraps and the most rounds.

use num_bigint::BigInt;

use crate::circuit::Wire;
use crate::form::residue;
use crate::{Circuit, Form, Value};

/// The largest sum that one table reads.
const CAPACITY: i64 = 15;
/// The noise that subtracting four times a carry adds.
const REMAINDER_NOISE: u64 = 16;

/// A sum modulo `4^columns`. Each wire is moved to start from 0, and the constant makes up for it.
pub(crate) struct Columns {
    form: Form,
    columns: Vec<Vec<Wire>>,
    constant: BigInt,
}

impl Columns {
    pub fn new(form: &Form) -> Self {
        Self {
            form: form.clone(),
            columns: vec![Vec::new(); form.digit_count()],
            constant: BigInt::ZERO,
        }
    }

    /// Adds `wire * 4^column`, for a wire of at most 10 values.
    pub fn push(&mut self, column: usize, wire: &Wire) {
        if let Some(wires) = self.columns.get_mut(column) {
            self.constant += BigInt::from(wire.low) << (2 * column);
            wires.extend((wire.width() > 1).then(|| wire.plus(-wire.low)));
        }
    }

    /// Adds `weight * x * 4^column`, for a weight from -1 to 2.
    pub fn push_multiple(&mut self, column: usize, weight: i64, x: &Value, circuit: &mut Circuit) {
        for (column, digit) in (column..self.columns.len()).zip(&x.digits) {
            self.push(column, &circuit.sum(&[(weight, digit)]));
        }
    }

    pub fn finish(self, circuit: &mut Circuit) -> Value {
        let (constants, count) = (self.form.split(&self.constant), self.columns.len());
        let (mut digits, mut carries) = (Vec::new(), Vec::new());
        for (mut wires, constant) in self.columns.into_iter().zip(constants) {
            wires.append(&mut carries);
            wires.push(Wire::constant(constant));
            loop {
                // What is known first goes first, so that a late carry delays only the last group.
                wires.sort_by_cached_key(|wire| (circuit.round(wire), -wire.high));
                let mut room = CAPACITY;
                let fits =
                    |wire: &mut Wire| (wire.high <= room).then(|| room -= wire.high).is_some();
                let group: Vec<_> = wires.extract_if(.., fits).collect();
                let sum = circuit.sum(&group.iter().map(|wire| (1, wire)).collect::<Vec<_>>());
                let carry = circuit.apply(&sum, |sum| sum >> 2);
                // The last column's carries are never computed, so they cannot be subtracted.
                let subtracts = !wires.is_empty()
                    && digits.len() + 1 < count
                    && sum.noise() + REMAINDER_NOISE <= circuit.additions() / 2;
                let remainder = if subtracts {
                    Wire::combine(&[(1, &sum), (-4, &carry)]).within(0, 3)
                } else {
                    circuit.apply(&sum, |sum| sum & 3)
                };
                carries.push(carry);
                if wires.is_empty() {
                    digits.push(remainder);
                    break;
                }
                wires.push(remainder);
            }
        }
        Value::new(self.form, digits)
    }
}

impl Circuit<'_> {
    pub(crate) fn fixed_product(&mut self, x: &Value, y: &Value) -> Value {
        let (x, y) = if x.as_constant().is_some() { (y, x) } else { (x, y) };
        if let Some(factor) = y.as_constant() {
            return self.fixed_multiple(x, factor);
        }
        let (mut sum, count) = (Columns::new(&x.form), x.digits.len());
        let is_square = x.digits == y.digits;
        for (i, a) in x.digits.iter().enumerate() {
            for (j, b) in
                y.digits.iter().enumerate().take(count - i).skip(if is_square { i } else { 0 })
            {
                // A square has each product of two different digits twice.
                let times = 1 + i64::from(is_square && i < j);
                for (column, part) in
                    [(i + j, (|p| p & 3) as fn(i64) -> i64), (i + j + 1, |p| p >> 2)]
                {
                    let product = if is_square && i == j {
                        self.apply(a, |a| part(a * a))
                    } else {
                        self.apply2(a, b, |a, b| part(times * a * b))
                    };
                    sum.push(column, &product);
                }
            }
        }
        sum.finish(self)
    }

    /// Writes the factor with digits from -1 to 2, so that no product needs a table.
    fn fixed_multiple(&mut self, x: &Value, mut factor: BigInt) -> Value {
        let mut sum = Columns::new(&x.form);
        for column in 0..x.digits.len() {
            let digit = residue(&(&factor + 1), 4) - 1;
            sum.push_multiple(column, digit, x, self);
            factor = (factor - digit) >> 2;
        }
        sum.finish(self)
    }

    /// A wire with the sign of `x - y`.
    pub(crate) fn fixed_order(&mut self, x: &Value, y: &Value) -> Wire {
        let signed = matches!(x.form, Form::Fixed { signed: true, .. });
        let place = |i: usize| {
            // Flipping the sign bit orders two's complement as unsigned.
            let flip = if signed && i + 1 == x.digits.len() { 2 } else { 0 };
            let [a, b] = [x, y].map(|value| match flip {
                0 => value.digits[i].clone(),
                _ => self.apply(&value.digits[i], |digit| digit ^ flip),
            });
            (self.sum(&[(1, &a), (-1, &b)]), 4)
        };
        let places = (0..x.digits.len()).map(place).collect();
        self.order(places)
    }

    /// The bits of `x` from `start` up, in another fixed form. Below `x` are zeros, and above it
    /// is its sign.
    pub(crate) fn fixed_window(&mut self, x: &Value, start: i64, form: &Form) -> Value {
        let count = x.digits.len() as i64;
        let fill = match (&x.form, x.digits.last()) {
            (Form::Fixed { signed: true, .. }, Some(top)) => self.apply(top, |top| 3 * (top >> 1)),
            _ => Wire::ZERO,
        };
        let zero = Wire::ZERO;
        let at = |i: i64| if i < 0 { &zero } else { x.digits.get(i as usize).unwrap_or(&fill) };
        let digit = |i: i64| {
            if start % 2 == 0 || i >= count {
                at(i).clone()
            } else {
                self.apply2(at(i), at(i + 1), |low, high| (low >> 1) + 2 * (high & 1))
            }
        };
        Value::new(form.clone(), (start >> 1..).take(form.digit_count()).map(digit).collect())
    }
}
