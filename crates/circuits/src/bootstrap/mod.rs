//! CKKS bootstrapping (Cheon, Han, Kim, Kim and Song, ePrint 2018/153) of real slots.
//!
//! SlotsToCoeffs (`dft.rs`) comes first, where few primes are left and it is cheap. ModRaise
//! ([`ModRaiseKeys`]) then restores the modulus, and adds a small multiple of the first prime to
//! each coefficient. CoeffsToSlots (`dft.rs`) moves those back into slots, where EvalMod
//! (`eval_mod.rs`) removes the multiples. Real slots fill only half the coefficients, so one
//! EvalMod is enough.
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
use dft::Dft;
pub use keys::BootstrapKeys;
pub use plan::{Goal, Plan};

/// Bootstrapping's parameters, as they are stored.
pub type Recipe = proto::Bootstrapping;

/// A recipe, checked against the chain that it refreshes. It needs no key to describe itself.
pub struct Bootstrapper {
    circuit: Circuit,
    /// The parameters before ModRaise, and after it.
    low: Arc<Params>,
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
        let low = Params::new(degree, &primes[..limbs], &special[..limbs], Security::Bits128)?;
        ModRaiseKeys::check(&low)?;
        let transforms = (0..=circuit.slots().ilog2()).map(|_| OnceLock::new()).collect();
        Ok(Self { circuit, low, high, transforms })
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
        self.circuit.accuracy()
    }

    pub fn cost(&self, period: usize) -> Cost {
        self.circuit.cost(period.max(2))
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
            period <= self.circuit.slots() && scale * bound <= self.recipe().input_scale,
            malformed,
            "a value does not fit its bootstrap"
        );
        Ok(self.recipe().output_scale / bound)
    }

    /// Returns the same real values on the whole chain. They repeat every `period` slots and must
    /// lie within `bound`. Larger ones come back too small, and wrap from half the recipe's ratio
    /// on.
    ///
    /// Only the first `size` slots of each period are kept. The rest are padding and must come back
    /// as zero, or an iteration that is steep at zero would amplify their noise without end. A
    /// product with a mask would cost a level. So the padding is shifted to the crest of the sine,
    /// where the slope is zero, and the crest's height is subtracted afterwards.
    pub fn bootstrap(
        &self,
        input: &Ciphertext,
        (size, period): (usize, usize),
        bound: f64,
        keys: &BootstrapKeys,
    ) -> Result<Ciphertext> {
        let add_to_padding = |ciphertext: &mut rlwe::Ciphertext, amount: f64| {
            if size < period {
                let slots = Vec::from_iter((0..period).map(|slot| f64::from(slot >= size)));
                let basis = self.high.basis(ciphertext.limbs());
                let plain = encode(&slots, period, amount, basis)?.evaluate_short(basis);
                ciphertext.add_plain(&plain, &self.high);
            }
            Ok::<_, Error>(())
        };
        let (scale, period) = (self.result_scale(input.scale, bound, period)?, period.max(2));
        let [low, high] = [(&self.low, &keys.low), (&self.high, &keys.high)]
            .map(|(params, keys)| Evaluator { params, keys });
        let [to_coeffs, to_slots] = self.transforms[period.ilog2() as usize]
            .get_or_init(|| self.circuit.stages(period).map(Dft::new));
        let columns = self.high.degree() / 2;

        // SlotsToCoeffs. A whole factor brings the scale near the planned one, and the weights of
        // the first stage correct the rest. Adding the conjugate clears the imaginary parts.
        let factor = self.recipe().input_scale / (input.scale * bound);
        let scaled =
            integer_sum(&[(&input.inner, factor.floor())], self.low.basis(self.input_limbs()))?;
        let real = low.rotate_and_add(Lazy::of(&scaled, self.input_limbs()), columns)?;
        let (lowest, drop) =
            to_coeffs.apply(real.mod_down(0, low.params), factor / factor.floor(), low)?;
        // ModRaise.
        let raised =
            keys.mod_raise.mod_raise(&lowest.mod_down(drop, low.params), low.params, high.params);

        // CoeffsToSlots, after a trace that clears the coefficients outside the period's subring.
        let subring = fold_steps(columns, period)
            .try_fold(raised, |sum, step| high.rotate_and_add(sum, step))?;
        let (slots, drop) = to_slots.apply(subring.mod_down(0, high.params), 1.0, high)?;
        let mut real = high.rotate_and_add(slots, columns)?.mod_down(drop, high.params);

        // EvalMod.
        let eval_mod = &self.circuit.eval_mod;
        let (crest, height) = eval_mod.crest();
        add_to_padding(&mut real, crest)?;
        let angles = self.times_unit(&Lazy::of(&real, real.limbs()), 1.0)?.mod_down(0, high.params);
        let sine = self.times_unit(&eval_mod.evaluate(angles, high)?, -eval_mod.sign())?;
        let mut inner = high.rotate_and_add(sine, columns)?.mod_down(eval_mod.step(), high.params);
        add_to_padding(&mut inner, -height * self.recipe().output_scale)?;
        Ok(Ciphertext { inner, scale })
    }

    /// Multiplies by `sign * X^(N/2)`, which is exact. Its slots are `i` and `-i` in turn; the sine
    /// is odd, so the signs of one such product cancel those of the next.
    fn times_unit(&self, lazy: &Lazy, sign: f64) -> Result<Lazy<'static>> {
        let basis = lazy.basis(&self.high);
        let unit = encode_complex(&[Complex::I, -Complex::I], sign, basis)?.evaluate_short(basis);
        Ok(Lazy::sum_products(&[(&unit, lazy)], &self.high))
    }
}
