//! Making a threshold key with no dealer, in two broadcasts.
//!
//! Each party announces a key to write to it with. Each then draws a secret `s_i`, and deals
//! `e_i - a s_i` with a sealed Shamir share of `s_i` for everyone. The key is the sum of the `s_i`.

use tenfold_base::container::{self, Kind, Reader, Writer};
use tenfold_base::random::{self, Seed, Stream};
use tenfold_base::{Error, Result, ensure, proto};
use tenfold_ring::{Limb, Poly, Prime, Start};
use zeroize::Zeroizing;

use super::{ThresholdKey, sampling, sealing};
use crate::shared::noise;
use crate::{Scheme, Terms};

/// All that a party keeps between the steps.
pub struct Party {
    pub terms: Terms,
    pub index: u32,
    seed: Zeroizing<sealing::Seed>,
}

pub struct Hello {
    identity: proto::PartyKey,
    terms: proto::SumKey,
}

/// Every party's hello, in order.
pub struct Roster {
    keys: Vec<Vec<u8>>,
    /// Each hello is random, so no party chooses the mask that this expands to.
    digest: [u8; 32],
}

impl Hello {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        reader.expect(Kind::Hello)?;
        Ok(Self { identity: reader.take()?, terms: reader.take()? })
    }
}

pub(super) fn check_party(index: u32, scheme: &Scheme) -> Result<()> {
    let last = scheme.settings.parties.saturating_sub(1);
    ensure!(index <= last, Range, "there is no party {index}. They are numbered from 0 to {last}.");
    Ok(())
}

/// Checks that each party sent exactly one `what`.
fn check_complete(senders: &[u32], what: &str, scheme: &Scheme) -> Result<()> {
    senders.iter().try_for_each(|&party| check_party(party, scheme))?;
    for party in 0..scheme.settings.parties {
        let count = senders.iter().filter(|&&sender| sender == party).count();
        ensure!(
            count == 1,
            Format,
            "the {what} of party {party} is {}. Give one from every party, this one included.",
            if count == 0 { "missing" } else { "repeated" }
        );
    }
    Ok(())
}

pub(super) fn ternary(stream: &mut Stream, basis: &[Prime]) -> Zeroizing<Poly> {
    Zeroizing::new(Poly::from_signed(&stream.ternary(basis[0].degree()), 1, basis).evaluate(basis))
}

/// `start + left * right`.
pub(super) fn multiply_add(
    start: Option<&Poly>,
    left: &Poly,
    right: &Poly,
    basis: &[Prime],
) -> Poly {
    Poly::build(basis, left.width(), |i, q, out| {
        let start = start.map_or(Start::Zero, |start| Start::From(&start[i]));
        q.multiply(out, start, &left[i], &right[i]);
    })
}

/// A secret polynomial as whole words, which unlike packing leaves no copy behind.
pub(super) fn share_to_bytes(share: &Poly) -> Zeroizing<Vec<u8>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(8 * share.width() * share.limbs().len()));
    bytes.extend(share.limbs().iter().flat_map(|limb| limb.iter()).flat_map(|w| w.to_le_bytes()));
    bytes
}

pub(super) fn share_from_bytes(bytes: &[u8], basis: &[Prime]) -> Result<Zeroizing<Poly>> {
    let degree = basis[0].degree();
    ensure!(bytes.len() == 8 * degree * basis.len(), malformed, "a key share has the wrong size");
    let limb = |words: &[[u8; 8]]| Limb::collect(words.iter().map(|w| u64::from_le_bytes(*w)));
    let share = Zeroizing::new(Poly::new(bytes.as_chunks().0.chunks(degree).map(limb).collect()));
    let reduced = |i: usize| share[i].iter().fold(true, |all, &w| all & (w < basis[i].value()));
    ensure!((0..basis.len()).all(reduced), malformed, "a coefficient exceeds its modulus");
    Ok(share)
}

fn label(roster: &[u8], dealer: u32, recipient: u32) -> Vec<u8> {
    [roster, &dealer.to_le_bytes(), &recipient.to_le_bytes()].concat()
}

impl Party {
    pub fn new(terms: Terms, index: u32) -> Result<Self> {
        assert!(terms.scheme.is_threshold());
        check_party(index, &terms.scheme)?;
        Ok(Self { terms, index, seed: Zeroizing::new(random::from_os()?) })
    }

