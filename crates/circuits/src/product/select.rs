//! Making a selection's pieces from ciphertexts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tenfold_base::{Result, threads};
use tenfold_ring::{Poly, advance};
use tenfold_rlwe::{Ciphertext, Lazy};

use super::rotations::{Pending, Rotator};
use super::run::{Arithmetic, Level, zero};
use super::selection::{Diagonal, Piece, Selection};
use super::tiles::sums_of_products;

/// A ciphertext that may be an input itself, or one of its baby steps.
pub(super) type Held<'c> = Arc<Lazy<'c>>;

/// A mask, and the giant step that it is shifted against.
type Plaintext = (u32, u32);

impl Selection {
    pub(super) fn plaintext(&self, diagonal: &Diagonal) -> Plaintext {
        let period = self.masks[diagonal.mask as usize].period;
        (diagonal.mask, (self.split(diagonal).1 & (period - 1)) as u32)
    }
}

/// Makes batches one after another, and keeps what the next may use again.
pub(super) struct Maker<'a, 'c, A> {
    selection: &'a Selection,
    /// Its number among the plan's selections.
    number: usize,
    inputs: &'c [&'c Ciphertext],
    level: Level,
    rotator: Rotator<'a>,
    arithmetic: &'a A,
    babies: BTreeMap<u32, (Vec<usize>, Vec<Held<'c>>)>,
    plaintexts: HashMap<Plaintext, Poly>,
    mask_period: usize,
}

/// Diagonals of one piece that share a giant step.
struct Group<'a> {
    piece: usize,
    giant: usize,
    diagonals: &'a [Diagonal],
}

impl<'a, 'c, A: Arithmetic> Maker<'a, 'c, A> {
    pub fn new(
        (number, selection): (usize, &'a Selection),
        inputs: &'c [&'c Ciphertext],
        level: Level,
        rotator: Rotator<'a>,
        arithmetic: &'a A,
    ) -> Self {
        let (babies, plaintexts, mask_period) =
            (BTreeMap::new(), HashMap::new(), selection.mask_period());
        Self {
            selection,
            number,
            inputs,
            level,
            rotator,
            arithmetic,
            babies,
            plaintexts,
            mask_period,
        }
    }

