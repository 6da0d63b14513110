//! A pipe's tags. Changing them does not disturb its driver.

use std::sync::Arc;

use engine::pipes::Pipe;
use wire::Error;
use wire::pipes::error::{NOT_FOUND, VALIDATION};
use wire::pipes::{
    ListTagsForResourceRequest, ListTagsForResourceResponse, TagResourceRequest, TagResourceResponse,
    UntagResourceRequest, UntagResourceResponse,
};

use super::{find_unlocked, pipe_arn, unavailable};
use crate::api::Caller;
use crate::api::tags::{self, Tags};

fn tagged(caller: &Caller, arn: &str) -> Result<Arc<Pipe>, Error> {
    let name = arn.strip_prefix(&pipe_arn(caller, ""));
    find_unlocked(
        caller,
        name.ok_or_else(|| NOT_FOUND.with(format!("{arn} is not a pipe of this account and region.")))?,
    )
}

async fn retag(caller: &Caller<'_>, arn: &str, change: impl FnOnce(&Tags) -> Result<Tags, Error>) -> Result<(), Error> {
    let mut edit = caller.engine.edit().await.map_err(unavailable)?;
    let pipe = tagged(caller, arn)?;
    edit.put(Pipe { tags: change(&pipe.tags)?, ..Pipe::clone(&pipe) });
    edit.commit().await.map_err(unavailable)
}

pub async fn add(caller: &Caller<'_>, request: TagResourceRequest) -> Result<TagResourceResponse, Error> {
    retag(caller, &request.resource_arn, |old| tags::with(old, request.tags, VALIDATION)).await?;
    Ok(TagResourceResponse {})
}

pub async fn remove(caller: &Caller<'_>, request: UntagResourceRequest) -> Result<UntagResourceResponse, Error> {
    retag(caller, &request.resource_arn, |old| Ok(tags::without(old, &request.tag_keys))).await?;
    Ok(UntagResourceResponse {})
}

pub async fn list(
    caller: &Caller<'_>,
    request: ListTagsForResourceRequest,
) -> Result<ListTagsForResourceResponse, Error> {
    Ok(ListTagsForResourceResponse { tags: Some(tagged(caller, &request.resource_arn)?.tags.clone()) })
}
