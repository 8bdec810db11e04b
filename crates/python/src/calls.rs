//! Calling into Rust: the GIL released, Ctrl-C heard, and every failure an exception.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::prelude::*;
use tenfold_base::{Error, Result, threads};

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
    let class = match &error {
        Error::Depth(_) => "DepthError",
        Error::Range(_) => "RangeError",
        Error::KeyMismatch(_) => "KeyMismatchError",
        Error::MissingKey(_) => "MissingKeyError",
        Error::Security(_) => "SecurityError",
        Error::Format(_) => "FormatError",
        Error::Shape(_) => "ShapeError",
        Error::Unsupported(_) => "UnsupportedError",
        Error::Memory(_) => "OutOfMemoryError",
        Error::File { source, .. } | Error::Io(source) => {
            let path = if let Error::File { path, .. } = &error { Some(path) } else { None };
            // Python picks the subclass from the number, which on Windows is no `errno`.
            return match source.raw_os_error().filter(|_| cfg!(unix)) {
                Some(code) => {
                    let text = source.to_string().replace(&format!(" (os error {code})"), "");
                    PyOSError::new_err((code, text, path.map(|path| path.as_os_str().to_owned())))
                }
                None => std::io::Error::new(source.kind(), error.to_string()).into(),
            };
        }
        Error::Interrupted => {
            return RAISED.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(()));
        }
    };
    tenfold_error(py, class, error.to_string())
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
