//! Sums of products, reduced once for every [`MAX_TERMS`] of them.

use super::choice::MAX_WIDTH;
use super::lanes::{Butterflies, Job, Lanes, MAX_TERMS, Multiplier};

/// One term of `K` sums of products that share a factor.
#[derive(Clone, Copy)]
pub struct Term<'a, const K: usize> {
    /// As long as the others, or shorter by a power of two: each value then stands for that many
    /// equal neighbours.
    pub shared: &'a [u64],
    pub others: [&'a [u64]; K],
}

/// How many lanes one shared value fills: one, a few, or at least the widest vector.
pub(super) const WORD: u8 = 0;
pub(super) const LANES: u8 = 1;
pub(super) const VECTOR: u8 = 2;

/// A sum reads more streams than the processor follows by itself, so it asks this far ahead.
const AHEAD_WORDS: usize = 64;

/// The address need not be valid.
#[inline(always)]
#[allow(unused_variables)]
pub(super) unsafe fn prefetch(address: *const u64) {
    #[cfg(target_arch = "x86_64")]
    std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    #[cfg(target_arch = "aarch64")]
    std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
}

/// Stores `start + value`, where a null start is zero.
#[inline(always)]
pub(super) unsafe fn finish<M: Multiplier>(
    m: M,
    mut value: M::V,
    start: *const u64,
    out: *mut u64,
    at: usize,
) {
    if !start.is_null() {
        value = value.add(M::V::load(start.add(at))).reduce_once(m.modulus());
    }
    value.store(out.add(at));
}

/// `outs[k] = starts[k] + sum of shared * others[k]`. A null start is zero; it may equal its out.
pub(super) struct Products<'a, const K: usize> {
    pub outs: [*mut u64; K],
    pub starts: [*const u64; K],
    pub len: usize,
    pub terms: &'a [Term<'a, K>],
    /// log2 of how many words each shared value stands for.
    pub stretch: u32,
}

impl<const K: usize> Products<'_, K> {
    #[inline(always)]
    unsafe fn single<M: Multiplier>(&self, term: Term<K>, m: M) {
        let Self { outs, starts, len, .. } = *self;
        for at in (0..len).step_by(M::V::WIDTH) {
            let shared = m.operand(M::V::load(term.shared.as_ptr().add(at)));
            for k in 0..K {
                let other = m.operand(M::V::load(term.others[k].as_ptr().add(at)));
                finish(m, m.multiply(shared, other), starts[k], outs[k], at);
            }
        }
    }

    /// Takes `RUN` vectors at a time, whose sums do not wait for each other.
    #[inline(always)]
    unsafe fn over<M: Multiplier, const REACH: u8, const RUN: usize>(
        &self,
        terms: &[Term<K>],
        m: M,
    ) {
        let Self { outs, starts, len, stretch, .. } = *self;
        for at in (0..len).step_by(RUN * M::V::WIDTH) {
            let mut sums = [[m.empty_sum(); K]; RUN];
            for term in terms {
                if M::V::WIDTH > 1 {
                    let shared = if REACH == WORD { at } else { at >> stretch };
                    prefetch(term.shared.as_ptr().wrapping_add(shared + AHEAD_WORDS));
                    for other in term.others {
                        prefetch(other.as_ptr().wrapping_add(at + AHEAD_WORDS));
                    }
                }
                for (index, sums) in sums.iter_mut().enumerate() {
                    let here = at + index * M::V::WIDTH;
                    // Vectors within one widest vector load the same stretched value, once.
                    let aligned = at + index * M::V::WIDTH / MAX_WIDTH * MAX_WIDTH;
                    let shared = term.shared.as_ptr();
                    let shared = m.operand(match REACH {
                        WORD => M::V::load(shared.add(here)),
                        LANES => M::V::load_stretched(shared.add(here >> stretch), stretch),
                        _ => M::V::splat(*shared.add(aligned >> stretch)),
                    });
                    for (sum, other) in sums.iter_mut().zip(term.others) {
                        let other = m.operand(M::V::load(other.as_ptr().add(here)));
                        *sum = m.add_product(*sum, shared, other);
                    }
                }
            }
            for (index, sums) in sums.into_iter().enumerate() {
                for k in 0..K {
                    finish(m, m.finish_sum(sums[k]), starts[k], outs[k], at + index * M::V::WIDTH);
                }
            }
        }
    }
}

impl<const K: usize> Job for Products<'_, K> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(mut self, multiplier: M) {
        for terms in self.terms.chunks(MAX_TERMS) {
            match (self.stretch, M::INTERLEAVED) {
                (0, _) if terms.len() == 1 => self.single(terms[0], multiplier),
                (0, true) => self.over::<M, WORD, 2>(terms, multiplier),
                (0, false) => self.over::<M, WORD, 1>(terms, multiplier),
                (1 | 2, true) => self.over::<M, LANES, 2>(terms, multiplier),
                (1 | 2, false) => self.over::<M, LANES, 1>(terms, multiplier),
                (_, true) => self.over::<M, VECTOR, 2>(terms, multiplier),
                (_, false) => self.over::<M, VECTOR, 1>(terms, multiplier),
            }
            self.starts = self.outs.map(<*mut u64>::cast_const);
        }
    }
}

/// `out = sum of source * weight`, for one term or more, whose sources fit an operand.
pub(super) struct WeightedSum<'a> {
    pub out: &'a mut [u64],
    pub terms: &'a [(&'a [u64], u64)],
    /// Whether the sources are held as doubles.
    pub doubles: bool,
}

impl WeightedSum<'_> {
    #[inline(always)]
    unsafe fn over<M: Multiplier, const RUN: usize>(self, doubles: bool, m: M) {
        let (out, len, mut start) = (self.out.as_mut_ptr(), self.out.len(), std::ptr::null());
        for terms in self.terms.chunks(MAX_TERMS) {
            let mut weights = [m.operand(M::V::splat(0)); MAX_TERMS];
            for (weight, term) in weights.iter_mut().zip(terms) {
                *weight = m.operand(M::V::splat(term.1));
            }
            for at in (0..len).step_by(RUN * M::V::WIDTH) {
                let mut sums = [m.empty_sum(); RUN];
                for ((source, _), &weight) in terms.iter().zip(&weights) {
                    for (index, sum) in sums.iter_mut().enumerate() {
                        let value = M::V::load(source.as_ptr().add(at + index * M::V::WIDTH));
                        let value =
                            if doubles { m.operand_of_double(value) } else { m.operand(value) };
                        *sum = m.add_product(*sum, value, weight);
                    }
                }
                for (index, sum) in sums.into_iter().enumerate() {
                    finish(m, m.finish_sum(sum), start, out, at + index * M::V::WIDTH);
                }
            }
            start = out;
        }
    }
}

impl Job for WeightedSum<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, multiplier: M) {
        match (M::INTERLEAVED, self.doubles) {
            (true, true) => self.over::<M, 4>(true, multiplier),
            (true, false) => self.over::<M, 4>(false, multiplier),
            (false, doubles) => self.over::<M, 1>(doubles, multiplier),
        }
    }
}
