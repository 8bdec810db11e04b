//! Secret polynomials with coefficients too wide for a word. Only integers are used, and nothing
//! branches on them.

use tenfold_base::random::Stream;
use tenfold_ring::{Limb, Poly, Prime};
use zeroize::Zeroizing;

use crate::scheme::FLOOD_TERMS;

/// Sums of up to 16 such digits suit the fast kernels.
const DIGIT_BITS: u32 = 48;

/// Each coefficient is a sum of `terms` values that are uniform on `[-2^(bits-1), 2^(bits-1))`.
fn sum_of_uniforms<Form>(
    stream: &mut Stream,
    terms: usize,
    bits: u32,
    basis: &[Prime],
) -> Zeroizing<Poly<Form>> {
    let degree = basis[0].degree();
    let mut words = Zeroizing::new(Limb::scratch(degree));
    let digit = |place: u32| {
        let mut sums = Zeroizing::new(Limb::zero(degree));
        let shift = 64 - DIGIT_BITS.min(bits - place);
        for _ in 0..terms {
            stream.fill(&mut words);
            sums.iter_mut().zip(words.iter()).for_each(|(sum, word)| *sum += word >> shift);
        }
        (sums, place)
    };
    let digits: Vec<_> = (0..bits).step_by(DIGIT_BITS as usize).map(digit).collect();
    Zeroizing::new(Poly::build(basis, degree, |_, q, out| {
        let power = |bits: u32| q.power(2, bits.into());
        let weighted: Vec<_> = digits.iter().map(|(sums, at)| (&sums[..], power(*at))).collect();
        let centre = q.negative(q.times(terms as u64, power(bits - 1)));
        q.combine(out, &weighted, centre, (terms as u64) << DIGIT_BITS);
    }))
}

/// Nearly normal, with deviation `2^bits`, and never beyond six deviations.
pub(super) fn flood<Form>(
    stream: &mut Stream,
    bits: u32,
    basis: &[Prime],
) -> Zeroizing<Poly<Form>> {
    sum_of_uniforms(stream, FLOOD_TERMS, bits, basis)
}

/// Uniform modulo all the primes: the whole polynomial is within 2^-128 of that.
pub(super) fn uniform<Form>(stream: &mut Stream, basis: &[Prime]) -> Zeroizing<Poly<Form>> {
    sum_of_uniforms(stream, 1, basis.iter().map(|q| q.bits()).sum::<u32>() + 144, basis)
}

#[cfg(test)]
mod tests {
    use tenfold_base::random::Seed;
    use tenfold_ring::{Backend, prime_below, to_floats};

    use super::*;

    #[test]
    fn flooding_has_the_stated_deviation_and_shape_down_to_its_last_bit() {
        let prime = |bits: u32| prime_below(1 << bits, 16384, &[]).unwrap();
        let basis = [50, 49].map(|bits| Prime::new(prime(bits), 16384, Backend::PORTABLE).unwrap());
        for bits in [30, 48, 49, 70] {
            let values = to_floats(&flood(&mut Seed([1; 32]).stream(0), bits, &basis), &basis);
            let scaled = || values.iter().map(|value| value / f64::from(bits).exp2());
            let moment = |k| scaled().map(|x| x.powi(k)).sum::<f64>() / values.len() as f64;
            assert!(moment(1).abs() < 0.04 && (moment(2) - 1.0).abs() < 0.05, "{bits} bits");
            assert!((moment(4) - 2.9).abs() < 0.3 && scaled().all(|x| x.abs() <= 6.0));
            let odd = values.iter().filter(|value| *value % 2.0 != 0.0).count();
            assert!(bits > 49 || odd.abs_diff(8192) < 400);
        }
    }
}
