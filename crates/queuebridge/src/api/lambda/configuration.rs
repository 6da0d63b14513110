//! A function's configuration: checked on the way in, and worded on the way out.

use std::collections::BTreeMap;

use engine::functions::{Function, Infrastructure, LATEST};
use outbound::function::{Program, RESERVED_VARIABLES};
use wire::Error;
use wire::lambda::{
    CreateFunctionRequest, DeadLetterConfig, EnvironmentResponse, EphemeralStorage, FunctionConfiguration,
    LoggingConfig, SnapStartResponse, TracingConfigResponse, UpdateFunctionConfigurationRequest, VpcConfig,
    VpcConfigResponse,
};

use super::{Caller, asynchronous, invalid, refuse_unsupported};

/// AWS's limits and defaults.
const TIMEOUT_SECONDS_MAX: i32 = 1800;
const ENVIRONMENT_BYTES_MAX: usize = 4096;
const EPHEMERAL_STORAGE_MB_DEFAULT: i32 = 512;

/// The members that creating shares with updating.
pub fn of_creation(request: CreateFunctionRequest) -> UpdateFunctionConfigurationRequest {
    UpdateFunctionConfigurationRequest {
        function_name: request.function_name,
        revision_id: None,
        role: Some(request.role),
        handler: request.handler,
        description: request.description,
        timeout: request.timeout,
        memory_size: request.memory_size,
        vpc_config: request.vpc_config,
        environment: request.environment,
        runtime: request.runtime,
        dead_letter_config: request.dead_letter_config,
        kms_key_arn: request.kms_key_arn,
        tracing_config: request.tracing_config,
        layers: request.layers,
        file_system_configs: request.file_system_configs,
        image_config: request.image_config,
        ephemeral_storage: request.ephemeral_storage,
        snap_start: request.snap_start,
        logging_config: request.logging_config,
        capacity_provider_config: request.capacity_provider_config,
        durable_config: request.durable_config,
        runtime_config: request.runtime_config,
        accelerator_config: request.accelerator_config,
    }
}

/// Sets what the request has, and leaves the rest.
pub fn apply(
    caller: &Caller,
    function: &mut Function,
    request: UpdateFunctionConfigurationRequest,
) -> Result<(), Error> {
    check(&request)?;
    if let Some(config) = request.dead_letter_config {
        function.dead_letter_arn = asynchronous::check_dead_letter_target(caller, config.target_arn)?;
    }
    if let Some(environment) = request.environment {
        function.launch.environment = check_variables(environment.variables.unwrap_or_default())?;
    }
    let Function { launch, infrastructure, .. } = function;
    set(&mut launch.runtime, request.runtime.map(Some));
    set(&mut launch.handler, request.handler.map(Some));
    set(&mut launch.timeout_seconds, request.timeout.map(i32::unsigned_abs));
    set(&mut launch.memory_mb, request.memory_size.map(i32::unsigned_abs));
    set(&mut infrastructure.ephemeral_storage, request.ephemeral_storage.map(Some));
    set(&mut infrastructure.logging, request.logging_config.map(Some));
    set(&mut infrastructure.tracing_mode, request.tracing_config.map(|config| config.mode));
    set(&mut infrastructure.vpc, request.vpc_config.map(Some));
    set(&mut function.role, request.role.map(Some));
    set(&mut function.description, request.description);
    function.modified_at = caller.engine.clock.now();
    Ok(())
}

fn set<T>(setting: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *setting = given;
    }
}

/// Tools send an empty value to say "none", which is no reason to refuse.
fn check(request: &UpdateFunctionConfigurationRequest) -> Result<(), Error> {
    let snap_start = request.snap_start.as_ref().and_then(|snap_start| snap_start.apply_on.as_deref());
    refuse_unsupported([
        ("layers: put their files in the zip", request.layers.as_ref().is_some_and(|layers| !layers.is_empty())),
        ("file systems", request.file_system_configs.as_ref().is_some_and(|configs| !configs.is_empty())),
        ("ImageConfig", request.image_config.as_ref().is_some_and(|config| *config != Default::default())),
        ("KMS keys for functions", request.kms_key_arn.as_ref().is_some_and(|arn| !arn.is_empty())),
        ("SnapStart", snap_start.is_some_and(|when| when != "None")),
        ("capacity providers", request.capacity_provider_config.is_some()),
        ("durable functions", request.durable_config.is_some()),
        ("RuntimeConfig", request.runtime_config.is_some()),
        ("accelerators", request.accelerator_config.is_some()),
    ])?;
    if let Some(runtime) = request.runtime.as_ref().filter(|runtime| Program::for_runtime(runtime).is_none()) {
        return Err(invalid(format!(
            "queuebridge does not support the runtime {runtime}. Use python3.*, nodejs* or provided*, or define the \
             function with a command in the server's config file."
        )));
    }
    if request.timeout.is_some_and(|seconds| seconds > TIMEOUT_SECONDS_MAX) {
        return Err(invalid(format!("Timeout must be at most {TIMEOUT_SECONDS_MAX} seconds.")));
    }
    Ok(())
}

