//! A graph of lookups, built so that no input of one has more noise than the parameters allow.

mod run;
mod wire;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use run::Cost;
use tenfold_base::{Error, ErrorKind, Result, ensure, threads};
use tenfold_tfhe::Table;
pub(crate) use wire::Wire;

use crate::integer::{Digit, Sample};
use crate::{Integer, ServerKey, Value};

/// Hours of work for a core, and at worst 8 GiB of ciphertexts at the default parameters.
const MAX_ATOMS: usize = 1 << 20;

enum Atom {
    Input(Sample),
    Lookup { input: Wire, table: Table, round: usize },
}

pub struct Circuit<'key> {
    key: &'key ServerKey,
    id: u64,
    atoms: Vec<Atom>,
    /// Equal ciphertexts are one atom, or their noises would count as independent.
    inputs: HashMap<Sample, usize>,
    /// The first failure of the operation being built, which its end reports. Until then lookups
    /// give constants, so that algorithms need not check each one.
    failure: Option<Error>,
}

impl<'key> Circuit<'key> {
    pub(crate) fn new(key: &'key ServerKey) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Relaxed);
        Self { key, id, atoms: Vec::new(), inputs: HashMap::new(), failure: None }
    }

    pub fn input(&mut self, integer: &Integer) -> Result<Value> {
        self.key.id().check(integer.key())?;
        integer.form().check(self.key.requirements())?;
        let mut wire = |digit: &Digit| match &digit.sample {
            None => Wire::constant(digit.offset),
            Some((sign, sample)) => {
                let atom = *self.inputs.entry(sample.clone()).or_insert_with(|| {
                    self.atoms.push(Atom::Input(sample.clone()));
                    self.atoms.len() - 1
                });
                let terms = vec![(atom, *sign)];
                Wire { terms, constant: digit.offset, low: digit.low, high: digit.high }
            }
        };
        let digits = integer.digits.iter().map(&mut wire).collect();
        Ok(Value { circuit: Some(self.id), ..Value::new(integer.form().clone(), digits) })
    }

