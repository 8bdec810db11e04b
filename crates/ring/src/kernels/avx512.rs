//! AVX-512: vectors of eight lanes. Primes below 2^50 use 52-bit multiplication (IFMA) if there is
//! any, else doubles.

use std::arch::x86_64::*;

use super::float::{Doubles, Float};
use super::lanes::{Butterflies, Constants, Factor, HalfProducts, Job, Lanes, Multiplier};
use super::shoup::Shoup;
use super::split::Split;

#[target_feature(enable = "avx512f,avx512dq")]
pub(super) unsafe fn run_split(job: impl Job, constants: &Constants) {
    unsafe { job.run(Split::<__m512i>::new(constants)) }
}

#[target_feature(enable = "avx512f,avx512dq")]
pub(super) unsafe fn run_float(job: impl Job, constants: &Constants) {
    unsafe { job.run(Float::<__m512i>::new(constants)) }
}

#[target_feature(enable = "avx512f,avx512dq,avx512ifma")]
pub(super) unsafe fn run_ifma(job: impl Job, constants: &Constants) {
    unsafe { job.run(Ifma::new(constants)) }
}

impl Lanes for __m512i {
    const WIDTH: usize = 8;

    #[inline(always)]
    unsafe fn load(from: *const u64) -> Self {
        _mm512_loadu_si512(from.cast())
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut u64) {
        _mm512_storeu_si512(to.cast(), self)
    }
    #[inline(always)]
    unsafe fn splat(value: u64) -> Self {
        _mm512_set1_epi64(value as i64)
    }
    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        _mm512_add_epi64(self, other)
    }
    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        _mm512_sub_epi64(self, other)
    }
    #[inline(always)]
    unsafe fn reduce_once(self, bound: Self) -> Self {
        _mm512_min_epu64(self, self.sub(bound))
    }

    #[inline(always)]
    unsafe fn to_integer(self) -> Self {
        _mm512_cvttpd_epu64(_mm512_castsi512_pd(self))
    }

    #[inline(always)]
    unsafe fn load_twiddles(from: *const u64, count: usize) -> Self {
        match count {
            1 => Self::splat(*from),
            2 => _mm512_broadcast_i64x2(_mm_loadu_si128(from.cast())),
            4 => _mm512_broadcast_i64x4(_mm256_loadu_si256(from.cast())),
            _ => Self::load(from),
        }
    }

    #[inline(always)]
    unsafe fn load_stretched(from: *const u64, stretch: u32) -> Self {
        let words = _mm512_maskz_loadu_epi64(u8::MAX >> (8 - (8 >> stretch)), from.cast());
        _mm512_permutexvar_epi64(
            _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7).shift_right(stretch),
            words,
        )
    }

    #[inline(always)]
    unsafe fn regroup(self, other: Self, _count: usize) -> (Self, Self) {
        (
            _mm512_permutex2var_epi64(self, _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), other),
            _mm512_permutex2var_epi64(self, _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15), other),
        )
    }

    #[inline(always)]
    unsafe fn ungroup(self, other: Self, _count: usize) -> (Self, Self) {
        (
            _mm512_permutex2var_epi64(self, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), other),
            _mm512_permutex2var_epi64(self, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), other),
        )
    }

    #[inline(always)]
    unsafe fn gather_block(from: *const u64, indices: *const u32) -> Self {
        let block = Self::load(from.wrapping_add(*indices as usize & !7));
        _mm512_permutexvar_epi64(_mm512_cvtepu32_epi64(_mm256_loadu_si256(indices.cast())), block)
    }
}

impl HalfProducts for __m512i {
    #[inline(always)]
    unsafe fn multiply_halves(self, other: Self) -> Self {
        _mm512_mul_epu32(self, other)
    }
    #[inline(always)]
    unsafe fn sum_wrapping((a, b): (Self, Self), (c, d): (Self, Self)) -> Self {
        _mm512_mullo_epi64(a, b).add(_mm512_mullo_epi64(c, d))
    }
    #[inline(always)]
    unsafe fn high_half(self) -> Self {
        _mm512_shuffle_epi32::<0b1011_0001>(self)
    }
    #[inline(always)]
    unsafe fn shift_right(self, bits: u32) -> Self {
        _mm512_srlv_epi64(self, Self::splat(bits.into()))
    }
    #[inline(always)]
    unsafe fn shift_left(self, bits: u32) -> Self {
        _mm512_sllv_epi64(self, Self::splat(bits.into()))
    }
    #[inline(always)]
    unsafe fn and(self, other: Self) -> Self {
        _mm512_and_si512(self, other)
    }
}

/// Applies an instruction for doubles to vectors of words.
macro_rules! on_doubles {
    ($instruction:expr, $($operand:expr),+) => {
        _mm512_castpd_si512($instruction($(_mm512_castsi512_pd($operand)),+))
    };
}

