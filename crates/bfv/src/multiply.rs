//! BFV multiplication in RNS: the method of HPS (Halevi, Polyakov and Shoup, ePrint 2018/117), as
//! improved by Kim, Polyakov and Zucca (ePrint 2021/204). SEAL uses BEHZ instead.
//!
//! One operand is switched from `Q` to an auxiliary modulus `B`. The tensor is then needed only
//! modulo `QB`, and scaling it by `t/B` lands in `Q` directly. So `B` need be no larger than `Q`.
//!
//! `B` is the special modulus `P` times extra primes `E`, so dividing by `B` is also the ModDown
//! that ends relinearisation. For that, the limbs modulo `QP` are kept divided by `E`.
//!
//! Where [`BaseConverter`] takes the other representative, a lift or a rounding error exceeds its
//! half by a part in 2^23. Any representative gives the right plaintext.

use std::sync::Arc;

use tenfold_base::{Error, Result, threads};
use tenfold_ring::{
    Backend, BaseConverter, Coefficients, Limb, Poly, Prime, Start, Term, prime_below,
};
use tenfold_rlwe::{Ciphertext, Digits, EvaluationKeys, Params, Purpose};

/// Below this, every back end has its fastest kernels.
const EXTRA_LIMIT: u64 = 1 << 50;

pub struct Multiplier {
    params: Arc<Params>,
    /// The primes of `E`. No key is made over them, so security ignores them.
    extra: Vec<Prime>,
}

fn product(primes: &[Prime], modulus: &Prime) -> u64 {
    modulus.product(primes.iter().map(|q| q.value()))
}

/// Whether `B` is at least `Q/2`. Allowing it one bit less than `Q` saves a whole prime when the
/// primes of both are equally large.
fn suffices(extra: &[Prime], limbs: usize, params: &Params) -> bool {
    let bits = |primes: &[Prime]| primes.iter().map(|q| (q.value() as f64).log2()).sum::<f64>();
    bits(params.special()) + bits(extra) >= bits(params.basis(limbs)) - 1.0
}

/// The primes of `Q`, `P` and `E` at one level. Those of `Q` end at `limbs`, and `P`'s at `keyed`.
struct Basis {
    primes: Vec<Prime>,
    limbs: usize,
    keyed: usize,
}

impl Basis {
    /// What limb `index` is kept divided by: `E` for the limbs of `QP`, and else 1.
    fn divisor(&self, index: usize) -> u64 {
        if index < self.keyed {
            product(&self.primes[self.keyed..], &self.primes[index])
        } else {
            1
        }
    }

    /// `t * [round(B x / Q)]_B`, modulo `QB`. Modulo `B`, the rounded value is `-[B x]_Q / Q`.
    fn switch(&self, poly: &Poly, t: u64) -> Poly {
        let (chain, auxiliary) = self.primes.split_at(self.limbs);
        let remainder = BaseConverter::from_coefficients(chain, |i, q, factor| {
            let factor = q.times(factor, product(auxiliary, q));
            Limb::with(q.degree(), |out| q.interpolate_scaled(out, Some(&poly[i]), factor))
        });
        let switched = BaseConverter::from_coefficients(auxiliary, |_, b, factor| {
            remainder.coefficients(b, b.times(factor, b.negative(b.inverse(product(chain, b)))))
        });
        let limbs = threads::map(self.primes.len(), |i| {
            let q = &self.primes[i];
            switched.coefficients(q, q.times(t, q.inverse(self.divisor(i))))
        });
        Poly::<Coefficients>::new(limbs).evaluate(&self.primes)
    }

    fn tensor(&self, left: &Ciphertext, right: &Ciphertext, t: u64) -> [Poly; 3] {
        let chain = &self.primes[..self.limbs];
        let lifted = threads::join(|k| BaseConverter::new(left.parts[k].limbs(), chain));
        let switched = threads::join(|k| self.switch(&right.parts[k], t));
        Poly::from_rows(threads::map(self.primes.len(), |i| {
            let q = &self.primes[i];
            let extended = (i >= self.limbs).then(|| lifted.each_ref().map(|x| x.evaluate(q)));
            let term = |k: usize| {
                let shared = extended.as_ref().map_or_else(|| &left.parts[k][i], |own| &own[k][..]);
                [Term { shared, others: [&switched[0][i], &switched[1][i]] }]
            };
            let [mut low, mut middle, mut high] = [(); 3].map(|()| Limb::scratch(q.degree()));
            q.sum_products([&mut low, &mut middle], [Start::Zero; 2], &term(0));
            q.sum_products([&mut middle, &mut high], [Start::Output, Start::Zero], &term(1));
            [low, middle, high]
        }))
    }

