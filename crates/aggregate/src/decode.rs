//! From an unmasked sum to the mean.

use tenfold_base::{Result, ensure, threads};
use tenfold_ring::Limb;
use zeroize::Zeroizing;

use crate::header::{BLOCK, WEIGHT_COPIES};
use crate::scheme::levels;
use crate::{Header, Sum, fields, step};

pub struct Mean {
    pub header: Header,
    /// The tensors, end to end in the header's order.
    pub values: Vec<f64>,
}

/// The part of a block's packed fields that belongs to one of its ciphertexts.
pub(crate) fn fields_of<'a>(packed: &'a [u8], index: usize, header: &Header) -> &'a [u8] {
    &packed[fields::packed_bytes(index * header.scheme.degree(), header.scheme.width)..]
}

/// `unmask(block, index)` gives a ciphertext's mask times the secret, as fractions of `2^64`.
pub(crate) fn decode(
    sum: &Sum,
    unmask: impl Fn(usize, usize) -> Zeroizing<Limb> + Sync,
) -> Result<Mean> {
    let (header, scheme) = (&sum.header, &sum.header.scheme);
    let shift = 64 - scheme.width + scheme.gap;
    let whole = |fraction: &u64| fraction.wrapping_add(1 << (shift - 1)) as i64 >> shift;
    let phase = |block: usize, index: usize| {
        let (mut fractions, body) = (unmask(block, index), &sum.blocks[block].body);
        fields::add_to_fractions(&mut fractions, fields_of(body, index, header), scheme.width);
        fractions
    };
    let check = |possible: bool| {
        ensure!(
            possible,
            Format,
            "the sum decrypts to impossible values, so it or a share of it was not made by \
             Tenfold. Discard it, do not tell the aggregator, and rotate the key."
        );
        Ok(())
    };

    let (first, count) = (phase(0, 0), header.count() as i64);
    let weight = whole(&first[0]);
    let agree = first[..WEIGHT_COPIES].iter().fold(true, |all, copy| all & (whole(copy) == weight));
    check(agree & (count..=count * i64::from(scheme.settings.max_weight)).contains(&weight))?;
    let limit = weight * levels(&scheme.settings) as i64;

    let mut values = vec![0.0; header.coefficients() - WEIGHT_COPIES];
    let split = values.len().min(BLOCK - WEIGHT_COPIES);
    let (head, tail) = values.split_at_mut(split);
    let outputs = std::iter::once(head).chain(tail.chunks_mut(BLOCK)).enumerate().collect();
    threads::try_map_owned(outputs, |(block, out): (usize, &mut [f64])| {
        let (mut written, mut slack) = (0, 0);
        for (index, range) in header.ciphertexts(block).enumerate() {
            let other = (range.start > 0).then(|| phase(block, index));
            let fractions = other.as_ref().unwrap_or(&first);
            for (tensor, _, at) in header.overlaps(range) {
                let step = step(&header.message.tensors[tensor], &scheme.settings);
                for (value, fraction) in out[written..].iter_mut().zip(&fractions[at.clone()]) {
                    let total = whole(fraction);
                    slack |= (limit - total) | (limit + total);
                    *value = total as f64 / weight as f64 * step;
                }
                written += at.len();
            }
        }
        check(slack >= 0)
    })?;
    Ok(Mean { header: header.clone(), values })
}
