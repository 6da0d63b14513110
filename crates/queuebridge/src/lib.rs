//! Amazon SQS, EventBridge and EventBridge Pipes inside a Rust test.
//!
//! A [`TestServer`] is the server of `queuebridge serve`, on a free loopback port and on threads of its own, so it
//! suits plain and `async` tests alike. Give its [`endpoint`](TestServer::endpoint) to the `endpoint_url` of an AWS
//! SDK, with any credentials.
//!
//! ```
//! use std::time::Duration;
//!
//! use queuebridge::TestServer;
//!
//! let server = TestServer::start()?;
//! assert!(server.endpoint().starts_with("http://127.0.0.1:"));
//!
//! let folder = tempfile::tempdir()?;
//! let durable = TestServer::builder()
//!     .folder(folder.path())
//!     .config("limits.purge_interval_seconds = 0")
//!     .test_clock()
//!     .start()?;
//! durable.blocking_advance_clock(Duration::from_secs(24 * 3600))?;
//! durable.stop()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A process may run many at once. They handle no signals, ignore the `QUEUEBRIDGE_*` variables, and log through
//! whichever global `tracing` subscriber you install. One fault ends the process: a disk that leaves a commit
//! unanswered for two minutes.

mod api;
mod auth;
mod cli;
mod config;
mod console;
mod control;
mod server;
mod test_server;
mod text;

#[doc(hidden)]
pub use cli::run as run_command_line;
pub use test_server::{Builder, Error, TestServer};
