//! RNS base conversion, which ModUp, ModDown and rescaling are made of, and the way out of RNS.
//!
//! The conversion is that of HPS (Halevi, Polyakov and Shoup, ePrint 2018/117), in fixed point: it
//! estimates the multiple of `Q` that the fast conversion of BEHZ (ePrint 2016/510) would leave in,
//! and subtracts it.

use tenfold_base::threads;
use zeroize::Zeroizing;

use crate::kernels::append_excess;
use crate::{Coefficients, Limb, Modulus, Poly, Prime};

/// The coefficients of a polynomial as integers in `[-Q/2, Q/2]`, ready to reduce by other primes.
///
/// Centring matters: residues in `[0, Q)` have a mean, which would pile noise onto a few slots.
pub struct BaseConverter<'a> {
    basis: &'a [Prime],
    /// With one prime, `x + (q - 1) / 2`. With more, `y_i = x * (Q / q_i)^-1` for each, then the
    /// multiple of `Q` by which `sum of y_i * Q / q_i` exceeds the centred value. That can be off by
    /// one only within `2^-24 Q` of `Q/2`, where the value then takes its other representative.
    parts: Vec<Limb>,
    /// Whether the parts are held as doubles.
    doubles: bool,
}

/// The product of all the primes but one.
fn cofactor(basis: &[Prime], skip: usize, modulus: &Modulus) -> u64 {
    modulus.product(basis.iter().enumerate().filter(|(i, _)| *i != skip).map(|(_, q)| q.value()))
}

impl<'a> BaseConverter<'a> {
    /// `limbs` are in NTT form.
    pub fn new(limbs: &[Limb], basis: &'a [Prime]) -> Self {
        Self::from_coefficients(basis, |i, q, factor| {
            Limb::with(limbs[i].len(), |out| q.interpolate_scaled(out, Some(&limbs[i]), factor))
        })
    }

    /// `scaled(index, prime, factor)` gives the coefficients of each limb, times `factor`.
    pub fn from_coefficients(
        basis: &'a [Prime],
        scaled: impl Fn(usize, &Prime, u64) -> Limb + Sync,
    ) -> Self {
        let mut parts = threads::map(basis.len(), |i| {
            scaled(i, &basis[i], basis[i].inverse(cofactor(basis, i, &basis[i])))
        });
        let [q] = basis else {
            let doubles = append_excess(&mut parts, basis);
            return Self { basis, parts, doubles };
        };
        let shift = |out: &mut _| q.combine(out, &[(&parts[0], 1)], q.value() / 2, q.value());
        Self { basis, parts: vec![Limb::with(parts[0].len(), shift)], doubles: false }
    }

    /// The coefficients modulo `target`, times `factor`.
    pub fn coefficients(&self, target: &Prime, factor: u64) -> Limb {
        Limb::with(self.parts[0].len(), |out| self.reduce(out, target, factor))
    }

    fn reduce(&self, out: &mut [u64], target: &Prime, factor: u64) {
        let bound = self.basis.iter().map(|q| q.value()).fold(0, u64::max);
        let times = |weight| target.times(weight, factor);
        if let [q] = self.basis {
            let shift = times(target.negative(q.value() / 2));
            return target.combine(out, &[(&self.parts[0], factor)], shift, bound);
        }
        let whole = target.product(self.basis.iter().map(|q| q.value()));
        let weights = (0..self.basis.len()).map(|i| cofactor(self.basis, i, target));
        let weights = weights.chain([target.negative(whole)]).map(times);
        // Modulo one of its own primes, all weights but one are zero.
        let terms = self.parts.iter().map(|part| &part[..]).zip(weights);
        match &Vec::from_iter(terms.filter(|term| term.1 != 0))[..] {
            [] => out.fill(0),
            terms => target.weighted_sum(out, terms, bound, self.doubles),
        }
    }

    /// The evaluations modulo `target`.
    pub fn evaluate(&self, target: &Prime) -> Limb {
        Limb::with(self.parts[0].len(), |out| self.evaluate_with(out, target, None))
    }

    fn evaluate_with(&self, out: &mut [u64], target: &Prime, difference: Option<(&[u64], u64)>) {
        if let [q] = self.basis {
            let shifted = (&self.parts[0][..], q.value() / 2, q.value());
            return target.evaluate_with(out, Some(shifted), difference);
        }
        self.reduce(out, target, 1);
        target.evaluate_with(out, None, difference);
    }
}

/// Divides by the primes of `basis` after the first `keep`, and rounds to nearest. This is ModDown
/// if those are the special primes, and a rescale or a modulus switch if they end the chain.
pub fn divide_and_round(poly: &Poly, basis: &[Prime], keep: usize) -> Poly {
    let (kept, dropped) = basis.split_at(keep);
    if dropped.is_empty() {
        return poly.prefix(keep);
    }
    let remainder = BaseConverter::new(&poly.limbs()[keep..basis.len()], dropped);
    Poly::build(kept, poly.width(), |i, q, out| {
        let inverse = q.inverse(q.product(dropped.iter().map(|p| p.value())));
        remainder.evaluate_with(out, q, Some((&poly[i], inverse)));
    })
}

/// Digits `d_i` in `[0, q_i)` for which the centred value is the sum of
/// `(d_i - (q_i - 1) / 2) * q_0 * ... * q_(i-1)`: Garner's algorithm, on `x + (Q - 1) / 2`.
pub fn mixed_radix_digits(
    poly: &Poly<Coefficients>,
    basis: &[Prime],
) -> Zeroizing<Poly<Coefficients>> {
    let mut digits: Vec<Limb> = Vec::with_capacity(basis.len());
    for (i, q) in basis.iter().enumerate() {
        let place = |j: usize| q.product(basis[..j].iter().map(|p| p.value()));
        let inverse = q.inverse(place(i));
        let lower = digits
            .iter()
            .enumerate()
            .map(|(j, d)| (&d[..], q.negative(q.times(place(j), inverse))));
        let terms: Vec<_> = lower.chain([(&poly[i], inverse)]).collect();
        let bound = basis[..=i].iter().map(|p| p.value()).fold(0, u64::max);
        // (Q - 1) / 2 is (q - 1) / 2 modulo each q.
        let digit = Limb::with(poly.width(), |out| {
            q.combine(out, &terms, q.times(q.value() / 2, inverse), bound)
        });
        digits.push(digit);
    }
    Zeroizing::new(Poly::new(digits))
}

/// The centred coefficients, to double precision. Those beyond a double's range are infinite.
pub fn to_floats(poly: &Poly<Coefficients>, basis: &[Prime]) -> Zeroizing<Vec<f64>> {
    let digits = mixed_radix_digits(poly, basis);
    let mut values = Zeroizing::new(vec![0.0; poly.width()]);
    for (digit, q) in digits.limbs().iter().zip(basis).rev() {
        let (radix, half) = (q.value() as f64, (q.value() / 2) as i64);
        for (value, &digit) in values.iter_mut().zip(digit.iter()) {
            *value = *value * radix + (digit as i64 - half) as f64;
        }
    }
    values
}
