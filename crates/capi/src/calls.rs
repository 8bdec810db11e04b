//! Calling into Rust: pointers checked, no panic let through, and every failure a status.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tenfold_base::{Error, ErrorKind, threads};

/// After any but the first, `tenfold_last_error` gives the cause and the fix.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TenfoldStatus {
    Ok = 0,
    /// A null pointer, an impossible length, or values of the wrong type.
    Argument = 1,
    /// More products in a row than the context allows.
    Depth = 2,
    /// A value is not finite, or is outside the range that the parameters were chosen for.
    Range = 3,
    /// Things made under different keys or models were used together.
    KeyMismatch = 4,
    MissingKey = 5,
    Security = 6,
    /// Data is truncated, altered or of another kind.
    Format = 7,
    Shape = 8,
    /// The request is valid, but this library cannot carry it out.
    Unsupported = 9,
    /// A file could not be read or written.
    Io = 10,
    /// A bug in Tenfold.
    Internal = 11,
}

pub struct Failure(TenfoldStatus, String);
pub type Outcome<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            // Released programs expect this status of a locked file.
            _ if matches!(error, Error::Locked) => TenfoldStatus::Format,
            ErrorKind::Depth => TenfoldStatus::Depth,
            ErrorKind::Range => TenfoldStatus::Range,
            ErrorKind::KeyMismatch => TenfoldStatus::KeyMismatch,
            ErrorKind::MissingKey => TenfoldStatus::MissingKey,
            ErrorKind::Security => TenfoldStatus::Security,
            ErrorKind::Format => TenfoldStatus::Format,
            ErrorKind::Shape => TenfoldStatus::Shape,
            ErrorKind::Unsupported | ErrorKind::Memory => TenfoldStatus::Unsupported,
            ErrorKind::Io => TenfoldStatus::Io,
            // Nothing here asks work to stop.
            ErrorKind::Interrupted => TenfoldStatus::Internal,
        };
        Self(status, error.to_string())
    }
}

pub fn misuse(text: impl Into<String>) -> Failure {
    Failure(TenfoldStatus::Argument, text.into())
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The UTF-8 message of this thread's last failure, valid until its next. It is never null.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_last_error() -> *const c_char {
    // C's destructors may run after Rust's thread-local ones.
    LAST_ERROR.try_with(|text| text.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn guarded(work: impl FnOnce() -> Outcome) -> TenfoldStatus {
    let Failure(status, text) = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return TenfoldStatus::Ok,
        Ok(Err(failure)) => failure,
        Err(_) => Failure(
            TenfoldStatus::Internal,
            "Tenfold broke one of its own invariants; the details are on standard error. Please report it as a bug.".into(),
        ),
    };
    let text = CString::new(text.replace('\0', "\\0")).unwrap_or_default();
    let _ = LAST_ERROR.try_with(|last| last.replace(text));
    status
}

/// Gives the caller what `work` returns. A null `out` is refused before the work is done.
pub fn answer<T>(out: Option<&mut T>, work: impl FnOnce() -> Outcome<T>) -> TenfoldStatus {
    guarded(|| {
        let out = given(out, "out")?;
        work().map(|value| *out = value)
    })
}

/// [`answer`], for a new handle.
pub fn create<T>(out: Option<&mut *mut T>, work: impl FnOnce() -> Outcome<T>) -> TenfoldStatus {
    answer(out, || Ok(Box::into_raw(Box::new(work()?))))
}

pub fn threaded<T: Send>(work: impl FnOnce() -> tenfold_base::Result<T> + Send) -> Outcome<T> {
    Ok(threads::run(|| false, work)?)
}

pub fn given<T>(pointer: Option<T>, name: &str) -> Outcome<T> {
    pointer.ok_or_else(|| misuse(format!("`{name}` is null. Give a valid pointer.")))
}

/// Whether `count` values could lie at `start`.
pub fn check_span<T>(start: *const T, count: usize, name: &str) -> Outcome {
    given((!start.is_null()).then_some(()), name)?;
    if !start.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        return Err(misuse(format!(
            "`{name}` is misaligned, or {count} is not its length. Give an array and its count."
        )));
    }
    Ok(())
}

/// With no values, `start` may be null.
pub unsafe fn slice<'a, T>(start: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check_span(start, count, name)?;
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    fn last_error() -> String {
        unsafe { CStr::from_ptr(tenfold_last_error()) }.to_string_lossy().into()
    }

    #[test]
    fn a_panic_on_any_thread_is_a_status() {
        for count in [1, 2] {
            threads::set_count(count).unwrap();
            assert_eq!(guarded(|| threaded(|| panic!())), TenfoldStatus::Internal);
            assert!(last_error().contains("bug"));
        }
    }

    #[test]
    fn each_thread_has_its_own_whole_message() {
        guarded(|| Err(misuse("a\0b")));
        assert_eq!(std::thread::spawn(last_error).join().unwrap(), "");
        assert_eq!(last_error(), "a\\0b");
    }
}
