//! A plan's weights as plaintexts, cached or not, or as ciphertexts.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tenfold_base::{Result, threads};
use tenfold_ring::{Coefficients, Poly, Prime};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy, Params, Quadratic};

use super::apply::{Factors, Terms};
use super::{LinearPlan, Weight};

/// Bytes that caches may still take.
pub struct Budget(AtomicUsize);

impl Budget {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self(AtomicUsize::new(bytes)))
    }

    pub fn left(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Whether so many bytes were left. If so, they are now spent.
    pub fn take(&self, bytes: usize) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }
}

/// The plaintexts of one plan, at one level and scale. Those that come first stay until the budget
/// is spent: a model scans its weights in order, so evicting any would only evict the next needed.
pub struct EncodedWeights {
    budget: Arc<Budget>,
    plaintexts: Vec<OnceLock<Poly>>,
}

impl EncodedWeights {
    pub fn new<W: Weight>(plan: &LinearPlan<W>, budget: &Arc<Budget>) -> Self {
        Self {
            budget: Arc::clone(budget),
            plaintexts: (0..plan.plaintexts).map(|_| OnceLock::new()).collect(),
        }
    }

    fn keep(&self, index: usize, plain: Poly) -> Result<&Poly, Poly> {
        let (cell, bytes) = (&self.plaintexts[index], 8 * plain.width() * plain.limbs().len());
        if cell.get().is_none() && self.budget.take(bytes) {
            Ok(cell.get_or_init(|| plain))
        } else {
            Err(plain)
        }
    }
}

/// Turns one period of slots into the coefficients of its subring, on a basis.
pub trait Encode<W>: Fn(&[W], &[Prime]) -> Result<Poly<Coefficients>> + Sync {}
impl<W, F: Fn(&[W], &[Prime]) -> Result<Poly<Coefficients>> + Sync> Encode<W> for F {}

impl<W: Weight> LinearPlan<W> {
    /// The product, one ciphertext for each of the output's, with ModDown and the rescale pending.
    pub fn apply(
        &self,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        encode: impl Encode<W>,
        cache: Option<&EncodedWeights>,
    ) -> Result<Vec<Lazy<'static>>> {
        let (params, rounds) = (evaluator.params, self.rounds_baby_steps());
        let plain = Plain { plan: self, encode, cache, params, rounds };
        self.run(inputs, limbs, evaluator, &plain)
    }

    /// As [`Self::apply`], given an encryption of the [`Self::slots`] of each diagonal.
    pub fn apply_encrypted(
        &self,
        inputs: &[&Ciphertext],
        limbs: usize,
        evaluator: Evaluator,
        diagonals: &[Ciphertext],
    ) -> Result<Vec<Lazy<'static>>> {
        self.run(inputs, limbs, evaluator, &Encrypted { diagonals, evaluator })
    }
}

struct Plain<'a, W: Weight, E> {
    plan: &'a LinearPlan<W>,
    encode: E,
    cache: Option<&'a EncodedWeights>,
    params: &'a Params,
    rounds: bool,
}

impl<W: Weight, E: Encode<W>> Plain<'_, W, E> {
    fn plaintext(&self, number: usize, basis: &[Prime]) -> Result<Cow<'_, Poly>> {
        let index = self.plan.plaintext(number);
        if let Some(plain) = self.cache.and_then(|cache| cache.plaintexts[index].get()) {
            return Ok(Cow::Borrowed(plain));
        }
        let plain = (self.encode)(&self.plan.slots(number), basis)?.evaluate_short(basis);
        Ok(match self.cache {
            Some(cache) => cache.keep(index, plain).map_or_else(Cow::Owned, Cow::Borrowed),
            None => Cow::Owned(plain),
        })
    }
}

impl<W: Weight, E: Encode<W>> Factors for Plain<'_, W, E> {
    fn prepare<'w>(&self, baby: Lazy<'w>) -> Lazy<'w> {
        if self.rounds { baby.without_special(self.params) } else { baby }
    }

    fn sums(&self, groups: &[Terms]) -> Result<Vec<Lazy<'static>>> {
        let (basis, terms) = (groups[0][0].1.basis(self.params), groups.concat());
        let plains = threads::try_map(terms.len(), |i| self.plaintext(terms[i].0, basis))?;
        let terms = plains.iter().zip(terms).map(|(plain, term)| (&**plain, term.1));
        let terms = Vec::from_iter(terms);
        let mut rest = &terms[..];
        let groups = groups.iter().filter_map(|group| rest.split_off(..group.len()));
        Ok(Lazy::sums_of_products(&Vec::from_iter(groups), self.params))
    }
}

struct Encrypted<'a> {
    diagonals: &'a [Ciphertext],
    evaluator: Evaluator<'a>,
}

impl Factors for Encrypted<'_> {
    fn prepare<'w>(&self, baby: Lazy<'w>) -> Lazy<'w> {
        baby.without_special(self.evaluator.params)
    }

    /// One relinearisation serves a whole sum.
    fn sums(&self, groups: &[Terms]) -> Result<Vec<Lazy<'static>>> {
        threads::try_map_owned(groups.to_vec(), |terms| {
            let pairs =
                terms.iter().map(|&(number, baby)| (&self.diagonals[number], baby.ciphertext()));
            let (limbs, params) = (terms[0].1.limbs(), self.evaluator.params);
            self.evaluator.relinearise(&Quadratic::sum(&Vec::from_iter(pairs), limbs, params)?)
        })
    }
}
