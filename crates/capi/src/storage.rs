//! Containers as C's bytes and paths.

use std::ffi::{CStr, c_char};
use std::path::Path;

use tenfold::storage::{Kind, Reader, Writer};
use tenfold::{Passphrase, Source};
use tenfold_base::{Result, files};
use zeroize::Zeroize;

use crate::calls::{Outcome, TenfoldStatus, create, given, guarded, misuse, slice, threaded};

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
    is_secret: bool,
}

impl Drop for TenfoldBytes {
    fn drop(&mut self) {
        if self.is_secret {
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

impl TenfoldSource {
    pub unsafe fn checked<'a>(self) -> Outcome<Source<'a>> {
        match unsafe { as_path(self.path) }? {
            None => Ok(Source::Bytes(unsafe { slice(self.data, self.size, "data") }?)),
            Some(path) if self.data.is_null() => Ok(Source::File(path)),
            Some(_) => Err(misuse("the source has both `data` and `path`. Make one null.")),
        }
    }
}

pub unsafe fn load<T: Send>(
    source: TenfoldSource,
    body: impl FnOnce(&mut Reader) -> Result<T> + Send,
) -> Outcome<T> {
    Ok(unsafe { source.checked() }?.open(None, body)?)
}

/// `write` fills the file at `path`, or with none returns the bytes for `out`.
unsafe fn deliver(
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
    is_secret: bool,
    write: impl FnOnce(Option<&Path>) -> Result<Vec<u8>> + Send,
) -> Outcome {
    let path = unsafe { as_path(path) }?;
    if path.is_some() == out.is_some() {
        return Err(misuse("`path` and `out` are both given, or both null. Give one."));
    }
    let bytes = threaded(|| write(path))?;
    if let Some(out) = out {
        *out = Box::into_raw(Box::new(TenfoldBytes { bytes, is_secret }));
    }
    Ok(())
}

pub unsafe fn store(
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
    kind: Kind,
    body: impl FnOnce(&mut Writer) -> Result<()> + Send,
) -> Outcome {
    let write = |path: Option<&Path>| match path {
        Some(path) => files::write(path, kind, body).map(|()| Vec::new()),
        None => files::to_bytes(kind, body),
    };
    unsafe { deliver(path, out, kind.is_secret(), write) }
}

unsafe fn as_passphrase(text: *const c_char) -> Outcome<Passphrase> {
    given((!text.is_null()).then_some(()), "passphrase")?;
    Ok(Passphrase::text(unsafe { CStr::from_ptr(text) }.to_bytes()))
}

/// Puts what a function that stores gave under a UTF-8 passphrase. A file gets mode 0600.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_lock(
    stored: Option<&TenfoldBytes>,
    passphrase: *const c_char,
    path: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    guarded(|| {
        let (stored, passphrase) =
            (given(stored, "stored")?, unsafe { as_passphrase(passphrase) }?);
        let write = |path: Option<&Path>| {
            let locked = tenfold::lock(&stored.bytes, &passphrase)?;
            path.map_or(Ok(()), |path| tenfold::save_locked(path, &locked)).map(|()| locked)
        };
        unsafe { deliver(path, out, false, write) }
    })
}

/// The bytes that a locked source holds, for a function that loads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_unlock(
    locked: TenfoldSource,
    passphrase: *const c_char,
    out: Option<&mut *mut TenfoldBytes>,
) -> TenfoldStatus {
    create(out, || {
        let mut bytes = unsafe { tenfold::unlock(locked.checked()?, &as_passphrase(passphrase)?) }?;
        Ok(TenfoldBytes { bytes: std::mem::take(&mut *bytes), is_secret: true })
    })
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
