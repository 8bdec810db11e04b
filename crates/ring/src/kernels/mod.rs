//! Arithmetic on whole limbs: the safe entry points, which check lengths and pick a kernel.

// Kernel bodies are unsafe throughout, for the one reason that `lanes` gives.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod blocked;
mod choice;
mod conversion;
mod elementwise;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod float;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod packed;
mod passes;
mod portable;
mod products;
mod shoup;
#[cfg(target_arch = "x86_64")]
mod split;
mod strip;
mod transform;

pub use blocked::{Block, Use};
pub(crate) use choice::Kernel;
pub(crate) use conversion::append_excess;
use elementwise::{AddOrSubtract, Combine, Offset, Permute};
pub(crate) use lanes::Constants;
use lanes::Size;
pub use products::Term;
use products::{Products, WeightedSum};
pub use strip::{Strip, StripShape};
pub(crate) use transform::FactorTable;
pub use transform::MIN_TRANSFORM;

use crate::{Automorphism, MAX_PRIME_BITS, Modulus};

/// What a sum of products is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// What the output already holds.
    Output,
    From(&'a [u64]),
}

/// Operands lie in `[0, q)` unless a method says otherwise, and so do results.
impl Modulus {
    fn add_or_subtract<const SUBTRACT: bool>(
        &self,
        out: &mut [u64],
        left: Option<&[u64]>,
        right: &[u64],
    ) {
        let len = out.len();
        assert!(right.len() == len && left.is_none_or(|left| left.len() == len));
        let (out, right) = (out.as_mut_ptr(), right.as_ptr());
        let left = left.map_or(out.cast_const(), <[u64]>::as_ptr);
        unsafe { self.suited(len, 0).dispatch(AddOrSubtract::<SUBTRACT> { out, left, right, len }) }
    }

    pub fn add(&self, out: &mut [u64], left: &[u64], right: &[u64]) {
        self.add_or_subtract::<false>(out, Some(left), right);
    }

    pub fn add_assign(&self, out: &mut [u64], right: &[u64]) {
        self.add_or_subtract::<false>(out, None, right);
    }

    pub fn subtract(&self, out: &mut [u64], left: &[u64], right: &[u64]) {
        self.add_or_subtract::<true>(out, Some(left), right);
    }

    pub fn negate(&self, out: &mut [u64], source: &[u64]) {
        assert_eq!(out.len(), source.len());
        unsafe { self.suited(out.len(), 0).dispatch(Offset::<true> { out, source, constant: 0 }) }
    }

    /// `out = constant + sum of source * weight`, for sources below `bound`, which may exceed `q`.
    /// The weights and the constant are public, and need not be reduced.
    pub fn combine(&self, out: &mut [u64], terms: &[(&[u64], u64)], constant: u64, bound: u64) {
        assert!(terms.iter().all(|(source, _)| source.len() == out.len()));
        let (q, suited) = (self.value(), self.suited(out.len(), bound));
        let constant = constant % q;
        if let [(source, 1)] = *terms
            && bound <= q
        {
            return unsafe { suited.dispatch(Offset::<false> { out, source, constant }) };
        }
        if terms.len() > 2 && constant == 0 && bound <= 1 << MAX_PRIME_BITS {
            return self.weighted_sum(out, terms, bound, false);
        }
        let factor = |&(source, weight)| (source, suited.kernel.factor(weight % q, q));
        let terms: Vec<_> = terms.iter().map(factor).collect();
        let size = Size::below(bound, q);
        unsafe { suited.dispatch(Combine { out, terms: &terms, size, constant }) }
    }

    /// [`Self::combine`] with one reduction, for one term or more and a `bound` of up to 2^60. The
    /// sources may be held as doubles.
    pub(crate) fn weighted_sum(
        &self,
        out: &mut [u64],
        terms: &[(&[u64], u64)],
        bound: u64,
        doubles: bool,
    ) {
        assert!(terms.iter().all(|(source, _)| source.len() == out.len()));
        let suited = self.suited_to_operands(out.len(), bound.saturating_sub(1), 0);
        let terms = Vec::from_iter(terms.iter().map(|term| (term.0, term.1 % self.value())));
        unsafe { suited.dispatch(WeightedSum { out, terms: &terms, doubles }) }
    }

    /// `outs[k] = starts[k] + sum of term.shared * term.others[k]`, with one term or more.
    pub fn sum_products<const K: usize>(
        &self,
        outs: [&mut [u64]; K],
        starts: [Start; K],
        terms: &[Term<K>],
    ) {
        let (len, shared_len) = (outs[0].len(), terms[0].shared.len());
        let stretch = (len / shared_len).ilog2();
        assert_eq!(shared_len << stretch, len);
        assert!(outs.iter().all(|out| out.len() == len));
        assert!(terms.iter().all(|term| {
            term.shared.len() == shared_len && term.others.iter().all(|other| other.len() == len)
        }));
        let outs = outs.map(<[u64]>::as_mut_ptr);
        let starts = std::array::from_fn(|k| match starts[k] {
            Start::Zero => std::ptr::null(),
            Start::Output => outs[k].cast_const(),
            Start::From(values) => values[..len].as_ptr(),
        });
        unsafe { self.suited(len, 0).dispatch(Products { outs, starts, len, terms, stretch }) }
    }

    /// `out = start + shared * other`.
    pub fn multiply(&self, out: &mut [u64], start: Start, shared: &[u64], other: &[u64]) {
        self.sum_products([out], [start], &[Term { shared, others: [other] }]);
    }

    /// `out = automorphism(source) + addend`, on evaluations.
    pub fn permute(
        &self,
        out: &mut [u64],
        source: &[u64],
        automorphism: &Automorphism,
        addend: Option<&[u64]>,
    ) {
        assert_eq!(source.len(), automorphism.indices().len());
        self.permute_block(out, source, 0, automorphism, addend);
    }

    /// [`Self::permute`] for one aligned block of the source, which starts at word `first` and has
    /// a power of two of words. It fills one such block of `out`, from the same one of `addend`.
    pub fn permute_block(
        &self,
        out: &mut [u64],
        block: &[u64],
        first: usize,
        automorphism: &Automorphism,
        addend: Option<&[u64]>,
    ) {
        let (total, len) = (automorphism.indices().len(), block.len());
        assert!(out.len() == total && addend.is_none_or(|addend| addend.len() == total));
        let place = automorphism.destination(first, len);
        let job = Permute {
            out: &mut out[place.clone()],
            source: block.as_ptr().wrapping_sub(first),
            indices: &automorphism.indices()[place.clone()],
            addend: addend.map(|addend| &addend[place]),
        };
        unsafe { self.suited(len, 0).dispatch(job) }
    }
}
