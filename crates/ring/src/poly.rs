//! Polynomials in RNS, whose type says whether they hold coefficients or evaluations.

use std::marker::PhantomData;

use tenfold_base::{random::Seed, threads};
use zeroize::{Zeroize, Zeroizing};

use crate::{Limb, MIN_TRANSFORM, Prime};

#[derive(Clone, PartialEq)]
pub enum Coefficients {}
/// NTT form, in which products are pointwise.
#[derive(Clone, PartialEq)]
pub enum Evaluations {}

/// A polynomial as one limb for each prime of a basis, which the caller supplies.
///
/// An operation reads as many limbs as its basis has primes, so a shorter basis lowers the modulus
/// with no copy.
#[derive(Clone, PartialEq)]
pub struct Poly<Form = Evaluations> {
    limbs: Vec<Limb>,
    form: PhantomData<fn() -> Form>,
}

impl<Form> Poly<Form> {
    pub fn new(limbs: Vec<Limb>) -> Self {
        Self { limbs, form: PhantomData }
    }

    /// `fill(index, prime, limb)` writes each limb, on as many threads as there are.
    pub fn build(
        basis: &[Prime],
        len: usize,
        fill: impl Fn(usize, &Prime, &mut [u64]) + Sync,
    ) -> Self {
        Self::new(threads::map(basis.len(), |i| Limb::with(len, |out| fill(i, &basis[i], out))))
    }

    /// `K` polynomials, from one row of limbs for each prime.
    pub fn from_rows<const K: usize>(rows: Vec<[Limb; K]>) -> [Self; K] {
        let mut polys = [(); K].map(|()| Self::new(Vec::with_capacity(rows.len())));
        for row in rows {
            polys.iter_mut().zip(row).for_each(|(poly, limb)| poly.limbs.push(limb));
        }
        polys
    }

    pub fn limbs(&self) -> &[Limb] {
        &self.limbs
    }

    pub fn into_limbs(self) -> Vec<Limb> {
        self.limbs
    }

    /// The length of each limb.
    pub fn width(&self) -> usize {
        self.limbs.first().map_or(0, |limb| limb.len())
    }

    pub fn prefix(&self, limbs: usize) -> Self {
        Self::new(self.limbs[..limbs].to_vec())
    }

    pub fn add(&self, other: &Self, basis: &[Prime]) -> Self {
        Self::build(basis, self.width(), |i, q, out| q.add(out, &self[i], &other[i]))
    }

    pub fn add_assign(&mut self, other: &Self, basis: &[Prime]) {
        self.limbs.truncate(basis.len());
        for ((limb, other), q) in self.limbs.iter_mut().zip(&other.limbs[..basis.len()]).zip(basis)
        {
            q.add_assign(limb, other);
        }
    }

    pub fn subtract(&self, other: &Self, basis: &[Prime]) -> Self {
        Self::build(basis, self.width(), |i, q, out| q.subtract(out, &self[i], &other[i]))
    }

    pub fn negate(&self, basis: &[Prime]) -> Self {
        Self::build(basis, self.width(), |i, q, out| q.negate(out, &self[i]))
    }

    /// Multiplies by the integer whose residues `factor` gives.
    pub fn scale(&self, basis: &[Prime], factor: impl Fn(usize, &Prime) -> u64 + Sync) -> Self {
        Self::build(basis, self.width(), |i, q, out| {
            q.combine(out, &[(&self[i], factor(i, q))], 0, q.value())
        })
    }
}

impl Poly<Coefficients> {
    /// `bound` is at least each magnitude, and below 2^62. Time depends on it but not on the values.
    pub fn from_signed(values: &[i64], bound: u64, basis: &[Prime]) -> Self {
        let shifted =
            Zeroizing::new(Limb::collect(values.iter().map(|&v| bound.wrapping_add_signed(v))));
        Self::build(basis, values.len(), |_, q, out| {
            q.combine(out, &[(&shifted, 1)], q.negative(bound), 2 * bound + 1);
        })
    }

    /// The `len` coefficients of the powers of `X^(width / len)`.
    pub fn subring(&self, len: usize) -> Self {
        let pick = |limb: &Limb| Limb::collect(limb.iter().step_by(limb.len() / len).copied());
        Self::new(self.limbs.iter().map(pick).collect())
    }

