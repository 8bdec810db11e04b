//! TFHE's parameters and cost model.

use pyo3::prelude::*;
use tenfold_ring::Backend;
use tenfold_tfhe::{CostModel, Parameters, Requirements, find_parameters, measure};

use crate::calls::call;

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct Needs {
    security: u32,
    message_bits: u32,
    additions: u64,
    failure: f64,
}

/// The fields of Python's `Parameters`, which explains them.
#[derive(IntoPyObject)]
struct Figures {
    security: u32,
    message_bits: u32,
    additions: u64,
    failure: f64,
    lwe_dimension: usize,
    glwe_dimension: usize,
    degree: usize,
    bootstrap_base_bits: u32,
    bootstrap_levels: usize,
    switch_base_bits: u32,
    switch_levels: usize,
    lwe_noise: f64,
    glwe_noise: f64,
    output_variance: f64,
    total_variance: f64,
    key_bytes: usize,
    key_memory: usize,
}

#[derive(IntoPyObject)]
struct Measurement {
    seconds: f64,
    batched_seconds: f64,
    output_variance: f64,
    total_variance: f64,
    samples: usize,
    failures: usize,
}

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
    fn new(py: Python, needs: Needs, model: &TfheCostModel) -> PyResult<Self> {
        let Needs { security, message_bits, additions, failure } = needs;
        let wanted = Requirements { security, message_bits, additions, failure };
        call(py, || find_parameters(wanted, &model.0)).map(Self)
    }

    #[staticmethod]
    fn defaults() -> Needs {
        let Requirements { security, message_bits, additions, failure } = Requirements::default();
        Needs { security, message_bits, additions, failure }
    }

    #[getter]
    fn figures(&self) -> Figures {
        let Requirements { message_bits, additions, .. } = *self.0.requirements();
        let (shape, noise) = (self.0.shape(), self.0.noise());
        Figures {
            security: self.0.security(),
            message_bits,
            additions,
            failure: self.0.failure(),
            lwe_dimension: shape.lwe_dimension,
            glwe_dimension: shape.glwe_dimension,
            degree: shape.degree,
            bootstrap_base_bits: shape.bootstrap.base_bits,
            bootstrap_levels: shape.bootstrap.levels,
            switch_base_bits: shape.switch.base_bits,
            switch_levels: shape.switch.levels,
            lwe_noise: noise.lwe_deviation,
            glwe_noise: noise.glwe_deviation,
            output_variance: noise.bootstrap,
            total_variance: noise.total(additions),
            key_bytes: shape.key_bytes(),
            key_memory: shape.key_memory(),
        }
    }

    fn measure(&self, py: Python, samples: usize) -> PyResult<Measurement> {
        let found = call(py, || measure(self.0, samples, Backend::current()?))?;
        Ok(Measurement {
            seconds: found.seconds,
            batched_seconds: found.batched_seconds,
            output_variance: found.output_variance,
            total_variance: found.total_variance,
            samples: found.samples,
            failures: found.failures,
        })
    }
}
