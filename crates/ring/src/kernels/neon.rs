//! NEON: vectors of two lanes, for primes below 2^50. Wider ones do better on the scalar
//! multiplier, which has the 64-bit products that NEON lacks.

use std::arch::aarch64::*;

use super::float::{Doubles, Float};
use super::lanes::{Constants, Job, Lanes, Multiplier};

pub(super) unsafe fn run_float(job: impl Job, constants: &Constants) {
    job.run(Float::<uint64x2_t>::new(constants))
}

/// Applies an instruction for doubles to vectors of words.
macro_rules! on_doubles {
    ($instruction:expr, $($operand:expr),+) => {
        vreinterpretq_u64_f64($instruction($(vreinterpretq_f64_u64($operand)),+))
    };
}

impl Lanes for uint64x2_t {
    const WIDTH: usize = 2;

    #[inline(always)]
    unsafe fn load(from: *const u64) -> Self {
        vld1q_u64(from)
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut u64) {
        vst1q_u64(to, self)
    }
    #[inline(always)]
    unsafe fn splat(value: u64) -> Self {
        vdupq_n_u64(value)
    }
    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        vaddq_u64(self, other)
    }
    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        vsubq_u64(self, other)
    }
    #[inline(always)]
    unsafe fn reduce_once(self, bound: Self) -> Self {
        self.sub(vandq_u64(bound, vcgeq_u64(self, bound)))
    }
    #[inline(always)]
    unsafe fn to_integer(self) -> Self {
        vcvtq_u64_f64(vreinterpretq_f64_u64(self))
    }
    #[inline(always)]
    unsafe fn load_twiddles(from: *const u64, count: usize) -> Self {
        if count == 1 { vld1q_dup_u64(from) } else { Self::load(from) }
    }
    #[inline(always)]
    unsafe fn regroup(self, other: Self, _count: usize) -> (Self, Self) {
        (vzip1q_u64(self, other), vzip2q_u64(self, other))
    }
    #[inline(always)]
    unsafe fn ungroup(self, other: Self, count: usize) -> (Self, Self) {
        self.regroup(other, count)
    }
    #[inline(always)]
    unsafe fn gather_block(from: *const u64, indices: *const u32) -> Self {
        let first = *indices as usize;
        vcombine_u64(vld1_u64(from.wrapping_add(first)), vld1_u64(from.wrapping_add(first ^ 1)))
    }
}

impl Doubles for uint64x2_t {
    #[inline(always)]
    unsafe fn plus(self, other: Self) -> Self {
        on_doubles!(vaddq_f64, self, other)
    }
    #[inline(always)]
    unsafe fn minus(self, other: Self) -> Self {
        on_doubles!(vsubq_f64, self, other)
    }
    #[inline(always)]
    unsafe fn times(self, other: Self) -> Self {
        on_doubles!(vmulq_f64, self, other)
    }
    #[inline(always)]
    unsafe fn plus_product(self, a: Self, b: Self) -> Self {
        on_doubles!(vfmaq_f64, self, a, b)
    }
    #[inline(always)]
    unsafe fn minus_product(self, a: Self, b: Self) -> Self {
        on_doubles!(vfmsq_f64, self, a, b)
    }
    #[inline(always)]
    unsafe fn round(self) -> Self {
        on_doubles!(vrndnq_f64, self)
    }
    #[inline(always)]
    unsafe fn to_double(self) -> Self {
        vreinterpretq_u64_f64(vcvtq_f64_u64(self))
    }
    #[inline(always)]
    unsafe fn to_doubles(self) -> (Self, Self) {
        let low = vandq_u64(self, Self::splat(u32::MAX.into()));
        (self.sub(low).to_double(), low.to_double())
    }
    #[inline(always)]
    unsafe fn to_residue(self, q: Self) -> Self {
        self.plus(vandq_u64(q, vcltzq_f64(vreinterpretq_f64_u64(self)))).to_integer()
    }
}
