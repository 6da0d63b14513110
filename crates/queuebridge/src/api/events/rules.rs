//! Rules.

use engine::keyring::Protection;
use std::sync::Arc;

use calendar::{Dialect, Expression};
use engine::buses::{Bus, DEFAULT_BUS, Rule};
use engine::schedules::time_rule;
use engine::targets::Service;
use wire::error::common::VALIDATION;
use wire::events::{
    DeleteRuleRequest, DescribeRuleRequest, DescribeRuleResponse, DisableRuleRequest, EnableRuleRequest,
    ListRuleNamesByTargetRequest, ListRuleNamesByTargetResponse, ListRulesRequest, ListRulesResponse, PutRuleRequest,
    PutRuleResponse,
};
use wire::{Error, events};

use super::scope::{self, non_empty};
use super::{tagging, targets};
use crate::api::{Caller, grants, paging};

/// The `ManagedBy` of an archive's rule.
const ARCHIVE_MANAGER: &str = "prod.vhs.events.aws.internal";

/// Replaces all of a rule but its targets and tags.
pub async fn put(caller: &Caller<'_>, request: PutRuleRequest) -> Result<PutRuleResponse, Error> {
    let (pattern, schedule) = (scope::pattern(request.event_pattern)?, non_empty(request.schedule_expression));
    if pattern.is_none() && schedule.is_none() {
        return Err(VALIDATION.with("Parameter(s) EventPattern or ScheduleExpression must be specified."));
    }
    let engine = caller.engine;
    let mut edit = engine.edit().await?;
    let bus = scope::bus(caller, request.event_bus_name.as_deref())?;
    schedule.as_deref().map_or(Ok(()), |schedule| check_schedule(&bus, schedule))?;
    let protection = Protection::by(bus.key.clone());
    protection.named_key(engine).map_err(scope::locked)?;
    let kept = match engine.catalog.get::<Rule>(&Rule::key(&bus.arn, &request.name)) {
        Some(old) => {
            old.protection.check().map_err(scope::locked)?;
            scope::refuse_managed(&old).map(|()| Rule::clone(&old))?
        }
        None => {
            check_room(caller, &bus.arn)?;
            let new = Rule::new(&bus.arn, &request.name, edit.next_id(), engine.clock.now());
            Rule { tags: tagging::with(&new.tags, request.tags.unwrap_or_default())?, ..new }
        }
    };
    let before = trigger(&kept);
    let mut rule = Rule {
        state: request.state.unwrap_or_else(|| Rule::ENABLED.to_owned()),
        description: non_empty(request.description),
        role_arn: non_empty(request.role_arn),
        pattern,
        schedule,
        protection,
        ..kept
    };
    // Whoever decides when the targets are called answers for them.
    if trigger(&rule) != before {
        grants::of(caller, Service::Events, rule.role_arn.as_deref())?;
        let grant = |target: &events::Target| Ok((target.id.clone(), targets::grant(caller, &rule, target)?));
        rule.grants = rule.targets.iter().map(grant).collect::<Result<_, Error>>()?;
    }
    let rule = edit.put(rule);
    time_rule(engine, &mut edit, &rule.key, Some(&rule));
    edit.commit().await?;
    Ok(PutRuleResponse { rule_arn: Some(rule.arn.clone()) })
}

/// What decides when a rule's targets are called, and as whom.
fn trigger(rule: &Rule) -> [Option<String>; 3] {
    [rule.pattern.as_ref().map(|pattern| pattern.text().into()), rule.schedule.clone(), rule.role_arn.clone()]
}

pub fn check_room(caller: &Caller, bus_arn: &str) -> Result<(), Error> {
    let has_room = caller.engine.router.rule_count(bus_arn) < caller.engine.settings.limits.rules_per_bus;
    has_room.then_some(()).ok_or_else(scope::limit_exceeded)
}

fn check_schedule(bus: &Bus, schedule: &str) -> Result<(), Error> {
    if bus.short_name() != DEFAULT_BUS {
        return Err(VALIDATION.with("ScheduleExpression is supported only on the default event bus."));
    }
    Expression::parse(schedule, Dialect::Rule).map(drop).map_err(|_| VALIDATION.with(Dialect::Rule.refusal(schedule)))
}

pub async fn change(
    caller: &Caller<'_>,
    bus_name_or_arn: Option<&str>,
    name: &str,
    apply: impl FnOnce(&mut Rule) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut edit = caller.engine.edit().await?;
    let mut rule = Arc::unwrap_or_clone(scope::rule(caller, bus_name_or_arn, name)?);
    apply(&mut rule)?;
    let rule = edit.put(rule);
    time_rule(caller.engine, &mut edit, &rule.key, Some(&rule));
    Ok(edit.commit().await?)
}

