//! Encryptions of zero that are made ahead of time, and used exactly once.
//!
//! Two ciphertexts that come from one zero reveal the difference of their plaintexts. So a pool
//! cannot be cloned or written, gives each item away by value, and is empty in a forked child.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwap;

use crate::{Result, ensure, memory, threads};

/// The memory that one pool may take: enough for a thousand federated updates of a million values.
pub const MAX_POOL_BYTES: usize = memory::limit(8 << 30);

/// Tells a process from all its ancestors. Its id alone would not: ids are reused, and repeat
/// across namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    id: u32,
    forks: u64,
}

static FORKS: AtomicU64 = AtomicU64::new(0);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        // WebAssembly has no processes, and asking for the id panics.
        let id = if cfg!(target_family = "wasm") { 0 } else { std::process::id() };
        Self { id, forks: FORKS.load(Relaxed) }
    }
}

#[cfg(unix)]
fn count_forks() {
    use std::sync::atomic::AtomicBool;
    type Handler = Option<extern "C" fn()>;
    #[allow(unsafe_code)]
    unsafe extern "C" {
        safe fn pthread_atfork(before: Handler, parent: Handler, child: Handler)
        -> std::ffi::c_int;
    }
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static COUNTING: AtomicBool = AtomicBool::new(false);
    if !COUNTING.swap(true, Relaxed) {
        pthread_atfork(None, None, Some(in_child));
    }
}

/// A pool's items, and the process that made them. A forked child replaces it by an empty one.
struct Shelf<T> {
    owner: Process,
    items: Mutex<Vec<T>>,
}

impl<T> Shelf<T> {
    fn empty() -> Arc<Self> {
        Arc::new(Self { owner: Process::current(), items: Mutex::default() })
    }

    /// Only the owner locks a shelf, so no lock is held by a thread that a fork left behind.
    fn items(&self) -> MutexGuard<'_, Vec<T>> {
        self.items.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Drop for Shelf<T> {
    fn drop(&mut self) {
        // If another thread held the lock at a fork, the child's list may be half changed. It is
        // leaked, since dropping it would be unsafe.
        if self.owner != Process::current() && self.items.try_lock().is_err() {
            std::mem::forget(std::mem::take(&mut self.items));
        }
    }
}

/// Items that are each handed out once. They are secret, and should wipe themselves when dropped.
pub struct Pool<T>(ArcSwap<Shelf<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(ArcSwap::new(Shelf::empty()))
    }
}

impl<T: Send> Pool<T> {
    fn shelf(&self) -> Arc<Shelf<T>> {
        let shelf = self.0.load_full();
        if shelf.owner == Process::current() {
            return shelf;
        }
        self.0.compare_and_swap(&shelf, Shelf::empty());
        self.0.load_full()
    }

    pub fn count(&self) -> usize {
        self.shelf().items().len()
    }

    /// An item that nobody else will get, if there is one.
    pub fn take(&self) -> Option<T> {
        self.shelf().items().pop()
    }
}

/// A key or a context that keeps a pool of encrypted zeros, to make later encryptions faster.
pub trait Precompute: Sync {
    type Zero: Send;

    fn pool(&self) -> &Pool<Self::Zero>;
    fn fresh_zero(&self) -> Result<Self::Zero>;
    /// The memory that one zero takes.
    fn zero_bytes(&self) -> usize;

    fn check_room(&self, count: usize) -> Result<()> {
        let bytes = count.saturating_add(self.pool().count()).saturating_mul(self.zero_bytes());
        ensure!(bytes <= MAX_POOL_BYTES, PoolTooLarge { bytes, limit: MAX_POOL_BYTES });
        Ok(())
    }

    /// Adds `count` zeros, on all threads. Each can be taken as soon as it is made.
    fn precompute(&self, count: usize) -> Result<()> {
        self.check_room(count)?;
        let shelf = self.pool().shelf();
        threads::try_map(count, |_| self.fresh_zero().map(|zero| shelf.items().push(zero)))?;
        Ok(())
    }

    /// One from the pool, or a fresh one if that is empty.
    fn zero(&self) -> Result<Self::Zero> {
        self.pool().take().map_or_else(|| self.fresh_zero(), Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Tickets {
        pool: Pool<u64>,
        issued: AtomicU64,
    }

    impl Precompute for Tickets {
        type Zero = u64;

        fn pool(&self) -> &Pool<u64> {
            &self.pool
        }

        fn fresh_zero(&self) -> Result<u64> {
            Ok(self.issued.fetch_add(1, Relaxed))
        }

        fn zero_bytes(&self) -> usize {
            1 << 20
        }
    }

    #[test]
    fn every_item_goes_to_exactly_one_taker_while_the_pool_is_filled() {
        let tickets = Tickets::default();
        tickets.precompute(1000).unwrap();
        let mut taken: Vec<u64> = std::thread::scope(|scope| {
            scope.spawn(|| tickets.precompute(3000).unwrap());
            let take = || (0..1500).map(|_| tickets.zero().unwrap()).collect::<Vec<_>>();
            [(); 4]
                .map(|()| scope.spawn(take))
                .into_iter()
                .flat_map(|t| t.join().unwrap())
                .collect()
        });
        taken.extend(std::iter::from_fn(|| tickets.pool.take()));
        taken.sort_unstable();
        assert_eq!(taken, (0..tickets.issued.load(Relaxed)).collect::<Vec<_>>());
    }

    #[test]
    fn a_descendant_with_the_same_id_finds_the_pool_empty() {
        let owner = Process { forks: u64::MAX, ..Process::current() };
        let pool = Pool(ArcSwap::from_pointee(Shelf { owner, items: Mutex::new(vec![7]) }));
        assert_eq!((pool.take(), pool.count()), (None, 0));
    }

    #[test]
    fn the_limit_counts_what_is_there_and_is_checked_first() {
        let tickets = Tickets::default();
        tickets.precompute(8000).unwrap();
        assert!(tickets.precompute(193).is_err() && tickets.precompute(usize::MAX).is_err());
        assert_eq!(tickets.issued.load(Relaxed), 8000);
    }
}
