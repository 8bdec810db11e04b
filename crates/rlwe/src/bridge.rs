//! Raising the modulus under a sparse secret (Bossuat, Troncoso-Pastoriza and Hubaux, 2022).
//!
//! A ciphertext modulo the first prime `q`, read as integers, decrypts to its plaintext plus a
//! multiple of `q`. Under a secret with `h` nonzero coefficients that is a sum of `h + 1` numbers
//! within `q / 2`, so the multiple is small, and not merely likely to be.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::security::{SPARSE_WEIGHT, check_sparse};
use tenfold_base::{Result, random::Stream, threads};
use tenfold_ring::{Centred, Limb, Poly, Start, Term};
use zeroize::Zeroizing;

use crate::secret::sample;
use crate::{Ciphertext, Mask, Params, SecretKey, Wide};

/// A switching key for ciphertexts of one limb, whose mask is therefore a single digit.
struct Crossing {
    limbs: usize,
    body: Poly,
    mask: Mask,
}

/// The keys to a sparse secret and back. That secret encrypts one of them, on the first prime and
/// the special primes of `low`, and is then wiped.
pub struct Bridge {
    down: Crossing,
    up: Crossing,
}

impl Crossing {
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

    fn switch(&self, ciphertext: &Ciphertext, params: &Params) -> Wide<'static> {
        let (basis, first) = (params.extended(self.limbs), params.basis(1));
        let [body, mask] =
            threads::join(|k| Centred::new(&ciphertext.parts[k].limbs()[..1], first));
        let rows = threads::map(basis.len(), |i| {
            let (q, [mut low, mut high]) =
                (&basis[i], [(); 2].map(|()| Limb::scratch(params.degree())));
            let raised = (i < self.limbs).then(|| {
                let mut raised = body.coefficients(q, params.special_product(q));
                q.evaluate(&mut raised);
                raised
            });
            let start = raised.as_ref().map_or(Start::Zero, |raised| Start::From(raised));
            let (digit, uniform) = (mask.evaluate(q), self.mask.limb(i, q));
            let term = Term { shared: &digit, others: [&self.body[i], &uniform[..]] };
            q.sum_products([&mut low, &mut high], [start, Start::Zero], &[term]);
            [low, high]
        });
        let inner = Cow::Owned(Ciphertext { key: ciphertext.key, parts: Poly::from_rows(rows) });
        Wide { inner, limbs: self.limbs, raised: true }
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

/// `low` and `tall` begin with the same prime.
impl Bridge {
    pub fn check(low: &Params) -> Result<()> {
        check_sparse(low.degree(), low.extended(1).iter().map(|q| q.value()))
    }

    /// From one secret, on both sets of primes.
    pub fn generate(low: &SecretKey, tall: &SecretKey) -> Result<Self> {
        Self::check(low.params())?;
        let coefficients = Stream::fresh()?.sparse(low.params().degree(), SPARSE_WEIGHT);
        let sparse = |params: &Arc<Params>| SecretKey::new(params, low.id(), coefficients.clone());
        Ok(Self {
            down: Crossing::generate(low, &sparse(low.params()), 1)?,
            up: Crossing::generate(&sparse(tall.params()), tall, tall.params().limbs())?,
        })
    }

    /// The first limb's plaintext plus at most `SPARSE_WEIGHT / 2` times the first prime in each
    /// coefficient, on the whole of `tall`.
    pub fn raise(&self, ciphertext: &Ciphertext, low: &Params, tall: &Params) -> Wide<'static> {
        self.up.switch(&self.down.switch(ciphertext, low).lower(0, low), tall)
    }

    pub fn write(&self, writer: &mut Writer, low: &Params, tall: &Params) -> Result<()> {
        self.down.write(writer, low)?;
        self.up.write(writer, tall)
    }

    pub fn read(reader: &mut Reader, low: &Params, tall: &Params) -> Result<Self> {
        let down = Crossing::read(reader, 1, low)?;
        Ok(Self { down, up: Crossing::read(reader, tall.limbs(), tall)? })
    }
}
