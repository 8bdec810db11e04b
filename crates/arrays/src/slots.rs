//! Rearrangements that need no plaintext, and so are the same in every scheme and cost no depth.

use tenfold_base::memory::{limit, product};
use tenfold_base::{Result, ensure, threads};
use tenfold_circuits::{Layout, MAX_ELEMENTS};
use tenfold_rlwe::{Ciphertext, Lazy};

use crate::Keyring;
use crate::memory::reserve_vector;
use crate::strided::window;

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
