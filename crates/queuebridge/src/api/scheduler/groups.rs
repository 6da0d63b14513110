//! Schedule groups, and their tags. A schedule itself has no tags.

use std::sync::Arc;

use engine::schedules::{DEFAULT_GROUP, Group};
use wire::Error;
use wire::scheduler::error::{CONFLICT, RESOURCE_NOT_FOUND, VALIDATION};
use wire::scheduler::{
    CreateScheduleGroupInput, CreateScheduleGroupOutput, DeleteScheduleGroupInput, DeleteScheduleGroupOutput,
    GetScheduleGroupInput, GetScheduleGroupOutput, ListScheduleGroupsInput, ListScheduleGroupsOutput,
    ListTagsForResourceInput, ListTagsForResourceOutput, ScheduleGroupSummary, Tag, TagResourceInput,
    TagResourceOutput, UntagResourceInput, UntagResourceOutput,
};

use super::{date, page, retries};
use crate::api::Caller;
use crate::api::tags::{self, Tags};

fn arn(caller: &Caller, name: &str) -> String {
    caller.arn("scheduler", &format!("schedule-group/{name}"))
}

/// The default group is stored when it is first looked at, which gives it its dates and its place in the list.
async fn store_default(caller: &Caller<'_>) -> Result<(), Error> {
    let (engine, arn) = (caller.engine, arn(caller, DEFAULT_GROUP));
    if engine.catalog.get::<Group>(&arn).is_some() {
        return Ok(());
    }
    let mut edit = engine.edit().await?;
    if engine.catalog.get::<Group>(&arn).is_none() {
        edit.put(Group::new(arn, engine.clock.now()));
        edit.commit().await?;
    }
    Ok(())
}

pub async fn find(caller: &Caller<'_>, name: &str) -> Result<Arc<Group>, Error> {
    if name == DEFAULT_GROUP {
        store_default(caller).await?;
    }
    Group::find(caller.engine, &arn(caller, name))
}

fn with_tags(tags: &Tags, added: Vec<Tag>) -> Result<Tags, Error> {
    tags::with(tags, added.into_iter().map(|tag| (tag.key, tag.value)), VALIDATION)
}

pub async fn create(
    caller: &Caller<'_>,
    request: CreateScheduleGroupInput,
) -> Result<CreateScheduleGroupOutput, Error> {
    let CreateScheduleGroupInput { name, tags, client_token } = request;
    let (engine, arn, tags) = (caller.engine, arn(caller, &name), with_tags(&Tags::new(), tags.unwrap_or_default())?);
    let mut edit = engine.edit().await?;
    match engine.catalog.get::<Group>(&arn) {
        Some(group) if client_token.is_some() && group.client_token == client_token => group.check_active()?,
        None if name != DEFAULT_GROUP => {
            edit.put(Group { tags, client_token, ..Group::new(arn.clone(), engine.clock.now()) });
            edit.commit().await?;
        }
        _ => return Err(CONFLICT.with(format!("Schedule group {name} already exists."))),
    }
    Ok(CreateScheduleGroupOutput { schedule_group_arn: arn })
}

pub async fn delete(
    caller: &Caller<'_>,
    request: DeleteScheduleGroupInput,
) -> Result<DeleteScheduleGroupOutput, Error> {
    if request.name == DEFAULT_GROUP {
        return Err(VALIDATION.with("The default schedule group cannot be deleted."));
    }
    let (engine, arn) = (caller.engine, arn(caller, &request.name));
    let outcome = async {
        let mut edit = engine.edit().await?;
        let group = Group::clone(&*Group::find(engine, &arn)?);
        if caller.deletes_only_if_empty() {
            group.check_empty(engine)?;
        }
        let group = edit.put(Group { is_deleting: true, modified_at: engine.clock.now(), ..group });
        edit.commit().await?;
        Ok(group.deleted(engine).await?)
    };
    retries::deletion(engine, &arn, request.client_token.as_deref(), outcome.await)?;
    Ok(DeleteScheduleGroupOutput {})
}

fn summary(group: &Group) -> ScheduleGroupSummary {
    ScheduleGroupSummary {
        arn: Some(group.arn.clone()),
        name: Some(group.short_name().into()),
        state: Some(if group.is_deleting { "DELETING" } else { "ACTIVE" }.into()),
        creation_date: date(group.created_at),
        last_modification_date: date(group.modified_at),
    }
}

pub async fn get(caller: &Caller<'_>, request: GetScheduleGroupInput) -> Result<GetScheduleGroupOutput, Error> {
    let ScheduleGroupSummary { arn, name, state, creation_date, last_modification_date } =
        summary(&*find(caller, &request.name).await?);
    Ok(GetScheduleGroupOutput { arn, name, state, creation_date, last_modification_date })
}

pub async fn list(caller: &Caller<'_>, request: ListScheduleGroupsInput) -> Result<ListScheduleGroupsOutput, Error> {
    store_default(caller).await?;
    let prefix = format!("schedule-group/{}", request.name_prefix.unwrap_or_default());
    let (groups, next_token) = page(caller, &prefix, request.next_token.as_deref(), request.max_results, |_| true)?;
    Ok(ListScheduleGroupsOutput { schedule_groups: groups.iter().map(|group| summary(group)).collect(), next_token })
}

async fn tagged(caller: &Caller<'_>, resource_arn: &str) -> Result<Arc<Group>, Error> {
    match resource_arn.strip_prefix(&arn(caller, "")) {
        Some(name) => find(caller, name).await,
        None if resource_arn.contains(":schedule-group/") => {
            Err(RESOURCE_NOT_FOUND.with(format!("{resource_arn} does not exist in this account and region.")))
        }
        None => Err(VALIDATION.with(format!("{resource_arn} is not a schedule group, and nothing else has tags."))),
    }
}

async fn retag(
    caller: &Caller<'_>,
    resource_arn: &str,
    change: impl FnOnce(&Tags) -> Result<Tags, Error>,
) -> Result<(), Error> {
    tagged(caller, resource_arn).await?;
    let mut edit = caller.engine.edit().await?;
    let group = Group::find(caller.engine, resource_arn)?;
    group.check_active()?;
    edit.put(Group { tags: change(&group.tags)?, ..Group::clone(&group) });
    Ok(edit.commit().await?)
}

pub async fn tag(caller: &Caller<'_>, request: TagResourceInput) -> Result<TagResourceOutput, Error> {
    retag(caller, &request.resource_arn, |tags| with_tags(tags, request.tags)).await?;
    Ok(TagResourceOutput {})
}

pub async fn untag(caller: &Caller<'_>, request: UntagResourceInput) -> Result<UntagResourceOutput, Error> {
    retag(caller, &request.resource_arn, |tags| Ok(tags::without(tags, &request.tag_keys))).await?;
    Ok(UntagResourceOutput {})
}

pub async fn list_tags(
    caller: &Caller<'_>,
    request: ListTagsForResourceInput,
) -> Result<ListTagsForResourceOutput, Error> {
    let tags = tagged(caller, &request.resource_arn).await?.tags.clone();
    Ok(ListTagsForResourceOutput { tags: Some(tags.into_iter().map(|(key, value)| Tag { key, value }).collect()) })
}
