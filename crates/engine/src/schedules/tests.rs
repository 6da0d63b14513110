//! What the API cannot show: the tasks in the lane, and a stop between the catalog's commit and the shard's.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::arming::SPENT_MAX;
use super::*;
use crate::settings::Settings;

const SCOPE: &str = "arn:aws:scheduler:us-east-1:000000000000";
const FAR: &str = "at(2100-01-01T00:00:00)";

async fn start(folder: &Path) -> Arc<Engine> {
    let settings = Settings::for_tests(folder.to_str().unwrap().parse().unwrap());
    Engine::start(settings).await.unwrap()
}

async fn restart(engine: Arc<Engine>, folder: &Path) -> Arc<Engine> {
    engine.drain().await;
    engine.close().await.unwrap();
    drop(engine);
    start(folder).await
}

fn settings(expression: &str) -> ScheduleSettings {
    let target = json!({"Arn": "arn:aws:sqs:us-east-1:000000000000:q", "RoleArn": "arn:aws:iam::000000000000:role/r"});
    ScheduleSettings {
        grant: Default::default(),
        timing: Timing { expression: expression.into(), window_minutes: Some(5), ..Timing::default() },
        is_enabled: true,
        delete_after_completion: false,
        description: None,
        target: serde_json::value::to_raw_value(&target).unwrap(),
    }
}

async fn change(engine: &Arc<Engine>, name: &str, change: Write) {
    write(engine, &format!("{SCOPE}:schedule/{name}"), change).await.unwrap();
}

async fn create(engine: &Arc<Engine>, name: &str, expression: &str) {
    change(engine, name, Write::Create { settings: settings(expression), fingerprint: None }).await;
}

async fn tasks(engine: &Engine) -> u64 {
    engine.advance_clock(Duration::ZERO).await;
    engine.home_shard().measure_lane(lane()).await.unwrap().tasks
}

#[tokio::test]
async fn a_replaced_or_deleted_schedule_leaves_no_task() {
    let folder = tempfile::tempdir().unwrap();
    let engine = start(folder.path()).await;
    for (name, expression) in
        [("default/at", FAR), ("default/rate", "rate(1 hour)"), ("default/cron", "cron(0 * * * ? *)")]
    {
        create(&engine, name, expression).await;
        engine.advance_clock(Duration::from_secs(9000)).await;
        change(&engine, name, Write::Update { settings: settings("rate(9 days)"), fingerprint: None }).await;
        assert_eq!(tasks(&engine).await, 1);
        change(&engine, name, Write::Delete).await;
        assert_eq!(tasks(&engine).await, 0);
    }
    for number in 0..3 * SPENT_MAX {
        create(&engine, &format!("default/{number}"), FAR).await;
    }
    assert_eq!(tasks(&engine).await, 3 * SPENT_MAX as u64);
    assert!(engine.catalog.list::<Rearming>("").len() < SPENT_MAX);
    engine.close().await.unwrap();
}

#[tokio::test]
async fn changes_that_reached_only_the_catalog_are_completed_at_the_next_start() {
    let folder = tempfile::tempdir().unwrap();
    let engine = start(folder.path()).await;
    let group = Group::new(format!("{SCOPE}:schedule-group/g"), engine.clock.now());
    let mut edit = engine.edit().await.unwrap();
    edit.put(group.clone());
    edit.commit().await.unwrap();
    // More than one commit can create or remove.
    let mut creates = tokio::task::JoinSet::new();
    for name in (1..1500).map(|number| format!("g/{number}")).chain(["default/deleted".into()]) {
        let engine = engine.clone();
        creates.spawn(async move { create(&engine, &name, FAR).await });
    }
    creates.join_all().await;
    assert_eq!(tasks(&engine).await, 1500);
    assert!(engine.catalog.version() < 100, "simultaneous creates share commits");

    // From here on nothing runs in the background.
    engine.stopping().cancel();
    create(&engine, "default/new", FAR).await;
    create(&engine, "default/brief", FAR).await;
    change(&engine, "default/brief", Write::Delete).await;
    change(&engine, "default/deleted", Write::Delete).await;
    let mut edit = engine.edit().await.unwrap();
    let group = edit.put(Group { is_deleting: true, ..group });
    edit.commit().await.unwrap();
    assert_eq!(tasks(&engine).await, 1500);

    let mut engine = engine;
    for _ in 0..2 {
        engine = restart(engine, folder.path()).await;
        group.deleted(&engine).await.unwrap();
        assert_eq!((tasks(&engine).await, engine.catalog.list::<Schedule>("").len()), (1, 1));
    }
    engine.close().await.unwrap();
}
