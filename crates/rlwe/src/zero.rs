//! Encryptions of zero that are made ahead of time, so that encrypting later is one addition.

use tenfold_ring::{Coefficients, Limb, Poly};
use zeroize::Zeroizing;

use crate::{KeyId, Mask, Params, Seeded};

/// An encryption of zero, for one use. Subtracting it from the ciphertext made of it would reveal
/// the message, so it is wiped on drop and has no `Clone`.
pub struct Zero {
    key: KeyId,
    body: Zeroizing<Poly>,
    mask: Mask,
}

impl Zero {
    /// Calls `encrypt` on the zero polynomial, over the whole chain.
    pub fn new<E>(
        params: &Params,
        encrypt: impl FnOnce(&Poly<Coefficients>) -> Result<Seeded, E>,
    ) -> Result<Self, E> {
        let zero = Poly::new((0..params.limbs()).map(|_| Limb::zero(params.degree())).collect());
        encrypt(&zero).map(|Seeded { key, body, mask }| Self { key, body: body.into(), mask })
    }

    pub fn bytes(params: &Params) -> usize {
        2 * size_of::<u64>() * params.degree() * params.limbs()
    }

    /// The ciphertext has as many limbs as the message.
    pub fn encrypt(self, message: &Poly<Coefficients>, params: &Params) -> Seeded {
        let basis = params.basis(message.limbs().len());
        let mut body = message.clone().evaluate(basis);
        body.add_assign(&self.body, basis);
        Seeded { key: self.key, body, mask: self.mask.prefix(basis.len()) }
    }
}
