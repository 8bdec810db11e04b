//! Encryption and key switching give the right plaintext, with the noise that the model gives.

#![cfg(test)]

use std::sync::Arc;

use tenfold_base::container::Kind;
use tenfold_base::random::{NOISE_VARIANCE, Seed};
use tenfold_base::{ErrorKind, files, security::Security};
use tenfold_ring::{Coefficients, Poly, Start, galois_element, prime_below, to_floats};
use tenfold_rlwe::*;

const N: usize = 8192;
/// The sizes of the special primes: smaller than a digit, larger, and digits of two and three primes.
const SPECIALS: [&[u32]; 4] = [&[28], &[50], &[30, 29], &[30, 30, 30]];

fn secret(special: &[u32]) -> SecretKey {
    let mut primes = Vec::new();
    for bits in [30; 4].iter().chain(special) {
        primes.push(prime_below(1 << bits, N, &primes).unwrap());
    }
    let params = Params::new(N, &primes[..4], &primes[4..], Security::Bits128).unwrap();
    SecretKey::generate(&params).unwrap()
}

fn message(seed: u8) -> Vec<i64> {
    let mut words = vec![0; N];
    Seed([seed; 32]).expand((1 << 24) - 1, &mut words);
    words.iter().map(|&word| word as i64 - (1 << 23)).collect()
}

fn plain(message: &[i64], limbs: usize, params: &Params) -> Poly<Coefficients> {
    Poly::from_signed(message, 1 << 23, params.basis(limbs))
}

fn encrypt(message: &[i64], secret: &SecretKey) -> Ciphertext {
    secret.encrypt(&plain(message, 4, secret.params())).unwrap().expand(secret.params())
}

fn key(secret: &SecretKey, purpose: Purpose, limbs: usize) -> SwitchKey {
    SwitchKey::generate(secret, KeyShape::new(purpose, limbs, secret.params())).unwrap()
}

fn rotation_keys(secret: &SecretKey, steps: &[usize], limbs: usize) -> EvaluationKeys {
    let (params, mut keys) = (secret.params(), EvaluationKeys::new(secret.id()));
    for &step in steps {
        keys.insert(key(secret, Purpose::rotation(step, params), limbs), params);
    }
    keys
}

/// `X -> X^element`, on coefficients.
fn rotated(message: &[i64], step: usize) -> Vec<i64> {
    let (element, mut result) = (galois_element(N, step) as usize, vec![0; N]);
    for (i, value) in message.iter().enumerate() {
        result[i * element % N] = if i * element % (2 * N) < N { *value } else { -value };
    }
    result
}

/// Of one gadget product, once divided by the special primes.
fn switching_variance(limbs: usize, params: &Params) -> f64 {
    let values = |primes: &[tenfold_ring::Prime]| Vec::from_iter(primes.iter().map(|q| q.value()));
    let special = values(params.special());
    noise::switching(N, &values(params.basis(limbs)), special.len(), &special)
}

/// The estimate's own deviation is under 3%.
#[track_caller]
fn assert_noise(ciphertext: &Ciphertext, expected: &[i64], variance: f64, secret: &SecretKey) {
    let basis = secret.params().basis(ciphertext.limbs());
    let values = to_floats(&secret.decrypt(ciphertext).unwrap(), basis);
    let squares = values.iter().zip(expected).map(|(value, &m)| (value - m as f64).powi(2));
    let ratio = squares.sum::<f64>() / N as f64 / variance;
    assert!((0.8..1.2).contains(&ratio), "the variance is {ratio} times the model's");
}

#[test]
fn secret_key_encryption_adds_one_fresh_noise() {
    let (secret, m) = (secret(&[50]), message(1));
    let [first, second] = [(); 2].map(|()| encrypt(&m, &secret));
    assert_noise(&first, &m, NOISE_VARIANCE, &secret);
    assert!(first.parts[1] != second.parts[1]);
    // Equal noises would add up to four times the variance.
    let doubled: Vec<_> = m.iter().map(|value| 2 * value).collect();
    let sum = first.add(&second, secret.params()).unwrap();
    assert_noise(&sum, &doubled, 2.0 * NOISE_VARIANCE, &secret);
}

#[test]
fn public_key_encryption_leaves_only_rounding_at_any_level() {
    let (secret, m) = (secret(&[30, 29]), message(2));
    let public = PublicKey::generate(&secret).unwrap();
    let bytes = files::to_bytes(Kind::PublicRealContext, |writer| public.write(writer)).unwrap();
    let public =
        files::read_from(&mut &bytes[..], |r| PublicKey::read(r, secret.id(), secret.params()));
    let public = public.unwrap();
    for limbs in 1..=4 {
        let ciphertext = public.encrypt(&plain(&m, limbs, secret.params())).unwrap();
        assert_noise(&ciphertext, &m, noise::rounding(N), &secret);
    }
}

#[test]
fn a_key_switches_alike_with_its_masks_seeded_or_expanded() {
    let secret = secret(&[30, 29]);
    let (params, ciphertext) = (secret.params(), encrypt(&message(6), &secret));
    let mut key = key(&secret, Purpose::Relinearise, 4);
    let products = |key: &SwitchKey| {
        let digits = Digits::decompose(&ciphertext.parts[1], 3, key.shape.digit_width, params);
        Vec::from_iter((0..5).map(|index| digits.gadget_product(key, index, [Start::Zero; 2])))
    };
    let seeded = products(&key);
    key.expand(params);
    assert!(seeded == products(&key));
}