    pub fn write_hello(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&proto::PartyKey { party: self.index, key: sealing::public_key(&self.seed) })?;
        self.terms.write(writer)
    }

    pub fn roster(&self, mut hellos: Vec<Hello>) -> Result<Roster> {
        hellos.sort_by_key(|hello| hello.identity.party);
        let terms = self.terms.to_proto();
        for hello in &hellos {
            ensure!(
                hello.terms == terms,
                KeyMismatch,
                "party {} has other settings than party {}. Give every Party the same arguments \
                 but for its number.",
                hello.identity.party,
                self.index
            );
        }
        let senders: Vec<_> = hellos.iter().map(|hello| hello.identity.party).collect();
        check_complete(&senders, "hello", &self.terms.scheme)?;
        let keys: Vec<_> = hellos.into_iter().map(|hello| hello.identity.key).collect();
        ensure!(
            keys[self.index as usize] == sealing::public_key(&self.seed),
            KeyMismatch,
            "the hello of party {} is not this party's own. Start again, and keep each Party \
             from its hello to its finish.",
            self.index
        );
        let mut hasher = blake3::Hasher::new_derive_key("Tenfold threshold roster");
        hasher.update(&container::fingerprint(&terms));
        let digest = keys.iter().fold(&mut hasher, |h, key| h.update(blake3::hash(key).as_bytes()));
        Ok(Roster { digest: digest.finalize().into(), keys })
    }

    pub fn write_deal(&self, roster: &Roster, writer: &mut Writer) -> Result<()> {
        let (scheme, mut stream) = (&self.terms.scheme, Stream::fresh()?);
        let basis = scheme.basis();
        // The sharing polynomial's coefficients, of which the constant one is the secret.
        let mut sharing = vec![ternary(&mut stream, basis)];
        sharing
            .extend((1..scheme.settings.threshold).map(|_| sampling::uniform(&mut stream, basis)));
        let mask = Poly::uniform(&Seed(roster.digest), basis).negate(basis);
        let noise = Zeroizing::new(noise(&mut stream, basis).evaluate(basis));
        writer.put(&proto::Deal {
            roster: roster.digest.into(),
            party: self.index,
            tag: vec![],
        })?;
        multiply_add(Some(&noise), &mask, &sharing[0], basis).write(writer, basis)?;
        for (recipient, key) in (0..).zip(&roster.keys) {
            let share = Zeroizing::new(Poly::build(basis, scheme.degree(), |i, q, out| {
                let powers = (0..).map(|exponent| q.power(u64::from(recipient) + 1, exponent));
                let terms: Vec<_> = sharing.iter().map(|poly| &poly[i]).zip(powers).collect();
                q.combine(out, &terms, 0, q.value());
            }));
            let label = label(&roster.digest, self.index, recipient);
            writer.put(&sealing::seal(key, &label, &share_to_bytes(&share))?)?;
        }
        Ok(())
    }

    /// A deal's header, its part of the public key, and its share for this party.
    pub fn read_deal(&self, reader: &mut Reader) -> Result<(proto::Deal, Poly, Zeroizing<Poly>)> {
        reader.expect(Kind::Deal)?;
        let (scheme, deal) = (&self.terms.scheme, reader.take::<proto::Deal>()?);
        let (body, mut share) = (Poly::read(reader, scheme.basis(), scheme.degree())?, None);
        for recipient in 0..scheme.settings.parties {
            let sealed = reader.take()?;
            if recipient == self.index {
                share =
                    sealing::open(&self.seed, &label(&deal.roster, deal.party, recipient), &sealed);
            }
        }
        let share = share.ok_or_else(|| other_roster(deal.party))?;
        Ok((deal, body, share_from_bytes(&share, scheme.basis())?))
    }

    /// Takes what [`Self::read_deal`] gives for every party.
    pub fn finish(
        &self,
        deals: impl Iterator<Item = Result<(proto::Deal, Poly, Zeroizing<Poly>)>>,
    ) -> Result<ThresholdKey> {
        let (scheme, basis) = (&self.terms.scheme, self.terms.scheme.basis());
        let zero = || Poly::build(basis, scheme.degree(), |_, _, out| out.fill(0));
        let (mut body, mut share) = (zero(), Zeroizing::new(zero()));
        let (mut senders, mut roster) = (Vec::new(), None);
        for dealt in deals {
            let (deal, its_body, its_share) = dealt?;
            if *roster.get_or_insert_with(|| deal.roster.clone()) != deal.roster {
                return Err(other_roster(deal.party));
            }
            senders.push(deal.party);
            body.add_assign(&its_body, basis);
            share.add_assign(&its_share, basis);
        }
        check_complete(&senders, "deal", scheme)?;
        let share = Some((self.index, share));
        ThresholdKey::new(self.terms.clone(), &roster.unwrap_or_default(), body, share)
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let message = proto::PartyKey { party: self.index, key: self.seed.to_vec() };
        let written = writer.put(&message);
        drop(Zeroizing::new(message.key));
        written.and_then(|()| self.terms.write(writer))
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let proto::PartyKey { party, key } = reader.take()?;
        let seed = Zeroizing::new(key)[..].try_into().map(Zeroizing::new);
        let seed = seed.map_err(|_| Error::malformed("a seed has the wrong size"))?;
        let terms = Terms::read(reader, true)?;
        check_party(party, &terms.scheme)?;
        Ok(Self { terms, index: party, seed })
    }
}

fn other_roster(party: u32) -> Error {
    Error::KeyMismatch(format!(
        "the deal of party {party} was made from other hellos. Give every party the same ones."
    ))
}
