//! Many weighted sums of the same rotations, without ever holding a rotation whole.

use std::borrow::Cow;

use tenfold_base::{Result, threads};
use tenfold_ring::{Automorphism, Poly, Start, Term, galois_element};

use crate::gadget::Extras;
use crate::{Hoisted, Wide, tiles};

impl Hoisted<'_> {
    /// For each group, the sum of its plaintexts times the rotations that they name by their place
    /// in `steps`. Every step but zero has a key of its own, and the plaintexts are on the extended
    /// basis. One prime is finished before the next, so its rotations stay in the cache.
    pub fn weighted_sums(
        &self,
        steps: &[usize],
        groups: &[Vec<(usize, &Poly)>],
    ) -> Result<Vec<Wide<'static>>> {
        let (params, limbs) = (self.evaluator.params, self.raised.limbs);
        let (degree, parts) = (params.degree(), &self.raised.inner.parts);
        let rotation = |&step: &usize| -> Result<_> {
            let automorphism = || Automorphism::new(degree, galois_element(degree, step));
            let key = (step != 0).then(|| self.evaluator.rotation_key(step, limbs));
            Ok(key.transpose()?.map(|key| (key, automorphism())))
        };
        let rotations = steps.iter().map(rotation).collect::<Result<Vec<_>>>()?;
        let basis = params.extended(limbs);
        let rows = threads::try_map(basis.len(), |i| {
            let rotated = rotations.iter().map(|rotation| match rotation {
                None => parts.each_ref().map(|part| Cow::Borrowed(&part.limbs()[i])),
                Some((key, automorphism)) => {
                    let starts = [Start::From(&parts[0][i]), Start::Zero];
                    let extras = Extras { automorphism: Some(automorphism), ..Extras::default() };
                    self.digits.product_with(key, i, starts, extras).map(Cow::Owned)
                }
            });
            let rotated = Vec::from_iter(rotated);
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
