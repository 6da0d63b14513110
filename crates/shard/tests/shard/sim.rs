//! Drives shards as the engine does, with loads that are read and delivered late and in any order.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use queuebridge_shard::*;

pub const START: Timestamp = Timestamp(1_800_000_000_000);
pub const HOME: ShardId = ShardId(0);
pub const AWAY: ShardId = ShardId(1);

type Disk = BTreeMap<Key, Bytes>;

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn read(disk: &Disk, read: &Read) -> Records {
    let scan =
        |range: &std::ops::Range<Key>| disk.range(range.clone()).map(|(key, value)| (key.clone(), value.clone()));
    match read {
        Read::Get(keys) => keys.iter().filter_map(|key| Some((key.clone(), disk.get(key)?.clone()))).collect(),
        Read::Keys { range, max_records } => {
            scan(range).take(*max_records).map(|(key, _)| (key, Bytes::new())).collect()
        }
        Read::Scan { range, max_records, max_bytes } => {
            let mut bytes = 0;
            let fits = |(_, value): &(Key, Bytes)| {
                let had_room = bytes < *max_bytes;
                bytes += value.len();
                had_room
            };
            scan(range).take(*max_records).take_while(fits).collect()
        }
    }
}

pub struct Node {
    pub shard: Shard,
    pub disk: Disk,
    loads: Vec<(Load, Option<Vec<Records>>)>,
    replies: BTreeMap<RequestId, Reply>,
    pub announced: Vec<Lane>,
}

impl Node {
    fn open(id: ShardId, limits: Limits, now: Timestamp, disk: Disk) -> Self {
        let shard = Shard::open::<Corrupt>(id, limits, now, &|request| Ok(read(&disk, request))).unwrap();
        Self { shard, disk, loads: Vec::new(), replies: BTreeMap::new(), announced: Vec::new() }
    }
}

pub struct Sim {
    pub rng: Rng,
    pub now: Timestamp,
    limits: Limits,
    nodes: [Node; 2],
    requests: u64,
    pub records_read: usize,
}

impl Sim {
    pub fn new(seed: u64, limits: Limits) -> Self {
        let nodes = [HOME, AWAY].map(|id| Node::open(id, limits, START, Disk::new()));
        Self { rng: Rng::with_seed(seed), now: START, limits, nodes, requests: 0, records_read: 0 }
    }

    pub fn node(&mut self, id: ShardId) -> &mut Node {
        &mut self.nodes[usize::from(id.0)]
    }

