//! `Invoke`: of a local function, or of one that a remote serves.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use engine::functions::{EVENT_BYTES_MAX, Function, LATEST};
use engine::targets::REMOTE_RESULT_TIMEOUT;
use outbound::failure::{ErrorCode, Failure};
use outbound::function::{Context, NotReached, WhenBusy};
use outbound::remote::{Invocation, Remote};
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;
use wire::lambda::error::{
    ACCESS_DENIED, INVALID_PARAMETER_VALUE, INVALID_REQUEST_CONTENT, REQUEST_TOO_LARGE, RESOURCE_NOT_FOUND, SERVICE,
    TOO_MANY_REQUESTS,
};
use wire::lambda::{InvocationRequest, InvocationResponse};
use wire::{Blob, Error};

use super::{Caller, existing, function_arn, refuse_unsupported, unavailable};

/// AWS's limits.
const REQUEST_BYTES_MAX: usize = 6 << 20;
const CLIENT_CONTEXT_BYTES_MAX: usize = 3583;

/// Calls that are being passed on to remotes (ours). This also ends a loop of servers that pass calls to each other.
static FORWARDED: Semaphore = Semaphore::const_new(256);

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    RequestResponse,
    Event,
    DryRun,
}

impl Mode {
    fn response(self) -> InvocationResponse {
        let (status, executed_version) = match self {
            Self::RequestResponse => (200, Some(LATEST.into())),
            Self::Event => (202, None),
            Self::DryRun => (204, None),
        };
        InvocationResponse { status_code: Some(status), executed_version, ..InvocationResponse::default() }
    }
}

pub async fn invoke(caller: &Caller<'_>, mut request: InvocationRequest) -> Result<InvocationResponse, Error> {
    refuse_unsupported([
        ("durable functions", request.durable_execution_name.is_some()),
        ("tenant isolation", request.tenant_id.is_some()),
    ])?;
    let mode = match request.invocation_type.as_deref() {
        Some("Event") => Mode::Event,
        Some("DryRun") => Mode::DryRun,
        _ => Mode::RequestResponse,
    };
    let arn = function_arn(caller, &request.function_name, request.qualifier.as_deref())?;
    let event = check_event(request.payload.take().unwrap_or_default().0, mode)?;
    let function = match (existing(caller, &arn), caller.engine.remotes.serving(&arn)) {
        (Err(_), Some(remote)) => return forward(remote, &arn, event, mode, &request).await,
        (function, _) => function?,
    };
    match mode {
        Mode::RequestResponse => return call(caller, function, arn, event, request).await,
        Mode::Event => enqueue(caller, &function, &arn, &event).await?,
        Mode::DryRun => {}
    }
    Ok(mode.response())
}

fn check_event(payload: Bytes, mode: Mode) -> Result<Bytes, Error> {
    let limit = if mode == Mode::Event { EVENT_BYTES_MAX } else { REQUEST_BYTES_MAX };
    if payload.len() > limit {
        return Err(REQUEST_TOO_LARGE.with(format!("Request must be at most {limit} bytes for this invocation type")));
    }
    if payload.is_empty() {
        return Ok(Bytes::from_static(b"{}"));
    }
    let refuse = |reason| INVALID_REQUEST_CONTENT.with(format!("Could not parse request body into json: {reason}"));
    check_json(&payload).map_err(refuse)?;
    Ok(payload)
}

fn check_json(bytes: &[u8]) -> Result<&str, String> {
    let text = str::from_utf8(bytes).map_err(|error| error.to_string())?;
    serde_json::from_str::<IgnoredAny>(text).map(|_| text).map_err(|error| error.to_string())
}

fn check_client_context(encoded: &str) -> Result<String, Error> {
    let decoded = BASE64_STANDARD.decode(encoded).ok().filter(|_| encoded.len() <= CLIENT_CONTEXT_BYTES_MAX);
    decoded.and_then(|bytes| check_json(&bytes).ok().map(String::from)).ok_or_else(|| {
        INVALID_REQUEST_CONTENT.with(format!(
            "Client context must be a valid Base64-encoded JSON object of at most {CLIENT_CONTEXT_BYTES_MAX} bytes."
        ))
    })
}

