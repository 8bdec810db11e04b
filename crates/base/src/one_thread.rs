//! `threads.rs` for WebAssembly: all work stays on its caller's thread, and runs to its end.

use crate::{Result, ensure};

pub const MAX_THREADS: usize = 1;

pub fn set_count(count: i64) -> Result<()> {
    ensure!(count == 1, InvalidThreadCount { count, limit: MAX_THREADS });
    Ok(())
}

pub fn count() -> Result<usize> {
    Ok(1)
}

pub fn run<T>(_should_stop: fn() -> bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work()
}

pub fn spread<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    work()
}

pub fn checkpoint() -> Result<()> {
    Ok(())
}

pub fn width() -> usize {
    1
}

pub fn map<T>(count: usize, task: impl Fn(usize) -> T) -> Vec<T> {
    (0..count).map(task).collect()
}

pub fn for_each<T>(items: &mut [T], task: impl Fn(usize, &mut T)) {
    items.iter_mut().enumerate().for_each(|(index, item)| task(index, item));
}

pub fn try_map<T>(count: usize, task: impl Fn(usize) -> Result<T>) -> Result<Vec<T>> {
    (0..count).map(task).collect()
}

pub fn try_map_owned<I, T>(items: Vec<I>, task: impl Fn(I) -> Result<T>) -> Result<Vec<T>> {
    items.into_iter().map(task).collect()
}

pub fn join<T>(task: impl Fn(usize) -> T) -> [T; 2] {
    [task(0), task(1)]
}
