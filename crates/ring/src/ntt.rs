//! The negacyclic number-theoretic transform (NTT), with the powers of the root merged into the
//! twiddles as in Longa and Naehrig (ePrint 2016/504). The loops are in `kernels/transform.rs`.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use tenfold_base::{Result, ensure, memo::Memo};

use crate::kernels::FactorTable;
pub use crate::kernels::MIN_TRANSFORM;
use crate::{Backend, Limb, MAX_PRIME_BITS, Modulus, is_prime};

/// A prime with a negacyclic NTT of one degree. Clones share their tables.
///
/// Position `i` of a transform holds the value at `root^(2 * reverse(i) + 1)`. A shorter slice is
/// a polynomial in `X^(degree / len)`; each of its values stands for `degree / len` neighbours.
#[derive(Clone)]
pub struct Prime {
    modulus: Modulus,
    degree: usize,
    /// Built on first use, so that checking parameters costs no memory.
    tables: Arc<OnceLock<Tables>>,
}

struct Tables {
    forward: FactorTable,
    inverse: FactorTable,
    last_inverse_twiddle: u64,
    imaginary_unit: u64,
    /// The twiddles that lead to the first half of the evaluations, as a table of their own.
    first_half: OnceLock<FactorTable>,
}

pub(crate) fn reverse_bits(index: usize, len: usize) -> usize {
    index.reverse_bits() >> (usize::BITS - len.ilog2())
}

impl Prime {
    pub fn new(value: u64, degree: usize, backend: Backend) -> Result<Self> {
        static SHARED: Memo<(u64, usize, Backend), OnceLock<Tables>> = Memo::new(64);
        ensure!(
            degree.is_power_of_two() && (MIN_TRANSFORM..=1 << 20).contains(&degree),
            InvalidDegree { degree }
        );
        ensure!(
            value >> MAX_PRIME_BITS == 0 && value % (2 * degree as u64) == 1 && is_prime(value),
            InvalidPrime { value, degree }
        );
        let tables = SHARED.get((value, degree, backend), OnceLock::new);
        Ok(Self { modulus: Modulus::new(value, backend), degree, tables })
    }

    pub fn degree(&self) -> usize {
        self.degree
    }

    /// The smallest primitive root of unity of order `2 * degree`.
    pub fn root(&self) -> u64 {
        let (q, degree) = (self.value(), self.degree as u64);
        let candidates = (2..q).map(|base| self.power(base, (q - 1) / (2 * degree)));
        let any =
            candidates.into_iter().find(|&root| self.power(root, degree) == q - 1).unwrap_or(1);
        let square = self.times(any, any);
        let odd_powers = std::iter::successors(Some(any), |&root| Some(self.times(root, square)));
        odd_powers.take(self.degree).fold(any, u64::min)
    }

    /// The powers of `root`, in bit-reversed order.
    fn twiddles(&self, root: u64) -> Vec<u64> {
        let (mut values, mut power) = (vec![0; self.degree], 1);
        for exponent in 0..self.degree {
            values[reverse_bits(exponent, self.degree)] = power;
            power = self.times(power, root);
        }
        values
    }

    fn tables(&self) -> &Tables {
        if let Some(tables) = self.tables.get() {
            return tables;
        }
        let root = self.root();
        let (powers, inverses) = (self.twiddles(root), self.twiddles(self.inverse(root)));
        // Built outside the cell, which a fork could otherwise leave locked for good.
        let tables = Tables {
            forward: FactorTable::new(self, &powers),
            inverse: FactorTable::new(self, &inverses),
            last_inverse_twiddle: inverses[1],
            imaginary_unit: powers[1],
            first_half: OnceLock::new(),
        };
        self.tables.get_or_init(|| tables)
    }

    /// What `X^(N/2)` is in the first half of the evaluations. In the second it is the negative.
    pub fn imaginary_unit(&self) -> u64 {
        self.tables().imaginary_unit
    }

    /// The first half of the NTT of `2 * MIN_TRANSFORM` coefficients or more, at half the cost. For
    /// a polynomial that `X -> 1 / X` leaves as it is, the second half is the same backwards.
    pub fn evaluate_half(&self, coefficients: &[u64]) -> Limb {
        let cell = &self.tables().first_half;
        let table = cell.get().unwrap_or_else(|| {
            // Each stage has twice the twiddles of the last, and the first half takes half of them.
            let all = self.twiddles(self.root());
            let own = (0..self.degree / 2).map(|at| all[at + (1 << at.max(1).ilog2())]);
            let table = FactorTable::new(self, &Vec::from_iter(own));
            cell.get_or_init(|| table)
        });
        let (low, high) = coefficients.split_at(coefficients.len() / 2);
        Limb::with(low.len(), |out| {
            self.combine(out, &[(low, 1), (high, self.imaginary_unit())], 0, self.value());
            self.modulus.forward(out, None, None, table);
        })
    }

    /// The forward NTT: coefficients to evaluations.
    pub fn evaluate(&self, data: &mut [u64]) {
        self.evaluate_with(data, None, None);
    }

    /// Evaluates `source - amount`, where both are below `bound`, which may exceed the prime.
    pub fn evaluate_shifted(&self, out: &mut [u64], source: &[u64], amount: u64, bound: u64) {
        self.evaluate_with(out, Some((source, amount, bound)), None);
    }

    /// [`Self::evaluate`], or [`Self::evaluate_shifted`] if `shifted` is given. With a `difference`
    /// of `(x, factor)`, the result is `(x - NTT) * factor`, which is how ModDown ends.
    pub(crate) fn evaluate_with(
        &self,
        data: &mut [u64],
        shifted: Option<(&[u64], u64, u64)>,
        difference: Option<(&[u64], u64)>,
    ) {
        self.modulus.forward(data, shifted, difference, &self.tables().forward);
    }

    /// The inverse NTT: evaluations to coefficients.
    pub fn interpolate(&self, data: &mut [u64]) {
        self.interpolate_scaled(data, None, 1);
    }

    /// Interpolates `source`, or else `out` itself, and multiplies by `factor` at no cost.
    pub fn interpolate_scaled(&self, out: &mut [u64], source: Option<&[u64]>, factor: u64) {
        let tables = self.tables();
        // The length divides q - 1, which gives its inverse.
        let factor = self.times(factor, self.value() - (self.value() - 1) / out.len() as u64);
        let factors = [factor, self.times(factor, tables.last_inverse_twiddle)];
        self.modulus.inverse_transform(out, source, &tables.inverse, factors);
    }
}

impl Deref for Prime {
    type Target = Modulus;

    fn deref(&self) -> &Modulus {
        &self.modulus
    }
}
