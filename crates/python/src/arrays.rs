//! Shaped arrays, and what the bindings of contexts and vectors share.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenfold::{Error, ErrorKind, Result};
use tenfold_arrays::memory;

use crate::calls::{call, call_here, exception};
use crate::storage::{Stored, store};
use crate::vector::Vector;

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

#[pymethods]
impl Packing {
    #[new]
    fn new(
        py: Python,
        shape: Vec<usize>,
        batch_axis: Option<usize>,
        slots: usize,
    ) -> PyResult<Self> {
        let packing = tenfold::array::Packing::new(&shape, batch_axis, slots);
        packing.map(Self).map_err(|error| exception(py, error))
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

    fn batch_axis_in(&self, shape: Vec<usize>) -> Option<usize> {
        self.0.batch_axis_in(&shape)
    }

    fn flat_places<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<u32>>> {
        Ok(PyArray1::from_vec(py, call_here(py, || self.0.places())?))
    }
}

/// An array as it is stored.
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

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        reserve_bytes(py, &path, self.0.vector().memory() + self.0.vector().checks_memory())?;
        store(py, path, self.0.kind(), |writer| self.0.write(writer))
    }
}
