//! Archives.

use engine::keyring::Protection;
use std::sync::Arc;

use engine::Edit;
use engine::archives::Archive;
use engine::buses::Rule;
use wire::error::common::VALIDATION;
use wire::events::error::{ILLEGAL_STATUS, RESOURCE_ALREADY_EXISTS, RESOURCE_NOT_FOUND};
use wire::events::{
    CreateArchiveRequest, CreateArchiveResponse, DeleteArchiveRequest, DeleteArchiveResponse, DescribeArchiveRequest,
    DescribeArchiveResponse, ListArchivesRequest, ListArchivesResponse, UpdateArchiveRequest, UpdateArchiveResponse,
};
use wire::{Error, events};

use super::rules;
use super::scope::{self, non_empty, time};
use crate::api::{Caller, paging};

/// Creating and updating take effect at once, so an archive is never in another state.
const STATE: &str = "ENABLED";

fn arn(caller: &Caller, name: &str) -> String {
    caller.arn("events", &format!("archive/{name}"))
}

fn find(caller: &Caller, name: &str) -> Result<Arc<Archive>, Error> {
    let missing = || RESOURCE_NOT_FOUND.with(format!("Archive {name} does not exist."));
    caller.engine.catalog.get(&arn(caller, name)).ok_or_else(missing)
}

fn find_unlocked(caller: &Caller, name: &str) -> Result<Arc<Archive>, Error> {
    find(caller, name).and_then(|archive| archive.protection.check().map(|()| archive).map_err(scope::locked))
}

/// Without a key of its own, an archive has its bus's.
fn protect(caller: &Caller, archive: &mut Archive, given: Option<String>) -> Result<(), Error> {
    let (own, bus) = (non_empty(given), scope::bus_at(caller, &archive.bus_arn)?);
    archive.has_own_key = own.is_some();
    archive.protection = Protection::by(scope::key(caller, own.or_else(|| bus.key.clone()))?);
    Ok(())
}

fn own_key(archive: &Archive) -> Option<String> {
    archive.protection.key.clone().filter(|_| archive.has_own_key)
}

pub async fn create(caller: &Caller<'_>, request: CreateArchiveRequest) -> Result<CreateArchiveResponse, Error> {
    let (engine, name, pattern) = (caller.engine, request.archive_name, scope::pattern(request.event_pattern)?);
    let mut edit = engine.edit().await?;
    let bus = scope::bus_at(caller, &request.event_source_arn)?;
    if find(caller, &name).is_ok() {
        return Err(RESOURCE_ALREADY_EXISTS.with(format!("Archive {name} already exists.")));
    }
    scope::check_quota::<Archive>(caller, &arn(caller, ""), engine.settings.limits.archives)?;
    let mut archive = Archive {
        arn: arn(caller, &name),
        serial: edit.next_id(),
        bus_arn: bus.arn.clone(),
        description: non_empty(request.description),
        retention_days: request.retention_days.map_or(0, i32::unsigned_abs),
        created_at: engine.clock.now(),
        protection: Protection::default(),
        has_own_key: false,
        pattern,
    };
    protect(caller, &mut archive, request.kms_key_identifier)?;
    let UpdateArchiveResponse { archive_arn, state, state_reason, creation_time } = save(caller, edit, archive).await?;
    Ok(CreateArchiveResponse { archive_arn, state, state_reason, creation_time })
}

/// What the request leaves out stays as it is.
pub async fn update(caller: &Caller<'_>, request: UpdateArchiveRequest) -> Result<UpdateArchiveResponse, Error> {
    let texts = [&request.event_pattern, &request.description, &request.kms_key_identifier];
    if texts.iter().all(|text| text.is_none()) && request.retention_days.is_none() {
        return Err(VALIDATION.with("At least one of EventPattern, RetentionDays or Description must be provided."));
    }
    let edit = caller.engine.edit().await?;
    let mut archive = Arc::unwrap_or_clone(find_unlocked(caller, &request.archive_name)?);
    let key = request.kms_key_identifier.or_else(|| own_key(&archive));
    protect(caller, &mut archive, key)?;
    if request.event_pattern.is_some() {
        archive.pattern = scope::pattern(request.event_pattern)?;
    }
    archive.description = non_empty(request.description.or(archive.description));
    archive.retention_days = request.retention_days.map_or(archive.retention_days, i32::unsigned_abs);
    save(caller, edit, archive).await
}

