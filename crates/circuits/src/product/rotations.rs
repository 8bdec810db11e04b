//! Patterns of rotations that need few keys.

use tenfold_base::{Error, Result, threads};
use tenfold_rlwe::{Ciphertext, Evaluator, Lazy};

use crate::linear::distance;

/// Baby steps form a tree of this many branches. 256 of them are then at most four key switches
/// from their input, which is what the noise of a rotation allows for.
const BRANCHES: usize = 4;

/// The sum of a ciphertext's rotations by the first `count` multiples of `step`, from zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RotateSum {
    pub step: usize,
    pub count: usize,
}

impl RotateSum {
    pub const NONE: Self = Self { step: 1, count: 1 };

    /// What sums a vector of period `from` into one of period `to`.
    pub fn folding(from: usize, to: usize) -> Self {
        Self { step: to, count: (from / to).max(1) }
    }

    /// Each rotation, and whether it doubles the sum so far. If not, it adds one term to it.
    fn moves(self) -> impl Iterator<Item = (usize, bool)> {
        (0..self.count.ilog2()).rev().flat_map(move |bit| {
            let one_more = (self.count >> bit & 1 == 1).then_some((self.step, false));
            std::iter::once((self.step * (self.count >> (bit + 1)), true)).chain(one_more)
        })
    }

    pub fn steps(self) -> impl Iterator<Item = usize> {
        self.moves().map(|(step, _)| step)
    }
}

/// The rotations that do these giant steps by Horner's rule: each goes only as far as the next.
pub(super) fn hops(mut giants: Vec<usize>, columns: usize) -> Vec<usize> {
    giants.push(0);
    giants.sort_unstable();
    giants.dedup();
    giants.windows(2).map(|pair| distance(pair[0], pair[1], columns)).collect()
}

/// In the tree of baby steps, the one from which this one is made. The input is number 0.
fn parent(number: usize) -> usize {
    let bits = BRANCHES.ilog2();
    number & !((BRANCHES - 1) << (number.trailing_zeros() / bits * bits))
}

/// The rotations that make these baby steps, which are in order and begin with zero.
pub(super) fn baby_hops(steps: &[usize], columns: usize) -> impl Iterator<Item = usize> {
    (1..steps.len()).map(move |number| distance(steps[parent(number)], steps[number], columns))
}

/// Rotates the vectors of a ring with `columns` slots in a row, which may be interleaved in a
/// larger one.
#[derive(Clone, Copy)]
pub(super) struct Rotator<'a> {
    pub evaluator: Evaluator<'a>,
    pub columns: usize,
}

/// A sum that has yet to be rotated by its giant step.
pub(super) type Pending = (usize, Lazy<'static>);

impl Rotator<'_> {
    fn scaled(self, step: usize) -> usize {
        step * (self.evaluator.params.degree() / 2 / self.columns)
    }

    pub fn rotate(self, sum: Lazy<'static>, step: usize) -> Result<Lazy<'static>> {
        threads::checkpoint()?;
        self.evaluator.rotate(sum, self.scaled(step))
    }

    /// One step of Horner's rule. The giant steps come in falling order.
    pub fn join(self, earlier: Option<Pending>, (giant, sum): Pending) -> Result<Pending> {
        let Some((from, earlier)) = earlier else { return Ok((giant, sum)) };
        let moved = self.rotate(earlier, distance(giant, from, self.columns))?;
        Ok((giant, moved.add(sum, self.evaluator.params)?))
    }

    pub fn sum(self, input: Lazy<'static>, pattern: RotateSum) -> Result<Lazy<'static>> {
        let first = (!pattern.count.is_power_of_two()).then(|| input.clone());
        pattern.moves().try_fold(input, |sum, (step, doubles)| match &first {
            Some(first) if !doubles => {
                self.rotate(sum, step)?.add(first.clone(), self.evaluator.params)
            }
            _ => {
                threads::checkpoint()?;
                self.evaluator.rotate_and_add(sum, self.scaled(step))
            }
        })
    }

    /// The input, and its rotation by each further step. The children of a node of the tree share
    /// one decomposition.
    pub fn babies<'c>(
        self,
        input: &'c Ciphertext,
        limbs: usize,
        steps: &[usize],
    ) -> Result<Vec<Lazy<'c>>> {
        let mut made = vec![None; steps.len()];
        made[0] = Some(Lazy::of(input, limbs));
        let hops = Vec::from_iter(baby_hops(steps, self.columns).map(|hop| self.scaled(hop)));
        let mut children = vec![Vec::new(); steps.len()];
        (1..steps.len()).for_each(|number| children[parent(number)].push(number));
        for (number, children) in children.iter().enumerate().filter(|own| !own.1.is_empty()) {
            threads::checkpoint()?;
            let own = Vec::from_iter(children.iter().map(|child| hops[child - 1]));
            let source = made[number].as_ref().ok_or_else(|| Error::malformed("a step is lost"))?;
            let hoisted = self.evaluator.hoist(source.ciphertext(), limbs, own[0])?;
            let rotated = threads::try_map_owned(hoisted.rotations(&own)?, |lazy| {
                Ok(Lazy::from(lazy.mod_down(0, self.evaluator.params)))
            })?;
            drop(hoisted);
            children.iter().zip(rotated).for_each(|(&child, lazy)| made[child] = Some(lazy));
        }
        Ok(made.into_iter().flatten().collect())
    }
}
