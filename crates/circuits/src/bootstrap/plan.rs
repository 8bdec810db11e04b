//! The search for bootstrapping's parameters: from the precision wanted to the cheapest secure
//! recipe.

use std::f64::consts::TAU;

use tenfold_base::security::{Security, check_sparse};
use tenfold_ckks::noise::{self, bits};
use tenfold_ring::prime_below;

use super::Recipe;
use super::circuit::{Accuracy, Circuit, MULTIPLE_VARIANCE, SCALE_ERROR, SPARE_BITS};
use super::eval_mod::{CORRECTIONS, EvalMod, MAX_MULTIPLE};
use super::stages::{self, Stage};

/// The fast kernels take primes below `2^50`.
const PRIME_BITS: f64 = 50.0;
/// Below this, primes with an NTT are too sparse to be near the size asked for.
const LEAST_PRIME_BITS: f64 = 27.0;
/// The least message ratio. A value beyond its bound still comes back beyond it, and so can be
/// detected, up to half this many times the bound.
const LEAST_RATIO: f64 = 32.0;
/// In a functional bootstrap, the bound is half a turn.
const FUNCTIONAL_RATIO: f64 = 2.0;
/// The share of the error for the gap between the sine and a straight line.
const BEND_SHARE: f64 = 0.2;
/// Shares of the error, whose squares add up to under one: all of EvalMod, the weights of each DFT,
/// and the roundings of each. A bit of precision costs a bit in each of their levels.
const EVAL_MOD_SHARE: f64 = 0.75;
const WEIGHT_SHARE: f64 = 0.33;
const ROUNDING_SHARE: f64 = 0.2;
/// What a limb of a key costs, in the units of one bootstrap's cost: to hold, and also to send, as
/// each of a model's clients must.
const HELD_KEY_COST: usize = 3;
const SENT_KEY_COST: usize = 8;

pub struct Goal<'a> {
    pub degree: usize,
    pub functional: bool,
    /// The shortest period and the longest.
    pub least_slots: usize,
    pub slots: usize,
    /// The largest error as a share of the bound, with noise counted at this many deviations.
    pub error: f64,
    pub deviations: f64,
    /// How many times less the variance of EvalMod's noise counts. It differs among the repeats of a
    /// slot, which are averaged; and unlike other noise, it also takes an exponential off the circle.
    pub repeats: f64,
    /// As in the recipe.
    pub input_scale: f64,
    pub output_scale: f64,
    /// The least bits of the primes that it reads.
    pub input_bits: f64,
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
#[derive(Clone)]
struct Draft {
    recipe: Recipe,
    bottom: Vec<f64>,
    upper: Vec<f64>,
    special: Vec<f64>,
}

/// Divides `total` bits among as few primes as will do. Sizes are whole, because a seed is expanded
/// by rejection sampling, which wastes least just below a power of two.
fn spread(total: f64) -> Vec<f64> {
    let (total, count) = (total.ceil(), (total / PRIME_BITS).ceil().max(1.0));
    let each = |index| ((total + f64::from(index)) / count).floor().max(LEAST_PRIME_BITS);
    (0..count as u32).map(each).collect()
}

fn depth(recipe: &Recipe) -> usize {
    (recipe.series_levels + recipe.squarings + recipe.corrections) as usize
}

fn nominal(sizes: &[f64]) -> Vec<u64> {
    sizes.iter().map(|size| size.exp2() as u64).collect()
}

/// The bits of all the weights' scales, for this deviation of the result's relative error.
fn weight_bits(stages: &[Stage], deviation: f64) -> f64 {
    let scale = |stage: &Stage| (stage.weight_variance() * stages.len() as f64).sqrt() / deviation;
    stages.iter().map(|stage| scale(stage).log2()).sum()
}