    /// Undoes [`Self::subring`], with zeros between the coefficients.
    pub fn spread(self, len: usize) -> Self {
        let spread = |limb: Limb| {
            let mut out = Limb::zero(len);
            out.iter_mut()
                .step_by(len / limb.len())
                .zip(limb.iter())
                .for_each(|(to, from)| *to = *from);
            out
        };
        if self.width() == len {
            self
        } else {
            Self::new(self.limbs.into_iter().map(spread).collect())
        }
    }

    /// The NTT of a plaintext that lies in a subring. Its evaluations repeat, so the result is
    /// *short*: it holds each value once, down to the least length that the kernels take.
    pub fn evaluate_short(self, basis: &[Prime]) -> Poly {
        let len = Poly::stored_width(self.width());
        self.spread(len).evaluate(basis)
    }

    /// The first half of [`Self::evaluate_short`], for a polynomial with real slots.
    pub fn evaluate_half(self, basis: &[Prime]) -> Poly {
        let len = 2 * Poly::stored_width(self.width() / 2);
        let spread = self.spread(len);
        Poly::new(threads::map(basis.len(), |i| basis[i].evaluate_half(&spread[i])))
    }

    /// Transforms in place, so a secret leaves no copy behind.
    pub fn evaluate(self, basis: &[Prime]) -> Poly {
        self.transform(basis, Prime::evaluate)
    }
}

impl<Form> Poly<Form> {
    fn transform<Other>(mut self, basis: &[Prime], apply: fn(&Prime, &mut [u64])) -> Poly<Other> {
        self.limbs.truncate(basis.len());
        threads::for_each(&mut self.limbs, |i, limb| apply(&basis[i], limb));
        Poly::new(self.limbs)
    }
}

impl Poly<Evaluations> {
    /// The length of what [`Poly::evaluate_short`] makes of `len` coefficients.
    pub fn stored_width(len: usize) -> usize {
        len.max(MIN_TRANSFORM)
    }

    pub fn uniform(seed: &Seed, basis: &[Prime]) -> Self {
        Self::build(basis, basis[0].degree(), |_, q, out| seed.expand(q.value(), out))
    }

    pub fn interpolate(self, basis: &[Prime]) -> Poly<Coefficients> {
        self.transform(basis, Prime::interpolate)
    }

    /// `self + X^(N/2) other`. In CKKS that factor is `i` in even slots, and `-i` in odd ones.
    pub fn add_imaginary(&self, other: &Self, basis: &[Prime]) -> Self {
        let half = self.width() / 2;
        Self::build(basis, self.width(), |i, q, out| {
            let units = [q.imaginary_unit(), q.negative(q.imaginary_unit())];
            for (side, out) in out.chunks_mut(half).enumerate() {
                let [own, other] = [self, other].map(|poly| &poly[i][side * half..][..half]);
                q.combine(out, &[(own, 1), (other, units[side])], 0, q.value());
            }
        })
    }

    /// Writes out the repeats of a short polynomial (see [`Prime`]) to `len` values a limb.
    pub fn stretch(&self, len: usize) -> Self {
        #[inline(always)]
        fn repeat(out: &mut [u64], values: &[u64], times: usize) {
            out.chunks_exact_mut(times).zip(values).for_each(|(run, &value)| run.fill(value));
        }
        let stretch = |limb: &Limb| {
            // Short runs are several times faster when the compiler knows their length.
            Limb::with(len, |out| match len / limb.len() {
                2 => repeat(out, limb, 2),
                4 => repeat(out, limb, 4),
                times => repeat(out, limb, times),
            })
        };
        Self::new(self.limbs.iter().map(stretch).collect())
    }
}

impl<Form> std::ops::Index<usize> for Poly<Form> {
    type Output = [u64];

    fn index(&self, limb: usize) -> &[u64] {
        &self.limbs[limb]
    }
}

impl<Form> Zeroize for Poly<Form> {
    fn zeroize(&mut self) {
        self.limbs.iter_mut().for_each(Zeroize::zeroize);
    }
}
