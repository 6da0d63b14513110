//! Routes commands to queues and lanes, keeps their timers, and ends each batch.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::batch::{Batch, For, Purpose, Records};
use crate::cache::Cache;
use crate::command::{Command, QueueSettings, Refusal, Reply, Sent};
use crate::garbage::Garbage;
use crate::ids::{QueueId, RequestId, ShardId};
use crate::limits::Limits;
use crate::message::NewMessage;
use crate::queue::{Context, Delayed, Inspection, Queue};
use crate::record::{self, Corrupt, Kind};
use crate::task::{Lane, LaneSize, TaskKey};
use crate::time::Timestamp;
use crate::timeline::{Browse, Selection, Timeline};
use crate::trail::{Change, Recorder};

/// Delayed messages that join their queues in one commit.
const DELAYS_PER_BATCH: usize = 1024;

/// A queue or a lane, with the times at which they asked to be looked at.
struct Parts<K, V> {
    all: BTreeMap<K, (V, Option<Timestamp>)>,
    timers: BTreeSet<(Timestamp, K)>,
    /// Those to flush when this batch ends.
    touched: BTreeSet<K>,
}

impl<K: Ord + Clone, V> Parts<K, V> {
    fn new() -> Self {
        Self { all: BTreeMap::new(), timers: BTreeSet::new(), touched: BTreeSet::new() }
    }

    fn insert(&mut self, key: K, part: V) {
        self.touched.insert(key.clone());
        self.all.insert(key, (part, None));
    }

    fn touch(&mut self, key: &K) -> Option<&mut V> {
        let (part, _) = self.all.get_mut(key)?;
        if !self.touched.contains(key) {
            self.touched.insert(key.clone());
        }
        Some(part)
    }

    fn remove(&mut self, key: &K) -> Option<V> {
        self.set_timer(key, None);
        self.touched.remove(key);
        self.all.remove(key).map(|(part, _)| part)
    }

    fn set_timer(&mut self, key: &K, due: Option<Timestamp>) {
        if let Some((_, timer)) = self.all.get_mut(key).filter(|(_, timer)| *timer != due) {
            std::mem::replace(timer, due).map(|old| self.timers.remove(&(old, key.clone())));
            self.timers.extend(due.map(|due| (due, key.clone())));
        }
    }

    fn touch_due(&mut self, now: Timestamp) {
        self.touched.extend(self.timers.iter().take_while(|(due, _)| *due <= now).map(|(_, key)| key.clone()));
    }

    fn pop_touched(&mut self) -> Option<(K, &mut V)> {
        let key = self.touched.pop_first()?;
        let (part, _) = self.all.get_mut(&key).expect("what is removed is no longer touched");
        Some((key, part))
    }

    fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due, _)| *due)
    }
}

/// Part of every commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct ShardRecord {
    pub next_id: u64,
    pub latest: Timestamp,
    pub retention_resumes: Timestamp,
}

/// The driver's loop:
///
/// 1. Pass in commands with [`handle`](Self::handle) and finished loads with [`loaded`](Self::loaded), at any time.
/// 2. After any of those, or at the [`deadline`](Self::deadline), take the batch with [`flush`](Self::flush).
/// 3. Commit its writes, and only then release its outputs and start its loads. Commit one batch at a time.
///
/// After an error, or a commit that may not have landed, drop the shard and [`open`](Self::open) it again.
pub struct Shard {
    limits: Limits,
    pub(crate) cx: Context,
    queues: Parts<QueueId, Queue>,
    /// Queues that hold messages, and so share the memory budget.
    busy: BTreeSet<QueueId>,
    lanes: Parts<Lane, Timeline>,
    pub(crate) notes: BTreeMap<String, Bytes>,
    pub(crate) high_water: BTreeMap<ShardId, u64>,
    pub(crate) garbage: Garbage,
    /// Numbers tasks and lanes.
    pub(crate) next_id: u64,
    pub(crate) stored_time: Option<Timestamp>,
}

impl Shard {
    pub(crate) fn new(id: ShardId, limits: Limits, now: Timestamp) -> Self {
        let cx = Context {
            shard: id,
            now,
            retention_resumes: Timestamp::MIN,
            window: limits.window_among(0),
            read_ahead_bytes: limits.read_ahead_among(0),
            in_flight_max: limits.in_flight,
            deduplication_ids: 0,
            batch: Batch::default(),
            cache: Cache::default(),
            trail: Recorder::default(),
            moves: Vec::new(),
            extraction: None,
        };
        let (busy, notes, high_water, garbage) = Default::default();
        let (queues, lanes) = (Parts::new(), Parts::new());
        Self { limits, cx, queues, busy, lanes, notes, high_water, garbage, next_id: 0, stored_time: None }
    }

