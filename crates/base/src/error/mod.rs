//! The one error type. `table.rs` lists its variants, each with its message.
//!
//! A message names the problem and the fix in words that hold in any language, and quotes no key
//! material or plaintext. A binding may spell the fix in its own language, from the fields.

mod cells;
mod table;

use std::{fmt, io};

pub use cells::{CellFault, ColumnId};
pub use table::Error;

/// What every fallible function of Tenfold returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`], for a caller who handles many failures alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A computation needs more products in a row, or more room for noise, than the parameters give.
    Depth,
    /// A value is not finite, or lies outside the range that the parameters were chosen for.
    Range,
    /// Things made under different keys, parameters or models were used together.
    KeyMismatch,
    /// An operation needs a key that was not provided.
    MissingKey,
    /// The parameters, or the way they are used, fall short of the required security.
    Security,
    /// Data is truncated, altered, inconsistent or of another kind.
    Format,
    /// An array has the wrong shape or size.
    Shape,
    /// The request is valid, but Tenfold cannot carry it out.
    Unsupported,
    /// The work needs more memory than this process can get.
    Memory,
    /// A file or a stream could not be read or written.
    Io,
    /// The caller asked the work to stop.
    Interrupted,
}

impl ErrorKind {
    /// An [`Error::Other`] of this kind. `text` gives the problem and the fix.
    pub fn error(self, text: impl Into<String>) -> Error {
        Error::Other { kind: self, text: text.into() }
    }
}

impl Error {
    /// For data whose checksum holds but whose content no Tenfold would write.
    pub fn malformed(what: impl fmt::Display) -> Self {
        Self::Malformed { what: what.to_string() }
    }

    /// What went wrong: the first part of the message.
    pub fn problem(&self) -> String {
        self.parts().0
    }

    /// What to do about it: the rest of the message, for the variants that keep the two apart.
    pub fn fix(&self) -> Option<String> {
        self.parts().1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.parts() {
            (problem, Some(fix)) => write!(f, "{problem}. {fix}."),
            (whole, None) => f.write_str(&whole),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::File { source, .. } => Some(source),
            Self::Io(source) => source.source(),
            _ => None,
        }
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        Self::Io(source)
    }
}

/// Declares [`Error`] from rows of a variant, its problem and its fix, grouped by kind. The two
/// texts are format strings over the fields, and over any names that a `where` derives from them.
macro_rules! errors {
    ($($kind:ident {$(
        $(#[$doc:meta])*
        $variant:ident $({ $($field:ident: $type:ty),+ })?
        $problem:literal $fix:literal $(where $($name:ident = $value:expr),+)?;
    )+})+) => {
        /// Why an operation failed. Each variant is described by its message, which shows what its
        /// fields mean. [`Error::kind`] sorts the variants into a few classes.
        #[derive(Debug)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum Error {
            $($(
                #[doc = concat!("`", $problem, "`\n\n")]
                $(#[$doc])*
                $variant $({ $($field: $type),+ })?,
            )+)+
            /// The file at `path` could not be read or written.
            File { path: std::path::PathBuf, source: std::io::Error },
            /// A stream could not be read or written.
            Io(std::io::Error),
            /// The caller asked the work to stop.
            Interrupted,
            /// A failure of a binding or of another scheme, or a misuse of an inner crate.
            Other { kind: ErrorKind, text: String },
        }

        impl Error {
            /// The class of this failure.
            pub fn kind(&self) -> ErrorKind {
                match self {
                    $($(Self::$variant { .. })|+ => ErrorKind::$kind,)+
                    Self::File { .. } | Self::Io(_) => ErrorKind::Io,
                    Self::Interrupted => ErrorKind::Interrupted,
                    Self::Other { kind, .. } => *kind,
                }
            }

            pub(super) fn parts(&self) -> (String, Option<String>) {
                match self {
                    $($(Self::$variant $({ $($field),+ })? => {
                        $($(let $name = $value;)+)?
                        (format!($problem), Some(format!($fix)))
                    })+)+
                    Self::File { path, source } => (format!("{}: {source}", path.display()), None),
                    Self::Io(source) => (source.to_string(), None),
                    Self::Interrupted => ("the work was interrupted".into(), None),
                    Self::Other { text, .. } => (text.clone(), None),
                }
            }
        }
    };
}
use errors;

/// Returns an error unless the condition holds. The error is a variant of [`Error`] with its
/// fields, or `malformed` or an [`ErrorKind`] followed by the arguments of `format!`.
#[macro_export]
macro_rules! ensure {
    (@ $condition:expr, $error:expr) => {
        let holds: bool = $condition;
        if !holds {
            return Err($error);
        }
    };
    ($condition:expr, $variant:ident $({ $($fields:tt)+ })?) => {
        $crate::ensure!(@ $condition, $crate::Error::$variant $({ $($fields)+ })?);
    };
    ($condition:expr, malformed, $($text:tt)+) => {
        $crate::ensure!(@ $condition, $crate::Error::malformed(format_args!($($text)+)));
    };
    ($condition:expr, $kind:ident, $($text:tt)+) => {
        $crate::ensure!(@ $condition, $crate::ErrorKind::$kind.error(format!($($text)+)));
    };
}
