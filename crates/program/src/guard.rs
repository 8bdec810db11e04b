//! How a client learns that a polynomial's input left the interval that it was fitted on.
//!
//! A guarded value is within [-1, 1] while that input is, and huge soon after. It is a Chebyshev
//! polynomial of the input, or the square of how far the input is from what a bootstrap made of it.
//! The reply carries their sum with only a few coefficients of its body, which show each sample's
//! mean over its slots and nothing of any one. That takes no rotation.

use tenfold_base::container::Reader;
use tenfold_base::{Error, Result, proto};
use tenfold_ckks::{Ciphertext, Complex, integer_sum};
use tenfold_ring::Prime;
use tenfold_rlwe::{self as rlwe, Params, SecretKey, SmallRing};

use crate::Grouping;
use crate::reading::Reading;
use crate::replies::{Sent, check_period};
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
        (params, ring): (&Params, Option<&SmallRing>),
        grouping: Grouping,
    ) -> Result<Option<(Self, Sent)>> {
        if header.guards.is_empty() {
            return Ok(None);
        }
        let (mut limbs, mut bound) = (usize::MAX, 0.0);
        for &value in &header.guards {
            let value = values.get(value as usize).filter(|value| value.frequency.is_none());
            let value = value.ok_or_else(|| Error::malformed("a guard is never computed"))?;
            limbs = limbs.min(value.limbs);
            bound += SLACK * value.layout.ciphertexts as f64;
        }
        let scale = Self::sum_scale(header.guards.iter().map(|&own| values[own as usize].scale));
        let sent = Sent::new((limbs, scale), header.guard_reply_scale, params, ring);
        let (limbs, per_sample) = (sent.limbs as u32, header.guard_per_sample);
        let guard = proto::Guard { limbs, scale: sent.scale, bound, per_sample };
        Ok(Some((Self::checked(guard, ring.map_or(params, |own| own.params()), grouping)?, sent)))
    }

    fn sum_scale(scales: impl Iterator<Item = f64>) -> f64 {
        RESOLUTION * scales.fold(0.0, f64::max)
    }

    pub fn checked(guard: proto::Guard, params: &Params, grouping: Grouping) -> Result<Self> {
        check_positive(guard.scale, "a scale")?;
        check_positive(guard.bound, "a bound")?;
        check_room(guard.bound * guard.scale, params.check_limbs(guard.limbs)?, params)?;
        let period = if guard.per_sample { grouping.size.max(2) } else { 2 };
        check_period(period, params)?;
        Ok(Self { message: guard, period })
    }

    pub fn limbs(&self) -> usize {
        self.message.limbs as usize
    }

    pub fn sum(guarded: &[&Ciphertext], basis: &[Prime]) -> Result<rlwe::Ciphertext> {
        let scale = Self::sum_scale(guarded.iter().map(|term| term.scale));
        let terms = Vec::from_iter(guarded.iter().map(|term| (&term.inner, scale / term.scale)));
        integer_sum(&terms, basis)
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
