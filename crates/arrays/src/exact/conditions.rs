//! Values that must be 0 or 1. Every result takes them along, and decryption verifies them.

use num_bigint::BigUint;
use tenfold_base::{ErrorKind, Result, ensure};

use super::{ExactContext, ExactVector};
use crate::checks::name;

impl ExactVector {
    /// The same values, which decryption refuses unless those of `flags` are each 0 or 1.
    pub fn provided(&self, flags: &Self) -> Result<Self> {
        self.context.check_same(&flags.context)?;
        let mut checked = Self { gathered: <_>::default(), ..self.clone() };
        checked.checks.join(&flags.checks);
        checked.checks.insert(name(&flags.ciphertexts, &[]), flags.unchecked());
        Ok(checked)
    }

    /// How many checks decryption will make.
    pub fn checks(&self) -> usize {
        self.checks.len()
    }

    pub fn checks_memory(&self) -> usize {
        self.checks.iter().map(Self::memory).sum()
    }

    /// The same values without their checks, for a caller who vouches that those would pass.
    pub fn unchecked(&self) -> Self {
        Self { checks: <_>::default(), gathered: <_>::default(), ..self.clone() }
    }
}

impl ExactContext {
    pub(super) fn verify(&self, flags: &ExactVector) -> Result<()> {
        let one = BigUint::from(10u32).pow(flags.decimals).to_u64_digits();
        let are_flags = match self.decrypt(flags) {
            Ok((words, width)) => words.chunks_exact(width).fold(true, |all, value| {
                let differs = |from: &[u64]| {
                    let from = from.iter().chain(std::iter::repeat(&0));
                    value.iter().zip(from).fold(0, |bits, (word, other)| bits | (word ^ other)) != 0
                };
                all & !(differs(&[]) & differs(&one))
            }),
            Err(e) if e.kind() == ErrorKind::Range => false,
            Err(other) => return Err(other),
        };
        ensure!(are_flags, ExactConditionNotBoolean);
        Ok(())
    }
}
