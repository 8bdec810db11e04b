//! Numbers in the clear: what is encrypted, what decryption returns, and plain operands.

use std::borrow::Cow;

use tenfold_arrays::exact;
use tenfold_base::{Error, Result, ensure, memory};

use super::Packing;
use super::shapes::{count, positions, repeating, row_major};

/// A flat run of numbers, in the form that one of the two schemes takes.
#[derive(Clone, Debug, PartialEq)]
pub enum Numbers<'a> {
    /// For a real context.
    Reals(Cow<'a, [f64]>),
    /// For an exact context: integers of any size, in units of their last decimal.
    Integers {
        /// Each integer's words, lowest first, in two's complement.
        words: Cow<'a, [u64]>,
        /// The words in one integer.
        width: usize,
        /// How many of each integer's digits are decimals: with 2, 119 stands for 1.19.
        decimals: u32,
    },
}

const REALS: &str = "real numbers";
const INTEGERS: &str = "integers";

impl Numbers<'_> {
    pub(super) fn reals(&self) -> Result<&[f64]> {
        let Self::Reals(values) = self else {
            return Err(Error::OtherNumbers { found: INTEGERS, wanted: REALS });
        };
        Ok(values)
    }

    /// The words, the width and the decimals.
    fn parts(&self) -> Result<(&[u64], usize, u32)> {
        let Self::Integers { words, width, decimals } = self else {
            return Err(Error::OtherNumbers { found: REALS, wanted: INTEGERS });
        };
        Ok((words, *width, *decimals))
    }

    pub(super) fn integers(&self) -> Result<exact::Plain<'_>> {
        let (words, width, decimals) = self.parts()?;
        Ok(exact::Plain { values: exact::Integers::new(words, width)?, decimals })
    }

    /// The 64-bit words in one number.
    fn width(&self) -> usize {
        self.parts().map_or(1, |(_, width, _)| width)
    }

    fn count(&self) -> Result<usize> {
        match self {
            Self::Reals(values) => Ok(values.len()),
            Self::Integers { words, width, .. } => self.integers().map(|_| words.len() / width),
        }
    }

    fn borrowed(&self) -> Numbers<'_> {
        match *self {
            Self::Reals(ref values) => Numbers::Reals(values[..].into()),
            Self::Integers { ref words, width, decimals } => {
                Numbers::Integers { words: words[..].into(), width, decimals }
            }
        }
    }

    /// `size` numbers, of which number `to` is this run's number `from`. The rest are 0.
    fn moved(
        &self,
        moves: impl Iterator<Item = (usize, usize)>,
        size: usize,
    ) -> Result<Numbers<'static>> {
        let width = self.width();
        let source = match self {
            Self::Reals(values) => bytemuck::cast_slice(&values[..]),
            Self::Integers { words, .. } => &words[..],
        };
        let mut words = Vec::new();
        memory::reserve(&mut words, size.saturating_mul(width))?;
        words.resize(size * width, 0);
        for (from, to) in moves {
            words[to * width..][..width].copy_from_slice(&source[from * width..][..width]);
        }
        Ok(match *self {
            Self::Reals(_) => Numbers::Reals(words.into_iter().map(f64::from_bits).collect()),
            Self::Integers { decimals, .. } => {
                Numbers::Integers { words: words.into(), width, decimals }
            }
        })
    }

    /// The numbers at these places.
    pub(super) fn take(&self, places: &[u32]) -> Result<Numbers<'static>> {
        self.moved(places.iter().map(|&from| from as usize).zip(0..), places.len())
    }
}

/// Numbers with a shape, in row-major order.
///
/// An `f64` or an `i64` converts into one with no axes, and a slice of them into one with one axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Plain<'a> {
    numbers: Numbers<'a>,
    shape: Vec<usize>,
}

impl<'a> Plain<'a> {
    /// The numbers must fill the shape.
    pub fn new(numbers: Numbers<'a>, shape: &[usize]) -> Result<Self> {
        let (values, shape) = (numbers.count()?, shape.to_vec());
        ensure!(values == count(&shape), UnfilledShape { values, shape });
        Ok(Self { numbers, shape })
    }

    /// Fixed-point numbers along one axis, in units of their last decimal.
    pub fn fixed_point(units: &'a [i64], decimals: u32) -> Self {
        let words = bytemuck::cast_slice::<_, u64>(units).into();
        Self { numbers: Numbers::Integers { words, width: 1, decimals }, shape: vec![units.len()] }
    }

