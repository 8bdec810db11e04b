//! The arithmetic of the insecure caching schemes.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use tenfold_rlwe::Ciphertext;

use crate::calls::{call, call_here};

#[pyclass(module = "tenfold._native")]
pub struct Specimens(Vec<Ciphertext>);

#[pymethods]
impl Specimens {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    /// Both polynomials of one ciphertext, limb after limb.
    fn residues<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyArray1<u64>>> {
        let parts = &self.0.get(index).ok_or_else(|| PyIndexError::new_err(index))?.parts;
        let limbs = parts.iter().flat_map(|part| part.limbs());
        Ok(PyArray1::from_iter(py, limbs.flat_map(|limb| limb.iter().copied())))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Testbed(tenfold_research::Testbed);

#[pymethods]
impl Testbed {
    #[new]
    fn new(py: Python, degree: usize, primes: Vec<u64>) -> PyResult<Self> {
        call(py, || tenfold_research::Testbed::new(degree, &primes).map(Self))
    }

    fn check_room(&self, py: Python, count: usize) -> PyResult<()> {
        call_here(py, || self.0.check_room(count))
    }

    fn encrypt_constants(&self, py: Python, residues: Vec<u64>) -> PyResult<Specimens> {
        call(py, || self.0.encrypt_constants(&residues).map(Specimens))
    }

    fn decrypt_constants(&self, py: Python, specimens: &Specimens) -> PyResult<Vec<Vec<u64>>> {
        call(py, || self.0.decrypt_constants(&specimens.0))
    }

    fn add_up(
        &self,
        py: Python,
        cache: &Specimens,
        added: PyReadonlyArray1<u32>,
        subtracted: PyReadonlyArray1<u32>,
    ) -> PyResult<Specimens> {
        let (added, subtracted) = (added.as_slice()?, subtracted.as_slice()?);
        call(py, || self.0.add_up(&cache.0, added, subtracted).map(Specimens))
    }

    fn encrypt_slots(
        &self,
        py: Python,
        values: PyReadonlyArray1<f64>,
        batch: usize,
        scale: f64,
    ) -> PyResult<Specimens> {
        let batches = (values.as_slice()?, batch, scale);
        call(py, || self.0.encrypt_slots(batches).map(Specimens))
    }

    fn multiply(
        &self,
        py: Python,
        base: &Specimens,
        values: PyReadonlyArray1<f64>,
        batch: usize,
        scale: f64,
    ) -> PyResult<Specimens> {
        let batches = (values.as_slice()?, batch, scale);
        call(py, || self.0.multiply(&base.0[0], batches).map(Specimens))
    }

    fn add_noise(&self, py: Python, specimens: &mut Specimens, deviation: f64) -> PyResult<()> {
        call(py, || self.0.add_noise(&mut specimens.0, deviation))
    }

    fn decrypt_slots<'py>(
        &self,
        py: Python<'py>,
        specimens: &Specimens,
        batch: usize,
        scale: f64,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(py, call(py, || self.0.decrypt_slots(&specimens.0, batch, scale))?))
    }
}
