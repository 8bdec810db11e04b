//! Many weighted sums of the same rotations, without ever holding a rotation whole.

use std::borrow::Cow;

use tenfold_base::{Result, threads};
use tenfold_ring::{Automorphism, Limb, Poly, Start, Term, galois_element};

use crate::{Ciphertext, Hoisted, Wide};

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
        let (degree, Ciphertext { key, parts }) = (params.degree(), &*self.raised.inner);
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
                    self.digits.product(key, i, starts).map(|half| {
                        let permute =
                            |out: &mut _| basis[i].permute(out, &half, automorphism, None);
                        Cow::Owned(Limb::with(degree, permute))
                    })
                }
            });
            let rotated = Vec::from_iter(rotated);
            let sum = |group: &Vec<(usize, &Poly)>| {
                let terms = group.iter().map(|&(step, plain)| Term {
                    shared: &plain[i],
                    others: rotated[step].each_ref().map(|half| &half[..]),
                });
                let [mut body, mut mask] = [(); 2].map(|()| Limb::scratch(degree));
                let terms = Vec::from_iter(terms);
                basis[i].sum_products([&mut body, &mut mask], [Start::Zero; 2], &terms);
                [body, mask]
            };
            Ok(Vec::from_iter(groups.iter().map(sum)))
        })?;
        let mut rows = Vec::from_iter(rows.into_iter().map(Vec::into_iter));
        let gather = |_| {
            let parts = Poly::from_rows(rows.iter_mut().filter_map(Iterator::next).collect());
            Wide { inner: Cow::Owned(Ciphertext { key: *key, parts }), limbs, raised: true }
        };
        Ok(groups.iter().map(gather).collect())
    }
}
