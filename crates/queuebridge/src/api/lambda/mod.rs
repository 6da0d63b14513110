//! AWS Lambda: functions, their calls and their event source mappings.

mod access;
mod asynchronous;
mod concurrency;
mod configuration;
mod functions;
mod invoke;
mod mappings;
mod permissions;
mod tags;

use std::sync::Arc;

use engine::Edit;
use engine::functions::{Function, split_qualifier};
use engine::targets::Service;
use uuid::Uuid;
use wire::Error;
use wire::lambda::error::{INVALID_PARAMETER_VALUE, PRECONDITION_FAILED, RESOURCE_NOT_FOUND, SERVICE};

use super::{Caller, operations, resources};

operations! {
    "lambda", |request|
    "AddPermission" on access::function(&request.function_name) => permissions::add,
    "CreateEventSourceMapping" on resources::all() => mappings::create,
    "CreateFunction" on access::function(&request.function_name) => functions::create,
    "DeleteEventSourceMapping" on access::mapping(&request.uuid) => mappings::delete,
    "DeleteFunction" on access::function(&request.function_name) => functions::delete,
    "DeleteFunctionConcurrency" on access::function(&request.function_name) => concurrency::delete,
    "DeleteFunctionEventInvokeConfig" on access::function(&request.function_name) => asynchronous::delete,
    "GetEventSourceMapping" on access::mapping(&request.uuid) => mappings::get,
    "GetFunction" on access::function(&request.function_name) => functions::get,
    "GetFunctionCodeSigningConfig" on access::function(&request.function_name) => functions::get_code_signing_config,
    "GetFunctionConcurrency" on access::function(&request.function_name) => concurrency::get,
    "GetFunctionConfiguration" on access::function(&request.function_name) => functions::get_configuration,
    "GetFunctionEventInvokeConfig" on access::function(&request.function_name) => asynchronous::get,
    "GetPolicy" on access::function(&request.function_name) => permissions::get_policy,
    "Invoke" as "InvokeFunction" on access::invocation(request) => invoke::invoke,
    "ListEventSourceMappings" on resources::all() => mappings::list,
    "ListFunctionEventInvokeConfigs" on access::function(&request.function_name) => asynchronous::list,
    "ListFunctions" on resources::all() => functions::list,
    "ListTags" on access::tagged(&request.resource) => tags::list,
    "ListVersionsByFunction" on access::function(&request.function_name) => functions::list_versions,
    "PutFunctionConcurrency" on access::function(&request.function_name) => concurrency::put,
    "PutFunctionEventInvokeConfig" on access::function(&request.function_name) => asynchronous::put,
    "RemovePermission" on access::function(&request.function_name) => permissions::remove,
    "TagResource" on access::tagged(&request.resource) => tags::add,
    "UntagResource" on access::tagged(&request.resource) => tags::remove,
    "UpdateEventSourceMapping" on access::mapping(&request.uuid) => mappings::update,
    "UpdateFunctionCode" on access::function(&request.function_name) => functions::update_code,
    "UpdateFunctionConfiguration" on access::function(&request.function_name) => functions::update_configuration,
    "UpdateFunctionEventInvokeConfig" on access::function(&request.function_name) => asynchronous::update,
}

/// The ARN, with any qualifier, for a `FunctionName` in any of its forms: a name, `ACCOUNT:function:NAME` or an ARN.
pub fn function_arn(caller: &Caller, name: &str, qualifier: Option<&str>) -> Result<String, Error> {
    let (scope, resource) = match name.split_once(":function:") {
        Some((scope, resource)) => (scope, resource),
        None => ("", name.strip_prefix("function:").unwrap_or(name)),
    };
    let mut scope = scope.rsplit(':').filter(|field| !field.is_empty());
    let (account, region) = (scope.next().unwrap_or(caller.account), scope.next().unwrap_or(caller.region));
    if region != caller.region {
        let message = format!("Functions from '{region}' are not reachable in this region ('{}')", caller.region);
        return Err(RESOURCE_NOT_FOUND.with(message));
    }
    let arn = Caller { account, ..*caller }.arn("lambda", &format!("function:{resource}"));
    match (split_qualifier(&arn).1, qualifier) {
        (None, Some(qualifier)) => Ok(format!("{arn}:{qualifier}")),
        (Some(derived), Some(given)) if derived != given => {
            Err(invalid("The derived qualifier from the function name does not match the specified qualifier."))
        }
        _ => Ok(arn),
    }
}

/// The local function with this ARN.
pub fn existing(caller: &Caller, arn: &str) -> Result<Arc<Function>, Error> {
    caller.engine.function(arn).ok_or_else(|| RESOURCE_NOT_FOUND.with(format!("Function not found: {arn}")))
}

fn named(caller: &Caller, name: &str, qualifier: Option<&str>) -> Result<Arc<Function>, Error> {
    existing(caller, &function_arn(caller, name, qualifier)?)
}

/// Whoever decides what a function runs, or where its results go, answers for its role.
fn vouch(caller: &Caller, function: &mut Function) -> Result<(), Error> {
    function.grant = super::grants::of(caller, Service::Lambda, function.role.as_deref())?;
    Ok(())
}

/// A change to an uploaded function. Nothing happens until it is committed.
struct Change {
    edit: Edit,
    old: Arc<Function>,
    new: Function,
}

impl Change {
    async fn begin(caller: &Caller<'_>, name: &str, qualifier: Option<&str>) -> Result<Self, Error> {
        let edit = caller.engine.edit().await.map_err(unavailable)?;
        let old = named(caller, name, qualifier)?;
        if old.is_configured() {
            return Err(invalid(format!(
                "The function {} is defined in the server's settings, and cannot be changed through the API. Its own \
                 account, and that account's rules, need no permission to invoke it.",
                old.function_name()
            )));
        }
        Ok(Self { edit, new: Function::clone(&old), old })
    }

    /// For the changes that a revision id guards: code, configuration and policy.
    fn supersede(&mut self, expected_revision: Option<&str>) -> Result<(), Error> {
        if expected_revision.is_some_and(|expected| expected != self.old.revision_id.to_string()) {
            return Err(PRECONDITION_FAILED.with(
                "The Revision Id provided does not match the latest Revision Id. Call the GetFunction/GetAlias API to \
                 retrieve the latest Revision Id",
            ));
        }
        self.new.revision_id = Uuid::new_v4();
        Ok(())
    }

    async fn commit(mut self) -> Result<Arc<Function>, Error> {
        let function = self.edit.revise_function(&self.old, self.new);
        self.edit.commit().await.map_err(unavailable)?;
        Ok(function)
    }
}

/// Refuses the first of these settings that was given.
fn refuse_unsupported<const N: usize>(settings: [(&str, bool); N]) -> Result<(), Error> {
    let given = settings.into_iter().find(|&(_, is_given)| is_given);
    given.map_or(Ok(()), |(what, _)| Err(invalid(format!("queuebridge does not support {what}."))))
}

fn unavailable(error: impl ToString) -> Error {
    SERVICE.with(error.to_string())
}

fn invalid(message: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    INVALID_PARAMETER_VALUE.with(message)
}
