//! Layouts of tensors, and the contractions that are planned between them.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenfold_base::{Result, ensure};
use tenfold_circuits::tensor::{self, Count, Digit, Placement};

use crate::calls::{call, call_here, exception};
use crate::compiling::LinearPlan;

/// Each digit's length and stride.
type Digits = Vec<(usize, usize)>;
type Flat<'py, T> = Bound<'py, PyArray1<T>>;

fn digits(pairs: Digits) -> Vec<Digit> {
    pairs.into_iter().map(|(length, stride)| Digit { length, stride }).collect()
}

fn pairs(digits: &[Digit]) -> Digits {
    digits.iter().map(|digit| (digit.length, digit.stride)).collect()
}

#[pyclass(frozen, eq, hash, module = "tenfold._native")]
#[derive(PartialEq, Eq, Hash)]
pub struct TensorLayout(pub tensor::TensorLayout);

impl TensorLayout {
    fn of(py: Python, layout: Result<tensor::TensorLayout>) -> PyResult<Self> {
        layout.map(Self).map_err(|error| exception(py, error))
    }
}

#[pymethods]
impl TensorLayout {
    #[new]
    #[pyo3(signature = (shape, digits, replicas, slots, size = None))]
    fn new(
        py: Python,
        shape: Vec<usize>,
        digits: Vec<Digits>,
        replicas: Digits,
        slots: usize,
        size: Option<usize>,
    ) -> PyResult<Self> {
        let axes = Vec::from_iter(digits.into_iter().map(self::digits));
        let layout = tensor::TensorLayout::new(&shape, &axes, &self::digits(replicas), slots);
        Self::of(py, layout.and_then(|layout| layout.with_size(size.unwrap_or(layout.size()))))
    }

    #[staticmethod]
    fn row_major(py: Python, shape: Vec<usize>, slots: usize) -> PyResult<Self> {
        Self::of(py, tensor::TensorLayout::row_major(&shape, slots))
    }

    #[staticmethod]
    fn strided(py: Python, shape: Vec<usize>, strides: Vec<usize>, slots: usize) -> PyResult<Self> {
        Self::of(py, tensor::TensorLayout::strided(&shape, &strides, slots))
    }

    #[staticmethod]
    fn tiled(py: Python, shape: Vec<usize>, tile: Vec<usize>, slots: usize) -> PyResult<Self> {
        Self::of(py, tensor::TensorLayout::tiled(&shape, &tile, slots))
    }

    fn with_size(&self, py: Python, size: usize) -> PyResult<Self> {
        Self::of(py, self.0.with_size(size))
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    #[getter]
    fn replicas(&self) -> Digits {
        pairs(self.0.replicas())
    }

    #[getter]
    fn origin(&self) -> usize {
        self.0.origin()
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    #[getter]
    fn slots(&self) -> usize {
        self.0.slots()
    }

    #[getter]
    fn period(&self) -> usize {
        self.0.flat().period
    }

    #[getter]
    fn ciphertexts(&self) -> usize {
        self.0.flat().ciphertexts
    }

    #[getter]
    fn is_tiled(&self) -> bool {
        self.0.is_tiled()
    }

    fn digits(&self, axis: usize) -> Option<Digits> {
        self.0.digits(axis).map(pairs)
    }

    fn offsets<'py>(&self, py: Python<'py>, axis: usize) -> Flat<'py, u32> {
        PyArray1::from_vec(py, self.0.offsets(axis))
    }

    fn replica_offsets<'py>(&self, py: Python<'py>) -> Flat<'py, u32> {
        PyArray1::from_vec(py, self.0.replica_offsets())
    }

    fn places<'py>(&self, py: Python<'py>) -> PyResult<Flat<'py, u32>> {
        Ok(PyArray1::from_vec(py, call_here(py, || self.0.places())?))
    }

    fn spread<'py>(
        &self,
        py: Python<'py>,
        values: PyReadonlyArray1<f64>,
    ) -> PyResult<Flat<'py, f64>> {
        let values = values.as_slice()?;
        Ok(PyArray1::from_vec(py, call_here(py, || self.0.spread(values))?))
    }

    fn permute(&self, py: Python, order: Vec<usize>) -> PyResult<Self> {
        Self::of(py, self.0.permute(&order))
    }

    fn reshape(&self, shape: Vec<usize>) -> Option<Self> {
        self.0.reshape(&shape).map(Self)
    }

    fn slice(
        &self,
        py: Python,
        axis: usize,
        first: usize,
        step: isize,
        length: usize,
    ) -> PyResult<Self> {
        Self::of(py, self.0.slice(axis, first, step, length))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyclass(frozen, eq, hash, module = "tenfold._native")]
