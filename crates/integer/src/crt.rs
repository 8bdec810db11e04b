//! Integers in CRT form, as residues by small coprime moduli. Sums and products have no carries at
//! all.

use num_bigint::BigInt;

use crate::circuit::Wire;
use crate::form::{inverse, residue};
use crate::{Circuit, Form, Value};

impl Circuit<'_> {
    /// Takes a wire below `2 * modulus`, and subtracts the modulus where it must for the result to
    /// fit a table. The table of that step is negacyclic, so it can read twice as many values as
    /// others.
    fn fold(&mut self, wire: Wire, modulus: i64) -> Wire {
        if wire.width() <= self.space() {
            return wire;
        }
        let excess = self.apply(&wire, |sum| if sum >= modulus { modulus } else { 0 });
        Wire::combine(&[(1, &wire), (-1, &excess)]).within(0, modulus - 1)
    }

    /// `a + sign * b`, with the modulus added to a difference, and then folded.
    fn fold_sum(&mut self, a: &Wire, sign: i64, b: &Wire, modulus: i64) -> Wire {
        let sum = self.sum_within(&[(1, a), (sign, b)], self.additions() - 1);
        self.fold(sum.plus(if sign < 0 { modulus } else { 0 }), modulus)
    }

    fn residue_sum(&mut self, a: &Wire, sign: i64, b: &Wire, modulus: i64) -> Wire {
        let sum = self.fold_sum(a, sign, b, modulus);
        if sum.high < modulus { sum } else { self.apply(&sum, |sum| sum % modulus) }
    }

    /// Adds in pairs, for the fewest rounds.
    fn residue_total(&mut self, wires: &[Wire], modulus: i64) -> Wire {
        if wires.len() < 2 {
            return wires.first().cloned().unwrap_or(Wire::ZERO);
        }
        let (a, b) = wires.split_at(wires.len() / 2);
        let [a, b] = [a, b].map(|half| self.residue_total(half, modulus));
        self.residue_sum(&a, 1, &b, modulus)
    }

    /// By quarter squares: `ab = (a + b)²/4 - (a - b)²/4`.
    fn residue_product(&mut self, a: &Wire, b: &Wire, modulus: i64) -> Wire {
        if a == b {
            return self.apply(a, |a| a * a % modulus);
        }
        if a.width() * b.width() <= self.space() {
            return self.apply2(a, b, |a, b| a * b % modulus);
        }
        let quarter = inverse(4, modulus);
        let [plus, minus] = [(1, 0), (-1, modulus)].map(|(sign, added)| {
            let sum = self.fold_sum(a, sign, b, modulus);
            // An even modulus is small enough that nothing was folded, and both floors drop the same.
            self.apply(&sum, |sum| match modulus % 2 {
                0 => (sum - added).pow(2) / 4 % modulus,
                _ => sum * sum * quarter % modulus,
            })
        });
        self.residue_sum(&plus, -1, &minus, modulus)
    }

    fn each_residue(
        &mut self,
        moduli: &[u32],
        mut work: impl FnMut(&mut Self, usize, i64) -> Wire,
    ) -> Value {
        let digits = moduli.iter().enumerate().map(|(i, m)| work(self, i, (*m).into())).collect();
        Value::new(Form::Crt { moduli: moduli.to_vec() }, digits)
    }

    pub(crate) fn crt_sum(&mut self, moduli: &[u32], terms: &[(i64, Value)]) -> Value {
        self.each_residue(moduli, |circuit, i, modulus| {
            let mut total = |sign: i64| {
                let terms = terms.iter().filter(|term| term.0 == sign);
                circuit
                    .residue_total(&terms.map(|term| term.1.digit(i)).collect::<Vec<_>>(), modulus)
            };
            match (total(1), total(-1)) {
                (added, taken) if taken == Wire::ZERO => added,
                (added, taken) => circuit.residue_sum(&added, -1, &taken, modulus),
            }
        })
    }

    pub(crate) fn crt_product(&mut self, moduli: &[u32], x: &Value, y: &Value) -> Value {
        self.each_residue(moduli, |circuit, i, m| {
            circuit.residue_product(&x.digits[i], &y.digits[i], m)
        })
    }

    /// From wires with their bit positions.
    pub(crate) fn crt_from_places(&mut self, moduli: &[u32], places: &[(usize, Wire)]) -> Value {
        self.each_residue(moduli, |circuit, _, modulus| {
            let reduce = |(bit, wire): &(usize, Wire)| {
                let weight = residue(&(BigInt::from(1) << bit), modulus);
                circuit.apply(wire, |value| (value * weight).rem_euclid(modulus))
            };
            let residues: Vec<_> = places.iter().map(reduce).collect();
            circuit.residue_total(&residues, modulus)
        })
    }

    /// Garner's algorithm gives digits in the mixed radix of the moduli, which are then summed.
    pub(crate) fn crt_to_signed(&mut self, moduli: &[u32], x: &Value) -> Value {
        let (mut digits, mut place, mut terms) = (x.digits.clone(), BigInt::from(1), Vec::new());
        for (i, &radix) in moduli.iter().enumerate() {
            let digit = digits[i].clone();
            for (later, modulus) in
                digits.iter_mut().zip(moduli.iter().map(|m| i64::from(*m))).skip(i + 1)
            {
                let (rest, divide) =
                    (self.fold_sum(later, -1, &digit, modulus), inverse(radix.into(), modulus));
                *later = self.apply(&rest, |rest| rest * divide % modulus);
            }
            terms.push(self.signed_table(&digit, |digit| &place * digit));
            place *= radix;
        }
        self.signed_sum(&terms.iter().map(|term| (1, 0, term)).collect::<Vec<_>>())
    }
}
