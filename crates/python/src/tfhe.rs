//! TFHE's parameters and cost model.

use pyo3::prelude::*;
use tenfold_ring::Backend;
use tenfold_tfhe::{CostModel, Parameters, Requirements, find_parameters, measure};

use crate::calls::call;

/// Security, message bits, additions and failure probability.
pub type Wanted = (u32, u32, u64, f64);

#[pyclass(frozen, module = "tenfold._native")]
pub struct TfheCostModel(CostModel);

#[pymethods]
impl TfheCostModel {
    #[new]
    fn new(py: Python, calibrated: bool) -> PyResult<Self> {
        call(py, || if calibrated { CostModel::calibrate() } else { Ok(CostModel::default()) })
            .map(Self)
    }

    fn seconds(&self, parameters: &TfheParameters) -> f64 {
        self.0.seconds(parameters.0.shape())
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct TfheParameters(pub Parameters);

#[pymethods]
impl TfheParameters {
    #[new]
    fn new(py: Python, wanted: Wanted, model: &TfheCostModel) -> PyResult<Self> {
        let (security, message_bits, additions, failure) = wanted;
        let wanted = Requirements { security, message_bits, additions, failure };
        call(py, || find_parameters(wanted, &model.0)).map(Self)
    }

    #[staticmethod]
    fn defaults() -> Wanted {
        let Requirements { security, message_bits, additions, failure } = Requirements::default();
        (security, message_bits, additions, failure)
    }

    /// As asked for, but with the security and the failure probability that its noise gives.
    #[getter]
    fn provides(&self) -> Wanted {
        let Requirements { message_bits, additions, .. } = *self.0.requirements();
        (self.0.security(), message_bits, additions, self.0.failure())
    }

    /// `n`, `k` and `N`, then the bits and levels of the bootstrap's and the switch's digits.
    #[getter]
    fn shape(&self) -> (usize, usize, usize, u32, usize, u32, usize) {
        let shape = self.0.shape();
        let (bootstrap, switch) = (shape.bootstrap, shape.switch);
        (
            shape.lwe_dimension,
            shape.glwe_dimension,
            shape.degree,
            bootstrap.base_bits,
            bootstrap.levels,
            switch.base_bits,
            switch.levels,
        )
    }

    /// The two keys' deviations, then the variance after a bootstrap and the greatest before one.
    #[getter]
    fn noise(&self) -> (f64, f64, f64, f64) {
        let noise = self.0.noise();
        let total = noise.total(self.0.requirements().additions);
        (noise.lwe_deviation, noise.glwe_deviation, noise.bootstrap, total)
    }

    /// The server key as sent, and in use.
    #[getter]
    fn sizes(&self) -> (usize, usize) {
        (self.0.shape().key_bytes(), self.0.shape().key_memory())
    }

    fn measure(&self, py: Python, samples: usize) -> PyResult<(f64, f64, f64, f64, usize, usize)> {
        let m = call(py, || measure(self.0, samples, Backend::current()?))?;
        Ok((
            m.seconds,
            m.batched_seconds,
            m.output_variance,
            m.total_variance,
            m.samples,
            m.failures,
        ))
    }
}
