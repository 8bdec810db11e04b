//! Opening what was stored, with or without a passphrase.
//!
//! ```
//! use tenfold::array::{Context, ExactSettings};
//! use tenfold::{Loaded, Passphrase};
//!
//! let context = Context::exact(&ExactSettings { depth: 0, ..Default::default() })?;
//! let passphrase = Passphrase::text("several words");
//! let key = tenfold::lock(&context.to_bytes()?, &passphrase)?;
//! let stored = context.encrypt(&[7, -9])?.to_bytes()?;
//!
//! let context = Context::unlock(&key, &passphrase)?;
//! if let Loaded::Array(array) = tenfold::load(&stored, None)? {
//!     assert_eq!(context.decrypt(&array)?.integers()?, [7, -9]);
//! }
//! # Ok::<(), tenfold::Error>(())
//! ```

mod head;
mod locked;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tenfold_base::{Error, Result, files, threads};

pub use head::{Envelope, HEAD_BYTES, count_messages};
pub use locked::{Passphrase, lock, unlock};
pub use tenfold_base::container::{HEADER_BYTES, Header, Kind, Reader, VERSION, Writer};

use crate::{Array, Client, Context, Model, Spec};

/// What to read. Bytes convert into one, and so does a `Path`.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The data itself.
    Bytes(&'a [u8]),
    /// A file, which is streamed. A browser has none.
    File(&'a Path),
}

impl<'a> From<&'a [u8]> for Source<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a> From<&'a Vec<u8>> for Source<'a> {
    fn from(bytes: &'a Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a> From<&'a Path> for Source<'a> {
    fn from(path: &'a Path) -> Self {
        Self::File(path)
    }
}

impl<'a> From<&'a PathBuf> for Source<'a> {
    fn from(path: &'a PathBuf) -> Self {
        Self::File(path)
    }
}

impl Source<'_> {
    /// Has `body` read all of a container that is not locked.
    pub fn read<T>(self, body: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        match self {
            Self::Bytes(mut bytes) => files::read_from(&mut bytes, body),
            Self::File(path) => files::read(path, body),
        }
    }

    /// [`Self::read`] with the threads, after unlocking the container if it is locked.
    pub fn open<T: Send>(
        self,
        passphrase: Option<&Passphrase>,
        body: impl FnOnce(&mut Reader) -> Result<T> + Send,
    ) -> Result<T> {
        threads::spread(|| match self.is_locked()? {
            true => Source::Bytes(&unlock(self, passphrase.ok_or(Error::Locked)?)?).read(body),
            false => self.read(body),
        })
    }

    /// Whether it needs a passphrase. A pipe is not looked at, since that would use up its start.
    pub fn is_locked(self) -> Result<bool> {
        let is_locked = |start: &[u8]| Header::parse(start).is_some_and(|header| header.locked);
        match self {
            Self::Bytes(bytes) => Ok(is_locked(bytes)),
            Self::File(path) if path.is_file() => files::naming(path, || {
                let mut start = Vec::new();
                File::open(path)?.take(HEADER_BYTES as u64).read_to_end(&mut start)?;
                Ok(is_locked(&start))
            }),
            Self::File(_) => Ok(false),
        }
    }
}

/// What [`load`] found.
#[allow(clippy::large_enum_variant)]
pub enum Loaded {
    /// A compiled model, with plain or encrypted weights.
    Model(Model),
    /// What a client needs to know of a model.
    Spec(Spec),
    /// A client, with its secret key.
    Client(Client),
    /// A context, with or without its secret key.
    Context(Context),
    /// An array. It has no keys until it is put [`in_context`](Array::in_context).
    Array(Array),
}

impl Loaded {
    /// Reads an open container.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        match reader.kind() {
            Kind::Model | Kind::EncryptedModel => Model::read(reader).map(Self::Model),
            Kind::Spec => Spec::read(reader).map(Self::Spec),
            Kind::Client => Client::read(reader).map(Self::Client),
            Kind::RealContext
            | Kind::PublicRealContext
            | Kind::ExactContext
            | Kind::PublicExactContext => Context::read(reader).map(Self::Context),
            Kind::RealArray | Kind::ExactArray => Array::read(reader).map(Self::Array),
            found => {
                let wanted = "a model, a spec, a client, a context or an array";
                Err(Error::UnwantedKind { found, wanted })
            }
        }
    }
}

/// Opens a model, a spec, a client, a context or an array. Any other kind is an error that names it.
///
/// `passphrase` opens what is locked, and is ignored for all else.
pub fn load<'a>(source: impl Into<Source<'a>>, passphrase: Option<&Passphrase>) -> Result<Loaded> {
    source.into().open(passphrase, Loaded::read)
}

/// Writes what [`lock`] returned to a file of mode 0600, which is replaced atomically.
pub fn save_locked(path: impl AsRef<Path>, locked: &[u8]) -> Result<()> {
    files::replace(path.as_ref(), true, |file| Ok(file.write_all(locked)?))
}

pub(crate) fn read_bytes<T: Send>(
    bytes: &[u8],
    read: impl FnOnce(&mut Reader) -> Result<T> + Send,
) -> Result<T> {
    threads::spread(|| Source::Bytes(bytes).read(read))
}

pub(crate) fn write_bytes(
    kind: Kind,
    write: impl FnOnce(&mut Writer) -> Result<()> + Send,
) -> Result<Vec<u8>> {
    threads::spread(|| files::to_bytes(kind, write))
}

pub(crate) fn write_file(
    path: &Path,
    kind: Kind,
    write: impl FnOnce(&mut Writer) -> Result<()> + Send,
) -> Result<()> {
    threads::spread(|| files::write(path, kind, write))
}

/// Gives bytes and files to a type that has `read` and `write`.
macro_rules! stored {
    ($type:ty, $bytes:ty, $kind:expr) => {
        impl $type {
            const KIND: fn(&Self) -> Kind = $kind;

            /// Opens bytes that any binding of Tenfold wrote.
            pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
                $crate::Source::Bytes(bytes).open(None, Self::read)
            }

            /// Opens a file that any binding of Tenfold wrote.
            pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self> {
                $crate::Source::File(path.as_ref()).open(None, Self::read)
            }

            /// Opens bytes or a file that may be [locked](crate::lock).
            pub fn unlock<'a>(
                source: impl Into<$crate::Source<'a>>,
                passphrase: &$crate::Passphrase,
            ) -> Result<Self> {
                source.into().open(Some(passphrase), Self::read)
            }

            /// Its bytes, to send or to keep.
            pub fn to_bytes(&self) -> Result<$bytes> {
                $crate::storage::write_bytes(Self::KIND(self), |writer| self.write(writer))
                    .map(Into::into)
            }

            /// Replaces the file atomically. One that holds a secret key gets mode 0600.
            pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
                let kind = Self::KIND(self);
                $crate::storage::write_file(path.as_ref(), kind, |writer| self.write(writer))
            }
        }
    };
}
pub(crate) use stored;
