//! Work between commits: syncing the commit mark, and giving back the disk and memory that fjall would keep.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fjall::AbstractTree;

use super::tree::Tree;

pub const TICK: Duration = Duration::from_secs(1);
const FLUSH_POLL: Duration = Duration::from_millis(5);

/// Tables and blob files below this size are not worth compacting.
const RECLAIM_BYTES_MIN: u64 = 8 << 20;
/// A compaction copies every key, so it is soon due only once there was a delete for this many of them.
const KEYS_PER_DELETE_MAX: u64 = 4;
/// After many deletes, the pause between compactions as a multiple of the last one's duration.
const SHORT_PAUSE_FACTOR: u32 = 10;
/// The same after few deletes, which may still have been of large values.
const LONG_PAUSE_FACTOR: u32 = 500;
/// An idle store flushes once this much was written, which frees its memtables.
const IDLE_FLUSH_BYTES_MIN: u64 = 1 << 20;

/// A thread that runs a task every [`TICK`] until it is dropped.
pub struct Ticker {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Ticker {
    pub fn start(name: &str, mut task: impl FnMut() + Send + 'static) -> Self {
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                task();
            }
        };
        let thread = thread::Builder::new().name(name.into()).spawn(run).expect("the system can start a thread");
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // Both fail only if the task panicked, which has been reported.
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub struct Upkeep {
    tree: Arc<Tree>,
    marked_commit: u64,
    /// Since the last compaction.
    deletes: u64,
    compacted_at: Instant,
    compaction_took: Duration,
}

impl Upkeep {
    pub fn new(tree: Arc<Tree>) -> Self {
        // An earlier run may have stopped between a drain and its compaction.
        let deletes = 1;
        Self { tree, marked_commit: 0, deletes, compacted_at: Instant::now(), compaction_took: TICK / 10 }
    }

    pub fn tick(&mut self) {
        if let Err(error) = self.work() {
            tracing::error!("{}", self.tree.explain(error));
        }
    }

    fn work(&mut self) -> fjall::Result<()> {
        let commit = self.tree.last_commit();
        let idle = commit == self.marked_commit;
        if !idle {
            self.tree.folder.sync_mark()?;
            self.marked_commit = commit;
        }
        self.deletes += self.tree.take_deletes();
        if self.compaction_is_due() {
            self.compact()?;
        } else if idle && self.tree.memtable_bytes() >= IDLE_FLUSH_BYTES_MIN {
            self.flush()?;
            self.flush()?;
        }
        Ok(())
    }

    fn compaction_is_due(&self) -> bool {
        let keyspace = &self.tree.keyspace;
        let many = self.deletes * KEYS_PER_DELETE_MAX >= keyspace.approximate_len() as u64;
        let pause = self.compaction_took * if many { SHORT_PAUSE_FACTOR } else { LONG_PAUSE_FACTOR };
        self.deletes > 0 && self.compacted_at.elapsed() >= pause && keyspace.disk_space() >= RECLAIM_BYTES_MIN
    }

    fn compact(&mut self) -> fjall::Result<()> {
        self.deletes = 0;
        self.flush()?;
        let started = Instant::now();
        // The first pass finds which blobs are deleted, and the second drops or rewrites their files.
        self.tree.keyspace.major_compact()?;
        if self.tree.keyspace.fragmented_blob_bytes() > 0 {
            self.tree.keyspace.major_compact()?;
        }
        self.compaction_took = started.elapsed();
        self.compacted_at = Instant::now();
        self.flush()
    }

    /// Writes the memtable out, and frees whatever earlier flushes and compactions replaced.
    fn flush(&self) -> fjall::Result<()> {
        let sealed = self.tree.rotate()?;
        while self.tree.keyspace.tree.get_highest_persisted_seqno() < sealed {
            self.tree.check()?;
            thread::sleep(FLUSH_POLL);
        }
        Ok(())
    }
}
