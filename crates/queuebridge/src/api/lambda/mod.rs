//! AWS Lambda: functions, their calls and their event source mappings.

mod invoke;

use std::sync::Arc;

use engine::functions::{Function, split_qualifier};
use wire::Error;
use wire::lambda::error::{INVALID_PARAMETER_VALUE, RESOURCE_NOT_FOUND};

use super::{Caller, operations};

operations! {
    "Invoke" => invoke::invoke,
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

fn invalid(message: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    INVALID_PARAMETER_VALUE.with(message)
}