#[derive(PartialEq, Eq, Hash)]
pub struct Window(tensor::Window);

#[pymethods]
impl Window {
    #[new]
    #[pyo3(signature = (
        inputs, outputs, taps = 1, stride = 1, dilation = 1, offset = 0, weights_per_output = 0,
        weights_per_tap = 0
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        inputs: usize,
        outputs: usize,
        taps: usize,
        stride: isize,
        dilation: isize,
        offset: isize,
        weights_per_output: usize,
        weights_per_tap: usize,
    ) -> Self {
        Self(tensor::Window {
            inputs,
            outputs,
            taps,
            stride,
            dilation,
            offset,
            weights_per_output,
            weights_per_tap,
        })
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

pub fn windows(windows: &[PyRef<Window>]) -> Vec<tensor::Window> {
    windows.iter().map(|window| window.0).collect()
}

#[derive(FromPyObject)]
enum Floats<'py> {
    Single(PyReadonlyArray1<'py, f32>),
    Double(PyReadonlyArray1<'py, f64>),
}

/// The one copy of an array, which every plan that is made from it shares.
#[pyclass(frozen, module = "tenfold._native")]
pub struct Weights(pub tensor::Weights);

fn finite(weights: tensor::Weights) -> Result<Weights> {
    ensure!(weights.largest().is_finite(), Range, "a weight is not finite. Check the model.");
    Ok(Weights(weights))
}

#[pymethods]
impl Weights {
    #[new]
    fn new(py: Python, values: Floats) -> PyResult<Self> {
        match &values {
            Floats::Single(values) => {
                let values = values.as_slice()?;
                call_here(py, || finite(tensor::Weights::from_singles(values)?))
            }
            Floats::Double(values) => {
                let values = values.as_slice()?;
                call_here(py, || finite(tensor::Weights::compact(values)?))
            }
        }
    }

    #[staticmethod]
    fn ones() -> Self {
        Self(tensor::Weights::ones())
    }

    fn scaled(&self, py: Python, factor: f64) -> PyResult<Self> {
        call_here(py, || finite(self.0.scaled(factor)))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Contraction(pub tensor::Contraction);

#[pymethods]
impl Contraction {
    #[new]
    #[pyo3(signature = (windows, weights = None))]
    fn new(py: Python, windows: Vec<PyRef<Window>>, weights: Option<&Weights>) -> PyResult<Self> {
        let weights = weights.map_or_else(tensor::Weights::ones, |weights| weights.0.clone());
        let contraction = tensor::Contraction::new(self::windows(&windows), weights);
        contraction.map(Self).map_err(|error| exception(py, error))
    }

    #[pyo3(signature = (input, output, degree, chained = false, zero_padded = false))]
    fn plan(
        &self,
        py: Python,
        input: &TensorLayout,
        output: &TensorLayout,
        degree: usize,
        chained: bool,
        zero_padded: bool,
    ) -> PyResult<LinearPlan> {
        let placement =
            Placement { input: &input.0, output: &output.0, degree, chained, zero_padded };
        call(py, || Ok(LinearPlan(Arc::new(self.0.plan(&placement)?))))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        input: PyReadonlyArray1<f64>,
    ) -> PyResult<Flat<'py, f64>> {
        let input = input.as_slice()?;
        Ok(PyArray1::from_vec(py, call(py, || self.0.evaluate(input))?))
    }

    fn row_sums(&self, py: Python) -> PyResult<Vec<[f64; 2]>> {
        call(py, || self.0.row_sums())
    }
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct PlanCount {
    diagonals: usize,
    plaintexts: usize,
    period: usize,
    hoisted: usize,
    babies: usize,
    giants: usize,
    keys: Vec<usize>,
    bytes: usize,
}

#[pyfunction]
#[pyo3(signature = (windows, input, output, degree, chained = false, zero_padded = false, limit = None))]
#[allow(clippy::too_many_arguments)]
pub fn count_plan(
    py: Python,
    windows: Vec<PyRef<Window>>,
    input: &TensorLayout,
    output: &TensorLayout,
    degree: usize,
    chained: bool,
    zero_padded: bool,
    limit: Option<usize>,
) -> PyResult<Option<PlanCount>> {
    let placement = Placement { input: &input.0, output: &output.0, degree, chained, zero_padded };
    let windows = self::windows(&windows);
    let count = call(py, || tensor::count(&windows, &placement, limit.unwrap_or(usize::MAX)))?;
    Ok(count.map(
        |Count { diagonals, plaintexts, period, hoisted, babies, giants, keys, bytes }| PlanCount {
            diagonals,
            plaintexts,
            period,
            hoisted,
            babies,
            giants,
            keys,
            bytes,
        },
    ))
}
