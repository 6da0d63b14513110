//! One stage of an execution: its records are sent, and what comes back is laid on the messages that they came from.

use outbound::failure::{ErrorCode, Failure};
use uuid::Uuid;

use super::{Execution, Piece};
use crate::buses::fan_out::weight;
use crate::driver::Effects;
use crate::pipes::driver::Flow;
use crate::pipes::journal::{Data, Part, Step};
use crate::pipes::plan::{Dialect, Stage};
use crate::pipes::scaling::retry_pause;
use crate::pipes::source::Claimed;
use crate::pipes::verdict::{self, Report};
use crate::targets::{CallFailure, Entry, Kind, Reply};

/// What a stage gave back.
pub(super) enum Answer {
    None,
    Payload(String),
    /// A failure list, which has been applied.
    Verdict,
}

/// Entries to send, and the message that each came from.
#[derive(Default)]
struct Load {
    origins: Vec<Option<usize>>,
    entries: Vec<Entry<'static>>,
}

impl Load {
    fn payloads(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| &*entry.payload).collect()
    }

    /// For the execution log.
    fn text(&self) -> String {
        match self.payloads()[..] {
            [only] => only.to_owned(),
            ref all => format!("[{}]", all.join(",")),
        }
    }

    /// The whole batch as one entry. It fails as a whole.
    fn into_array(self, dialect: Dialect) -> Self {
        let (open, close) = dialect.brackets();
        let bytes = self.entries.iter().map(|entry| entry.payload.len() + 1).sum::<usize>();
        let mut array = String::with_capacity(open.len() + bytes + close.len());
        for entry in &self.entries {
            array.push_str(if array.is_empty() { open } else { "," });
            array.push_str(&entry.payload);
        }
        let entry = Entry { payload: (array + close).into(), request_id: Some(Uuid::new_v4()), ..Entry::default() };
        Self { origins: vec![None], entries: vec![entry] }
    }
}

