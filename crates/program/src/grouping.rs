//! Batching: a *group* of samples is interleaved in the slots of the same ciphertexts.

use tenfold_base::{Result, ensure};
use tenfold_circuits::Layout;
use tenfold_ckks::encode;
use tenfold_ring::{Coefficients, Poly, Prime};
use tenfold_rlwe::Params;

/// Position `i` of member `s` lies in slot `i * size + s`. A rotation by a multiple of `size` keeps
/// the samples apart, so each sees a ring with that many times fewer slots, and layouts and plans
/// are for that ring.
#[derive(Clone, Copy)]
pub struct Grouping {
    pub size: usize,
    /// The slots that each member has in a ciphertext.
    pub slots: usize,
}

impl Grouping {
    pub(crate) fn new(size: u32, params: &Params) -> Result<Self> {
        let (size, slots) = (size as usize, params.degree() / 2);
        ensure!(
            size.is_power_of_two() && size <= slots,
            malformed,
            "a batch does not fit the ring"
        );
        Ok(Self { size, slots: slots / size })
    }

    pub(crate) fn layout(self, size: usize) -> Layout {
        Layout::dense(size, self.slots)
    }

    /// The same `values`, padded with zeros to `period`, for every sample.
    pub(crate) fn encode(
        self,
        values: &[f64],
        period: usize,
        scale: f64,
        basis: &[Prime],
    ) -> Result<Poly<Coefficients>> {
        if period == 1 {
            return encode(values, 1, scale, basis);
        }
        let repeated = values.iter().flat_map(|&value| std::iter::repeat_n(value, self.size));
        encode(&Vec::from_iter(repeated), period * self.size, scale, basis)
    }
}
