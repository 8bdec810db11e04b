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

pub(crate) fn write_bytes(
    kind: Kind,
    write: impl FnOnce(&mut Writer) -> Result<()> + Send,
) -> Result<Vec<u8>> {
    threads::spread(|| files::to_bytes(kind, write))
}
