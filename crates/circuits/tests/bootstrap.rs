//! Bootstrapping on the insecure test ring, against the values that went in.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::f64::consts::PI;
use std::sync::Arc;

use tenfold_base::ErrorKind;
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::security::{Security, bootstrap_degree, use_insecure_test_ring};
use tenfold_circuits::FourierSeries;
use tenfold_circuits::bootstrap::{BootstrapKeys, Bootstrapper, Goal, Plan, Recipe};
use tenfold_ckks::{Ciphertext, Complex, encode_complex};
use tenfold_ring::prime_below;
use tenfold_rlwe::{EvaluationKeys, Evaluator, KeyShape, Params, Purpose, SecretKey, SwitchKey};

const BOUND: f64 = 4.0;
const DEVIATIONS: f64 = 12.0;

fn plan(bits: i32) -> Option<Plan> {
    plan_of(bits, false, 1)
}

fn plan_of(bits: i32, functional: bool, levels: usize) -> Option<Plan> {
    use_insecure_test_ring(true);
    let (degree, scale) = (bootstrap_degree(), 2f64.powi(bits + 14));
    let mut primes = Vec::new();
    (0..levels).for_each(|_| primes.push(prime_below(1 << 35, degree, &primes).unwrap()));
    let goal = Goal {
        degree,
        functional,
        least_slots: 2,
        slots: degree / 2,
        error: 2f64.powi(-bits),
        deviations: DEVIATIONS,
        repeats: 1.0,
        input_scale: scale,
        output_scale: if functional { 2f64.powi(35) } else { scale },
        input_bits: 0.0,
        levels: &primes,
    };
    goal.plan()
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
        Self::with(plan(bits).unwrap())
    }

    fn with(plan: Plan) -> Self {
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

    fn refresh_first(&self, size: usize, values: &[Complex]) -> Vec<Complex> {
        self.bootstrap(size, values, values.len())[0].decrypt(values.len(), &self.secret).unwrap()
    }

    /// At a scale that is no whole fraction of the recipe's.
    fn bootstrap(&self, size: usize, values: &[Complex], period: usize) -> Vec<Ciphertext> {
        let (params, scale) = (self.secret.params(), self.bootstrapper.recipe().input_scale / 9.7);
        let encrypt = |own| {
            let plain = encode_complex(own, scale, params.basis(self.bootstrapper.input_limbs()));
            let inner = self.secret.encrypt(&plain.unwrap().spread(params.degree())).unwrap();
            Ciphertext { inner: inner.expand(params), scale }
        };
        let inputs = Vec::from_iter(values.chunks(period).map(encrypt));
        let outputs =
            self.bootstrapper.bootstrap(&inputs, (size, period), BOUND, &self.keys).unwrap();
        assert!(outputs.iter().all(|output| output.limbs() == params.limbs()));
        outputs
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
fn ciphertexts_that_share_a_bootstrap_stay_apart() {
    let party = Party::new(20);
    let stated = party.bootstrapper.accuracy().error(DEVIATIONS);
    for period in [256, 32, 2] {
        let values = spread(3 * period);
        let outputs = party.bootstrap(values.len(), &values, period);
        let got = outputs.iter().flat_map(|own| own.decrypt(period, &party.secret).unwrap());
        let errors = Vec::from_iter(got.zip(&values).map(|(a, b)| (a - b).norm() / BOUND));
        assert!(errors.len() == values.len() && errors.iter().all(|&error| error <= stated));
    }
}

#[test]
fn a_functional_bootstrap_gives_any_series_of_the_angle_however_often_it_wraps() {
    let party = Party::with(plan_of(16, true, 4).unwrap());
    let (params, stated) = (party.secret.params(), party.bootstrapper.accuracy());
    let mut keys = EvaluationKeys::new(party.secret.id());
    for purpose in [Purpose::Relinearise, Purpose::rotation(params.degree() / 2, params)] {
        let shape = KeyShape::new(purpose, params.limbs(), params);
        keys.insert(SwitchKey::generate(&party.secret, shape).unwrap(), params);
    }
    for (period, degree) in [(256, 15), (256, 1), (16, 8), (2, 5)] {
        let values = Vec::from_iter(spread(2 * period).into_iter().map(|own| own * 2.7));
        let coefficient = |k: usize| Complex::cis((k * k) as f64) / (k * k) as f64;
        let parts = (1..=degree).map(coefficient).flat_map(|own| [own.re, own.im]);
        let series = FourierSeries::new(&Vec::from_iter(parts)).unwrap();
        let outputs = party.bootstrap(values.len(), &values, period);
        for (output, values) in outputs.iter().zip(values.chunks(period)) {
            let (levels, scales) =
                ([params.limbs(), series.depth()], [output.scale, 2f64.powi(32)]);
            let inner =
                series.evaluate(&output.inner, levels, scales, Evaluator { params, keys: &keys });
            let got = Ciphertext { inner: inner.unwrap(), scale: scales[1] }
                .decrypt(period, &party.secret);
            for (got, value) in got.unwrap().into_iter().zip(values) {
                let angle = PI * value.re / BOUND;
                let wanted =
                    (1..=degree).map(|k| (coefficient(k) * Complex::cis(k as f64 * angle)).re);
                let (wanted, mut simulated) = (wanted.sum::<f64>(), [0.0]);
                series.simulate(&[value.re], PI / BOUND, &mut simulated);
                assert!((simulated[0] - wanted).abs() < 1e-12);
                let allowed = PI * stated.error(DEVIATIONS) * series.gains(&[angle]).input.max(1.0);
                assert!((got - wanted).norm() <= allowed, "degree {degree}: {got} for {wanted}");
            }
        }
    }
}

#[test]
fn the_noise_of_an_exponential_is_near_its_model() {
    let party = Party::with(plan_of(18, true, 1).unwrap());
    let values = spread(1024);
    let outputs = party.bootstrap(values.len(), &values, 256);
    let got = outputs.iter().flat_map(|own| own.decrypt(256, &party.secret).unwrap());
    let squares =
        got.zip(&values).map(|(got, value)| (got.re - (PI * value.re / BOUND).cos()).powi(2));
    let ratio =
        (squares.sum::<f64>() / 1024.0).sqrt() / PI / party.bootstrapper.accuracy().deviation;
    assert!((0.2..1.2).contains(&ratio), "{ratio}");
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
    let too_sparse =
        Recipe { special_primes: wide(6), input_limbs: 6, baby_steps: 0, ..own.clone() };
    assert!(refusal(&roomy.unwrap(), too_sparse).contains("sparse"));
    assert!(refusal(&params_of(&plan, &wide(1)), own.clone()).contains("together"));

    let edits: [fn(&mut Recipe); 11] = [
        |recipe| recipe.least_slots = 3,
        |recipe| recipe.baby_steps = 17,
        |recipe| (recipe.functional, recipe.corrections) = (true, 1),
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
