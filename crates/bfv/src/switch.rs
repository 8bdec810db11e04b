//! Modulus switching (Brakerski, Gentry and Vaikuntanathan, ePrint 2011/277). Once the noise is far
//! larger than the last primes, dropping them loses nothing and makes the remaining work cheaper.

use std::borrow::Cow;

use tenfold_ring::{Limb, Poly, divide_and_round};
use tenfold_rlwe::{Ciphertext, Params};

/// The same plaintext on the first `limbs` limbs.
pub fn switch_down<'a>(
    ciphertext: &'a Ciphertext,
    limbs: usize,
    params: &Params,
) -> Cow<'a, Ciphertext> {
    let basis = params.basis(ciphertext.limbs());
    if limbs == basis.len() {
        return Cow::Borrowed(ciphertext);
    }
    Cow::Owned(ciphertext.map(|_, part| divide_and_round(part, basis, limbs)))
}

/// The same plaintext and noise on the whole chain: a product with the missing primes.
pub fn switch_up(ciphertext: Ciphertext, params: &Params) -> Ciphertext {
    let (kept, missing) = params.basis(params.limbs()).split_at(ciphertext.limbs());
    if missing.is_empty() {
        return ciphertext;
    }
    ciphertext.map(|_, part| {
        let scaled = part.scale(kept, |_, q| q.product(missing.iter().map(|p| p.value())));
        let zeros = missing.iter().map(|_| Limb::zero(params.degree()));
        Poly::new(scaled.into_limbs().into_iter().chain(zeros).collect())
    })
}
