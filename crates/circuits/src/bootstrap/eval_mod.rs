//! EvalMod: reduction modulo 1, by a complex exponential.
//!
//! A Chebyshev series gives `exp(i a / 2^r)`, and `r` squarings give `exp(i a)`, as in
//! ePrint 2018/153 but with the Chebyshev basis of Chen, Chillotti and Song (ePrint 2018/1043).
//! Unlike the cosine's double angle, a squaring only doubles noise, wherever the angle lies.
//!
//! A functional bootstrap ends there. Any other takes a number that is near an integer, and ends
//! with the sine. Each correction squares once more and cancels a term of the sine's own series, as
//! in `6a = 8 sin a - sin 2a`.
//!
//! In the basis `2 i^k T(k)`, `exp(i w x)` has the real coefficients `J(k, w)`.

use std::f64::consts::TAU;
use std::sync::Arc;

use tenfold_base::memo::Memo;
use tenfold_base::security::SPARSE_WEIGHT;
use tenfold_ckks::{Complex, noise};

use super::Recipe;
use super::circuit::{Accuracy, MULTIPLE_VARIANCE};
use crate::levelled::{Levelled, Node};
use crate::series::{Basis, Series};

/// After ModRaise, no coefficient is more than this many times the first prime. Papers call it `K`.
pub(super) const MAX_MULTIPLE: f64 = (SPARSE_WEIGHT + 1) as f64 / 2.0;
/// The weights of `sin a`, `sin 2a` and `sin 4a` that come nearest `a`, by the corrections made.
pub(super) const CORRECTIONS: [&[f64]; 3] =
    [&[1.0], &[4.0 / 3.0, -1.0 / 6.0], &[64.0 / 45.0, -2.0 / 9.0, 1.0 / 180.0]];
/// The stated error may be exceeded with a probability of `exp` of minus this, about 10^-9.
const TAIL_EXPONENT: f64 = 21.0;
/// Parts of the series below this degree are plain sums of the basis.
const LOW_DEGREES: usize = 4;

pub(super) struct EvalMod {
    /// Its input is `2 i x / MAX_MULTIPLE`.
    pub circuit: Levelled,
    functional: bool,
    ratio: f64,
    /// The weight of the last square in [`CORRECTIONS`]. It is applied through the scale.
    weight: f64,
}

/// The series of `exp(i w x)` that so many levels allow, for the `w` that leaves so many squarings.
/// A search for parameters asks for each many times.
fn exponential(levels: u32, squarings: u32) -> Arc<Series> {
    static MADE: Memo<(u32, u32), Series> = Memo::new(64);
    MADE.get((levels, squarings), || {
        let frequency = TAU * MAX_MULTIPLE / f64::from(squarings).exp2();
        let mut series = Series::new(Basis::Imaginary);
        series.polynomial(
            &Vec::from_iter((0..1 << levels).map(|order| bessel(order, frequency))),
            Some(LOW_DEGREES),
        );
        series
    })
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

fn input(number: f64) -> Complex {
    Complex::I * 2.0 * number / MAX_MULTIPLE
}

impl EvalMod {
    /// `primes` are those that it uses up. They lie above `limbs` others in the chain.
    pub fn new(recipe: &Recipe, primes: &[u64], limbs: usize) -> Self {
        let mut circuit = Levelled::new(primes, recipe.level_limbs as usize, limbs);
        let weights = CORRECTIONS[recipe.corrections as usize];
        let (functional, ratio, weight) =
            (recipe.functional, recipe.ratio, weights[weights.len() - 1]);

        // Squarings leave no freedom, so the series' scale is worked out from the result's.
        let squarings = (recipe.squarings + recipe.corrections) as usize;
        let mut scales = vec![match functional {
            true => recipe.output_scale,
            false => recipe.output_scale * ratio * weight.abs() / (2.0 * TAU),
        }];
        for level in 0..squarings {
            scales.push((scales[level] * circuit.levels[level].1).sqrt());
        }
        let series = exponential(recipe.series_levels, recipe.squarings);
        let input_scale = circuit.levels[circuit.levels.len() - 1].1;
        circuit.series(&series, Complex::from, input_scale, (squarings, scales[squarings]));
        for level in (0..squarings).rev() {
            let last = circuit.nodes.len() - 1;
            let earlier = (0..=last).rev().zip(weights.iter().rev().skip(1)).filter(|_| level == 0);
            circuit.nodes.push(Node {
                products: vec![(last, last)],
                terms: earlier.map(|(power, own)| (power, (own / weight).into())).collect(),
                constant: Complex::ZERO,
                level,
                scale: scales[level],
                is_element: false,
            });
        }
        Self { circuit, functional, ratio, weight }
    }

    pub fn input_scale(&self) -> f64 {
        self.circuit.nodes[0].scale
    }

    /// The sign of the result's imaginary part, for a small positive angle.
    pub fn sign(&self) -> f64 {
        self.weight.signum()
    }

    /// The last node in the clear, in shares of the bound.
    fn result(&self, number: f64) -> Complex {
        self.circuit.simulate(input(number))[self.circuit.nodes.len() - 1] * self.to_share()
    }

    fn to_share(&self) -> f64 {
        self.weight * self.ratio / TAU
    }

    /// The crest of the sine: the input at which the result is greatest, scaled and divided by `i`,
    /// and that result.
    pub fn crest(&self) -> (f64, f64) {
        let (mut low, mut high, sine) = (0.0, 0.5, |number| self.result(number).im);
        while high - low > 1e-7 {
            let (left, right) = ((2.0 * low + high) / 3.0, (low + 2.0 * high) / 3.0);
            (low, high) = if sine(left) < sine(right) { (left, high) } else { (low, right) };
        }
        (2.0 * low / MAX_MULTIPLE * self.input_scale(), sine(low))
    }

    /// The error at the worst multiple of the prime. It has two parts: the error in the clear, and
    /// each node's rounding noise times the result's derivative by that node.
    pub fn accuracy(&self, degree: usize) -> Accuracy {
        let (nodes, mut worst) = (&self.circuit.nodes, Accuracy { drift: 0.0, deviation: 0.0 });
        for multiple in 0..=SPARSE_WEIGHT / 2 {
            for value in [-1.0, -0.5, 0.0, 0.5, 1.0] {
                let result = self.result(multiple as f64 + value / self.ratio);
                worst.drift = worst.drift.max(match self.functional {
                    true => {
                        (result - Complex::cis(TAU * value / self.ratio) * self.to_share()).norm()
                    }
                    false => (result.im - value).abs(),
                });
            }
            let mut slopes = self.circuit.slopes(input(multiple as f64));
            if !self.functional {
                // The last rounding comes after the conjugate is added, which doubles the signal.
                slopes[nodes.len() - 1] /= 2.0;
            }
            let variances =
                slopes.iter().zip(nodes).map(|(slope, node)| slope.norm_sqr() / node.scale.powi(2));
            let variance = variances.sum::<f64>() * noise::rounding(degree) * degree as f64 / 2.0;
            // Noise has a Laplace tail, so a rare multiple may have more for the same risk.
            let rarity = (multiple as f64 - 0.5).max(0.0).powi(2) / (2.0 * MULTIPLE_VARIANCE);
            let counted = if self.functional { 1.0 - rarity / TAIL_EXPONENT } else { 1.0 };
            worst.deviation =
                worst.deviation.max(counted * variance.sqrt() * self.to_share().abs());
        }
        worst
    }
}
