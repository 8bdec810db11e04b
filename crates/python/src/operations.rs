//! Linear operations on arrays, and the weights that are kept for them.

use pyo3::prelude::*;
use tenfold::array::{self, Encrypted, Numbers, Slice, Sliding};
use tenfold::{Plain, Result};

use crate::calls::{call_here, exception};
use crate::tensors::{Window, windows};
use crate::vector::Operand;

type Shape = Vec<usize>;
type Pair = [usize; 2];
/// Those of a window, in order.
type Fields = (usize, usize, usize, isize, isize, isize, usize, usize);

fn encrypted(first: bool) -> Encrypted {
    if first { Encrypted::First } else { Encrypted::Second }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Operation(pub array::Operation);

impl Operation {
    fn of(py: Python, operation: Result<array::Operation>) -> PyResult<Self> {
        operation.map(Self).map_err(|error| exception(py, error))
    }
}

#[pymethods]
impl Operation {
    #[new]
    fn new(py: Python, windows: Vec<PyRef<Window>>, order: Shape, shape: Shape) -> PyResult<Self> {
        Self::of(py, array::Operation::new(&self::windows(&windows), &order, &shape))
    }

    #[getter]
    fn windows(&self) -> Vec<Fields> {
        let fields = |w: &array::Window| {
            let (per_output, per_tap) = (w.weights_per_output, w.weights_per_tap);
            (w.inputs, w.outputs, w.taps, w.stride, w.dilation, w.offset, per_output, per_tap)
        };
        self.0.windows().iter().map(fields).collect()
    }

    #[getter]
    fn order(&self) -> Shape {
        self.0.order().to_vec()
    }

    #[getter]
    fn shape(&self) -> Shape {
        self.0.shape().to_vec()
    }

    #[staticmethod]
    fn einsum(
        py: Python,
        shape: Shape,
        labels: Shape,
        weights: Shape,
        weight_labels: Shape,
        result: Shape,
    ) -> PyResult<Self> {
        Self::of(
            py,
            array::Operation::einsum((&shape, &labels), (&weights, &weight_labels), &result),
        )
    }

    #[staticmethod]
    fn matmul(py: Python, left: Shape, right: Shape, first: bool) -> PyResult<Self> {
        Self::of(py, array::Operation::matmul(&left, &right, encrypted(first)))
    }

    #[staticmethod]
    fn dot(py: Python, left: Shape, right: Shape, first: bool) -> PyResult<Self> {
        Self::of(py, array::Operation::dot(&left, &right, encrypted(first)))
    }

    #[staticmethod]
    fn conv2d(
        py: Python,
        images: Shape,
        kernels: Shape,
        stride: Pair,
        padding: Pair,
        first: bool,
    ) -> PyResult<Self> {
        let sliding = Sliding { stride, padding };
        Self::of(py, array::Operation::conv2d(&images, &kernels, sliding, encrypted(first)))
    }

    #[staticmethod]
    fn pool(
        py: Python,
        images: Shape,
        kernel: Pair,
        stride: Pair,
        padding: Pair,
    ) -> PyResult<Self> {
        Self::of(py, array::Operation::pool(&images, kernel, Sliding { stride, padding }))
    }

    #[staticmethod]
    fn sum(py: Python, shape: Shape, axes: Shape, keep: bool) -> PyResult<Self> {
        Self::of(py, array::Operation::sum(&shape, &axes, keep))
    }

    #[staticmethod]
    fn cumsum(py: Python, shape: Shape, axis: usize) -> PyResult<Self> {
        Self::of(py, array::Operation::cumsum(&shape, axis))
    }

    #[staticmethod]
    fn broadcast(py: Python, shape: Shape, to: Shape) -> PyResult<Self> {
        Self::of(py, array::Operation::broadcast(&shape, &to))
    }

    #[staticmethod]
    fn multiply(py: Python, shape: Shape, factors: Shape) -> PyResult<Self> {
        Self::of(py, array::Operation::multiply(&shape, &factors))
    }

    #[staticmethod]
    fn transpose(py: Python, shape: Shape, axes: Shape) -> PyResult<Self> {
        Self::of(py, array::Operation::transpose(&shape, &axes))
    }

    /// Each slice is a start, a step and a length.
    #[staticmethod]
    fn slice(
        py: Python,
        shape: Shape,
        slices: Vec<(isize, isize, usize)>,
        result: Shape,
    ) -> PyResult<Self> {
        let slices = slices.into_iter().map(|(start, step, length)| Slice { start, step, length });
        Self::of(py, array::Operation::slice(&shape, &Vec::from_iter(slices), &result))
    }

    #[staticmethod]
    fn roll(py: Python, shape: Shape, shifts: Shape) -> PyResult<Self> {
        Self::of(py, array::Operation::roll(&shape, &shifts))
    }
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct Prepared {
    pub weights: array::Prepared,
    #[pyo3(get)]
    is_exact: bool,
}

#[pymethods]
impl Prepared {
    #[new]
    fn new(py: Python, values: Operand, shape: Shape, memory: usize) -> PyResult<Self> {
        let numbers = values.numbers()?;
        let is_exact = matches!(numbers, Numbers::Integers { .. });
        let weights = call_here(py, || array::Prepared::new(Plain::new(numbers, &shape)?, memory))?;
        Ok(Self { weights, is_exact })
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.weights.memory()
    }
}
