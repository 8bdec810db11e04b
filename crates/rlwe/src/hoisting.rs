//! Hoisted rotations (Halevi and Shoup, ePrint 2018/244): many rotations of one ciphertext share
//! its decomposition. They advance together a prime at a time, so that the digits stay in the
//! cache.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::{Result, threads};
use tenfold_ring::{Automorphism, Limb, Poly, Start, Term, galois_element};

use crate::gadget::Extras;
use crate::{Hoisted, Lazy, SwitchKey, tiles};

/// The Galois key and the automorphism of one rotation.
type KeyedStep<'a> = (&'a SwitchKey, Arc<Automorphism>);

impl Hoisted<'_> {
    fn keyed_step(&self, step: usize) -> Result<KeyedStep<'_>> {
        let degree = self.evaluator.params.degree();
        let key = self.evaluator.rotation_key(step, self.extended.limbs)?;
        Ok((key, Automorphism::new(degree, galois_element(degree, step))))
    }

    /// Limb `index` of the rotated ciphertext, in the extended basis.
    fn rotated_limb(&self, (key, automorphism): &KeyedStep, index: usize) -> [Limb; 2] {
        let starts = [Start::From(&self.extended.inner.parts[0][index]), Start::Zero];
        let extras = Extras { automorphism: Some(automorphism), ..Extras::default() };
        self.digits.gadget_product_with(key, index, starts, extras)
    }

    /// [`Self::rotate`] for each step.
    pub fn rotations(&self, steps: &[usize]) -> Result<Vec<Lazy<'_>>> {
        let fits = |own: &KeyedStep| own.0.shape.digit_width == self.digits.width();
        let keyed = steps.iter().filter(|&&step| step != 0).map(|&step| self.keyed_step(step).ok());
        let keyed: Option<Vec<_>> = keyed.map(|own| own.filter(fits)).collect();
        let Some(keyed) = keyed.filter(|keyed| !keyed.is_empty()) else {
            return threads::try_map(steps.len(), |i| self.rotate(steps[i]));
        };
        let (primes, count) = (self.extended.basis(self.evaluator.params).len(), keyed.len());
        let limbs = |task: usize| Ok(self.rotated_limb(&keyed[task % count], task / count));
        let mut limbs = threads::try_map(primes * count, limbs)?.into_iter();
        let rows = (0..primes).map(|_| limbs.by_ref().take(count).collect()).collect();
        let mut rotated = self.extended.with_rows(rows).into_iter();
        let each =
            |&step: &usize| if step == 0 { Some(self.extended.view()) } else { rotated.next() };
        Ok(steps.iter().filter_map(each).collect())
    }

    /// The inner sums of the baby-step giant-step method. A group's term `(i, plain)` is `plain`
    /// times the rotation by `steps[i]`. Every step but zero needs a key of its own, and the
    /// plaintexts are on the extended basis. Only one limb of each rotation is held at a time.
    pub fn weighted_sums(
        &self,
        steps: &[usize],
        groups: &[Vec<(usize, &Poly)>],
    ) -> Result<Vec<Lazy<'static>>> {
        let keyed =
            steps.iter().map(|&step| (step != 0).then(|| self.keyed_step(step)).transpose());
        let keyed = keyed.collect::<Result<Vec<_>>>()?;
        let (basis, parts) =
            (self.extended.basis(self.evaluator.params), &self.extended.inner.parts);
        let rows = threads::try_map(basis.len(), |i| {
            let rotated = Vec::from_iter(keyed.iter().map(|own| match own {
                None => parts.each_ref().map(|part| Cow::Borrowed(&part.limbs()[i])),
                Some(own) => self.rotated_limb(own, i).map(Cow::Owned),
            }));
            let terms = groups.iter().map(|group| {
                Vec::from_iter(group.iter().map(|&(step, plain)| Term {
                    shared: &plain[i],
                    others: rotated[step].each_ref().map(|half| &half[..]),
                }))
            });
            Ok(tiles::sums_of_products(&basis[i], &Vec::from_iter(terms)))
        })?;
        Ok(self.extended.with_rows(rows))
    }
}