    pub fn batch(&mut self, batch: &[Piece]) -> Result<Vec<Held<'c>>> {
        self.take_baby_steps(batch)?;
        if self.selection.free {
            return Ok(batch
                .iter()
                .map(|piece| Arc::clone(self.baby(&piece.diagonals[0])))
                .collect());
        }
        Ok(self.masked(batch)?.into_iter().map(|piece| Arc::new(piece.into())).collect())
    }

    pub fn take_baby_steps(&mut self, batch: &[Piece]) -> Result<()> {
        let mut wanted = self.selection.babies(batch);
        self.babies.retain(|input, (steps, _)| wanted.get(input) == Some(steps));
        wanted.retain(|input, _| !self.babies.contains_key(input));
        let (inputs, rotator, limbs) = (self.inputs, self.rotator, self.level.limbs);
        self.babies.extend(threads::try_map_owned(Vec::from_iter(wanted), |(input, steps)| {
            let babies = rotator.babies(inputs[input as usize], limbs, &steps)?;
            Ok((input, (steps, babies.into_iter().map(Arc::new).collect())))
        })?);
        Ok(())
    }

    fn baby(&self, diagonal: &Diagonal) -> &Held<'c> {
        let ((steps, babies), step) =
            (&self.babies[&diagonal.input], self.selection.split(diagonal).0);
        &babies[steps.partition_point(|&other| other < step)]
    }

    /// The pieces of a batch whose baby steps are taken.
    pub fn masked(&mut self, batch: &[Piece]) -> Result<Vec<Ciphertext>> {
        let (selection, rotator) = (self.selection, self.rotator);
        let giant = |diagonal: &Diagonal| selection.split(diagonal).1;
        let sorted = Vec::from_iter(batch.iter().map(|piece| {
            let mut diagonals = piece.diagonals.clone();
            diagonals.sort_by_key(|diagonal| std::cmp::Reverse(giant(diagonal)));
            diagonals
        }));
        let groups = Vec::from_iter(sorted.iter().enumerate().flat_map(|(piece, diagonals)| {
            let same = diagonals.chunk_by(|a, b| giant(a) == giant(b));
            let parts = same.flat_map(|same| same.chunks(selection.at_once));
            parts.map(move |diagonals| Group { piece, giant: giant(&diagonals[0]), diagonals })
        }));
        let mut pending: Vec<Option<Pending>> = vec![None; batch.len()];
        let mut rest = &groups[..];
        while !rest.is_empty() {
            threads::checkpoint()?;
            let (now, later) = rest.split_at(self.encode_for(rest)?);
            let mut sums = self.sums(now).into_iter();
            let work = now.chunk_by(|a, b| a.piece == b.piece).map(|own| {
                let sums = Vec::from_iter(own.iter().map(|group| group.giant).zip(sums.by_ref()));
                (own[0].piece, pending[own[0].piece].take(), sums)
            });
            let joined = threads::try_map_owned(Vec::from_iter(work), |(piece, earlier, sums)| {
                let join = |earlier, sum| rotator.join(earlier, sum).map(Some);
                Ok((piece, sums.into_iter().try_fold(earlier, join)?))
            })?;
            joined.into_iter().for_each(|(piece, sum)| pending[piece] = sum);
            rest = later;
        }
        let (Level { limbs, drop }, evaluator) = (self.level, rotator.evaluator);
        threads::try_map_owned(batch.iter().zip(pending).collect(), |(piece, sum)| {
            let Some((giant, sum)) = sum else { return Ok(zero(evaluator, limbs - drop)) };
            let folded = rotator.sum(rotator.rotate(sum, giant)?, selection.folds(piece))?;
            Ok(rotator.sum(folded, piece.copies)?.mod_down(drop, evaluator.params))
        })
    }

    /// Encodes the masks of as many of these groups as are to be taken together, and returns that
    /// number.
    fn encode_for(&mut self, groups: &[Group]) -> Result<usize> {
        let (selection, period) = (self.selection, self.mask_period);
        let (mut needed, mut count) = (BTreeSet::new(), 0);
        while count < groups.len().min(selection.at_once / 4) && needed.len() < selection.at_once {
            needed.extend(groups[count].diagonals.iter().map(|own| selection.plaintext(own)));
            count += 1;
        }
        let missing =
            Vec::from_iter(needed.iter().filter(|own| !self.plaintexts.contains_key(own)));
        if self.plaintexts.len() + missing.len() > selection.cached_masks() {
            self.plaintexts.retain(|plaintext, _| needed.contains(plaintext));
        }
        let basis = self.rotator.evaluator.params.basis(self.level.limbs);
        let (arithmetic, number) = (self.arithmetic, self.number);
        self.plaintexts.extend(threads::try_map_owned(missing, |&(mask, giant)| {
            let mut slots = vec![false; period];
            for slot in selection.masks[mask as usize].repeated(period) {
                slots[advance(slot, giant as usize, selection.columns) & (period - 1)] = true;
            }
            Ok(((mask, giant), arithmetic.mask(number, &slots, basis)?.evaluate_short(basis)))
        })?);
        Ok(count)
    }

    fn sums(&self, groups: &[Group]) -> Vec<Lazy<'static>> {
        let term = |own: &Diagonal| {
            (&self.plaintexts[&self.selection.plaintext(own)], self.baby(own).ciphertext())
        };
        let terms = groups.iter().map(|group| group.diagonals.iter().map(term).collect());
        let basis = self.rotator.evaluator.params.basis(self.level.limbs);
        sums_of_products(&Vec::from_iter(terms), basis).into_iter().map(Lazy::from).collect()
    }
}
