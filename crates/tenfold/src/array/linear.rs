//! Operations that move values: rearrangements, sums and matrix products.
//!
//! Each is a loop over a space of indices, which adds an element of the source to a position of
//! the result. Both follow from the index by strides, and the loop becomes a sparse matrix.

use tenfold_base::{Result, ensure, threads};

use super::packing::{check_axis, count, positions};
use super::{Array, Packing, Plain, Vector};

/// Planning takes some tens of bytes for each.
const MAX_TERMS: usize = 1 << 25;

/// Refuses an operation of over 2^25 terms: moves of a value, or products with a word of a weight.
pub fn check_terms(terms: usize) -> Result<()> {
    ensure!(terms <= MAX_TERMS, TooManyTerms { terms });
    Ok(())
}

fn inserted(strides: &[usize], axis: usize, stride: usize) -> Vec<usize> {
    [&strides[..axis], &[stride], &strides[axis..]].concat()
}

/// The loop of a matrix product: over the left operand's axes, then the right one's columns.
struct Product {
    space: Vec<usize>,
    /// The axis of `space` that is summed.
    inner: usize,
    left: Vec<usize>,
    right: Vec<usize>,
    result: Packing,
}

impl Product {
    fn new(left: &Packing, shape: &[usize], strides: &[usize]) -> Result<Self> {
        ensure!(
            matches!(shape, [rows] | [rows, _] if left.shape().last() == Some(rows)),
            NoMatrixProduct { left: left.shape().to_vec(), right: shape.to_vec() }
        );
        let (inner, columns) = (left.shape().len() - 1, &shape[1..]);
        Ok(Self {
            space: [left.shape(), columns].concat(),
            inner,
            left: [left.strides(), vec![0; columns.len()]].concat(),
            right: [&vec![0; inner], strides].concat(),
            result: left.like(&[&left.shape()[..inner], columns].concat())?,
        })
    }
}

