//! Comparisons, and what is built on them.

use num_bigint::BigInt;
use tenfold_base::{Result, ensure};

use crate::circuit::Wire;
use crate::convert::unsupported;
use crate::signed::Heap;
use crate::{Circuit, Form, Value};

/// The noise of `condition + 2 * x + 6 * y`.
const SELECT_NOISE: u64 = 41;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

impl Comparison {
    /// Whether it holds for two numbers whose difference has this sign.
    pub fn holds(self, order: i64) -> bool {
        match self {
            Self::Less => order < 0,
            Self::LessOrEqual => order <= 0,
            Self::Equal => order == 0,
            Self::NotEqual => order != 0,
            Self::GreaterOrEqual => order >= 0,
            Self::Greater => order > 0,
        }
    }
}

impl Circuit<'_> {
    /// A wire with the sign of the last place that is not zero. Each place is a wire and a radix
    /// above its magnitude. The table of the sign is negacyclic, so it reads up to ±(space - 1).
    pub(crate) fn order(&mut self, mut places: Vec<(Wire, i64)>) -> Wire {
        loop {
            let mut groups: Vec<(Wire, i64)> = Vec::new();
            for (wire, radix) in places.into_iter().filter(|place| place.0 != Wire::ZERO) {
                let joined = groups.last().map(|(below, weight)| {
                    (Wire::combine(&[(1, below), (*weight, &wire)]), weight * radix)
                });
                match joined.filter(|j| j.1 <= self.space() && j.0.noise() <= self.additions()) {
                    Some(joined) => groups.splice(groups.len() - 1.., [joined]).for_each(drop),
                    None => groups.push((wire, radix)),
                }
            }
            if groups.len() < 2 {
                return groups.pop().map_or(Wire::ZERO, |group| group.0);
            }
            places = groups.iter().map(|group| (self.apply(&group.0, i64::signum), 2)).collect();
        }
    }

    /// A wire with the sign of `x - y`.
    fn difference(&mut self, x: &Value, y: &Value) -> Result<Wire> {
        if let Some(crt) = [x, y].into_iter().find(|value| matches!(value.form, Form::Crt { .. })) {
            return Err(unsupported("order", &crt.form));
        }
        let ((x_low, x_high), (y_low, y_high)) = (x.range(), y.range());
        if x_low > y_high || x_high < y_low {
            return Ok(Wire::constant(if x_low > y_high { 1 } else { -1 }));
        }
        // The ranges overlap, so a constant beside a message is small.
        let wire = |value: &Value| {
            let constant =
                || Some(Wire::constant(i32::try_from(value.as_constant()?).ok()?.into()));
            value.as_wire().cloned().or_else(constant)
        };
        if let (Some(a), Some(b)) = (wire(x), wire(y)) {
            let difference = Wire::combine(&[(1, &a), (-1, &b)]);
            if difference.magnitude() < self.space() && difference.noise() <= self.additions() {
                return Ok(difference);
            }
        }
        let (x, y) = self.unify_pair(x, y)?;
        Ok(match x.form {
            Form::Fixed { .. } => self.fixed_order(&x, &y),
            _ => Heap::of(&[(1, 0, &x), (-1, 0, &y)]).order(self),
        })
    }

    pub fn compare(&mut self, x: &Value, comparison: Comparison, y: &Value) -> Result<Value> {
        self.operation([x, y], |circuit| {
            let order = circuit.difference(x, y)?;
            Ok(Value::bool(circuit.apply(&order, |order| comparison.holds(order).into())))
        })
    }

    /// -1, 0 or 1.
    pub fn sign(&mut self, x: &Value) -> Result<Value> {
        self.operation([x], |circuit| {
            let order = circuit.difference(x, &Value::zero())?;
            let sign = Value::signed(vec![circuit.apply(&order, i64::signum)]);
            if x.form.wraps() {
                circuit.wrap(&Value::message(sign.digit(0)), &x.form)
            } else {
                Ok(sign)
            }
        })
    }

    /// `x` if the condition is 1, else `y`, for digits of at most four values each.
    pub(crate) fn select_digit(&mut self, condition: &Wire, x: &Wire, y: &Wire) -> Wire {
        match (condition.as_constant(), x.as_constant(), y.as_constant()) {
            (Some(0), ..) => y.clone(),
            (Some(_), ..) => x.clone(),
            _ if x == y => x.clone(),
            (_, Some(x), _) => self.apply2(condition, y, |c, y| if c == 1 { x } else { y }),
            (_, _, Some(y)) => self.apply2(condition, x, |c, x| if c == 1 { x } else { y }),
            _ if x.magnitude().max(y.magnitude()) <= 1 && self.additions() >= SELECT_NOISE => {
                // There are 18 cases. Those that are 16 apart have both digits -1 or both 1, so one
                // negacyclic table holds them all.
                let packed = self.sum(&[(1, condition), (2, x), (6, y)]);
                let chosen = self.apply(&packed, |w| match w & 1 {
                    1 => (w + 2).rem_euclid(6) / 2 - 1,
                    _ => (w + 2).div_euclid(6),
                });
                chosen.within(x.low.min(y.low), x.high.max(y.high))
            }
            _ => {
                let change = self.sum(&[(1, x), (-1, y)]);
                let change = self.apply2(condition, &change, |c, change| c * change);
                self.sum(&[(1, y), (1, &change)]).within(x.low.min(y.low), x.high.max(y.high))
            }
        }
    }

    /// `x` where the condition holds, and `y` where it does not.
    pub fn select(&mut self, condition: &Value, x: &Value, y: &Value) -> Result<Value> {
        self.operation([condition, x, y], |circuit| {
            ensure!(
                condition.form == Form::Bool || condition.as_constant().is_some(),
                Unsupported,
                "a condition must be a bool, and this is {}. Compare it with zero.",
                condition.form
            );
            let condition = &circuit.convert(condition, &Form::Bool)?.digits[0];
            let are_bools = x.form == Form::Bool && y.form == Form::Bool;
            let (x, y) =
                if are_bools { (x.clone(), y.clone()) } else { circuit.unify_pair(x, y)? };
            if let Form::Crt { .. } = x.form {
                return Err(unsupported("selection", &x.form));
            }
            let digit = |i| circuit.select_digit(condition, &x.digit(i), &y.digit(i));
            let digits = (0..x.digits.len().max(y.digits.len())).map(digit).collect();
            let ((x_low, x_high), (y_low, y_high)) = (x.range(), y.range());
            Ok(match x.form {
                Form::Signed { .. } => {
                    Value::signed(digits).within((x_low.min(y_low), x_high.max(y_high)))
                }
                form => Value::new(form, digits),
            })
        })
    }

    pub fn maximum(&mut self, x: &Value, y: &Value) -> Result<Value> {
        self.extreme(x, Comparison::GreaterOrEqual, y, BigInt::max)
    }

    pub fn minimum(&mut self, x: &Value, y: &Value) -> Result<Value> {
        self.extreme(x, Comparison::LessOrEqual, y, BigInt::min)
    }

    fn extreme(
        &mut self,
        x: &Value,
        wins: Comparison,
        y: &Value,
        pick: fn(BigInt, BigInt) -> BigInt,
    ) -> Result<Value> {
        let first = self.compare(x, wins, y)?;
        let ((x_low, x_high), (y_low, y_high)) = (x.range(), y.range());
        Ok(self.select(&first, x, y)?.within((pick(x_low, y_low), pick(x_high, y_high))))
    }

    /// A fixed width's least value is its own absolute value, as in NumPy.
    pub fn absolute(&mut self, x: &Value) -> Result<Value> {
        let (low, high) = x.range();
        if low >= BigInt::ZERO {
            return self.operation([x], |_| Ok(x.clone()));
        }
        let (negative, negated) =
            (self.compare(x, Comparison::Less, &Value::zero())?, self.negate(x)?);
        Ok(self.select(&negative, &negated, x)?.within((BigInt::ZERO, high.max(-low))))
    }
}
