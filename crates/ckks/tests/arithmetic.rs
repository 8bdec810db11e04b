//! Encrypted slots against plain ones.

#![cfg(test)]

use tenfold_base::{ErrorKind, security::Security};
use tenfold_ckks::{Ciphertext, Complex, decode, encode, integer_sum, rescaled};
use tenfold_ring::prime_below;
use tenfold_rlwe::*;

const N: usize = 8192;
const SCALE: f64 = (1u64 << 40) as f64;

/// The primes are far from powers of two, so that an inexact scale would show.
fn secret() -> SecretKey {
    let primes = [7 << 56, 7 << 37, 5 << 38, 7 << 56].iter().fold(Vec::new(), |taken, &limit| {
        let prime = prime_below(limit, N, &taken).unwrap();
        [taken, vec![prime]].concat()
    });
    let params = Params::new(N, &primes[..3], &primes[3..], Security::Bits128).unwrap();
    SecretKey::generate(&params).unwrap()
}

fn values(count: usize) -> Vec<f64> {
    (1..=count).map(|i| ((i * i) as f64).sin()).collect()
}

fn encrypt(values: &[f64], secret: &SecretKey) -> Ciphertext {
    let params = secret.params();
    let plain = encode(values, values.len(), SCALE, params.basis(3)).unwrap().spread(N);
    Ciphertext { inner: secret.encrypt(&plain).unwrap().expand(params), scale: SCALE }
}

#[track_caller]
fn assert_close(slots: &[Complex], expected: impl Fn(usize) -> f64, tolerance: f64) {
    for (i, slot) in slots.iter().enumerate() {
        assert!((slot - expected(i)).norm() <= tolerance, "slot {i} is {slot}");
    }
}

#[test]
fn encoding_pads_with_zeros_and_takes_scales_beyond_a_word() {
    let secret = secret();
    let basis = secret.params().basis(3);
    for (count, period) in [(2, 2), (5, 8), (3000, N / 2)] {
        for scale in [SCALE, 1.5 * 2f64.powi(52), 2f64.powi(130)] {
            let x = values(count);
            let slots = decode(&encode(&x, period, scale, basis).unwrap(), scale, basis);
            let tolerance = period as f64 / scale + 1e-14;
            assert_close(&slots, |i| x.get(i).copied().unwrap_or(0.0), tolerance);
        }
    }
    for bad in [f64::NAN, f64::INFINITY, f64::MAX] {
        assert!(encode(&[bad, 0.0], 2, SCALE, basis).is_err_and(|e| e.kind() == ErrorKind::Range));
    }
}

#[test]
fn products_keep_exact_scales_until_the_primes_run_out() {
    let secret = secret();
    let (params, mut keys) = (secret.params(), EvaluationKeys::new(secret.id()));
    let shape = KeyShape::new(Purpose::Relinearise, 3, params);
    keys.insert(SwitchKey::generate(&secret, shape).unwrap(), params);
    let evaluator = Evaluator { params, keys: &keys };
    for period in [1, 16, N / 2] {
        let x = values(period);
        let fresh = encrypt(&x, &secret);
        let square = fresh.multiply(&fresh, 3, 1, evaluator).unwrap();
        let shifted = square.add_plain(&x, period, params).unwrap();
        let cubic = shifted.multiply(&fresh, 2, 1, evaluator).unwrap();
        let expected = |i: usize| x[i % period].powi(3) + x[i % period].powi(2);
        assert_close(&cubic.decrypt(period, &secret).unwrap(), expected, 1e-6);
        assert!(
            cubic.multiply(&cubic, 1, 1, evaluator).is_err_and(|e| e.kind() == ErrorKind::Depth)
        );
    }
}

#[test]
fn rescaling_by_several_primes_keeps_the_values() {
    let (secret, x) = (secret(), values(64));
    let (params, weight) = (secret.params(), 3f64.powi(52));
    let raised = integer_sum(&[(&encrypt(&x, &secret).inner, weight)], params.basis(3)).unwrap();
    let scale = rescaled(SCALE * weight, 3, 2, params).unwrap();
    let lowered = Ciphertext { inner: Lazy::of(&raised, 3).mod_down(2, params), scale };
    assert_eq!(lowered.limbs(), 1);
    assert_close(&lowered.decrypt(64, &secret).unwrap(), |i| x[i], 1e-8);
}

#[test]
fn a_rotation_moves_slots_to_the_left_and_survives_trimming() {
    let (secret, x) = (secret(), values(32));
    let (params, mut keys) = (secret.params(), EvaluationKeys::new(secret.id()));
    let shape = KeyShape::new(Purpose::rotation(5, params), 3, params);
    keys.insert(SwitchKey::generate(&secret, shape).unwrap(), params);
    let fresh = encrypt(&x, &secret);
    let moved = Evaluator { params, keys: &keys }.rotate(Lazy::of(&fresh.inner, 3), 5).unwrap();
    let plain = Trimmed::new(&moved.mod_down(0, params), 1, 64, params).decrypt(&secret);
    assert_close(&decode(&plain, SCALE, params.basis(1)), |i| x[(i + 5) % 32], 1e-7);
}
