//! What the client must know of a model's inputs and outputs.

use tenfold_base::{Result, ensure, proto};
use tenfold_circuits::Layout;
use tenfold_rlwe::Params;

use crate::replies::check_period;
use crate::{Cause, Grouping, Refusal};

/// Elements, or slots, in one sample's tensor.
pub const MAX_TENSOR: usize = 1 << 22;
/// Samples in one request.
pub const MAX_BATCH: usize = 1 << 20;
/// With fewer values in a limb, its framing would be much of a request.
const LEAST_PROJECTED: usize = 1024;
const MAX_RANK: usize = 31;

fn checked_size(shape: &[u32]) -> Result<usize> {
    let size = shape.iter().try_fold(1usize, |size, &axis| size.checked_mul(axis as usize));
    let size = size.filter(|size| (1..=MAX_TENSOR).contains(size) && shape.len() <= MAX_RANK);
    ensure!(size.is_some(), malformed, "a tensor is empty, or has over {MAX_TENSOR} elements");
    Ok(size.unwrap_or(0))
}

pub(crate) fn check_positive(value: f64, what: &str) -> Result<()> {
    ensure!(value.is_finite() && value > 0.0, malformed, "{what} is not a positive number");
    Ok(())
}

pub(crate) fn check_room(magnitude: f64, limbs: usize, params: &Params) -> Result<()> {
    let room: f64 = params.basis(limbs).iter().map(|q| (q.value() as f64).log2()).sum();
    ensure!((2.0 * magnitude).log2() < room, malformed, "an output does not fit its modulus");
    Ok(())
}

fn sent(layout: Layout, paired: bool) -> usize {
    layout.ciphertexts.div_ceil(1 + usize::from(paired))
}

/// An input's description, checked.
#[derive(Clone)]
pub struct InputSpec {
    pub(crate) message: proto::InputSpec,
    pub(crate) size: usize,
    pub(crate) layout: Layout,
    pub(crate) limbs: usize,
}

impl InputSpec {
    pub(crate) fn new(
        message: proto::InputSpec,
        params: &Params,
        grouping: Grouping,
    ) -> Result<Self> {
        let limbs =
            if message.limbs == 0 { params.limbs() } else { params.check_limbs(message.limbs)? };
        let size = checked_size(&message.shape)?;
        check_positive(message.scale, "a scale")?;
        let (low, high, packing) = (&message.low, &message.high, &message.packing);
        let ordered = low
            .iter()
            .zip(high)
            .all(|(low, high)| low.is_finite() && high.is_finite() && low <= high);
        ensure!(
            ordered && low.len() == high.len() && [1, size].contains(&low.len()),
            malformed,
            "an input's range is invalid"
        );
        ensure!(
            packing.len() <= MAX_TENSOR && packing.iter().all(|&element| element as usize <= size),
            malformed,
            "an input's packing names elements that it lacks"
        );
        let positions = if packing.is_empty() { size } else { packing.len() };
        let layout = grouping.layout(positions);
        ensure!(
            !message.paired || (layout.ciphertexts > 1 && grouping.size > 1),
            malformed,
            "an input is paired, and has one ciphertext or no batch"
        );
        let (len, slots) = (message.projected as usize, grouping.slots * grouping.size);
        let least = (layout.period * grouping.size).max(LEAST_PROJECTED.min(slots));
        ensure!(
            len == 0
                || (len.is_power_of_two() && (least..=slots).contains(&len) && !message.paired),
            malformed,
            "an input does not fit the part of it that is sent"
        );
        Ok(Self { size, layout, limbs, message })
    }

    /// How many values of each limb a request has, if not all.
    pub(crate) fn projected(&self) -> Option<usize> {
        Some(self.message.projected as usize).filter(|&len| len > 0)
    }

    /// How many ciphertexts of a request it takes.
    pub(crate) fn sent(&self) -> usize {
        sent(self.layout, self.message.paired)
    }

    /// Its name, shape and range.
    pub fn describe(&self) -> &proto::InputSpec {
        &self.message
    }

