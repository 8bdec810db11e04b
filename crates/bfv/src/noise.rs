//! Bounds on noise from public data alone, in the canonical embedding norm (as in Gentry, Halevi
//! and Smart, ePrint 2012/099).
//!
//! The noise of a ciphertext is the `v` in `(t/Q)(c0 + c1 s) = m + v + t k`, and decryption is
//! right while its coefficients are below 1/2. What is bounded is its largest value at a complex
//! root of `X^N + 1`. No coefficient exceeds that norm, rotations keep it, and it is subadditive
//! and submultiplicative. So operands may be correlated in any way, as in `x + x` or in the powers
//! of the secret that depth brings. Plaintexts are taken at their worst.
//!
//! The one assumption is the usual one: ciphertexts' coefficients, their digits and their rounding
//! errors behave as independent uniform values. See [`TAIL`] for the failure probability.

use std::ops::{Add, Mul};

use tenfold_base::random::NOISE_VARIANCE;
use tenfold_ring::Prime;
use tenfold_rlwe::Params;

/// Uniform, ternary and binomial coefficients have tails no heavier than a Gaussian's. So at one
/// root a polynomial passes 12 deviations with probability below `32 exp(-(12 cos(pi/32))^2)`, which
/// is 2^-200. Over 2^16 pairs of roots and 2^56 polynomials, that is 2^-128 for a whole computation.
const TAIL: f64 = 12.0;

/// A magnitude, as its log2, since moduli outgrow a double. `+` and `*` act on the magnitudes.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Noise(pub f64);

impl Noise {
    pub fn of(magnitude: f64) -> Self {
        Self(magnitude.log2())
    }

    /// Bits by which it may still grow. Decryption is right if that is positive.
    pub fn room(self) -> f64 {
        -1.0 - self.0
    }
}

impl Add for Noise {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (low, high) = (self.0.min(other.0), self.0.max(other.0));
        Self(high + (1.0 + (low - high).exp2()).log2())
    }
}

impl Mul for Noise {
    type Output = Self;

    #[expect(clippy::suspicious_arithmetic_impl, reason = "these are logarithms")]
    fn mul(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

/// What each operation does to [`Noise`]. It holds for smaller plaintext moduli too.
#[derive(Clone, Copy)]
pub struct NoiseModel {
    degree: usize,
    plain: Noise,
    /// `t/Q`, which is what an error of one in the phase amounts to.
    unit: Noise,
    /// `1/P`.
    shrink: Noise,
    /// The sum of the moduli of key switching's digits.
    digits: Noise,
}

impl NoiseModel {
    /// For ciphertexts of `limbs` limbs, and keys of the usual shape.
    pub fn new(params: &Params, limbs: usize, plain_modulus: u64) -> Self {
        let bits = |basis: &[Prime]| -> Vec<_> {
            basis.iter().map(|q| (q.value() as f64).log2()).collect()
        };
        let (chain, special) = (bits(params.basis(limbs)), bits(params.special()));
        Self::from_bits(params.degree(), &chain, &special, (plain_modulus as f64).log2())
    }

    /// From log2 of each prime, to weigh parameters before any prime is found.
    pub fn from_bits(degree: usize, chain: &[f64], special: &[f64], plain: f64) -> Self {
        let digits = chain.chunks(special.len().max(1)).map(|digit| Noise(digit.iter().sum()));
        Self {
            degree,
            plain: Noise(plain),
            unit: Noise(plain - chain.iter().sum::<f64>()),
            shrink: Noise(-special.iter().sum::<f64>()),
            digits: digits.fold(Noise(0.0), Add::add),
        }
    }

    fn random(&self, variance: f64) -> Noise {
        Noise::of(TAIL * (self.degree as f64 * variance).sqrt())
    }

    fn secret(&self) -> Noise {
        self.random(2.0 / 3.0)
    }

    /// The norm of a polynomial whose coefficients are uniform in `[-1/2, 1/2]`.
    fn uniform(&self) -> Noise {
        self.random(1.0 / 12.0)
    }

    /// The norm of `u0 + u1 s`, for uniform `u0` and `u1`.
    fn pair(&self) -> Noise {
        self.uniform() * (Noise(0.0) + self.secret())
    }

    /// What switching down to this model's modulus adds.
    pub fn rounding(&self) -> Noise {
        self.unit * self.pair()
    }

    /// What adding a plaintext adds, by its rounding.
    pub fn plaintext(&self) -> Noise {
        self.unit * Noise::of(self.degree as f64 / 2.0)
    }

    /// The noise of an encryption under the public key. The secret key gives less, but a
    /// computation that one party can do should not fail for another.
    pub fn fresh(&self) -> Noise {
        let errors = self.random(NOISE_VARIANCE) * (Noise(0.0) + self.secret() + self.secret());
        self.unit * errors * self.shrink + self.rounding() + self.plaintext()
    }

    fn key_switch(&self) -> Noise {
        let errors = self.digits * self.uniform() * self.random(NOISE_VARIANCE);
        self.unit * errors * self.shrink + self.rounding()
    }

    /// What a rotation adds, by the longest route through other keys.
    pub fn rotation(&self) -> Noise {
        self.key_switch() * Noise::of(self.degree.ilog2().into())
    }

    /// The noise of a relinearised product. Each operand's noise is multiplied by the other's whole
    /// `m + v + t k`.
    pub fn product(&self, left: Noise, right: Noise) -> Noise {
        // The auxiliary modulus, which one operand is switched to, is at least Q/2.
        let operands = left + right + self.rounding() * Noise(1.0);
        let rounding = self.rounding() + self.unit * self.uniform() * self.secret() * self.secret();
        operands * (self.plain * self.pair() + Noise(0.0)) + rounding + self.key_switch()
    }

    /// The factor by which a product with any slots of this period grows noise.
    pub fn plain_factor(&self, period: usize) -> Noise {
        self.plain * Noise::of(period.min(self.degree / 2) as f64)
    }

    /// The noise of a sum of `terms` rotations of one ciphertext, by rotate-and-add.
    pub fn fold(&self, noise: Noise, terms: usize) -> Noise {
        if terms == 1 { noise } else { (noise + self.rotation()) * Noise::of(terms as f64) }
    }

    /// The noise of a sum of `count` diagonals of this period, each with a rotation before and
    /// after it.
    pub fn diagonals(&self, noise: Noise, count: usize, period: usize) -> Noise {
        let each = (noise + self.rotation()) * self.plain_factor(period) + self.rotation();
        each * Noise::of(count as f64)
    }
}