impl Doubles for __m512i {
    #[inline(always)]
    unsafe fn plus(self, other: Self) -> Self {
        on_doubles!(_mm512_add_pd, self, other)
    }
    #[inline(always)]
    unsafe fn minus(self, other: Self) -> Self {
        on_doubles!(_mm512_sub_pd, self, other)
    }
    #[inline(always)]
    unsafe fn times(self, other: Self) -> Self {
        on_doubles!(_mm512_mul_pd, self, other)
    }
    #[inline(always)]
    unsafe fn plus_product(self, a: Self, b: Self) -> Self {
        on_doubles!(_mm512_fmadd_pd, a, b, self)
    }
    #[inline(always)]
    unsafe fn minus_product(self, a: Self, b: Self) -> Self {
        on_doubles!(_mm512_fnmadd_pd, a, b, self)
    }
    #[inline(always)]
    unsafe fn round(self) -> Self {
        on_doubles!(_mm512_roundscale_pd::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>, self)
    }

    #[inline(always)]
    unsafe fn to_double(self) -> Self {
        _mm512_castpd_si512(_mm512_cvtepu64_pd(self))
    }

    #[inline(always)]
    unsafe fn to_doubles(self) -> (Self, Self) {
        let low = self.and(Self::splat(u32::MAX.into()));
        (self.sub(low).to_double(), low.to_double())
    }

    #[inline(always)]
    unsafe fn to_residue(self, q: Self) -> Self {
        // As words, a negative number is the greater of the two.
        let signed = _mm512_cvttpd_epi64(_mm512_castsi512_pd(self));
        _mm512_min_epu64(signed, signed.add(q.to_integer()))
    }
}

#[derive(Clone, Copy)]
struct Ifma {
    modulus: __m512i,
    negated: __m512i,
    one: Factor<__m512i>,
    radix: Factor<__m512i>,
    /// 2^100 modulo `q`, which is the weight of bit 48 of a sum's high word.
    overflow: __m512i,
}

impl Multiplier for Ifma {
    type V = __m512i;
    type Operand = __m512i;
    /// The low and high 52 bits of the products, summed apart. The high word gains under 2^48 a
    /// term, and must stay below 2^52 with the carry.
    type Sum = [__m512i; 2];
    const LONG_SUMS: bool = true;

    #[inline(always)]
    unsafe fn new(constants: &Constants) -> Self {
        let m = Self {
            modulus: Lanes::splat(constants.modulus),
            negated: Lanes::splat(constants.modulus.wrapping_neg()),
            one: constants.one.splat(),
            radix: constants.radix.splat(),
            overflow: _mm512_setzero_si512(),
        };
        Self { overflow: m.reduce_lazy(m.multiply_lazy(Lanes::splat(1 << 48), m.radix)), ..m }
    }

    #[inline(always)]
    unsafe fn modulus(self) -> __m512i {
        self.modulus
    }

    #[inline(always)]
    unsafe fn operand(self, x: __m512i) -> __m512i {
        x
    }

    #[inline(always)]
    unsafe fn empty_sum(self) -> Self::Sum {
        [_mm512_setzero_si512(); 2]
    }

    #[inline(always)]
    unsafe fn add_product(self, sum: Self::Sum, a: __m512i, b: __m512i) -> Self::Sum {
        [_mm512_madd52lo_epu64(sum[0], a, b), _mm512_madd52hi_epu64(sum[1], a, b)]
    }

    #[inline(always)]
    unsafe fn shorten(self, [low, high]: Self::Sum) -> Self::Sum {
        let kept = high.and(Lanes::splat((1 << 48) - 1));
        self.add_product([low, kept], high.shift_right(48), self.overflow)
    }

    #[inline(always)]
    unsafe fn finish_sum(self, sum: Self::Sum) -> __m512i {
        let high = self.multiply_lazy(sum[1].add(sum[0].shift_right(52)), self.radix);
        self.leave(high.add(self.multiply_lazy(sum[0], self.one)))
    }
}

impl Shoup for Ifma {
    const SLACK: u64 = 2;

    #[inline(always)]
    unsafe fn one(self) -> Factor<__m512i> {
        self.one
    }

    /// Reads only the low 52 bits of `x`.
    #[inline(always)]
    unsafe fn multiply_lazy(self, x: __m512i, factor: Factor<__m512i>) -> __m512i {
        let zero = _mm512_setzero_si512();
        let estimate = _mm512_madd52hi_epu64(zero, x, factor.quotient);
        let product = _mm512_madd52lo_epu64(zero, x, factor.value);
        _mm512_madd52lo_epu64(product, estimate, self.negated).and(Lanes::splat((1 << 52) - 1))
    }
}
