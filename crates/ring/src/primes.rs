//! The search for NTT-friendly primes, which are 1 modulo twice the ring degree.

use crate::modulus::{multiply, power};

/// Miller-Rabin with the first twelve primes as witnesses, which is exact below 2^64.
pub fn is_prime(n: u64) -> bool {
    const WITNESSES: [u64; 12] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37];
    if n < 2 || WITNESSES.iter().any(|&witness| n.is_multiple_of(witness)) {
        return WITNESSES.contains(&n);
    }
    let twos = (n - 1).trailing_zeros();
    WITNESSES.iter().all(|&witness| {
        let start = power(witness, (n - 1) >> twos, n);
        let squares = std::iter::successors(Some(start), |&x| Some(multiply(x, x, n)));
        start == 1 || squares.take(twos as usize).any(|x| x == n - 1)
    })
}

/// The largest prime below `limit` that has an NTT of this degree and is not `taken`.
pub fn prime_below(limit: u64, degree: usize, taken: &[u64]) -> Option<u64> {
    let step = 2 * degree as u64;
    let candidates = (1..=limit.checked_sub(2)?.checked_div(step)?).rev().map(|k| k * step + 1);
    candidates.into_iter().find(|n| !taken.contains(n) && is_prime(*n))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn primality_agrees_with_trial_division_and_sees_through_pseudoprimes() {
        for n in 0..20_000u64 {
            let by_trial = n > 1 && (2..=n.isqrt()).all(|d| n % d != 0);
            assert_eq!(is_prime(n), by_trial, "{n}");
        }
        assert!(!is_prime(3_215_031_751) && !is_prime(3_825_123_056_546_413_051));
        assert!(is_prime((1 << 61) - 1));
    }

    #[test]
    fn primes_are_found_downwards_until_they_run_out() {
        assert_eq!(prime_below(1 << 17, 8192, &[]), Some(114_689));
        assert_eq!(prime_below(1 << 17, 8192, &[114_689]), Some(65_537));
        assert_eq!(prime_below(65_537, 8192, &[]), None);
    }
}
