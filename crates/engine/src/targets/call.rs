//! One attempt at a target that is outside this server's commits.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use outbound::destination::{Answer, TargetParameters};
use outbound::failure::{ErrorCode, Failure};
use outbound::function::{Context, WhenBusy};
use outbound::remote::{self, Invocation, Remote, RemoteFailure};
use pattern::Document;

use super::{Deed, Entry, Kind, Target};
use crate::access::Resource;
use crate::engine::Engine;

/// The longest that a function can run (AWS's limit), and a margin for the network.
pub const REMOTE_RESULT_TIMEOUT: Duration = Duration::from_secs(15 * 60 + 10);
/// It is stored with each retry (ours).
const ERROR_OBJECT_BYTES_MAX: usize = 32 << 10;

/// The target took the entry.
#[derive(Debug)]
pub enum Reply {
    Body(Bytes),
    Http(Box<Answer>),
}

impl Reply {
    const EMPTY: Self = Self::Body(Bytes::new());

    /// Empty unless a function, a state machine or an API destination answered. Fails if it is damaged or too large.
    pub fn body(&self) -> Result<Bytes, Failure> {
        match self {
            Self::Body(body) => Ok(body.clone()),
            Self::Http(answer) => answer.body(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[error("{failure}")]
pub struct CallFailure {
    pub failure: Failure,
    /// A remote's own name for the error.
    pub service_code: Option<String>,
    /// The function or execution was reached, and its own code failed.
    pub is_function_error: bool,
    /// What a local function gave as its error, unless that is longer than [`ERROR_OBJECT_BYTES_MAX`].
    pub error_object: Option<String>,
}

impl CallFailure {
    /// The function's own words, fit for a message attribute.
    pub(crate) fn error_message(&self) -> Option<String> {
        let error: serde_json::Value = serde_json::from_str(self.error_object.as_ref()?).ok()?;
        Some(Failure::permanent(self.failure.code, error["errorMessage"].as_str()?).message)
    }
}

impl From<Failure> for CallFailure {
    fn from(failure: Failure) -> Self {
        Self { failure, service_code: None, is_function_error: false, error_object: None }
    }
}

impl From<RemoteFailure> for CallFailure {
    fn from(RemoteFailure { failure, service_code }: RemoteFailure) -> Self {
        Self { service_code, ..failure.into() }
    }
}

fn function_error(failure: Failure) -> CallFailure {
    CallFailure { is_function_error: true, ..failure.into() }
}

fn payload(entry: &Entry) -> Bytes {
    Bytes::copy_from_slice(entry.payload.as_bytes())
}

impl Target {
    /// Gives one result for each entry, in order, in as many requests as the target's limits call for. It first waits,
    /// in the server's time, for an API destination's rate limit. Not for a target that [is staged](Self::is_staged).
    pub async fn call(&self, engine: &Arc<Engine>, entries: &[Entry<'_>]) -> Vec<Result<Reply, CallFailure>> {
        if let Some(destination) = engine.api_destination(&self.config.arn) {
            for _ in entries {
                destination.limiter.wait(&engine.clock, destination.rate_per_second).await;
            }
        }
        self.call_at_once(engine, entries).await
    }

    /// For a caller that has seen to the rate limit itself.
    pub(crate) async fn call_at_once(
        &self,
        engine: &Arc<Engine>,
        entries: &[Entry<'_>],
    ) -> Vec<Result<Reply, CallFailure>> {
        if let Err(failure) = self.admit_outside(engine) {
            return entries.iter().map(|_| Err(failure.clone().into())).collect();
        }
        if let Some(remote) = self.remote.as_ref().filter(|_| !(self.config.synchronous && self.kind.takes_array())) {
            return self.send_batches(remote, entries).await;
        }
        let mut results = Vec::with_capacity(entries.len());
        for entry in entries {
            results.push(match (&self.remote, self.kind) {
                (Some(remote), _) => self.await_remote(remote, entry).await,
                (None, Kind::Function) => self.await_function(engine, entry).await,
                (None, Kind::ApiDestination) => self.request(engine, entry).await.map_err(Into::into),
                (None, Kind::LogGroup) => self.log(engine, entry).map_err(Into::into),
                (None, kind) => {
                    Err(Failure::permanent(ErrorCode::NoResource, kind.unserved(&self.config.arn).0).into())
                }
            });
        }
        results
    }

    /// For a remote or a log group, whose existence and policy are not known here.
    fn admit_outside(&self, engine: &Engine) -> Result<(), Failure> {
        let deed = Deed { is_remote: self.is_remote(), ..Deed::local(self.kind, Resource::new(&self.config.arn)) };
        let admit = |deed| self.admit(engine, engine.access.generation(), deed);
        match self.kind {
            // The right to write is a right on the group's streams.
            Kind::LogGroup => {
                let streams = format!("{}:log-stream:*", self.config.arn.trim_end_matches(":*"));
                admit(&Deed { resource: Resource::new(&streams), ..deed })
            }
            Kind::StateMachine if self.config.synchronous => {
                admit(&Deed { action: "states:StartSyncExecution", ..deed })
            }
            _ if deed.is_remote => admit(&deed),
            _ => Ok(()),
        }
    }

    async fn await_function(&self, engine: &Arc<Engine>, entry: &Entry<'_>) -> Result<Reply, CallFailure> {
        let function = self.function(engine)?;
        let mut context = Context::new(&self.config.arn, WhenBusy::Wait);
        context.request_id = entry.request_id.unwrap_or(context.request_id);
        context.trace_id = entry.trace_header.map(String::from);
        let response = function.invoke(engine, payload(entry), context).await.map_err(Failure::from)?;
        let is_kept = response.failed && response.payload.len() <= ERROR_OBJECT_BYTES_MAX;
        let error_object = is_kept.then(|| String::from_utf8_lossy(&response.payload).into_owned());
        response
            .into_result()
            .map(Reply::Body)
            .map_err(|failure| CallFailure { error_object, ..function_error(failure) })
    }

    async fn request(&self, engine: &Engine, entry: &Entry<'_>) -> Result<Reply, Failure> {
        let generation = engine.access.generation();
        let destination = engine.api_destination(&self.config.arn).ok_or_else(|| self.missing())?;
        self.admit(engine, generation, &Deed::local(self.kind, Resource::new(&self.config.arn)))?;
        entry.parameters.check_size()?;
        let super::Parameters { path_values, headers, query, .. } = entry.parameters.clone();
        let parameters = TargetParameters { path_values, headers, query };
        let answer = destination.open(engine)?.invoke(&engine.client, payload(entry), &parameters).await?;
        Ok(Reply::Http(Box::new(answer)))
    }

    /// Writes one line of JSON, in which no text of the event's can start another line.
    fn log(&self, engine: &Engine, entry: &Entry<'_>) -> Result<Reply, Failure> {
        let time = entry.parameters.timestamp()?.unwrap_or_else(|| engine.clock.now());
        let group = self.arn.resource.split(':').nth(1).unwrap_or_default();
        let stream = serde_json::json!(entry.parameters.log_stream_name);
        let message = Document::parse(&entry.payload).unwrap_or_else(|_| Document::string(&entry.payload));
        let (group, timestamp, message) = (serde_json::json!(group), time.0, message.root());
        tracing::info!(r#"{{"logGroup":{group},"logStream":{stream},"timestamp":{timestamp},"message":{message}}}"#);
        Ok(Reply::EMPTY)
    }

    async fn await_remote(&self, remote: &Remote, entry: &Entry<'_>) -> Result<Reply, CallFailure> {
        let invocation = Invocation::RequestResponse { timeout: REMOTE_RESULT_TIMEOUT };
        let response = remote.invoke(&self.config.arn, payload(entry), invocation).await?;
        let Some(error) = response.error else { return Ok(Reply::Body(response.payload)) };
        let message = format!("{error}: {}", String::from_utf8_lossy(&response.payload));
        Err(function_error(Failure::transient(ErrorCode::ErrorFromTarget, message)))
    }

    async fn send_batches(&self, remote: &Remote, entries: &[Entry<'_>]) -> Vec<Result<Reply, CallFailure>> {
        let mut valid = Vec::with_capacity(entries.len());
        let checked: Vec<_> = entries.iter().map(|entry| for_remote(entry).map(|entry| valid.push(entry))).collect();
        let mut sent = remote.deliver(&self.config.arn, &valid).await.into_iter();
        let result = |checked: Result<(), Failure>| {
            checked?;
            sent.next().expect("each entry has a result").map(|()| Reply::EMPTY).map_err(CallFailure::from)
        };
        checked.into_iter().map(result).collect()
    }
}

fn for_remote(entry: &Entry) -> Result<remote::Entry, Failure> {
    let parameters = entry.parameters.clone();
    Ok(remote::Entry {
        payload: entry.payload.to_string(),
        time: parameters.timestamp()?.map(|time| UNIX_EPOCH + time.since(shard::Timestamp(0))),
        message_group_id: parameters.message_group_id,
        message_deduplication_id: parameters.message_deduplication_id,
        message_attributes: entry.attributes.iter().map(|(name, value)| ((*name).into(), value.clone())).collect(),
        source: parameters.source,
        detail_type: parameters.detail_type,
        resources: parameters.resources,
        partition_key: parameters.partition_key,
        log_stream_name: parameters.log_stream_name,
    })
}
