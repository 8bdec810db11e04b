//! The primes that SEAL picks, so that contexts made apart from the same arguments agree.

use tenfold_base::{ErrorKind, Result, ensure};
use tenfold_ring::{MAX_PRIME_BITS, prime_below};

use crate::parameters::MAX_PRIMES;

/// The largest primes of these sizes, in descending order within each size.
fn largest(degree: usize, sizes: &[i64]) -> Result<Vec<u64>> {
    let mut primes = Vec::new();
    for &bits in sizes {
        let size = u32::try_from(bits).ok().filter(|size| (2..=MAX_PRIME_BITS).contains(size));
        let found = size.and_then(|size| {
            prime_below(1 << size, degree, &primes).filter(|prime| prime >> (size - 1) == 1)
        });
        primes.push(found.ok_or_else(|| {
            ErrorKind::Security.error(format!(
                "ring degree {degree} has too few primes of {bits} bits. Use sizes from {} to 60.",
                degree.ilog2() + 7
            ))
        })?);
    }
    Ok(primes)
}

/// Primes of these sizes in bits, or SEAL's default modulus if there are none.
pub fn choose_primes(degree: usize, sizes: &[i64]) -> Result<Vec<u64>> {
    ensure!(
        degree.is_power_of_two() && (1024..=32768).contains(&degree) && sizes.len() <= MAX_PRIMES,
        Security,
        "there is no secure modulus of {} primes at ring degree {degree}. Use a power of two from \
         1024 to 32768, and fewer primes.",
        sizes.len()
    );
    if sizes.is_empty() {
        let runs: &[(i64, usize)] = match degree {
            1024 => return Ok(vec![0x7e0_0001]),
            2048 => return Ok(vec![0x3f_ffff_ff00_0001]),
            4096 => &[(36, 2), (37, 1)],
            8192 => &[(43, 2), (44, 3)],
            16384 => &[(48, 3), (49, 6)],
            _ => &[(55, 15), (56, 1)],
        };
        let sizes = runs.iter().flat_map(|&(bits, count)| std::iter::repeat_n(bits, count));
        return largest(degree, &sizes.collect::<Vec<_>>());
    }
    // Given sizes get their primes in ascending order.
    let reversed: Vec<_> = sizes.iter().rev().copied().collect();
    Ok(largest(degree, &reversed)?.into_iter().rev().collect())
}
