//! The flat vectors under real and exact arrays.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use tenfold::array::{self, Numbers};
use tenfold::{Error, Result};
use tenfold_arrays::real::{self, Cause, Estimate, Interval, RealVector, Rule};

use crate::arrays::{Packing, call_quick};
use crate::calls::{call, call_here, exception};
use crate::context::Context;

/// An interval's low and high ends.
type Ends = (f64, f64);

fn interval((low, high): Ends) -> Result<Interval> {
    Interval::checked(low, high)
}

#[derive(FromPyObject)]
pub enum Operand<'py> {
    Reals(PyReadonlyArray1<'py, f64>),
    /// A row of words for each integer, and how many of their digits are decimals.
    Integers {
        words: PyReadonlyArray2<'py, u64>,
        decimals: u32,
    },
}

impl Operand<'_> {
    pub fn numbers(&self) -> PyResult<Numbers<'_>> {
        Ok(match self {
            Self::Reals(values) => Numbers::Reals(values.as_slice()?.into()),
            Self::Integers { words, decimals } => {
                let (width, decimals) = (words.shape()[1], *decimals);
                Numbers::Integers { words: words.as_slice()?.into(), width, decimals }
            }
        })
    }
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Bounds {
    low: f64,
    high: f64,
    error: f64,
    noise: f64,
    drift: f64,
}

