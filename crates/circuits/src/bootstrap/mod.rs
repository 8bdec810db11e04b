//! CKKS bootstrapping (Cheon, Han, Kim, Kim and Song, ePrint 2018/153) of real slots.
//!
//! SlotsToCoeffs (`dft.rs`) comes first, where few primes are left and it is cheap. ModRaise
//! ([`ModRaiseKeys`]) then restores the modulus, and adds a small multiple of the first prime to
//! each coefficient. CoeffsToSlots (`dft.rs`) moves those back into slots, where EvalMod
//! (`eval_mod.rs`) removes the multiples. Real slots fill only half the coefficients, so one
//! EvalMod is enough. A second ciphertext can fill the other half, and share most of both DFTs.
//!
//! A *functional* bootstrap lets values fill the first prime, and returns a complex exponential of
//! them, of which a [`FourierSeries`](crate::FourierSeries) makes any function. With no gap below
//! the prime and no levels for an activation after it, it fits a ring of half the degree.
//!
//! Bootstrapping has primes, special primes and keys of its own, so the rest of a computation pays
//! nothing for its large modulus.

mod circuit;
mod dft;
mod eval_mod;
mod keys;
mod plan;
mod stages;

use std::sync::{Arc, OnceLock};

use tenfold_base::security::Security;
use tenfold_base::{Error, Result, ensure, proto};
use tenfold_ckks::noise;
use tenfold_ckks::{Ciphertext, Complex, encode, encode_complex, integer_sum};
use tenfold_rlwe::{self as rlwe, Evaluator, Lazy, ModRaiseKeys, Params};

use crate::Cost;
use crate::linear::fold_steps;
pub use circuit::Accuracy;
use circuit::Circuit;
use dft::{Dft, Pending};
pub use keys::BootstrapKeys;
pub use plan::{Goal, Plan};

/// Bootstrapping's parameters, as they are stored.
pub type Recipe = proto::Bootstrapping;

/// A recipe, checked against the chain that it refreshes. It needs no key to describe itself.
pub struct Bootstrapper {
    circuit: Circuit,
    /// The parameters before ModRaise, and after it.
    low: Arc<Params>,
    /// The first prime alone, where the sparse secret is.
    lowest: Arc<Params>,
    high: Arc<Params>,
    /// SlotsToCoeffs and CoeffsToSlots, by log2 of the period. Plaintexts are made on first use.
    transforms: Vec<OnceLock<[Dft; 2]>>,
}

impl Bootstrapper {
    /// The recipe may come from anyone. Every key of the main secret lies on some of the primes of
    /// `high`, so that one modulus is what must be secure.
    pub fn new(params: &Params, recipe: Recipe) -> Result<Self> {
        let proto::Parameters { primes, special_primes, .. } = params.to_proto();
        let (degree, circuit) = (params.degree(), Circuit::new(params.degree(), &primes, recipe)?);
        let (limbs, special) = (circuit.input_limbs(), &circuit.recipe.special_primes);
        ensure!(special_primes.iter().all(|prime| special.contains(prime)), ForeignSpecialPrimes);
        let high = Params::new(degree, &circuit.primes, special, Security::Bits128)?;
        let low_special = &special[..circuit.switching()[0].special];
        let low = Params::new(degree, &primes[..limbs], low_special, Security::Bits128)?;
        let lowest =
            Params::new(degree, &primes[..1], circuit.sparse_special(), Security::Bits128)?;
        ModRaiseKeys::check(&lowest)?;
        let transforms = (0..=circuit.slots().ilog2()).map(|_| OnceLock::new()).collect();
        Ok(Self { circuit, low, lowest, high, transforms })
    }

    pub fn recipe(&self) -> &Recipe {
        &self.circuit.recipe
    }

    /// How many limbs it reads.
    pub fn input_limbs(&self) -> usize {
        self.circuit.input_limbs()
    }

    /// The whole modulus, in bits.
    pub fn modulus_bits(&self) -> f64 {
        noise::bits(&self.circuit.primes) + noise::bits(&self.recipe().special_primes)
    }

    /// The error of one bootstrap as a share of the bound, for any period.
    pub fn accuracy(&self) -> Accuracy {
        self.circuit.accuracy(1.0)
    }

    /// The cost of bootstrapping so many ciphertexts of this period.
    pub fn cost(&self, period: usize, count: usize) -> Cost {
        self.circuit.cost(period.max(2), count)
    }

    /// The memory of the plaintexts for this period.
    pub fn plaintext_bytes(&self, period: usize) -> usize {
        let [to_coeffs, to_slots] = self.circuit.stages(period.max(2));
        stages::plaintext_bytes(&to_coeffs, &self.low)
            + stages::plaintext_bytes(&to_slots, &self.high)
    }

    /// The memory of the ciphertexts that one bootstrap holds at a time.
    pub fn working_bytes(&self) -> usize {
        const POLYNOMIALS: usize = 24;
        POLYNOMIALS * self.high.extended(self.high.limbs()).len() * self.high.degree() * 8
    }

    /// The scale of the result, if it can take values within `bound` at this scale and period.
    pub fn result_scale(&self, scale: f64, bound: f64, period: usize) -> Result<f64> {
        ensure!(
            self.circuit.periods().any(|own| own == period.max(2))
                && scale * bound <= self.recipe().input_scale,
            malformed,
            "a value does not fit its bootstrap"
        );
        Ok(self.recipe().output_scale / if self.recipe().functional { 1.0 } else { bound })
    }

