//! What a container shows before it is read whole. No checksum is verified here.

use std::io::{Read, Seek, SeekFrom};

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tenfold_base::container::{CHECKSUM_BYTES, HEADER_BYTES};
use tenfold_base::{Result, proto};

const LENGTH_BYTES: usize = 4;
/// The number of the field `note` of an envelope.
const NOTE: u32 = 5;

/// Enough of a container for [`Envelope::peek`]: the header, and an envelope up to the start of any
/// note, with its length and checksum.
pub const HEAD_BYTES: usize = HEADER_BYTES + LENGTH_BYTES + 60 + CHECKSUM_BYTES;

/// The first message of keys, of a request or of a reply, by which a service can route them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// Names the spec.
    pub spec_id: [u8; 16],
    /// Names the client's key.
    pub key_id: [u8; 16],
    /// How many keys or samples follow.
    pub count: u32,
    /// Pairs a request with its reply. Keys have none.
    pub request_id: Option<[u8; 16]>,
}

impl Envelope {
    /// From the first [`HEAD_BYTES`] of a container. It is `None` if they are damaged.
    pub fn peek(head: &[u8]) -> Option<Self> {
        let head = head.get(HEADER_BYTES..head.len().min(HEAD_BYTES))?;
        let (length, rest) = head.split_first_chunk::<LENGTH_BYTES>()?;
        let length = u32::from_le_bytes(*length);
        let message = &rest[..rest.len().min(length as usize)];
        let (mut unread, mut fields, mut note) = (message, 0, 0);
        while !unread.is_empty() {
            let (tag, wire_type) = decode_key(&mut unread).ok()?;
            if (tag, wire_type) == (NOTE, WireType::LengthDelimited) {
                note = decode_varint(&mut unread).ok()?;
                break;
            }
            skip_field(wire_type, tag, &mut unread, DecodeContext::default()).ok()?;
            fields = message.len() - unread.len();
        }
        // A note must fill all the rest, or a field after it could override those before it.
        let is_whole =
            note.checked_add((message.len() - unread.len()) as u64)? == u64::from(length);
        let found = proto::Envelope::decode(&message[..fields]).ok()?;
        if !is_whole || found.encode_to_vec() != message[..fields] {
            return None;
        }
        let request_id = (!found.request_id.is_empty()).then(|| found.request_id.try_into());
        Some(Self {
            spec_id: found.spec_id.try_into().ok()?,
            key_id: found.key_id.try_into().ok()?,
            count: found.count,
            request_id: request_id.transpose().ok()?,
        })
    }
}

/// Follows the lengths of a container's messages, which shows a file that was cut short without
/// reading it. It is `None` unless they lead exactly to the end.
pub fn count_messages(mut container: impl Read + Seek) -> Result<Option<u64>> {
    let size = container.seek(SeekFrom::End(0))?;
    let (mut place, mut count) = (HEADER_BYTES as u64, 0);
    while place + LENGTH_BYTES as u64 <= size {
        let mut length = [0; LENGTH_BYTES];
        container.seek(SeekFrom::Start(place))?;
        container.read_exact(&mut length)?;
        place += u64::from(u32::from_le_bytes(length)) + (LENGTH_BYTES + CHECKSUM_BYTES) as u64;
        count += 1;
    }
    Ok((place == size).then_some(count))
}