#[pymethods]
impl Bounds {
    #[new]
    fn new(low: f64, high: f64, error: f64, noise: f64, drift: f64) -> Self {
        Self { low, high, error, noise, drift }
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Vector(pub array::Vector);

impl Vector {
    pub fn of(vector: impl Into<array::Vector>) -> Self {
        Self(vector.into())
    }

    fn real(&self, py: Python) -> PyResult<&RealVector> {
        self.0.as_real().map_err(|error| exception(py, error))
    }
}

#[pymethods]
impl Vector {
    #[getter]
    fn context(&self) -> Context {
        Context(self.0.context())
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
    fn error(&self) -> f64 {
        self.0.error()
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

    fn unchecked(&self) -> Self {
        Self(self.0.unchecked())
    }

    fn in_context(&self, py: Python, context: &Context) -> PyResult<Self> {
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
        let values = values.numbers()?;
        call(py, || self.0.add_plain(&values)).map(Self)
    }

    fn multiply_plain(&self, py: Python, values: Operand) -> PyResult<Self> {
        let values = values.numbers()?;
        call(py, || self.0.multiply_plain(&values)).map(Self)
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
        let weights = weights.as_ref().map(Operand::numbers).transpose()?;
        call(py, || self.0.transform(rows, columns, weights.as_ref(), size)).map(Self)
    }

    fn fold(&self, py: Python, length: usize, size: usize) -> PyResult<Self> {
        call(py, || self.0.fold(length, size)).map(Self)
    }

    fn check_magnified(&self, py: Python, product: &Self) -> PyResult<()> {
        self.0.check_magnified(&product.0).map_err(|error| exception(py, error))
    }

    /// Of exact vectors only.
    fn provided(&self, py: Python, flags: &Self) -> PyResult<Self> {
        call_here(py, || self.0.as_exact()?.provided(flags.0.as_exact()?)).map(Self::of)
    }

    // The rest are of real vectors only.

    #[getter]
    fn scale(&self, py: Python) -> PyResult<f64> {
        Ok(self.real(py)?.scale())
    }

    #[getter]
    fn bounds(&self, py: Python) -> PyResult<Bounds> {
        let real::Bounds { estimate, range, error } = self.real(py)?.bounds();
        Ok(Bounds::new(range.low, range.high, error, estimate.noise, estimate.drift))
    }

    fn with_bounds(&self, py: Python, bounds: &Bounds) -> PyResult<Self> {
        let (vector, &Bounds { low, high, error, noise, drift }) = (self.real(py)?, bounds);
        let estimate = Estimate { noise, drift, ..vector.estimate() };
        let assume = || {
            let range = Interval::checked(low, high)?;
            vector.with_bounds(real::Bounds { estimate, range, error }.narrowed(range))
        };
        call_here(py, assume).map(Self::of)
    }

    #[getter]
    fn stated(&self, py: Python) -> PyResult<Option<Ends>> {
        Ok(self.real(py)?.stated().map(|interval| (interval.low, interval.high)))
    }

    fn stating(&self, py: Python, ends: Ends) -> PyResult<Self> {
        call_here(py, || Ok(Self::of(self.0.as_real()?.stating(interval(ends)?))))
    }

    #[getter]
    fn is_smooth(&self, py: Python) -> PyResult<bool> {
        Ok(self.real(py)?.is_smooth())
    }

    #[getter]
    fn is_converted(&self) -> bool {
        self.0.as_real().is_ok_and(RealVector::is_converted)
    }

    fn as_smooth(&self, py: Python) -> PyResult<Self> {
        Ok(Self::of(self.real(py)?.as_smooth()))
    }

    fn slack(&self, py: Python, most: f64) -> PyResult<f64> {
        Ok(self.real(py)?.slack(most))
    }

    fn checked(
        &self,
        py: Python,
        cause: &str,
        allowed: Ends,
        gap: Option<Ends>,
        packing: &Packing,
        most: f64,
    ) -> PyResult<Self> {
        let check = || {
            let rule = Rule {
                allowed: interval(allowed)?,
                gap: gap.map(interval).transpose()?,
                occupied: packing.0.occupied(),
                cause: Cause::from_str_name(cause).ok_or_else(|| Error::malformed(cause))?,
            };
            Ok(Self::of(self.0.as_real()?.checked(rule, most)?.into_owned()))
        };
        call_quick(py, self.0.memory(), check)
    }

    fn with_depth(&self, py: Python, levels: usize) -> PyResult<Self> {
        call(py, || Ok(Self::of(self.0.as_real()?.with_depth(levels)?.into_owned())))
    }

    /// The sum of `weight * vector`.
    #[staticmethod]
    fn combine(py: Python, vectors: Vec<PyRef<Self>>, weights: Vec<f64>) -> PyResult<Self> {
        let terms = vectors.iter().zip(weights).map(|(x, weight)| Ok((x.real(py)?, weight)));
        let terms = terms.collect::<PyResult<Vec<_>>>()?;
        call(py, || RealVector::combine(&terms)).map(Self::of)
    }

    fn at_level(&self, py: Python, level: usize) -> PyResult<Self> {
        call(py, || Ok(Self::of(self.0.as_real()?.at_level(level)?.into_owned())))
    }

    #[staticmethod]
    fn totals(py: Python, pairs: Vec<(PyRef<Self>, PyRef<Self>)>) -> PyResult<Self> {
        let pairs = pairs.iter().map(|(left, right)| Ok([left.real(py)?, right.real(py)?]));
        let pairs = pairs.collect::<PyResult<Vec<_>>>()?;
        call(py, || RealVector::totals(&pairs)).map(Self::of)
    }

    fn sums_of_products(&self, py: Python, factors: Vec<PyRef<Self>>) -> PyResult<Vec<Self>> {
        let factors = factors.iter().map(|x| x.real(py)).collect::<PyResult<Vec<_>>>()?;
        let sums = call(py, || self.0.as_real()?.sums_of_products(&factors))?;
        Ok(sums.into_iter().map(Self::of).collect())
    }

    fn add_scalar(&self, py: Python, value: f64) -> PyResult<Self> {
        call_quick(py, self.0.memory(), || self.0.as_real()?.add_scalar(value)).map(Self::of)
    }

    fn rotate(&self, py: Python, step: usize) -> PyResult<Option<Self>> {
        Ok(call(py, || self.0.as_real()?.rotate(step))?.map(Self::of))
    }
}
