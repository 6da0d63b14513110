//! What no client can see or wait for, and the queues that the engine's other tests use.

use std::sync::Arc;

use shard::{Envelope, QueueAddress, QueueId, ShardId};

use super::moves::{Redrive, Status};
use super::{Attributes, DeletedQueue, Draft, Queue, seconds};
use crate::{Engine, Policies, Settings};

pub fn arn(queue: &str) -> String {
    format!("arn:aws:sqs:us-east-1:1:{queue}")
}

pub async fn start() -> Arc<Engine> {
    let settings = Settings {
        shards: 2.try_into().ok(),
        policies: Policies::Warn,
        ..Settings::for_tests(store::Location::Memory)
    };
    Engine::start(settings).await.unwrap()
}

pub async fn create(engine: &Arc<Engine>, name: &str) -> Arc<Queue> {
    let mut edit = engine.edit().await.unwrap();
    let address = QueueAddress { shard: ShardId(1), id: QueueId(edit.next_id()) };
    let queue = edit.put(Queue {
        arn: arn(name).into(),
        account: "1".into(),
        region: "us-east-1".into(),
        name: name.into(),
        address,
        created_at: engine.clock.now(),
        modified_at: engine.clock.now(),
        attributes: Attributes::new(false, &engine.settings.limits),
        tags: Default::default(),
        is_closing: false,
        meter: Default::default(),
    });
    edit.commit().await.unwrap();
    queue
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deletion_drops_the_names_that_are_free_again() {
    let engine = start().await;
    for name in ["first", "second", "third"] {
        engine.advance_clock(seconds(31)).await;
        let (queue, mut edit) = (create(&engine, name).await, engine.edit().await.unwrap());
        queue.delete(&engine, &mut edit);
        edit.commit().await.unwrap();
    }
    let is_kept = |name| engine.catalog.get::<DeletedQueue>(&arn(name)).is_some();
    assert_eq!(["first", "second", "third"].map(is_kept), [false, true, true]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_task_fails_after_36_hours_and_leaves_the_rest() {
    const SENT: u64 = 1000;
    let engine = start().await;
    let (dead, _) = (create(&engine, "dead").await, create(&engine, "work").await);
    let (shard, started) = (engine.shard(dead.address.shard), engine.clock.now());
    let message = dead.prepare(&engine, Draft { body: "a", ..Draft::default() }, started).unwrap().message;
    shard.send(dead.address.id, vec![message; SENT as usize]).await.unwrap();
    dead.start_move(&engine, Default::default(), Some(arn("work")), Some(1), None).await.unwrap();
    for (hours, status) in [(35, Status::Running), (37, Status::Failed("TaskTimedOut".into()))] {
        // A jump, because advancing would run each step on the way.
        engine.clock.raise_to(started + seconds(hours * 3600));
        engine.advance_clock(seconds(2)).await;
        assert_eq!(dead.move_tasks(&engine).await.unwrap()[0].status, status);
    }
    let moved = dead.move_tasks(&engine).await.unwrap()[0].moved;
    assert_eq!(shard.depth(dead.address.id).await.unwrap().visible, SENT - moved);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_bounces_off_a_deleted_queue_does_not_count_as_moved() {
    let engine = start().await;
    let (dead, work) = (create(&engine, "dead").await, create(&engine, "work").await);
    // As if it had been deleted from another shard while the message was on its way there.
    let (mut edit, address) = (engine.edit().await.unwrap(), QueueAddress { shard: ShardId(0), ..work.address });
    edit.put(Queue { address, ..Queue::clone(&work) });
    edit.commit().await.unwrap();
    engine.shard(address.shard).configure(address.id, None);

    let draft = Draft { body: "a", ..Draft::default() };
    let mut message = dead.prepare(&engine, draft, engine.clock.now()).unwrap().message;
    let (envelope, content) = Envelope::split(&message.stored).unwrap();
    message.stored = Envelope { dead_letter_source: Some(&work.arn), ..envelope }.join(content);
    let shard = engine.shard(dead.address.shard);
    shard.send(dead.address.id, vec![message]).await.unwrap();
    let redrive = Redrive::new(&engine, &dead, Default::default(), false).await.unwrap();
    for redrive in [Some(redrive), None] {
        dead.start_move(&engine, Default::default(), None, None, redrive).await.unwrap();
        engine.advance_clock(seconds(1)).await;
        assert_eq!(shard.depth(dead.address.id).await.unwrap().visible, 1);
    }
    let [by_sqs, by_redrive] = &dead.move_tasks(&engine).await.unwrap()[..] else { panic!("two tasks ran") };
    assert!(matches!(by_sqs.status, Status::Failed(_)));
    let report = &by_redrive.redrive.as_ref().unwrap().report;
    assert_eq!((by_sqs.moved, by_redrive.moved, report.sent.len(), report.left[0].count), (0, 0, 0, 1));
}
