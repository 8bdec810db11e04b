//! Memory for long rows of words, and returning it to the operating system.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

#[cfg(target_os = "linux")]
use crate::slab;
use crate::{Error, Result};

pub(crate) const LINE_WORDS: usize = 8;

/// A row of 64-bit words that starts on a cache line.
pub struct Block(Place);

enum Place {
    /// Longer than the block by seven words, so that the block can start on a cache line.
    Heap(Vec<u64>),
    #[cfg(target_os = "linux")]
    Slab(slab::Piece),
}

impl Block {
    pub const EMPTY: Self = Self(Place::Heap(Vec::new()));

    pub fn zeroed(len: usize) -> Self {
        Self(Place::Heap(vec![0; len + LINE_WORDS - 1]))
    }

    /// Several blocks of zeros in huge pages, which take memory only once written. There are none
    /// if the blocks are short, if the system has no such pages to give, or if what is merely
    /// mapped counts against a limit.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn in_huge_pages(len: usize) -> Vec<Self> {
        #[cfg(target_os = "linux")]
        if !maps_are_limited() {
            return slab::cut(len).into_iter().map(|piece| Self(Place::Slab(piece))).collect();
        }
        Vec::new()
    }
}

#[inline]
fn aligned(words: &[u64]) -> std::ops::Range<usize> {
    let start = (words.as_ptr().addr() / 8).wrapping_neg() % LINE_WORDS;
    if words.is_empty() { 0..0 } else { start..start + words.len() - (LINE_WORDS - 1) }
}

impl Deref for Block {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        match &self.0 {
            Place::Heap(words) => &words[aligned(words)],
            // The piece keeps its slab mapped, and no other piece overlaps it.
            #[cfg(target_os = "linux")]
            Place::Slab(piece) => unsafe { &*piece.words },
        }
    }
}

impl DerefMut for Block {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u64] {
        match &mut self.0 {
            Place::Heap(words) => {
                let range = aligned(words);
                &mut words[range]
            }
            #[cfg(target_os = "linux")]
            Place::Slab(piece) => unsafe { &mut *piece.words },
        }
    }
}

/// A limit of so many bytes, or of the largest allocation if that is less, as it is where `usize`
/// has 32 bits. It is below `usize::MAX`, so a size that saturated is always over it.
pub const fn limit(bytes: u64) -> usize {
    if bytes < isize::MAX as u64 { bytes as usize } else { isize::MAX as usize }
}

/// The product of sizes, or `usize::MAX` if it is more. With 32 bits, sizes that a file may claim
/// would otherwise wrap around and pass for small.
pub fn product(factors: impl IntoIterator<Item = usize>) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

/// The sum of sizes, or `usize::MAX` if it is more.
pub fn sum(terms: impl IntoIterator<Item = usize>) -> usize {
    terms.into_iter().fold(0, usize::saturating_add)
}

/// Makes room for `more` items in a buffer that grows with the user's data, where `Vec` would abort.
pub fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    buffer.try_reserve(more).or_else(|_| buffer.try_reserve_exact(more)).map_err(|_| {
        Error::OutOfMemory {
            bytes: (buffer.len().saturating_add(more) as u64).saturating_mul(size_of::<T>() as u64),
        }
    })
}

/// Whether the process has a limit on what it maps, touched or not, as `ulimit -v` or `-d` sets.
#[cfg(target_os = "linux")]
fn maps_are_limited() -> bool {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    })
}

/// Whether `count` new threads would leave memory for the work, under such a limit.
#[cfg(not(target_family = "wasm"))]
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn make_room_for_threads(count: usize) -> bool {
    #[cfg(target_os = "linux")]
    if maps_are_limited() {
        /// Rust's default. The stacks may take a quarter of what is left.
        const STACK_BYTES: usize = 2 << 20;
        // The GNU allocator would otherwise map 64 MiB for each thread.
        #[cfg(target_env = "gnu")]
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1)
        };
        let mut trial = Vec::<u8>::new();
        let fits = trial.try_reserve_exact(4 * count * STACK_BYTES).is_ok();
        return std::hint::black_box((fits, trial)).0;
    }
    true
}

/// Returns free pages to the system. The GNU allocator keeps those that lie below any live block
/// until it is asked; other allocators need no call.
pub fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_outlive_their_neighbours() {
        for len in [1, 1000, 8192, 8193, 65536] {
            let mut blocks = Block::in_huge_pages(len);
            blocks.push(Block::zeroed(len));
            for (index, block) in blocks.iter_mut().enumerate() {
                assert!(block.len() == len && block.as_ptr().addr() % 64 == 0);
                assert!(block[0] == 0 && block[len - 1] == 0);
                block.fill(index as u64 + 1);
            }
            let kept: Vec<_> = blocks.into_iter().zip(1..).step_by(2).collect();
            assert!(kept.iter().all(|(block, mark)| block.iter().all(|word| word == mark)));
        }
    }
}
