//! Products of two encrypted tensors, and their plans for the compiler.

use std::collections::BTreeSet;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenfold::Result;
use tenfold::array::{self, Sliding};
use tenfold_circuits::product::{self, Setting, Subscript};

use crate::calls::{call, exception};
use crate::tensors::TensorLayout;

type Shape = Vec<usize>;
/// An axis's length, the step of each index along it, and its offset.
type Fields = (usize, Vec<(usize, isize)>, isize);

#[pyclass(frozen, module = "tenfold._native")]
pub struct Product(pub array::Product);

impl Product {
    fn of(py: Python, product: Result<array::Product>) -> PyResult<Self> {
        product.map(Self).map_err(|error| exception(py, error))
    }
}

#[pymethods]
impl Product {
    #[staticmethod]
    fn einsum(
        py: Python,
        left: Shape,
        left_labels: Shape,
        right: Shape,
        right_labels: Shape,
        result: Shape,
    ) -> PyResult<Self> {
        Self::of(
            py,
            array::Product::einsum((&left, &left_labels), (&right, &right_labels), &result),
        )
    }

    #[staticmethod]
    fn matmul(py: Python, left: Shape, right: Shape) -> PyResult<Self> {
        Self::of(py, array::Product::matmul(&left, &right))
    }

    #[staticmethod]
    fn dot(py: Python, left: Shape, right: Shape) -> PyResult<Self> {
        Self::of(py, array::Product::dot(&left, &right))
    }

    #[staticmethod]
    fn conv2d(
        py: Python,
        images: Shape,
        kernels: Shape,
        stride: [usize; 2],
        padding: [usize; 2],
    ) -> PyResult<Self> {
        Self::of(py, array::Product::conv2d(&images, &kernels, Sliding { stride, padding }))
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.as_loop().shape)
    }

    #[getter]
    fn summed<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.as_loop().summed)
    }

    #[getter]
    fn subscripts(&self) -> [Vec<Fields>; 2] {
        let fields = |own: &Subscript| (own.length, own.steps.clone(), own.offset);
        self.0.as_loop().operands.each_ref().map(|own| own.iter().map(fields).collect())
    }

    /// For a compiled program, whose samples each see a ring of `degree`.
    fn plan(
        &self,
        py: Python,
        layouts: [PyRef<TensorLayout>; 3],
        degree: usize,
        ring_degree: usize,
    ) -> PyResult<ProductPlan> {
        let [left, right, result] = layouts.each_ref().map(|layout| &layout.0);
        let (what, fix) = ("planning this matrix product", "Use smaller matrices.");
        let setting = Setting {
            operands: [left, right],
            result,
            degree,
            ring_degree,
            zero_padded: false,
            scheduled: true,
            exact: false,
            reserve: &|bytes| tenfold_arrays::memory::reserve(bytes, what, fix),
        };
        call(py, || self.0.as_loop().plan(setting, |_| true))
            .map(|plan| ProductPlan(Arc::new(plan)))
    }
}

/// What the noise of one operand's pieces depends on.
#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Selection {
    has_baby_steps: bool,
    /// The most slots of the operand whose masks' rounding adds up in one slot of a piece.
    touched: f64,
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct ProductPlan(pub Arc<product::ProductPlan>);

#[pymethods]
impl ProductPlan {
    #[getter]
    fn operands(&self) -> [Selection; 2] {
        self.0.operands().each_ref().map(|own| Selection {
            has_baby_steps: own.has_baby_steps(),
            touched: own.most(|diagonals, summed| diagonals * summed),
        })
    }

    #[getter]
    fn rotations(&self) -> usize {
        self.0.rotation_count()
    }

    /// The steps that it needs keys for.
    #[getter]
    fn keys(&self) -> BTreeSet<usize> {
        self.0.keys()
    }

    /// An estimate of its time, in key switches.
    #[getter]
    fn switches(&self) -> f64 {
        self.0.switches()
    }
}
