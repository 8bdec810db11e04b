//! Memory for long rows of words, and returning it to the operating system.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

const LINE_WORDS: usize = 8;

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

/// The GNU allocator keeps free pages that lie below any live block until it is asked for them.
/// Others return them by themselves.
pub fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// A huge page takes one fault where small ones take 512, and keys stream through far fewer misses
/// of the address cache.
#[cfg(target_os = "linux")]
mod slab {
    use std::ffi::c_void;
    use std::sync::Arc;

    const HUGE_PAGE: usize = 2 << 20;
    const SLAB_BYTES: usize = 8 * HUGE_PAGE;
    /// Shorter blocks would leave a small process with mostly empty pages.
    const MIN_WORDS: usize = 8192;
    /// Blocks are read side by side, so their equal offsets must not share a set of the cache.
    const GAP_WORDS: usize = 17 * super::LINE_WORDS;

    /// One huge page longer than its contents, so that those can start on one.
    struct Slab(*mut c_void);
    const MAPPED_BYTES: usize = SLAB_BYTES + HUGE_PAGE;

    pub struct Piece {
        pub words: *mut [u64],
        slab: Arc<Slab>,
    }

    // A piece owns its words as a `Box` would, and a slab is only an address to unmap.
    unsafe impl Send for Piece {}
    unsafe impl Sync for Piece {}
    unsafe impl Send for Slab {}
    unsafe impl Sync for Slab {}

    /// The last piece comes first in memory.
    pub fn cut(len: usize) -> Vec<Piece> {
        if !(MIN_WORDS..=HUGE_PAGE / 8).contains(&len) {
            return Vec::new();
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let base = unsafe { libc::mmap(std::ptr::null_mut(), MAPPED_BYTES, access, kind, -1, 0) };
        if base == libc::MAP_FAILED {
            return Vec::new();
        }
        // Where this is refused, small pages serve.
        unsafe { libc::madvise(base, MAPPED_BYTES, libc::MADV_HUGEPAGE) };
        let slab = Arc::new(Slab(base));
        let first = base.map_addr(|address| address.next_multiple_of(HUGE_PAGE)).cast::<u64>();
        let stride = len.next_multiple_of(super::LINE_WORDS) + GAP_WORDS;
        let piece = |index: usize| Piece {
            words: std::ptr::slice_from_raw_parts_mut(first.wrapping_add(index * stride), len),
            slab: Arc::clone(&slab),
        };
        (0..SLAB_BYTES / 8 / stride).rev().map(piece).collect()
    }

    /// Gives back the pages that lie wholly within the piece.
    impl Drop for Piece {
        fn drop(&mut self) {
            let Ok(page @ 1..) = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) })
            else {
                return;
            };
            let start = self.words.cast::<c_void>().map_addr(|at| at.next_multiple_of(page));
            let end = (self.words.addr() + 8 * self.words.len()) / page * page;
            unsafe {
                // Else the system would fill the hole again, to make a huge page of its neighbours.
                libc::madvise(self.slab.0, MAPPED_BYTES, libc::MADV_NOHUGEPAGE);
                libc::madvise(start, end.saturating_sub(start.addr()), libc::MADV_DONTNEED);
            }
        }
    }

    impl Drop for Slab {
        fn drop(&mut self) {
            unsafe { libc::munmap(self.0, MAPPED_BYTES) };
        }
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
