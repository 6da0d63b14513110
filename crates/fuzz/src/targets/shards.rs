//! A shard's records. One of them is changed, and the shard is opened and read out.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use shard::{
    Command, Corrupt, DeduplicationKey, Effect, Envelope, Hide, Key, Lane, Limits, Message, NewMessage, Peek, Position,
    QueueId, QueueSettings, Read, Receive, Records, RequestId, Shard, ShardId, Source, Step, Task, TaskKey, Timestamp,
};

use crate::Input;

const START: Timestamp = Timestamp(1_800_000_000_000);
const HOME: ShardId = ShardId(0);
const QUEUES: [QueueId; 2] = [QueueId(1), QueueId(2)];
/// Far more than any command here needs.
const COMMITS_MAX: usize = 1000;

#[derive(Clone, Default)]
struct Disk(BTreeMap<Key, Bytes>);

impl Disk {
    fn read(&self, read: &Read) -> Records {
        let within = |(key, _): &(&Key, &Bytes)| match read {
            Read::Get(keys) => keys.contains(key),
            Read::Scan { range, .. } | Read::Keys { range, .. } => range.contains(*key),
        };
        let limit = match read {
            Read::Get(keys) => keys.len(),
            Read::Scan { max_records, .. } | Read::Keys { max_records, .. } => *max_records,
        };
        self.0.iter().filter(within).take(limit).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Opens the shard, and commits each command with all the loads that follow from it.
    fn run(&mut self, now: Timestamp, commands: Vec<Command>) -> Result<(), Corrupt> {
        let mut shard = Shard::open::<Corrupt>(HOME, Limits::default(), now, &|read| Ok(self.read(read)))?;
        for (request, command) in (0..).zip(commands) {
            shard.handle(now, RequestId(request), command);
            for commits in 0.. {
                assert!(commits < COMMITS_MAX, "the shard never rests");
                let batch = shard.flush(now)?;
                self.0.retain(|key, _| !batch.writes.contains_key(key));
                self.0.extend(batch.writes.into_iter().filter_map(|(key, value)| Some((key, value?))));
                if batch.loads.is_empty() {
                    break;
                }
                for load in batch.loads {
                    shard.loaded(now, load.purpose, load.reads.iter().map(|read| self.read(read)).collect())?;
                }
            }
        }
        Ok(())
    }
}

fn lane() -> Lane {
    Lane::Work { kind: "kind".into(), name: "name".into() }
}

fn receive(queue: QueueId, max_messages: usize) -> Command {
    let hide = Hide::For { timeout: Duration::from_secs(30), attempt: Some(DeduplicationKey::of("", "attempt")) };
    Command::Receive(queue, Receive { max_messages, max_bytes: usize::MAX, hide, wait: false, redrive: None })
}

fn send(queue: QueueId, ids: [&str; 3]) -> Command {
    let message = |id| {
        let message = Message { envelope: Envelope { group: Some(id), ..Envelope::default() }, ..Message::default() };
        let delay = (id == "late").then_some(Duration::from_secs(10));
        NewMessage { delay, deduplication: Some(DeduplicationKey::of("", id)), ..NewMessage::new(&message, START) }
    };
    Command::Send(queue, ids.map(message).into())
}

/// A standard and a FIFO queue with waiting, delayed and received messages, two lanes, a note and a high-water mark.
static FILLED: LazyLock<Disk> = LazyLock::new(|| {
    let fill = |queue| {
        let settings = QueueSettings {
            is_closing: false,
            fifo: queue == QUEUES[1],
            delay: Duration::ZERO,
            retention: Duration::from_secs(3600),
        };
        [
            Command::Configure(queue, settings),
            send(queue, ["a", "b", "late"]),
            send(queue, ["c", "d", "e"]),
            receive(queue, 1),
        ]
    };
    let task = Effect::Schedule { lane: lane(), due: START, id: None, payload: "payload".into() };
    let note = Effect::Note { name: "note".into(), value: Some("value".into()) };
    let tasks = vec![Task { key: TaskKey { due: START, id: 1 }, payload: shard::encode(&note) }];
    let step = Step { source: Source::Outside, effects: vec![(HOME, task.clone()), (ShardId(1), task)] };
    let others = [Command::Transfer(vec![step]), Command::Accept { from: ShardId(1), tasks }];
    let mut disk = Disk::default();
    disk.run(START, QUEUES.into_iter().flat_map(fill).chain(others).collect()).expect("nothing is damaged yet");
    disk
});

/// Each is a record: its position in key order, and its value.
pub fn samples() -> Vec<Input> {
    (0..).zip(FILLED.0.values()).map(|(position, value)| vec![vec![position], value.to_vec()]).collect()
}

/// The shard serves every command, or reports the damage.
pub fn shard(input: &[Vec<u8>]) -> bool {
    let mut disk = FILLED.clone();
    let Some(value) = input[0].first().and_then(|position| disk.0.values_mut().nth((*position).into())) else {
        return false;
    };
    *value = input[1].clone().into();
    let read_out = |queue| {
        let peek = Command::Peek(queue, Peek { from: Position::default(), before: None, max: 10 });
        [Command::Depth(queue), peek, send(queue, ["a", "f", "g"]), receive(queue, 10)]
    };
    let take = || Command::Take { lane: lane(), max: 10 };
    disk.run(START + Duration::from_secs(60), QUEUES.into_iter().flat_map(read_out).chain([take(), take()]).collect())
        .is_ok()
}
