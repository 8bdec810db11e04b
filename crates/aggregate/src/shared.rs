//! One secret, which all the clients hold and the aggregator does not.

use tenfold_base::Result;
use tenfold_base::container::{Reader, Writer};
use tenfold_base::pool::{Pool, Precompute};
use tenfold_base::random::{NOISE_BOUND, Seed, Stream};
use tenfold_ring::{Coefficients, Poly, Prime};
use tenfold_rlwe::{KeyId, SecretKey};
use zeroize::Zeroizing;

use crate::decode::decode;
use crate::masks::sum_masks;
use crate::{Encrypt, Header, Mean, Sum, Terms, Zero};

pub struct SharedKey {
    terms: Terms,
    secret: SecretKey,
    pool: Pool<Zero>,
}

pub(crate) fn noise(stream: &mut Stream, basis: &[Prime]) -> Poly<Coefficients> {
    Poly::from_signed(&stream.noise(basis[0].degree()), NOISE_BOUND, basis)
}

impl SharedKey {
    pub fn generate(terms: Terms) -> Result<Self> {
        assert!(!terms.scheme.is_threshold());
        let secret = SecretKey::generate(&terms.scheme.params)?;
        Ok(Self { terms, secret, pool: Pool::default() })
    }

    /// A sum that is under this key and large enough to open. No failure here depends on the secret.
    pub fn read_sum(&self, reader: &mut Reader) -> Result<Sum> {
        let header = Header::read(reader, Some(&self.terms.scheme))?;
        header.check_openable(self.id(), &self.terms.scheme)?;
        Sum::read(header, reader)
    }

    pub fn decrypt(&self, reader: &mut Reader) -> Result<Mean> {
        self.open(&self.read_sum(reader)?)
    }

    /// Takes what [`Self::read_sum`] gave. Whether this fails depends on the secret.
    pub fn open(&self, sum: &Sum) -> Result<Mean> {
        let scheme = &self.terms.scheme;
        sum.header.check_openable(self.id(), scheme)?;
        decode(sum, |block, index| {
            scheme.fractions(&self.secret.unmask(None, &sum.mask(block, index)))
        })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.terms.write(writer)?;
        self.secret.write(writer)
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let terms = Terms::read(reader, false)?;
        let secret = SecretKey::read(reader, &terms.scheme.params)?;
        Ok(Self { terms, secret, pool: Pool::default() })
    }
}

impl Precompute for SharedKey {
    type Zero = Zero;

    fn pool(&self) -> &Pool<Zero> {
        &self.pool
    }

    /// `e - a s`, with `a` from a seed of its own.
    fn fresh_zero(&self) -> Result<Zero> {
        let (scheme, seed) = (&self.terms.scheme, Seed::fresh()?);
        let basis = scheme.basis();
        let product = self.secret.unmask(None, &sum_masks(std::iter::once(seed), basis));
        let noise = Zeroizing::new(noise(&mut Stream::fresh()?, basis));
        let body = scheme.switch(&Zeroizing::new(noise.subtract(&product, basis)));
        Ok(Zero { body, seed: Some(seed), mask: Vec::new() })
    }

    fn zero_bytes(&self) -> usize {
        8 * self.terms.scheme.degree()
    }
}

impl Encrypt for SharedKey {
    fn terms(&self) -> &Terms {
        &self.terms
    }

    fn id(&self) -> KeyId {
        self.secret.id()
    }
}
