//! Plaintexts in the order in which a blocked product reads them.

use std::ops::Range;

use tenfold_base::threads;

use super::lanes::MAX_TERMS;
use super::packed::{LINE, Packed};
use crate::{Limb, Prime};

/// The evaluations of a small matrix of plaintexts: a row for each sum, and a column for each
/// term. They are interleaved and packed, so that a product reads one short stream from memory.
pub struct Strip {
    pub(super) shape: StripShape,
    limbs: Vec<Packed>,
}

/// The size of a [`Strip`], and of each plaintext in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StripShape {
    pub rows: usize,
    pub terms: usize,
    /// The values that are held of each limb, a power of two. One makes the plaintext a number.
    /// Each stands for a run of equal neighbours, as in any short polynomial.
    pub width: usize,
    /// Whether those are only the first half, and the second is the same backwards.
    pub mirrored: bool,
}

impl StripShape {
    pub(super) fn count(self) -> usize {
        self.rows * self.terms
    }

    /// log2 of how many evaluations each value stands for.
    pub(super) fn stretch(self, degree: usize) -> u32 {
        (degree / self.width).ilog2() - u32::from(self.mirrored)
    }

    /// How many values of one plaintext lie together: those that a line of a ciphertext meets.
    pub(super) fn run(self, degree: usize) -> usize {
        (LINE >> self.stretch(degree)).max(1)
    }
}

impl Strip {
    pub const MAX_ROWS: usize = 4;
    pub const MAX_TERMS: usize = MAX_TERMS;

    /// `values(term * rows + row, limb)` gives the residues of each plaintext.
    pub fn new<'a>(
        shape: StripShape,
        basis: &[Prime],
        values: impl Fn(usize, usize) -> &'a [u64] + Sync,
    ) -> Self {
        let StripShape { rows, terms, width, mirrored } = shape;
        let (degree, count) = (basis[0].degree(), shape.count());
        assert!((1..=Self::MAX_ROWS).contains(&rows) && (1..=Self::MAX_TERMS).contains(&terms));
        assert!(width.is_power_of_two() && width << u32::from(mirrored) <= degree);
        let limbs = threads::map(basis.len(), |limb| {
            let plains = Vec::from_iter((0..count).map(|index| &values(index, limb)[..width]));
            let mut words = Limb::scratch((count * width).next_multiple_of(LINE));
            let (used, padding) = words.split_at_mut(count * width);
            padding.fill(0);
            match shape.run(degree) {
                LINE => interleave::<LINE>(used, &plains),
                4 => interleave::<4>(used, &plains),
                2 => interleave::<2>(used, &plains),
                _ => interleave::<1>(used, &plains),
            }
            Packed::new(&words, &basis[limb])
        });
        Self { shape, limbs }
    }

    pub fn shape(&self) -> StripShape {
        self.shape
    }

    pub fn bytes(&self) -> usize {
        self.limbs.iter().map(Packed::bytes).sum()
    }

    /// One limb of each plaintext, as [`Self::new`] was given it.
    pub fn plaintexts(&self, limb: usize, prime: &Prime) -> Vec<Limb> {
        let (count, width) = (self.shape.count(), self.shape.width);
        let mut words = Limb::scratch((count * width).next_multiple_of(LINE));
        self.limbs[limb].unpack(&mut words, 0, prime);
        let run = self.shape.run(prime.degree());
        let own = |index: usize| {
            Limb::with(width, |out| {
                let runs = words.chunks(run).skip(index).step_by(count);
                out.chunks_mut(run).zip(runs).for_each(|(to, from)| to.copy_from_slice(from));
            })
        };
        (0..count).map(own).collect()
    }

    /// Where the values for these evaluations lie among the interleaved words.
    pub(super) fn span(&self, evaluations: Range<usize>, degree: usize) -> Range<usize> {
        let (stretch, count) = (self.shape.stretch(degree), self.shape.count());
        (evaluations.start >> stretch) * count..evaluations.end.div_ceil(1 << stretch) * count
    }

    /// Unpacks the lines that hold `span` into the start of `out`. Returns how many words it wrote.
    pub(super) fn unpack(
        &self,
        out: &mut [u64],
        span: Range<usize>,
        limb: usize,
        prime: &Prime,
    ) -> usize {
        let first = span.start / LINE;
        let len = span.end.next_multiple_of(LINE) - first * LINE;
        self.limbs[limb].unpack(&mut out[..len], first, prime);
        len
    }
}

fn interleave<const RUN: usize>(out: &mut [u64], plains: &[&[u64]]) {
    for (at, runs) in out.as_chunks_mut::<RUN>().0.chunks_mut(plains.len()).enumerate() {
        for (run, plain) in runs.iter_mut().zip(plains) {
            *run = plain.as_chunks().0[at];
        }
    }
}
