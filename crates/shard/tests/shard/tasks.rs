//! Lanes of tasks, and transfers between shards.

use std::collections::BTreeSet;

use bytes::Bytes;
use queuebridge_shard::*;

use crate::sim::*;

fn enqueue(sim: &Sim, to: QueueAddress, body: &str, fallback: Fallback) -> (ShardId, Effect) {
    (to.shard, Effect::Enqueue { queue: to.id, message: sim.message(body, Some("group")), fallback })
}

fn browse_all(sim: &mut Sim, lane: &Lane, take: bool) -> Vec<TaskKey> {
    let (mut keys, mut from) = (Vec::new(), Some(TaskKey::MIN));
    while let Some(start) = from {
        let (range, max) = (start..TaskKey::MAX, sim.rng.usize(1..20));
        let Reply::Tasks { tasks, next } = sim.call(HOME, Command::Browse { lane: lane.clone(), range, max, take })
        else {
            panic!()
        };
        keys.extend(tasks.iter().map(|task| task.key));
        from = next;
    }
    keys
}

/// Random work on one lane, against two sets of keys.
fn check_lane(seed: u64, lane: Lane) {
    let lane_bytes = [1, 60, 1 << 20][seed as usize % 3];
    let mut sim = Sim::new(seed, Limits { lane_bytes, ..Limits::default() });
    let (mut waiting, mut taken) = (BTreeSet::new(), BTreeSet::new());
    for id in 0..600 {
        match sim.rng.u8(..20) {
            0..8 => {
                let due = sim.now + seconds(sim.rng.u64(..30)) - seconds(10);
                let effect = Effect::Schedule { lane: lane.clone(), due, id: Some(id), payload: "ten bytes!".into() };
                sim.submit(
                    HOME,
                    Command::Transfer(vec![Step { source: Source::Outside, effects: vec![(HOME, effect)] }]),
                );
                waiting.insert(TaskKey { due, id });
            }
            8..11 => {
                for task in sim.take(HOME, &lane, 3) {
                    assert!(task.key.due <= sim.now);
                    assert_eq!(waiting.pop_first(), Some(task.key));
                    taken.insert(task.key);
                }
            }
            11..16 => {
                for key in taken.extract_if(.., |_| sim.rng.bool()).collect::<Vec<_>>() {
                    let finished = sim.rng.u8(..3) > 0;
                    let source = Source::Task { lane: lane.clone(), key, finished };
                    assert_eq!(sim.transfer(HOME, source, Vec::new()), Outcome::Applied);
                    waiting.extend((!finished).then_some(key));
                }
            }
            16 if sim.rng.u8(..4) == 0 => {
                assert_eq!(browse_all(&mut sim, &lane, true), Vec::from_iter(waiting.iter().copied()));
                taken.append(&mut waiting);
            }
            16 => assert_eq!(browse_all(&mut sim, &lane, false), Vec::from_iter(waiting.union(&taken).copied())),
            18 if sim.rng.bool() => {
                let wanted: Vec<_> = waiting.extract_if(.., |_| sim.rng.u8(..4) == 0).collect();
                let absent = TaskKey { due: sim.now, id };
                let keys = wanted.iter().chain(&taken).copied().chain([absent]).collect();
                let Reply::Tasks { tasks, next: None } = sim.call(HOME, Command::TakeKeys { lane: lane.clone(), keys })
                else {
                    panic!()
                };
                assert_eq!(Vec::from_iter(tasks.iter().map(|task| task.key)), wanted);
                taken.extend(wanted);
            }
            17 if sim.rng.bool() => {
                sim.commit(HOME);
                sim.crash(HOME);
                waiting.append(&mut taken);
            }
            _ => {
                sim.advance(seconds(1));
                let is_due = waiting.first().is_some_and(|first| first.due <= sim.now) && !matches!(lane, Lane::Log(_));
                assert!(!is_due || sim.node(HOME).announced.contains(&lane), "due work was not announced");
            }
        }
        while sim.rng.bool() && sim.step_load(HOME) {}
    }
    let tasks = (waiting.len() + taken.len()) as u64;
    let size = sim.call(HOME, Command::MeasureLane(lane.clone()));
    assert!(matches!(size, Reply::LaneSize(size) if size == LaneSize { tasks, bytes: 10 * tasks }), "{size:?}");
    sim.call(HOME, Command::DropLane(lane));
    sim.crash(HOME);
    sim.settle(HOME);
    assert_eq!(sim.node(HOME).disk.len(), 1);
}

fn notice() -> Effect {
    Effect::Note { name: "returned".into(), value: Some("1".into()) }
}

#[test]
fn tasks_are_taken_once_and_in_order() {
    crate::for_each_seed(90, |seed| check_lane(seed, Lane::Work { kind: "kind".into(), name: "name".into() }));
}