    /// The same numbers in the same order.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        Self::new(self.numbers, shape)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The numbers, of either scheme.
    pub fn numbers(&self) -> &Numbers<'a> {
        &self.numbers
    }

    /// The values, if they are a real context's.
    pub fn reals(&self) -> Result<&[f64]> {
        self.numbers.reals()
    }

    /// The values, if they are integers of 64 bits with no decimals. [`Self::units`] gives others.
    pub fn integers(&self) -> Result<Vec<i64>> {
        ensure!(self.decimals() == 0, OtherDecimals { found: self.decimals(), wanted: 0 });
        self.units(1)
    }

    /// How many digits of each of the [`Self::units`] are decimals. A product has those of both
    /// factors.
    pub fn decimals(&self) -> u32 {
        self.numbers.parts().map_or(0, |(.., decimals)| decimals)
    }

    /// Exact values in units of their last decimal: each in `width` words, lowest first, in two's
    /// complement. It is an error if one does not fit.
    pub fn units(&self, width: usize) -> Result<Vec<i64>> {
        let (words, own, _) = self.numbers.parts()?;
        let narrow = || Error::NarrowWidth { given: width, needed: own };
        let (mut units, mut lost) = (Vec::new(), 0);
        memory::reserve(&mut units, count(&self.shape).saturating_mul(width))?;
        for value in bytemuck::cast_slice::<_, i64>(words).chunks_exact(own) {
            let (kept, dropped) = value.split_at(own.min(width));
            let sign = kept.last().ok_or_else(narrow)? >> 63;
            lost = dropped.iter().fold(lost, |lost, word| lost | (word ^ sign));
            units.extend(kept.iter().copied().chain(std::iter::repeat(sign)).take(width));
        }
        if lost == 0 { Ok(units) } else { Err(narrow()) }
    }

    /// A copy that borrows nothing.
    pub(super) fn to_owned(&self) -> Result<Plain<'static>> {
        let count = count(&self.shape);
        let numbers = self.numbers.moved((0..count).map(|at| (at, at)), count)?;
        Ok(Plain { numbers, shape: self.shape.clone() })
    }

    /// The vector that holds it, broadcast to the packing's shape.
    pub(super) fn pack(&self, packing: &Packing) -> Result<Numbers<'_>> {
        let shape = packing.shape();
        if self.shape == shape && packing.count() > 0 && packing.is_row_major() {
            return Ok(self.numbers.borrowed());
        }
        let from = positions(shape, &repeating(&self.shape, &row_major(&self.shape), shape.len()))?;
        let (places, copies) = (packing.places()?, packing.copy_offsets());
        let moves = copies.iter().flat_map(|copy| {
            from.iter().zip(&places).map(move |(&from, to)| (from as usize, (to + copy) as usize))
        });
        self.numbers.moved(moves, packing.size())
    }

    /// The elements that a decrypted vector holds.
    pub(super) fn unpack(flat: Numbers<'a>, packing: &Packing) -> Result<Self> {
        let in_order = packing.count() > 0 && packing.is_row_major();
        Self::new(if in_order { flat } else { flat.take(&packing.places()?)? }, packing.shape())
    }
}

impl<'a> From<&'a Plain<'_>> for Plain<'a> {
    fn from(plain: &'a Plain<'_>) -> Self {
        Self { numbers: plain.numbers.borrowed(), shape: plain.shape.clone() }
    }
}

impl From<f64> for Plain<'_> {
    fn from(value: f64) -> Self {
        Self { numbers: Numbers::Reals(vec![value].into()), shape: Vec::new() }
    }
}

impl From<i64> for Plain<'_> {
    fn from(value: i64) -> Self {
        let words = vec![value as u64].into();
        Self { numbers: Numbers::Integers { words, width: 1, decimals: 0 }, shape: Vec::new() }
    }
}

impl<'a> From<&'a [f64]> for Plain<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self { numbers: Numbers::Reals(values.into()), shape: vec![values.len()] }
    }
}

impl<'a> From<&'a [i64]> for Plain<'a> {
    fn from(values: &'a [i64]) -> Self {
        Self::fixed_point(values, 0)
    }
}

impl<'a, T, const N: usize> From<&'a [T; N]> for Plain<'a>
where
    &'a [T]: Into<Self>,
{
    fn from(values: &'a [T; N]) -> Self {
        values[..].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_change_width_only_if_they_fit() {
        for value in [0, -1, i64::MAX.into(), i64::MIN.into(), 1 << 63, -(1 << 63) - 1, 1i128 << 64]
        {
            let words = [value as u64, (value >> 64) as u64];
            let wide = Numbers::Integers { words: words[..].into(), width: 2, decimals: 0 };
            let narrow = i64::try_from(value).ok();
            assert_eq!(Plain::new(wide, &[]).unwrap().units(1).ok(), narrow.map(|x| vec![x]));
            if let Some(narrow) = narrow {
                assert_eq!(Plain::from(narrow).units(2).unwrap(), words.map(|word| word as i64));
            }
        }
    }
}
