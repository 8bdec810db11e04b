//! SEAL's framing: a header of 16 bytes, then a body that may be compressed.

use std::fmt::Display;
use std::io::Read;

use tenfold_base::{Error, ErrorKind, Result};
use zeroize::Zeroize;

const SIGNATURE: [u8; 3] = [0x5e, 0xa1, HEADER_BYTES as u8];
const HEADER_BYTES: usize = 16;
/// SEAL 4.1 and 4.3 reject each other's stamps, and both take this one.
const WRITTEN_VERSION: [u8; 2] = [3, 7];
const STORED: u8 = 0;
const ZLIB: u8 = 1;
const ZSTD: u8 = 2;
/// Residues are uniform and have at least 13 of a word's 64 bits, so no real body shrinks more.
const MAX_RATIO: usize = 8;
/// SEAL's encoder uses a window of 2^21 bytes.
const MAX_WINDOW_BITS: u32 = 23;
/// Holds any secret key, whose buffer must not move and leave a copy.
const MAX_RESERVED: usize = 1 << 24;

pub fn invalid(what: impl Display) -> Error {
    ErrorKind::Format.error(format!(
        "the data is not valid TenSEAL data: {what}. Give what serialize() returned, whole and \
         unchanged, to the loader for its type."
    ))
}

pub fn require(condition: bool, what: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(invalid(what)) }
}

/// What the caller knows of an object before reading it.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    /// How many of its bytes may be predictable, and so compress to nothing.
    pub sparse_bytes: usize,
    pub secret: bool,
}

impl Hints {
    fn limit(self, compressed: usize) -> usize {
        compressed.saturating_mul(MAX_RATIO).saturating_add(self.sparse_bytes + 1024)
    }
}

/// The unread part of an object's body.
pub struct Body<'a> {
    rest: &'a [u8],
    /// The major version of the SEAL that wrote it.
    pub major: u8,
}

impl<'a> Body<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| invalid("it ends too early"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(invalid)
    }

    pub fn word(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn expect(&mut self, value: usize, otherwise: &str) -> Result<()> {
        require(self.word()? == value as u64, otherwise)
    }

    /// The next object's compression and body.
    fn object(&mut self) -> Result<(u8, Self)> {
        let [signature @ .., major, minor, compression, _, _] = self.array::<8>()?;
        require(signature == SIGNATURE, "SEAL's signature is missing")?;
        require(major == 4 || major == 3 && minor >= 6, "it is not from SEAL 3.6 to 4")?;
        let size = usize::try_from(self.word()?).ok().and_then(|n| n.checked_sub(HEADER_BYTES));
        let rest = self.take(size.ok_or_else(|| invalid("an object has an impossible size"))?)?;
        Ok((compression, Self { rest, major }))
    }

    fn parse<T>(mut self, parse: impl FnOnce(&mut Body) -> Result<T>) -> Result<T> {
        let value = parse(&mut self)?;
        require(self.rest.is_empty(), "an object is longer than its content").map(|()| value)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Body) -> Result<T>) -> Result<T> {
        let (compression, body) = self.object()?;
        require(compression == STORED, "an inner object is compressed")?;
        body.parse(parse)
    }
}

fn inflate(compression: u8, bytes: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()> {
    let decoder: Box<dyn Read> = match compression {
        ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
        ZSTD => {
            let mut decoder = zstd::Decoder::with_buffer(bytes).map_err(invalid)?;
            decoder.window_log_max(MAX_WINDOW_BITS).map_err(invalid)?;
            Box::new(decoder)
        }
        _ => return Err(invalid("its compression is unknown")),
    };
    decoder.take(limit as u64 + 1).read_to_end(out).map_err(invalid)?;
    require(out.len() <= limit, "it inflates further than real keys and ciphertexts can")
}

pub fn read<T>(
    bytes: &[u8],
    hints: Hints,
    parse: impl FnOnce(&mut Body) -> Result<T>,
) -> Result<T> {
    let mut outer = Body { rest: bytes, major: 0 };
    let (compression, body) = outer.object()?;
    require(outer.rest.is_empty(), "there are bytes after an object's end")?;
    if compression == STORED {
        return body.parse(parse);
    }
    let limit = hints.limit(body.rest.len());
    let mut buffer = Vec::with_capacity(limit.min(MAX_RESERVED));
    let value = inflate(compression, body.rest, limit, &mut buffer)
        .and_then(|()| Body { rest: &buffer, ..body }.parse(parse));
    if hints.secret {
        buffer.zeroize();
    }
    value
}

pub fn put(out: &mut Vec<u8>, word: u64) {
    out.extend(word.to_le_bytes());
}

fn frame(out: &mut Vec<u8>, compression: u8, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend(SIGNATURE.into_iter().chain(WRITTEN_VERSION).chain([compression]).chain([0; 10]));
    fill(out);
    let size = (out.len() - start) as u64;
    out[start + 8..start + HEADER_BYTES].copy_from_slice(&size.to_le_bytes());
}

pub fn nest(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    frame(out, STORED, fill);
}

/// A secret is left uncompressed, since the compressor's buffers are not wiped. So is a body that
/// [`read`] would take for a bomb, as that of `x - x` is.
pub fn write(hints: Hints, fill: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<u8>> {
    let mut stored = Vec::new();
    nest(&mut stored, fill);
    if hints.secret {
        return Ok(stored);
    }
    let body = &stored[HEADER_BYTES..];
    let compressed = zstd::bulk::compress(body, 1)?;
    if body.len() > hints.limit(compressed.len()) {
        return Ok(stored);
    }
    let mut out = Vec::with_capacity(HEADER_BYTES + compressed.len());
    frame(&mut out, ZSTD, |out| out.extend(compressed));
    Ok(out)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn compressed(compression: u8, body: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        frame(&mut out, compression, |out| match compression {
            ZSTD => zstd::stream::copy_encode(body, out, 3).unwrap(),
            _ => flate2::write::ZlibEncoder::new(out, <_>::default()).write_all(body).unwrap(),
        });
        out
    }

    #[test]
    fn both_compressions_are_read() {
        for compression in [ZLIB, ZSTD] {
            let bytes = compressed(compression, &7u64.to_le_bytes());
            assert_eq!(read(&bytes, Hints::default(), |body| body.word()).unwrap(), 7);
        }
    }

    #[test]
    fn a_bomb_is_refused_before_it_is_inflated() {
        for compression in [ZLIB, ZSTD] {
            let bytes = compressed(compression, &vec![0; 1 << 24]);
            let (limit, mut out) = (Hints::default().limit(bytes.len()), Vec::new());
            let error = inflate(compression, &bytes[HEADER_BYTES..], limit, &mut out).unwrap_err();
            assert!(error.to_string().contains("inflates") && out.len() < 1 << 18);
        }
    }

    #[test]
    fn a_body_of_zeros_is_written_so_that_it_can_be_read() {
        let bytes = write(Hints::default(), |out| out.extend([0; 1 << 16])).unwrap();
        assert!(read(&bytes, Hints::default(), |body| body.take(1 << 16).map(drop)).is_ok());
    }
}
