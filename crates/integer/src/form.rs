//! The ways to write an integer as digits.

use std::fmt;

use num_bigint::BigInt;
use tenfold_base::{Result, ensure};

use crate::Requirements;

/// The most bits of a signed integer.
pub const MAX_BITS: u64 = 1 << 16;
/// The largest magnitude of either end of a message's range.
pub(crate) const MAX_MESSAGE: i64 = 1 << 20;
/// The least `message_bits` and `additions` for integers of several digits. Two digits in base 4
/// fill 4 bits, and packing a digit with itself has a squared weight of 25.
const ARITHMETIC: (u32, u64) = (4, 25);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    /// Binary digits of -1, 0 and 1. It grows as needed, and its bounds are public: they follow
    /// from the inputs' widths and the operations alone.
    Signed {
        low: BigInt,
        high: BigInt,
    },
    /// Digits from 0 to 3, in two's complement if signed. It wraps.
    Fixed {
        bits: u32,
        signed: bool,
    },
    /// Residues by coprime moduli, in rising order. It wraps at their product.
    Crt {
        moduli: Vec<u32>,
    },
    Bool,
    /// One ciphertext, to which any table applies in one bootstrap. It becomes `Signed` as needed.
    Message {
        low: i64,
        high: i64,
    },
}

fn coprime(a: u32, b: u32) -> bool {
    if b == 0 { a == 1 } else { coprime(b, a % b) }
}

impl Form {
    /// From `-2^(bits - 1)` to `2^(bits - 1) - 1`.
    pub fn signed(bits: u64) -> Result<Self> {
        ensure!(
            (1..=MAX_BITS).contains(&bits),
            Range,
            "an integer cannot have {bits} bits. Give 1 to {MAX_BITS}."
        );
        let half = BigInt::from(1) << (bits - 1);
        Ok(Self::Signed { low: -&half, high: half - 1 })
    }

    pub fn unsigned(bits: u32) -> Result<Self> {
        let form = Self::Fixed { bits, signed: false };
        form.check_size().map(|()| form)
    }

    /// The widest CRT form that messages of this size allow.
    pub fn crt(requirements: &Requirements) -> Self {
        let (space, mut moduli) = (1u32 << requirements.message_bits.clamp(2, 8), Vec::new());
        for prime in (2..space).filter(|n| (2..*n).all(|divisor| n % divisor != 0)) {
            moduli.push(if prime == 2 { space / 2 } else { prime.pow(space.ilog(prime)) });
        }
        moduli.sort_unstable();
        Self::Crt { moduli }
    }

    /// The least and the greatest value.
    pub fn range(&self) -> (BigInt, BigInt) {
        match self {
            Self::Signed { low, high } => (low.clone(), high.clone()),
            Self::Fixed { bits, signed } => {
                let size = BigInt::from(1) << bits;
                let low = if *signed { -(&size >> 1u32) } else { BigInt::ZERO };
                (low.clone(), low + size - 1)
            }
            Self::Crt { moduli } => (BigInt::ZERO, moduli.iter().product::<BigInt>() - 1),
            Self::Bool => (0.into(), 1.into()),
            Self::Message { low, high } => ((*low).into(), (*high).into()),
        }
    }

    pub(crate) fn wraps(&self) -> bool {
        matches!(self, Self::Fixed { .. } | Self::Crt { .. })
    }