    /// `round(x / B)` modulo `Q`, for the `x` whose limbs `limb` gives.
    fn divide<'a>(&self, limb: impl Fn(usize) -> &'a [u64] + Sync) -> Poly {
        let (chain, auxiliary) = self.primes.split_at(self.limbs);
        let remainder = BaseConverter::from_coefficients(auxiliary, |i, b, factor| {
            let (source, factor) =
                (limb(self.limbs + i), b.times(factor, self.divisor(self.limbs + i)));
            Limb::with(b.degree(), |out| b.interpolate_scaled(out, Some(source), factor))
        });
        Poly::build(chain, chain[0].degree(), |i, q, out| {
            let inverse = q.inverse(product(auxiliary, q));
            let whole = (limb(i), q.times(inverse, self.divisor(i)));
            q.combine(out, &[whole, (&remainder.evaluate(q), q.negative(inverse))], 0, q.value());
        })
    }
}

impl Multiplier {
    pub fn new(params: &Arc<Params>) -> Result<Self> {
        let (degree, limbs) = (params.degree(), params.limbs());
        let taken: Vec<_> = params.extended(limbs).iter().map(|q| q.value()).collect();
        let (mut extra, mut prime) = (Vec::new(), EXTRA_LIMIT);
        while !suffices(&extra, limbs, params) {
            prime = prime_below(prime, degree, &taken).ok_or(Error::NoAuxiliaryPrimes)?;
            extra.push(Prime::new(prime, degree, Backend::current()?)?);
        }
        Ok(Self { params: Arc::clone(params), extra })
    }

    fn basis(&self, limbs: usize) -> Basis {
        let (keyed, all) = (self.params.extended(limbs), &self.extra[..]);
        let mut prefixes = (0..all.len()).map(|count| &all[..count]);
        let extra = prefixes.find(|extra| suffices(extra, limbs, &self.params)).unwrap_or(all);
        Basis { primes: [keyed, extra].concat(), limbs, keyed: keyed.len() }
    }

    /// The relinearised product for the plaintext modulus `t`. The operands may have been switched
    /// down, to one level.
    pub fn multiply(
        &self,
        left: &Ciphertext,
        right: &Ciphertext,
        t: u64,
        keys: &EvaluationKeys,
    ) -> Result<Ciphertext> {
        self.sum_products(&[(left, right)], t, keys)
    }

    /// The sum of one product or more, for the scaling and the relinearisation of one.
    pub fn sum_products(
        &self,
        pairs: &[(&Ciphertext, &Ciphertext)],
        t: u64,
        keys: &EvaluationKeys,
    ) -> Result<Ciphertext> {
        let (left, right) = pairs[0];
        for operand in pairs.iter().flat_map(|&(left, right)| [left, right]) {
            left.key.check(operand.key)?;
            assert_eq!(left.limbs(), operand.limbs());
        }
        keys.id().check(left.key)?;
        let key = keys
            .find(Purpose::Relinearise, left.limbs())
            .ok_or(Error::NoExactRelinearisationKey)?;
        let basis = self.basis(left.limbs());
        let mut tensor = basis.tensor(left, right, t);
        for (left, right) in &pairs[1..] {
            threads::checkpoint()?;
            for (sum, part) in tensor.iter_mut().zip(basis.tensor(left, right, t)) {
                sum.add_assign(&part, &basis.primes);
            }
        }
        let high = basis.divide(|i| &tensor[2][i]);
        let digits = Digits::decompose(&high, basis.limbs, key.shape.digit_width, &self.params);
        let sums = threads::map(basis.keyed, |i| {
            digits.gadget_product(key, i, [0, 1].map(|k| Start::From(&tensor[k][i])))
        });
        // The key's part is a multiple of `E`, so it leaves those limbs as they were.
        let limb = |k: usize, i: usize| sums.get(i).map_or(&tensor[k][i], |sum| &sum[k][..]);
        Ok(Ciphertext { key: left.key, parts: threads::join(|k| basis.divide(|i| limb(k, i))) })
    }
}
