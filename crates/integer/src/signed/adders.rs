//! Chow and Robertson's carry-free adder in six variants, for comparison with the default.
//!
//! Digits run from `-a` to `a`, where `a` is half the base. With `w` the sum of two, the carry is 1
//! if `w > a`, or if `w = a` and the `w` below is at least `a`; likewise -1. The variants trade
//! bootstraps against the message size that those need.

use tenfold_base::{Result, ensure};

use crate::circuit::Wire;
use crate::{Circuit, Form, Requirements, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carries {
    /// One bootstrap for each of the three tests of the carry's rule, and one to join two of them.
    Separate,
    /// One for the test of the digit below, and one for the rest.
    Chained,
    /// One for the whole rule.
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adder {
    base: i64,
    carries: Carries,
    message_bits: u32,
    additions: u64,
}

/// 1 from `limit` up, -1 from `-limit` down, and 0 between.
fn threshold(limit: i64) -> impl Fn(i64) -> i64 {
    move |w| w.signum() * i64::from(w.abs() >= limit)
}

impl Adder {
    pub const ALL: [Self; 6] = [
        Self { base: 2, carries: Carries::Separate, message_bits: 2, additions: 12 },
        Self { base: 2, carries: Carries::Chained, message_bits: 3, additions: 9 },
        Self { base: 2, carries: Carries::Direct, message_bits: 4, additions: 20 },
        Self { base: 4, carries: Carries::Separate, message_bits: 3, additions: 36 },
        Self { base: 4, carries: Carries::Chained, message_bits: 4, additions: 19 },
        Self { base: 4, carries: Carries::Direct, message_bits: 6, additions: 74 },
    ];

    pub fn base(self) -> i64 {
        self.base
    }

    pub fn carries(self) -> Carries {
        self.carries
    }

    /// The least requirements that it runs under, at the default security and failure probability.
    pub fn requirements(self) -> Requirements {
        let Self { message_bits, additions, .. } = self;
        Requirements { message_bits, additions, ..Requirements::default() }
    }

    pub fn digit_form(self) -> Form {
        Form::Message { low: -self.base / 2, high: self.base / 2 }
    }

    fn carry(self, circuit: &mut Circuit, w: &Wire, below: &Wire) -> Wire {
        let a = self.base / 2;
        if self.carries == Carries::Direct {
            let packed = circuit.sum(&[(3 * a, w), (1, below)]);
            return circuit.apply(&packed, threshold(3 * a * a + a));
        }
        let pushed = circuit.apply(below, threshold(a));
        if self.carries == Carries::Chained {
            let packed = circuit.sum(&[(2, w), (1, &pushed)]);
            return circuit.apply(&packed, threshold(2 * a + 1));
        }
        let over = circuit.apply(w, threshold(a + 1));
        let level = circuit.apply(w, |w| w.signum() * i64::from(w.abs() == a));
        let both = circuit.sum(&[(1, &level), (1, &pushed)]);
        let tipped = circuit.apply(&both, threshold(2));
        circuit.sum(&[(1, &over), (1, &tipped)]).within(-1, 1)
    }

    /// Takes two numbers of one length as digits of [`Self::digit_form`], least significant first,
    /// and gives one digit more.
    pub fn add(self, circuit: &mut Circuit, x: &[Value], y: &[Value]) -> Result<Vec<Value>> {
        ensure!(
            x.len() == y.len() && x.iter().chain(y).all(|digit| digit.form == self.digit_form()),
            Shape,
            "this adder takes two lists of one length, of digits in its digit_form."
        );
        let (mut below, mut carry, mut digits) = (Wire::ZERO, Wire::ZERO, Vec::new());
        for (x, y) in x.iter().zip(y) {
            digits.push(circuit.operation([x, y], |circuit| {
                let w = circuit.sum(&[(1, &x.digits[0]), (1, &y.digits[0])]);
                let out = self.carry(circuit, &w, &below);
                let digit = circuit.sum(&[(1, &w), (-self.base, &out), (1, &carry)]);
                (below, carry) = (w, out);
                Ok(Value::new(self.digit_form(), vec![digit.within(-self.base / 2, self.base / 2)]))
            })?);
        }
        digits.push(circuit.operation([], |_| Ok(Value::new(self.digit_form(), vec![carry])))?);
        Ok(digits)
    }
}
