//! Exact modular arithmetic in doubles, for moduli below 2^50, on any vectors that have FMA.
//!
//! Doubles hold every integer within 2^53, which is at least `8 q`.

use super::lanes::{Butterflies, Constants, Factor, Lanes, Multiplier, Pair, Size};

/// Vectors whose words can be read as doubles.
pub(super) trait Doubles: Lanes {
    unsafe fn plus(self, other: Self) -> Self;
    unsafe fn minus(self, other: Self) -> Self;
    unsafe fn times(self, other: Self) -> Self;
    /// `self + a * b`, rounded once.
    unsafe fn plus_product(self, a: Self, b: Self) -> Self;
    /// `self - a * b`, rounded once.
    unsafe fn minus_product(self, a: Self, b: Self) -> Self;
    /// The nearest whole number.
    unsafe fn round(self) -> Self;
    /// For an integer below 2^52.
    unsafe fn to_double(self) -> Self;
    /// Two doubles that add up to any integer: its high half, in place, and its low half.
    unsafe fn to_doubles(self) -> (Self, Self);
    /// The integer in `[0, q)` for a double in `(-q, q)` that is not -0. `q` is a double too.
    unsafe fn to_residue(self, q: Self) -> Self;

    #[inline(always)]
    unsafe fn constant(value: f64) -> Self {
        Self::splat(value.to_bits())
    }
}

/// Where the high part of a sum starts. Eight products keep it below twice this, so it stays on
/// one grid, of multiples of 2^51, and the difference of two of its values is exact.
const SUM_OFFSET: f64 = (1u128 << 103) as f64;
/// The same for 128 products modulo a number of so many bits. The grid is then 2^47, so that what
/// their roundings take still adds up to no more than 2^53.
const LONG_SUM_OFFSET: f64 = (1u128 << 99) as f64;
const LONG_SUM_BITS: u32 = 46;

/// Its factors hold the bits of two doubles: the value, within `q / 2` of zero, and that over `q`.
#[derive(Clone, Copy)]
pub(super) struct Float<V> {
    modulus: V,
    double: V,
    reciprocal: V,
    tight: bool,
    is_small: bool,
    sum_offset: f64,
}

impl<V: Doubles> Float<V> {
    /// Exact, since FMA recovers what rounding took from the product. For `|x| = a * 2^50` it is
    /// within `(0.5 + 0.094 a) q` of zero, or `(0.5 + 0.157 a) q` with a derived quotient, and
    /// never -0.
    #[inline(always)]
    unsafe fn product(self, x: V, factor: Factor<V>) -> V {
        let (quotient, high) = (x.times(factor.quotient).round(), x.times(factor.value));
        high.minus_product(quotient, self.double).minus(high.minus_product(x, factor.value))
    }

    /// Within `q / 2 + |x| / 2^52` of zero, and never -0.
    #[inline(always)]
    unsafe fn centred(self, x: V) -> V {
        x.minus_product(x.times(self.reciprocal).round(), self.double)
    }

    /// Any integer, as a double within 2^52 that is congruent to it.
    #[inline(always)]
    unsafe fn admit(self, x: V, size: Size) -> V {
        if size.narrow {
            return x.to_double();
        }
        let (high, low) = x.to_doubles();
        self.centred(high).plus(low)
    }
}

impl<V: Doubles> Multiplier for Float<V> {
    type V = V;
    type Operand = V;
    /// The sum rounded to the grid of [`SUM_OFFSET`], and what the roundings took: up to 2^50 each.
    type Sum = [V; 2];
    const INTERLEAVED: bool = true;
    const STAGES: bool = true;

    #[inline(always)]
    unsafe fn new(constants: &Constants) -> Self {
        let q = constants.modulus;
        Self {
            modulus: V::splat(q),
            double: V::constant(q as f64),
            reciprocal: V::constant(1.0 / q as f64),
            // Below this, twenty untidy stages stay within `16 q`.
            tight: q >= 1 << 48,
            is_small: q < 1 << LONG_SUM_BITS,
            sum_offset: SUM_OFFSET,
        }
    }

    #[inline(always)]
    unsafe fn modulus(self) -> V {
        self.modulus
    }

    #[inline(always)]
    unsafe fn operand(self, x: V) -> V {
        x.to_double()
    }

    #[inline(always)]
    unsafe fn operand_of_double(self, x: V) -> V {
        x
    }

