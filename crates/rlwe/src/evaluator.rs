use std::borrow::Cow;

use tenfold_base::{Error, Result, threads};
use tenfold_ring::{Automorphism, Limb, Poly, Start, divide_and_round, galois_element};

use crate::wide::raise;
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
        let basis = params.extended(limbs);
        let rows = threads::map(basis.len(), |i| {
            if i >= limbs {
                return digits.product(key, i, [Start::Zero; 2]);
            }
            let (q, factor) = (&basis[i], params.special_product(&basis[i]));
            let raised = |k: usize| {
                Limb::with(params.degree(), |out| {
                    q.combine(out, &[(&product.parts[k][i], factor)], 0, q.value())
                })
            };
            digits.product(key, i, [Start::From(&raised(0)), Start::From(&raised(1))])
        });
        let inner = Cow::Owned(Ciphertext { key: product.key, parts: Poly::from_rows(rows) });
        Ok(Wide { inner, limbs, raised: true })
    }

    /// Switches the mask that `digits` came from, adds the raised `body`, permutes both halves, and
    /// adds the raised `addend`: all on one limb before the next.
    fn switch_and_permute(
        &self,
        digits: &Digits,
        body: &Poly,
        limbs: usize,
        step: usize,
        addend: Option<&Wide>,
    ) -> Result<Wide<'static>> {
        let (key, degree) = (self.rotation_key(step, limbs)?, self.params.degree());
        let automorphism = Automorphism::new(degree, galois_element(degree, step));
        let basis = self.params.extended(limbs);
        let rows = threads::map(basis.len(), |i| {
            let switched = digits.product(key, i, [Start::From(&body[i]), Start::Zero]);
            [0, 1].map(|k| {
                let addend = addend.map(|addend| &addend.inner.parts[k][i]);
                Limb::with(degree, |out| basis[i].permute(out, &switched[k], &automorphism, addend))
            })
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
        let (params, limbs, [body, mask]) = (self.params, wide.limbs, &wide.inner.parts);
        let width = self.rotation_key(step, limbs)?.shape.digit_width;
        // Only the mask has to come down; the body stays raised, and keeps its precision.
        let (body, mask) = match wide.raised {
            true => (
                Cow::Borrowed(body),
                Cow::Owned(divide_and_round(mask, params.extended(limbs), limbs)),
            ),
            false => (Cow::Owned(raise(body, limbs, params)), Cow::Borrowed(mask)),
        };
        self.switch_and_permute(
            &Digits::new(&mask, limbs, width, params),
            &body,
            limbs,
            step,
            addend,
        )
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
        let [body, mask] = &raised.inner.parts;
        let mask = divide_and_round(mask, params.extended(limbs), limbs);
        let width = self.rotation_key(steps[0], limbs)?.shape.digit_width;
        let digits = Digits::new(&mask, limbs, width, params).hoist();
        let add = |sum: &Wide, step| self.switch_and_permute(&digits, body, limbs, step, Some(sum));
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
        let body = &raised.inner.parts[0];
        evaluator.follow(
            evaluator.switch_and_permute(&self.digits, body, raised.limbs, route[0], None)?,
            &route[1..],
        )
    }
}
