//! The three groups of parameters: which members go with which resource, and how an update merges them.

use engine::keyring::Protection;
use engine::pipes::Pipe;
use engine::targets::Kind;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use wire::Error;
use wire::pipes::error::VALIDATION;
use wire::pipes::{
    CloudwatchLogsLogDestination, FirehoseLogDestination, PipeLogConfiguration, PipeLogConfigurationParameters,
    PipeSourceParameters, UpdatePipeRequest,
};

use super::desired_state;

const SOURCE_MEMBERS: [&str; 2] = ["FilterCriteria", "SqsQueueParameters"];

/// Whether a member of `EnrichmentParameters` or `TargetParameters` means anything for the resource `arn`.
fn applies(member: &str, arn: Option<&str>) -> bool {
    let Some(Ok((_, kind))) = arn.map(Kind::parse) else { return false };
    let block = match kind {
        Kind::Queue => Some("SqsQueueParameters"),
        Kind::Bus => Some("EventBridgeEventBusParameters"),
        Kind::Function => Some("LambdaFunctionParameters"),
        Kind::ApiDestination => Some("HttpParameters"),
        Kind::LogGroup => Some("CloudWatchLogsParameters"),
        Kind::StateMachine => Some("StepFunctionStateMachineParameters"),
        Kind::KinesisStream => Some("KinesisStreamParameters"),
        Kind::Topic | Kind::FirehoseStream => None,
    };
    member == "InputTemplate" || block == Some(member)
}

/// The members that are set.
fn members(group: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(group) {
        Ok(Value::Object(members)) => members,
        _ => Map::new(),
    }
}

/// Refuses a member that would be ignored. An empty block asks for nothing.
pub fn check(pipe: &Pipe) -> Result<(), Error> {
    let stray = |group: &str, members: Map<String, Value>, arn: Option<&str>, applies: &dyn Fn(&str) -> bool| {
        let asks = |value: &Value| value.as_object().is_none_or(|block| !block.is_empty());
        let Some((member, _)) = members.iter().find(|(member, value)| asks(value) && !applies(member)) else {
            return Ok(());
        };
        Err(VALIDATION
            .with(format!("{group}.{member} does not apply to {}.", arn.unwrap_or("a pipe with no enrichment"))))
    };
    let (enrichment, target) = (pipe.enrichment.as_deref(), Some(pipe.target.as_str()));
    stray("SourceParameters", members(&pipe.source_parameters), Some(&pipe.source), &|name| {
        SOURCE_MEMBERS.contains(&name)
    })?;
    stray("EnrichmentParameters", members(&pipe.enrichment_parameters), enrichment, &|name| applies(name, enrichment))?;
    stray("TargetParameters", members(&pipe.target_parameters), target, &|name| applies(name, target))
}

/// Each member that is given replaces the old one whole. Of the others, those that `keep` accepts stay.
fn merged<T: Serialize + DeserializeOwned>(
    old: &Option<T>,
    given: Option<impl Serialize>,
    keep: impl Fn(&str) -> bool,
) -> Result<Option<T>, Error> {
    if old.is_none() && given.is_none() {
        return Ok(None);
    }
    let kept = members(old).into_iter().filter(|(member, _)| keep(member));
    let merged = serde_json::from_value(kept.chain(members(&given)).collect());
    merged.map_err(|_| VALIDATION.with("SourceParameters has members that do not apply to an SQS queue."))
}

/// What an update does not mention stays, unless it belonged to an enrichment or a kind of target that has gone.
pub fn updated(old: &Pipe, request: UpdatePipeRequest) -> Result<Pipe, Error> {
    let old = old.clone();
    let (enrichment, target) = (request.enrichment.or(old.enrichment), request.target.unwrap_or(old.target));
    let for_enrichment = |member: &str| applies(member, enrichment.as_deref());
    Ok(without_blanks(Pipe {
        description: request.description.or(old.description),
        role_arn: request.role_arn,
        desired_state: desired_state(request.desired_state.as_deref()).unwrap_or(old.desired_state),
        source_parameters: merged(&old.source_parameters, request.source_parameters, |_| true)?,
        enrichment_parameters: merged(&old.enrichment_parameters, request.enrichment_parameters, for_enrichment)?,
        target_parameters: merged(&old.target_parameters, request.target_parameters, |name| {
            applies(name, Some(&target))
        })?,
        log_configuration: request.log_configuration.or(old.log_configuration),
        protection: Protection::by(request.kms_key_identifier.or(old.protection.key)),
        enrichment,
        target,
        ..old
    }))
}

/// An empty string or an empty list of filters is how a setting is removed.
pub fn without_blanks(mut pipe: Pipe) -> Pipe {
    let enrichment_template = pipe.enrichment_parameters.as_mut().map(|group| &mut group.input_template);
    let target_template = pipe.target_parameters.as_mut().map(|group| &mut group.input_template);
    for text in [
        Some(&mut pipe.description),
        Some(&mut pipe.protection.key),
        Some(&mut pipe.enrichment),
        enrichment_template,
        target_template,
    ]
    .into_iter()
    .flatten()
    {
        text.take_if(|text| text.is_empty());
    }
    if let Some(group) = &mut pipe.source_parameters {
        group.filter_criteria.take_if(|criteria| criteria.filters.as_ref().is_none_or(Vec::is_empty));
    }
    pipe
}

/// As on AWS, the batch size shows even if it was never given. Without it, Terraform plans an empty block for ever.
pub fn described_source(pipe: &Pipe) -> PipeSourceParameters {
    let mut parameters = pipe.source_parameters.clone().unwrap_or_default();
    let queue = parameters.sqs_queue_parameters.get_or_insert_default();
    queue.batch_size.get_or_insert_with(|| pipe.default_batch_size() as i32);
    parameters
}

pub fn described(given: PipeLogConfigurationParameters) -> PipeLogConfiguration {
    let (group, stream) = (given.cloudwatch_logs_log_destination, given.firehose_log_destination);
    PipeLogConfiguration {
        cloudwatch_logs_log_destination: group
            .map(|to| CloudwatchLogsLogDestination { log_group_arn: Some(to.log_group_arn) }),
        firehose_log_destination: stream
            .map(|to| FirehoseLogDestination { delivery_stream_arn: Some(to.delivery_stream_arn) }),
        s3_log_destination: None,
        level: Some(given.level),
        include_execution_data: given.include_execution_data,
    }
}
