//! One tensor of a reply, decrypted and not yet checked.

use tenfold_base::Result;
use tenfold_base::container::Reader;
use tenfold_ckks::{Complex, coefficient_count, decode};
use tenfold_ring::to_floats;
use tenfold_rlwe::{SecretKey, Trimmed};

pub(crate) struct Reading {
    pub slots: Vec<Complex>,
    /// Whether some coefficient is over an eighth of the modulus. A slot so large that any of them
    /// wraps around leaves them spread over the whole modulus.
    pub near_modulus: bool,
}

impl Reading {
    pub fn take(
        reply: &mut Reader,
        secret: &SecretKey,
        ciphertexts: usize,
        limbs: usize,
        period: usize,
        scale: f64,
    ) -> Result<Self> {
        let (params, mut reading) = (secret.params(), Self { slots: vec![], near_modulus: false });
        let basis = params.basis(limbs);
        let eighth = basis.iter().map(|q| q.value() as f64).product::<f64>() / 8.0;
        for _ in 0..ciphertexts {
            let plain =
                Trimmed::read(reply, limbs, coefficient_count(period), params)?.decrypt(secret);
            let slots = decode(&plain, scale, basis);
            // No coefficient is larger than the largest slot.
            if peak(&slots) * scale >= eighth {
                reading.near_modulus |= !to_floats(&plain, basis).iter().all(|c| c.abs() < eighth);
            }
            reading.slots.extend(slots);
        }
        Ok(reading)
    }

    /// Parts the slots of paired ciphertexts, of which there were `count` with this period. The last
    /// of an odd count has no partner, and keeps its imaginary parts.
    pub fn unpair(&mut self, count: usize, period: usize) {
        let (pairs, last) = self.slots.split_at(count / 2 * period);
        let mut slots = Vec::with_capacity(count * period);
        for pair in pairs.chunks(period) {
            let signs = [1.0, -1.0].into_iter().cycle();
            slots.extend(pair.iter().map(|slot| Complex::from(slot.re)));
            slots.extend(pair.iter().zip(signs).map(|(slot, sign)| Complex::from(sign * slot.im)));
        }
        slots.extend(last);
        self.slots = slots;
    }

    /// The slots of one member of a group.
    pub fn member(
        &self,
        member: usize,
        group_size: usize,
    ) -> impl Iterator<Item = &Complex> + Clone {
        self.slots.iter().skip(member).step_by(group_size)
    }
}

/// A bound on the slots' magnitudes. A value too large for a double decodes to NaN.
pub(crate) fn peak<'a>(slots: impl IntoIterator<Item = &'a Complex>) -> f64 {
    let size = |slot: &Complex| if slot.is_nan() { f64::INFINITY } else { slot.l1_norm() };
    slots.into_iter().map(size).fold(0.0, f64::max)
}
