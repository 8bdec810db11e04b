//! Applying an [`Operation`] to an array, at the least depth and cost that its layouts allow.

use tenfold_arrays::{Cache, Regrouping};
use tenfold_base::{Error, Result, ensure, threads};
use tenfold_circuits::tensor::{Digit, TensorLayout, Window};

use super::operation::{is_identity, is_sum};
use super::shapes::{count, squeezed};
use super::stages::{Stages, rotated_sum};
use super::{Array, Operation, Packing, Plain, Vector};

/// If a public context lacks a contraction's keys, an operation of up to this many terms is tried
/// as a sparse matrix. The keys that earlier releases listed as used are those of that.
const RETRIED_TERMS: usize = 1 << 25;

/// Whether it only adds up along some axes.
fn only_sums(operation: &Operation) -> bool {
    operation.has_one_weight() && operation.windows().iter().all(|w| is_identity(w) || is_sum(w))
}

/// How many elements each of its results adds up, along the axes that it sums.
fn addends(operation: &Operation) -> usize {
    operation.windows().iter().filter(|window| is_sum(window)).map(|window| window.inputs).product()
}

/// Whether the terms of each sum lie a whole result apart, with the first in the sum's own place.
fn lines_up(windows: &[Window], input: &TensorLayout, output: &TensorLayout) -> bool {
    let room = output.flat().positions();
    let fits = |(axis, window)| match (is_sum(window), input.digits(axis)) {
        (true, Some(digits)) => digits.iter().all(|digit| digit.stride % room == 0),
        (_, digits) => digits == output.digits(axis),
    };
    let is_single = input.replicas().is_empty() && output.replicas().is_empty();
    is_single && room <= input.flat().positions() && windows.iter().enumerate().all(fits)
}

impl Array {
    /// The result of `operation`, with row-major `weights` or with ones. It takes one level, or
    /// none if it only relabels, adds or rotates whole ciphertexts.
    pub fn contract(&self, operation: &Operation, weights: Option<&Plain>) -> Result<Self> {
        threads::spread(|| {
            self.check_operation(operation, weights, &self.packing.like(operation.shape())?)?;
            if let Some(free) = self.freely(operation).filter(|_| weights.is_none()) {
                return free();
            }
            let result = self.packing.after(operation, weights.is_none())?;
            let result = self.contracted(operation, weights, None, &result)?;
            let spare =
                self.packing.spare() || result.packing.spare() && result.depth() >= self.depth();
            Ok(Self { packing: result.packing.with_spare(spare), ..result })
        })
    }

    /// [`Self::contract`], into a layout of the caller's choice.
    pub fn contract_into(
        &self,
        operation: &Operation,
        weights: Option<&Plain>,
        result: &Packing,
    ) -> Result<Self> {
        threads::spread(|| self.contracted(operation, weights, None, result))
    }

    /// The array, broadcast to the shape of `packing` and moved there. It is free if it is there.
    pub fn moved_into(&self, packing: &Packing) -> Result<Self> {
        let operation = Operation::broadcast(self.shape(), packing.shape())?;
        let own = &self.packing;
        if own.count() == packing.count() && own.layout() == packing.layout() {
            return Ok(Self { vector: self.vector.clone(), packing: packing.clone() });
        }
        match own.count() == packing.count() && !own.is_canonical() && !own.spare() {
            true => self.with(self.vector.as_converted()).contract_into(&operation, None, packing),
            false => self.contract_into(&operation, None, packing),
        }
    }

    /// The array in the canonical layout of its shape.
    pub fn settled(&self) -> Result<Self> {
        self.moved_into(&self.packing.like(self.shape())?)
    }

    pub(super) fn check_operation(
        &self,
        operation: &Operation,
        weights: Option<&Plain>,
        result: &Packing,
    ) -> Result<()> {
        ensure!(
            squeezed(result.shape()) == squeezed(operation.shape())
                && result.slots() == self.packing.slots(),
            InvalidOperation { fault: "its result has another shape" }
        );
        operation.check(self.shape(), weights.map_or(1, |weights| count(weights.shape())))
    }

