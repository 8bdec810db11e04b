//! Asking for memory before taking it, since a failed allocation ends the process.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenfold_base::Result;

/// Asks the system for memory. It takes the bytes, what they are for, and the fix to suggest. It
/// returns how many bytes the process can still get, or an error if those are too few.
pub type Ask = fn(usize, &str, &str) -> Result<usize>;

/// A request of this size always asks, and never draws on `CREDIT`.
const LARGE: usize = 64 << 20;
/// For scratch space, which no operation counts.
const MARGIN: usize = 32 << 20;

static ASK: OnceLock<Ask> = OnceLock::new();
/// Bytes that may be taken without asking: an eighth of what was left at the last answer. Asking
/// takes longer than a small operation does.
static CREDIT: AtomicUsize = AtomicUsize::new(0);

/// Installs the function that asks. Until then, nothing is refused for want of memory.
pub fn ask_with(ask: Ask) {
    ASK.get_or_init(|| ask);
}

/// Fails if this process cannot get `bytes` more. `what` and `fix` go into the message.
pub fn reserve(bytes: usize, what: &str, fix: &str) -> Result<()> {
    let draw = |credit: usize| credit.checked_sub(bytes).filter(|_| bytes < LARGE);
    if let Some(ask) = ASK.get().filter(|_| CREDIT.fetch_update(Relaxed, Relaxed, draw).is_err()) {
        CREDIT.store(0, Relaxed);
        let available = ask(bytes.saturating_add(MARGIN), what, fix)?;
        CREDIT.store(available.saturating_sub(bytes) / 8, Relaxed);
    }
    Ok(())
}

/// For a vector that is about to be made or read.
pub(crate) fn reserve_vector(bytes: usize) -> Result<()> {
    let fix = "Work on fewer values at a time, let go of earlier arrays, or use less depth.";
    reserve(bytes, "this encrypted array", fix)
}

pub(crate) fn reserve_keys(bytes: usize) -> Result<()> {
    reserve(bytes, "the context's set of keys", "Use less depth, precision or range.")
}
