//! Tags on functions and event source mappings.

use engine::functions::split_qualifier;
use wire::Error;
use wire::lambda::error::INVALID_PARAMETER_VALUE;
use wire::lambda::{ListTagsRequest, ListTagsResponse, TagResourceRequest, UntagResourceRequest};

use super::{Caller, Change, invalid, mappings, named};
use crate::api::tags::{self, Tags};

pub async fn list(caller: &Caller<'_>, request: ListTagsRequest) -> Result<ListTagsResponse, Error> {
    let tags = match mappings::uuid_in(caller, &request.resource) {
        Some(uuid) => mappings::find(caller, uuid)?.tags.clone(),
        None => named(caller, unqualified(&request.resource)?, None)?.tags.clone(),
    };
    Ok(ListTagsResponse { tags: Some(tags) })
}

pub async fn add(caller: &Caller<'_>, request: TagResourceRequest) -> Result<(), Error> {
    retag(caller, &request.resource, |old| tags::with(old, request.tags, INVALID_PARAMETER_VALUE)).await
}

pub async fn remove(caller: &Caller<'_>, request: UntagResourceRequest) -> Result<(), Error> {
    retag(caller, &request.resource, |old| Ok(tags::without(old, &request.tag_keys))).await
}

async fn retag(caller: &Caller<'_>, arn: &str, new: impl FnOnce(&Tags) -> Result<Tags, Error>) -> Result<(), Error> {
    if let Some(uuid) = mappings::uuid_in(caller, arn) {
        return mappings::retag(caller, uuid, new).await;
    }
    let mut change = Change::begin(caller, unqualified(arn)?, None).await?;
    change.new.tags = new(&change.old.tags)?;
    change.commit().await.map(drop)
}

fn unqualified(arn: &str) -> Result<&str, Error> {
    match split_qualifier(arn) {
        (arn, None) => Ok(arn),
        _ => Err(invalid("Tags on function aliases and versions are not supported. Please specify a function ARN.")),
    }
}
