//! The joint public key, and one party's share of its secret.

use std::sync::Arc;

use tenfold_base::container::{self, Kind, Reader, Writer};
use tenfold_base::pool::{Pool, Precompute};
use tenfold_base::random::{Seed, Stream};
use tenfold_base::{Error, ErrorKind, Result, ensure, proto, threads};
use tenfold_ring::Poly;
use tenfold_rlwe::KeyId;
use zeroize::Zeroizing;

use super::ledger::Ledger;
use super::masking::PairKeys;
use super::setup::{check_party, multiply_add, share_from_bytes, share_to_bytes, ternary};
use super::{Digest, hash_parts};
use crate::shared::noise;
use crate::sum::{Block, pack_limbs};
use crate::{Encrypt, Header, MAX_REFRESHES, Scheme, Sum, Terms, Zero, fields};

pub(super) struct Holder {
    pub party: u32,
    pub share: Zeroizing<Poly>,
    /// None if the key is from before shares were masked.
    pub pairs: Option<PairKeys>,
    pub ledger: Arc<Ledger>,
}

/// What a key remembers of its set-up.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    /// A hash of every hello.
    roster: Seed,
    /// A hash of every deal. None if the key is from before shares were masked.
    transcript: Option<Digest>,
}

impl Identity {
    pub fn new(roster: &[u8], transcript: &[u8], scheme: &Scheme) -> Result<Self> {
        let digest = |bytes: &[u8]| {
            Digest::try_from(bytes).map_err(|_| Error::malformed("a hash has the wrong size"))
        };
        let transcript = scheme.settings.masked.then(|| digest(transcript)).transpose()?;
        Ok(Self { roster: Seed(digest(roster)?), transcript })
    }
}

pub struct ThresholdKey {
    terms: Terms,
    /// A hash of the whole set-up, if shares are masked. The key's id is its first half. The id
    /// alone is too short to compare: a dishonest relay could find two set-ups with one id in 2^64
    /// tries, and show each to half of the parties.
    fingerprint: Option<Digest>,
    id: KeyId,
    identity: Identity,
    /// `e - a s`, then `a`.
    public: [Poly; 2],
    holder: Option<Holder>,
    pool: Pool<Zero>,
}

impl ThresholdKey {
    pub(super) fn new(
        terms: Terms,
        identity: Identity,
        body: Poly,
        secrets: Option<(u32, Zeroizing<Poly>, Option<PairKeys>)>,
    ) -> Result<Self> {
        let basis = terms.scheme.basis();
        let mut parts = pack_limbs(&body, basis);
        parts.extend([identity.roster.0.into(), container::fingerprint(&terms.to_proto()).into()]);
        let parts = parts.concat();
        let fingerprint = identity
            .transcript
            .map(|deals| hash_parts("Tenfold threshold fingerprint", [&parts[..], &deals]));
        let id = KeyId(match fingerprint {
            Some(whole) => std::array::from_fn(|i| whole[i]),
            None => container::fingerprint(&parts),
        });
        let holder = secrets.map(|(party, share, pairs)| {
            Ledger::of(id, party).map(|ledger| Holder { party, share, pairs, ledger })
        });
        let (holder, public) =
            (holder.transpose()?, [body, Poly::uniform(&identity.roster, basis)]);
        Ok(Self { terms, fingerprint, id, identity, public, holder, pool: Pool::default() })
    }

    /// What the parties compare. It starts with the key's id.
    pub fn fingerprint(&self) -> &[u8] {
        self.fingerprint.as_ref().map_or(&self.id.0, |whole| whole)
    }

    pub fn party(&self) -> Option<u32> {
        self.holder.as_ref().map(|holder| holder.party)
    }

    pub(super) fn holder(&self) -> Result<&Holder> {
        self.holder.as_ref().ok_or_else(|| {
            ErrorKind::MissingKey
                .error("this key is public, and holds no share. Use a party's own.")
        })
    }

    pub fn to_public(&self) -> Result<Self> {
        Self::new(self.terms.clone(), self.identity, self.public[0].clone(), None)
    }

    /// A sum that is under this key and large enough to open.
    pub fn read_sum(&self, reader: &mut Reader) -> Result<Sum> {
        let header = Header::read(reader, Some(&self.terms.scheme))?;
        header.check_openable(self.id, &self.terms.scheme)?;
        Sum::read(header, reader)
    }

