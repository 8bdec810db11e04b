//! The first step of a base conversion, which all target primes share: the multiple of `Q` to
//! subtract.

use super::lanes::{Butterflies, Job, Lanes};
use crate::{Limb, Prime};

const FRACTION_BITS: u32 = 56;
/// Words that are finished together, in the first-level cache.
const RUN: usize = 256;

/// `(part >> down << up) * weight` is `part / q` in fixed point, from two factors of 32 bits.
struct Fraction<'a> {
    part: &'a mut [u64],
    down: u32,
    up: u32,
    weight: u32,
}

/// The compiler vectorises the loops on plain words.
struct Excess<'a> {
    out: &'a mut [u64],
    fractions: Vec<Fraction<'a>>,
    /// Whether the parts and the output then enter the multiplier's working form.
    enter: bool,
}

impl Job for Excess<'_> {
    #[inline(always)]
    unsafe fn run<M: Butterflies>(mut self, m: M) {
        for (index, sums) in self.out.chunks_mut(RUN).enumerate() {
            sums.fill(1 << (FRACTION_BITS - 1));
            for &mut Fraction { ref mut part, down, up, weight } in &mut self.fractions {
                let part = &mut part[index * RUN..][..sums.len()];
                for (sum, &y) in sums.iter_mut().zip(&*part) {
                    *sum += u64::from((y >> down << up) as u32) * u64::from(weight);
                }
                enter(if self.enter { part } else { &mut [] }, m);
            }
            for sum in &mut *sums {
                *sum >>= FRACTION_BITS;
            }
            enter(if self.enter { sums } else { &mut [] }, m);
        }
    }
}

#[inline(always)]
unsafe fn enter<M: Butterflies>(words: &mut [u64], m: M) {
    for vector in words.chunks_exact_mut(M::V::WIDTH) {
        m.enter(M::V::load(vector.as_ptr())).store(vector.as_mut_ptr());
    }
}

/// Appends the integer nearest `sum of part / prime`, from the top 28 bits of each. If every prime
/// computes in doubles, all are left as doubles, and this returns true.
pub(crate) fn append_excess(parts: &mut Vec<Limb>, basis: &[Prime]) -> bool {
    let mut out = Limb::scratch(parts[0].len());
    let suited = |q: &Prime| q.suited(parts[0].len(), 0);
    let (first, doubles) = (suited(&basis[0]), basis.iter().all(|q| suited(q).kernel.is_float()));
    let fractions = parts.iter_mut().zip(basis).map(|(part, q)| {
        let (up, down) = (28u32.saturating_sub(q.bits()), q.bits().saturating_sub(28));
        let weight = ((1u128 << (FRACTION_BITS + down - up)) / u128::from(q.value())) as u32;
        Fraction { part, down, up, weight }
    });
    unsafe {
        first.dispatch(Excess { out: &mut out, fractions: fractions.collect(), enter: doubles })
    };
    parts.push(out);
    doubles
}
