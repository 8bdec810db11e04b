//! The search for bootstrapping's parameters: from the precision wanted to the cheapest secure
//! recipe.

use std::f64::consts::TAU;

use tenfold_base::security::{Security, bootstrap_degree, check_sparse};
use tenfold_ckks::noise::{self, bits};
use tenfold_ring::prime_below;

use super::Recipe;
use super::circuit::{Circuit, MULTIPLE_VARIANCE, SCALE_ERROR};
use super::eval_mod::{CORRECTIONS, EvalMod, MAX_MULTIPLE};
use super::stages::{self, Stage};

/// The fast kernels take primes below `2^50`.
const PRIME_BITS: f64 = 50.0;
/// Below this, primes with an NTT are too sparse to be near the size asked for.
const LEAST_PRIME_BITS: f64 = 28.0;
/// The least message ratio. A value beyond its bound still comes back beyond it, and so can be
/// detected, up to half this many times the bound.
const LEAST_RATIO: f64 = 32.0;
/// Shares of the error: the gap between the sine and a straight line, all of EvalMod, and each of
/// the three sources in the two DFTs.
const BEND_SHARE: f64 = 0.2;
const EVAL_MOD_SHARE: f64 = 0.9;
const LINEAR_SHARE: f64 = 0.125;
const TO_COEFFS_BITS: u32 = 5;
/// The special modulus exceeds a digit by this many bits, so that a baby step adds no more noise
/// than a rounding.
const SPARE_BITS: f64 = 3.0;

pub struct Goal<'a> {
    /// The longest period.
    pub slots: usize,
    /// The largest error as a share of the bound, with noise counted at this many deviations.
    pub error: f64,
    pub deviations: f64,
    /// Scale times bound, as in the recipe.
    pub input_scale: f64,
    pub output_scale: f64,
    /// The primes that the computation uses up between bootstraps, lowest first.
    pub levels: &'a [u64],
}

pub struct Plan {
    /// The primes that a bootstrap reads, then those of the levels.
    pub chain: Vec<u64>,
    pub recipe: Recipe,
}

/// A recipe with sizes in bits in place of its primes: those below the computation's levels, those
/// above them, and the special ones.
struct Draft {
    recipe: Recipe,
    bottom: Vec<f64>,
    upper: Vec<f64>,
    special: Vec<f64>,
}

/// Divides `total` bits among `count` primes. Sizes are whole, because a seed is expanded by
/// rejection sampling, which wastes least just below a power of two.
fn spread(total: f64, count: usize) -> Vec<f64> {
    vec![(total / count as f64).ceil().clamp(LEAST_PRIME_BITS, PRIME_BITS); count]
}

fn primes_for(total: f64) -> usize {
    (total / PRIME_BITS).ceil().max(1.0) as usize
}

fn nominal(sizes: &[f64]) -> Vec<u64> {
    sizes.iter().map(|size| size.exp2() as u64).collect()
}

/// The bits of all the weights' scales, for this deviation of the result's relative error.
fn weight_bits(stages: &[Stage], deviation: f64) -> f64 {
    let scale = |stage: &Stage| (stage.weight_variance() * stages.len() as f64).sqrt() / deviation;
    stages.iter().map(|stage| scale(stage).log2()).sum()
}

impl Draft {
    /// `take` turns sizes into primes. The largest go to the special primes.
    fn circuit(
        &self,
        levels: &[u64],
        mut take: impl FnMut(&[f64]) -> Option<Vec<u64>>,
    ) -> Option<Circuit> {
        let (special_primes, primes) = (take(&self.special)?, take(&self.upper)?);
        let chain = [&take(&self.bottom)?, levels].concat();
        let recipe = Recipe { primes, special_primes, ..self.recipe.clone() };
        Circuit::new(bootstrap_degree(), &chain, recipe).ok()
    }
}

