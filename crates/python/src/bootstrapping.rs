//! Bootstrapping's plans, for the compiler, and its figures, for users.

use pyo3::prelude::*;
use tenfold_base::security;
use tenfold_circuits::bootstrap::{Bootstrapper, Goal, Plan};

use crate::calls::call;

/// Slots, drift and deviation as shares of the bound, bytes of keys, and bits of modulus.
pub type Figures = (u32, f64, f64, usize, f64);

pub fn figures(bootstrapper: &Bootstrapper) -> Figures {
    let (slots, accuracy) = (bootstrapper.recipe().slots, bootstrapper.accuracy());
    (
        slots,
        accuracy.drift,
        accuracy.deviation,
        bootstrapper.key_bytes(),
        bootstrapper.modulus_bits(),
    )
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct BootstrapPlan(pub Plan);

#[pymethods]
impl BootstrapPlan {
    /// `scales` are the input's and the output's, each times the bound.
    #[staticmethod]
    fn find(
        py: Python,
        slots: usize,
        error: f64,
        deviations: f64,
        scales: (f64, f64),
        levels: Vec<u64>,
    ) -> PyResult<Option<Self>> {
        let (input_scale, output_scale) = scales;
        let goal = Goal { slots, error, deviations, input_scale, output_scale, levels: &levels };
        call(py, || Ok(goal.plan().map(Self)))
    }

    #[getter]
    fn chain(&self) -> &[u64] {
        &self.0.chain
    }

    #[getter]
    fn special_primes(&self) -> &[u64] {
        &self.0.recipe.special_primes
    }
}

#[pyfunction]
pub fn bootstrap_degree() -> usize {
    security::bootstrap_degree()
}

#[cfg(feature = "insecure-test-ring")]
#[pyfunction]
pub fn use_insecure_test_ring(on: bool) {
    security::use_insecure_test_ring(on);
}
