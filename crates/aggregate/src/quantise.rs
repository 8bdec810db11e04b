//! Quantisation by stochastic rounding, which has no bias.

use std::ops::Range;

use tenfold_base::proto::{SumSettings, UpdateTensor};
use tenfold_base::{ErrorKind, Result};

use crate::Scheme;
use crate::header::is_integer;
use crate::kernels::vectorised;
use crate::scheme::levels;

/// Adding this rounds a double below 2^51 to a whole number, and leaves it in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// One tensor, in row-major order.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
}

/// Whole numbers are summed as they are, if they fit.
fn is_exact(tensor: &UpdateTensor, settings: &SumSettings) -> bool {
    is_integer(tensor) && tensor.bound <= levels(settings)
}

/// The distance between neighbouring quantised values.
pub fn step(tensor: &UpdateTensor, settings: &SumSettings) -> f64 {
    if is_exact(tensor, settings) { 1.0 } else { tensor.bound / levels(settings) }
}

impl Values<'_> {
    pub(crate) fn count(self) -> usize {
        match self {
            Self::Single(values) => values.len(),
            Self::Double(values) => values.len(),
        }
    }

    /// The bits of magnitudes, read as integers, have the order of the values with NaN last, and
    /// compare faster.
    fn all_within(self, bound: f64) -> bool {
        vectorised(
            #[inline(always)]
            || match self {
                Self::Single(values) => {
                    let bound = (bound as f32).min(f32::MAX).to_bits() as i32;
                    values.iter().fold(0, |signs, v| signs | (bound - v.abs().to_bits() as i32))
                        >= 0
                }
                Self::Double(values) => {
                    let bound = bound.to_bits() as i64;
                    values.iter().fold(0, |signs, v| signs | (bound - v.abs().to_bits() as i64))
                        >= 0
                }
            },
        )
    }

    pub(crate) fn check(self, tensor: &UpdateTensor, clip: bool) -> Result<()> {
        let (name, bound) = (&tensor.name, tensor.bound);
        if self.all_within(if clip { f64::MAX } else { bound }) {
            return Ok(());
        }
        Err(ErrorKind::Range.error(if self.all_within(f64::MAX) {
            format!(
                "tensor {name:?} has a value beyond its bound of {bound}. Pass clip=True, or use \
                 a key with a larger bound for it."
            )
        } else {
            format!("tensor {name:?} holds NaN or infinity. Replace it, or leave this update out.")
        }))
    }
}

pub(crate) struct Quantiser {
    scale: f64,
    limit: f64,
    /// The factor that turns a random 32-bit integer into a fraction of a step.
    spread: f64,
    gap: u32,
}

impl Quantiser {
    pub(crate) fn new(tensor: &UpdateTensor, scheme: &Scheme) -> Self {
        let (settings, gap) = (&scheme.settings, scheme.gap);
        if is_exact(tensor, settings) {
            return Self { scale: 1.0, limit: tensor.bound.floor(), spread: 0.0, gap };
        }
        let limit = levels(settings);
        Self { scale: limit / tensor.bound, limit, spread: 1.0 / (1u64 << 32) as f64, gap }
    }

    /// Adds `weight` times each quantised value to `out`, shifted above the gap that takes the
    /// noise. The dither is uniform over one step, so a value rounds up with a probability equal to
    /// its fractional part.
    pub(crate) fn add(
        &self,
        out: &mut [u64],
        (values, range): (Values, Range<usize>),
        dither: &[i32],
        weight: u32,
    ) {
        vectorised(
            #[inline(always)]
            || match values {
                Values::Single(values) => self.add_each(out, &values[range], dither, weight),
                Values::Double(values) => self.add_each(out, &values[range], dither, weight),
            },
        )
    }

    #[inline(always)]
    fn add_each(
        &self,
        out: &mut [u64],
        values: &[impl Into<f64> + Copy],
        dither: &[i32],
        weight: u32,
    ) {
        let Self { scale, limit, spread, gap } = *self;
        // Shifted to start at zero, a value fits the 32-bit products that every CPU has in vectors.
        let (rounder, shift) = (ROUNDER + limit, limit as u64 * u64::from(weight));
        for ((out, &value), &dither) in out.iter_mut().zip(values).zip(dither) {
            let scaled = value.into() * scale + (f64::from(dither) + 0.5) * spread;
            // In this form they compile to one minimum and one maximum instruction.
            let scaled = if scaled < limit { scaled } else { limit };
            let scaled = if scaled > -limit { scaled } else { -limit };
            let weighted = u64::from((scaled + rounder).to_bits() as u32) * u64::from(weight);
            *out = out.wrapping_add(weighted.wrapping_sub(shift) << gap);
        }
    }
}
