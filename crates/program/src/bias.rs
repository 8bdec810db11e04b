//! What a step adds to its result: a value for each position, or a short table that is spread over
//! them, as a convolution has one value for each channel.

use std::borrow::Cow;

use tenfold_base::proto::tiled_sum::Digit;
use tenfold_circuits::Layout;

/// Nested digits of two or more indices each cannot be more, in 32 bits.
const MAX_DIGITS: usize = 32;

/// The plain values that a sum adds.
#[derive(Clone, Default)]
pub struct Bias {
    /// By position if there are no digits, and else the table that they index.
    pub values: Vec<f64>,
    /// With an index below `length` for each digit, the position at the sum of `index * stride`
    /// gets the value at the sum of `index * table_stride`. Each stride is beyond all that the
    /// later digits reach.
    pub digits: Vec<Digit>,
    /// What the positions get that the digits do not reach. With no digits, those get zero.
    pub rest: f64,
}

impl From<Vec<f64>> for Bias {
    fn from(values: Vec<f64>) -> Self {
        Self { values, ..Self::default() }
    }
}

impl Bias {
    pub(crate) fn fits(&self, layout: Layout) -> bool {
        let (mut position, mut entry) = (0u64, 0u64);
        let nested = self.digits.iter().rev().all(|digit| {
            let (last, clear) =
                (digit.length.saturating_sub(1), u64::from(digit.stride) > position);
            position = position.saturating_add(u64::from(last) * u64::from(digit.stride));
            entry = entry.saturating_add(u64::from(last) * u64::from(digit.table_stride));
            clear && digit.length > 0
        });
        let sized = match self.digits.len() {
            0 => self.values.len() <= layout.positions() && self.rest == 0.0,
            count => count <= MAX_DIGITS && nested && entry < self.values.len() as u64,
        };
        sized && self.values.iter().chain([&self.rest]).all(|value| value.is_finite())
    }

    /// In a combination, a value with no others and no digits goes to every position.
    pub(crate) fn lone(&self) -> Option<f64> {
        (self.values.len() == 1 && self.digits.is_empty()).then(|| self.values[0])
    }

    /// The part that one ciphertext holds. It may leave out zeros at the end.
    pub(crate) fn chunk(&self, layout: Layout, index: usize) -> Cow<'_, [f64]> {
        if self.digits.is_empty() {
            return layout.chunk(&self.values, index).into();
        }
        let mut slots = vec![self.rest; layout.period];
        spread(&self.digits, &self.values, (index * layout.period) as u64, &mut slots);
        slots.into()
    }

    /// The value at every position.
    pub(crate) fn whole(&self, layout: Layout) -> Vec<f64> {
        let mut slots = vec![self.rest; layout.positions()];
        match self.digits.is_empty() {
            true => slots[..self.values.len()].copy_from_slice(&self.values),
            false => spread(&self.digits, &self.values, 0, &mut slots),
        }
        slots
    }
}

/// Writes the positions from `first` on, as far as `slots` has room.
fn spread(digits: &[Digit], table: &[f64], first: u64, slots: &mut [f64]) {
    let Some((digit, inner)) = digits.split_first() else {
        if first == 0 {
            slots[0] = table[0];
        }
        return;
    };
    let (stride, end) = (u64::from(digit.stride), first + slots.len() as u64);
    for index in first / stride..end.div_ceil(stride).min(digit.length.into()) {
        let (start, table) =
            (index * stride, &table[(index * u64::from(digit.table_stride)) as usize..]);
        let skipped = start.saturating_sub(first) as usize;
        spread(inner, table, first.saturating_sub(start), &mut slots[skipped..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tiled(digits: &[[u32; 3]]) -> Bias {
        let digit =
            |&[length, stride, table_stride]: &[u32; 3]| Digit { length, stride, table_stride };
        Bias {
            values: [1.0, 2.0, 3.0].into(),
            digits: digits.iter().map(digit).collect(),
            rest: 9.0,
        }
    }

    #[test]
    fn a_table_is_spread_across_ciphertexts() {
        let (bias, layout) = (tiled(&[[3, 5, 1], [2, 3, 0]]), Layout::dense(12, 4));
        let expected = [1.0, 9.0, 9.0, 1.0, 9.0, 2.0, 9.0, 9.0, 2.0, 9.0, 3.0, 9.0];
        assert!(bias.fits(layout));
        assert_eq!(bias.whole(layout), expected);
        assert_eq!(Vec::from_iter((0..3).flat_map(|i| bias.chunk(layout, i).to_vec())), expected);
    }

    #[test]
    fn digits_that_overlap_or_leave_the_table_do_not_fit() {
        let bad: [&[_]; 5] = [
            &[[4, 1, 1]],
            &[[0, 1, 1]],
            &[[2, 0, 0]],
            &[[2, 3, 1], [2, 3, 0]],
            &[[u32::MAX; 3], [u32::MAX, 1, u32::MAX]],
        ];
        assert!(bad.iter().all(|digits| !tiled(digits).fits(Layout::dense(12, 4))));
    }
}
