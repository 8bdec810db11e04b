//! The uniform halves of a shared key's ciphertexts, from their seeds.

use tenfold_base::random::{Seed, Stream};
use tenfold_ring::{Limb, Poly, Prime};

use crate::kernels::vectorised;
use crate::scheme::SHARED_PRIME_BITS;

/// Words are tested for values of `q` or more in runs of this many. About one run in a hundred has
/// any.
const RUN: usize = 128;
const HALF: u64 = (1 << SHARED_PRIME_BITS) - 1;

/// Rejection sampling: replaces each half-word that is `q` or more by the next low half-word of
/// `spare` that is below `q`.
#[cold]
fn replace_excess(words: &mut [u64], q: u64, spare: &mut Stream) {
    for (word, shift) in (0..words.len()).flat_map(|word| [(word, 0), (word, 32)]) {
        while words[word] >> shift & HALF >= q {
            let mut next = [0];
            spare.fill(&mut next);
            words[word] = words[word] & !(HALF << shift) | (next[0] & HALF) << shift;
        }
    }
}

/// Word `i` of the seed's stream adds to evaluations `i` and `i + N/2`. Stored files depend on this.
#[inline(always)]
fn accumulate(sums: &mut [u64], words: &mut [u64], seed: Seed, q: u64) {
    seed.stream(q).fill(words);
    let (lows, highs) = sums.split_at_mut(words.len());
    let mut spare = None;
    let runs = lows.chunks_exact_mut(RUN).zip(highs.chunks_exact_mut(RUN));
    for (run, (lows, highs)) in words.chunks_exact_mut(RUN).zip(runs) {
        let halves: &[u32] = bytemuck::cast_slice(run);
        if halves.iter().fold(false, |found, &half| found | (half >= q as u32)) {
            replace_excess(run, q, spare.get_or_insert_with(|| seed.stream(q + 1)));
        }
        for ((low, high), word) in lows.iter_mut().zip(highs).zip(run.iter()) {
            (*low, *high) = (*low + (word & HALF), *high + (word >> 32));
        }
    }
}

/// The sum of the masks of up to 2^16 seeds, for primes just below 2^32.
pub(crate) fn sum_masks(seeds: impl Iterator<Item = Seed> + Clone + Sync, basis: &[Prime]) -> Poly {
    Poly::build(basis, basis[0].degree(), |_, q, out| {
        let (mut sums, mut words) = (Limb::zero(out.len()), Limb::scratch(out.len() / 2));
        for seed in seeds.clone() {
            vectorised(
                #[inline(always)]
                || accumulate(&mut sums, &mut words, seed, q.value()),
            );
        }
        q.combine(out, &[(&sums, 1)], 0, 1 << (SHARED_PRIME_BITS + 16));
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_are_uniform_even_where_a_quarter_is_replaced() {
        let (q, count) = (3 << 30, 1 << 18);
        let mut values = vec![0; count];
        accumulate(&mut values, &mut vec![0; count / 2], Seed([5; 32]), q);
        for half in values.chunks(count / 2) {
            let mut bins = [0.0; 16];
            half.iter().for_each(|value| bins[(value * 16 / q) as usize] += 1.0);
            let mean = half.len() as f64 / 16.0;
            let chi_square: f64 = bins.iter().map(|bin| (bin - mean) * (bin - mean) / mean).sum();
            assert!(chi_square < 50.0, "{chi_square}");
        }
    }
}
