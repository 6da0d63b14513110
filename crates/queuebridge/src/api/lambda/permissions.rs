//! A function's resource policy, which callers build one statement at a time.

use engine::PolicyDocument;
use engine::functions::{Function, LATEST, split_qualifier};
use serde_json::{Value, json};
use wire::lambda::error::{POLICY_LENGTH_EXCEEDED, RESOURCE_CONFLICT, RESOURCE_NOT_FOUND};
use wire::lambda::{
    AddPermissionRequest, AddPermissionResponse, GetPolicyRequest, GetPolicyResponse, RemovePermissionRequest,
};
use wire::{Arn, Error};

use super::{Caller, Change, function_arn, invalid, named};

/// AWS's limit.
const POLICY_BYTES_MAX: usize = 20_480;

pub async fn add(caller: &Caller<'_>, request: AddPermissionRequest) -> Result<AddPermissionResponse, Error> {
    let arn = function_arn(caller, &request.function_name, request.qualifier.as_deref())?;
    if split_qualifier(&arn).1 == Some(LATEST) {
        return Err(invalid("We currently do not support adding policies for $LATEST."));
    }
    let mut change = Change::begin(caller, &arn, None).await?;
    change.supersede(request.revision_id.as_deref())?;
    let mut statements = statements(&change.old);
    if statements.iter().any(|statement| statement["Sid"] == request.statement_id) {
        return Err(RESOURCE_CONFLICT.with(format!(
            "The statement id ({}) provided already exists. Please provide a new statement id, or remove the existing \
             statement.",
            request.statement_id
        )));
    }
    let statement = statement(caller, &arn, request)?;
    let response = AddPermissionResponse { statement: Some(statement.to_string()) };
    statements.push(statement);
    change.new.policy = policy(statements)?;
    change.commit().await?;
    Ok(response)
}

pub async fn remove(caller: &Caller<'_>, request: RemovePermissionRequest) -> Result<(), Error> {
    let mut change = Change::begin(caller, &request.function_name, request.qualifier.as_deref()).await?;
    change.supersede(request.revision_id.as_deref())?;
    let mut statements = statements(&change.old);
    if statements.is_empty() {
        return Err(RESOURCE_NOT_FOUND.with("No policy is associated with the given resource."));
    }
    let Some(position) = statements.iter().position(|statement| statement["Sid"] == request.statement_id) else {
        let message = format!("Statement {} is not found in resource policy.", request.statement_id);
        return Err(RESOURCE_NOT_FOUND.with(message));
    };
    statements.remove(position);
    change.new.policy = policy(statements)?;
    change.commit().await.map(drop)
}

pub async fn get_policy(caller: &Caller<'_>, request: GetPolicyRequest) -> Result<GetPolicyResponse, Error> {
    let function = named(caller, &request.function_name, request.qualifier.as_deref())?;
    let policy = function.policy.as_ref();
    let policy = policy.ok_or_else(|| RESOURCE_NOT_FOUND.with("The resource you requested does not exist."))?;
    Ok(GetPolicyResponse { policy: Some(policy.text().into()), revision_id: Some(function.revision_id.to_string()) })
}

fn statements(function: &Function) -> Vec<Value> {
    let document = function.policy.as_ref().and_then(|policy| serde_json::from_str::<Value>(policy.text()).ok());
    document.and_then(|document| document["Statement"].as_array().cloned()).unwrap_or_default()
}

fn policy(statements: Vec<Value>) -> Result<Option<PolicyDocument>, Error> {
    if statements.is_empty() {
        return Ok(None);
    }
    let text = json!({"Version": "2012-10-17", "Id": "default", "Statement": statements}).to_string();
    if text.len() > POLICY_BYTES_MAX {
        let message = format!("The final policy size ({}) is bigger than the limit ({POLICY_BYTES_MAX}).", text.len());
        return Err(POLICY_LENGTH_EXCEEDED.with(message));
    }
    PolicyDocument::try_from(text).map(Some).map_err(|error| invalid(error.to_string()))
}

fn statement(caller: &Caller, arn: &str, request: AddPermissionRequest) -> Result<Value, Error> {
    let mut statement = json!({
        "Sid": request.statement_id,
        "Effect": "Allow",
        "Principal": principal(caller, &request.principal)?,
        "Action": request.action,
        "Resource": arn,
    });
    for (operator, key, value) in [
        ("ArnLike", "AWS:SourceArn", request.source_arn),
        ("StringEquals", "AWS:SourceAccount", request.source_account),
        ("StringEquals", "aws:PrincipalOrgID", request.principal_org_id),
        ("StringEquals", "lambda:EventSourceToken", request.event_source_token),
        ("StringEquals", "lambda:FunctionUrlAuthType", request.function_url_auth_type),
        ("Bool", "lambda:InvokedViaFunctionUrl", request.invoked_via_function_url.map(|flag| flag.to_string())),
    ] {
        if let Some(value) = value {
            statement["Condition"][operator][key] = value.into();
        }
    }
    Ok(statement)
}

fn principal(caller: &Caller, given: &str) -> Result<Value, Error> {
    if given == "*" {
        Ok(given.into())
    } else if given.ends_with(".amazonaws.com") {
        Ok(json!({"Service": given}))
    } else if given.len() == 12 && given.bytes().all(|byte| byte.is_ascii_digit()) {
        Ok(json!({"AWS": Caller { account: given, ..*caller }.principal_arn()}))
    } else if given.parse::<Arn>().is_ok_and(|arn| matches!(&*arn.service, "iam" | "sts")) {
        Ok(json!({"AWS": given}))
    } else {
        Err(invalid("The provided principal was invalid. Please check the principal and try again."))
    }
}
