//! This node's metrics in Prometheus's text format.
//!
//! A node gives what it has counted itself, and the depths of the shards that it has loaded, so nothing comes twice
//! when the nodes' series are summed.

use std::sync::Arc;

use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, Histogram, HistogramOpts, Opts, Registry, TextEncoder};
use shard::{Depth, ShardId, Timestamp};

use super::Stat::*;
use super::published::{ATTEMPTS, age_seconds};
use super::{Kind, Stat, Subject, minutes, subject};
use crate::delivery::undelivered;
use crate::engine::Engine;
use crate::queues::Queue;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const PREFIX: &str = "queuebridge";
/// In seconds: from memory to a store that is in trouble.
const COMMIT_BUCKETS: [f64; 12] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0];

/// A name that ends in `seconds` or `bytes` gives the sum of the stats' values, and any other their count.
struct Counter(&'static [Kind], &'static str, &'static [Stat], &'static str);

const QUEUE: &[Kind] = &[Kind::Queue];
const DELIVERING: &[Kind] = &[Kind::Rule, Kind::ScheduleGroup];
const RETRYING: &[Kind] = &[Kind::Rule, Kind::ScheduleGroup, Kind::Function];
const READING: &[Kind] = &[Kind::Pipe, Kind::Mapping];
const FUNCTION: &[Kind] = &[Kind::Function];
#[rustfmt::skip]
const COUNTERS: &[Counter] = &[
    Counter(QUEUE, "sent", &[Sent], "Messages sent."),
    Counter(QUEUE, "sent_bytes", &[Sent], "Bytes of the messages sent."),
    Counter(QUEUE, "deduplicated", &[Deduplicated], "Sends that repeated an earlier one."),
    Counter(QUEUE, "received", &[Received], "Messages received."),
    Counter(QUEUE, "empty_receives", &[EmptyReceives], "Receives that brought nothing."),
    Counter(QUEUE, "deleted", &[Deleted], "Messages deleted."),
    Counter(&[Kind::Bus], "events", &[BusEvents], "Events that arrived."),
    Counter(&[Kind::Bus], "matched", &[BusMatches], "Events that some rule matched."),
    Counter(&[Kind::Rule], "matched", &[Matched], "Events that fired the rule."),
    Counter(DELIVERING, "attempts", ATTEMPTS, "Attempts at a delivery."),
    Counter(DELIVERING, "failed_attempts", &[AttemptsFailed], "Attempts that failed."),
    Counter(DELIVERING, "delivered", &[Staged, Succeeded], "Deliveries that succeeded."),
    Counter(DELIVERING, "delivery_seconds", &[Staged, Succeeded], "Time from arrival to success."),
    Counter(RETRYING, "given_up", &[GivenUp], "Deliveries that failed for good."),
    Counter(RETRYING, "dead_letters", &[SentToDlq], "Events sent to a dead-letter queue."),
    Counter(RETRYING, "dead_letters_refused", &[RefusedByDlq], "Events that a dead-letter queue did not take."),
    Counter(RETRYING, "undelivered", &[Undelivered], "Events put in the undelivered list."),
    Counter(READING, "polled", &[Polled], "Messages taken from the source."),
    Counter(READING, "filtered", &[Filtered], "Messages that no filter matched."),
    Counter(READING, "delivered", &[MessagesDone], "Messages that were handled and deleted."),
    Counter(READING, "failed", &[MessagesFailed], "Messages that failed, once for each try."),
    Counter(READING, "executions", &[Executions], "Batches that ended."),
    Counter(READING, "execution_seconds", &[Executions], "Time that batches took."),
    Counter(FUNCTION, "invocations", &[Calls], "Calls that were not throttled."),
    Counter(FUNCTION, "invocation_seconds", &[Calls], "Time that calls took."),
    Counter(FUNCTION, "errors", &[CallErrors], "Calls that failed."),
    Counter(FUNCTION, "throttles", &[CallsThrottled], "Calls that were throttled."),
];

struct Gauge(&'static str, fn(&Depth, Timestamp) -> u64, &'static str);

#[rustfmt::skip]
const QUEUE_GAUGES: [Gauge; 4] = [
    Gauge("queue_visible_messages", |depth, _| depth.visible, "Messages that can be received."),
    Gauge("queue_in_flight_messages", |depth, _| depth.in_flight, "Messages that were received and not yet deleted."),
    Gauge("queue_delayed_messages", |depth, _| depth.delayed, "Messages that are still delayed."),
    Gauge("queue_oldest_message_age_seconds", age_seconds, "Age of the oldest message."),
];

/// The label that holds its name, and the start of its metrics' names.
fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Queue => "queue",
        Kind::Bus => "bus",
        Kind::Rule => "rule",
        Kind::ScheduleGroup => "schedule_group",
        Kind::Function => "function",
        Kind::Mapping => "mapping",
        Kind::Pipe => "pipe",
        Kind::Account => "account",
    }
}

