//! What the bindings of real and exact vectors share.

use std::path::PathBuf;

use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use tenfold_arrays::{Keyring, Rotations, memory};
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Error, ErrorKind, Result, proto};

use crate::calls::{call, call_here};
use crate::storage::{Stored, store};

/// The axes, and the batch axis if there is one.
pub type Shape = (Vec<u64>, Option<u32>);
/// The degree, the primes and the special primes.
pub type Parameters = (u32, Vec<u64>, Vec<u64>);
/// Of a keyring: its parameters, slots and name, whether it has the secret, and its count of keys.
pub type Facts = (Parameters, usize, [u8; 16], bool, usize);

/// Up to this much memory, one pass over it is quicker than waking threads.
const QUICK_BYTES: usize = 2 << 20;

/// For an operation that only passes over `bytes` of memory.
pub fn call_quick<T: Send>(
    py: Python,
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    if bytes <= QUICK_BYTES { call_here(py, work) } else { call(py, work) }
}

/// Has arrays put their needs to `tenfold.memory`.
pub fn watch_memory() {
    memory::ask_with(|bytes, what, fix| {
        let ask = |py: Python| {
            let available = py.import("tenfold._util.memory").and_then(|module| {
                module.call_method1("require", (bytes, what, fix))?;
                module.call_method0("available_memory")?.extract::<f64>()
            });
            // Anything else was raised by a signal's handler.
            available.map(|bytes| bytes as usize).map_err(|error| {
                match error.is_instance_of::<PyMemoryError>(py) {
                    true => ErrorKind::Memory.error(error.value(py).to_string()),
                    false => Error::Interrupted,
                }
            })
        };
        Python::try_attach(ask).unwrap_or(Ok(0))
    });
}

/// With no path, `bytes` of memory are gathered in a buffer that doubles, and copied for Python.
pub fn reserve_bytes(py: Python, path: &Option<PathBuf>, bytes: usize) -> PyResult<()> {
    let bytes = if path.is_none() { 2 * bytes } else { 0 };
    let fix = "Use save(path), which streams.";
    call_here(py, || memory::reserve(bytes, "turning this into bytes", fix))
}

pub fn parameters(keyring: &Keyring) -> Parameters {
    let message = keyring.params().to_proto();
    (message.degree, message.primes, message.special_primes)
}

pub fn facts(keyring: &Keyring) -> Facts {
    let count = keyring.keys().iter().count();
    (parameters(keyring), keyring.slots(), keyring.id().0, keyring.has_secret(), count)
}

pub fn rotations(named: Option<Vec<i64>>, used: bool) -> Rotations {
    named.map_or(if used { Rotations::Used } else { Rotations::General }, Rotations::Named)
}

pub fn store_array(
    py: Python<'_>,
    path: Option<PathBuf>,
    kind: Kind,
    (axes, batch_axis): Shape,
    vector: impl FnOnce(&mut Writer) -> Result<()> + Send,
) -> Stored<'_> {
    store(py, path, kind, |writer| {
        writer.put(&proto::ArrayShape { axes, batch_axis }).and_then(|()| vector(writer))
    })
}

pub fn read_shape(reader: &mut Reader) -> Result<Shape> {
    reader.take().map(|proto::ArrayShape { axes, batch_axis }| (axes, batch_axis))
}
