//! Many rotations of one ciphertext, a prime at a time, so that its digits stay in the cache.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::{Result, threads};
use tenfold_ring::{Automorphism, Limb, Poly, Start, Term, galois_element};

use crate::gadget::Extras;
use crate::{Hoisted, SwitchKey, Wide, tiles};

/// A step that has a key of its own.
type Turn<'a> = (&'a SwitchKey, Arc<Automorphism>);

impl Hoisted<'_> {
    fn turn(&self, step: usize) -> Result<Turn<'_>> {
        let degree = self.evaluator.params.degree();
        let key = self.evaluator.rotation_key(step, self.raised.limbs)?;
        Ok((key, Automorphism::new(degree, galois_element(degree, step))))
    }

    /// Limb `index` of the raised result.
    fn turned(&self, (key, automorphism): &Turn, index: usize) -> [Limb; 2] {
        let starts = [Start::From(&self.raised.inner.parts[0][index]), Start::Zero];
        let extras = Extras { automorphism: Some(automorphism), ..Extras::default() };
        self.digits.product_with(key, index, starts, extras)
    }

    /// [`Self::rotate`] for each step.
    pub fn rotations(&self, steps: &[usize]) -> Result<Vec<Wide<'_>>> {
        let fits = |turn: &Turn| turn.0.shape.digit_width == self.digits.width();
        let turns = steps.iter().filter(|&&step| step != 0).map(|&step| self.turn(step).ok());
        let turns: Option<Vec<_>> = turns.map(|turn| turn.filter(fits)).collect();
        let Some(turns) = turns.filter(|turns| !turns.is_empty()) else {
            return threads::try_map(steps.len(), |i| self.rotate(steps[i]));
        };
        let (primes, count) = (self.raised.basis(self.evaluator.params).len(), turns.len());
        let limbs = |task: usize| Ok(self.turned(&turns[task % count], task / count));
        let mut limbs = threads::try_map(primes * count, limbs)?.into_iter();
        let rows = (0..primes).map(|_| limbs.by_ref().take(count).collect()).collect();
        let mut turned = self.raised.siblings(rows).into_iter();
        let each = |&step: &usize| if step == 0 { Some(self.raised.view()) } else { turned.next() };
        Ok(steps.iter().filter_map(each).collect())
    }

    /// For each group, the sum of its plaintexts times the rotations that they name by their place
    /// in `steps`. Every step but zero has a key of its own, and the plaintexts are on the extended
    /// basis. No rotation is ever held whole.
    pub fn weighted_sums(
        &self,
        steps: &[usize],
        groups: &[Vec<(usize, &Poly)>],
    ) -> Result<Vec<Wide<'static>>> {
        let turns = steps.iter().map(|&step| (step != 0).then(|| self.turn(step)).transpose());
        let turns = turns.collect::<Result<Vec<_>>>()?;
        let (basis, parts) = (self.raised.basis(self.evaluator.params), &self.raised.inner.parts);
        let rows = threads::try_map(basis.len(), |i| {
            let rotated = Vec::from_iter(turns.iter().map(|turn| match turn {
                None => parts.each_ref().map(|part| Cow::Borrowed(&part.limbs()[i])),
                Some(turn) => self.turned(turn, i).map(Cow::Owned),
            }));
            let terms = groups.iter().map(|group| {
                Vec::from_iter(group.iter().map(|&(step, plain)| Term {
                    shared: &plain[i],
                    others: rotated[step].each_ref().map(|half| &half[..]),
                }))
            });
            Ok(tiles::sums_of_products(&basis[i], &Vec::from_iter(terms)))
        })?;
        Ok(self.raised.siblings(rows))
    }
}
