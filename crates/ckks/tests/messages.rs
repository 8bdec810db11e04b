//! Projected requests and replies in a small ring, against the values that went in and against the
//! noise that the compiler allows for them.

#![cfg(test)]

use std::sync::Arc;

use tenfold_base::container::Kind;
use tenfold_base::security::Security;
use tenfold_base::{files, proto};
use tenfold_ckks::{Ciphertext, Complex, encode, noise};
use tenfold_ring::prime_below;
use tenfold_rlwe::{
    EvaluationKeys, Evaluator, KeyShape, Params, Projected, Purpose, SecretKey, Seeded, SmallRing,
    SwitchKey,
};

const N: usize = 8192;
const SCALE: f64 = (1u64 << 36) as f64;

fn primes(sizes: &[u32]) -> Vec<u64> {
    sizes.iter().map(|bits| prime_below(1 << bits, N, &[]).unwrap()).collect()
}

fn secret() -> (Arc<Params>, SecretKey) {
    let params = Params::new(N, &primes(&[40, 39]), &primes(&[50]), Security::Bits128).unwrap();
    (Arc::clone(&params), SecretKey::generate(&params).unwrap())
}

fn values(period: usize) -> Vec<f64> {
    (0..period).map(|i| ((i * i) as f64).sin()).collect()
}

fn encrypt(secret: &SecretKey, period: usize, scale: f64) -> Seeded {
    let plain = encode(&values(period), period, scale, secret.params().basis(2)).unwrap();
    secret.encrypt(&plain.spread(N)).unwrap()
}

/// The variance of the coefficients' noise, as the real parts show it and as the imaginary ones do.
fn variances(got: &[Complex], scale: f64) -> [f64; 2] {
    let errors = Vec::from_iter(got.iter().zip(values(got.len())).map(|(a, b)| (a - b) * scale));
    let count = (got.len() * got.len()) as f64;
    [|e: &Complex| e.re, |e: &Complex| e.im]
        .map(|part| errors.iter().map(|error| part(error).powi(2)).sum::<f64>() / count)
}

#[test]
fn a_projected_request_is_short_and_its_noise_shows_in_the_imaginary_parts() {
    let (params, secret) = secret();
    let mut keys = EvaluationKeys::new(secret.id());
    for step in Projected::steps(512, N) {
        let shape = KeyShape::new(Purpose::rotation(step, &params), 2, &params);
        keys.insert(SwitchKey::generate(&secret, shape).unwrap(), &params);
    }
    for len in [N / 2, N / 4, 512] {
        let factor = (N / len) as f64;
        let sent = Projected::new(encrypt(&secret, len, SCALE / factor), len, &params);
        let bytes = files::to_bytes(Kind::Request, |writer| sent.write(writer, &params)).unwrap();
        assert!(bytes.len() < len * 79 / 8 + 200);
        let read = files::read_from(&mut &bytes[..], |reader| {
            Projected::read(reader, secret.id(), 2, len, &params)
        });
        let inner = read.unwrap().restore(Evaluator { params: &params, keys: &keys }).unwrap();
        let got = Ciphertext { inner, scale: SCALE }.decrypt(len, &secret).unwrap();
        let ([real, imaginary], growth) = (variances(&got, SCALE), factor * factor);
        let model = growth * noise::SECRET_ENCRYPTION + (growth + 8.0) / 12.0 * noise::rescale(N);
        assert!((0.6..1.6).contains(&(real / model)), "{len}: {}", real / model);
        assert!(imaginary > 0.4 * real, "{len}: {}", imaginary / real);
    }
}

#[test]
fn a_reply_in_a_small_ring_opens_under_the_derived_secret_alone() {
    let (params, secret) = secret();
    let message = proto::Parameters {
        degree: N as u32 / 2,
        primes: primes(&[28, 27]),
        special_primes: primes(&[31]),
        digit_width: 0,
    };
    let ring = SmallRing::new(&message, &params).unwrap();
    let small = secret.derive(ring.params());
    let bytes = files::to_bytes(Kind::EvaluationKeys, |to| ring.write_key(&secret, &small, to));
    let key = files::read_from(&mut &bytes.unwrap()[..], |from| ring.read_key(from, secret.id()));
    let (large, period) = (2f64.powi(70), N / 4);
    let ciphertext = encrypt(&secret, period, large).expand(&params);
    let inner = ring.switch(&ciphertext, params.basis(2), &key.unwrap()).unwrap();
    let reply = Ciphertext { inner, scale: large * ring.factor(params.basis(2)) };

    let again = secret.derive(ring.params());
    let [real, _] = variances(&reply.decrypt(period, &again).unwrap(), reply.scale);
    assert!((1.0..2.2).contains(&(real / noise::rescale(N))), "{}", real / noise::rescale(N));
    let other = SecretKey::generate(&params).unwrap().derive(ring.params());
    assert!(other.evaluations() != small.evaluations());
}
