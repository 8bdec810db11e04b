//! The client's steps, on NumPy's arrays.

use std::sync::OnceLock;

use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tenfold::steps::{
    self, Arranged, BadRows, ClientSteps, Function, Math, Meaning, Norm, TableSteps,
};
use tenfold::{Error, InputInfo, Label, Result, Tensor};

use crate::advice;
use crate::calls::{call_here, exception};
use crate::columns::{column, values};
use crate::model_records::{arrays, slices};

/// Computes as scikit-learn does on this machine. It keeps what NumPy raised.
#[derive(Default)]
struct NumPy(OnceLock<PyErr>);

fn float_type(single: bool) -> (&'static str,) {
    (if single { "float32" } else { "float64" },)
}

impl NumPy {
    fn lend<T: Send>(py: Python, work: impl FnOnce(&Self) -> Result<T> + Send) -> PyResult<T> {
        let numpy = Self::default();
        call_here(py, || work(&numpy)).map_err(|error| numpy.0.into_inner().unwrap_or(error))
    }

    fn compute(&self, work: impl FnOnce(Python) -> PyResult<Vec<f64>>) -> Result<Vec<f64>> {
        Python::attach(work).map_err(|error| {
            self.0.get_or_init(|| error);
            Error::Interrupted
        })
    }
}

impl Math for NumPy {
    fn apply(&self, function: Function, x: &[f64], single: bool) -> Result<Vec<f64>> {
        self.compute(|py| {
            let x = PyArray1::from_slice(py, x).call_method1("astype", float_type(single))?;
            values(&py.import("numpy")?.call_method1(function.name(), (x,))?)
        })
    }

    fn project(
        &self,
        columns: &[f64],
        rows: usize,
        weights: &[Vec<f64>],
        single: bool,
    ) -> Result<Vec<f64>> {
        self.compute(|py| {
            let weights = PyArray2::from_vec2(py, weights)?;
            let x = PyArray1::from_slice(py, columns).reshape([weights.shape()[1], rows])?;
            let [x, weights] = [x, weights]
                .map(|matrix| matrix.call_method1("astype", float_type(single))?.getattr("T"));
            values(&x?.matmul(weights?)?.call_method1("ravel", ("F",))?)
        })
    }

    fn norms(&self, norm: Norm, columns: &[f64], rows: usize, single: bool) -> Result<Vec<f64>> {
        if rows == 0 || norm == Norm::Max {
            return norm.of_rows(columns, rows, single);
        }
        self.compute(|py| {
            let numpy = py.import("numpy")?;
            let x = PyArray1::from_slice(py, columns).reshape([columns.len() / rows, rows])?;
            let x = x.getattr("T")?.call_method1("astype", (float_type(single).0, "C"))?;
            values(&match norm {
                Norm::L1 => numpy.call_method1("abs", (x,))?.call_method1("sum", (1,))?,
                _ => {
                    let squares = numpy.call_method1("einsum", ("ij,ij->i", &x, &x))?;
                    numpy.call_method1("sqrt", (squares,))?
                }
            })
        })
    }
}

/// A user's table, with an array for each of the model's columns that it has.
#[derive(FromPyObject)]
pub struct Given<'py> {
    arrays: Vec<Option<Bound<'py, PyUntypedArray>>>,
    sparse: bool,
}

impl Given<'_> {
    fn arranged(self) -> PyResult<Arranged> {
        let columns = self.arrays.iter().map(|array| array.as_ref().map(column).transpose());
        Ok(Arranged { columns: columns.collect::<PyResult<_>>()?, sparse: self.sparse })
    }
}

/// `cause` continues a sentence about the cell, and ends with the fix.
#[pyclass(frozen, get_all, module = "tenfold._native")]
#[derive(Clone)]
pub struct Fault {
    row: usize,
    /// Or the argument, in a model that takes tensors.
    column: usize,
    element: Option<usize>,
    cause: String,
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Encoded {
    inputs: Vec<Py<PyArray1<f64>>>,
    faults: Vec<Fault>,
}

fn table_of(steps: &ClientSteps) -> Result<&TableSteps> {
    steps.table().ok_or_else(|| Error::malformed("the steps take no table"))
}

pub fn encode(
    py: Python,
    steps: &ClientSteps,
    table: Given,
    ranges: &[InputInfo],
    mask: bool,
) -> PyResult<Encoded> {
    let (table, bad) = (table.arranged()?, if mask { BadRows::Mask } else { BadRows::Refuse });
    let encoded = NumPy::lend(py, |math| table_of(steps)?.encode(table, ranges, bad, math))?;
    Ok(Encoded::new(py, encoded))
}

impl Encoded {
    fn new(py: Python, encoded: steps::Encoded) -> Self {
        let fault = |steps::Fault { row, column, part, fault }| Fault {
            row,
            column: column.index,
            element: if let steps::Part::Element(at) = part { Some(at) } else { None },
            cause: format!("{}. {}", advice::cell_problem(fault), advice::cell_fix(fault)),
        };
        let faults = encoded.faults.into_iter().map(fault).collect();
        Self { inputs: arrays(py, encoded.inputs), faults }
    }
}

/// `values` are whole if they are `indices`, which may point into `labels`.
#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Finished {
    values: Py<PyAny>,
    indices: bool,
    labels: Option<Vec<Py<PyAny>>>,
}

