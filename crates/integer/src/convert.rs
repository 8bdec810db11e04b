//! From one form to another, when asked and when two operands meet.

use tenfold_base::{Error, ErrorKind, Result, ensure};

use crate::circuit::Wire;
use crate::fixed::Columns;
use crate::form::residue;
use crate::signed::Heap;
use crate::{Circuit, Comparison, Form, Value};

pub(crate) fn unsupported(what: &str, form: &Form) -> Error {
    ErrorKind::Unsupported
        .error(format!("{form} integers have no {what}. Convert them to another form first."))
}

impl Circuit<'_> {
    /// To a fixed or CRT form it wraps, as NumPy's `astype` does, and to a bool it tests for zero.
    /// To any other form, every value that `x` can have must fit.
    pub fn convert(&mut self, x: &Value, form: &Form) -> Result<Value> {
        self.operation([x], |circuit| {
            form.check(circuit.requirements())?;
            match form {
                Form::Fixed { .. } | Form::Crt { .. } => circuit.wrap(x, form),
                Form::Bool if x.form == Form::Bool => Ok(x.clone()),
                Form::Bool => {
                    let x = if matches!(x.form, Form::Crt { .. }) {
                        &circuit.to_signed(x)?
                    } else {
                        x
                    };
                    circuit.compare(x, Comparison::NotEqual, &Value::zero())
                }
                Form::Signed { .. } => check_fits(x, form).and_then(|()| circuit.to_signed(x)),
                Form::Message { .. } => {
                    check_fits(x, form)?;
                    let exact = circuit.lookup(x, |value| value.into())?;
                    let wire =
                        exact.as_wire().ok_or_else(|| unsupported("message form", &x.form))?;
                    Ok(Value::new(form.clone(), vec![wire.clone()]))
                }
            }
        })
    }

    /// The same value as signed digits, which grow as needed.
    pub fn to_signed(&mut self, x: &Value) -> Result<Value> {
        self.operation([x], |circuit| {
            Value::zero().form.check(circuit.requirements())?;
            Ok(match &x.form {
                Form::Signed { .. } => x.clone(),
                Form::Bool | Form::Message { .. } => {
                    circuit.signed_table(&x.digits[0], |v| v.into())
                }
                Form::Crt { moduli } => circuit.crt_to_signed(moduli, x),
                Form::Fixed { .. } => {
                    let mut heap = Heap::default();
                    circuit.places(x).into_iter().for_each(|(bit, wire)| heap.push(bit, wire));
                    heap.finish(circuit, x.range())
                }
            })
        })
    }

    /// Wires with their bit positions, which sum to `x`. It is not in CRT form.
    fn places(&mut self, x: &Value) -> Vec<(usize, Wire)> {
        let mut places: Vec<_> = match x.form {
            Form::Fixed { .. } => (0..).step_by(2).zip(x.digits.iter().cloned()).collect(),
            _ => (0..)
                .step_by(2)
                .zip(x.digits.chunks(2))
                .map(|(bit, pair)| {
                    (bit, self.sum(&[1, 2].into_iter().zip(pair).collect::<Vec<_>>()))
                })
                .collect(),
        };
        if let (Form::Fixed { signed: true, .. }, Some((_, top))) = (&x.form, places.last_mut()) {
            *top = self.apply(top, |digit| (digit ^ 2) - 2);
        }
        places
    }

    /// To a fixed or CRT form.
    pub(crate) fn wrap(&mut self, x: &Value, form: &Form) -> Result<Value> {
        if let Some(value) = x.as_constant() {
            return Ok(Value::known(form.clone(), &value));
        }
        Ok(match (&x.form, form) {
            (from, to) if from == to => x.clone(),
            (Form::Crt { .. }, _) => return self.to_signed(x).and_then(|x| self.wrap(&x, form)),
            (_, Form::Crt { moduli }) => {
                let places = self.places(x);
                self.crt_from_places(moduli, &places)
            }
            (Form::Fixed { .. }, _) => self.fixed_window(x, 0, form),
            (Form::Signed { .. }, _) => {
                let mut sum = Columns::new(form);
                self.places(x).iter().for_each(|(bit, wire)| sum.push(bit / 2, wire));
                sum.finish(self)
            }
            _ => {
                let digit =
                    |i: usize| self.apply(&x.digits[0], |v| residue(&(v >> (2 * i)).into(), 4));
                Value::new(form.clone(), (0..form.digit_count()).map(digit).collect())
            }
        })
    }

    /// Brings operands to one form: the fixed or CRT form that any has, and else signed. Constants,
    /// bools and messages join a form that they fit. Two forms that differ must be converted.
    pub(crate) fn unify(&mut self, values: &[&Value]) -> Result<Vec<Value>> {
        let Some(form) = values.iter().map(|value| &value.form).find(|form| form.wraps()) else {
            return values.iter().map(|value| self.to_signed(value)).collect();
        };
        let join = |value: &&Value| {
            let is_plain = !value.form.wraps() && value.as_constant().is_some();
            ensure!(
                value.form == *form || is_plain || value.as_wire().is_some(),
                Unsupported,
                "{form} and {} integers cannot be combined, since they overflow differently. \
                 Convert one to the other's form.",
                value.form
            );
            check_fits(value, form).and_then(|()| self.wrap(value, form))
        };
        values.iter().map(join).collect()
    }

    pub(crate) fn unify_pair(&mut self, x: &Value, y: &Value) -> Result<(Value, Value)> {
        let mut both = self.unify(&[x, y])?;
        Ok((both.remove(0), both.remove(0)))
    }
}

fn check_fits(x: &Value, form: &Form) -> Result<()> {
    let ((low, high), (least, most)) = (x.range(), form.range());
    ensure!(
        least <= low && high <= most,
        Range,
        "an operand may not fit: this {form} integer holds {least} to {most}. Use a wider form."
    );
    Ok(())
}
