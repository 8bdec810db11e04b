//! Real contexts and vectors.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tenfold_arrays::real::{self, Bounds, Cause, Estimate, Interval, Requirements, Rule};
use tenfold_base::{Error, container::Kind, security::Security};
use tenfold_circuits::linear::Entry;

use crate::arrays::{
    Facts, Shape, call_quick, facts, reserve_bytes, rotations, store_array, watch_memory,
};
use crate::bootstrapping::{Figures, figures};
use crate::calls::{call, call_here, exception};
use crate::pool::Pool;
use crate::storage::{Stored, store};

/// An interval's low and high ends.
type Ends = (f64, f64);

#[pyclass(frozen, module = "tenfold._native")]
pub struct RealContext(pub Arc<real::RealContext>);

#[pymethods]
impl RealContext {
    /// `given` is an expert's degree, primes, special primes and scale.
    #[new]
    fn new(
        py: Python,
        depth: usize,
        precision: u32,
        bound: f64,
        shares: u64,
        security: u32,
        given: Option<(usize, Vec<u64>, Vec<u64>, f64)>,
    ) -> PyResult<Self> {
        let security = Security::from_bits(security).map_err(|error| exception(py, error))?;
        let wanted = Requirements { depth, precision, bound, shares, security };
        let choose = || match given {
            Some((degree, primes, special, scale)) => wanted.on(degree, &primes, &special, scale),
            None => wanted.choose(),
        };
        call(py, choose).map(Self)
    }

    #[staticmethod]
    fn bootstrapped(
        py: Python,
        levels: usize,
        precision: u32,
        bound: f64,
        shares: u64,
        security: u32,
    ) -> PyResult<Self> {
        let security = Security::from_bits(security).map_err(|error| exception(py, error))?;
        call(py, || {
            Requirements { depth: levels, precision, bound, shares, security }.bootstrapped()
        })
        .map(Self)
    }

    /// For exact contexts too.
    #[staticmethod]
    fn watch_memory() {
        watch_memory();
    }

    #[getter]
    fn bootstrapping(&self) -> Option<Figures> {
        self.0.keyring().bootstrapper.as_deref().map(figures)
    }

    /// The depth, precision, bound, shares and scale.
    #[getter]
    fn settings(&self) -> (usize, u32, f64, u64, f64) {
        let settings = self.0.settings();
        (self.0.depth(), settings.precision, settings.bound, settings.shares, settings.scale)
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
        values.div_ceil(self.0.keyring().slots())
    }

    fn public(&self, py: Python, named: Option<Vec<i64>>, used: bool) -> PyResult<Self> {
        call(py, || self.0.with_keyring(self.0.keyring().to_public(&rotations(named, used))?))
            .map(Self)
    }

    fn encrypt(&self, py: Python, values: PyReadonlyArray1<f64>) -> PyResult<RealVector> {
        let values = values.as_slice()?;
        call(py, || self.0.encrypt(values)).map(RealVector)
    }

    fn decrypt<'py>(
        &self,
        py: Python<'py>,
        vector: &RealVector,
        share: bool,
        ledger: Option<PathBuf>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let decrypt = || {
            if share {
                self.0.share(&vector.0, ledger.as_deref())
            } else {
                self.0.decrypt(&vector.0)
            }
        };
        Ok(PyArray1::from_vec(py, call(py, decrypt)?))
    }

    fn record_shares(&self, py: Python, ledger: PathBuf) -> PyResult<()> {
        call(py, || self.0.record_shares(&ledger))
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>) -> Stored<'py> {
        reserve_bytes(py, &path, self.0.keyring().written_bytes())?;
        store(py, path, self.0.kind(), |writer| self.0.write(writer))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct RealVector(pub real::RealVector);

