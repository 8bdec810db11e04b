//! Integers modulo `2^width`, packed end to end in little-endian words.

pub(crate) fn packed_bytes(count: usize, width: u32) -> usize {
    8 * (count * width as usize).div_ceil(64)
}

/// Takes each value modulo `2^width`. Which way it branches depends on the width alone.
pub(crate) fn pack(values: &[u64], width: u32, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + packed_bytes(values.len(), width), 0);
    let (words, mask) = (out[start..].as_chunks_mut().0, u64::MAX >> (64 - width));
    match values.as_chunks() {
        // Two narrow fields are one wide field, in half the steps.
        (pairs, []) if width < 32 => {
            let wide = pairs.iter().map(|[low, high]| low & mask | (high & mask) << width);
            pack_reduced(wide, 2 * width, words);
        }
        _ => pack_reduced(values.iter().map(|value| value & mask), width, words),
    }
}

fn pack_reduced(values: impl Iterator<Item = u64>, width: u32, words: &mut [[u8; 8]]) {
    let mut words = words.iter_mut();
    let mut put = |word: u64| words.next().map(|slot| *slot = word.to_le_bytes());
    let (mut pending, mut filled) = (0, 0);
    for value in values {
        pending |= value << filled;
        filled += width;
        if filled >= 64 {
            put(pending);
            filled -= 64;
            pending = value >> (width - filled);
        }
    }
    put(pending);
}

/// Adds each packed field, shifted to the top of a word, to the matching entry of `fractions`.
pub(crate) fn add_to_fractions(fractions: &mut [u64], packed: &[u8], width: u32) {
    let mut words = packed.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(*word));
    let (mut pending, mut left) = (0, 0);
    for fraction in fractions {
        let mut field = pending;
        if left < width {
            let word = words.next().unwrap_or(0);
            field |= word << left;
            (pending, left) = (word >> (width - left), left + 64 - width);
        } else {
            (pending, left) = (pending >> width, left - width);
        }
        *fraction = fraction.wrapping_add(field << (64 - width));
    }
}

/// Adds field to field without unpacking. With their top bits cleared no carry leaves a field, and
/// the top bits then add by exclusive or.
pub(crate) fn add(sum: &mut [u8], other: &[u8], width: u32) {
    let (width, mut tops) = (width as usize, [0u64; 64]);
    (1..=64).map(|field| field * width - 1).for_each(|bit| tops[bit / 64] |= 1 << (bit % 64));
    let periods = sum.as_chunks_mut::<8>().0.chunks_mut(width);
    for (sums, others) in periods.zip(other.as_chunks::<8>().0.chunks(width)) {
        let mut carry = false;
        for ((sum, other), top) in sums.iter_mut().zip(others).zip(&tops) {
            let (left, right) = (u64::from_le_bytes(*sum), u64::from_le_bytes(*other));
            // Every word holds some field's top bit. That is cleared, so the incoming carry stops
            // there and cannot cause an outgoing one.
            let (low, next) = (left & !top).overflowing_add(right & !top);
            *sum = ((low + u64::from(carry)) ^ ((left ^ right) & top)).to_le_bytes();
            carry = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use tenfold_base::random::Seed;

    use super::*;

    #[test]
    fn packed_sums_are_the_sums_of_the_fields_at_every_width() {
        for (width, count) in
            (2..=60).flat_map(|width| [1, 64, 201, 202].map(|count| (width, count)))
        {
            let mut values = vec![0; 2 * count];
            Seed([width as u8; 32]).stream(0).fill(&mut values);
            // All ones, so that carries run the whole length of a field.
            values.iter_mut().step_by(3).for_each(|value| *value = u64::MAX);
            let (left, right) = values.split_at(count);
            let (mut sum, mut other, mut fractions) = (Vec::new(), Vec::new(), vec![0; count]);
            pack(left, width, &mut sum);
            pack(right, width, &mut other);
            add(&mut sum, &other, width);
            add_to_fractions(&mut fractions, &sum, width);
            let expected = left.iter().zip(right).map(|(a, b)| a.wrapping_add(*b) << (64 - width));
            assert_eq!(fractions, expected.collect::<Vec<_>>(), "{width} bits, {count} fields");
        }
    }
}
