//! Elementwise operations, with NumPy's broadcasting.

use std::borrow::Cow;

use tenfold_arrays::real::RealVector;
use tenfold_base::{Result, threads};

use super::packing::{broadcast, count, repeating};
use super::{Array, Context, Packing, Plain, Vector};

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
            let packing = array.common_packing(single)?;
            let vector = array.conformed(&packing, &self.vector.context())?;
            Ok(Self { vector: vector.multiply(&single.vector)?, packing })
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
        let packing = self.packing.like(&broadcast(self.shape(), values.shape())?)?;
        threads::spread(|| {
            let own = self.conformed(&packing, &self.vector.context())?;
            let vector = match count(values.shape()) == 1 && !packing.has_gaps() {
                true => own.add_plain(values.numbers()),
                false => own.add_plain(&values.pack(&packing)?),
            }?;
            Ok(Self { vector, packing })
        })
    }

    /// `self * values`, in one level. A single whole number takes none.
    pub fn multiply_plain<'a>(&self, values: impl Into<Plain<'a>>) -> Result<Self> {
        let values = values.into();
        let packing = self.packing.like(&broadcast(self.shape(), values.shape())?)?;
        let (shape, rank) = (packing.shape(), packing.shape().len());
        let vector = threads::spread(|| {
            if count(values.shape()) == 1 {
                match &*self.conformed(&packing, &self.vector.context())? {
                    Vector::Real(x) => Ok(RealVector::combine(&[(x, values.reals()?[0])])?.into()),
                    exact => exact.multiply_plain(values.numbers()),
                }
            } else if packing == self.packing {
                self.vector.multiply_plain(&values.pack(&packing)?)
            } else {
                let (from, weights) = (self.strides(rank), values.strides(rank));
                self.weighted(shape, [&packing.strides(), &from, &weights], &values, &packing)
            }
        })?;
        self.vector.check_magnified(&vector)?;
        Ok(Self { vector, packing })
    }

    fn elementwise(
        &self,
        other: &Self,
        operation: fn(&Vector, &Vector) -> Result<Vector>,
    ) -> Result<Self> {
        let (packing, context) = (self.common_packing(other)?, self.vector.context());
        let vector = threads::spread(|| {
            operation(&*self.conformed(&packing, &context)?, &*other.conformed(&packing, &context)?)
        })?;
        Ok(Self { vector, packing })
    }

    /// That of an operand which already has the result's shape. If both have, it is that of the
    /// one with less depth, so that the other pays for the move.
    fn common_packing(&self, other: &Self) -> Result<Packing> {
        if self.packing == other.packing {
            return Ok(self.packing.clone());
        }
        let shape = broadcast(self.shape(), other.shape())?;
        let rank = |array: &Self| (array.shape() != shape, array.depth());
        (if rank(other) < rank(self) { other } else { self }).packing.like(&shape)
    }

    /// Its strides, once it is broadcast to `rank` axes.
    fn strides(&self, rank: usize) -> Vec<usize> {
        repeating(self.shape(), &self.packing.strides(), rank)
    }

    /// Its values, broadcast and moved into `packing` with the keys of `context`.
    fn conformed(&self, packing: &Packing, context: &Context) -> Result<Cow<'_, Vector>> {
        if self.packing == *packing {
            return Ok(Cow::Borrowed(&self.vector));
        }
        let (shape, own) = (packing.shape(), self.in_context(context)?);
        let strides = [&packing.strides()[..], &self.strides(shape.len())];
        own.moved(shape, strides, packing.size()).map(Cow::Owned)
    }
}
