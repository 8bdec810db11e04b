//! Sums of elementwise products that share one relinearisation and one rescale.

use tenfold_base::{Result, ensure, threads};
use tenfold_rlwe::{Evaluator, Quadratic};

use super::{Bounds, Interval, RealVector};
use crate::memory::reserve_vector;

impl RealVector {
    /// This vector's ciphertexts are taken in groups, with one for each of `factors`, which fill a
    /// ciphertext each. For each group, the sum of its ciphertexts times their factors.
    pub fn sums_of_products(&self, factors: &[&Self]) -> Result<Vec<Self>> {
        let (context, params, slots) = (&self.context, self.context.params(), self.layout().period);
        let is_like = |x: &&Self| x.size == slots && (x.level, x.scale) == (self.level, self.scale);
        ensure!(
            !factors.is_empty()
                && factors.iter().all(is_like)
                && self.size.is_multiple_of(slots * factors.len())
                && self.scale == context.scale(self.level),
            Shape,
            "the factors do not fit the rows. Give whole ciphertexts of one level."
        );
        factors.iter().try_for_each(|factor| context.check_same(&factor.context))?;
        let (scale, keys) =
            (context.scale(self.below("product")?), context.keyring().for_products()?);
        let noise = context.noise.rescale / scale + context.noise.product / self.scale.powi(2);
        let terms =
            factors.iter().map(|x| self.bounds.times(x.bounds, false, context.settings().bound));
        let bounds =
            terms.fold(Bounds::exact(Interval::ZERO), Bounds::plus).with_errors(noise, 0.0);
        let (evaluator, operands) =
            (Evaluator { params, keys: &keys }, [&[self], factors].concat());
        let groups = Vec::from_iter(self.ciphertexts.chunks(factors.len()));
        reserve_vector(self.memory() / factors.len())?;
        threads::try_map(groups.len(), |group| {
            let pairs = groups[group].iter().zip(factors.iter().map(|x| &x.ciphertexts[0]));
            let sum = Quadratic::sum(&Vec::from_iter(pairs), self.limbs(), params)?;
            let sum = evaluator.relinearise(&sum)?.mod_down(context.step(), params);
            Self::derive(&operands, slots, scale, bounds, vec![sum])
        })
    }
}
