//! Sums over some of the slots, for vectors whose other slots are not known to be zero.

use std::sync::Arc;

use tenfold_base::{Error, Result, ensure, threads};
use tenfold_rlwe::{Ciphertext, EvaluationKeys, Evaluator, KeyShape, Lazy, Purpose};

use crate::Keyring;

/// A key that only saves time is made if it is no larger than this. Larger ones would use up the
/// memory allowed for keys that other rotations need.
const SPARE_KEY_BYTES: usize = 8 << 20;

/// The three rotations that make a window four times as long. They share one decomposition, and so
/// cost less than doubling it twice.
fn quadruple(stride: usize, bit: u32) -> [usize; 3] {
    [1, 2, 3].map(|multiple| (multiple * stride) << bit)
}

/// Whether the window may be quadrupled at this bit of `count`. The next bit must be 0, since the
/// window of that length is then never formed.
fn skips(count: usize, bit: u32) -> bool {
    bit.is_multiple_of(2) && bit + 1 < count.ilog2() && count >> (bit + 1) & 1 == 0
}

/// The keys for [`window`]. A public context may lack those for quadrupling, and then only doubles.
pub(crate) fn window_keys(
    stride: usize,
    count: usize,
    limbs: usize,
    keyring: &Keyring,
) -> Result<Arc<EvaluationKeys>> {
    let params = keyring.params();
    let bytes = KeyShape::new(Purpose::Relinearise, limbs, params).half_bytes(params);
    let steps = (0..count.next_power_of_two().ilog2()).map(|bit| stride << bit);
    let skipped = (0..count.ilog2()).filter(|&bit| bytes <= SPARE_KEY_BYTES && skips(count, bit));
    keyring.for_rotations(steps.chain(skipped.map(|bit| quadruple(stride, bit)[2])), limbs)
}

/// Slot `i` of the result is the sum of `count` slots from `i` on, `stride` apart. A window of
/// consecutive terms is doubled by rotating and adding, and each set bit of `count` contributes the
/// window of its length.
pub(crate) fn window<'a>(
    input: Lazy<'a>,
    stride: usize,
    count: usize,
    keyring: &Keyring,
) -> Result<Lazy<'a>> {
    let (params, limbs, top) = (&**keyring.params(), input.limbs(), count.ilog2());
    let keys = window_keys(stride, count, limbs, keyring)?;
    let has_key = |&step: &usize| keys.find(Purpose::rotation(step, params), limbs).is_some();

    let evaluator = Evaluator { params, keys: &keys };
    let join = |window: Lazy<'a>, lower: Option<Lazy<'a>>, bit: u32| match lower {
        Some(lower) => window.add(evaluator.rotate(lower, stride << bit)?, params),
        None => Ok(window),
    };
    let (mut window, mut lower, mut bit) = (input, None, 0);
    while bit < top {
        threads::checkpoint()?;
        if count >> bit & 1 == 1 {
            lower = Some(join(window.clone(), lower, bit)?);
        }
        let steps = quadruple(stride, bit);
        (window, bit) = match skips(count, bit) && steps.iter().all(has_key) {
            true => (evaluator.add_rotations(window, &steps)?, bit + 2),
            false => (evaluator.rotate_and_add(window, stride << bit)?, bit + 1),
        };
    }
    join(window, lower, top)
}

/// Slot `i` of the result sums `count` positions from `i` on, `stride` apart, at no depth.
///
/// A slot is right if its terms lie in one row. With a stride of 1, slot 0 is right across rows and
/// ciphertexts too.
pub fn sum_strided(
    inputs: &[Ciphertext],
    stride: usize,
    count: usize,
    keyring: &Keyring,
) -> Result<Ciphertext> {
    let (params, slots) = (&**keyring.params(), keyring.slots());
    let reach = if stride == 1 { inputs.len() * slots } else { params.degree() / 2 };
    ensure!(
        stride > 0 && count > 0 && (count - 1).saturating_mul(stride) < reach,
        Shape,
        "{count} terms {stride} apart do not fit the slots. Sum fewer."
    );
    let lazy = |input| Lazy::of(input, inputs[0].limbs());
    let mut whole = inputs[..count / slots].iter().map(lazy);
    let whole = whole.next().map(|first| {
        window(whole.try_fold(first, |sum, next| sum.add(next, params))?, 1, slots, keyring)
    });
    let rest = (!count.is_multiple_of(slots))
        .then(|| window(lazy(&inputs[count / slots]), stride, count % slots, keyring));
    let sum = whole.into_iter().chain(rest).reduce(|a, b| a?.add(b?, params));
    Ok(sum.ok_or_else(|| Error::malformed("a sum has no terms"))??.mod_down(0, params))
}
