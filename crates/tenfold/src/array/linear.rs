//! NumPy's rearrangements, sums and plain products. [`Array::contract`] does any other.

use tenfold_base::{Error, Result, ensure, memory, threads};

use super::shapes::{check_axis, count};
use super::sparse::ENTRIES_AT_ONCE;
use super::{Array, Encrypted, Operation, Plain, Slice, Sliding, check_terms};

impl Array {
    /// The same values in the same order. It is free, unless there is a batch axis.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let packing = self.packing.reshaped(shape)?.storable()?;
        let view = Self { vector: self.vector.clone(), packing };
        if view.packing.tiling().above == 0 && view.packing.spare() {
            view.settled()
        } else {
            Ok(view)
        }
    }

    /// The array whose axis `k` is axis `axes[k]` of this one. It takes a level at most.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        self.contract(&Operation::transpose(self.shape(), axes)?, None)
    }

    /// The array with its axes in reverse order. It takes a level at most.
    pub fn transpose(&self) -> Result<Self> {
        self.permute(&Vec::from_iter((0..self.shape().len()).rev()))
    }

    /// A slice along one axis, which also flips it or pads it with zeros. It takes a level at most.
    pub fn slice(&self, axis: usize, slice: Slice) -> Result<Self> {
        self.contract(&Operation::slice_axis(self.shape(), axis, slice)?, None)
    }

    /// The elements at these row-major places, along one axis. It takes a level, unless it only
    /// rotates. [`Self::slice`] is much quicker for evenly spaced ones.
    pub fn take(&self, places: &[usize]) -> Result<Self> {
        check_terms(places.len())?;
        let (own, count) = (self.packing.places()?, self.packing.count());
        let mut columns = Vec::new();
        memory::reserve(&mut columns, places.len())?;
        for &place in places {
            columns.push(*own.get(place).ok_or(Error::NoSuchPlace { place, count })?);
        }
        let packing = self.packing.like(&[places.len()])?;
        let rows = packing.places()?;
        if rows == columns && rows.len() == count && packing.size() == self.vector.size() {
            return Ok(Self { vector: self.vector.clone(), packing });
        }
        let piece = |start: usize| {
            let own = start..rows.len().min(start + ENTRIES_AT_ONCE);
            self.vector.transform(&rows[own.clone()], &columns[own], None, packing.size())
        };
        let mut later = (ENTRIES_AT_ONCE..rows.len()).step_by(ENTRIES_AT_ONCE);
        let vector = threads::spread(|| later.try_fold(piece(0)?, |sum, at| sum.add(&piece(at)?)))?;
        Ok(Self { vector, packing })
    }

    /// NumPy's `concatenate`, in one level. The result has the keys of the first part.
    pub fn concatenate(parts: &[&Self], axis: usize) -> Result<Self> {
        let first = parts.first().ok_or(Error::InvalidOperation { fault: "it joins nothing" })?;
        let others = |part: &Self| {
            check_axis(axis, part.shape())?;
            Ok::<_, Error>([&part.shape()[..axis], &part.shape()[axis + 1..]].concat())
        };
        for part in parts {
            let fault = "the parts differ along another axis than the one that joins them";
            ensure!(others(part)? == others(first)?, InvalidOperation { fault });
        }
        let length = memory::sum(parts.iter().map(|part| part.shape()[axis]));
        let (mut start, mut total) = (0, None::<Self>);
        for part in parts {
            let operation =
                Operation::slice_axis(part.shape(), axis, Slice { start, step: 1, length })?;
            start -= part.shape()[axis] as isize;
            let packing = match &total {
                Some(total) => total.packing.clone(),
                None => part.packing.shared_after(&operation)?,
            };
            let placed = part
                .in_context(&first.vector.context())?
                .contract_into(&operation, None, &packing)?;
            total = Some(if let Some(total) = total { total.add(&placed)? } else { placed });
        }
        Ok(total.unwrap_or_else(|| (*first).clone()))
    }

    /// The sum of all values, with no axes. It takes no level, and must keep within the bound.
    pub fn sum(&self) -> Result<Self> {
        self.sum_axes(&Vec::from_iter(0..self.shape().len()))
    }

    /// The sums along one axis, which the result lacks. It takes a level at most.
    pub fn sum_axis(&self, axis: usize) -> Result<Self> {
        self.sum_axes(&[axis])
    }

    /// The sums along these axes, which the result lacks. It takes a level at most.
    pub fn sum_axes(&self, axes: &[usize]) -> Result<Self> {
        self.contract(&Operation::sum(self.shape(), axes, false)?, None)
    }

    /// The means of a real array along these axes, in one level.
    pub fn mean_axes(&self, axes: &[usize]) -> Result<Self> {
        let operation = Operation::sum(self.shape(), axes, false)?;
        let summed = (0..self.shape().len()).filter(|axis| axes.contains(axis));
        let terms = count(&Vec::from_iter(summed.map(|axis| self.shape()[axis])));
        ensure!(terms > 0, InvalidOperation { fault: "it takes the mean of no values" });
        self.contract(&operation, Some(&(terms as f64).recip().into()))
    }

    /// NumPy's `self @ matrix`, for a plain vector, matrix or stack of them, in one level.
    pub fn matmul_plain<'a>(&self, matrix: impl Into<Plain<'a>>) -> Result<Self> {
        let matrix = matrix.into();
        self.contract(
            &Operation::matmul(self.shape(), matrix.shape(), Encrypted::First)?,
            Some(&matrix),
        )
    }

    /// PyTorch's `conv2d` with plain kernels, in one level. See [`Operation::conv2d`].
    pub fn conv2d<'a>(&self, kernels: impl Into<Plain<'a>>, sliding: Sliding) -> Result<Self> {
        let kernels = kernels.into();
        let operation =
            Operation::conv2d(self.shape(), kernels.shape(), sliding, Encrypted::First)?;
        self.contract(&operation, Some(&kernels))
    }

    /// The mean of each window of a real array's last two axes, with padding counted as zeros.
    pub fn avg_pool2d(&self, kernel: [usize; 2], sliding: Sliding) -> Result<Self> {
        let operation = Operation::pool(self.shape(), kernel, sliding)?;
        self.contract(&operation, Some(&(count(&kernel) as f64).recip().into()))
    }
}