impl Goal<'_> {
    /// None if no secure modulus has the room, or doubles lack the precision.
    pub fn plan(&self) -> Option<Plan> {
        if self.error < SCALE_ERROR * LEAST_RATIO / BEND_SHARE || bits(self.levels) > self.limit() {
            return None;
        }
        let mut drafts = Vec::new();
        for (recipe, eval_mod) in self.eval_mods() {
            for (to_coeffs_bits, to_slots_bits) in [(4, 3), (4, 4), (4, 5), (5, 3), (5, 4), (5, 5)]
            {
                let recipe = Recipe { to_coeffs_bits, to_slots_bits, ..recipe.clone() };
                for draft in
                    self.drafts(recipe, &eval_mod).iter().flat_map(|own| self.with_digits(own))
                {
                    let circuit = self.circuit(&draft, |sizes| Some(nominal(sizes)));
                    let circuit = circuit.filter(|circuit| self.is_secure(circuit));
                    drafts.extend(circuit.map(|circuit| (price(&circuit), draft)));
                }
            }
        }
        drafts.sort_by_key(|draft| draft.0);
        let mut circuits = drafts.iter().filter_map(|(_, draft)| {
            let mut taken = self.levels.to_vec();
            self.circuit(draft, |sizes| {
                let start = taken.len();
                for limit in nominal(sizes) {
                    taken.push(prime_below(limit, self.degree, &taken)?);
                }
                Some(taken[start..].to_vec())
            })
        });
        let circuit = circuits.find(|circuit| {
            self.is_secure(circuit)
                && circuit.accuracy(self.repeats).error(self.deviations) <= self.error
        })?;
        let chain = circuit.primes[..circuit.input_limbs() + self.levels.len()].to_vec();
        Some(Plan { chain, recipe: circuit.recipe })
    }

    /// `take` turns sizes into primes. The largest go to the special primes.
    fn circuit(
        &self,
        draft: &Draft,
        mut take: impl FnMut(&[f64]) -> Option<Vec<u64>>,
    ) -> Option<Circuit> {
        let (special_primes, primes) = (take(&draft.special)?, take(&draft.upper)?);
        let chain = [&take(&draft.bottom)?, self.levels].concat();
        let recipe = Recipe { primes, special_primes, ..draft.recipe.clone() };
        Circuit::new(self.degree, &chain, recipe).ok()
    }

    /// For each shape of EvalMod that is precise enough, the smallest primes on which it is.
    fn eval_mods(&self) -> Vec<(Recipe, Vec<f64>)> {
        let corrections = if self.functional { 1 } else { CORRECTIONS.len() as u32 };
        let shapes = (4..=6).flat_map(|series| (0..corrections).map(move |more| (series, more)));
        let shaped = |(series_levels, corrections): (u32, u32)| {
            let with_squarings = |squarings| Recipe {
                functional: self.functional,
                least_slots: self.least_slots.max(2) as u32,
                slots: self.slots.max(2) as u32,
                level_limbs: 1,
                series_levels,
                squarings,
                corrections,
                ratio: self.ratio(corrections),
                output_scale: self.output_scale,
                baby_steps: 8,
                ..Recipe::default()
            };
            // The drift depends on the shape alone. That of the exponential is like more noise.
            let drift = if self.functional { BEND_SHARE / 2.0 } else { 2.0 * BEND_SHARE };
            let recipe = (1..=8).map(with_squarings).find(|recipe| {
                self.accuracy(recipe, &vec![PRIME_BITS; depth(recipe)]).drift <= drift * self.error
            })?;
            (1..=2).find_map(|level_limbs| self.smallest(Recipe { level_limbs, ..recipe.clone() }))
        };
        shapes.filter_map(shaped).collect()
    }

    fn accuracy(&self, recipe: &Recipe, sizes: &[f64]) -> Accuracy {
        EvalMod::new(recipe, &nominal(sizes), 1).accuracy(self.degree)
    }

    /// The levels need unequal primes: noise in `T(2)` is amplified most, and that of each squaring
    /// half as much as the one before. So this starts from equal ones, and takes away whichever bit
    /// adds the least noise, for as long as it may.
    fn smallest(&self, recipe: Recipe) -> Option<(Recipe, Vec<f64>)> {
        let (deviations, allowed) =
            (self.deviations / self.repeats.sqrt(), EVAL_MOD_SHARE * self.error);
        let error = |sizes: &[f64]| self.accuracy(&recipe, sizes).error(deviations);
        let count = depth(&recipe) * recipe.level_limbs as usize;
        let equal =
            (LEAST_PRIME_BITS as u32..=PRIME_BITS as u32).map(|size| vec![size.into(); count]);
        let mut equal = Vec::from_iter(equal);
        // One bit more leaves room to move bits from level to level.
        let least = equal.partition_point(|sizes| error(sizes) > allowed);
        let mut sizes = equal.drain(least..).take(2).next_back()?;
        loop {
            let smaller = (0..count).filter(|&at| sizes[at] > LEAST_PRIME_BITS).map(|at| {
                let mut sizes = sizes.clone();
                sizes[at] -= 1.0;
                (error(&sizes), sizes)
            });
            match smaller.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((error, smaller)) if error <= allowed => sizes = smaller,
                _ => return Some((recipe, sizes)),
            }
        }
    }

    /// The least message ratio at which the first term of the sine's series that the corrections
    /// leave is within its share of the error.
    fn ratio(&self, corrections: u32) -> f64 {
        if self.functional {
            return FUNCTIONAL_RATIO;
        }
        let power = 2 * corrections as i32 + 3;
        let weights = CORRECTIONS[corrections as usize].iter().zip(0..);
        let term: f64 =
            weights.map(|(weight, doublings)| weight * 2f64.powi(doublings * power)).sum();
        let term = (1..=power).fold(term.abs(), |term, factor| term / f64::from(factor));
        let angle = (BEND_SHARE * self.error / term).powf(f64::from(power - 1).recip());
        (TAU / angle).max(LEAST_RATIO)
    }

    /// All but the special primes. A larger first prime costs CoeffsToSlots as many bits, and may
    /// save a limb.
    fn drafts(&self, mut recipe: Recipe, eval_mod: &[f64]) -> Vec<Draft> {
        let (degree, slots) = (self.degree, recipe.slots as usize);
        let [weights, rounding] =
            [WEIGHT_SHARE, ROUNDING_SHARE].map(|share| share * self.error / self.deviations);
        let to_coeffs = stages::shapes(slots, &recipe, false);
        let to_slots = stages::shapes(slots, &recipe, true);
        // Two digits may be as large as they are allowed to be.
        let switching = 2.0 * noise::digit(degree) / 4f64.powf(SPARE_BITS);
        let added = |stages| stages::added_variance(stages, degree, switching);
        let quiet_scale = (added(&to_coeffs) * slots as f64).sqrt() / rounding;
        recipe.input_scale = self.input_scale.max(quiet_scale);
        let noise = (noise::rounding(degree) + added(&to_slots)).sqrt();
        let first = spread((recipe.ratio * noise / rounding).log2())[0];

        let input_bits =
            weight_bits(&to_coeffs, weights) + (2.0 * recipe.input_scale * recipe.ratio).log2();
        let input_bits = input_bits.max(self.input_bits);
        let eval_mod_scale: f64 = eval_mod.iter().rev().take(recipe.level_limbs as usize).sum();
        let to_slots_bits =
            weight_bits(&to_slots, weights / (MULTIPLE_VARIANCE.sqrt() * recipe.ratio))
                + (MAX_MULTIPLE * degree as f64 / 2.0).log2()
                - eval_mod_scale;
        let with_first = |first: f64| {
            let bottom = [vec![first], spread(input_bits - first)].concat();
            let recipe = Recipe { input_limbs: bottom.len() as u32, ..recipe.clone() };
            let upper = [eval_mod, &spread(to_slots_bits + first)].concat();
            Draft { recipe, bottom, upper, special: Vec::new() }
        };
        let larger = (input_bits % PRIME_BITS).ceil();
        let firsts = [Some(first), (larger > first && input_bits > PRIME_BITS).then_some(larger)];
        firsts.into_iter().flatten().map(with_first).collect()
    }

    /// The draft with digits of each width, and the special primes that those need.
    fn with_digits(&self, draft: &Draft) -> Vec<Draft> {
        let levels = self.levels.iter().map(|&prime| bits(&[prime]));
        let all = [draft.bottom.clone(), levels.collect(), draft.upper.clone()].concat();
        let room = (self.limit() - all.iter().sum::<f64>()).floor();
        let mut drafts = Vec::new();
        for width in 1..=all.len().div_ceil(2) {
            let digits = all.chunks(width).map(|digit| digit.iter().sum());
            let widest = digits.fold(0.0, f64::max) + SPARE_BITS;
            // As large as the limit allows, since the computation's own keys use some of them.
            let special = spread(room.min(spread(widest).len() as f64 * PRIME_BITS));
            for baby_steps in [4, 6, 8, 16].into_iter().filter(|_| widest <= room) {
                let recipe =
                    Recipe { digit_width: width as u32, baby_steps, ..draft.recipe.clone() };
                drafts.push(Draft { recipe, special: special.clone(), ..draft.clone() });
            }
        }
        drafts
    }

    fn limit(&self) -> f64 {
        let row = Security::Bits128.limits().find(|row| row.0 == self.degree);
        row.map_or(0.0, |row| row.1.into())
    }

    fn is_secure(&self, circuit: &Circuit) -> bool {
        let sparse = circuit.sparse_special().iter().chain(&circuit.primes[..1]).copied();
        bits(&circuit.primes) + bits(&circuit.recipe.special_primes) <= self.limit()
            && check_sparse(self.degree, sparse).is_ok()
    }
}

/// The keys, and one bootstrap. A compiled model also has shorter periods, as short as the least.
fn price(circuit: &Circuit) -> usize {
    let sides = circuit.rotations().into_iter().zip(circuit.switching());
    let keys =
        sides.map(|(steps, own)| steps.values().map(|&limbs| own.key_limbs(limbs)).sum::<usize>());
    let key_cost = if circuit.recipe.functional { SENT_KEY_COST } else { HELD_KEY_COST };
    let longest = circuit.slots();
    let shortest =
        circuit.periods().next().filter(|_| circuit.recipe.functional).unwrap_or(longest);
    (circuit.cost(longest, 1) + circuit.cost(shortest, 1)).total() / 2
        + key_cost * keys.sum::<usize>()
}
