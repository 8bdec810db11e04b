use std::borrow::Cow;

use tenfold_base::{Error, Result, threads};
use tenfold_ring::{Automorphism, Poly, Start, divide_and_round, galois_element};

use crate::gadget::Extras;
use crate::{Ciphertext, Digits, EvaluationKeys, Params, Purpose, Quadratic, SwitchKey, Wide};

/// The operations that need keys.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub params: &'a Params,
    pub keys: &'a EvaluationKeys,
}

/// A ciphertext decomposed once, to be rotated many times.
pub struct Hoisted<'a> {
    pub(crate) evaluator: Evaluator<'a>,
    pub(crate) raised: Wide<'a>,
    pub(crate) digits: Digits<'a>,
}

impl<'a> Evaluator<'a> {
    fn missing(&self, step: usize) -> Error {
        Error::MissingKey(format!(
            "there is no key to rotate by {step} slots, nor a few that add up to it. Have the holder \
             of the secret key include it: public() with no argument has keys for every rotation."
        ))
    }

    fn route(&self, step: usize, limbs: usize) -> Result<Vec<usize>> {
        self.keys.route(step, limbs, self.params).ok_or_else(|| self.missing(step))
    }

    pub(crate) fn rotation_key(&self, step: usize, limbs: usize) -> Result<&'a SwitchKey> {
        let key = self.keys.find(Purpose::rotation(step, self.params), limbs);
        key.map(|key| &**key).ok_or_else(|| self.missing(step))
    }

    pub fn relinearise(&self, product: &Quadratic) -> Result<Wide<'static>> {
        self.keys.id().check(product.key)?;
        let (params, limbs) = (self.params, product.parts[0].limbs().len());
        let key = self.keys.find(Purpose::Relinearise, limbs).ok_or_else(|| {
            Error::MissingKey(
                "there is no relinearisation key, which a product of encrypted values needs. Have \
                 the holder of the secret key make one."
                    .into(),
            )
        })?;
        let digits = Digits::new(&product.parts[2], limbs, key.shape.digit_width, params);
        let rows = threads::map(params.extended(limbs).len(), |i| {
            let start =
                |k: usize| if i < limbs { Start::From(&product.parts[k][i]) } else { Start::Zero };
            digits.product_with(
                key,
                i,
                [0, 1].map(start),
                Extras { raise: true, ..Extras::default() },
            )
        });
        let inner = Cow::Owned(Ciphertext { key: product.key, parts: Poly::from_rows(rows) });
        Ok(Wide { inner, limbs, raised: true })
    }

    /// Switches the mask that `digits` came from, adds the body of `wide`, permutes both halves, and
    /// adds the raised `addend`: all on one block before the next.
    fn switch_and_permute(
        &self,
        digits: &Digits,
        wide: &Wide,
        step: usize,
        addend: Option<&Wide>,
    ) -> Result<Wide<'static>> {
        let (limbs, degree) = (wide.limbs, self.params.degree());
        let key = self.rotation_key(step, limbs)?;
        let automorphism = Automorphism::new(degree, galois_element(degree, step));
        let rows = threads::map(self.params.extended(limbs).len(), |i| {
            let has_body = wide.raised || i < limbs;
            let body = if has_body { Start::From(&wide.inner.parts[0][i]) } else { Start::Zero };
            let addends = addend.map(|addend| addend.inner.parts.each_ref().map(|part| &part[i]));
            let extras = Extras { raise: !wide.raised, automorphism: Some(&automorphism), addends };
            digits.product_with(key, i, [body, Start::Zero], extras)
        });
        let inner = Cow::Owned(Ciphertext { key: self.keys.id(), parts: Poly::from_rows(rows) });
        Ok(Wide { inner, limbs, raised: true })
    }

    fn rotate_onto(
        &self,
        wide: &Wide,
        step: usize,
        addend: Option<&Wide>,
    ) -> Result<Wide<'static>> {
        self.keys.id().check(wide.inner.key)?;
        let (params, limbs, mask) = (self.params, wide.limbs, &wide.inner.parts[1]);
        let width = self.rotation_key(step, limbs)?.shape.digit_width;
        // Only the mask has to come down; the body stays raised, and keeps its precision.
        let mask = match wide.raised {
            true => Cow::Owned(divide_and_round(mask, params.extended(limbs), limbs)),
            false => Cow::Borrowed(mask),
        };
        self.switch_and_permute(&Digits::new(&mask, limbs, width, params), wide, step, addend)
    }

    fn follow<'w>(&self, wide: Wide<'w>, route: &[usize]) -> Result<Wide<'w>> {
        route.iter().try_fold(wide, |wide, &hop| self.rotate_onto(&wide, hop, None))
    }

    /// Moves the slots `step` places to the left (see [`galois_element`]), through several keys if
    /// there is none for the whole step.
    pub fn rotate<'w>(&self, wide: Wide<'w>, step: usize) -> Result<Wide<'w>> {
        if step == 0 {
            return Ok(wide);
        }
        let route = self.route(step, wide.limbs)?;
        self.follow(wide, &route)
    }

    /// `wide` plus its rotation.
    pub fn rotate_and_add<'w>(&self, wide: Wide<'w>, step: usize) -> Result<Wide<'w>> {
        let (route, raised) = (self.route(step, wide.limbs)?, wide.raise(self.params));
        self.rotate_onto(&self.follow(raised.view(), &route[1..])?, route[0], Some(&raised))
    }

    /// `wide` plus its rotation by each step, with one decomposition. Each step has a key of its own.
    pub fn add_rotations(&self, wide: Wide, steps: &[usize]) -> Result<Wide<'static>> {
        self.keys.id().check(wide.inner.key)?;
        let (params, limbs, raised) = (self.params, wide.limbs, wide.raise(self.params));
        let mask = divide_and_round(&raised.inner.parts[1], params.extended(limbs), limbs);
        let width = self.rotation_key(steps[0], limbs)?.shape.digit_width;
        let digits = Digits::new(&mask, limbs, width, params).hoist();
        let add = |sum: &Wide, step| self.switch_and_permute(&digits, &raised, step, Some(sum));
        steps[1..].iter().try_fold(add(&raised, steps[0])?, |sum, &step| add(&sum, step))
    }

    /// Prepares the first `limbs` limbs for keys whose digits are as wide as that for `step`.
    pub fn hoist(
        &self,
        ciphertext: &'a Ciphertext,
        limbs: usize,
        step: usize,
    ) -> Result<Hoisted<'a>> {
        self.keys.id().check(ciphertext.key)?;
        let width = self.rotation_key(self.route(step, limbs)?[0], limbs)?.shape.digit_width;
        let digits = Digits::new(&ciphertext.parts[1], limbs, width, self.params).hoist();
        Ok(Hoisted {
            evaluator: *self,
            raised: Wide::of(ciphertext, limbs).raise(self.params),
            digits,
        })
    }
}

impl Hoisted<'_> {
    /// The result is raised, even for a step of zero.
    pub fn rotate(&self, step: usize) -> Result<Wide<'_>> {
        let (evaluator, raised) = (&self.evaluator, &self.raised);
        if step == 0 {
            return Ok(raised.view());
        }
        let route = evaluator.route(step, raised.limbs)?;
        if evaluator.rotation_key(route[0], raised.limbs)?.shape.digit_width != self.digits.width()
        {
            return evaluator.follow(raised.view(), &route);
        }
        evaluator.follow(
            evaluator.switch_and_permute(&self.digits, raised, route[0], None)?,
            &route[1..],
        )
    }
}
