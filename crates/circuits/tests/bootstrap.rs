//! Bootstrapping on the insecure test ring, against the values that went in.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::sync::Arc;

use tenfold_base::ErrorKind;
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::security::{Security, bootstrap_degree, use_insecure_test_ring};
use tenfold_circuits::bootstrap::{BootstrapKeys, Bootstrapper, Goal, Plan, Recipe};
use tenfold_ckks::{Ciphertext, Complex, encode_complex};
use tenfold_ring::prime_below;
use tenfold_rlwe::{Params, SecretKey};

const BOUND: f64 = 4.0;
const DEVIATIONS: f64 = 12.0;

fn plan(bits: i32) -> Option<Plan> {
    use_insecure_test_ring(true);
    let (degree, scale) = (bootstrap_degree(), 2f64.powi(bits + 14));
    let levels = [prime_below(1 << 35, degree, &[]).unwrap()];
    let (error, slots) = (2f64.powi(-bits), degree / 2);
    let (input_scale, output_scale) = (scale, scale);
    Goal { slots, error, deviations: DEVIATIONS, input_scale, output_scale, levels: &levels }.plan()
}

fn params_of(plan: &Plan, special: &[u64]) -> Arc<Params> {
    Params::new(bootstrap_degree(), &plan.chain, special, Security::Bits128).unwrap()
}

struct Party {
    secret: SecretKey,
    bootstrapper: Bootstrapper,
    keys: BootstrapKeys,
}

impl Party {
    fn new(bits: i32) -> Self {
        let plan = plan(bits).unwrap();
        let params = params_of(&plan, &plan.recipe.special_primes[..1]);
        let secret = SecretKey::generate(&params).unwrap();
        let bootstrapper = Bootstrapper::new(&params, plan.recipe).unwrap();
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, Kind::EvaluationKeys).unwrap();
        bootstrapper.stream_keys(&secret, &mut writer, |_| ()).unwrap();
        let stated = bootstrapper.key_bytes();
        assert!((stated..stated * 11 / 10).contains(&bytes.len()));
        let keys = bootstrapper.read_keys(&mut Reader::new(&mut &bytes[..]).unwrap(), secret.id());
        Self { keys: keys.unwrap(), secret, bootstrapper }
    }

    fn refresh(&self, values: &[Complex]) -> Vec<Complex> {
        self.refresh_first(values.len(), values)
    }

    /// At a scale that is no whole fraction of the recipe's.
    fn refresh_first(&self, size: usize, values: &[Complex]) -> Vec<Complex> {
        let (params, scale) = (self.secret.params(), self.bootstrapper.recipe().input_scale / 9.7);
        let plain =
            encode_complex(values, scale, params.basis(self.bootstrapper.input_limbs())).unwrap();
        let inner = self.secret.encrypt(&plain.spread(params.degree())).unwrap().expand(params);
        let input = Ciphertext { inner, scale };
        let output =
            self.bootstrapper.bootstrap(&input, (size, values.len()), BOUND, &self.keys).unwrap();
        assert_eq!(output.limbs(), params.limbs());
        output.decrypt(values.len(), &self.secret).unwrap()
    }
}

/// The ends of the range, and values spread evenly through it.
fn spread(count: usize) -> Vec<Complex> {
    let golden = (0..).map(|i| BOUND * (2.0 * (f64::from(i) * 0.618_033_988_75).fract() - 1.0));
    [BOUND].into_iter().chain(golden).take(count).map(Complex::from).collect()
}

#[test]
fn every_period_comes_back_within_the_stated_error() {
    for (bits, periods) in
        [(11, &[256, 2][..]), (20, &[256, 128, 64, 32, 16, 8, 4, 2]), (29, &[256])]
    {
        let party = Party::new(bits);
        let stated = party.bootstrapper.accuracy().error(DEVIATIONS);
        assert!(stated <= 2f64.powi(-bits));
        for &period in periods {
            for values in [spread(period), vec![BOUND.into(); period]] {
                let errors =
                    party.refresh(&values).into_iter().zip(&values).map(|(a, b)| (a - b).norm());
                let worst = errors.fold(0.0, f64::max) / BOUND;
                assert!(worst <= stated, "{bits} bits, period {period}: {worst:e}");
            }
        }
    }
}