fn trace_header<'a>(caller: &Caller<'a>) -> Option<&'a str> {
    caller.parts.headers.get("x-amzn-trace-id")?.to_str().ok()
}

async fn call(
    caller: &Caller<'_>,
    function: Arc<Function>,
    arn: String,
    event: Bytes,
    request: InvocationRequest,
) -> Result<InvocationResponse, Error> {
    // A limit that nobody chose is this machine's, and AWS would not have throttled the call.
    let when_busy = if function.reserved_concurrency.is_some() { WhenBusy::Throttle } else { WhenBusy::Wait };
    let context = Context {
        request_id: caller.request_id,
        client_context: request.client_context.as_deref().map(check_client_context).transpose()?,
        trace_id: trace_header(caller).map(String::from),
        ..Context::new(arn, when_busy)
    };
    let response = function.invoke(caller.engine, event, context).await.map_err(|error| match error {
        NotReached::Throttled(_) => TOO_MANY_REQUESTS
            .with("Rate Exceeded.")
            .member("Reason", "ReservedFunctionConcurrentInvocationLimitExceeded"),
        NotReached::Unavailable(failure) => unavailable(failure.message),
    })?;
    let wants_tail = request.log_type.as_deref() == Some("Tail");
    Ok(InvocationResponse {
        function_error: response.failed.then(|| "Unhandled".into()),
        log_result: wants_tail.then(|| BASE64_STANDARD.encode(response.log_tail)),
        payload: Some(Blob(if response.payload.is_empty() { Bytes::from_static(b"null") } else { response.payload })),
        ..Mode::RequestResponse.response()
    })
}

async fn enqueue(caller: &Caller<'_>, function: &Function, arn: &str, event: &[u8]) -> Result<(), Error> {
    caller.engine.check_room().map_err(unavailable)?;
    let mut effects = Vec::new();
    caller.engine.invoke_later(function, arn, &String::from_utf8_lossy(event), caller.request_id, &mut effects);
    caller.engine.apply(effects).await.map_err(unavailable)
}

/// The remote's answer is the caller's: it is the remote that queues and retries an asynchronous event.
async fn forward(
    remote: &Remote,
    arn: &str,
    event: Bytes,
    mode: Mode,
    request: &InvocationRequest,
) -> Result<InvocationResponse, Error> {
    refuse_unsupported([
        ("DryRun for a remote's function", mode == Mode::DryRun),
        ("the log tail of a remote's function", request.log_type.as_deref() == Some("Tail")),
        ("ClientContext for a remote's function", request.client_context.is_some()),
    ])?;
    let _turn = FORWARDED.try_acquire().map_err(|_| TOO_MANY_REQUESTS.with("Rate Exceeded."))?;
    let invocation = match mode {
        Mode::Event => Invocation::FireAndForget,
        _ => Invocation::RequestResponse { timeout: REMOTE_RESULT_TIMEOUT },
    };
    let response = remote.invoke(arn, event, invocation).await.map_err(|refusal| remote_error(refusal.into()))?;
    Ok(InvocationResponse {
        function_error: response.error.map(|_| "Unhandled".into()),
        payload: Some(Blob(response.payload)),
        executed_version: None,
        ..mode.response()
    })
}

fn remote_error(Failure { code, message, .. }: Failure) -> Error {
    let kind = match code {
        ErrorCode::NoResource => RESOURCE_NOT_FOUND,
        ErrorCode::NoPermissions => ACCESS_DENIED,
        ErrorCode::Throttling => TOO_MANY_REQUESTS,
        ErrorCode::InvalidParameter => INVALID_PARAMETER_VALUE,
        _ => SERVICE,
    };
    kind.with(message)
}
