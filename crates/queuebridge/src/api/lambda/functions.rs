//! Creating, reading, updating and deleting functions.

use std::sync::Arc;

use engine::functions::{CheckedZip, Function, LATEST, UPLOADS_ARE_OFF, is_function_name, split_qualifier};
use outbound::function::UnpackError;
use uuid::Uuid;
use wire::lambda::error::{ACCESS_DENIED, CODE_STORAGE_EXCEEDED, INVALID_PARAMETER_VALUE, RESOURCE_CONFLICT};
use wire::lambda::{
    Concurrency, CreateFunctionRequest, DeleteFunctionRequest, DeleteFunctionResponse, FunctionCode,
    FunctionCodeLocation, FunctionConfiguration, GetFunctionCodeSigningConfigRequest,
    GetFunctionCodeSigningConfigResponse, GetFunctionConfigurationRequest, GetFunctionRequest, GetFunctionResponse,
    ListFunctionsRequest, ListFunctionsResponse, ListVersionsByFunctionRequest, ListVersionsByFunctionResponse,
    UpdateFunctionCodeRequest, UpdateFunctionConfigurationRequest,
};
use wire::{Error, ErrorKind};

use super::configuration::{self, describe, describe_latest};
use super::{Caller, Change, function_arn, invalid, mappings, named, refuse_unsupported, unavailable, vouch};
use crate::api::{paging, tags};

/// AWS's limits.
const ZIP_BYTES_LIMIT: usize = 50 << 20;
const PAGE_ITEMS_MAX: usize = 50;

const REQUEST_ENTITY_TOO_LARGE: ErrorKind = ErrorKind::new("RequestEntityTooLargeException", 413);
const PUBLISHED_VERSIONS: &str = "published versions: a function has only $LATEST";
const CONTAINER_IMAGES: &str = "container images: upload a zip";

pub async fn create(caller: &Caller<'_>, mut request: CreateFunctionRequest) -> Result<FunctionConfiguration, Error> {
    check_uploads_are_on(caller)?;
    refuse_unsupported([
        (PUBLISHED_VERSIONS, request.publish == Some(true) || request.publish_to.is_some()),
        (CONTAINER_IMAGES, request.package_type.as_deref() == Some("Image")),
        ("code signing", request.code_signing_config_arn.is_some()),
        ("tenant isolation", request.tenancy_config.is_some()),
    ])?;
    let arn = function_arn(caller, &request.function_name, None)?;
    let mut function = Function { arn: arn.as_str().into(), revision_id: Uuid::new_v4(), ..Function::default() };
    if split_qualifier(&arn).1.is_some() || !is_function_name(function.function_name()) {
        return Err(invalid("A function's name is 1 to 64 letters, digits, hyphens and underscores."));
    }
    if request.runtime.is_none() || request.handler.is_none() {
        return Err(invalid(
            "Runtime and Handler are mandatory parameters for functions created with deployment packages.",
        ));
    }
    function.tags = tags::with(&function.tags, request.tags.take().unwrap_or_default(), INVALID_PARAMETER_VALUE)?;
    function.infrastructure.architectures = request.architectures.take();
    let code = std::mem::take(&mut request.code);
    configuration::apply(caller, &mut function, configuration::of_creation(request))?;
    let zip = check_code(code).await?;

    let mut edit = caller.engine.edit().await.map_err(unavailable)?;
    if caller.engine.function(&arn).is_some() {
        return Err(RESOURCE_CONFLICT.with(format!("Function already exist: {}", function.function_name())));
    }
    vouch(caller, &mut function)?;
    check_storage(caller, &arn, &zip)?;
    function.launch.zip = Some(zip.store(&mut edit));
    // Mappings outlive a deleted function of this name.
    mappings::follow_role(caller, &mut edit, &function);
    let function = edit.put(function);
    edit.commit().await.map_err(unavailable)?;
    Ok(describe(&function))
}

pub async fn update_code(
    caller: &Caller<'_>,
    request: UpdateFunctionCodeRequest,
) -> Result<FunctionConfiguration, Error> {
    check_uploads_are_on(caller)?;
    refuse_unsupported([(PUBLISHED_VERSIONS, request.publish == Some(true) || request.publish_to.is_some())])?;
    let zip = check_code(FunctionCode {
        zip_file: request.zip_file,
        s3_bucket: request.s3_bucket,
        s3_key: request.s3_key,
        s3_object_version: request.s3_object_version,
        s3_object_storage_mode: request.s3_object_storage_mode,
        image_uri: request.image_uri,
        source_kms_key_arn: request.source_kms_key_arn,
    })
    .await?;
    let mut change = Change::begin(caller, &request.function_name, None).await?;
    change.supersede(request.revision_id.as_deref())?;
    vouch(caller, &mut change.new)?;
    check_storage(caller, &change.old.arn, &zip)?;
    if request.dry_run == Some(true) {
        return Ok(describe(&change.old));
    }
    change.new.launch.zip = Some(zip.store(&mut change.edit));
    change.new.modified_at = caller.engine.clock.now();
    if request.architectures.is_some() {
        change.new.infrastructure.architectures = request.architectures;
    }
    Ok(describe(&*change.commit().await?))
}

pub async fn update_configuration(
    caller: &Caller<'_>,
    request: UpdateFunctionConfigurationRequest,
) -> Result<FunctionConfiguration, Error> {
    let mut change = Change::begin(caller, &request.function_name, None).await?;
    change.supersede(request.revision_id.as_deref())?;
    configuration::apply(caller, &mut change.new, request)?;
    vouch(caller, &mut change.new)?;
    mappings::follow_role(caller, &mut change.edit, &change.new);
    Ok(describe(&*change.commit().await?))
}

