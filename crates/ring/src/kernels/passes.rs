//! The passes of a transform. Each does up to two stages on values held in registers, and the
//! stages within a vector are done together by regrouping pairs of vectors.
//!
//! A block of `len` words whose twiddle has index `k` splits into halves with indices `2k` and
//! `2k + 1`; the whole input has index 1.

use super::lanes::{Butterflies, Factor, Lanes, Size};

/// Pairs of vectors in flight in the innermost stages, to hide the multiplier's latency.
const PAIRS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Twiddles {
    pub values: *const u64,
    pub quotients: *const u64,
}

impl Twiddles {
    #[inline(always)]
    unsafe fn load<V: Lanes>(self, index: usize, count: usize) -> Factor<V> {
        unsafe {
            Factor {
                value: V::load_twiddles(self.values.add(index), count),
                quotient: V::load_twiddles(self.quotients.add(index), count),
            }
        }
    }
}

/// How many stages the outermost pass does on a block, so that the rest come in twos.
pub(super) fn outer_stages<V: Lanes>(len: usize) -> u32 {
    2 - (len / (2 * V::WIDTH)).ilog2() % 2
}

/// One direction of the transform over the words at `data`.
#[derive(Clone, Copy)]
pub(super) struct Stages<M> {
    pub multiplier: M,
    pub twiddles: Twiddles,
    pub data: *mut u64,
    pub total: usize,
}

impl<M: Butterflies> Stages<M> {
    #[inline(always)]
    unsafe fn load_quarters(first: *const u64, quarter: usize) -> [M::V; 4] {
        [
            M::V::load(first),
            M::V::load(first.add(quarter)),
            M::V::load(first.add(2 * quarter)),
            M::V::load(first.add(3 * quarter)),
        ]
    }

    #[inline(always)]
    unsafe fn store_quarters(self, at: usize, quarter: usize, values: [M::V; 4]) {
        for (index, value) in values.into_iter().enumerate() {
            value.store(self.data.add(at + index * quarter));
        }
    }

    #[inline(always)]
    unsafe fn block_twiddles(self, index: usize) -> [Factor<M::V>; 3] {
        let twiddles = self.twiddles;
        [twiddles.load(index, 1), twiddles.load(2 * index, 1), twiddles.load(2 * index + 1, 1)]
    }

    /// One stage on the quarters of a block: the outer one pairs its halves, and the inner one the
    /// halves of those.
    #[inline(always)]
    unsafe fn stage<const FORWARD: bool>(
        self,
        outer: bool,
        [a, b, c, d]: [M::V; 4],
        [whole, left, right]: [Factor<M::V>; 3],
        tidy: bool,
    ) -> [M::V; 4] {
        let m = self.multiplier;
        if outer {
            let ((a, c), (b, d)) = match FORWARD {
                true => (m.spread((a, c), whole, tidy), m.spread((b, d), whole, tidy)),
                false => (m.merge((a, c), whole, true), m.merge((b, d), whole, false)),
            };
            return [a, b, c, d];
        }
        let ((a, b), (c, d)) = match FORWARD {
            true => (m.spread((a, b), left, false), m.spread((c, d), right, false)),
            false => (m.merge((a, b), left, false), m.merge((c, d), right, false)),
        };
        [a, b, c, d]
    }

    /// Two stages on the blocks of `len` words in `start..end`.
    #[inline(always)]
    pub unsafe fn pass<const FORWARD: bool>(
        self,
        start: usize,
        end: usize,
        len: usize,
        tidy: bool,
    ) {
        let (first, quarter) = ((self.total + start) >> len.ilog2(), len / 4);
        for block in 0..(end - start) >> len.ilog2() {
            let (twiddles, mut at) = (self.block_twiddles(first + block), start + block * len);
            let last = at + quarter - M::V::WIDTH;
            let values = Self::load_quarters(self.data.add(at), quarter);
            let mut half_done = self.stage::<FORWARD>(FORWARD, values, twiddles, tidy);
            // Each column starts before the one ahead of it ends, so that fewer instructions wait.
            while at < last {
                let values = Self::load_quarters(self.data.add(at + M::V::WIDTH), quarter);
                let next = self.stage::<FORWARD>(FORWARD, values, twiddles, tidy);
                let done = self.stage::<FORWARD>(!FORWARD, half_done, twiddles, false);
                self.store_quarters(at, quarter, done);
                (half_done, at) = (next, at + M::V::WIDTH);
            }
            let done = self.stage::<FORWARD>(!FORWARD, half_done, twiddles, false);
            self.store_quarters(at, quarter, done);
        }
    }

