//! One batch's way through the enrichment and the target, and its settlement.

mod fates;
mod invoke;
mod witness;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use outbound::failure::{ErrorCode, Failure, Retry};
use pattern::{Document, Kind, Value};
use shard::Timestamp;

use self::fates::Fates;
use self::witness::Witness;
use super::budget::Charge;
use super::driver::Flow;
use super::intake::Item;
use super::journal::{self, Data, Fault, Journal, Part, Step};
use super::plan::{Dialect, PAYLOAD_BYTES_MAX, Stage};
use super::record::Record;
use super::runners::Concern;
use super::source::Claimed;
use crate::metrics::Stat;
use crate::targets::Entry;

/// The longest execution of a pipe (AWS). A mapping has its function's time limit.
const EXECUTION_TIME_MAX: Duration = Duration::from_secs(300);

/// A record on its way to a stage.
struct Piece {
    /// The position of the message that it came from, if that can be told.
    origin: Option<usize>,
    entry: Result<Entry<'static>, Failure>,
}

impl Piece {
    fn payload_bytes(&self) -> usize {
        self.entry.as_ref().map_or(0, |entry| entry.payload.len())
    }
}

struct Execution<'a> {
    flow: &'a Flow,
    messages: &'a [Claimed],
    flushed_at: Timestamp,
    /// For what the enrichment gives, and what a bus's rules make of the batch.
    charge: Charge,
    fates: Fates,
    journal: Journal<'a>,
    witness: Witness,
    /// The latest failure.
    fault: Option<Fault>,
    /// Whether this server was to blame for one.
    is_at_fault: bool,
}

/// Returns whether the driver should slow down. A local move returns at once, with its commit under way.
pub(super) async fn run(flow: &Arc<Flow>, items: Vec<Item>) -> bool {
    let flushed_at = flow.engine.clock.now();
    flow.meters.own.observe(Stat::ExecutionSize, items.iter().map(Item::payload_bytes).sum::<usize>() as u64);
    let fates = Fates::new(items.iter().map(|item| item.group));
    let (messages, (pieces, charges)): (Vec<_>, (Vec<_>, Vec<_>)) = (items.into_iter().enumerate())
        .map(|(position, item)| (item.claimed, (Piece { origin: Some(position), entry: item.entry }, item.charge)))
        .unzip();
    let (charge, journal) = (flow.account.charge(0), Journal::new(flow));
    let mut execution = Execution {
        flow,
        messages: &messages,
        flushed_at,
        charge,
        fates,
        journal,
        witness: Witness::default(),
        fault: None,
        is_at_fault: false,
    };
    let is_in_time = tokio::select! {
        biased;
        () = execution.pass(pieces) => true,
        () = flow.engine.clock.sleep_until(flushed_at + EXECUTION_TIME_MAX), if flow.plan.dialect == Dialect::Pipe => false,
    };
    let should_slow = execution.conclude(is_in_time);
    let Execution { fates, journal, witness, charge, .. } = execution;
    flow.meters.own.add(Stat::MessagesDone, fates.done());
    flow.meters.own.add(Stat::MessagesFailed, fates.failed());
    let (records, mut fates): (_, Vec<_>) =
        (journal.into_records(), messages.into_iter().zip(fates.finish()).collect());
    witness.tell(flow, &mut fates);
    let (settled, shared) = (flow.source.settle(&flow.engine, fates, flushed_at), flow.clone());
    flow.behind.spawn(async move {
        settled.await;
        if !records.is_empty() {
            journal::deliver(&shared, &records).await;
        }
        drop((charges, charge));
    });
    should_slow
}