#[test]
fn rotations_hoisted_or_not_fit_the_model_at_and_below_the_level_of_their_key() {
    for special in SPECIALS {
        let (secret, m, steps) = (secret(special), message(3), [1, N / 2 - 1, N / 2]);
        let (params, keys) = (secret.params(), rotation_keys(&secret, &steps, 4));
        let (evaluator, ciphertext) = (Evaluator { params, keys: &keys }, encrypt(&m, &secret));
        for limbs in 1..=4 {
            let variance = NOISE_VARIANCE + noise::rounding(N) + switching_variance(limbs, params);
            let hoisted = evaluator.hoist(&ciphertext, limbs, 1).unwrap();
            for step in steps {
                let direct = evaluator.rotate(Lazy::of(&ciphertext, limbs), step).unwrap();
                let direct = direct.mod_down(0, params);
                assert_noise(&direct, &rotated(&m, step), variance, &secret);
                assert!(hoisted.rotate(step).unwrap().mod_down(0, params).parts == direct.parts);
            }
        }
    }
}

#[test]
fn relinearisation_adds_one_key_switch() {
    for special in SPECIALS {
        let (secret, m) = (secret(special), message(4));
        let (params, mut keys) = (secret.params(), EvaluationKeys::new(secret.id()));
        keys.insert(key(&secret, Purpose::Relinearise, 3), params);
        // Times a noiseless encryption of one, the plaintext and its noise stay as they were.
        let mut one = encrypt(&[0; N], &secret);
        let basis = params.basis(4);
        let noise = (*secret.decrypt(&one).unwrap()).clone();
        let unit: Vec<_> = (0..N).map(|i| i64::from(i == 0)).collect();
        one.add_plain(&plain(&unit, 4, params).subtract(&noise, basis).evaluate(basis), params);
        for limbs in [2, 3] {
            let product = encrypt(&m, &secret).tensor(&one, limbs, params).unwrap();
            let result = Evaluator { params, keys: &keys }.relinearise(&product).unwrap();
            let variance = NOISE_VARIANCE + noise::rounding(N) + switching_variance(limbs, params);
            assert_noise(&result.mod_down(0, params), &m, variance, &secret);
        }
    }
}

#[test]
fn a_step_without_a_key_is_routed_through_the_fewest_others() {
    let (secret, m) = (secret(&[28]), message(5));
    let (params, keys) = (secret.params(), rotation_keys(&secret, &[1, 4, N / 2], 4));
    let (evaluator, ciphertext) = (Evaluator { params, keys: &keys }, encrypt(&m, &secret));
    for (step, hops) in [(5, 2), (9, 3), (N / 2 + 4, 2)] {
        assert_eq!(keys.route(step, 4, params).unwrap().len(), hops);
        let variance = hops as f64 * (noise::rounding(N) + switching_variance(4, params));
        let (lazy, expected) = (Lazy::of(&ciphertext, 4), rotated(&m, step));
        let hoisted = evaluator.hoist(&ciphertext, 4, step).unwrap();
        for result in [evaluator.rotate(lazy.view(), step), hoisted.rotate(step)] {
            assert_noise(&result.unwrap().mod_down(0, params), &expected, variance, &secret);
        }
        let sum: Vec<_> = m.iter().zip(&expected).map(|(a, b)| a + b).collect();
        let result = evaluator.rotate_and_add(lazy, step).unwrap();
        assert_noise(&result.mod_down(0, params), &sum, variance, &secret);
    }
}

#[test]
fn seeded_and_expanded_keys_agree_bit_for_bit() {
    let secret = secret(&[30, 29]);
    let (params, ciphertext) = (secret.params(), encrypt(&message(6), &secret));
    let key = key(&secret, Purpose::rotation(7, params), 3);
    let bytes = files::to_bytes(Kind::EvaluationKeys, |writer| key.write(writer, params)).unwrap();
    let [mut seeded, mut expanded] = [(); 2].map(|()| EvaluationKeys::new(secret.id()));
    seeded.share(&Arc::new(key), params);
    let read = files::read_from(&mut &bytes[..], |reader| SwitchKey::read(reader, params));
    expanded.insert(read.unwrap(), params);
    for limbs in 1..=3 {
        let [a, b] = [&seeded, &expanded].map(|keys| {
            let result = Evaluator { params, keys }.rotate(Lazy::of(&ciphertext, limbs), 7);
            result.unwrap().mod_down(0, params).parts
        });
        assert!(a == b);
    }
}

#[test]
fn missing_low_and_foreign_keys_are_refused() {
    let [ours, theirs] = [(); 2].map(|()| secret(&[50]));
    let (params, keys) = (ours.params(), rotation_keys(&ours, &[2], 2));
    let evaluator = Evaluator { params, keys: &keys };
    let [own, foreign] = [&ours, &theirs].map(|secret| encrypt(&message(7), secret));
    let rotate = |ciphertext, limbs, step| evaluator.rotate(Lazy::of(ciphertext, limbs), step);
    assert!(rotate(&own, 2, 1).is_err_and(|e| e.kind() == ErrorKind::MissingKey));
    assert!(rotate(&own, 3, 2).is_err_and(|e| e.kind() == ErrorKind::MissingKey));
    let square = own.tensor(&own, 2, params).unwrap();
    assert!(evaluator.relinearise(&square).is_err_and(|e| e.kind() == ErrorKind::MissingKey));
    assert!(rotate(&foreign, 2, 2).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch));
    assert!(own.add(&foreign, params).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch));
    assert!(ours.decrypt(&foreign).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch));
}
