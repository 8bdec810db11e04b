//! Encryption, decryption, and decryption that may be shared.

use std::path::Path;
use std::sync::Arc;

use tenfold_base::{Result, ensure, random::Stream, threads};
use tenfold_ckks::{Complex, coefficient_count, decode, encode};
use tenfold_program::Ledger;
use zeroize::Zeroizing;

use super::noise::{FLOAT_ERROR, flooded_error};
use super::{Estimate, RealContext, RealVector};
use crate::check_size;
use crate::memory::reserve_vector;

impl RealVector {
    /// The noise that a shared decryption's flood must hide. An estimate read from a file is only
    /// another party's claim, so it is never taken to be below the noise of one rescale.
    fn noise_to_hide(&self) -> f64 {
        self.bounds.estimate.noise.max(self.context.noise.rescale / self.scale)
    }

    /// How far a decrypted value may be from the true one, also if the decryption is shared.
    pub fn error(&self) -> f64 {
        let flood = flooded_error(self.context.settings().shares, self.layout().period) - 1.0;
        self.bounds.error + flood * self.noise_to_hide()
    }
}

impl RealContext {
    pub fn encrypt(self: &Arc<Self>, values: &[f64]) -> Result<RealVector> {
        let (params, bound, scale) =
            (self.params(), self.settings().bound, self.scale(self.depth()));
        let layout = check_size(values.len(), params.limbs(), self.keyring())?;
        ensure!(
            values.iter().fold(true, |fits, value| fits & (value.abs() <= bound)),
            ValueBeyondBound { bound }
        );
        reserve_vector(layout.ciphertexts * params.limbs() * params.degree() * 16)?;
        let seeded = threads::try_map(layout.ciphertexts, |index| {
            let plain = encode(
                layout.chunk(values, index),
                layout.period,
                scale,
                params.basis(params.limbs()),
            )?;
            self.keyring().encrypt(&plain.spread(params.degree()))
        })?;
        let estimate = Estimate {
            magnitude: bound,
            noise: self.noise.fresh / scale,
            drift: bound * FLOAT_ERROR,
        };
        RealVector::from_seeded(self, values.len(), scale, estimate, seeded)
    }

    /// One period of one ciphertext, with no check of its values.
    pub fn decrypt_slots(&self, vector: &RealVector, index: usize) -> Result<Vec<Complex>> {
        self.check_same(&vector.context)?;
        let mut plain = self.keyring().secret()?.decrypt(&vector.ciphertexts[index])?;
        let len = coefficient_count(vector.layout().period);
        if len < plain.width() {
            plain = Zeroizing::new(plain.subring(len));
        }
        Ok(decode(&plain, vector.scale, self.params().basis(vector.limbs())))
    }

    /// Decrypts, and verifies the vector's checks. Whoever holds the ciphertext can work out the
    /// key from the result, so show them only what [`Self::share`] gives.
    pub fn decrypt(&self, vector: &RealVector) -> Result<Vec<f64>> {
        self.check_same(&vector.context)?;
        vector.marks.checks.iter().try_for_each(|check| check.verify(self))?;
        let (bound, period) = (self.settings().bound, vector.layout().period);
        let error = vector.bounds.estimate.error();
        reserve_vector(vector.size * 8)?;
        let limit = bound + error.min(bound.max(1.0));
        let mut values = vec![0.0; vector.size];
        threads::try_map_owned(values.chunks_mut(period).enumerate().collect(), |(index, out)| {
            let slots = self.decrypt_slots(vector, index)?;
            ensure!(
                slots.iter().fold(true, |fits, slot| fits & (slot.re.abs() <= limit)),
                ResultBeyondBound { bound }
            );
            // Imaginary parts should be zero and went through the same operations, so they measure
            // the error that this very computation had.
            ensure!(
                slots.iter().fold(true, |fits, slot| fits & (slot.im.abs() <= error)),
                ResultImprecise { bound }
            );
            out.iter_mut().zip(slots).for_each(|(value, slot)| *value = slot.re);
            Ok(())
        })?;
        Ok(values)
    }

    /// Adds what this process has shared so far, if anything, to the file `ledger`.
    pub fn record_shares(&self, ledger: &Path) -> Result<()> {
        let count = Ledger::of(self.keyring().id(), 0)?;
        if count.shared() > 0 { count.change(Some(ledger), Ok) } else { Ok(()) }
    }

    /// A decryption that is safe to show to those who hold the ciphertext: its noise is flooded.
    /// The key's count of these is kept for this process, and in the file `ledger`.
    pub fn share(&self, vector: &RealVector, ledger: Option<&Path>) -> Result<Vec<f64>> {
        let (shares, count) = (self.settings().shares, vector.ciphertexts.len() as u64);
        ensure!(shares > 0, ContextNotShareable);
        let mut values = self.decrypt(vector)?;
        Ledger::of(self.keyring().id(), 0)?.change(ledger, |shared| {
            ensure!(shared.saturating_add(count) <= shares, ContextSharesSpent { shares });
            Ok(shared + count)
        })?;
        let deviation =
            vector.noise_to_hide() * tenfold_ckks::noise::flooding(shares, vector.layout().period);
        // Snapping to a grid removes the low bits in which a floating-point sum betrays its terms.
        let grid = (deviation / 16.0).log2().floor().exp2();
        for (value, flood) in values.iter_mut().zip(Stream::fresh()?.normal(vector.size).iter()) {
            *value = ((*value + deviation * flood) / grid).round() * grid;
        }
        Ok(values)
    }
}
