//! Containers on disk.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use zeroize::Zeroizing;

use crate::container::{Kind, Reader, Writer};
use crate::{Error, Result, memory, threads};

/// Has a failure of input or output in `work` name the file.
pub fn naming<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| match error {
        Error::Io(source) => Error::File { path: path.to_owned(), source },
        other => other,
    })
}

/// Replaces `path` atomically: a failure leaves what was there. Secret kinds get mode 0600.
pub fn write(path: &Path, kind: Kind, body: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
    replace(path, kind.is_secret(), |sink| body(&mut Writer::new(sink, kind)?))
}

/// [`write()`], for any bytes.
#[cfg(not(target_family = "wasm"))]
pub fn replace(
    path: &Path,
    is_secret: bool,
    body: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    naming(path, || {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(
            &mut options,
            if is_secret { 0o600 } else { 0o666 },
        );
        let mut draft = tempfile::Builder::new()
            .prefix(".tenfold-")
            .make_in(folder.unwrap_or(Path::new(".")), |name| options.open(name))?;
        // Secrets bypass buffers that nobody would wipe.
        let capacity = if is_secret { 0 } else { 1 << 16 };
        let mut sink = io::BufWriter::with_capacity(capacity, draft.as_file_mut());
        body(&mut sink)?;
        sink.flush()?;
        drop(sink);
        draft.as_file().sync_all()?;
        draft.persist(path).map_err(io::Error::from)?;
        Ok(())
    })
}

/// Fails, as the standard library's functions on files do in WebAssembly.
#[cfg(target_family = "wasm")]
pub fn replace(
    path: &Path,
    _is_secret: bool,
    _body: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    Err(Error::File { path: path.into(), source: io::ErrorKind::Unsupported.into() })
}

/// Waits for an exclusive lock on `path` with the extension `.lock`. The file itself cannot be
/// locked, since each write replaces it. Dropping the result unlocks.
pub fn lock_beside(path: &Path) -> Result<File> {
    let path = path.with_extension("lock");
    naming(&path, || {
        let file = File::options().append(true).create(true).open(&path)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(source)) => return Err(source.into()),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            }
            threads::checkpoint()?;
        }
    })
}

/// Reads the whole of `path` through `body`.
pub fn read<T>(path: &Path, body: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
    naming(path, || {
        // Unbuffered, since the file may be secret and its messages are large.
        read_from(&mut File::open(path)?, body)
    })
}

/// Reads a container from `source` through `body`, and checks that nothing follows it.
pub fn read_from<T>(
    source: &mut (dyn io::Read + Send),
    body: impl FnOnce(&mut Reader) -> Result<T>,
) -> Result<T> {
    let mut reader = Reader::new(source)?;
    let value = body(&mut reader)?;
    reader.finish().map(|()| value)
}

/// Wipes the memory that it outgrows, which a `Vec` would hand back to the allocator as it is.
#[derive(Default)]
struct SecretSink(Zeroizing<Vec<u8>>);

impl Write for SecretSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let needed = self.0.len() + bytes.len();
        if needed > self.0.capacity() {
            let mut larger = Zeroizing::new(Vec::with_capacity(2 * needed));
            larger.extend_from_slice(&self.0);
            self.0 = larger;
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Fails where a `Vec` would abort for want of memory.
#[derive(Default)]
struct GrowingSink(Vec<u8>);

impl Write for GrowingSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        memory::reserve(&mut self.0, bytes.len()).map_err(io::Error::other)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The container that `body` writes. If the kind is secret, the caller must wipe it.
pub fn to_bytes(kind: Kind, body: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Vec<u8>> {
    if kind.is_secret() {
        let mut sink = SecretSink::default();
        body(&mut Writer::new(&mut sink, kind)?)?;
        return Ok(std::mem::take(&mut sink.0));
    }
    let mut sink = GrowingSink::default();
    body(&mut Writer::new(&mut sink, kind)?).map_err(|error| match error {
        Error::Io(source) => source.downcast().unwrap_or_else(Error::Io),
        other => other,
    })?;
    sink.0.shrink_to_fit();
    Ok(sink.0)
}
