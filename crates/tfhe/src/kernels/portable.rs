//! Plain arrays, which the compiler vectorises as far as its target allows. Products are not fused:
//! without an instruction for it, that is a slow library call.

use std::array::from_fn;

use super::lanes::Lanes;

impl<const W: usize> Lanes for [f64; W] {
    const WIDTH: usize = W;

    #[inline(always)]
    unsafe fn load(from: *const f64) -> Self {
        from.cast::<Self>().read()
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut f64) {
        to.cast::<Self>().write(self);
    }
    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        [value; W]
    }
    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        from_fn(|i| self[i] + other[i])
    }
    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        from_fn(|i| self[i] - other[i])
    }
    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        from_fn(|i| self[i] * other[i])
    }
    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        from_fn(|i| self[i] * factor[i] + term[i])
    }
    #[inline(always)]
    unsafe fn mul_sub(self, factor: Self, term: Self) -> Self {
        from_fn(|i| self[i] * factor[i] - term[i])
    }
    #[inline(always)]
    unsafe fn neg_mul_add(self, factor: Self, term: Self) -> Self {
        from_fn(|i| term[i] - self[i] * factor[i])
    }
    #[inline(always)]
    unsafe fn transpose(rows: &mut [Self; 8]) {
        let before = *rows;
        for (i, row) in rows.iter_mut().enumerate().take(W) {
            *row = from_fn(|j| before[j][i]);
        }
    }
}
