//! The progress of key generation and of a run.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Counts of work that only grow, for another thread to draw a bar from their changes.
#[derive(Default)]
pub struct Progress {
    planned: AtomicUsize,
    done: AtomicUsize,
}

impl Progress {
    pub(crate) fn plan(&self, work: usize) {
        self.planned.fetch_add(work, Relaxed);
    }

    pub(crate) fn advance(&self, work: usize) {
        self.done.fetch_add(work, Relaxed);
    }

    /// The work done, and that planned.
    pub fn read(&self) -> (usize, usize) {
        (self.done.load(Relaxed), self.planned.load(Relaxed))
    }
}
