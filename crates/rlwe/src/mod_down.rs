//! ModDown: the division by the special primes `P` that ends a key switch.
//!
//! It is put off, so that a whole sum of key switches needs only one, which also does the rescale.
//! With hoisting, that is the *double hoisting* of Bossuat, Mouchet, Troncoso-Pastoriza and Hubaux
//! (ePrint 2020/1203).

use std::borrow::Cow;

use tenfold_base::{Result, threads};
use tenfold_ring::{Block, Limb, Poly, Prime, Start, Term, divide_and_round};

use crate::{Ciphertext, Params};

/// A ciphertext whose ModDown may be pending. It is either as usual, modulo `Q`, or *extended*:
/// multiplied by `P` and modulo `QP`, as key switching leaves it.
#[derive(Clone)]
pub struct Lazy<'a> {
    pub(crate) inner: Cow<'a, Ciphertext>,
    pub(crate) limbs: usize,
    pub(crate) extended: bool,
}

/// `poly * P` modulo `QP`.
fn times_special(poly: &Poly, limbs: usize, params: &Params) -> Poly {
    let mut extended =
        poly.scale(params.basis(limbs), |_, q| params.special_product(q)).into_limbs();
    extended.extend(params.special().iter().map(|_| Limb::zero(params.degree())));
    Poly::new(extended)
}

impl From<Ciphertext> for Lazy<'static> {
    fn from(ciphertext: Ciphertext) -> Self {
        Self { limbs: ciphertext.limbs(), inner: Cow::Owned(ciphertext), extended: false }
    }
}

impl<'a> Lazy<'a> {
    /// The first `limbs` limbs of `ciphertext`.
    pub fn of(ciphertext: &'a Ciphertext, limbs: usize) -> Self {
        assert!(limbs <= ciphertext.limbs());
        Self { inner: Cow::Borrowed(ciphertext), limbs, extended: false }
    }

    pub fn view(&self) -> Lazy<'_> {
        Lazy { inner: Cow::Borrowed(&self.inner), ..*self }
    }

    pub fn into_owned(self) -> Lazy<'static> {
        Lazy {
            inner: Cow::Owned(self.inner.into_owned()),
            limbs: self.limbs,
            extended: self.extended,
        }
    }

    pub fn limbs(&self) -> usize {
        self.limbs
    }

    pub fn basis<'p>(&self, params: &'p Params) -> &'p [Prime] {
        if self.extended { params.extended(self.limbs) } else { params.basis(self.limbs) }
    }

    pub fn into_extended(self, params: &Params) -> Self {
        if self.extended {
            return self;
        }
        let inner = Cow::Owned(self.inner.map(|_, part| times_special(part, self.limbs, params)));
        Self { inner, limbs: self.limbs, extended: true }
    }

    /// The same ciphertext modulo `Q`, by a ModDown if it is extended.
    pub fn without_special(self, params: &Params) -> Self {
        if !self.extended {
            return self;
        }
        Self { inner: Cow::Owned(self.mod_down(0, params)), limbs: self.limbs, extended: false }
    }

    /// The ciphertext inside, which must not be extended. It may have more than [`Self::limbs`].
    pub fn ciphertext(&self) -> &Ciphertext {
        assert!(!self.extended);
        &self.inner
    }

    pub fn add(self, other: Self, params: &Params) -> Result<Self> {
        self.inner.key.check(other.inner.key)?;
        assert_eq!(self.limbs, other.limbs);
        if self.extended != other.extended {
            return self.into_extended(params).add(other.into_extended(params), params);
        }
        let basis = self.basis(params);
        let inner = Cow::Owned(self.inner.map(|k, part| part.add(&other.inner.parts[k], basis)));
        Ok(Self { inner, ..self })
    }

    /// The sum of `plain * ciphertext`, in one pass. There is at least one term; the ciphertexts
    /// are all extended or all not, and the plaintexts are on their basis and of one length.
    pub fn sum_products(terms: &[(&Poly, &Lazy)], params: &Params) -> Lazy<'static> {
        let first = terms[0].1;
        let basis = first.basis(params);
        let rows = threads::map(basis.len(), |i| {
            let terms =
                terms.iter().map(|(plain, lazy)| Term { shared: &plain[i], others: lazy.limb(i) });
            let mut sum = [params.degree(); 2].map(Limb::scratch);
            let outs = sum.each_mut().map(|half| &mut half[..]);
            basis[i].sum_products(outs, [Start::Zero; 2], &Vec::from_iter(terms));
            sum
        });
        first.with_limbs(rows)
    }

    /// `sums` plus every use of every block, where `None` is zero. The ciphertexts and the
    /// plaintexts are all on one basis, and there is at least one source.
    pub fn add_blocks(
        sums: Vec<Option<Lazy<'static>>>,
        sources: &[Lazy],
        blocks: &[Block],
        params: &Params,
    ) -> Result<Vec<Option<Lazy<'static>>>> {
        let (first, count) = (&sources[0], sums.len());
        let basis = first.basis(params);
        sources.iter().try_for_each(|source| first.inner.key.check(source.inner.key))?;
        assert!(
            sources
                .iter()
                .chain(sums.iter().flatten())
                .all(|lazy| lazy.basis(params).len() == basis.len())
        );
        let mut rows = vec![vec![None; count]; basis.len()];
        for (index, sum) in sums.into_iter().enumerate() {
            let Some(sum) = sum else { continue };
            let [body, mask] = sum.inner.into_owned().parts.map(Poly::into_limbs);
            for ((row, body), mask) in rows.iter_mut().zip(body).zip(mask) {
                row[index] = Some([body, mask]);
            }
        }
        let mut rows =
            threads::try_map_owned(rows.into_iter().enumerate().collect(), |(i, mut row)| {
                let sources = Vec::from_iter(sources.iter().map(|source| source.limb(i)));
                basis[i].add_blocks(i, &mut row, &sources, blocks).map(|()| row)
            })?;
        let gather = |index: usize| {
            let limbs: Option<_> = rows.iter_mut().map(|row| row[index].take()).collect();
            limbs.map(|limbs| first.with_limbs(limbs))
        };
        Ok((0..count).map(gather).collect())
    }

    fn limb(&self, index: usize) -> [&[u64]; 2] {
        self.inner.parts.each_ref().map(|part| &part[index])
    }

    /// A new ciphertext with the key and basis of this one, from each limb of both halves.
    fn with_limbs(&self, limbs: Vec<[Limb; 2]>) -> Lazy<'static> {
        let inner = Cow::Owned(Ciphertext { key: self.inner.key, parts: Poly::from_rows(limbs) });
        Lazy { inner, limbs: self.limbs, extended: self.extended }
    }

    /// New ciphertexts with the key and basis of this one. `rows[i][j]` is limb `i` of both halves
    /// of ciphertext `j`.
    pub(crate) fn with_rows(&self, rows: Vec<Vec<[Limb; 2]>>) -> Vec<Lazy<'static>> {
        let (count, mut rows) =
            (rows[0].len(), Vec::from_iter(rows.into_iter().map(Vec::into_iter)));
        let gather = |_| self.with_limbs(rows.iter_mut().filter_map(Iterator::next).collect());
        (0..count).map(gather).collect()
    }

    /// ModDown and rescale, with one rounding: divides by `P` if extended, and by the last `drop`
    /// primes of the chain.
    pub fn mod_down(&self, drop: usize, params: &Params) -> Ciphertext {
        self.inner.map(|_, part| divide_and_round(part, self.basis(params), self.limbs - drop))
    }
}
