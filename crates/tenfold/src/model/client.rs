//! The side that holds the data and the secret key.

use std::path::Path;
use std::sync::Arc;

use tenfold_base::Result;
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_program::{self as program, BadSamples, Part};
use zeroize::Zeroizing;

use crate::steps::BadRows;
use crate::storage::{read_bytes, stored, write_bytes};
use crate::{Batch, Results, Spec};

/// Makes and keeps a secret key for one model. Clones share it, and storing it writes it.
#[derive(Clone)]
pub struct Client {
    raw: Arc<program::Client>,
    spec: Spec,
}

stored!(Client, Zeroizing<Vec<u8>>, |_| Kind::Client);

impl Client {
    /// A client with a new key.
    pub fn new(spec: &Spec) -> Result<Self> {
        Ok(Self {
            raw: Arc::new(program::Client::new(Arc::clone(spec.raw()))?),
            spec: spec.clone(),
        })
    }

    /// Reads it from a container.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        reader.expect(Kind::Client)?;
        let raw = Arc::new(program::Client::read(reader)?);
        Ok(Self { spec: Spec::new(Arc::clone(raw.spec()))?, raw })
    }

    /// Writes it to a container.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.raw.write(writer)
    }

    /// The client of the lower crates, which runs no steps. It streams its messages and can precompute.
    pub fn raw(&self) -> &Arc<program::Client> {
        &self.raw
    }

    /// The model that it is for.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Makes the keys that a server needs.
    pub fn evaluation_keys(&self) -> Result<Vec<u8>> {
        write_bytes(Kind::EvaluationKeys, |writer| self.raw.write_evaluation_keys(writer))
    }

    /// What a model's owner needs for [`Model::encrypt_weights`](crate::Model::encrypt_weights).
    pub fn public_key(&self) -> Result<Vec<u8>> {
        write_bytes(Kind::PublicKey, |writer| self.raw.write_public_key(writer))
    }

    /// A request for a batch. It fails if the model does not take some sample.
    pub fn encrypt(&self, batch: impl Into<Batch>) -> Result<Vec<u8>> {
        let encoded = self.spec.encode(batch.into(), BadRows::Refuse)?;
        write_bytes(Kind::Request, |writer| self.raw.encrypt(&encoded.slices(), writer))
    }

    /// A request in which each bad sample has a stand-in, which the server cannot tell from the
    /// others. [`Spec::refusals`] says what is wrong with them.
    pub fn encrypt_masked(&self, batch: impl Into<Batch>) -> Result<Vec<u8>> {
        let encoded = self.spec.encode(batch.into(), BadRows::Mask)?;
        write_bytes(Kind::Request, |writer| {
            self.raw.encrypt_with(BadSamples::ReplaceAndNote, &encoded.slices(), writer)
        })
    }

    /// The results in a reply. It fails if any sample is refused. Show neither the results nor an
    /// error from here to the server.
    pub fn decrypt(&self, reply: &[u8]) -> Result<Results> {
        self.spec.finish(self.open(reply)?, BadRows::Refuse)
    }

    /// The same, where a sample that is refused costs only itself.
    pub fn decrypt_masked(&self, reply: &[u8]) -> Result<Results> {
        self.spec.finish(self.open(reply)?, BadRows::Mask)
    }

    /// Masked results that are safe to show to anyone, for a model that was compiled shareable.
    ///
    /// A key may share only so many. The file `ledger` counts them, so give the same one wherever
    /// this key is used.
    pub fn decrypt_shared(&self, reply: &[u8], ledger: &Path) -> Result<Results> {
        let raw = read_bytes(reply, |reader| self.raw.share(reader, Part::default(), Some(ledger)));
        self.spec.finish(raw?, BadRows::Mask)
    }

    fn open(&self, reply: &[u8]) -> Result<program::Results> {
        read_bytes(reply, |reader| self.raw.decrypt_each(reader, Part::default()))
    }
}
