//! The caller's numbers, in the forms that the two schemes take.

use tenfold::array::{Context, Numbers, Plain};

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

impl TenfoldPlain {
    pub unsafe fn reals<'a>(self) -> Outcome<&'a [f64]> {
        if !self.integers.is_null() || self.decimals != 0 || self.width > 1 {
            return Err(misuse("this takes real numbers. Give `reals` and `count` alone."));
        }
        unsafe { slice(self.reals, self.count, "reals") }
    }

    /// The values in this shape, if they are of the type that `context` takes.
    pub unsafe fn shaped<'a>(self, context: &Context, shape: &[usize]) -> Outcome<Plain<'a>> {
        let numbers = match context {
            Context::Real(_) => Numbers::Reals(unsafe { self.reals() }?.into()),
            Context::Exact(_) if self.reals.is_null() => {
                let width = checked_width(self.width)?;
                let count = self.count.saturating_mul(width);
                let words = unsafe { slice::<u64>(self.integers.cast(), count, "integers") }?;
                Numbers::Integers { words: words.into(), width, decimals: self.decimals }
            }
            Context::Exact(_) => {
                return Err(misuse("an exact context takes no floating point. Give `integers`."));
            }
        };
        Ok(Plain::new(numbers, shape)?)
    }
}
