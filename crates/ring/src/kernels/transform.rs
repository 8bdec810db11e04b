//! The negacyclic NTT, depth first, so that each block is finished while it is in the cache.

use super::lanes::{Butterflies, Factor, Job, Lanes, Size};
use super::passes::{Stages, Twiddles, outer_stages};
use crate::{Limb, Modulus};

/// Blocks of this many words stay in the first-level cache for all their remaining stages.
const CACHED_WORDS: usize = 2048;
/// The shortest transform: one round of the innermost stages under one pass, at eight lanes.
pub const MIN_TRANSFORM: usize = 64;

/// The length of the blocks that are finished one at a time, after at least one pass.
fn cached_len<V: Lanes>(total: usize) -> usize {
    let mut len = total >> outer_stages::<V>(total);
    while len > CACHED_WORDS {
        len /= 4;
    }
    len.max(2 * V::WIDTH)
}

/// Transforms `data`, which lies in `[0, q)` before and after.
struct Forward<'a> {
    data: &'a mut [u64],
    /// If given, the input is these values plus a residue, in place of `data`.
    shifted: Option<(&'a [u64], Size, u64)>,
    /// If given as `(x, factor)`, the output is `(x - NTT) * factor`.
    difference: Option<(&'a [u64], Factor<u64>)>,
    twiddles: Twiddles,
}

/// The lengths of the blocks whose passes must tidy, as a set of bits.
fn tidy_lengths<V: Lanes>(total: usize, untidy_stages: u32) -> usize {
    let (mut stages, mut lengths) = (outer_stages::<V>(total), 0);
    let mut len = total >> stages;
    while len > 2 * V::WIDTH {
        // The innermost stages never reduce, so the last pass must leave room for their growth.
        let next = if len == 8 * V::WIDTH { len.ilog2() } else { 2 };
        if stages + next > untidy_stages {
            (stages, lengths) = (0, lengths | len);
        }
        (stages, len) = (stages + 2, len / 4);
    }
    lengths
}

impl Job for Forward<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, multiplier: M) {
        let (total, data) = (self.data.len(), self.data.as_mut_ptr());
        let stages = Stages { multiplier, twiddles: self.twiddles, data, total };
        let top = total >> outer_stages::<M::V>(total);
        if let Some((source, size, residue)) = self.shifted {
            let shift = Some((size, multiplier.enter(M::V::splat(residue))));
            stages.first_pass(source[..total].as_ptr(), shift);
        } else {
            stages.first_pass(data, None);
        }
        let tidy = tidy_lengths::<M::V>(total, multiplier.untidy_stages());
        let chunk = cached_len::<M::V>(total).max(MIN_TRANSFORM);
        for start in (0..total).step_by(chunk) {
            let mut len = top;
            while len > 2 * M::V::WIDTH {
                if start & (len - 1) == 0 {
                    let end = start + len.max(chunk);
                    if tidy & len != 0 {
                        stages.pass::<true>(start, end, len, true);
                    } else {
                        stages.pass::<true>(start, end, len, false);
                    }
                }
                len /= 4;
            }
            stages.forward_inner(start, start + chunk);
            let places = (start..start + chunk).step_by(M::V::WIDTH);
            if let Some((from, factor)) = self.difference {
                let (from, factor) = (from[..total].as_ptr(), factor.splat());
                for at in places {
                    let (from, value) = (M::V::load(from.add(at)), M::V::load(data.add(at)));
                    multiplier.leave_difference(from, value, factor).store(data.add(at));
                }
            } else {
                for at in places {
                    multiplier.leave(M::V::load(data.add(at))).store(data.add(at));
                }
            }
        }
    }
}

/// Takes values in `[0, q)` from `source`, which may be `data` itself, and leaves them in `[0, q)`.
struct Inverse {
    data: *mut u64,
    source: *const u64,
    total: usize,
    twiddles: Twiddles,
    /// The scaling factor, alone and times the last twiddle.
    factors: [Factor<u64>; 2],
}

impl Job for Inverse {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, multiplier: M) {
        let total = self.total;
        let stages = Stages { multiplier, twiddles: self.twiddles, data: self.data, total };
        let chunk = cached_len::<M::V>(total).max(MIN_TRANSFORM);
        let top = total >> outer_stages::<M::V>(total);
        for end in (chunk..=total).step_by(chunk) {
            stages.inverse_inner(self.source, end - chunk, end);
            let mut len = 8 * M::V::WIDTH;
            while len <= top && end & (len - 1) == 0 {
                stages.pass::<false>(end - len.max(chunk), end, len, false);
                len *= 4;
            }
        }
        stages.last_pass([self.factors[0].splat(), self.factors[1].splat()]);
    }
}

impl Modulus {
    /// The NTT of `data`, or of `source - amount` where both are below `bound`. With a `difference`
    /// of `(x, factor)`, the result is `(x - NTT) * factor`.
    pub(crate) fn forward(
        &self,
        data: &mut [u64],
        shifted: Option<(&[u64], u64, u64)>,
        difference: Option<(&[u64], u64)>,
        table: &FactorTable,
    ) {
        let q = self.value();
        let shifted = shifted.and_then(|(source, amount, bound)| {
            if self.suited(data.len(), bound).kernel == self.kernel {
                return Some((source, Size::below(bound, q), self.negative(amount)));
            }
            self.combine(data, &[(source, 1)], self.negative(amount), bound);
            None
        });
        let difference = difference.map(|(from, factor)| (from, self.kernel.factor(factor % q, q)));
        let twiddles = table.twiddles(data.len());
        unsafe { self.dispatch(Forward { data, shifted, difference, twiddles }) }
    }

    /// `factors` are the scaling factor, alone and times `table[1]`.
    pub(crate) fn inverse_transform(
        &self,
        data: &mut [u64],
        source: Option<&[u64]>,
        table: &FactorTable,
        factors: [u64; 2],
    ) {
        let (total, data) = (data.len(), data.as_mut_ptr());
        let source = source.map_or(data.cast_const(), |source| source[..total].as_ptr());
        let factors = factors.map(|value| self.kernel.factor(value, self.value()));
        unsafe {
            self.dispatch(Inverse { data, source, total, twiddles: table.twiddles(total), factors })
        }
    }
}

/// Constants in the form that one modulus's kernel multiplies by.
pub(crate) struct FactorTable {
    values: Limb,
    quotients: Limb,
}

impl FactorTable {
    pub(crate) fn new(modulus: &Modulus, values: &[u64]) -> Self {
        let factors: Vec<_> =
            values.iter().map(|&v| modulus.kernel.factor(v, modulus.value())).collect();
        Self {
            values: Limb::collect(factors.iter().map(|factor| factor.value)),
            quotients: Limb::collect(factors.iter().map(|factor| factor.quotient)),
        }
    }

    fn twiddles(&self, len: usize) -> Twiddles {
        assert!(len.is_power_of_two() && (MIN_TRANSFORM..=self.values.len()).contains(&len));
        Twiddles { values: self.values.as_ptr(), quotients: self.quotients.as_ptr() }
    }
}