    /// The time of the last commit before the shard was opened. The clock must not run below it.
    pub fn stored_time(&self) -> Option<Timestamp> {
        self.stored_time
    }

    /// No message expires before `until`, so that a wrong clock does not erase a backlog. It is stored with the time.
    pub fn pause_retention(&mut self, until: Timestamp) {
        self.cx.retention_resumes = self.cx.retention_resumes.max(until);
    }

    pub fn retention_resumes(&self) -> Timestamp {
        self.cx.retention_resumes
    }

    pub fn queues(&self) -> impl Iterator<Item = (QueueId, QueueSettings)> {
        self.queues.all.iter().map(|(id, (queue, _))| (*id, queue.settings()))
    }

    /// Those that hold a message, delayed or not.
    pub fn occupied_queues(&self) -> impl Iterator<Item = QueueId> {
        self.queues.all.iter().filter(|(_, (queue, _))| queue.is_occupied()).map(|(id, _)| *id)
    }

    /// When to call [`flush`](Self::flush) even if nothing else happens.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.queues.next_timer().into_iter().chain(self.lanes.next_timer()).min()
    }

    /// The reply comes in this batch or a later one.
    pub fn handle(&mut self, now: Timestamp, request: RequestId, command: Command) {
        self.cx.now = self.cx.now.max(now);
        match self.run(request, command) {
            Ok(None) => {}
            Ok(Some(reply)) => self.cx.batch.reply(request, reply),
            Err(refusal) => self.cx.batch.reply(request, Reply::Refused(refusal)),
        }
    }

    /// Withdraws a receive. Returns false if it has been answered already; otherwise it never will be.
    pub fn cancel(&mut self, queue: QueueId, request: RequestId) -> bool {
        self.queues.all.get_mut(&queue).is_some_and(|(queue, _)| queue.cancel(request))
    }

    fn run(&mut self, request: RequestId, command: Command) -> Result<Option<Reply>, Refusal> {
        let now = self.cx.now;
        Ok(Some(match command {
            Command::Configure(id, settings) => {
                match self.queues.touch(&id) {
                    Some(queue) => queue.configure(settings),
                    None => self.add_queue(id, Queue::new(id, settings)),
                }
                Reply::Done
            }
            Command::DeleteQueue(id) => {
                let keys = self.queues.remove(&id).ok_or(Refusal::NoSuchQueue)?.delete(&mut self.cx);
                self.busy.remove(&id);
                self.discard(keys)
            }
            Command::Purge { queue, spacing } => {
                let keys = self.queues.touch(&queue).ok_or(Refusal::NoSuchQueue)?.purge(spacing, &mut self.cx)?;
                self.discard(keys)
            }
            Command::Depth(id) => return Ok(self.current(id)?.inspect(request, Inspection::Depth, now)),
            Command::Peek(id, peek) => return Ok(self.current(id)?.inspect(request, Inspection::Peek(peek), now)),
            Command::Extract { queue, positions, step } => {
                return Ok(self.current(queue)?.inspect(request, Inspection::Extract(positions, step), now));
            }
            Command::Send(id, _) if self.has_too_many_ids_for(id) => return Err(Refusal::TooManyIds),
            Command::Send(id, messages) => {
                self.admit(id)?;
                let sent = messages.into_iter().map(|message| self.send(id, message));
                Reply::Sent(sent.collect::<Option<_>>().ok_or(Refusal::NoSuchQueue)?)
            }
            Command::Receive(id, receive) => {
                self.current(id)?.receive(request, receive);
                return Ok(None);
            }
            Command::Delete(id, receipts) => {
                let queue = self.current(id)?;
                let results: Vec<_> = receipts.iter().map(|receipt| queue.delete_message(*receipt)).collect();
                for (receipt, _) in receipts.iter().zip(&results).filter(|(_, result)| result.is_ok()) {
                    self.cx.trail.mark_position(id, receipt.seq, Change::Deleted);
                }
                Reply::Settled(results)
            }
            Command::ChangeVisibility(id, changes) => {
                let queue = self.current(id)?;
                let change = |(receipt, timeout)| queue.change_visibility(receipt, now + timeout);
                Reply::Settled(changes.into_iter().map(change).collect())
            }
            Command::UndoReceives(id, receipts, visible_at) => {
                let queue = self.current(id)?;
                receipts.into_iter().for_each(|receipt| queue.undo_receive(receipt, visible_at, now));
                Reply::Done
            }
            Command::Transfer(steps) => Reply::Transferred(steps.into_iter().map(|step| self.transfer(step)).collect()),
            Command::Accept { from, tasks } => {
                self.accept(from, tasks).map_err(|_| Refusal::Corrupt)?;
                Reply::Done
            }
            Command::Take { lane, max } => {
                let tasks = self.lanes.touch(&lane).map(|timeline| timeline.take(now, max));
                Reply::Tasks { tasks: tasks.unwrap_or_default(), next: None }
            }
            Command::Browse { lane, range, max, take } => {
                return Ok(self.browse(&lane, Browse { request, selection: Selection::Page { range, max }, take }));
            }
            Command::TakeKeys { lane, keys } => {
                return Ok(self.browse(&lane, Browse { request, selection: Selection::Keys(keys), take: true }));
            }
            Command::MeasureLane(lane) => Reply::LaneSize(self.lane_size(&lane)),
            Command::DropLane(lane) => self.drop_lane(&lane),
            Command::Notes(prefix) => {
                let notes = self.notes.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
                Reply::Notes(notes.map(|(name, value)| (name.clone(), value.clone())).collect())
            }
        }))
    }

    /// Each id must be kept for its whole interval, so only the rate of sends can bound them.
    fn has_too_many_ids_for(&self, id: QueueId) -> bool {
        self.cx.deduplication_ids >= self.limits.deduplication_ids
            && self.queues.all.get(&id).is_some_and(|(queue, _)| queue.settings().fifo)
    }

    pub fn loaded(&mut self, now: Timestamp, purpose: Purpose, answers: Vec<Records>) -> Result<(), Corrupt> {
        self.cx.now = self.cx.now.max(now);
        let only = |answers: Vec<Records>| answers.into_iter().next().expect("each read has an answer");
        match purpose.0 {
            For::Queue { id, purges, page } => match self.queue(id) {
                Some((queue, cx)) if queue.purges() == purges => {
                    queue.loaded(page, answers, cx)?;
                    if let Some(extraction) = cx.extraction.take() {
                        self.extract(id, extraction);
                    }
                }
                _ => {}
            },
            For::Lane { lane, id } => match self.lane(&lane) {
                Some((timeline, cx)) if timeline.id() == id => timeline.loaded(only(answers), &mut cx.batch)?,
                _ => {}
            },
            For::Garbage => self.garbage.loaded(only(answers), &mut self.cx.batch),
        }
        Ok(())
    }

    /// Fires what is due, serves receivers, and ends the batch.
    pub fn flush(&mut self, now: Timestamp) -> Result<Batch, Corrupt> {
        self.cx.now = self.cx.now.max(now);
        self.lanes.touch_due(self.cx.now);
        self.queues.touch_due(self.cx.now);
        self.end_delays()?;
        self.flush_queues();
        self.end_trail();
        self.flush_lanes();
        self.garbage.flush(&mut self.cx.batch);
        // Only now, or a body could be dropped between its load and the receive that waits for it.
        self.cx.cache.shrink_to(self.limits.cache_bytes);
        if !self.cx.batch.writes.is_empty() {
            let (next_id, latest, retention_resumes) = (self.next_id, self.cx.now, self.cx.retention_resumes);
            self.cx.batch.put(Kind::Shard.key(0), &ShardRecord { next_id, latest, retention_resumes });
        }
        Ok(std::mem::take(&mut self.cx.batch))
    }

    fn end_delays(&mut self) -> Result<(), Corrupt> {
        if !self.lanes.touched.contains(&Lane::Delays) {
            return Ok(());
        }
        let timeline = self.lanes.touch(&Lane::Delays).expect("what is touched exists");
        for task in timeline.take(self.cx.now, DELAYS_PER_BATCH) {
            timeline.finish(task.key, &mut self.cx.batch);
            let delayed: Delayed = record::decode(&task.payload)?;
            if let Some(queue) = self.queues.touch(&delayed.queue) {
                queue.end_delay(delayed, &mut self.cx);
            }
        }
        Ok(())
    }

    fn flush_queues(&mut self) {
        while let Some((id, queue)) = self.queues.pop_touched() {
            let due = queue.flush(&mut self.cx);
            _ = if queue.is_empty() { self.busy.remove(&id) } else { self.busy.insert(id) };
            self.queues.set_timer(&id, due);
            for (shard, effect) in std::mem::take(&mut self.cx.moves) {
                self.route(shard, effect);
            }
        }
        self.cx.window = self.limits.window_among(self.busy.len());
        self.cx.read_ahead_bytes = self.limits.read_ahead_among(self.busy.len());
    }

    fn end_trail(&mut self) {
        let (trail, failures) = self.cx.trail.finish(self.cx.now);
        self.cx.batch.trail = trail;
        if !failures.is_empty() {
            self.make_room_for_failures();
        }
        for (due, id, payload) in failures {
            let lane = Lane::failures(self.cx.now).next().expect("the present period has a lane");
            self.schedule(lane, due, id, payload);
        }
    }

    /// Nobody can purge these, so they must not fill the disk. A lane goes only with all older ones, which may hold
    /// what its records replaced.
    fn make_room_for_failures(&mut self) {
        let mut bytes = 0;
        for lane in Lane::failures(self.cx.now) {
            bytes += self.lane_size(&lane).bytes;
            if bytes > self.limits.failure_bytes {
                self.drop_lane(&lane);
            }
        }
    }

    fn lane_size(&self, lane: &Lane) -> LaneSize {
        self.lanes.all.get(lane).map(|(timeline, _)| timeline.size()).unwrap_or_default()
    }

    fn drop_lane(&mut self, lane: &Lane) -> Reply {
        let keys = self.lanes.remove(lane).map(|timeline| timeline.discard(&mut self.cx.batch));
        self.discard(keys)
    }

    fn flush_lanes(&mut self) {
        let head_bytes = self.limits.lane_bytes / self.lanes.all.len().max(1);
        while let Some((lane, timeline)) = self.lanes.pop_touched() {
            let end = lane.end().map(|end| end.max(self.cx.retention_resumes));
            if end.is_some_and(|end| end <= self.cx.now) {
                self.drop_lane(&lane);
            } else if timeline.is_unused() {
                self.lanes.remove(&lane).expect("it was just seen").discard(&mut self.cx.batch);
            } else {
                let due = timeline.flush(self.cx.now, head_bytes, &mut self.cx.batch);
                self.lanes.set_timer(&lane, due.or(end));
            }
        }
    }

    fn discard(&mut self, keys: impl IntoIterator<Item = std::ops::Range<crate::Key>>) -> Reply {
        keys.into_iter().for_each(|range| self.garbage.add(range, &mut self.cx.batch));
        Reply::Done
    }

    pub(crate) fn add_queue(&mut self, id: QueueId, queue: Queue) {
        self.queues.insert(id, queue);
    }

    pub(crate) fn add_lane(&mut self, lane: Lane, timeline: Timeline) {
        self.lanes.insert(lane, timeline);
    }

    /// Whether the queue takes a new message.
    pub(crate) fn admit(&self, id: QueueId) -> Result<(), Refusal> {
        let (queue, _) = self.queues.all.get(&id).ok_or(Refusal::NoSuchQueue)?;
        if queue.is_closed() { Err(Refusal::Closing) } else { Ok(()) }
    }

    pub(crate) fn queue(&mut self, id: QueueId) -> Option<(&mut Queue, &mut Context)> {
        Some((self.queues.touch(&id)?, &mut self.cx))
    }

    /// The queue, with the timeouts that have passed ended.
    fn current(&mut self, id: QueueId) -> Result<&mut Queue, Refusal> {
        let queue = self.queues.touch(&id).ok_or(Refusal::NoSuchQueue)?;
        queue.advance(self.cx.now);
        Ok(queue)
    }

    pub(crate) fn lane(&mut self, lane: &Lane) -> Option<(&mut Timeline, &mut Context)> {
        Some((self.lanes.touch(lane)?, &mut self.cx))
    }

    pub(crate) fn send(&mut self, id: QueueId, message: NewMessage) -> Option<Sent> {
        let (sent, delayed) = self.queues.touch(&id)?.send(message, &mut self.cx);
        if let Some((due, delayed)) = delayed {
            self.schedule(Lane::Delays, due, None, record::encode(&delayed));
        }
        Some(sent)
    }

    /// Answers at once only if the lane is empty.
    fn browse(&mut self, lane: &Lane, browse: Browse) -> Option<Reply> {
        let Some(timeline) = self.lanes.touch(lane) else {
            return Some(Reply::Tasks { tasks: Vec::new(), next: None });
        };
        timeline.browse(browse);
        None
    }

    pub(crate) fn schedule(&mut self, lane: Lane, due: Timestamp, id: Option<u64>, payload: Bytes) {
        self.next_id += 1;
        if !self.lanes.all.contains_key(&lane) {
            self.add_lane(lane.clone(), Timeline::new(lane.clone(), self.next_id));
        }
        let key = TaskKey { due, id: id.unwrap_or(self.next_id) };
        self.lanes.touch(&lane).expect("it was just added").add(key, payload, &mut self.cx.batch);
    }
}