#[test]
fn a_log_shows_all_that_it_holds() {
    crate::for_each_seed(90, |seed| check_lane(seed, Lane::Log("name".into())));
}

#[test]
fn a_count_that_is_too_low_costs_no_task() {
    const TASKS: u64 = 7;
    let lanes = [Lane::Work { kind: "kind".into(), name: "name".into() }, Lane::Log("name".into())];
    for (lane, lane_bytes) in lanes.iter().flat_map(|lane| [(lane, 1), (lane, 1 << 20)]) {
        let mut sim = Sim::new(0, Limits { lane_bytes, ..Limits::default() });
        let task = |id| (HOME, Effect::Schedule { lane: lane.clone(), due: START, id: Some(id), payload: "x".into() });
        sim.transfer(HOME, Source::Outside, (0..TASKS).map(task).collect());
        let is_lanes = |record: &&mut Bytes| record.starts_with(&encode(lane));
        let record = sim.node(HOME).disk.values_mut().find(is_lanes).unwrap();
        let (_, id, size, floor): (Lane, u64, LaneSize, TaskKey) = decode(record).unwrap();
        *record = encode(&(lane, id, LaneSize { tasks: 1, ..size }, floor));
        sim.crash(HOME);

        for id in 0..TASKS {
            sim.settle(HOME);
            let key = TaskKey { due: START, id };
            let taken = sim.call(HOME, Command::TakeKeys { lane: lane.clone(), keys: vec![key] });
            assert!(matches!(taken, Reply::Tasks { tasks, .. } if tasks.len() == 1), "{lane:?} has lost task {id}");
            sim.take(HOME, lane, 0);
            sim.transfer(HOME, Source::Task { lane: lane.clone(), key, finished: true }, Vec::new());
            sim.take(HOME, lane, 0);
        }
        sim.settle(HOME);
        assert_eq!(sim.node(HOME).disk.len(), 1);
    }
}

#[test]
fn a_transfer_between_shards_happens_once_and_in_order_through_crashes() {
    crate::for_each_seed(50, |seed| {
        let mut sim = Sim::new(seed, Limits { lane_bytes: 300, ..Limits::default() });
        let to = sim.create(AWAY, 1, settings(true));
        let sent: Vec<_> = (0..100).map(|number| number.to_string()).collect();
        for body in &sent {
            let effect = enqueue(&sim, to, body, Fallback::Returned);
            sim.transfer(HOME, Source::Outside, vec![effect]);
            if sim.rng.u8(..10) == 0 {
                sim.forward(HOME, AWAY, true);
            }
        }
        sim.forward(HOME, AWAY, true);
        assert_eq!(bodies(&sim.drain(to)), sent);
    });
}

#[test]
fn a_message_for_a_deleted_queue_bounces_without_blocking_the_outbox() {
    let mut sim = Sim::new(0, Limits::default());
    let (source, live) = (sim.create(HOME, 1, settings(false)), sim.create(AWAY, 2, settings(false)));
    let gone = QueueAddress { shard: AWAY, id: QueueId(3) };
    let report = Fallback::Report(Bounce { context: "rule".into(), subject: Bytes::from("event") });
    let effects = vec![
        enqueue(&sim, gone, "returned", Fallback::Return(source)),
        enqueue(
            &sim,
            gone,
            "copy",
            Fallback::Restore(source, (sim.message("original", Some("group")), notice()).into()),
        ),
        enqueue(&sim, gone, "reported", report),
        enqueue(&sim, live, "delivered", Fallback::Return(source)),
    ];
    sim.transfer(HOME, Source::Outside, effects);
    sim.forward(HOME, AWAY, false);
    sim.forward(AWAY, HOME, false);
    assert_eq!(bodies(&sim.drain(live)), ["delivered"]);
    assert_eq!(bodies(&sim.drain(source)), ["returned", "original"]);
    assert!(matches!(sim.call(HOME, Command::Notes("returned".into())), Reply::Notes(notes) if notes.len() == 1));
    let bounce: Bounce = decode(&sim.take(AWAY, &Lane::Bounces, 10)[0].payload).unwrap();
    assert_eq!((&*bounce.context, &*bounce.subject), (&b"rule"[..], &b"event"[..]));
}

