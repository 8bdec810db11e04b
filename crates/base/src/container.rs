//! The one container for all that Tenfold stores or sends.
//!
//! A header (magic, version, kind) is followed by length-delimited Protocol Buffers messages. After
//! each comes a checksum of everything so far, so damage is found before a message is parsed and
//! neither side ever holds more than one.

use std::fmt;
use std::io::{ErrorKind::UnexpectedEof, Read, Write};

use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use zeroize::{Zeroize, Zeroizing};

use crate::{Error, Result, ensure, threads};

const MAGIC: &[u8; 8] = b"\x89TENFOLD";
const LOCKED_MAGIC: &[u8; 8] = b"\x89TENLOCK";
/// The version of the container's format, which this release writes and reads.
pub const VERSION: u16 = 1;
/// The length of a [`Header`].
pub const HEADER_BYTES: usize = 12;
/// The length of the checksum after each message.
pub const CHECKSUM_BYTES: usize = 16;
/// The limit on one message. The largest that Tenfold writes are a layer's bias and an input's
/// packing, of 2^22 values at most.
pub const MAX_MESSAGE_BYTES: usize = 1 << 27;
/// The limit on a message's fields, which are counted before it is decoded: an empty entry of two
/// bytes decodes to over a hundred. The longest honest list is a spec's keys, up to 2^17.
const MAX_FIELDS: usize = 1 << 18;
/// A buffer grows by this much at most before the bytes to fill it have arrived.
const READ_STEP: usize = 1 << 21;

/// What a container holds. The number is stored in its header, and `Display` gives it in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Model = 1,
    Spec = 2,
    Client = 3,
    EvaluationKeys = 4,
    Request = 5,
    Reply = 6,
    RealContext = 7,
    PublicRealContext = 8,
    RealArray = 9,
    ExactContext = 10,
    PublicExactContext = 11,
    ExactArray = 12,
    PublicKey = 13,
    EncryptedModel = 14,
    ShareCount = 15,
    SharedKey = 20,
    Update = 21,
    Party = 22,
    Hello = 23,
    Deal = 24,
    ThresholdKey = 25,
    PublicThresholdKey = 26,
    Share = 27,
    Ledger = 28,
    IntegerClientKey = 40,
    IntegerServerKey = 41,
    Integers = 42,
    TableContext = 50,
    PublicTableContext = 51,
    Table = 52,
    TableResult = 53,
    SearchContext = 60,
    PublicSearchContext = 61,
    Records = 62,
    SearchQuery = 63,
    SearchReply = 64,
}

const KINDS: &[(Kind, &str)] = &[
    (Kind::Model, "a compiled model"),
    (Kind::Spec, "a model's spec"),
    (Kind::Client, "a client's secret key"),
    (Kind::EvaluationKeys, "evaluation keys"),
    (Kind::Request, "a request"),
    (Kind::Reply, "a reply"),
    (Kind::RealContext, "a Context with its secret key"),
    (Kind::PublicRealContext, "a public Context"),
    (Kind::RealArray, "an array of a Context"),
    (Kind::ExactContext, "an ExactContext with its secret key"),
    (Kind::PublicExactContext, "a public ExactContext"),
    (Kind::ExactArray, "an array of an ExactContext"),
    (Kind::PublicKey, "a client's public key"),
    (Kind::EncryptedModel, "a model with encrypted weights"),
    (Kind::ShareCount, "a count of shared decryptions"),
    (Kind::SharedKey, "a SharedKey"),
    (Kind::Update, "an encrypted update or sum"),
    (Kind::Party, "a Party that is making a ThresholdKey"),
    (Kind::Hello, "a party's hello"),
    (Kind::Deal, "a party's deal"),
    (Kind::ThresholdKey, "a party's ThresholdKey"),
    (Kind::PublicThresholdKey, "a public ThresholdKey"),
    (Kind::Share, "a party's share of a sum"),
    (Kind::Ledger, "a party's ledger"),
    (Kind::IntegerClientKey, "an integers.ClientKey"),
    (Kind::IntegerServerKey, "an integers.ServerKey"),
    (Kind::Integers, "encrypted integers"),
    (Kind::TableContext, "a TableContext with its secret key"),
    (Kind::PublicTableContext, "a public TableContext"),
    (Kind::Table, "an encrypted table"),
    (Kind::TableResult, "the result of a query on a table"),
    (Kind::SearchContext, "a SearchContext with its secret key"),
    (Kind::PublicSearchContext, "a public SearchContext"),
    (Kind::Records, "encrypted records"),
    (Kind::SearchQuery, "a query of encrypted records"),
    (Kind::SearchReply, "the reply to a query of records"),
];

