//! TenSEAL's values as the engine's vectors.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tenfold_seal_format::{Decrypted, Form, Loaded, Reals, Residues};

use crate::arrays::call_quick;
use crate::calls::{call, call_here};
use crate::exact::{ExactContext, ExactVector};
use crate::real::{RealContext, RealVector};
use crate::seal::SealContext;
use crate::storage::Stored;

/// The dimensions, the batch size and the vectors.
type Parts<V> = (Vec<u32>, u32, Vec<V>);

fn form(tensor: bool) -> Form {
    if tensor { Form::Tensor } else { Form::Vector }
}

fn parts<V, W>(loaded: Loaded<V>, wrap: fn(V) -> W) -> Parts<W> {
    (loaded.dimensions, loaded.batch, loaded.vectors.into_iter().map(wrap).collect())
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
    fn context(&self) -> RealContext {
        RealContext(Arc::clone(self.0.engine()))
    }

    #[getter]
    fn drift(&self) -> f64 {
        self.0.drift()
    }

    #[staticmethod]
    fn with_scale(py: Python, vector: &RealVector, scale: f64) -> PyResult<RealVector> {
        call_quick(py, vector.0.memory(), || Reals::with_scale(&vector.0, scale)).map(RealVector)
    }

    fn encrypt(
        &self,
        py: Python,
        values: PyReadonlyArray1<f64>,
        depth: usize,
    ) -> PyResult<RealVector> {
        let values = values.as_slice()?;
        call(py, || self.0.encrypt(values, depth)).map(RealVector)
    }

    fn decrypt<'py>(
        &self,
        py: Python<'py>,
        vector: &RealVector,
    ) -> PyResult<(Bound<'py, PyArray1<f64>>, bool, f64)> {
        let Decrypted { values, doubtful, noise } = call(py, || self.0.decrypt(&vector.0))?;
        Ok((PyArray1::from_vec(py, values), doubtful, noise))
    }

    fn adopt(&self, py: Python, vector: &RealVector, size: usize) -> PyResult<RealVector> {
        call_quick(py, vector.0.memory(), || self.0.adopt(&vector.0, size)).map(RealVector)
    }

    fn sum_strided(
        &self,
        py: Python,
        vector: &RealVector,
        stride: usize,
        count: usize,
    ) -> PyResult<RealVector> {
        call(py, || self.0.sum_strided(&vector.0, stride, count)).map(RealVector)
    }

    #[staticmethod]
    fn read(
        py: Python,
        bytes: &[u8],
        tensor: bool,
        context: &SealContext,
        global_scale: Option<f64>,
    ) -> PyResult<(Parts<RealVector>, f64)> {
        let (loaded, scale) =
            call(py, || Reals::read(bytes, form(tensor), &context.0, global_scale))?;
        Ok((parts(loaded, RealVector), scale))
    }

    fn write<'py>(&self, py: Python<'py>, parts: Parts<PyRef<RealVector>>) -> Stored<'py> {
        let (dimensions, batch, vectors) = parts;
        let loaded =
            Loaded { dimensions, batch, vectors: vectors.iter().map(|vector| &vector.0).collect() };
        Ok(PyBytes::new(py, &call(py, || self.0.write(loaded))?))
    }

    fn with_promises(&self, py: Python, precision: u32, bound: f64) -> PyResult<RealContext> {
        call_here(py, || self.0.with_promises(precision, bound)).map(RealContext)
    }

    fn release(
        &self,
        py: Python,
        vector: &RealVector,
        target: &RealContext,
    ) -> PyResult<RealVector> {
        call_here(py, || self.0.release(&vector.0, &target.0)).map(RealVector)
    }

    fn receive(&self, py: Python, vector: &RealVector) -> PyResult<RealVector> {
        call_here(py, || self.0.receive(&vector.0)).map(RealVector)
    }

    #[staticmethod]
    fn scale_of(vector: &RealVector) -> f64 {
        vector.0.scale()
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
    fn context(&self) -> ExactContext {
        ExactContext(Arc::clone(self.0.engine()))
    }

    fn adopt(&self, py: Python, vector: &ExactVector, size: usize) -> PyResult<ExactVector> {
        call_quick(py, vector.0.memory(), || self.0.adopt(&vector.0, size)).map(ExactVector)
    }

    fn sum_strided(
        &self,
        py: Python,
        vector: &ExactVector,
        stride: usize,
        count: usize,
    ) -> PyResult<ExactVector> {
        call(py, || self.0.sum_strided(&vector.0, stride, count)).map(ExactVector)
    }

    fn measure_room(&self, py: Python, vector: &ExactVector) -> PyResult<Vec<f64>> {
        call(py, || self.0.engine().measure_room(&vector.0))
    }

    fn read(&self, py: Python, bytes: &[u8], tensor: bool) -> PyResult<Parts<ExactVector>> {
        Ok(parts(call(py, || self.0.read(bytes, form(tensor)))?, ExactVector))
    }

    fn write<'py>(&self, py: Python<'py>, parts: Parts<PyRef<ExactVector>>) -> Stored<'py> {
        let (dimensions, batch, vectors) = parts;
        let loaded =
            Loaded { dimensions, batch, vectors: vectors.iter().map(|vector| &vector.0).collect() };
        Ok(PyBytes::new(py, &call(py, || self.0.write(loaded))?))
    }
}
