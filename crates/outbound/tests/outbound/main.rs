mod client;
mod destination;
mod endpoint;
mod function;
mod remote;
