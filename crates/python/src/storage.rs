//! Containers as Python's bytes and paths.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use pyo3::{IntoPyObjectExt, pybacked::PyBackedBytes};
use tenfold::storage::{Kind, Reader, Writer};
use tenfold::{ErrorKind, Passphrase, Result};
use tenfold_aggregate as aggregate;
use tenfold_base::files;
use zeroize::Zeroizing;

use crate::arrays::Array;
use crate::bundle::{self, Bundle};
use crate::calls::{call, call_here, exception};
use crate::context::Context;
use crate::federated::SharedKey;
use crate::inference::{Client, Model, Spec};
use crate::integers::StoredIntegers;
use crate::threshold::{Party, ThresholdKey};

#[derive(FromPyObject)]
pub enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

impl Source {
    pub fn get(&self) -> tenfold::Source<'_> {
        match self {
            Self::Bytes(bytes) => tenfold::Source::Bytes(bytes),
            Self::Path(path) => tenfold::Source::File(path),
        }
    }

    pub fn read<T>(&self, body: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        self.get().read(body)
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

/// What is neither text nor bytes is refused as an empty one is, once it is needed.
fn as_passphrase(given: &Bound<PyAny>) -> PyResult<Passphrase> {
    if given.is_instance_of::<PyString>() {
        // Text from the environment may hold lone surrogates.
        let text = given.call_method1("encode", ("utf-8", "surrogatepass"))?;
        return Ok(Passphrase::text(text.extract::<&[u8]>()?));
    }
    Ok(Passphrase::bytes(given.extract().unwrap_or_default()))
}

#[pyfunction]
pub fn lock<'py>(py: Python<'py>, data: &[u8], passphrase: &Bound<PyAny>) -> Stored<'py> {
    let passphrase = as_passphrase(passphrase)?;
    Ok(PyBytes::new(py, &call_here(py, || tenfold::lock(data, &passphrase))?))
}

#[pyfunction]
pub fn is_locked(py: Python, source: Source) -> PyResult<bool> {
    call_here(py, || source.get().is_locked())
}

/// What the crate `tenfold` opens, and the kinds that only Python has classes for.
#[allow(clippy::large_enum_variant)]
enum Loaded {
    Library(tenfold::Loaded),
    SharedKey(SharedKey),
    Party(Party),
    ThresholdKey(ThresholdKey),
    Integers(StoredIntegers),
    Bundle(Bundle),
}

impl Loaded {
    fn read(reader: &mut Reader) -> Result<Self> {
        let held = reader.kind().describe();
        let used_as_it_is = |advice: &str| {
            let text = format!("this data holds {held}, which is used as it is. Give {advice}.");
            Err(ErrorKind::Format.error(text))
        };
        match reader.kind() {
            Kind::SharedKey => {
                Ok(Self::SharedKey(SharedKey(aggregate::SharedKey::read(reader)?.into())))
            }
            Kind::Party => Ok(Self::Party(Party(aggregate::Party::read(reader)?))),
            Kind::ThresholdKey | Kind::PublicThresholdKey => {
                Ok(Self::ThresholdKey(ThresholdKey(aggregate::ThresholdKey::read(reader)?.into())))
            }
            Kind::IntegerClientKey | Kind::IntegerServerKey | Kind::Integers => {
                StoredIntegers::read(reader).map(Self::Integers)
            }
            Kind::TableContext
            | Kind::PublicTableContext
            | Kind::Table
            | Kind::TableResult
            | Kind::SearchContext
            | Kind::PublicSearchContext
            | Kind::Records
            | Kind::SearchQuery
            | Kind::SearchReply => bundle::read(reader).map(Self::Bundle),
            Kind::ShareCount => Err(ErrorKind::Format.error(format!(
                "this data holds {held}, which a client keeps beside its key. Load that key instead."
            ))),
            Kind::Update | Kind::Hello | Kind::Deal | Kind::Share | Kind::Ledger => used_as_it_is(
                "updates to aggregate, hellos and deals to a Party, and sums and shares to a key's \
                 decrypt",
            ),
            Kind::EvaluationKeys | Kind::PublicKey | Kind::Request | Kind::Reply => used_as_it_is(
                "evaluation keys to Server, a public key to Model.encrypt_weights, a request to \
                 Server.run and a reply to Client.decrypt",
            ),
            _ => tenfold::Loaded::read(reader).map(Self::Library),
        }
    }
}

#[pyfunction]
#[pyo3(signature = (source, passphrase = None))]
pub fn load(py: Python, source: Source, passphrase: Option<&Bound<PyAny>>) -> PyResult<Py<PyAny>> {
    use tenfold::Loaded as Library;
    let passphrase = passphrase.map(as_passphrase).transpose()?;
    match call(py, || source.get().open(passphrase.as_ref(), Loaded::read))? {
        Loaded::Library(Library::Model(model)) => Model(model).into_py_any(py),
        Loaded::Library(Library::Spec(spec)) => Spec(spec).into_py_any(py),
        Loaded::Library(Library::Client(client)) => Client(client).into_py_any(py),
        Loaded::Library(Library::Context(context)) => Context(context).into_py_any(py),
        Loaded::Library(Library::Array(array)) => Array(array).into_py_any(py),
        Loaded::SharedKey(key) => key.into_py_any(py),
        Loaded::Party(party) => party.into_py_any(py),
        Loaded::ThresholdKey(key) => key.into_py_any(py),
        Loaded::Integers(stored) => stored.into_py_any(py),
        Loaded::Bundle(bundle) => bundle.into_py_any(py),
    }
}