impl Execution<'_> {
    pub(super) async fn send(&mut self, part: Part, stage: &Stage, pieces: Vec<Piece>) -> Answer {
        let entered_with = self.fates.done();
        self.journal.note(part, Step::StageEntered);
        let load = self.gather(part, stage, pieces);
        let answer = if load.entries.is_empty() {
            self.journal.note(part, Step::InvocationSkipped);
            Answer::None
        } else {
            self.invoke(part, stage, &load).await
        };
        let step =
            self.ending(part, entered_with, [Step::StageSucceeded, Step::StagePartiallyFailed, Step::StageFailed]);
        self.journal.write(part, step, self.fault.as_ref(), || match &answer {
            _ if step != Step::StageSucceeded => Data::default(),
            Answer::Payload(response) if part == Part::Enrichment => Data::payload(response.clone()),
            _ => Data::payload(load.text()),
        });
        answer
    }

    /// Chooses by how many of `before` messages are still done. An enrichment has no step for a partial failure.
    fn ending(&self, part: Part, before: usize, [all, some, none]: [Step; 3]) -> Step {
        match self.fates.done() {
            0 => none,
            done if done < before && part == Part::Target => some,
            _ => all,
        }
    }

    /// Fails what could not be transformed, and packs the rest as the stage takes it.
    fn gather(&mut self, part: Part, stage: &Stage, pieces: Vec<Piece>) -> Load {
        let mut has_failures = false;
        for Piece { origin, entry } in &pieces {
            if let Err(failure) = entry {
                self.fail(*origin, failure.clone(), stage);
                has_failures = true;
            }
        }
        let sendable = pieces.into_iter().filter(|piece| self.fates.may_send(piece.origin));
        let lineage = |origin: Option<usize>| origin.map(|position| self.messages[position].lineage());
        let entry = |piece: Piece| Some((piece.origin, Entry { lineage: lineage(piece.origin), ..piece.entry.ok()? }));
        let (origins, entries) = sendable.filter_map(entry).unzip();
        let mut load = Load { origins, entries };
        if stage.target.kind().takes_array() && !load.entries.is_empty() {
            load = load.into_array(self.flow.plan.dialect);
            if load.entries[0].payload.len() > stage.bytes_max() {
                let message = format!("The payload for {} is larger than {} bytes.", stage.arn(), stage.bytes_max());
                self.fail(None, Failure::permanent(ErrorCode::InvalidParameter, message), stage);
                load = Load::default();
            }
        }
        if stage.has_template() {
            self.journal.note(part, Step::TransformationStarted);
            match has_failures {
                true => self.journal.write(part, Step::TransformationFailed, self.fault.as_ref(), Data::default),
                false => self.journal.write(part, Step::TransformationSucceeded, None, || Data::payload(load.text())),
            }
        }
        load
    }

    async fn invoke(&mut self, part: Part, stage: &Stage, load: &Load) -> Answer {
        let before = self.fates.done();
        self.journal.note(part, Step::InvocationStarted);
        if part == Part::Target {
            self.witness.invoked(stage, &load.origins, load.entries[0].request_id);
        }
        let response =
            if stage.target.is_staged() { self.stage(stage, load).await } else { self.call(stage, load).await };
        let is_verdict = response.as_ref().is_some_and(|response| self.judge(stage, response));
        if let Some(fault) = self.fault.as_mut().filter(|_| self.fates.done() < before) {
            fault.request_id = load.entries[0].request_id;
        }
        let steps = [Step::InvocationSucceeded, Step::InvocationPartiallyFailed, Step::InvocationFailed];
        self.journal.write(part, self.ending(part, before, steps), self.fault.as_ref(), || {
            let refusal = || self.fault.as_ref().map(|fault| fault.failure.message.clone());
            Data { payload: None, request: Some(load.text()), response: response.clone().or_else(refusal) }
        });
        if is_verdict { Answer::Verdict } else { response.map_or(Answer::None, Answer::Payload) }
    }

    /// In a local move, each message's effects are committed with its deletion, and so happen exactly once. Those of a
    /// whole batch cannot go with any one message, which someone else may have deleted meanwhile.
    async fn stage(&mut self, stage: &Stage, load: &Load) -> Option<String> {
        let Flow { engine, plan, source, .. } = self.flow;
        let (is_atomic, mut apart) = (source.is_local() && plan.is_local_move(), Effects::new());
        let mut multiplied = 0;
        for (&origin, entry) in load.origins.iter().zip(&load.entries) {
            if !self.fates.may_send(origin) {
                continue;
            }
            let mut effects = Effects::with_capacity(2);
            // Rules multiply an event, and what they make of the whole batch must fit one commit and the budget.
            let staged = match stage.target.kind() {
                Kind::Bus => {
                    stage.target.put(engine, entry, multiplied, &mut effects).map(|()| multiplied += weight(&effects))
                }
                _ => stage.target.stage(engine, entry, &mut effects),
            };
            let sources = origin.map_or(self.messages, |position| &self.messages[position..=position]);
            if let Some(key) = sources.iter().find_map(Claimed::sealed_with).or(plan.key.as_ref()) {
                key.seal_effects(&mut effects);
            }
            match (staged, origin) {
                (Ok(()), Some(position)) if is_atomic => self.fates.attach(position, effects),
                (Ok(()), _) => apart.append(&mut effects),
                (Err(failure), _) => self.fail(origin, failure, stage),
            }
        }
        self.charge.grow(multiplied);
        if !apart.is_empty()
            && self.fates.done() > 0
            && let Err(error) = engine.apply(apart).await
        {
            self.fail(None, Failure::transient(ErrorCode::InternalError, error.to_string()), stage);
        }
        None
    }

    /// Returns the response, which only a target that takes one entry at a time has.
    async fn call(&mut self, stage: &Stage, load: &Load) -> Option<String> {
        let mut response = None;
        for (&origin, result) in load.origins.iter().zip(self.attempt(stage, load).await) {
            match result.map_err(|refusal| refusal.failure).and_then(|reply| reply.body()) {
                Ok(body) => response = Some(body),
                Err(failure) => self.fail(origin, failure, stage),
            }
        }
        response.map(|body| String::from_utf8_lossy(&body).into_owned())
    }

    /// A mapping offers a throttled batch again for as long as its visibility timeout lasts.
    async fn attempt(&self, stage: &Stage, load: &Load) -> Vec<Result<Reply, CallFailure>> {
        let (Flow { engine, plan, source, stop, .. }, mut throttles) = (self.flow, 0);
        loop {
            let results = stage.target.call(engine, &load.entries).await;
            let is_throttled = matches!(&results[..], [Err(refusal)] if refusal.failure.code == ErrorCode::Throttling);
            let pause = retry_pause(throttles);
            let has_time = || engine.clock.now() + pause < self.flushed_at + source.visibility_timeout(engine);
            let is_retried = is_throttled && plan.dialect != Dialect::Pipe && has_time();
            if !is_retried || stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return results;
            }
            throttles += 1;
        }
    }

    /// Applies a failure list, and returns whether the response was one.
    fn judge(&mut self, stage: &Stage, response: &str) -> bool {
        let dialect = self.flow.plan.dialect;
        if dialect == (Dialect::Mapping { reports_failures: false }) {
            return false;
        }
        let failure = |message: &str| Failure::transient(ErrorCode::ErrorFromTarget, message);
        match verdict::read(response, self.ids()) {
            Report::Silent => return false,
            Report::NotJson if dialect == Dialect::Pipe => return false,
            Report::NotJson => self.fail(None, failure("The response is not JSON."), stage),
            Report::Invalid(reason) => self.fail(None, failure(&format!("The response is invalid: {reason}.")), stage),
            Report::Failures(positions) => {
                let listed = failure(&format!("The response lists {} of the messages as failed.", positions.len()));
                positions.into_iter().for_each(|position| self.fail(Some(position), listed.clone(), stage));
            }
        }
        true
    }
}
