//! The joint public key, and one party's share of its secret.

use std::sync::Arc;

use tenfold_base::container::{self, Kind, Reader, Writer};
use tenfold_base::pool::{Pool, Precompute};
use tenfold_base::random::{Seed, Stream};
use tenfold_base::{Error, Result, ensure, proto, threads};
use tenfold_ring::Poly;
use tenfold_rlwe::KeyId;
use zeroize::Zeroizing;

use super::ledger::Ledger;
use super::setup::{check_party, multiply_add, share_from_bytes, share_to_bytes, ternary};
use crate::shared::noise;
use crate::sum::{Block, pack_limbs};
use crate::{Encrypt, Header, MAX_REFRESHES, Sum, Terms, Zero, fields};

pub(super) struct Holder {
    pub party: u32,
    pub share: Zeroizing<Poly>,
    pub ledger: Arc<Ledger>,
}

pub struct ThresholdKey {
    terms: Terms,
    /// A hash of all that is public, so parties with equal ids saw the same set-up.
    id: KeyId,
    roster: Seed,
    /// `e - a s`, then `a`.
    public: [Poly; 2],
    holder: Option<Holder>,
    pool: Pool<Zero>,
}

impl ThresholdKey {
    pub(super) fn new(
        terms: Terms,
        roster: &[u8],
        body: Poly,
        share: Option<(u32, Zeroizing<Poly>)>,
    ) -> Result<Self> {
        let seed = roster.try_into().map_err(|_| Error::malformed("a seed has the wrong size"))?;
        let (seed, basis) = (Seed(seed), terms.scheme.basis());
        let mut parts = pack_limbs(&body, basis);
        parts.extend([roster.into(), container::fingerprint(&terms.to_proto()).into()]);
        let id = KeyId(container::fingerprint(&parts.concat()));
        let holder = share.map(|(party, share)| {
            Ledger::of(id, party).map(|ledger| Holder { party, share, ledger })
        });
        let (holder, public) = (holder.transpose()?, [body, Poly::uniform(&seed, basis)]);
        Ok(Self { terms, id, roster: seed, public, holder, pool: Pool::default() })
    }

    pub fn party(&self) -> Option<u32> {
        self.holder.as_ref().map(|holder| holder.party)
    }

    pub(super) fn holder(&self) -> Result<&Holder> {
        self.holder.as_ref().ok_or_else(|| {
            Error::MissingKey("this key is public, and holds no share. Use a party's own.".into())
        })
    }

    pub fn to_public(&self) -> Result<Self> {
        Self::new(self.terms.clone(), &self.roster.0, self.public[0].clone(), None)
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
        writer.put(&proto::ThresholdIdentity {
            roster: self.roster.0.into(),
            party,
            transcript: vec![],
        })?;
        self.public[0].write(writer, self.terms.scheme.basis())?;
        let Some(holder) = &self.holder else { return Ok(()) };
        let message =
            proto::Residues { packed: std::mem::take(&mut share_to_bytes(&holder.share)) };
        let written = writer.put(&message);
        drop(Zeroizing::new(message.packed));
        written.and_then(|()| holder.ledger.write(writer))
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let terms = Terms::read(reader, true)?;
        let proto::ThresholdIdentity { roster, party, .. } = reader.take()?;
        check_party(party, &terms.scheme)?;
        let basis = terms.scheme.basis();
        let body = Poly::read(reader, basis, terms.scheme.degree())?;
        let share = reader.kind().is_secret().then(|| {
            let bytes = Zeroizing::new(reader.take::<proto::Residues>()?.packed);
            share_from_bytes(&bytes, basis).map(|share| (party, share))
        });
        let share = share.transpose()?;
        let key = Self::new(terms, &roster, body, share)?;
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
