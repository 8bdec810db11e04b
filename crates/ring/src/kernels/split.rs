//! Primes of up to 60 bits, from 32-bit products, for AVX2 and AVX-512 alike.

use super::lanes::{Butterflies, Constants, Factor, HalfProducts, Multiplier};
use super::shoup::Shoup;

/// Sums split their operands at this bit, which leaves four bits for carries.
pub(super) const DIGIT_BITS: u32 = 30;

#[derive(Clone, Copy)]
pub(super) struct Split<V> {
    modulus: V,
    negated: V,
    /// Whether two digits are already below `4 q`.
    large: bool,
    one: Factor<V>,
    radix: Factor<V>,
}

impl<V: HalfProducts> Multiplier for Split<V> {
    type V = V;
    /// Two digits in base 2^30.
    type Operand = [V; 2];
    /// Three digits, with their carries not yet moved. The middle one gains under 2^61 a term.
    type Sum = [V; 3];

    #[inline(always)]
    unsafe fn new(constants: &Constants) -> Self {
        Self {
            modulus: V::splat(constants.modulus),
            negated: V::splat(constants.modulus.wrapping_neg()),
            large: constants.modulus >> (2 * DIGIT_BITS - 2) != 0,
            one: constants.one.splat(),
            radix: constants.radix.splat(),
        }
    }

    #[inline(always)]
    unsafe fn modulus(self) -> V {
        self.modulus
    }

    #[inline(always)]
    unsafe fn operand(self, x: V) -> [V; 2] {
        [x.and(V::splat((1 << DIGIT_BITS) - 1)), x.shift_right(DIGIT_BITS)]
    }

    #[inline(always)]
    unsafe fn empty_sum(self) -> [V; 3] {
        [V::splat(0); 3]
    }

    #[inline(always)]
    unsafe fn add_product(self, sum: [V; 3], a: [V; 2], b: [V; 2]) -> [V; 3] {
        let ([a_low, a_high], [b_low, b_high]) = (a, b);
        [
            sum[0].add(a_low.multiply_halves(b_low)),
            sum[1].add(a_low.multiply_halves(b_high)).add(a_high.multiply_halves(b_low)),
            sum[2].add(a_high.multiply_halves(b_high)),
        ]
    }

    #[inline(always)]
    unsafe fn finish_sum(self, sum: [V; 3]) -> V {
        let mask = V::splat((1 << DIGIT_BITS) - 1);
        let low = sum[0].add(sum[1].and(mask).shift_left(DIGIT_BITS));
        let high = sum[2].add(sum[1].shift_right(DIGIT_BITS));
        let (high, low) = if self.large {
            let mask = V::splat((1 << (2 * DIGIT_BITS)) - 1);
            (high.add(low.shift_right(2 * DIGIT_BITS)), low.and(mask))
        } else {
            (high, self.multiply_lazy(low, self.one))
        };
        self.leave(self.multiply_lazy(high, self.radix).add(low))
    }
}

impl<V: HalfProducts> Shoup for Split<V> {
    const SLACK: u64 = 4;

    #[inline(always)]
    unsafe fn one(self) -> Factor<V> {
        self.one
    }

    /// The quotient leaves out the lowest partial product and its carries, so it falls short by
    /// up to two more than Shoup's.
    #[inline(always)]
    unsafe fn multiply_lazy(self, x: V, factor: Factor<V>) -> V {
        let (x_high, quotient_high) = (x.high_half(), factor.quotient.high_half());
        let estimate = x_high
            .multiply_halves(quotient_high)
            .add(x_high.multiply_halves(factor.quotient).shift_right(32))
            .add(x.multiply_halves(quotient_high).shift_right(32));
        V::sum_wrapping((x, factor.value), (estimate, self.negated))
    }
}
