//! What a container shows before it is read whole.

use std::fs::File;
use std::path::PathBuf;

use pyo3::prelude::*;
use tenfold::storage::{self, Kind};
use tenfold_base::files;

use crate::calls::call_here;

#[pyfunction]
pub fn describe_kind(code: u16) -> &'static str {
    Kind::from_code(code).map_or("data", Kind::describe)
}

#[pyfunction]
pub fn is_secret_kind(code: u16) -> bool {
    Kind::from_code(code).is_some_and(Kind::is_secret)
}

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Header {
    locked: bool,
    version: u16,
    code: u16,
}

#[pyfunction]
pub fn read_header(start: &[u8]) -> Option<Header> {
    let storage::Header { locked, version, code } = storage::Header::parse(start)?;
    Some(Header { locked, version, code })
}

/// Names are hexadecimal, and that of a request is empty for keys.
#[pyclass(frozen, eq, get_all, module = "tenfold._native")]
#[derive(PartialEq)]
pub struct Envelope {
    spec_id: String,
    key_id: String,
    count: u32,
    request_id: String,
}

#[pyfunction]
pub fn read_envelope(head: &[u8]) -> Option<Envelope> {
    let hex = |name: [u8; 16]| format!("{:032x}", u128::from_be_bytes(name));
    let storage::Envelope { spec_id, key_id, count, request_id } = storage::Envelope::peek(head)?;
    let request_id = request_id.map(hex).unwrap_or_default();
    Some(Envelope { spec_id: hex(spec_id), key_id: hex(key_id), count, request_id })
}

#[pyfunction]
pub fn count_messages(py: Python, path: PathBuf) -> PyResult<Option<u64>> {
    call_here(py, || files::naming(&path, || storage::count_messages(File::open(&path)?)))
}
