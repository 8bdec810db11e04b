//! RLWE parameters: the ring degree, the modulus chain and the special primes.

use std::sync::Arc;

use tenfold_base::{Error, Result, container, ensure, proto, security::Security};
use tenfold_ring::{Backend, Prime};

/// No secure modulus has room for more primes, and base conversion is exact up to this many.
const MAX_PRIMES: usize = 200;

/// A ring, a chain of primes `Q`, and the special primes `P` that only key switching uses.
///
/// They are secure by construction: there is no way to make them without the check.
pub struct Params {
    degree: usize,
    /// Entry `limbs - 1` holds the first `limbs` primes of the chain, then the special ones.
    bases: Vec<Vec<Prime>>,
    /// As stored: 0 stands for the number of special primes.
    digit_width: usize,
    fingerprint: [u8; 16],
}

impl Params {
    pub fn new(
        degree: usize,
        primes: &[u64],
        special: &[u64],
        security: Security,
    ) -> Result<Arc<Self>> {
        Self::with_digits(degree, primes, special, 0, security)
    }

    fn with_digits(
        degree: usize,
        primes: &[u64],
        special: &[u64],
        digit_width: usize,
        security: Security,
    ) -> Result<Arc<Self>> {
        let all = [primes, special].concat();
        ensure!(
            !primes.is_empty() && all.len() <= MAX_PRIMES,
            InvalidPrimeCount { count: primes.len(), limit: MAX_PRIMES }
        );
        ensure!(digit_width <= primes.len(), malformed, "a digit is wider than the chain");
        security.check(degree, all.iter().copied())?;
        ensure!(all.iter().enumerate().all(|(i, prime)| !all[..i].contains(prime)), RepeatedPrime);
        let backend = Backend::current()?;
        let all =
            all.iter().map(|&q| Prime::new(q, degree, backend)).collect::<Result<Vec<_>>>()?;
        let (chain, special) = all.split_at(primes.len());
        let bases = (1..=chain.len()).map(|limbs| [&chain[..limbs], special].concat()).collect();
        let mut params = Self { degree, bases, digit_width, fingerprint: [0; 16] };
        params.fingerprint = container::fingerprint(&params.to_proto());
        Ok(Arc::new(params))
    }

    /// Checked for 128 bits, whatever the file claims.
    pub fn from_proto(message: Option<&proto::Parameters>) -> Result<Arc<Self>> {
        let message = message.ok_or_else(|| Error::malformed("the parameters are missing"))?;
        Self::with_digits(
            message.degree as usize,
            &message.primes,
            &message.special_primes,
            message.digit_width as usize,
            Security::Bits128,
        )
    }

    pub fn to_proto(&self) -> proto::Parameters {
        let values = |basis: &[Prime]| basis.iter().map(|q| q.value()).collect();
        proto::Parameters {
            degree: self.degree as u32,
            primes: values(self.basis(self.limbs())),
            special_primes: values(self.special()),
            digit_width: self.digit_width as u32,
        }
    }

    pub fn degree(&self) -> usize {
        self.degree
    }

    /// The length of the chain, which is how many limbs a fresh ciphertext has.
    pub fn limbs(&self) -> usize {
        self.bases.len()
    }

    pub fn basis(&self, limbs: usize) -> &[Prime] {
        &self.extended(limbs)[..limbs]
    }

    /// [`Self::basis`], then the special primes.
    pub fn extended(&self, limbs: usize) -> &[Prime] {
        &self.bases[limbs - 1]
    }

    pub fn special(&self) -> &[Prime] {
        &self.bases[0][1..]
    }

    /// The limbs in a digit of a key. Digits with as many bits as the special modulus keep the
    /// noise of a key switch near that of rounding.
    pub fn digit_width(&self) -> usize {
        if self.digit_width == 0 { self.special().len().max(1) } else { self.digit_width }
    }

    /// `P` modulo `prime`.
    pub fn special_product(&self, prime: &Prime) -> u64 {
        prime.product(self.special().iter().map(|p| p.value()))
    }

    /// Where prime `index` of `extended(limbs)` stands in `extended(within)`.
    pub(crate) fn position(index: usize, limbs: usize, within: usize) -> usize {
        if index < limbs { index } else { index - limbs + within }
    }

    pub fn check_limbs(&self, limbs: u32) -> Result<usize> {
        let limbs = limbs as usize;
        ensure!(
            (1..=self.limbs()).contains(&limbs),
            malformed,
            "{limbs} limbs are not in the chain"
        );
        Ok(limbs)
    }

    pub fn fingerprint(&self) -> [u8; 16] {
        self.fingerprint
    }
}
