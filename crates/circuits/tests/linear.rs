//! Linear plans, encrypted and simulated, against the plain product.

#![cfg(test)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenfold_base::container::Kind;
use tenfold_base::{ErrorKind, Result, files, security::Security};
use tenfold_circuits::Layout;
use tenfold_circuits::linear::{
    Budget, EncodedWeights, Encoder, Entry, Form, LinearPlan, RealEncoder,
};
use tenfold_ckks::{Ciphertext, encode};
use tenfold_ring::{Coefficients, Poly, Prime, prime_below};
use tenfold_rlwe::{EvaluationKeys, Evaluator, KeyShape, Params, Purpose, SecretKey, SwitchKey};

const N: usize = 4096;
const SLOTS: usize = N / 2;
const SCALE: f64 = (1u64 << 30) as f64;

/// Counts the plaintexts that it makes.
struct Counting(RealEncoder, AtomicUsize);

impl Counting {
    fn new(params: &Params) -> Self {
        Self(RealEncoder { scale: params.basis(2)[1].value() as f64, dithers: false }, 0.into())
    }
}

impl Encoder<f64> for Counting {
    const REAL: bool = true;

    fn encode(&self, slots: &[f64], basis: &[Prime]) -> Result<Poly<Coefficients>> {
        self.1.fetch_add(1, Relaxed);
        self.0.encode(slots, basis)
    }

    fn constants(&self, numbers: &[f64], basis: &[Prime]) -> Result<Poly<Coefficients>> {
        self.0.constants(numbers, basis)
    }
}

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
    fn run(&self, cache: Option<&EncodedWeights>) -> usize {
        let (params, period) = (self.secret.params(), self.plan.input().period);
        let encrypt = |chunk| {
            let plain = encode(chunk, period, SCALE, params.basis(2)).unwrap().spread(N);
            self.secret.encrypt(&plain).unwrap().expand(params)
        };
        let inputs: Vec<_> = self.x.chunks(period).map(encrypt).collect();
        let encoder = Counting::new(params);
        let evaluator = Evaluator { params, keys: &self.keys };
        let inputs: Vec<_> = inputs.iter().collect();
        let sums = self.plan.apply(&inputs, 2, evaluator, &encoder, cache).unwrap();
        assert_eq!(sums.len(), self.plan.output().ciphertexts);
        for (sum, expected) in sums.iter().zip(self.expected.chunks(self.plan.output().period)) {
            let result = Ciphertext { inner: sum.mod_down(1, params), scale: SCALE };
            // Every repeat of the period is checked, since the next layer relies on them.
            let slots = result.decrypt(SLOTS, &self.secret).unwrap();
            for (slot, expected) in slots.iter().zip(expected.iter().cycle()) {
                assert!((slot - expected).norm() < 1e-4, "{slot} is not {expected}");
            }
        }
        encoder.1.into_inner()
    }

    fn check(&self, cache: Option<&EncodedWeights>) -> usize {
        let mut simulated = vec![0.0; self.expected.len()];
        self.plan.simulate(&self.x, &mut simulated).unwrap();
        assert!(simulated.iter().zip(&self.expected).all(|(a, b)| (a - b).abs() < 1e-12));
        self.run(cache)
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
    let case = Case::dense(128, 128);
    let all = case.plan.encoded_bytes(Form::Real, 2, case.secret.params());
    for (bytes, again) in [(0, 128..=128), (all / 2, 64..=96), (all + all / 8, 0..=0)] {
        let cache = EncodedWeights::new(&case.plan, &Budget::new(bytes));
        assert_eq!(case.check(Some(&cache)), 128);
        assert!(again.contains(&case.check(Some(&cache))));
    }
}

#[test]
fn plaintexts_can_be_stored_run_and_simulated_without_the_weights() {
    for (rows, columns) in [(2 * SLOTS + 5, 24), (10, 100)] {
        let mut case = Case::dense(rows, columns);
        let (params, plan) = (case.secret.params().clone(), case.plan.without_weights());
        let encoder = Counting::new(&params);
        let made = case.plan.encode_all(&encoder, 2, &params).unwrap();
        let bytes =
            files::to_bytes(Kind::Model, |out| plan.write_encoded(&made, out, 2, &params)).unwrap();
        let read = |mut bytes: &[u8]| {
            files::read_from(&mut bytes, |own| plan.read_encoded(own, 2, &params))
        };
        assert!(read(&bytes[..bytes.len() / 2]).is_err());
        let weights = read(&bytes).unwrap();
        let slots = plan.decode_all(&weights, encoder.0.scale, 2, &params).unwrap();
        let mut simulated = vec![0.0; case.expected.len()];
        plan.simulate_slots(&slots, &case.x, &mut simulated);
        assert!(simulated.iter().zip(&case.expected).all(|(a, b)| (a - b).abs() < 1e-5));
        case.plan = plan;
        assert_eq!(case.run(Some(&weights)), 0);
    }
}

#[test]
fn an_entry_outside_the_matrix_is_refused() {
    let (layout, entry) = (Layout::dense(4, SLOTS), Entry { row: 4, column: 0, weight: 1.0 });
    let plan = LinearPlan::new([entry].into_iter(), layout, layout, N);
    assert!(plan.is_err_and(|e| e.kind() == ErrorKind::Shape));
}