impl Goal<'_> {
    /// None if no secure modulus has the room, or doubles lack the precision.
    pub fn plan(&self) -> Option<Plan> {
        let degree = bootstrap_degree();
        if self.error < SCALE_ERROR * LEAST_RATIO / BEND_SHARE || bits(self.levels) > limit() {
            return None;
        }
        let mut drafts = Vec::new();
        for (recipe, eval_mod) in self.eval_mods() {
            for (to_slots_bits, digits) in
                (3..=5).flat_map(|bits| (2..=8).map(move |digits| (bits, digits)))
            {
                let draft =
                    self.draft(Recipe { to_slots_bits, ..recipe.clone() }, &eval_mod, digits);
                let circuit = draft.circuit(self.levels, |sizes| Some(nominal(sizes)));
                let cost =
                    circuit.filter(is_secure).map(|circuit| circuit.cost(circuit.slots()).total());
                drafts.extend(cost.map(|cost| (cost, draft)));
            }
        }
        drafts.sort_by_key(|draft| draft.0);
        let mut circuits = drafts.iter().filter_map(|(_, draft)| {
            let mut taken = self.levels.to_vec();
            draft.circuit(self.levels, |sizes| {
                let start = taken.len();
                for limit in nominal(sizes) {
                    taken.push(prime_below(limit, degree, &taken)?);
                }
                Some(taken[start..].to_vec())
            })
        });
        let circuit =
            circuits.find(|circuit| circuit.accuracy().error(self.deviations) <= self.error)?;
        let chain = circuit.primes[..circuit.input_limbs() + self.levels.len()].to_vec();
        Some(Plan { chain, recipe: circuit.recipe })
    }

    /// For each shape of EvalMod that is precise enough, the smallest primes on which it is.
    fn eval_mods(&self) -> Vec<(Recipe, Vec<f64>)> {
        let mut found = Vec::new();
        let shapes = (4..=6)
            .flat_map(|series| (0..CORRECTIONS.len() as u32).map(move |more| (series, more)));
        for (series_levels, corrections) in shapes {
            let sizes = (40..=100).step_by(2).map(f64::from);
            let mut candidates =
                sizes.flat_map(|size| (1..=8).map(move |squarings| (size, squarings)));
            found.extend(candidates.find_map(|(size, squarings)| {
                let recipe = Recipe {
                    slots: self.slots.max(2) as u32,
                    to_coeffs_bits: TO_COEFFS_BITS,
                    level_limbs: primes_for(size) as u32,
                    series_levels,
                    squarings,
                    corrections,
                    ratio: self.ratio(corrections),
                    input_scale: self.input_scale.max(self.quiet_scale()),
                    output_scale: self.output_scale,
                    ..Recipe::default()
                };
                let sizes = spread(size, primes_for(size))
                    .repeat((series_levels + squarings + corrections) as usize);
                let accuracy =
                    EvalMod::new(&recipe, &nominal(&sizes), 1).accuracy(bootstrap_degree());
                let fits = accuracy.error(self.deviations) <= EVAL_MOD_SHARE * self.error
                    && accuracy.drift <= 2.0 * BEND_SHARE * self.error;
                fits.then_some((recipe, sizes))
            }));
        }
        found
    }

    /// The least message ratio at which the first term of the sine's series that the corrections
    /// leave is within its share of the error.
    fn ratio(&self, corrections: u32) -> f64 {
        let power = 2 * corrections as i32 + 3;
        let weights = CORRECTIONS[corrections as usize].iter().zip(0..);
        let term: f64 =
            weights.map(|(weight, doublings)| weight * 2f64.powi(doublings * power)).sum();
        let term = (1..=power).fold(term.abs(), |term, factor| term / f64::from(factor));
        let angle = (BEND_SHARE * self.error / term).powf(f64::from(power - 1).recip());
        (TAU / angle).max(LEAST_RATIO)
    }

    fn linear_deviation(&self) -> f64 {
        LINEAR_SHARE * self.error / self.deviations
    }

    /// The scale at which the noise of SlotsToCoeffs is well within a linear source's share.
    fn quiet_scale(&self) -> f64 {
        let degree = bootstrap_degree();
        let stages = stages::shapes(self.slots.max(2), TO_COEFFS_BITS, false);
        let variance = stages::added_variance(&stages, degree, noise::rounding(degree));
        (variance * degree as f64).sqrt() / self.linear_deviation()
    }

    fn draft(&self, mut recipe: Recipe, eval_mod: &[f64], digits: usize) -> Draft {
        let (degree, slots, deviation) =
            (bootstrap_degree(), recipe.slots as usize, self.linear_deviation());
        let (to_coeffs, to_slots) = (
            stages::shapes(slots, TO_COEFFS_BITS, false),
            stages::shapes(slots, recipe.to_slots_bits, true),
        );
        let switching =
            noise::switching(degree, &[1], 1, &[1]) * digits as f64 / 4f64.powf(SPARE_BITS);
        let noise =
            (noise::rounding(degree) + stages::added_variance(&to_slots, degree, switching)).sqrt();
        let first = spread((recipe.ratio * noise / deviation).log2(), 1)[0];

        let to_coeffs_bits = weight_bits(&to_coeffs, deviation)
            + (2.0 * recipe.input_scale * recipe.ratio).log2()
            - first;
        // Guards and results use the bottom primes as levels, so those are all as large as can be.
        let bottom = [vec![first], vec![PRIME_BITS; primes_for(to_coeffs_bits)]].concat();
        let eval_mod_scale: f64 = eval_mod[..recipe.level_limbs as usize].iter().sum();
        let to_slots_bits =
            weight_bits(&to_slots, deviation / (MULTIPLE_VARIANCE.sqrt() * recipe.ratio))
                + (MAX_MULTIPLE * degree as f64 / 2.0).log2()
                + first
                - eval_mod_scale;
        let upper = [eval_mod, &spread(to_slots_bits, primes_for(to_slots_bits))].concat();

        let levels = self.levels.iter().map(|&prime| bits(&[prime]));
        let all = Vec::from_iter(bottom.iter().copied().chain(levels).chain(upper.iter().copied()));
        let width = all.len().div_ceil(digits);
        let widest =
            all.chunks(width).map(|digit| digit.iter().sum()).fold(0.0, f64::max) + SPARE_BITS;
        let count = primes_for(widest).max(bottom.len());
        // As large as the limit allows, since the computation's own keys use some of them.
        let room = limit() - all.iter().sum::<f64>() - 0.1;
        let special = spread((room - room % count as f64).max(widest), count);
        (recipe.input_limbs, recipe.digit_width) = (bottom.len() as u32, width as u32);
        Draft { recipe, bottom, upper, special }
    }
}

fn limit() -> f64 {
    let row = Security::Bits128.limits().find(|row| row.0 == bootstrap_degree());
    row.map_or(0.0, |row| row.1.into())
}

fn is_secure(circuit: &Circuit) -> bool {
    let special = &circuit.recipe.special_primes;
    let sparse = special[..circuit.input_limbs()].iter().chain(&circuit.primes[..1]).copied();
    bits(&circuit.primes) + bits(special) <= limit()
        && check_sparse(bootstrap_degree(), sparse).is_ok()
}