    /// Checks the limits that do not depend on the key.
    pub(crate) fn check_size(&self) -> Result<()> {
        match self {
            Self::Signed { low, high } => {
                ensure!(
                    low <= high && low.bits().max(high.bits()) <= MAX_BITS,
                    Range,
                    "this integer could need over {MAX_BITS} bits. Use narrower operands, or a \
                     fixed width, which wraps."
                );
            }
            Self::Fixed { bits, .. } => {
                ensure!(
                    (2..=64).contains(bits) && bits % 2 == 0,
                    Range,
                    "a fixed width cannot be {bits} bits. Give an even number up to 64."
                );
            }
            Self::Crt { moduli } => {
                let fits = |(i, m): (usize, &u32)| {
                    (2..=256).contains(m) && moduli[..i].iter().all(|n| n < m && coprime(*m, *n))
                };
                ensure!(
                    !moduli.is_empty() && moduli.iter().enumerate().all(fits),
                    Range,
                    "these moduli make no CRT form. Give coprime numbers from 2 to 256, in rising order."
                );
            }
            Self::Bool => {}
            Self::Message { low, high } => {
                ensure!(
                    -MAX_MESSAGE <= *low && low <= high && *high <= MAX_MESSAGE,
                    Range,
                    "a message cannot run from {low} to {high}. Give rising bounds within ±2**20."
                );
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self, requirements: &Requirements) -> Result<()> {
        self.check_size()?;
        let (Requirements { message_bits, additions, .. }, (least_bits, least_additions)) =
            (*requirements, ARITHMETIC);
        let space = 1 << message_bits;
        match self {
            Self::Bool => {}
            Self::Message { low, high } => {
                ensure!(
                    high - low < i64::from(space),
                    Range,
                    "{message_bits}-bit messages cannot run from {low} to {high}. Use more message bits."
                );
            }
            _ => {
                ensure!(
                    message_bits >= least_bits && additions >= least_additions,
                    Unsupported,
                    "integers of several digits need message_bits={least_bits} and \
                     additions={least_additions} or more, and this key has {message_bits} and \
                     {additions}. Use other parameters, or only messages and lookups."
                );
            }
        }
        if let Self::Crt { moduli } = self {
            ensure!(
                moduli.iter().all(|m| *m <= if m % 2 == 0 { space / 2 } else { space }),
                Range,
                "a modulus is too large for {message_bits}-bit messages. Keep odd ones below \
                 {space} and an even one at most {}.",
                space / 2
            );
        }
        Ok(())
    }

    /// The bounds of the digit at `index`, which is below `digit_count`.
    pub(crate) fn digit_range(&self, index: usize) -> (i64, i64) {
        match self {
            Self::Signed { .. } => (-1, 1),
            Self::Fixed { .. } => (0, 3),
            Self::Crt { moduli } => (0, i64::from(moduli[index]) - 1),
            Self::Bool => (0, 1),
            Self::Message { low, high } => (*low, *high),
        }
    }

    /// The number of digits of a fresh value. A signed result may have more or fewer.
    pub(crate) fn digit_count(&self) -> usize {
        match self {
            Self::Signed { low, high } => low.bits().max(high.bits()) as usize,
            Self::Fixed { bits, .. } => *bits as usize / 2,
            Self::Crt { moduli } => moduli.len(),
            Self::Bool | Self::Message { .. } => 1,
        }
    }

    /// The digits of a value that fits, or that wraps.
    pub(crate) fn split(&self, value: &BigInt) -> Vec<i64> {
        let digit = |i: usize| match self {
            Self::Signed { .. } => {
                let sign = i64::from(value > &BigInt::ZERO) - i64::from(value < &BigInt::ZERO);
                sign * i64::from(value.magnitude().bit(i as u64))
            }
            Self::Fixed { .. } => residue(&(value >> (2 * i)), 4),
            Self::Crt { moduli } => residue(value, moduli[i].into()),
            Self::Bool | Self::Message { .. } => i64::try_from(value).unwrap_or(0),
        };
        (0..self.digit_count()).map(digit).collect()
    }

    pub(crate) fn join(&self, digits: &[i64]) -> BigInt {
        let positional =
            |bits| digits.iter().rfold(BigInt::ZERO, |sum, digit| (sum << bits) + digit);
        match self {
            Self::Fixed { bits, .. } => {
                let value = positional(2u32);
                if value > self.range().1 { value - (BigInt::from(1) << bits) } else { value }
            }
            Self::Crt { moduli } => {
                let (mut value, mut place) = (BigInt::ZERO, BigInt::from(1));
                for (digit, modulus) in digits.iter().zip(moduli.iter().map(|m| i64::from(*m))) {
                    let step = inverse(residue(&place, modulus), modulus);
                    value +=
                        &place * ((digit - residue(&value, modulus)) * step).rem_euclid(modulus);
                    place *= modulus;
                }
                value
            }
            _ => positional(1),
        }
    }
}

pub(crate) fn residue(value: &BigInt, modulus: i64) -> i64 {
    i64::try_from(value % modulus).unwrap_or(0).rem_euclid(modulus)
}

/// The inverse of a number that is coprime to a small modulus.
pub(crate) fn inverse(value: i64, modulus: i64) -> i64 {
    (0..modulus).find(|other| (value * other).rem_euclid(modulus) == 1).unwrap_or(0)
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Signed { .. } => write!(f, "signed"),
            Self::Fixed { bits, signed } => {
                write!(f, "{}int{bits}", if *signed { "" } else { "u" })
            }
            Self::Crt { moduli } => {
                write!(
                    f,
                    "crt({})",
                    moduli.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
                )
            }
            Self::Bool => write!(f, "bool"),
            Self::Message { .. } => write!(f, "message"),
        }
    }
}
