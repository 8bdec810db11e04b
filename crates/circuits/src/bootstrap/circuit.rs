//! The bootstrapping circuit as plain numbers: the levels, scales, error and cost that follow from
//! a recipe and its primes. Nothing here needs a key or an NTT table, so candidates are cheap to
//! compare.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use tenfold_base::security::SPARSE_WEIGHT;
use tenfold_base::{Result, ensure};
use tenfold_ckks::noise;

use super::Recipe;
use super::eval_mod::{CORRECTIONS, EvalMod, MAX_MULTIPLE};
use super::stages::{self, Stage};
use crate::linear::fold_steps;
use crate::{Cost, Switching};

/// The variance of the multiples of the first prime that ModRaise adds.
pub(super) const MULTIPLE_VARIANCE: f64 = (SPARSE_WEIGHT + 1) as f64 / 12.0;
/// Scales are doubles. Their rounding error is multiplied by the multiple of the first prime.
pub(super) const SCALE_ERROR: f64 = MAX_MULTIPLE / (1u64 << 50) as f64;
/// The special modulus exceeds a digit by this many bits, so that a baby step adds no more noise
/// than a rounding.
pub(super) const SPARE_BITS: f64 = 3.0;
/// Far above any useful recipe's. They bound the keys and the work that a file can ask for.
const MAX_PRIMES: usize = 64;
const MAX_SWITCHING_LIMBS: usize = 400;
const MAX_TRANSFORM_PRIMES: usize = 8;

/// The error of one bootstrap, as a share of the bound.
#[derive(Clone, Copy, Debug)]
pub struct Accuracy {
    /// A bound on the error that does not depend on keys or randomness. Most of it is the gap
    /// between the sine and a straight line, which falls at least as the cube of the value.
    pub drift: f64,
    /// The standard deviation of the rest, in one slot.
    pub deviation: f64,
}

impl Accuracy {
    pub fn error(self, deviations: f64) -> f64 {
        self.drift + deviations * self.deviation
    }
}

pub(super) struct Circuit {
    pub recipe: Recipe,
    degree: usize,
    /// The primes of the chain, then those of EvalMod, then those of CoeffsToSlots.
    pub primes: Vec<u64>,
    /// The limbs at which EvalMod begins.
    pub eval_mod_limbs: usize,
    pub eval_mod: EvalMod,
}

impl Circuit {
    pub fn new(degree: usize, chain: &[u64], recipe: Recipe) -> Result<Self> {
        let (primes, special) = ([chain, &recipe.primes].concat(), recipe.special_primes.len());
        let within = |value: u32, range: RangeInclusive<usize>| range.contains(&(value as usize));
        let sized = primes.len().max(special) <= MAX_PRIMES
            && recipe.slots.is_power_of_two()
            && within(recipe.slots, 2..=degree / 2)
            && within(recipe.least_slots, 0..=recipe.slots as usize)
            && recipe.least_slots.count_ones() <= 1
            && special > 0
            && within(recipe.input_limbs, 2..=chain.len())
            && within(recipe.baby_steps, 0..=16)
            && (!recipe.functional || recipe.corrections == 0)
            && within(recipe.digit_width, 1..=primes.len())
            && within(recipe.to_coeffs_bits, 2..=5)
            && within(recipe.to_slots_bits, 2..=5)
            && within(recipe.level_limbs, 1..=2)
            && within(recipe.series_levels, 2..=6)
            && within(recipe.squarings, 1..=10)
            && within(recipe.corrections, 0..=CORRECTIONS.len() - 1)
            && [recipe.ratio, recipe.input_scale, recipe.output_scale]
                .iter()
                .all(|value| (1.0..2f64.powi(200)).contains(value));
        ensure!(sized, malformed, "bootstrapping's settings are out of range");
        let levels = recipe.series_levels + recipe.squarings + recipe.corrections;
        let eval_mod_limbs = chain.len() + (levels * recipe.level_limbs) as usize;
        let digits = primes.len().div_ceil(recipe.digit_width as usize);
        ensure!(
            (eval_mod_limbs + 1..=eval_mod_limbs + MAX_TRANSFORM_PRIMES).contains(&primes.len())
                && digits * (primes.len() + special) <= MAX_SWITCHING_LIMBS,
            malformed,
            "bootstrapping's levels do not fit its primes"
        );
        let eval_mod = EvalMod::new(&recipe, &primes[chain.len()..eval_mod_limbs], chain.len());
        Ok(Self { recipe, degree, primes, eval_mod_limbs, eval_mod })
    }

    pub fn input_limbs(&self) -> usize {
        self.recipe.input_limbs as usize
    }

    pub fn slots(&self) -> usize {
        self.recipe.slots as usize
    }

    /// Whether the recipe is of format version 1.
    pub fn is_first_version(&self) -> bool {
        self.recipe.baby_steps == 0
    }

    /// The periods that it has keys for.
    pub fn periods(&self) -> impl Iterator<Item = usize> + use<> {
        (self.recipe.least_slots.max(2).ilog2()..=self.slots().ilog2()).map(|bits| 1 << bits)
    }

    /// The shape of key switching before ModRaise, and after it.
    pub fn switching(&self) -> [Switching; 2] {
        let (width, special) = (self.recipe.digit_width as usize, self.recipe.special_primes.len());
        let low = self.input_limbs().min(special);
        [Switching { width: low, special: low }, Switching { width, special }]
    }

