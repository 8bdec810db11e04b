//! NEON, two vectors at a time: its 32 registers hold as much that way as AVX2's 16.

use std::arch::aarch64::*;

use super::lanes::Lanes;

#[derive(Clone, Copy)]
pub(super) struct Neon(float64x2_t, float64x2_t);

impl Lanes for Neon {
    const WIDTH: usize = 4;

    #[inline(always)]
    unsafe fn load(from: *const f64) -> Self {
        Self(vld1q_f64(from), vld1q_f64(from.add(2)))
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut f64) {
        vst1q_f64(to, self.0);
        vst1q_f64(to.add(2), self.1);
    }
    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        Self(vdupq_n_f64(value), vdupq_n_f64(value))
    }
    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(vaddq_f64(self.0, other.0), vaddq_f64(self.1, other.1))
    }
    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        Self(vsubq_f64(self.0, other.0), vsubq_f64(self.1, other.1))
    }
    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        Self(vmulq_f64(self.0, other.0), vmulq_f64(self.1, other.1))
    }
    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(vfmaq_f64(term.0, self.0, factor.0), vfmaq_f64(term.1, self.1, factor.1))
    }
    #[inline(always)]
    unsafe fn mul_sub(self, factor: Self, term: Self) -> Self {
        self.mul_add(factor, Self(vnegq_f64(term.0), vnegq_f64(term.1)))
    }
    #[inline(always)]
    unsafe fn neg_mul_add(self, factor: Self, term: Self) -> Self {
        Self(vfmsq_f64(term.0, self.0, factor.0), vfmsq_f64(term.1, self.1, factor.1))
    }
    #[inline(always)]
    unsafe fn transpose(rows: &mut [Self; 8]) {
        let [a, b, c, d, ..] = *rows;
        rows[0] = Self(vzip1q_f64(a.0, b.0), vzip1q_f64(c.0, d.0));
        rows[1] = Self(vzip2q_f64(a.0, b.0), vzip2q_f64(c.0, d.0));
        rows[2] = Self(vzip1q_f64(a.1, b.1), vzip1q_f64(c.1, d.1));
        rows[3] = Self(vzip2q_f64(a.1, b.1), vzip2q_f64(c.1, d.1));
    }
    #[inline(always)]
    unsafe fn prefetch(address: *const u8) {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
}
