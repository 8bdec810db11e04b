//! TenSEAL's values as the engine's vectors.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tenfold::Result;
use tenfold_seal_format::{self as seal, Form, Loaded, Reals, Residues};

use crate::arrays::call_quick;
use crate::calls::{call, call_here};
use crate::context::Context;
use crate::seal::SealContext;
use crate::storage::Stored;
use crate::vector::Vector;

/// A vector or a tensor that was read. Integers have the scale 1.
#[derive(IntoPyObject)]
struct Parts {
    dimensions: Vec<u32>,
    batch: u32,
    vectors: Vec<Vector>,
    scale: f64,
}

impl Parts {
    fn new(loaded: Loaded<impl Into<tenfold::array::Vector>>, scale: f64) -> Self {
        let Loaded { dimensions, batch, vectors } = loaded;
        Self { dimensions, batch, vectors: vectors.into_iter().map(Vector::of).collect(), scale }
    }
}

#[derive(IntoPyObject)]
struct Decrypted<'py> {
    values: Bound<'py, PyArray1<f64>>,
    doubtful: bool,
    noise: f64,
}

fn form(tensor: bool) -> Form {
    if tensor { Form::Tensor } else { Form::Vector }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct SealReals(Reals);

#[pymethods]
impl SealReals {
    #[new]
    fn new(py: Python, context: &SealContext, scale: f64) -> PyResult<Self> {
        call_here(py, || Reals::new(&context.0, scale)).map(Self)
    }

    #[getter]
    fn context(&self) -> Context {
        Context(tenfold::Context::Real(Arc::clone(self.0.engine())))
    }

    #[getter]
    fn drift(&self) -> f64 {
        self.0.drift()
    }

    #[staticmethod]
    fn with_scale(py: Python, vector: &Vector, scale: f64) -> PyResult<Vector> {
        call_quick(py, vector.0.memory(), || Reals::with_scale(vector.0.as_real()?, scale))
            .map(Vector::of)
    }

    fn encrypt(&self, py: Python, values: PyReadonlyArray1<f64>, depth: usize) -> PyResult<Vector> {
        let values = values.as_slice()?;
        call(py, || self.0.encrypt(values, depth)).map(Vector::of)
    }

    fn decrypt<'py>(&self, py: Python<'py>, vector: &Vector) -> PyResult<Decrypted<'py>> {
        let seal::Decrypted { values, doubtful, noise } =
            call(py, || self.0.decrypt(vector.0.as_real()?))?;
        Ok(Decrypted { values: PyArray1::from_vec(py, values), doubtful, noise })
    }

    fn adopt(&self, py: Python, vector: &Vector, size: usize) -> PyResult<Vector> {
        call_quick(py, vector.0.memory(), || self.0.adopt(vector.0.as_real()?, size))
            .map(Vector::of)
    }

    fn sum_strided(
        &self,
        py: Python,
        vector: &Vector,
        stride: usize,
        count: usize,
    ) -> PyResult<Vector> {
        call(py, || self.0.sum_strided(vector.0.as_real()?, stride, count)).map(Vector::of)
    }

    #[staticmethod]
    fn read(
        py: Python,
        bytes: &[u8],
        tensor: bool,
        context: &SealContext,
        global_scale: Option<f64>,
    ) -> PyResult<Parts> {
        let (loaded, scale) =
            call(py, || Reals::read(bytes, form(tensor), &context.0, global_scale))?;
        Ok(Parts::new(loaded, scale))
    }

    fn write<'py>(
        &self,
        py: Python<'py>,
        dimensions: Vec<u32>,
        batch: u32,
        vectors: Vec<Py<Vector>>,
    ) -> Stored<'py> {
        let write = || {
            let vectors = vectors.iter().map(|x| x.get().0.as_real()).collect::<Result<_>>()?;
            self.0.write(Loaded { dimensions, batch, vectors })
        };
        Ok(PyBytes::new(py, &call(py, write)?))
    }

    fn with_promises(&self, py: Python, precision: u32, bound: f64) -> PyResult<Context> {
        call_here(py, || self.0.with_promises(precision, bound).map(tenfold::Context::Real))
            .map(Context)
    }

    fn release(&self, py: Python, vector: &Vector, target: &Context) -> PyResult<Vector> {
        call_here(py, || self.0.release(vector.0.as_real()?, target.0.as_real()?)).map(Vector::of)
    }

    fn receive(&self, py: Python, vector: &Vector) -> PyResult<Vector> {
        call_here(py, || self.0.receive(vector.0.as_real()?)).map(Vector::of)
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct SealResidues(Residues);

#[pymethods]
impl SealResidues {
    #[new]
    fn new(py: Python, context: &SealContext) -> PyResult<Self> {
        call_here(py, || Residues::new(&context.0)).map(Self)
    }

    #[getter]
    fn context(&self) -> Context {
        Context(tenfold::Context::Exact(Arc::clone(self.0.engine())))
    }

    fn adopt(&self, py: Python, vector: &Vector, size: usize) -> PyResult<Vector> {
        call_quick(py, vector.0.memory(), || self.0.adopt(vector.0.as_exact()?, size))
            .map(Vector::of)
    }

    fn sum_strided(
        &self,
        py: Python,
        vector: &Vector,
        stride: usize,
        count: usize,
    ) -> PyResult<Vector> {
        call(py, || self.0.sum_strided(vector.0.as_exact()?, stride, count)).map(Vector::of)
    }

    fn measure_room(&self, py: Python, vector: &Vector) -> PyResult<Vec<f64>> {
        call(py, || self.0.engine().measure_room(vector.0.as_exact()?))
    }

    fn read(&self, py: Python, bytes: &[u8], tensor: bool) -> PyResult<Parts> {
        Ok(Parts::new(call(py, || self.0.read(bytes, form(tensor)))?, 1.0))
    }

    fn write<'py>(
        &self,
        py: Python<'py>,
        dimensions: Vec<u32>,
        batch: u32,
        vectors: Vec<Py<Vector>>,
    ) -> Stored<'py> {
        let write = || {
            let vectors = vectors.iter().map(|x| x.get().0.as_exact()).collect::<Result<_>>()?;
            self.0.write(Loaded { dimensions, batch, vectors })
        };
        Ok(PyBytes::new(py, &call(py, write)?))
    }
}