/// Stores the archive together with its managed rule.
async fn save(caller: &Caller<'_>, mut edit: Edit, archive: Archive) -> Result<UpdateArchiveResponse, Error> {
    let rule = archive.rule().map_err(scope::invalid_pattern)?;
    let tags = match caller.engine.catalog.get::<Rule>(&rule.key) {
        Some(old) if old.archive.is_some() => old.tags.clone(),
        Some(_) => return Err(RESOURCE_ALREADY_EXISTS.with(format!("Rule {} already exists.", rule.short_name()))),
        None => rules::check_room(caller, &archive.bus_arn).map(|()| Default::default())?,
    };
    edit.put(Rule { tags, ..rule });
    let archive = edit.put(archive);
    edit.commit().await?;
    Ok(UpdateArchiveResponse {
        archive_arn: Some(archive.arn.clone()),
        state: Some(STATE.to_owned()),
        state_reason: None,
        creation_time: Some(time(archive.created_at)),
    })
}

pub async fn delete(caller: &Caller<'_>, request: DeleteArchiveRequest) -> Result<DeleteArchiveResponse, Error> {
    let edit = caller.engine.edit().await?;
    let archive = find(caller, &request.archive_name)?;
    if caller.deletes_only_if_empty() && !archive.is_empty(caller.engine).await? {
        return Err(ILLEGAL_STATUS.with("The archive holds events, or some may be on their way to it."));
    }
    archive.delete(caller.engine, edit).await?;
    Ok(DeleteArchiveResponse {})
}

pub async fn describe(caller: &Caller<'_>, request: DescribeArchiveRequest) -> Result<DescribeArchiveResponse, Error> {
    let archive = find_unlocked(caller, &request.archive_name)?;
    let summary = summary(caller, &archive).await?;
    Ok(DescribeArchiveResponse {
        archive_arn: Some(archive.arn.clone()),
        archive_name: summary.archive_name,
        event_source_arn: summary.event_source_arn,
        description: archive.description.clone(),
        event_pattern: archive.pattern.as_ref().map(|pattern| pattern.text().to_owned()),
        state: summary.state,
        state_reason: None,
        kms_key_identifier: own_key(&archive),
        retention_days: summary.retention_days,
        size_bytes: summary.size_bytes,
        event_count: summary.event_count,
        creation_time: summary.creation_time,
    })
}

pub async fn list(caller: &Caller<'_>, request: ListArchivesRequest) -> Result<ListArchivesResponse, Error> {
    let bus = request.event_source_arn.map(|arn| scope::bus_at(caller, &arn)).transpose()?;
    let is_wanted = |archive: &Archive| {
        bus.as_ref().is_none_or(|bus| bus.arn == archive.bus_arn)
            && request.state.as_ref().is_none_or(|state| state == STATE)
    };
    let prefix = arn(caller, &request.name_prefix.unwrap_or_default());
    let (token, limit) = (request.next_token.as_deref(), scope::page_limit(request.limit));
    let page = paging::page(&caller.engine.catalog, &prefix, token, limit, is_wanted).map_err(scope::invalid_token)?;
    let mut archives = Vec::with_capacity(page.items.len());
    for archive in &page.items {
        archives.push(summary(caller, archive).await?);
    }
    Ok(ListArchivesResponse { archives: Some(archives), next_token: page.next_token })
}

async fn summary(caller: &Caller<'_>, archive: &Archive) -> Result<events::Archive, Error> {
    let size = archive.size(caller.engine).await?;
    Ok(events::Archive {
        archive_name: Some(archive.short_name().to_owned()),
        event_source_arn: Some(archive.bus_arn.clone()),
        state: Some(STATE.to_owned()),
        state_reason: None,
        retention_days: Some(archive.retention_days.cast_signed()),
        size_bytes: Some(size.bytes.cast_signed()),
        event_count: Some(size.tasks.cast_signed()),
        creation_time: Some(time(archive.created_at)),
    })
}
