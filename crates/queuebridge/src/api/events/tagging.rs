//! Tags of buses and rules.

use wire::Error;
use wire::error::common::VALIDATION;
use wire::events::{
    ListTagsForResourceRequest, ListTagsForResourceResponse, Tag, TagResourceRequest, TagResourceResponse,
    UntagResourceRequest, UntagResourceResponse,
};

use super::{buses, rules, scope};
use crate::api::Caller;
use crate::api::tags::{self, Tags};

pub enum Tagged<'a> {
    Bus(&'a str),
    Rule { bus: Option<&'a str>, name: &'a str },
}

pub fn resource<'a>(caller: &Caller, arn: &'a str) -> Result<Tagged<'a>, Error> {
    match arn.strip_prefix(&caller.arn("events", "")).and_then(|resource| resource.split_once('/')) {
        Some(("event-bus", name)) => Ok(Tagged::Bus(name)),
        Some(("rule", path)) => Ok(match path.rsplit_once('/') {
            Some((bus, name)) => Tagged::Rule { bus: Some(bus), name },
            None => Tagged::Rule { bus: None, name: path },
        }),
        _ => Err(scope::invalid("ResourceARN", "Only the event buses and rules of this account and region have tags.")),
    }
}

pub fn with(tags: &Tags, added: Vec<Tag>) -> Result<Tags, Error> {
    tags::with(tags, added.into_iter().map(|tag| (tag.key, tag.value)), VALIDATION)
}

async fn change(caller: &Caller<'_>, arn: &str, new: impl FnOnce(&Tags) -> Result<Tags, Error>) -> Result<(), Error> {
    let replace = |tags: &mut Tags| new(tags).map(|new| *tags = new);
    match resource(caller, arn)? {
        Tagged::Bus(name) => buses::change(caller, Some(name), |bus| replace(&mut bus.tags)).await.map(drop),
        Tagged::Rule { bus, name } => rules::change(caller, bus, name, |rule| replace(&mut rule.tags)).await,
    }
}

pub async fn tag(caller: &Caller<'_>, request: TagResourceRequest) -> Result<TagResourceResponse, Error> {
    change(caller, &request.resource_arn, |tags| with(tags, request.tags)).await?;
    Ok(TagResourceResponse {})
}

pub async fn untag(caller: &Caller<'_>, request: UntagResourceRequest) -> Result<UntagResourceResponse, Error> {
    change(caller, &request.resource_arn, |tags| Ok(tags::without(tags, &request.tag_keys))).await?;
    Ok(UntagResourceResponse {})
}

pub async fn list(
    caller: &Caller<'_>,
    request: ListTagsForResourceRequest,
) -> Result<ListTagsForResourceResponse, Error> {
    let tags = match resource(caller, &request.resource_arn)? {
        Tagged::Bus(name) => scope::bus(caller, Some(name))?.tags.clone(),
        Tagged::Rule { bus, name } => scope::rule(caller, bus, name)?.tags.clone(),
    };
    Ok(ListTagsForResourceResponse { tags: Some(tags.into_iter().map(|(key, value)| Tag { key, value }).collect()) })
}
