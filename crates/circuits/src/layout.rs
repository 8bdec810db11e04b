//! Packing: how a vector lies in the slots of one ciphertext or more.

use tenfold_base::{Error, Result, ensure, proto};

/// Positions fit 32 bits, with room for padding.
pub const MAX_ELEMENTS: usize = 1 << 30;

/// Where a vector lies: position `i` is slot `i % period` of ciphertext `i / period`, and the slots
/// of each ciphertext repeat every `period`. Positions past the vector's end hold zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub period: usize,
    pub ciphertexts: usize,
}

impl Layout {
    /// The shortest period, or else the fewest ciphertexts, that holds `size` values.
    pub fn dense(size: usize, slots: usize) -> Self {
        let period = size.min(slots).next_power_of_two();
        Self { period, ciphertexts: size.div_ceil(period).max(1) }
    }

    pub fn positions(&self) -> usize {
        self.period.saturating_mul(self.ciphertexts)
    }

    /// How many of `size` values one ciphertext holds.
    pub fn held(&self, size: usize, index: usize) -> usize {
        size.saturating_sub(index * self.period).min(self.period)
    }

    /// The part of `values` that one ciphertext holds.
    pub fn chunk<'a, T>(&self, values: &'a [T], index: usize) -> &'a [T] {
        values.chunks(self.period).nth(index).unwrap_or_default()
    }

    pub fn to_proto(self) -> proto::Layout {
        proto::Layout { period: self.period as u32, ciphertexts: self.ciphertexts as u32 }
    }

    pub fn from_proto(message: Option<proto::Layout>, slots: usize) -> Result<Self> {
        let message = message.ok_or_else(|| Error::malformed("a layout is missing"))?;
        let layout =
            Self { period: message.period as usize, ciphertexts: message.ciphertexts as usize };
        ensure!(
            layout.positions() <= MAX_ELEMENTS && layout == Self::dense(layout.positions(), slots),
            malformed,
            "a layout does not fit the ring"
        );
        Ok(layout)
    }
}
