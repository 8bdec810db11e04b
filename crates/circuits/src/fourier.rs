//! A Fourier series of an angle `t`, from the `exp(i t)` that a bootstrap leaves.
//!
//! It is the real part of a polynomial in `exp(i t)`, so any function can stand where EvalMod's
//! sine would. That is the functional bootstrapping of Alexandru, Kim and Polyakov
//! (ePrint 2024/1623), for real values. Over nine tenths of the circle, a degree resolves as much
//! as a Chebyshev series does with 2.8 times that degree.

use std::sync::Arc;

use tenfold_base::{Result, ensure};
use tenfold_ckks::Complex;
use tenfold_rlwe::{Ciphertext, Evaluator, Params};

use crate::levelled::Levelled;
use crate::series::{Basis, Series};
use crate::{Cost, Switching};

const MAX_DEGREE: usize = 4095;
/// Angles that go through Horner's rule together.
const BLOCK: usize = 256;

/// The real part of the sum of `coefficients[k - 1] exp(i k t)`, from `k = 1`.
#[derive(Clone)]
pub struct FourierSeries {
    coefficients: Arc<[Complex]>,
    /// Each of its numbers is the `k` of a coefficient.
    plan: Arc<Series>,
}

/// How much a series amplifies noise, as root sums of squares of its derivatives.
#[derive(Clone, Copy, Default)]
pub struct Gains {
    /// Of the noise in `exp(i t)`.
    pub input: f64,
    /// Of the roundings of its powers.
    pub powers: f64,
    /// Of the roundings of the partial sums, which have about the scale of the result.
    pub sums: f64,
}

impl FourierSeries {
    /// `parts` has the real and the imaginary part of each coefficient in turn.
    pub fn new(parts: &[f64]) -> Result<Self> {
        let (pairs, rest) = parts.as_chunks();
        ensure!(
            rest.is_empty()
                && (1..=MAX_DEGREE).contains(&pairs.len())
                && parts.iter().all(|part| part.is_finite()),
            malformed,
            "a Fourier series has from 1 to {MAX_DEGREE} finite coefficients"
        );
        let coefficients = Arc::from_iter(pairs.iter().map(|&[re, im]| Complex::new(re, im)));
        let numbers = Vec::from_iter((0..=pairs.len()).map(|k| k as f64));
        let mut plan = Series::new(Basis::Powers);
        plan.polynomial(&numbers, Some(1 << pairs.len().ilog2().div_ceil(2).max(1)));
        Ok(Self { coefficients, plan: Arc::new(plan) })
    }

    /// What [`Self::new`] takes.
    pub fn parts(&self) -> Vec<f64> {
        self.coefficients.iter().flat_map(|own| [own.re, own.im]).collect()
    }

    /// The levels that it takes.
    pub fn depth(&self) -> usize {
        self.coefficients.len().ilog2() as usize + 1
    }

    /// The coefficients are halved, since the result is added to its conjugate.
    fn levelled(&self, primes: &[u64], limbs: usize, [input, result]: [f64; 2]) -> Levelled {
        let mut levelled = Levelled::new(primes, primes.len() / self.depth(), limbs);
        let number = |k: f64| match k as usize {
            0 => Complex::ZERO,
            k => self.coefficients[k - 1] / 2.0,
        };
        levelled.series(&self.plan, number, input, (0, result));
        levelled
    }

    fn on_chain(&self, [limbs, drop]: [usize; 2], scales: [f64; 2], params: &Params) -> Levelled {
        let primes = Vec::from_iter(params.basis(limbs)[limbs - drop..].iter().map(|q| q.value()));
        self.levelled(&primes, limbs - drop, scales)
    }

    /// `levels` are the limbs that it reads and those that it drops, a multiple of its depth.
    /// `scales` are those of the input and of the result.
    pub fn evaluate(
        &self,
        exponential: &Ciphertext,
        levels: [usize; 2],
        scales: [f64; 2],
        evaluator: Evaluator,
    ) -> Result<Ciphertext> {
        let (params, levelled) =
            (evaluator.params, self.on_chain(levels, scales, evaluator.params));
        let half = levelled.evaluate(exponential, evaluator)?;
        Ok(evaluator.rotate_and_add(half, params.degree() / 2)?.mod_down(levelled.step, params))
    }

    pub fn cost(&self, levels: [usize; 2], params: &Params) -> Cost {
        let (switching, levelled) =
            (Switching::of(params), self.on_chain(levels, [1.0; 2], params));
        levelled.cost(switching) + switching.whole(levelled.levels[0].0 + levelled.step)
    }

    /// The most ciphertexts that it holds.
    pub fn working_ciphertexts(&self) -> usize {
        self.plan.nodes().len()
    }

    /// The largest gains at these angles.
    pub fn gains(&self, angles: &[f64]) -> Gains {
        let levelled = self.levelled(&vec![1; self.depth()], 0, [1.0; 2]);
        angles.iter().fold(Gains::default(), |most, &angle| {
            let slopes = levelled.slopes(Complex::cis(angle));
            let norm = |elements: bool| {
                let own = slopes.iter().zip(&levelled.nodes).skip(1);
                let own = own.filter(|pair| pair.1.is_element == elements);
                2.0 * own.map(|pair| pair.0.norm_sqr()).sum::<f64>().sqrt()
            };
            Gains {
                input: most.input.max(2.0 * slopes[0].norm()),
                powers: most.powers.max(norm(true)),
                sums: most.sums.max(norm(false)),
            }
        })
    }

    /// Adds its value at each of `values` times `factor` to `sums`, in the clear.
    pub fn simulate(&self, values: &[f64], factor: f64, sums: &mut [f64]) {
        for (values, sums) in values.chunks(BLOCK).zip(sums.chunks_mut(BLOCK)) {
            let [mut sin, mut cos, mut re, mut im] = [[0.0; BLOCK]; 4];
            for (at, value) in values.iter().enumerate() {
                (sin[at], cos[at]) = (value * factor).sin_cos();
            }
            for coefficient in self.coefficients.iter().rev() {
                for at in 0..values.len().min(BLOCK) {
                    let (x, y) = (re[at] + coefficient.re, im[at] + coefficient.im);
                    (re[at], im[at]) = (x * cos[at] - y * sin[at], x * sin[at] + y * cos[at]);
                }
            }
            sums.iter_mut().zip(re).for_each(|(sum, value)| *sum += value);
        }
    }
}
