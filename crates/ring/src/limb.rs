//! Cache-aligned buffers that are reused, since fresh pages cost more than the arithmetic on them.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenfold_base::memo::lock_briefly;
use tenfold_base::memory::{Block, release_free_pages};
use zeroize::Zeroize;

/// Freed limbs are kept up to this, or as many as are in use: the larger the keys, the larger
/// the values that come and go beside them.
const POOL_BYTES: usize = 64 << 20;
/// Freeing this much more in one go means that a large array has died.
const RELEASE_BYTES: usize = 16 << 20;
/// Shorter limbs are cheap to allocate.
const MIN_POOLED: usize = 1024;

/// Indexed by log2 of the length.
type Shelves = [Vec<Block>; usize::BITS as usize];

struct Pool {
    free: Shelves,
    /// Blocks that were never written, and so take no memory yet.
    fresh: Shelves,
    /// The size of `free`.
    bytes: usize,
    /// The bytes that did not fit the pool and were freed, since the pool was last drawn on.
    overflow: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    free: [const { Vec::new() }; _],
    fresh: [const { Vec::new() }; _],
    bytes: 0,
    overflow: 0,
});
static BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);

fn is_pooled(len: usize) -> bool {
    len >= MIN_POOLED && len.is_power_of_two()
}

impl Pool {
    /// No call to the system is made under the lock, since others give up on it rather than wait.
    fn take(len: usize) -> Option<Block> {
        let (shelf, mut pool) = (len.ilog2() as usize, lock_briefly(&POOL)?);
        pool.overflow = 0;
        if let Some(block) = pool.free[shelf].pop() {
            pool.bytes -= 8 * len;
            return Some(block);
        }
        if let Some(block) = pool.fresh[shelf].pop() {
            return Some(block);
        }
        drop(pool);
        let mut blocks = Block::in_huge_pages(len);
        let block = blocks.pop()?;
        lock_briefly(&POOL)?.fresh[shelf].append(&mut blocks);
        Some(block)
    }

    fn put(block: Block, in_use: usize) {
        let Some(mut pool) = lock_briefly(&POOL) else { return };
        let (shelf, mut surplus) = (block.len().ilog2() as usize, Vec::new());
        pool.bytes += 8 * block.len();
        pool.free[shelf].push(block);
        // The limit falls as limbs die, so more than this one may have to go.
        while pool.bytes > POOL_BYTES.max(in_use) {
            let shelves = pool.free.iter_mut().enumerate();
            let fullest = shelves.max_by_key(|(log, blocks)| blocks.len() << log);
            let Some(block) = fullest.and_then(|(_, blocks)| blocks.pop()) else { break };
            pool.bytes -= 8 * block.len();
            pool.overflow += 8 * block.len();
            surplus.push(block);
        }
        let release = pool.overflow >= RELEASE_BYTES;
        pool.overflow %= RELEASE_BYTES;
        drop((pool, surplus));
        if release {
            release_free_pages();
        }
    }
}

/// The residues of one polynomial modulo one prime.
pub struct Limb(Block);

impl Limb {
    /// Frees the limbs that are kept for reuse, since the system counts their memory as taken.
    pub fn release_spare() {
        let spare = lock_briefly(&POOL).map(|mut pool| {
            pool.bytes = 0;
            let empty = || [const { Vec::new() }; _];
            (
                std::mem::replace(&mut pool.free, empty()),
                std::mem::replace(&mut pool.fresh, empty()),
            )
        });
        drop(spare);
        release_free_pages();
    }

    /// A limb that holds whatever an earlier one left, for the caller to overwrite.
    pub fn scratch(len: usize) -> Self {
        if !is_pooled(len) {
            return Self(Block::zeroed(len));
        }
        BYTES_IN_USE.fetch_add(8 * len, Relaxed);
        Self(Pool::take(len).unwrap_or_else(|| Block::zeroed(len)))
    }

    /// `fill` must write every word.
    pub fn with(len: usize, fill: impl FnOnce(&mut [u64])) -> Self {
        let mut limb = Self::scratch(len);
        fill(&mut limb);
        limb
    }

    pub fn zero(len: usize) -> Self {
        Self::with(len, |words| words.fill(0))
    }

    pub fn collect(values: impl ExactSizeIterator<Item = u64>) -> Self {
        Self::with(values.len(), |words| words.iter_mut().zip(values).for_each(|(w, v)| *w = v))
    }
}

impl Drop for Limb {
    fn drop(&mut self) {
        if is_pooled(self.len()) {
            let in_use = BYTES_IN_USE.fetch_sub(8 * self.len(), Relaxed);
            Pool::put(std::mem::replace(&mut self.0, Block::EMPTY), in_use);
        }
    }
}

impl Deref for Limb {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl DerefMut for Limb {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.0
    }
}

impl Clone for Limb {
    fn clone(&self) -> Self {
        Self::with(self.len(), |words| words.copy_from_slice(self))
    }
}

impl PartialEq for Limb {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Zeroize for Limb {
    fn zeroize(&mut self) {
        self.fill(0);
        zeroize::optimization_barrier(&**self);
    }
}
