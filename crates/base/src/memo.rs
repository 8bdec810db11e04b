//! Process-wide caches that survive `fork`.
//!
//! A child inherits locks held by threads that it does not have, so nothing here waits for one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::{Error, Result};

/// Locks a mutex that is only ever held for a few instructions, or gives up.
pub fn lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..256).find_map(|_| mutex.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}

/// The same, for a registry of keys that cannot be done without. It waits for about a second.
pub fn lock_registry<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    let pause = |_: &()| std::thread::sleep(Duration::from_millis(1));
    (0..1000).find_map(|_| lock_briefly(mutex).ok_or(()).inspect_err(pause).ok()).ok_or_else(|| {
        Error::Unsupported(
            "this process was forked while a key was being loaded. Load keys before forking."
                .into(),
        )
    })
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