impl Kind {
    /// The kind with this number, if this release knows it.
    pub fn from_code(code: u16) -> Option<Self> {
        KINDS.iter().map(|row| row.0).find(|kind| *kind as u16 == code)
    }

    /// The kind in words, for a message: "a compiled model".
    pub fn describe(self) -> &'static str {
        KINDS.iter().find(|row| row.0 == self).map_or("data", |row| row.1)
    }

    /// Whether it holds a secret key. Such buffers are wiped, and such files are private.
    pub fn is_secret(self) -> bool {
        matches!(
            self,
            Self::Client | Self::RealContext | Self::ExactContext | Self::IntegerClientKey
        ) || matches!(self, Self::SharedKey | Self::Party | Self::ThresholdKey | Self::TableContext)
            || self == Self::SearchContext
    }
}

/// The first bytes of a container, or of the lock around one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Whether the container is encrypted under a passphrase.
    pub locked: bool,
    /// The version of the format, of the container or of the lock.
    pub version: u16,
    /// The number of a [`Kind`], or of one that a later release added.
    pub code: u16,
}

impl Header {
    /// `None` if the data is not Tenfold's. What is cut off after the magic reads as 0.
    pub fn parse(start: &[u8]) -> Option<Self> {
        let locked = start.starts_with(LOCKED_MAGIC);
        let field = |at: usize| {
            u16::from_le_bytes([at, at + 1].map(|at| start.get(at).copied().unwrap_or(0)))
        };
        (locked || start.starts_with(MAGIC)).then(|| Self {
            locked,
            version: field(8),
            code: field(10),
        })
    }

    /// The bytes that [`Self::parse`] reads.
    pub fn to_bytes(self) -> Vec<u8> {
        let magic = if self.locked { LOCKED_MAGIC } else { MAGIC };
        [&magic[..], &self.version.to_le_bytes(), &self.code.to_le_bytes()].concat()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.describe())
    }
}

/// Names a message by its content.
pub fn fingerprint(message: &impl Message) -> [u8; 16] {
    checksum(blake3::Hasher::new().update(&message.encode_to_vec()))
}

fn checksum(hasher: &blake3::Hasher) -> [u8; CHECKSUM_BYTES] {
    let mut bytes = [0; CHECKSUM_BYTES];
    hasher.finalize_xof().fill(&mut bytes);
    bytes
}

/// The running checksum and the current message, wiped at the end if the kind is secret.
struct State {
    kind: Kind,
    digest: [u8; CHECKSUM_BYTES],
    buffer: Vec<u8>,
}

impl State {
    fn new(kind: Kind, header: &[u8]) -> Self {
        Self { kind, digest: checksum(blake3::Hasher::new().update(header)), buffer: Vec::new() }
    }

    fn absorb_buffer(&mut self) {
        let mut hasher = Zeroizing::new(blake3::Hasher::new());
        // The message goes first: BLAKE3 is fastest on input aligned to its chunks.
        self.digest = checksum(hasher.update(&self.buffer).update(&self.digest));
    }

    fn clear_buffer(&mut self) {
        if self.kind.is_secret() {
            self.buffer.zeroize();
        }
        self.buffer.clear();
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.clear_buffer();
    }
}

/// Writes a container, one message at a time.
pub struct Writer<'a> {
    sink: &'a mut (dyn Write + Send),
    state: State,
}

impl<'a> Writer<'a> {
    /// Writes the header.
    pub fn new(sink: &'a mut (dyn Write + Send), kind: Kind) -> Result<Self> {
        let header = Header { locked: false, version: VERSION, code: kind as u16 }.to_bytes();
        sink.write_all(&header)?;
        Ok(Self { sink, state: State::new(kind, &header) })
    }

    /// Writes a message and its checksum.
    pub fn put(&mut self, message: &impl Message) -> Result<()> {
        threads::checkpoint()?;
        let length = message.encoded_len();
        ensure!(
            length <= MAX_MESSAGE_BYTES,
            PartTooLarge { kind: self.state.kind, bytes: length, limit: MAX_MESSAGE_BYTES }
        );
        self.state.clear_buffer();
        self.state.buffer.reserve(length);
        message.encode(&mut self.state.buffer).map_err(Error::malformed)?;
        self.state.absorb_buffer();
        self.sink.write_all(&(length as u32).to_le_bytes())?;
        self.sink.write_all(&self.state.buffer)?;
        Ok(self.sink.write_all(&self.state.digest)?)
    }

    /// A fingerprint of all that was written.
    pub fn digest(&self) -> [u8; 16] {
        self.state.digest
    }
}

/// Reads a container, one message at a time.
pub struct Reader<'a> {
    source: &'a mut (dyn Read + Send),
    state: State,
}

