//! The stages of SlotsToCoeffs and CoeffsToSlots, with their steps, scales and noise.
//!
//! The DFT is factored into sparse matrices, each of which merges a few levels of an FFT's
//! butterflies (Chen, Chillotti and Song, ePrint 2018/1043; Cheon, Han and Hhan, ePrint 2018/1073).
//! The bit reversal is left out in both directions, since EvalMod treats all slots alike.

use std::ops::Range;

use tenfold_ckks::noise;
use tenfold_ring::Poly;
use tenfold_rlwe::Params;

use super::Recipe;
use crate::{Cost, Switching};

/// The relative error of a weight that was computed and encoded in doubles.
const FLOAT_ERROR: f64 = 1.0 / (1u64 << 51) as f64;

/// Mixes each `radix` slots that lie `stride` apart. Its weights have magnitude one.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub stride: usize,
    pub radix: usize,
    /// Whether it spans the data's whole period, so that a step right is also a step left.
    pub wraps: bool,
    pub adjoint: bool,
    /// The number of baby steps, zero included. A stage that a small period cuts short keeps the
    /// number of a whole stage, so that one set of keys serves every period.
    pub babies: usize,
    pub limbs: usize,
    pub drop: usize,
    /// The scale at which its weights are encoded.
    pub scale: f64,
}

impl Stage {
    /// The period of its weights.
    pub fn period(&self) -> usize {
        self.stride * self.radix
    }

    /// The offsets of its diagonals, in strides.
    pub fn offsets(&self) -> Range<isize> {
        let radix = self.radix as isize;
        if self.wraps { 0..radix } else { 1 - radix..radix }
    }

    pub fn baby_steps(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.babies.min(self.radix) * self.stride).step_by(self.stride)
    }

    /// Its giant steps, in multiples of `babies` strides.
    pub fn giants(&self) -> Range<isize> {
        let (offsets, babies) = (self.offsets(), self.babies as isize);
        offsets.start.div_euclid(babies)..(offsets.end - 1).div_euclid(babies) + 1
    }

    /// One giant step to the left and one to the right, among `columns` slots.
    pub fn hops(&self, columns: usize) -> [usize; 2] {
        [self.babies * self.stride, columns - (self.babies * self.stride).min(columns)]
    }

    /// Every step that it needs a key for.
    pub fn rotations(&self, columns: usize) -> impl Iterator<Item = usize> + use<> {
        let ([left, right], giants) = (self.hops(columns), self.giants());
        let hops = [(giants.end > 1).then_some(left), (giants.start < 0).then_some(right)];
        self.baby_steps().skip(1).chain(hops.into_iter().flatten())
    }

    /// The variance of a result's relative error, times the square of the weights' scale.
    pub fn weight_variance(&self) -> f64 {
        (self.offsets().len() * self.stride) as f64 / 6.0
    }

    pub fn cost(&self, switching: Switching) -> Cost {
        let (limbs, giants) = (self.limbs, self.giants().len() - 1);
        switching.mod_up(limbs) * (1 + giants)
            + switching.rotation(limbs) * (self.baby_steps().count() - 1 + giants)
            + switching.mod_down(limbs) * (2 + giants)
            + Cost::products((limbs + switching.special) * self.offsets().len())
    }
}

/// The stages for a period, with strides rising, or falling if `adjoint`. None has a scale yet.
pub(super) fn shapes(period: usize, recipe: &Recipe, adjoint: bool) -> Vec<Stage> {
    let whole = 1 << if adjoint { recipe.to_slots_bits } else { recipe.to_coeffs_bits };
    // The last stage wraps, and so has half the diagonals and no giant step to the right. At the
    // longest period it may therefore be wider. A shorter one has the primes for as many stages.
    let (babies, widest) = match recipe.baby_steps as usize {
        0 => ((whole / 2).max(whole.min(8)), whole),
        stated => (whole.min(stated), 4 * whole),
    };
    let (mut stages, mut stride) = (Vec::new(), 1);
    while stride < period {
        let wraps = period / stride <= whole || recipe.slots as usize / stride <= widest;
        let radix = if wraps { period / stride } else { whole };
        stages.push(Stage { stride, radix, wraps, adjoint, babies, limbs: 0, drop: 0, scale: 0.0 });
        stride *= radix;
    }
    if adjoint {
        stages.reverse();
    }
    stages
}

/// Gives the stages the scales that multiply their input by `factor` while they use up `primes`,
/// the last of `limbs`. Each gets an equal share of the error, and drops the primes that it can
/// without leaving the signal smaller than it began.
pub(super) fn assign(stages: &mut [Stage], factor: f64, primes: &[u64], limbs: usize) {
    let deviation = |stage: &Stage| stage.weight_variance().sqrt();
    let total = primes.iter().fold(factor, |total, &prime| total * prime as f64);
    let shared = stages.iter().fold(total, |rest, stage| rest / deviation(stage));
    let shared = shared.powf((stages.len() as f64).recip());
    let (last, mut rest, mut left, mut grown) = (stages.len() - 1, total, primes, 1.0);
    for (index, stage) in stages.iter_mut().enumerate() {
        stage.scale = if index == last { rest } else { shared * deviation(stage) };
        stage.limbs = limbs - primes.len() + left.len();
        rest /= stage.scale;
        grown *= stage.scale * (stage.radix as f64).sqrt();
        while let [lower @ .., top] = left
            && (index == last || grown >= *top as f64)
        {
            (left, grown, stage.drop) = (lower, grown / *top as f64, stage.drop + 1);
        }
    }
}

/// The variance of the relative error that rounded weights leave in a result.
pub(super) fn weight_variance(stages: &[Stage]) -> f64 {
    let each = |stage: &Stage| stage.weight_variance() / stage.scale.powi(2) + FLOAT_ERROR.powi(2);
    stages.iter().map(each).sum()
}

/// The variance that rounding and baby steps add to a coefficient, before the last ModDown. Each
/// stage meets a signal at least as large as the first did.
pub(super) fn added_variance(stages: &[Stage], degree: usize, switching: f64) -> f64 {
    stages.len() as f64 * (noise::rounding(degree) + 2.0 * switching)
}

pub(super) fn plaintext_bytes(stages: &[Stage], params: &Params) -> usize {
    let each = |stage: &Stage| {
        let width = Poly::stored_width(2 * stage.period());
        stage.offsets().len() * params.extended(stage.limbs).len() * width * 8
    };
    stages.iter().map(each).sum()
}
