//! Hybrid key switching: the gadget decomposition with ModUp, and the gadget product with a key.
//!
//! The special primes `P` are Gentry, Halevi and Smart's (ePrint 2012/099), and digits of several
//! limbs are Han and Ki's (ePrint 2019/688). The product is `P` times too large, until
//! [`Lazy::mod_down`](crate::Lazy::mod_down) divides it.

use std::borrow::Cow;

use tenfold_base::threads;
use tenfold_ring::{Automorphism, BaseConverter, Limb, Poly, Start, Term};

use crate::{Params, SwitchKey};

/// A product takes this many words at a time, so that seeded masks and unpermuted results never
/// leave the cache.
const BLOCK_WORDS: usize = 1024;

/// Work that [`Digits::gadget_product_with`] does on each block while that is in the cache.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extras<'a> {
    /// Whether the starts have yet to be multiplied by `P`.
    pub times_special: bool,
    /// Applied to the result.
    pub automorphism: Option<&'a Automorphism>,
    /// Added after the automorphism.
    pub addends: Option<[&'a [u64]; 2]>,
}

/// The gadget decomposition of a polynomial: digits of `width` limbs each.
pub struct Digits<'a> {
    params: &'a Params,
    poly: &'a Poly,
    limbs: usize,
    width: usize,
    converters: Vec<BaseConverter<'a>>,
    /// The digits after ModUp, by prime and then digit. It is empty unless hoisted: a single
    /// product is faster if it does ModUp a prime at a time, and uses the result while that is in
    /// the cache.
    hoisted: Vec<Vec<Cow<'a, Limb>>>,
}

impl<'a> Digits<'a> {
    pub fn decompose(poly: &'a Poly, limbs: usize, width: usize, params: &'a Params) -> Self {
        let converters = threads::map(limbs.div_ceil(width), |digit| {
            let own = digit * width..limbs.min((digit + 1) * width);
            BaseConverter::new(&poly.limbs()[own.clone()], &params.basis(limbs)[own])
        });
        Self { params, poly, limbs, width, converters, hoisted: Vec::new() }
    }

    /// Hoisting: does all of ModUp now, for several products to share.
    pub fn hoist(mut self) -> Self {
        self.hoisted = threads::map(self.params.extended(self.limbs).len(), |i| self.mod_up(i));
        self
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// ModUp: every digit modulo prime `index` of `QP`. A digit's own limbs need no conversion.
    fn mod_up(&self, index: usize) -> Vec<Cow<'a, Limb>> {
        threads::map(self.converters.len(), |digit| {
            if index < self.limbs && index / self.width == digit {
                Cow::Borrowed(&self.poly.limbs()[index])
            } else {
                Cow::Owned(
                    self.converters[digit].evaluate(&self.params.extended(self.limbs)[index]),
                )
            }
        })
    }

    /// Limb `index`, in the extended basis, of `starts` plus the gadget product with `key`.
    pub fn gadget_product(&self, key: &SwitchKey, index: usize, starts: [Start; 2]) -> [Limb; 2] {
        self.gadget_product_with(key, index, starts, Extras::default())
    }

    pub(crate) fn gadget_product_with(
        &self,
        key: &SwitchKey,
        index: usize,
        starts: [Start; 2],
        extras: Extras,
    ) -> [Limb; 2] {
        assert!(key.shape.digit_width == self.width && key.shape.limbs >= self.limbs);
        let prime = &self.params.extended(self.limbs)[index];
        let at = Params::position(index, self.limbs, key.shape.limbs);
        let digits =
            self.hoisted.get(index).map_or_else(|| Cow::Owned(self.mod_up(index)), Cow::Borrowed);
        let (rows, len) = (&key.digits[..digits.len()], BLOCK_WORDS.min(prime.degree()));
        let mut masks = Vec::from_iter(rows.iter().map(|(_, mask)| mask.blocks(at, prime, len)));
        let mut outs = [(); 2].map(|()| Limb::scratch(prime.degree()));
        let mut unpermuted = extras.automorphism.map(|_| [(); 2].map(|()| Limb::scratch(len)));
        let special = self.params.special_product(prime);
        for first in (0..prime.degree()).step_by(len) {
            let block = first..first + len;
            let terms = digits.iter().zip(rows).zip(&mut masks).map(|((digit, row), mask)| Term {
                shared: &digit[block.clone()],
                others: [&row.0[at][block.clone()], mask.next_block()],
            });
            let sums = match &mut unpermuted {
                Some(blocks) => blocks.each_mut().map(|block| &mut block[..]),
                None => outs.each_mut().map(|out| &mut out[block.clone()]),
            };
            let starts = [0, 1].map(|k| match starts[k] {
                Start::From(start) if extras.times_special => {
                    prime.combine(sums[k], &[(&start[block.clone()], special)], 0, prime.value());
                    Start::Output
                }
                Start::From(start) => Start::From(&start[block.clone()]),
                other => other,
            });
            prime.sum_products(sums, starts, &Vec::from_iter(terms));
            if let Some((automorphism, blocks)) = extras.automorphism.zip(unpermuted.as_ref()) {
                for (k, (out, block)) in outs.iter_mut().zip(blocks).enumerate() {
                    let addend = extras.addends.map(|addends| addends[k]);
                    prime.permute_block(out, block, first, automorphism, addend);
                }
            }
        }
        outs
    }
}
