//! Every call that the server makes to users' endpoints and functions.
//!
//! Each call here is one attempt, bounded in time and memory, whose failure is a [`failure::Failure`]. Retries,
//! rate limits and dead letters belong to the caller.

pub mod client;
pub mod destination;
pub mod failure;
pub mod function;
pub mod remote;
