//! Plain values with a shape, as a model takes and gives them.

use std::fmt;
use std::sync::Arc;

use tenfold_base::{Result, ensure};

/// Values in row-major order. The first axis counts the samples.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<T = f64> {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<T>,
}

impl<T> Tensor<T> {
    /// Fails unless `shape` has an axis, and the values fill it exactly.
    pub fn new(shape: impl Into<Vec<usize>>, values: Vec<T>) -> Result<Self> {
        let shape = shape.into();
        let fits = !shape.is_empty() && size(&shape) == Some(values.len());
        ensure!(fits, TensorSize { shape, values: values.len() });
        Ok(Self { shape, values })
    }

    /// The number of samples, and then the shape of one.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values of all samples.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The same, without a copy.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// The values of each sample in turn.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = &[T]> {
        let each = self.sample_size();
        (0..self.shape[0]).map(move |sample| &self.values[sample * each..][..each])
    }

    pub(crate) fn sample_size(&self) -> usize {
        size(&self.shape[1..]).unwrap_or(0)
    }
}

/// The number of values in a shape, unless that overflows.
pub(crate) fn size(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |size, &axis| size.checked_mul(axis))
}

/// A class or a category, of the type that the model was fitted on.
#[derive(Clone, Debug, PartialEq)]
pub enum Label {
    /// True or false.
    Bool(bool),
    /// A whole number. A class that has no other name is its index.
    Integer(i64),
    /// A finite number.
    Real(f64),
    /// Text.
    Text(Arc<str>),
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(formatter),
            Self::Integer(value) => value.fmt(formatter),
            Self::Real(value) => value.fmt(formatter),
            Self::Text(value) => value.fmt(formatter),
        }
    }
}
