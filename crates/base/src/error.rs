use std::{fmt::Display, io, path::PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each text gives the cause and the fix, and holds no key material or plaintext.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Depth(String),
    #[error("{0}")]
    Range(String),
    #[error("{0}")]
    KeyMismatch(String),
    #[error("{0}")]
    MissingKey(String),
    #[error("{0}")]
    Security(String),
    #[error("{0}")]
    Format(String),
    #[error("{0}")]
    Shape(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Memory(String),
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the work was interrupted")]
    Interrupted,
}

impl Error {
    /// For data whose checksum holds but whose content no Tenfold would write.
    pub fn malformed(what: impl Display) -> Self {
        Self::Format(format!("the data is malformed: {what}. Make it again with Tenfold."))
    }
}

/// Returns `Error::$kind` with the formatted text unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$kind(format!($($text)+)));
        }
    };
}
