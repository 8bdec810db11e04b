//! Residues held in no more bits than their prime has, in a form that vectors unpack.
//!
//! Eight words make a *line*. Each of its lanes is a stream of bits of its own, so that one shift
//! serves a whole line. The loops are plain Rust, which the compiler vectorises for each kernel.

use super::choice::MAX_WIDTH;
use super::lanes::{Butterflies, Job};
use crate::{Limb, Modulus};

pub(super) const LINE: usize = MAX_WIDTH;
type Line = [u64; LINE];

/// Long streams are cut into pages of this many lines, which the pool of limbs recycles.
const PAGE_LINES: usize = 1024;
/// Unpacking asks for memory this many lines ahead.
const AHEAD_LINES: usize = 32;

pub(super) struct Packed {
    pages: Vec<Limb>,
}

impl Modulus {
    /// The lines of residues in a page. Its last line is spare, as each read takes two.
    fn page_capacity(&self) -> usize {
        (PAGE_LINES - 1) * 64 / self.bits() as usize
    }
}

impl Packed {
    /// `values` are whole lines.
    pub fn new(values: &[u64], modulus: &Modulus) -> Self {
        let bits = modulus.bits() as usize;
        let page = |values: &[Line]| {
            let mut page = Limb::scratch(((values.len() * bits).div_ceil(64) + 1) * LINE);
            unsafe { modulus.dispatch(Pack { out: page.as_chunks_mut().0, values, bits }) };
            page
        };
        Self { pages: values.as_chunks().0.chunks(modulus.page_capacity()).map(page).collect() }
    }

    pub fn bytes(&self) -> usize {
        self.pages.iter().map(|page| size_of_val(&page[..])).sum()
    }

    /// Fills `out`, which is whole lines, with the values from line `first` on.
    pub fn unpack(&self, out: &mut [u64], mut first: usize, modulus: &Modulus) {
        let (bits, capacity) = (modulus.bits() as usize, modulus.page_capacity());
        let mut rest = out.as_chunks_mut().0;
        while !rest.is_empty() {
            let (page, start) = (self.pages[first / capacity].as_chunks().0, first % capacity);
            let (out, later) = rest.split_at_mut(rest.len().min(capacity - start));
            (first, rest) = (first + out.len(), later);
            unsafe { modulus.dispatch(Unpack { out, page, bit: start * bits, bits }) };
        }
    }
}

struct Pack<'a> {
    out: &'a mut [Line],
    values: &'a [Line],
    bits: usize,
}

impl Job for Pack<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, _: M) {
        let (mut pending, mut filled, mut at) = ([0; LINE], 0, 0);
        for line in self.values {
            for lane in 0..LINE {
                pending[lane] |= line[lane] << filled;
            }
            filled += self.bits;
            if filled >= 64 {
                (self.out[at], at, filled) = (pending, at + 1, filled - 64);
                for lane in 0..LINE {
                    pending[lane] = line[lane] >> (self.bits - filled);
                }
            }
        }
        self.out[at..].fill(pending);
    }
}

struct Unpack<'a> {
    out: &'a mut [Line],
    page: &'a [Line],
    bit: usize,
    bits: usize,
}

impl Job for Unpack<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, _: M) {
        let (mask, mut bit) = ((1 << self.bits) - 1, self.bit);
        for line in self.out {
            let (at, shift) = (bit / 64, bit % 64);
            super::products::prefetch(self.page.as_ptr().wrapping_add(at + AHEAD_LINES).cast());
            let (low, high) = (self.page[at], self.page[at + 1]);
            for lane in 0..LINE {
                line[lane] = (low[lane] >> shift | high[lane] << 1 << (63 - shift)) & mask;
            }
            bit += self.bits;
        }
    }
}

/// Reverses each run of `run` words, which is 1, 2, 4 or a line.
pub(super) struct Reverse<'a> {
    pub words: &'a mut [u64],
    pub run: usize,
}

impl Job for Reverse<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, _: M) {
        #[inline(always)]
        fn each<const RUN: usize>(words: &mut [u64]) {
            for line in words.as_chunks_mut::<LINE>().0 {
                let old = *line;
                for lane in 0..LINE {
                    line[lane] = old[lane ^ (RUN - 1)];
                }
            }
        }
        match self.run {
            LINE => each::<LINE>(self.words),
            4 => each::<4>(self.words),
            2 => each::<2>(self.words),
            _ => {}
        }
    }
}
