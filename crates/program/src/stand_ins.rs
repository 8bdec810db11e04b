//! How a client remembers which samples of a request are stand-ins, and tells the server nothing. A
//! *stand-in* is a valid sample that is sent in place of one that was refused.
//!
//! The request carries a *note* of one bit a sample, encrypted and authenticated, which the reply
//! repeats. A server may drop the note, but always repeats the request's name. So the name of a
//! request with stand-ins ends in a *mark*, which looks random to all but the client, and a marked
//! reply is never decrypted without the list of its stand-ins.

use tenfold_base::{Result, ensure, proto, random};
use tenfold_rlwe::SecretKey;
use zeroize::Zeroizing;

/// The random part of a name. The other 6 bytes of a wholly random one pass for a mark once in 2^48.
const NONCE_BYTES: usize = 10;
const TAG_BYTES: usize = 16;

/// What `encrypt` does with a sample that is not accepted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BadSamples {
    /// Fails the whole batch.
    Refuse,
    /// Sends a stand-in. The caller remembers which they are.
    Replace,
    /// Sends a stand-in, and an encrypted note of which they are, which the reply repeats.
    ReplaceAndNote,
}

pub(crate) fn note_bytes(samples: usize) -> usize {
    TAG_BYTES + samples.div_ceil(8)
}

/// A key for keyed BLAKE3, derived from the secret key.
pub(crate) struct NoteKey(Zeroizing<[u8; 32]>);

#[derive(Clone, Copy)]
enum Purpose {
    Mark,
    Tag,
    Stream,
}

impl NoteKey {
    pub fn of(secret: &SecretKey) -> Self {
        let material = Zeroizing::new(secret.to_proto().coefficients);
        Self(Zeroizing::new(blake3::derive_key(
            "Tenfold: notes of stand-ins, version 1",
            &material,
        )))
    }

    /// Every part but the last has a fixed length.
    fn derive(&self, purpose: Purpose, parts: &[&[u8]], len: usize) -> Vec<u8> {
        let mut hasher = Zeroizing::new(blake3::Hasher::new_keyed(&self.0));
        hasher.update(&[purpose as u8]);
        parts.iter().for_each(|part| _ = hasher.update(part));
        let mut bytes = vec![0; len];
        hasher.finalize_xof().fill(&mut bytes);
        bytes
    }

    fn marked(&self, nonce: &[u8]) -> Vec<u8> {
        [nonce, &self.derive(Purpose::Mark, &[nonce], 16 - NONCE_BYTES)].concat()
    }

    pub fn request_id(&self, has_stand_ins: bool) -> Result<Vec<u8>> {
        let random = random::from_os::<16>()?;
        let marked = self.marked(&random[..NONCE_BYTES]);
        Ok(if has_stand_ins { marked } else { random.into() })
    }

    /// Encrypts or decrypts. The tag is the nonce, as in the SIV construction.
    fn crypt(&self, tag: &[u8], bytes: &[u8]) -> Vec<u8> {
        let stream = self.derive(Purpose::Stream, &[tag], bytes.len());
        bytes.iter().zip(stream).map(|(byte, pad)| byte ^ pad).collect()
    }

    pub fn note(&self, request_id: &[u8], stand_ins: &[bool]) -> Vec<u8> {
        let byte = |flags: &[bool]| flags.iter().rfold(0, |byte, &flag| byte << 1 | u8::from(flag));
        let bits = Vec::from_iter(stand_ins.chunks(8).map(byte));
        let tag = self.derive(Purpose::Tag, &[request_id, &bits], TAG_BYTES);
        [&tag[..], &self.crypt(&tag, &bits)].concat()
    }

    /// Whether each sample of a reply is a stand-in: by its note, or else by the `known` list.
    pub fn stand_ins(
        &self,
        envelope: &proto::Envelope,
        known: Option<&[usize]>,
    ) -> Result<Vec<bool>> {
        let (id, mut flags) = (&envelope.request_id[..], vec![false; envelope.count as usize]);
        if let Some((tag, sealed)) = envelope.note.split_at_checked(TAG_BYTES) {
            let bits = self.crypt(tag, sealed);
            let wanted = self.derive(Purpose::Tag, &[id, &bits], TAG_BYTES);
            ensure!(
                id.len() == 16 && tag.iter().zip(wanted).fold(0, |all, (a, b)| all | (a ^ b)) == 0,
                NoteAltered
            );
            for (number, flag) in flags.iter_mut().enumerate() {
                *flag = bits[number / 8] >> (number % 8) & 1 == 1;
            }
        } else {
            ensure!(
                known.is_some_and(|known| !known.is_empty())
                    || id.get(..NONCE_BYTES).is_none_or(|nonce| self.marked(nonce) != id),
                NoteMissing
            );
        }
        for &number in known.unwrap_or_default() {
            ensure!(number < flags.len(), ReplyTooShort);
            flags[number] = true;
        }
        Ok(flags)
    }
}
