//! Rearrangements that need no plaintext, and so are the same in every scheme and cost no depth.

use tenfold_base::memory::{limit, product};
use tenfold_base::{Result, ensure, threads};
use tenfold_circuits::tensor::Digit;
use tenfold_circuits::{Layout, MAX_ELEMENTS};
use tenfold_rlwe::{Ciphertext, Lazy};

use crate::Keyring;
use crate::memory::reserve_vector;
use crate::strided::{window, window_keys};

/// The memory that one vector may take.
const MAX_VECTOR_BYTES: usize = limit(16 << 30);

/// The layout of `size` values, if `limbs` limbs of it are within the limits.
pub fn check_size(size: usize, limbs: usize, keyring: &Keyring) -> Result<Layout> {
    let layout = Layout::dense(size.min(MAX_ELEMENTS), keyring.slots());
    let bytes = product([layout.ciphertexts, limbs, keyring.params().degree(), 16]);
    ensure!(
        (1..=MAX_ELEMENTS).contains(&size) && bytes <= MAX_VECTOR_BYTES,
        InvalidArraySize { size, limit_bytes: MAX_VECTOR_BYTES }
    );
    Ok(layout)
}

/// A vector of `size` values that is made of sums and copies of another's ciphertexts.
pub struct Regrouping {
    /// For each of its ciphertexts, those that it is the sum of.
    pub groups: Vec<Vec<usize>>,
    /// Each slot then gets the sum of this many slots from it on, a stride apart.
    pub window: Option<Digit>,
    /// The caller knows that the slots repeat as this size has them.
    pub size: usize,
}

impl Regrouping {
    /// The most ciphertexts that one result adds up, and the slots that it adds up of those.
    pub(crate) fn terms(&self) -> (usize, usize) {
        let most = self.groups.iter().map(Vec::len).fold(1, usize::max);
        (most, self.window.map_or(1, |window| window.length))
    }

    pub(crate) fn apply(
        &self,
        inputs: &[Ciphertext],
        keyring: &Keyring,
    ) -> Result<Vec<Ciphertext>> {
        let (params, limbs) = (&**keyring.params(), inputs[0].limbs());
        let Digit { length, stride } = self.window.unwrap_or(Digit { length: 1, stride: 1 });
        let is_whole =
            |group: &Vec<usize>| !group.is_empty() && group.iter().all(|&at| at < inputs.len());
        ensure!(
            self.groups.len() == check_size(self.size, limbs, keyring)?.ciphertexts
                && self.groups.iter().all(is_whole)
                && (1..=keyring.slots()).contains(&length.saturating_mul(stride)),
            InvalidOperation { fault: "its ciphertexts do not make a vector" }
        );
        reserve_vector(self.groups.len() * limbs * params.degree() * 16)?;
        // The keys are made first. Otherwise each thread would make its own.
        window_keys(stride, length, limbs, keyring)?;
        threads::try_map(self.groups.len(), |index| {
            let (group, lazy) = (&self.groups[index], |at: usize| Lazy::of(&inputs[at], limbs));
            if (group.len(), length) == (1, 1) {
                return Ok(inputs[group[0]].clone());
            }
            let sum =
                group[1..].iter().try_fold(lazy(group[0]), |sum, &at| sum.add(lazy(at), params))?;
            Ok(window(sum, stride, length, keyring)?.mod_down(0, params))
        })
    }
}

/// Position `i` of the result is the sum of the positions equal to `i` modulo `length`, which is a
/// power of two or a whole number of ciphertexts, and no more than the layout's positions.
pub fn fold(
    inputs: &[&Ciphertext],
    layout: Layout,
    length: usize,
    keyring: &Keyring,
) -> Result<Vec<Ciphertext>> {
    let (params, limbs, target) =
        (&**keyring.params(), inputs[0].limbs(), Layout::dense(length, keyring.slots()));
    ensure!(
        target.positions() == length && length <= layout.positions(),
        Shape,
        "cannot fold {} positions into {length}. Use a shorter power of two.",
        layout.positions()
    );
    reserve_vector(target.ciphertexts * limbs * params.degree() * 16)?;
    let count = (layout.period / target.period).max(1);
    threads::try_map(target.ciphertexts, |first| {
        let mut others = inputs[first..].iter().step_by(target.ciphertexts).skip(1);
        let sum = others.try_fold(Lazy::of(inputs[first], limbs), |sum, next| {
            sum.add(Lazy::of(next, limbs), params)
        })?;
        Ok(window(sum, target.period, count, keyring)?.mod_down(0, params))
    })
}
