//! What a receipt handle is good for: DeleteMessage, ChangeMessageVisibility and their batch forms.

use engine::metrics::Stat;
use engine::queues::{Queue, invalid_value};
use shard::{Receipt, ReceiptError};
use wire::Error;
use wire::sqs::error::RECEIPT_HANDLE_IS_INVALID;
use wire::sqs::{
    ChangeMessageVisibilityBatchRequest, ChangeMessageVisibilityBatchResult, ChangeMessageVisibilityBatchResultEntry,
    ChangeMessageVisibilityRequest, DeleteMessageBatchRequest, DeleteMessageBatchResult, DeleteMessageBatchResultEntry,
    DeleteMessageRequest,
};

use super::batch::{self, Results};
use super::{VISIBILITY_SECONDS_MAX, access, seconds};
use crate::api::Caller;

pub async fn delete(caller: &Caller<'_>, request: DeleteMessageRequest) -> Result<(), Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    batch::only(delete_all(caller, &queue, &[&request.receipt_handle]).await?)
}

pub async fn delete_batch(
    caller: &Caller<'_>,
    mut request: DeleteMessageBatchRequest,
) -> Result<DeleteMessageBatchResult, Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    let ids = batch::ids("DeleteMessageBatch", &mut request.entries, |entry| &mut entry.id)?;
    let handles: Vec<_> = request.entries.iter().map(|entry| &*entry.receipt_handle).collect();
    let results = delete_all(caller, &queue, &handles).await?;
    let (successful, failed) = batch::split(ids, results, |id, ()| DeleteMessageBatchResultEntry { id });
    Ok(DeleteMessageBatchResult { successful, failed })
}

async fn delete_all(caller: &Caller<'_>, queue: &Queue, handles: &[&str]) -> Result<Results<()>, Error> {
    let checked: Results<_> = handles.iter().map(|handle| Ok((*handle, receipt(caller, queue, handle)?))).collect();
    let receipts = checked.iter().flatten().map(|(_, receipt)| *receipt).collect();
    let answers = caller.engine.shard(queue.address.shard).delete(queue.address.id, receipts).await?;
    queue.meter(caller.engine).add(Stat::Deleted, answers.iter().flatten().count());
    Ok(batch::merge(checked, answers, word))
}

pub async fn change_visibility(caller: &Caller<'_>, request: ChangeMessageVisibilityRequest) -> Result<(), Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    batch::only(change_all(caller, &queue, &[(&request.receipt_handle, Some(request.visibility_timeout))]).await?)
}

pub async fn change_visibility_batch(
    caller: &Caller<'_>,
    mut request: ChangeMessageVisibilityBatchRequest,
) -> Result<ChangeMessageVisibilityBatchResult, Error> {
    let queue = access::queue(caller, &request.queue_url)?;
    let ids = batch::ids("ChangeMessageVisibilityBatch", &mut request.entries, |entry| &mut entry.id)?;
    let changes: Vec<_> =
        request.entries.iter().map(|entry| (&*entry.receipt_handle, entry.visibility_timeout)).collect();
    let results = change_all(caller, &queue, &changes).await?;
    let (successful, failed) = batch::split(ids, results, |id, ()| ChangeMessageVisibilityBatchResultEntry { id });
    Ok(ChangeMessageVisibilityBatchResult { successful, failed })
}

async fn change_all(caller: &Caller<'_>, queue: &Queue, changes: &[(&str, Option<i32>)]) -> Result<Results<()>, Error> {
    let checked = changes.iter().map(|&(handle, timeout)| {
        let timeout = timeout.ok_or_else(|| Error::missing_parameter("VisibilityTimeout"))?;
        let timeout = seconds("VisibilityTimeout", timeout, VISIBILITY_SECONDS_MAX)?;
        Ok((handle, (receipt(caller, queue, handle)?, timeout)))
    });
    let checked: Results<_> = checked.collect();
    let changes = checked.iter().flatten().map(|(_, change)| *change).collect();
    let answers = caller.engine.shard(queue.address.shard).change_visibility(queue.address.id, changes).await?;
    Ok(batch::merge(checked, answers, word))
}

fn receipt(caller: &Caller, queue: &Queue, handle: &str) -> Result<Receipt, Error> {
    if handle.is_empty() {
        return Err(Error::missing_parameter("ReceiptHandle"));
    }
    caller.engine.receipts.parse(queue.address.id, handle).ok_or_else(|| {
        RECEIPT_HANDLE_IS_INVALID.with(format!("The input receipt handle \"{handle}\" is not a valid receipt handle."))
    })
}

fn word<T>((handle, _): (&str, T), answer: Result<(), ReceiptError>) -> Result<(), Error> {
    answer.map_err(|error| {
        let reason = match error {
            ReceiptError::Gone => "Message does not exist or is not available for visibility timeout change.",
            ReceiptError::Expired => "The receipt handle has expired.",
            ReceiptError::HiddenTooLong => {
                "Total VisibilityTimeout for the message is beyond the limit [43200 seconds]."
            }
        };
        invalid_value("ReceiptHandle", handle, reason)
    })
}