#[pymethods]
impl RealVector {
    #[getter]
    fn context(&self) -> RealContext {
        RealContext(Arc::clone(self.0.context()))
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    #[getter]
    fn depth(&self) -> usize {
        self.0.level()
    }

    #[getter]
    fn ciphertexts(&self) -> usize {
        self.0.ciphertexts().len()
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.0.memory() + self.0.checks_memory()
    }

    #[getter]
    fn error(&self) -> f64 {
        self.0.error()
    }

    /// The magnitude, noise and drift.
    #[getter]
    fn estimate(&self) -> (f64, f64, f64) {
        let Estimate { magnitude, noise, drift } = self.0.estimate();
        (magnitude, noise, drift)
    }

    /// The range's ends, the error, and the estimate's noise and drift.
    #[getter]
    fn bounds(&self) -> (f64, f64, f64, f64, f64) {
        let Bounds { estimate, range, error } = self.0.bounds();
        (range.low, range.high, error, estimate.noise, estimate.drift)
    }

    fn with_bounds(&self, py: Python, bounds: (f64, f64, f64, f64, f64)) -> PyResult<Self> {
        let (low, high, error, noise, drift) = bounds;
        let estimate = Estimate { noise, drift, ..self.0.estimate() };
        let assume = || {
            let range = Interval::checked(low, high)?;
            self.0.with_bounds(Bounds { estimate, range, error }.narrowed(range))
        };
        call_here(py, assume).map(Self)
    }

    #[getter]
    fn stated(&self) -> Option<Ends> {
        self.0.stated().map(|interval| (interval.low, interval.high))
    }

    fn stating(&self, py: Python, interval: Ends) -> PyResult<Self> {
        call_here(py, || Ok(Self(self.0.stating(Interval::checked(interval.0, interval.1)?))))
    }

    #[getter]
    fn is_smooth(&self) -> bool {
        self.0.is_smooth()
    }

    fn as_smooth(&self) -> Self {
        Self(self.0.as_smooth())
    }

    #[getter]
    fn checks(&self) -> usize {
        self.0.checks()
    }

    fn slack(&self, most: f64) -> f64 {
        self.0.slack(most)
    }

    fn checked(
        &self,
        py: Python,
        cause: &str,
        allowed: Ends,
        gap: Option<Ends>,
        occupied: Option<(usize, usize)>,
        most: f64,
    ) -> PyResult<Self> {
        let check = || {
            let interval = |(low, high): Ends| Interval::checked(low, high);
            let cause = Cause::from_str_name(cause).ok_or_else(|| Error::malformed(cause))?;
            let rule = Rule {
                allowed: interval(allowed)?,
                gap: gap.map(interval).transpose()?,
                occupied,
                cause,
            };
            Ok(Self(self.0.checked(rule, most)?.into_owned()))
        };
        call_quick(py, self.0.memory(), check)
    }

    fn unchecked(&self) -> Self {
        Self(self.0.unchecked())
    }

    fn in_context(&self, py: Python, context: &RealContext) -> PyResult<Self> {
        call_here(py, || self.0.in_context(&context.0)).map(Self)
    }

    fn with_depth(&self, py: Python, levels: usize) -> PyResult<Self> {
        call(py, || Ok(Self(self.0.with_depth(levels)?.into_owned())))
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

    #[staticmethod]
    fn combine(py: Python, terms: Vec<(PyRef<Self>, f64)>) -> PyResult<Self> {
        let terms: Vec<_> = terms.iter().map(|(vector, weight)| (&vector.0, *weight)).collect();
        call(py, || real::RealVector::combine(&terms)).map(Self)
    }

    fn add_scalar(&self, py: Python, value: f64) -> PyResult<Self> {
        call_quick(py, self.0.memory(), || self.0.add_scalar(value)).map(Self)
    }

    fn add_plain(&self, py: Python, values: PyReadonlyArray1<f64>) -> PyResult<Self> {
        let values = values.as_slice()?;
        call(py, || self.0.add_plain(values)).map(Self)
    }

    fn multiply_plain(&self, py: Python, values: PyReadonlyArray1<f64>) -> PyResult<Self> {
        let values = values.as_slice()?;
        call(py, || self.0.multiply_plain(values)).map(Self)
    }

    fn transform(
        &self,
        py: Python,
        rows: PyReadonlyArray1<u32>,
        columns: PyReadonlyArray1<u32>,
        weights: Option<PyReadonlyArray1<f64>>,
        size: usize,
    ) -> PyResult<Self> {
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let weights = weights.unwrap_or(&[1.0]).iter().cycle();
        let entries = rows.as_slice()?.iter().zip(columns.as_slice()?).zip(weights);
        let entries = entries.map(|((&row, &column), &weight)| Entry {
            row: row as usize,
            column: column as usize,
            weight,
        });
        call(py, || self.0.transform(entries, size)).map(Self)
    }

    fn rotate(&self, py: Python, step: usize) -> PyResult<Option<Self>> {
        Ok(call(py, || self.0.rotate(step))?.map(Self))
    }

    fn fold(&self, py: Python, length: usize, size: usize) -> PyResult<Self> {
        call(py, || self.0.fold(length, size)).map(Self)
    }

    fn store<'py>(&self, py: Python<'py>, path: Option<PathBuf>, shape: Shape) -> Stored<'py> {
        reserve_bytes(py, &path, self.nbytes())?;
        store_array(py, path, Kind::RealArray, shape, |writer| self.0.write(writer))
    }
}
