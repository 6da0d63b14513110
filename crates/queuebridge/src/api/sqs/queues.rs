//! The operations on queues themselves.

use std::time::Duration;

use engine::CallError;
use engine::queues::{Attributes, Queue, invalid_value, no_such_queue};
use shard::{Depth, QueueAddress, QueueId, Refusal};
use wire::Error;
use wire::sqs::error::{
    INVALID_PARAMETER_VALUE, PURGE_QUEUE_IN_PROGRESS, QUEUE_DELETED_RECENTLY, QUEUE_NAME_EXISTS, UNSUPPORTED_OPERATION,
};
use wire::sqs::{
    CreateQueueRequest, CreateQueueResult, DeleteQueueRequest, GetQueueAttributesRequest, GetQueueAttributesResult,
    GetQueueUrlRequest, GetQueueUrlResult, ListDeadLetterSourceQueuesRequest, ListDeadLetterSourceQueuesResult,
    ListQueueTagsRequest, ListQueueTagsResult, ListQueuesRequest, ListQueuesResult, PurgeQueueRequest,
    SetQueueAttributesRequest, TagQueueRequest, UntagQueueRequest,
};

use super::attributes::{self, Texts};
use super::{NAME_CHARS_MAX, access, count, is_name};
use crate::api::tags::{self, Tags};
use crate::api::{Caller, paging};

/// Queues in one answer (AWS's limit).
const PAGE_MAX: u32 = 1000;

pub async fn create(caller: &Caller<'_>, request: CreateQueueRequest) -> Result<CreateQueueResult, Error> {
    let (engine, name, given) = (caller.engine, request.queue_name, request.attributes.unwrap_or_default());
    let fifo = given.get("FifoQueue").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    check_name(&name, fifo)?;
    let tags = tags::with(&Tags::new(), request.tags.unwrap_or_default(), INVALID_PARAMETER_VALUE)?;
    let arn = caller.arn("sqs", &name);

    let mut edit = engine.edit().await?;
    if let Some(queue) = engine.catalog.get::<Queue>(&arn) {
        check_agreement(&queue, &attributes::changed(caller, &queue, &given)?, &given)?;
        if !tags.is_empty() && tags != queue.tags {
            return Err(QUEUE_NAME_EXISTS.with("A queue already exists with the same name and different tags"));
        }
        return Ok(CreateQueueResult { queue_url: Some(access::url(caller, &queue)) });
    }
    if Queue::was_deleted_recently(engine, &arn) {
        return Err(QUEUE_DELETED_RECENTLY.with(format!(
            "You must wait {} seconds after deleting a queue before you can create another with the same name.",
            engine.settings.limits.queue_name_reuse_seconds
        )));
    }
    let now = engine.clock.now();
    let blank = Queue {
        address: QueueAddress { shard: engine.shard_for(&arn), id: QueueId(edit.next_id()) },
        arn: arn.into(),
        account: caller.account.into(),
        region: caller.region.into(),
        name,
        created_at: now,
        modified_at: now,
        is_closing: false,
        attributes: Attributes::new(fifo, &engine.settings.limits),
        tags,
        meter: Default::default(),
    };
    let queue = edit.put(attributes::changed(caller, &blank, &given)?);
    edit.commit().await?;
    Ok(CreateQueueResult { queue_url: Some(access::url(caller, &queue)) })
}

fn check_name(name: &str, fifo: bool) -> Result<(), Error> {
    let stem = if fifo { name.strip_suffix(".fifo") } else { Some(name) };
    if name.len() <= NAME_CHARS_MAX && stem.is_some_and(is_name) {
        return Ok(());
    }
    Err(INVALID_PARAMETER_VALUE.with(if fifo {
        "The name of a FIFO queue can only include alphanumeric characters, hyphens, or underscores, must end with \
         .fifo suffix and be 1 to 80 in length."
    } else {
        "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length"
    }))
}

/// Creating a queue again succeeds if it would change none of the attributes that it names.
fn check_agreement(stored: &Queue, asked: &Queue, given: &Texts) -> Result<(), Error> {
    let as_json = |text: &Option<String>| serde_json::from_str::<serde_json::Value>(text.as_deref()?).ok();
    let [stored, asked] = [stored, asked].map(|queue| attributes::read(queue, Depth::default()));
    for ((name, stored), (_, asked)) in stored.iter().zip(&asked) {
        let agrees = if *name == "Policy" { as_json(stored) == as_json(asked) } else { stored == asked };
        if given.contains_key(*name) && !agrees {
            let message =
                format!("A queue already exists with the same name and a different value for attribute {name}");
            return Err(QUEUE_NAME_EXISTS.with(message));
        }
    }
    Ok(())
}

pub async fn delete(caller: &Caller<'_>, request: DeleteQueueRequest) -> Result<(), Error> {
    let mut edit = caller.engine.edit().await?;
    let queue = access::queue(caller, &request.queue_url)?;
    if caller.deletes_only_if_empty() {
        let refusal = || UNSUPPORTED_OPERATION.with("The queue holds messages, or some may be on their way to it.");
        return queue.delete_if_empty(caller.engine, edit).await?.then_some(()).ok_or_else(refusal);
    }
    queue.delete(caller.engine, &mut edit);
    Ok(edit.commit().await?)
}

