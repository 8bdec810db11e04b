//! A compiled model, its data, and the two parties that use it.

mod batch;
mod client;
mod server;
mod spec;
mod table;
pub(crate) mod tensor;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Result, files, threads};

pub use self::batch::{Batch, Output, Results};
pub use self::client::Client;
pub use self::server::{Model, Server};
pub use self::spec::{InputInfo, OutputInfo, Spec};
pub use self::table::{Cell, Column, Table};
pub use self::tensor::{Label, Tensor};

fn read_bytes<T: Send>(
    mut bytes: &[u8],
    read: impl FnOnce(&mut Reader) -> Result<T> + Send,
) -> Result<T> {
    threads::spread(|| files::read_from(&mut bytes, read))
}

fn write_bytes(
    kind: Kind,
    write: impl FnOnce(&mut Writer) -> Result<()> + Send,
) -> Result<Vec<u8>> {
    threads::spread(|| files::to_bytes(kind, write))
}

/// Gives bytes and files to a type that has `read` and `write`.
macro_rules! stored {
    ($type:ty, $bytes:ty, $kind:expr) => {
        impl $type {
            const KIND: fn(&Self) -> Kind = $kind;

            /// Opens bytes that any binding of Tenfold wrote.
            pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
                super::read_bytes(bytes, Self::read)
            }

            /// Opens a file that any binding of Tenfold wrote.
            pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self> {
                let path = path.as_ref();
                tenfold_base::threads::spread(|| tenfold_base::files::read(path, Self::read))
            }

            /// Its bytes, to send or to keep.
            pub fn to_bytes(&self) -> Result<$bytes> {
                super::write_bytes(Self::KIND(self), |writer| self.write(writer)).map(Into::into)
            }

            /// Replaces the file atomically. One that holds a secret key gets mode 0600.
            pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
                tenfold_base::files::write(path.as_ref(), Self::KIND(self), |writer| {
                    self.write(writer)
                })
            }
        }
    };
}
use stored;
