//! Process-wide caches that survive `fork`.
//!
//! A forked child has only the thread that forked, so a lock that another thread held stays locked
//! forever. Nothing here waits for a lock without a time limit.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::{Error, Result};

/// Locks a mutex that is only ever held for a few instructions, or gives up.
pub fn lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..256).find_map(|_| mutex.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}

/// [`lock_briefly`] for a registry of keys, which unlike a cache cannot be skipped. It tries for
/// about a second, and then fails.
pub fn lock_registry<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    let pause = |_: &()| std::thread::sleep(Duration::from_millis(1));
    (0..1000)
        .find_map(|_| lock_briefly(mutex).ok_or(()).inspect_err(pause).ok())
        .ok_or(Error::ForkedWhileLoading)
}

/// Remembers up to `capacity` results of a pure function, and starts afresh when full.
pub struct Memo<K, V> {
    entries: Mutex<BTreeMap<K, Arc<V>>>,
    capacity: usize,
}

impl<K: Ord, V> Memo<K, V> {
    pub const fn new(capacity: usize) -> Self {
        Self { entries: Mutex::new(BTreeMap::new()), capacity }
    }

    /// The result for `key`, from `compute` if it is not remembered or the cache is busy.
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> Arc<V> {
        if let Some(value) = lock_briefly(&self.entries).and_then(|map| map.get(&key).cloned()) {
            return value;
        }
        let value = Arc::new(compute());
        if let Some(mut map) = lock_briefly(&self.entries) {
            if map.len() >= self.capacity {
                map.clear();
            }
            map.insert(key, Arc::clone(&value));
        }
        value
    }
}