    pub fn disk_bytes(&mut self) -> usize {
        self.node(HOME).disk.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    /// Loses all that has not been committed.
    pub fn crash(&mut self, id: ShardId) {
        let disk = std::mem::take(&mut self.node(id).disk);
        *self.node(id) = Node::open(id, self.limits, self.now, disk);
    }

    pub fn submit(&mut self, id: ShardId, command: Command) -> RequestId {
        self.requests += 1;
        let (now, request) = (self.now, RequestId(self.requests));
        self.node(id).shard.handle(now, request, command);
        request
    }

    pub fn reply(&mut self, id: ShardId, request: RequestId) -> Option<Reply> {
        self.node(id).replies.remove(&request)
    }

    pub fn call(&mut self, id: ShardId, command: Command) -> Reply {
        let request = self.submit(id, command);
        loop {
            self.commit(id);
            if let Some(reply) = self.reply(id, request) {
                return reply;
            }
            assert!(self.step_load(id), "no reply, and no load to wait for");
        }
    }

    pub fn commit(&mut self, id: ShardId) {
        let now = self.now;
        let node = self.node(id);
        let batch = node.shard.flush(now).unwrap();
        for (key, value) in batch.writes {
            match value {
                Some(value) => node.disk.insert(key, value),
                None => node.disk.remove(&key),
            };
        }
        node.loads.extend(batch.loads.into_iter().map(|load| (load, None)));
        for output in batch.outputs {
            match output {
                Output::Reply(request, reply) => assert!(node.replies.insert(request, reply).is_none()),
                Output::Due(lane) => {
                    assert!(!node.announced.contains(&lane), "{lane:?} would get a second runner");
                    node.announced.push(lane);
                }
            }
        }
    }

    /// Reads for one load, or delivers what was read for it earlier. Returns false if there is none.
    pub fn step_load(&mut self, id: ShardId) -> bool {
        let node = &mut self.nodes[usize::from(id.0)];
        let Some(index) = self.rng.choice(0..node.loads.len()) else { return false };
        match node.loads.swap_remove(index) {
            (load, Some(answers)) => node.shard.loaded(self.now, load.purpose, answers).unwrap(),
            (load, None) => {
                let answers: Vec<_> = load.reads.iter().map(|request| read(&node.disk, request)).collect();
                self.records_read += answers.iter().map(Vec::len).sum::<usize>();
                node.loads.push((load, Some(answers)));
            }
        }
        true
    }

    /// Runs until the shard has nothing left to do at this time.
    pub fn settle(&mut self, id: ShardId) {
        let now = self.now;
        for _ in 0..1_000_000 {
            self.commit(id);
            if !self.step_load(id) && self.node(id).shard.deadline().is_none_or(|due| due > now) {
                return;
            }
        }
        panic!("the shard never rests");
    }

    pub fn advance(&mut self, span: Duration) {
        self.now = self.now + span;
        self.settle(HOME);
    }

    /// Takes tasks as a lane's runner does: it is done once it gets none.
    pub fn take(&mut self, id: ShardId, lane: &Lane, max: usize) -> Vec<Task> {
        let request = self.submit(id, Command::Take { lane: lane.clone(), max });
        let was_announced = self.node(id).announced.extract_if(.., |announced| announced == lane).count() > 0;
        self.commit(id);
        let Some(Reply::Tasks { tasks, .. }) = self.reply(id, request) else { panic!("a take waits for nothing") };
        if was_announced && !tasks.is_empty() {
            assert!(!self.node(id).announced.contains(lane), "{lane:?} would get a second runner");
            self.node(id).announced.push(lane.clone());
        }
        tasks
    }

    pub fn transfer(&mut self, id: ShardId, source: Source, effects: Vec<(ShardId, Effect)>) -> Outcome {
        match self.call(id, Command::Transfer(vec![Step { source, effects }])) {
            Reply::Transferred(outcomes) => outcomes[0],
            other => panic!("{other:?}"),
        }
    }

    /// Empties an outbox. With `crashes`, either shard may crash before the outbox hears that a batch arrived.
    pub fn forward(&mut self, from: ShardId, to: ShardId, crashes: bool) {
        let lane = Lane::Outbox(to);
        while matches!(self.call(from, Command::MeasureLane(lane.clone())), Reply::LaneSize(size) if size.tasks > 0) {
            self.step_load(from);
            let max = self.rng.usize(1..8);
            let tasks = self.take(from, &lane, max);
            self.call(to, Command::Accept { from, tasks: tasks.clone() });
            if crashes && self.rng.u8(..4) == 0 {
                self.crash(from);
                if self.rng.bool() {
                    self.crash(to);
                }
                continue;
            }
            for task in tasks {
                self.transfer(from, Source::Task { lane: lane.clone(), key: task.key, finished: true }, Vec::new());
            }
        }
    }

    pub fn receive(&mut self, queue: QueueAddress, receive: Receive) -> Vec<Received> {
        match self.call(queue.shard, Command::Receive(queue.id, receive)) {
            Reply::Received(messages) => messages,
            other => panic!("{other:?}"),
        }
    }

    pub fn delete(&mut self, queue: QueueAddress, messages: &[Received]) {
        let reply = self.call(queue.shard, Command::Delete(queue.id, messages.iter().map(|m| m.receipt).collect()));
        assert!(matches!(&reply, Reply::Settled(results) if results.iter().all(Result::is_ok)), "{reply:?}");
    }

    /// Receives and deletes all that can be received.
    pub fn drain(&mut self, queue: QueueAddress) -> Vec<Received> {
        let batches = std::iter::from_fn(|| {
            let messages = self.receive(queue, receive(10, 30));
            self.delete(queue, &messages);
            (!messages.is_empty()).then_some(messages)
        });
        batches.flatten().collect()
    }

    pub fn depth(&mut self, queue: QueueAddress) -> Depth {
        match self.call(queue.shard, Command::Depth(queue.id)) {
            Reply::Depth(depth) => depth,
            other => panic!("{other:?}"),
        }
    }

    /// Every message, read in pages of `max`.
    pub fn peek(&mut self, queue: QueueAddress, max: usize) -> Vec<Peeked> {
        let (mut all, mut next, mut delays) = (Vec::new(), Some(Position::default()), None);
        while let Some(from) = next {
            let reply = self.call(queue.shard, Command::Peek(queue.id, Peek { from, before: None, max }));
            let Reply::Peeked(page) = reply else { panic!("{reply:?}") };
            assert!(page.messages.len() <= max);
            all.extend(page.messages);
            (next, delays) = (page.next, page.delays);
        }
        if let Some(delays) = delays {
            let browse = Command::Browse { lane: Lane::Delays, range: TaskKey::ALL, max: usize::MAX, take: false };
            let Reply::Tasks { tasks, .. } = self.call(queue.shard, browse) else { panic!() };
            all.extend(tasks.iter().filter_map(|task| delays.message(task).unwrap()));
        }
        all
    }

    pub fn create(&mut self, shard: ShardId, id: u64, settings: QueueSettings) -> QueueAddress {
        self.call(shard, Command::Configure(QueueId(id), settings));
        QueueAddress { shard, id: QueueId(id) }
    }

    pub fn message(&self, body: &str, group: Option<&str>) -> NewMessage {
        let (envelope, content) = (Envelope { group, ..Envelope::default() }, Content { body, ..Content::default() });
        NewMessage::new(&Message { envelope, content }, self.now)
    }
}

pub fn settings(fifo: bool) -> QueueSettings {
    QueueSettings { fifo, delay: Duration::ZERO, retention: seconds(4 * 24 * 3600), is_closing: false }
}

pub fn receive(max_messages: usize, timeout_seconds: u64) -> Receive {
    let hide = Hide::For { timeout: seconds(timeout_seconds), attempt: None };
    Receive { max_messages, max_bytes: usize::MAX, hide, wait: false, redrive: None }
}

pub fn body(message: &Received) -> &str {
    Message::decode(&message.stored).unwrap().content.body
}

pub fn bodies(messages: &[Received]) -> Vec<&str> {
    messages.iter().map(body).collect()
}
