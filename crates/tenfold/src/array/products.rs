//! Matrix products of two encrypted arrays.

use tenfold_base::{Result, ensure, threads};

use super::shapes::{positions, row_major};
use super::{Array, check_terms};

impl Array {
    /// NumPy's `self @ other`, for an encrypted vector or matrix. It takes two levels, or one for
    /// two vectors.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let (left, right) = (self.shape(), other.shape());
        ensure!(
            matches!(right, [rows] | [rows, _] if left.last() == Some(rows)),
            NoMatrixProduct { left: left.to_vec(), right: right.to_vec() }
        );
        if left.len() == 1 && right.len() == 1 {
            return self.multiply(other)?.sum();
        }
        let (inner, columns) = (left.len() - 1, &right[1..]);
        let result = self.packing.like(&[&left[..inner], columns].concat())?;
        // The terms are laid one after another, each as long as the result's room, so that one
        // product makes them all and a fold sums them.
        let (space, room) = ([left, columns].concat(), result.room());
        check_terms(left[inner].saturating_mul(room))?;
        let (mut by_result, mut by_term) = (row_major(result.shape()), vec![0; space.len()]);
        by_result.insert(inner, 0);
        by_term[inner] = room;
        let (places, mut rows) = (result.places()?, positions(&space, &by_term)?);
        let elements = positions(&space, &by_result)?;
        rows.iter_mut().zip(elements).for_each(|(row, element)| *row += places[element as usize]);
        let size = left[inner].saturating_sub(1) * room + result.size();
        let spread = |array: &Self, strides: &[usize]| {
            let (places, mut columns) = (array.packing.places()?, positions(&space, strides)?);
            columns.iter_mut().for_each(|column| *column = places[*column as usize]);
            array.vector.transform(&rows, &columns, None, size)
        };
        let other = other.in_context(&self.vector.context())?;
        let vector = threads::spread(|| {
            let factors = spread(&other, &[vec![0; inner], row_major(right)].concat())?;
            let own = spread(self, &[row_major(left), vec![0; columns.len()]].concat())?;
            own.multiply(&factors)?.fold(room, result.size())
        })?;
        Ok(Self { vector, packing: result })
    }
}
