//! Buffers that are aligned for SIMD.

use std::ops::{Deref, DerefMut};

const CACHE_LINE: usize = 64;

/// Zeroed values that start on a cache line, so that no vector straddles two.
pub(crate) struct Aligned<T> {
    values: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Aligned<T> {
    pub fn zeros(len: usize) -> Self {
        let spare = CACHE_LINE / size_of::<T>();
        let mut values = vec![T::default(); len + spare];
        let start = values.as_ptr().align_offset(CACHE_LINE).min(spare);
        values.truncate(start + len);
        Self { values, start }
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[self.start..]
    }
}