    /// The special primes of the key under the sparse secret: enough to hide one digit's noise.
    pub fn sparse_special(&self) -> &[u64] {
        let special = &self.recipe.special_primes[..self.switching()[0].special];
        let wanted = noise::bits(&self.primes[..1]) + SPARE_BITS;
        let enough = (1..special.len()).find(|&count| noise::bits(&special[..count]) >= wanted);
        &special[..enough.filter(|_| !self.is_first_version()).unwrap_or(special.len())]
    }

    /// The steps that need a key before ModRaise and after it, with the limbs of each key.
    pub fn rotations(&self) -> [BTreeMap<usize, usize>; 2] {
        let (columns, tops) = (self.degree / 2, [self.input_limbs(), self.primes.len()]);
        let least = self.recipe.least_slots.max(2) as usize;
        let trace = fold_steps(columns, least).map(|step| (step, tops[1]));
        let mut steps = [BTreeMap::from([(columns, tops[0])]), trace.collect()];
        for period in self.periods() {
            for (side, stages) in self.stages(period).into_iter().enumerate() {
                let last = stages.last().map(|stage| (columns, stage.limbs));
                let own = stages
                    .iter()
                    .flat_map(|stage| stage.rotations(columns).map(|step| (step, stage.limbs)));
                for (step, limbs) in own.chain(last) {
                    let most = steps[side].entry(step).or_default();
                    *most = if self.is_first_version() { tops[side] } else { limbs.max(*most) };
                }
            }
        }
        steps
    }

    /// The size of the coefficient that holds a value at the bound.
    fn message_scale(&self) -> f64 {
        self.primes[0] as f64 / self.recipe.ratio
    }

    /// The stages of SlotsToCoeffs, and those of CoeffsToSlots.
    pub fn stages(&self, period: usize) -> [Vec<Stage>; 2] {
        let (recipe, primes) = (&self.recipe, &self.primes);
        let mut to_coeffs = stages::shapes(period, recipe, false);
        // Adding the conjugate has doubled the input.
        let factor = self.message_scale() / (2.0 * recipe.input_scale);
        stages::assign(&mut to_coeffs, factor, &primes[1..self.input_limbs()], self.input_limbs());
        let mut to_slots = stages::shapes(period, recipe, true);
        // The trace, the DFT and adding the conjugate together multiply by the degree.
        let factor = 2.0 * self.eval_mod.input_scale()
            / (MAX_MULTIPLE * primes[0] as f64 * self.degree as f64);
        stages::assign(&mut to_slots, factor, &primes[self.eval_mod_limbs..], primes.len());
        [to_coeffs, to_slots]
    }

    /// The error at the longest period, with the variance of EvalMod's noise divided by `repeats`. A
    /// shorter period has fewer and smaller stages on the same primes, so it does no worse.
    pub fn accuracy(&self, repeats: f64) -> Accuracy {
        let (recipe, degree, limbs) = (&self.recipe, self.degree, self.input_limbs());
        let (special, [to_coeffs, to_slots]) = (&recipe.special_primes, self.stages(self.slots()));
        let [low, high] = self.switching();
        let low =
            noise::switching(degree, &self.primes[..limbs], low.width, &special[..low.special]);
        let high = noise::switching(degree, &self.primes, high.width, special);
        // The trace clears the noise that lies outside the period's subring.
        let in_slots = stages::added_variance(&to_coeffs, degree, low) * self.slots() as f64;
        let in_coefficients = noise::rounding(degree)
            + noise::switching(degree, &self.primes[..1], 1, self.sparse_special())
            + stages::added_variance(&to_slots, degree, high);
        let eval_mod = self.eval_mod.accuracy(degree);
        // The rounding of weights meets both ciphertexts of a pair.
        let signals = if self.is_first_version() { 1.0 } else { 2.0 };
        let variance = eval_mod.deviation.powi(2) / repeats
            + in_slots / recipe.input_scale.powi(2)
            + stages::weight_variance(&to_coeffs) * signals / 2.0
            + in_coefficients / self.message_scale().powi(2)
            + stages::weight_variance(&to_slots) * MULTIPLE_VARIANCE * recipe.ratio.powi(2);
        Accuracy { drift: eval_mod.drift + SCALE_ERROR * recipe.ratio, deviation: variance.sqrt() }
    }

    /// How many ciphertexts one bootstrap takes.
    pub fn together(&self) -> usize {
        if self.is_first_version() { 1 } else { 2 }
    }

    /// The cost of bootstrapping so many ciphertexts.
    pub fn cost(&self, period: usize, count: usize) -> Cost {
        let ([low, high], [to_coeffs, to_slots]) = (self.switching(), self.stages(period));
        let shared = count.div_ceil(self.together());
        let stages =
            to_coeffs.iter().map(|own| (own, low)).chain(to_slots.iter().map(|own| (own, high)));
        let transforms = stages.map(|(stage, switching)| {
            stage.cost(switching) * if stage.stride == 1 { count } else { shared }
        });
        // ModRaise and the trace; then the conjugations.
        let switches = shared * ((self.degree / 2 / period).ilog2() as usize + 1) + count;
        let rest =
            self.eval_mod.circuit.cost(high) * count + high.whole(self.primes.len()) * switches;
        transforms.fold(rest, |sum, cost| sum + cost)
    }
}
