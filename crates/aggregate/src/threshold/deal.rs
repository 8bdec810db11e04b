//! The second message of a set-up: one party's part of the public key, and its sealed shares.

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Result, proto};
use tenfold_ring::{Poly, Prime};

use super::{Digest, hash_parts};
use crate::Scheme;
use crate::sum::pack_limbs;

pub struct Deal {
    pub(super) header: proto::Deal,
    /// `e - a s` for the dealer's own secret.
    pub(super) body: Poly,
    /// For each party, in order.
    pub(super) sealed: Vec<proto::SealedShare>,
    /// The checksum of the bytes that it was read from, which may hold fields that are not kept.
    pub(super) checksum: [u8; 16],
}

impl Deal {
    pub fn read(reader: &mut Reader, scheme: &Scheme) -> Result<Self> {
        reader.expect(Kind::Deal)?;
        let header = reader.take()?;
        let body = Poly::read(reader, scheme.basis(), scheme.degree())?;
        let sealed = (0..scheme.settings.parties).map(|_| reader.take()).collect::<Result<_>>()?;
        Ok(Self { header, body, sealed, checksum: reader.digest() })
    }

    pub(super) fn write(&self, writer: &mut Writer, basis: &[Prime]) -> Result<()> {
        writer.put(&self.header)?;
        self.body.write(writer, basis)?;
        self.sealed.iter().try_for_each(|sealed| writer.put(sealed))
    }

    /// A hash of everything but the tag, which is computed from this hash.
    pub(super) fn digest(&self, basis: &[Prime]) -> Digest {
        let (party, limbs) = (self.header.party.to_le_bytes(), pack_limbs(&self.body, basis));
        let sealed = self.sealed.iter().flat_map(|s| [&s.encapsulated, &s.ciphertext]);
        let rest = limbs.iter().chain(sealed).map(Vec::as_slice);
        hash_parts(
            "Tenfold threshold deal",
            [&self.header.roster[..], &party].into_iter().chain(rest),
        )
    }
}
