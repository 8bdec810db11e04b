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

/// The fields of a [`Goal`].
#[derive(FromPyObject)]
struct Wanted {
    degree: usize,
    least_slots: usize,
    slots: usize,
    error: f64,
    deviations: f64,
    repeats: f64,
    input_scale: f64,
    output_scale: f64,
    input_bits: f64,
    levels: Vec<u64>,
}

#[pymethods]
impl BootstrapPlan {
    /// The plan of a functional bootstrap.
    #[staticmethod]
    fn find(py: Python, goal: Wanted) -> PyResult<Option<Self>> {
        let goal = Goal {
            degree: goal.degree,
            functional: true,
            least_slots: goal.least_slots,
            slots: goal.slots,
            error: goal.error,
            deviations: goal.deviations,
            repeats: goal.repeats,
            input_scale: goal.input_scale,
            output_scale: goal.output_scale,
            input_bits: goal.input_bits,
            levels: &goal.levels,
        };
        call(py, || Ok(goal.plan().map(Self)))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0.recipe)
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
pub fn bootstrap_degrees() -> Vec<usize> {
    security::sparse_limits().into_iter().map(|row| row.0).collect()
}

#[cfg(feature = "insecure-test-ring")]
#[pyfunction]
pub fn use_insecure_test_ring(on: bool) {
    security::use_insecure_test_ring(on);
}
