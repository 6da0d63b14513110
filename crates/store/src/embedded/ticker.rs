//! A thread for a task that recurs.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

pub const TICK: Duration = Duration::from_secs(1);

/// Runs a task until it is dropped: every [`TICK`], when its thread is unparked, and again at once if it returns true.
pub struct Ticker {
    is_stopping: Arc<AtomicBool>,
    pub thread: Thread,
    handle: Option<JoinHandle<()>>,
}

impl Ticker {
    pub fn start(name: &str, mut task: impl FnMut() -> bool + Send + 'static) -> io::Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false));
        let is_stopped = is_stopping.clone();
        let handle = thread::Builder::new().name(name.into()).spawn(move || {
            while !is_stopped.load(Relaxed) {
                if !task() {
                    thread::park_timeout(TICK);
                }
            }
        })?;
        Ok(Self { is_stopping, thread: handle.thread().clone(), handle: Some(handle) })
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        self.thread.unpark();
        // This fails only if the task panicked, which has been reported.
        let _ = self.handle.take().map(JoinHandle::join);
    }
}
