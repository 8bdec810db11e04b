//! CKKS bootstrapping of real slots.
//!
//! The slots first move into coefficients, which is cheap on the few primes that are left. Raising
//! the modulus then adds a small multiple of the first prime to each; they move back into slots,
//! and a sine removes that multiple. Real slots fill only half the coefficients, so one sine does.
//!
//! It has primes, special primes and keys of its own, so the rest of a computation pays nothing for
//! its tall modulus.

mod fourier;
mod keys;
mod plan;
mod sine;
mod stages;
mod tower;

use std::sync::{Arc, OnceLock};

use tenfold_base::security::Security;
use tenfold_base::{Error, Result, ensure, proto};
use tenfold_ckks::{Ciphertext, Complex, encode, encode_complex, integer_sum};
use tenfold_rlwe::{self as rlwe, Bridge, Evaluator, Params, Wide};

use crate::Cost;
use crate::linear::fold_steps;
use fourier::Transform;
pub use keys::BootstrapKeys;
pub use plan::{Goal, Plan};
pub use tower::Accuracy;
use tower::Tower;

pub type Recipe = proto::Bootstrapping;

/// A recipe, checked against the chain that it refreshes. It needs no key to describe itself.
pub struct Bootstrapper {
    tower: Tower,
    /// The primes that it reads, and all of them.
    low: Arc<Params>,
    tall: Arc<Params>,
    /// Down and up, by log2 of the period. Their plaintexts are made on first use.
    transforms: Vec<OnceLock<[Transform; 2]>>,
}

impl Bootstrapper {
    /// The recipe may come from anyone. Every key of the main secret lies on some of the primes of
    /// `tall`, so that one modulus is what must be secure.
    pub fn new(params: &Params, recipe: Recipe) -> Result<Self> {
        let proto::Parameters { primes, special_primes, .. } = params.to_proto();
        let (degree, tower) = (params.degree(), Tower::new(params.degree(), &primes, recipe)?);
        let (floor, special) = (tower.floor(), &tower.recipe.special_primes);
        ensure!(
            special_primes.iter().all(|prime| special.contains(prime)),
            Security,
            "some special primes are not among bootstrapping's, so their keys are not known to be \
             secure together. If these parameters came from someone else, do not use them."
        );
        let tall = Params::new(degree, &tower.primes, special, Security::Bits128)?;
        let low = Params::new(degree, &primes[..floor], &special[..floor], Security::Bits128)?;
        Bridge::check(&low)?;
        let transforms = (0..=tower.slots().ilog2()).map(|_| OnceLock::new()).collect();
        Ok(Self { tower, low, tall, transforms })
    }

    pub fn recipe(&self) -> &Recipe {
        &self.tower.recipe
    }

    /// How many limbs it reads.
    pub fn floor(&self) -> usize {
        self.tower.floor()
    }

    /// The whole modulus, in bits.
    pub fn modulus_bits(&self) -> f64 {
        tower::bits(&self.tower.primes) + tower::bits(&self.recipe().special_primes)
    }

    /// As a share of the bound, for any period.
    pub fn accuracy(&self) -> Accuracy {
        self.tower.accuracy()
    }

    pub fn cost(&self, period: usize) -> Cost {
        self.tower.cost(period.max(2))
    }

    /// The memory of the plaintexts for this period.
    pub fn plaintext_bytes(&self, period: usize) -> usize {
        let [down, up] = self.tower.stages(period.max(2));
        stages::plaintext_bytes(&down, &self.low) + stages::plaintext_bytes(&up, &self.tall)
    }

    /// The memory of the ciphertexts that one bootstrap holds at a time.
    pub fn working_bytes(&self) -> usize {
        const POLYNOMIALS: usize = 24;
        POLYNOMIALS * self.tall.extended(self.tall.limbs()).len() * self.tall.degree() * 8
    }

    /// The scale of the result, if it can take values within `bound` at this scale and period.
    pub fn result_scale(&self, scale: f64, bound: f64, period: usize) -> Result<f64> {
        ensure!(
            period <= self.tower.slots() && scale * bound <= self.recipe().input_scale,
            malformed,
            "a value does not fit its bootstrap"
        );
        Ok(self.recipe().output_scale / bound)
    }

    /// The same real values, on the whole chain. They repeat every `period` slots and lie within
    /// `bound`. Larger ones come back too small, and from half the recipe's ratio on they wrap.
    ///
    /// Only the first `size` of each period are kept. The rest are padding, whose noise would grow
    /// without end in an iteration that is steep at zero. A mask would cost a level, so they are
    /// moved to the sine's crest, where it is flat, and its height is then taken from them.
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
                let basis = self.tall.basis(ciphertext.limbs());
                let plain = encode(&slots, period, amount, basis)?.evaluate_short(basis);
                ciphertext.add_plain(&plain, &self.tall);
            }
            Ok::<_, Error>(())
        };
        let (scale, period) = (self.result_scale(input.scale, bound, period)?, period.max(2));
        let [low, tall] = [(&self.low, &keys.low), (&self.tall, &keys.tall)]
            .map(|(params, keys)| Evaluator { params, keys });
        let [down, up] = self.transforms[period.ilog2() as usize]
            .get_or_init(|| self.tower.stages(period).map(Transform::new));
        let columns = self.tall.degree() / 2;

        // A whole factor brings any scale near the planned one, and the first weights do the rest.
        let factor = self.recipe().input_scale / (input.scale * bound);
        let scaled = integer_sum(&[(&input.inner, factor.floor())], self.low.basis(self.floor()))?;
        let real = low.rotate_and_add(Wide::of(&scaled, self.floor()), columns)?;
        let (lowest, drop) = down.apply(real.lower(0, low.params), factor / factor.floor(), low)?;
        let raised = keys.bridge.raise(&lowest.lower(drop, low.params), low.params, tall.params);

        // Summing the repeats clears the coefficients outside the period's subring.
        let subring = fold_steps(columns, period)
            .try_fold(raised, |sum, step| tall.rotate_and_add(sum, step))?;
        let (slots, drop) = up.apply(subring.lower(0, tall.params), 1.0, tall)?;
        let mut real = tall.rotate_and_add(slots, columns)?.lower(drop, tall.params);

        let sine = &self.tower.sine;
        let (crest, height) = sine.crest();
        add_to_padding(&mut real, crest)?;
        let angles = self.times_unit(&Wide::of(&real, real.limbs()), 1.0)?.lower(0, tall.params);
        let turned = self.times_unit(&sine.evaluate(angles, tall)?, -sine.sign())?;
        let mut inner = tall.rotate_and_add(turned, columns)?.lower(sine.step(), tall.params);
        add_to_padding(&mut inner, -height * self.recipe().output_scale)?;
        Ok(Ciphertext { inner, scale })
    }

    /// Multiplies by `sign * X^(N/2)`, which is exact. Its slots are `i` and `-i` in turn; the sine
    /// is odd, so the signs of one such product cancel those of the next.
    fn times_unit(&self, wide: &Wide, sign: f64) -> Result<Wide<'static>> {
        let basis = wide.basis(&self.tall);
        let unit = encode_complex(&[Complex::I, -Complex::I], sign, basis)?.evaluate_short(basis);
        Ok(Wide::sum_products(&[(&unit, wide)], &self.tall))
    }
}