    /// The outermost forward stage or two, on `source` plus a residue if there is a `shift`.
    #[inline(always)]
    pub unsafe fn first_pass(self, source: *const u64, shift: Option<(Size, M::V)>) {
        let (m, twiddles, quarter) = (self.multiplier, self.block_twiddles(1), self.total / 4);
        let both = outer_stages::<M::V>(self.total) == 2;
        for at in (0..quarter).step_by(M::V::WIDTH) {
            let mut values = Self::load_quarters(source.add(at), quarter);
            for value in &mut values {
                *value = match shift {
                    Some((size, residue)) => m.enter_shifted(*value, size, residue),
                    None => m.enter(*value),
                };
            }
            values = self.stage::<true>(true, values, twiddles, shift.is_some());
            if both {
                values = self.stage::<true>(false, values, twiddles, false);
            }
            self.store_quarters(at, quarter, values);
        }
    }

    /// The outermost inverse stage or two.
    #[inline(always)]
    pub unsafe fn last_pass(self, factors: [Factor<M::V>; 2]) {
        let (m, twiddles, quarter) = (self.multiplier, self.block_twiddles(1), self.total / 4);
        let both = outer_stages::<M::V>(self.total) == 2;
        for at in (0..quarter).step_by(M::V::WIDTH) {
            let mut values = Self::load_quarters(self.data.add(at), quarter);
            if both {
                values = self.stage::<false>(false, values, twiddles, false);
            }
            let [a, b, c, d] = values;
            let ((a, c), (b, d)) = (m.merge_last((a, c), factors), m.merge_last((b, d), factors));
            self.store_quarters(at, quarter, [a, b, c, d]);
        }
    }

    #[inline(always)]
    unsafe fn load_pairs(from: *const u64) -> [(M::V, M::V); PAIRS] {
        let mut pairs = [(M::V::splat(0), M::V::splat(0)); PAIRS];
        for (index, pair) in pairs.iter_mut().enumerate() {
            let at = from.add(2 * M::V::WIDTH * index);
            *pair = (M::V::load(at), M::V::load(at.add(M::V::WIDTH)));
        }
        pairs
    }

    #[inline(always)]
    unsafe fn store_pairs(self, at: usize, pairs: [(M::V, M::V); PAIRS]) {
        for (index, (x, y)) in pairs.into_iter().enumerate() {
            let to = self.data.add(at + 2 * M::V::WIDTH * index);
            x.store(to);
            y.store(to.add(M::V::WIDTH));
        }
    }

    /// One stage in which each pair of vectors holds `COUNT` blocks, if it is that wide.
    #[inline(always)]
    unsafe fn inner_stage<const COUNT: usize, const FORWARD: bool>(
        self,
        at: usize,
        pairs: &mut [(M::V, M::V); PAIRS],
    ) {
        if COUNT > M::V::WIDTH {
            return;
        }
        let first = (self.total + at) / (2 * M::V::WIDTH);
        for (index, pair) in pairs.iter_mut().enumerate() {
            let twiddle = self.twiddles.load((first + index) * COUNT, COUNT);
            let twiddle = if COUNT > 1 { self.multiplier.derive(twiddle) } else { twiddle };
            *pair = if FORWARD {
                let (x, y) = self.multiplier.spread(*pair, twiddle, false);
                x.regroup(y, COUNT)
            } else {
                // Reduced values can double three times, and eight lanes make four stages.
                let tidy = COUNT == 1 || (COUNT == 4 && M::V::WIDTH == 8);
                self.multiplier.merge(pair.0.ungroup(pair.1, COUNT), twiddle, tidy)
            };
        }
    }

    #[inline(always)]
    pub unsafe fn forward_inner(self, start: usize, end: usize) {
        for at in (start..end).step_by(2 * M::V::WIDTH * PAIRS) {
            let mut pairs = Self::load_pairs(self.data.add(at));
            self.inner_stage::<1, true>(at, &mut pairs);
            self.inner_stage::<2, true>(at, &mut pairs);
            self.inner_stage::<4, true>(at, &mut pairs);
            self.inner_stage::<8, true>(at, &mut pairs);
            self.store_pairs(at, pairs);
        }
    }

    #[inline(always)]
    pub unsafe fn inverse_inner(self, source: *const u64, start: usize, end: usize) {
        for at in (start..end).step_by(2 * M::V::WIDTH * PAIRS) {
            let mut pairs = Self::load_pairs(source.add(at));
            for (x, y) in &mut pairs {
                (*x, *y) = (self.multiplier.enter(*x), self.multiplier.enter(*y));
            }
            self.inner_stage::<8, false>(at, &mut pairs);
            self.inner_stage::<4, false>(at, &mut pairs);
            self.inner_stage::<2, false>(at, &mut pairs);
            self.inner_stage::<1, false>(at, &mut pairs);
            self.store_pairs(at, pairs);
        }
    }
}
