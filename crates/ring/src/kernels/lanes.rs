//! What an instruction set must offer for the generic kernels to run on it.
//!
//! Every method is unsafe for one reason: the CPU must have that instruction set, and pointers must
//! cover a whole vector. Implementations are `#[inline(always)]`, so that they compile inside the
//! `#[target_feature]` function that dispatches to them; closures would not.

pub(super) trait Lanes: Copy {
    const WIDTH: usize;

    unsafe fn load(from: *const u64) -> Self;
    unsafe fn store(self, to: *mut u64);
    unsafe fn splat(value: u64) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    /// Maps `[0, 2 * bound)` to `[0, bound)`, for `bound` below 2^62.
    unsafe fn reduce_once(self, bound: Self) -> Self;
    /// The integer that each word holds as a double, for one below 2^52.
    unsafe fn to_integer(self) -> Self;
    /// The first `count` words, a power of two, each in the lanes of its block (see `regroup`).
    unsafe fn load_twiddles(from: *const u64, count: usize) -> Self;
    /// Each word in `2^stretch` lanes in a row, for a `stretch` of 1 or 2. It reads no other words.
    /// Up to four lanes, that is how twiddles lie.
    #[inline(always)]
    unsafe fn load_stretched(from: *const u64, stretch: u32) -> Self {
        Self::load_twiddles(from, (Self::WIDTH >> stretch).max(1))
    }
    /// Takes the lower and upper halves of `count` blocks, and gives those of the halves' halves, in
    /// lanes of this type's choosing. Once `count` is the width, it gives the words in order.
    unsafe fn regroup(self, other: Self, count: usize) -> (Self, Self);
    /// Undoes `regroup`.
    unsafe fn ungroup(self, other: Self, count: usize) -> (Self, Self);
    /// `from[indices[i]]`, where the indices all lie in one aligned block of `WIDTH` words.
    unsafe fn gather_block(from: *const u64, indices: *const u32) -> Self;
}

/// Vectors with 32 x 32 -> 64-bit products, from which `split` builds wider ones.
#[cfg(target_arch = "x86_64")]
pub(super) trait HalfProducts: Lanes {
    /// Multiplies the low halves.
    unsafe fn multiply_halves(self, other: Self) -> Self;
    /// `a * b + c * d`, modulo 2^64.
    unsafe fn sum_wrapping(first: (Self, Self), second: (Self, Self)) -> Self;
    /// Moves the high half to where `multiply_halves` reads; the rest is unspecified.
    unsafe fn high_half(self) -> Self;
    unsafe fn shift_right(self, bits: u32) -> Self;
    unsafe fn shift_left(self, bits: u32) -> Self;
    unsafe fn and(self, other: Self) -> Self;
}

/// A constant factor, and the precomputed quotient that makes multiplying by it cheap (Shoup).
#[derive(Clone, Copy, Debug)]
pub(crate) struct Factor<V> {
    pub value: V,
    pub quotient: V,
}

impl Factor<u64> {
    #[inline(always)]
    pub(super) unsafe fn splat<V: Lanes>(self) -> Factor<V> {
        unsafe { Factor { value: V::splat(self.value), quotient: V::splat(self.quotient) } }
    }
}

/// What is known of inputs that are not reduced.
#[derive(Clone, Copy)]
pub(super) struct Size {
    /// Below `3 q`.
    pub small: bool,
    /// Below 2^52.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code))]
    pub narrow: bool,
}

impl Size {
    pub fn below(bound: u64, modulus: u64) -> Self {
        Self { small: bound <= 3 * modulus, narrow: bound <= 1 << 52 }
    }
}

/// What a [`Multiplier`] needs of its modulus.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Constants {
    pub modulus: u64,
    pub one: Factor<u64>,
    /// The weight of the high word of a sum of products.
    pub radix: Factor<u64>,
}

/// Sums of products modulo one `q`.
pub(super) trait Multiplier: Copy {
    type V: Lanes;
    /// A value made ready for several products.
    type Operand: Copy;
    /// A sum of up to [`MAX_TERMS`] products, not yet reduced.
    type Sum: Copy;
    /// Whether a sum is slow to extend, so that loops should keep those of several vectors going.
    const INTERLEAVED: bool = false;
    /// Whether a sum has room for [`MAX_LONG_TERMS`], if [`Self::shorten`] follows them.
    const LONG_SUMS: bool = false;
    /// Whether [`Self::stage`] saves any work.
    const STAGES: bool = false;

