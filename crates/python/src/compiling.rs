//! The parts from which the compiler builds a program.

use std::num::NonZeroUsize;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tenfold_base::{proto, random::from_os, security::Security};
use tenfold_circuits::{Cost, Layout, linear};
use tenfold_program::{self as program, Bilinear, Factor, Operation, Sum};
use tenfold_ring::{Backend, Prime};

use crate::bootstrapping::BootstrapPlan;
use crate::calls::{call, call_here};
use crate::products::ProductPlan;
use crate::series::FourierSeries;

#[pyfunction]
#[pyo3(signature = (bits = 128))]
pub fn security_limits(py: Python, bits: u32) -> PyResult<Vec<(usize, u32)>> {
    call_here(py, || Ok(Security::from_bits(bits)?.limits().collect()))
}

#[pyfunction]
pub fn prime_below(limit: u64, degree: usize, taken: Vec<u64>) -> Option<u64> {
    tenfold_ring::prime_below(limit, degree, &taken)
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct LinearPlan(pub Arc<linear::LinearPlan>);

#[pymethods]
impl LinearPlan {
    #[new]
    #[pyo3(signature = (rows, columns, weights, shape, degree, chained, babies = None))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python,
        rows: PyReadonlyArray1<u32>,
        columns: PyReadonlyArray1<u32>,
        weights: PyReadonlyArray1<f64>,
        shape: (usize, usize),
        degree: usize,
        chained: bool,
        babies: Option<(NonZeroUsize, NonZeroUsize)>,
    ) -> PyResult<Self> {
        let babies = babies.map(|(stride, count)| linear::BabySteps { stride, count });
        let entries = rows.as_slice()?.iter().zip(columns.as_slice()?).zip(weights.as_slice()?);
        let entries = entries.map(|((&row, &column), &weight)| linear::Entry {
            row: row as usize,
            column: column as usize,
            weight,
        });
        call(py, || {
            let [output, input] = [shape.0, shape.1].map(|size| Layout::dense(size, degree / 2));
            let plan = linear::LinearPlan::with_baby_steps(
                entries, input, output, degree, chained, babies,
            );
            Ok(Self(Arc::new(plan?)))
        })
    }

    #[getter]
    fn period(&self) -> usize {
        self.0.period()
    }

    #[getter]
    fn diagonals(&self) -> usize {
        self.0.diagonal_count()
    }

    #[getter]
    fn diagonals_per_output(&self) -> usize {
        self.0.diagonals_per_output()
    }

    #[getter]
    fn plaintexts(&self) -> usize {
        self.0.plaintext_count()
    }

    #[getter]
    fn plaintext_period(&self) -> usize {
        self.0.plaintext_period()
    }

    #[getter]
    fn folded(&self) -> usize {
        self.0.folded()
    }

    #[getter]
    fn input_folded(&self) -> usize {
        1 << self.0.input_folds().len()
    }

    #[getter]
    fn rotations(&self) -> Vec<usize> {
        self.0.rotations().into_iter().collect()
    }

    #[getter]
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// Every position of the output, for a flat input that is padded with zeros.
    fn simulate<'py>(
        &self,
        py: Python<'py>,
        input: PyReadonlyArray1<f64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let mut input = input.as_array().to_vec();
        let output = call(py, || {
            input.resize(self.0.input().positions(), 0.0);
            let mut output = vec![0.0; self.0.output().positions()];
            self.0.simulate(&input, &mut output).map(|()| output)
        })?;
        Ok(PyArray1::from_vec(py, output))
    }

    #[getter]
    fn rounds_baby_steps(&self) -> bool {
        self.0.rounds_baby_steps()
    }

    #[getter]
    fn rotation_counts(&self) -> RotationCounts {
        let [hoisted, babies, giants] = self.0.rotation_counts();
        RotationCounts { hoisted, babies, giants, total: hoisted + babies + giants }
    }
}

/// `hoisted` counts the inputs whose baby steps share a decomposition.
#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct RotationCounts {
    hoisted: usize,
    babies: usize,
    giants: usize,
    total: usize,
}

#[derive(FromPyObject)]
enum Bias {
    /// Each digit is a length, a stride among the positions, and one in the table.
    Tiled {
        table: Vec<f64>,
        digits: Vec<[u32; 3]>,
        rest: f64,
    },
    ByPosition(Vec<f64>),
}

