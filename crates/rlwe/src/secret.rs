//! The secret key, with symmetric encryption and decryption.

use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::random::{NOISE_BOUND, Seed, Stream};
use tenfold_base::{Result, ensure, proto, threads};
use tenfold_ring::{Coefficients, Poly, Prime, Start};
use zeroize::Zeroizing;

use crate::{Ciphertext, KeyId, Mask, Params, Seeded};

/// A uniform ternary secret. It is wiped on drop, and has neither `Clone` nor `Debug`.
pub struct SecretKey {
    params: Arc<Params>,
    id: KeyId,
    coefficients: Zeroizing<Vec<i64>>,
    /// `s` and `-s`, over the whole extended basis.
    pub(crate) positive: Zeroizing<Poly>,
    pub(crate) negative: Zeroizing<Poly>,
}

/// Fresh noise, plus `message` if there is one.
pub(crate) fn noisy(message: Option<&Poly<Coefficients>>, basis: &[Prime]) -> Result<Poly> {
    let mut sum = Poly::from_signed(&Stream::fresh()?.noise(basis[0].degree()), NOISE_BOUND, basis);
    if let Some(message) = message {
        sum.add_assign(message, basis);
    }
    Ok(sum.evaluate(basis))
}

/// A fresh seed, its mask `a`, and the body `message + e - a * s`, over `basis`. `negated(i)` is
/// limb `i` of `-s`. The noise is overwritten in place.
pub(crate) fn sample<'a>(
    message: Option<&Poly<Coefficients>>,
    basis: &[Prime],
    negated: impl Fn(usize) -> &'a [u64] + Sync,
) -> Result<(Poly, Seed, Poly)> {
    let seed = Seed::fresh()?;
    let (mut body, mask) = (noisy(message, basis)?.into_limbs(), Poly::uniform(&seed, basis));
    threads::for_each(&mut body, |i, limb| {
        basis[i].multiply(limb, Start::Output, &mask[i], negated(i))
    });
    Ok((Poly::new(body), seed, mask))
}

impl SecretKey {
    pub fn generate(params: &Arc<Params>) -> Result<Self> {
        Ok(Self::new(params, KeyId::fresh()?, Stream::fresh()?.ternary(params.degree())))
    }

    /// The same secret, to make keys on other primes. The caller has checked that those and its
    /// own are secure together. In a ring of `k` times the degree, it is `s(X^k)`.
    pub fn on(&self, params: &Arc<Params>) -> Self {
        let mut coefficients = Zeroizing::new(vec![0; params.degree()]);
        let places = coefficients.iter_mut().step_by(params.degree() / self.params.degree());
        places.zip(self.coefficients.iter()).for_each(|(to, from)| *to = *from);
        Self::new(params, self.id, coefficients)
    }

    /// A secret for other parameters, which is a pseudorandom function of this one and of them. So
    /// it needs no storage, and is as good as independent.
    pub fn derive(&self, params: &Arc<Params>) -> Self {
        const CONTEXT: &str = "Tenfold: the secret of a small ring, version 1";
        let mut hasher = Zeroizing::new(blake3::Hasher::new_derive_key(CONTEXT));
        hasher.update(&params.fingerprint()).update(&Zeroizing::new(self.to_proto().coefficients));
        let key = Zeroizing::new(*hasher.finalize().as_bytes());
        Self::new(params, self.id, Stream::keyed(&key, 0).ternary(params.degree()))
    }

    pub(crate) fn new(params: &Arc<Params>, id: KeyId, coefficients: Zeroizing<Vec<i64>>) -> Self {
        let basis = params.extended(params.limbs());
        let positive = Zeroizing::new(Poly::from_signed(&coefficients, 1, basis).evaluate(basis));
        let negative = Zeroizing::new(positive.negate(basis));
        Self { params: Arc::clone(params), id, coefficients, positive, negative }
    }

    /// From `s` over the whole extended basis.
    pub fn from_evaluations(params: &Arc<Params>, id: KeyId, poly: &Poly) -> Result<Self> {
        let first = Zeroizing::new(poly.prefix(1).interpolate(params.basis(1)));
        let minus_one = params.basis(1)[0].value() - 1;
        let signed = first[0].iter().map(|&c| i64::from(c == 1) - i64::from(c == minus_one));
        let key = Self::new(params, id, Zeroizing::new(signed.collect()));
        let pairs = key.positive.limbs().iter().zip(poly.limbs());
        let differences = pairs.flat_map(|(a, b)| a.iter().zip(b.iter()).map(|(a, b)| a ^ b));
        ensure!(
            differences.fold(0, |all, bits| all | bits) == 0,
            malformed,
            "the secret key is not ternary"
        );
        Ok(key)
    }

    pub fn evaluations(&self) -> &Poly {
        &self.positive
    }

    pub fn id(&self) -> KeyId {
        self.id
    }

    pub fn params(&self) -> &Arc<Params> {
        &self.params
    }

    /// The ciphertext has as many limbs as the message.
    pub fn encrypt(&self, message: &Poly<Coefficients>) -> Result<Seeded> {
        let basis = self.params.basis(message.limbs().len());
        let (body, seed, mask) = sample(Some(message), basis, |i| &self.negative[i])?;
        Ok(Seeded { key: self.id, body, mask: Mask::Expanded(seed, mask) })
    }

    /// `start + mask * s`. Anyone with this and the ciphertext could solve for the key, so it is
    /// wiped on drop.
    pub fn unmask(&self, start: Option<&Poly>, mask: &Poly) -> Zeroizing<Poly<Coefficients>> {
        let basis = self.params.basis(mask.limbs().len());
        Zeroizing::new(Poly::build(basis, self.params.degree(), |i, q, out| {
            let start = start.map_or(Start::Zero, |start| Start::From(&start[i]));
            q.multiply(out, start, &mask[i], &self.positive[i]);
            q.interpolate(out);
        }))
    }

    /// The plaintext plus noise.
    pub fn decrypt(&self, ciphertext: &Ciphertext) -> Result<Zeroizing<Poly<Coefficients>>> {
        self.id.check(ciphertext.key)?;
        Ok(self.unmask(Some(&ciphertext.parts[0]), &ciphertext.parts[1]))
    }

    /// The caller must wipe the coefficients in the result.
    pub fn to_proto(&self) -> proto::SecretKey {
        let coefficients = self.coefficients.iter().map(|&c| (c + 1) as u8).collect();
        proto::SecretKey { key_id: self.id.0.into(), coefficients }
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let message = self.to_proto();
        let written = writer.put(&message);
        drop(Zeroizing::new(message.coefficients));
        written
    }

    pub fn read(reader: &mut Reader, params: &Arc<Params>) -> Result<Self> {
        Self::from_proto(reader.take()?, params)
    }

    pub fn from_proto(message: proto::SecretKey, params: &Arc<Params>) -> Result<Self> {
        let stored = Zeroizing::new(message.coefficients);
        let invalid = stored.iter().fold(false, |invalid, &c| invalid | (c > 2));
        ensure!(
            stored.len() == params.degree() && !invalid,
            malformed,
            "the secret key is not ternary"
        );
        let coefficients = Zeroizing::new(stored.iter().map(|&c| i64::from(c) - 1).collect());
        Ok(Self::new(params, KeyId::from_bytes(&message.key_id)?, coefficients))
    }
}
