//! What the engine takes from the machine that it runs on: the wall clock, and threads that may block.
//!
//! A [`Simulation`] stands in for these, and for the store and functions. Everything then runs as tasks of one thread,
//! in an order that the simulation decides.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use outbound::function::{NotReached, Response};
use parking_lot::{Condvar, MutexGuard};
use shard::Timestamp;
use store::Store;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::clock::Clock;

/// Something that a simulation makes the engine wait for.
pub type Simulated<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The world of [`Engine::simulate`](crate::Engine::simulate).
pub trait Simulation: Send + Sync {
    fn store(&self) -> Arc<dyn Store>;

    fn shard_limits(&self) -> shard::Limits;

    fn wall(&self) -> Timestamp;

    /// The time that passes where a thread would block. The process may also end there.
    fn pause(&self) -> Simulated<()>;

    fn invoke(&self, function_name: &str, event: Bytes) -> Simulated<Result<Response, NotReached>>;
}

/// The default is the real one.
#[derive(Clone, Default)]
pub(crate) struct Machine {
    pub simulation: Option<Arc<dyn Simulation>>,
}

impl Machine {
    pub fn wall(&self) -> Timestamp {
        self.simulation.as_ref().map_or_else(Clock::wall, |simulation| simulation.wall())
    }

    pub fn shard_limits(&self) -> shard::Limits {
        self.simulation.as_ref().map(|simulation| simulation.shard_limits()).unwrap_or_default()
    }

    /// Marks a place in blocking work where other threads may get ahead. On a real machine it is ready at once.
    pub fn pause(&self) -> OptionFuture<Simulated<()>> {
        self.simulation.as_ref().map(|simulation| simulation.pause()).into()
    }

    /// Runs work that blocks, and that awaits nothing but [`pause`](Self::pause).
    pub fn spawn_blocking<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        if self.simulation.is_none() {
            return tokio::task::spawn_blocking(|| run_through(work));
        }
        let machine = self.clone();
        tokio::spawn(async move {
            machine.pause().await;
            let outcome = work.await;
            machine.pause().await;
            outcome
        })
    }

    /// The same for work that goes on for long. It may also await a [`Bell`].
    pub fn spawn_thread(&self, name: String, work: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        match self.simulation {
            None => drop(std::thread::Builder::new().name(name).spawn(|| run_through(work))?),
            Some(_) => drop(self.spawn_blocking(work)),
        }
        Ok(())
    }

    pub fn bell(&self) -> Bell {
        if self.simulation.is_none() { Bell::Thread(Condvar::new()) } else { Bell::Task(Notify::new()) }
    }
}

fn run_through<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("blocking work awaits only its machine")
}

/// Wakes the one piece of blocking work that waits for a change under a lock.
pub(crate) enum Bell {
    Thread(Condvar),
    Task(Notify),
}

impl Bell {
    pub fn ring(&self) {
        match self {
            Self::Thread(condition) => _ = condition.notify_one(),
            Self::Task(notify) => notify.notify_one(),
        }
    }

    /// Lets go of the lock, and ends after a ring, after `limit`, or for no reason. A thread blocks in this call itself.
    pub fn wait<'a, T>(
        &'a self,
        mut lock: MutexGuard<T>,
        limit: Option<Duration>,
    ) -> impl Future<Output = ()> + Send + use<'a, T> {
        match (self, limit) {
            (Self::Thread(condition), Some(limit)) => _ = condition.wait_for(&mut lock, limit),
            (Self::Thread(condition), None) => condition.wait(&mut lock),
            (Self::Task(_), _) => {}
        }
        async move {
            match (self, limit) {
                (Self::Thread(_), _) => {}
                (Self::Task(notify), Some(limit)) => _ = tokio::time::timeout(limit, notify.notified()).await,
                (Self::Task(notify), None) => notify.notified().await,
            }
        }
    }
}
