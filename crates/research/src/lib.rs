//! The ciphertext arithmetic of the published caching schemes, which `python/tenfold/research/`
//! cites. What they make of it leaks its plaintext, so a [`Testbed`] has a key of its own, which
//! nothing else can use or store.

use std::sync::Arc;

use tenfold_base::{Result, ensure, random::Stream, security::Security, threads};
use tenfold_ckks::{decode, encode};
use tenfold_ring::{Limb, Poly, Prime, Start};
use tenfold_rlwe::{Ciphertext, Params, PublicKey, SecretKey};

/// Of one batch of ciphertexts.
const MAX_BYTES: usize = 8 << 30;
/// Box and Muller's method ends at 9.4 deviations.
const NORMAL_TAIL: f64 = 10.0;

pub struct Testbed {
    params: Arc<Params>,
    secret: SecretKey,
    public: PublicKey,
}

impl Testbed {
    pub fn new(degree: usize, primes: &[u64]) -> Result<Self> {
        let params = Params::new(degree, primes, &[], Security::Bits128)?;
        let secret = SecretKey::generate(&params)?;
        Ok(Self { public: PublicKey::generate(&secret)?, secret, params })
    }

    fn basis(&self) -> &[Prime] {
        self.params.basis(self.params.limbs())
    }

    pub fn check_room(&self, count: usize) -> Result<()> {
        let bytes = count.saturating_mul(16 * self.params.degree() * self.params.limbs());
        ensure!(
            bytes <= MAX_BYTES,
            Range,
            "{count} ciphertexts would take {} MiB, and the limit is {}. Encrypt fewer values at a time.",
            bytes >> 20,
            MAX_BYTES >> 20
        );
        Ok(())
    }

    fn make(
        &self,
        count: usize,
        each: impl Fn(usize) -> Result<Ciphertext> + Sync,
    ) -> Result<Vec<Ciphertext>> {
        self.check_room(count).and_then(|()| threads::try_map(count, each))
    }

    /// Encrypts constant polynomials, which in CKKS and BFV alike put one number in every slot.
    /// `residues` has a row for each, with an entry for each prime.
    pub fn encrypt_constants(&self, residues: &[u64]) -> Result<Vec<Ciphertext>> {
        let limbs = self.params.limbs();
        self.make(residues.len() / limbs, |row| {
            self.public.encrypt(&Poly::build(self.basis(), self.params.degree(), |i, q, out| {
                out.fill(0);
                out[0] = residues[row * limbs + i] % q.value();
            }))
        })
    }

    /// The residues of each plaintext's constant coefficient, noise included.
    pub fn decrypt_constants(&self, ciphertexts: &[Ciphertext]) -> Result<Vec<Vec<u64>>> {
        threads::try_map(ciphertexts.len(), |index| {
            Ok(self
                .secret
                .decrypt(&ciphertexts[index])?
                .limbs()
                .iter()
                .map(|limb| limb[0])
                .collect())
        })
    }

    /// One ciphertext for each row of `added` and `subtracted`, which say how many times to take
    /// each entry of `cache`. They are taken one at a time, as the papers do.
    pub fn add_up(
        &self,
        cache: &[Ciphertext],
        added: &[u32],
        subtracted: &[u32],
    ) -> Result<Vec<Ciphertext>> {
        let (width, degree) = (cache.len(), self.params.degree());
        self.make(added.len() / width, |row| {
            let counts = || added[row * width..].iter().zip(&subtracted[row * width..]);
            let part = |k: usize| {
                Poly::build(self.basis(), degree, |i, q, sum| {
                    let mut debit = Limb::zero(degree);
                    sum.fill(0);
                    for (entry, (&plus, &minus)) in cache.iter().zip(counts()) {
                        (0..plus).for_each(|_| q.add_assign(sum, &entry.parts[k][i]));
                        (0..minus).for_each(|_| q.add_assign(&mut debit, &entry.parts[k][i]));
                    }
                    let credit = Limb::with(degree, |copy| copy.copy_from_slice(sum));
                    q.subtract(sum, &credit, &debit);
                })
            };
            Ok(Ciphertext { key: self.secret.id(), parts: [part(0), part(1)] })
        })
    }

    /// One ciphertext for each `batch` values, from the polynomial that has them in its slots.
    fn each_batch(
        &self,
        (values, batch, scale): (&[f64], usize, f64),
        encrypt: impl Fn(Poly<tenfold_ring::Coefficients>) -> Result<Ciphertext> + Sync,
    ) -> Result<Vec<Ciphertext>> {
        let batches: Vec<_> = values.chunks(batch).collect();
        let slots = self.params.degree() / 2;
        self.make(batches.len(), |i| encrypt(encode(batches[i], slots, scale, self.basis())?))
    }

    /// Ordinary batched CKKS.
    pub fn encrypt_slots(&self, batches: (&[f64], usize, f64)) -> Result<Vec<Ciphertext>> {
        self.each_batch(batches, |plain| self.public.encrypt(&plain))
    }

    /// `base` times each batch, with no rescale.
    pub fn multiply(
        &self,
        base: &Ciphertext,
        batches: (&[f64], usize, f64),
    ) -> Result<Vec<Ciphertext>> {
        self.each_batch(batches, |plain| {
            let plain = plain.evaluate(self.basis());
            Ok(base.map(|_, part| {
                Poly::build(self.basis(), part.width(), |i, q, out| {
                    q.multiply(out, Start::Zero, &plain[i], &part[i]);
                })
            }))
        })
    }

    /// Adds a rounded Gaussian polynomial to each, as a plaintext.
    pub fn add_noise(&self, ciphertexts: &mut [Ciphertext], deviation: f64) -> Result<()> {
        let bound = (NORMAL_TAIL * deviation).ceil() as u64;
        threads::try_map_owned(ciphertexts.iter_mut().collect(), |ciphertext| {
            let normal = Stream::fresh()?.normal(self.params.degree());
            let noise: Vec<_> = normal.iter().map(|x| (x * deviation).round() as i64).collect();
            let noise = Poly::from_signed(&noise, bound, self.basis()).evaluate(self.basis());
            ciphertext.add_plain(&noise, &self.params);
            Ok(())
        })
        .map(drop)
    }

    /// The first `batch` slots of each, end to end.
    pub fn decrypt_slots(
        &self,
        ciphertexts: &[Ciphertext],
        batch: usize,
        scale: f64,
    ) -> Result<Vec<f64>> {
        let batches = threads::try_map(ciphertexts.len(), |index| {
            let slots = decode(&*self.secret.decrypt(&ciphertexts[index])?, scale, self.basis());
            Ok(slots[..batch].iter().map(|slot| slot.re).collect::<Vec<_>>())
        })?;
        Ok(batches.concat())
    }
}
