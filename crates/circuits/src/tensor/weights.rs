//! The compact weights of a contraction, which all its plans share.

use std::sync::Arc;

use tenfold_base::{Result, memory};

use crate::linear::Weight;

#[derive(Clone)]
pub(super) enum Values<W: Weight> {
    /// Every weight is one.
    Absent,
    Narrow(Arc<Vec<W::Narrow>>),
    Full(Arc<Vec<W>>),
}

/// A flat array of weights, times one number. A clone shares the array.
#[derive(Clone)]
pub struct Weights<W: Weight = f64> {
    pub(super) values: Values<W>,
    pub(super) factor: W,
}

impl<W: Weight> Weights<W> {
    /// Ones, with no array, as sums and moves have.
    pub fn ones() -> Self {
        Self { values: Values::Absent, factor: W::ONE }
    }

    /// These weights.
    pub fn new(values: Vec<W>) -> Self {
        Self { values: Values::Full(Arc::new(values)), factor: W::ONE }
    }

    /// These weights, kept at half the size.
    pub fn narrow(values: Vec<W::Narrow>) -> Self {
        Self { values: Values::Narrow(Arc::new(values)), factor: W::ONE }
    }

    /// Each weight times `factor`. The array is not copied.
    pub fn scaled(&self, factor: W) -> Self {
        Self { values: self.values.clone(), factor: self.factor * factor }
    }

    /// The length of the array, if there is one.
    pub fn count(&self) -> Option<usize> {
        match &self.values {
            Values::Absent => None,
            Values::Narrow(values) => Some(values.len()),
            Values::Full(values) => Some(values.len()),
        }
    }

    /// The memory of the array.
    pub fn bytes(&self) -> usize {
        match &self.values {
            Values::Absent => 0,
            Values::Narrow(values) => size_of_val(&values[..]),
            Values::Full(values) => size_of_val(&values[..]),
        }
    }

    /// The weight at an index. Past the array's end it is zero.
    pub(super) fn get(&self, index: u32) -> W {
        let value = match &self.values {
            Values::Absent => (index != u32::MAX).then_some(W::ONE),
            Values::Narrow(values) => values.get(index as usize).map(|&value| value.into()),
            Values::Full(values) => values.get(index as usize).copied(),
        };
        value.map_or(W::default(), |value| value * self.factor)
    }
}

impl Weights<f64> {
    /// A copy of these weights, in single precision if that loses nothing.
    pub fn compact(values: &[f64]) -> Result<Self> {
        if values.iter().all(|&value| f64::from(value as f32) == value) {
            Ok(Self::narrow(collected(values.iter().map(|&value| value as f32))?))
        } else {
            Ok(Self::new(collected(values.iter().copied())?))
        }
    }

    /// A copy of these weights.
    pub fn from_singles(values: &[f32]) -> Result<Self> {
        Ok(Self::narrow(collected(values.iter().copied())?))
    }

    /// The greatest magnitude. It is not finite unless every weight is.
    pub fn largest(&self) -> f64 {
        // Magnitudes are in the order of their bits, and those of NaN come last.
        let largest = match &self.values {
            Values::Absent => 1.0,
            Values::Narrow(values) => {
                f32::from_bits(values.iter().map(|x| x.abs().to_bits()).fold(0, u32::max)).into()
            }
            Values::Full(values) => {
                f64::from_bits(values.iter().map(|x| x.abs().to_bits()).fold(0, u64::max))
            }
        };
        largest * self.factor.abs()
    }
}

/// The items in a vector, or an error if there is no memory for it.
pub(super) fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    memory::reserve(&mut vector, items.len())?;
    vector.extend(items);
    Ok(vector)
}
