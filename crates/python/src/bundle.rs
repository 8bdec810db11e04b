//! Containers of a description and of other containers, whose meaning only Python knows.

use std::io;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tenfold::storage::{Kind, Reader, Writer};
use tenfold::{Error, Result};
use tenfold_arrays::memory;
use tenfold_base::{ensure, proto};

use crate::calls::{call, call_here};
use crate::storage::{Stored, store};

const PIECE_BYTES: usize = 1 << 22;

#[pyclass(frozen, get_all, module = "tenfold._native")]
pub struct Bundle {
    code: u16,
    description: String,
    parts: Vec<Py<PyBytes>>,
}

/// Reads a bundle. Each part becomes Python's as soon as it is whole, so that none is held twice.
pub fn read(reader: &mut Reader) -> Result<Bundle> {
    let proto::Bundle { description, lengths } = reader.take()?;
    let mut parts = Vec::new();
    for length in lengths {
        // It grows as pieces arrive, so a false length allocates nothing.
        let mut part = Vec::new();
        while (part.len() as u64) < length {
            let proto::Piece { data } = reader.take()?;
            ensure!(!data.is_empty(), malformed, "a piece is empty");
            part.extend(data);
        }
        ensure!(part.len() as u64 == length, malformed, "a part is longer than it says");
        parts.push(Python::attach(|py| PyBytes::new(py, &part).unbind()));
    }
    Ok(Bundle { code: reader.kind() as u16, description, parts })
}

struct Counter(usize);

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[pyfunction]
pub fn store_bundle(
    py: Python<'_>,
    path: Option<PathBuf>,
    code: u16,
    description: String,
    parts: Vec<PyBackedBytes>,
) -> Stored<'_> {
    let kind = call_here(py, || Kind::from_code(code).ok_or(Error::NotTenfoldData))?;
    let lengths = parts.iter().map(|part| part.len() as u64).collect();
    let head = proto::Bundle { description, lengths };
    let write = |writer: &mut Writer| {
        writer.put(&head)?;
        let mut pieces = parts.iter().flat_map(|part| part.chunks(PIECE_BYTES));
        pieces.try_for_each(|piece| writer.put(&proto::Piece { data: piece.into() }))
    };
    if path.is_some() {
        return store(py, path, kind, write);
    }
    // A table may take gigabytes, so it is measured first and then written in place.
    let mut size = Counter(0);
    call(py, || {
        write(&mut Writer::new(&mut size, kind)?)?;
        memory::reserve(size.0, "turning this into bytes", "Use save(path), which streams.")
    })?;
    PyBytes::new_with(py, size.0, |mut sink| call(py, || write(&mut Writer::new(&mut sink, kind)?)))
}
