//! EvalMod: reduction modulo 1 of a number that is near an integer, approximated by a sine.
//!
//! A Chebyshev series gives `exp(i a / 2^r)`, and `r` squarings give `exp(i a)`, as in
//! ePrint 2018/153 but with the Chebyshev basis of Chen, Chillotti and Song (ePrint 2018/1043).
//! Unlike the cosine's double angle, a squaring only doubles noise, wherever the angle lies. Each
//! correction squares once more and cancels a term of the sine's own series, as in
//! `6a = 8 sin a - sin 2a`.
//!
//! In the basis `2 i^k T(k)`, `exp(i w x)` has the real coefficients `J(k, w)`.

use std::f64::consts::TAU;

use tenfold_base::security::SPARSE_WEIGHT;
use tenfold_base::{Error, Result, threads};
use tenfold_ckks::{Complex, encode, noise, quadratic_sum};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy};

use super::Recipe;
use super::circuit::Accuracy;
use crate::series::{Basis, Series, Splitting};
use crate::{Cost, Switching};

/// After ModRaise, no coefficient is more than this many times the first prime. Papers call it `K`.
pub(super) const MAX_MULTIPLE: f64 = (SPARSE_WEIGHT + 1) as f64 / 2.0;
/// The weights of `sin a`, `sin 2a` and `sin 4a` that come nearest `a`, by the corrections made.
pub(super) const CORRECTIONS: [&[f64]; 3] =
    [&[1.0], &[4.0 / 3.0, -1.0 / 6.0], &[64.0 / 45.0, -2.0 / 9.0, 1.0 / 180.0]];
/// Parts of the series below this degree are plain sums of the basis.
const LOW_DEGREES: usize = 4;

/// One level of the circuit: a sum of products of nodes, multiples of nodes and a constant,
/// rescaled.
#[derive(Clone)]
struct Node {
    products: Vec<(usize, usize)>,
    terms: Vec<(usize, f64)>,
    constant: f64,
    /// The level of its result.
    level: usize,
    scale: f64,
}

pub(super) struct EvalMod {
    /// The first is the input, `2 i x / MAX_MULTIPLE`, and each reads only earlier ones.
    nodes: Vec<Node>,
    /// By level: its limbs, and what coming down to it divides a scale by.
    levels: Vec<(usize, f64)>,
    ratio: f64,
    /// The weight of the last square in [`CORRECTIONS`]. It is applied through the scale.
    weight: f64,
}

/// The Bessel function `J`, by the trapezoid rule, which for a periodic integrand is exact to
/// double precision.
fn bessel(order: usize, argument: f64) -> f64 {
    const POINTS: usize = 256;
    let integrand = |k: usize| {
        let angle = |multiple: usize| TAU * (multiple * k % POINTS) as f64 / POINTS as f64;
        (angle(order) - argument * angle(1).sin()).cos()
    };
    (0..POINTS).map(integrand).sum::<f64>() / POINTS as f64
}

impl EvalMod {
    /// `primes` are those that it uses up. They lie above `limbs` others in the chain.
    pub fn new(recipe: &Recipe, primes: &[u64], limbs: usize) -> Self {
        let step = recipe.level_limbs as usize;
        let divisors = primes.chunks(step).map(|level| level.iter().map(|&q| q as f64).product());
        let levels: Vec<(usize, f64)> = (limbs..).step_by(step).zip(divisors).collect();
        let weights = CORRECTIONS[recipe.corrections as usize];
        let (ratio, weight) = (recipe.ratio, weights[weights.len() - 1]);
        let mut eval_mod = Self { nodes: Vec::new(), levels, ratio, weight };

        // Squarings leave no freedom, so the series' scale is worked out from the result's.
        let squarings = (recipe.squarings + recipe.corrections) as usize;
        let mut scales = vec![recipe.output_scale * ratio * weight.abs() / (2.0 * TAU)];
        for level in 0..squarings {
            scales.push((scales[level] * eval_mod.levels[level].1).sqrt());
        }
        let frequency = TAU * MAX_MULTIPLE / f64::from(recipe.squarings).exp2();
        let orders = 0..1 << recipe.series_levels;
        let series = Vec::from_iter(orders.map(|order| bessel(order, frequency)));
        let mut powers = vec![eval_mod.series(&series, squarings, scales[squarings])];
        for level in (0..squarings).rev() {
            let earlier = powers.iter().rev().zip(weights.iter().rev().skip(1));
            let terms = earlier.filter(|_| level == 0).map(|(&power, own)| (power, own / weight));
            let (products, terms) =
                (vec![(powers[powers.len() - 1], powers[powers.len() - 1])], terms.collect());
            powers.push(eval_mod.push(Node {
                products,
                terms,
                constant: 0.0,
                level,
                scale: scales[level],
            }));
        }
        eval_mod
    }

