//! Random plans on real ciphertexts, with plain weights and with encrypted ones.

use std::collections::BTreeSet;

use tenfold_base::security::Security;
use tenfold_circuits::linear::RealEncoder;
use tenfold_ckks::{Ciphertext, encode};
use tenfold_ring::prime_below;
use tenfold_rlwe::{EvaluationKeys, Evaluator, KeyShape, Params, Purpose, SecretKey, SwitchKey};

use crate::cases::Case;

const N: usize = 8192;
const SLOTS: usize = N / 2;
const SCALE: f64 = (1u64 << 40) as f64;

/// A plan for a smaller ring applies to each of several interleaved vectors. These are `period`
/// times each of `factors` in turn.
fn interleaved(period: &[f64], case: &Case, factors: &[f64]) -> Vec<f64> {
    let group = N / case.degree;
    let slot = |slot: usize| period[slot / group % period.len()] * factors[slot % factors.len()];
    (0..SLOTS).map(slot).collect()
}

#[test]
fn ciphertexts_get_what_the_definition_gives() {
    let [base, dropped, special] = [59, 40, 60].map(|b| prime_below(1 << b, N, &[]).unwrap());
    let params = Params::new(N, &[base, dropped], &[special], Security::Bits128).unwrap();
    let secret = SecretKey::generate(&params).unwrap();
    let encrypt = |slots: Vec<f64>, scale| {
        let plain = encode(&slots, SLOTS, scale, params.basis(2)).unwrap().spread(N);
        secret.encrypt(&plain).unwrap().expand(&params)
    };
    let key = |purpose| SwitchKey::generate(&secret, KeyShape::new(purpose, 2, &params)).unwrap();
    let (mut keys, mut made) = (EvaluationKeys::new(secret.id()), BTreeSet::new());
    keys.insert(key(Purpose::Relinearise), &params);

    let mut kinds = BTreeSet::new();
    for seed in 10_000..12_000 {
        let case = Case::random(seed, 1);
        let plan = case.contraction().plan(&case.placement()).unwrap();
        // The first small plan with each mixture of features.
        let kind = [
            plan.input_folds().is_empty(),
            plan.folds().is_empty(),
            plan.has_baby_steps(),
            plan.plaintext_period() < plan.period(),
            plan.plaintext_period() == 1,
            plan.plaintext_count() < plan.diagonal_count(),
            case.chained,
        ];
        let small = plan.diagonal_count() <= 48 && plan.input().ciphertexts <= 12;
        if !small || case.result().iter().all(|&y| y == 0.0) || !kinds.insert(kind) {
            continue;
        }
        for step in plan.rotations().into_iter().map(|step| step * (N / case.degree)) {
            if made.insert(step) {
                keys.insert(key(Purpose::rotation(step, &params)), &params);
            }
        }
        let (evaluator, members) = (Evaluator { params: &params, keys: &keys }, [1.0, -0.5]);
        let flat = case.flat_input();
        let input = |period| encrypt(interleaved(period, &case, &members), SCALE);
        let inputs = Vec::from_iter(flat.chunks(plan.input().period).map(input));
        let (inputs, scale) = (Vec::from_iter(&inputs), dropped as f64);
        let diagonal = |number| encrypt(interleaved(&plan.slots(number), &case, &[1.0]), scale);
        let diagonals = Vec::from_iter((0..plan.diagonal_count()).map(diagonal));
        for sums in [
            plan.apply(&inputs, 2, evaluator, &RealEncoder { scale, dithers: false }, None),
            plan.apply_encrypted(&inputs, 2, evaluator, &diagonals),
        ] {
            let (sums, expected) = (sums.unwrap(), case.flat_result());
            assert_eq!(sums.len(), plan.output().ciphertexts);
            for (sum, expected) in sums.iter().zip(expected.chunks(plan.output().period)) {
                let result = Ciphertext { inner: sum.mod_down(1, &params), scale: SCALE };
                let slots = result.decrypt(SLOTS, &secret).unwrap();
                for (slot, expected) in slots.iter().zip(interleaved(expected, &case, &members)) {
                    assert!((slot - expected).norm() < 1e-3, "seed {seed}: {slot} for {expected}");
                }
            }
        }
    }
    assert!(kinds.len() >= 50, "{}", kinds.len());
}
