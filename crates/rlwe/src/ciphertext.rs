//! RLWE ciphertexts, and their tensor product. `parts[0]` is the *body* and `parts[1]` the *mask*.

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Error, Result, ensure, random, threads};
use tenfold_ring::{Limb, Poly, Start, Term};

use crate::{Mask, Params};

/// Names a secret key, and with it its parameters. It is random, so it says nothing of the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId(pub [u8; 16]);

impl KeyId {
    pub fn fresh() -> Result<Self> {
        random::from_os().map(Self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        bytes.try_into().map(Self).map_err(|_| Error::malformed("a key's name has the wrong size"))
    }

    pub fn check(self, other: Self) -> Result<()> {
        ensure!(self == other, KeysDiffer);
        Ok(())
    }
}

/// `parts[0] + parts[1] * s` is the plaintext plus noise.
#[derive(Clone)]
pub struct Ciphertext {
    pub key: KeyId,
    pub parts: [Poly; 2],
}

/// A product before relinearisation: `parts[2]` multiplies `s^2`.
#[derive(Clone)]
pub struct Quadratic {
    pub key: KeyId,
    pub parts: [Poly; 3],
}

/// A ciphertext as it is sent: at half the size, if its mask came from a seed.
#[derive(Clone)]
pub struct Seeded {
    pub key: KeyId,
    pub body: Poly,
    pub mask: Mask,
}

/// Operations on two ciphertexts work on the limbs that both have.
impl Ciphertext {
    pub fn limbs(&self) -> usize {
        self.parts[0].limbs().len()
    }

    pub fn map(&self, operation: impl Fn(usize, &Poly) -> Poly + Sync) -> Self {
        Self { key: self.key, parts: threads::join(|k| operation(k, &self.parts[k])) }
    }

    pub fn prefix(&self, limbs: usize) -> Self {
        self.map(|_, part| part.prefix(limbs))
    }

    pub fn add(&self, other: &Self, params: &Params) -> Result<Self> {
        self.key.check(other.key)?;
        let basis = params.basis(self.limbs().min(other.limbs()));
        Ok(self.map(|k, part| part.add(&other.parts[k], basis)))
    }

    /// `plain` may be short, as [`Poly::evaluate_short`] leaves it.
    pub fn add_plain(&mut self, plain: &Poly, params: &Params) {
        let basis = params.basis(self.limbs());
        if plain.width() == params.degree() {
            self.parts[0].add_assign(plain, basis);
        } else {
            self.parts[0].add_assign(&plain.stretch(params.degree()), basis);
        }
    }

    /// The tensor product, on the first `limbs` limbs. It has yet to be relinearised.
    pub fn tensor(&self, other: &Self, limbs: usize, params: &Params) -> Result<Quadratic> {
        Quadratic::sum(&[(self, other)], limbs, params)
    }
}

impl Quadratic {
    /// The sum of one product or more, on the first `limbs` limbs.
    pub fn sum(
        pairs: &[(&Ciphertext, &Ciphertext)],
        limbs: usize,
        params: &Params,
    ) -> Result<Self> {
        let key = pairs[0].0.key;
        pairs.iter().try_for_each(|(a, b)| key.check(a.key).and(key.check(b.key)))?;
        let products = threads::map(limbs, |i| {
            let q = &params.basis(limbs)[i];
            let [mut low, mut middle, mut high] = [(); 3].map(|()| Limb::scratch(params.degree()));
            let terms = |half: usize| -> Vec<_> {
                let halves = pairs.iter().map(|(a, b)| (&a.parts[half], &b.parts));
                halves
                    .map(|(a, [b0, b1])| Term { shared: &a[i], others: [&b0[i], &b1[i]] })
                    .collect()
            };
            q.sum_products([&mut low, &mut middle], [Start::Zero; 2], &terms(0));
            q.sum_products([&mut middle, &mut high], [Start::Output, Start::Zero], &terms(1));
            [low, middle, high]
        });
        Ok(Self { key, parts: Poly::from_rows(products) })
    }
}

impl Seeded {
    pub fn expand(self, params: &Params) -> Ciphertext {
        let mask = self.mask.into_poly(params.basis(self.body.limbs().len()));
        Ciphertext { key: self.key, parts: [self.body, mask] }
    }

    pub fn write(&self, writer: &mut Writer, params: &Params) -> Result<()> {
        let basis = params.basis(self.body.limbs().len());
        self.body.write(writer, basis)?;
        self.mask.write(writer, basis)
    }

    pub fn read(reader: &mut Reader, key: KeyId, limbs: usize, params: &Params) -> Result<Self> {
        let basis = params.basis(limbs);
        Ok(Self {
            key,
            body: Poly::read(reader, basis, params.degree())?,
            mask: Mask::read(reader, basis)?,
        })
    }
}