fn label_names(kind: Kind) -> Vec<&'static str> {
    ["account", "region", noun(kind)].into_iter().chain((kind == Kind::Rule).then_some("bus")).collect()
}

fn label_values<'a>(subject: &Subject<'a>) -> Vec<&'a str> {
    [subject.account, subject.region, subject.name].into_iter().chain(subject.bus).collect()
}

pub(crate) fn commit_histogram(shard: ShardId) -> Histogram {
    let options = HistogramOpts::new("commit_duration_seconds", "Time that the store took to make a batch durable.");
    let options = options.namespace(PREFIX).const_label("shard", shard.0.to_string()).buckets(COMMIT_BUCKETS.into());
    Histogram::with_opts(options).expect("the name and the buckets are valid")
}

const VALID: &str = "the names are valid and distinct";

fn gauge(name: &str, help: &str, labels: &[&str]) -> GaugeVec {
    GaugeVec::new(Opts::new(name, help).namespace(PREFIX), labels).expect(VALID)
}

fn counter(name: &str, help: &str, labels: &[&str]) -> CounterVec {
    CounterVec::new(Opts::new(format!("{name}_total"), help).namespace(PREFIX), labels).expect(VALID)
}

/// Each family is written as soon as it is complete, because its series take many times the memory of their text.
struct Page(String);

impl Page {
    fn write(&mut self, family: impl IntoIterator<Item: Collector + 'static>) {
        let registry = Registry::new();
        family.into_iter().for_each(|part| registry.register(Box::new(part)).expect(VALID));
        TextEncoder::new().encode_utf8(&registry.gather(), &mut self.0).expect("a family has a name and a series");
    }

    fn single(&mut self, name: &str, help: &str, value: u64) {
        let family = gauge(name, help, &[]);
        family.with_label_values::<&str>(&[]).set(value as f64);
        self.write([family]);
    }

    fn add_counters(&mut self, engine: &Engine) {
        let meters = engine.metrics.all();
        let existing = meters.iter().filter(|(arn, _)| subject::exists(engine, arn));
        let rows: Vec<_> = existing.filter_map(|(arn, meter)| Some((Subject::parse(arn)?, meter.totals()))).collect();
        for (kind, Counter(_, name, stats, help)) in
            COUNTERS.iter().flat_map(|it| it.0.iter().map(move |kind| (*kind, it)))
        {
            let family = counter(&format!("{}_{name}", noun(kind)), help, &label_names(kind));
            for (subject, row) in rows.iter().filter(|(subject, _)| subject.kind == kind) {
                let tally = row.tally(stats);
                family.with_label_values(&label_values(subject)).inc_by(match name.rsplit('_').next() {
                    Some("seconds") => tally.sum as f64 / 1000.0,
                    Some("bytes") => tally.sum as f64,
                    _ => tally.count as f64,
                });
            }
            self.write([family]);
        }
    }

    fn add_depths(&mut self, engine: &Engine, depths: &minutes::Depths) {
        let (now, queues) = (engine.clock.now(), engine.catalog.list::<Queue>(""));
        for Gauge(name, level, help) in QUEUE_GAUGES {
            let family = gauge(name, help, &label_names(Kind::Queue));
            for queue in &queues {
                let Some(of_shard) = depths.get(&queue.address.shard) else { continue };
                let value = of_shard.get(&queue.address.id).map_or(0, |depth| level(depth, now));
                family.with_label_values(&[&queue.account, &queue.region, &queue.name]).set(value as f64);
            }
            self.write([family]);
        }
    }
}

/// What cannot be read while the store is away is left out.
pub async fn scrape(engine: &Arc<Engine>) -> String {
    let (engine, mut page, depths) = (engine.clone(), Page(String::new()), minutes::depths(engine).await);
    if depths.contains_key(&engine.home_shard().id())
        && let Ok(undelivered::Totals { events, bytes, expired }) = undelivered::totals(&engine).await
    {
        page.single("undelivered_events", "Events in the undelivered list.", events);
        page.single("undelivered_bytes", "Size of the undelivered list.", bytes);
        let family = counter("undelivered_expired", "Undelivered events that were never redriven.", &[]);
        family.with_label_values::<&str>(&[]).inc_by(expired as f64);
        page.write([family]);
    }
    // With thousands of resources this takes too long for a thread that serves requests.
    let render = move || {
        page.single("healthy", "1 while requests are served.", engine.is_healthy().into());
        if let Some(bytes) = engine.store.disk_bytes() {
            page.single("store_disk_bytes", "Bytes that the store takes on this machine's disk.", bytes);
        }
        page.write(engine.shards().iter().map(|shard| shard.commit_seconds.clone()));
        page.add_counters(&engine);
        page.add_depths(&engine, &depths);
        page.0
    };
    tokio::task::spawn_blocking(render).await.expect("rendering does not panic")
}
