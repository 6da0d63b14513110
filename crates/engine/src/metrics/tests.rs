use std::sync::Arc;
use std::time::Duration;

use super::history::{self, Entry, Record, Series};
use super::{Minute, Row, Stat, Tally, recent, scrape};
use crate::{Engine, Settings};

const BUS: &str = "arn:aws:events:us-east-1:1:event-bus/default";
const DAY: Duration = Duration::from_secs(24 * 3600);

/// At the start of a minute.
async fn start() -> Arc<Engine> {
    let engine = Engine::start(Settings::for_tests(store::Location::Memory)).await.unwrap();
    let now = engine.clock.now();
    engine.advance_clock(Minute::of(now).next().start().since(now)).await;
    engine
}

async fn store_as(engine: &Engine, writer: u32, count: u64) {
    let record = Record::Counts(Row(vec![(Stat::BusEvents as u8, Tally::ones(count))]));
    let entry = Entry { series: Series::counts(BUS), minute: Minute::of(engine.clock.now()), writer, record };
    history::store(engine, &[entry]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_add_up_and_a_record_that_is_stored_again_counts_once() {
    let engine = start().await;
    for (writer, count) in [(1, 10), (2, 200), (2, 200)] {
        store_as(&engine, writer, count).await;
    }
    engine.metrics.meter(BUS).count(Stat::BusEvents);
    let rows = history::counts(&engine, BUS, Minute(0)..Minute(i64::MAX)).await.unwrap();
    assert_eq!(rows.iter().map(|(_, row)| row.count(&[Stat::BusEvents])).sum::<u64>(), 211);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_day_leaves_the_store() {
    let engine = start().await;
    store_as(&engine, 1, 1).await;
    let (home, lane) = (engine.home_shard(), history::lane(history::day_of(Minute::of(engine.clock.now()))));
    for (days, left) in [(15, 1), (1, 0)] {
        engine.advance_clock(DAY * days).await;
        history::expire(&engine, &mut None).await.unwrap();
        assert_eq!(home.measure_lane(lane.clone()).await.unwrap().tasks, left);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rate_fades_over_a_minute_and_a_failure_after_an_hour() {
    let (engine, group) = (start().await, "arn:aws:scheduler:us-east-1:1:schedule-group/default");
    let meter = engine.metrics.meter(group);
    meter.add(Stat::AttemptsFailed, 120_usize);
    for (seconds, rate, failures) in [(0, 2.0, 120), (90, 1.0, 120), (60, 0.0, 120), (3600, 0.0, 0)] {
        engine.advance_clock(Duration::from_secs(seconds)).await;
        let activity = recent(&engine, "1").await.0[group];
        assert_eq!((activity.incoming.per_second.round(), activity.failures.attempts), (rate, failures));
    }
    assert!(recent(&engine, "2").await.0.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_stays_text() {
    let engine = start().await;
    engine.metrics.meter("arn:aws:events:a\"}\\\n:1:event-bus/default").count(Stat::BusEvents);
    assert!(scrape::scrape(&engine).await.contains(r#"bus="default",region="a\"}\\\n"} 1"#));
}
