//! Every operation beside the same one on big integers.

// Each test file uses its own part of this.
#![allow(dead_code, clippy::unwrap_used)]

use tenfold_base::Result;
use tenfold_integer::*;

pub type Build = fn(&mut Circuit, &Value, &Value) -> Result<Value>;
pub type Reference = fn(&BigInt, &BigInt) -> BigInt;
pub type Operation = (&'static str, Build, Reference);

pub struct Keys {
    pub client: ClientKey,
    pub server: ServerKey,
}

pub fn plain(value: impl Into<BigInt>) -> Value {
    Value::constant(value).unwrap()
}

/// What `form` makes of an exact result.
pub fn wrapped(value: BigInt, form: &Form) -> BigInt {
    let (low, high) = form.range();
    let size = &high - &low + 1;
    match form {
        Form::Fixed { .. } | Form::Crt { .. } => ((value - &low) % &size + &size) % &size + low,
        _ => value,
    }
}

pub fn values(form: &Form) -> impl Iterator<Item = BigInt> + Clone + use<> {
    let (low, high) = form.range();
    (i64::try_from(low).unwrap()..=i64::try_from(high).unwrap()).map(BigInt::from)
}

impl Keys {
    pub fn of(client: ClientKey) -> Self {
        Self { server: client.server_key().unwrap(), client }
    }

    pub fn cleartext(message_bits: u32, additions: u64) -> Self {
        let wanted = Requirements { message_bits, additions, ..Requirements::default() };
        Self::of(ClientKey::cleartext(wanted).unwrap())
    }

    pub fn encrypt(&self, value: impl Into<BigInt>, form: &Form) -> Integer {
        self.client.encrypt(&value.into(), form).unwrap()
    }

    pub fn run(
        &self,
        [x, y]: [&Integer; 2],
        build: impl Fn(&mut Circuit, &Value, &Value) -> Result<Value>,
    ) -> Result<(Integer, Cost)> {
        let (mut results, cost) = self.server.map(1, |circuit, _| {
            let (x, y) = (circuit.input(x)?, circuit.input(y)?);
            build(circuit, &x, &y)
        })?;
        Ok((results.remove(0), cost))
    }

    pub fn check(&self, operands: [&Integer; 2], operations: &[Operation]) {
        let [x, y] = operands.map(|operand| self.client.decrypt(operand).unwrap());
        for (name, build, reference) in operations {
            let about = || format!("{name} of {x} and {y} as {:?}", operands[0].form());
            let result =
                self.run(operands, build).map(|result| result.0).map_err(|e| (about(), e)).unwrap();
            let found = self.client.decrypt(&result).map_err(|e| (about(), e)).unwrap();
            assert_eq!(found, wrapped(reference(&x, &y), result.form()), "{}", about());
        }
    }
}

pub const RING: &[Operation] = &[
    ("add", |c, x, y| c.add(x, y), |x, y| x + y),
    ("subtract", |c, x, y| c.subtract(x, y), |x, y| x - y),
    ("multiply", |c, x, y| c.multiply(x, y), |x, y| x * y),
    ("total", |c, x, y| c.total(&[x, y, x, x, y, x, x].map(Value::clone)), |x, y| x * 5 + y * 2),
];

pub const RING_OF_ONE: &[Operation] = &[
    ("negate", |c, x, _| c.negate(x), |x, _| -x),
    ("double", |c, x, _| c.add(x, x), |x, _| x * 2),
    ("cancel", |c, x, _| c.subtract(x, x), |_, _| BigInt::ZERO),
    ("square", |c, x, _| c.multiply(x, x), |x, _| x * x),
    ("cube", |c, x, _| c.power(x, 3), |x, _| x.pow(3)),
    ("plus 5", |c, x, _| c.add(x, &plain(5)), |x, _| x + 5),
    ("times 7", |c, x, _| c.multiply(&plain(7), x), |x, _| x * 7),
    ("signed", |c, x, _| c.to_signed(x), |x, _| x.clone()),
    ("uint6", |c, x, _| c.convert(x, &Form::unsigned(6)?), |x, _| x.clone()),
    ("int10", |c, x, _| c.convert(x, &Form::Fixed { bits: 10, signed: true }), |x, _| x.clone()),
    ("crt", |c, x, _| c.convert(x, &Form::Crt { moduli: vec![8, 13] }), |x, _| x.clone()),
    ("bool", |c, x, _| c.convert(x, &Form::Bool), |x, _| (*x != BigInt::ZERO).into()),
];

pub const ORDER: &[Operation] = &[
    ("<", |c, x, y| c.compare(x, Comparison::Less, y), |x, y| (x < y).into()),
    ("<=", |c, x, y| c.compare(x, Comparison::LessOrEqual, y), |x, y| (x <= y).into()),
    ("==", |c, x, y| c.compare(x, Comparison::Equal, y), |x, y| (x == y).into()),
    ("!=", |c, x, y| c.compare(x, Comparison::NotEqual, y), |x, y| (x != y).into()),
    (">", |c, x, y| c.compare(x, Comparison::Greater, y), |x, y| (x > y).into()),
    ("maximum", |c, x, y| c.maximum(x, y), |x, y| x.max(y).clone()),
    ("minimum", |c, x, y| c.minimum(x, y), |x, y| x.min(y).clone()),
];

pub const ORDER_OF_ONE: &[Operation] = &[
    ("sign", |c, x, _| c.sign(x), |x, _| (x.cmp(&BigInt::ZERO) as i8).into()),
    ("relu", |c, x, _| c.maximum(x, &plain(0)), |x, _| x.clone().max(BigInt::ZERO)),
    ("absolute", |c, x, _| c.absolute(x), |x, _| x.magnitude().clone().into()),
    (
        ">= 3",
        |c, x, _| c.compare(x, Comparison::GreaterOrEqual, &plain(3)),
        |x, _| (*x >= 3.into()).into(),
    ),
    ("invert", |c, x, _| c.invert(x), |x, _| -x - 1),
    ("round 1", |c, x, _| c.round_at(x, 1), |x, _| (x + 1) >> 1 << 1),
    ("round 3", |c, x, _| c.round_at(x, 3), |x, _| (x + 4) >> 3 << 3),
    ("round 9", |c, x, _| c.round_at(x, 9), |x, _| (x + 256) >> 9 << 9),
    ("<< 3", |c, x, _| c.shift(x, Shift::Left, &plain(3)), |x, _| x << 3),
    (">> 1", |c, x, _| c.shift(x, Shift::Right, &plain(1)), |x, _| x >> 1),
    (">> 2", |c, x, _| c.shift(x, Shift::Right, &plain(2)), |x, _| x >> 2),
    (">> 99", |c, x, _| c.shift(x, Shift::Right, &plain(99)), |x, _| x >> 99),
];

fn amount(y: &BigInt) -> u8 {
    u8::try_from(y).unwrap_or(u8::MAX)
}

pub const BITS: &[Operation] = &[
    ("&", |c, x, y| c.logic(x, Logic::And, y), |x, y| x & y),
    ("|", |c, x, y| c.logic(x, Logic::Or, y), |x, y| x | y),
    ("^", |c, x, y| c.logic(x, Logic::Xor, y), |x, y| x ^ y),
    ("<<", |c, x, y| c.shift(x, Shift::Left, y), |x, y| x << amount(y)),
    (">>", |c, x, y| c.shift(x, Shift::Right, y), |x, y| x >> amount(y)),
];

pub const TABLES: &[Operation] = &[
    ("small table", |c, x, _| c.lookup(x, |x| (x * x % 11 - 3).into()), |x, _| x * x % 11 - 3),
    ("large table", |c, x, _| c.lookup(x, |x| (77 - x.pow(3)).into()), |x, _| 77 - x.pow(3)),
];
