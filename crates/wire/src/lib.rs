//! The AWS protocols, without I/O: typed requests and responses, their codecs, validation and errors,
//! signatures, ARNs and policies.
//!
//! A server [`recognize`]s a request, [decodes](Call::decode) it, and [responds](Call::respond) with what
//! its handler returned. The handler never learns which protocol the caller spoke.
//!
//! ```
//! use queuebridge_wire::{Error, Service, recognize, sqs};
//!
//! fn get_queue_url(request: sqs::GetQueueUrlRequest) -> Result<sqs::GetQueueUrlResult, Error> {
//!     Err(sqs::error::QUEUE_DOES_NOT_EXIST.with(format!("No queue is named {}.", request.queue_name)))
//! }
//!
//! let (parts, ()) = http::Request::get("/?Action=GetQueueUrl&QueueName=orders").body(())?.into_parts();
//! let response = match recognize(&parts, bytes::Bytes::new()) {
//!     Ok(call) => match (call.service, call.operation) {
//!         (Service::Sqs, "GetQueueUrl") => call.respond(call.decode().and_then(get_queue_url)),
//!         _ => call.fail(&call.unsupported()),
//!     },
//!     Err(refusal) => *refusal,
//! };
//! assert_eq!(response.status(), 400);
//! # Ok::<(), http::Error>(())
//! ```

mod arn;
mod call;
pub mod client;
mod codec;
mod credential;
mod data;
pub mod error;
mod generated;
mod percent;
pub mod policy;
mod recognize;
mod scalar;
mod service;
mod shape;
pub mod sigv4;
mod validate;

pub use arn::{Arn, InvalidArn, partition};
pub use call::{Call, Response};
pub use codec::json::from_json;
pub use credential::Credential;
pub use data::Structure;
pub use error::{Error, ErrorKind};
pub use generated::{cloudwatch, events, iam, lambda, pipes, scheduler, sqs, sts};
pub use percent::percent_encode;
pub use recognize::{OWN_ACCOUNT_SEGMENT, recognize, refuse_unread};
pub use scalar::{Blob, Timestamp};
pub use service::{Operation, Protocol, Route, Service};
pub use validate::validate;
