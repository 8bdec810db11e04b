//! Galois automorphisms `X -> X^k`, which rotate the slots (Gentry, Halevi and Smart,
//! ePrint 2012/099).

use std::ops::Range;
use std::sync::Arc;

use tenfold_base::memo::Memo;

use crate::modulus::power;
use crate::ntt::reverse_bits;

/// The Galois element that moves slots `step` places to the left.
///
/// Slots form two rows of `degree / 2`, and the bit of `step` above those swaps the rows. In CKKS
/// the second row is the complex conjugate of the first.
pub fn galois_element(degree: usize, step: usize) -> u32 {
    let order = 2 * degree as u64;
    let element = power(3, (step % (degree / 2)) as u64, order);
    (if step & (degree / 2) == 0 { element } else { order - element }) as u32
}

/// Undoes [`galois_element`], for an odd element below `2 * degree`.
pub fn galois_step(degree: usize, element: u32) -> usize {
    // Powers of 3 are 1 or 3 modulo 8, and bit `k` of the exponent first shows modulo `2^(k + 3)`.
    let swap = if element % 8 > 4 { degree / 2 } else { 0 };
    (0..(degree / 2).ilog2()).fold(swap, |step, bit| {
        let differs = (galois_element(degree, step) ^ element) & ((8 << bit) - 1) != 0;
        step | usize::from(differs) << bit
    })
}

/// The slot that a rotation by `step` brings to `slot`, with rows of `columns` slots. It is also
/// the sum of two steps.
pub fn advance(slot: usize, step: usize, columns: usize) -> usize {
    (slot ^ step) & columns | (slot + step) & (columns - 1)
}

fn invert(element: u32, degree: usize) -> u64 {
    power(element.into(), degree as u64 - 1, 2 * degree as u64)
}

/// The evaluation that `X -> X^element` brings to `index`.
fn source(index: usize, element: u64, degree: usize) -> usize {
    let exponent = (2 * reverse_bits(index, degree) as u64 + 1) * element;
    reverse_bits((exponent / 2) as usize & (degree - 1), degree)
}

/// `X -> X^element`, as a permutation of evaluations.
///
/// Neighbours in bit-reversed order differ in the top bits of their exponents, and still do once
/// multiplied, so aligned blocks map to aligned blocks. The kernels rely on that.
pub struct Automorphism {
    indices: Vec<u32>,
    inverse_element: u64,
}

impl Automorphism {
    pub fn new(degree: usize, element: u32) -> Arc<Self> {
        static SHARED: Memo<(usize, u32), Automorphism> = Memo::new(256);
        assert!(degree.is_power_of_two() && degree >= 8 && element % 2 == 1);
        SHARED.get((degree, element), || {
            let indices = (0..degree).map(|index| source(index, element.into(), degree) as u32);
            Self { indices: indices.collect(), inverse_element: invert(element, degree) }
        })
    }

    pub fn inverse_of(degree: usize, element: u32) -> Arc<Self> {
        Self::new(degree, invert(element, degree) as u32)
    }

    /// Where the aligned block of `len` values from `first` goes.
    pub(crate) fn destination(&self, first: usize, len: usize) -> Range<usize> {
        let degree = self.indices.len();
        assert!(len.is_power_of_two() && first.is_multiple_of(len) && first + len <= degree);
        let start = source(first, self.inverse_element, degree) & !(len - 1);
        start..start + len
    }

    pub(crate) fn indices(&self) -> &[u32] {
        &self.indices
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_add_as_their_elements_multiply() {
        for step in 0..256 {
            assert_eq!(galois_step(256, galois_element(256, step)), step);
            let product = galois_element(256, step) * galois_element(256, 201) % 512;
            assert_eq!(galois_element(256, advance(step, 201, 128)), product);
        }
    }
}