    fn push(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Makes the input and the series, whose result gets this level and scale.
    fn series(&mut self, coefficients: &[f64], level: usize, scale: f64) -> usize {
        let mut series = Series::new(Basis::Imaginary);
        let splitting = Splitting { low_degrees: Some(LOW_DEGREES), staggered: false };
        let result = series.polynomial(coefficients, splitting);
        // An element's level and scale follow from those of its factors.
        for planned in series.nodes() {
            let (products, terms) = (planned.products.clone(), planned.terms.clone());
            let mut node = Node { products, terms, constant: planned.constant, level, scale };
            match (planned.element, &node.products[..]) {
                (None, _) => {}
                (Some(_), &[(a, b)]) => {
                    let (a, b) = (&self.nodes[a], &self.nodes[b]);
                    node.level = a.level - 1;
                    node.scale = a.scale * b.scale / self.levels[node.level].1;
                }
                (Some(_), _) => {
                    node.level = self.levels.len();
                    node.scale = self.levels[node.level - 1].1;
                }
            }
            self.nodes.push(node);
        }
        // A part's are what the larger part that reads it needs them to be.
        let parts = series.nodes().iter().enumerate().filter(|(_, node)| node.element.is_none());
        for (number, part) in parts.rev() {
            let Node { level, scale, .. } = self.nodes[number];
            for &(factor, element) in &part.products {
                let scale = scale * self.levels[level].1 / self.nodes[element].scale;
                (self.nodes[factor].level, self.nodes[factor].scale) = (level + 1, scale);
            }
        }
        result
    }

    pub fn input_scale(&self) -> f64 {
        self.nodes[0].scale
    }

    /// The limbs in a level.
    pub fn step(&self) -> usize {
        self.levels[1].0 - self.levels[0].0
    }

    /// The sign of the result's imaginary part, for a small positive angle.
    pub fn sign(&self) -> f64 {
        self.weight.signum()
    }

    /// The last ModDown and rescale are left pending, so that the caller can take the real part
    /// first.
    pub fn evaluate(&self, input: Ciphertext, evaluator: Evaluator) -> Result<Lazy<'static>> {
        let (params, mut values) = (evaluator.params, vec![input]);
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            threads::checkpoint()?;
            let (limbs, divisor) = self.levels[node.level];
            let (limbs, scale) = (limbs + self.step(), node.scale * divisor);
            let term = |&(operand, weight): &(usize, f64)| {
                (&values[operand], weight * scale / self.nodes[operand].scale)
            };
            let terms = Vec::from_iter(node.terms.iter().map(term));
            let pairs =
                Vec::from_iter(node.products.iter().map(|&(a, b)| (&values[a], &values[b])));
            let sum = quadratic_sum(&pairs, &terms, limbs, evaluator)?;
            if index == self.nodes.len() - 1 {
                return Ok(sum);
            }
            let mut value = sum.mod_down(self.step(), params);
            if node.constant != 0.0 {
                let basis = params.basis(value.limbs());
                value.add_plain(
                    &encode(&[node.constant], 1, node.scale, basis)?.evaluate_short(basis),
                    params,
                );
            }
            values.push(value);
        }
        Err(Error::malformed("the sine does not end in a square"))
    }

    /// Every node's value, in the clear.
    fn simulate(&self, number: f64) -> Vec<Complex> {
        let mut values = vec![Complex::I * 2.0 * number / MAX_MULTIPLE];
        for node in &self.nodes[1..] {
            let products = node.products.iter().map(|&(a, b)| values[a] * values[b]);
            let terms = node.terms.iter().map(|&(operand, weight)| values[operand] * weight);
            values.push(products.chain(terms).sum::<Complex>() + node.constant);
        }
        values
    }

    /// The result in the clear, as a share of the bound.
    fn result(&self, number: f64) -> f64 {
        self.simulate(number)[self.nodes.len() - 1].im * self.weight * self.ratio / TAU
    }

    /// The crest of the sine: the input at which the result is greatest, scaled and divided by `i`,
    /// and that result.
    pub fn crest(&self) -> (f64, f64) {
        let (mut low, mut high) = (0.0, 0.5);
        while high - low > 1e-7 {
            let (left, right) = ((2.0 * low + high) / 3.0, (low + 2.0 * high) / 3.0);
            (low, high) =
                if self.result(left) < self.result(right) { (left, high) } else { (low, right) };
        }
        (2.0 * low / MAX_MULTIPLE * self.input_scale(), self.result(low))
    }

    /// The error at the worst multiple of the prime. It has two parts: the error in the clear, and
    /// each node's rounding noise times the result's derivative by that node.
    pub fn accuracy(&self, degree: usize) -> Accuracy {
        let (last, to_result) = (self.nodes.len() - 1, self.weight * self.ratio / TAU);
        let mut worst = Accuracy { drift: 0.0, deviation: 0.0 };
        for multiple in 0..=SPARSE_WEIGHT / 2 {
            for value in [-1.0, -0.5, 0.0, 0.5, 1.0] {
                let result = self.result(multiple as f64 + value / self.ratio);
                worst.drift = worst.drift.max((result - value).abs());
            }
            let values = self.simulate(multiple as f64);
            let mut slopes = vec![Complex::ZERO; self.nodes.len()];
            slopes[last] = to_result.into();
            for (index, node) in self.nodes.iter().enumerate().rev() {
                let slope = slopes[index];
                for &(a, b) in &node.products {
                    slopes[a] += slope * values[b];
                    slopes[b] += slope * values[a];
                }
                node.terms.iter().for_each(|&(operand, weight)| slopes[operand] += slope * weight);
            }
            // The last rounding comes after the conjugate is added, which doubles the signal.
            slopes[last] /= 2.0;
            let variances = slopes
                .iter()
                .zip(&self.nodes)
                .map(|(slope, node)| slope.norm_sqr() / node.scale.powi(2));
            let variance = variances.sum::<f64>() * noise::rounding(degree) * degree as f64 / 2.0;
            worst.deviation = worst.deviation.max(variance.sqrt());
        }
        worst
    }

    pub fn cost(&self, switching: Switching) -> Cost {
        let each = |node: &Node| {
            let limbs = self.levels[node.level].0 + self.step();
            let sums = Cost::products(limbs * (4 * node.products.len() + node.terms.len()));
            match node.products.is_empty() {
                true => sums + Cost { transforms: 2 * limbs, products: 2 * limbs },
                false => sums + switching.whole(limbs),
            }
        };
        self.nodes[1..].iter().map(each).fold(Cost::default(), |sum, cost| sum + cost)
    }
}
