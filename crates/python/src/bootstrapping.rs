//! Bootstrapping's plans, for the compiler, and its figures, for users.

use pyo3::prelude::*;
use tenfold_base::security;
use tenfold_circuits::bootstrap::{Bootstrapper, Goal, Plan};

use crate::calls::call;

/// `drift` and `deviation` are shares of the values' bound.
#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Figures {
    slots: u32,
    drift: f64,
    deviation: f64,
    key_bytes: usize,
    modulus_bits: f64,
}

pub fn figures(bootstrapper: &Bootstrapper) -> Figures {
    let accuracy = bootstrapper.accuracy();
    Figures {
        slots: bootstrapper.recipe().slots,
        drift: accuracy.drift,
        deviation: accuracy.deviation,
        key_bytes: bootstrapper.key_bytes(),
        modulus_bits: bootstrapper.modulus_bits(),
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct BootstrapPlan(pub Plan);

#[pymethods]
impl BootstrapPlan {
    /// Each scale is multiplied by the values' bound.
    #[staticmethod]
    fn find(
        py: Python,
        slots: usize,
        error: f64,
        deviations: f64,
        input_scale: f64,
        output_scale: f64,
        levels: Vec<u64>,
    ) -> PyResult<Option<Self>> {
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
