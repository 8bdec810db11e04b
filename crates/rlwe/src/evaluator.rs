//! Relinearisation and rotations, each of which is a key switch whose ModDown is left pending.

use std::borrow::Cow;

use tenfold_base::{Error, Result, threads};
use tenfold_ring::{Automorphism, Poly, Start, divide_and_round, galois_element};

use crate::gadget::Extras;
use crate::{Ciphertext, Digits, EvaluationKeys, Lazy, Params, Purpose, Quadratic, SwitchKey};

/// The operations that need keys.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub params: &'a Params,
    pub keys: &'a EvaluationKeys,
}

/// A ciphertext decomposed once, to be rotated many times.
pub struct Hoisted<'a> {
    pub(crate) evaluator: Evaluator<'a>,
    pub(crate) extended: Lazy<'a>,
    pub(crate) digits: Digits<'a>,
}

impl<'a> Evaluator<'a> {
    fn missing(&self, step: usize) -> Error {
        Error::NoRotationKey { step }
    }

    fn route(&self, step: usize, limbs: usize) -> Result<Vec<usize>> {
        self.keys.route(step, limbs, self.params).ok_or_else(|| self.missing(step))
    }

    pub(crate) fn rotation_key(&self, step: usize, limbs: usize) -> Result<&'a SwitchKey> {
        let key = self.keys.find(Purpose::rotation(step, self.params), limbs);
        key.map(|key| &**key).ok_or_else(|| self.missing(step))
    }

    pub fn relinearise(&self, product: &Quadratic) -> Result<Lazy<'static>> {
        self.keys.id().check(product.key)?;
        let (params, limbs) = (self.params, product.parts[0].limbs().len());
        let key = self.keys.find(Purpose::Relinearise, limbs).ok_or(Error::NoRelinearisationKey)?;
        let digits = Digits::decompose(&product.parts[2], limbs, key.shape.digit_width, params);
        let rows = threads::map(params.extended(limbs).len(), |i| {
            let start =
                |k: usize| if i < limbs { Start::From(&product.parts[k][i]) } else { Start::Zero };
            digits.gadget_product_with(
                key,
                i,
                [0, 1].map(start),
                Extras { times_special: true, ..Extras::default() },
            )
        });
        let inner = Cow::Owned(Ciphertext { key: product.key, parts: Poly::from_rows(rows) });
        Ok(Lazy { inner, limbs, extended: true })
    }

    /// One rotation: key-switches the mask that `digits` came from, adds the body of `lazy`,
    /// applies the automorphism, and adds `addend`, which is extended.
    fn switch_and_permute(
        &self,
        digits: &Digits,
        lazy: &Lazy,
        step: usize,
        addend: Option<&Lazy>,
    ) -> Result<Lazy<'static>> {
        let (limbs, degree) = (lazy.limbs, self.params.degree());
        let key = self.rotation_key(step, limbs)?;
        let automorphism = Automorphism::new(degree, galois_element(degree, step));
        let rows = threads::map(self.params.extended(limbs).len(), |i| {
            let has_body = lazy.extended || i < limbs;
            let body = if has_body { Start::From(&lazy.inner.parts[0][i]) } else { Start::Zero };
            let addends = addend.map(|addend| addend.inner.parts.each_ref().map(|part| &part[i]));
            let extras = Extras {
                times_special: !lazy.extended,
                automorphism: Some(&automorphism),
                addends,
            };
            digits.gadget_product_with(key, i, [body, Start::Zero], extras)
        });
        let inner = Cow::Owned(Ciphertext { key: self.keys.id(), parts: Poly::from_rows(rows) });
        Ok(Lazy { inner, limbs, extended: true })
    }

    fn rotate_onto(
        &self,
        lazy: &Lazy,
        step: usize,
        addend: Option<&Lazy>,
    ) -> Result<Lazy<'static>> {
        self.keys.id().check(lazy.inner.key)?;
        let (params, limbs, mask) = (self.params, lazy.limbs, &lazy.inner.parts[1]);
        let width = self.rotation_key(step, limbs)?.shape.digit_width;
        // Only the mask is decomposed, so only it needs a ModDown. The body keeps its precision.
        let mask = match lazy.extended {
            true => Cow::Owned(divide_and_round(mask, params.extended(limbs), limbs)),
            false => Cow::Borrowed(mask),
        };
        self.switch_and_permute(&Digits::decompose(&mask, limbs, width, params), lazy, step, addend)
    }

    fn follow<'w>(&self, lazy: Lazy<'w>, route: &[usize]) -> Result<Lazy<'w>> {
        route.iter().try_fold(lazy, |lazy, &hop| self.rotate_onto(&lazy, hop, None))
    }

    /// Moves the slots `step` places to the left (see [`galois_element`]), through several keys if
    /// there is none for the whole step.
    pub fn rotate<'w>(&self, lazy: Lazy<'w>, step: usize) -> Result<Lazy<'w>> {
        if step == 0 {
            return Ok(lazy);
        }
        let route = self.route(step, lazy.limbs)?;
        self.follow(lazy, &route)
    }

    /// `lazy` plus its rotation.
    pub fn rotate_and_add<'w>(&self, lazy: Lazy<'w>, step: usize) -> Result<Lazy<'w>> {
        self.rotate_into(&lazy, step, &lazy)
    }

    /// `sum` plus the rotation of `lazy` by a step other than zero, in one pass over `sum`.
    pub fn rotate_into(&self, lazy: &Lazy, step: usize, sum: &Lazy) -> Result<Lazy<'static>> {
        self.keys.id().check(sum.inner.key)?;
        assert_eq!(lazy.limbs, sum.limbs);
        let (route, addend) =
            (self.route(step, lazy.limbs)?, sum.view().into_extended(self.params));
        self.rotate_onto(&self.follow(lazy.view(), &route[1..])?, route[0], Some(&addend))
    }

    /// `lazy` plus its rotation by each step, with one decomposition. Each step has a key of its
    /// own.
    pub fn add_rotations(&self, lazy: Lazy, steps: &[usize]) -> Result<Lazy<'static>> {
        self.keys.id().check(lazy.inner.key)?;
        let (params, limbs, extended) = (self.params, lazy.limbs, lazy.into_extended(self.params));
        let mask = divide_and_round(&extended.inner.parts[1], params.extended(limbs), limbs);
        let width = self.rotation_key(steps[0], limbs)?.shape.digit_width;
        let digits = Digits::decompose(&mask, limbs, width, params).hoist();
        let add = |sum: &Lazy, step| self.switch_and_permute(&digits, &extended, step, Some(sum));
        steps[1..].iter().try_fold(add(&extended, steps[0])?, |sum, &step| add(&sum, step))
    }

    /// Decomposes the first `limbs` limbs, into digits as wide as those of the key for `step`.
    pub fn hoist(
        &self,
        ciphertext: &'a Ciphertext,
        limbs: usize,
        step: usize,
    ) -> Result<Hoisted<'a>> {
        self.keys.id().check(ciphertext.key)?;
        let width = self.rotation_key(self.route(step, limbs)?[0], limbs)?.shape.digit_width;
        let digits = Digits::decompose(&ciphertext.parts[1], limbs, width, self.params).hoist();
        Ok(Hoisted {
            evaluator: *self,
            extended: Lazy::of(ciphertext, limbs).into_extended(self.params),
            digits,
        })
    }
}

impl Hoisted<'_> {
    /// The result is extended, even for a step of zero.
    pub fn rotate(&self, step: usize) -> Result<Lazy<'_>> {
        let (evaluator, extended) = (&self.evaluator, &self.extended);
        if step == 0 {
            return Ok(extended.view());
        }
        let route = evaluator.route(step, extended.limbs)?;
        if evaluator.rotation_key(route[0], extended.limbs)?.shape.digit_width
            != self.digits.width()
        {
            return evaluator.follow(extended.view(), &route);
        }
        evaluator.follow(
            evaluator.switch_and_permute(&self.digits, extended, route[0], None)?,
            &route[1..],
        )
    }
}
