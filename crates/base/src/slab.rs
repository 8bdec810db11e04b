//! Blocks in Linux's huge pages. A huge page takes one page fault where small pages take 512, and
//! reading a large key causes far fewer misses in the TLB.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;

use crate::memory::LINE_WORDS;

const HUGE_PAGE: usize = 2 << 20;
const SLAB_BYTES: usize = 8 * HUGE_PAGE;
/// Shorter blocks would leave a small process with mostly empty pages.
const MIN_WORDS: usize = 8192;
/// Blocks are read side by side, so their equal offsets must not share a set of the cache.
const GAP_WORDS: usize = 17 * LINE_WORDS;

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

/// Maps a slab and cuts it into blocks of `len` words, listed from the highest address down. There
/// are none if `len` is out of range or the mapping fails.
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
    let stride = len.next_multiple_of(LINE_WORDS) + GAP_WORDS;
    let piece = |index: usize| Piece {
        words: std::ptr::slice_from_raw_parts_mut(first.wrapping_add(index * stride), len),
        slab: Arc::clone(&slab),
    };
    (0..SLAB_BYTES / 8 / stride).rev().map(piece).collect()
}

/// Gives back the pages that lie wholly within the piece.
impl Drop for Piece {
    fn drop(&mut self) {
        let Ok(page @ 1..) = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }) else {
            return;
        };
        let start = self.words.cast::<c_void>().map_addr(|at| at.next_multiple_of(page));
        let end = (self.words.addr() + 8 * self.words.len()) / page * page;
        unsafe {
            // Without this, the system would fill the hole again to make a huge page of its
            // neighbours.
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
