//! One lane of tasks: all on disk, with the earliest in memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::batch::{Batch, For, Output, Read, Records};
use crate::command::Reply;
use crate::ids::RequestId;
use crate::record::{self, Corrupt, Kind};
use crate::task::{Lane, LaneSize, Task, TaskKey};
use crate::time::Timestamp;

/// Tasks that one lane keeps in memory.
const HEAD_TASKS_MAX: usize = 2048;
/// Bytes that one lane keeps in memory, or reads for one page.
const PAGE_BYTES_MAX: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct LaneRecord {
    pub lane: Lane,
    /// A lane that empties gets a new id when it is next used, and so never reads over its old tombstones.
    pub id: u64,
    pub size: LaneSize,
    /// No task is below it.
    pub floor: TaskKey,
}

pub(crate) struct Browse {
    pub request: RequestId,
    pub selection: Selection,
    pub take: bool,
}

pub(crate) enum Selection {
    Page { range: Range<TaskKey>, max: usize },
    Keys(Vec<TaskKey>),
}

struct Loading {
    /// `None` refills the head.
    browse: Option<Browse>,
    max_records: usize,
    max_bytes: usize,
    /// The answer may still hold these.
    finished_since: BTreeSet<TaskKey>,
}

pub(crate) struct Timeline {
    record: LaneRecord,
    changed: bool,
    /// Every task below the horizon is here or in `taken`. During a load, so is every task added since it began.
    head: BTreeMap<TaskKey, Bytes>,
    head_bytes: usize,
    horizon: TaskKey,
    taken: BTreeMap<TaskKey, Bytes>,
    loading: Option<Loading>,
    browses: VecDeque<Browse>,
    announced: bool,
}

impl Timeline {
    pub fn new(lane: Lane, id: u64) -> Self {
        Self::open(LaneRecord { lane, id, size: LaneSize::default(), floor: TaskKey::MAX })
    }

    pub fn open(record: LaneRecord) -> Self {
        Self {
            horizon: record.floor,
            record,
            changed: false,
            head: BTreeMap::new(),
            head_bytes: 0,
            taken: BTreeMap::new(),
            loading: None,
            browses: VecDeque::new(),
            announced: false,
        }
    }

    pub fn id(&self) -> u64 {
        self.record.id
    }

    pub fn size(&self) -> LaneSize {
        self.record.size
    }

    /// An announced lane stays until its runner has come back for more, or it could be given a second one.
    /// An unused lane is deleted, so its count alone is not trusted: no task may be in memory, or unread on disk.
    pub fn is_unused(&self) -> bool {
        self.record.size.tasks == 0 && self.floor() == TaskKey::MAX && self.loading.is_none() && !self.announced
    }

    fn is_log(&self) -> bool {
        matches!(self.record.lane, Lane::Log(_) | Lane::Failures(_))
    }

    pub fn add(&mut self, key: TaskKey, payload: Bytes, batch: &mut Batch) {
        self.record.size.tasks += 1;
        self.record.size.bytes += payload.len() as u64;
        self.changed = true;
        batch.writes.insert(record::task_key(self.id(), key), Some(payload.clone()));
        self.keep(key, payload);
    }

    fn keep(&mut self, key: TaskKey, payload: Bytes) {
        if key < self.horizon || self.loading.is_some() {
            self.head_bytes += payload.len();
            self.head_bytes -= self.head.insert(key, payload).map_or(0, |same| same.len());
        }
    }

    fn unkeep(&mut self, key: TaskKey) -> Option<Bytes> {
        self.head.remove(&key).inspect(|payload| self.head_bytes -= payload.len())
    }

    fn first(&self) -> Option<TaskKey> {
        self.head.keys().next().copied().filter(|key| *key < self.horizon && !self.is_log())
    }

    pub fn take(&mut self, now: Timestamp, max: usize) -> Vec<Task> {
        let (mut tasks, mut bytes) = (Vec::new(), 0);
        while tasks.len() < max
            && bytes < PAGE_BYTES_MAX
            && let Some(key) = self.first().filter(|key| key.due <= now)
            && let Some(payload) = self.unkeep(key)
        {
            bytes += payload.len();
            self.taken.insert(key, payload.clone());
            tasks.push(Task { key, payload });
        }
        self.announced &= !tasks.is_empty();
        tasks
    }

    pub fn is_taken(&self, key: TaskKey) -> bool {
        self.taken.contains_key(&key)
    }

    pub fn finish(&mut self, key: TaskKey, batch: &mut Batch) {
        let Some(payload) = self.taken.remove(&key) else { return };
        let size = &mut self.record.size;
        (size.tasks, size.bytes) = (size.tasks.saturating_sub(1), size.bytes.saturating_sub(payload.len() as u64));
        self.changed = true;
        batch.delete(record::task_key(self.id(), key));
        if let Some(loading) = &mut self.loading {
            loading.finished_since.insert(key);
        }
    }

    pub fn release(&mut self, key: TaskKey) {
        if let Some(payload) = self.taken.remove(&key) {
            self.keep(key, payload);
        }
    }

    pub fn browse(&mut self, browse: Browse) {
        self.browses.push_back(browse);
    }

