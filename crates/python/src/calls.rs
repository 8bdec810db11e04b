//! Calling into Rust: the GIL released, Ctrl-C heard, and every failure an exception.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::prelude::*;
use tenfold_base::{Error, ErrorKind, Result, threads};

use crate::advice;

thread_local! {
    /// What a signal handler or a cancellation raised while Rust was working.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    /// The event that cancels the work that this thread waits for.
    static CANCEL: RefCell<Option<Py<PyAny>>> = const { RefCell::new(None) };
}

fn check_cancelled(py: Python) -> PyResult<()> {
    let event = CANCEL.with_borrow(|event| event.as_ref().map(|event| event.clone_ref(py)));
    match event {
        Some(event) if event.bind(py).call_method0("is_set")?.is_truthy()? => {
            let text = "the work was cancelled before it ended. Start it again to get a result.";
            Err(tenfold_error(py, "CancelledError", text.into()))
        }
        _ => Ok(()),
    }
}

/// Each [`call`] within `work` stops once `event`, a `threading.Event`, is set.
pub fn cancellable<T>(
    py: Python,
    event: Option<Py<PyAny>>,
    work: impl FnOnce() -> PyResult<T>,
) -> PyResult<T> {
    let outer = CANCEL.replace(event);
    let result = check_cancelled(py).and_then(|()| work());
    CANCEL.set(outer);
    result
}

fn should_stop() -> bool {
    let raised =
        Python::try_attach(|py| py.check_signals().and_then(|()| check_cancelled(py)).err())
            .flatten();
    raised.map(|error| RAISED.set(Some(error))).is_some()
}

fn tenfold_error(py: Python, class: &str, text: String) -> PyErr {
    let instance =
        py.import("tenfold.errors").and_then(|errors| errors.call_method1(class, (text,)));
    instance.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn exception(py: Python, error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Depth => "DepthError",
        ErrorKind::Range => "RangeError",
        ErrorKind::KeyMismatch => "KeyMismatchError",
        ErrorKind::MissingKey => "MissingKeyError",
        ErrorKind::Security => "SecurityError",
        ErrorKind::Format => "FormatError",
        ErrorKind::Shape => "ShapeError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Memory => "OutOfMemoryError",
        ErrorKind::Io => return os_error(&error),
        ErrorKind::Interrupted => {
            return RAISED.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(()));
        }
    };
    tenfold_error(py, class, advice::message(&error))
}

fn os_error(error: &Error) -> PyErr {
    let (source, path) = match error {
        Error::File { source, path } => (source, Some(path.as_os_str().to_owned())),
        Error::Io(source) => (source, None),
        _ => return PyOSError::new_err(error.to_string()),
    };
    // Python picks the subclass from the number, which on Windows is no `errno`.
    match source.raw_os_error().filter(|_| cfg!(unix)) {
        Some(code) => {
            let text = source.to_string().replace(&format!(" (os error {code})"), "");
            PyOSError::new_err((code, text, path))
        }
        None => std::io::Error::new(source.kind(), error.to_string()).into(),
    }
}

/// For work too short to be worth waking threads for.
pub fn call_here<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    match py.detach(|| catch_unwind(AssertUnwindSafe(work))) {
        Ok(result) => result.map_err(|error| exception(py, error)),
        Err(_) => Err(tenfold_error(
            py,
            "Error",
            "Tenfold broke one of its own invariants; the details are on standard error. Please report it as a bug.".into(),
        )),
    }
}

pub fn call<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    call_here(py, || threads::run(should_stop, work))
}
