//! Containers as C's bytes and paths.

use std::ffi::{CStr, c_char};
use std::path::Path;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{Result, files};
use zeroize::Zeroize;

use crate::calls::{Outcome, misuse, slice, threaded};

/// What to read: `size` bytes at `data`, or the file at `path`, which streams. The other is null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenfoldSource {
    pub data: *const u8,
    pub size: usize,
    pub path: *const c_char,
}

/// Bytes that the library wrote.
///
/// A function that ends in `path, out` takes one of the two, and null for the other. A file is
/// streamed and replaced atomically, with mode 0600 if it holds a secret key.
pub struct TenfoldBytes {
    bytes: Vec<u8>,
    kind: Kind,
}

impl Drop for TenfoldBytes {
    fn drop(&mut self) {
        if self.kind.is_secret() {
            self.bytes.zeroize();
        }
    }
}

unsafe fn as_path<'a>(path: *const c_char) -> Outcome<Option<&'a Path>> {
    if path.is_null() {
        return Ok(None);
    }
    let text = unsafe { CStr::from_ptr(path) };
    #[cfg(unix)]
    let text: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(text.to_bytes());
    #[cfg(not(unix))]
    let text = text.to_str().map_err(|_| misuse("`path` is not UTF-8. Convert it."))?;
    Ok(Some(Path::new(text)))
}

pub enum Source<'a> {
    Bytes(&'a [u8]),
    Path(&'a Path),
}

impl Source<'_> {
    pub unsafe fn new(source: TenfoldSource) -> Outcome<Self> {
        match unsafe { as_path(source.path) }? {
            None => Ok(Self::Bytes(unsafe { slice(source.data, source.size, "data") }?)),
            Some(path) if source.data.is_null() => Ok(Self::Path(path)),
            Some(_) => Err(misuse("the source has both `data` and `path`. Make one null.")),
        }
    }

    pub fn read<T>(&self, body: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        match self {
            Self::Bytes(bytes) => files::read_from(&mut &bytes[..], body),
            Self::Path(path) => files::read(path, body),
        }
    }
}

pub unsafe fn load<T: Send>(
    source: TenfoldSource,
    body: impl FnOnce(&mut Reader) -> Result<T> + Send,
) -> Outcome<T> {
    let source = unsafe { Source::new(source) }?;
    threaded(|| source.read(body))
}

pub unsafe fn store(
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
    kind: Kind,
    body: impl FnOnce(&mut Writer) -> Result<()> + Send,
) -> Outcome {
    match (unsafe { as_path(path) }?, out) {
        (Some(path), None) => threaded(|| files::write(path, kind, body)),
        (None, Some(out)) => threaded(|| files::to_bytes(kind, body))
            .map(|bytes| *out = Box::into_raw(Box::new(TenfoldBytes { bytes, kind }))),
        _ => Err(misuse("`path` and `out` are both given, or both null. Give one.")),
    }
}

/// The bytes, to send or to give to a function that reads. They last until `bytes` is freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_bytes_view(bytes: Option<&TenfoldBytes>) -> TenfoldSource {
    let (data, size) =
        bytes.map_or((std::ptr::null(), 0), |held| (held.bytes.as_ptr(), held.bytes.len()));
    TenfoldSource { data, size, path: std::ptr::null() }
}

/// Wipes them first if they hold a secret key. Like every function that frees, it takes null.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_bytes_free(bytes: Option<Box<TenfoldBytes>>) {
    drop(bytes);
}