impl Array {
    /// The same values in the same order. It is free, unless there is a batch axis.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let values = self.packing.count();
        ensure!(count(shape) == values, UnfilledShape { values, shape: shape.to_vec() });
        let packing = self.packing.like(shape)?;
        if self.packing.batch_axis().is_none() {
            return Ok(Self { vector: self.vector.clone(), packing });
        }
        check_terms(values)?;
        let vector = self.placed(&packing.places()?, &self.packing.places()?, packing.size())?;
        Ok(Self { vector, packing })
    }

    /// The array with its axes in reverse order. It takes a level.
    pub fn transpose(&self) -> Result<Self> {
        let reversed = |list: &[usize]| Vec::from_iter(list.iter().rev().copied());
        let packing = self.packing.like(&reversed(self.shape()))?;
        let strides = [&packing.strides()[..], &reversed(&self.packing.strides())];
        Ok(Self { vector: self.moved(packing.shape(), strides, packing.size())?, packing })
    }

    /// The elements at these row-major places, along one axis: a slice, a rotation or any other
    /// selection. It takes a level, unless it only rotates.
    pub fn take(&self, places: &[usize]) -> Result<Self> {
        check_terms(places.len())?;
        let (strides, count) = (self.packing.strides(), self.packing.count());
        let position = |&place: &usize| {
            ensure!(place < count, NoSuchPlace { place, count });
            let axes = self.shape().iter().zip(&strides).rev();
            let (position, _) = axes.fold((0, place), |(position, rest), (length, stride)| {
                (position + rest % length * stride, rest / length)
            });
            Ok(position as u32)
        };
        let columns = places.iter().map(position).collect::<Result<Vec<_>>>()?;
        let packing = self.packing.like(&[places.len()])?;
        Ok(Self { vector: self.placed(&packing.places()?, &columns, packing.size())?, packing })
    }

    /// The sum of all values, with no axes. It takes no level, and must keep within the bound.
    pub fn sum(&self) -> Result<Self> {
        let vector = threads::spread(|| self.vector.fold(1, 1))?;
        Ok(Self { vector, packing: self.packing.like(&[])? })
    }

    /// The sums along one axis, which the result lacks. It takes a level, unless the terms of each
    /// sum happen to lie a whole result apart.
    pub fn sum_axis(&self, axis: usize) -> Result<Self> {
        check_axis(axis, self.shape())?;
        let shape = self.shape();
        let packing = self.packing.like(&[&shape[..axis], &shape[axis + 1..]].concat())?;
        if packing.count() == 1 {
            return Ok(Self { packing, ..self.sum()? });
        }
        check_terms(self.packing.count())?;
        let rows = positions(shape, &inserted(&packing.strides(), axis, 0))?;
        let (columns, room) = (self.packing.places()?, packing.room());
        let lines_up = !rows.is_empty()
            && room <= self.packing.room()
            && rows.iter().zip(&columns).all(|(&row, &column)| column % room as u32 == row);
        let vector = threads::spread(|| match lines_up {
            true => self.vector.fold(room, packing.size()),
            false => self.vector.transform(&rows, &columns, None, packing.size()),
        })?;
        Ok(Self { vector, packing })
    }

    /// NumPy's `self @ matrix`, for a plain vector or matrix, in one level.
    pub fn matmul_plain<'a>(&self, matrix: impl Into<Plain<'a>>) -> Result<Self> {
        let matrix = matrix.into();
        let Product { space, inner, left, right, result } =
            Product::new(&self.packing, matrix.shape(), &matrix.strides(matrix.shape().len()))?;
        let to = inserted(&result.strides(), inner, 0);
        let vector = self.weighted(&space, [&to, &left, &right], &matrix, &result)?;
        self.vector.check_magnified(&vector)?;
        Ok(Self { vector, packing: result })
    }

    /// NumPy's `self @ other`, for an encrypted vector or matrix. It takes two levels, or one for
    /// two vectors.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let Product { space, inner, left, right, result } =
            Product::new(&self.packing, other.shape(), &other.packing.strides())?;
        // The terms are laid one after another, each as long as the result's room, so that one
        // product makes them all and a fold sums them.
        let room = result.room();
        check_terms(space[inner].saturating_mul(room))?;
        let to = inserted(&result.strides(), inner, room);
        let size = space[inner].saturating_sub(1) * room + result.size();
        let other = other.in_context(&self.vector.context())?;
        let vector = threads::spread(|| {
            let factors = other.moved(&space, [&to, &right], size)?;
            self.moved(&space, [&to, &left], size)?.multiply(&factors)?.fold(room, result.size())
        })?;
        Ok(Self { vector, packing: result })
    }

    /// A vector of `size` values that gets, for each index of `space`, one of the array's.
    pub(super) fn moved(
        &self,
        space: &[usize],
        [to, from]: [&[usize]; 2],
        size: usize,
    ) -> Result<Vector> {
        check_terms(count(space))?;
        self.placed(&positions(space, to)?, &positions(space, from)?, size)
    }

    /// Puts the value at each column into its row, which is free if all are there already.
    fn placed(&self, rows: &[u32], columns: &[u32], size: usize) -> Result<Vector> {
        if rows == columns && rows.len() == self.packing.count() && size == self.vector.size() {
            return Ok(self.vector.clone());
        }
        threads::spread(|| self.vector.transform(rows, columns, None, size))
    }

    /// For each index of `space`, adds one of the array's values, times a weight, to the result.
    pub(super) fn weighted(
        &self,
        space: &[usize],
        [to, from, by]: [&[usize]; 3],
        weights: &Plain,
        result: &Packing,
    ) -> Result<Vector> {
        check_terms(count(space).saturating_mul(weights.numbers().width()))?;
        let weights = weights.numbers().take(&positions(space, by)?)?;
        let (rows, columns) = (positions(space, to)?, positions(space, from)?);
        threads::spread(|| self.vector.transform(&rows, &columns, Some(&weights), result.size()))
    }
}
