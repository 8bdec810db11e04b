//! Sums of products of two encrypted arrays: matrix products, convolutions and their like.

use tenfold_arrays::PlacedProduct;
use tenfold_base::{Result, threads};
use tenfold_circuits::product::{self, Subscript};

use super::lowering::{dot_labels, matmul_labels};
use super::{Array, Encrypted, Labelled, Operation, Sliding, Vector};

/// A sum of products of two arrays, apart from any layout. [`Array::product`] computes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Product(product::Product);

impl Product {
    /// NumPy's `einsum`. Lengths of 1 broadcast, and a label that an operand has twice takes its
    /// diagonal.
    pub fn einsum(left: Labelled, right: Labelled, result: &[usize]) -> Result<Self> {
        product::Product::einsum([left, right], result).map(Self)
    }

    /// NumPy's `matmul`, of vectors, matrices or stacks of them.
    pub fn matmul(left: &[usize], right: &[usize]) -> Result<Self> {
        let [first, second, result] = matmul_labels(left, right)?;
        Self::einsum((left, &first), (right, &second), &result)
    }

    /// NumPy's `dot`, of operands that have an axis or more.
    pub fn dot(left: &[usize], right: &[usize]) -> Result<Self> {
        let [first, second, result] = dot_labels(left, right)?;
        Self::einsum((left, &first), (right, &second), &result)
    }

    /// PyTorch's `conv2d`, with the shapes of [`Operation::conv2d`].
    pub fn conv2d(images: &[usize], kernels: &[usize], sliding: Sliding) -> Result<Self> {
        let shape = Operation::conv2d(images, kernels, sliding, Encrypted::First)?.shape().to_vec();
        let (&[.., height, width], &[.., rows, columns]) = (images, kernels) else {
            return Err(tenfold_base::Error::malformed("a convolution has no images"));
        };
        // The loop is over the result's axes, then the channels and the kernel's two axes.
        let (kept, channels) =
            (shape.len(), images.len().checked_sub(3).map_or(1, |at| images[at]));
        let window = |axis: usize, length: usize| {
            let stride = if shape[kept - 2 + axis] > 1 { sliding.stride[axis] as isize } else { 0 };
            let steps = vec![(kept - 2 + axis, stride), (kept + 1 + axis, 1)];
            Subscript { length, steps, offset: -(sliding.padding[axis] as isize) }
        };
        let batch = Subscript::of(0, if images.len() == 4 { images[0] } else { 1 });
        let filters =
            Subscript::of(kept.saturating_sub(3), if kernels.len() == 4 { kernels[0] } else { 1 });
        let summed = vec![channels, rows, columns];
        let taps = summed.iter().enumerate().map(|(at, &length)| Subscript::of(kept + at, length));
        let images =
            vec![batch, Subscript::of(kept, channels), window(0, height), window(1, width)];
        let operands = [images, std::iter::once(filters).chain(taps).collect()];
        Ok(Self(product::Product { shape, summed, operands }))
    }

    /// Its indices, and how each operand is read by them.
    pub fn as_loop(&self) -> &product::Product {
        &self.0
    }
}

impl Array {
    /// NumPy's `self @ other`, for encrypted vectors, matrices or stacks of them. It takes two
    /// levels, or one for two vectors.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let product = Product::matmul(self.shape(), other.shape())?;
        if self.shape().len() == 1 && other.shape().len() == 1 {
            return self.multiply(other)?.sum();
        }
        self.product(other, &product)
    }

    /// The product of this array and `other`, which it was made for. It takes two levels at most,
    /// and its result is laid out as one that was just encrypted.
    pub fn product(&self, other: &Self, product: &Product) -> Result<Self> {
        let packing = self.packing.like(&product.0.shape)?.storable()?;
        let operands = [self.packing.layout(), other.packing.layout()];
        let placed = PlacedProduct { product: &product.0, operands, result: packing.layout() };
        let vector = threads::spread(|| match &self.vector {
            Vector::Real(x) => x.product(other.vector.as_real()?, placed).map(Vector::Real),
            Vector::Exact(x) => x.product(other.vector.as_exact()?, placed).map(Vector::Exact),
        })?;
        Ok(Self { vector, packing })
    }
}
