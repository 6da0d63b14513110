//! SQS's words for what queues refuse.

use std::fmt::Display;

use shard::Refusal;
use wire::Error;
use wire::error::common::SERVICE_UNAVAILABLE;
use wire::sqs::error::{
    INTERNAL_FAILURE, INVALID_PARAMETER_VALUE, OVER_LIMIT, PURGE_QUEUE_IN_PROGRESS, QUEUE_DOES_NOT_EXIST,
    REQUEST_THROTTLED,
};

use crate::driver::CallError;

/// The grammar is AWS's.
pub const WRONG_QUEUE_TYPE: &str = "The request include parameter that is not valid for this queue type.";

pub fn invalid_value(parameter: &str, value: impl Display, reason: impl Display) -> Error {
    INVALID_PARAMETER_VALUE.with(format!("Value {value} for parameter {parameter} is invalid. Reason: {reason}"))
}

pub fn no_such_queue() -> Error {
    QUEUE_DOES_NOT_EXIST.with("The specified queue does not exist.")
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Unavailable(unavailable) => unavailable.into(),
            CallError::Refused(Refusal::NoSuchQueue) => no_such_queue(),
            CallError::Refused(Refusal::Closing) => {
                SERVICE_UNAVAILABLE.with("The queue is about to be deleted if it is empty. Try again.")
            }
            CallError::Refused(Refusal::PurgeInProgress) => {
                PURGE_QUEUE_IN_PROGRESS.with("The queue was purged a moment ago.")
            }
            CallError::Refused(Refusal::OverLimit) => {
                OVER_LIMIT.with("The maximum number of in flight messages is reached.")
            }
            CallError::Refused(Refusal::TooManyIds) => {
                REQUEST_THROTTLED.with("FIFO queues were sent too many messages in the last minutes. Try again.")
            }
            CallError::Refused(Refusal::Corrupt) => INTERNAL_FAILURE.with("A stored message is damaged."),
        }
    }
}
