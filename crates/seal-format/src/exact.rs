//! TenSEAL's BFV values as the engine's exact vectors.

use std::sync::Arc;

use tenfold_arrays::exact::{ExactContext, ExactVector};
use tenfold_arrays::sum_strided;
use tenfold_base::{ErrorKind, Result};
use tenfold_bfv::switch_up;

use crate::chunks::{Loaded, masked, period_of_sum, repeat};
use crate::{Context, Encrypted, Form, Scaled};

/// A context, with the engine for its plain modulus.
pub struct Residues {
    context: Context,
    engine: Arc<ExactContext>,
}

impl Residues {
    pub fn new(context: &Context) -> Result<Self> {
        let modulus = context.parameters().plain_modulus.ok_or_else(|| {
            ErrorKind::Unsupported.error("this context is for CKKS. Make one for BFV.")
        })?;
        let engine = ExactContext::modular(Arc::clone(context.keyring()), modulus)?;
        Ok(Self { context: context.clone(), engine })
    }

    pub fn engine(&self) -> &Arc<ExactContext> {
        &self.engine
    }

    /// `vector` with these keys, repeated to `size` values. The caller has compared the keys.
    pub fn adopt(&self, vector: &ExactVector, size: usize) -> Result<ExactVector> {
        match vector.in_context(&self.engine) {
            Ok(same) if size == same.size() => Ok(same),
            _ => {
                let chunks = repeat(vector.under(0), vector.size(), size, self.context.keyring())?;
                ExactVector::modular(&self.engine, size, chunks)
            }
        }
    }

    pub fn sum_strided(
        &self,
        vector: &ExactVector,
        stride: usize,
        count: usize,
    ) -> Result<ExactVector> {
        let keyring = self.context.keyring();
        let sum = sum_strided(vector.under(0), stride, count, keyring)?;
        ExactVector::modular(
            &self.engine,
            period_of_sum(vector.size(), stride, count, keyring),
            vec![sum],
        )
    }

    pub fn read(&self, bytes: &[u8], form: Form) -> Result<Loaded<ExactVector>> {
        let parameters = self.context.parameters();
        let whole = |chunk| switch_up(chunk, &parameters.params);
        let vector = |size, _, chunks: Vec<_>| {
            ExactVector::modular(&self.engine, size, chunks.into_iter().map(whole).collect())
        };
        Encrypted::read(bytes, form, &self.context)?.into_vectors(form, parameters.slots(), vector)
    }

    pub fn write(
        &self,
        Loaded { dimensions, batch, vectors }: Loaded<&ExactVector>,
    ) -> Result<Vec<u8>> {
        let scaled = |chunk| Ok(Scaled { inner: masked(chunk, &self.context)?, scale: 1.0 });
        let ciphertexts = vectors.iter().flat_map(|vector| vector.under(0)).map(scaled);
        let ciphertexts = ciphertexts.collect::<Result<_>>()?;
        Encrypted { dimensions, ciphertexts, scale: 1.0, batch }.write(self.context.parameters())
    }
}
