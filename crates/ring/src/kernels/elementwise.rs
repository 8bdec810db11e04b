//! Loops over whole limbs. Lengths are multiples of the vector width, and results lie in `[0, q)`.

use super::lanes::{Butterflies, Factor, Job, Lanes, Size};

/// `out = left + right`, or `left - right`. `out` may be `left`.
pub(super) struct AddOrSubtract<const SUBTRACT: bool> {
    pub out: *mut u64,
    pub left: *const u64,
    pub right: *const u64,
    pub len: usize,
}

impl<const SUBTRACT: bool> Job for AddOrSubtract<SUBTRACT> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, multiplier: M) {
        let q = multiplier.modulus();
        for at in (0..self.len).step_by(M::V::WIDTH) {
            let right = M::V::load(self.right.add(at));
            let right = if SUBTRACT { q.sub(right) } else { right };
            M::V::load(self.left.add(at)).add(right).reduce_once(q).store(self.out.add(at));
        }
    }
}

/// `out = constant + source`, or `constant - source`, for a `source` in `[0, q)`.
pub(super) struct Offset<'a, const SUBTRACT: bool> {
    pub out: &'a mut [u64],
    pub source: &'a [u64],
    pub constant: u64,
}

impl<const SUBTRACT: bool> Job for Offset<'_, SUBTRACT> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, multiplier: M) {
        let (q, constant) = (multiplier.modulus(), M::V::splat(self.constant));
        for at in (0..self.out.len()).step_by(M::V::WIDTH) {
            let value = M::V::load(self.source.as_ptr().add(at));
            let value = if SUBTRACT { q.sub(value) } else { value };
            value.add(constant).reduce_once(q).store(self.out.as_mut_ptr().add(at));
        }
    }
}

/// `out = constant + sum of source * factor`.
pub(super) struct Combine<'a> {
    pub out: &'a mut [u64],
    pub terms: &'a [(&'a [u64], Factor<u64>)],
    pub size: Size,
    pub constant: u64,
}

impl Combine<'_> {
    #[inline(always)]
    unsafe fn over<M: Butterflies>(self, terms: &[(&[u64], Factor<u64>)], tidy: bool, m: M) {
        let (constant, out) = (m.enter(M::V::splat(self.constant)), self.out);
        for at in (0..out.len()).step_by(M::V::WIDTH) {
            let mut sum = constant;
            for (source, factor) in terms {
                let value = (M::V::load(source.as_ptr().add(at)), self.size);
                sum = m.add_scaled(sum, value, factor.splat(), tidy);
            }
            m.leave(sum).store(out.as_mut_ptr().add(at));
        }
    }
}

impl Job for Combine<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, multiplier: M) {
        // The common counts are spelt out so that their factors stay in registers.
        let terms = self.terms;
        match *terms {
            [a] => self.over(&[a], false, multiplier),
            [a, b] => self.over(&[a, b], false, multiplier),
            _ => self.over(terms, true, multiplier),
        }
    }
}

/// `out[i] = source[indices[i]]`, plus `addend[i]` if there is one. Only the words that the indices
/// name need exist.
pub(super) struct Permute<'a> {
    pub out: &'a mut [u64],
    pub source: *const u64,
    pub indices: &'a [u32],
    pub addend: Option<&'a [u64]>,
}

impl Job for Permute<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(self, multiplier: M) {
        for at in (0..self.out.len()).step_by(M::V::WIDTH) {
            let mut value = M::V::gather_block(self.source, self.indices.as_ptr().add(at));
            if let Some(addend) = self.addend {
                value = value
                    .add(M::V::load(addend.as_ptr().add(at)))
                    .reduce_once(multiplier.modulus());
            }
            value.store(self.out.as_mut_ptr().add(at));
        }
    }
}
