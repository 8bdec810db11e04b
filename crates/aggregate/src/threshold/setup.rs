//! Making a threshold key with no dealer, in two broadcasts.
//!
//! In its *hello*, each party announces a public key to which the others can encrypt. Each then
//! draws a secret `s_i`, and broadcasts a *deal*: `e_i - a s_i`, with an encrypted Shamir share of
//! `s_i` for every party. The joint secret is the sum of the `s_i`. Each encrypted share also holds
//! the dealer's half of the key with which dealer and recipient will mask their decryption shares.
//!
//! Messages are not authenticated, so each party checks that its own were relayed unchanged:
//! `roster` checks its hello, and `finish` its deal. Parties that end with equal fingerprints have
//! then all seen the real messages.

use tenfold_base::container::{self, Kind, Reader, Writer};
use tenfold_base::random::{self, Seed, Stream};
use tenfold_base::{Error, ErrorKind, Result, ensure, proto};
use tenfold_ring::{Limb, Poly, Prime, Start};
use zeroize::Zeroizing;

use super::key::Identity;
use super::masking::{PairKeys, Secret};
use super::{Deal, Digest, ThresholdKey, hash_parts, sampling, sealing};
use crate::shared::noise;
use crate::{Scheme, Terms};

/// All that a party keeps between the steps.
pub struct Party {
    pub terms: Terms,
    pub index: u32,
    /// Boxed, so that moving the party leaves no copy of it.
    seed: Box<Zeroizing<sealing::Seed>>,
}

pub struct Hello {
    identity: proto::PartyKey,
    terms: proto::SumKey,
    /// The checksum of the bytes that it was read from, which may hold fields that are not kept.
    checksum: [u8; 16],
}

/// Every party's hello, in order.
pub struct Roster {
    keys: Vec<Vec<u8>>,
    /// Each hello is random, so no party chooses the mask that this expands to.
    digest: Digest,
}