    unsafe fn new(constants: &Constants) -> Self;
    unsafe fn modulus(self) -> Self::V;
    /// `x` is below the largest modulus that this multiplier takes: 2^50 or 2^60.
    unsafe fn operand(self, x: Self::V) -> Self::Operand;
    /// As [`Self::operand`], for a value that is held as a double.
    #[inline(always)]
    unsafe fn operand_of_double(self, x: Self::V) -> Self::Operand {
        self.operand(x.to_integer())
    }
    /// The part of [`Self::operand`] that can be done beforehand, and kept in the value's place.
    #[inline(always)]
    unsafe fn stage(self, x: Self::V) -> Self::V {
        x
    }
    /// The rest of it.
    #[inline(always)]
    unsafe fn staged_operand(self, x: Self::V) -> Self::Operand {
        self.operand(x)
    }
    /// One whose sums have room for [`MAX_LONG_TERMS`] products of two values below `q`, if any has.
    #[inline(always)]
    unsafe fn with_long_sums(self) -> Option<Self> {
        if Self::LONG_SUMS { Some(self) } else { None }
    }
    unsafe fn empty_sum(self) -> Self::Sum;
    /// One of the two is below `q`.
    unsafe fn add_product(self, sum: Self::Sum, a: Self::Operand, b: Self::Operand) -> Self::Sum;
    /// A congruent sum that [`Self::finish_sum`] takes.
    #[inline(always)]
    unsafe fn shorten(self, sum: Self::Sum) -> Self::Sum {
        sum
    }
    /// Returns a value in `[0, q)`.
    unsafe fn finish_sum(self, sum: Self::Sum) -> Self::V;

    /// A sum of one product, of two values below `q`.
    #[inline(always)]
    unsafe fn multiply(self, a: Self::Operand, b: Self::Operand) -> Self::V {
        self.finish_sum(self.add_product(self.empty_sum(), a, b))
    }
}

pub(super) const MAX_TERMS: usize = 8;
pub(super) const MAX_LONG_TERMS: usize = 128;

/// Products with constants, on values in a working form that is the multiplier's own.
///
/// Reduction is lazy: values may grow until a step is told to `tidy`, that is, to reduce them. A
/// forward NTT tidies as often as [`Self::untidy_stages`] asks. An inverse NTT tidies each value
/// that has been a sum in two stages running.
pub(super) trait Butterflies: Multiplier {
    /// How many forward stages may run from reduced values, or from the start of a tidy stage.
    unsafe fn untidy_stages(self) -> u32;
    /// The same factor, with its quotient computed if that is cheaper than loading it. Only for the
    /// last three forward stages and the first three inverse ones.
    unsafe fn derive(self, factor: Factor<Self::V>) -> Factor<Self::V>;
    /// From `[0, q)` to the working form.
    unsafe fn enter(self, x: Self::V) -> Self::V;
    /// `x + residue` in the working form, for a tidy stage. `x` is any value that the kernel was
    /// chosen for, and `residue` has entered.
    unsafe fn enter_shifted(self, x: Self::V, size: Size, residue: Self::V) -> Self::V;
    /// `sum + x w`, for such an `x`. Two untidy steps may follow [`Self::enter`].
    unsafe fn add_scaled(
        self,
        sum: Self::V,
        x: (Self::V, Size),
        w: Factor<Self::V>,
        tidy: bool,
    ) -> Self::V;
    /// From the working form to `[0, q)`.
    unsafe fn leave(self, x: Self::V) -> Self::V;
    /// `(reduced - x) w`, in `[0, q)`.
    unsafe fn leave_difference(self, reduced: Self::V, x: Self::V, w: Factor<Self::V>) -> Self::V;
    /// The Cooley-Tukey butterfly: `x + y w` and `x - y w`.
    unsafe fn spread(self, pair: Pair<Self>, w: Factor<Self::V>, tidy: bool) -> Pair<Self>;
    /// The Gentleman-Sande butterfly: `x + y` and `(x - y) w`.
    unsafe fn merge(self, pair: Pair<Self>, w: Factor<Self::V>, tidy: bool) -> Pair<Self>;
    /// The last inverse stage, which also scales the sum, and leaves the working form.
    unsafe fn merge_last(self, pair: Pair<Self>, factors: [Factor<Self::V>; 2]) -> Pair<Self>;
}

pub(super) type Pair<M> = (<M as Multiplier>::V, <M as Multiplier>::V);

/// A loop that is written once and compiled for each [`Multiplier`].
pub(super) trait Job {
    unsafe fn run<M: Butterflies>(self, multiplier: M);
}