    /// Adds a fresh encryption of zero, so that parties may answer the sum again.
    pub fn refresh(&self, sum: &mut Sum) -> Result<()> {
        let header = &sum.header;
        header.check_openable(self.id, &self.terms.scheme)?;
        ensure!(
            header.message.refreshes < MAX_REFRESHES,
            Range,
            "the sum has room for only {MAX_REFRESHES} refreshes. Refresh the sum that aggregate gave."
        );
        let zeros = threads::try_map(header.blocks(), |index| {
            let mut block = proto::UpdateBlock::default();
            for range in header.ciphertexts(index) {
                let zero = self.zero()?;
                fields::pack(&zero.body[..range.len()], header.scheme.width, &mut block.body);
                block.masks.extend(zero.mask);
            }
            Block::new(block, header, index)
        })?;
        sum.add_blocks(&zeros);
        sum.header.message.refreshes += 1;
        Ok(())
    }

    pub fn kind(&self) -> Kind {
        if self.holder.is_some() { Kind::ThresholdKey } else { Kind::PublicThresholdKey }
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.terms.write(writer)?;
        let party = self.party().unwrap_or(0);
        let Identity { roster, transcript } = self.identity;
        let transcript = transcript.map(Vec::from).unwrap_or_default();
        writer.put(&proto::ThresholdIdentity { roster: roster.0.into(), party, transcript })?;
        self.public[0].write(writer, self.terms.scheme.basis())?;
        let Some(holder) = &self.holder else { return Ok(()) };
        let message =
            proto::Residues { packed: std::mem::take(&mut share_to_bytes(&holder.share)) };
        let written = writer.put(&message);
        drop(Zeroizing::new(message.packed));
        written?;
        holder.pairs.iter().try_for_each(|pairs| pairs.write(writer))?;
        holder.ledger.write(writer)
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let terms = Terms::read(reader, true)?;
        let proto::ThresholdIdentity { roster, party, transcript } = reader.take()?;
        check_party(party, &terms.scheme)?;
        let basis = terms.scheme.basis();
        let body = Poly::read(reader, basis, terms.scheme.degree())?;
        let settings = terms.scheme.settings;
        let secrets = reader.kind().is_secret().then(|| -> Result<_> {
            let bytes = Zeroizing::new(reader.take::<proto::Residues>()?.packed);
            let pairs = settings.masked.then(|| PairKeys::read(reader, settings.parties));
            Ok((party, share_from_bytes(&bytes, basis)?, pairs.transpose()?))
        });
        let (secrets, identity) =
            (secrets.transpose()?, Identity::new(&roster, &transcript, &terms.scheme)?);
        let key = Self::new(terms, identity, body, secrets)?;
        key.holder.iter().try_for_each(|holder| holder.ledger.absorb(reader))?;
        Ok(key)
    }
}

impl Precompute for ThresholdKey {
    type Zero = Zero;

    fn pool(&self) -> &Pool<Zero> {
        &self.pool
    }

    /// The public key times a fresh ternary polynomial, plus noise in both halves.
    fn fresh_zero(&self) -> Result<Zero> {
        let (scheme, mut stream) = (&self.terms.scheme, Stream::fresh()?);
        let basis = scheme.basis();
        let blind = ternary(&mut stream, basis);
        let body = multiply_add(None, &blind, &self.public[0], basis).interpolate(basis);
        let mut body = Zeroizing::new(body);
        body.add_assign(&Zeroizing::new(noise(&mut stream, basis)), basis);
        let noise = Zeroizing::new(noise(&mut stream, basis).evaluate(basis));
        let mask = multiply_add(Some(&noise), &blind, &self.public[1], basis);
        Ok(Zero { body: scheme.switch(&body), seed: None, mask: pack_limbs(&mask, basis) })
    }

    fn zero_bytes(&self) -> usize {
        let scheme = &self.terms.scheme;
        8 * scheme.degree() * (1 + scheme.basis().len())
    }
}

impl Encrypt for ThresholdKey {
    fn terms(&self) -> &Terms {
        &self.terms
    }

    fn id(&self) -> KeyId {
        self.id
    }
}
