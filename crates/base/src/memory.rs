//! Memory for long rows of words, and returning it to the operating system.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

#[cfg(target_os = "linux")]
use crate::slab;
use crate::{Error, Result};

pub(crate) const LINE_WORDS: usize = 8;

/// Words that start on a cache line.
pub struct Block(Place);

enum Place {
    /// With room to skip to the first line.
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
    /// if the blocks are short, or if the system has no such pages to give.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn in_huge_pages(len: usize) -> Vec<Self> {
        #[cfg(target_os = "linux")]
        return slab::cut(len).into_iter().map(|piece| Self(Place::Slab(piece))).collect();
        #[cfg(not(target_os = "linux"))]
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

/// Makes room for `more` items in a buffer that grows with the user's data, where `Vec` would abort.
pub fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    buffer.try_reserve(more).or_else(|_| buffer.try_reserve_exact(more)).map_err(|_| {
        Error::Memory(format!(
            "this process ran out of memory for a result of over {} MiB. Split the data, or give \
             the process more memory.",
            (buffer.len().saturating_add(more).saturating_mul(size_of::<T>())) >> 20
        ))
    })
}

/// The GNU allocator maps 64 MiB for each thread. Under a limit on address space, that would take
/// what the work needs, so there all threads share one arena.
pub(crate) fn spare_address_space() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        if libc::getrlimit(libc::RLIMIT_AS, &mut limit) == 0
            && limit.rlim_cur != libc::RLIM_INFINITY
        {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}

/// The GNU allocator keeps free pages that lie below any live block until it is asked for them.
/// Others return them by themselves.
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
