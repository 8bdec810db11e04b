//! BFV's batch encoding (Smart and Vercauteren, ePrint 2011/133). The slots form two rows of `N/2`,
//! as in SEAL: column `c` holds the values at `root^(3^c)` and at its inverse.
//!
//! With a period below `N`, both rows are alike and the polynomial lies in a subring, whose
//! coefficients alone are computed. Nothing here branches on, indexes by or divides a value.

use std::sync::Arc;

use tenfold_base::{Result, ensure, memo::Memo};
use tenfold_ring::{
    Backend, Coefficients, Limb, MIN_TRANSFORM, Poly, Prime, mixed_radix_digits, to_floats,
};
use tenfold_rlwe::Params;
use zeroize::Zeroizing;

/// Where each slot stands in a transform of `len` values.
fn positions(len: usize) -> Arc<Vec<u32>> {
    static POSITIONS: Memo<usize, Vec<u32>> = Memo::new(32);
    POSITIONS.get(len, || {
        let order = 2 * len as u32;
        let row = std::iter::successors(Some(1), |power| Some(power * 3 % order)).take(len / 2);
        let exponents = row.clone().chain(row.map(|power| order - power));
        exponents.map(|power| (power / 2).reverse_bits() >> (u32::BITS - len.ilog2())).collect()
    })
}

/// The coefficients of a subring, in `[0, t)`.
pub struct Plaintext(Zeroizing<Limb>);

impl Plaintext {
    pub fn coefficients(&self) -> &[u64] {
        &self.0
    }
}

/// One plaintext modulus, and all that depends on it.
pub struct Encoder {
    params: Arc<Params>,
    modulus: Prime,
}

impl Encoder {
    pub fn new(params: &Arc<Params>, modulus: u64) -> Result<Self> {
        ensure!(
            params.extended(params.limbs()).iter().all(|q| q.value() != modulus),
            PlainModulusRepeated { modulus }
        );
        let modulus = Prime::new(modulus, params.degree(), Backend::current()?)?;
        Ok(Self { params: Arc::clone(params), modulus })
    }

    pub fn modulus(&self) -> &Prime {
        &self.modulus
    }

    fn chain(&self) -> &[Prime] {
        self.params.basis(self.params.limbs())
    }

    /// The product of the first `limbs` primes of the chain, modulo `t`.
    fn place(&self, limbs: usize) -> u64 {
        self.modulus.product(self.chain()[..limbs].iter().map(|q| q.value()))
    }

    fn width(&self, period: usize) -> usize {
        (2 * period).clamp(MIN_TRANSFORM, self.params.degree())
    }

    /// `values` lie in `[0, t)`, and are padded with zeros to `period`, a power of two up to `N`.
    pub fn encode(&self, values: &[u64], period: usize) -> Plaintext {
        let mut points = Zeroizing::new(Limb::zero(self.width(period)));
        for repeat in positions(points.len()).chunks(period) {
            repeat.iter().zip(values).for_each(|(&at, &value)| points[at as usize] = value);
        }
        self.modulus.interpolate(&mut points);
        Plaintext(points)
    }

    /// One period of slots, in `[0, t)`.
    pub fn decode(&self, Plaintext(mut points): Plaintext, period: usize) -> Limb {
        self.modulus.evaluate(&mut points);
        Limb::collect(positions(points.len())[..period].iter().map(|&at| points[at as usize]))
    }

    /// `[factor * m]_t`, centred, times `weight` modulo each prime.
    fn centred(
        &self,
        plain: &Plaintext,
        factor: u64,
        basis: &[Prime],
        weight: impl Fn(&Prime) -> u64 + Sync,
    ) -> Poly<Coefficients> {
        let (t, len) = (self.modulus.value(), plain.0.len());
        let shifted = Zeroizing::new(Limb::with(len, |out| {
            self.modulus.combine(out, &[(&plain.0, factor)], t / 2, t)
        }));
        Poly::build(basis, len, |_, q, out| {
            let weight = weight(q);
            q.combine(out, &[(&shifted, weight)], q.negative(q.times(t / 2, weight)), t);
        })
    }

    /// The plaintext as a factor for ciphertexts: its coefficients, centred to keep the noise low.
    pub fn lift(&self, plain: &Plaintext, basis: &[Prime]) -> Poly<Coefficients> {
        self.centred(plain, 1, basis, |_| 1)
    }

    /// The plaintext as it is encrypted or added: `round(Q m / t)`, which is `(Q m - [Q m]_t) / t`.
    pub fn scale(&self, plain: &Plaintext) -> Poly<Coefficients> {
        let (t, chain) = (self.modulus.value(), self.chain());
        self.centred(plain, self.place(chain.len()), chain, |q| q.negative(q.inverse(t)))
    }

    /// `[t x]_Q`, which is `Q` times the noise.
    fn remainder(&self, phase: &Poly<Coefficients>) -> Zeroizing<Poly<Coefficients>> {
        Zeroizing::new(phase.scale(self.chain(), |_, _| self.modulus.value()))
    }

    /// `round(t x / Q)` of a decryption `x` whose slots have this period. Modulo `t` that is
    /// `-[t x]_Q / Q`, and mixed-radix digits give `[t x]_Q` exactly.
    pub fn round(&self, phase: &Poly<Coefficients>, period: usize) -> Plaintext {
        let (t, chain) = (&self.modulus, self.chain());
        let phase = Zeroizing::new(phase.subring(self.width(period)));
        let digits = mixed_radix_digits(&self.remainder(&phase), chain);
        let factor = t.negative(t.inverse(self.place(chain.len())));
        let weights = (0..chain.len()).map(|i| t.times(self.place(i), factor));
        let terms: Vec<_> = digits.limbs().iter().map(|digit| &digit[..]).zip(weights).collect();
        let halves = terms.iter().zip(chain).map(|(term, q)| t.times(term.1, q.value() / 2));
        let offset = t.negative(t.reduce(halves.map(i128::from).sum()));
        let bound = chain.iter().map(|q| q.value()).fold(0, u64::max);
        let rounded = Limb::with(phase.width(), |out| t.combine(out, &terms, offset, bound));
        Plaintext(Zeroizing::new(rounded))
    }

    /// log2 of the largest noise in a decryption, for a `Q` within a double's range. It depends on
    /// the secret key, so it is for checking [`NoiseModel`](crate::NoiseModel) and not for showing.
    pub fn measure_noise(&self, phase: &Poly<Coefficients>) -> f64 {
        let remainders = to_floats(&self.remainder(phase), self.chain());
        let largest = remainders.iter().fold(0.0, |largest, value| value.abs().max(largest));
        largest.log2() - self.chain().iter().map(|q| (q.value() as f64).log2()).sum::<f64>()
    }
}
