//! Asking for memory before taking it, since a failed allocation ends the process.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenfold_base::Result;

/// Takes bytes, what they are for, and the advice if they cannot be had. It returns the bytes that
/// the process can still get, or the refusal.
pub type Ask = fn(usize, &str, &str) -> Result<usize>;

/// From this size on, an earlier answer is not trusted.
const LARGE: usize = 64 << 20;
/// For scratch space, which no operation counts.
const MARGIN: usize = 32 << 20;

static ASK: OnceLock<Ask> = OnceLock::new();
/// Asking takes longer than a small operation, so those draw on a part of the last answer.
static CREDIT: AtomicUsize = AtomicUsize::new(0);

/// Until this is called, nothing is refused for want of memory.
pub fn ask_with(ask: Ask) {
    ASK.get_or_init(|| ask);
}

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
