//! Round trips and hostile bytes. The Python tests check the format against TenSEAL itself.

#![allow(clippy::unwrap_used)]

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tenfold_base::ErrorKind;
use tenfold_ring::Poly;
use tenfold_rlwe::{Evaluator, Lazy};
use tenfold_seal_format::{
    Context, Encrypted, Form, Parameters, Reals, Scaled, Selection, Settings, choose_primes,
};

const DEGREE: usize = 2048;
const SETTINGS: Settings = Settings { symmetric: false, flags: 7, scale: Some(1024.0) };
const PUBLIC: Selection = Selection { secret: false, ..Selection::ALL };

fn context(plain_modulus: Option<u64>) -> Context {
    let primes = choose_primes(DEGREE, &[26, 28]).unwrap();
    Context::generate(Parameters::new(DEGREE, &primes, plain_modulus).unwrap(), false).unwrap()
}

/// An encryption of `2^20 X`.
fn vector(context: &Context) -> Encrypted {
    let mut coefficients = vec![0; DEGREE];
    coefficients[1] = 1 << 20;
    let params = &context.parameters().params;
    let message = Poly::from_signed(&coefficients, 1 << 20, params.basis(1));
    let inner = context.keyring().encrypt(&message).unwrap().expand(params);
    Encrypted {
        dimensions: vec![5],
        ciphertexts: vec![Scaled { inner, scale: 1.0 }],
        scale: 1.0,
        batch: 0,
    }
}

#[test]
fn a_loaded_context_rotates_a_loaded_vector() {
    for plain_modulus in [None, Some(12289)] {
        let owner = context(plain_modulus).with_switching_keys(true, true).unwrap();
        let (client, _) = Context::read(&owner.write(SETTINGS, Selection::ALL).unwrap()).unwrap();
        let (server, settings) = Context::read(&owner.write(SETTINGS, PUBLIC).unwrap()).unwrap();
        assert_eq!((client.held(), server.held(), settings), (Selection::ALL, PUBLIC, SETTINGS));

        let bytes = vector(&server).write(server.parameters()).unwrap();
        let loaded = Encrypted::read(&bytes, Form::Vector, &server).unwrap();
        let params = &*server.parameters().params;
        let evaluator = Evaluator { params, keys: &server.keyring().keys() };
        let rotated = evaluator.rotate(Lazy::of(&loaded.ciphertexts[0].inner, 1), 3).unwrap();
        let plain =
            client.keyring().secret().unwrap().decrypt(&rotated.mod_down(0, params)).unwrap();
        let large = |&i: &usize| (1 << 19..1 << 21).contains(&plain[0][i]);
        assert_eq!((0..DEGREE).filter(large).collect::<Vec<_>>(), [27]);
    }
}

#[test]
fn other_keys_and_parameters_are_noticed() {
    let (first, second, bfv) = (context(None), context(None), context(Some(12289)));
    assert!(first.check_same_key(&second).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch));
    assert!(first.check_same_key(&first.to_public().unwrap()).is_ok());
    let bytes = vector(&first).write(first.parameters()).unwrap();
    assert!(
        Encrypted::read(&bytes, Form::Vector, &bfv).is_err_and(|e| e.kind() == ErrorKind::Format)
    );
}

#[test]
fn false_sizes_and_unreduced_coefficients_are_refused() {
    let context = context(None);
    let refused = |encrypted: Encrypted, form| {
        let bytes = encrypted.write(context.parameters()).unwrap();
        Encrypted::read(&bytes, form, &context).is_err_and(|e| e.kind() == ErrorKind::Format)
    };
    for dimensions in [vec![], vec![0], vec![1025], vec![1024, 1]] {
        assert!(refused(Encrypted { dimensions, ..vector(&context) }, Form::Vector));
    }
    for dimensions in [vec![0], vec![2], vec![u32::MAX; 3], vec![1; 100]] {
        assert!(refused(Encrypted { dimensions, ..vector(&context) }, Form::Tensor));
    }
    assert!(refused(Encrypted { scale: f64::NAN, ..vector(&context) }, Form::Vector));
    let mut unreduced = vector(&context);
    let mut limbs = unreduced.ciphertexts[0].inner.parts[1].clone().into_limbs();
    limbs[0][9] = context.parameters().key_basis()[0].value();
    unreduced.ciphertexts[0].inner.parts[1] = Poly::new(limbs);
    assert!(refused(unreduced, Form::Vector));
}

#[test]
fn the_limit_of_2018_is_kept_and_no_native_file_can_use_it() {
    let parameters = |sizes| Parameters::new(DEGREE, &choose_primes(DEGREE, sizes)?, None);
    assert!(parameters(&[27, 28]).is_err_and(|e| e.kind() == ErrorKind::Security));
    let stored = parameters(&[27, 27]).unwrap().params.to_proto();
    assert!(
        tenfold_rlwe::Params::from_proto(Some(&stored))
            .is_err_and(|e| e.kind() == ErrorKind::Security)
    );
}

/// A context, then its private bytes, its public bytes, and a vector whose body is not compressed.
static SAMPLES: LazyLock<(Context, [Vec<u8>; 3])> = LazyLock::new(|| {
    let context = context(None);
    let mut zero = vector(&context);
    let inner = &mut zero.ciphertexts[0].inner;
    *inner = inner.map(|_, part| part.subtract(part, context.parameters().params.basis(1)));
    let [private, public] =
        [Selection::ALL, PUBLIC].map(|keys| context.write(SETTINGS, keys).unwrap());
    let vector = zero.write(context.parameters()).unwrap();
    (context, [private, public, vector])
});

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The format has no checksum, so an altered byte may still be valid.
    #[test]
    fn altered_bytes_load_or_are_refused(
        which in 0..3usize,
        edits in prop::collection::vec((any::<Index>(), any::<bool>(), any::<u8>()), 1..4),
    ) {
        let (context, samples) = &*SAMPLES;
        let mut bytes = samples[which].clone();
        for (at, in_headers, value) in edits {
            let at = at.index(if in_headers { 200 } else { bytes.len() });
            bytes[at] = value;
        }
        let errors = [Context::read(&bytes).err(), Reals::read(&bytes, Form::Vector, context, None).err()];
        for error in errors.into_iter().flatten() {
            prop_assert!(matches!(error.kind(), ErrorKind::Format | ErrorKind::Security), "{error}");
        }
    }

    #[test]
    fn truncated_bytes_are_refused(end in any::<Index>()) {
        let (context, [_, public, vector]) = &*SAMPLES;
        let (public, vector) = (&public[..end.index(public.len())], &vector[..end.index(vector.len())]);
        prop_assert!(Context::read(public).is_err_and(|e| e.kind() == ErrorKind::Format));
        prop_assert!(Encrypted::read(vector, Form::Vector, context).is_err_and(|e| e.kind() == ErrorKind::Format));
    }
}
