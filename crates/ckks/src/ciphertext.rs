//! Ciphertexts that track their exact scale, as in Kim, Papadimitriou and Polyakov
//! (ePrint 2020/1118).

use tenfold_base::{Result, ensure};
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

/// The relinearised sum of the products of `pairs` and the [`integer_sum`] of `terms`, with its
/// ModDown pending. One of the two lists may be empty.
pub fn quadratic_sum(
    pairs: &[(&rlwe::Ciphertext, &rlwe::Ciphertext)],
    terms: &[(&rlwe::Ciphertext, f64)],
    limbs: usize,
    evaluator: Evaluator,
) -> Result<Lazy<'static>> {
    let basis = evaluator.params.basis(limbs);
    if pairs.is_empty() {
        return integer_sum(terms, basis).map(Lazy::from);
    }
    let mut product = Quadratic::sum(pairs, limbs, evaluator.params)?;
    if !terms.is_empty() {
        let linear = integer_sum(terms, basis)?;
        product
            .parts
            .iter_mut()
            .zip(&linear.parts)
            .for_each(|(part, addend)| part.add_assign(addend, basis));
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