    /// Answers whoever is waiting, and returns the keys to delete.
    pub fn discard(self, batch: &mut Batch) -> Range<crate::Key> {
        let keys = self.keys(self.floor()..TaskKey::MAX);
        batch.delete(Kind::Lane.key(self.id()));
        for browse in self.loading.and_then(|loading| loading.browse).into_iter().chain(self.browses) {
            batch.reply(browse.request, Reply::Tasks { tasks: Vec::new(), next: None });
        }
        keys
    }

    fn floor(&self) -> TaskKey {
        [&self.head, &self.taken].iter().filter_map(|tasks| tasks.keys().next().copied()).fold(self.horizon, Ord::min)
    }

    fn keys(&self, range: Range<TaskKey>) -> Range<crate::Key> {
        record::task_key(self.id(), range.start.min(range.end))..record::task_key(self.id(), range.end)
    }

    /// Ends a batch: keeps at most `head_bytes` in memory, and returns when to be called again.
    pub fn flush(&mut self, now: Timestamp, head_bytes: usize, batch: &mut Batch) -> Option<Timestamp> {
        if self.loading.is_none() {
            let head_bytes = head_bytes.min(PAGE_BYTES_MAX);
            self.trim(head_bytes);
            self.start_load(head_bytes, batch);
        }
        if std::mem::take(&mut self.changed) {
            self.record.floor = self.floor();
            batch.put(Kind::Lane.key(self.id()), &self.record);
        }
        let due = self.first().filter(|_| !self.announced)?.due;
        if due > now || self.record.lane == Lane::Delays {
            return Some(due);
        }
        self.announced = true;
        batch.outputs.push(Output::Due(self.record.lane.clone()));
        None
    }

    fn trim(&mut self, head_bytes: usize) {
        while let Some(&last) = self.head.keys().next_back() {
            let over = self.head.len() > HEAD_TASKS_MAX || (self.head_bytes > head_bytes && self.head.len() > 1);
            if !(over || last >= self.horizon || self.is_log()) {
                break;
            }
            self.unkeep(last);
            self.horizon = self.horizon.min(last);
        }
    }

    fn start_load(&mut self, head_bytes: usize, batch: &mut Batch) {
        // A starved lane goes first, or steady browsing would stop it. A log is read only to see that it is empty.
        let wants_head = !self.is_log() || self.record.size.tasks == 0;
        let is_starved = self.head.is_empty() && self.horizon < TaskKey::MAX && wants_head;
        let browse = if is_starved { None } else { self.browses.pop_front() };
        let scan = |range, max_records: usize, max_bytes: usize| {
            let (max_records, max_bytes) = (max_records.max(1), max_bytes.max(1));
            (Read::Scan { range: self.keys(range), max_records, max_bytes }, max_records, max_bytes)
        };
        let (read, max_records, max_bytes) = match browse.as_ref().map(|browse| &browse.selection) {
            Some(Selection::Page { range, max }) => {
                scan(range.start.max(self.floor())..range.end, *max, PAGE_BYTES_MAX)
            }
            Some(Selection::Keys(keys)) => {
                (Read::Get(keys.iter().map(|key| record::task_key(self.id(), *key)).collect()), usize::MAX, usize::MAX)
            }
            None if is_starved => scan(self.horizon..TaskKey::MAX, HEAD_TASKS_MAX / 2, head_bytes / 2),
            None => return,
        };
        batch.load(For::Lane { lane: self.record.lane.clone(), id: self.id() }, vec![read]);
        self.loading = Some(Loading { browse, max_records, max_bytes, finished_since: BTreeSet::new() });
    }

    pub fn loaded(&mut self, records: Records, batch: &mut Batch) -> Result<(), Corrupt> {
        let loading = self.loading.as_ref().expect("a load was asked for");
        let bytes: usize = records.iter().map(|(_, payload)| payload.len()).sum();
        let is_full = records.len() >= loading.max_records || bytes >= loading.max_bytes;
        let mut tasks = Vec::with_capacity(records.len());
        for (key, payload) in records {
            tasks.push(Task { key: record::task_key_of(&key)?, payload });
        }
        let next = tasks.last().filter(|_| is_full).map(|task| task.key.next());
        let first = tasks.first().map(|task| task.key);
        tasks.retain(|task| !loading.finished_since.contains(&task.key));

        let Some(browse) = self.loading.take().and_then(|loading| loading.browse) else {
            self.horizon = next.unwrap_or(TaskKey::MAX);
            tasks.retain(|task| !self.is_taken(task.key));
            tasks.into_iter().for_each(|task| self.keep(task.key, task.payload));
            // Only damage leaves the count lower.
            self.record.size.tasks = self.record.size.tasks.max(self.head.len() as u64);
            return Ok(());
        };
        if let Selection::Page { range, .. } = browse.selection
            && self.is_log()
            && range.start <= self.horizon
        {
            // Nothing is left below this, so the next reader starts past the tombstones.
            self.horizon = self.horizon.max(first.unwrap_or(range.end));
        }
        if browse.take {
            tasks.retain(|task| self.taken.insert(task.key, task.payload.clone()).is_none());
            tasks.iter().for_each(|task| drop(self.unkeep(task.key)));
        }
        batch.reply(browse.request, Reply::Tasks { tasks, next });
        Ok(())
    }
}
