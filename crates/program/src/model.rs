//! A program with its spec, and with its weights in the form that servers use.

use std::sync::Arc;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Result, proto};
use tenfold_circuits::linear::{Budget, EncodedWeights};

use crate::encrypted_weights::EncryptedWeights;
use crate::{MemoryParts, Program, Spec};

pub(crate) enum Weights {
    /// A cache for each term of each step, which all servers share.
    Plain(Vec<Vec<EncodedWeights>>, Arc<Budget>),
    Encrypted(EncryptedWeights),
}

/// A compiled model, which any number of servers can share.
pub struct Model {
    pub(crate) program: Arc<Program>,
    pub(crate) spec: Arc<Spec>,
    pub(crate) weights: Weights,
}

impl Program {
    /// The spec of a model with this program and this id.
    pub fn spec(&self, model_id: Vec<u8>) -> Result<Spec> {
        Spec::new(proto::Spec {
            model_id,
            parameters: Some(self.params.to_proto()),
            inputs: self.header.inputs.clone(),
            outputs: self.outputs.iter().map(|output| output.1.message.clone()).collect(),
            keys: self.keys().iter().map(|key| key.to_proto()).collect(),
            interface: self.header.interface.clone(),
            group_size: self.header.group_size,
            guard: self.guard.map(|(guard, _)| guard.message),
            reply_ring: self.header.reply_ring.clone(),
            bootstrapping: self.header.bootstrapping.clone(),
            shares: self.header.shares,
        })
    }
}

impl Model {
    /// The model of a program with plain weights. Its id is a hash of its file.
    pub fn new(program: Arc<Program>) -> Result<Self> {
        let (program, weights) = program.encode_weights()?;
        let mut model = Self { spec: Arc::new(program.spec(Vec::new())?), program, weights };
        let mut nowhere = std::io::sink();
        let mut hasher = Writer::new(&mut nowhere, Kind::Model)?;
        model.write(&mut hasher)?;
        model.spec = Arc::new(model.program.spec(hasher.digest().into())?);
        Ok(model)
    }

    /// The steps that it computes.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// What a client needs to use it.
    pub fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    /// What its servers have yet to allocate.
    pub fn memory_parts(&self) -> MemoryParts {
        let cached = match &self.weights {
            Weights::Plain(_, budget) => self.program.cache_bytes() - budget.left(),
            Weights::Encrypted(_) => 0,
        };
        let parts = self.program.memory_parts();
        MemoryParts { shared: parts.shared.saturating_sub(cached), ..parts }
    }

    /// The kind of container that holds it, which says whether its weights are encrypted.
    pub fn kind(&self) -> Kind {
        if matches!(self.weights, Weights::Encrypted(_)) {
            Kind::EncryptedModel
        } else {
            Kind::Model
        }
    }

    /// Writes the program, and the weights that it holds encoded or encrypted.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.program.write(writer)?;
        match &self.weights {
            Weights::Plain(caches, _) => self.program.write_weights(caches, writer),
            Weights::Encrypted(encrypted) => encrypted.write(writer, &self.spec),
        }
    }

    /// Reads and checks what [`Self::write`] wrote.
    pub fn read(reader: &mut Reader) -> Result<Self> {
        let program = Arc::new(Program::read(reader)?);
        if reader.kind() == Kind::EncryptedModel {
            return EncryptedWeights::read(reader, program);
        }
        if program.header.encoded.is_empty() {
            return Self::new(program);
        }
        let weights = program.read_weights(reader)?;
        Ok(Self { spec: Arc::new(program.spec(reader.digest().into())?), program, weights })
    }
}
