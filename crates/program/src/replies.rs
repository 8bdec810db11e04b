//! How finished ciphertexts become a reply: in the program's own ring, or in a small one.

use tenfold_base::{Error, Result, ensure};
use tenfold_ckks::{coefficient_count, integer_sum};
use tenfold_rlwe::{Ciphertext, Params, SmallRing, SmallRingKey, Trimmed};

/// The way of one value into a reply.
#[derive(Clone, Copy)]
pub(crate) struct Sent {
    /// The limbs of the value that are read.
    pub source_limbs: usize,
    /// The whole number by which it is multiplied before its modulus is switched.
    factor: f64,
    /// Its limbs and its scale in the reply.
    pub limbs: usize,
    pub scale: f64,
}

impl Sent {
    /// In a small ring, a value with more room than it needs is brought to between half of `wanted`
    /// and all of it. So the small modulus spends no bits on that room.
    pub fn new(
        (limbs, scale): (usize, f64),
        wanted: f64,
        params: &Params,
        ring: Option<&SmallRing>,
    ) -> Self {
        let own = Self { source_limbs: limbs, factor: 1.0, limbs, scale };
        ring.map_or(own, |ring| {
            let switched = scale * ring.factor(params.basis(limbs));
            let factor = (wanted / switched).floor().max(1.0);
            Self { factor, limbs: ring.params().limbs(), scale: switched * factor, ..own }
        })
    }

    pub fn trim(
        &self,
        ciphertext: &Ciphertext,
        period: usize,
        params: &Params,
        ring: Option<(&SmallRing, &SmallRingKey)>,
    ) -> Result<Trimmed> {
        let (len, basis) = (coefficient_count(period), params.basis(self.source_limbs));
        let Some((ring, key)) = ring else {
            return Ok(Trimmed::new(ciphertext, self.limbs, len, params));
        };
        let small = ring.switch(&integer_sum(&[(ciphertext, self.factor)], basis)?, basis, key)?;
        Ok(Trimmed::new(&small, self.limbs, len, ring.params()))
    }
}

/// The ring of a model's replies, if that is not its own.
pub(crate) fn small_ring(
    message: Option<&tenfold_base::proto::Parameters>,
    shares: u32,
    params: &Params,
) -> Result<Option<SmallRing>> {
    // The flood is sized for the noise of one secret.
    if message.is_some() && shares > 0 {
        return Err(Error::malformed("a shareable model replies in another ring"));
    }
    message.map(|message| SmallRing::new(message, params)).transpose()
}

pub(crate) fn check_period(period: usize, params: &Params) -> Result<()> {
    ensure!(coefficient_count(period) <= params.degree(), malformed, "a reply exceeds its ring");
    Ok(())
}