pub async fn enable(caller: &Caller<'_>, request: EnableRuleRequest) -> Result<(), Error> {
    change(caller, request.event_bus_name.as_deref(), &request.name, |rule| set_enabled(rule, true)).await
}

pub async fn disable(caller: &Caller<'_>, request: DisableRuleRequest) -> Result<(), Error> {
    change(caller, request.event_bus_name.as_deref(), &request.name, |rule| set_enabled(rule, false)).await
}

fn set_enabled(rule: &mut Rule, enabled: bool) -> Result<(), Error> {
    scope::refuse_managed(rule)?;
    if rule.is_enabled() != enabled {
        rule.state = if enabled { Rule::ENABLED } else { Rule::DISABLED }.to_owned();
    }
    Ok(())
}

pub async fn delete(caller: &Caller<'_>, request: DeleteRuleRequest) -> Result<(), Error> {
    let mut edit = caller.engine.edit().await?;
    let key = Rule::key(&scope::bus(caller, request.event_bus_name.as_deref())?.arn, &request.name);
    let Some(rule) = caller.engine.catalog.get::<Rule>(&key) else { return Ok(()) };
    if request.force != Some(true) {
        // Whether a locked rule has targets cannot be told.
        rule.protection.check().map_err(scope::locked)?;
        scope::refuse_managed(&rule)?;
    }
    if !rule.targets.is_empty() {
        return Err(VALIDATION.with("Rule can't be deleted since it has targets."));
    }
    edit.remove::<Rule>(&key);
    time_rule(caller.engine, &mut edit, &key, None);
    Ok(edit.commit().await?)
}

pub async fn describe(caller: &Caller<'_>, request: DescribeRuleRequest) -> Result<DescribeRuleResponse, Error> {
    let rule = summary(&scope::rule(caller, request.event_bus_name.as_deref(), &request.name)?);
    Ok(DescribeRuleResponse {
        name: rule.name,
        arn: rule.arn,
        event_pattern: rule.event_pattern,
        schedule_expression: rule.schedule_expression,
        state: rule.state,
        description: rule.description,
        role_arn: rule.role_arn,
        managed_by: rule.managed_by,
        event_bus_name: rule.event_bus_name,
        created_by: Some(caller.account.to_owned()),
    })
}

pub async fn list(caller: &Caller<'_>, request: ListRulesRequest) -> Result<ListRulesResponse, Error> {
    let bus = scope::bus(caller, request.event_bus_name.as_deref())?;
    let prefix = Rule::key(&bus.arn, &request.name_prefix.unwrap_or_default());
    let (token, limit) = (request.next_token.as_deref(), scope::page_limit(request.limit));
    let page = paging::page(&caller.engine.catalog, &prefix, token, limit, |_| true).map_err(scope::invalid_token)?;
    Ok(ListRulesResponse { rules: Some(page.items.iter().map(summary).collect()), next_token: page.next_token })
}

pub async fn list_by_target(
    caller: &Caller<'_>,
    request: ListRuleNamesByTargetRequest,
) -> Result<ListRuleNamesByTargetResponse, Error> {
    let prefix = Rule::key(&scope::bus(caller, request.event_bus_name.as_deref())?.arn, "");
    let (token, limit) = (request.next_token.as_deref(), scope::page_limit(request.limit));
    let locked = caller.engine.catalog.scan::<Rule, _>(&prefix, None, |all| {
        all.filter(|rule| rule.archive.is_none()).try_for_each(|rule| rule.protection.check())
    });
    locked.map_err(scope::locked)?;
    let has_target = |rule: &Rule| rule.targets.iter().any(|target| target.arn == request.target_arn);
    let page = paging::page(&caller.engine.catalog, &prefix, token, limit, has_target).map_err(scope::invalid_token)?;
    let rule_names = Some(page.items.iter().map(|rule| rule.short_name().to_owned()).collect());
    Ok(ListRuleNamesByTargetResponse { rule_names, next_token: page.next_token })
}

fn summary(rule: &Arc<Rule>) -> events::Rule {
    events::Rule {
        name: Some(rule.short_name().to_owned()),
        arn: Some(rule.arn.clone()),
        event_pattern: rule
            .pattern
            .as_ref()
            .filter(|_| rule.protection.locked.is_none())
            .map(|pattern| pattern.text().to_owned()),
        state: Some(rule.state.clone()),
        description: rule.description.clone(),
        schedule_expression: rule.schedule.clone(),
        role_arn: rule.role_arn.clone(),
        managed_by: rule.archive.map(|_| ARCHIVE_MANAGER.to_owned()),
        event_bus_name: Some(rule.bus_name().to_owned()),
    }
}
