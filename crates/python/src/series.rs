//! Plans of polynomials.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use tenfold_circuits::series::{self, Basis};

use crate::calls::call_here;

#[pyclass(module = "tenfold._native")]
pub struct Series(series::Series);

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct SeriesNode {
    element: Option<u128>,
    products: Vec<(usize, usize)>,
    factor: f64,
    terms: Vec<(usize, f64)>,
    constant: f64,
}

#[pymethods]
impl Series {
    #[new]
    fn new(chebyshev: bool) -> Self {
        Self(series::Series::new(if chebyshev { Basis::Chebyshev } else { Basis::Powers }))
    }

    fn element(&mut self, degree: u128) -> usize {
        self.0.element(degree)
    }

    fn polynomial(&mut self, coefficients: Vec<f64>, low: Option<usize>) -> usize {
        self.0.polynomial(&coefficients, low)
    }

    fn node(&self, number: usize) -> PyResult<SeriesNode> {
        let node = self.0.nodes().get(number).ok_or_else(|| PyIndexError::new_err(number))?;
        let series::Node { element, products, factor, terms, constant } = node.clone();
        Ok(SeriesNode { element, products, factor, terms, constant })
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct FourierSeries(pub tenfold_circuits::FourierSeries);

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Gains {
    input: f64,
    powers: f64,
    sums: f64,
}

#[pymethods]
impl FourierSeries {
    #[new]
    fn new(py: Python, parts: Vec<f64>) -> PyResult<Self> {
        call_here(py, || tenfold_circuits::FourierSeries::new(&parts).map(Self))
    }

    fn gains(&self, angles: Vec<f64>) -> Gains {
        let tenfold_circuits::Gains { input, powers, sums } = self.0.gains(&angles);
        Gains { input, powers, sums }
    }
}