    /// How to do an operation with no weights at no depth, by leaving a layout of its own.
    fn freely<'a>(
        &'a self,
        operation: &'a Operation,
    ) -> Option<Box<dyn FnOnce() -> Result<Self> + 'a>> {
        let own = &self.packing;
        let is_tiled = own.tiling().above > 0 && own.count() > 0 && only_sums(operation);
        let (split, input) = is_tiled.then(|| operation.on(own.layout()))??;
        let laid_out =
            |layout, spare| Ok::<_, Error>(own.like(operation.shape())?.laid_out(layout, spare));
        if addends(operation) == 1 {
            // A transpose is allowed a level, and has saved it.
            let spare = own.spare() || own.batch_axis().is_some() || !operation.order().is_sorted();
            return Some(Box::new(move || {
                Ok(Self { vector: self.vector.clone(), packing: laid_out(input, spare)? })
            }));
        }
        // A sum over the first axis is free in row-major order if the rest holds 2^k values, so it
        // must be free in tiles too.
        let (first, rest) = (operation.order()[0], count(operation.shape()));
        let is_promised = own.is_canonical()
            && !own.is_untiled()
            && rest.is_power_of_two()
            && rest > 1
            && is_sum(&operation.windows()[first])
            && addends(operation) == operation.windows()[first].inputs;
        let (regrouping, layout) = is_promised.then(|| rotated_sum(split.windows(), &input))??;
        Some(Box::new(move || {
            let vector = self
                .vector
                .regroup(&regrouping)?
                .as_sum_of(&self.vector, addends(operation) as f64)?;
            Ok(Self { vector, packing: laid_out(layout, false)? })
        }))
    }

    pub(super) fn contracted(
        &self,
        operation: &Operation,
        weights: Option<&Plain>,
        cache: Option<&Cache>,
        result: &Packing,
    ) -> Result<Self> {
        self.check_operation(operation, weights, result)?;
        let sparse = || self.contract_sparse(operation, weights, result).map(|array| array.vector);
        let vector = match self.planned(operation, weights, cache, result) {
            Ok(Some(vector)) => vector,
            // A view's spare level pays for leaving a layout that only the sparse form can read.
            Ok(None)
                if self.packing.spare()
                    && operation.terms() / 2 > self.packing.count().max(result.count()) =>
            {
                return self.settled()?.contracted(operation, weights, cache, result);
            }
            Ok(None) => sparse()?,
            Err(Error::NoRotationKey { .. }) if operation.terms() <= RETRIED_TERMS => sparse()?,
            Err(error) => return Err(error),
        };
        weights.iter().try_for_each(|_| self.vector.check_magnified(&vector))?;
        Ok(Self { vector, packing: result.clone() })
    }

    /// The result, or `None` if only the sparse form can give it: there are no terms, digits cannot
    /// describe a layout, or it is a mean so long that each term must be rounded by itself.
    fn planned(
        &self,
        operation: &Operation,
        weights: Option<&Plain>,
        cache: Option<&Cache>,
        result: &Packing,
    ) -> Result<Option<Vector>> {
        if self.packing.count() == 0 && result.size() == 1 && weights.is_none() {
            return self.vector.fold(1, 1).map(Some);
        }
        if operation.terms() == 0 {
            return Ok(None);
        }
        let placed = operation.on(self.packing.layout()).and_then(|(split, input)| {
            Some((result.layout().reshape(&split.outputs())?, input, split))
        });
        let is_sum = only_sums(operation) && weights.is_none_or(|factor| factor.shape().is_empty());
        let (numbers, addends) = (weights.map(Plain::numbers), addends(operation));
        let folds =
            |(output, input, split): &(_, _, Operation)| lines_up(split.windows(), input, output);
        if is_sum && (result.count() == 1 || placed.as_ref().is_some_and(folds)) {
            // A sum may be beyond the bound, so it must not be what is bootstrapped.
            let source = self.vector.with_depth(usize::from(weights.is_some()))?;
            let sum =
                self.with(source.clone()).folded(result)?.as_sum_of(&source, addends as f64)?;
            return if let Some(factor) = numbers { sum.scale(factor) } else { Ok(sum) }.map(Some);
        }
        let Some((output, input, split)) = placed else { return Ok(None) };
        if weights.is_some() && addends > 1 && !self.vector.may_weigh_sums_of(addends) {
            return Ok(None);
        }
        let Stages { sums, map, copies } = Stages::new(split.windows(), &input, &output);
        // Bootstrapping the source a level early costs less than bootstrapping its copies.
        let levels = if copies.is_some() { 2 } else { usize::from(addends > 1) };
        let source = self.vector.with_depth(levels)?;
        let summed = sums.map(|sums| source.regroup(&sums)).transpose()?;
        let mapped = summed.as_ref().unwrap_or(&source).contract(&map, numbers, cache)?;
        let copied = if let Some(copies) = copies { mapped.regroup(&copies)? } else { mapped };
        if !is_sum {
            return Ok(Some(copied));
        }
        let factor = numbers.and_then(|factor| factor.reals().ok()).map_or(1.0, |factor| factor[0]);
        copied.as_sum_of(&source, addends as f64 * factor).map(Some)
    }

    /// The sums of the values that lie a whole `result` apart.
    fn folded(&self, result: &Packing) -> Result<Vector> {
        let (layout, size) = (self.packing.layout(), result.size());
        let Some(copies) = layout.replicas().first() else {
            return self.vector.fold(result.room(), size);
        };
        // Only the sum of all values gets here, and it must count the first copy alone.
        let groups = vec![Vec::from_iter(0..layout.flat().ciphertexts)];
        let window = Some(Digit { length: copies.stride, stride: 1 });
        self.vector.regroup(&Regrouping { groups, window, size })
    }
}
