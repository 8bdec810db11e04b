//! Scalar arithmetic modulo one word-sized number.

use crate::Backend;
use crate::kernels::{Constants, Kernel};

pub const MAX_PRIME_BITS: u32 = 60;

/// An odd modulus below 2^60, and the kernels that suit it.
///
/// The scalar methods here divide, so they are for public constants. Slices, which may be secret,
/// go through the methods in `kernels`, whose time does not depend on the values.
#[derive(Clone, Copy, Debug)]
pub struct Modulus {
    value: u64,
    pub(crate) backend: Backend,
    pub(crate) kernel: Kernel,
    pub(crate) constants: Constants,
}

pub(crate) fn multiply(a: u64, b: u64, modulus: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(modulus)) as u64
}

pub(crate) fn power(mut base: u64, mut exponent: u64, modulus: u64) -> u64 {
    let mut result = 1;
    while exponent > 0 {
        if exponent & 1 == 1 {
            result = multiply(result, base, modulus);
        }
        base = multiply(base, base, modulus);
        exponent >>= 1;
    }
    result
}

impl Modulus {
    pub fn new(value: u64, backend: Backend) -> Self {
        assert!(value > 2 && value % 2 == 1 && value >> MAX_PRIME_BITS == 0);
        Self::with_kernel(value, backend, Kernel::choose(backend, value, value, value))
    }

    pub(crate) fn with_kernel(value: u64, backend: Backend, kernel: Kernel) -> Self {
        Self { value, backend, kernel, constants: kernel.constants(value) }
    }

    pub fn value(&self) -> u64 {
        self.value
    }

    pub fn bits(&self) -> u32 {
        self.value.ilog2() + 1
    }

    pub fn reduce(&self, value: i128) -> u64 {
        value.rem_euclid(i128::from(self.value)) as u64
    }

    pub fn negative(&self, a: u64) -> u64 {
        (self.value - a % self.value) % self.value
    }

    pub fn times(&self, a: u64, b: u64) -> u64 {
        multiply(a, b, self.value)
    }

    pub fn product(&self, factors: impl IntoIterator<Item = u64>) -> u64 {
        factors.into_iter().fold(1, |product, factor| self.times(product, factor))
    }

    pub fn power(&self, base: u64, exponent: u64) -> u64 {
        power(base, exponent, self.value)
    }

    /// `a` must be coprime to the modulus.
    pub fn inverse(&self, a: u64) -> u64 {
        let (mut remainders, mut factors) = ((self.value, a % self.value), (0i64, 1i64));
        while remainders.1 != 0 {
            let quotient = (remainders.0 / remainders.1) as i64;
            remainders = (remainders.1, remainders.0 % remainders.1);
            factors = (factors.1, factors.0 - quotient * factors.1);
        }
        debug_assert_eq!(remainders.0, 1);
        factors.0.rem_euclid(self.value as i64) as u64
    }
}
