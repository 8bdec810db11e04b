//! Threshold decryption, which *opens* a sum: each of `threshold` parties gives a decryption share
//! with noise flooding, and anyone combines them.

use std::path::Path;

use tenfold_base::container::{self, Kind, Reader, Writer};
use tenfold_base::{Result, ensure, proto, random::Stream, threads};
use tenfold_ring::{Limb, Poly, Prime};
use zeroize::Zeroizing;

use super::ledger::Request;
use super::setup::{check_party, multiply_add};
use super::{Digest, ThresholdKey, hash_parts, sampling};
use crate::decode::{decode, fields_of};
use crate::encrypt::write_blocks;
use crate::header::outline;
use crate::sum::body_bytes;
use crate::{Encrypt, Mean, Scheme, Sum, fields};

/// A party's Lagrange coefficient for the sharing polynomial's value at zero. Party `i` holds the
/// value at `i + 1`.
fn lagrange(party: u32, parties: &[u32], q: &Prime) -> u64 {
    let others = || parties.iter().filter(|&&other| other != party).map(|&other| i128::from(other));
    let numerator = q.product(others().map(|other| q.reduce(other + 1)));
    q.times(
        numerator,
        q.inverse(q.product(others().map(|other| q.reduce(other - i128::from(party))))),
    )
}

fn check_parties(party: u32, parties: &[u32], scheme: &Scheme) -> Result<()> {
    parties.iter().try_for_each(|&other| check_party(other, scheme))?;
    let threshold = scheme.settings.threshold as usize;
    ensure!(
        parties.len() == threshold
            && parties.is_sorted_by(|a, b| a < b)
            && parties.contains(&party),
        Range,
        "party {party} cannot open a sum with the parties {parties:?}. Name exactly {threshold} \
         different ones, itself among them."
    );
    Ok(())
}

/// The hashes by which a sum is known. None depends on the order in which updates were added.
struct Hashes {
    /// For the ledger: a hash of each ciphertext's mask, and one of which updates the sum holds.
    masks: Vec<u64>,
    contents: Vec<u8>,
    /// A hash of all that the sum's decryption depends on.
    whole: Digest,
    /// The id by which a decryption share names the sum.
    id: Vec<u8>,
}

impl Hashes {
    fn of(sum: &Sum) -> Result<Self> {
        let hash = |mask: &Poly| {
            let mut hasher = blake3::Hasher::new();
            for limb in mask.limbs() {
                hasher.update(
                    limb.iter().map(|word| word.to_le_bytes()).collect::<Vec<_>>().as_flattened(),
                );
            }
            Ok(Digest::from(hasher.finalize()))
        };
        let masks = sum.blocks.iter().flat_map(|block| &block.masks).collect();
        let masks = threads::try_map_owned(masks, hash)?;
        let short: Vec<[u8; 8]> = masks.iter().map(|m| std::array::from_fn(|i| m[i])).collect();

        let message = &sum.header.message;
        let mut updates: Vec<_> = message.receipts.iter().map(|r| &r.update_id[..]).collect();
        updates.sort_unstable();
        let updates = updates.concat();
        let tensors = message.tensors.iter().map(|tensor| container::fingerprint(&outline(tensor)));
        let tensors: Vec<_> = tensors.collect();
        let round = message.round.to_le_bytes();
        let parts = [&round[..], &updates, tensors.as_flattened(), masks.as_flattened()];
        let bodies = sum.blocks.iter().map(|block| &block.body[..]);
        let whole = hash_parts("Tenfold threshold sum", parts.into_iter().chain(bodies));
        let id = match sum.header.scheme.settings.masked {
            true => whole[..16].into(),
            false => container::fingerprint(&short.concat()).into(),
        };
        let masks = short.into_iter().map(u64::from_le_bytes).collect();
        Ok(Self { masks, contents: container::fingerprint(&updates).into(), whole, id })
    }
}