    /// Returns the same real values on the whole chain, of which `size` fill the ciphertexts in turn,
    /// `period` to each. They must lie within `bound`. Larger ones come back too small, and wrap
    /// from half the recipe's ratio on. A functional bootstrap returns `exp(2 pi i x / bound / ratio)`
    /// for any `x`.
    pub fn bootstrap(
        &self,
        inputs: &[Ciphertext],
        (size, period): (usize, usize),
        bound: f64,
        keys: &BootstrapKeys,
    ) -> Result<Vec<Ciphertext>> {
        let [low, high] = [(&self.low, &keys.low), (&self.high, &keys.high)]
            .map(|(params, keys)| Evaluator { params, keys });
        let (columns, mut results) = (self.high.degree() / 2, Vec::new());
        // One at a time, since each keeps every thread busy and takes much memory.
        for inputs in inputs.chunks(self.circuit.together()) {
            let scale = self.result_scale(inputs[0].scale, bound, period)?;
            let [to_coeffs, to_slots] = self.transforms[period.max(2).ilog2() as usize]
                .get_or_init(|| self.circuit.stages(period.max(2)).map(Dft::new));

            // SlotsToCoeffs. The stage of stride 1 is the only one that does not commute with the
            // product that puts the second ciphertext into the second half of the coefficients.
            let (mut sum, drop) = self.first_stage(&inputs[0], bound, to_coeffs, low)?;
            if let Some(second) = inputs.get(1) {
                let (second, _) = self.first_stage(second, bound, to_coeffs, low)?;
                sum = sum.add(times_unit(&second, 1.0, &self.low)?, &self.low)?;
            }
            let lowest = to_coeffs.stages(1..to_coeffs.len(), (sum, drop), low)?;
            let raised = keys.mod_raise.mod_raise(&lowest, &self.lowest, &self.high);

            // CoeffsToSlots, after a trace that clears the coefficients outside the period's subring.
            let subring = fold_steps(columns, period.max(2))
                .try_fold(raised, |sum, step| high.rotate_and_add(sum, step))?;
            let last = to_slots.len() - 1;
            let mut shared = to_slots.stages(0..last, (subring, 0), high)?;
            for index in 0..inputs.len() {
                if index == 1 {
                    shared = times_unit(&shared.into(), -1.0, &self.high)?.mod_down(0, &self.high);
                }
                let (slots, drop) = to_slots.stage(last, &shared, 1.0, high)?;
                let real = high.rotate_and_add(slots, columns)?.mod_down(drop, &self.high);
                let held = size.saturating_sub(results.len() * period);
                results
                    .push(Ciphertext { inner: self.eval_mod(real, (held, period), high)?, scale });
            }
        }
        Ok(results)
    }

    /// A whole factor brings the scale near the planned one, and the weights correct the rest.
    /// Adding the conjugate clears the imaginary parts.
    fn first_stage(
        &self,
        input: &Ciphertext,
        bound: f64,
        to_coeffs: &Dft,
        low: Evaluator,
    ) -> Result<Pending> {
        let factor = self.recipe().input_scale / (input.scale * bound);
        let scaled =
            integer_sum(&[(&input.inner, factor.floor())], self.low.basis(self.input_limbs()))?;
        let real = low.rotate_and_add(scaled.into(), self.low.degree() / 2)?;
        to_coeffs.stage(0, &real.mod_down(0, &self.low), factor / factor.floor(), low)
    }

    /// Unless the bootstrap is functional, only the first `size` slots of each period are kept. The
    /// rest are padding and must come back as zero, or an iteration that is steep at zero would
    /// amplify their noise without end. A product with a mask would cost a level. So the padding is
    /// shifted to the crest of the sine, where the slope is zero, and the crest's height is
    /// subtracted afterwards.
    fn eval_mod(
        &self,
        mut real: rlwe::Ciphertext,
        (size, period): (usize, usize),
        high: Evaluator,
    ) -> Result<rlwe::Ciphertext> {
        let (params, eval_mod) = (&*self.high, &self.circuit.eval_mod);
        let (circuit, step) = (&eval_mod.circuit, eval_mod.circuit.step);
        let exponential = |real: rlwe::Ciphertext| {
            circuit.evaluate(&times_unit(&real.into(), 1.0, params)?.mod_down(0, params), high)
        };
        if self.recipe().functional {
            return Ok(exponential(real)?.mod_down(step, params));
        }
        let add_to_padding = |ciphertext: &mut rlwe::Ciphertext, amount: f64| {
            if size < period {
                let slots = Vec::from_iter((0..period).map(|slot| f64::from(slot >= size)));
                let basis = params.basis(ciphertext.limbs());
                let plain = encode(&slots, period, amount, basis)?.evaluate_short(basis);
                ciphertext.add_plain(&plain, params);
            }
            Ok::<_, Error>(())
        };
        let (crest, height) = eval_mod.crest();
        add_to_padding(&mut real, crest)?;
        let sine = times_unit(&exponential(real)?, -eval_mod.sign(), params)?;
        let mut result = high.rotate_and_add(sine, params.degree() / 2)?.mod_down(step, params);
        add_to_padding(&mut result, -height * self.recipe().output_scale)?;
        Ok(result)
    }
}

/// Multiplies by `sign * X^(N/2)`, which is exact. Its slots are `i` and `-i` in turn; the sine is
/// odd, so the signs of one such product cancel those of the next.
fn times_unit(lazy: &Lazy, sign: f64, params: &Params) -> Result<Lazy<'static>> {
    let basis = lazy.basis(params);
    let unit = encode_complex(&[Complex::I, -Complex::I], sign, basis)?.evaluate_short(basis);
    Ok(Lazy::sum_products(&[(&unit, lazy)], params))
}
