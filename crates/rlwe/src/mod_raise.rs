//! ModRaise, the step of bootstrapping that gives a ciphertext all its primes back, with
//! sparse-secret encapsulation (Bossuat, Troncoso-Pastoriza and Hubaux, ePrint 2022/024).
//!
//! A ciphertext modulo the first prime `q`, read as integers, decrypts to its plaintext plus a
//! multiple of `q`. Under a secret with `h` nonzero coefficients, that is a sum of `h + 1` numbers
//! within `q / 2`. So the multiple is at most `(h + 1) / 2`, with no chance of failure.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::security::{SPARSE_WEIGHT, check_sparse};
use tenfold_base::{Result, random::Stream, threads};
use tenfold_ring::{BaseConverter, Limb, Poly, Start, Term};
use zeroize::Zeroizing;

use crate::secret::sample;
use crate::{Ciphertext, Lazy, Mask, Params, SecretKey};

/// A switching key for ciphertexts of one limb, whose mask is therefore a single digit.
struct SingleDigitKey {
    limbs: usize,
    body: Poly,
    mask: Mask,
}

/// The keys that switch to a sparse secret and back. Only `to_sparse` is encrypted under the sparse
/// secret, on a modulus small enough for that: the first prime and the special primes of `low`. The
/// sparse secret is wiped once the keys are made.
pub struct ModRaiseKeys {
    to_sparse: SingleDigitKey,
    to_dense: SingleDigitKey,
}

impl SingleDigitKey {
    fn generate(old: &SecretKey, new: &SecretKey, limbs: usize) -> Result<Self> {
        let params = new.params();
        let basis = params.extended(limbs);
        let (body, seed, _) =
            sample(None, basis, |i| &new.negative[Params::position(i, limbs, params.limbs())])?;
        let message =
            Zeroizing::new(old.positive.scale(&basis[..limbs], |_, q| params.special_product(q)));
        let mut body = body.into_limbs();
        for ((limb, message), q) in body.iter_mut().zip(message.limbs()).zip(basis) {
            q.add_assign(limb, message);
        }
        Ok(Self { limbs, body: Poly::new(body), mask: Mask::Seeded(seed) })
    }

    fn switch(&self, ciphertext: &Ciphertext, params: &Params) -> Lazy<'static> {
        let (basis, first) = (params.extended(self.limbs), params.basis(1));
        let [body, mask] =
            threads::join(|k| BaseConverter::new(&ciphertext.parts[k].limbs()[..1], first));
        let rows = threads::map(basis.len(), |i| {
            let (q, [mut low, mut high]) =
                (&basis[i], [(); 2].map(|()| Limb::scratch(params.degree())));
            let lifted = (i < self.limbs).then(|| {
                let mut lifted = body.coefficients(q, params.special_product(q));
                q.evaluate(&mut lifted);
                lifted
            });
            let start = lifted.as_ref().map_or(Start::Zero, |lifted| Start::From(lifted));
            let (digit, uniform) = (mask.evaluate(q), self.mask.limb(i, q));
            let term = Term { shared: &digit, others: [&self.body[i], &uniform[..]] };
            q.sum_products([&mut low, &mut high], [start, Start::Zero], &[term]);
            [low, high]
        });
        let inner = Cow::Owned(Ciphertext { key: ciphertext.key, parts: Poly::from_rows(rows) });
        Lazy { inner, limbs: self.limbs, extended: true }
    }

    fn write(&self, writer: &mut Writer, params: &Params) -> Result<()> {
        let basis = params.extended(self.limbs);
        self.body.write(writer, basis)?;
        self.mask.write(writer, basis)
    }

    fn read(reader: &mut Reader, limbs: usize, params: &Params) -> Result<Self> {
        let basis = params.extended(limbs);
        let body = Poly::read(reader, basis, params.degree())?;
        Ok(Self { limbs, body, mask: Mask::read(reader, basis)? })
    }
}

/// `low` has the primes before ModRaise and `high` those after it. They begin with the same prime.
impl ModRaiseKeys {
    pub fn check(low: &Params) -> Result<()> {
        check_sparse(low.degree(), low.extended(1).iter().map(|q| q.value()))
    }

    /// `low` and `high` are the same secret, on the two sets of primes.
    pub fn generate(low: &SecretKey, high: &SecretKey) -> Result<Self> {
        Self::check(low.params())?;
        let coefficients = Stream::fresh()?.sparse(low.params().degree(), SPARSE_WEIGHT);
        let sparse = |params: &Arc<Params>| SecretKey::new(params, low.id(), coefficients.clone());
        Ok(Self {
            to_sparse: SingleDigitKey::generate(low, &sparse(low.params()), 1)?,
            to_dense: SingleDigitKey::generate(
                &sparse(high.params()),
                high,
                high.params().limbs(),
            )?,
        })
    }

    /// Takes the first limb to all the primes of `high`. Each coefficient of the plaintext gains a
    /// multiple of the first prime, of at most `SPARSE_WEIGHT / 2` times.
    pub fn mod_raise(&self, ciphertext: &Ciphertext, low: &Params, high: &Params) -> Lazy<'static> {
        self.to_dense.switch(&self.to_sparse.switch(ciphertext, low).mod_down(0, low), high)
    }

    pub fn write(&self, writer: &mut Writer, low: &Params, high: &Params) -> Result<()> {
        self.to_sparse.write(writer, low)?;
        self.to_dense.write(writer, high)
    }

    pub fn read(reader: &mut Reader, low: &Params, high: &Params) -> Result<Self> {
        let to_sparse = SingleDigitKey::read(reader, 1, low)?;
        Ok(Self { to_sparse, to_dense: SingleDigitKey::read(reader, high.limbs(), high)? })
    }
}