impl Finished {
    fn new(py: Python, steps::Finished { tensor, meaning }: steps::Finished) -> PyResult<Self> {
        let label = |label: &Label| match label {
            Label::Bool(flag) => flag.into_py_any(py),
            Label::Integer(whole) => whole.into_py_any(py),
            Label::Real(real) => real.into_py_any(py),
            Label::Text(text) => (&**text).into_py_any(py),
        };
        let labels = match &meaning {
            Meaning::Labels(labels) => Some(labels.iter().map(label).collect::<PyResult<_>>()?),
            _ => None,
        };
        let shape = tensor.shape().to_vec();
        let flat = PyArray1::from_vec(py, tensor.into_values());
        let values = flat.call_method1("reshape", (shape,))?.unbind();
        Ok(Self { values, indices: meaning != Meaning::Reals, labels })
    }
}

fn tensor(py: Python, array: &PyReadonlyArrayDyn<f64>) -> PyResult<Tensor> {
    Tensor::new(array.shape(), array.to_vec()?).map_err(|error| exception(py, error))
}

/// Runs a JSON list of steps after decryption. `x` is in C's order.
#[pyfunction]
pub fn run_ending(py: Python, steps: &str, x: PyReadonlyArrayDyn<f64>) -> PyResult<Finished> {
    let x = tensor(py, &x)?;
    Finished::new(py, call_here(py, || steps::Ending::parse(steps)?.run(&x))?)
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Steps(ClientSteps);

#[pymethods]
impl Steps {
    #[new]
    fn new(py: Python, text: &str) -> PyResult<Self> {
        call_here(py, || ClientSteps::parse(text).map(Self))
    }

    fn check(&self, py: Python, inputs: Vec<Vec<usize>>, outputs: Vec<Vec<usize>>) -> PyResult<()> {
        call_here(py, || self.0.check(&inputs, &outputs))
    }

    /// The user's columns that something reads.
    #[getter]
    fn needed(&self) -> Vec<usize> {
        self.0.table().map(TableSteps::needed).unwrap_or_default()
    }

    fn encode(&self, py: Python, table: Given, mask: bool) -> PyResult<Encoded> {
        encode(py, &self.0, table, &[], mask)
    }

    /// From each argument's values, flat.
    fn prepare(
        &self,
        py: Python,
        given: Vec<PyReadonlyArray1<f64>>,
        mask: bool,
    ) -> PyResult<Encoded> {
        let (given, bad) = (slices(&given)?, if mask { BadRows::Mask } else { BadRows::Refuse });
        let encoded = call_here(py, || {
            let steps = self.0.preparation();
            steps.ok_or_else(|| Error::malformed("the steps prepare nothing"))?.encode(&given, bad)
        })?;
        Ok(Encoded::new(py, encoded))
    }

    /// After the steps, the numbers of one of `columns` after another. They may be NaN.
    fn numbers<'py>(
        &self,
        py: Python<'py>,
        table: Given,
        columns: Vec<usize>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let table = table.arranged()?;
        let block = NumPy::lend(py, |math| {
            table_of(&self.0)?.run(table, BadRows::Refuse, math)?.numbers(&columns, true)
        })?;
        Ok(PyArray1::from_vec(py, block))
    }

    /// After the steps, whether each of `columns` holds finite numbers, and NaN if `gaps` says so.
    fn hold_numbers(
        &self,
        py: Python,
        table: Given,
        columns: Vec<usize>,
        gaps: Vec<bool>,
    ) -> PyResult<Vec<bool>> {
        let table = table.arranged()?;
        NumPy::lend(py, |math| {
            let sheet = table_of(&self.0)?.run(table, BadRows::Refuse, math)?;
            Ok(columns
                .into_iter()
                .zip(gaps)
                .map(|(i, gaps)| sheet.holds_numbers(i, gaps))
                .collect())
        })
    }

    /// The outputs are in C's order.
    fn finish(&self, py: Python, outputs: Vec<PyReadonlyArrayDyn<f64>>) -> PyResult<Vec<Finished>> {
        let outputs = outputs.iter().map(|array| tensor(py, array)).collect::<PyResult<_>>()?;
        let results = call_here(py, || self.0.finish(outputs))?;
        results.into_iter().map(|result| Finished::new(py, result)).collect()
    }
}
