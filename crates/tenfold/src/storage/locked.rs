//! A container under a passphrase: Argon2id (RFC 9106) derives a key for AES-256-GCM. The manual's
//! page on formats has the layout.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;

use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::{Aes256Gcm, Nonce};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use tenfold_base::container::{HEADER_BYTES, Header};
use tenfold_base::{Error, Result, ensure, files, memory, random};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use super::Source;

const VERSION: u16 = 1;
const SALT_BYTES: usize = 16;
const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;
/// The header, the cost, the salt and the nonce. They are the associated data.
const PREFIX_BYTES: usize = HEADER_BYTES + 12 + SALT_BYTES + NONCE_BYTES;
const MAX_BYTES: u64 = 1 << 30;

/// Argon2's memory in KiB, passes and lanes.
type Cost = [u32; 3];
/// The second of the choices that RFC 9106 recommends.
const COST: Cost = [1 << 16, 3, 4];
/// A file sets its own cost, before anything can authenticate it.
const MAX_COST: Cost = [1 << 20, 8, 16];

/// What locks a secret key. It is wiped when dropped.
pub struct Passphrase(Zeroizing<Vec<u8>>);

impl Passphrase {
    /// UTF-8 text. It is put in normal form C, since keyboards differ in how they compose an
    /// accented letter. Bytes that are not UTF-8 stay as they are.
    pub fn text(text: impl AsRef<[u8]>) -> Self {
        let text = text.as_ref();
        // The normal form is at most three times as long, so no copy is left behind by growing.
        let mut bytes = Zeroizing::new(Vec::with_capacity(3 * text.len()));
        for chunk in text.utf8_chunks() {
            for letter in chunk.valid().nfc() {
                bytes.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            }
            bytes.extend_from_slice(chunk.invalid());
        }
        Self(bytes)
    }

    /// Bytes that are used exactly as they are.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self(Zeroizing::new(bytes.to_vec()))
    }

    /// The cipher and the nonce that a locked file with this prefix has.
    fn cipher(&self, prefix: &[u8; PREFIX_BYTES]) -> Result<(Aes256Gcm, [u8; NONCE_BYTES])> {
        let (cost, rest) = prefix[HEADER_BYTES..].split_at(size_of::<Cost>());
        let (salt, nonce) = rest.split_at(SALT_BYTES);
        let cost: Cost = std::array::from_fn(|i| u32::from_le_bytes(cost.as_chunks().0[i]));
        let [kib, passes, lanes] = cost;
        if cost.iter().zip(MAX_COST).any(|(&own, most)| own > most) {
            return Err(Error::LockCost);
        }
        let params = Params::new(kib, passes, lanes, None).map_err(|_| Error::LockCost)?;
        if self.0.is_empty() {
            return Err(Error::EmptyPassphrase);
        }
        let count = params.block_count();
        let (what, fix) = ("locking or unlocking a key", "Free some memory.");
        tenfold_arrays::memory::reserve(count * Block::SIZE, what, fix)?;
        let (mut blocks, mut key) = (Zeroizing::new(Vec::new()), Zeroizing::new([0; 32]));
        memory::reserve(&mut blocks, count)?;
        blocks.resize(count, Block::new());
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into_with_memory(&self.0, salt, &mut *key, &mut blocks[..])
            .map_err(Error::malformed)?;
        Ok((Aes256Gcm::new((&*key).into()), nonce.try_into().map_err(Error::malformed)?))
    }
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_BYTES { Ok(()) } else { Err(Error::LockTooLarge) }
}

/// All the bytes of a source that is not too large for a lock.
fn whole(source: Source<'_>) -> Result<Cow<'_, [u8]>> {
    match source {
        Source::Bytes(bytes) => check_size(bytes.len() as u64).map(|()| bytes.into()),
        Source::File(path) => files::naming(path, || {
            let (file, mut bytes) = (File::open(path)?, Vec::new());
            let size = file.metadata()?.len();
            check_size(size)?;
            memory::reserve(&mut bytes, size as usize)?;
            file.take(size).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        }),
    }
}

/// Puts what `to_bytes` returned under a passphrase. Only its kind and its length stay readable.
pub fn lock(container: &[u8], passphrase: &Passphrase) -> Result<Vec<u8>> {
    check_size((PREFIX_BYTES + TAG_BYTES) as u64 + container.len() as u64)?;
    let code = super::Reader::new(&mut &container[..])?.kind() as u16;
    let header = Header { locked: true, version: VERSION, code }.to_bytes();
    let fresh = random::from_os::<{ SALT_BYTES + NONCE_BYTES }>()?;
    let mut locked = [&header, COST.map(u32::to_le_bytes).as_flattened(), &fresh].concat();
    let (cipher, nonce) = passphrase.cipher(locked[..].try_into().map_err(Error::malformed)?)?;
    let sealed = cipher.encrypt(&Nonce::from(nonce), Payload { msg: container, aad: &locked });
    locked.extend(sealed.map_err(Error::malformed)?);
    Ok(locked)
}

/// The container that [`lock`] was given. It is wiped when dropped.
pub fn unlock<'a>(
    locked: impl Into<Source<'a>>,
    passphrase: &Passphrase,
) -> Result<Zeroizing<Vec<u8>>> {
    let locked = whole(locked.into())?;
    let header = Header::parse(&locked).filter(|header| header.locked);
    let Header { version, .. } = header.ok_or_else(|| Error::malformed("it is not locked"))?;
    let parts = locked.split_first_chunk().filter(|(_, sealed)| sealed.len() >= TAG_BYTES);
    let (prefix, sealed) = parts.ok_or(Error::LockTruncated)?;
    ensure!(version == VERSION, LockVersion { version });
    let (cipher, nonce) = passphrase.cipher(prefix)?;
    let opened = cipher.decrypt(&Nonce::from(nonce), Payload { msg: sealed, aad: prefix });
    opened.map(Zeroizing::new).map_err(|_| Error::WrongPassphrase)
}
