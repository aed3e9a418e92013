//! A process that exits while another thread compiles would destroy the compiler's statics under it, and crash.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The child of a fork would wait for ever, as it lacks the threads.
const PATIENCE: Duration = Duration::from_secs(10);

struct State {
    compiling: usize,
    exiting: bool,
}

static STATE: Mutex<State> = Mutex::new(State { compiling: 0, exiting: false });
static CHANGED: Condvar = Condvar::new();

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The process does not exit while one of these lives.
pub(super) struct Compiling(());

impl Compiling {
    /// Never returns once the process is exiting.
    pub fn begin() -> Self {
        let state = CHANGED.wait_while(state(), |state| state.exiting);
        state.unwrap_or_else(PoisonError::into_inner).compiling += 1;
        register();
        Self(())
    }
}

impl Drop for Compiling {
    fn drop(&mut self) {
        register();
        state().compiling -= 1;
        CHANGED.notify_all();
    }
}

/// Handlers run last to first, so this is repeated to get ahead of the statics that compiling has set up since.
fn register() {
    extern "C" fn wait() {
        let mut state = state();
        state.exiting = true;
        drop(CHANGED.wait_timeout_while(state, PATIENCE, |state| state.compiling > 0));
    }
    // SAFETY: `wait` does not unwind, and uses only statics that have no destructor.
    unsafe { libc::atexit(wait) };
}
