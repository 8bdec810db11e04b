//! Every operation against plain arithmetic, and its measured noise against the model.

use std::sync::Arc;

use tenfold_base::{Result, random::Seed, security::Security};
use tenfold_bfv::{Encoder, Multiplier, Noise, NoiseModel, switch_down, switch_up};
use tenfold_ring::{advance, prime_below};
use tenfold_rlwe::{
    Ciphertext, EvaluationKeys, Evaluator, KeyShape, Lazy, Params, PublicKey, Purpose, SecretKey,
    SwitchKey,
};

/// The model may overstate one operation's noise by this many bits.
const SLACK: f64 = 26.0;

struct Bench {
    params: Arc<Params>,
    secret: SecretKey,
    keys: EvaluationKeys,
    encoder: Encoder,
    model: NoiseModel,
}

#[derive(Clone)]
struct Value {
    ciphertext: Ciphertext,
    slots: Vec<u64>,
    noise: Noise,
}

impl Bench {
    fn new(degree: usize, chain: &[u32], special: &[u32], plain_bits: u32) -> Result<Self> {
        let mut primes = Vec::new();
        for bits in chain.iter().chain(special).chain([&plain_bits]) {
            primes.extend(prime_below(1 << bits, degree, &primes));
        }
        let (chain, rest) = primes.split_at(chain.len());
        let (special, t) = (&rest[..special.len()], rest[special.len()]);
        let params = Params::new(degree, chain, special, Security::Bits128)?;
        let secret = SecretKey::generate(&params)?;
        let mut keys = EvaluationKeys::new(secret.id());
        let rotations = [1, degree / 2].map(|step| Purpose::rotation(step, &params));
        for purpose in rotations.into_iter().chain([Purpose::Relinearise]) {
            let shape = KeyShape::new(purpose, chain.len(), &params);
            keys.insert(SwitchKey::generate(&secret, shape)?, &params);
        }
        let (encoder, model) =
            (Encoder::new(&params, t)?, NoiseModel::new(&params, chain.len(), t));
        Ok(Self { params, secret, keys, encoder, model })
    }

    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator { params: &self.params, keys: &self.keys }
    }

    fn slots(&self, period: usize, seed: u8) -> Vec<u64> {
        let mut slots = vec![0; period];
        Seed([seed; 32]).expand(self.encoder.modulus().value(), &mut slots);
        slots
    }

    fn encrypt(&self, period: usize, seed: u8) -> Result<Value> {
        let slots = self.slots(period, seed);
        let message = self.encoder.scale(&self.encoder.encode(&slots, period));
        let ciphertext =
            PublicKey::generate(&self.secret)?.encrypt(&message.spread(self.params.degree()))?;
        Ok(Value { ciphertext, slots, noise: self.model.fresh() })
    }

    fn times(&self, left: &[u64], right: &[u64]) -> Vec<u64> {
        let pairs = left.iter().zip(right.iter().cycle());
        pairs.map(|(&a, &b)| self.encoder.modulus().times(a, b)).collect()
    }

    fn multiply(&self, left: &Value, right: &Value) -> Result<Value> {
        let t = self.encoder.modulus().value();
        let product = Multiplier::new(&self.params)?.multiply(
            &left.ciphertext,
            &right.ciphertext,
            t,
            &self.keys,
        )?;
        Ok(Value {
            ciphertext: product,
            slots: self.times(&left.slots, &right.slots),
            noise: self.model.product(left.noise, right.noise),
        })
    }

    /// Returns by how many bits the model overstates the noise.
    fn check(&self, value: &Value) -> Result<f64> {
        let (phase, period) = (self.secret.decrypt(&value.ciphertext)?, value.slots.len());
        assert!(value.noise.room() > 0.0);
        assert!(*self.encoder.decode(self.encoder.round(&phase, period), period) == *value.slots);
        let slack = value.noise.0 - self.encoder.measure_noise(&phase);
        assert!(slack > 0.0, "the noise is {} bits above its bound", -slack);
        Ok(slack)
    }
}

