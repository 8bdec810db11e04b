//! The caller's numbers, in the forms that the two schemes take.

use tenfold_arrays::exact::{self, Integers};
use tenfold_base::Result;

use crate::calls::{Outcome, misuse, slice};

/// `count` plain values in row-major order: `reals`, or for an exact context `integers`. The other
/// is null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenfoldPlain {
    pub reals: *const f64,
    pub integers: *const i64,
    pub count: usize,
    /// Words in each integer, lowest first, in two's complement. 0 means 1.
    pub width: usize,
    /// How many of each integer's digits are decimals: with 2, 119 stands for 1.19.
    pub decimals: u32,
}

/// The most words in an integer, which is beyond any context's bound.
pub const TENFOLD_MAX_WIDTH: usize = 128;

pub fn checked_width(width: usize) -> Outcome<usize> {
    match width {
        ..=TENFOLD_MAX_WIDTH => Ok(width.max(1)),
        _ => Err(misuse(format!("`width` is {width}. Give at most {TENFOLD_MAX_WIDTH} words."))),
    }
}

pub struct Words<'a> {
    pub words: &'a [u64],
    pub width: usize,
    pub decimals: u32,
}

impl<'a> Words<'a> {
    pub fn plain(&self) -> Result<exact::Plain<'a>> {
        Ok(exact::Plain { values: Integers::new(self.words, self.width)?, decimals: self.decimals })
    }
}

impl TenfoldPlain {
    pub unsafe fn reals<'a>(self) -> Outcome<&'a [f64]> {
        if !self.integers.is_null() || self.decimals != 0 || self.width > 1 {
            return Err(misuse("this takes real numbers. Give `reals` and `count` alone."));
        }
        unsafe { slice(self.reals, self.count, "reals") }
    }

    pub unsafe fn words<'a>(self) -> Outcome<Words<'a>> {
        if !self.reals.is_null() {
            return Err(misuse("an exact context takes no floating point. Give `integers`."));
        }
        let width = checked_width(self.width)?;
        let count = self.count.saturating_mul(width);
        let words = unsafe { slice(self.integers.cast(), count, "integers") }?;
        Ok(Words { words, width, decimals: self.decimals })
    }
}
