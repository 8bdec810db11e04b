//! The checks that a vector carries, and that its decryption verifies.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenfold_rlwe::Ciphertext;

/// How many words of each polynomial are used to name a check. A few suffice: in the NTT's form
/// they are nearly uniform, and any change to the polynomial changes them all.
const NAMING_WORDS: usize = 4;

/// A set of checks, named by their content, so that one which arrives by two paths, or in two
/// files, is kept once.
pub(crate) struct Checks<T>(Arc<BTreeMap<Vec<u64>, Arc<T>>>);

impl<T> Default for Checks<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Checks<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// The name of a check on these ciphertexts. `rule` tells it from other checks on them.
pub(crate) fn name(ciphertexts: &[Ciphertext], rule: &[u8]) -> Vec<u64> {
    let parts = ciphertexts.iter().flat_map(|ciphertext| &ciphertext.parts);
    let words = parts.flat_map(|part| part[0].iter().take(NAMING_WORDS).copied());
    words.chain(rule.iter().map(|&byte| byte.into())).collect()
}

impl<T> Checks<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.values().map(|check| &**check)
    }

    pub fn insert(&mut self, name: Vec<u64>, check: T) {
        Arc::make_mut(&mut self.0).entry(name).or_insert_with(|| Arc::new(check));
    }

    pub fn join(&mut self, other: &Self) {
        if self.0.is_empty() {
            *self = other.clone();
        } else if !other.0.is_empty() && !Arc::ptr_eq(&self.0, &other.0) {
            let others = other.0.iter().map(|(name, check)| (name.clone(), Arc::clone(check)));
            Arc::make_mut(&mut self.0).extend(others);
        }
    }
}
