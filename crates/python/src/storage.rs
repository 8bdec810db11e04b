//! Containers as Python's bytes and paths.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, pybacked::PyBackedBytes, types::PyBytes};
use tenfold_aggregate as aggregate;
use tenfold_arrays::{exact, real};
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{ErrorKind, Result, files};
use zeroize::Zeroizing;

use crate::arrays::{Shape, read_shape};
use crate::calls::{call, exception};
use crate::exact::{ExactContext, ExactVector};
use crate::federated::SharedKey;
use crate::inference::{Client, Model, Spec};
use crate::integers::StoredIntegers;
use crate::real::{RealContext, RealVector};
use crate::threshold::{Party, ThresholdKey};

#[derive(FromPyObject)]
pub enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

impl Source {
    pub fn read<T>(&self, body: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        match self {
            Self::Bytes(bytes) => files::read_from(&mut &bytes[..], body),
            Self::Path(path) => files::read(path, body),
        }
    }
}

pub type Stored<'py> = PyResult<Bound<'py, PyBytes>>;

/// Returns the bytes, or streams them to `path` and returns none of them.
pub fn store(
    py: Python<'_>,
    path: Option<PathBuf>,
    kind: Kind,
    body: impl FnOnce(&mut Writer) -> Result<()> + Send,
) -> Stored<'_> {
    let bytes = call(py, || match path {
        Some(path) => files::write(&path, kind, body).map(|()| Vec::new()),
        None => files::to_bytes(kind, body),
    })?;
    let copy = PyBytes::new_with(py, bytes.len(), |copy| {
        copy.copy_from_slice(&bytes);
        Ok(())
    });
    let size = bytes.len() >> 20;
    drop(kind.is_secret().then(|| Zeroizing::new(bytes)));
    copy.map_err(|_| {
        let text = format!(
            "this process ran out of memory for {} of {size} MiB. Write to a file, or give the \
             process more memory.",
            kind.describe()
        );
        exception(py, ErrorKind::Memory.error(text))
    })
}

enum Loaded {
    Model(Model),
    Spec(Spec),
    Client(Client),
    SharedKey(SharedKey),
    Party(Party),
    ThresholdKey(ThresholdKey),
    Integers(Box<StoredIntegers>),
    RealContext(RealContext),
    RealArray(RealVector, Shape),
    ExactContext(ExactContext),
    ExactArray(ExactVector, Shape),
}

#[pyfunction]
pub fn load(py: Python, source: Source) -> PyResult<Py<PyAny>> {
    let read = |reader: &mut Reader| {
        match reader.kind() {
        Kind::Model | Kind::EncryptedModel => {
            Ok(Loaded::Model(Model(tenfold::Model::read(reader)?)))
        }
        Kind::Spec => Ok(Loaded::Spec(Spec(tenfold::Spec::read(reader)?))),
        Kind::Client => Ok(Loaded::Client(Client(tenfold::Client::read(reader)?))),
        Kind::ShareCount => Err(ErrorKind::Format.error(
            "this data holds a count of shared decryptions, which a client keeps beside its key. Load that key instead.")),
        Kind::SharedKey => {
            Ok(Loaded::SharedKey(SharedKey(aggregate::SharedKey::read(reader)?.into())))
        }
        Kind::Party => Ok(Loaded::Party(Party(aggregate::Party::read(reader)?))),
        Kind::ThresholdKey | Kind::PublicThresholdKey => {
            Ok(Loaded::ThresholdKey(ThresholdKey(aggregate::ThresholdKey::read(reader)?.into())))
        }
        kind @ (Kind::Update | Kind::Hello | Kind::Deal | Kind::Share | Kind::Ledger) => {
            Err(ErrorKind::Format.error(format!(
                "this data holds {}, which is used as it is. Give updates to aggregate, hellos and deals to a Party, and sums and shares to a key's decrypt.",
                kind.describe()
            )))
        }
        Kind::IntegerClientKey | Kind::IntegerServerKey | Kind::Integers => {
            Ok(Loaded::Integers(Box::new(StoredIntegers::read(reader)?)))
        }
        Kind::RealContext | Kind::PublicRealContext => {
            Ok(Loaded::RealContext(RealContext(real::RealContext::read(reader)?)))
        }
        Kind::RealArray => {
            let shape = read_shape(reader)?;
            Ok(Loaded::RealArray(RealVector(real::RealVector::read(reader)?), shape))
        }
        Kind::ExactContext | Kind::PublicExactContext => {
            Ok(Loaded::ExactContext(ExactContext(exact::ExactContext::read(reader)?)))
        }
        Kind::ExactArray => {
            let shape = read_shape(reader)?;
            Ok(Loaded::ExactArray(ExactVector(exact::ExactVector::read(reader)?), shape))
        }
        kind => Err(ErrorKind::Format.error(format!(
            "this data holds {}, which is used as it is. Give evaluation keys to Server, a public key to Model.encrypt_weights, a request to Server.run and a reply to Client.decrypt.",
            kind.describe()
        ))),
    }
    };
    match call(py, || source.read(read))? {
        Loaded::Model(model) => model.into_py_any(py),
        Loaded::Spec(spec) => spec.into_py_any(py),
        Loaded::Client(client) => client.into_py_any(py),
        Loaded::SharedKey(key) => key.into_py_any(py),
        Loaded::Party(party) => party.into_py_any(py),
        Loaded::ThresholdKey(key) => key.into_py_any(py),
        Loaded::Integers(stored) => (*stored).into_py_any(py),
        Loaded::RealContext(context) => context.into_py_any(py),
        Loaded::RealArray(vector, shape) => (vector, shape).into_py_any(py),
        Loaded::ExactContext(context) => context.into_py_any(py),
        Loaded::ExactArray(vector, shape) => (vector, shape).into_py_any(py),
    }
}