fn check_variables(variables: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, Error> {
    let refuse =
        |reason| Err(invalid(format!("Lambda was unable to configure your environment variables because {reason}")));
    let reserved: Vec<_> = RESERVED_VARIABLES.into_iter().filter(|name| variables.contains_key(*name)).collect();
    if !reserved.is_empty() {
        return refuse(format!("they contain reserved keys: {}", reserved.join(", ")));
    }
    if serde_json::json!(variables).to_string().len() > ENVIRONMENT_BYTES_MAX {
        return refuse("the environment variables you have provided exceeded the 4KB limit.".into());
    }
    match variables.iter().find(|(_, value)| value.contains('\0')) {
        Some((name, _)) => refuse(format!("the value of {name} contains a null character.")),
        None => Ok(variables),
    }
}

/// As [`describe`], with the ARN of the version.
pub fn describe_latest(function: &Function) -> FunctionConfiguration {
    FunctionConfiguration { function_arn: Some(format!("{}:{LATEST}", function.arn)), ..describe(function) }
}

pub fn describe(function: &Function) -> FunctionConfiguration {
    let Function { launch, .. } = function;
    let modified_at = jiff::Timestamp::from_millisecond(function.modified_at.0).unwrap_or_default();
    // The operator's variables may hold secrets that callers were never given.
    let variables = Some(launch.environment.clone()).filter(|all| !all.is_empty() && !function.is_configured());
    FunctionConfiguration {
        function_name: Some(function.function_name().into()),
        function_arn: Some(function.arn.to_string()),
        runtime: launch.runtime.clone(),
        role: function.role.clone(),
        handler: launch.handler.clone(),
        code_size: Some(launch.zip.as_ref().map_or(0, |zip| zip.size() as i64)),
        code_sha256: launch.zip.as_ref().map(|zip| zip.sha256.clone()),
        description: Some(function.description.clone()),
        timeout: Some(launch.timeout_seconds.cast_signed()),
        memory_size: Some(launch.memory_mb.cast_signed()),
        last_modified: Some(modified_at.strftime("%Y-%m-%dT%H:%M:%S%.3f+0000").to_string()),
        version: Some(LATEST.into()),
        dead_letter_config: function.dead_letter_arn.clone().map(|arn| DeadLetterConfig { target_arn: Some(arn) }),
        environment: variables.map(|variables| EnvironmentResponse { variables: Some(variables), error: None }),
        revision_id: Some(function.revision_id.to_string()),
        state: Some("Active".into()),
        last_update_status: Some("Successful".into()),
        package_type: Some("Zip".into()),
        snap_start: Some(SnapStartResponse { apply_on: Some("None".into()), optimization_status: Some("Off".into()) }),
        ..describe_infrastructure(function.function_name(), function.infrastructure.clone())
    }
}

fn describe_infrastructure(name: &str, infrastructure: Infrastructure) -> FunctionConfiguration {
    let Infrastructure { architectures, ephemeral_storage, logging, tracing_mode, vpc } = infrastructure;
    let logging = logging.unwrap_or_default();
    let vpc_config = vpc.map(|VpcConfig { subnet_ids, security_group_ids, ipv6_allowed_for_dual_stack }| {
        VpcConfigResponse { subnet_ids, security_group_ids, ipv6_allowed_for_dual_stack, vpc_id: None }
    });
    FunctionConfiguration {
        architectures: architectures.or_else(|| Some(vec!["x86_64".into()])),
        ephemeral_storage: ephemeral_storage.or(Some(EphemeralStorage { size: EPHEMERAL_STORAGE_MB_DEFAULT })),
        logging_config: Some(LoggingConfig {
            log_format: logging.log_format.or_else(|| Some("Text".into())),
            log_group: logging.log_group.or_else(|| Some(format!("/aws/lambda/{name}"))),
            ..logging
        }),
        tracing_config: Some(TracingConfigResponse { mode: tracing_mode.or_else(|| Some("PassThrough".into())) }),
        vpc_config,
        ..FunctionConfiguration::default()
    }
}
