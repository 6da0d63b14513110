//! Which operations get types, and where AWS behaves differently from its published models.

use super::model::{ErrorTraits, Model, Reference, Shape};

const IAM_OPERATIONS: [&str; 31] = [
    "AttachRolePolicy",
    "CreatePolicy",
    "CreatePolicyVersion",
    "CreateRole",
    "DeletePolicy",
    "DeletePolicyVersion",
    "DeleteRole",
    "DeleteRolePolicy",
    "DetachRolePolicy",
    "GetPolicy",
    "GetPolicyVersion",
    "GetRole",
    "GetRolePolicy",
    "ListAttachedRolePolicies",
    "ListEntitiesForPolicy",
    "ListInstanceProfilesForRole",
    "ListPolicies",
    "ListPolicyTags",
    "ListPolicyVersions",
    "ListRolePolicies",
    "ListRoleTags",
    "ListRoles",
    "PutRolePolicy",
    "SetDefaultPolicyVersion",
    "TagPolicy",
    "TagRole",
    "UntagPolicy",
    "UntagRole",
    "UpdateAssumeRolePolicy",
    "UpdateRole",
    "UpdateRoleDescription",
];

const LAMBDA_OPERATIONS: [&str; 29] = [
    "AddPermission",
    "CreateEventSourceMapping",
    "CreateFunction",
    "DeleteEventSourceMapping",
    "DeleteFunction",
    "DeleteFunctionConcurrency",
    "DeleteFunctionEventInvokeConfig",
    "GetEventSourceMapping",
    "GetFunction",
    "GetFunctionCodeSigningConfig",
    "GetFunctionConcurrency",
    "GetFunctionConfiguration",
    "GetFunctionEventInvokeConfig",
    "GetPolicy",
    "Invoke",
    "ListEventSourceMappings",
    "ListFunctionEventInvokeConfigs",
    "ListFunctions",
    "ListTags",
    "ListVersionsByFunction",
    "PutFunctionConcurrency",
    "PutFunctionEventInvokeConfig",
    "RemovePermission",
    "TagResource",
    "UntagResource",
    "UpdateEventSourceMapping",
    "UpdateFunctionCode",
    "UpdateFunctionConfiguration",
    "UpdateFunctionEventInvokeConfig",
];

/// Shape, Query code and status of the SQS errors whose code or status neither model gives.
const SQS_ERRORS: [(&str, &str, u16); 11] = [
    ("InvalidAddress", "InvalidAddress", 404),
    ("InvalidSecurity", "InvalidSecurity", 403),
    ("KmsAccessDenied", "KMS.AccessDeniedException", 400),
    ("KmsDisabled", "KMS.DisabledException", 400),
    ("KmsInvalidKeyUsage", "KMS.InvalidKeyUsageException", 400),
    ("KmsInvalidState", "KMS.InvalidStateException", 400),
    ("KmsNotFound", "KMS.NotFoundException", 400),
    ("KmsOptInRequired", "KMS.OptInRequired", 400),
    ("KmsThrottled", "KMS.ThrottlingException", 400),
    ("ReceiptHandleIsInvalid", "ReceiptHandleIsInvalid", 404),
    ("RequestThrottled", "RequestThrottled", 403),
];

/// Whether the operation gets types. The others are known by name and route only, to be refused clearly.
pub fn is_typed(service: &str, operation: &str) -> bool {
    match service {
        "cloudwatch" => ["GetMetricData", "GetMetricStatistics", "ListMetrics"].contains(&operation),
        "events" => !["Partner", "EventSource", "Endpoint"].iter().any(|word| operation.contains(word)),
        "iam" => IAM_OPERATIONS.contains(&operation),
        "lambda" => LAMBDA_OPERATIONS.contains(&operation),
        "sts" => matches!(operation, "AssumeRole" | "GetCallerIdentity"),
        _ => true,
    }
}

pub fn apply(service: &str, model: &mut Model) {
    match service {
        "sqs" => correct_sqs(model),
        "events" => {
            // The order in which AWS lists them in a validation message.
            let methods = ["HEAD", "POST", "PATCH", "DELETE", "PUT", "GET", "OPTIONS"];
            model.shapes["ApiDestinationHttpMethod"].values = methods.map(String::from).into();
            // AWS takes these in any case, so the handler checks them.
            model.shapes["ConnectionOAuthHttpMethod"].values.clear();
        }
        "sts" => model.shapes["tokenType"].sensitive = true,
        _ => {}
    }
}

fn correct_sqs(model: &mut Model) {
    for (shape, code, status) in SQS_ERRORS {
        model.shapes[shape].error = ErrorTraits { code: Some(code.into()), http_status_code: Some(status) };
    }
    // Added after the last Query model.
    model.shapes["ReceiveMessageRequest"].members["MessageSystemAttributeNames"].location_name =
        Some("MessageSystemAttributeName".into());
    for shape in model.shapes.values_mut() {
        // SQS has its own errors for unknown attribute names, and flattens every collection.
        shape.values.clear();
        shape.flattened = true;
        omit_when_empty(shape, &["Entries", "Successful", "Failed", "queueUrls"]);
    }
}

/// An absent batch is an empty batch, which has its own error, and an answer leaves its empty lists out.
fn omit_when_empty(shape: &mut Shape, lists: &[&str]) {
    shape.required.retain(|name| !lists.contains(&name.as_str()));
    for (name, Reference { omitted_when_empty, .. }) in &mut shape.members {
        *omitted_when_empty = lists.contains(&name.as_str());
    }
}
