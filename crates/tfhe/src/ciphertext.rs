//! LWE ciphertexts over the discretised torus.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use tenfold_base::container::{Reader, Writer};
use tenfold_base::random::Seed;
use tenfold_base::{Result, ensure};

use crate::KeyId;
use crate::params::MAX_DIMENSION;
use crate::words::{read_words, uniform, write_words};

/// An LWE ciphertext modulo 2^32, with one unit of noise: `body - mask · secret` is the message
/// plus noise. Two that are not equal have independent noise.
#[derive(Clone, PartialEq, Eq)]
pub struct Ciphertext {
    pub(crate) key: KeyId,
    pub(crate) mask: Mask,
    pub(crate) body: u32,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Mask {
    Seeded(Seed),
    Words(Vec<u32>),
}

impl Hash for Ciphertext {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.mask {
            Mask::Seeded(seed) => seed.0.hash(state),
            Mask::Words(words) => words.hash(state),
        }
    }
}

impl Ciphertext {
    /// The mask, once the ciphertext is known to belong to this key.
    pub(crate) fn mask(&self, key: KeyId, dimension: usize) -> Result<Cow<'_, [u32]>> {
        key.check(self.key)?;
        let mask = match &self.mask {
            Mask::Seeded(seed) => Cow::Owned(uniform(seed.stream(0), dimension)),
            Mask::Words(words) => Cow::Borrowed(&words[..]),
        };
        ensure!(mask.len() == dimension, malformed, "a ciphertext is not the size of its key");
        Ok(mask)
    }

    /// The key's name is for the caller to store.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let (seed, mask) = match &self.mask {
            Mask::Seeded(seed) => (Some(seed), &[][..]),
            Mask::Words(words) => (None, &words[..]),
        };
        write_words(writer, seed, mask.iter().chain([&self.body]).map(|word| word.to_le_bytes()))
    }

    pub fn read(reader: &mut Reader, key: KeyId) -> Result<Self> {
        let (seed, mut words) = read_words(reader, u32::from_le_bytes)?;
        let sizes = if seed.is_some() { 1..=1 } else { 2..=MAX_DIMENSION + 1 };
        ensure!(sizes.contains(&words.len()), malformed, "a ciphertext has the wrong size");
        let body = words.pop().unwrap_or(0);
        Ok(Self { key, mask: seed.map_or(Mask::Words(words), Mask::Seeded), body })
    }
}
