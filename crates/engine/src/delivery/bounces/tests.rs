//! Deletes a queue at the moment that no client can choose: after an event was routed to it, and before the commit.

use std::sync::Arc;
use std::time::Duration;

use outbound::failure::ErrorCode;
use shard::Message;

use crate::buses::Event;
use crate::delivery::undelivered::{self, Filter, Undelivered};
use crate::delivery::{Input, Route, RouteConfig};
use crate::queues::Queue;
use crate::queues::tests::{arn, create, start};
use crate::targets::{Actor, Service, Target, TargetConfig};
use crate::{Effects, Engine};

const EVENT: &str = r#"{"id":"e1","detail":{"n":1}}"#;

fn target(service: Service) -> TargetConfig {
    let source_arn = "arn:aws:events:us-east-1:1:rule/r".into();
    TargetConfig::new(arn("work"), Actor { service, source_arn, role_arn: None, grant: Default::default() })
}

fn deliver(engine: &Engine, config: RouteConfig) -> Effects {
    let (event, mut effects) = (Event::parse(EVENT, engine.clock.now()).unwrap(), Effects::new());
    Route::new(engine, config).unwrap().deliver(engine, &event, &mut effects);
    effects
}

/// Returns the undelivered list once all that follows has happened.
async fn commit_without(engine: &Arc<Engine>, queue: &str, effects: Effects) -> Vec<Undelivered> {
    let mut edit = engine.edit().await.unwrap();
    edit.remove::<Queue>(&arn(queue));
    edit.commit().await.unwrap();
    engine.home_shard().apply(effects).await.unwrap();
    engine.advance_clock(Duration::from_secs(1)).await;
    undelivered::list(engine, &Filter::default(), None).await.unwrap().events
}

async fn bodies(engine: &Engine, queue: &Queue) -> Vec<String> {
    let received =
        engine.shard(queue.address.shard).receive(queue.address.id, queue.receive(engine, 10), Duration::ZERO).await;
    received.unwrap().iter().map(|one| Message::decode(&one.stored).unwrap().content.body.into()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_original_event_is_dead_lettered_whatever_the_input() {
    let engine = start().await;
    let dead = create(&engine, "dead").await;
    for input in [Input::Whole, Input::Path("$.detail".into())] {
        create(&engine, "work").await;
        let dead_letter_arn = Some(arn("dead"));
        let effects =
            deliver(&engine, RouteConfig { input, dead_letter_arn, ..RouteConfig::new(target(Service::Events)) });
        assert!(commit_without(&engine, "work", effects).await.is_empty());
        assert_eq!(bodies(&engine, &dead).await, [EVENT]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_letter_whose_queue_goes_is_kept() {
    let engine = start().await;
    create(&engine, "dead").await;
    let config = RouteConfig { dead_letter_arn: Some(arn("dead")), ..RouteConfig::new(target(Service::Events)) };
    let [kept] = commit_without(&engine, "dead", deliver(&engine, config)).await.try_into().unwrap();
    assert_eq!((kept.id.as_str(), kept.error_code, kept.target_arn), ("e1", ErrorCode::NoResource, arn("work")));
    assert_eq!(kept.dead_letter_error.unwrap(), format!("NO_RESOURCE: The queue {} does not exist.", arn("dead")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pipes_message_is_kept_and_can_be_redriven() {
    let (engine, mut effects) = (start().await, Effects::new());
    create(&engine, "work").await;
    let target = Target::new(&engine, target(Service::Pipes)).unwrap();
    target.stage(&engine, &target.entry("not JSON", None), &mut effects).unwrap();
    assert_eq!(commit_without(&engine, "work", effects).await.len(), 1);
    let work = create(&engine, "work").await;
    assert_eq!(undelivered::redrive(&engine, &Filter::default(), None).await.unwrap().redriven, 1);
    engine.advance_clock(Duration::ZERO).await;
    assert_eq!(bodies(&engine, &work).await, ["not JSON"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sealed_event_stays_sealed_through_its_bounce() {
    let engine = start().await;
    let config = serde_json::json!({"keys": {"k": {"versions": {"1": format!("{}=", "A".repeat(43))}}}});
    engine.reload_keys(serde_json::from_value(config).unwrap()).await.unwrap();
    let shows_event = |stored: &[u8]| stored.windows(EVENT.len()).any(|part| part == EVENT.as_bytes());
    for input in [Input::Whole, Input::Path("$.detail".into())] {
        create(&engine, "work").await;
        let mut effects = deliver(&engine, RouteConfig { input, ..RouteConfig::new(target(Service::Events)) });
        assert!(shows_event(&shard::encode(&effects)));
        engine.keyring.key("k").unwrap().seal_effects(&mut effects);
        // An outbox stores effects in this form.
        assert!(!shows_event(&shard::encode(&effects)));
        assert_eq!(commit_without(&engine, "work", effects).await.pop().unwrap().event, EVENT);
    }
    let (kept, _) = engine.home_shard().browse(undelivered::lane(), shard::TaskKey::ALL, 10).await.unwrap();
    assert_eq!(kept.iter().map(|task| shows_event(&task.payload)).collect::<Vec<_>>(), [false; 2]);
}