#[test]
fn the_noise_is_near_its_model() {
    let party = Party::new(24);
    // The sine has no bend at zero, and its ripple is the same each time.
    let errors = Vec::from_iter((0..4).flat_map(|_| party.refresh(&[Complex::ZERO; 256])));
    let variance = errors.iter().map(|error| error.re.powi(2)).sum::<f64>() / errors.len() as f64;
    let ratio = variance.sqrt() / BOUND / party.bootstrapper.accuracy().deviation;
    assert!((0.2..1.2).contains(&ratio), "{ratio}");
}

#[test]
fn imaginary_parts_vanish_and_large_values_stay_large() {
    let (party, mut values) = (Party::new(16), spread(16));
    values.iter_mut().for_each(|value| value.im = 1.0);
    values[3].re = 9.0 * BOUND;
    for (i, (got, value)) in party.refresh(&values).into_iter().zip(values).enumerate() {
        assert!(if i == 3 { got.re > 4.0 * BOUND } else { (got - value.re).norm() < 1e-4 });
    }
}

#[test]
fn padding_is_cleared() {
    for (bits, size, period) in [(11, 1, 2), (16, 5, 8), (22, 33, 64), (29, 200, 256)] {
        let (party, mut values) = (Party::new(bits), spread(period));
        let stated = party.bootstrapper.accuracy().error(DEVIATIONS);
        values[size..].iter_mut().for_each(|padding| *padding *= 32.0 * stated);
        for (i, got) in party.refresh_first(size, &values).into_iter().enumerate() {
            let expected = if i < size { values[i] } else { Complex::ZERO };
            let error = (got - expected).norm() / BOUND / stated;
            assert!(error < 1.0, "{bits} bits, slot {i} of {period}: {error}");
        }
    }
}

#[test]
fn more_precision_than_doubles_keep_has_no_plan() {
    assert!(plan(45).is_none());
}

#[test]
fn a_recipe_is_checked_for_security_and_sense() {
    let plan = plan(14).unwrap();
    let (own, degree) = (&plan.recipe, bootstrap_degree());
    let params = params_of(&plan, &own.special_primes[..1]);
    let wide = |count: usize| {
        let mut primes = own.special_primes[..1].to_vec();
        (0..count).for_each(|_| primes.push(prime_below(1 << 60, degree, &primes).unwrap()));
        primes
    };
    let refusal = |params: &Params, recipe| match Bootstrapper::new(params, recipe) {
        Err(error) if error.kind() == ErrorKind::Security => error.to_string(),
        other => panic!("not refused as insecure: {:?}", other.err()),
    };
    let digit_width = own.primes.len() as u32;
    let too_large = Recipe { special_primes: wide(24), digit_width, ..own.clone() };
    assert!(refusal(&params, too_large).contains("1746"));

    let longer_chain = [&plan.chain[..], &wide(9)[7..]].concat();
    let roomy = Params::new(degree, &longer_chain, &own.special_primes[..1], Security::Bits128);
    let too_sparse = Recipe { special_primes: wide(6), input_limbs: 6, ..own.clone() };
    assert!(refusal(&roomy.unwrap(), too_sparse).contains("sparse"));
    assert!(refusal(&params_of(&plan, &wide(1)), own.clone()).contains("together"));

    let edits: [fn(&mut Recipe); 8] = [
        |recipe| recipe.slots = 3,
        |recipe| recipe.input_limbs = 60,
        |recipe| recipe.digit_width = 0,
        |recipe| recipe.to_slots_bits = 31,
        |recipe| recipe.squarings = u32::MAX,
        |recipe| recipe.corrections = 3,
        |recipe| recipe.ratio = f64::NAN,
        |recipe| recipe.primes.truncate(4),
    ];
    for edit in edits {
        let mut recipe = own.clone();
        edit(&mut recipe);
        assert!(Bootstrapper::new(&params, recipe).is_err_and(|e| e.kind() == ErrorKind::Format));
    }
}
