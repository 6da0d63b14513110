//! A rule's targets.

use engine::access::{Grant, account_of};
use engine::buses::Rule;
use engine::targets::{Kind, Service};
use pattern::Document;
use wire::error::common::VALIDATION;
use wire::events::{
    DeadLetterConfig, ListTargetsByRuleRequest, ListTargetsByRuleResponse, PutTargetsRequest, PutTargetsResponse,
    RemoveTargetsRequest, RemoveTargetsResponse, Target,
};
use wire::{Arn, Error};

use super::rules;
use super::scope::{self, invalid, non_empty};
use crate::api::{Caller, grants, paging};

/// Adds targets, or replaces those with the same ids. One bad target fails the whole call.
pub async fn put(caller: &Caller<'_>, request: PutTargetsRequest) -> Result<PutTargetsResponse, Error> {
    let apply = |rule: &mut Rule| {
        scope::refuse_managed(rule)?;
        for target in request.targets {
            let target = checked(caller, rule, target)?;
            rule.grants.insert(target.id.clone(), grant(caller, rule, &target)?);
            match rule.targets.iter_mut().find(|other| other.id == target.id) {
                Some(same) => *same = target,
                None => rule.targets.push(target),
            }
        }
        rule.targets.shrink_to_fit();
        let fits = rule.targets.len() <= caller.engine.settings.limits.targets_per_rule;
        fits.then_some(()).ok_or_else(scope::limit_exceeded)
    };
    rules::change(caller, request.event_bus_name.as_deref(), &request.rule, apply).await?;
    Ok(PutTargetsResponse { failed_entry_count: Some(0), failed_entries: Some(Vec::new()) })
}

pub async fn remove(caller: &Caller<'_>, request: RemoveTargetsRequest) -> Result<RemoveTargetsResponse, Error> {
    let apply = |rule: &mut Rule| {
        if request.force != Some(true) {
            scope::refuse_managed(rule)?;
        }
        rule.targets.retain(|target| !request.ids.contains(&target.id));
        rule.grants.retain(|id, _| !request.ids.contains(id));
        Ok(())
    };
    rules::change(caller, request.event_bus_name.as_deref(), &request.rule, apply).await?;
    Ok(RemoveTargetsResponse { failed_entry_count: Some(0), failed_entries: Some(Vec::new()) })
}

pub async fn list(caller: &Caller<'_>, request: ListTargetsByRuleRequest) -> Result<ListTargetsByRuleResponse, Error> {
    let rule = scope::rule(caller, request.event_bus_name.as_deref(), &request.rule)?;
    let (token, limit) = (request.next_token.as_deref(), scope::page_limit(request.limit));
    // Targets keep the order in which they were added, so a token stands for a position.
    let numbered: Vec<_> = rule.targets.iter().enumerate().map(|(n, target)| (format!("{n:010}"), target)).collect();
    let page = paging::slice(&numbered, |(position, _)| position, "", token, limit);
    let (targets, next_token) = page.map_err(scope::invalid_token)?;
    let targets = Some(targets.iter().map(|(_, target)| Target::clone(target)).collect());
    Ok(ListTargetsByRuleResponse { targets, next_token })
}

fn checked(caller: &Caller, rule: &Rule, mut target: Target) -> Result<Target, Error> {
    (target.input, target.input_path) = (non_empty(target.input), non_empty(target.input_path));
    let kind = Kind::served(caller.engine, &target.arn).map_err(|error| invalid("Arn", error))?;
    check_input(&target, kind)?;
    check_parameters(&target, kind)?;
    dead_letter_arn(caller, target.dead_letter_config.as_ref())?;
    let route = rule.route(caller.engine, &target).map_err(|error| VALIDATION.with(error.0))?;
    let is_foreign_bus = kind == Kind::Bus && route.target().arn().account != caller.account;
    if (is_foreign_bus || kind == Kind::ApiDestination) && rule.role_for(&target).is_none() {
        return Err(VALIDATION.with(format!("RoleArn is required for target {}.", target.arn)));
    }
    Ok(target)
}

pub fn grant(caller: &Caller, rule: &Rule, target: &Target) -> Result<Grant, Error> {
    let mut grant = grants::of(caller, Service::Events, rule.role_for(target))?;
    let dead_letter_arn = target.dead_letter_config.as_ref().and_then(|config| config.arn.as_deref());
    if dead_letter_arn
        .is_some_and(|arn| account_of(arn) == caller.account && grants::require_sending(caller, arn).is_ok())
    {
        grant.clear_dead_letters();
    }
    Ok(grant)
}

fn check_input(target: &Target, kind: Kind) -> Result<(), Error> {
    let Target { id, input, input_path, input_transformer, .. } = target;
    let given = [input.is_some(), input_path.is_some(), input_transformer.is_some()];
    let problem = match given.into_iter().filter(|is_given| *is_given).count() {
        0 => return Ok(()),
        2.. => format!("Only one of Input, InputPath, or InputTransformer must be provided for target {id}."),
        1 if kind == Kind::Bus => format!("Modifying the input for target {id} is not supported."),
        1 => match input.as_deref().map(Document::parse) {
            Some(Err(error)) => format!("JSON syntax error in input for target {id}: {error}."),
            _ => return Ok(()),
        },
    };
    Err(VALIDATION.with(problem))
}

/// Refuses parameters that the target would never read, and the lack of one without which it would take nothing.
fn check_parameters(target: &Target, kind: Kind) -> Result<(), Error> {
    let group = target.sqs_parameters.as_ref().and_then(|sqs| sqs.message_group_id.as_deref());
    if kind == Kind::Queue && target.arn.ends_with(".fifo") && group.is_none_or(str::is_empty) {
        return Err(VALIDATION.with(format!("Parameter(s) SqsParameters must be specified for target: {}.", target.id)));
    }
    let misplaced = [
        ("SqsParameters", target.sqs_parameters.is_some() && kind != Kind::Queue),
        ("HttpParameters", target.http_parameters.is_some() && kind != Kind::ApiDestination),
        ("KinesisParameters", target.kinesis_parameters.is_some() && kind != Kind::KinesisStream),
        ("AppSyncParameters", target.app_sync_parameters.is_some()),
        ("BatchParameters", target.batch_parameters.is_some()),
        ("EcsParameters", target.ecs_parameters.is_some()),
        ("RedshiftDataParameters", target.redshift_data_parameters.is_some()),
        ("RunCommandParameters", target.run_command_parameters.is_some()),
        ("SageMakerPipelineParameters", target.sage_maker_pipeline_parameters.is_some()),
    ];
    match misplaced.into_iter().find(|(_, is_misplaced)| *is_misplaced) {
        Some((name, _)) => Err(invalid(name, format!("It is not supported for the {kind} of target {}.", target.id))),
        None => Ok(()),
    }
}

/// The dead-letter queue of a target or a bus. Whether it exists, and admits the writer, is found on writing.
pub fn dead_letter_arn(caller: &Caller, config: Option<&DeadLetterConfig>) -> Result<Option<String>, Error> {
    let Some(text) = config.and_then(|config| config.arn.clone()) else { return Ok(None) };
    let reason = match text.parse::<Arn>().ok().filter(|arn| arn.service == "sqs" && !arn.resource.ends_with(".fifo")) {
        None => "A dead-letter queue must be a standard SQS queue.",
        Some(arn) if arn.region != caller.region => "A dead-letter queue must be in the same region.",
        Some(_) => return Ok(Some(text)),
    };
    Err(invalid("DeadLetterConfig", reason))
}