impl From<Bias> for program::Bias {
    fn from(bias: Bias) -> Self {
        let digit = |[length, stride, table_stride]: [u32; 3]| proto::tiled_sum::Digit {
            length,
            stride,
            table_stride,
        };
        match bias {
            Bias::Tiled { table, digits, rest } => {
                Self { values: table, digits: digits.into_iter().map(digit).collect(), rest }
            }
            Bias::ByPosition(values) => values.into(),
        }
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Step(program::Step);

#[pymethods]
impl Step {
    #[staticmethod]
    fn product(label: String, bound: f64, limbs: usize, left: usize, right: usize) -> Self {
        Self(program::Step { label, bound, limbs, operation: Operation::Product { left, right } })
    }

    /// Each factor is an operand, and the limbs, the drop and the scale of its pieces.
    #[staticmethod]
    fn bilinear(
        label: String,
        bound: f64,
        limbs: usize,
        factors: [(u32, u32, u32, f64); 2],
        plan: &ProductPlan,
    ) -> Self {
        let factors =
            factors.map(|(operand, limbs, drop, scale)| Factor { operand, limbs, drop, scale });
        let operation = Operation::Bilinear(Bilinear { factors, plan: Arc::clone(&plan.0) });
        Self(program::Step { label, bound, limbs, operation })
    }

    #[staticmethod]
    fn bootstrap(label: String, bound: f64, limbs: usize, operand: usize, size: usize) -> Self {
        let operation = Operation::Bootstrap { operand, size };
        Self(program::Step { label, bound, limbs, operation })
    }

    #[staticmethod]
    fn fourier(
        label: String,
        bound: f64,
        limbs: usize,
        term: (usize, PyRef<FourierSeries>),
        bias: Bias,
        drop: usize,
        scale: f64,
    ) -> Self {
        let terms = vec![(term.0, term.1.0.clone())];
        let operation = Operation::Fourier(Sum { terms, bias: bias.into(), drop, scale });
        Self(program::Step { label, bound, limbs, operation })
    }

    #[staticmethod]
    fn combine(
        label: String,
        bound: f64,
        limbs: usize,
        terms: Vec<(usize, f64)>,
        bias: Bias,
        drop: usize,
        scale: f64,
    ) -> Self {
        let operation = Operation::Combine(Sum { terms, bias: bias.into(), drop, scale });
        Self(program::Step { label, bound, limbs, operation })
    }

    #[staticmethod]
    fn affine(
        label: String,
        bound: f64,
        limbs: usize,
        terms: Vec<(usize, PyRef<LinearPlan>)>,
        bias: Bias,
        drop: usize,
        scale: f64,
    ) -> Self {
        let terms = terms.iter().map(|(operand, plan)| (*operand, Arc::clone(&plan.0))).collect();
        let operation = Operation::Affine(Sum { terms, bias: bias.into(), drop, scale });
        Self(program::Step { label, bound, limbs, operation })
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct ProgramInput(proto::InputSpec);

#[pymethods]
impl ProgramInput {
    #[new]
    #[pyo3(signature = (*, name, shape, low, high, packing, scale, paired = false, projected = 0, limbs = 0))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        name: String,
        shape: Vec<u32>,
        low: Vec<f64>,
        high: Vec<f64>,
        packing: Vec<u32>,
        scale: f64,
        paired: bool,
        projected: u32,
        limbs: u32,
    ) -> Self {
        Self(proto::InputSpec { name, shape, low, high, packing, scale, paired, projected, limbs })
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct ProgramOutput(proto::Output);

#[pymethods]
impl ProgramOutput {
    #[new]
    #[pyo3(signature = (*, name, shape, value, limbs, bound, tolerance, error, paired = false, reply_scale = 0.0))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        name: String,
        shape: Vec<u32>,
        value: u32,
        limbs: u32,
        bound: f64,
        tolerance: f64,
        error: f64,
        paired: bool,
        reply_scale: f64,
    ) -> Self {
        Self(proto::Output {
            name,
            shape,
            value,
            limbs,
            bound,
            tolerance,
            error,
            reply_scale,
            paired,
        })
    }
}

#[derive(FromPyObject)]
struct ReplyRing {
    degree: u32,
    primes: Vec<u64>,
    special: Vec<u64>,
    guard_scale: f64,
}

#[derive(FromPyObject)]
struct Header {
    degree: u32,
    primes: Vec<u64>,
    special_primes: Vec<u64>,
    #[pyo3(default)]
    digit_width: u32,
    #[pyo3(default)]
    reply_ring: Option<ReplyRing>,
    group_size: u32,
    inputs: Vec<Py<ProgramInput>>,
    outputs: Vec<Py<ProgramOutput>>,
    guards: Vec<u32>,
    #[pyo3(default)]
    guard_per_sample: bool,
    #[pyo3(default)]
    shares: u32,
    encrypted_weights: bool,
    interface: String,
    notes: String,
    bootstrapping: Option<Py<BootstrapPlan>>,
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Program(pub Arc<program::Program>);

#[pymethods]
impl Program {
    #[new]
    fn new(py: Python, header: Header, steps: Vec<PyRef<Step>>) -> PyResult<Self> {
        let Header { degree, primes, special_primes, digit_width, encrypted_weights, .. } = header;
        let mut header = proto::Program {
            parameters: Some(proto::Parameters { degree, primes, special_primes, digit_width }),
            guard_reply_scale: header.reply_ring.as_ref().map_or(0.0, |ring| ring.guard_scale),
            reply_ring: header.reply_ring.map(|ReplyRing { degree, primes, special, .. }| {
                proto::Parameters { degree, primes, special_primes: special, digit_width: 0 }
            }),
            group_size: header.group_size,
            inputs: header.inputs.iter().map(|input| input.get().0.clone()).collect(),
            outputs: header.outputs.iter().map(|output| output.get().0.clone()).collect(),
            guards: header.guards,
            guard_per_sample: header.guard_per_sample,
            shares: header.shares,
            encrypted_weights,
            interface: header.interface,
            notes: header.notes,
            bootstrapping: header.bootstrapping.map(|plan| plan.get().0.recipe.clone()),
            ..Default::default()
        };
        let steps = steps.iter().map(|step| step.0.clone()).collect();
        call(py, || {
            if encrypted_weights {
                header.salt = from_os::<16>()?.into();
            }
            Ok(Self(Arc::new(program::Program::new(header, steps)?.with_large_steps_encoded())))
        })
    }

    /// How many times smaller than its tolerance the noise of a shared output must be.
    #[staticmethod]
    fn share_margin(shares: u64, slots: usize) -> f64 {
        program::share_margin(shares, slots)
    }

    /// The server's work for one group of samples, in products of limbs.
    #[getter]
    fn cost(&self) -> usize {
        self.0.cost().total()
    }

    /// The bytes of the keys, and those of one request with its reply.
    fn sizes(&self, py: Python) -> PyResult<Sizes> {
        let spec = call_here(py, || self.0.spec(Vec::new()))?;
        Ok(Sizes { keys: spec.key_bytes(), traffic: spec.request_bytes() + spec.reply_bytes() })
    }

    /// The bytes that a server holds, on one thread.
    #[getter]
    fn memory(&self) -> usize {
        self.0.memory()
    }
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Sizes {
    keys: usize,
    traffic: usize,
}

/// The seconds that one unit of a program's cost takes here, on one thread.
#[pyfunction]
pub fn cost_seconds(py: Python, degree: usize, prime: u64) -> PyResult<f64> {
    call(py, || Ok(Cost::unit_time(&Prime::new(prime, degree, Backend::current()?)?).as_secs_f64()))
}

#[pyfunction]
pub fn transform_seconds(py: Python, degree: usize, prime: u64) -> PyResult<f64> {
    call(py, || {
        Ok(Cost::transform_time(&Prime::new(prime, degree, Backend::current()?)?).as_secs_f64())
    })
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct ChebyshevSeries(tenfold_circuits::ChebyshevSeries);

#[pymethods]
impl ChebyshevSeries {
    #[new]
    fn new(coefficients: Vec<f64>) -> Self {
        Self(tenfold_circuits::ChebyshevSeries::new(coefficients))
    }

    fn double<'py>(
        &self,
        py: Python<'py>,
        points: PyReadonlyArray1<f64>,
        limit: f64,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let points = points.as_slice()?;
        Ok(PyArray1::from_vec(py, call(py, || self.0.double(points, limit))?))
    }

    fn single<'py>(
        &self,
        py: Python<'py>,
        points: PyReadonlyArray1<f32>,
        limit: f64,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let points = points.as_slice()?;
        Ok(PyArray1::from_vec(py, call(py, || self.0.single(points, limit))?))
    }
}
