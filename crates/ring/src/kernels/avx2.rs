//! AVX2: vectors of four 64-bit lanes.

use std::arch::x86_64::*;

use super::float::{Doubles, Float};
use super::lanes::{Constants, HalfProducts, Job, Lanes, Multiplier};
use super::split::Split;

#[target_feature(enable = "avx2,fma")]
pub(super) unsafe fn run_split(job: impl Job, constants: &Constants) {
    unsafe { job.run(Split::<__m256i>::new(constants)) }
}

#[target_feature(enable = "avx2,fma")]
pub(super) unsafe fn run_float(job: impl Job, constants: &Constants) {
    unsafe { job.run(Float::<__m256i>::new(constants)) }
}

/// Keeps the compiler from merging two cheap shuffles into `vpermpd`, which is slow on AMD.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn opaque(mut x: __m256i) -> __m256i {
    std::arch::asm!("/* {} */", inout(ymm_reg) x, options(pure, nomem, nostack, preserves_flags));
    x
}

#[inline(always)]
unsafe fn exchange_halves((x, y): (__m256i, __m256i)) -> (__m256i, __m256i) {
    (
        opaque(_mm256_permute2x128_si256::<0x20>(x, y)),
        opaque(_mm256_permute2x128_si256::<0x31>(x, y)),
    )
}

#[inline(always)]
unsafe fn exchange_words((x, y): (__m256i, __m256i)) -> (__m256i, __m256i) {
    (opaque(_mm256_unpacklo_epi64(x, y)), opaque(_mm256_unpackhi_epi64(x, y)))
}

impl Lanes for __m256i {
    const WIDTH: usize = 4;

    #[inline(always)]
    unsafe fn load(from: *const u64) -> Self {
        _mm256_loadu_si256(from.cast())
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut u64) {
        _mm256_storeu_si256(to.cast(), self)
    }
    #[inline(always)]
    unsafe fn splat(value: u64) -> Self {
        _mm256_set1_epi64x(value as i64)
    }
    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        _mm256_add_epi64(self, other)
    }
    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        _mm256_sub_epi64(self, other)
    }

    #[inline(always)]
    unsafe fn reduce_once(self, bound: Self) -> Self {
        let difference = _mm256_castsi256_pd(self.sub(bound));
        _mm256_castpd_si256(_mm256_blendv_pd(difference, _mm256_castsi256_pd(self), difference))
    }

    #[inline(always)]
    unsafe fn to_integer(self) -> Self {
        let offset = Self::constant(TWO_TO_52);
        _mm256_xor_si256(self.plus(offset), offset)
    }

    #[inline(always)]
    unsafe fn load_twiddles(from: *const u64, count: usize) -> Self {
        match count {
            1 => Self::splat(*from),
            2 => _mm256_blend_epi32::<0xf0>(
                opaque(Self::splat(*from)),
                opaque(Self::splat(*from.add(1))),
            ),
            _ => Self::load(from),
        }
    }

    #[inline(always)]
    unsafe fn regroup(self, other: Self, count: usize) -> (Self, Self) {
        match count {
            1 => exchange_halves((self, other)),
            2 => exchange_words((self, other)),
            _ => exchange_halves(exchange_words((self, other))),
        }
    }

    #[inline(always)]
    unsafe fn ungroup(self, other: Self, count: usize) -> (Self, Self) {
        match count {
            1 | 2 => self.regroup(other, count),
            _ => exchange_words(exchange_halves((self, other))),
        }
    }

    #[inline(always)]
    unsafe fn gather_block(from: *const u64, indices: *const u32) -> Self {
        let block = Self::load(from.wrapping_add(*indices as usize & !3));
        // Word i is the pair of half-words 2i and 2i + 1.
        let even = _mm256_cvtepu32_epi64(_mm_loadu_si128(indices.cast())).shift_left(1);
        _mm256_permutevar8x32_epi32(block, even.add(even.add(Self::splat(1)).shift_left(32)))
    }
}

impl HalfProducts for __m256i {
    #[inline(always)]
    unsafe fn multiply_halves(self, other: Self) -> Self {
        _mm256_mul_epu32(self, other)
    }

    #[inline(always)]
    unsafe fn sum_wrapping((a, b): (Self, Self), (c, d): (Self, Self)) -> Self {
        // One product of half-words gives both cross terms of a pair.
        let cross = _mm256_add_epi32(
            _mm256_mullo_epi32(a, b.high_half()),
            _mm256_mullo_epi32(c, d.high_half()),
        );
        let cross = _mm256_slli_epi64::<32>(cross.add(cross.high_half()));
        a.multiply_halves(b).add(c.multiply_halves(d)).add(cross)
    }

    #[inline(always)]
    unsafe fn high_half(self) -> Self {
        _mm256_shuffle_epi32::<0b1011_0001>(self)
    }
    #[inline(always)]
    unsafe fn shift_right(self, bits: u32) -> Self {
        _mm256_srlv_epi64(self, Self::splat(bits.into()))
    }
    #[inline(always)]
    unsafe fn shift_left(self, bits: u32) -> Self {
        _mm256_sllv_epi64(self, Self::splat(bits.into()))
    }
    #[inline(always)]
    unsafe fn and(self, other: Self) -> Self {
        _mm256_and_si256(self, other)
    }
}

/// For an integer `x` below 2^52, the mantissa of the double `2^52 + x` holds `x` itself.
const TWO_TO_52: f64 = (1u64 << 52) as f64;

/// Applies an instruction for doubles to vectors of words.
macro_rules! on_doubles {
    ($instruction:expr, $($operand:expr),+) => {
        _mm256_castpd_si256($instruction($(_mm256_castsi256_pd($operand)),+))
    };
}

impl Doubles for __m256i {
    #[inline(always)]
    unsafe fn plus(self, other: Self) -> Self {
        on_doubles!(_mm256_add_pd, self, other)
    }
    #[inline(always)]
    unsafe fn minus(self, other: Self) -> Self {
        on_doubles!(_mm256_sub_pd, self, other)
    }
    #[inline(always)]
    unsafe fn times(self, other: Self) -> Self {
        on_doubles!(_mm256_mul_pd, self, other)
    }
    #[inline(always)]
    unsafe fn plus_product(self, a: Self, b: Self) -> Self {
        on_doubles!(_mm256_fmadd_pd, a, b, self)
    }
    #[inline(always)]
    unsafe fn minus_product(self, a: Self, b: Self) -> Self {
        on_doubles!(_mm256_fnmadd_pd, a, b, self)
    }
    #[inline(always)]
    unsafe fn round(self) -> Self {
        on_doubles!(_mm256_round_pd::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>, self)
    }

    #[inline(always)]
    unsafe fn to_double(self) -> Self {
        let offset = Self::constant(TWO_TO_52);
        _mm256_or_si256(self, offset).minus(offset)
    }

    #[inline(always)]
    unsafe fn to_doubles(self) -> (Self, Self) {
        let offset = Self::constant(TWO_TO_52 * (1u64 << 32) as f64);
        let high = _mm256_or_si256(self.shift_right(32), offset).minus(offset);
        (high, self.and(Self::splat(u32::MAX.into())).to_double())
    }

    #[inline(always)]
    unsafe fn to_residue(self, q: Self) -> Self {
        let offset = Self::constant(TWO_TO_52);
        let lifted = self.plus(on_doubles!(_mm256_blendv_pd, offset, offset.plus(q), self));
        _mm256_xor_si256(lifted, offset)
    }
}
