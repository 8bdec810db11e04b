//! The side that holds the weights, and no secret.

use std::sync::Arc;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Result, files, threads};
use tenfold_program as program;

use super::spec::explain;
use crate::steps::BadRows;
use crate::storage::{read_bytes, stored, write_bytes};
use crate::{Batch, Results, Spec};

/// A model that Python has compiled. It holds the weights, so it stays with the server. Clones
/// share it.
#[derive(Clone)]
pub struct Model {
    raw: Arc<program::Model>,
    spec: Spec,
}

stored!(Model, Vec<u8>, |model| model.raw.kind());

impl Model {
    /// Adds the client's steps to a model of the lower crates, and checks them.
    pub fn from_raw(raw: program::Model) -> Result<Self> {
        Ok(Self { spec: Spec::new(Arc::clone(raw.spec()))?, raw: Arc::new(raw) })
    }

    /// Reads it from a container, with plain or encrypted weights.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        if reader.kind() != Kind::EncryptedModel {
            reader.expect(Kind::Model)?;
        }
        Self::from_raw(program::Model::read(reader)?)
    }

    /// Writes it to a container.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.raw.write(writer)
    }

    /// The model of the lower crates, which has the program and its costs.
    pub fn raw(&self) -> &Arc<program::Model> {
        &self.raw
    }

    /// What its clients need.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// What encryption will give, less its noise, at the speed of plain numbers.
    pub fn simulate(&self, batch: impl Into<Batch>) -> Result<Results> {
        self.simulate_with(batch.into(), BadRows::Refuse)
    }

    /// The same, where a sample that is refused costs only itself.
    pub fn simulate_masked(&self, batch: impl Into<Batch>) -> Result<Results> {
        self.simulate_with(batch.into(), BadRows::Mask)
    }

    fn simulate_with(&self, batch: Batch, bad: BadRows) -> Result<Results> {
        let encoded = self.spec.encode(batch, bad)?;
        let mut raw = threads::spread(|| self.raw.simulate_each(&encoded.slices()))?;
        explain(&mut raw.refusals, &encoded.faults);
        self.spec.finish(raw, bad)
    }

    /// A copy for a host to run, whose weights are encrypted for the client with this public key.
    /// That client could read them, so never send the copy to it.
    pub fn encrypt_weights(&self, public_key: &[u8]) -> Result<Self> {
        Self::from_raw(read_bytes(public_key, |reader| self.raw.encrypt_weights(reader))?)
    }
}

/// Runs a model for the one client whose evaluation keys it holds. It cannot decrypt.
pub struct Server(program::Server);

impl Server {
    /// `evaluation_keys` are from [`Client::evaluation_keys`](crate::Client::evaluation_keys).
    pub fn new(model: &Model, evaluation_keys: &[u8]) -> Result<Self> {
        read_bytes(evaluation_keys, |reader| Self::read(model, reader))
    }

    /// The same, with the keys in a container.
    pub fn read(model: &Model, evaluation_keys: &mut Reader) -> Result<Self> {
        program::Server::new(Arc::clone(&model.raw), evaluation_keys).map(Self)
    }

    /// The server of the lower crates, which streams its messages and counts its progress.
    pub fn raw(&self) -> &program::Server {
        &self.0
    }

    /// The reply to a request. Several threads may call this at once.
    pub fn run(&self, mut request: &[u8]) -> Result<Vec<u8>> {
        write_bytes(Kind::Reply, |reply| {
            files::read_from(&mut request, |reader| self.0.run(reader, reply)).map(drop)
        })
    }
}