pub async fn delete(caller: &Caller<'_>, request: DeleteFunctionRequest) -> Result<DeleteFunctionResponse, Error> {
    let arn = function_arn(caller, &request.function_name, request.qualifier.as_deref())?;
    if split_qualifier(&arn).1 == Some(LATEST) {
        return Err(invalid("$LATEST version cannot be deleted without deleting the function."));
    }
    let Change { mut edit, old, .. } = Change::begin(caller, &arn, None).await?;
    edit.remove_function(&old);
    edit.commit().await.map_err(unavailable)?;
    Ok(DeleteFunctionResponse { status_code: Some(204) })
}

pub async fn get(caller: &Caller<'_>, request: GetFunctionRequest) -> Result<GetFunctionResponse, Error> {
    let (function, configuration) = describe_named(caller, &request.function_name, request.qualifier.as_deref())?;
    let concurrency = |limit: u16| Concurrency { reserved_concurrent_executions: Some(limit.into()) };
    Ok(GetFunctionResponse {
        configuration: Some(configuration),
        // Clients count on the member. There is no location to download from.
        code: Some(FunctionCodeLocation::default()),
        tags: Some(function.tags.clone()).filter(|tags| !tags.is_empty()),
        tags_error: None,
        concurrency: function.reserved_concurrency.map(concurrency),
    })
}

pub async fn get_configuration(
    caller: &Caller<'_>,
    request: GetFunctionConfigurationRequest,
) -> Result<FunctionConfiguration, Error> {
    Ok(describe_named(caller, &request.function_name, request.qualifier.as_deref())?.1)
}

/// The ARN in the answer is qualified as the request was.
fn describe_named(
    caller: &Caller,
    name: &str,
    qualifier: Option<&str>,
) -> Result<(Arc<Function>, FunctionConfiguration), Error> {
    let arn = function_arn(caller, name, qualifier)?;
    let function = named(caller, &arn, None)?;
    let configuration = FunctionConfiguration { function_arn: Some(arn), ..describe(&function) };
    Ok((function, configuration))
}

/// No function has one, but Terraform asks.
pub async fn get_code_signing_config(
    caller: &Caller<'_>,
    request: GetFunctionCodeSigningConfigRequest,
) -> Result<GetFunctionCodeSigningConfigResponse, Error> {
    let function_name = named(caller, &request.function_name, None)?.function_name().into();
    Ok(GetFunctionCodeSigningConfigResponse { function_name, code_signing_config_arn: String::new() })
}

pub async fn list(caller: &Caller<'_>, request: ListFunctionsRequest) -> Result<ListFunctionsResponse, Error> {
    refuse_unsupported([("Lambda@Edge replicas (MasterRegion)", request.master_region.is_some())])?;
    let prefix = caller.arn("lambda", "function:");
    let limit = request.max_items.map_or(PAGE_ITEMS_MAX, |items| PAGE_ITEMS_MAX.min(items as usize));
    let all = caller.engine.list_functions(&prefix);
    let page = paging::slice(&all, |function| &function.arn, &prefix, request.marker.as_deref(), limit);
    let (page, next_marker) = page.map_err(|_| invalid("The marker is not one that ListFunctions gave."))?;
    let describe = if request.function_version.is_some() { describe_latest } else { describe };
    let functions = page.iter().map(|function| describe(function)).collect();
    Ok(ListFunctionsResponse { functions: Some(functions), next_marker })
}

pub async fn list_versions(
    caller: &Caller<'_>,
    request: ListVersionsByFunctionRequest,
) -> Result<ListVersionsByFunctionResponse, Error> {
    let latest = describe_latest(&*named(caller, &request.function_name, None)?);
    Ok(ListVersionsByFunctionResponse { versions: Some(vec![latest]), next_marker: None })
}

fn check_uploads_are_on(caller: &Caller) -> Result<(), Error> {
    caller.engine.settings.allow_function_uploads.then_some(()).ok_or_else(|| ACCESS_DENIED.with(UPLOADS_ARE_OFF))
}

/// `zip` is to be the code of the function `arn`, in place of any that it has.
fn check_storage(caller: &Caller, arn: &str, zip: &CheckedZip) -> Result<(), Error> {
    caller.engine.check_room().map_err(unavailable)?;
    let all = caller.engine.catalog.list::<Function>(&caller.arn("lambda", "function:"));
    let others = all.iter().filter(|other| &*other.arn != arn).filter_map(|other| other.launch.zip.as_ref());
    let quota = caller.engine.settings.limits.function_code_bytes;
    if others.map(|other| other.size() as u64).sum::<u64>() + zip.size() as u64 > quota {
        let message = format!("Code storage limit exceeded. An account can have {quota} bytes of zips in a region.");
        return Err(CODE_STORAGE_EXCEEDED.with(message));
    }
    Ok(())
}

async fn check_code(code: FunctionCode) -> Result<CheckedZip, Error> {
    let in_s3 = [code.s3_bucket, code.s3_key, code.s3_object_version, code.s3_object_storage_mode];
    refuse_unsupported([
        ("code in S3: send the zip as ZipFile", in_s3.iter().any(Option::is_some)),
        (CONTAINER_IMAGES, code.image_uri.is_some()),
        ("KMS keys for functions", code.source_kms_key_arn.is_some_and(|arn| !arn.is_empty())),
    ])?;
    let zip = code.zip_file.ok_or_else(|| invalid("Please provide a source for function code."))?.0;
    if zip.len() >= ZIP_BYTES_LIMIT {
        return Err(REQUEST_ENTITY_TOO_LARGE.with(format!("Zipped size must be smaller than {ZIP_BYTES_LIMIT} bytes")));
    }
    CheckedZip::new(zip).await.map_err(|error| match error {
        UnpackError::Io(_) => unavailable(error),
        _ => invalid(error.to_string()),
    })
}
