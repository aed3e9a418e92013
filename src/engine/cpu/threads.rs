//! Sharing tasks between rayon's threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The least work, in nanoseconds, that is worth waking a thread for.
const THREAD_NANOSECONDS: f64 = 25_000.0;
/// How long the caller watches for its helpers to finish: about what going to sleep would cost.
const WATCH: Duration = Duration::from_micros(50);

pub(super) fn threads_for(nanoseconds: f64) -> usize {
    ((nanoseconds / THREAD_NANOSECONDS) as usize).clamp(1, rayon::current_num_threads())
}

/// Does `work` on each task. The caller is one of the `threads`, so work starts before any wakes.
pub(super) fn for_each<A>(
    threads: usize,
    tasks: impl IntoIterator<Item = A, IntoIter: Send>,
    work: impl Fn(A) + Sync,
) {
    for_each_with(threads, tasks, || (), |(), task| work(task));
}

/// As [`for_each`], where each thread that gets a task first makes itself some `scratch`.
pub(super) fn for_each_with<A, S>(
    threads: usize,
    tasks: impl IntoIterator<Item = A, IntoIter: Send>,
    scratch: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, A) + Sync,
) {
    let tasks = tasks.into_iter();
    let threads = threads.min(tasks.size_hint().1.unwrap_or(threads));
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
    on_threads(threads, &|| {
        let mut own = None;
        while let Some(task) = next() {
            work(own.get_or_insert_with(&scratch), task);
        }
    });
}

fn on_threads(threads: usize, work: &(dyn Fn() + Sync)) {
    if threads <= 1 {
        return work();
    }
    let busy = AtomicUsize::new(threads - 1);
    rayon::in_place_scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|_| {
                work();
                busy.fetch_sub(1, Ordering::Relaxed);
            });
        }
        work();
        let start = Instant::now();
        // One of rayon's own threads has better things to do: it takes other jobs while it waits.
        let outside = rayon::current_thread_index().is_none();
        while outside && busy.load(Ordering::Relaxed) > 0 && start.elapsed() < WATCH {
            std::thread::yield_now();
        }
    });
}
