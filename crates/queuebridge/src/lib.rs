#![doc = include_str!("../README.md")]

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