impl Execution<'_> {
    async fn pass(&mut self, mut pieces: Vec<Piece>) {
        let Flow { engine, plan, .. } = self.flow;
        self.journal.write(Part::Execution, Step::Started, None, || {
            let records = self.messages.iter().flat_map(Record::of).map(|record| record.to_json(engine, &plan.source));
            Data::payload(format!("[{}]", records.collect::<Vec<_>>().join(",")))
        });
        if let Some(enrichment) = &plan.enrichment {
            pieces = self.enrich(enrichment, pieces).await;
            self.charge.grow(pieces.iter().map(Piece::payload_bytes).sum());
        }
        if self.fates.done() == 0 {
            return;
        }
        if pieces.is_empty() {
            return self.journal.note(Part::Target, Step::StageSkipped);
        }
        self.send(Part::Target, &plan.target, pieces).await;
    }

    /// Returns what is to go to the target.
    async fn enrich(&mut self, enrichment: &Stage, pieces: Vec<Piece>) -> Vec<Piece> {
        match self.send(Part::Enrichment, enrichment, pieces).await {
            invoke::Answer::Payload(response) => self.elements(&response),
            invoke::Answer::Verdict => self.source_records(),
            invoke::Answer::None => Vec::new(),
        }
    }

    /// The enrichment only said which messages failed, so the others go on as they are.
    fn source_records(&self) -> Vec<Piece> {
        let (Flow { engine, plan, .. }, now) = (self.flow, self.flow.engine.clock.now());
        let admitted = self.messages.iter().enumerate().filter_map(|(position, claimed)| {
            let entry = Record::of(claimed).ok()?.admit(engine, plan, &plan.target, now)?;
            Some(Piece { origin: Some(position), entry })
        });
        admitted.collect()
    }

    /// The records in an enrichment's response.
    fn elements(&mut self, response: &str) -> Vec<Piece> {
        let (plan, now) = (&self.flow.plan, self.flow.engine.clock.now());
        let positions: HashMap<_, _> = self.ids().zip(0..).collect();
        let only = (self.messages.len() == 1).then_some(0);
        let piece = |element: Value, text: &dyn Fn() -> String| {
            let id = element.get("messageId").and_then(Value::as_str);
            let origin = id.and_then(|id| positions.get(&*id).copied()).or(only);
            Piece { origin, entry: plan.transform(&plan.target, element, text, now) }
        };
        let document = match Document::parse(response) {
            Ok(document) => document,
            Err(_) if response.trim_ascii().is_empty() => return Vec::new(),
            Err(_) => return vec![piece(Document::string(response).root(), &|| response.to_owned())],
        };
        let root = document.root();
        match root.kind() {
            Kind::Null => Vec::new(),
            Kind::Object if root.members().next().is_none() => Vec::new(),
            Kind::String if root.as_str().is_some_and(|text| text.is_empty()) => Vec::new(),
            Kind::Array => self.within_limits(root.elements().map(|element| piece(element, &|| element.to_string()))),
            _ => vec![piece(root, &|| root.to_string())],
        }
    }

    /// All of `pieces`, or none if they are more than the target takes in one execution.
    fn within_limits(&mut self, pieces: impl Iterator<Item = Piece>) -> Vec<Piece> {
        let (limit, mut all, mut bytes) = (self.flow.plan.target.records_max(), Vec::new(), 0);
        for piece in pieces {
            bytes += piece.payload_bytes();
            if all.len() == limit || bytes > PAYLOAD_BYTES_MAX {
                self.refuse_batch(format!(
                    "The enrichment gave more records than the target takes: {limit}, and {PAYLOAD_BYTES_MAX} bytes."
                ));
                return Vec::new();
            }
            all.push(piece);
        }
        all
    }

    /// Fails the batch without calling the target.
    fn refuse_batch(&mut self, reason: String) {
        self.fail(None, Failure::permanent(ErrorCode::InvalidParameter, reason), &self.flow.plan.target);
        self.journal.note(Part::Target, Step::InvocationSkipped);
        self.journal.write(Part::Target, Step::StageFailed, self.fault.as_ref(), Data::default);
    }

    fn ids(&self) -> impl Iterator<Item = String> {
        self.messages.iter().map(|claimed| Record::of(claimed).map(|record| record.id()).unwrap_or_default())
    }

    /// Fails the message at `origin`, or the whole batch. A passing fault of this server's releases the batch instead.
    fn fail(&mut self, origin: Option<usize>, failure: Failure, stage: &Stage) {
        // A damaged message is an internal error too, but a permanent one: it must reach the dead-letter queue.
        if failure.code == ErrorCode::InternalError && failure.retry != Retry::Never {
            self.is_at_fault = true;
            self.fates.release_all();
        } else {
            self.fates.fail(origin);
            self.witness.failed(origin, stage, &failure);
        }
        self.fault = Some(Fault { failure, service: stage.target.arn().service.clone(), request_id: None });
    }

    /// Returns whether the driver should slow down.
    fn conclude(&mut self, is_in_time: bool) -> bool {
        if !is_in_time {
            let message = format!("The execution took more than {} seconds.", EXECUTION_TIME_MAX.as_secs());
            self.fail(None, Failure::transient(ErrorCode::Timeout, message), &self.flow.plan.target);
        }
        self.fates.keep_order();
        let (done, failure) = (self.fates.done(), self.fault.as_ref().map(|fault| &fault.failure));
        let step = match failure.map(|failure| failure.code) {
            None => Step::Succeeded,
            Some(_) if !is_in_time => Step::Timeout,
            Some(_) if done > 0 => Step::PartiallyFailed,
            Some(ErrorCode::Throttling) => Step::Throttled,
            Some(_) => Step::Failed,
        };
        self.journal.write(Part::Execution, step, self.fault.as_ref(), Data::default);
        self.flow
            .health
            .report(Concern::Execution, failure.map(|failure| format!("The last batch had an error: {failure}")));
        // Released messages come back at once, so even a mapping that errors do not slow must pause for them.
        self.is_at_fault || (done == 0 && self.flow.plan.dialect != Dialect::Mapping { reports_failures: true })
    }
}