fn read_exact(source: &mut dyn Read, into: &mut [u8]) -> Result<()> {
    source.read_exact(into).map_err(|cause| match cause.kind() {
        UnexpectedEof => Error::Truncated,
        _ => cause.into(),
    })
}

fn check_field_count(mut message: &[u8]) -> Result<()> {
    let mut fields = 0;
    while !message.is_empty() {
        fields += 1;
        ensure!(fields <= MAX_FIELDS, malformed, "a part has over {MAX_FIELDS} fields");
        let (tag, wire_type) = decode_key(&mut message).map_err(Error::malformed)?;
        skip_field(wire_type, tag, &mut message, DecodeContext::default())
            .map_err(Error::malformed)?;
    }
    Ok(())
}

impl<'a> Reader<'a> {
    /// Reads and checks the header.
    pub fn new(source: &'a mut (dyn Read + Send)) -> Result<Self> {
        let mut header = [0; HEADER_BYTES];
        read_exact(source, &mut header)?;
        let Some(Header { locked: false, version, code }) = Header::parse(&header) else {
            return Err(Error::NotTenfoldData);
        };
        let kind =
            KINDS.iter().map(|row| row.0).find(|kind| *kind as u16 == code && version == VERSION);
        let kind = kind.ok_or(Error::UnknownFormat { code, version })?;
        Ok(Self { source, state: State::new(kind, &header) })
    }

    /// What the header says that the container holds.
    pub fn kind(&self) -> Kind {
        self.state.kind
    }

    /// Refuses a container of any other kind.
    pub fn expect(&self, kind: Kind) -> Result<()> {
        ensure!(kind == self.kind(), WrongKind { found: self.kind(), wanted: kind });
        Ok(())
    }

    /// Reads the next message, and decodes it once its checksum has matched.
    pub fn take<M: Message + Default>(&mut self) -> Result<M> {
        threads::checkpoint()?;
        let mut prefix = [0; 4];
        read_exact(self.source, &mut prefix)?;
        let length = u32::from_le_bytes(prefix) as usize;
        ensure!(
            length <= MAX_MESSAGE_BYTES,
            Damaged { sign: "a part claims more than the 128 MiB allowed" }
        );
        self.state.clear_buffer();
        let buffer = &mut self.state.buffer;
        while buffer.len() < length {
            let start = buffer.len();
            buffer.resize(length.min(start + READ_STEP), 0);
            read_exact(self.source, &mut buffer[start..])?;
        }
        let mut stored = [0; CHECKSUM_BYTES];
        read_exact(self.source, &mut stored)?;
        self.state.absorb_buffer();
        ensure!(stored == self.state.digest, Damaged { sign: "a checksum does not match" });
        check_field_count(&self.state.buffer)?;
        M::decode(&self.state.buffer[..]).map_err(Error::malformed)
    }

    /// A fingerprint of every byte read so far.
    pub fn digest(&self) -> [u8; 16] {
        self.state.digest
    }

    /// Checks that nothing follows the last message.
    pub fn finish(self) -> Result<()> {
        match self.source.read(&mut [0])? {
            0 => Ok(()),
            _ => Err(Error::Damaged { sign: "there are bytes after its end" }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, proto::Residues};

    fn sample() -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, Kind::Request).unwrap();
        for packed in [vec![1; 40], vec![], vec![2; 40]] {
            writer.put(&Residues { packed }).unwrap();
        }
        drop(writer);
        bytes
    }

    fn read(mut bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut reader = Reader::new(&mut bytes)?;
        let parts = (0..3).map(|_| Ok(reader.take::<Residues>()?.packed)).collect::<Result<_>>()?;
        reader.finish().map(|()| parts)
    }

    #[test]
    fn messages_come_back() {
        assert_eq!(read(&sample()).unwrap(), [vec![1; 40], vec![], vec![2; 40]]);
    }

    #[test]
    fn every_truncation_extension_and_flipped_bit_is_refused() {
        let bytes = sample();
        let refused = |bytes: &[u8]| read(bytes).is_err_and(|e| e.kind() == ErrorKind::Format);
        assert!((0..bytes.len()).all(|end| refused(&bytes[..end])));
        assert!(refused(&[&bytes[..], &[0]].concat()));
        for bit in 0..8 * bytes.len() {
            let mut altered = bytes.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert!(refused(&altered), "bit {bit}");
        }
    }

    #[test]
    fn reordered_messages_are_refused() {
        let mut bytes = sample();
        bytes[HEADER_BYTES..].rotate_left(4 + 42 + CHECKSUM_BYTES);
        assert!(matches!(read(&bytes), Err(Error::Damaged { .. })));
    }
}
