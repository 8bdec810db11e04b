//! The portable kernel: one word at a time, on any CPU.

use super::lanes::{Butterflies, Constants, Factor, Lanes, Multiplier};
use super::shoup::Shoup;

impl Lanes for u64 {
    const WIDTH: usize = 1;

    #[inline(always)]
    unsafe fn load(from: *const u64) -> Self {
        *from
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut u64) {
        *to = self
    }
    #[inline(always)]
    unsafe fn splat(value: u64) -> Self {
        value
    }
    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }
    #[inline(always)]
    unsafe fn reduce_once(self, bound: Self) -> Self {
        std::hint::select_unpredictable(self < bound, self, self.wrapping_sub(bound))
    }
    #[inline(always)]
    unsafe fn to_integer(self) -> Self {
        f64::from_bits(self) as u64
    }
    #[inline(always)]
    unsafe fn load_twiddles(from: *const u64, _count: usize) -> Self {
        *from
    }
    #[inline(always)]
    unsafe fn regroup(self, other: Self, _count: usize) -> (Self, Self) {
        (self, other)
    }
    #[inline(always)]
    unsafe fn ungroup(self, other: Self, _count: usize) -> (Self, Self) {
        (self, other)
    }
    #[inline(always)]
    unsafe fn gather_block(from: *const u64, indices: *const u32) -> Self {
        *from.wrapping_add(*indices as usize)
    }
}

#[inline(always)]
fn wide_product(a: u64, b: u64) -> u128 {
    if !cfg!(target_family = "wasm") {
        return u128::from(a) * u128::from(b);
    }
    // WebAssembly has no such instruction. The compiler would call a function for it, and for the
    // schoolbook's sum of halves too, which it recognises. So the carry is read off the low word:
    // the middle column lacks only the top half of `a0 * b0`, which is below 2^32.
    const HALF: u64 = 0xffff_ffff;
    let (a1, a0, b1, b0) = (a >> 32, a & HALF, b >> 32, b & HALF);
    let (left, right, low) = (a1 * b0, a0 * b1, a.wrapping_mul(b));
    let carry = ((left & HALF) + (right & HALF) + HALF - (low >> 32)) >> 32;
    u128::from(a1 * b1 + (left >> 32) + (right >> 32) + carry) << 64 | u128::from(low)
}

#[derive(Clone, Copy)]
pub(super) struct Portable(Constants);

impl Multiplier for Portable {
    type V = u64;
    type Operand = u64;
    /// It gains under 2^120 a term.
    type Sum = u128;
    const LONG_SUMS: bool = true;

    #[inline(always)]
    unsafe fn new(constants: &Constants) -> Self {
        Self(*constants)
    }
    #[inline(always)]
    unsafe fn modulus(self) -> u64 {
        self.0.modulus
    }
    #[inline(always)]
    unsafe fn operand(self, x: u64) -> u64 {
        x
    }
    #[inline(always)]
    unsafe fn empty_sum(self) -> u128 {
        0
    }
    #[inline(always)]
    unsafe fn add_product(self, sum: u128, a: u64, b: u64) -> u128 {
        sum + wide_product(a, b)
    }
    #[inline(always)]
    unsafe fn finish_sum(self, sum: u128) -> u64 {
        let high = self.multiply_lazy((sum >> 64) as u64, self.0.radix);
        self.leave(high + self.multiply_lazy(sum as u64, self.0.one))
    }
}

impl Shoup for Portable {
    const SLACK: u64 = 2;

    #[inline(always)]
    unsafe fn one(self) -> Factor<u64> {
        self.0.one
    }

    #[inline(always)]
    unsafe fn multiply_lazy(self, x: u64, factor: Factor<u64>) -> u64 {
        let estimate = (wide_product(x, factor.quotient) >> 64) as u64;
        x.wrapping_mul(factor.value).wrapping_sub(estimate.wrapping_mul(self.0.modulus))
    }
}