pub async fn purge(caller: &Caller<'_>, request: PurgeQueueRequest) -> Result<(), Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    let seconds = caller.engine.settings.limits.purge_interval_seconds;
    match caller.engine.shard(queue.address.shard).purge(queue.address.id, Duration::from_secs(seconds.into())).await {
        Err(CallError::Refused(Refusal::PurgeInProgress)) => Err(PURGE_QUEUE_IN_PROGRESS
            .with(format!("Only one PurgeQueue operation on {} is allowed every {seconds} seconds.", queue.name))),
        outcome => Ok(outcome?),
    }
}

pub async fn get_url(caller: &Caller<'_>, request: GetQueueUrlRequest) -> Result<GetQueueUrlResult, Error> {
    let queue = caller.engine.catalog.get::<Queue>(&access::named_arn(caller, &request)).ok_or_else(no_such_queue)?;
    Ok(GetQueueUrlResult { queue_url: Some(access::url(caller, &queue)) })
}

pub async fn list(caller: &Caller<'_>, request: ListQueuesRequest) -> Result<ListQueuesResult, Error> {
    let prefix = caller.arn("sqs", &request.queue_name_prefix.unwrap_or_default());
    let (urls, next_token) = page(caller, &prefix, request.next_token, request.max_results, |_| true)?;
    Ok(ListQueuesResult { queue_urls: (!urls.is_empty()).then_some(urls), next_token })
}

pub async fn list_dead_letter_sources(
    caller: &Caller<'_>,
    request: ListDeadLetterSourceQueuesRequest,
) -> Result<ListDeadLetterSourceQueuesResult, Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    let is_source = |source: &Queue| source.redrives_to(&queue);
    let (queue_urls, next_token) =
        page(caller, queue.arn_prefix(), request.next_token, request.max_results, is_source)?;
    Ok(ListDeadLetterSourceQueuesResult { queue_urls, next_token })
}

/// A caller that names no page size gets no token.
fn page(
    caller: &Caller,
    prefix: &str,
    token: Option<String>,
    size: Option<i32>,
    keep: impl Fn(&Queue) -> bool,
) -> Result<(Vec<String>, Option<String>), Error> {
    let limit = size.map_or(Ok(PAGE_MAX), |size| count("MaxResults", size, PAGE_MAX))?;
    let page = paging::page(&caller.engine.catalog, prefix, token.as_deref(), limit as usize, keep)
        .map_err(|_| invalid_value("NextToken", token.unwrap_or_default(), "Invalid NextToken value."))?;
    Ok((page.items.iter().map(|queue| access::url(caller, queue)).collect(), size.and(page.next_token)))
}

pub async fn get_attributes(
    caller: &Caller<'_>,
    request: GetQueueAttributesRequest,
) -> Result<GetQueueAttributesResult, Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    let all = attributes::read(&queue, caller.engine.shard(queue.address.shard).depth(queue.address.id).await?);
    let asked = request.attribute_names.unwrap_or_default();
    if let Some(name) = asked.iter().find(|asked| *asked != "All" && all.iter().all(|(name, _)| name != asked)) {
        return Err(attributes::unknown(name));
    }
    let wanted = all.into_iter().filter(|(name, _)| asked.iter().any(|asked| asked == "All" || asked == name));
    let found: Texts = wanted.filter_map(|(name, value)| Some((name.into(), value?))).collect();
    Ok(GetQueueAttributesResult { attributes: (!found.is_empty()).then_some(found) })
}

/// Replaces a queue's definition by what `change` makes of it.
pub async fn update(
    caller: &Caller<'_>,
    url: &str,
    change: impl FnOnce(&Queue) -> Result<Queue, Error>,
) -> Result<(), Error> {
    let mut edit = caller.engine.edit().await?;
    let queue = access::queue(caller, url)?;
    let mut changed = change(&queue)?;
    if changed.attributes != queue.attributes {
        changed.modified_at = caller.engine.clock.now();
    }
    edit.put(changed);
    Ok(edit.commit().await?)
}

pub async fn set_attributes(caller: &Caller<'_>, request: SetQueueAttributesRequest) -> Result<(), Error> {
    let change = |queue: &Queue| attributes::changed(caller, queue, &request.attributes);
    update(caller, &request.queue_url, change).await
}

pub async fn tag(caller: &Caller<'_>, request: TagQueueRequest) -> Result<(), Error> {
    let change = |queue: &Queue| {
        Ok(Queue { tags: tags::with(&queue.tags, request.tags, INVALID_PARAMETER_VALUE)?, ..queue.clone() })
    };
    update(caller, &request.queue_url, change).await
}

pub async fn untag(caller: &Caller<'_>, request: UntagQueueRequest) -> Result<(), Error> {
    let change = |queue: &Queue| Ok(Queue { tags: tags::without(&queue.tags, &request.tag_keys), ..queue.clone() });
    update(caller, &request.queue_url, change).await
}

pub async fn list_tags(caller: &Caller<'_>, request: ListQueueTagsRequest) -> Result<ListQueueTagsResult, Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    Ok(ListQueueTagsResult { tags: (!queue.tags.is_empty()).then(|| queue.tags.clone()) })
}
