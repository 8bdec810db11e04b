//! Elementwise operations, with NumPy's broadcasting.

use tenfold_base::{Result, threads};

use super::shapes::{broadcast, count};
use super::{Array, Operation, Plain, Vector};

impl Array {
    /// `-self`.
    pub fn negate(&self) -> Result<Self> {
        threads::spread(|| Ok(self.with(self.vector.negate()?)))
    }

    /// `self + other`. Broadcasting an encrypted operand may take a level.
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.elementwise(other, Vector::add)
    }

    /// `self - other`.
    pub fn subtract(&self, other: &Self) -> Result<Self> {
        self.elementwise(other, Vector::subtract)
    }

    /// `self * other`, in one level and any that broadcasting takes.
    pub fn multiply(&self, other: &Self) -> Result<Self> {
        // A single value fills every slot already, so it is not moved.
        let by_single = |array: &Self, single: &Self| {
            let packing = array.packing.reshaped(&broadcast(array.shape(), single.shape())?)?;
            Ok(Self { vector: array.vector.multiply(&single.vector)?, packing })
        };
        threads::spread(|| match (self.packing.count(), other.packing.count()) {
            (_, 1) => by_single(self, other),
            (1, _) => by_single(&other.in_context(&self.vector.context())?, self),
            _ => self.elementwise(other, Vector::multiply),
        })
    }

    /// `self + values`. It takes no level, unless the array has to be broadcast.
    pub fn add_plain<'a>(&self, values: impl Into<Plain<'a>>) -> Result<Self> {
        let values = values.into();
        let Self { vector, packing } =
            self.moved_into(&self.packing.beside(values.shape())?.storable()?)?;
        let vector = threads::spread(|| match count(values.shape()) == 1 && !packing.has_gaps() {
            true => vector.add_plain(values.numbers()),
            false => vector.add_plain(&values.pack(&packing)?),
        })?;
        Ok(Self { vector, packing })
    }

    /// `self * values`, in one level. A single whole number takes none.
    pub fn multiply_plain<'a>(&self, values: impl Into<Plain<'a>>) -> Result<Self> {
        let values = values.into();
        let packing = self.packing.beside(values.shape())?.storable()?;
        if packing.count() != self.packing.count() {
            return self
                .contract(&Operation::multiply(self.shape(), values.shape())?, Some(&values));
        }
        let vector = threads::spread(|| match count(values.shape()) {
            1 => self.vector.scale(values.numbers()),
            _ => self.vector.multiply_plain(&values.pack(&packing)?),
        })?;
        self.vector.check_magnified(&vector)?;
        Ok(Self { vector, packing })
    }

    fn elementwise(
        &self,
        other: &Self,
        operation: fn(&Vector, &Vector) -> Result<Vector>,
    ) -> Result<Self> {
        if self.packing == other.packing {
            return threads::spread(|| Ok(self.with(operation(&self.vector, &other.vector)?)));
        }
        let packing = self.packing.meeting(self.depth(), &other.packing, other.depth())?;
        let other = other.in_context(&self.vector.context())?;
        let (left, right) = (self.moved_into(&packing)?, other.moved_into(&packing)?);
        Ok(Self { vector: threads::spread(|| operation(&left.vector, &right.vector))?, packing })
    }
}