    /// Runs one public operation: checks that its operands are this circuit's, and reports any
    /// failure that was recorded while it was built.
    pub(crate) fn operation<'v>(
        &mut self,
        operands: impl IntoIterator<Item = &'v Value>,
        build: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        self.check_own(operands)?;
        let built = build(self);
        let value = self.failure.take().map_or(built, Err)?;
        value.form.check_size()?;
        Ok(Value { circuit: Some(self.id), ..value })
    }

    fn check_own<'v>(&self, values: impl IntoIterator<Item = &'v Value>) -> Result<()> {
        ensure!(
            values.into_iter().all(|value| value.circuit.is_none_or(|id| id == self.id)),
            KeyMismatch,
            "a value belongs to another circuit. Run that one, and give its output to `input`."
        );
        Ok(())
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub(crate) fn requirements(&self) -> &crate::Requirements {
        self.key.requirements()
    }

    /// The size of the message space: how many inputs any table can have. A negacyclic table, whose
    /// second half is a constant less its first, can have twice as many.
    pub(crate) fn space(&self) -> i64 {
        1 << self.requirements().message_bits
    }

    pub(crate) fn additions(&self) -> u64 {
        self.requirements().additions
    }

    pub(crate) fn size(&self) -> usize {
        self.atoms.len()
    }

    /// How many lookups `build` adds. They are then taken out again.
    pub(crate) fn trial<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> usize {
        let before = self.size();
        build(self);
        self.atoms.drain(before..).count()
    }

    /// The round of bootstraps after which a wire is known.
    pub(crate) fn round(&self, wire: &Wire) -> usize {
        let round = |&(atom, _): &(usize, i64)| match self.atoms[atom] {
            Atom::Input(_) => 0,
            Atom::Lookup { round, .. } => round,
        };
        wire.terms.iter().map(round).max().unwrap_or(0)
    }

    fn bootstrap(&mut self, input: &Wire, outputs: &[i64]) -> Wire {
        let low = outputs.iter().copied().min().unwrap_or(0);
        let high = outputs.iter().copied().max().unwrap_or(0);
        if low == high || self.has_failed() {
            return Wire::constant(low);
        }
        let table = threads::checkpoint().and_then(|()| {
            ensure!(
                self.size() < MAX_ATOMS,
                Unsupported,
                "this needs over {MAX_ATOMS} bootstraps at once. Use narrower integers, or split \
                 the work."
            );
            Table::new(self.requirements().message_bits, input.low, outputs)
        });
        match table {
            Ok(table) => {
                let round = self.round(input) + 1;
                self.atoms.push(Atom::Lookup { input: input.clone(), table, round });
                Wire::atom(self.size() - 1, low, high)
            }
            Err(error) => {
                self.fail(error);
                Wire::constant(low)
            }
        }
    }

    /// The same value, with one unit of noise that nothing else shares.
    fn refresh(&mut self, wire: &Wire) -> Wire {
        self.bootstrap(wire, &(wire.low..=wire.high).collect::<Vec<_>>())
    }

    /// One bootstrap, or none where the function is constant or only adds a constant to, or
    /// negates, a wire with one unit of noise.
    pub(crate) fn apply(&mut self, input: &Wire, function: impl Fn(i64) -> i64) -> Wire {
        let outputs: Vec<_> = (input.low..=input.high).map(function).collect();
        let has_slope = |slope: &i64| outputs.windows(2).all(|pair| pair[1] - pair[0] == *slope);
        match [1, -1].into_iter().find(has_slope).filter(|_| input.noise() == 1) {
            Some(slope) => input.signed(slope).plus(outputs[0] - slope * input.low),
            None => self.bootstrap(input, &outputs),
        }
    }

    /// A function of two wires, the product of whose widths fits a table.
    pub(crate) fn apply2(
        &mut self,
        a: &Wire,
        b: &Wire,
        function: impl Fn(i64, i64) -> i64,
    ) -> Wire {
        // The narrower one goes below, which makes the other's weight small.
        let swapped = a.width() > b.width();
        let (below, above) = if swapped { (b, a) } else { (a, b) };
        let (width, low) = (below.width(), below.low);
        let packed = self.sum(&[(1, &below.plus(-low)), (width, above)]);
        self.apply(&packed, |packed| {
            let (below, above) = (packed.rem_euclid(width) + low, packed.div_euclid(width));
            if swapped { function(above, below) } else { function(below, above) }
        })
    }

    pub(crate) fn sum(&mut self, parts: &[(i64, &Wire)]) -> Wire {
        self.sum_within(parts, self.additions())
    }

    /// A weighted sum with at most `limit` noise. Parts are bootstrapped as needed, noisiest first.
    pub(crate) fn sum_within(&mut self, parts: &[(i64, &Wire)], limit: u64) -> Wire {
        let mut sum = Wire::combine(parts);
        if sum.noise() <= limit {
            return sum;
        }
        let mut parts: Vec<_> =
            parts.iter().map(|&(weight, wire)| (weight, wire.clone())).collect();
        // A part with one unit of noise is worth a bootstrap only if it shares its atom, so those
        // come last.
        let saving = |(weight, wire): &(i64, Wire)| {
            (wire.noise().saturating_sub(1).saturating_mul(weight.pow(2) as u64), weight.abs())
        };
        parts.sort_by_key(|part| std::cmp::Reverse(saving(part)));
        for i in 0..parts.len() {
            parts[i].1 = self.refresh(&parts[i].1);
            sum = Wire::combine(&parts.iter().map(|part| (part.0, &part.1)).collect::<Vec<_>>());
            if sum.noise() <= limit {
                return sum;
            }
        }
        self.fail(ErrorKind::Depth.error(format!(
            "this operation needs additions={}, but the parameters allow {}. Find parameters with \
             more additions.",
            sum.noise() + self.additions() - limit,
            self.additions()
        )));
        Wire::constant(sum.low)
    }
}
