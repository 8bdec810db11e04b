//! Shaped arrays, and what the bindings of contexts and vectors share.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenfold::array::Tiling;
use tenfold::{Error, ErrorKind, Plain, Result};
use tenfold_arrays::memory;

use crate::calls::{call, call_here, exception};
use crate::operations::{Operation, Prepared};
use crate::products::Product;
use crate::storage::{Stored, store};
use crate::vector::{Operand, Vector};

/// Up to this much memory, one pass over it is quicker than waking threads.
const QUICK_BYTES: usize = 2 << 20;

/// For an operation that only passes over `bytes` of memory.
pub fn call_quick<T: Send>(
    py: Python,
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    if bytes <= QUICK_BYTES { call_here(py, work) } else { call(py, work) }
}

/// Has the core put its needs of memory to `tenfold._util.memory`.
pub fn watch_memory() {
    memory::ask_with(|bytes, what, fix| {
        let ask = |py: Python| {
            let available = py.import("tenfold._util.memory").and_then(|module| {
                module.call_method1("require", (bytes, what, fix))?;
                module.call_method0("available_memory")?.extract::<f64>()
            });
            // Anything else was raised by a signal's handler.
            available.map(|bytes| bytes as usize).map_err(|error| {
                match error.is_instance_of::<PyMemoryError>(py) {
                    true => ErrorKind::Memory.error(error.value(py).to_string()),
                    false => Error::Interrupted,
                }
            })
        };
        Python::try_attach(ask).unwrap_or(Ok(0))
    });
}

/// With no path, `bytes` of memory are gathered in a buffer that doubles, and copied for Python.
pub fn reserve_bytes(py: Python, path: &Option<PathBuf>, bytes: usize) -> PyResult<()> {
    let bytes = if path.is_none() { 2 * bytes } else { 0 };
    let fix = "Use save(path), which streams.";
    call_here(py, || memory::reserve(bytes, "turning this into bytes", fix))
}

#[pyfunction]
pub fn room(size: usize, slots: usize) -> usize {
    tenfold::array::room(size, slots)
}

#[pyclass(frozen, subclass, eq, module = "tenfold._native")]
#[derive(PartialEq)]
pub struct Packing(pub tenfold::array::Packing);

impl Packing {
    pub fn of(py: Python, packing: Result<tenfold::array::Packing>) -> PyResult<Self> {
        packing.map(Self).map_err(|error| exception(py, error))
    }
}

#[derive(FromPyObject)]
enum Given<'py> {
    Packing(PyRef<'py, Packing>),
    Shape(Vec<usize>),
}

#[pymethods]
impl Packing {
    /// A copy, or the packing of a shape under a context with no tiles.
    #[new]
    #[pyo3(signature = (shape, batch_axis = None, slots = 1))]
    fn new(py: Python, shape: Given, batch_axis: Option<usize>, slots: usize) -> PyResult<Self> {
        match shape {
            Given::Packing(other) => Ok(Self(other.0.clone())),
            Given::Shape(shape) => {
                Self::of(py, tenfold::array::Packing::new(&shape, batch_axis, Tiling::none(slots)))
            }
        }
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    #[getter]
    fn batch_axis(&self) -> Option<usize> {
        self.0.batch_axis()
    }

    #[getter]
    fn slots(&self) -> usize {
        self.0.slots()
    }

    #[getter]
    fn count(&self) -> usize {
        self.0.count()
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    #[getter]
    fn room(&self) -> usize {
        self.0.room()
    }

    #[getter]
    fn has_gaps(&self) -> bool {
        self.0.has_gaps()
    }

    #[getter]
    fn has_views(&self) -> bool {
        self.0.tiling().above > 0
    }

    #[getter]
    fn is_row_major(&self) -> bool {
        self.0.is_row_major()
    }

    #[getter]
    fn is_canonical(&self) -> bool {
        self.0.is_canonical()
    }

    #[getter]
    fn spare(&self) -> bool {
        self.0.spare()
    }

    #[getter]
    fn copy_offsets(&self) -> Vec<u32> {
        self.0.copy_offsets()
    }

    fn canonical(&self, py: Python, shape: Vec<usize>) -> PyResult<Self> {
        Self::of(py, self.0.like(&shape))
    }

    fn reshaped(&self, py: Python, shape: Vec<usize>) -> PyResult<Self> {
        Self::of(py, self.0.reshaped(&shape))
    }

    fn beside(&self, py: Python, shape: Vec<usize>) -> PyResult<Self> {
        Self::of(py, self.0.beside(&shape))
    }

    fn meeting(
        &self,
        py: Python,
        depth: usize,
        other: &Self,
        other_depth: usize,
    ) -> PyResult<Self> {
        Self::of(py, self.0.meeting(depth, &other.0, other_depth))
    }

    fn shared_after(&self, py: Python, operation: &Operation) -> PyResult<Self> {
        call(py, || self.0.shared_after(&operation.0)).map(Self)
    }

    fn flat_places<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<u32>>> {
        Ok(PyArray1::from_vec(py, call_here(py, || self.0.places())?))
    }
}

/// A vector with its packing.
#[pyclass(frozen, module = "tenfold._native")]
pub struct Array(pub tenfold::Array);

#[pymethods]
impl Array {
    #[new]
    fn new(py: Python, vector: &Vector, packing: &Packing) -> PyResult<Self> {
        call_here(py, || tenfold::Array::new(vector.0.clone(), packing.0.clone())).map(Self)
    }

    #[getter]
    fn vector(&self) -> Vector {
        Vector(self.0.vector().clone())
    }

    #[getter]
    fn packing(&self) -> Packing {
        Packing(self.0.packing().clone())
    }

    /// `weights` come with their shape. `sparse` is for the tests.
    #[pyo3(signature = (operation, weights, target, sparse = false))]
    fn contract(
        &self,
        py: Python,
        operation: &Operation,
        weights: Option<(Operand, Vec<usize>)>,
        target: Option<&Packing>,
        sparse: bool,
    ) -> PyResult<Self> {
        let given =
            weights.as_ref().map(|(values, shape)| PyResult::Ok((values.numbers()?, shape)));
        let (given, array, operation) = (given.transpose()?, &self.0, &operation.0);
        let contract = || {
            let weights = given.map(|(numbers, shape)| Plain::new(numbers, shape)).transpose()?;
            match target {
                Some(target) if sparse => {
                    array.contract_sparse(operation, weights.as_ref(), &target.0)
                }
                Some(target) => array.contract_into(operation, weights.as_ref(), &target.0),
                None => array.contract(operation, weights.as_ref()),
            }
        };
        call(py, contract).map(Self)
    }

    fn contract_prepared(
        &self,
        py: Python,
        operation: &Operation,
        weights: &Prepared,
    ) -> PyResult<Self> {
        call(py, || self.0.contract_prepared(&operation.0, &weights.weights)).map(Self)
    }

    fn product(&self, py: Python, other: &Self, product: &Product) -> PyResult<Self> {
        call(py, || self.0.product(&other.0, &product.0)).map(Self)
    }

    fn moved_into(&self, py: Python, packing: &Packing) -> PyResult<Self> {
        call(py, || self.0.moved_into(&packing.0)).map(Self)
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        reserve_bytes(py, &path, self.0.vector().memory() + self.0.vector().checks_memory())?;
        store(py, path, self.0.kind(), |writer| self.0.write(writer))
    }
}
