//! Integers in a redundant signed-digit form: binary digits of -1, 0 and 1, in which sums need no
//! chain of carries (Avizienis, 1961).
//!
//! Its use with TFHE follows Klemsa and Önen's Parmesan (ePrint 2023/544). All sums, of two terms
//! or of a product's thousands, go through [`Heap`].

pub mod adders;
mod chains;
mod heap;
mod multiply;

pub(crate) use heap::Heap;
use num_bigint::BigInt;

use crate::circuit::Wire;
use crate::{Circuit, Value};

/// `sign * value * 2^shift`
pub(crate) type Term<'a> = (i64, usize, &'a Value);

/// The bounds of a product.
pub(crate) fn product_range(x: &(BigInt, BigInt), y: &(BigInt, BigInt)) -> (BigInt, BigInt) {
    let mut corners = [&x.0 * &y.0, &x.0 * &y.1, &x.1 * &y.0, &x.1 * &y.1];
    corners.sort();
    let [low, _, _, high] = corners;
    (low, high)
}

impl Circuit<'_> {
    pub(crate) fn signed_sum(&mut self, terms: &[Term]) -> Value {
        let (mut low, mut high) = (BigInt::ZERO, BigInt::ZERO);
        for &(sign, shift, value) in terms {
            let weight = BigInt::from(sign) << shift;
            let (least, most) = product_range(&value.range(), &(weight.clone(), weight));
            (low, high) = (low + least, high + most);
        }
        Heap::of(terms).finish(self, (low, high))
    }

    /// A wire with the sign of these digits' value.
    pub(crate) fn signed_order(&mut self, digits: &[Wire]) -> Wire {
        self.order(digits.iter().map(|digit| (digit.clone(), 2)).collect())
    }

    /// Rounds down. The digits that are dropped amount to -1 if they are negative, and else to 0.
    pub(crate) fn signed_shift_right(&mut self, x: &Value, bits: usize) -> Value {
        let (dropped, kept) = x.digits.split_at(bits.min(x.digits.len()));
        let order = self.signed_order(dropped);
        let borrow = self.apply(&order, |order| -i64::from(order < 0));
        let (low, high) = x.range();
        Heap::with_carry(kept, &borrow).finish(self, (low >> bits, high >> bits))
    }

    /// The nearest multiple of `2^bits`, with ties rounded up. `bits` is at least 1.
    pub(crate) fn signed_round(&mut self, x: &Value, bits: usize) -> Value {
        let (dropped, kept) = x.digits.split_at(bits.min(x.digits.len()));
        let order = self.signed_order(&dropped[..dropped.len().min(bits - 1)]);
        let negative = self.apply(&order, |order| i64::from(order < 0));
        // The top dropped digit is worth half a step, and those below it tip the balance.
        let carry =
            self.apply2(&x.digit(bits - 1), &negative, |top, negative| (top + 1 - negative) >> 1);
        let ((low, high), half) = (x.range(), BigInt::from(1) << (bits - 1));
        let range = ((low + &half) >> bits, (high + half) >> bits);
        let steps = Heap::with_carry(kept, &carry).finish(self, range);
        self.signed_sum(&[(1, bits, &steps)])
    }

    /// Any function of a wire, at one bootstrap for each bit of the result.
    pub(crate) fn signed_table(&mut self, wire: &Wire, function: impl Fn(i64) -> BigInt) -> Value {
        let outputs: Vec<_> = (wire.low..=wire.high).map(function).collect();
        let low = outputs.iter().min().cloned().unwrap_or_default();
        let form =
            crate::Form::Signed { low, high: outputs.iter().max().cloned().unwrap_or_default() };
        let rows: Vec<_> = outputs.iter().map(|output| form.split(output)).collect();
        let digit = |i: usize| self.apply(wire, |input| rows[(input - wire.low) as usize][i]);
        Value::signed((0..form.digit_count()).map(digit).collect()).within(form.range())
    }
}