#[test]
fn products_are_exact_for_primes_of_every_size() -> Result<()> {
    for (degree, chain, special, plain_bits) in [
        (4096, &[40, 40][..], &[26][..], 20),
        (8192, &[60, 60], &[60], 30),
        (8192, &[30, 50, 25, 55], &[50], 55),
        (16384, &[50, 50, 50, 50], &[50, 50], 60),
    ] {
        let bench = Bench::new(degree, chain, special, plain_bits)?;
        for period in [1, 2, 32, 1024, degree / 2, degree] {
            let (x, y) = (bench.encrypt(period, 1)?, bench.encrypt(period.min(32), 2)?);
            assert!(bench.check(&x)? < SLACK);
            assert!(bench.check(&bench.multiply(&x, &y)?)? < SLACK);
        }
    }
    Ok(())
}

#[test]
fn the_model_holds_for_correlated_operands_at_every_depth() -> Result<()> {
    let bench = Bench::new(16384, &[47; 8], &[50], 17)?;
    let (mut x, t) = (bench.encrypt(16384, 3)?, bench.encoder.modulus().value());
    let mut slack = bench.check(&x)?;
    for _ in 0..9 {
        let doubled = Value {
            ciphertext: x.ciphertext.add(&x.ciphertext, &bench.params)?,
            slots: x.slots.iter().map(|slot| 2 * slot % t).collect(),
            noise: x.noise + x.noise,
        };
        x = bench.multiply(&doubled, &doubled)?;
        let before = std::mem::replace(&mut slack, bench.check(&x)?);
        assert!(slack - before < 10.0);
    }
    assert!(bench.model.product(x.noise, x.noise).room() < 0.0);
    Ok(())
}

#[test]
fn products_are_exact_at_any_level() -> Result<()> {
    let bench = Bench::new(8192, &[60, 40, 50], &[50], 17)?;
    let (x, y, params) = (bench.encrypt(8192, 7)?, bench.encrypt(8192, 8)?, &bench.params);
    let t = bench.encoder.modulus().value();
    for limbs in [2, 3] {
        let model = NoiseModel::new(params, limbs, t);
        let [left, right] = [&x, &y].map(|value| switch_down(&value.ciphertext, limbs, params));
        let product = Multiplier::new(params)?.multiply(&left, &right, t, &bench.keys)?;
        let value = Value {
            ciphertext: switch_up(product, params),
            slots: bench.times(&x.slots, &y.slots),
            noise: model.product(x.noise + model.rounding(), y.noise + model.rounding()),
        };
        assert!(bench.check(&value)? < SLACK);
    }
    Ok(())
}

#[test]
fn rotations_move_columns_and_swap_rows_at_any_level() -> Result<()> {
    let bench = Bench::new(8192, &[50, 50, 50], &[40], 20)?;
    let (x, params) = (bench.encrypt(8192, 4)?, &bench.params);
    for (step, limbs) in [(1, 3), (4096, 3), (4096 + 5, 3), (1, 2), (4096, 2)] {
        let model = NoiseModel::new(params, limbs, bench.encoder.modulus().value());
        let lowered = switch_down(&x.ciphertext, limbs, params);
        let rotated =
            bench.evaluator().rotate(Lazy::of(&lowered, limbs), step)?.mod_down(0, params);
        let value = Value {
            ciphertext: switch_up(rotated, params),
            slots: (0..8192).map(|slot| x.slots[advance(slot, step, 4096)]).collect(),
            noise: x.noise + model.rounding() + model.rotation(),
        };
        assert!(bench.check(&value)? < SLACK);
    }
    Ok(())
}

#[test]
fn plain_products_are_exact_for_short_and_long_periods() -> Result<()> {
    let bench = Bench::new(8192, &[50, 50, 50], &[50], 40)?;
    let (x, params) = (bench.encrypt(8192, 5)?, &bench.params);
    for period in [1, 16, 512, 4096, 8192] {
        let (weights, basis) = (bench.slots(period, 6), params.basis(3));
        let plain = bench.encoder.lift(&bench.encoder.encode(&weights, period), basis);
        let terms = [(&plain.evaluate_short(basis), &Lazy::of(&x.ciphertext, 3))];
        let value = Value {
            ciphertext: Lazy::sum_products(&terms, params).mod_down(0, params),
            slots: bench.times(&x.slots, &weights),
            noise: x.noise * bench.model.plain_factor(period),
        };
        assert!(bench.check(&value)? < SLACK);
    }
    Ok(())
}
