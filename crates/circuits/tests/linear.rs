//! Linear plans, encrypted and simulated, against the plain product.

#![cfg(test)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenfold_base::container::Kind;
use tenfold_base::{ErrorKind, files, security::Security};
use tenfold_circuits::Layout;
use tenfold_circuits::linear::{Budget, EncodedWeights, Entry, LinearPlan};
use tenfold_ckks::{Ciphertext, encode};
use tenfold_ring::{Prime, prime_below};
use tenfold_rlwe::{EvaluationKeys, Evaluator, KeyShape, Params, Purpose, SecretKey, SwitchKey};

const N: usize = 4096;
const SLOTS: usize = N / 2;
const SCALE: f64 = (1u64 << 30) as f64;

struct Case {
    secret: SecretKey,
    keys: EvaluationKeys,
    plan: LinearPlan,
    x: Vec<f64>,
    expected: Vec<f64>,
}

impl Case {
    fn new(rows: usize, columns: usize, places: impl Iterator<Item = (usize, usize)>) -> Self {
        let [base, dropped, special] = [36, 30, 40].map(|b| prime_below(1 << b, N, &[]).unwrap());
        let params = Params::new(N, &[base, dropped], &[special], Security::Bits128).unwrap();
        let secret = SecretKey::generate(&params).unwrap();
        let [input, output] = [columns, rows].map(|size| Layout::dense(size, SLOTS));
        let entry = |(row, column): (usize, usize)| {
            let weight = ((row / 3 * 31 + column / 3 * 17) as f64).cos() / 8.0;
            Entry { row, column, weight }
        };
        let entries: Vec<_> = places.map(entry).collect();
        let mut x: Vec<_> = (1..=columns).map(|i| ((i * i) as f64).sin()).collect();
        x.resize(input.positions(), 0.0);
        let mut expected = vec![0.0; output.positions()];
        entries.iter().for_each(|entry| expected[entry.row] += entry.weight * x[entry.column]);

        let plan = LinearPlan::new(entries.into_iter(), input, output, N).unwrap();
        let bytes = files::to_bytes(Kind::Model, |writer| plan.write(writer)).unwrap();
        let plan = files::read_from(&mut &bytes[..], |reader| LinearPlan::read(reader, N)).unwrap();
        let mut keys = EvaluationKeys::new(secret.id());
        for step in plan.rotations() {
            let shape = KeyShape::new(Purpose::rotation(step, &params), 2, &params);
            keys.insert(SwitchKey::generate(&secret, shape).unwrap(), &params);
        }
        Self { secret, keys, plan, x, expected }
    }

    fn dense(rows: usize, columns: usize) -> Self {
        Self::new(rows, columns, (0..rows * columns).map(|i| (i / columns, i % columns)))
    }

    /// Returns how many plaintexts it encoded.
    fn check(&self, cache: Option<&EncodedWeights>) -> usize {
        let (params, period) = (self.secret.params(), self.plan.input().period);
        let encrypt = |chunk| {
            let plain = encode(chunk, period, SCALE, params.basis(2)).unwrap().spread(N);
            self.secret.encrypt(&plain).unwrap().expand(params)
        };
        let inputs: Vec<_> = self.x.chunks(period).map(encrypt).collect();
        let (weight_scale, encoded) = (params.basis(2)[1].value() as f64, AtomicUsize::new(0));
        let encoder = |slots: &[f64], basis: &[Prime]| {
            encoded.fetch_add(1, Relaxed);
            encode(slots, slots.len(), weight_scale, basis)
        };
        let evaluator = Evaluator { params, keys: &self.keys };
        let inputs: Vec<_> = inputs.iter().collect();
        let sums = self.plan.apply(&inputs, 2, evaluator, encoder, cache).unwrap();
        assert_eq!(sums.len(), self.plan.output().ciphertexts);
        for (sum, expected) in sums.iter().zip(self.expected.chunks(self.plan.output().period)) {
            let result = Ciphertext { inner: sum.mod_down(1, params), scale: SCALE };
            // Every repeat of the period is checked, since the next layer relies on them.
            let slots = result.decrypt(SLOTS, &self.secret).unwrap();
            for (slot, expected) in slots.iter().zip(expected.iter().cycle()) {
                assert!((slot - expected).norm() < 1e-4, "{slot} is not {expected}");
            }
        }
        let mut simulated = vec![0.0; self.expected.len()];
        self.plan.simulate(&self.x, &mut simulated).unwrap();
        assert!(simulated.iter().zip(&self.expected).all(|(a, b)| (a - b).abs() < 1e-12));
        encoded.into_inner()
    }
}

#[test]
fn square_wide_and_tall_matrices() {
    for (rows, columns) in [(1, 1), (2, 1), (1, 2), (16, 16), (10, 100), (100, 10), (33, 65)] {
        Case::dense(rows, columns).check(None);
    }
}

#[test]
fn vectors_of_several_ciphertexts() {
    let size = 2 * SLOTS + 100;
    Case::dense(3, size).check(None);
    Case::dense(size, 3).check(None);
    let bands = (0..size).flat_map(|row| [0, 1, 2, 70, 71].map(|far| (row, (row + far) % size)));
    Case::new(size, size, bands).check(None);
}

#[test]
fn repeated_entries_add_up_and_outputs_without_any_are_zero() {
    Case::new(3 * SLOTS, SLOTS + 1, [(SLOTS, SLOTS), (SLOTS, SLOTS)].into_iter()).check(None);
    Case::new(4, 4, std::iter::empty()).check(None);
}

#[test]
fn weights_beyond_the_budget_are_encoded_at_each_use() {
    let case = Case::dense(16, 16);
    let each = 8 * 3 * tenfold_ring::Poly::stored_width(32);
    for kept in [0, 5, 16] {
        let cache = EncodedWeights::new(&case.plan, &Budget::new(kept * each));
        assert_eq!([(); 2].map(|()| case.check(Some(&cache))), [16, 16 - kept]);
    }
}

#[test]
fn an_entry_outside_the_matrix_is_refused() {
    let (layout, entry) = (Layout::dense(4, SLOTS), Entry { row: 4, column: 0, weight: 1.0 });
    let plan = LinearPlan::new([entry].into_iter(), layout, layout, N);
    assert!(plan.is_err_and(|e| e.kind() == ErrorKind::Shape));
}
