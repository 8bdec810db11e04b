//! How a client learns that a polynomial's input left the interval that it was fitted on.
//!
//! A guarded value is a Chebyshev polynomial of that input: within [-1, 1] while the input is, and
//! huge soon after. The reply carries their sum with only a few coefficients of its body, which
//! show each sample's mean over its slots and nothing of any one. That takes no rotation.

use tenfold_base::container::Reader;
use tenfold_base::{Result, ensure, proto};
use tenfold_ckks::{Ciphertext, Complex, coefficient_count, integer_sum};
use tenfold_rlwe::{Params, SecretKey, Trimmed};

use crate::Grouping;
use crate::reading::Reading;
use crate::step::Value;
use crate::tensors::{check_positive, check_room};

/// The sum has this many times the largest scale, so rounding changes no term by over an eighth.
const RESOLUTION: f64 = 4.0;
/// Covers that rounding, and noise.
const SLACK: f64 = 1.2;

#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub message: proto::Guard,
    /// How many means it shows. Slots that are this far apart are averaged.
    pub period: usize,
}

impl Guard {
    pub fn new(
        header: &proto::Program,
        values: &[Value],
        params: &Params,
        grouping: Grouping,
    ) -> Result<Option<Self>> {
        let (guarded, per_sample) = (&header.guards, header.guard_per_sample);
        if guarded.is_empty() {
            return Ok(None);
        }
        let mut guard = proto::Guard { limbs: u32::MAX, scale: 0.0, bound: 0.0, per_sample };
        for &value in guarded {
            ensure!((value as usize) < values.len(), malformed, "a guard is never computed");
            let Value { layout, limbs, scale } = values[value as usize];
            guard.limbs = guard.limbs.min(limbs as u32);
            guard.scale = guard.scale.max(RESOLUTION * scale);
            guard.bound += SLACK * layout.ciphertexts as f64;
        }
        Self::checked(guard, params, grouping).map(Some)
    }

    pub fn checked(guard: proto::Guard, params: &Params, grouping: Grouping) -> Result<Self> {
        check_positive(guard.scale, "a scale")?;
        check_positive(guard.bound, "a bound")?;
        check_room(guard.bound * guard.scale, params.check_limbs(guard.limbs)?, params)?;
        Ok(Self { message: guard, period: if guard.per_sample { grouping.size.max(2) } else { 2 } })
    }

    pub fn limbs(&self) -> usize {
        self.message.limbs as usize
    }

    pub fn sum<'a>(
        &self,
        guarded: impl Iterator<Item = &'a Ciphertext>,
        params: &Params,
    ) -> Result<Trimmed> {
        let terms: Vec<_> =
            guarded.map(|term| (&term.inner, self.message.scale / term.scale)).collect();
        let sum = integer_sum(&terms, params.basis(self.limbs()))?;
        Ok(Trimmed::new(&sum, self.limbs(), coefficient_count(self.period), params))
    }

    /// The means that depend on this member of the group.
    pub fn means<'a>(
        &self,
        reading: &'a Reading,
        member: usize,
        group_size: usize,
    ) -> impl Iterator<Item = &'a Complex> + use<'a> {
        let (start, step) = if self.message.per_sample { (member, group_size) } else { (0, 1) };
        reading.member(start, step)
    }

    /// A sum that wrapped around the modulus is unlikely to leave any mean within the bound.
    pub fn read(&self, reply: &mut Reader, secret: &SecretKey) -> Result<Reading> {
        Reading::take(reply, secret, 1, self.limbs(), self.period, self.message.scale)
    }
}
