//! Elementwise operations. Levels and scales are matched as needed.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::{ErrorKind, Result, ensure, threads};
use tenfold_ckks::encode;
use tenfold_ring::{Coefficients, Poly, Prime};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy};

use super::noise::{FLOAT_ERROR, encoding_error};
use super::{Bounds, Interval, RealVector};
use crate::memory::reserve_vector;

/// The largest magnitude among plain values, which must be finite.
pub(super) fn magnitude_of(values: &[f64]) -> Result<f64> {
    // The bits of magnitudes order as their values do, with infinity and NaN last.
    let largest =
        f64::from_bits(values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
    ensure!(largest.is_finite(), OperandNotFinite);
    Ok(largest)
}

/// The least interval that holds plain values, which must be finite.
fn range_of(values: &[f64]) -> Result<Interval> {
    magnitude_of(values).map(|_| Interval::of(values.iter().copied()))
}

/// Ciphertext `index` of the sum of `integer * vector`, on `basis`.
pub(super) fn integer_sum(
    terms: &[(&RealVector, f64)],
    index: usize,
    basis: &[Prime],
) -> Result<Ciphertext> {
    let terms = terms.iter().map(|&(vector, weight)| (&vector.ciphertexts[index], weight));
    tenfold_ckks::integer_sum(&Vec::from_iter(terms), basis)
}

impl RealVector {
    pub(super) fn each(
        &self,
        operation: impl Fn(usize, &Ciphertext) -> Result<Ciphertext> + Sync,
    ) -> Result<Vec<Ciphertext>> {
        reserve_vector(self.memory())?;
        threads::try_map(self.ciphertexts.len(), |index| operation(index, &self.ciphertexts[index]))
    }

    fn check_size_of(&self, size: usize) -> Result<()> {
        ensure!(size == self.size, SizesDiffer { left: self.size, right: size });
        Ok(())
    }

    fn check_operand(&self, other: &Self) -> Result<()> {
        self.context.check_same(&other.context)?;
        self.check_size_of(other.size)
    }

    pub fn negate(&self) -> Result<Self> {
        let basis = self.context.params().basis(self.limbs());
        let negated =
            self.each(|_, ciphertext| Ok(ciphertext.map(|_, part| part.negate(basis))))?;
        Self::derive(&[self], self.size, self.scale, self.bounds.scaled(-1.0), negated)
    }

    pub fn add(&self, other: &Self) -> Result<Self> {
        self.add_signed(other, 1.0, Poly::add)
    }

    pub fn subtract(&self, other: &Self) -> Result<Self> {
        self.add_signed(other, -1.0, Poly::subtract)
    }

    fn add_signed(
        &self,
        other: &Self,
        sign: f64,
        operation: fn(&Poly, &Poly, &[Prime]) -> Poly,
    ) -> Result<Self> {
        if self.scale != other.scale {
            return Self::combine(&[(self, 1.0), (other, sign)]);
        }
        self.check_operand(other)?;
        let basis = self.context.params().basis(self.limbs().min(other.limbs()));
        let sums = self.each(|index, left| {
            Ok(left.map(|k, part| operation(part, &other.ciphertexts[index].parts[k], basis)))
        })?;
        let bounds = self.bounds.plus(other.bounds.scaled(sign));
        Self::derive(&[self, other], self.size, self.scale, bounds, sums)
    }

    /// The sum of `weight * vector`. A whole weight costs no depth, nor does any weight of a vector
    /// that has more depth left than the others; all that need it share one rescale.
    pub fn combine<'a>(terms: &[(&'a Self, f64)]) -> Result<Self> {
        let lowest = terms.iter().map(|term| term.0).min_by_key(|vector| vector.level);
        let lowest = lowest.ok_or_else(|| {
            ErrorKind::Shape.error("there is nothing to sum. Give one term or more.")
        })?;
        let free = |(vector, weight): &(&Self, f64)| {
            vector.level > lowest.level || weight.fract() == 0.0 && vector.scale == lowest.scale
        };
        magnitude_of(&terms.iter().map(|term| term.1).collect::<Vec<_>>())?;
        // A moved scale (see `factors.rs`) is kept only if every term can be brought to it at no
        // depth.
        let keeps = terms.iter().all(free);
        let is_whole = |term: &(&Self, f64)| term.0.level > lowest.level || term.1.fract() == 0.0;
        let in_the_way =
            |vector: &Self| vector.level == lowest.level && vector.should_restore_scale();
        if !keeps && terms.iter().all(is_whole) && terms.iter().any(|term| in_the_way(term.0)) {
            let restore = |&(vector, _): &(&'a Self, f64)| match in_the_way(vector) {
                true => vector.at_level_scale(),
                false => Ok(Cow::Borrowed(vector)),
            };
            let restored = terms.iter().map(restore).collect::<Result<Vec<_>>>()?;
            let terms = restored.iter().zip(terms).map(|(vector, term)| (&**vector, term.1));
            return Self::combine(&Vec::from_iter(terms));
        }
        if keeps {
            return Self::combine_at(terms, lowest.level, lowest.scale);
        }
        if lowest.level == 0 && lowest.context.keyring().bootstrapper.is_some() {
            let refreshed =
                terms.iter().map(|term| term.0.with_depth(1)).collect::<Result<Vec<_>>>()?;
            let terms = refreshed.iter().zip(terms).map(|(vector, term)| (&**vector, term.1));
            return Self::combine(&Vec::from_iter(terms));
        }
        let level = lowest.below("product with a fraction")?;
        if let [(vector, weight)] = terms
            && let Some(product) = vector.times_exactly(*weight)?
        {
            return Ok(product);
        }
        Self::combine_at(terms, level, lowest.context.scale(level))
    }

    /// Terms at `level` have whole weights and this scale; the others are above it.
    fn combine_at(terms: &[(&Self, f64)], level: usize, scale: f64) -> Result<Self> {
        let first = terms[0].0;
        let (context, params) = (&first.context, first.context.params());
        let (mut here, mut above, mut operands) = (Vec::new(), Vec::new(), Vec::new());
        let mut bounds = Bounds::exact(Interval::ZERO);
        for &(vector, weight) in terms {
            first.check_operand(vector)?;
            let mut rounding = 0.0;
            if vector.level == level {
                here.push((vector, weight));
            } else {
                let weight_scale = scale * context.divisor(level + 1)? / vector.scale;
                rounding = (0.5 / weight_scale).min(weight.abs()) + weight.abs() * FLOAT_ERROR;
                above.push((vector, weight * weight_scale));
            }
            let fit = vector.fit_for(weight.abs(), rounding)?;
            bounds = bounds.plus(fit.bounds.scaled(weight)).with_rounding(fit.bounds, rounding);
            operands.push(fit);
        }
        let basis = |level| params.basis(context.limbs(level));
        let sums = first.each(|index, _| {
            if above.is_empty() {
                return integer_sum(&here, index, basis(level));
            }
            let sum = integer_sum(&above, index, basis(level + 1))?;
            let rescaled = Lazy::of(&sum, sum.limbs()).mod_down(context.step(), params);
            if here.is_empty() {
                Ok(rescaled)
            } else {
                rescaled.add(&integer_sum(&here, index, basis(level))?, params)
            }
        })?;
        let noise = if above.is_empty() { 0.0 } else { context.noise.rescale / scale };
        let operands = Vec::from_iter(operands.iter().map(|operand| &**operand));
        Self::derive(&operands, first.size, scale, bounds.with_errors(noise, 0.0), sums)
    }

    /// This vector, brought down to `level` if it is above that.
    pub fn at_level(&self, level: usize) -> Result<Cow<'_, Self>> {
        if level >= self.level {
            return Ok(Cow::Borrowed(self));
        }
        Self::combine_at(&[(self, 1.0)], level, self.context.scale(level)).map(Cow::Owned)
    }

    /// Both operands, ready to be multiplied at `level`, and their product's scale once it is
    /// rescaled.
    pub(super) fn factors(&self, other: &Self, level: usize) -> Result<([Self; 2], f64)> {
        let ready = |x: &Self| x.at_level(level)?.as_factor().map(Cow::into_owned);
        let (mut left, right) = (ready(self)?, ready(other)?);
        let (scale, multiplier) = self.context.product_scale(left.scale * right.scale, level)?;
        if multiplier != 1.0 {
            let basis = self.context.params().basis(left.limbs());
            let scaled = left.each(|index, _| integer_sum(&[(&left, multiplier)], index, basis))?;
            left = Self::derive(&[&left], left.size, left.scale * multiplier, left.bounds, scaled)?;
        }
        Ok(([left, right], scale))
    }

    /// The elementwise product. `other` may have one value, which then multiplies each.
    pub fn multiply(&self, other: &Self) -> Result<Self> {
        let (context, params) = (&self.context, self.context.params());
        context.check_same(&other.context)?;
        self.check_size_of(if other.size == 1 { self.size } else { other.size })?;
        let (left, right) = (self.with_depth(1)?, other.with_depth(1)?);
        let level = left.below("product")?.min(right.below("product")?) + 1;
        let ([left, right], scale) = left.factors(&right, level)?;
        let keys = context.keyring().for_products()?;
        let evaluator = Evaluator { params, keys: &keys };
        let products = left.each(|index, ciphertext| {
            let product = ciphertext.tensor(
                &right.ciphertexts[index % right.ciphertexts.len()],
                left.limbs(),
                params,
            )?;
            Ok(evaluator.relinearise(&product)?.mod_down(context.step(), params))
        })?;
        let noise =
            context.noise.rescale / scale + context.noise.product / (left.scale * right.scale);
        let is_square = Arc::ptr_eq(&self.ciphertexts, &other.ciphertexts);
        let bounds = left.bounds.times(right.bounds, is_square, context.settings().bound);
        let bounds = bounds.with_errors(noise, 0.0);
        let mut product = Self::derive(&[&left, &right], self.size, scale, bounds, products)?;
        product.marks.moved *= 2;
        Ok(product)
    }

    /// Adds one value to every position.
    pub fn add_scalar(&self, value: f64) -> Result<Self> {
        let layout = self.layout();
        let last = self.size - (layout.ciphertexts - 1) * layout.period;
        self.add_encoded(range_of(&[value])?, |index, basis| {
            match index + 1 < layout.ciphertexts || last == layout.period {
                true => encode(&[value], 1, self.scale, basis),
                false => encode(&vec![value; last], layout.period, self.scale, basis),
            }
        })
    }

    pub fn add_plain(&self, values: &[f64]) -> Result<Self> {
        self.check_size_of(values.len())?;
        let layout = self.layout();
        self.add_encoded(range_of(values)?, |index, basis| {
            encode(layout.chunk(values, index), layout.period, self.scale, basis)
        })
    }

    fn add_encoded(
        &self,
        range: Interval,
        plain: impl Fn(usize, &[Prime]) -> Result<Poly<Coefficients>> + Sync,
    ) -> Result<Self> {
        let (params, limbs) = (self.context.params(), self.limbs());
        let sums = self.each(|index, Ciphertext { key, parts: [body, mask] }| {
            let basis = params.basis(limbs);
            let mut sum = plain(index, basis)?.evaluate_short(basis);
            if sum.width() < params.degree() {
                sum = sum.stretch(params.degree());
            }
            sum.add_assign(body, basis);
            Ok(Ciphertext { key: *key, parts: [sum, mask.clone()] })
        })?;
        let drift =
            encoding_error(self.layout().period) / self.scale + range.magnitude() * FLOAT_ERROR;
        let bounds = self.bounds.plus(Bounds::exact(range)).with_errors(0.0, drift);
        Self::derive(&[self], self.size, self.scale, bounds, sums)
    }

    pub fn multiply_plain(&self, values: &[f64]) -> Result<Self> {
        self.check_size_of(values.len())?;
        let (context, params, layout, range) =
            (&self.context, self.context.params(), self.layout(), range_of(values)?);
        if let Cow::Owned(refreshed) = self.with_depth(1)? {
            return refreshed.multiply_plain(values);
        }
        let scale = context.scale(self.below("product")?);
        let (weight_scale, basis) =
            (scale * context.divisor(self.level)? / self.scale, params.basis(self.limbs()));
        let products = self.each(|index, ciphertext| {
            let plain = encode(layout.chunk(values, index), layout.period, weight_scale, basis)?
                .evaluate_short(basis);
            Ok(Lazy::sum_products(&[(&plain, &Lazy::of(ciphertext, basis.len()))], params)
                .mod_down(context.step(), params))
        })?;
        let rounding =
            encoding_error(layout.period) / weight_scale + range.magnitude() * FLOAT_ERROR;
        let fit = self.fit_for(range.magnitude(), rounding)?;
        let bounds = fit.bounds.weighted(range).with_rounding(fit.bounds, rounding);
        let bounds = bounds.with_errors(context.noise.rescale / scale, 0.0);
        Self::derive(&[&fit], self.size, scale, bounds, products)
    }
}
