//! Which multiplier serves a modulus. A [`Backend`] can only name an instruction set that the CPU
//! has, which is what makes dispatch sound.

use super::lanes::{Constants, Factor, Job, Multiplier};
#[cfg(target_arch = "aarch64")]
use super::neon;
use super::portable::Portable;
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512, split};
use crate::backend::Isa;
use crate::{Backend, Modulus};

/// The widest vector.
pub(super) const MAX_WIDTH: usize = 8;
/// The most words that a loop takes at a time. Other lengths take the portable kernel.
const MAX_RUN: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernel {
    Portable,
    /// Arithmetic in doubles, in the vectors of AVX2 or NEON.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Float,
    #[cfg(target_arch = "x86_64")]
    Avx2Split,
    #[cfg(target_arch = "x86_64")]
    Avx512Float,
    #[cfg(target_arch = "x86_64")]
    Avx512Ifma,
    #[cfg(target_arch = "x86_64")]
    Avx512Split,
}

impl Kernel {
    /// The fastest kernel for operands up to `largest`, the modulus among them, and for products
    /// of constants with values below `bound`.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub(crate) fn choose(backend: Backend, modulus: u64, largest: u64, bound: u64) -> Self {
        // The quotients of doubles can miss by a few units, which the least moduli cannot absorb.
        let narrow = modulus > 16 && largest < 1 << 50;
        match backend.0 {
            Isa::Portable => Self::Portable,
            #[cfg(target_arch = "aarch64")]
            Isa::Neon if narrow => Self::Float,
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => Self::Portable,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512Ifma if narrow && bound <= 1 << 52 => Self::Avx512Ifma,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 if narrow => Self::Avx512Float,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 | Isa::Avx512Ifma => Self::Avx512Split,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 if narrow => Self::Float,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => Self::Avx2Split,
        }
    }

    pub(super) fn is_float(self) -> bool {
        match self {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Self::Float => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Float => true,
            _ => false,
        }
    }

    /// `value` lies in `[0, modulus)`.
    pub(super) fn factor(self, value: u64, modulus: u64) -> Factor<u64> {
        let quotient = |bits: u32| ((u128::from(value) << bits) / u128::from(modulus)) as u64;
        match self {
            _ if self.is_float() => {
                let centred = value as f64 - if value > modulus / 2 { modulus as f64 } else { 0.0 };
                Factor { value: centred.to_bits(), quotient: (centred / modulus as f64).to_bits() }
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Ifma => Factor { value, quotient: quotient(52) },
            _ => Factor { value, quotient: quotient(64) },
        }
    }

    pub(crate) fn constants(self, modulus: u64) -> Constants {
        let radix_bits = match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Ifma => 52,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2Split | Self::Avx512Split => 2 * split::DIGIT_BITS,
            _ => 64,
        };
        let radix = ((1u128 << radix_bits) % u128::from(modulus)) as u64;
        Constants { modulus, one: self.factor(1, modulus), radix: self.factor(radix, modulus) }
    }
}

impl Modulus {
    /// The caller has checked that the job's pointers cover a length that this kernel suits.
    pub(super) unsafe fn dispatch(&self, job: impl Job) {
        let constants = &self.constants;
        match self.kernel {
            Kernel::Portable => job.run(Portable::new(constants)),
            #[cfg(target_arch = "aarch64")]
            Kernel::Float => neon::run_float(job, constants),
            #[cfg(target_arch = "x86_64")]
            Kernel::Float => avx2::run_float(job, constants),
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx2Split => avx2::run_split(job, constants),
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx512Float => avx512::run_float(job, constants),
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx512Ifma => avx512::run_ifma(job, constants),
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx512Split => avx512::run_split(job, constants),
        }
    }

    /// This modulus with a kernel that multiplies `len` values below `bound` by constants.
    pub(super) fn suited(&self, len: usize, bound: u64) -> Self {
        self.suited_to_operands(len, 0, bound)
    }

    /// As [`Self::suited`], with a kernel whose sums of products also take operands up to
    /// `largest`.
    pub(super) fn suited_to_operands(&self, len: usize, largest: u64, bound: u64) -> Self {
        let backend = if len.is_multiple_of(MAX_RUN) { self.backend } else { Backend::PORTABLE };
        match Kernel::choose(backend, self.value(), largest.max(self.value()), bound) {
            kernel if kernel == self.kernel => *self,
            kernel => Self::with_kernel(self.value(), backend, kernel),
        }
    }
}
