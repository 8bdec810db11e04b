//! Ring switching (Gentry, Halevi, Peikert and Smart, ePrint 2012/240), which makes replies small.
//!
//! A finished ciphertext has a short modulus, for which a far smaller ring is secure. It is
//! switched to a secret `t(X^k)`, and every `k`th coefficient of it is then a ciphertext under `t`.
//! A key under `t(X^k)` is `k` independent samples under `t`, so it is as secure as the small ring.

use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, proto};
use tenfold_ring::{Limb, Poly, Prime, divide_and_round};

use crate::{
    Ciphertext, EvaluationKeys, Evaluator, KeyId, KeyShape, Params, Purpose, Quadratic, SecretKey,
    SwitchKey,
};

/// A small ring with primes of its own.
pub struct SmallRing {
    small: Arc<Params>,
    /// The same primes in the large ring, where the key switch happens.
    large: Arc<Params>,
}

/// The key from the main secret to that of a small ring.
pub struct SmallRingKey(EvaluationKeys);

impl SmallRing {
    /// The message may come from anyone. It is checked for 128 bits at its own degree.
    pub fn new(message: &proto::Parameters, main: &Params) -> Result<Self> {
        let small = Params::from_proto(Some(message))?;
        let chain = main.basis(main.limbs());
        ensure!(
            small.degree() < main.degree()
                && !small.special().is_empty()
                && chain.iter().all(|q| !message.primes.contains(&q.value())),
            malformed,
            "the ring of replies does not fit the model's"
        );
        let large = proto::Parameters { degree: main.degree() as u32, ..message.clone() };
        Ok(Self { small, large: Params::from_proto(Some(&large))? })
    }

    pub fn params(&self) -> &Arc<Params> {
        &self.small
    }

    fn shape(&self) -> KeyShape {
        KeyShape { purpose: Purpose::Relinearise, limbs: self.large.limbs(), digit_width: 1 }
    }

    pub fn key_bytes(&self) -> usize {
        self.shape().packed_bytes(&self.large)
    }

    /// `small` is what [`SecretKey::derive`] makes of `main` for this ring.
    pub fn write_key(
        &self,
        main: &SecretKey,
        small: &SecretKey,
        writer: &mut Writer,
    ) -> Result<()> {
        let (old, new) = (main.on(&self.large), small.on(&self.large));
        SwitchKey::between(&old.positive, &new.negative, self.shape(), &self.large)?
            .write(writer, &self.large)
    }

    pub fn read_key(&self, reader: &mut Reader, id: KeyId) -> Result<SmallRingKey> {
        let (key, mut keys) = (SwitchKey::read(reader, &self.large)?, EvaluationKeys::new(id));
        ensure!(key.shape == self.shape(), malformed, "a key is not the one that replies need");
        keys.insert(key, &self.large);
        Ok(SmallRingKey(keys))
    }

    /// What switching from `basis` multiplies a plaintext by.
    pub fn factor(&self, basis: &[Prime]) -> f64 {
        let product = |basis: &[Prime]| basis.iter().map(|q| q.value() as f64).product::<f64>();
        product(self.small.basis(self.small.limbs())) / product(basis)
    }

    /// Switches the modulus from `basis`, then the key, then the ring. The plaintext must lie in the
    /// small ring. Each of the first two steps adds a rounding.
    pub fn switch(
        &self,
        ciphertext: &Ciphertext,
        basis: &[Prime],
        key: &SmallRingKey,
    ) -> Result<Ciphertext> {
        let (limbs, degree) = (self.large.limbs(), self.large.degree());
        let own = self.large.basis(limbs);
        let Ciphertext { key: id, parts: [body, mask] } = ciphertext.map(|_, part| {
            let product = part.scale(basis, |_, q| q.product(own.iter().map(|p| p.value())));
            let zeros = (0..limbs).map(|_| Limb::zero(degree));
            let both = Poly::new(zeros.chain(product.into_limbs()).collect());
            divide_and_round(&both, &[own, basis].concat(), limbs)
        });
        // Relinearisation switches the third part from whatever secret the key encrypts.
        let nothing = Poly::new((0..limbs).map(|_| Limb::zero(degree)).collect());
        let evaluator = Evaluator { params: &self.large, keys: &key.0 };
        let switched =
            evaluator.relinearise(&Quadratic { key: id, parts: [body, nothing, mask] })?;
        Ok(switched.mod_down(0, &self.large).map(|_, part| {
            let kept = part.clone().interpolate(own).subring(self.small.degree());
            kept.evaluate(self.small.basis(limbs))
        }))
    }
}
