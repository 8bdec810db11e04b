//! Exact contexts and vectors.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{
    PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use tenfold_arrays::exact::{self, Choices, Integers, Plain, Settings};
use tenfold_base::{container::Kind, security::Security};

use crate::arrays::{Facts, Shape, call_quick, facts, reserve_bytes, rotations, store_array};
use crate::calls::{call, call_here, exception};
use crate::pool::Pool;
use crate::storage::{Stored, store};

/// A row of words for each integer.
type Words<'py> = PyReadonlyArray2<'py, u64>;
/// Integers, and how many of their digits are decimals.
type Operand<'py> = (Words<'py>, u32);
type Primes = Option<Vec<u64>>;

fn integers<'a>(words: &'a Words) -> PyResult<Integers<'a>> {
    Integers::new(words.as_slice()?, words.shape()[1]).map_err(|error| exception(words.py(), error))
}

fn plain<'a>((words, decimals): &'a Operand) -> PyResult<Plain<'a>> {
    Ok(Plain { values: integers(words)?, decimals: *decimals })
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct ExactContext(pub Arc<exact::ExactContext>);

#[pymethods]
impl ExactContext {
    /// `given` is an expert's degree, primes, special primes and plaintext moduli.
    #[new]
    fn new(
        py: Python,
        depth: usize,
        bound: &[u8],
        decimals: u32,
        security: u32,
        given: (Option<usize>, Primes, Primes, Primes),
    ) -> PyResult<Self> {
        let (degree, primes, special_primes, plain_moduli) = given;
        let choices = Choices { degree, primes, special_primes, plain_moduli };
        let generate = || {
            let settings = Settings::new(depth, bound, decimals)?;
            exact::ExactContext::generate(settings, &choices, Security::from_bits(security)?)
        };
        call(py, generate).map(Self)
    }

    /// The depth, bound, decimals and plaintext moduli.
    #[getter]
    fn settings(&self) -> (usize, Vec<u8>, u32, Vec<u64>) {
        let settings = self.0.settings();
        (settings.depth(), settings.bound(), settings.decimals(), self.0.plain_moduli())
    }

    #[getter]
    fn keyring(&self) -> Facts {
        facts(self.0.keyring())
    }

    #[getter]
    fn security(&self) -> u32 {
        self.0.keyring().security()
    }

    #[getter]
    fn pool(&self) -> Pool {
        Pool::of(&self.0, |context| context.keyring())
    }

    fn zeros_for(&self, values: usize) -> usize {
        values.div_ceil(self.0.keyring().slots()) * self.0.plain_moduli().len()
    }

    fn public(&self, py: Python, named: Option<Vec<i64>>, used: bool) -> PyResult<Self> {
        call(py, || self.0.to_public(&rotations(named, used))).map(Self)
    }

    fn encrypt(&self, py: Python, values: Words) -> PyResult<ExactVector> {
        let values = integers(&values)?;
        call(py, || self.0.encrypt(values)).map(ExactVector)
    }

    fn decrypt<'py>(
        &self,
        py: Python<'py>,
        vector: &ExactVector,
    ) -> PyResult<Bound<'py, PyArray2<u64>>> {
        let (words, width) = call(py, || self.0.decrypt(&vector.0))?;
        PyArray1::from_vec(py, words).reshape([vector.0.size(), width])
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        reserve_bytes(py, &path, self.0.keyring().written_bytes())?;
        store(py, path, self.0.kind(), |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct ExactVector(pub exact::ExactVector);

#[pymethods]
impl ExactVector {
    #[getter]
    fn context(&self) -> ExactContext {
        ExactContext(Arc::clone(self.0.context()))
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    #[getter]
    fn depth(&self) -> usize {
        self.0.depth()
    }

    #[getter]
    fn decimals(&self) -> u32 {
        self.0.decimals()
    }

    #[getter]
    fn ciphertexts(&self) -> usize {
        self.0.ciphertexts()
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.0.memory() + self.0.checks_memory()
    }

    #[getter]
    fn checks(&self) -> usize {
        self.0.checks()
    }

    fn provided(&self, py: Python, flags: &Self) -> PyResult<Self> {
        call_here(py, || self.0.provided(&flags.0)).map(Self)
    }

    fn unchecked(&self) -> Self {
        Self(self.0.unchecked())
    }

    fn in_context(&self, py: Python, context: &ExactContext) -> PyResult<Self> {
        call_here(py, || self.0.in_context(&context.0)).map(Self)
    }

    fn negate(&self, py: Python) -> PyResult<Self> {
        call_quick(py, self.0.memory(), || self.0.negate()).map(Self)
    }

    fn add(&self, py: Python, other: &Self) -> PyResult<Self> {
        call_quick(py, self.0.memory(), || self.0.add(&other.0)).map(Self)
    }

    fn subtract(&self, py: Python, other: &Self) -> PyResult<Self> {
        call_quick(py, self.0.memory(), || self.0.subtract(&other.0)).map(Self)
    }

    fn multiply(&self, py: Python, other: &Self) -> PyResult<Self> {
        call(py, || self.0.multiply(&other.0)).map(Self)
    }

    fn add_plain(&self, py: Python, values: Operand) -> PyResult<Self> {
        let values = plain(&values)?;
        call(py, || self.0.add_plain(values)).map(Self)
    }

    fn multiply_plain(&self, py: Python, values: Operand) -> PyResult<Self> {
        let values = plain(&values)?;
        call(py, || self.0.multiply_plain(values)).map(Self)
    }

    fn transform(
        &self,
        py: Python,
        rows: PyReadonlyArray1<u32>,
        columns: PyReadonlyArray1<u32>,
        weights: Option<Operand>,
        size: usize,
    ) -> PyResult<Self> {
        let (rows, columns) = (rows.as_slice()?, columns.as_slice()?);
        let weights = weights.as_ref().map(plain).transpose()?;
        call(py, || self.0.transform(rows, columns, weights, size)).map(Self)
    }

    fn fold(&self, py: Python, length: usize, size: usize) -> PyResult<Self> {
        call(py, || self.0.fold(length, size)).map(Self)
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>, shape: Shape) -> Stored<'py> {
        reserve_bytes(py, &path, self.nbytes())?;
        store_array(py, path, Kind::ExactArray, shape, |writer| self.0.write(writer))
    }
}