    /// The message names the place, and not the value, which is the user's secret.
    pub(crate) fn check(&self, sample: &[f64], number: usize) -> Result<()> {
        let proto::InputSpec { name, low, high, .. } = &self.message;
        for (element, (value, (low, high))) in
            sample.iter().zip(low.iter().zip(high).cycle()).enumerate()
        {
            ensure!(
                value.is_finite(),
                InputNotFinite { input: name.clone(), sample: number, element }
            );
            ensure!(
                (low..=high).contains(&value),
                InputOutOfRange {
                    input: name.clone(),
                    sample: number,
                    element,
                    low: *low,
                    high: *high
                }
            );
        }
        Ok(())
    }

    pub(crate) fn sample<'a>(&self, batch: &'a [f64], number: usize) -> &'a [f64] {
        &batch[number * self.size..][..self.size]
    }

    /// A sample within the range.
    pub(crate) fn middle(&self) -> Vec<f64> {
        let ends = self.message.low.iter().zip(&self.message.high);
        ends.map(|(low, high)| low.midpoint(*high)).cycle().take(self.size).collect()
    }

    /// What a position of the layout holds of a sample.
    pub(crate) fn packed(&self, sample: &[f64], position: usize) -> f64 {
        let element = match &self.message.packing[..] {
            [] => Some(position).filter(|&position| position < self.size),
            packing => packing.get(position).and_then(|&entry| (entry as usize).checked_sub(1)),
        };
        element.map_or(0.0, |element| sample[element])
    }
}

/// An output's description, checked.
#[derive(Clone)]
pub struct OutputSpec {
    pub(crate) message: proto::OutputSpec,
    pub(crate) size: usize,
    pub(crate) layout: Layout,
    pub(crate) limbs: usize,
}

impl OutputSpec {
    pub(crate) fn new(
        message: proto::OutputSpec,
        params: &Params,
        grouping: Grouping,
    ) -> Result<Self> {
        let (size, limbs) = (checked_size(&message.shape)?, params.check_limbs(message.limbs)?);
        check_positive(message.scale, "a scale")?;
        check_positive(message.bound, "a bound")?;
        check_positive(message.tolerance, "a tolerance")?;
        ensure!(message.error >= 0.0, malformed, "an output's error is negative, or no number");
        let (layout, paired) = (grouping.layout(size), message.paired);
        ensure!(!paired || layout.ciphertexts > 1, malformed, "a lone ciphertext is paired");
        check_period(layout.period * grouping.size, params)?;
        let largest = if paired { message.bound.hypot(message.bound) } else { message.bound };
        check_room(largest * message.scale, limbs, params)?;
        Ok(Self { size, layout, limbs, message })
    }

    /// How many ciphertexts of a reply it takes.
    pub(crate) fn sent(&self) -> usize {
        sent(self.layout, self.message.paired)
    }

    /// Its name, shape, bound and tolerance.
    pub fn describe(&self) -> &proto::OutputSpec {
        &self.message
    }

    pub(crate) fn check(&self, values: &[f64], number: usize) -> Result<()> {
        let proto::OutputSpec { name, bound, tolerance, .. } = &self.message;
        ensure!(
            values.iter().all(|value| value.abs() <= bound + tolerance),
            OutputOutOfRange { output: name.clone(), sample: number, bound: *bound }
        );
        Ok(())
    }
}

/// The number of samples in a batch, which holds one row-major array for each input.
pub(crate) fn count_samples(inputs: &[InputSpec], batch: &[&[f64]]) -> Result<usize> {
    ensure!(batch.len() == inputs.len(), WrongInputCount { needs: inputs.len(), got: batch.len() });
    let count = batch[0].len() / inputs[0].size;
    for (input, values) in inputs.iter().zip(batch) {
        ensure!(values.len() == count * input.size, SampleCountsDiffer);
    }
    Ok(count)
}

/// As [`count_samples`], for a batch that must fit one request.
pub(crate) fn count_at_once(inputs: &[InputSpec], batch: &[&[f64]]) -> Result<usize> {
    let count = count_samples(inputs, batch)?;
    ensure!(count <= MAX_BATCH, TooManySamples { count, limit: MAX_BATCH });
    Ok(count)
}

/// Why a sample of a counted batch is not accepted, if it is not.
pub(crate) fn refusal(inputs: &[InputSpec], batch: &[&[f64]], number: usize) -> Option<Refusal> {
    let mut inputs = inputs.iter().zip(batch);
    let checked =
        inputs.try_for_each(|(input, all)| input.check(input.sample(all, number), number));
    checked.err().map(|error| Refusal::of(number, Cause::Input, error))
}
