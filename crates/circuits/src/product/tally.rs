//! Counts of a selection's work, and the choice of its baby and giant steps by them.

use std::collections::BTreeSet;

use super::rotations::baby_hops;
use super::selection::{Babies, Piece, Selection};
use crate::{Cost, Switching};

// Relative times, in products of a ciphertext with an encoded mask. A plan is chosen before its
// limbs are known, so these are the ratios at a few limbs.
pub(super) const SWITCH: usize = 64;
pub(super) const RESCALE: usize = 24;
const BABY: usize = 44;
const ENCODE: usize = 24;
/// A key costs bytes to send. A context that lacks it takes several rotations in place of one.
const KEY: usize = 96;

/// The relative time of a product of two ciphertexts, before it is relinearised.
pub(super) fn product_price(exact: bool) -> usize {
    if exact { 2 * SWITCH } else { 5 }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub rescales: usize,
    pub diagonals: usize,
    /// Giant steps, folds and copies.
    pub switches: usize,
    pub babies: usize,
    /// The most baby steps of one batch.
    pub held: usize,
    /// The inputs of each batch, added up.
    pub inputs: usize,
    /// Masks that differ once they are shifted against their giant steps.
    pub plaintexts: usize,
    pub keys: usize,
}

impl Tally {
    pub fn cost(self, limbs: usize, switching: Switching) -> Cost {
        switching.whole(limbs) * self.switches
            + switching.mod_up(limbs) * self.babies.div_ceil(4)
            + switching.rotation(limbs) * self.babies
            + switching.mod_down(limbs) * (2 * (self.babies + self.rescales))
            + Cost::products(limbs * self.diagonals)
            + Cost { transforms: (limbs + 2) * self.plaintexts, products: 0 }
    }

    /// What `count` like parts would come to, if this is the first and `two` the first two.
    pub fn extended(self, two: Self, count: usize) -> Self {
        let each = |field: fn(&Self) -> usize| {
            let further = field(&two).saturating_sub(field(&self));
            field(&self).saturating_add(further.saturating_mul(count.saturating_sub(1)))
        };
        Self {
            rescales: each(|own| own.rescales),
            diagonals: each(|own| own.diagonals),
            switches: each(|own| own.switches),
            babies: each(|own| own.babies),
            held: two.held,
            inputs: each(|own| own.inputs),
            plaintexts: each(|own| own.plaintexts),
            keys: each(|own| own.keys),
        }
    }
}

impl Selection {
    pub(super) fn tally(&self) -> Tally {
        self.tally_of(self.batches.iter().map(Vec::as_slice))
    }

    /// An input's baby steps are reused if the batch before had the very same.
    pub(super) fn tally_of<'a>(&self, batches: impl Iterator<Item = &'a [Piece]>) -> Tally {
        let (mut tally, mut before) = (Tally::default(), Babies::new());
        let (mut keys, mut plaintexts) = (BTreeSet::new(), Vec::new());
        for batch in batches {
            let babies = self.babies(batch);
            for (_, steps) in babies.iter().filter(|own| before.get(own.0) != Some(own.1)) {
                tally.babies += steps.len() - 1;
                keys.extend(baby_hops(steps, self.columns));
            }
            tally.held = tally.held.max(babies.values().map(|steps| steps.len() - 1).sum());
            tally.inputs += babies.len();
            before = babies;
            for piece in batch.iter().filter(|_| !self.free) {
                tally.rescales += 1;
                tally.diagonals += piece.diagonals.len();
                keys.extend(self.steps(piece).inspect(|_| tally.switches += 1));
                plaintexts.extend(piece.diagonals.iter().map(|own| self.plaintext(own)));
            }
            plaintexts.sort();
            plaintexts.dedup();
        }
        Tally { plaintexts: plaintexts.len(), keys: keys.len(), ..tally }
    }

    /// The relative time of so much work.
    pub(super) fn price(&self, tally: Tally) -> usize {
        let cached = tally.plaintexts <= self.cached_masks();
        let encoded = if cached { tally.plaintexts } else { tally.diagonals };
        let parts = [
            (tally.rescales, RESCALE),
            (tally.diagonals, 1),
            (tally.switches, SWITCH),
            (tally.babies, BABY),
            (encoded, 3 + ENCODE * self.mask_period() / self.columns),
            (tally.keys.min(self.columns), KEY),
        ];
        tenfold_base::memory::sum(parts.map(|(count, each)| count.saturating_mul(each)))
    }

    /// Takes the span at which `estimate` is cheapest, of those whose baby steps fit in memory.
    /// Returns that price.
    pub(super) fn choose_span(&mut self, estimate: impl Fn(&Self) -> Tally) -> usize {
        if self.free {
            return self.price(estimate(self));
        }
        let diagonals = self.batches.iter().take(2).flatten().flat_map(|piece| &piece.diagonals);
        let bits = diagonals.fold(0, |bits, diagonal| bits | diagonal.offset as usize);
        // A span changes nothing unless it takes in a bit that some offset has.
        let spans = (0..=self.columns.ilog2()).map(|bit| 1 << bit);
        let (mut best, limit) = ((usize::MAX, 1), self.at_once.max(self.input.ciphertexts));
        for span in spans.filter(|&span| span == 1 || bits & (span / 2) != 0) {
            self.span = span;
            let tally = estimate(self);
            if tally.held > limit {
                break;
            }
            best = best.min((self.price(tally), span));
        }
        self.span = best.1;
        best.0
    }

    /// Chooses the span by the first two batches, and returns the price of all.
    pub(super) fn finish(&mut self) -> usize {
        self.choose_span(|own| {
            let first = |count| own.tally_of(own.batches.iter().take(count).map(Vec::as_slice));
            match own.batches.len() {
                count @ ..=2 => first(count),
                count => first(1).extended(first(2), count),
            }
        })
    }
}