    #[inline(always)]
    unsafe fn stage(self, x: V) -> V {
        x.to_double()
    }

    #[inline(always)]
    unsafe fn staged_operand(self, x: V) -> V {
        x
    }

    #[inline(always)]
    unsafe fn with_long_sums(self) -> Option<Self> {
        if self.is_small { Some(Self { sum_offset: LONG_SUM_OFFSET, ..self }) } else { None }
    }

    #[inline(always)]
    unsafe fn empty_sum(self) -> [V; 2] {
        // Adding to -0 changes nothing, which lets the compiler leave the first addition out.
        [V::constant(self.sum_offset), V::constant(-0.0)]
    }

    #[inline(always)]
    unsafe fn add_product(self, [high, low]: [V; 2], a: V, b: V) -> [V; 2] {
        let next = high.plus_product(a, b);
        [next, low.plus(high.minus(next).plus_product(a, b))]
    }

    #[inline(always)]
    unsafe fn finish_sum(self, [high, low]: [V; 2]) -> V {
        let high = self.centred(high.minus(V::constant(self.sum_offset)));
        // The two may add up to more than a double holds, which is close enough for a quotient.
        let quotient = high.plus(low).times(self.reciprocal).round();
        low.minus_product(quotient, self.double).plus(high).to_residue(self.double)
    }

    /// Three roundings leave the quotient within 1/2 + 3/8.
    #[inline(always)]
    unsafe fn multiply(self, a: V, b: V) -> V {
        let factor = Factor { value: a, quotient: a.times(self.reciprocal) };
        self.product(b, factor).to_residue(self.double)
    }
}

/// The working form is signed doubles within 2^53. In units of 2^50, at the largest modulus:
///
/// A tidy forward stage leaves 1.75, and each other adds a product; after seven in all, the last
/// three with derived quotients, that makes 7.9. An inverse pass takes 2, doubles it twice, and
/// leaves tidied sums, products, and sums of two products, which are within 1.76.
/// The last inverse products take up to 7.04. Their quotients are below 2^52, so rounding those adds
/// at most a quarter, and they stay within `0.97 q`.
impl<V: Doubles> Butterflies for Float<V> {
    #[inline(always)]
    unsafe fn untidy_stages(self) -> u32 {
        if self.tight { 7 } else { u32::MAX }
    }

    #[inline(always)]
    unsafe fn derive(self, factor: Factor<V>) -> Factor<V> {
        Factor { value: factor.value, quotient: factor.value.times(self.reciprocal) }
    }

    #[inline(always)]
    unsafe fn enter(self, x: V) -> V {
        x.to_double()
    }

    #[inline(always)]
    unsafe fn enter_shifted(self, x: V, size: Size, residue: V) -> V {
        self.admit(x, size).plus(residue)
    }

    #[inline(always)]
    unsafe fn add_scaled(self, sum: V, (x, size): (V, Size), w: Factor<V>, tidy: bool) -> V {
        if tidy { self.centred(sum) } else { sum }.plus(self.product(self.admit(x, size), w))
    }

    #[inline(always)]
    unsafe fn leave(self, x: V) -> V {
        self.centred(x).to_residue(self.double)
    }

    #[inline(always)]
    unsafe fn leave_difference(self, reduced: V, x: V, w: Factor<V>) -> V {
        self.product(reduced.to_double().minus(self.centred(x)), w).to_residue(self.double)
    }

    #[inline(always)]
    unsafe fn spread(self, (x, y): Pair<Self>, w: Factor<V>, tidy: bool) -> Pair<Self> {
        let (x, y) = (if tidy { self.centred(x) } else { x }, self.product(y, w));
        (x.plus(y), x.minus(y))
    }

    #[inline(always)]
    unsafe fn merge(self, (x, y): Pair<Self>, w: Factor<V>, tidy: bool) -> Pair<Self> {
        (if tidy { self.centred(x.plus(y)) } else { x.plus(y) }, self.product(x.minus(y), w))
    }

    #[inline(always)]
    unsafe fn merge_last(self, (x, y): Pair<Self>, factors: [Factor<V>; 2]) -> Pair<Self> {
        (
            self.product(x.plus(y), factors[0]).to_residue(self.double),
            self.product(x.minus(y), factors[1]).to_residue(self.double),
        )
    }
}
