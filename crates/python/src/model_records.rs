//! What Python is told of models, as records with named fields.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tenfold_program::{self as program, Cause};

use crate::advice;

pub fn arrays(py: Python, values: Vec<Vec<f64>>) -> Vec<Py<PyArray1<f64>>> {
    values.into_iter().map(|values| PyArray1::from_vec(py, values).unbind()).collect()
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct InputInfo {
    name: String,
    shape: Vec<usize>,
    low: Vec<f64>,
    high: Vec<f64>,
}

impl From<tenfold::InputInfo<'_>> for InputInfo {
    fn from(tenfold::InputInfo { name, shape, low, high, .. }: tenfold::InputInfo) -> Self {
        Self { name: name.into(), shape, low: low.into(), high: high.into() }
    }
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct OutputInfo {
    name: String,
    shape: Vec<usize>,
    bound: f64,
    tolerance: f64,
    error: f64,
}

impl From<tenfold::OutputInfo<'_>> for OutputInfo {
    fn from(info: tenfold::OutputInfo) -> Self {
        let tenfold::OutputInfo { name, shape, bound, tolerance, error, .. } = info;
        Self { name: name.into(), shape, bound, tolerance, error }
    }
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
#[derive(Clone)]
pub struct Refusal {
    samples: Vec<usize>,
    cause: &'static str,
    message: String,
}

impl From<program::Refusal> for Refusal {
    fn from(program::Refusal { samples, cause, error }: program::Refusal) -> Self {
        let cause = match cause {
            Cause::Input => "input",
            Cause::Range => "range",
            Cause::Group => "group",
        };
        Self { samples, cause, message: advice::message(&error) }
    }
}

/// Each output, flat and before the client's steps.
#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Results {
    outputs: Vec<Py<PyArray1<f64>>>,
    refusals: Vec<Refusal>,
}

impl Results {
    pub fn new(py: Python, program::Results { outputs, refusals }: program::Results) -> Self {
        let refusals = refusals.into_iter().map(Into::into).collect();
        Self { outputs: arrays(py, outputs), refusals }
    }
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct StepSummary {
    label: String,
    limbs: usize,
    dropped: usize,
    bootstraps: usize,
    cost: usize,
    weight_bytes: usize,
    working_bytes: usize,
}

impl From<program::StepSummary<'_>> for StepSummary {
    fn from(step: program::StepSummary) -> Self {
        let program::StepSummary {
            limbs, dropped, bootstraps, weight_bytes, working_bytes, ..
        } = step;
        let (label, cost) = (step.label.into(), step.cost.total());
        Self { label, limbs, dropped, bootstraps, cost, weight_bytes, working_bytes }
    }
}

/// Bytes that servers have yet to take: once for all, for each client, and for each group.
#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct MemoryParts {
    shared: usize,
    keys: usize,
    working: usize,
}

impl From<program::MemoryParts> for MemoryParts {
    fn from(program::MemoryParts { shared, keys, working }: program::MemoryParts) -> Self {
        Self { shared, keys, working }
    }
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Progress {
    done: usize,
    planned: usize,
}

impl Progress {
    pub fn of(progress: &program::Progress) -> Self {
        let (done, planned) = progress.read();
        Self { done, planned }
    }
}

pub fn slices<'a>(arrays: &'a [PyReadonlyArray1<f64>]) -> PyResult<Vec<&'a [f64]>> {
    arrays.iter().map(|array| Ok(array.as_slice()?)).collect()
}
