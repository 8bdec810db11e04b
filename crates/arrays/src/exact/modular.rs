//! Arithmetic modulo one given prime, as SEAL has it, for ciphertexts whose history is not known.
//!
//! Such ciphertexts have no bound on their noise, so decryption measures it instead.

use std::sync::{Arc, OnceLock};

use tenfold_base::{Result, ensure, threads};
use tenfold_bfv::{Encoder, Multiplier, NoiseModel};
use tenfold_rlwe::Ciphertext;

use super::settings::MAX_DEPTH;
use super::{ExactContext, ExactVector, Settings};
use crate::Keyring;

impl ExactContext {
    /// Results wrap modulo `modulus`, and decrypt to the residue nearest zero.
    pub fn modular(keyring: Arc<Keyring>, modulus: u64) -> Result<Arc<Self>> {
        let params = keyring.params();
        Ok(Arc::new(Self {
            settings: Settings::new(MAX_DEPTH, &modulus.to_le_bytes(), 0)?,
            encoders: vec![Encoder::new(params, modulus)?],
            multiplier: Multiplier::new(params)?,
            model: NoiseModel::new(params, params.limbs(), modulus),
            modular: true,
            keyring,
        }))
    }

    /// For each ciphertext, the bits by which its noise may still grow. Noise that has overflowed
    /// is uniform, and so shows as none left.
    pub fn measure_room(&self, vector: &ExactVector) -> Result<Vec<f64>> {
        let (secret, ciphertexts) = (self.keyring.secret()?, vector.under(0));
        self.check_same(&vector.context)?;
        threads::try_map(ciphertexts.len(), |index| {
            let phase = secret.decrypt(&ciphertexts[index])?;
            Ok(-1.0 - self.encoders[0].measure_noise(&phase))
        })
    }

    /// Keeps a bit to spare, so that no coefficient can have crossed the limit unseen.
    pub(super) fn check_measured_noise(&self, vector: &ExactVector) -> Result<()> {
        ensure!(
            !self.modular || self.measure_room(vector)?.iter().all(|&room| room >= 1.0),
            Depth,
            "the noise has outgrown the modulus, and the values are lost. Use fewer products in a \
             row, a larger ring degree or a smaller plain modulus. If the data was loaded, check \
             that it is under this key."
        );
        Ok(())
    }
}

impl ExactVector {
    /// Whole-chain ciphertexts that hold `size` values, in a context from [`ExactContext::modular`].
    pub fn modular(
        context: &Arc<ExactContext>,
        size: usize,
        ciphertexts: Vec<Ciphertext>,
    ) -> Result<Self> {
        let fits = |ciphertext: &Ciphertext| {
            ciphertext.limbs() == context.params().limbs() && ciphertext.key == context.keyring.id()
        };
        ensure!(
            context.modular
                && ciphertexts.len() == context.layout(size)?.ciphertexts
                && ciphertexts.iter().all(fits),
            malformed,
            "the ciphertexts do not fit the vector"
        );
        Ok(Self {
            context: Arc::clone(context),
            size,
            decimals: 0,
            depth: MAX_DEPTH,
            noise: context.model.fresh(),
            ciphertexts: ciphertexts.into(),
            shares: 1,
            gathered: OnceLock::new(),
            seeds: None,
            checks: <_>::default(),
        })
    }
}
