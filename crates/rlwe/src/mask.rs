//! The uniform polynomial `a` of an RLWE sample, which a seed can stand for.

use std::borrow::Cow;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{
    Error, Result, proto,
    random::{Seed, Uniform},
};
use tenfold_ring::{Limb, Poly, Prime};

/// The uniform half of a key or a fresh ciphertext.
#[derive(Clone)]
pub enum Mask {
    /// Regenerated at each use, which halves a key's memory.
    Seeded(Seed),
    Expanded(Seed, Poly),
    Explicit(Poly),
}

/// One limb of a mask, a block at a time.
pub(crate) enum Blocks<'a> {
    Drawn(Uniform, Limb),
    Stored(std::slice::Chunks<'a, u64>),
}

impl Blocks<'_> {
    pub fn next_block(&mut self) -> &[u64] {
        match self {
            Self::Drawn(uniform, block) => {
                uniform.fill(block);
                block
            }
            Self::Stored(blocks) => blocks.next().unwrap_or_default(),
        }
    }
}

impl Mask {
    pub(crate) fn blocks(&self, position: usize, prime: &Prime, len: usize) -> Blocks<'_> {
        match self {
            Self::Seeded(seed) => Blocks::Drawn(seed.uniform(prime.value()), Limb::scratch(len)),
            Self::Expanded(_, poly) | Self::Explicit(poly) => {
                Blocks::Stored(poly[position].chunks(len))
            }
        }
    }

    pub(crate) fn limb(&self, position: usize, prime: &Prime) -> Cow<'_, Limb> {
        match self {
            Self::Seeded(seed) => {
                Cow::Owned(Limb::with(prime.degree(), |out| seed.expand(prime.value(), out)))
            }
            Self::Expanded(_, poly) | Self::Explicit(poly) => {
                Cow::Borrowed(&poly.limbs()[position])
            }
        }
    }

    pub fn into_poly(self, basis: &[Prime]) -> Poly {
        match self {
            Self::Seeded(seed) => Poly::uniform(&seed, basis),
            Self::Expanded(_, poly) | Self::Explicit(poly) => poly,
        }
    }

    /// Each limb has a stream of its own, so a seed stands for any number of them.
    pub(crate) fn prefix(self, limbs: usize) -> Self {
        let cut = |poly: Poly| Poly::new(poly.into_limbs().into_iter().take(limbs).collect());
        match self {
            Self::Seeded(seed) => Self::Seeded(seed),
            Self::Expanded(seed, poly) => Self::Expanded(seed, cut(poly)),
            Self::Explicit(poly) => Self::Explicit(cut(poly)),
        }
    }

    pub(crate) fn expand(&mut self, basis: &[Prime]) {
        if let Self::Seeded(seed) = *self {
            *self = Self::Expanded(seed, Poly::uniform(&seed, basis));
        }
    }

    pub(crate) fn write(&self, writer: &mut Writer, basis: &[Prime]) -> Result<()> {
        match self {
            Self::Seeded(seed) | Self::Expanded(seed, _) => {
                writer.put(&proto::Mask { seed: seed.0.into() })
            }
            Self::Explicit(poly) => {
                writer.put(&proto::Mask::default()).and_then(|()| poly.write(writer, basis))
            }
        }
    }

    pub(crate) fn read(reader: &mut Reader, basis: &[Prime]) -> Result<Self> {
        let seed = reader.take::<proto::Mask>()?.seed;
        if seed.is_empty() {
            return Poly::read(reader, basis, basis[0].degree()).map(Self::Explicit);
        }
        let seed = seed.try_into().map_err(|_| Error::malformed("a seed has the wrong size"))?;
        Ok(Self::Seeded(Seed(seed)))
    }
}
