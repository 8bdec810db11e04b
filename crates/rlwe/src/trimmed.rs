//! Smaller replies, which leave out the part of a ciphertext that decryption does not need.

use tenfold_base::Result;
use tenfold_base::container::{Reader, Writer};
use tenfold_ring::{Coefficients, Poly};
use zeroize::Zeroizing;

use crate::{Ciphertext, Params, SecretKey};

/// A finished ciphertext whose plaintext lies in a subring, as that of repeating slots does.
///
/// Only the subring's coefficients of the body are kept, which nearly halves the size, and the
/// noise outside the subring goes with the rest.
pub struct Trimmed {
    body: Poly<Coefficients>,
    mask: Poly,
}

impl Trimmed {
    /// Keeps `limbs` limbs, and the subring with `len` coefficients.
    pub fn new(ciphertext: &Ciphertext, limbs: usize, len: usize, params: &Params) -> Self {
        let body = ciphertext.parts[0].prefix(limbs).interpolate(params.basis(limbs));
        Self { body: body.subring(len), mask: ciphertext.parts[1].prefix(limbs) }
    }

    /// The subring's coefficients of the plaintext plus noise. The caller has checked the key.
    pub fn decrypt(&self, secret: &SecretKey) -> Zeroizing<Poly<Coefficients>> {
        let mut sum = Zeroizing::new(secret.unmask(None, &self.mask).subring(self.body.width()));
        sum.add_assign(&self.body, secret.params().basis(self.mask.limbs().len()));
        sum
    }

    pub fn write(&self, writer: &mut Writer, params: &Params) -> Result<()> {
        let basis = params.basis(self.mask.limbs().len());
        self.body.write(writer, basis)?;
        self.mask.write(writer, basis)
    }

    pub fn read(reader: &mut Reader, limbs: usize, len: usize, params: &Params) -> Result<Self> {
        let basis = params.basis(limbs);
        Ok(Self {
            body: Poly::read(reader, basis, len)?,
            mask: Poly::read(reader, basis, params.degree())?,
        })
    }
}
