//! The noise model, for the compiler.

use pyo3::prelude::*;
use tenfold_ckks::noise;

/// The variances that operations add to a coefficient, in a ring of one degree.
#[pyclass(frozen, module = "tenfold._native")]
pub struct Noise {
    degree: usize,
}

#[pymethods]
impl Noise {
    #[new]
    fn new(degree: usize) -> Self {
        Self { degree }
    }

    #[getter]
    fn secret_encryption(&self) -> f64 {
        noise::SECRET_ENCRYPTION
    }

    #[getter]
    fn rescale(&self) -> f64 {
        noise::rescale(self.degree)
    }

    #[getter]
    fn digit(&self) -> f64 {
        noise::digit(self.degree)
    }

    fn switching(&self, primes: Vec<u64>, width: usize, special: Vec<u64>) -> f64 {
        noise::switching(self.degree, &primes, width, &special)
    }

    #[staticmethod]
    fn encoding_in_slot(period: usize) -> f64 {
        noise::encoding_in_slot(period)
    }
}
