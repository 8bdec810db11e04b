//! One axis of a layout: the position that each of its indices adds.

use tenfold_base::memory::product;

/// One digit of an index, in a mixed radix. Each of its `length` values lies `stride` positions
/// after the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Digit {
    pub length: usize,
    pub stride: usize,
}

impl Digit {
    /// From its first value to its last.
    pub(super) fn span(self) -> usize {
        self.length.saturating_sub(1).saturating_mul(self.stride)
    }
}

/// Index `i` lies where the number `first + step * i` does, written in `digits`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub length: usize,
    pub first: usize,
    pub step: isize,
    /// The least significant first.
    pub digits: Vec<Digit>,
}

impl Axis {
    /// In normal form: with no digit or value that is unused, and no two digits that count as one.
    pub fn new(length: usize, digits: impl IntoIterator<Item = Digit>) -> Self {
        let (mut kept, mut left) = (Vec::<Digit>::new(), length);
        for Digit { length, stride } in digits {
            let length = length.min(left);
            if length <= 1 {
                continue;
            }
            left = left.div_ceil(length);
            match kept.last_mut() {
                Some(last) if last.length.checked_mul(last.stride) == Some(stride) => {
                    last.length = last.length.saturating_mul(length);
                }
                _ => kept.push(Digit { length, stride }),
            }
        }
        if let Some((last, lower)) = kept.split_last_mut() {
            let below = product(lower.iter().map(|digit| digit.length));
            last.length = last.length.min(length.div_ceil(below));
        }
        Self { length, first: 0, step: 1, digits: kept }
    }

    /// Whether its indices are the numbers that its digits spell.
    pub fn is_plain(&self) -> bool {
        (self.first, self.step) == (0, 1)
    }

    /// How many numbers its digits can spell.
    pub fn capacity(&self) -> usize {
        product(self.digits.iter().map(|digit| digit.length))
    }

    pub fn number(&self, index: usize) -> i64 {
        self.first as i64 + self.step as i64 * index as i64
    }

    /// The numbers of its first index and of its last.
    pub fn ends(&self) -> [i64; 2] {
        [0, self.length.saturating_sub(1)].map(|index| self.number(index))
    }

    pub fn offset(&self, index: usize) -> usize {
        let Some((last, lower)) = self.digits.split_last() else { return 0 };
        let (mut number, mut offset) = (self.number(index) as usize, 0);
        for digit in lower {
            offset += number % digit.length * digit.stride;
            number /= digit.length;
        }
        offset + number * last.stride
    }

    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        (0..self.length).map(|index| self.offset(index))
    }

    /// The highest offset of any number up to the greatest that it uses.
    pub fn highest(&self) -> usize {
        let [first, last] = self.ends();
        let (mut number, mut highest, mut span) = (first.max(last) as usize, 0usize, 0usize);
        // A smaller number first differs in some digit, and below that one it is free.
        for digit in &self.digits {
            let at = |value: usize, rest| value.saturating_mul(digit.stride).saturating_add(rest);
            let value = number % digit.length;
            highest = at(value, highest).max(value.checked_sub(1).map_or(0, |less| at(less, span)));
            (number, span) = (number / digit.length, span.saturating_add(digit.span()));
        }
        highest
    }
}
