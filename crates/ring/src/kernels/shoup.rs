//! Harvey's butterflies with lazy reduction (arXiv 1205.2926), for every multiplier that works on
//! integers.

use super::lanes::{Butterflies, Factor, Lanes, Multiplier, Pair, Size};

/// Shoup's multiplication by a constant, with a precomputed quotient.
pub(super) trait Shoup: Multiplier {
    /// Lazy products lie in `[0, SLACK * q)`. Either 2 or 4.
    const SLACK: u64;

    unsafe fn one(self) -> Factor<Self::V>;
    /// `x` may be any value that the kernel was chosen for, and at least `[0, 2 * SLACK * q)`.
    unsafe fn multiply_lazy(self, x: Self::V, factor: Factor<Self::V>) -> Self::V;

    #[inline(always)]
    unsafe fn lazy_bound(self) -> Self::V {
        let twice = self.modulus().add(self.modulus());
        if Self::SLACK == 4 { twice.add(twice) } else { twice }
    }

    /// Maps `[0, SLACK * q)` to `[0, q)`.
    #[inline(always)]
    unsafe fn reduce_lazy(self, x: Self::V) -> Self::V {
        let q = self.modulus();
        if Self::SLACK == 4 { x.reduce_once(q.add(q)) } else { x }.reduce_once(q)
    }
}

/// The working form is `[0, 2 * SLACK * q)`, and half of that in an inverse transform. Every step
/// keeps it, tidy or not.
impl<M: Shoup> Butterflies for M {
    #[inline(always)]
    unsafe fn untidy_stages(self) -> u32 {
        u32::MAX
    }

    #[inline(always)]
    unsafe fn derive(self, factor: Factor<M::V>) -> Factor<M::V> {
        factor
    }

    #[inline(always)]
    unsafe fn enter(self, x: M::V) -> M::V {
        x
    }

    #[inline(always)]
    unsafe fn enter_shifted(self, x: M::V, size: Size, residue: M::V) -> M::V {
        if size.small { x } else { self.multiply_lazy(x, self.one()) }.add(residue)
    }

    #[inline(always)]
    unsafe fn add_scaled(self, sum: M::V, x: (M::V, Size), w: Factor<M::V>, _: bool) -> M::V {
        sum.reduce_once(self.lazy_bound()).add(self.multiply_lazy(x.0, w))
    }

    #[inline(always)]
    unsafe fn leave(self, x: M::V) -> M::V {
        self.reduce_lazy(x.reduce_once(self.lazy_bound()))
    }

    #[inline(always)]
    unsafe fn leave_difference(self, reduced: M::V, x: M::V, w: Factor<M::V>) -> M::V {
        let bound = self.lazy_bound();
        self.reduce_lazy(self.multiply_lazy(reduced.add(bound).sub(x.reduce_once(bound)), w))
    }

    #[inline(always)]
    unsafe fn spread(self, (x, y): Pair<M>, w: Factor<M::V>, _: bool) -> Pair<M> {
        let bound = self.lazy_bound();
        let (x, y) = (x.reduce_once(bound), self.multiply_lazy(y, w));
        (x.add(y), x.add(bound).sub(y))
    }

    #[inline(always)]
    unsafe fn merge(self, (x, y): Pair<M>, w: Factor<M::V>, _: bool) -> Pair<M> {
        let bound = self.lazy_bound();
        (x.add(y).reduce_once(bound), self.multiply_lazy(x.add(bound).sub(y), w))
    }

    #[inline(always)]
    unsafe fn merge_last(self, (x, y): Pair<M>, factors: [Factor<M::V>; 2]) -> Pair<M> {
        let (sum, difference) = (x.add(y), x.add(self.lazy_bound()).sub(y));
        (
            self.reduce_lazy(self.multiply_lazy(sum, factors[0])),
            self.reduce_lazy(self.multiply_lazy(difference, factors[1])),
        )
    }
}