impl Hello {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        reader.expect(Kind::Hello)?;
        Ok(Self { identity: reader.take()?, terms: reader.take()?, checksum: reader.digest() })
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

/// The checksum of the bytes that `write` gives. It differs for a message to which a relay has
/// added a field.
fn checksum(kind: Kind, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<[u8; 16]> {
    let mut sink = std::io::sink();
    let mut writer = Writer::new(&mut sink, kind)?;
    write(&mut writer).map(|()| writer.digest())
}

fn label(roster: &[u8], dealer: u32, recipient: u32) -> Vec<u8> {
    [roster, &dealer.to_le_bytes(), &recipient.to_le_bytes()].concat()
}

impl Party {
    pub fn new(terms: Terms, index: u32) -> Result<Self> {
        assert!(terms.scheme.is_threshold());
        check_party(index, &terms.scheme)?;
        Ok(Self { terms, index, seed: Box::new(Zeroizing::new(random::from_os()?)) })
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
                hello.terms.settings.is_none_or(|theirs| theirs.masked == self.is_masked()),
                KeyMismatch,
                "party {} or party {} was made by a Tenfold that does not mask shares. Upgrade \
                 every party, and start again from a new Party.",
                hello.identity.party,
                self.index
            );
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
        let checksums: Vec<_> = hellos.iter().map(|hello| hello.checksum).collect();
        let keys: Vec<_> = hellos.into_iter().map(|hello| hello.identity.key).collect();
        ensure!(
            keys[self.index as usize] == sealing::public_key(&self.seed)
                && checksums[self.index as usize]
                    == checksum(Kind::Hello, |w| self.write_hello(w))?,
            KeyMismatch,
            "the hello of party {} is not this party's own. Start again, and keep each Party \
             from its hello to its finish.",
            self.index
        );
        let mut hasher = blake3::Hasher::new_derive_key("Tenfold threshold roster");
        hasher.update(&container::fingerprint(&terms));
        keys.iter().fold(&mut hasher, |h, key| h.update(blake3::hash(key).as_bytes()));
        if self.is_masked() {
            hasher.update(checksums.as_flattened());
        }
        Ok(Roster { digest: hasher.finalize().into(), keys })
    }

    /// False only for a party that was saved before shares were masked, and finishes as it began.
    fn is_masked(&self) -> bool {
        self.terms.scheme.settings.masked
    }

    // A party may be saved before it deals and loaded to finish, so what it must know again
    // follows from its seed.
    fn pair_half(&self, roster: &[u8], recipient: u32) -> Secret {
        let label = label(roster, self.index, recipient);
        Zeroizing::new(hash_parts("Tenfold threshold pair half", [&self.seed[..], &label]))
    }

    fn tag(&self, deal: &Digest) -> blake3::Hash {
        hash_parts("Tenfold threshold own deal", [&self.seed[..], deal]).into()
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
        let body = multiply_add(Some(&noise), &mask, &sharing[0], basis);
        let mut sealed = Vec::new();
        for (recipient, key) in (0..).zip(&roster.keys) {
            let share = Zeroizing::new(Poly::build(basis, scheme.degree(), |i, q, out| {
                let powers = (0..).map(|exponent| q.power(u64::from(recipient) + 1, exponent));
                let terms: Vec<_> = sharing.iter().map(|poly| &poly[i]).zip(powers).collect();
                q.combine(out, &terms, 0, q.value());
            }));
            let half = self.pair_half(&roster.digest, recipient);
            let half = if self.is_masked() { &half[..] } else { &[] };
            let message = Zeroizing::new([&share_to_bytes(&share), half].concat());
            sealed.push(sealing::seal(
                key,
                &label(&roster.digest, self.index, recipient),
                &message,
            )?);
        }
        let header = proto::Deal { roster: roster.digest.into(), party: self.index, tag: vec![] };
        let mut deal = Deal { header, body, sealed, checksum: [0; 16] };
        if self.is_masked() {
            deal.header.tag = self.tag(&deal.digest(basis)).as_bytes().into();
        }
        deal.write(writer, basis)
    }

    /// This party's share of the dealer's secret, and the dealer's half of their pair's key.
    fn unseal(&self, deal: &Deal) -> Result<(Zeroizing<Poly>, Secret)> {
        let proto::Deal { roster, party, .. } = &deal.header;
        let label = label(roster, *party, self.index);
        let message = sealing::open(&self.seed, &label, &deal.sealed[self.index as usize]);
        let message = message.ok_or_else(|| other_roster(*party))?;
        let (share, half) = match message.split_last_chunk() {
            Some(parts) if self.is_masked() => parts,
            _ => (&message[..], &[0; 32]),
        };
        Ok((share_from_bytes(share, self.terms.scheme.basis())?, Zeroizing::new(*half)))
    }

    /// Takes every party's deal, and holds one at a time.
    pub fn finish(&self, deals: impl Iterator<Item = Result<Deal>>) -> Result<ThresholdKey> {
        let (scheme, basis) = (&self.terms.scheme, self.terms.scheme.basis());
        let zero = || Poly::build(basis, scheme.degree(), |_, _, out| out.fill(0));
        let (mut body, mut share) = (zero(), Zeroizing::new(zero()));
        let (mut seen, mut roster) = (Vec::new(), None);
        for deal in deals {
            let deal = deal?;
            let (dealer, digest) = (deal.header.party, deal.digest(basis));
            // This party's own deal names the list of hellos that held its own hello. Every other
            // deal must name the same list.
            ensure!(
                !self.is_masked()
                    || dealer != self.index
                    || (self.tag(&digest) == deal.header.tag[..]
                        && deal.checksum == checksum(Kind::Deal, |w| deal.write(w, basis))?),
                KeyMismatch,
                "the deal of party {dealer} is not this party's own: it was altered, or made from \
                 other hellos. Do not trust whoever relayed it, and start again."
            );
            if *roster.get_or_insert_with(|| deal.header.roster.clone()) != deal.header.roster {
                return Err(other_roster(dealer));
            }
            let (its_share, half) = self.unseal(&deal)?;
            body.add_assign(&deal.body, basis);
            share.add_assign(&its_share, basis);
            // Boxed, so that growing and sorting the list leave no copy of the secret.
            seen.push((dealer, [&digest[..], &deal.checksum].concat(), Box::new(half)));
        }
        seen.sort_by_key(|entry| entry.0);
        check_complete(&seen.iter().map(|entry| entry.0).collect::<Vec<_>>(), "deal", scheme)?;
        let roster = roster.unwrap_or_default();
        let transcript = hash_parts("Tenfold threshold transcript", seen.iter().map(|e| &e.1));
        let pairs = self.is_masked().then(|| {
            let halves = seen.iter().map(|e| (self.pair_half(&roster, e.0), (*e.2).clone()));
            PairKeys::new(self.index, &transcript, halves)
        });
        let transcript = if self.is_masked() { &transcript[..] } else { &[] };
        let identity = Identity::new(&roster, transcript, scheme)?;
        ThresholdKey::new(self.terms.clone(), identity, body, Some((self.index, share, pairs)))
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let message = proto::PartyKey { party: self.index, key: self.seed.to_vec() };
        let written = writer.put(&message);
        drop(Zeroizing::new(message.key));
        written.and_then(|()| self.terms.write(writer))
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let proto::PartyKey { party, key } = reader.take()?;
        let (key, mut seed) = (Zeroizing::new(key), Box::new(Zeroizing::new([0; 64])));
        ensure!(key.len() == seed.len(), malformed, "a seed has the wrong size");
        seed.copy_from_slice(&key);
        let terms = Terms::read(reader, true)?;
        check_party(party, &terms.scheme)?;
        Ok(Self { terms, index: party, seed })
    }
}

fn other_roster(party: u32) -> Error {
    ErrorKind::KeyMismatch.error(format!(
        "the deal of party {party} was made from other hellos. Give every party the same ones."
    ))
}
