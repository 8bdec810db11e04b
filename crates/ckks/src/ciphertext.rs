//! Ciphertexts that track their exact scale, as in Kim, Papadimitriou and Polyakov
//! (ePrint 2020/1118).

use tenfold_base::{Error, Result, ensure};
use tenfold_ring::{Poly, Prime};
use tenfold_rlwe::{self as rlwe, Evaluator, Lazy, Params, Quadratic, SecretKey};

use crate::encoder::round;
use crate::{Complex, coefficient_count, decode, encode};

/// Slots times `scale`, encrypted. The scale follows every operation exactly: dividing by a prime
/// divides it by that prime, not by the power of two nearby.
#[derive(Clone)]
pub struct Ciphertext {
    pub inner: rlwe::Ciphertext,
    pub scale: f64,
}

/// The scale after a rescale that drops the last `drop` of `limbs` limbs.
pub fn rescaled(scale: f64, limbs: usize, drop: usize, params: &Params) -> Result<f64> {
    ensure!(drop < limbs, OutOfPrimes { needs: drop, left: limbs - 1 });
    Ok(params.basis(limbs)[limbs - drop..].iter().fold(scale, |scale, q| scale / q.value() as f64))
}

/// The sum of one ciphertext or more, each times the integer nearest its weight, on `basis`.
pub fn integer_sum(
    terms: &[(&rlwe::Ciphertext, f64)],
    basis: &[Prime],
) -> Result<rlwe::Ciphertext> {
    let residues = round(&terms.iter().map(|term| term.1).collect::<Vec<_>>(), basis)?;
    Ok(terms[0].0.map(|k, part| {
        Poly::build(basis, part.width(), |i, q, out| {
            let sources = terms.iter().map(|term| &term.0.parts[k][i]);
            q.combine(out, &Vec::from_iter(sources.zip(residues[i].iter().copied())), 0, q.value());
        })
    }))
}

/// As [`integer_sum`], with the nearest Gaussian integers. Their `i` is `X^(N/2)`.
pub fn gaussian_sum(
    terms: &[(&rlwe::Ciphertext, Complex)],
    basis: &[Prime],
) -> Result<rlwe::Ciphertext> {
    let residues =
        round(&Vec::from_iter(terms.iter().flat_map(|own| [own.1.re, own.1.im])), basis)?;
    Ok(terms[0].0.map(|k, part| {
        let half = part.width() / 2;
        Poly::build(basis, part.width(), |i, q, out| {
            let units = [q.imaginary_unit(), q.negative(q.imaginary_unit())];
            for (side, out) in out.chunks_mut(half).enumerate() {
                let weights =
                    residues[i].chunks(2).map(|own| own[0] + q.times(own[1], units[side]));
                let sources = terms.iter().map(|term| &term.0.parts[k][i][side * half..][..half]);
                q.combine(out, &Vec::from_iter(sources.zip(weights)), 0, q.value());
            }
        })
    }))
}

/// The relinearised sum of the products of `pairs` and of `linear`, which has `limbs` limbs, with
/// its ModDown pending. One of the two may be missing.
pub fn quadratic_sum(
    pairs: &[(&rlwe::Ciphertext, &rlwe::Ciphertext)],
    linear: Option<rlwe::Ciphertext>,
    limbs: usize,
    evaluator: Evaluator,
) -> Result<Lazy<'static>> {
    if pairs.is_empty() {
        return linear.map(Lazy::from).ok_or_else(|| Error::malformed("a sum is empty"));
    }
    let mut product = Quadratic::sum(pairs, limbs, evaluator.params)?;
    for (part, addend) in product.parts.iter_mut().zip(linear.iter().flat_map(|own| &own.parts)) {
        part.add_assign(addend, evaluator.params.basis(limbs));
    }
    evaluator.relinearise(&product)
}

impl Ciphertext {
    pub fn limbs(&self) -> usize {
        self.inner.limbs()
    }

    /// The first `period` slots, each averaged over its repeats.
    pub fn decrypt(&self, period: usize, secret: &SecretKey) -> Result<Vec<Complex>> {
        let plain = zeroize::Zeroizing::new(
            secret.decrypt(&self.inner)?.subring(coefficient_count(period)),
        );
        Ok(decode(&plain, self.scale, secret.params().basis(self.limbs())))
    }

    /// Adds `values`, padded with zeros to `period`.
    pub fn add_plain(mut self, values: &[f64], period: usize, params: &Params) -> Result<Self> {
        let basis = params.basis(self.limbs());
        self.inner
            .add_plain(&encode(values, period, self.scale, basis)?.evaluate_short(basis), params);
        Ok(self)
    }

    /// Multiplies the first `limbs` limbs and relinearises; the ModDown also rescales by `drop`
    /// primes.
    pub fn multiply(
        &self,
        other: &Self,
        limbs: usize,
        drop: usize,
        evaluator: Evaluator,
    ) -> Result<Self> {
        let params = evaluator.params;
        let scale = rescaled(self.scale * other.scale, limbs, drop, params)?;
        let product = evaluator.relinearise(&self.inner.tensor(&other.inner, limbs, params)?)?;
        Ok(Self { inner: product.mod_down(drop, params), scale })
    }
}
