//! One thread pool, rebuilt after `fork`, and the means to stop long work.
//!
//! Work spreads over threads only inside [`run`]; elsewhere [`map`] and [`join`] are sequential.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use crate::{Error, Result, ensure, memo::lock_briefly, memory};

/// The most threads that may be asked for.
pub const MAX_THREADS: usize = 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// 0 until it is chosen.
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The pool and the process that its threads live in.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

/// How the work on this thread learns that it should stop.
#[derive(Clone)]
enum Watch {
    /// The work runs on its caller's thread, and calls `should_stop` at its checkpoints.
    Inline { should_stop: fn() -> bool, asked: Instant },
    /// The work runs in the pool. Its caller calls `should_stop` while it waits, and sets this
    /// flag.
    Flag(Arc<AtomicBool>),
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
    static ALONE: Cell<bool> = const { Cell::new(false) };
}

/// While set, work that this thread starts stays on it. Returns the earlier setting.
pub fn work_alone(alone: bool) -> bool {
    ALONE.replace(alone)
}

/// Sets how many threads all later work in this process uses.
pub fn set_count(count: i64) -> Result<()> {
    ensure!(
        (1..=MAX_THREADS as i64).contains(&count),
        InvalidThreadCount { count, limit: MAX_THREADS }
    );
    COUNT.store(count as usize, Relaxed);
    Ok(())
}

/// The number last set, else `TENFOLD_THREADS`, else one for each core.
pub fn count() -> Result<usize> {
    if COUNT.load(Relaxed) == 0 {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let text = std::env::var("TENFOLD_THREADS").unwrap_or_default();
        let wanted = if text.is_empty() { cores as i64 } else { text.trim().parse().unwrap_or(0) };
        set_count(wanted).map_err(|_| Error::InvalidThreadVariable { text, limit: MAX_THREADS })?;
    }
    Ok(COUNT.load(Relaxed))
}

fn pool(count: usize) -> Option<Arc<ThreadPool>> {
    let process = std::process::id();
    if let Some((owner, pool)) = lock_briefly(&POOL)?.as_ref()
        && *owner == process
        && pool.current_num_threads() == count
    {
        return Some(Arc::clone(pool));
    }
    if !memory::make_room_for_threads(count) {
        return None;
    }
    let builder =
        ThreadPoolBuilder::new().num_threads(count).thread_name(|i| format!("tenfold-{i}"));
    let pool = Arc::new(builder.build().ok()?);
    let previous = lock_briefly(&POOL)?.replace((process, Arc::clone(&pool)));
    // Dropping a parent's pool would take locks that its missing threads may hold.
    std::mem::forget(previous.filter(|(owner, _)| *owner != process));
    Some(pool)
}

fn watched<T>(watch: Option<Watch>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Watch>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCH.set(self.0.take());
        }
    }
    let _restore = Restore(WATCH.replace(watch));
    work()
}

/// Runs `work` with the threads at its disposal. `should_stop` is asked every 50 ms, always on the
/// calling thread, which is where Python delivers signals.
pub fn run<T: Send>(
    should_stop: fn() -> bool,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let count = count()?;
    let Some(pool) = (count > 1 && !ALONE.get()).then(|| pool(count)).flatten() else {
        return watched(Some(Watch::Inline { should_stop, asked: Instant::now() }), work);
    };
    let stop = Arc::new(AtomicBool::new(false));
    let watch = Watch::Flag(Arc::clone(&stop));
    let (sender, receiver) = mpsc::channel();
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(watched(Some(watch), work))));
        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(result) if !stop.load(Relaxed) => return result,
                Ok(_) | Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
                Err(RecvTimeoutError::Timeout) => {
                    stop.store(stop.load(Relaxed) || should_stop(), Relaxed);
                }
            }
        }
    })
}

/// [`run`] for the library's entry points. Within a binding's own `run`, the work stays under that
/// one, which can stop it.
pub fn spread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if WATCH.with_borrow(Option::is_some) { work() } else { run(|| false, work) }
}

/// Long work calls this between its steps.
pub fn checkpoint() -> Result<()> {
    let stop = match WATCH.with_borrow(Clone::clone) {
        Some(Watch::Flag(flag)) => flag.load(Relaxed),
        Some(Watch::Inline { should_stop, asked }) if asked.elapsed() >= POLL_INTERVAL => {
            WATCH.set(Some(Watch::Inline { should_stop, asked: Instant::now() }));
            should_stop()
        }
        _ => false,
    };
    if stop { Err(Error::Interrupted) } else { Ok(()) }
}

fn is_parallel() -> bool {
    WATCH.with_borrow(|watch| matches!(watch, Some(Watch::Flag(_))))
}

/// How many tasks can run side by side from here.
pub fn width() -> usize {
    if is_parallel() { rayon::current_num_threads() } else { 1 }
}

/// `task(0)` to `task(count - 1)`, in order.
pub fn map<T: Send>(count: usize, task: impl Fn(usize) -> T + Sync) -> Vec<T> {
    if count < 2 || !is_parallel() {
        return (0..count).map(task).collect();
    }
    let watch = WATCH.with_borrow(Clone::clone);
    (0..count).into_par_iter().map(|index| watched(watch.clone(), || task(index))).collect()
}

/// Updates each item in place. The tasks are short, and cannot be interrupted.
pub fn for_each<T: Send>(items: &mut [T], task: impl Fn(usize, &mut T) + Sync) {
    if is_parallel() {
        items.par_iter_mut().enumerate().for_each(|(index, item)| task(index, item));
    } else {
        items.iter_mut().enumerate().for_each(|(index, item)| task(index, item));
    }
}

/// [`map`] with a [`checkpoint`] before each task. It stops at an error.
pub fn try_map<T: Send>(count: usize, task: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    try_map_owned((0..count).collect(), task)
}

/// [`try_map`] over items that the tasks consume.
pub fn try_map_owned<I: Send, T: Send>(
    items: Vec<I>,
    task: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let checked = |item| checkpoint().and_then(|()| task(item));
    if items.len() < 2 || !is_parallel() {
        return items.into_iter().map(checked).collect();
    }
    let watch = WATCH.with_borrow(Clone::clone);
    items.into_par_iter().map(|item| watched(watch.clone(), || checked(item))).collect()
}

/// `[task(0), task(1)]`, for the two halves of a ciphertext.
pub fn join<T: Send>(task: impl Fn(usize) -> T + Sync) -> [T; 2] {
    if !is_parallel() {
        return [task(0), task(1)];
    }
    let watch = WATCH.with_borrow(Clone::clone);
    rayon::join(|| task(0), || watched(watch, || task(1))).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_keeps_its_order_and_stops_when_asked() {
        for threads in [1, 2] {
            set_count(threads as i64).unwrap();
            let squares = run(|| false, || Ok((width(), map(100, |i| i * i)))).unwrap();
            assert_eq!(squares, (threads, (0..100).map(|i| i * i).collect()));
            let endless = |_| -> Result<()> {
                loop {
                    checkpoint()?;
                }
            };
            assert!(matches!(run(|| true, || try_map(4, endless)), Err(Error::Interrupted)));
            assert!(checkpoint().is_ok());
        }
    }
}
