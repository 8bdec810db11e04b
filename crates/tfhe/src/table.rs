//! Lookup tables, from which blind rotation makes its test polynomial. They are *negacyclic*:
//! inputs that are half the torus apart give opposite outputs, before the offset is added.

use tenfold_base::{Result, ensure};

use crate::MAX_MESSAGE_BITS;
use crate::words::{decode, encode};

/// A function for a bootstrap to apply. Inputs and outputs are modulo `2^(message_bits + 1)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    message_bits: u32,
    /// For the lower half of the inputs. The upper half gives their negatives.
    entries: Vec<u32>,
    /// Added to the output.
    offset: u32,
}

impl Table {
    /// Maps `first + i` to `outputs[i]`. Any `2^message_bits` outputs will do. There may be up to
    /// twice as many, if all pairs that are `2^message_bits` apart have the same sum.
    pub fn new(message_bits: u32, first: i64, outputs: &[i64]) -> Result<Self> {
        ensure!(
            (1..=MAX_MESSAGE_BITS).contains(&message_bits),
            Range,
            "a message cannot have {message_bits} bits. Give 1 to {MAX_MESSAGE_BITS}."
        );
        let size = 1 << message_bits;
        let mut sums =
            outputs.iter().zip(outputs.iter().skip(size)).map(|(a, b)| a.wrapping_add(*b));
        let sum = sums.next().unwrap_or(0);
        ensure!(
            outputs.len() <= 2 * size && sums.all(|other| other == sum),
            Range,
            "this table of {} entries does not fit {message_bits}-bit messages. Use at most {size} \
             entries, or parameters with more message bits.",
            outputs.len()
        );
        let (offset, mut entries) = (encode(sum, message_bits + 1), vec![0; size]);
        for (i, output) in outputs.iter().enumerate().take(size) {
            let input = (first as usize).wrapping_add(i);
            let entry = encode(*output, message_bits).wrapping_sub(offset);
            entries[input % size] = if input & size == 0 { entry } else { entry.wrapping_neg() };
        }
        Ok(Self { message_bits, entries, offset })
    }

    pub fn message_bits(&self) -> u32 {
        self.message_bits
    }

    /// What a bootstrap gives for this input.
    pub fn apply(&self, input: i64) -> u32 {
        decode(self.entry(input as usize).wrapping_add(self.offset), self.message_bits)
    }

    pub(crate) fn entry(&self, input: usize) -> u32 {
        let entry = self.entries[input & (self.entries.len() - 1)];
        if input & self.entries.len() == 0 { entry } else { entry.wrapping_neg() }
    }

    pub(crate) fn offset(&self) -> u32 {
        self.offset
    }
}
