//! Public-key encryption.

use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, random::Stream, threads};
use tenfold_ring::{Coefficients, Poly, Start, divide_and_round};
use zeroize::Zeroizing;

use crate::secret::{noisy, sample};
use crate::{Ciphertext, KeyId, Mask, Params, SecretKey};

/// An encryption of zero modulo `QP`. Dividing by `P` leaves only rounding as a fresh
/// ciphertext's noise.
pub struct PublicKey {
    params: Arc<Params>,
    id: KeyId,
    body: Poly,
    mask: Mask,
}

impl PublicKey {
    pub fn generate(secret: &SecretKey) -> Result<Self> {
        let params = Arc::clone(secret.params());
        let (body, seed, mask) =
            sample(None, params.extended(params.limbs()), |i| &secret.negative[i])?;
        Ok(Self { params, id: secret.id(), body, mask: Mask::Expanded(seed, mask) })
    }

    /// The body and the mask, over the whole extended basis.
    pub fn from_parts(params: &Arc<Params>, id: KeyId, [body, mask]: [Poly; 2]) -> Self {
        Self { params: Arc::clone(params), id, body, mask: Mask::Explicit(mask) }
    }

    pub fn to_parts(&self) -> [Poly; 2] {
        [self.body.clone(), self.mask.clone().into_poly(self.params.extended(self.params.limbs()))]
    }

    /// The ciphertext has as many limbs as the message.
    pub fn encrypt(&self, message: &Poly<Coefficients>) -> Result<Ciphertext> {
        let (params, limbs) = (&self.params, message.limbs().len());
        let basis = params.extended(limbs);
        let blind = Poly::from_signed(&Stream::fresh()?.ternary(params.degree()), 1, basis);
        let blind = Zeroizing::new(blind.evaluate(basis));
        let [body, mask] = threads::join(|k| -> Result<Poly> {
            let mut sum = noisy(None, basis)?.into_limbs();
            threads::for_each(&mut sum, |i, limb| {
                let at = Params::position(i, limbs, params.limbs());
                let key = if k == 0 { &self.body[at] } else { &self.mask.limb(at, &basis[i])[..] };
                basis[i].multiply(limb, Start::Output, &blind[i], key);
            });
            Ok(divide_and_round(&Poly::new(sum), basis, limbs))
        });
        let mut ciphertext = Ciphertext { key: self.id, parts: [body?, mask?] };
        ciphertext.add_plain(&Zeroizing::new(message.clone().evaluate(&basis[..limbs])), params);
        Ok(ciphertext)
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let basis = self.params.extended(self.params.limbs());
        self.body.write(writer, basis)?;
        self.mask.write(writer, basis)
    }

    pub fn read(reader: &mut Reader, id: KeyId, params: &Arc<Params>) -> Result<Self> {
        let basis = params.extended(params.limbs());
        let (body, mut mask) =
            (Poly::read(reader, basis, params.degree())?, Mask::read(reader, basis)?);
        mask.expand(basis);
        Ok(Self { params: Arc::clone(params), id, body, mask })
    }
}
