//! End-to-end tests: real sockets in front of the hub, and a real process behind it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail their test this way")]

#[macro_use]
mod support;

mod access;
mod backends;
mod bad_input;
mod batch;
mod binary;
mod budget;
mod docs;
mod exposure;
mod files;
mod filters;
mod guards;
mod hooks;
mod input;
mod macros;
mod meta;
mod mounting;
mod remote;
mod resources;
mod revisions;
mod scenarios;
mod search;
mod settings;
mod sharing;
mod stdio;