#[test]
fn a_move_happens_only_while_its_source_and_destination_are_there() {
    let mut sim = Sim::new(0, Limits::default());
    let (from, to) = (sim.create(HOME, 1, settings(false)), sim.create(HOME, 2, settings(false)));
    sim.call(HOME, Command::Send(from.id, vec![sim.message("order", None)]));
    let attempt = |sim: &mut Sim, to, meanwhile: Command| {
        let held = sim.receive(from, Receive { hide: Hide::UntilSettled, ..receive(1, 0) });
        assert_eq!(held[0].receipt.receive_count, 1);
        sim.call(HOME, meanwhile);
        let effect = enqueue(sim, to, "moved", Fallback::Return(from));
        sim.transfer(
            HOME,
            Source::Message { queue: from.id, seq: held[0].receipt.seq, verdict: Verdict::Delete },
            vec![effect],
        )
    };
    let doomed = sim.create(HOME, 3, settings(false));
    assert_eq!(attempt(&mut sim, doomed, Command::DeleteQueue(doomed.id)), Outcome::NoSuchQueue);
    assert_eq!(attempt(&mut sim, to, Command::Purge { queue: from.id, spacing: seconds(0) }), Outcome::SourceGone);
    assert_eq!(sim.depth(to), Depth::default());
}

#[test]
fn a_message_that_is_put_back_has_the_age_and_count_that_it_had() {
    let mut sim = Sim::new(0, Limits::default());
    let from = sim.create(HOME, 1, settings(true));
    sim.call(HOME, Command::Send(from.id, vec![sim.message("order", Some("group"))]));
    sim.receive(from, receive(1, 0));
    sim.advance(seconds(60));
    let held = sim.receive(from, Receive { hide: Hide::UntilSettled, ..receive(1, 0) }).remove(0);
    let original = NewMessage::unreceived(&held, &Message::decode(&held.stored).unwrap().envelope);
    let gone = QueueAddress { shard: AWAY, id: QueueId(2) };
    let effect = enqueue(&sim, gone, "copy", Fallback::Restore(from, (original, notice()).into()));
    let source = Source::Message { queue: from.id, seq: held.receipt.seq, verdict: Verdict::Delete };
    sim.transfer(HOME, source, vec![effect]);
    sim.forward(HOME, AWAY, false);
    sim.forward(AWAY, HOME, false);
    let [back] = &sim.drain(from)[..] else { panic!("one message comes back") };
    assert_eq!((&back.stored, back.receipt.receive_count), (&held.stored, 2));
    assert_eq!((back.sent_at, back.first_received_at), (START, START));
}

#[test]
fn a_filed_remark_replaces_its_slot_outlives_a_crash_and_goes_with_its_lane() {
    let mut sim = Sim::new(0, Limits::default());
    let ([id, origin], lane) = (["id", "origin"].map(TraceId::of), Lane::failures(sim.now).next().unwrap());
    for gist in ["first", "second"] {
        let filing = Some(Filing { slot: Some(7), origin: Some(origin) });
        let remark = Remark { id, next: None, gist: gist.into(), detail: vec![0; 10_000].into(), filing };
        sim.transfer(HOME, Source::Outside, vec![(HOME, Effect::Remark(remark))]);
    }
    sim.crash(HOME);
    let gists = |sim: &mut Sim, id: TraceId| {
        let browse = Command::Browse { lane: lane.clone(), range: id.keys(), max: 10, take: false };
        let Reply::Tasks { tasks, .. } = sim.call(HOME, browse) else { panic!() };
        let gist = |task: &Task| match decode::<Filed>(&task.payload).unwrap().clue {
            Clue::Remark { remark, .. } => remark.gist,
            Clue::Mark(_) => panic!(),
        };
        tasks.iter().map(gist).collect::<Vec<_>>()
    };
    sim.advance(seconds(16 * 24 * 3600));
    assert_eq!([gists(&mut sim, id), gists(&mut sim, origin)], [["second"], ["second"]]);
    sim.advance(seconds(8 * 24 * 3600));
    assert!(gists(&mut sim, id).is_empty() && sim.disk_bytes() < 1000);
}

#[test]
fn failures_past_their_room_push_out_the_oldest() {
    let mut sim = Sim::new(0, Limits { failure_bytes: 55_000, ..Limits::default() });
    let file = |sim: &mut Sim, count: usize| {
        for _ in 0..count {
            let (id, filing) = (TraceId::of("id"), Some(Filing { slot: None, origin: None }));
            let remark = Remark { id, next: None, gist: Bytes::new(), detail: vec![0; 10_000].into(), filing };
            sim.transfer(HOME, Source::Outside, vec![(HOME, Effect::Remark(remark))]);
        }
        Vec::from_iter(Lane::failures(sim.now).map(|lane| browse_all(sim, &lane, false).len()))
    };
    assert_eq!(file(&mut sim, 3), [3, 0, 0]);
    sim.advance(seconds(8 * 24 * 3600));
    assert_eq!([file(&mut sim, 3), file(&mut sim, 1)], [[3, 3, 0], [4, 0, 0]]);
    assert!(file(&mut sim, 100)[0] > 0);
    sim.advance(seconds(1));
    assert!(sim.disk_bytes() < 70_000);
}
