//! The operands and results of a circuit's operations.

use num_bigint::BigInt;
use tenfold_base::Result;

use crate::Form;
use crate::circuit::Wire;

/// An integer inside a circuit: an input, a public constant, or a result yet to be computed.
#[derive(Clone, Debug)]
pub struct Value {
    /// None for a constant, which suits any circuit.
    pub(crate) circuit: Option<u64>,
    pub(crate) form: Form,
    /// Least significant first.
    pub(crate) digits: Vec<Wire>,
}

impl Value {
    pub(crate) fn new(form: Form, digits: Vec<Wire>) -> Self {
        Self { circuit: None, form, digits }
    }

    /// It takes the form of the value that it meets, and must fit that.
    pub fn constant(value: impl Into<BigInt>) -> Result<Self> {
        let value = value.into();
        let form = Form::Signed { low: value.clone(), high: value.clone() };
        form.check_size().map(|()| Self::known(form, &value))
    }

    pub(crate) fn known(form: Form, value: &BigInt) -> Self {
        let digits = form.split(value).into_iter().map(Wire::constant).collect();
        Self::new(form, digits)
    }

    pub(crate) fn zero() -> Self {
        Self::signed(Vec::new())
    }

    pub(crate) fn bool(wire: Wire) -> Self {
        Self::new(Form::Bool, vec![wire])
    }

    pub(crate) fn message(wire: Wire) -> Self {
        Self::new(Form::Message { low: wire.low, high: wire.high }, vec![wire])
    }

    /// Signed digits, with the bounds that they imply.
    pub(crate) fn signed(mut digits: Vec<Wire>) -> Self {
        while digits.last() == Some(&Wire::ZERO) {
            digits.pop();
        }
        let bound = |end: fn(&Wire) -> i64| {
            digits.iter().rfold(BigInt::ZERO, |sum, digit| (sum << 1u32) + end(digit))
        };
        Self::new(Form::Signed { low: bound(|d| d.low), high: bound(|d| d.high) }, digits)
    }

    /// Narrows a signed value's bounds to what an algorithm guarantees.
    pub(crate) fn within(mut self, (least, most): (BigInt, BigInt)) -> Self {
        if let Form::Signed { low, high } = &mut self.form {
            *low = least.clamp(low.clone(), high.clone());
            *high = most.clamp(low.clone(), high.clone());
        }
        self
    }

    pub fn form(&self) -> &Form {
        &self.form
    }

    /// The value, if it is public.
    pub(crate) fn as_constant(&self) -> Option<BigInt> {
        let digits = self.digits.iter().map(Wire::as_constant).collect::<Option<Vec<_>>>()?;
        Some(self.form.join(&digits))
    }

    pub(crate) fn range(&self) -> (BigInt, BigInt) {
        let (low, high) = self.form.range();
        match self.as_constant().filter(|value| (&low..=&high).contains(&value)) {
            Some(value) => (value.clone(), value),
            None => (low, high),
        }
    }

    /// The one digit of a bool or a message.
    pub(crate) fn as_wire(&self) -> Option<&Wire> {
        matches!(self.form, Form::Bool | Form::Message { .. }).then(|| &self.digits[0])
    }

    /// Zero above the top.
    pub(crate) fn digit(&self, index: usize) -> Wire {
        self.digits.get(index).cloned().unwrap_or(Wire::ZERO)
    }
}
