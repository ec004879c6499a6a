//! End-to-end tests: real sockets in front of the hub, and a real process behind it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail their test this way")]

#[macro_use]
mod support;

mod access;
mod backends;
mod bad_input;
mod binary;
mod budget;
mod docs;
mod files;
mod filters;
mod guards;
mod hooks;
mod input;
mod macros;
mod mounting;
mod remote;
mod resources;
mod revisions;
mod scenarios;
mod sharing;
mod stdio;