impl ThresholdKey {
    /// Writes this party's decryption share of `sum`, valid for exactly `parties`. It is entered in
    /// the ledger before any of it is written.
    pub fn write_share(
        &self,
        sum: &Sum,
        mut parties: Vec<u32>,
        ledger_file: Option<&Path>,
        writer: &mut Writer,
    ) -> Result<()> {
        let (holder, scheme, header) = (self.holder()?, &self.terms().scheme, &sum.header);
        let (party, basis) = (holder.party, scheme.basis());
        header.check_openable(self.id(), scheme)?;
        parties.sort_unstable();
        check_parties(party, &parties, scheme)?;

        let Hashes { masks, contents, whole, id: sum_id } = Hashes::of(sum)?;
        let request =
            Request { round: header.message.round, contents, masks, degree: scheme.degree() };
        holder.ledger.admit(&request, ledger_file)?;

        // The Lagrange coefficient is as large as the modulus. It is applied before the flooding,
        // which it would otherwise multiply.
        let weighted =
            Zeroizing::new(holder.share.scale(basis, |_, q| lagrange(party, &parties, q)));
        let masks = holder.pairs.as_ref();
        let masks = masks.map(|pairs| pairs.masks(party, self.fingerprint(), &whole, &parties));
        writer.put(&proto::ShareHeader { key_id: self.id().0.into(), sum_id, party, parties })?;
        write_blocks(writer, header.blocks(), |index| {
            let (mut block, mut stream) = (proto::UpdateBlock::default(), Stream::fresh()?);
            for (range, mask) in header.ciphertexts(index).zip(&sum.blocks[index].masks) {
                let mut share =
                    Zeroizing::new(multiply_add(None, mask, &weighted, basis).interpolate(basis));
                share.add_assign(&sampling::flood(&mut stream, scheme.flood_bits, basis), basis);
                if let Some(masks) = &masks {
                    masks.apply(&mut share, (range.start / scheme.degree()) as u64, basis);
                }
                fields::pack(&scheme.switch(&share)[..range.len()], scheme.width, &mut block.body);
            }
            Ok(block)
        })
    }
}

/// A sum, and the shares of it that have come so far.
pub struct Opening {
    sum: Sum,
    sum_id: Vec<u8>,
    /// The set of parties that the first share was made for.
    parties: Vec<u32>,
    answered: Vec<u32>,
    shares: Vec<Vec<u8>>,
}

impl Opening {
    pub fn new(sum: Sum) -> Result<Self> {
        let shares = sum.blocks.iter().map(|block| vec![0; block.body.len()]).collect();
        let sum_id = Hashes::of(&sum)?.id;
        Ok(Self { sum, sum_id, parties: Vec::new(), answered: Vec::new(), shares })
    }

    pub fn add_share(mut self, reader: &mut Reader) -> Result<Self> {
        reader.expect(Kind::Share)?;
        let proto::ShareHeader { key_id, sum_id, party, parties } = reader.take()?;
        let header = &self.sum.header;
        ensure!(
            key_id == header.message.key_id && sum_id == self.sum_id,
            KeyMismatch,
            "the share of party {party} is of another sum. Give the very sum that the parties \
             answered, which after a refresh is the refreshed one."
        );
        check_parties(party, &parties, &header.scheme)?;
        ensure!(
            self.answered.is_empty() || parties == self.parties,
            Format,
            "the share of party {party} is for the parties {parties:?}, and the others are for \
             {:?}. Refresh the sum, and give all of them the same list.",
            self.parties
        );
        ensure!(
            !self.answered.contains(&party),
            Format,
            "the share of party {party} is repeated. Give one from each party."
        );
        for (index, shares) in self.shares.iter_mut().enumerate() {
            let body = reader.take::<proto::UpdateBlock>()?.body;
            ensure!(
                body.len() == body_bytes(header, index),
                malformed,
                "a block has the wrong size"
            );
            fields::add(shares, &body, header.scheme.width);
        }
        self.answered.push(party);
        Ok(Self { parties, ..self })
    }

    pub fn finish(self) -> Result<Mean> {
        let (header, scheme) = (&self.sum.header, &self.sum.header.scheme);
        let (count, threshold) = (self.answered.len(), scheme.settings.threshold as usize);
        ensure!(
            count == threshold,
            MissingKey,
            "the sum needs {threshold} shares, and has those of the parties {:?}. If one dropped \
             out, ask another set of parties for shares of key.refresh(total).",
            self.answered
        );
        decode(&self.sum, |block, index| {
            let mut fractions = Zeroizing::new(Limb::zero(scheme.degree()));
            let shares = fields_of(&self.shares[block], index, header);
            fields::add_to_fractions(&mut fractions, shares, scheme.width);
            fractions
        })
    }
}
