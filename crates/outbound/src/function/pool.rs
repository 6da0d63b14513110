//! The warm processes of one function: started on demand up to its concurrency, reused, and retired when idle.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::process::{Process, StartError};
use super::{Context, NotReached, ProcessSettings, Response, WhenBusy};
use crate::failure::{ErrorCode, Failure};

/// Processes that load at once (ours). In a burst, more would only starve each other past their time limit.
const LOADING_MAX: usize = 16;
/// Calls at once, for a function that sets no limit (ours: it suits one machine).
const CONCURRENCY_DEFAULT: u16 = 32;

/// A limit on calls at once. Its clones share it.
#[derive(Clone, Debug)]
pub struct Concurrency {
    limit: u16,
    slots: Arc<Semaphore>,
}

impl Concurrency {
    /// With 0 every call is throttled.
    pub fn new(limit: u16) -> Self {
        Self { limit, slots: Arc::new(Semaphore::new(limit.into())) }
    }
}

impl Default for Concurrency {
    fn default() -> Self {
        Self::new(CONCURRENCY_DEFAULT)
    }
}

pub(super) struct Pool {
    settings: ProcessSettings,
    loading: Semaphore,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Longest idle first. Events go to the other end, so that a surplus grows old and is retired.
    processes: VecDeque<(Instant, Process)>,
    has_retirer: bool,
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

impl Pool {
    pub(super) fn new(settings: ProcessSettings) -> Self {
        Self { settings, loading: Semaphore::new(LOADING_MAX), idle: Mutex::default() }
    }

    pub(super) async fn invoke(self: &Arc<Self>, event: Bytes, context: Context) -> Result<Response, NotReached> {
        let Concurrency { limit, slots } = self.settings.concurrency.clone();
        let slot = match context.when_busy {
            WhenBusy::Wait if limit > 0 => slots.acquire_owned().await.ok(),
            _ => slots.try_acquire_owned().ok(),
        };
        let slot =
            slot.ok_or_else(|| NotReached::Throttled(Failure::transient(ErrorCode::Throttling, "Rate Exceeded.")))?;
        // A task of its own, so that a caller who leaves does not kill a handler halfway.
        let pool = Arc::clone(self);
        let call = tokio::spawn(async move {
            let _slot = slot;
            pool.call(&event, &context).await
        });
        call.await.unwrap_or_else(|error| Err(self.unavailable(error)))
    }

    async fn call(self: &Arc<Self>, event: &Bytes, context: &Context) -> Result<Response, NotReached> {
        let process = match self.hand_to_warm(event, context).await {
            Some(process) => process,
            None => match self.hand_to_new(event, context).await? {
                Ok(process) => process,
                Err(load_error) => return Ok(load_error),
            },
        };
        let (response, survivor) = process.finish(context, &self.settings).await;
        if let Some(process) = survivor {
            self.rest(process);
        }
        Ok(response)
    }

    /// A warm process that never takes the event is dropped, and the event is none the worse.
    async fn hand_to_warm(&self, event: &Bytes, context: &Context) -> Option<Process> {
        loop {
            let (_, mut process) = self.idle.lock().processes.pop_back()?;
            if process.is_fit(&self.settings) && process.hand_over(event, context, &self.settings).await.is_ok() {
                return Some(process);
            }
        }
    }

    /// The inner error is the function's own failure to load.
    async fn hand_to_new(&self, event: &Bytes, context: &Context) -> Result<Result<Process, Response>, NotReached> {
        let _loading = self.loading.acquire().await;
        // One may have come free during the wait.
        if let Some(process) = self.hand_to_warm(event, context).await {
            return Ok(Ok(process));
        }
        match Process::start(&self.settings).await {
            Ok(mut process) => Ok(process.hand_over(event, context, &self.settings).await.map(|()| process)),
            Err(StartError::Entrypoint(cause)) => {
                Ok(Err(Response::platform_error("Runtime.InvalidEntrypoint", context, &cause)))
            }
            Err(StartError::System(error)) => Err(self.unavailable(error)),
        }
    }

    fn unavailable(&self, cause: impl fmt::Display) -> NotReached {
        let message = format!("Cannot run function {}: {cause}", self.settings.name);
        NotReached::Unavailable(Failure::transient(ErrorCode::InternalError, message))
    }

    fn rest(self: &Arc<Self>, process: Process) {
        let mut idle = self.idle.lock();
        idle.processes.push_back((Instant::now(), process));
        if !std::mem::replace(&mut idle.has_retirer, true) {
            tokio::spawn(retire_while_any_idle(Arc::downgrade(self)));
        }
    }

    /// Ends the processes that have idled too long, and tells when the next will have.
    fn retire(&self) -> Option<Duration> {
        let limit = self.settings.idle_timeout;
        let mut idle = self.idle.lock();
        idle.processes.retain(|(since, _)| since.elapsed() < limit);
        idle.has_retirer = !idle.processes.is_empty();
        idle.processes.front().map(|(since, _)| limit.saturating_sub(since.elapsed()))
    }
}

async fn retire_while_any_idle(pool: Weak<Pool>) {
    while let Some(wait) = pool.upgrade().and_then(|pool| pool.retire()) {
        tokio::time::sleep(wait).await;
    }
}
