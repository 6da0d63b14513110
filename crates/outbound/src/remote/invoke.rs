//! Lambda functions and Step Functions state machines, which can answer.

use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use super::transport::{CALL_TIMEOUT, Call, JSON_1_0, Operation};
use super::{Arn, Remote, RemoteFailure, Service};
use crate::destination::url::encode;

const START_EXECUTION: Operation = Operation("AWSStepFunctions.StartExecution", JSON_1_0);
const START_SYNC_EXECUTION: Operation = Operation("AWSStepFunctions.StartSyncExecution", JSON_1_0);

/// Whether to wait for the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invocation {
    /// Of state machines, only Express ones allow it.
    RequestResponse { timeout: Duration },
    /// The response is empty.
    FireAndForget,
}

/// The answer of a function or execution that ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Response {
    /// The result, or with `error` its description: Lambda's error object, or an execution's cause.
    pub payload: Bytes,
    /// If the code failed: Lambda's `X-Amz-Function-Error`, or an execution's error name or else its status.
    pub error: Option<String>,
}

#[derive(Deserialize)]
struct Execution {
    status: String,
    output: Option<String>,
    error: Option<String>,
    cause: Option<String>,
}

impl Remote {
    /// Runs a function or a state machine. A failure of its own code is an `Ok` with [`Response::error`] set.
    pub async fn invoke(&self, arn: &str, payload: Bytes, invocation: Invocation) -> Result<Response, RemoteFailure> {
        let arn = Arn::parse(arn)?;
        match arn.service {
            Service::Lambda => self.invoke_function(arn, payload, invocation).await,
            Service::States => self.start_execution(arn, &payload, invocation).await,
            _ => Err(RemoteFailure::invalid(format!("{} is not a function or a state machine", arn.text))),
        }
    }

    async fn invoke_function(
        &self,
        arn: Arn<'_>,
        payload: Bytes,
        invocation: Invocation,
    ) -> Result<Response, RemoteFailure> {
        let (invocation_type, timeout) = match invocation {
            Invocation::RequestResponse { timeout } => ("RequestResponse", timeout),
            Invocation::FireAndForget => ("Event", CALL_TIMEOUT),
        };
        let path = format!("/2015-03-31/functions/{}/invocations", encode(arn.text));
        let mut call = Call { path, timeout, ..Call::new("application/json", payload) };
        call.headers.push(("x-amz-invocation-type", invocation_type));
        let reply = self.send(arn, call).await?;
        let error = reply.headers.get("x-amz-function-error");
        Ok(Response { payload: reply.body, error: error.map(|kind| String::from_utf8_lossy(kind.as_bytes()).into()) })
    }

    async fn start_execution(
        &self,
        arn: Arn<'_>,
        payload: &[u8],
        invocation: Invocation,
    ) -> Result<Response, RemoteFailure> {
        let input =
            str::from_utf8(payload).map_err(|_| RemoteFailure::invalid("an execution's input must be UTF-8"))?;
        let input = json!({"stateMachineArn": arn.text, "input": input});
        let Invocation::RequestResponse { timeout } = invocation else {
            return self.send(arn, Call::json(START_EXECUTION, &input)).await.map(|_| Response::default());
        };
        let call = Call { host_prefix: "sync-", timeout, ..Call::json(START_SYNC_EXECUTION, &input) };
        let Execution { status, output, error, cause } = self.send_json(arn, call).await?;
        let (payload, error) = if status == "SUCCEEDED" { (output, None) } else { (cause, error.or(Some(status))) };
        Ok(Response { payload: payload.unwrap_or_default().into(), error })
    }
}
