//! `Invoke`.

use outbound::function::{Context, WhenBusy};
use wire::lambda::error::SERVICE;
use wire::lambda::{InvocationRequest, InvocationResponse};
use wire::{Blob, Error};

use super::{Caller, existing, function_arn, invalid};

pub async fn invoke(caller: &Caller<'_>, request: InvocationRequest) -> Result<InvocationResponse, Error> {
    let arn = function_arn(caller, &request.function_name, request.qualifier.as_deref())?;
    let function = existing(caller, &arn)?;
    if request.invocation_type.is_some_and(|kind| kind != "RequestResponse") {
        return Err(invalid("Only the invocation type RequestResponse is implemented."));
    }
    let event = request.payload.unwrap_or_default().0;
    let response = function.invoke(caller.engine, event, Context::new(arn, WhenBusy::Wait)).await;
    let response = response.map_err(|error| SERVICE.with(error.to_string()))?;
    Ok(InvocationResponse {
        function_error: response.failed.then(|| "Unhandled".into()),
        payload: Some(Blob(response.payload)),
        ..InvocationResponse::default()
    })
}
