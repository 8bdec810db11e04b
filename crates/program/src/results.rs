//! The outputs of a batch, of which some samples may be refused.

use tenfold_base::{Error, Result};

/// Why samples were refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The sample's input was not accepted.
    Input,
    /// The sample took a hidden value or an output beyond its range.
    Range,
    /// Some sample that shares their ciphertexts did, and the others may be good.
    Group,
}

/// Samples that have no result, and why.
#[derive(Debug)]
pub struct Refusal {
    /// Their numbers in the batch, from 0.
    pub samples: Vec<usize>,
    /// Whether they are at fault themselves, and at which stage.
    pub cause: Cause,
    /// The problem and the fix.
    pub error: Error,
}

impl Refusal {
    pub(crate) fn of(sample: usize, cause: Cause, error: Error) -> Self {
        Self { samples: vec![sample], cause, error }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

/// The outputs of a batch, and the samples that were refused.
pub struct Results {
    /// One row-major array for each output, with NaN for a refused sample.
    pub outputs: Vec<Vec<f64>>,
    /// The refused samples. No sample is in two refusals.
    pub refusals: Vec<Refusal>,
}

impl Results {
    pub(crate) fn empty(outputs: usize) -> Self {
        Self { outputs: vec![Vec::new(); outputs], refusals: Vec::new() }
    }

    /// The outputs, if no sample is refused.
    pub fn whole(self) -> Result<Vec<Vec<f64>>> {
        self.refusals.into_iter().next().map_or(Ok(self.outputs), |refusal| Err(refusal.into()))
    }
}
