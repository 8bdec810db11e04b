//! Logic on bits, and shifts.

use num_bigint::BigInt;
use tenfold_base::{Result, ensure};

use crate::convert::unsupported;
use crate::{Circuit, Comparison, Form, MAX_BITS, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    /// Rounds down, so a negative value stays negative.
    Right,
}

impl Circuit<'_> {
    /// Bitwise logic, for fixed widths and bools.
    pub fn logic(&mut self, x: &Value, logic: Logic, y: &Value) -> Result<Value> {
        self.operation([x, y], |circuit| {
            let is_bit = |value: &Value| {
                let bits = BigInt::ZERO..=1.into();
                let is_plain =
                    !value.form.wraps() && value.as_constant().is_some_and(|c| bits.contains(&c));
                value.form == Form::Bool || is_plain
            };
            let (x, y) = if is_bit(x) && is_bit(y) {
                (circuit.convert(x, &Form::Bool)?, circuit.convert(y, &Form::Bool)?)
            } else {
                circuit.unify_pair(x, y)?
            };
            if !matches!(x.form, Form::Fixed { .. } | Form::Bool) {
                return Err(unsupported("&, | or ^, which need a fixed width", &x.form));
            }
            let function = |a: i64, b: i64| match logic {
                Logic::And => a & b,
                Logic::Or => a | b,
                Logic::Xor => a ^ b,
            };
            let digits =
                x.digits.iter().zip(&y.digits).map(|(a, b)| circuit.apply2(a, b, function));
            Ok(Value::new(x.form.clone(), digits.collect()))
        })
    }

    /// `-x - 1`, or the opposite of a bool.
    pub fn invert(&mut self, x: &Value) -> Result<Value> {
        self.operation([x], |circuit| match x.form {
            Form::Fixed { .. } | Form::Bool => {
                let ones = x.form.digit_range(0).1;
                Ok(Value::new(
                    x.form.clone(),
                    x.digits.iter().map(|d| d.signed(-1).plus(ones)).collect(),
                ))
            }
            Form::Crt { .. } => Err(unsupported("bits", &x.form)),
            _ => circuit.subtract(&Value::constant(-1)?, x),
        })
    }

    /// Only a fixed width can be shifted by an encrypted amount. An amount of its width or more
    /// shifts everything out, and so does an encrypted one that is negative.
    pub fn shift(&mut self, x: &Value, direction: Shift, amount: &Value) -> Result<Value> {
        self.operation([x, amount], |circuit| {
            let known = amount.as_constant().filter(|_| !amount.form.wraps());
            let Some(bits) = known else {
                return circuit.shift_by_encrypted(x, direction, amount);
            };
            let bits = u64::try_from(bits).unwrap_or(u64::MAX);
            ensure!(
                bits <= MAX_BITS,
                Range,
                "cannot shift by that many bits. Give 0 to {MAX_BITS}."
            );
            Ok(match (&x.form, direction) {
                (Form::Crt { .. }, _) => return Err(unsupported("shifts", &x.form)),
                (Form::Fixed { .. }, Shift::Left) => {
                    circuit.fixed_window(x, -(bits as i64), &x.form)
                }
                (Form::Fixed { .. }, Shift::Right) => circuit.fixed_window(x, bits as i64, &x.form),
                (_, Shift::Left) => {
                    circuit.to_signed(x).map(|x| circuit.signed_sum(&[(1, bits as usize, &x)]))?
                }
                (_, Shift::Right) => {
                    circuit.to_signed(x).map(|x| circuit.signed_shift_right(&x, bits as usize))?
                }
            })
        })
    }

    /// One selection for each bit of the amount, and one for amounts beyond those bits.
    fn shift_by_encrypted(&mut self, x: &Value, direction: Shift, amount: &Value) -> Result<Value> {
        let x = &if x.form.wraps() || x.as_constant().is_none() {
            x.clone()
        } else {
            self.unify_pair(x, amount)?.0
        };
        let Form::Fixed { bits, .. } = x.form else {
            return Err(unsupported(
                "shifts by an encrypted amount, which need a fixed width",
                &x.form,
            ));
        };
        let (low, stages) =
            (self.wrap(amount, &Form::unsigned(8)?)?, bits.next_power_of_two().ilog2());
        let mut result = x.clone();
        for stage in 0..stages as usize {
            let bit =
                Value::bool(self.apply(&low.digits[stage / 2], |digit| digit >> (stage % 2) & 1));
            let shifted = self.shift(&result, direction, &Value::constant(1 << stage)?)?;
            result = self.select(&bit, &shifted, &result)?;
        }
        let emptied = self.shift(x, direction, &Value::constant(bits)?)?;
        let over = self.compare(amount, Comparison::GreaterOrEqual, &Value::constant(bits)?)?;
        let under = self.compare(amount, Comparison::Less, &Value::zero())?;
        let outside = self.logic(&over, Logic::Or, &under)?;
        self.select(&outside, &emptied, &result)
    }
}
